//! A cycle, from a timer release until the thread next waits for its timer.

use super::cpu::Firing;
use super::history::Work;
use super::step::Step;
use super::threads::{State, Wait};
use super::{Culprit, Cycle, Finding, Ns, Wakeup, timers};

/// A loop that never catches up never ends its cycle: it is reported after this many releases.
const MAX_SWALLOWED: u32 = 1000;

/// A part of a cycle that is not the thread's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Preempted,
    Lock,
    Waiting,
}

#[derive(Clone, Copy, Debug, Default)]
struct Open {
    cycle: Cycle,
    timer: u64,
    /// The timer's period, or 0.
    interval: Ns,
    /// Whether the thread has run in it.
    started: bool,
    /// Whether its first wake-up is over, which may wait for the exit from a system call.
    awake: bool,
    /// The longest stretch of each part.
    longest: [Ns; 3],
}

/// A thread's current cycle, and what it needs of the one before.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cycles {
    open: Option<Open>,
    /// The object on which it last waited for its timer, such as a timerfd; or 0.
    channel: u64,
    /// The previous cycle's due instant and latency.
    previous: Option<(u64, Ns)>,
}

impl Cycles {
    /// Whether a wait is known, as it begins, to be for the thread's timer.
    pub fn is_timer_wait(&self, wait: &Wait) -> bool {
        (wait.blocked.delay && !wait.blocked.resource)
            || (wait.channel != 0 && wait.channel == self.channel)
    }

    fn started(&mut self) -> Option<&mut Open> {
        self.open.as_mut().filter(|open| open.started)
    }

    pub fn charge(&mut self, part: Part, culprit: Culprit, ns: Ns) {
        let Some(open) = self.started() else { return };
        let share = match part {
            Part::Preempted => &mut open.cycle.preempted,
            Part::Lock => &mut open.cycle.lock,
            Part::Waiting => &mut open.cycle.waiting,
        };
        share.ns += ns as u64;
        if ns > open.longest[part as usize] {
            (open.longest[part as usize], share.culprit) = (ns, culprit);
        }
    }

    pub fn charge_in_band(&mut self, ns: Ns) {
        if let Some(open) = self.started() {
            open.cycle.in_band_ns += ns as u64;
        }
    }

    /// The thread gets the CPU after a wake-up.
    pub fn switched_to(&mut self) {
        self.open.iter_mut().for_each(|open| open.started = true);
    }

    /// Takes a wake-up, which may be the one that begins the cycle.
    pub fn ran(&mut self, wakeup: &Wakeup) {
        let Some(open) = self.open.as_mut().filter(|open| !open.awake) else { return };
        (open.started, open.awake) = (true, true);
        (open.cycle.cpu, open.cycle.latency_ns) = (wakeup.cpu, wakeup.latency_ns);
        // What came between the switch and that exit is part of the latency.
        if wakeup.to_sysexit {
            (open.cycle.preempted.ns, open.longest) = (0, [0; 3]);
        }
    }
}

