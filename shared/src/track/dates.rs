//! Tells the dates that pace a loop from those of timed waits inside its cycles. In-band, both are
//! the same kind of timer.

use super::Ns;
use super::signal::Base;

/// How many waits until a date one cycle may have.
const MAX_PER_CYCLE: usize = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Dates {
    /// The latest dates that the thread has slept until, and how long it slept; the latest first.
    recent: [(Ns, Ns); 2 * MAX_PER_CYCLE],
    /// The period that the latest of the longest sleeps suggested.
    candidate: Option<Ns>,
    grid: Option<Grid>,
    /// Rises when two dates are exactly a period apart, and falls when they are not. A loop's own
    /// dates are exact, and those of a timed wait only by chance.
    exactness: i8,
}

#[derive(Clone, Copy, Debug)]
struct Grid {
    /// The date that began the current cycle.
    last: Ns,
    period: Ns,
}

impl Dates {
    pub fn period(&self) -> Option<Ns> {
        self.grid.map(|grid| grid.period)
    }

    pub fn is_exact(&self) -> bool {
        self.grid.is_some() && self.exactness > 0
    }

    /// Whether a sleep until `date` ends well before the next cycle is due, or is on another clock:
    /// most timed waits take the real-time one, and most loops sleep on the monotonic one.
    #[inline(never)]
    pub fn is_inside(&self, date: Ns) -> bool {
        self.grid.is_some_and(|Grid { last, period }| {
            (1..period - period / 8).contains(&(date - last))
                || Base::of_date(date) != Base::of_date(last)
        })
    }

    /// How many periods after the current cycle's start `date` is.
    pub fn periods_until(&self, date: Ns) -> Ns {
        self.grid.map_or(0, |grid| (date - grid.last) / grid.period)
    }

    /// A date has passed with no sleep. The timed waits of a loop that catches up come at a steady
    /// beat, which is not its period.
    pub fn skip(&mut self) {
        self.candidate = None;
    }

    /// Takes a sleep of `slept` that has ended at `date`.
    pub fn add(&mut self, date: Ns, slept: Ns) {
        if !self.is_inside(date) {
            // A loop that skips cycles stays on its grid.
            self.grid = self.grid.and_then(|grid| {
                let off = (date - grid.last).rem_euclid(grid.period);
                (off.min(grid.period - off) <= grid.period / 8)
                    .then_some(Grid { last: date, ..grid })
            });
        }
        if let Some((period, is_exact)) = self.repeats(date, slept) {
            if self.candidate.is_some_and(|before| (period - before).abs() <= period / 32) {
                self.grid = Some(Grid { last: date, period });
                self.exactness = (self.exactness + if is_exact { 1 } else { -1 }).clamp(-4, 4);
            }
            self.candidate = Some(period);
        } else if slept >= self.recent[0].1.max(self.recent[1].1) {
            self.candidate = None;
        }
        self.recent.rotate_right(1);
        self.recent[0] = (date, slept);
    }

    /// The period with which this sleep has come three times, if it is the longest of its cycle.
    fn repeats(&self, date: Ns, slept: Ns) -> Option<(Ns, bool)> {
        (1..=MAX_PER_CYCLE).find_map(|lag| {
            let ((before, slept_before), (first, _)) =
                (self.recent[lag - 1], self.recent[2 * lag - 1]);
            let (period, error) = (date - before, (date - before).abs_diff(before - first));
            let mut others = self.recent[..2 * lag - 1].iter().enumerate();
            let is_longest = others.all(|(at, it)| at == lag - 1 || it.1 < slept.min(slept_before));
            (period > 0 && error <= period as u64 / 32 && is_longest)
                .then_some((period, error == 0))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timed_wait_on_the_other_clock_lies_inside_the_cycle() {
        let (wall, mut dates) = (1_700_000_000_000_000_000, Dates::default());
        for due in (1..10).map(|cycle| cycle * 1000) {
            dates.add(due, 800);
            dates.add(wall + due + 150 + due % 7, 100);
        }
        assert_eq!((dates.period(), dates.is_exact()), (Some(1000), true));
        assert!(dates.is_inside(wall + 12_345) && !dates.is_inside(10_000));
    }

    #[test]
    fn a_timed_wait_in_each_cycle_is_inside_it_although_the_pace_wanders() {
        let mut dates = Dates::default();
        for cycle in 1..20 {
            let due = cycle * 1000 + cycle * 7919 % 7;
            let inside = [due, due + 300].map(|date| dates.is_inside(date));
            dates.add(due, 600);
            assert!(cycle < 6 || (!inside[0] && dates.is_inside(due + 300)), "{cycle}");
            dates.add(due + 300, 200);
        }
        assert!(dates.period().is_some_and(|ns| (990..1010).contains(&ns)));
    }

    #[test]
    fn dates_that_are_a_period_apart_by_chance_are_not_exact() {
        let mut dates = Dates::default();
        for (cycle, off) in (1..).zip([0, 3, 1, 5, 2, 6, 0, 4, 4, 4, 1, 3]) {
            dates.add(cycle * 1000 + off, 100);
            assert!(!dates.is_exact(), "{cycle}");
        }
        assert!(dates.period().is_some());
    }

    #[test]
    fn skipped_cycles_keep_the_period_and_irregular_dates_have_none() {
        let mut dates = Dates::default();
        [1, 2, 3, 4, 5, 8].into_iter().for_each(|cycle| dates.add(cycle * 1000, 500));
        assert_eq!((dates.period(), dates.is_exact()), (Some(1000), true));
        [8400, 9900, 10_100, 13_000].into_iter().for_each(|date| dates.add(date, 100));
        dates.add(13_300, 100);
        dates.add(14_500, 100);
        assert_eq!(dates.period(), None);
    }
}
