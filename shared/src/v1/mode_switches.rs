//! A Cobalt thread's stays in-band.

use super::account::STALL_NS;
use super::step::Step;
use super::threads::State;
use super::{COMPAT_SYSCALL, Class, Finding, ModeSwitch, Ns, Phase, Reason};

/// A thread's start and its exit each take less than this.
const PASSAGE_NS: Ns = 1_000_000_000;

/// A thread's mode switches that are not yet reported.
#[derive(Clone, Debug, Default)]
pub struct Stays {
    /// When it was created, until its first wait.
    born: Option<Ns>,
    /// When it relaxed, while it is in-band.
    relaxed_at: Option<Ns>,
    /// The switches since its last wait, the latest last. If it exits before it waits again, they
    /// were part of its exit.
    held: heapless::Vec<ModeSwitch, 3>,
    /// Its latest fault out-of-band: when, where and which.
    fault: Option<(Ns, u64, u32)>,
    /// Whether the Linux system call that it relaxed for is yet to show, and when it last got a CPU.
    awaits_syscall: bool,
    ran_at: Option<Ns>,
    /// Whether it is a 32-bit program's thread on a 64-bit kernel.
    pub compat: bool,
}

impl Stays {
    #[inline]
    pub fn runs_in_band(&mut self, at: Ns) {
        self.ran_at = Some(at);
    }

    /// It relaxed for a call of Cobalt's own, so the next Linux call is not the cause.
    pub fn left_core_call(&mut self) {
        self.awaits_syscall = false;
    }

    fn current(&mut self) -> Option<&mut ModeSwitch> {
        let at = self.relaxed_at?;
        self.held.last_mut().filter(|switch| switch.at_ns == at as u64)
    }
}

impl Step<'_> {
    pub fn map(&mut self, pid: i32) {
        if self.threads.find(pid).is_some_and(|slot| self.life(slot).thread.class == Class::Cobalt)
        {
            self.exit(pid);
        }
        self.started(pid);
    }

    pub fn started(&mut self, pid: i32) {
        let Some(slot) = self.thread(pid, Class::Cobalt) else { return };
        let (at, life) = (self.at, self.life(slot));
        life.stays.born = Some(at);
        life.enter(State::Away, at);
    }

    pub fn fault(&mut self, address: u64, trap: u32) {
        if let Some(slot) = self.thread(self.pid, Class::Cobalt) {
            self.life(slot).stays.fault = Some((self.at, address, trap));
        }
    }

    pub fn relax(&mut self, reason: Reason) {
        let Some(slot) = self.thread(self.pid, Class::Cobalt) else { return };
        self.goes_on(slot);
        self.charge_interrupts(slot);
        if self.life(slot).stays.held.is_full() {
            let oldest = self.life(slot).stays.held.remove(0);
            self.report_stay(slot, oldest);
        }
        let (at, cpu, stays) = (self.at, self.index as u32, &mut self.life(slot).stays);
        let fault = stays
            .fault
            .take()
            .filter(|&(then, ..)| reason == Reason::Fault && at - then < 5 * STALL_NS);
        let starting = stays.born.is_some_and(|born| at - born < PASSAGE_NS);
        let _ = stays.held.push(ModeSwitch {
            cpu,
            at_ns: at as u64,
            reason,
            phase: if starting { Phase::Start } else { Phase::Running },
            fault: fault.map(|(_, address, trap)| (address, trap)),
            ..ModeSwitch::default()
        });
        (stays.relaxed_at, stays.awaits_syscall, stays.ran_at) =
            (Some(at), reason == Reason::Syscall, None);
    }

    /// The call that it relaxed for begins as soon as Linux runs the thread.
    #[inline]
    pub fn syscall(&mut self, number: u32) {
        let Some(slot) = self.threads.find(self.pid) else { return };
        let (at, stays) = (self.at, &mut self.life(slot).stays);
        let at_once = stays.ran_at.is_none_or(|ran| at - ran < 5 * STALL_NS);
        if core::mem::take(&mut stays.awaits_syscall) && at_once {
            let number = if stays.compat { number | COMPAT_SYSCALL } else { number };
            stays.current().into_iter().for_each(|switch| switch.syscall = Some(number));
        }
    }

    pub fn user_stack(&mut self, stack: [u64; 4]) {
        let current = self.threads.find(self.pid).and_then(|slot| self.life(slot).stays.current());
        if let Some(switch) = current.filter(|switch| switch.user_stack[0] == 0) {
            switch.user_stack = stack;
        }
    }

    pub fn hardened(&mut self) {
        let Some(slot) = self.threads.find(self.pid) else { return };
        let (at, life) = (self.at, self.life(slot));
        if let Some(switch) = life.stays.current() {
            switch.in_band_ns = Some(at as u64 - switch.at_ns);
        }
        if let Some(from) = life.stays.relaxed_at.take() {
            life.cycles.charge_in_band(at - from);
        }
    }

    /// The thread waits out-of-band: its start is over, and it was not exiting.
    #[inline]
    pub fn back_at_work(&mut self, slot: usize) {
        if !self.life(slot).stays.held.is_empty() {
            self.flush_stays(slot, false);
        }
        self.life(slot).stays.born = None;
    }

    /// A thread that stays in-band, or never waits, still gets its switches reported.
    pub fn sweep_stays(&mut self, slot: usize) {
        let at = self.at;
        while self
            .life(slot)
            .stays
            .held
            .first()
            .is_some_and(|switch| at - switch.at_ns as Ns > PASSAGE_NS)
        {
            let oldest = self.life(slot).stays.held.remove(0);
            self.report_stay(slot, oldest);
        }
    }

    pub fn flush_stays(&mut self, slot: usize, exited: bool) {
        let stays = &mut self.life(slot).stays;
        stays.relaxed_at = None;
        for mut switch in core::mem::take(&mut stays.held) {
            if exited && switch.phase == Phase::Running {
                switch.phase = Phase::Exit;
            }
            self.report_stay(slot, switch);
        }
    }

    fn report_stay(&mut self, slot: usize, mut switch: ModeSwitch) {
        let weak = self.life(slot).thread.priority == 0 && switch.reason == Reason::Undefined;
        if weak && switch.phase == Phase::Running {
            switch.phase = Phase::Weak;
        }
        self.report(slot, &Finding::ModeSwitch(switch));
    }
}
