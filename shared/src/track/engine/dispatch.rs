//! Hands one signal to whatever it concerns, and keeps the table of threads.

use super::Setup;
use crate::track::account::{Leg, Machine};
use crate::track::chains::ChainRules;
use crate::track::clock::Clock;
use crate::track::cpu::{Cpu, Cpus, Interruption, Seen};
use crate::track::findings::{Cause, Class, Finding, Killer, Observer, Preemption, Reason, Thread};
use crate::track::link::Link;
use crate::track::namesakes::Shot;
use crate::track::signal::{Context, Origin, Signal, Stage};
use crate::track::state::State;
use crate::track::sums::{HandlerSums, Overall};
use crate::track::table::Table;
use crate::track::timers::Timer;
use crate::track::usual::Speed;
use crate::track::who::{Blamed, Who};
use crate::track::{LIMIT_NS, Name, Ns, Rules};

/// Each thread of a process that exits takes this signal.
const SIGKILL: u8 = 9;

/// An event's stamp as an instant.
pub fn stamp(ns: u64) -> Ns {
    ns.min(LIMIT_NS as u64) as Ns
}

/// What the tracker knows apart from its tables.
#[derive(Debug)]
pub struct Globals {
    pub rules: Rules,
    pub chains: ChainRules,
    /// How many links are in use.
    pub links: usize,
    pub ordinary_tasks: bool,
    pub spans: bool,
    pub gravity: Option<Ns>,
    pub one_lock: bool,
    pub speed: Speed,
    pub clock: Clock,
    pub seen: Seen,
    /// One more than the highest CPU heard of.
    pub cpus: usize,
    /// The latest event's stamp. `reviewed` is the instant up to which the caller has given all
    /// events.
    pub now: Ns,
    pub reviewed: Ns,
    /// The last long stretches with no event on any CPU, the latest first.
    pub silences: [(Ns, Ns); 3],
    /// The slots of the threads that wait for a CPU, as far as they fit.
    pub runnable: heapless::Vec<u32, 64>,
    /// Tasks that have exited, and have yet to leave their CPU for good.
    pub exiting: heapless::Vec<i32, 16>,
    /// The latest tasks that were created, until their first release.
    pub newborn: heapless::Vec<i32, 16>,
    /// Findings that are held back until it is known whether `CLOCK_REALTIME` was set, with their
    /// threads' pids.
    pub in_doubt: heapless::Deque<(i32, Finding), 4>,
    pub handlers: heapless::Vec<HandlerSums, 16>,
    pub overall: Overall,
}

impl Globals {
    pub fn new(
        Setup { rules, chains, mono_clock, gravity_ns, ordinary_tasks, spans }: Setup,
    ) -> Self {
        Self {
            speed: Speed::new(rules.threshold_ns(&Name::default())),
            rules,
            chains,
            links: 0,
            ordinary_tasks,
            spans,
            gravity: gravity_ns.map(|ns| ns.min(u32::MAX.into()) as Ns),
            one_lock: false,
            clock: Clock::new(mono_clock),
            seen: Seen::default(),
            cpus: 0,
            now: 0,
            reviewed: 0,
            silences: Default::default(),
            runnable: heapless::Vec::new(),
            exiting: heapless::Vec::new(),
            newborn: heapless::Vec::new(),
            in_doubt: heapless::Deque::new(),
            handlers: heapless::Vec::new(),
            overall: Overall::default(),
        }
    }

    /// Moves on to the stamp of a CPU's event. Time never runs backwards.
    #[inline(always)]
    pub fn advance(&mut self, cpu: &mut Cpu, at: Ns) -> Ns {
        if at - self.now >= self.speed.stall() {
            self.silences = [(self.now, at), self.silences[0], self.silences[1]];
        }
        self.now = self.now.max(at);
        cpu.touch(self.now, &self.speed);
        self.now
    }

    /// Runs before each signal, which may show that a handler with no recorded exit is long over.
    fn arrive(&mut self, cpu: &mut Cpu, at: Ns, origin: &Origin, signal: &Signal<'_>) {
        cpu.signal(at);
        let silence = at - cpu.last_signal();
        // The core sets the hardware timer between two ticks. If it has not, this expiry is in the
        // same tick.
        let is_same_tick = || {
            let is_expiry = matches!(signal, Signal::TimerExpiry(_)) && origin.core.is_some();
            is_expiry && self.seen.next_tick && cpu.firing(Stage::OutOfBand).is_some()
        };
        if cpu.is_loose()
            && silence >= self.speed.unusual()
            && !signal.ends_handler()
            && !is_same_tick()
        {
            cpu.lapse(at, &self.seen);
        } else if cpu.is_in_handler() {
            self.speed.add_step(silence);
        }
        if origin.need_resched {
            self.seen.need_resched = true;
            if origin.context != Context::Task {
                let begins = matches!(signal, Signal::IrqEntry { .. } | Signal::TimerExpiry(_));
                cpu.reschedule_pending(at, begins, &self.speed);
            }
        }
    }

