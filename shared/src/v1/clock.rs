//! Puts timers' dates on the trace's clock.

use core::ops::Range;

use super::Ns;
use super::inference::Offset;
use super::signal::Base;

/// No board is up for ten years, and no clock that was set reads less.
const WALL_FROM_NS: Ns = 315_000_000_000_000_000;
/// An hrtimer's `now` that is further off than this is on another clock.
const SAME_CLOCK_NS: Ns = 1_000_000;
/// Offsets that the way from a date or a clock reading to its event explains by itself.
const NO_OFFSET_NS: Range<Ns> = -10_000..15_000;

/// An instant on the trace's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Due {
    pub at: Ns,
    pub estimated: bool,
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
    fn best(&self, at: Ns) -> &Offset {
        let stale = !self.readings.is_fresh(at) && self.expiries.at(at).is_some();
        if stale { &self.expiries } else { &self.readings }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Whether the stamps are known to be monotonic time.
    mono: bool,
    /// Whether the core counts time by itself, so that Linux's clocks tell nothing of its dates.
    core_apart: bool,
    monotonic: Evidence,
    wall: Evidence,
}

impl Clock {
    pub fn new(mono: bool) -> Self {
        Self { mono, ..Self::default() }
    }

    pub fn set_core_apart(&mut self) {
        if !self.core_apart {
            *self = Self { core_apart: true, ..Self::default() };
        }
    }

    /// Whether a Linux timer's date is known to have passed.
    pub fn has_passed(&self, date: Ns, at: Ns) -> bool {
        let offset = self.offset(Self::base_of(date), at);
        !self.core_apart && offset.is_some_and(|offset| date + offset.at <= at)
    }

    /// What to add to a date on `base` around `at`.
    pub fn offset(&self, base: Base, at: Ns) -> Option<Due> {
        let exact = Some(Due { at: 0, estimated: false });
        let line = match base {
            Base::Relative => return exact,
            Base::Monotonic if self.mono => return exact,
            Base::Monotonic => self.monotonic.best(at),
            Base::Wall => self.wall.best(at),
        };
        let offset = line.at(at)?;
        // Trace text does not name its clock.
        if base == Base::Monotonic && NO_OFFSET_NS.contains(&offset) && line.is_level() {
            return exact;
        }
        Some(Due { at: offset, estimated: true })
    }

    /// How much longer `ns` of monotonic time is on the trace's clock.
    pub fn drift(&self, ns: Ns, at: Ns) -> Ns {
        let drifts = self.offset(Base::Monotonic, at).is_some_and(|offset| offset.estimated);
        if drifts { self.monotonic.best(at).drift(ns) } else { 0 }
    }

    /// Takes the expiry of a timer with `date` on `base`, which was due by `fired` at the latest.
    pub fn expiry(&mut self, base: Base, date: Ns, fired: Ns) {
        match base {
            Base::Monotonic if !self.mono => self.monotonic.expiries.observe(fired, fired - date),
            Base::Wall => self.wall.expiries.observe(fired, fired - date),
            _ => {}
        }
    }

    /// Takes a reading, made shortly before `at`, of a clock that the event does not name. Gives
    /// what to add to dates on that clock.
    pub fn reading(&mut self, now: Ns, at: Ns) -> Due {
        let (base, sample) = (Self::base_of(now), at - now);
        let by_itself = Due { at: sample, estimated: true };
        if self.core_apart {
            return by_itself;
        }
        let evidence = if base == Base::Wall { &mut self.wall } else { &mut self.monotonic };
        let known = evidence.readings.at(at);
        // Boot time and TAI run ahead of the clocks that they could be taken for.
        if (base == Base::Wall || !self.mono) && known.is_none_or(|k| sample > k - SAME_CLOCK_NS) {
            evidence.readings.observe(at, sample);
        }
        let fits =
            |offset: &Due| (sample - offset.at).abs() < SAME_CLOCK_NS || (self.mono && sample > 0);
        self.offset(base, at).filter(fits).unwrap_or(by_itself)
    }

    /// The clock that a Linux timer's date is on, going by its size.
    pub fn base_of(date: Ns) -> Base {
        if date > WALL_FROM_NS { Base::Wall } else { Base::Monotonic }
    }
}