impl Step<'_> {
    /// A timer releases a thread from `wait`. Says whether that begins a cycle.
    pub fn begin_cycle(
        &mut self,
        slot: usize,
        firing: &Firing,
        wait: Option<Wait>,
        timeout: bool,
    ) -> bool {
        // Linux wakes threads from its tick and from drivers' timers too.
        if matches!(firing.work, Work::Hrtimer { .. }) {
            let starter = timers::entry(self.timers, firing.address).starter;
            if starter.is_none() {
                self.abandon_cycle(slot, true);
            }
            if starter != Some(self.life(slot).thread.pid) {
                return false;
            }
        }
        let channel = wait.map_or(0, |wait| wait.channel);
        if let Some(open) = &mut self.life(slot).cycles.open {
            // This expiry was taken for one that the thread was too busy for.
            open.cycle.swallowed -=
                u32::from(open.timer == firing.address && open.cycle.swallowed > 0);
            // A timeout on something else that it waits for.
            if timeout && channel != 0 {
                return false;
            }
            match wait {
                Some(wait) => self.end_cycle(slot, wait.from - wait.lead),
                None => self.abandon_cycle(slot, true),
            }
        }
        let timer = timers::entry(self.timers, firing.address);
        let life = &mut self.threads.slots[slot];
        timer.owner = life.thread.pid;
        let cycle = Cycle {
            due_ns: firing.due.at as u64,
            estimated: firing.due.estimated,
            ..Cycle::default()
        };
        life.cycles.open = Some(Open {
            cycle,
            timer: firing.address,
            interval: timer.interval,
            ..Open::default()
        });
        life.cycles.channel = channel;
        true
    }

    /// The timer that starts `owner`'s cycles expires, perhaps while one is open.
    #[inline]
    pub fn release_passes(&mut self, owner: i32, timer: u64) {
        let slot = (owner != 0).then(|| self.threads.find(owner)).flatten();
        if let Some(slot) = slot.filter(|&slot| {
            self.life(slot).cycles.open.as_ref().is_some_and(|open| open.timer == timer)
        }) {
            self.swallow(slot);
        }
    }

    /// A release passes while the thread is busy.
    pub fn swallow(&mut self, slot: usize) {
        let Some(open) = &mut self.life(slot).cycles.open else { return };
        open.cycle.swallowed += 1;
        if open.cycle.swallowed >= MAX_SWALLOWED && open.started {
            self.abandon_cycle(slot, false);
        }
    }

    /// Counts the interrupts that came while the thread ran.
    pub fn charge_interrupts(&mut self, slot: usize) {
        let cpu = &self.cpus[self.index];
        let life = &mut self.threads.slots[slot];
        if matches!(life.state, State::Running) && life.cpu == Some(self.index) {
            let ns = cpu.usage.irq_ns - core::mem::replace(&mut life.irq_ns_then, cpu.usage.irq_ns);
            let handler = match cpu.longest_work.1 {
                Work::Timer { trivial: true, .. } => None,
                work => work.handler(),
            };
            life.cycles.charge(Part::Preempted, handler.unwrap_or_default(), ns as Ns);
        }
    }

    /// The cycle's end will not be seen. Unless it is `void`, an overrun is reported as it stands.
    pub fn abandon_cycle(&mut self, slot: usize, void: bool) {
        let (at, life) = (self.at, self.life(slot));
        if !void && life.cycles.started().is_some_and(|open| open.cycle.swallowed > 0) {
            let ns = at - life.since;
            match (life.state, life.lock) {
                (State::Waiting(_), Some(lock)) => life.cycles.charge(Part::Lock, lock.holder, ns),
                (State::Waiting(_), None) => life.cycles.charge(Part::Waiting, Culprit::Nobody, ns),
                (State::Preempted { by }, _) => life.cycles.charge(Part::Preempted, by, ns),
                (State::Released { .. }, _) => {
                    life.cycles.charge(Part::Preempted, Culprit::Nobody, ns)
                }
                (State::Away, _) => life.cycles.charge_in_band(ns),
                (State::Running | State::Unknown, _) => {}
            }
            self.end_cycle(slot, at);
        }
        let cycles = &mut self.life(slot).cycles;
        (cycles.open, cycles.previous) = (None, None);
    }

    pub fn end_cycle(&mut self, slot: usize, at: Ns) {
        let life = &mut self.threads.slots[slot];
        let Some(Open { cycle, interval, started: true, .. }) = &life.cycles.open else {
            return life.cycles.open = None;
        };
        let (mut finding, interval) = (Finding::Cycle(*cycle), *interval);
        let Finding::Cycle(cycle) = &mut finding else { return };
        life.cycles.open = None;
        let response = (at - cycle.due_ns as Ns).max(cycle.latency_ns).max(0);
        cycle.response_ns = response as u64;
        // The core skips, with no expiry, the dates that pass before a late interrupt.
        let passed = response.checked_div(interval).unwrap_or(0).min(MAX_SWALLOWED.into());
        cycle.swallowed = cycle.swallowed.max(passed as u32);
        cycle.overrun = cycle.swallowed > 0;
        let deadline_ns = self.shared.rules.deadline.of(&life.thread.name);
        cycle.missed_deadline =
            deadline_ns.is_some_and(|deadline_ns| cycle.response_ns > deadline_ns);
        let this = (!cycle.overrun).then_some((cycle.due_ns, cycle.latency_ns));
        if let Some((due_ns, latency_ns)) = core::mem::replace(&mut life.cycles.previous, this) {
            cycle.period_ns = Some(cycle.due_ns.saturating_sub(due_ns));
            cycle.jitter_ns = Some(cycle.latency_ns - latency_ns);
        }
        let mut rest = (response - cycle.latency_ns) as u64;
        let mut part = |ns: u64| {
            let ns = ns.min(rest);
            rest -= ns;
            ns
        };
        cycle.in_band_ns = part(cycle.in_band_ns);
        for share in [&mut cycle.lock, &mut cycle.waiting, &mut cycle.preempted] {
            share.ns = part(share.ns);
            self.name(&mut share.culprit);
        }
        cycle.own_ns = rest;
        self.report(slot, &finding);
    }
}
