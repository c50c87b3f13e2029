//! Whether a loop has stopped, and whether that was for good.

use super::Ns;
use super::findings::{Cause, Killer, Stop, StopKind};

/// A loop that is stuck inside a cycle for this many periods has stopped.
pub const STUCK_PERIODS: Ns = 16;
/// One that is in its usual wait, or in-band, may only be shutting down. It has stopped after this
/// many periods.
pub const IDLE_PERIODS: Ns = 128;

#[derive(Clone, Copy, Debug, Default)]
pub struct Standstill {
    stop: Option<Stop>,
    /// Whether a signal has come since the stop, and what is about to kill the thread.
    is_signalled: bool,
    killed: Option<(u64, Killer)>,
    /// Since when a loop has had no real-time priority, and for how many cycles.
    demoted: Option<(Ns, Ns)>,
}

impl Standstill {
    /// The stop, with its length up to `at`.
    #[inline(never)]
    pub fn stop(&self, at: Ns) -> Option<Stop> {
        self.stop.map(|stop| Stop { for_ns: (at as u64).saturating_sub(stop.at_ns), ..stop })
    }

    pub fn has_stopped(&self) -> bool {
        self.stop.is_some_and(|stop| stop.kind != StopKind::Demoted)
    }

    pub fn stops(&mut self, stop: Stop) {
        (self.stop, self.is_signalled) = (Some(stop), false);
    }

    pub fn takes_signal(&mut self) {
        self.is_signalled = true;
    }

    pub fn note_killer(&mut self, at: Ns, killer: Killer) {
        self.killed.get_or_insert((at as u64, killer));
    }

    pub fn is_killed(&self) -> bool {
        self.killed.is_some()
    }

    /// The thread is back at the wait that paces it, so any stop was an overrun.
    pub fn came_back(&mut self) {
        // A thread can survive the watchdog's signal, by a handler.
        self.killed.take_if(|(_, killer)| *killer == Killer::Watchdog);
        self.stop.take_if(|stop| stop.kind != StopKind::Demoted);
    }

    /// The loop begins a cycle. Returns a new stop if it has now run many cycles without the
    /// real-time priority that it had.
    pub fn goes_round(&mut self, at: Ns, cpu: u32, is_demoted: bool) -> Option<Stop> {
        self.came_back();
        self.stop.take_if(|_| !is_demoted);
        let (since, cycles) = self.demoted.unwrap_or((at, 0));
        self.demoted = is_demoted.then_some((since, cycles + 1));
        if !is_demoted || cycles < STUCK_PERIODS || self.stop.is_some() {
            return None;
        }
        self.stops(Stop { kind: StopKind::Demoted, cpu, at_ns: since as u64, ..Stop::default() });
        self.stop(at)
    }

    /// The thread exits. If it ended by itself, however slowly, its stop is withdrawn, unless that
    /// was on a lock or a demotion. If a signal ended it, the stop stands. Where signals are not
    /// recorded, the caller says whether it `may_be_signalled`. Returns a new stop if it was killed
    /// while running normally.
    pub fn exit(&mut self, at: Ns, cpu: u32, may_be_signalled: bool) -> Option<Stop> {
        let is_forced = self.is_signalled || self.killed.is_some() || may_be_signalled;
        let is_sure = |stop: &Stop| stop.cause == Cause::Lock || stop.kind == StopKind::Demoted;
        self.stop.take_if(|stop| !is_forced && !is_sure(stop));
        let (at_ns, _) = self.killed?;
        let is_new = self.stop.is_none();
        let stop = Stop { kind: StopKind::Killed, cpu, at_ns, ..Stop::default() };
        self.stop.get_or_insert(stop).killed = self.killed;
        self.stop(at).filter(|_| is_new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocked() -> Standstill {
        let mut standstill = Standstill::default();
        standstill.stops(Stop { at_ns: 100, cause: Cause::Waiting, ..Stop::default() });
        standstill
    }

    #[test]
    fn a_stop_is_for_good_only_if_the_loop_neither_goes_on_nor_ends_by_itself() {
        let (mut resumed, mut ended, mut terminated) = (blocked(), blocked(), blocked());
        resumed.goes_round(900, 0, false);
        ended.exit(900, 0, false);
        terminated.takes_signal();
        terminated.exit(900, 0, false);
        let lengths = [resumed, ended, terminated].map(|it| it.stop(900).map(|stop| stop.for_ns));
        assert_eq!(lengths, [None, None, Some(800)]);
    }

    #[test]
    fn a_thread_that_survives_the_watchdog_was_not_killed() {
        let mut standstill = Standstill::default();
        standstill.note_killer(50, Killer::Watchdog);
        let mut survivor = standstill;
        survivor.goes_round(60, 0, false);
        assert_eq!(survivor.exit(70, 0, false), None);
        assert_eq!(standstill.exit(70, 0, false).map(|stop| stop.kind), Some(StopKind::Killed));
    }

    #[test]
    fn a_loop_that_goes_on_without_its_priority_has_stopped_being_real_time() {
        let mut standstill = Standstill::default();
        let news: Vec<_> = (0..40).filter_map(|at| standstill.goes_round(at, 0, at >= 5)).collect();
        assert_eq!(
            news.iter().map(|it| (it.kind, it.at_ns)).collect::<Vec<_>>(),
            [(StopKind::Demoted, 5)]
        );
    }
}
