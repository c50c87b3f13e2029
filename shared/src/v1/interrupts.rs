//! Follows interrupts and the timers that expire in them.

use super::clock::Due;
use super::cpu::{Cpu, Firing, Irq, Stage};
use super::history::{Task, Work};
use super::signal::{Level, TimerStart};
use super::step::Step;
use super::timers::{self, Expiry};
use super::{Binding, Ns, TICK, vocabulary};

/// Where no event marks a handler's end, it is taken to be over after this long a silence.
const LAPSE_NS: Ns = 15_000;
/// About what Cobalt's gravity is by default, for when the recording does not say.
const USUAL_GRAVITY_NS: Ns = 3_000;

impl Step<'_> {
    #[inline(always)]
    pub fn irq_entry(&mut self, level: Level, number: i32) {
        let irq = Irq { number, entry: Some(self.at), level: Some(level), nested: 0 };
        let (pid, cpu) = (self.pid, self.cpu());
        match (level, &mut cpu.core.irq) {
            (Level::Pipeline, Some(outer))
                if outer.level == Some(level) && outer.number != number =>
            {
                (outer.number, outer.nested) = (number, outer.nested.saturating_add(1));
            }
            // A handler's events inside the pipeline's, which text without flags takes for Linux's.
            (Level::OutOfBandHandler | Level::Linux, Some(outer)) if outer.level.is_some() => {
                return;
            }
            (Level::Linux, _) => {
                cpu.found(pid);
                cpu.in_band = Stage { irq: Some(irq), firing: None };
                self.loosen(!self.shared.seen.irq_exit);
            }
            _ => {
                self.end_core_irq();
                self.cpu().found(pid);
                self.cpu().core.irq = Some(irq);
                self.shared.seen.core_irq = true;
            }
        }
        self.mark_inline(self.at);
    }

    #[inline(always)]
    pub fn irq_exit(&mut self, level: Level) {
        let at = self.at;
        self.shared.seen.irq_exit |= level != Level::Pipeline;
        let cpu = self.cpu();
        let stage = match &mut cpu.core.irq {
            Some(irq) if irq.level.is_some_and(|outer| outer != level) => return,
            Some(irq) if irq.nested > 0 => return irq.nested -= 1,
            None if level == Level::Linux => &mut cpu.in_band,
            _ => &mut cpu.core,
        };
        stage.firing = None;
        if let Some(irq) = stage.irq.take() {
            cpu.count(irq, at);
            self.mark_inline(at);
        }
    }

    /// This soft interrupt runs from now on.
    pub fn softirq(&mut self, vector: Option<u8>) {
        self.shared.seen.softirq_exit |= vector.is_none();
        self.cpu().softirq = vector;
        self.loosen(!self.shared.seen.softirq_exit);
        self.mark();
    }

    /// The state is kept after it is left: the interrupt that ended it is traced later.
    pub fn idle(&mut self, state: Option<u8>) {
        let (idle, cpu) = (Task::Idle { state }, self.cpu());
        if state.is_some() && cpu.task() != idle {
            (cpu.linux, cpu.thread) = (idle, 0);
            self.mark();
        }
    }

    fn loosen(&mut self, loose: bool) {
        self.cpu().loose |= loose;
    }

    /// Ends, at the last event in them, the handlers whose exit is not recorded.
    #[cold]
    pub fn lapse(&mut self, next: &Binding) {
        let (at, seen, cpu) = (self.at, self.shared.seen, self.cpu());
        // Between two ticks the core asks for the second: without that, this is still the first.
        let continues = seen.tick_shot && cpu.core.firing.is_some() && next.is_core_expiry();
        if next.ends_handler() || continues || at - cpu.last_signal < LAPSE_NS {
            return;
        }
        let open = |Cpu { core, in_band, softirq, .. }: &Cpu| {
            (core.irq.is_some(), in_band.irq.is_some(), in_band.firing.is_some(), *softirq)
        };
        let before = open(cpu);
        if cpu.core.irq.is_some_and(|irq| irq.level.is_none()) {
            cpu.core = Stage::default();
        }
        cpu.in_band.firing.take_if(|_| !seen.hrtimer_exit);
        cpu.in_band
            .irq
            .take_if(|irq| if irq.level.is_some() { !seen.irq_exit } else { !seen.hrtimer_exit });
        cpu.softirq.take_if(|_| !seen.softirq_exit);
        cpu.loose = false;
        if open(cpu) != before {
            self.mark_since_last_signal();
        }
    }

    /// The CPU is evidently outside the pipeline: any exit that is missing came after the last event.
    #[inline(always)]
    pub fn end_core_irq(&mut self) {
        if self.cpu().core.irq.is_some() {
            self.abandon_core_irq();
        }
    }

    #[inline(never)]
    fn abandon_core_irq(&mut self) {
        self.cpu().core = Stage::default();
        self.mark_since_last_signal();
    }

    fn mark_since_last_signal(&mut self) {
        let (at, cpu) = (self.at, self.cpu());
        let since = cpu.last_signal;
        let ended = cpu.history.current_mut();
        ended.silence = ended.silence.min(since - ended.from);
        self.mark_from(since);
        self.cpu().history.current_mut().silence = at - since;
    }

    /// Takes a start of Linux's tick, whose dates release no one, and says whether the timer was
    /// known to be that.
    #[inline(always)]
    pub fn host_timer_start(&mut self, address: u64) -> bool {
        let timer = timers::entry(self.timers, address);
        timer.known_at = self.at;
        timer.host
    }

    pub fn timer_start(&mut self, start: &TimerStart<'_>) {
        self.shared.seen.timer_start = true;
        timers::entry(self.timers, start.address).start(
            start,
            self.index as u32,
            self.at,
            &self.shared.clock,
        );
    }

    #[inline(always)]
    pub fn timer_expire(&mut self, address: u64) {
        let (at, pid, gravity, cpu) = (self.at, self.pid, self.shared.gravity, self.cpu());
        if cpu.core.irq.is_none() {
            cpu.found(pid);
            cpu.loose = true;
        }
        let irq =
            *cpu.core.irq.get_or_insert(Irq { number: TICK, entry: None, level: None, nested: 0 });
        cpu.tick = Some(irq.number);
        // Only a tick's first timer is the one that it was asked for. Any was due by its expiry.
        let first = cpu
            .core
            .firing
            .is_none()
            .then(|| cpu.shot.take().filter(|&shot| shot <= at).or(irq.entry));
        let fired = match (first.flatten(), gravity) {
            (Some(tick), Some(gravity)) => tick + gravity,
            (Some(tick), None) => at.min(tick + USUAL_GRAVITY_NS),
            (None, _) => at + gravity.unwrap_or(0),
        };
        let whole_from = cpu.whole_from;
        let timer = timers::entry(self.timers, address);
        let mut due = Due { at, estimated: true };
        if !timer.host {
            let after_gap =
                timer.known_at < whole_from.max(self.cpus[timer.cpu as usize].whole_from);
            let expiry = Expiry { at, fired, after_gap, starts_seen: self.shared.seen.timer_start };
            due = timer.expire(expiry, &mut self.shared.clock);
            timer.cpu = self.index as u32;
        }
        let trivial = timer.host || timer.only_wakes;
        let (work, owner) = (Work::Timer { address, trivial }, timer.owner);
        self.cpu().core.firing = Some(Firing { address, work, at, due, swallowed: false });
        self.mark_inline(at);
        self.release_passes(owner, address);
    }

    /// The core asks for its next tick at the end of one, and whenever its first timer changes.
    pub fn tick_shot(&mut self, delay: Ns) {
        self.shared.seen.tick_shot = true;
        let (at, cpu) = (self.at, self.cpu());
        cpu.shot = Some(at + delay);
        if cpu.core.firing.take().is_some() {
            cpu.core.irq.take_if(|irq| irq.level.is_none());
            self.mark();
        }
    }

    pub fn hrtimer_start(&mut self, address: u64, earliest: Ns, latest: Ns) {
        let timer = timers::entry(self.timers, address);
        timer.start_hrtimer(earliest, latest, self.index as u32, self.at);
        timer.starter = Some(self.pid);
        // Linux arms a timer whose date has passed, and fires it at once.
        timer.swallowed = timer.owner == self.pid
            && self.pid > 0
            && self.shared.clock.has_passed(latest, self.at);
    }

    /// `now` is the timer's own clock as the interrupt read it. A `deferred` one runs after its
    /// interrupt is over, which the event may not tell.
    pub fn hrtimer_expire(&mut self, address: u64, now: Ns, function: u64, deferred: Option<bool>) {
        let (at, pid, pipelined) = (self.at, self.pid, self.shared.seen.core_irq);
        let offset = self.shared.clock.reading(now, at);
        let read_at = (now + offset.at).min(at);
        let cpu = self.cpu();
        cpu.found(pid);
        let deferred = deferred.unwrap_or_else(|| match &cpu.linux {
            Task::InBand { name, .. } if vocabulary::runs_deferred_timers(name) => true,
            _ => cpu.softirq.is_some(),
        });
        let began = match cpu.in_band.irq {
            None if !deferred => {
                // The clock is the first thing that the timer interrupt reads.
                cpu.in_band.irq =
                    Some(Irq { number: TICK, entry: Some(read_at), level: None, nested: 0 });
                Some(read_at.max(cpu.last_signal))
            }
            Some(irq) if !pipelined => {
                cpu.tick = Some(irq.number);
                None
            }
            _ => None,
        };
        if let Some(began) = began {
            self.mark_from(began);
            self.cpu().history.current_mut().silence = at - began;
        }
        let whole_from = self.cpu().whole_from;
        let timer = timers::entry(self.timers, address);
        let whole = timer.known_at >= whole_from.max(self.cpus[timer.cpu as usize].whole_from);
        let due = match timer.expire_hrtimer(now).filter(|_| whole) {
            Some(date) => Due { at: date + offset.at, ..offset },
            None => Due { at: read_at, estimated: true },
        };
        let (owner, swallowed) = (timer.owner, core::mem::take(&mut timer.swallowed));
        self.cpu().in_band.firing =
            Some(Firing { address, work: Work::Hrtimer { function }, at, due, swallowed });
        self.loosen(!self.shared.seen.hrtimer_exit);
        self.mark();
        self.release_passes(owner, address);
    }

    pub fn hrtimer_done(&mut self) {
        self.shared.seen.hrtimer_exit = true;
        let stage = &mut self.cpu().in_band;
        stage.firing = None;
        stage.irq.take_if(|irq| irq.level.is_none());
        self.mark();
    }
}
