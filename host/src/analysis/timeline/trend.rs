//! Each thread's latency and response over time, in steps that widen as the recording grows.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use dovetrace_shared::track::Spread;
use rustc_hash::FxHashMap;

use super::{Life, Measure, Rank, Subject};
use crate::stream::WatchSums;

/// How many trends are kept, two for a thread with cycles: those with the worst.
const MAX_TRENDS: usize = 512;
/// A trend has at most this many steps, and one more.
const STEPS: u64 = 256;

/// The wake-ups or cycles that were due in one stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// Those known one by one: all, or in watch mode the notable ones.
    pub seen: Spread,
    /// Whether one of them broke a limit.
    pub has_fault: bool,
    /// In watch mode, the count and sum of all between the agent's summaries around this step.
    summed: (u64, i64),
}

impl Step {
    /// Their mean, given whether a watching agent measured it.
    pub fn mean_ns(&self, watched: bool) -> Option<i64> {
        let (count, sum) = if watched { self.summed } else { (self.seen.count, self.seen.sum_ns) };
        (count > 0).then(|| (i128::from(sum) / i128::from(count)) as i64)
    }

    fn merge(&mut self, other: Self) {
        self.seen.merge(other.seen);
        self.has_fault |= other.has_fault;
        self.summed.0 = self.summed.0.saturating_add(other.summed.0);
        self.summed.1 = self.summed.1.saturating_add(other.summed.1);
    }
}

#[derive(Debug, Default)]
struct Trend {
    rank: Rank,
    steps: BTreeMap<u64, Step>,
    /// What it was in the agent's last summary.
    summarised: Spread,
}

impl Trend {
    /// Enters what an agent has summed since its last summary in each of these steps.
    fn summarise(&mut self, now: Spread, indexes: RangeInclusive<u64>) {
        let before = std::mem::replace(&mut self.summarised, now);
        let count = now.count.saturating_sub(before.count);
        let summed = (count, now.sum_ns.saturating_sub(before.sum_ns));
        for index in indexes.filter(|_| count > 0) {
            self.steps.entry(index).or_default().merge(Step { summed, ..Step::default() });
        }
    }
}

/// The threads' latencies and responses over time. The lives between restarts are laid end to end.
#[derive(Debug, Default)]
pub struct Trends {
    trends: FxHashMap<(Life, Subject), Trend>,
    /// A step is `1 << width_bits` nanoseconds wide.
    width_bits: u32,
    /// The first and the last place on the axis.
    extent: Option<(u64, u64)>,
    /// What turns a stamp into a place on the axis; unknown right after a restart.
    shift: Option<u64>,
    /// For each recording before the last restart, its shift and the place of its end.
    earlier: Vec<(Option<u64>, u64)>,
    /// The places between which the agent's last summary counts.
    summarised: Option<(u64, u64)>,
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
    pub fn of(&self, life: Life, subject: Subject) -> Vec<(u64, Step)> {
        let steps = self.trends.get(&(life, subject)).into_iter().flat_map(|trend| &trend.steps);
        let (first, last) = self.extent.unwrap_or_default();
        let middle = |index: u64| (index << self.width_bits) + self.width_ns() / 2;
        steps.map(|(&index, &s)| (middle(index).clamp(first, last) - first, s)).collect()
    }

    /// The stamp at the axis's start.
    pub fn start_ns(&self) -> u64 {
        let shift = self.earlier.first().map_or(self.shift, |first| first.0);
        self.extent.zip(shift).map_or(0, |((first, _), shift)| first.wrapping_sub(shift))
    }

