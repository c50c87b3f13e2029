//! The timers that are armed, and when each expiry was due.

use super::clock::{Clock, Due};
use super::inference::Beat;
use super::signal::{Base, TimerStart};
use super::{LIMIT_NS, Name, Ns, vocabulary};

/// How many places an address can have in the table.
pub const WAYS: usize = 8;
/// Gravity and the way to the tracepoint stay below this.
const MARGIN_NS: Ns = 25_000;
/// No gravity is this large: an expiry so early was not for the date that we know.
const TOO_EARLY_NS: Ns = 500_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Timer {
    pub address: u64,
    pub name: Name,
    /// Whether it is Linux's tick on a Cobalt kernel.
    pub host: bool,
    /// Whether its handler does no more than wake a thread.
    pub only_wakes: bool,
    /// The thread whose cycles it starts, or 0.
    pub owner: i32,
    /// For a Linux timer, the task that ran when it was last started, if that was recorded.
    pub starter: Option<i32>,
    /// Its period, or 0.
    pub interval: Ns,
    /// Where and when its date was last known to be right.
    pub cpu: u32,
    pub known_at: Ns,
    /// Whether its date had passed when it was started.
    pub swallowed: bool,
    /// Its next date. A relative one is on the trace's clock.
    date: Option<(Base, Ns)>,
    /// How much earlier than its date Linux may fire it.
    slack: Ns,
    /// Whether the last expiry came so near its next date that the core may have skipped it.
    may_skip: bool,
    beat: Beat,
}

/// The first of the places that `address` can have.
#[inline(always)]
fn first_way(timers: &[Timer], address: u64) -> usize {
    let hash = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    ((hash * (timers.len() / WAYS) as u64) >> 32) as usize * WAYS
}

pub fn find(timers: &[Timer], address: u64) -> Option<&Timer> {
    timers[first_way(timers, address)..][..WAYS].iter().find(|timer| timer.address == address)
}

/// The timer at `address`, in place of an old one if it is new.
#[inline(always)]
pub fn entry(timers: &mut [Timer], address: u64) -> &mut Timer {
    let first = first_way(timers, address);
    if timers[first].address == address {
        return &mut timers[first];
    }
    entry_among(&mut timers[first..][..WAYS], address)
}

#[inline(never)]
fn entry_among(set: &mut [Timer], address: u64) -> &mut Timer {
    if let Some(way) = set.iter().position(|timer| timer.address == address) {
        return &mut set[way];
    }
    let oldest = (0..WAYS).min_by_key(|&way| (set[way].date.is_some(), set[way].known_at));
    let timer = &mut set[oldest.unwrap_or(0)];
    *timer = Timer { address, ..Timer::default() };
    timer
}

/// What is known at a Cobalt timer's expiry, beside the timer.
#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    pub at: Ns,
    /// The latest that it can have been due, going by this tick alone.
    pub fired: Ns,
    /// Whether events were lost that may have restarted it.
    pub after_gap: bool,
    /// Whether timers' starts are being recorded.
    pub starts_seen: bool,
}

impl Timer {
    /// Takes the start of a Cobalt timer.
    pub fn start(&mut self, start: &TimerStart<'_>, cpu: u32, at: Ns, clock: &Clock) {
        self.known_at = at;
        let TimerStart { base, value, interval, .. } = *start;
        let date = if base == Base::Relative { (at + value).min(LIMIT_NS) } else { value };
        let date = match clock.offset(base, at) {
            // A periodic timer whose date has passed goes to its next one.
            Some(offset) if interval > 0 && base != Base::Relative && date <= at - offset.at => {
                Some(date_after(date, interval, at - offset.at))
            }
            None if interval > 0 => None,
            _ => Some(date),
        };
        if self.name.set(start.name) {
            self.only_wakes = vocabulary::only_wakes(self.name.as_bytes());
        }
        (self.host, self.date) =
            (vocabulary::is_host_timer(start.name), date.map(|date| (base, date)));
        (self.interval, self.cpu, self.may_skip, self.beat) = (interval, cpu, false, Beat::Unheard);
    }

    /// Takes the expiry of a Cobalt timer, and gives when it was due.
    pub fn expire(&mut self, expiry: Expiry, clock: &mut Clock) -> Due {
        let due = self.recorded_due(expiry, clock);
        self.known_at = expiry.at;
        due.unwrap_or_else(|| {
            if expiry.after_gap {
                self.beat = Beat::Unheard;
            }
            Due { at: self.beat.observe(expiry.fired, expiry.starts_seen), estimated: true }
        })
    }

    fn recorded_due(&mut self, expiry: Expiry, clock: &mut Clock) -> Option<Due> {
        let (base, mut date) = self.date.take()?;
        let Expiry { at, fired, after_gap, .. } = expiry;
        if after_gap || self.may_skip {
            let now = fired - clock.offset(base, at)?.at;
            let latest = date_after(date, self.interval, now + MARGIN_NS) - self.interval;
            if self.interval > 0 && now - latest < MARGIN_NS {
                date = latest.max(date);
            } else if after_gap {
                return None;
            }
        }
        clock.expiry(base, date, fired);
        let mut offset = clock.offset(base, at)?;
        if base == Base::Relative {
            offset.at = clock.drift(date - self.known_at, at);
        }
        let due = Due { at: date + offset.at, ..offset };
        if due.at - at > TOO_EARLY_NS {
            return None;
        }
        // On a clock that may drift, a relative date cannot be carried on for long.
        let drifts = || clock.offset(Base::Monotonic, at).is_none_or(|offset| offset.estimated);
        if self.interval > 0 && !(base == Base::Relative && drifts()) {
            let next = date_after(date, self.interval, at - offset.at);
            self.may_skip = next + offset.at - at < MARGIN_NS;
            self.date = Some((base, next));
        }
        Some(due)
    }

    /// Takes the start of a Linux timer.
    pub fn start_hrtimer(&mut self, earliest: Ns, latest: Ns, cpu: u32, at: Ns) {
        (self.date, self.slack) =
            (Some((Clock::base_of(latest), latest)), (latest - earliest).max(0));
        (self.cpu, self.known_at) = (cpu, at);
    }

    /// Takes the expiry of a Linux timer at `now` on its own clock, and gives its date on that.
    pub fn expire_hrtimer(&mut self, now: Ns) -> Option<Ns> {
        let (_, latest) = self.date.take()?;
        (now >= latest - self.slack).then_some(latest.min(now))
    }
}

/// The first date after both `date` and `now` of a timer with this interval.
fn date_after(date: Ns, interval: Ns, now: Ns) -> Ns {
    let periods = now.saturating_sub(date).max(0) / interval.max(1) + 1;
    date.saturating_add(periods.saturating_mul(interval)).min(LIMIT_NS)
}
