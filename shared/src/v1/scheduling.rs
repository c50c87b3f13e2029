//! Follows each thread through its states, under either scheduler.

use super::account::{SPIN_NS, STALL_NS};
use super::cpu::Stage;
use super::cycles::Part;
use super::history::{Task, Work};
use super::signal::{Blocked, Peer, Switch};
use super::step::Step;
use super::threads::{Life, State, Wait};
use super::{Class, Culprit, Finding, Name, Ns, Thread, vocabulary};

impl Life {
    /// The thread, with the time in its current state counted up to `at`.
    pub fn thread_at(&self, at: Ns) -> Thread {
        let (waiting_ns, out_of_band_ns) = self.times_at(at);
        Thread { waiting_ns, out_of_band_ns, ..self.thread }
    }

    #[inline(always)]
    fn times_at(&self, at: Ns) -> (u64, u64) {
        let (Thread { waiting_ns, out_of_band_ns, class, .. }, ns) =
            (self.thread, (at - self.since) as u64);
        match self.state {
            State::Waiting(_) => (waiting_ns + ns, out_of_band_ns),
            State::Away if self.sleeps_in_band => (waiting_ns + ns, out_of_band_ns),
            State::Running if class == Class::Cobalt => (waiting_ns, out_of_band_ns + ns),
            _ => (waiting_ns, out_of_band_ns),
        }
    }

    pub fn enter(&mut self, state: State, at: Ns) {
        (self.thread.waiting_ns, self.thread.out_of_band_ns) = self.times_at(at);
        (self.state, self.since, self.sleeps_in_band) = (state, at, false);
    }
}

