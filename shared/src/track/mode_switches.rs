//! An out-of-band thread's stays in-band, and which of them are its own fault.

use super::Ns;
use super::findings::{ModeSwitch, Phase, Reason};

/// One thread's mode switches. Each is held back until it is known whether it belongs to the
/// thread's start, its work or its exit.
#[derive(Clone, Debug, Default)]
pub struct ModeSwitches {
    /// Whether it was created during the recording, and has not finished a cycle.
    is_starting: bool,
    /// Oldest first. Later events may still change their phases.
    held: heapless::Vec<ModeSwitch, 4>,
    /// When it went in-band, while it is there.
    left_at: Option<Ns>,
    /// The fault that it has just taken.
    fault: Option<(u64, u32)>,
    /// Whether the entry of the system call that caused the switch is still to come, and when the
    /// thread last got a CPU in-band.
    awaits_syscall: bool,
    ran_at: Option<Ns>,
    is_compat: bool,
}

impl ModeSwitches {
    pub fn created(&mut self) {
        self.is_starting = true;
    }

    pub fn called_core(&mut self, is_compat: bool) {
        self.is_compat = is_compat;
    }

    /// A call of the core's own has returned, so the next in-band call is not the cause.
    pub fn left_core_call(&mut self) {
        self.awaits_syscall = false;
    }

    pub fn fault(&mut self, address: u64, trap: u32) {
        self.fault = Some((address, trap));
    }

    /// The thread goes in-band. `at_work` says that it has run for too long to be starting, even if
    /// it has finished no cycle. Returns the oldest held switch, if the list was full.
    pub fn leave(&mut self, cpu: u32, at: Ns, reason: Reason, at_work: bool) -> Option<ModeSwitch> {
        let oldest = self.held.is_full().then(|| self.held.remove(0));
        let phase = if self.is_starting && !at_work { Phase::Start } else { Phase::Running };
        let fault = self.fault.take().filter(|_| reason == Reason::Fault);
        let at_ns = at as u64;
        let _ =
            self.held.push(ModeSwitch { cpu, at_ns, reason, phase, fault, ..Default::default() });
        (self.left_at, self.awaits_syscall, self.ran_at) =
            (Some(at), reason == Reason::Syscall, None);
        oldest
    }

    /// The thread was not real-time as it left.
    pub fn left_as_weak(&mut self) {
        self.current().into_iter().for_each(|switch| switch.phase = Phase::Weak);
    }

    pub fn runs_in_band(&mut self, at: Ns) {
        self.ran_at = Some(at);
    }

    /// Takes an in-band system call. It caused the switch only if it begins within `promptly` of
    /// the thread's getting a CPU.
    pub fn syscall(&mut self, number: u32, at: Ns, promptly: Ns) {
        let (at_once, is_compat) =
            (self.ran_at.is_none_or(|ran| at - ran < promptly), self.is_compat);
        if core::mem::take(&mut self.awaits_syscall)
            && let Some(switch) = self.current().filter(|_| at_once)
        {
            (switch.syscall, switch.is_compat) = (Some(number), is_compat);
        }
    }

    pub fn user_stack(&mut self, stack: [u64; 4]) {
        if let Some(switch) = self.current().filter(|switch| switch.user_stack[0] == 0) {
            switch.user_stack = stack;
        }
    }

    pub fn stack_copy(&mut self, id: u64) {
        if let Some(switch) = self.current().filter(|switch| switch.stack_copy == 0) {
            switch.stack_copy = id;
        }
    }

    /// When it went in-band, while it is there.
    pub fn left_at(&self) -> Option<Ns> {
        self.left_at
    }

    /// It is out-of-band again. Gives how long it was away.
    pub fn come_back(&mut self, at: Ns) -> Option<Ns> {
        if let Some(switch) = self.current() {
            switch.in_band_ns = Some(at as u64 - switch.at_ns);
        }
        self.left_at.take().map(|from| at - from)
    }

    /// Whether the held switches can be reported when the thread next waits out-of-band. That wait
    /// rules out its exit, so only its start is in question.
    pub fn are_settled(&self) -> bool {
        !self.is_starting
    }

    /// The wait that paces the loop has only now been found, so the switches so far were start-up.
    pub fn found_pace(&mut self) {
        if self.is_starting {
            self.rephase(|switch| switch.phase == Phase::Running, Phase::Start);
        }
    }

    /// It has finished a cycle that was due at `due`.
    pub fn finished_cycle(&mut self, due: Ns) {
        self.is_starting = false;
        self.rephase(|it| it.phase == Phase::Start && it.at_ns >= due as u64, Phase::Running);
    }

    /// The thread exits. If it `is_paced`, all switches since its last wait belong to the exit.
    /// Otherwise only the last one does.
    pub fn exit(&mut self, is_paced: bool, is_killed: bool) {
        let last = self.current().map(|switch| switch.at_ns);
        if is_killed {
            return self.rephase(|switch| Some(switch.at_ns) == last, Phase::Fatal);
        }
        // An exit takes no fault, but a fault can lead to one.
        let is_exit = |it: &ModeSwitch| {
            it.phase == Phase::Running
                && it.reason != Reason::Fault
                && (is_paced || Some(it.at_ns) == last)
        };
        self.rephase(is_exit, Phase::Exit);
    }

    /// Removes and returns the oldest switch, if it came before `before`.
    pub fn take(&mut self, before: Ns) -> Option<ModeSwitch> {
        self.held.first().filter(|switch| (switch.at_ns as Ns) < before)?;
        Some(self.held.remove(0))
    }

    fn rephase(&mut self, applies: impl Fn(&ModeSwitch) -> bool, phase: Phase) {
        self.held.iter_mut().filter(|it| applies(it)).for_each(|switch| switch.phase = phase);
    }

    #[inline(never)]
    fn current(&mut self) -> Option<&mut ModeSwitch> {
        let at = self.left_at?;
        self.held.last_mut().filter(|switch| switch.at_ns == at as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phases(switches: &mut ModeSwitches) -> Vec<Phase> {
        core::iter::from_fn(|| switches.take(Ns::MAX)).map(|switch| switch.phase).collect()
    }

    fn round_trip(switches: &mut ModeSwitches, at: Ns) {
        switches.leave(0, at, Reason::Syscall, false);
        assert_eq!(switches.come_back(at + 5), Some(5));
    }

    #[test]
    fn the_start_lasts_until_the_first_cycle_and_the_exit_from_the_last_wait() {
        let mut switches = ModeSwitches::default();
        switches.created();
        [10, 110].into_iter().for_each(|at| round_trip(&mut switches, at));
        switches.finished_cycle(100);
        assert_eq!(phases(&mut switches), [Phase::Start, Phase::Running]);
        round_trip(&mut switches, 200);
        switches.leave(0, 300, Reason::Syscall, false);
        switches.exit(true, false);
        assert_eq!(phases(&mut switches), [Phase::Exit; 2]);
    }

    #[test]
    fn the_switch_that_a_thread_is_killed_after_is_never_harmless() {
        let mut switches = ModeSwitches::default();
        switches.created();
        switches.leave(0, 10, Reason::Undefined, false);
        switches.left_as_weak();
        switches.exit(false, true);
        assert_eq!(phases(&mut switches), [Phase::Fatal]);
    }
}
