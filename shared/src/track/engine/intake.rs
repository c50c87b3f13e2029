//! Where events enter the tracker.

use super::dispatch::{Dispatch, stamp};
use crate::track::phases::{Mark, Marked};
use crate::track::signal::{Origin, Signal};

/// An [`Engine`](super::Engine) and its observer, borrowed for events of one CPU.
pub struct Intake<'a>(pub(super) Dispatch<'a>);

impl Intake<'_> {
    /// Whether it can take another event. If not, the engine must give a new one, with larger tables.
    pub fn has_room(&self) -> bool {
        !self.0.has_grown
    }

    /// Says where the next signals come from.
    pub fn set_origin(&mut self, origin: Origin) {
        self.0.origin = origin;
    }

    /// Takes the next event, and what it says.
    #[inline(always)]
    pub fn signal(&mut self, at_ns: u64, signal: &Signal<'_>) {
        self.0.take(stamp(at_ns), signal);
    }

    /// Takes an event that has no signal: it still shows that its CPU was not stalled.
    pub fn other_event(&mut self, at_ns: u64) {
        let Dispatch { globals, cpus, index, .. } = &mut self.0;
        globals.advance(&mut cpus[*index], stamp(at_ns));
    }

    /// Takes a mark of the task with this pid, and passes it on if that is reported.
    pub fn mark(&mut self, pid: i32, at_ns: u64, mark: Mark) {
        let Dispatch { globals, threads, observer, .. } = &mut self.0;
        let Some(slot) = threads.find(pid) else { return };
        let (thread, at_ns) = (&mut threads[slot], stamp(at_ns) as u64);
        let due_ns = thread.cycles.due().map(|due| due as u64);
        let is_warm = at_ns.saturating_sub(thread.info.first_ns) >= globals.rules.warm_up_ns;
        if is_warm && !thread.is_muted {
            let is_first = !core::mem::replace(&mut thread.cycles.has_mark, true);
            observer.mark(&thread.info, &Marked { mark, at_ns, due_ns, is_first });
        }
    }

    /// As [`Engine::assume_own_clock`](super::Engine::assume_own_clock).
    pub fn assume_own_clock(&mut self) {
        self.0.globals.clock.set_core_apart();
    }
}
