//! A wait ends: when the thread was due, and whether that begins a cycle.

use super::dispatch::Dispatch;
use crate::track::Ns;
use crate::track::account::Leg;
use crate::track::clock::Due;
use crate::track::cpu::{Firing, Handling};
use crate::track::cycles::Roots;
use crate::track::findings::{Cause, Class, Pace, Release};
use crate::track::pace::{Claim, Ended, Key, Turn};
use crate::track::signal::{Blocked, Context, Peer, Stage, Timeout};
use crate::track::state::{Lock, State, Wait};
use crate::track::timers::{self, Timing};
use crate::track::trail;
use crate::track::wakeup::{Readied, Released, Runnable};
use crate::track::who::{Blamed, Who};

impl Dispatch<'_> {
    pub fn resume(&mut self, pid: i32, name: &[u8], lifted: Blocked) {
        let Some(slot) = self.core_thread(pid) else { return };
        let thread = &mut self.threads[slot];
        thread.set_name(name);
        let is_unknown = matches!(thread.scheduling.state(), State::Unknown);
        if !lifted.in_band && (is_unknown || thread.scheduling.lift(lifted)) {
            self.release(slot, lifted.delay || lifted.period);
        }
    }

    /// The in-band kernel tells of a wake-up twice: `first` on the waker's CPU, then wherever it
    /// completes.
    pub fn wake(&mut self, task: &Peer<'_>, first: bool) {
        if !first && self.globals.seen.waking {
            return;
        }
        self.globals.seen.waking |= first;
        let slot = self.in_band_task(task, false);
        let Some(slot) = slot.filter(|&it| self.threads[it].stage() == Stage::InBand) else {
            return;
        };
        let thread = &mut self.threads[slot];
        let is_woken = |why: &Readied| matches!(why, Readied::Woken(_));
        match thread.scheduling.state() {
            State::Running => {
                thread.scheduling.wake_early();
                return self.end_spin(slot);
            }
            State::Unknown if task.pid == self.origin.pid => return,
            // It has run and slept since its last wake-up, in events that are missing.
            State::Runnable if thread.runnable.as_ref().is_some_and(|it| is_woken(&it.why)) => {
                self.drop_wakeup(slot);
            }
            State::Runnable => return self.end_spin(slot),
            State::Unknown | State::Waiting(_) => {}
            State::InBand { .. } => return,
        }
        let thread = &mut self.threads[slot];
        thread.priority.observe(task.priority, thread.scheduling.lock().is_none());
        thread.show_priority();
        self.release(slot, false);
    }

    /// A waiting thread becomes runnable: by its own timer if `timeout`.
    pub fn release(&mut self, slot: usize, timeout: bool) {
        let (at, index, stage) = (self.at, self.index, self.threads[slot].stage());
        if self.threads[slot].is_dying {
            return self.threads[slot].scheduling.enter(State::Runnable, at);
        }
        let cpu = &mut self.cpus[index];
        cpu.found(self.origin.pid);
        let (handling, waker) = cpu.waker(stage, timeout, self.origin.context == Context::Hardirq);
        let scheduling = &self.threads[slot].scheduling;
        let since = scheduling.since();
        let wait = if let State::Waiting(wait) = scheduling.state() { Some(*wait) } else { None };
        self.check_before_release(slot);
        let is_handed = |wait: &Wait| {
            let waker = waker.thread().and_then(|pid| self.threads.get(pid));
            waker.is_some_and(|waker| waker.scheduling.has_unlocked(wait.channel.address()))
        };
        let cpu = index as u32;
        let handed = wait.filter(is_handed);
        let handed = handed.map(|it| Lock {
            cpu,
            at: it.from,
            address: it.channel.address(),
            ..Lock::default()
        });
        let pid = self.threads[slot].info.pid;
        let newborn = &mut self.globals.newborn;
        let is_newborn =
            newborn.iter().position(|&it| it == pid).map(|at| newborn.remove(at)).is_some();
        // The C library holds a new thread back until its creator has set its policy and its CPUs.
        let is_start = is_newborn && stage == Stage::InBand && waker.thread().is_some();
        let thread = &mut self.threads[slot];
        let lock = thread.scheduling.take_lock().or(handed);
        // A deferred timer can expire long after its date, and after the thread has begun to wait for it.
        let was_busy = |due: Ns| stage == Stage::InBand && since - due > self.globals.speed.stall();
        let is_past = |firing: &Firing| {
            firing.starter == Some(pid)
                && (firing.was_past || wait.is_some() && was_busy(firing.due.at))
        };
        let why = if let Some(mut lock) = lock {
            if lock.holder == Who::Nobody && waker.thread().is_some() {
                lock.holder = waker;
            }
            let root =
                self.charge_wait(slot, Blamed { cause: Cause::Lock, who: lock.holder }, since, at);
            Readied::Handed(lock, at - lock.at, root)
        } else if is_start || handling.firing.as_ref().is_some_and(is_past) {
            self.charge_wait(slot, Blamed::plain(Cause::Waiting), since, at);
            Readied::AtOnce
        } else {
            let Some(released) = self.wake_up(slot, (wait, since), (&handling, waker), timeout)
            else {
                return;
            };
            Readied::Woken(released)
        };
        if let Readied::Woken(released) = &why {
            let own_handler = handling.firing.as_ref().map(|firing| firing.at);
            self.enqueue(slot, why, released.due.at).released(waker, index, own_handler);
            self.charge_release(slot, released, &handling);
        } else {
            self.enqueue(slot, why, at).released(waker, index, None);
        }
        let thread = &mut self.threads[slot];
        thread.trail.woken_by(waker);
        thread.woken_by = waker.thread();
        thread.scheduling.woken_on(index);
        thread.scheduling.enter(State::Runnable, at);
    }

    /// Finds when the thread was due, and what that means for its cycles.
    fn wake_up(
        &mut self,
        slot: usize,
        (wait, since): (Option<Wait>, Ns),
        (handling, waker): (&Handling, Who),
        timeout: bool,
    ) -> Option<Released> {
        let (at, irq) = (self.at, handling.irq.as_ref());
        let interrupt = irq.and_then(|irq| irq.entry);
        let (by, due) = match (&handling.firing, interrupt) {
            (Some(firing), _) => (Release::Timer, firing.due),
            // Its timer expired, in events that were not recorded.
            (None, _) if timeout && (irq.is_some() || !self.globals.seen.timer_start) => {
                (Release::Timer, Due { at: interrupt.unwrap_or(at), estimated: true })
            }
            (None, Some(entry)) => {
                let expected =
                    irq.and_then(|irq| irq.expected).map(|it| it.due.max(since).min(entry));
                (Release::Irq, Due { at: expected.unwrap_or(entry), estimated: expected.is_some() })
            }
            (None, None) if waker == Who::Nobody => (Release::Irq, Due { at, estimated: false }),
            (None, None) => (Release::Thread, Due { at, estimated: false }),
        };
        if let Some(firing) = &handling.firing {
            timers::entry(self.timers, firing.address).woke(self.threads[slot].info.pid);
        }
        if due.at < self.cpus[self.index].whole_from() {
            let thread = &mut self.threads[slot];
            thread.info.unmeasured += 1;
            thread.scheduling.lose(at);
            thread.pacing.skip(at);
            self.void_cycle(slot);
            return None;
        }
        let ended = self.classify(slot, wait, (handling.firing.as_ref(), waker), timeout);
        let period = ended.period.or(irq.and_then(|irq| irq.expected).map(|it| it.period));
        let ended = Ended { due: due.at, waited: (due.at - since).max(0), period, ..ended };
        let period = self.threads[slot].pacing.period();
        let turn = self.threads[slot].pacing.release(ended);
        match (turn, wait) {
            (Turn::Inside, _) => {
                let waiting = Blamed { cause: Cause::Waiting, who: waker };
                let is_own_timer = timeout || ended.date.is_some() || ended.key == Key::Nap;
                let waiting = if is_own_timer { Blamed::plain(Cause::Waiting) } else { waiting };
                self.charge_wait(slot, waiting, since, due.at);
            }
            (Turn::Next, Some(wait)) => {
                if self.threads[slot].is_linked {
                    self.weigh_waker(slot, waker);
                }
                self.end_cycle(slot, wait.from, period);
            }
            (Turn::Next, None) => self.void_cycle(slot),
            (Turn::Anew { lost }, _) => {
                self.void_cycle(slot);
                self.threads[slot].info.unmeasured += u64::from(lost);
                self.threads[slot].mode_switches.found_pace();
            }
        }
        let is_first = turn != Turn::Inside;
        if is_first {
            self.goes_round(slot);
            let thread = &mut self.threads[slot];
            thread.cycles.begin(due);
            thread.info.pace = thread.pacing.pace();
            if thread.is_linked || by == Release::Thread {
                self.begin_stage(slot, (by, waker), since);
            }
        }
        self.threads[slot].is_in_doubt |= handling.firing.is_some_and(|firing| firing.is_doubtful);
        let path_from = interrupt.or(handling.firing.map(|firing| firing.at)).unwrap_or(at);
        Some(Released { by, waker, due, interrupt, path_from, is_first })
    }

    /// What kind of wait has ended. Its times are left to the caller.
    #[inline(never)]
    fn classify(
        &self,
        slot: usize,
        wait: Option<Wait>,
        (firing, waker): (Option<&Firing>, Who),
        timeout: bool,
    ) -> Ended {
        let thread = &self.threads[slot];
        let source = firing.map_or(waker, |firing| Who::Timer(firing.address));
        let timing = match (wait.map(|wait| wait.timeout), firing) {
            (Some(Timeout::Date(date)), _) if timeout => Timing::Date(date),
            (Some(Timeout::Delay), _) if timeout => Timing::Delay,
            (_, Some(firing)) => firing.timing,
            _ => Timing::Unknown,
        };
        // In-band, the tick and drivers' timers wake threads too.
        let is_own = thread.stage() == Stage::InBand
            && firing.is_some_and(|it| it.starter.is_none_or(|pid| pid == thread.info.pid));
        let is_reply = || {
            let waker = waker.thread().and_then(|pid| self.threads.get(pid));
            waker.is_some_and(|waker| waker.woken_by == Some(thread.info.pid))
        };
        let is_uninterruptible = wait.is_some_and(|wait| wait.blocked.uninterruptible);
        let key = match (wait.and_then(|wait| thread.key_of(&wait)), timing) {
            (Some(key), _) => key,
            (None, Timing::Date(date)) if is_own => thread.pacing.key_of_date(date),
            (None, Timing::Delay) if is_own => Key::Nap,
            (None, _) if is_uninterruptible && waker.thread().is_some() => Key::Uninterruptible,
            (None, _) if wait.is_some() && is_reply() => Key::Reply,
            (None, _) => Key::Source(source),
        };
        let (claim, pace) = match (timing, key) {
            (Timing::Periodic(_), _) => (Claim::Periodic, Pace::Timer),
            (Timing::Date(_), Key::Channel(_)) if timeout => (Claim::Event, Pace::Timer),
            (Timing::Date(_), _) => (Claim::Date, Pace::Timer),
            (Timing::Delay, _) => (Claim::Delay, Pace::Delay),
            _ if firing.is_some() || timeout => (Claim::Event, Pace::Timer),
            (_, Key::Reply | Key::Uninterruptible) => (Claim::Delay, Pace::Thread),
            _ if waker.thread().is_some() => (Claim::Event, Pace::Thread),
            _ => (Claim::Event, Pace::Interrupt),
        };
        let date = if let Timing::Date(date) = timing { Some(date) } else { None };
        let period = if let Timing::Periodic(period) = timing { Some(period) } else { None };
        Ended { key, claim, pace, source, date, period, due: 0, waited: 0 }
    }

    /// Charges a wait inside a cycle, and returns its main root cause.
    pub fn charge_wait(&mut self, slot: usize, wait: Blamed, from: Ns, to: Ns) -> Blamed {
        let mut roots = Roots::default();
        match wait.who {
            Who::Task(task) if !task.is_idle() => {
                trail::follow(&self.threads, task, (from, to), &mut |root, ns| roots.add(root, ns));
            }
            Who::Nobody if wait.cause == Cause::Lock => roots.add(Blamed::UNKNOWN, to - from),
            _ => roots.add(wait, to - from),
        }
        let thread = &mut self.threads[slot];
        thread.cycles.charge(wait, to - from);
        roots.iter().for_each(|&(root, ns)| thread.cycles.trace(wait.cause, root, ns));
        // Follows the task that was waited for, even an ordinary one, so that the next such wait
        // has a root cause.
        if let Some(pid) = wait.who.thread().filter(|_| thread.can_stop())
            && !self.threads.is_crowded()
        {
            self.admit(pid, Class::Ordinary, true);
        }
        roots.longest().0
    }

    /// Charges a wake-up's account up to now.
    fn charge_release(&mut self, slot: usize, released: &Released, handling: &Handling) {
        let (thread, due) = (&mut self.threads[slot], released.due);
        let (threshold, _) = thread.limits(&self.globals.rules);
        let is_real_time = thread.info.class != Class::Ordinary;
        let machine = self.globals.machine(&self.cpus, self.index);
        let Some(Runnable { account, .. }) = &mut thread.runnable else { return };
        match (released.interrupt, &handling.firing) {
            (Some(entry), _) if entry - due.at <= machine.speed.unit() => {
                account.charge(machine, entry, Leg::Prompt);
            }
            (Some(entry), _) => account.charge(machine, entry, Leg::Overdue),
            (None, Some(firing)) if firing.work.is_in_band() => {
                account.charge(machine, firing.at, Leg::Deferred(self.cpus[self.index].task()));
            }
            (None, Some(firing)) => account.charge(machine, firing.at, Leg::Unrecorded),
            (None, None) => {}
        }
        account.charge(machine, self.at, Leg::Waking);
        let is_sure = is_real_time && !handling.firing.is_some_and(|firing| firing.is_doubtful);
        let is_late = |entry: &Ns| u64::try_from(entry - due.at).is_ok_and(|ns| ns > threshold);
        if let Some((entry, irq)) = released.interrupt.filter(is_late).zip(handling.irq)
            && is_sure
        {
            self.report_late_interrupt((irq.number, released.waker), due, entry, true);
        }
    }
}
