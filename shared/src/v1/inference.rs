//! Estimates from observations that can only come late: a clock's offset, a timer's beat.

use super::{LIMIT_NS, Ns};

/// After this many observations in a row above an estimate, the estimate is what is wrong.
const PATIENCE: u8 = 12;
/// How far on-time observations scatter.
const NOISE_NS: Ns = 4_000;

/// A slowly drifting offset between two clocks, as the line under all its samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offset {
    /// Samples on the line, as instant and offset: the slope's base, its successor, the latest.
    points: Option<[(Ns, Ns); 3]>,
    slope: Option<f64>,
    above: u8,
}

impl Offset {
    /// NTP slews a clock by at most half of this.
    const MAX_DRIFT: f64 = 1e-3;
    /// A jump beyond this is a clock that was set.
    const STEP_NS: Ns = 50_000_000;
    const MIN_BASELINE_NS: Ns = 20_000_000;
    /// Drift changes with temperature, so the slope forgets what is twice as old as this.
    const MEMORY_NS: Ns = 5_000_000_000;

    pub fn at(&self, at: Ns) -> Option<Ns> {
        let [.., (last_at, last)] = self.points?;
        Some(last + self.drift(at - last_at))
    }

    /// How far the offset moves in `ns`.
    pub fn drift(&self, ns: Ns) -> Ns {
        (self.slope.unwrap_or(0.0) * ns as f64) as Ns
    }

    /// Whether drift cannot have carried the offset far from the estimate.
    pub fn is_fresh(&self, at: Ns) -> bool {
        self.points.is_some_and(|[(base_at, _), _, (last_at, _)]| {
            at - last_at < Self::MIN_BASELINE_NS.max(last_at - base_at)
        })
    }

    /// Whether the offset has stood still.
    pub fn is_level(&self) -> bool {
        self.points.is_some_and(|[(_, base), _, (_, last)]| (last - base).abs() < NOISE_NS)
    }

    pub fn observe(&mut self, at: Ns, sample: Ns) {
        let point = (at, sample);
        let restart = Self { points: Some([point; 3]), slope: None, above: 0 };
        let Some([mut base, mut middle, (last_at, last)]) = self.points else {
            return *self = restart;
        };
        let elapsed = (at - last_at) as f64;
        let excess = sample - last - self.drift(at - last_at);
        let doubt = match self.slope {
            Some(_) => 2e-5 + NOISE_NS as f64 / (last_at - base.0).max(1) as f64,
            None => Self::MAX_DRIFT / 2.0,
        };
        if excess > (doubt * elapsed) as Ns + 300 {
            self.above = if excess > 2 * NOISE_NS { self.above + 1 } else { 0 };
            if self.above > PATIENCE || excess > Self::STEP_NS {
                *self = restart;
            }
            return;
        }
        if -excess > (Self::MAX_DRIFT * elapsed) as Ns + NOISE_NS {
            return *self = restart;
        }
        if at - middle.0 > Self::MEMORY_NS {
            (base, middle) = (middle, point);
        }
        let baseline = at - base.0;
        if baseline >= Self::MIN_BASELINE_NS {
            let slope = (sample - base.1) as f64 / baseline as f64;
            self.slope = Some(slope.clamp(-Self::MAX_DRIFT, Self::MAX_DRIFT));
        }
        (self.points, self.above) = (Some([base, middle, point]), 0);
    }
}

/// The period and phase of a timer whose start was not recorded.
#[derive(Clone, Copy, Debug, Default)]
pub enum Beat {
    #[default]
    Unheard,
    /// The last two expiries. Two equal intervals in a row make a period.
    Listening {
        before: Option<Ns>,
        last: Ns,
    },
    Locked(Grid),
}

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The first and the latest expiry that were on time, and the periods between them.
    first: Ns,
    anchor: Ns,
    periods: i64,
    /// Periods from the anchor to the next date.
    ahead: i64,
    above: u8,
}

impl Grid {
    fn period(&self) -> f64 {
        (self.anchor - self.first) as f64 / self.periods as f64
    }

    fn date(&self) -> Ns {
        self.anchor + ((self.period() * self.ahead as f64) as Ns).min(LIMIT_NS)
    }
}

impl Beat {
    /// Takes an expiry that was due by `fired` at the latest, and gives when it was due.
    /// Unless `restarts_seen`, a pause longer than a period may be a timer that was stopped.
    pub fn observe(&mut self, fired: Ns, restarts_seen: bool) -> Ns {
        let listening = Self::Listening { before: None, last: fired };
        let mut grid = match *self {
            Self::Locked(grid) => grid,
            Self::Listening { before: Some(first), last } if is_even(first, last, fired) => {
                *self = Self::Locked(Grid { first, anchor: fired, periods: 2, ahead: 1, above: 0 });
                return fired;
            }
            Self::Listening { last, .. } => {
                *self = Self::Listening { before: Some(last), last: fired };
                return fired;
            }
            Self::Unheard => {
                *self = listening;
                return fired;
            }
        };
        let (date, period) = (grid.date(), grid.period());
        let late = fired - date;
        let doubt = grid.ahead as f64 * (period / 8192.0 + NOISE_NS as f64 / grid.periods as f64);
        if late < -4 * NOISE_NS || grid.above > PATIENCE || (late as f64 > period && !restarts_seen)
        {
            *self = listening;
            return fired;
        }
        if late as f64 <= doubt {
            (grid.anchor, grid.periods) = (fired, grid.periods.saturating_add(grid.ahead));
            (grid.ahead, grid.above) = (1, 0);
        } else {
            // The core skips the dates that have passed.
            grid.ahead = grid.ahead.saturating_add(1 + (late as f64 / period) as i64);
            grid.above = if late > 2 * NOISE_NS { grid.above + 1 } else { 0 };
        }
        *self = Self::Locked(grid);
        date.min(fired)
    }
}

fn is_even(first: Ns, second: Ns, third: Ns) -> bool {
    third - first > 4 * NOISE_NS && ((third - second) - (second - first)).abs() <= NOISE_NS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Up to 2 µs of scatter, and 400 µs on every 37th.
    fn lateness(cycle: i64) -> Ns {
        cycle * 7919 % 2000 + if cycle % 37 == 20 { 400_000 } else { 0 }
    }

    #[test]
    fn an_offset_follows_drift_either_way_and_ignores_late_samples() {
        for ppm in [-200, -30, 0, 30, 200] {
            let mut offset = Offset::default();
            for cycle in 0..20_000 {
                let (at, truth) = (cycle * 2_000_000, 116_000_000 + cycle * 2 * ppm);
                offset.observe(at, truth + lateness(cycle));
                let error = offset.at(at).unwrap() - truth;
                assert!(error.abs() < 4_000, "{error} ns off in cycle {cycle} at {ppm} ppm");
            }
        }
    }

    #[test]
    fn a_beat_finds_dates_across_late_and_skipped_expiries() {
        let mut beat = Beat::default();
        for cycle in (0..5_000).filter(|cycle| !matches!(cycle, 101 | 102)) {
            let date = 3_000_000 + cycle * 1_000_037;
            let late = if cycle == 100 { 2_500_000 } else { lateness(cycle) };
            let error = beat.observe(date + late, true) - date;
            assert!(error.abs() < 4_000, "{error} ns off in cycle {cycle}");
        }
    }

    #[test]
    fn a_timer_with_no_beat_is_never_called_late() {
        let mut beat = Beat::default();
        for fired in (1..200).map(|cycle| cycle * cycle * 10_000) {
            assert_eq!(beat.observe(fired, true), fired);
        }
    }
}
