//! A wake-up, from its release until the thread runs.

use super::account::{Account, Leg, STALL_NS, Scene};
use super::clock::Due;
use super::cpu::{Cpu, Stage};
use super::cycles::Part;
use super::history::{Piece, Work};
use super::step::Step;
use super::threads::State;
use super::{Cause, Class, Culprit, Finding, Ns, Release, Segment, Wakeup};

const RAGGED_END_NS: Ns = 100_000_000;

impl Step<'_> {
    /// A waiting thread becomes runnable: by its own timer if `timeout`.
    pub fn release(&mut self, slot: usize, timeout: bool) {
        let (at, pid, cobalt) = (self.at, self.pid, self.life(slot).thread.class == Class::Cobalt);
        let cpu = self.cpu();
        cpu.found(pid);
        // A Linux handler can signal a Cobalt thread too, unless a Cobalt thread has preempted it.
        let stage = match cpu.core.irq {
            Some(_) => cpu.core,
            None if cpu.thread > 0 => Stage::default(),
            None if cobalt => Stage { firing: None, ..cpu.in_band },
            None => cpu.in_band,
        };
        if let (true, Work::Timer { trivial, .. }) = (timeout, &mut cpu.history.current_mut().work)
        {
            *trivial = true;
        }
        let waker = cpu.history.current().culprit();
        let handed_lock = cpu.unlocked_at.take().is_some_and(|then| at - then <= STALL_NS);
        let life = self.life(slot);
        let (state, waited) = (life.state, at - life.since);
        life.enter(State::Released { by: waker }, at);
        if let Some(lock) = &mut life.lock {
            lock.wait_ns = at as u64 - lock.at_ns;
            if lock.holder == Culprit::Nobody && stage.irq.is_none() && !timeout {
                lock.holder = waker;
            }
            let holder = lock.holder;
            return life.cycles.charge(Part::Lock, holder, waited);
        }
        let wait = if let State::Waiting(wait) = state { Some(wait) } else { None };
        if stage.firing.is_some_and(|firing| firing.swallowed)
            || (cobalt && handed_lock && stage.irq.is_none())
        {
            return life.cycles.charge(Part::Waiting, waker, waited);
        }
        if !stage.firing.is_some_and(|firing| self.begin_cycle(slot, &firing, wait, timeout)) {
            self.life(slot).cycles.charge(Part::Waiting, waker, waited);
        }
        self.open_account(slot, stage, waker, timeout);
    }

    fn open_account(&mut self, slot: usize, stage: Stage, waker: Culprit, timeout: bool) {
        let entry = stage.irq.and_then(|irq| irq.entry);
        let (release, due) = match (stage.firing, entry) {
            (Some(firing), _) => (Release::Timer, firing.due),
            // Its timer expired, in events that were not recorded.
            (None, _) if timeout && (stage.irq.is_some() || !self.shared.seen.timer_start) => {
                (Release::Timer, Due { at: entry.unwrap_or(self.at), estimated: true })
            }
            (None, Some(at)) => (Release::Irq, Due { at, estimated: false }),
            (None, None) => (Release::Thread, Due { at: self.at, estimated: false }),
        };
        let scene = Scene::new(self.cpus, self.index, self.shared);
        let life = &mut self.threads.slots[slot];
        if due.at < scene.cpus[scene.index].whole_from {
            life.thread.unmeasured += 1;
            return self.abandon_cycle(slot, true);
        }
        let (due_ns, interrupt_ns) = (due.at as u64, entry.map(|at| at as u64));
        let account = life.account.insert(Account {
            wakeup: Wakeup {
                due_ns,
                estimated: due.estimated,
                release,
                interrupt_ns,
                ..Wakeup::default()
            },
            pid: life.thread.pid,
            cobalt: life.thread.class == Class::Cobalt,
            until: due.at,
            own_handler: stage.firing.map(|firing| firing.at),
            waker: Some((waker, self.index)),
        });
        match (entry, stage.firing) {
            (Some(entry), _) => account.charge(scene, entry, Leg::Overdue),
            (None, Some(firing)) => account.charge(scene, firing.at, Leg::Unrecorded),
            (None, None) => {}
        }
        account.charge(scene, self.at, Leg::Released);
        life.cpu.get_or_insert(self.index);
        if !self.shared.released.contains(&(slot as u32)) {
            let _ = self.shared.released.push(slot as u32);
        }
    }

    /// The scheduler switches to a thread that was released.
    pub fn arrive(&mut self, slot: usize) {
        let seen = self.shared.seen;
        let scene = Scene::new(self.cpus, self.index, self.shared);
        let life = &mut self.threads.slots[slot];
        let Some(account) = &mut life.account else { return };
        if account.wakeup.due_ns < scene.cpus[scene.index].whole_from as u64 {
            self.drop_wakeup(slot);
            return self.abandon_cycle(slot, true);
        }
        account.charge(scene, self.at, Leg::Arriving);
        (account.waker, account.wakeup.cpu) = (None, self.index as u32);
        life.switched_at = Some(self.at);
        life.cycles.switched_to();
        if !account.cobalt || (seen.wakeup_without_sysexit && !seen.sysexit) {
            self.end_at_switch(slot);
        }
    }

    pub fn sysexit(&mut self) {
        self.shared.seen.sysexit = true;
        let Some(slot) = self.threads.find(self.pid) else { return };
        let scene = Scene::new(self.cpus, self.index, self.shared);
        let life = &mut self.threads.slots[slot];
        life.lock = None;
        life.stays.left_core_call();
        if let Some(account) = life.account.as_mut().filter(|_| life.switched_at.take().is_some()) {
            account.charge(scene, self.at, Leg::Released);
            account.wakeup.to_sysexit = true;
            life.irq_ns_then = scene.cpus[scene.index].usage.irq_ns;
            self.end_wakeup(slot, self.at);
        }
        self.goes_on(slot);
    }

    /// No exit from a system call is coming: a wake-up that waited for one ends at its switch.
    #[inline]
    pub fn end_at_switch(&mut self, slot: usize) {
        if let Some(at) = self.life(slot).switched_at.take() {
            self.shared.seen.wakeup_without_sysexit |=
                self.threads.slots[slot].thread.class == Class::Cobalt;
            self.end_wakeup(slot, at);
        }
    }

    /// Reports a wake-up that another thread still keeps from running: it may never end.
    pub fn report_starved(&mut self, slot: usize) {
        let life = &mut self.threads.slots[slot];
        let (Some(account), Some(index), None) = (&mut life.account, life.cpu, life.switched_at)
        else {
            return;
        };
        // The CPUs' recordings do not all end at the same instant.
        let last = self.cpus[index].last_event.unwrap_or(self.at);
        let until = if self.at - last > RAGGED_END_NS { self.at } else { last };
        account.charge(Scene::new(self.cpus, index, self.shared), until, Leg::Released);
        let (longest, until) = (account.wakeup.longest(), account.until);
        let threshold_ns = self.shared.rules.threshold_ns(&life.thread.name);
        if life.cpu_is_sure && longest.cause == Cause::Preempted && longest.ns as u64 > threshold_ns
        {
            (account.wakeup.starved, account.wakeup.cpu) = (true, index as u32);
            self.end_wakeup(slot, until);
            self.abandon_cycle(slot, true);
        }
    }

    pub fn drop_wakeup(&mut self, slot: usize) {
        let life = self.life(slot);
        life.switched_at = None;
        life.thread.unmeasured += u64::from(life.account.take().is_some());
    }

    fn end_wakeup(&mut self, slot: usize, ran: Ns) {
        let account = &mut self.life(slot).account;
        let Some(Account { wakeup: open, .. }) = account else { return };
        // Only the segments in use are copied: a move would take the room for all, twice.
        let mut finding = Finding::Wakeup(Wakeup { segments: heapless::Vec::new(), ..*open });
        let Finding::Wakeup(wakeup) = &mut finding else { return };
        let _ = wakeup.segments.extend_from_slice(&open.segments);
        *account = None;
        wakeup.latency_ns = ran - wakeup.due_ns as Ns;
        if wakeup.latency_ns <= 0 {
            let early =
                Segment { cause: Cause::Core, culprit: Culprit::Nobody, ns: wakeup.latency_ns };
            wakeup.segments = heapless::Vec::from_array([early]);
        }
        for segment in &mut wakeup.segments {
            self.name(&mut segment.culprit);
        }
        let threshold_ns = self.shared.rules.threshold_ns(&self.threads.slots[slot].thread.name);
        wakeup.late = u64::try_from(wakeup.latency_ns).is_ok_and(|ns| ns > threshold_ns);
        if wakeup.latency_ns >= STALL_NS {
            wakeup.stall.all_silent_ns = self.all_silent(wakeup, ran) as u64;
        }
        self.life(slot).cycles.ran(wakeup);
        self.report(slot, &finding);
    }

    /// The longest silence of all CPUs in a wake-up, if it means something. An idle CPU is silent
    /// anyway, so a task is suspect unless a busy CPU stopped and went on along with its own.
    fn all_silent(&self, wakeup: &Wakeup, ran: Ns) -> Ns {
        let due = wakeup.due_ns as Ns;
        let within =
            self.shared.silences.iter().map(|&(from, to)| (to.min(ran) - from.max(due), to));
        let Some((ns, end)) = within.max().filter(|&(ns, _)| ns >= STALL_NS) else { return 0 };
        let cpus = self.cpus.iter().enumerate().filter(|&(index, _)| index != wakeup.cpu as usize);
        let mut heard = cpus.filter_map(|(_, cpu)| Some((cpu.last_event?, cpu)));
        let latest = heard.clone().next();
        let was_stopped = |(last, cpu): (Ns, &Cpu)| {
            let is_busy = |piece: Piece<'_>| piece.mark.task.pid().is_some_and(|pid| pid != 0);
            last >= end && cpu.history.between(end - ns, end).any(is_busy)
        };
        let telling = match wakeup.longest() {
            Segment { cause: Cause::IrqLate, culprit: Culprit::Task { .. }, ns: late_ns } => {
                late_ns - ns < STALL_NS && heard.any(was_stopped)
            }
            Segment { cause: Cause::IrqLate, .. } => latest.is_some(),
            Segment { cause: Cause::Unknown, .. } => {
                latest.is_some() && wakeup.stall.unexplained_ns > 0
            }
            _ => false,
        };
        let whole = self.cpus.iter().all(|cpu| cpu.whole_from <= due);
        if telling && whole && 2 * ns >= wakeup.longest().ns { ns } else { 0 }
    }
}
