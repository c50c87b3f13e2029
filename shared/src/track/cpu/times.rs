//! Sums up where one CPU's time went.

use crate::track::who::{Kind, Task};
use crate::track::{CpuUsage, Ns};

#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// The time up to `since`: by the kind of task, and in interrupts.
    task_ns: [u64; 4],
    irq_ns: u64,
    since: Ns,
    /// What it has done since then.
    task: Kind,
    is_in_irq: bool,
}

impl Times {
    /// The CPU's first event.
    pub fn begin(&mut self, at: Ns) {
        self.since = at;
    }

    /// From `at` on, `task` has the CPU, with an interrupt on top of it or not.
    pub fn change(&mut self, at: Ns, task: &Task, is_in_irq: bool) {
        self.count_until(at);
        (self.task, self.is_in_irq) = (task.kind(), is_in_irq);
    }

    fn count_until(&mut self, at: Ns) {
        if at > self.since {
            let ns = (at - core::mem::replace(&mut self.since, at)) as u64;
            self.task_ns[self.task as usize] += ns;
            if self.is_in_irq {
                self.irq_ns += ns;
            }
        }
    }

    /// The time of in-band tasks up to the last change.
    pub fn in_band_ns(&self) -> u64 {
        self.task_ns[Kind::InBand as usize]
    }

    pub fn usage_until(mut self, cpu: u32, at: Ns) -> CpuUsage {
        self.count_until(at);
        let [unknown_ns, idle_ns, in_band_ns, out_of_band_ns] = self.task_ns;
        CpuUsage { cpu, out_of_band_ns, in_band_ns, idle_ns, unknown_ns, irq_ns: self.irq_ns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_goes_to_the_kind_of_task_and_an_interrupts_counts_with_its_task() {
        let (mut times, thread) = (Times::default(), Task::out_of_band(7, 1));
        times.begin(100);
        times.change(101, &Task::idle(None), false);
        times.change(111, &Task::idle(None), true);
        times.change(131, &thread, false);
        times.change(431, &Task::in_band(8, b"", None), false);
        let (unknown_ns, idle_ns, out_of_band_ns, in_band_ns, irq_ns) = (1, 30, 300, 4000, 20);
        let usage = CpuUsage { cpu: 3, out_of_band_ns, in_band_ns, idle_ns, unknown_ns, irq_ns };
        assert_eq!((times.usage_until(3, 4431), times.in_band_ns()), (usage, 0));
    }
}
