//! The timers that are armed, and when each expiry was due.

use super::beat::Beat;
use super::clock::{Clock, Due};
use super::signal::{Base, Role, TimerStart};
use super::usual::Speed;
use super::{LIMIT_NS, Name, Ns};
use crate::least::least_by;

/// The table of timers is set-associative, with this many ways.
pub const WAYS: usize = 8;

/// How a timer was set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timing {
    /// Its start was not recorded.
    #[default]
    Unknown,
    /// To fire after a delay.
    Delay,
    /// To fire at this date, on its own clock.
    Date(Ns),
    /// To fire again and again, with this period.
    Periodic(Ns),
}

/// What is known at an out-of-band timer's expiry, beside the timer.
#[derive(Clone, Copy, Debug)]
pub struct Tick {
    pub at: Ns,
    /// The latest that it can have been due, going by this tick alone.
    pub fired: Ns,
    /// How early the core fires a thread's timer, as far as is known.
    pub gravity: Ns,
    /// Whether events were lost that may have restarted it.
    pub after_gap: bool,
    /// Whether timers' starts are being recorded.
    pub starts_seen: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timer {
    address: u64,
    name: Name,
    role: Role,
    /// The task that ran when it was last started, if that was recorded.
    starter: Option<i32>,
    /// Where and when its date was last known to be right.
    cpu: u32,
    known_at: Ns,
    /// Its next date. A relative one is on the trace's clock.
    date: Option<(Base, Ns)>,
    /// The date that it was waiting for when it was last started.
    earlier: Option<Ns>,
    timing: Timing,
    /// How much earlier than its date it may fire.
    slack: Ns,
    /// Whether the last expiry came so near its next date that the core may have skipped it.
    may_skip: bool,
    beat: Beat,
    /// How far its own handler last moved its date on, which makes it periodic too.
    rearmed_by: Option<Ns>,
    has_expired: bool,
    /// The thread that it released last.
    woken: Option<i32>,
    /// Whether this entry stands for all timers of one name on one CPU whose starts were not
    /// recorded. `is_shared` is set once it has woken different threads.
    is_stand_in: bool,
    is_shared: bool,
}

/// Which of the sets of places is for `address`.
fn set_of(sets: usize, address: u64) -> usize {
    let hash = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    ((hash * sets as u64) >> 32) as usize
}

pub fn find(timers: &[Timer], address: u64) -> Option<&Timer> {
    let (sets, _) = timers.as_chunks::<WAYS>();
    sets[set_of(sets.len(), address)].iter().find(|timer| timer.address == address)
}

/// The timer at `address`, in place of an old one if it is new.
pub fn entry(timers: &mut [Timer], address: u64) -> &mut Timer {
    let (sets, _) = timers.as_chunks_mut::<WAYS>();
    let set = &mut sets[set_of(sets.len(), address)];
    match set.iter().position(|timer| timer.address == address) {
        Some(way) => &mut set[way],
        None => replace_oldest(set, address),
    }
}

#[cold]
fn replace_oldest(set: &mut [Timer; WAYS], address: u64) -> &mut Timer {
    let oldest = least_by(0..WAYS, |&way| (set[way].date.is_some(), set[way].known_at));
    let timer = &mut set[oldest.unwrap_or(0)];
    *timer = Timer { address, ..Timer::default() };
    timer
}

impl Timer {
    pub fn name(&self) -> Name {
        self.name
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn is_armed(&self) -> bool {
        self.date.is_some()
    }

    pub fn starter(&self) -> Option<i32> {
        self.starter
    }

    /// Where and when its date was last known to be right.
    pub fn known(&self) -> (usize, Ns) {
        (self.cpu as usize, self.known_at)
    }

    /// How it was set for the expiry that was taken last.
    pub fn timing(&self) -> Timing {
        self.beat.period().map_or(self.timing, Timing::Periodic)
    }

    /// Its handler has released this thread.
    pub fn woke(&mut self, pid: i32) {
        self.is_shared |=
            self.woken.replace(pid).is_some_and(|last| last != pid) && self.is_stand_in;
    }

    /// Makes it stand for the timers of one name whose starts are unknown.
    pub fn stand_in(&mut self) {
        self.is_stand_in = true;
    }

    /// Whether it stands for several timers, so that no period can be inferred.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Whether it was started to fire again and again.
    pub fn is_periodic(&self) -> bool {
        matches!(self.timing, Timing::Periodic(_))
    }

    /// Whether it has expired, and on another CPU than this.
    pub fn is_elsewhere(&self, cpu: u32) -> bool {
        self.has_expired && self.is_periodic() && self.cpu != cpu
    }

    /// Its next date, on its own clock.
    pub fn date(&self) -> Option<(Base, Ns)> {
        self.date
    }

    /// When it is next due on the trace's clock, if that is known. If the core may have skipped
    /// dates, this is the first date after `from`.
    pub fn next_due(&self, from: Option<Ns>, at: Ns, clock: &Clock, speed: &Speed) -> Option<Due> {
        let (base, date) = self.date?;
        let offset = clock.offset(base, at, speed)?;
        let due = match (self.timing, from, date + offset.at) {
            (Timing::Periodic(period), Some(from), due) if self.may_skip && due < from => {
                date_after(due, period, from)
            }
            (.., due) => due.max(self.known_at),
        };
        Some(Due { at: due, ..offset })
    }

    /// Sets its name and role, unless the event has no name.
    pub fn set_name(&mut self, name: &[u8], role: Role) {
        if name.first().is_some_and(|&byte| byte != 0) {
            self.name.set(name);
            self.role = role;
        }
    }

    /// Its period, if it is a driver's, comes again and again, and has been seen to wake no one.
    pub fn handler_period(&self) -> Option<Ns> {
        if self.role != Role::Other || self.woken.is_some() || !self.has_expired {
            return None;
        }
        match self.timing {
            Timing::Periodic(period) => Some(period),
            _ => self.rearmed_by.or(self.beat.period().filter(|_| self.beat.is_steady())),
        }
    }

    /// The task `pid` starts it, `inside` its own handler or not. `offset` puts its date on the
    /// trace's clock.
    pub fn start(
        &mut self,
        start: &TimerStart<'_>,
        (cpu, at, pid): (u32, Ns, i32),
        inside: bool,
        offset: Option<Ns>,
    ) {
        (self.cpu, self.known_at) = (cpu, at);
        self.set_name(start.name, start.role);
        let TimerStart { base, value, interval, .. } = *start;
        let date = if base == Base::Relative { (at + value).min(LIMIT_NS) } else { value };
        let step = match self.timing {
            Timing::Date(before) if base != Base::Relative => value - before,
            _ => value,
        };
        // After an overrun a handler skips dates. A multiple of the known period is not a new
        // period.
        let period = self.rearmed_by.filter(|&known| step > known && step % known == 0);
        self.rearmed_by = period.or(Some(step)).filter(|&step| inside && step > 0);
        self.earlier = self.date.map(|(_, date)| date);
        let may_wait = interval > 0 && base != Base::Relative && !start.fires_if_past;
        self.date = match offset {
            // A periodic timer whose date has passed goes to its next one.
            Some(offset) if may_wait && date <= at - offset => {
                Some((base, date_after(date, interval, at - offset)))
            }
            None if interval > 0 && !start.fires_if_past => None,
            _ => Some((base, date)),
        };
        self.timing = match interval {
            1.. => Timing::Periodic(interval),
            _ if start.is_delay => Timing::Delay,
            _ => Timing::Date(value),
        };
        (self.starter, self.slack) = (Some(pid), start.slack);
        (self.may_skip, self.beat) = (false, Beat::Unheard);
    }

    /// Replaces what is known with the date and period in an expiry's event.
    pub fn read(&mut self, armed: &TimerStart<'_>) {
        (self.date, self.slack, self.may_skip) =
            (Some((armed.base, armed.value)), armed.slack, false);
        self.set_name(armed.name, armed.role);
        self.timing = match self.timing {
            _ if armed.interval > 0 => Timing::Periodic(armed.interval),
            Timing::Delay => Timing::Delay,
            _ => Timing::Date(armed.value),
        };
    }

    /// Takes the expiry of an out-of-band timer, and gives when it was due.
    pub fn expire(&mut self, tick: Tick, cpu: u32, clock: &mut Clock, speed: &Speed) -> Due {
        let is_tick = self.role == Role::ProxyTick;
        let due = if is_tick { None } else { self.recorded_due(tick, clock, speed) };
        (self.cpu, self.known_at, self.has_expired) = (cpu, tick.at, true);
        due.unwrap_or_else(|| {
            if is_tick {
                return Due { at: tick.at, estimated: true };
            }
            if tick.after_gap || self.is_shared {
                self.beat = Beat::Unheard;
            }
            // Unless restarts are recorded, a pause may be a timer that was stopped.
            let max_periods = if tick.starts_seen { f64::MAX } else { 1.0 };
            Due { at: self.beat.observe(tick.fired, max_periods, speed.noise()), estimated: true }
        })
    }

    fn recorded_due(&mut self, tick: Tick, clock: &mut Clock, speed: &Speed) -> Option<Due> {
        let (base, mut date) = self.date.take()?;
        let Tick { at, fired, after_gap, gravity, .. } = tick;
        let interval = if let Timing::Periodic(interval) = self.timing { interval } else { 0 };
        let margin = gravity + speed.stall();
        if after_gap || self.may_skip {
            let now = fired - clock.offset(base, at, speed)?.at;
            let latest = date_after(date, interval, now + margin) - interval;
            if interval > 0 && now - latest < margin {
                date = latest.max(date);
            } else if after_gap {
                return None;
            }
        }
        clock.expiry(base, date, fired, self.known_at, speed);
        let mut offset = clock.offset(base, at, speed)?;
        if base == Base::Relative {
            offset.at = clock.drift(date - self.known_at, at, speed);
        }
        // One that is started for a date that has passed is due at once.
        let earliest = if offset.estimated { Ns::MIN } else { self.known_at };
        let due = Due { at: (date + offset.at).max(earliest), ..offset };
        // No gravity is so large: this expiry was not for the date that is known.
        if due.at - at > 32 * margin {
            return None;
        }
        // On a clock that may drift, a relative date cannot be carried on for long.
        let drifts = || clock.offset(Base::Monotonic, at, speed).is_none_or(|it| it.estimated);
        if interval > 0 && !(base == Base::Relative && drifts()) {
            let next = date_after(date, interval, at - offset.at);
            self.may_skip = next + offset.at - at < margin;
            self.date = Some((base, next));
        }
        Some(due)
    }

    /// Takes the expiry of a timer at `now` on its own clock, and gives its date on that.
    pub fn expire_at(&mut self, now: Ns) -> Option<Ns> {
        let ((_, latest), earlier) = (self.date?, self.earlier.take());
        // An expiry before the date is for the previous date: the timer was restarted while its
        // interrupt was on its way.
        if now < latest - self.slack {
            return earlier.filter(|&date| date <= now);
        }
        self.date = None;
        Some(latest.min(now))
    }
}

/// The first date after both `date` and `now` of a timer with this interval.
#[inline(never)]
fn date_after(date: Ns, interval: Ns, now: Ns) -> Ns {
    let periods = now.saturating_sub(date).max(0) / interval.max(1) + 1;
    date.saturating_add(periods.saturating_mul(interval)).min(LIMIT_NS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(timer: &mut Timer, at: Ns, value: Ns, interval: Ns, inside: bool) {
        let start = TimerStart { interval, ..TimerStart::at(1, Base::Monotonic, value) };
        timer.start(&start, (0, at, 7), inside, Some(0));
    }

    fn expire(timer: &mut Timer, at: Ns) -> Due {
        let tick = Tick { at, fired: at, gravity: 0, after_gap: false, starts_seen: true };
        timer.expire(tick, 0, &mut Clock::new(true), &Speed::new(80))
    }

    #[test]
    fn a_periodic_timer_skips_the_dates_that_pass_before_it_fires() {
        let mut timer = Timer::default();
        start(&mut timer, 0, 1000, 1000, false);
        let dues = [1002, 4500, 5001].map(|at| expire(&mut timer, at));
        assert_eq!(dues, [1000, 2000, 5000].map(|at| Due { at, estimated: false }));
    }

    #[test]
    fn a_periodic_timer_that_fires_for_a_past_date_is_due_at_its_start_and_keeps_its_grid() {
        let mut timer = Timer::default();
        let past = TimerStart {
            interval: 1000,
            fires_if_past: true,
            ..TimerStart::at(1, Base::Monotonic, 100)
        };
        timer.start(&past, (0, 2500, 7), false, Some(0));
        assert_eq!([2502, 3101].map(|at| expire(&mut timer, at).at), [2500, 3100]);
    }

    #[test]
    fn a_timer_that_its_handler_rearms_is_periodic_until_it_wakes_a_thread() {
        let mut timer = Timer::default();
        start(&mut timer, 0, 1000, 0, false);
        for (at, next) in [(1000, 2000), (3200, 4000)] {
            expire(&mut timer, at);
            start(&mut timer, at + 1, next, 0, true);
            assert_eq!(timer.handler_period(), Some(1000));
        }
        timer.woke(7);
        assert_eq!(timer.handler_period(), None);
    }

    #[test]
    fn a_full_table_forgets_a_timer_that_is_not_armed() {
        let mut timers = [Timer::default(); WAYS];
        start(entry(&mut timers, 100), 0, 1000, 0, false);
        (1..50).for_each(|address| _ = entry(&mut timers, address));
        assert_eq!(find(&timers, 100).and_then(Timer::starter), Some(7));
    }
}