    /// The time from the axis's start to a stamp in a thread's recording, or to its nearer end.
    pub fn place_ns(&self, (restarts, _): Life, at_ns: u64) -> u64 {
        let (first, last) = self.extent.unwrap_or_default();
        let (shift, end) =
            self.earlier.get(restarts as usize).copied().unwrap_or((self.shift, last));
        let before = self.earlier.get((restarts as usize).wrapping_sub(1));
        let start = before.map_or(first, |before| before.1);
        at_ns.wrapping_add(shift.unwrap_or(0)).min(end).max(start).saturating_sub(first)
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

    pub(super) fn add(&mut self, measure: Measure) {
        let index = self.reach(measure.due_ns) >> self.width_bits;
        if let Some(trend) = self.trend(measure.owner, measure.rank()) {
            let step = trend.steps.entry(index).or_default();
            step.seen.add(measure.length_ns);
            step.has_fault |= measure.is_fault;
        }
    }

    pub(super) fn summary(&mut self, restarts: u32, all: &WatchSums) {
        let summary = &all.summary;
        let (began, to) = (self.reach(summary.from_ns), self.reach(summary.to_ns));
        let from = match self.summarised {
            None => began,
            // It completes the last one: the sums of a thread that exited can come afterwards.
            Some((from, last)) if to.saturating_sub(last) < self.width_ns() => from,
            Some((_, last)) => last,
        };
        self.summarised = Some((from, to));
        let indexes = from >> self.width_bits..=to >> self.width_bits;
        for (sums, _) in &all.threads {
            let both = [(Subject::Wakeup, sums.latency), (Subject::Cycle, sums.response)];
            for (subject, now) in both.into_iter().filter(|(_, now)| now.count > 0) {
                let owner = ((restarts, sums.thread.serial), subject);
                if let Some(trend) = self.trend(owner, (sums.thread.class, false, now.max_ns)) {
                    trend.summarise(now, indexes.clone());
                }
            }
        }
    }

    /// Drops the trends that began after this many restarts.
    pub(super) fn forget(&mut self, restarts: u32) {
        self.trends.retain(|(life, _), _| life.0 != restarts);
    }

    pub(super) fn restart(&mut self) {
        self.earlier.push((self.shift, self.extent.map_or(0, |(_, last)| last)));
        (self.shift, self.summarised) = (None, None);
    }

    /// A trend, in place of the one of the lowest rank if there is no room.
    fn trend(&mut self, owner: (Life, Subject), rank: Rank) -> Option<&mut Trend> {
        if self.trends.len() >= MAX_TRENDS && !self.trends.contains_key(&owner) {
            let least = self.trends.iter().min_by_key(|(_, trend)| trend.rank);
            let (&least, _) = least.filter(|(_, trend)| trend.rank < rank)?;
            self.trends.remove(&least);
        }
        let trend = self.trends.entry(owner).or_default();
        trend.rank = trend.rank.max(rank);
        Some(trend)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wake(trends: &mut Trends, serial: u64, due_ns: u64, latency_ns: i64) {
        trends.add(Measure::example(serial, due_ns, latency_ns, 0));
    }

    #[test]
    fn a_week_fits_in_the_steps_and_its_spike_keeps_its_place() {
        let mut trends = Trends::default();
        for second in (0..604_800).step_by(10) {
            wake(&mut trends, 1, second * 1_000_000_000, if second == 400_000 { 900 } else { 10 });
        }
        let steps = trends.of((0, 1), Subject::Wakeup);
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
        assert_eq!((trends.start_ns(), trends.length_ns()), (9_000_000, 2000));
        let places = [((0, 1), 9_000_400), ((1, 1), 450), ((1, 1), 0)];
        assert_eq!(places.map(|(life, at_ns)| trends.place_ns(life, at_ns)), [400, 1400, 1000]);
    }

    #[test]
    fn the_worst_threads_keep_their_trends() {
        let mut trends = Trends::default();
        (0..1000).for_each(|serial| wake(&mut trends, serial, serial, serial as i64));
        assert_eq!(trends.trends.len(), MAX_TRENDS);
        assert_eq!([3, 999].map(|serial| trends.of((0, serial), Subject::Wakeup).len()), [0, 1]);
    }
}
