//! The trouble of the tasks that the default view leaves out.

use dovetrace_shared::track::findings::{Class, Finding, Thread};

use super::thread_name;
use crate::stream::Catalog;
use crate::text::signed_duration;

/// How many late tasks are remembered.
const MAX_TASKS: usize = 64;

/// The worst late wake-up of each in-band task that had one, for up to [`MAX_TASKS`] tasks.
#[derive(Debug, Default)]
pub struct LateTasks {
    worst: Vec<(Thread, i64)>,
    pub has_an_ordinary_task: bool,
}

impl LateTasks {
    pub fn add(&mut self, thread: &Thread, finding: &Finding) {
        let Finding::Wakeup(wakeup) = finding else { return };
        if !wakeup.late || thread.class.is_out_of_band() {
            return;
        }
        self.has_an_ordinary_task |= thread.class == Class::Ordinary;
        let is_it = |it: &Thread| (it.pid, it.class) == (thread.pid, thread.class);
        match self.worst.iter().position(|(known, _)| is_it(known)) {
            Some(place) => self.worst[place].1 = self.worst[place].1.max(wakeup.latency_ns),
            None if self.worst.len() < MAX_TASKS => self.worst.push((*thread, wakeup.latency_ns)),
            None => {}
        }
    }

    /// The sentence on those whose pids are not `shown`.
    pub fn remark(&self, is_shown: impl Fn(i32) -> bool, catalog: &Catalog) -> Option<String> {
        let hidden = self.worst.iter().filter(|(thread, _)| !is_shown(thread.pid));
        let (thread, ns) = hidden.max_by_key(|(thread, ns)| (thread.class, *ns))?;
        Some(format!(
            "{} that is not shown had trouble: {} was {} late. `--thread '*'` shows every task.",
            if thread.class == Class::Ordinary {
                "An ordinary task"
            } else {
                "A Linux real-time thread"
            },
            thread_name(thread.pid, &thread.name, catalog),
            signed_duration(*ns),
        ))
    }
}
