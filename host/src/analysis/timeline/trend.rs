//! Each thread's latency over time, in steps that widen as the recording grows.

use std::collections::BTreeMap;

use dovetrace_shared::track::{Class, Spread, Wakeup};
use rustc_hash::FxHashMap;

use super::Life;
use crate::stream::Summary;

/// How many threads have their latency kept over time: those with the worst.
pub const MAX_TRENDS: usize = 256;
/// A trend has at most this many steps, and one more.
const STEPS: u64 = 256;

/// The wake-ups that were due in one stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// Those known one by one: all, or in watch mode the notable ones.
    pub seen: Spread,
    /// Whether one of them was late.
    pub late: bool,
    /// In watch mode, the count and sum of all between the agent's summaries around this step.
    summed: (u64, i64),
}

impl Step {
    /// The mean latency, given whether a watching agent measured it.
    pub fn mean_ns(&self, watched: bool) -> Option<i64> {
        let (count, sum) = if watched { self.summed } else { (self.seen.count, self.seen.sum_ns) };
        (count > 0).then(|| (i128::from(sum) / i128::from(count)) as i64)
    }

    fn merge(&mut self, other: Self) {
        self.seen.merge(other.seen);
        self.late |= other.late;
        self.summed.0 = self.summed.0.saturating_add(other.summed.0);
        self.summed.1 = self.summed.1.saturating_add(other.summed.1);
    }
}

#[derive(Debug, Default)]
struct Trend {
    /// Its class and its worst latency. The lowest gives way first.
    rank: (u8, i64),
    steps: BTreeMap<u64, Step>,
    /// The thread's latencies in the agent's last summary.
    summarised: Spread,
}

/// The threads' latencies over time. The lives between restarts are laid end to end.
#[derive(Debug, Default)]
pub struct Trends {
    trends: FxHashMap<Life, Trend>,
    /// A step is `1 << width_bits` nanoseconds wide.
    width_bits: u32,
    /// The first and the last place on the axis.
    extent: Option<(u64, u64)>,
    /// What turns a stamp into a place on the axis; unknown right after a restart.
    shift: Option<u64>,
    summarised_to: Option<u64>,
}

impl Trends {
    /// How long the axis is.
    pub fn length_ns(&self) -> u64 {
        self.extent.map_or(0, |(first, last)| last - first)
    }

    /// How wide each step is.
    pub fn width_ns(&self) -> u64 {
        1 << self.width_bits
    }

    /// A thread's steps in order, each with the time from the axis's start to its middle.
    pub fn of(&self, life: Life) -> Vec<(u64, Step)> {
        let steps = self.trends.get(&life).into_iter().flat_map(|trend| &trend.steps);
        let (first, last) = self.extent.unwrap_or_default();
        let middle = |index: u64| (index << self.width_bits) + self.width_ns() / 2;
        steps.map(|(&index, &s)| (middle(index).clamp(first, last) - first, s)).collect()
    }

    /// Makes the axis reach a stamp, and gives its place there.
    #[inline]
    pub(super) fn reach(&mut self, at_ns: u64) -> u64 {
        // Starting in the middle leaves room for stamps that come out of order.
        let end = self.extent.map_or(1 << 62, |(_, last)| last);
        let place = at_ns.wrapping_add(*self.shift.get_or_insert(end.wrapping_sub(at_ns)));
        let (first, last) = self.extent.unwrap_or((place, place));
        self.extent = Some((first.min(place), last.max(place)));
        while self.length_ns() >> self.width_bits >= STEPS {
            self.widen();
        }
        place
    }

    fn widen(&mut self) {
        self.width_bits += 1;
        for trend in self.trends.values_mut() {
            for (index, step) in std::mem::take(&mut trend.steps) {
                trend.steps.entry(index / 2).or_default().merge(step);
            }
        }
    }

    pub(super) fn add(&mut self, life: Life, class: Class, wakeup: &Wakeup) {
        let index = self.reach(wakeup.due_ns) >> self.width_bits;
        if let Some(trend) = self.trend(life, class, wakeup.latency_ns) {
            let step = trend.steps.entry(index).or_default();
            step.seen.add(wakeup.latency_ns);
            step.late |= wakeup.late;
        }
    }

    pub(super) fn summary(&mut self, restarts: u32, summary: &Summary) {
        let (began, to) = (self.reach(summary.from_ns), self.reach(summary.to_ns));
        let from = self.summarised_to.replace(to).unwrap_or(began);
        let indexes = from >> self.width_bits..=to >> self.width_bits;
        for (stats, _) in summary.threads.iter().filter(|(stats, _)| stats.latency.count > 0) {
            let (now, life) = (stats.latency, (restarts, stats.thread.serial));
            let Some(trend) = self.trend(life, stats.thread.class, now.max_ns) else { continue };
            let before = std::mem::replace(&mut trend.summarised, now);
            let count = now.count.saturating_sub(before.count);
            let summed = (count, now.sum_ns.saturating_sub(before.sum_ns));
            for index in indexes.clone().filter(|_| count > 0) {
                trend.steps.entry(index).or_default().merge(Step { summed, ..Step::default() });
            }
        }
    }

    pub(super) fn restart(&mut self) {
        (self.shift, self.summarised_to) = (None, None);
    }

    /// The thread's trend, in place of the one with the least latency if there is no room.
    fn trend(&mut self, life: Life, class: Class, latency_ns: i64) -> Option<&mut Trend> {
        let rank = (class as u8, latency_ns);
        if self.trends.len() >= MAX_TRENDS && !self.trends.contains_key(&life) {
            let least = self.trends.iter().min_by_key(|(_, trend)| trend.rank);
            let (&least, _) = least.filter(|(_, trend)| trend.rank < rank)?;
            self.trends.remove(&least);
        }
        let trend = self.trends.entry(life).or_default();
        trend.rank = trend.rank.max(rank);
        Some(trend)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wake(trends: &mut Trends, serial: u64, due_ns: u64, latency_ns: i64) {
        trends.add((0, serial), Class::Cobalt, &Wakeup { due_ns, latency_ns, ..Wakeup::default() });
    }

    #[test]
    fn a_week_fits_in_the_steps_and_its_spike_keeps_its_place() {
        let mut trends = Trends::default();
        for second in (0..604_800).step_by(10) {
            wake(&mut trends, 1, second * 1_000_000_000, if second == 400_000 { 900 } else { 10 });
        }
        let steps = trends.of((0, 1));
        assert!((128..=257).contains(&steps.len()));
        assert_eq!(steps.iter().map(|(_, step)| step.seen.count).sum::<u64>(), 60_480);
        let (at_ns, _) = steps.iter().find(|(_, step)| step.seen.max_ns == 900).unwrap();
        assert!(at_ns.abs_diff(400_000_000_000_000) <= trends.width_ns() / 2);
    }

    #[test]
    fn a_restart_continues_the_axis() {
        let mut trends = Trends::default();
        for start_ns in [9_000_000, 50] {
            wake(&mut trends, 1, start_ns, 10);
            wake(&mut trends, 1, start_ns + 1000, 10);
            trends.restart();
        }
        assert_eq!(trends.length_ns(), 2000);
    }

    #[test]
    fn the_worst_threads_keep_their_trends() {
        let mut trends = Trends::default();
        (0..1000).for_each(|serial| wake(&mut trends, serial, serial, serial as i64));
        assert_eq!(trends.trends.len(), MAX_TRENDS);
        assert_eq!((trends.of((0, 3)).len(), trends.of((0, 999)).len()), (0, 1));
    }
}
