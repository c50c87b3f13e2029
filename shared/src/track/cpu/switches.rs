//! A CPU's task changes.

use super::{Cpu, Handling};
use crate::track::Ns;
use crate::track::history::{Choice, Work};
use crate::track::signal::{Duty, Peer, Stage};
use crate::track::who::Task;

impl Cpu {
    /// The CPU enters an idle state, or leaves it. The state is remembered after that, as the
    /// interrupt that ended it is traced later.
    pub fn idle(&mut self, state: Option<u8>, at: Ns) {
        let idle = Task::idle(state);
        self.left_idle = state.is_none().then_some(at);
        if state.is_some() && self.task() != idle {
            (self.in_band_task, self.thread) = (idle, None);
            self.begin_stint(at);
        }
    }

    /// The core switches from `prev` to `next`, where `None` is the in-band stage. `prev` has held
    /// the core's lock since `locked_at`, if that was long enough to matter.
    pub fn switch_out_of_band(
        &mut self,
        at: Ns,
        prev: Option<Task>,
        next: Option<Task>,
        locked_at: Option<Ns>,
    ) {
        self.leave_pipeline(at);
        if let Some(prev) = prev.filter(|&prev| self.thread != Some(prev)) {
            self.history.identify(prev);
            if self.in_band_task == prev {
                self.in_band_task = Task::UNKNOWN;
            }
        }
        if let Some(from) = locked_at.filter(|&from| from >= self.history.current().from) {
            self.history.split(from, Work::Locked);
        }
        self.thread = next;
        self.begin_stint(at);
        self.history.current_mut().choice = Some(Choice::Picked(Stage::OutOfBand));
    }

    /// The in-band scheduler goes from `prev` to `next`. Gives how long `prev` has run in-band.
    #[inline(always)]
    pub fn switch_in_band(&mut self, at: Ns, prev: &Peer<'_>, next: &Peer<'_>) -> u64 {
        self.leave_pipeline(at);
        let is_known = self.in_band_task.pid() == Some(prev.pid);
        if !(is_known && self.in_band_task.has_rank()) {
            let task = Task::in_band(prev.pid, prev.name, Some(prev.priority));
            if is_known {
                self.history.identify(task);
            } else {
                self.history.current_mut().task = task;
            }
        }
        (self.thread, self.runs_timers) = (None, next.duty == Duty::Timers);
        self.in_band_task = Task::in_band(next.pid, next.name, Some(next.priority));
        (self.in_band, self.softirq) = (Handling::default(), None);
        self.begin_stint(at);
        self.history.current_mut().choice = Some(Choice::Picked(Stage::InBand));
        let in_band_ns = self.times.in_band_ns();
        in_band_ns - core::mem::replace(&mut self.in_band_at_switch, in_band_ns)
    }

    /// The in-band task with this pid gets another name, if it is the current one.
    pub fn rename(&mut self, pid: i32, name: &[u8], at: Ns) {
        if self.in_band_task.is_thread(pid) {
            self.in_band_task.rename(name);
            self.begin_stint(at);
        }
    }

    /// The thread with this pid gets another priority, if it is the current one of its stage.
    pub fn reprioritise(&mut self, pid: i32, to: i16, at: Ns) {
        match &mut self.thread {
            Some(thread) if thread.is_thread(pid) => thread.set_priority(to),
            _ if self.in_band_task.is_thread(pid) => self.in_band_task.set_priority(to),
            _ => return,
        }
        self.begin_stint(at);
    }
}
