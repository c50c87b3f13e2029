//! When each timer was due at the latest, and which timer interrupts came late for that.

use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::findings::{Culprit, LateInterrupt};
use dovetrace_shared::track::signal::{Base, Signal, Stage, TimerStart};
use dovetrace_shared::track::{Name, Rules, TICK};

use super::Findings;
use super::lines::{Line, Lines, Ns};
use super::wakeups::Checked;

/// NTP slews a clock by at most one part in so many.
const DRIFT: Ns = 2000;

pub struct Dates<'s, 'a> {
    lines: &'s Lines<'a>,
    /// For each expiry of a core's timer with a monotonic date: its stamp, and an upper bound on
    /// how far the trace's clock was then ahead of the timer's.
    offsets: Vec<(Ns, Ns)>,
}

impl<'s, 'a> Dates<'s, 'a> {
    pub fn new(lines: &'s Lines<'a>) -> Self {
        let mut dates = Self { lines, offsets: Vec::new() };
        let offset = |line: &Line<'a>| {
            let (_, start) = dates.start(line).filter(|(_, it)| it.base == Base::Monotonic)?;
            // A long step inside the interrupt may be the handler that the shot was for.
            let is_prompt =
                line.open.entry.is_none_or(|it| line.at - lines.all[it].at <= lines.long());
            let due =
                dates.shot(line).filter(|_| is_prompt).unwrap_or(line.at) + dates.gravity(line);
            Some((line.at, due - start.value))
        };
        dates.offsets =
            lines.all.iter().filter(|it| it.core.is_some()).filter_map(offset).collect();
        dates
    }

    /// How early a core may have fired the timer of a line. Gravity is tuned to a part of the path.
    pub fn gravity(&self, line: &Line<'_>) -> Ns {
        if line.core.is_some() { self.lines.unit / 2 } else { 0 }
    }

    /// The start of the timer of an expiry, unless that has expired since.
    pub fn start(&self, expiry: &Line<'a>) -> Option<(&'s Line<'a>, &'s TimerStart<'a>)> {
        let Signal::TimerExpiry(timer) = expiry.signal else { return None };
        let earlier = self.lines.all[..expiry.index].iter().rev();
        let latest = earlier.filter(|_| timer.address != 0).find_map(|line| match &line.signal {
            Signal::TimerStart(start) if start.address == timer.address => {
                Some(Some((line, start)))
            }
            Signal::TimerExpiry(other) if other.address == timer.address => Some(None),
            _ => None,
        });
        latest.flatten()
    }

    /// The instant for which the core last programmed the hardware timer, if `line` is the first
    /// expiry since then or the entry of that interrupt.
    fn shot(&self, line: &Line<'a>) -> Option<Ns> {
        let (mut later, came) =
            (line, line.open.entry.map_or(line, |entry| &self.lines.all[entry]));
        for earlier in self.lines.before(line) {
            let is_another_tick = earlier.open.entry == Some(earlier.index)
                && earlier.open.entry != line.open.entry
                && self.lines.entry(&earlier.open) == self.lines.entry(&line.open);
            match earlier.signal {
                _ if later.is_after_missing_lines() || is_another_tick => return None,
                Signal::NextTick { delay, .. } => {
                    return Some(earlier.at + delay)
                        .filter(|&shot| shot <= line.at && !self.lines.was_open(shot, came));
                }
                Signal::TimerExpiry(_) if earlier.core.is_some() => return None,
                _ => {}
            }
            later = earlier;
        }
        None
    }

    /// The date that an expiry's timer was started with, on the trace's clock.
    fn started_for(&self, expiry: &Line<'a>) -> Option<Ns> {
        let ((line, start), Signal::TimerExpiry(timer)) = (self.start(expiry)?, expiry.signal)
        else {
            return None;
        };
        let on_trace_clock = |&(at, offset): &(Ns, Ns)| offset + (at - expiry.at).abs() / DRIFT;
        let due = match (timer.now, start.base) {
            (Some(now), _) => expiry.at - (now - start.value).max(0),
            (None, Base::Relative) => line.at + start.value + start.value / DRIFT,
            (None, Base::Monotonic) => {
                start.value.saturating_add(self.offsets.iter().map(on_trace_clock).min()?)
            }
            // That clock may have been set.
            (None, Base::Wall) => return None,
        };
        // Missing lines can hide a whole cycle and the next start, which takes another such sleep.
        let is_sure = self.lines.is_whole(expiry.event.cpu, line.at, expiry.at)
            || timer.now.is_some() && expiry.at - due < due - line.at;
        Some(due).filter(|&due| due >= line.at && is_sure)
    }

    /// When the timer of an expiry was due at the latest, if a date or a shot tells.
    pub fn due(&self, expiry: &Line<'a>) -> Option<Ns> {
        let shot = expiry.core.and(self.shot(expiry)).map(|shot| shot + self.gravity(expiry));
        shot.into_iter().chain(self.started_for(expiry)).min()
    }

    /// The timer of an expiry, as a culprit.
    pub fn timer(&self, expiry: &Line<'a>) -> Culprit {
        let Signal::TimerExpiry(timer) = expiry.signal else { return Culprit::Nobody };
        let name = self.start(expiry).map_or(timer.name, |(_, start)| start.name);
        match timer.now {
            Some(_) => Culprit::Function { address: timer.function },
            None => Culprit::Timer { address: timer.address, name: Name::new(name) },
        }
    }

    /// Whether the lines show timers to expire in the interrupt of this number.
    pub fn is_tick(&self, irq: i32) -> bool {
        let is_of_timers = |line: &&Line<'_>| match line.signal {
            Signal::TimerExpiry(_) | Signal::IrqEntry { number: TICK, .. } => true,
            Signal::Resume { lifted, .. } => lifted.delay || lifted.period,
            _ => false,
        };
        let mut ticks = self.lines.all.iter().filter(is_of_timers);
        irq == TICK || ticks.any(|line| self.lines.entry(&line.open).is_some_and(|it| it.1 == irq))
    }

    /// The late interrupts: those that the tracker found and the lines confirm, and those that only
    /// the lines show.
    pub fn late_interrupts(
        &self,
        found: &Findings,
        wakeups: &[Checked<'_, '_>],
        rules: &Rules,
    ) -> Vec<LateInterrupt> {
        let stands = |late: &&LateInterrupt| {
            let (from, to) = (late.due_ns as Ns, late.due_ns.wrapping_add(late.late_ns) as Ns);
            let is_its = |it: &Checked<'_, '_>| it.is_trackers && it.wakeup.due_ns == late.due_ns;
            self.lines.is_whole(late.cpu, from, to)
                && (!late.has_thread || wakeups.iter().any(is_its))
        };
        let mut all: Vec<_> = found.late_interrupts.iter().filter(stands).copied().collect();
        let threshold_ns = rules.threshold_ns(&Name::default());
        for late in self.lines.all.iter().filter_map(|line| self.lateness(line)) {
            let came_ns = late.due_ns + late.late_ns;
            let is_it =
                |due_ns: u64, ns: u64| due_ns < came_ns && due_ns.saturating_add(ns) >= came_ns;
            let is_told = all.iter().any(|it| it.cpu == late.cpu && is_it(it.due_ns, it.late_ns));
            let mut woken = wakeups.iter().filter(|it| it.wakeup.interrupt_ns == Some(came_ns));
            // The tracker may know better: that the clock was set, or that the thread has another threshold.
            if late.late_ns > threshold_ns && !is_told && !woken.clone().any(|it| it.is_exact()) {
                all.push(LateInterrupt { has_thread: woken.next().is_some(), ..late });
            }
        }
        all
    }

    /// How late the timer interrupt was that is entered at a line.
    fn lateness(&self, entry: &Line<'a>) -> Option<LateInterrupt> {
        let lines = self.lines;
        let irq = lines.entry(&entry.open).filter(|_| entry.open.entry == Some(entry.index));
        let expiry = match irq {
            Some(_) => {
                let mut own = lines.from(entry).take_while(|it| it.open.entry == Some(entry.index));
                own.find(|line| line.open.expiry.is_some())
            }
            None => Some(entry).filter(|it| {
                it.open.first_expiry == Some(it.index)
                    && it.has_flag(Record::HARDIRQ)
                    && it.open.entry.is_none()
            }),
        };
        let due = match (expiry, irq) {
            // Behind the pipeline, Linux's timers wait for the in-band stage.
            (Some(expiry), _) if expiry.stage() == Stage::InBand => {
                self.started_for(expiry).filter(|_| lines.all.iter().all(|it| it.core.is_none()))?
            }
            (Some(expiry), _) => self.shot(expiry).or_else(|| self.started_for(expiry))?,
            (None, Some((_, number))) => self.shot(entry).filter(|_| self.is_tick(number))?,
            (None, None) => return None,
        };
        let is_held = lines.steps(entry.event.cpu, due, entry.at).all(|line| line.pid == entry.pid);
        Some(LateInterrupt {
            cpu: entry.event.cpu,
            irq: irq.map_or(TICK, |(_, number)| number),
            source: expiry.map_or(Culprit::Nobody, |expiry| self.timer(expiry)),
            due_ns: due.try_into().ok()?,
            late_ns: (entry.at - due).try_into().ok()?,
            estimated: false,
            task: if is_held { lines.task(entry.pid) } else { Culprit::Nobody },
            has_thread: false,
        })
    }
}
