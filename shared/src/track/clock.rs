//! Puts timers' dates on the trace's clock.

use super::Ns;
use super::offset::Offset;
use super::signal::Base;
use super::usual::Speed;

/// An instant on the trace's clock, or an offset to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Due {
    pub at: Ns,
    pub estimated: bool,
}

/// What the latest `CLOCK_REALTIME` timer shows about that clock. After the clock is set back, the
/// next timer looks late. Only the one after that can tell the two apart: after a clock step it is
/// late by the same amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The clock was not set, so timers that looked late were late.
    Unchanged,
    /// This timer is late, or the clock was set. If the doubt `is_new`, earlier timers that looked
    /// late were late.
    Doubtful { is_new: bool },
    /// It was set back by this much, before the timers that were in doubt.
    SetBack(Ns),
}

/// What is known of the offset from one of the kernel's clocks to the stamps.
#[derive(Clone, Copy, Debug, Default)]
struct Evidence {
    /// Readings of that clock in events.
    readings: Offset,
    /// Expiries of timers with dates on it. The earliest are taken to be on time.
    expiries: Offset,
}

impl Evidence {
    fn best(&self, at: Ns, noise: Ns) -> &Offset {
        let stale = !self.readings.is_fresh(at, noise) && self.expiries.at(at).is_some();
        if stale { &self.expiries } else { &self.readings }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Whether the stamps are known to be monotonic time.
    mono: bool,
    /// Whether the core has its own clock, unrelated to the kernel's, as on the I-pipe.
    core_apart: bool,
    monotonic: Evidence,
    wall: Evidence,
    /// When a timer on the real-time clock last looked late, and by how much.
    doubt: Option<(Ns, Ns)>,
    setting: Option<Setting>,
}

impl Clock {
    /// A reading that is this many usual path times off the known offset is of another clock.
    const SAME_CLOCK: Ns = 256;

    pub fn new(mono: bool) -> Self {
        Self { mono, ..Self::default() }
    }

    pub fn set_core_apart(&mut self) {
        if !self.core_apart {
            *self = Self { core_apart: true, ..Self::default() };
        }
    }

    /// Where an in-band timer's date is on the trace's clock, if that is known.
    pub fn in_band_date(&self, date: Ns, at: Ns, speed: &Speed) -> Option<Ns> {
        let offset = self.offset(Base::of_date(date), at, speed).filter(|_| !self.core_apart)?;
        Some(date + offset.at)
    }

    /// What to add to a date on `base` around `at`.
    pub fn offset(&self, base: Base, at: Ns, speed: &Speed) -> Option<Due> {
        let (exact, noise) = (Some(Due::default()), speed.noise());
        let line = match base {
            Base::Relative => return exact,
            Base::Monotonic if self.mono => return exact,
            Base::Monotonic => self.monotonic.best(at, noise),
            Base::Wall => self.wall.best(at, noise),
        };
        let offset = line.at(at)?;
        // Trace text does not name its clock. A constant offset this small is only gravity and the
        // time to reach the tracepoint, so the stamps are monotonic time.
        if base == Base::Monotonic && offset.abs() <= 3 * speed.unit() && line.is_level(noise) {
            return exact;
        }
        Some(Due { at: offset, estimated: true })
    }

    /// How much longer `ns` of monotonic time is on the trace's clock.
    pub fn drift(&self, ns: Ns, at: Ns, speed: &Speed) -> Ns {
        let drifts = self.offset(Base::Monotonic, at, speed).is_some_and(|it| it.estimated);
        if drifts { self.monotonic.best(at, speed.noise()).drift(ns) } else { 0 }
    }

    /// Takes the expiry of a timer with `date` on `base`, which was due by `fired` at the latest.
    pub fn expiry(&mut self, base: Base, date: Ns, fired: Ns, started: Ns, speed: &Speed) {
        let (sample, noise) = (fired - date, speed.noise());
        match base {
            Base::Monotonic if !self.mono => self.monotonic.expiries.observe(fired, sample, noise),
            Base::Wall => {
                self.check_setting(fired, sample, started, speed);
                self.wall.expiries.observe(fired, sample, noise);
            }
            _ => {}
        }
    }

    /// Takes a clock reading `now` from an event at `at`, which does not name the clock. Returns
    /// what to add to dates on that clock.
    pub fn reading(&mut self, now: Ns, at: Ns, started: Ns, speed: &Speed) -> Due {
        let (base, sample, same) = (Base::of_date(now), at - now, Self::SAME_CLOCK * speed.unit());
        let by_itself = Due { at: sample, estimated: true };
        if self.core_apart {
            return by_itself;
        }
        if base == Base::Wall {
            self.check_setting(at, sample, started, speed);
        }
        let evidence = if base == Base::Wall { &mut self.wall } else { &mut self.monotonic };
        // Boot time and TAI run ahead of the clocks that they could be taken for.
        if (base == Base::Wall || !self.mono)
            && evidence.readings.at(at).is_none_or(|known| sample > known - same)
        {
            evidence.readings.observe(at, sample, speed.noise());
        }
        let is_exact = self.mono && base == Base::Monotonic && sample > 0;
        let fits = |offset: &Due| is_exact || sample.abs_diff(offset.at) < same as u64;
        self.offset(base, at, speed).filter(fits).unwrap_or(by_itself)
    }

    /// What the last expiry showed about `CLOCK_REALTIME`, if its timer was on that clock.
    pub fn take_setting(&mut self) -> Option<Setting> {
        self.setting.take()
    }

    fn check_setting(&mut self, at: Ns, sample: Ns, started: Ns, speed: &Speed) {
        let known = self.wall.best(at, speed.noise()).at(at);
        let excess = known.map_or(0, |known| sample.saturating_sub(known));
        self.setting = Some(match self.doubt {
            _ if excess <= speed.unusual() => {
                self.doubt = None;
                Setting::Unchanged
            }
            // One stall makes all timers late that were armed before it.
            Some((since, _)) if started <= since => Setting::Doubtful { is_new: false },
            Some((_, before)) if (excess - before).abs() <= speed.noise() => {
                let offset = Offset::new(at, sample);
                (self.doubt, self.wall) = (None, Evidence { readings: offset, expiries: offset });
                Setting::SetBack(excess)
            }
            _ => {
                self.doubt = Some((at, excess));
                Setting::Doubtful { is_new: true }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WALL: Ns = 1_700_000_000_000_000_000;

    fn settings(lateness: [Ns; 4]) -> Vec<Setting> {
        let (mut clock, speed) = (Clock::new(true), Speed::new(32_000));
        let expire = |(cycle, late): (Ns, Ns)| {
            let due = cycle * 1_000_000;
            clock.expiry(Base::Wall, WALL + due, due + late, due - 500_000, &speed);
            clock.take_setting().unwrap()
        };
        (1..).zip(lateness).map(expire).collect()
    }

    #[test]
    fn a_clock_that_was_set_back_is_told_from_a_late_timer_by_the_next_one() {
        use Setting::*;
        let doubt = Doubtful { is_new: true };
        assert_eq!(settings([0, 300_000, 0, 0]), [Unchanged, doubt, Unchanged, Unchanged]);
        assert_eq!(settings([0, 300_000, 90_000, 0]), [Unchanged, doubt, doubt, Unchanged]);
        let set_back = [Unchanged, doubt, SetBack(300_000), Unchanged];
        assert_eq!(settings([0, 300_000, 300_000, 300_000]), set_back);
    }
}
