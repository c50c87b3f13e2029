//! What is usual on this board. The tracker has no fixed lengths of time: all are multiples of
//! what it learns here, so a recording that is stretched in time gives the same result, stretched.

use super::Ns;

const BLOCK: usize = 5;

/// The usual value of a series: the lesser of its last two blocks' medians. Faults that come in a
/// burst do not move it, and a lasting change does within ten samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usual {
    block: [Ns; BLOCK],
    medians: [Ns; 2],
    next: u8,
    is_settled: bool,
}

impl Usual {
    pub fn add(&mut self, ns: Ns) {
        self.block[usize::from(self.next) % BLOCK] = ns;
        if !self.is_settled {
            self.medians = [if self.next == 0 { ns } else { ns.min(self.medians[0]) }; 2];
        }
        self.next += 1;
        if usize::from(self.next) == BLOCK {
            let median = median(self.block);
            self.medians = [median, if self.is_settled { self.medians[0] } else { median }];
            (self.next, self.is_settled) = (0, true);
        }
    }

    /// The estimate; before it is settled, the least sample.
    pub fn get(&self) -> Option<Ns> {
        (self.is_settled || self.next > 0).then(|| self.medians[0].min(self.medians[1]))
    }

    /// The estimate, once it rests on enough samples.
    pub fn settled(&self) -> Option<Ns> {
        self.get().filter(|_| self.is_settled)
    }
}

fn median([a, b, c, d, e]: [Ns; BLOCK]) -> Ns {
    // Neither the least nor the greatest of four can be the median of five.
    let (low, high) = (a.min(b).max(c.min(d)), a.max(b).min(c.max(d)));
    e.clamp(low.min(high), low.max(high))
}

/// How fast the board is, by the core's own path from an interrupt's entry to the switch.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    path: Usual,
    /// The grade of the wake-ups that `path` rests on: see [`add_path`](Self::add_path).
    grade: u8,
    /// The times between two events inside an interrupt, which stand in until the path is known.
    step: Usual,
    /// The least sample that was not 0: stamps may be coarser than the path is long.
    finest: Option<Ns>,
    unit: Ns,
}

impl Speed {
    /// About how many steps a path has.
    const STEPS: Ns = 4;
    /// Keeps every multiple of the unit from overflowing.
    const MAX_UNIT: Ns = 1 << 36;

    /// A first guess from the user's threshold, for use until there are samples.
    pub fn new(threshold_ns: u64) -> Self {
        let unit = (threshold_ns / 8).clamp(1, Self::MAX_UNIT as u64) as Ns;
        Self { path: Usual::default(), grade: 0, step: Usual::default(), finest: None, unit }
    }

    /// What the path usually takes.
    pub fn unit(&self) -> Ns {
        self.unit
    }

    /// The same, if enough wake-ups have shown it.
    pub fn learned(&self) -> Option<Ns> {
        self.path.settled().map(|_| self.unit)
    }

    /// Two paths. A silence this long in the tick or the scheduler is not charged to the core.
    pub fn unusual(&self) -> Ns {
        2 * self.unit
    }

    /// Four paths. Even cold caches do not explain a silence this long.
    pub fn stall(&self) -> Ns {
        4 * self.unit
    }

    /// How far the stamps of events that are on time scatter.
    pub fn noise(&self) -> Ns {
        self.unit * 2 / 3
    }

    /// Far longer than anything that the kernel does for a thread, such as starting it.
    pub fn long(&self) -> Ns {
        1024 * self.unit
    }

    /// Takes the time between two events inside an interrupt.
    pub fn add_step(&mut self, ns: Ns) {
        if !self.path.is_settled {
            self.step.add(ns);
            self.update(ns);
        }
    }

    /// Takes the path time of a wake-up that nothing delayed. Only those of the highest `grade` so
    /// far count: out-of-band ones rank above in-band ones, and then those whose interrupt's entry
    /// was recorded.
    pub fn add_path(&mut self, grade: u8, ns: Ns) {
        if grade > self.grade {
            (self.grade, self.path) = (grade, Usual::default());
        }
        if grade == self.grade {
            self.path.add(ns);
            self.update(ns);
        }
    }

    fn update(&mut self, sample: Ns) {
        if sample > 0 {
            self.finest = Some(self.finest.map_or(sample, |finest| finest.min(sample)));
        }
        let Some(finest) = self.finest else { return };
        let by_steps = self.step.get().map(|step| step.max(finest).saturating_mul(Self::STEPS));
        // One wake-up may be the very fault, but three in a row seldom are.
        let by_path = self.path.get().filter(|_| self.path.is_settled || self.path.next >= 3);
        if let Some(unit) = by_path.or(by_steps).or(self.path.get()) {
            self.unit = unit.max(finest).min(Self::MAX_UNIT);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_five_is_found_in_any_order() {
        for code in 0..5_i64.pow(5) {
            let block: [Ns; 5] = core::array::from_fn(|place| code / 5_i64.pow(place as u32) % 5);
            let mut sorted = block;
            sorted.sort_unstable();
            assert_eq!(median(block), sorted[2], "{block:?}");
        }
    }

    #[test]
    fn a_burst_of_faults_is_not_usual_and_a_lasting_change_is() {
        let mut usual = Usual::default();
        [10, 11, 900, 10, 12, 900, 900, 900, 10, 11].into_iter().for_each(|ns| usual.add(ns));
        assert_eq!(usual.settled(), Some(11));
        (0..10).for_each(|_| usual.add(40));
        assert_eq!(usual.settled(), Some(40));
    }

    #[test]
    fn the_speed_comes_from_the_threshold_then_from_steps_then_from_paths() {
        let mut speed = Speed::new(80_000);
        assert_eq!((speed.unit(), speed.learned()), (10_000, None));
        speed.add_step(500);
        speed.add_path(1, 300_000);
        assert_eq!(speed.unit(), 2_000);
        (0..4).for_each(|_| speed.add_path(1, 3_000));
        speed.add_path(0, 90_000);
        assert_eq!(speed.learned(), Some(3_000));
    }

    #[test]
    fn stamps_coarser_than_the_path_give_their_own_step() {
        let mut speed = Speed::new(80_000);
        [0, 0, 1000, 0, 0].into_iter().for_each(|ns| speed.add_path(1, ns));
        assert_eq!(speed.unit(), 1000);
    }
}
