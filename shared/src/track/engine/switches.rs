//! Threads take and leave CPUs, under either scheduler.

use super::dispatch::Dispatch;
use crate::track::Ns;
use crate::track::account::{Account, Leg};
use crate::track::findings::{Cause, Class, MeasuredTo, Pace, Release};
use crate::track::signal::{Blocked, Channel, Duty, Peer, Stage, Switch, Timeout};
use crate::track::state::{State, Wait};
use crate::track::wakeup::{Readied, Runnable};
use crate::track::who::{Blamed, Task, Who};

impl Dispatch<'_> {
    pub fn switch_out_of_band(&mut self, switch: &Switch<'_>) {
        let (at, noise) = (self.at, self.globals.speed.noise());
        let [prev, next] = [&switch.prev, &switch.next].map(|peer| {
            let slot = self.core_thread(peer.pid)?;
            self.threads[slot].set_name(peer.name);
            Some(slot)
        });
        let task = |&Peer { pid, priority, .. }: &Peer<'_>| {
            (pid > 0).then_some(Task::out_of_band(pid, priority))
        };
        // The core's lock is held from a thread's suspension to the switch.
        let locked_at = prev.and_then(|slot| self.threads[slot].scheduling.intends_since());
        let locked_at = locked_at.filter(|&from| at - from >= noise);
        self.cpu().switch_out_of_band(at, task(&switch.prev), task(&switch.next), locked_at);
        if let Some(slot) = prev {
            let thread = &mut self.threads[slot];
            if !thread.pacing.is_settled() || !switch.is_weak {
                thread.info.is_weak = switch.is_weak;
            }
            if switch.is_weak && switch.blocked.in_band {
                thread.mode_switches.left_as_weak();
            }
        }
        self.hand_over(prev, next, switch);
    }

    #[inline(always)]
    pub fn switch_in_band(&mut self, switch: &Switch<'_>) {
        let (at, Switch { prev: from, next: to, blocked, .. }) = (self.at, switch);
        // A thread that never sleeps is never woken, so a switch is the first to name it.
        if from.priority > 0 && !blocked.dead {
            self.in_band_task(from, false);
        }
        if to.priority > 0 && !(blocked.dead && to.pid == from.pid) {
            self.in_band_task(to, false);
        }
        let (prev, next) = (self.threads.find_rare(from.pid), self.threads.find_rare(to.pid));
        let ran_ns = self.cpu().switch_in_band(at, from, to);
        if blocked.dead {
            self.globals.exiting.retain(|&pid| pid != from.pid);
        }
        if prev.is_some() || next.is_some() {
            self.switch_threads_in_band(prev, next, switch, ran_ns);
        }
    }

    /// The same switch, for the threads in these slots. `prev` has run for `ran_ns`.
    #[inline(never)]
    fn switch_threads_in_band(
        &mut self,
        prev: Option<usize>,
        next: Option<usize>,
        switch: &Switch<'_>,
        ran_ns: u64,
    ) {
        let (at, blocked) = (self.at, switch.blocked);
        let own =
            |slot: Option<usize>| slot.filter(|&it| self.threads[it].stage() == Stage::InBand);
        self.hand_over(own(prev), own(next), switch);
        if let Some(thread) = next.map(|slot| &mut self.threads[slot]) {
            thread.mode_switches.runs_in_band(at);
            if matches!(thread.scheduling.state(), State::InBand { .. }) {
                thread.scheduling.enter(State::InBand { asleep: false }, at);
            }
        }
        let Some(slot) = prev else { return };
        let thread = &mut self.threads[slot];
        thread.info.in_band_ns += ran_ns;
        if matches!(thread.scheduling.state(), State::InBand { .. }) {
            thread.scheduling.enter(State::InBand { asleep: blocked.resource }, at);
        }
        if blocked.dead {
            self.retire(slot);
        }
    }

    /// The in-band task that an event names, added if it is new and wanted.
    pub fn in_band_task(&mut self, task: &Peer<'_>, is_waited_for: bool) -> Option<usize> {
        let is_boosted = self.threads.get(task.pid).is_some_and(|it| it.priority.is_boosted());
        let has_deadlines = matches!(task.duty, Duty::Application | Duty::Interrupt);
        let is_real_time = task.priority > 0 && has_deadlines && !is_boosted;
        let class = if is_real_time { Class::RealTime } else { Class::Ordinary };
        let slot = self.admit(task.pid, class, is_waited_for)?;
        let thread = &mut self.threads[slot];
        if thread.stage() == Stage::InBand {
            thread.set_name(task.name);
            thread.info.is_kernel = task.duty != Duty::Application;
        }
        Some(slot)
    }

    fn hand_over(&mut self, prev: Option<usize>, next: Option<usize>, switch: &Switch<'_>) {
        if self.cpu().has_news() {
            self.charge_interruption();
        }
        if let Some(slot) = prev {
            self.leave_cpu(slot, switch);
        }
        if let Some(slot) = next {
            self.take_cpu(slot, switch.next.priority);
        }
    }

    fn leave_cpu(&mut self, slot: usize, switch: &Switch<'_>) {
        let (at, cpu, thread) = (self.at, &self.cpus[self.index], &mut self.threads[slot]);
        let (next, last_signal) = (cpu.task(), cpu.last_signal());
        thread.priority.observe(switch.prev.priority, false);
        thread.show_priority();
        thread.scheduling.runs_on(self.index);
        // Its switch to the CPU was not recorded.
        if thread.runnable.take_if(|it| it.switched_at.is_none()).is_some() {
            self.void_cycle(slot);
        }
        self.charge_spin(slot);
        let thread = &mut self.threads[slot];
        let yielded = switch.may_yield_budget
            && !switch.blocked.is_waiting()
            && thread.scheduling.yields(last_signal);
        // Its release and its switch to the CPU were not recorded. The wait that is known stands.
        if yielded && matches!(thread.scheduling.state(), State::Waiting(_)) {
            return;
        }
        // Some real-time kernels trace a task that blocks on a lock as preempted.
        let holder = thread.scheduling.lock().map(|lock| lock.holder);
        let is_for_holder = thread.stage() == Stage::InBand && holder == Some(Who::Task(next));
        let resource = switch.blocked.resource || yielded || is_for_holder;
        let is_out_of_budget = core::mem::take(&mut thread.is_out_of_budget);
        let held = switch.blocked.held && !is_out_of_budget;
        let blocked = Blocked { resource, held, ..switch.blocked };
        let is_held = thread.runnable.as_ref().is_some_and(|it| it.held.is_some());
        if blocked.in_band || blocked.is_waiting() || thread.has_sysexit != Some(true) || is_held {
            self.end_at_switch(slot);
        }
        let thread = &mut self.threads[slot];
        if blocked.in_band {
            thread.scheduling.enter(State::InBand { asleep: false }, at);
            thread.trail.push(at, Blamed::plain(Cause::InBand));
        } else if blocked.is_waiting() {
            let wait = thread.scheduling.block(blocked, at);
            self.begin_wait(slot, &wait);
        } else {
            thread.trail.push(at, Blamed::on(Cause::Preempted, next));
            if thread.runnable.is_none() {
                let account = self.enqueue(slot, Readied::Preempted(at), at);
                if is_out_of_budget {
                    account.out_of_budget();
                }
            }
            self.threads[slot].scheduling.enter(State::Runnable, at);
        }
    }

    fn begin_wait(&mut self, slot: usize, wait: &Wait) {
        let thread = &mut self.threads[slot];
        let lock = thread.scheduling.lock().copied();
        let doing = match lock {
            Some(lock) => Blamed { cause: Cause::Lock, who: lock.holder },
            None => Blamed::plain(Cause::Waiting),
        };
        thread.trail.push(self.at, doing);
        let is_pace =
            lock.is_none() && thread.key_of(wait).is_some_and(|key| thread.pacing.is_pace(key));
        let is_for_timer = is_pace && thread.pacing.pace() == Pace::Timer;
        thread.info.sync_waits +=
            u64::from(lock.is_some() || (wait.channel != Channel::None && !is_for_timer));
        if is_pace {
            let period = thread.pacing.period();
            self.end_cycle(slot, wait.from, period);
        }
        if self.threads[slot].mode_switches.are_settled() {
            self.report_mode_switches(slot, self.at);
        }
    }

    /// A thread begins to wait for a CPU. Returns its account, which begins at `from`.
    pub fn enqueue(&mut self, slot: usize, why: Readied, from: Ns) -> &mut Account {
        let thread = &mut self.threads[slot];
        let is_ordinary = thread.info.class == Class::Ordinary;
        let queue = &mut self.globals.runnable;
        // Ordinary tasks leave half of the list to the others.
        if !(queue.contains(&(slot as u32)) || is_ordinary && queue.len() >= queue.capacity() / 2) {
            let _ = queue.push(slot as u32);
        }
        let account = Account::new(thread.info.pid, thread.ranks(), from);
        &mut thread
            .runnable
            .insert(Runnable { why, account, switched_at: None, held: None })
            .account
    }

    /// Brings the account of a thread that waits for a CPU up to now.
    pub fn settle_thread(&mut self, slot: usize) {
        let thread = &mut self.threads[slot];
        if let (Some(runnable), Some(cpu)) = (&mut thread.runnable, thread.scheduling.own_cpu())
            && runnable.switched_at.is_none()
        {
            runnable.account.charge(self.globals.machine(&self.cpus, cpu), self.at, Leg::Runnable);
        }
    }

    fn take_cpu(&mut self, slot: usize, priority: i16) {
        let (at, index, thread) = (self.at, self.index, &mut self.threads[slot]);
        let why = thread.runnable.as_ref().filter(|it| it.switched_at.is_none()).map(|it| it.why);
        thread.priority.observe(priority, matches!(why, Some(Readied::Woken(_))));
        thread.show_priority();
        let (was, was_woken_early) =
            (*thread.scheduling.state(), thread.scheduling.take_early_wake());
        thread.run(index, at);
        match (why, was) {
            (Some(why), _) => self.arrive_on_cpu(slot, why),
            // Its release was not recorded.
            (None, State::Waiting(_)) => {
                let is_wakeup = thread.scheduling.take_lock().is_none() && !was_woken_early;
                thread.info.unmeasured += u64::from(is_wakeup);
                thread.pacing.skip(at);
                self.void_cycle(slot);
            }
            _ => {}
        }
    }

    fn arrive_on_cpu(&mut self, slot: usize, why: Readied) {
        let (at, thread, globals) = (self.at, &mut self.threads[slot], &mut *self.globals);
        let (stage, class) = (thread.stage() as usize, thread.info.class);
        let Some(Runnable { account, switched_at, .. }) = &mut thread.runnable else { return };
        if account.until() < self.cpus[self.index].whole_from() {
            return self.drop_wakeup(slot);
        }
        account.charge(globals.machine(&self.cpus, self.index), at, Leg::Runnable);
        account.switched_to();
        *switched_at = Some(at);
        let Readied::Woken(released) = why else {
            return self.end_runnable(slot, at, MeasuredTo::Switch);
        };
        // The board's speed is learned from real-time threads only, so that a watch, which follows
        // no others, gets the same figures as a stream.
        if !account.is_contended() && class != Class::Ordinary {
            // Out-of-band paths are preferred, and then those with the interrupt's entry.
            let grade = 2 * stage as u8 + u8::from(released.interrupt.is_some());
            globals.speed.add_path(grade, at - released.path_from);
        }
        let is_recorded = globals.seen.sysexit[stage] || !globals.seen.no_sysexit[stage];
        if !thread.has_sysexit.unwrap_or(is_recorded) {
            self.end_wakeup(slot, MeasuredTo::Switch);
        }
    }

    /// A wake-up ends now. A late one that another thread caused is held back: a process's exit
    /// wakes all its threads, only for them to die.
    fn end_wakeup(&mut self, slot: usize, measured_to: MeasuredTo) {
        let (at, thread) = (self.at, &mut self.threads[slot]);
        let (threshold, _) = thread.limits(&self.globals.rules);
        match &mut thread.runnable {
            Some(Runnable { why: Readied::Woken(released), switched_at, held, .. })
                if released.by == Release::Thread && (at - released.due.at) as u64 > threshold =>
            {
                (*switched_at, *held) = (Some(at), Some(measured_to));
            }
            _ => self.end_runnable(slot, at, measured_to),
        }
    }

    pub fn sysexit(&mut self, slot: usize) {
        let thread = &mut self.threads[slot];
        if thread.stage() != self.origin.stage() {
            return;
        }
        thread.has_sysexit = Some(true);
        thread.scheduling.take_lock();
        thread.mode_switches.left_core_call();
        let awaits = |it: &&mut Runnable| it.switched_at.is_some() && it.held.is_none();
        if let Some(runnable) = thread.runnable.as_mut().filter(awaits) {
            runnable.account.charge(
                self.globals.machine(&self.cpus, self.index),
                self.at,
                Leg::Waking,
            );
            self.end_wakeup(slot, MeasuredTo::Sysexit);
            self.threads[slot].scheduling.goes_on();
        } else {
            self.goes_on(slot);
        }
    }

    /// No exit from a system call is coming: a wake-up that waited for one ends at its switch.
    pub fn end_at_switch(&mut self, slot: usize) {
        let thread = &mut self.threads[slot];
        let Some(Runnable { switched_at: Some(at), held, .. }) = thread.runnable else { return };
        if held.is_none() {
            self.globals.seen.no_sysexit[thread.stage() as usize] = true;
            thread.has_sysexit.get_or_insert(false);
        }
        self.end_runnable(slot, at, held.unwrap_or_default());
    }

    /// The thread evidently runs its own code again.
    pub fn goes_on(&mut self, slot: usize) {
        let at = self.at;
        self.cpu().leave_pipeline(at);
        self.end_at_switch(slot);
        let thread = &mut self.threads[slot];
        // A wait for a date that has passed returns at once.
        let wait = thread.scheduling.goes_on().filter(|it| matches!(it.timeout, Timeout::Date(_)));
        if wait.and_then(|wait| thread.key_of(&wait)).is_some_and(|key| thread.pacing.is_pace(key))
        {
            self.swallow(slot);
        }
    }

    /// A release has passed while the thread was busy.
    pub fn swallow(&mut self, slot: usize) {
        self.threads[slot].cycles.swallow();
        self.threads[slot].pacing.skip(self.at);
        self.goes_round(slot);
    }

    pub fn suspend(&mut self, pid: i32, blocked: Blocked, timeout: Timeout, channel: Channel) {
        let Some(slot) = self.core_thread(pid) else { return };
        let (at, is_in_timer) = (self.at, self.cpus[self.index].firing(Stage::OutOfBand).is_some());
        let thread = &mut self.threads[slot];
        let wait = Wait { from: at, blocked, channel, timeout };
        match thread.scheduling.state() {
            _ if blocked.in_band => {}
            // A sporadic thread's budget is spent. That counts as throttling, not as a wait.
            State::Running if is_in_timer && blocked.held => thread.is_out_of_budget = true,
            _ if pid == self.origin.pid => {
                self.goes_on(slot);
                self.threads[slot].scheduling.intend(wait, self.globals.speed.stall());
            }
            State::Waiting(_) if blocked.held => thread.scheduling.hold(),
            State::Runnable => {
                self.drop_wakeup(slot);
                self.threads[slot].scheduling.enter(State::Waiting(wait), at);
            }
            _ => {}
        }
    }
}
