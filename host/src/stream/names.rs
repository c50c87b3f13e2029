//! The names of tasks and interrupts.

use rustc_hash::FxHashMap;

/// The best name known so far for each task and interrupt.
#[derive(Clone, Debug, Default)]
pub struct Names {
    tasks: FxHashMap<i32, String>,
    irqs: FxHashMap<i32, String>,
}

impl Names {
    /// A task's name.
    pub fn task(&self, pid: i32) -> Option<&str> {
        self.tasks.get(&pid).map(String::as_str)
    }

    /// An interrupt's name.
    pub fn irq(&self, number: i32) -> Option<&str> {
        self.irqs.get(&number).map(String::as_str)
    }

    /// Notes a task's name from outside the events, such as `saved_cmdlines`.
    pub fn suggest_task(&mut self, pid: i32, name: &str) {
        self.tasks.entry(pid).or_insert_with(|| name.into());
    }

    /// Notes an interrupt's name from outside the events, such as `/proc/interrupts`.
    pub fn suggest_irq(&mut self, number: i32, name: &str) {
        self.irqs.entry(number).or_insert_with(|| name.into());
    }
}
