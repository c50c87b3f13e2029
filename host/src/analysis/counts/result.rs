//! The counts, as their JSON has them.

use std::collections::{BTreeMap, VecDeque};

use serde::{Serialize, Serializer};

use super::MAX_LISTED_WINDOWS;
use crate::stream::{Facts, Loss, Window};

/// The name of a task that the recording does not name, as the kernel prints it.
pub const UNNAMED: &str = "<...>";
/// The names that recorders run under.
const RECORDERS: [&str; 2] = ["dovetrace-agent", "trace-cmd"];

/// Every CPU's events.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Counts {
    /// The version of this JSON.
    pub schema: u32,
    /// The board, and how it was recorded.
    pub recording: Facts,
    /// How long the recording is, without the pauses at restarts.
    pub duration_ns: u64,
    /// How often the board rebooted or the agent restarted.
    pub restarts: u64,
    /// Events lost on any CPU, or null if their number is unknown.
    pub lost: Option<u64>,
    /// Where they were lost.
    pub loss: Loss,
    /// Set if a watching agent counted the events. Tasks are then counted in windows only.
    pub watch: Option<Windows>,
    /// The CPUs that had or lost events.
    pub cpus: Vec<CpuCounts>,
    /// The others.
    pub silent_cpus: Vec<u32>,
}

impl Counts {
    /// The events of all CPUs.
    pub fn total(&self) -> u64 {
        self.cpus.iter().fold(0, |sum, cpu| sum.saturating_add(cpu.total))
    }

    /// `count` over the recording's length, unless it has none.
    pub fn per_second(&self, count: u64) -> Option<f64> {
        (self.duration_ns > 0).then(|| count as f64 * 1e9 / self.duration_ns as f64)
    }

    /// The same with one CPU alone, or `None` if the board has no such CPU.
    pub fn of_cpu(&self, cpu: u32) -> Option<Self> {
        let silent = || CpuCounts { cpu, lost: Some(0), ..CpuCounts::default() };
        let found = self.cpus.iter().find(|counts| counts.cpu == cpu).cloned();
        let found = found.or(self.silent_cpus.contains(&cpu).then(silent))?;
        Some(Self { cpus: vec![found], silent_cpus: Vec::new(), ..self.clone() })
    }
}

/// The parts of a watch-mode capture that have events.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Windows {
    /// How many there are.
    pub count: u64,
    /// How many were kept for each reason.
    pub reasons: BTreeMap<String, u64>,
    /// Their lengths together.
    pub covered_ns: u64,
    /// How many more the link had no room for.
    #[serde(rename = "dropped_windows")]
    pub dropped: u64,
    /// The last thousand to arrive, in the order of time.
    #[serde(rename = "windows")]
    pub listed: VecDeque<Window>,
}

impl Windows {
    pub(super) fn add(&mut self, window: &Window) {
        let length_ns = window.to_ns.saturating_sub(window.from_ns);
        self.count += 1;
        self.covered_ns = self.covered_ns.saturating_add(length_ns);
        *self.reasons.entry(window.why.clone()).or_default() += 1;
        if self.listed.len() == MAX_LISTED_WINDOWS {
            self.listed.pop_front();
        }
        self.listed.push_back(window.clone());
    }

    /// Recomputes the wall-clock time of the `last` windows to arrive, from the latest setting of
    /// the board's clock.
    pub(super) fn redate(&mut self, last: usize, facts: &Facts) {
        self.listed.iter_mut().rev().take(last).for_each(|window| window.redate(facts));
    }

    pub(super) fn in_order(self, dropped: u64) -> Self {
        let mut windows = Self { dropped, ..self };
        windows.listed.make_contiguous().sort_by_key(|window| (window.wall_clock_ns, window.at_ns));
        windows
    }
}

/// One CPU's events.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CpuCounts {
    /// The CPU.
    pub cpu: u32,
    /// How many it recorded.
    pub total: u64,
    /// How many more were lost, or null if their number is unknown.
    pub lost: Option<u64>,
    /// Where they were lost.
    pub loss: Loss,
    /// How often an out-of-band thread relaxed, for whatever reason.
    pub mode_switches: u64,
    /// By kind, the most frequent first.
    #[serde(serialize_with = "by_name")]
    pub events: Vec<EventCount>,
    /// By the task that was current, the most frequent first.
    pub tasks: Vec<TaskCount>,
}

impl CpuCounts {
    /// The events whose task is known by pid: all, but for a watch-mode capture.
    pub(crate) fn with_task(&self) -> u64 {
        self.tasks.iter().map(|task| task.count).sum()
    }

    /// The events of the recorder's own processes.
    pub(crate) fn of_recorder(&self) -> u64 {
        self.of_tasks(&RECORDERS)
    }

    /// The events of tasks that the recording does not name.
    pub(crate) fn of_unnamed(&self) -> u64 {
        self.of_tasks(&[UNNAMED])
    }

    fn of_tasks(&self, names: &[&str]) -> u64 {
        self.tasks.iter().filter(|task| names.contains(&&*task.name)).map(|task| task.count).sum()
    }
}

/// One kind of event on one CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventCount {
    /// Its name.
    pub name: String,
    /// How many there were.
    pub count: u64,
}

/// One task on one CPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TaskCount {
    /// Its last name.
    pub name: String,
    /// Its thread id.
    pub pid: i32,
    /// The events recorded while it was current.
    pub count: u64,
    /// How many of them began a mode switch.
    pub mode_switches: u64,
}

fn by_name<S: Serializer>(events: &[EventCount], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(events.iter().map(|event| (&event.name, event.count)))
}
