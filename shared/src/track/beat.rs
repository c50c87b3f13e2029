//! Infers the period and phase of a periodic source whose dates are not recorded: a timer whose
//! start was missed, or a device's interrupt. Its events can come late but never early, so the
//! earliest ones define the grid of dates.

use super::offset::PATIENCE;
use super::{LIMIT_NS, Ns};

#[derive(Clone, Copy, Debug, Default)]
pub enum Beat {
    #[default]
    Unheard,
    /// The last two instants. Two equal intervals in a row make a period.
    Listening {
        before: Option<Ns>,
        last: Ns,
    },
    Locked(Grid),
}

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The first and the latest instant that were on time, and the periods between them.
    first: Ns,
    anchor: Ns,
    periods: i64,
    /// Periods from the anchor to the next date.
    ahead: i64,
    /// How many instants in a row have come clearly after their dates.
    above: u8,
    /// Rises with each instant that is on the grid, and falls faster with each that is not.
    trust: u8,
    /// Whether the source has skipped a period, as a device does that has no data.
    skips: bool,
}

impl Grid {
    const MAX_TRUST: u8 = 32;
    const STEADY: u8 = 6;

    fn period(&self) -> f64 {
        (self.anchor - self.first) as f64 / self.periods as f64
    }

    /// Advances to the date that `fired` belongs to, for a source that may skip periods. An early
    /// instant may show that the true period is a half or a third of the known one.
    fn align(&mut self, fired: Ns, noise: Ns) {
        let since = (fired - self.anchor) as f64;
        let beats = |period: f64| ((since + 2.0 * noise as f64) / period) as i64;
        let is_on = |period: f64| since - beats(period) as f64 * period <= 2.0 * noise as f64;
        let (period, is_early) = (self.period(), fired - self.date() < -4 * noise);
        let fits = |parts: &i64| {
            period / *parts as f64 > 16.0 * noise as f64 && is_on(period / *parts as f64)
        };
        if let Some(parts) = (2..=3).find(fits).filter(|_| is_early && self.trust > 0) {
            (self.periods, self.skips) = (self.periods.saturating_mul(parts), true);
            self.ahead = beats(self.period());
        } else if beats(period) > self.ahead && (self.skips || is_on(period)) {
            (self.ahead, self.skips) = (beats(period), true);
        }
    }

    fn date(&self) -> Ns {
        self.anchor + ((self.period() * self.ahead as f64) as Ns).min(LIMIT_NS)
    }
}

impl Beat {
    /// The period, once there is one.
    pub fn period(&self) -> Option<Ns> {
        match self {
            Self::Locked(grid) => Some(grid.period() as Ns),
            _ => None,
        }
    }

    /// Whether it has been regular for long enough that a late instant counts as a delay.
    pub fn is_steady(&self) -> bool {
        matches!(self, Self::Locked(grid) if grid.trust >= Grid::STEADY)
    }

    /// As [`observe`](Self::observe), for a source that may leave beats out.
    pub fn observe_device(&mut self, fired: Ns, max_periods: f64, noise: Ns) -> Ns {
        if let Self::Locked(grid) = self
            && ((fired - grid.date()) as f64) < grid.period() * max_periods
        {
            grid.align(fired, noise);
        }
        self.observe(fired, max_periods, noise)
    }

    /// Takes the instant at which the source `fired`, and returns when it was due. A pause of more
    /// than `max_periods` is taken for a stop and a restart.
    pub fn observe(&mut self, fired: Ns, max_periods: f64, noise: Ns) -> Ns {
        let listening = Self::Listening { before: None, last: fired };
        let grid = match self {
            Self::Locked(grid) => grid,
            &mut Self::Listening { before: Some(first), last }
                if fired - first > 4 * noise && (fired - last - (last - first)).abs() <= noise =>
            {
                let grid = Grid {
                    first,
                    anchor: fired,
                    periods: 2,
                    ahead: 1,
                    above: 0,
                    trust: 0,
                    skips: false,
                };
                *self = Self::Locked(grid);
                return fired;
            }
            &mut Self::Listening { last, .. } => {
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
        if late < -4 * noise || grid.above > PATIENCE || late as f64 > period * max_periods {
            *self = listening;
            return fired;
        }
        let is_off = late > 2 * noise;
        grid.trust =
            if is_off { grid.trust.saturating_sub(2) } else { Grid::MAX_TRUST.min(grid.trust + 1) };
        let doubt = grid.ahead as f64 * (period / 8192.0 + noise as f64 / grid.periods as f64);
        if late as f64 <= doubt {
            (grid.anchor, grid.periods) = (fired, grid.periods.saturating_add(grid.ahead));
            (grid.ahead, grid.above) = (1, 0);
        } else {
            // The dates that have passed are skipped.
            let passed = ((late + noise) as f64 / period) as i64;
            grid.ahead = grid.ahead.saturating_add(passed).saturating_add(1);
            grid.above = if is_off { grid.above + 1 } else { 0 };
        }
        date.min(fired)
    }
}

#[cfg(test)]
mod tests {
    use super::super::offset::tests::lateness;
    use super::*;

    #[test]
    fn a_beat_finds_dates_across_late_and_skipped_expiries() {
        let mut beat = Beat::default();
        for cycle in (0..5_000).filter(|cycle| !matches!(cycle, 101 | 102)) {
            let date = 3_000_000 + cycle * 1_000_037;
            let late = if cycle == 100 { 2_500_000 } else { lateness(cycle) };
            let error = beat.observe(date + late, f64::MAX, 4_000) - date;
            assert!(error.abs() < 4_000, "{error} ns off in cycle {cycle}");
        }
        assert!(beat.is_steady());
    }

    #[test]
    fn a_source_with_no_beat_is_never_called_late() {
        let mut beat = Beat::default();
        for fired in (1..200).map(|cycle| cycle * cycle * 10_000) {
            assert_eq!(beat.observe(fired, f64::MAX, 4_000), fired);
            assert!(!beat.is_steady());
        }
    }
}
