//! Divides one CPU's time into spans.

use crate::track::who::Task;
use crate::track::{Activity, Ns, Span};

#[derive(Clone, Debug, Default)]
pub struct Spans {
    cpu: u32,
    /// When the current span began, its task, and the interrupt on top of that.
    current: (Ns, Activity, Option<i32>),
    /// The spans that one event has ended.
    ended: heapless::Deque<Span, 4>,
}

impl Spans {
    pub fn new(cpu: u32) -> Self {
        Self { cpu, ..Self::default() }
    }

    /// The CPU's first event.
    pub fn begin(&mut self, at: Ns) {
        self.current.0 = at;
    }

    /// From `at` on, `task` has the CPU, with `irq` on top of it.
    pub fn change(&mut self, at: Ns, task: &Task, irq: Option<i32>) {
        let task = task.activity();
        if (task, irq) != (self.current.1, self.current.2) {
            self.end(at);
            (self.current.1, self.current.2) = (task, irq);
        }
    }

    /// Ends the current span at `at`. One like it follows.
    pub fn end(&mut self, at: Ns) {
        let (from, task, irq) = self.current;
        if at > from {
            let (from_ns, to_ns, activity) =
                (from as u64, at as u64, irq.map_or(task, Activity::Irq));
            let _ = self.ended.push_back(Span { cpu: self.cpu, from_ns, to_ns, task, activity });
            self.current.0 = at;
        }
    }

    pub fn take_ended(&mut self) -> Option<Span> {
        self.ended.pop_front()
    }
}
