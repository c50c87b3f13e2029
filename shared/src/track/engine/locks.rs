//! Who asks for a mutex, who holds it, and the priorities that pass between them.

use super::dispatch::Dispatch;
use super::report::Directory;
use crate::track::findings::{Cause, Class, Finding, LockWait};
use crate::track::priority::Change;
use crate::track::signal::{Peer, Stage};
use crate::track::state::{Lock, State};
use crate::track::who::{Blamed, Names, Who};
use crate::track::{Ns, cycles};

impl Dispatch<'_> {
    pub fn lock(&mut self, slot: usize, address: u64) {
        self.goes_on(slot);
        let lock = Lock { cpu: self.index as u32, at: self.at, address, ..Lock::default() };
        self.threads[slot].scheduling.asks_for(lock);
    }

    /// The waiter for an rt_mutex spins while the holder runs on another CPU. Charges the time that
    /// a thread has spun since it last got its CPU, and returns the root cause.
    pub fn charge_spin(&mut self, slot: usize) -> Option<Blamed> {
        let thread = &self.threads[slot];
        let (at, scheduling) = (self.at, &thread.scheduling);
        let spins = thread.stage() == Stage::InBand && matches!(scheduling.state(), State::Running);
        let lock = *scheduling.lock().filter(|_| spins)?;
        let holder = self.threads.get(lock.holder.thread()?)?;
        let is_held = holder.priority.is_boosted() || holder.info.pid == self.origin.pid;
        if !is_held || holder.scheduling.cpu() == scheduling.cpu() {
            return None;
        }
        let from = lock.at.max(scheduling.since());
        let wait = Blamed { cause: Cause::Lock, who: lock.holder };
        self.end_at_switch(slot);
        self.threads[slot].trail.push(from, wait);
        Some(self.charge_wait(slot, wait, from, at))
    }

    /// A thread that has not gone to sleep is woken. If that is by a lock's holder, it has the lock.
    pub fn end_spin(&mut self, slot: usize) {
        let is_handed = |lock: &Lock| lock.holder.thread() == Some(self.origin.pid);
        let lock = self.threads[slot].scheduling.lock().copied().filter(is_handed);
        // A spin that takes no longer than sleeping and waking would is not reported.
        if let Some(lock) = lock.filter(|lock| self.at - lock.at > self.globals.speed.stall()) {
            let spun = self.charge_spin(slot);
            if spun.is_some() {
                self.threads[slot].trail.push(self.at, Blamed::plain(Cause::OwnCode));
            }
            self.report_lock_wait(slot, &lock, self.at - lock.at, spun.unwrap_or(Blamed::UNKNOWN));
        }
        self.threads[slot].scheduling.take_lock();
    }

    pub fn report_lock_wait(&mut self, slot: usize, lock: &Lock, ns: Ns, root: Blamed) {
        let names = Directory(&self.threads, self.timers);
        let wait = LockWait {
            cpu: lock.cpu,
            at_ns: lock.at as u64,
            wait_ns: ns as u64,
            lock: lock.address,
            holder: names.culprit(&lock.holder),
            boosted_to: lock.boosted_to,
            root: cycles::root(root, self.threads[slot].task().rank(), &names),
        };
        self.report(slot, &Finding::LockWait(wait));
    }

    pub fn change_priority(&mut self, task: &Peer<'_>, was: Option<i16>) {
        let (at, stage) = (self.at, self.origin.stage());
        let slot = match stage {
            Stage::OutOfBand => self.core_thread(task.pid),
            Stage::InBand if was > Some(0) => {
                self.in_band_task(&Peer { priority: 1, ..*task }, true)
            }
            Stage::InBand => self.admit(task.pid, Class::Ordinary, true),
        };
        let Some(slot) = slot.filter(|&slot| self.threads[slot].stage() == stage) else { return };
        self.threads[slot].set_name(task.name);
        let current = self.threads.find(self.origin.pid);
        let waiter = current.filter(|&it| it != slot && self.threads[it].stage() == stage);
        let holder = Who::Task(self.threads[slot].task());
        let is_in_timer = self.cpus[self.index].firing(stage).is_some();
        let why = match waiter.map(|waiter| &mut self.threads[waiter].scheduling) {
            // In-band, the boost is the only sign that the current task wants a lock.
            Some(waiter) if was.is_some_and(|was| task.priority > was) => {
                if waiter.lock().is_none() {
                    waiter.asks_for(Lock { cpu: self.index as u32, at, ..Lock::default() });
                }
                waiter.boosts(holder, task.priority);
                Change::Inheritance
            }
            _ if was.is_some() => Change::Inheritance,
            _ if is_in_timer => Change::Budget,
            Some(waiter)
                if waiter.lock().is_some_and(|lock| at - lock.at < self.globals.speed.long()) =>
            {
                waiter.boosts(holder, task.priority);
                Change::Inheritance
            }
            _ => Change::Unknown,
        };
        self.settle_thread(slot);
        let thread = &mut self.threads[slot];
        thread.priority.change(task.priority, was, why);
        thread.show_priority();
        let ranks = thread.ranks();
        thread.runnable.iter_mut().for_each(|runnable| runnable.account.set_rank(ranks));
        if let (State::Running, Some(cpu)) = (thread.scheduling.state(), thread.scheduling.cpu()) {
            self.cpus[cpu].reprioritise(task.pid, task.priority, at);
            self.tell_spans(cpu);
        }
    }
}