impl Step<'_> {
    pub fn core_switch(&mut self, switch: &Switch<'_>) {
        self.end_core_irq();
        let (prev, next) = (self.cobalt_thread(&switch.prev), self.cobalt_thread(&switch.next));
        let suspended_at = prev.and_then(|slot| self.life(slot).intent).map(|intent| intent.from);
        let (at, cpu) = (self.at, self.cpu());
        if switch.prev.pid > 0 && cpu.thread != switch.prev.pid {
            cpu.history.was_out_of_band(switch.prev.pid);
            if cpu.linux.pid() == Some(switch.prev.pid) {
                cpu.linux = Task::Unknown;
            }
        }
        let ended = *cpu.history.current();
        // The core's lock is held from a thread's suspension to the switch.
        if let Some(from) = suspended_at.filter(|&from| from >= ended.from && at - from >= SPIN_NS)
        {
            cpu.history.split(from, Work::Locked);
        }
        cpu.thread = switch.next.pid.max(0);
        self.hand_over(prev, next, ended.task, switch.blocked);
    }

    fn cobalt_thread(&mut self, peer: &Peer<'_>) -> Option<usize> {
        let slot = (peer.pid > 0).then(|| self.thread(peer.pid, Class::Cobalt))??;
        let thread = &mut self.life(slot).thread;
        thread.name.set(peer.name);
        // The priority that it woke with is its own, not one that it inherits later.
        if thread.priority == 0 || matches!(self.life(slot).state, State::Released { .. }) {
            self.life(slot).thread.priority = peer.priority;
        }
        Some(slot)
    }

    /// Takes a Linux switch if, like most, it concerns no thread in the table and corrects nothing.
    /// Says whether it did.
    #[inline(always)]
    pub fn plain_switch(&mut self, from: i32, to: i32, name: &[u8]) -> bool {
        if self.threads.find_inline(from).is_some() || self.threads.find_inline(to).is_some() {
            return false;
        }
        let cpu = &mut self.cpus[self.index];
        if cpu.core.irq.is_some() || cpu.linux.pid() != Some(from) {
            return false;
        }
        (cpu.thread, cpu.in_band, cpu.softirq) = (0, Stage::default(), None);
        cpu.linux = Task::linux(to, name);
        cpu.mark_as(self.at, cpu.linux, (Work::Task, None), self.observer);
        (cpu.longest_work.0, cpu.unlocked_at) = (0, None);
        cpu.linux_task_ends();
        if cpu.history.turned_over() && !self.shared.released.is_empty() {
            self.settle();
        }
        true
    }

    pub fn linux_switch(&mut self, Switch { prev: from, next: to, blocked }: &Switch<'_>) {
        self.end_core_irq();
        let (prev, next) = (self.threads.find(from.pid), self.threads.find(to.pid));
        let cpu = self.cpu();
        if cpu.linux.pid() != Some(from.pid) {
            cpu.linux = Task::linux(from.pid, from.name);
            cpu.history.current_mut().task = cpu.linux;
        }
        (cpu.thread, cpu.in_band, cpu.softirq) = (0, Stage::default(), None);
        let ended = core::mem::replace(&mut cpu.linux, Task::linux(to.pid, to.name));
        let own =
            |step: &Self, slot: &usize| step.threads.slots[*slot].thread.class != Class::Cobalt;
        self.hand_over(
            prev.filter(|slot| own(self, slot)),
            next.filter(|slot| own(self, slot)),
            ended,
            *blocked,
        );
        let ran_ns = self.cpu().linux_task_ends();
        if let Some(slot) = next {
            let life = &mut self.threads.slots[slot];
            life.stays.runs_in_band(self.at);
            if life.sleeps_in_band {
                life.enter(State::Away, self.at);
            }
        }
        if let Some(slot) = prev {
            let life = &mut self.threads.slots[slot];
            life.thread.in_band_ns += ran_ns;
            if blocked.resource && matches!(life.state, State::Away) {
                life.enter(State::Away, self.at);
                life.sleeps_in_band = true;
            }
            if blocked.dead {
                self.retire(slot);
            }
        }
    }

    /// The CPU goes from `ended` to the task that it now has.
    fn hand_over(
        &mut self,
        prev: Option<usize>,
        next: Option<usize>,
        ended: Task,
        blocked: Blocked,
    ) {
        self.mark();
        if let Some(slot) = prev {
            self.leave_cpu(slot, blocked);
        }
        let cpu = self.cpu();
        (cpu.longest_work.0, cpu.unlocked_at) = (0, None);
        if let Some(slot) = next {
            self.take_cpu(slot, ended);
        }
    }

    #[inline(never)]
    fn leave_cpu(&mut self, slot: usize, blocked: Blocked) {
        let (at, index, by) = (self.at, self.index, self.cpu().task().culprit());
        // It was woken while it ran.
        if matches!(self.life(slot).state, State::Released { .. }) {
            self.life(slot).account = None;
            self.abandon_cycle(slot, true);
        }
        self.charge_interrupts(slot);
        let life = self.life(slot);
        (life.cpu, life.cpu_is_sure) = (Some(index), true);
        if blocked.away {
            self.end_at_switch(slot);
            self.life(slot).enter(State::Away, at);
        } else if blocked.is_waiting() {
            self.begin_wait(slot, blocked);
        } else {
            self.life(slot).enter(State::Preempted { by }, at);
        }
    }

    fn begin_wait(&mut self, slot: usize, blocked: Blocked) {
        self.end_at_switch(slot);
        let (at, life) = (self.at, self.life(slot));
        let wait =
            Wait { blocked, ..life.intent.take().unwrap_or(Wait { from: at, ..Wait::default() }) };
        let cobalt = life.thread.class == Class::Cobalt;
        // Linux boosts a lock's holder just before the waiter sleeps, or spins and gets the lock.
        life.lock.take_if(|lock| match cobalt {
            true => !blocked.resource || (wait.channel != 0 && lock.lock != wait.channel),
            false => at - lock.at_ns as Ns > 5 * STALL_NS,
        });
        life.enter(State::Waiting(wait), at);
        let for_timer = life.lock.is_none() && life.cycles.is_timer_wait(&wait);
        life.thread.sync_waits +=
            u64::from(life.lock.is_some() || (cobalt && blocked.resource && !for_timer));
        if for_timer {
            self.end_cycle(slot, wait.from - wait.lead);
        }
        self.back_at_work(slot);
    }

    #[inline(never)]
    fn take_cpu(&mut self, slot: usize, from: Task) {
        let (at, index, irq_ns) = (self.at, self.index, self.cpu().usage.irq_ns);
        let life = self.life(slot);
        let (state, ns) = (life.state, at - life.since);
        (life.cpu, life.irq_ns_then) = (Some(index), irq_ns);
        life.enter(State::Running, at);
        match state {
            State::Preempted { by } => life.cycles.charge(Part::Preempted, by, ns),
            State::Released { by } => self.end_wait(slot, by, ns, from),
            // Its release was not recorded.
            State::Waiting(_) => {
                life.thread.unmeasured += u64::from(life.lock.take().is_none());
                self.abandon_cycle(slot, true);
            }
            _ => {}
        }
    }

    /// The thread runs, `ready` after it was released.
    fn end_wait(&mut self, slot: usize, waker: Culprit, ready: Ns, from: Task) {
        let life = self.life(slot);
        // The short way to the CPU belongs to the wait.
        let prompt = ready <= STALL_NS;
        match life.lock {
            _ if !prompt => life.cycles.charge(Part::Preempted, from.culprit(), ready),
            Some(lock) => life.cycles.charge(Part::Lock, lock.holder, ready),
            None => life.cycles.charge(Part::Waiting, waker, ready),
        }
        if let Some(mut lock) = life.lock.take() {
            lock.wait_ns += if prompt { ready as u64 } else { 0 };
            lock.holder = self.named(lock.holder);
            self.report(slot, &Finding::LockWait(lock));
        }
        self.arrive(slot);
    }

    /// A Cobalt system call begins: of a 32-bit program on a 64-bit kernel if `compat`.
    pub fn sysentry(&mut self, compat: bool) {
        if let Some(slot) = self.threads.find(self.pid) {
            let (at, life) = (self.at, self.life(slot));
            (life.called_at, life.stays.compat) = (Some(at), compat);
        }
    }

    /// A thread means to block. It will not if its `absolute` timeout has passed.
    pub fn suspend(&mut self, pid: i32, blocked: Blocked, absolute: bool, channel: u64) {
        let Some(slot) = self.thread(pid, Class::Cobalt) else { return };
        let (at, own, life) = (self.at, pid == self.pid, self.life(slot));
        match &mut life.state {
            State::Waiting(wait) if !own => wait.blocked.held |= blocked.held,
            State::Released { .. } | State::Preempted { .. } if !own => {
                life.enter(State::Waiting(Wait { from: at, blocked, ..Wait::default() }), at);
                self.drop_wakeup(slot);
            }
            _ if own && !blocked.away => {
                self.goes_on(slot);
                let life = self.life(slot);
                let lead = life.called_at.take().map(|then| at - then).filter(|&ns| ns <= STALL_NS);
                let lead = lead.unwrap_or(0);
                life.intent = Some(Wait { from: at, lead, blocked, channel, absolute });
            }
            _ => {}
        }
    }

    /// The thread evidently runs its own code again.
    pub fn goes_on(&mut self, slot: usize) {
        self.end_core_irq();
        self.end_at_switch(slot);
        // A wait for a date that has passed returns at once.
        if self.life(slot).intent.take().is_some_and(|wait| wait.absolute && wait.channel == 0) {
            self.swallow(slot);
        }
    }

    pub fn resume(&mut self, pid: i32, name: &[u8], lifted: Blocked) {
        let Some(slot) = self.thread(pid, Class::Cobalt) else { return };
        let life = self.life(slot);
        life.thread.name.set(name);
        match &mut life.state {
            _ if lifted.away => {}
            State::Unknown => self.release(slot, lifted.delay),
            State::Waiting(Wait { blocked, .. }) => {
                // A timeout ends the wait for an object, and the other way round.
                if lifted.delay || lifted.resource {
                    (blocked.delay, blocked.resource) = (false, false);
                }
                blocked.held &= !lifted.held;
                if !blocked.is_waiting() {
                    self.release(slot, lifted.delay);
                }
            }
            _ => {}
        }
    }

    /// Linux tells of a wake-up twice: `first` on the waker's CPU, then wherever it completes.
    pub fn waking(&mut self, task: &Peer<'_>, first: bool) {
        if !first && self.shared.seen.waking {
            return;
        }
        self.shared.seen.waking |= first;
        let is_known = |slot: usize| self.threads.slots[slot].thread.class != Class::Linux;
        let is_real_time = task.priority > 0
            && (self.threads.find(task.pid).is_some_and(is_known)
                || !(self.shared.boosted.contains(&task.pid)
                    || vocabulary::is_housekeeping(task.name)));
        let class = if is_real_time { Class::LinuxRealTime } else { Class::Linux };
        let Some(slot) = self.thread(task.pid, class) else { return };
        let (running, life) = (task.pid == self.pid, self.life(slot));
        if life.thread.class != Class::Cobalt
            && matches!(life.state, State::Unknown | State::Waiting(_))
            && !running
        {
            (life.thread.name, life.thread.priority) = (Name::new(task.name), task.priority);
            self.release(slot, false);
        }
    }

    pub fn exit(&mut self, pid: i32) {
        if let Some(slot) = self.threads.find(pid) {
            self.retire(slot);
        }
    }

    pub fn rename(&mut self, pid: i32, name: &[u8]) {
        let cpu = self.cpu();
        if cpu.linux.pid() == Some(pid) {
            cpu.linux = Task::linux(pid, name);
            self.mark();
        }
        let thread = self.threads.find(pid).map(|slot| &mut self.life(slot).thread);
        if let Some(thread) = thread.filter(|thread| thread.class != Class::Cobalt) {
            thread.name = Name::new(name);
        }
    }
}