    pub fn machine<'a>(&'a self, cpus: &'a [Cpu], index: usize) -> Machine<'a> {
        let (speed, one_lock) = (&self.speed, self.one_lock);
        Machine { cpus, index, speed, sees_pipeline: self.seen.pipeline, one_lock }
    }
}

/// Adds a pid to a list, in place of the oldest if that is full.
fn remember(pids: &mut heapless::Vec<i32, 16>, pid: i32) {
    if pids.is_full() {
        pids.remove(0);
    }
    let _ = pids.push(pid);
}

/// The tracker's state, borrowed to handle signals.
pub struct Dispatch<'a> {
    pub globals: &'a mut Globals,
    pub cpus: Cpus<'a>,
    pub threads: Table<'a>,
    pub timers: &'a mut [Timer],
    pub links: &'a mut [Link],
    pub observer: &'a mut dyn Observer,
    /// The signal's CPU, stamp and origin.
    pub index: usize,
    pub at: Ns,
    pub origin: Origin,
    /// Whether a thread or a link was added. The tables may have no room for another.
    pub has_grown: bool,
}

impl Dispatch<'_> {
    pub fn cpu(&mut self) -> &mut Cpu {
        &mut self.cpus[self.index]
    }

    #[inline(always)]
    pub fn take(&mut self, stamp: Ns, signal: &Signal<'_>) {
        let cpu = &mut self.cpus[self.index];
        self.at = self.globals.advance(cpu, stamp);
        if matches!(signal, Signal::Other) {
            return;
        }
        let at = self.at;
        self.globals.arrive(cpu, at, &self.origin, signal);
        let seen = &mut self.globals.seen;
        match *signal {
            Signal::IrqEntry { level, number } => self.irq_entry(level, number),
            Signal::IrqExit(level) => cpu.exit_irq(level, at, seen),
            Signal::Softirq(vector) => cpu.softirq(vector, at, seen),
            Signal::Idle(state) => cpu.idle(state, at),
            Signal::TimerStart(ref start) => self.timer_start(start),
            Signal::TimerExpiry(ref expiry) => self.timer_expiry(expiry),
            Signal::TimerDone => cpu.end_hrtimer(at, seen),
            Signal::NextTick { delay, name, role } => {
                seen.next_tick = true;
                cpu.next_tick(at, delay, Shot::named(at + delay, name, role));
            }
            Signal::Switch(ref switch) => match self.origin.stage() {
                Stage::InBand => self.switch_in_band(switch),
                Stage::OutOfBand => self.switch_out_of_band(switch),
            },
            Signal::Suspend { pid, blocked, timeout, channel } => {
                self.suspend(pid, blocked, timeout, channel);
            }
            Signal::Resume { pid, name, lifted } => self.resume(pid, name, lifted),
            Signal::Wake { ref task, first } => self.wake(task, first),
            Signal::Priority { ref task, was } => self.change_priority(task, was),
            Signal::Fork(pid) => {
                self.globals.exiting.retain(|&it| it != pid);
                remember(&mut self.globals.newborn, pid);
            }
            Signal::Attach(pid) => self.attach(pid),
            Signal::Start(pid) => self.start(pid),
            Signal::Exit(pid) => self.exit(pid),
            Signal::Rename { pid, name } => {
                cpu.rename(pid, name, at);
                let slot = self.threads.find(pid);
                if let Some(slot) = slot.filter(|&slot| self.threads[slot].stage() == Stage::InBand)
                {
                    self.threads[slot].set_name(name);
                }
            }
            Signal::Trigger => self.observer.trigger(self.index as u32, at as u64),
            _ => self.of_current_thread(signal),
        }
        if self.cpu().has_news() {
            self.depart();
        }
    }

    /// Takes a signal that tells of the thread that emits it.
    fn of_current_thread(&mut self, signal: &Signal<'_>) {
        let slot = match *signal {
            Signal::Lock(_) | Signal::SwitchInBand(_) | Signal::Fault { .. } | Signal::Watchdog => {
                self.core_thread(self.origin.pid)
            }
            _ => self.threads.find(self.origin.pid),
        };
        let (at, seen) = (self.at, &mut self.globals.seen);
        seen.sysexit[self.origin.stage() as usize] |= matches!(signal, Signal::Sysexit);
        seen.delivery |= matches!(signal, Signal::Delivered { .. });
        let Some(slot) = slot else { return };
        let thread = &mut self.threads[slot];
        match *signal {
            Signal::Lock(address) => self.lock(slot, address),
            Signal::Unlock(address) => thread.scheduling.unlocks(address),
            Signal::CoreCall { compat } => {
                thread.scheduling.calls_core(at);
                thread.mode_switches.called_core(compat);
            }
            Signal::Syscall(number) => {
                thread.mode_switches.syscall(number, at, 4 * self.globals.speed.stall());
            }
            Signal::Sysexit => self.sysexit(slot),
            Signal::SwitchInBand(reason) => self.leave_core(slot, reason),
            Signal::SwitchedOutOfBand => {
                if let Some(ns) = thread.mode_switches.come_back(at) {
                    thread.cycles.charge(Blamed::plain(Cause::InBand), ns);
                }
            }
            Signal::Fault { address, trap } => thread.mode_switches.fault(address, trap),
            Signal::UserStack(stack) => thread.mode_switches.user_stack(stack),
            Signal::StackCopy(id) => thread.mode_switches.stack_copy(id),
            Signal::Delivered { number, fatal } => {
                self.signalled(slot, fatal.then_some(Killer::Signal(number)));
                if fatal || number == SIGKILL {
                    self.threads[slot].is_dying = true;
                    self.report_overrun_so_far(slot);
                }
            }
            Signal::Watchdog => self.signalled(slot, Some(Killer::Watchdog)),
            _ => {}
        }
    }

    /// Follows up what a signal has done to its CPU.
    #[inline(never)]
    fn depart(&mut self) {
        let has_turned_over = self.cpu().take_news();
        self.charge_interruption();
        if has_turned_over && !self.globals.runnable.is_empty() {
            self.settle();
        }
        if self.globals.spans {
            self.tell_spans(self.index);
        }
    }

    pub fn tell_spans(&mut self, index: usize) {
        while let Some(span) = self.cpus[index].spans_mut().and_then(|it| it.take_ended()) {
            self.observer.span(&span);
        }
    }

    /// Charges the time that handlers have just taken from a thread that was at work, if any.
    pub fn charge_interruption(&mut self) {
        let Some(interruption) = self.cpu().take_interruption() else { return };
        let Some(slot) = self.threads.find(interruption.pid) else { return };
        let (Interruption { from, to, .. }, by) = (interruption, interruption.by());
        if to - from > self.globals.speed.stall()
            && self.threads[slot].runnable.as_ref().is_some_and(|it| it.held.is_some())
        {
            self.end_at_switch(slot);
        }
        let thread = &mut self.threads[slot];
        if !matches!(thread.scheduling.state(), State::Running) || thread.runnable.is_some() {
            return;
        }
        thread.cycles.charge(Blamed { cause: Cause::Preempted, who: by }, to - from);
        if to - from > self.globals.speed.stall() && by != Who::Nobody {
            let handler = Blamed { cause: Cause::IrqHandler, who: by };
            thread.trail.push(from, handler);
            thread.trail.push(to, Blamed::plain(Cause::OwnCode));
            self.report_preemption(slot, handler, from, to);
        }
    }

    pub fn report_preemption(&mut self, slot: usize, by: Blamed, from: Ns, to: Ns) {
        let (thread, ns) = (&mut self.threads[slot], (to - from) as u64);
        // A preemption counts as long only once the thread has run for long enough to be a polling
        // loop.
        let is_long = ns > thread.limits(&self.globals.rules).0
            && thread.has_run(self.globals.speed.long(), from);
        let cpu = thread.scheduling.cpu().unwrap_or(self.index) as u32;
        let culprit = self.culprit(&by.who);
        let preemption =
            Preemption { cpu, at_ns: from as u64, ns, cause: by.cause, culprit, is_long };
        self.report(slot, &Finding::Preemption(preemption));
    }

    /// Charges the accounts of the threads that wait for this CPU, before its history is
    /// overwritten.
    #[inline(never)]
    fn settle(&mut self) {
        let Globals { runnable: waiting, speed, seen, one_lock, .. } = &mut *self.globals;
        let (cpus, index) = (&*self.cpus, self.index);
        let machine =
            Machine { cpus, index, speed, sees_pipeline: seen.pipeline, one_lock: *one_lock };
        let recent = self.cpus[self.index].history().recent();
        waiting.retain(|&slot| {
            let thread = &mut self.threads[slot as usize];
            let is_here = thread.scheduling.cpu() == Some(machine.index);
            let Some(runnable) = &mut thread.runnable else { return false };
            if is_here && runnable.switched_at.is_none() {
                runnable.account.charge(machine, recent, Leg::Runnable);
            }
            runnable.switched_at.is_none()
        });
    }

    /// The thread with this pid, of the core whose signal this is.
    pub fn core_thread(&mut self, pid: i32) -> Option<usize> {
        let core = self.origin.core.filter(|_| pid > 0)?;
        self.globals.one_lock = core.one_lock;
        self.admit(pid, Class::OutOfBand(core.id), false)
    }

    /// The slot of the thread with this pid, which is added if it is new. When its class rises it
    /// gets a new serial number, so that its time as an ordinary task is not counted with its
    /// real-time work. Unless ordinary tasks were asked for, one is followed only if it
    /// `is_waited_for`, and is then muted: nothing is reported of it.
    pub fn admit(&mut self, pid: i32, class: Class, is_waited_for: bool) -> Option<usize> {
        let known = self.threads.find(pid);
        if known.is_some_and(|slot| self.threads[slot].info.class >= class) {
            return known;
        }
        let is_muted = class == Class::Ordinary && !self.globals.ordinary_tasks;
        if pid <= 0 || (is_muted && !is_waited_for) {
            return None;
        }
        self.add_thread(pid, class, is_muted, known)
    }

    /// Gives a thread a new slot, in place of any that it is `known` in.
    #[inline(never)]
    fn add_thread(
        &mut self,
        pid: i32,
        class: Class,
        is_muted: bool,
        known: Option<usize>,
    ) -> Option<usize> {
        if !class.is_out_of_band() && self.globals.exiting.contains(&pid) {
            return None;
        }
        let name = known.map(|slot| self.threads[slot].info.name).unwrap_or_default();
        known.into_iter().for_each(|slot| self.retire(slot));
        // Ordinary tasks leave a quarter of the table to the others.
        let has_room = !self.threads.is_crowded() || self.forget_a_muted_task();
        let info = Thread { pid, name, class, first_ns: self.at as u64, ..Thread::default() };
        let slot = (has_room || class != Class::Ordinary).then(|| self.threads.insert(info));
        let Some(slot) = slot.flatten() else {
            self.globals.overall.untracked += u64::from(!is_muted);
            return None;
        };
        (self.threads[slot].is_muted, self.has_grown) = (is_muted, true);
        self.threads[slot].scheduling.lose(self.at);
        Some(slot)
    }

    /// Frees the slot of the muted task that has been quiet for longest. Says whether there was one.
    fn forget_a_muted_task(&mut self) -> bool {
        let used = core::iter::successors(self.threads.next_used(0), |&slot| {
            self.threads.next_used(slot + 1)
        });
        let muted = used.filter(|&slot| self.threads[slot].is_muted);
        let oldest = muted.min_by_key(|&slot| self.threads[slot].scheduling.since());
        oldest.map(|slot| self.retire(slot)).is_some()
    }

    pub fn each_thread(&mut self, visit: &mut dyn FnMut(&mut Self, usize)) {
        let mut next = self.threads.next_used(0);
        while let Some(slot) = next {
            visit(self, slot);
            next = self.threads.next_used(slot + 1);
        }
    }

    fn attach(&mut self, pid: i32) {
        let known = self.threads.find(pid);
        if let Some(slot) = known.filter(|&slot| self.threads[slot].info.class.is_out_of_band()) {
            self.retire(slot);
        }
        self.start(pid);
    }

    fn start(&mut self, pid: i32) {
        let Some(slot) = self.core_thread(pid) else { return };
        self.threads[slot].mode_switches.created();
        self.threads[slot].scheduling.enter(State::InBand { asleep: false }, self.at);
    }

    fn exit(&mut self, pid: i32) {
        let Some(slot) = self.threads.find(pid) else { return };
        self.retire(slot);
        remember(&mut self.globals.exiting, pid);
    }

    /// The thread leaves the out-of-band stage.
    fn leave_core(&mut self, slot: usize, reason: Reason) {
        if reason == Reason::Signal {
            self.signalled(slot, None);
        }
        self.goes_on(slot);
        // A runaway thread is forced in-band by a signal, for which the core may give no reason. So
        // any mode switch may end a stop.
        self.check_stop(slot, self.at);
        self.report_overrun_so_far(slot);
        let (at, cpu, thread) = (self.at, self.index as u32, &mut self.threads[slot]);
        let at_work = thread.has_run(self.globals.speed.long(), at);
        let oldest = thread.mode_switches.leave(cpu, at, reason, at_work);
        if reason == Reason::Undefined && thread.priority.is_none() {
            thread.mode_switches.left_as_weak();
        }
        if let Some(switch) = oldest {
            self.report(slot, &Finding::ModeSwitch(switch));
        }
    }
}
