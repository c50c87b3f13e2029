//! The names of tasks and interrupts.

use dovetrace_shared::track::Name;
use rustc_hash::FxHashMap;

/// The most tasks whose names are kept. Past it, those not seen for longest are forgotten.
pub const MAX_TASKS: usize = 65_536;
/// The most interrupts whose names are kept.
pub const MAX_IRQS: usize = 65_536;
/// Linux's soft interrupts, by vector.
pub const SOFTIRQS: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];
/// Linux cuts a task's name to this many bytes.
const COMM_LEN: usize = 15;

/// Whose name for a task an event gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Namer {
    Linux,
    Core,
}

#[derive(Clone, Debug, Default)]
struct Task {
    best: String,
    linux: Name,
    core: Name,
    saved: Option<Box<str>>,
    seen: u64,
}

impl Task {
    /// Prefers the name that changed last, unless that is only the core's name cut to Linux's 15
    /// bytes.
    #[cold]
    fn rename(&mut self, namer: Namer, name: Name) {
        let (text, core) = (name.as_bytes(), self.core.as_bytes());
        let is_better = match namer {
            Namer::Core => true,
            Namer::Linux if self.linux.is_empty() => core.is_empty(),
            Namer::Linux => !is_cut_from(text, core),
        };
        if is_better && !is_cut_from(text, self.best.as_bytes()) {
            self.best = String::from_utf8_lossy(text).into_owned();
        }
        match namer {
            Namer::Linux => self.linux = name,
            Namer::Core => self.core = name,
        }
    }
}

fn is_cut_from(comm: &[u8], whole: &[u8]) -> bool {
    comm.len() == COMM_LEN && whole.starts_with(comm)
}

/// No kernel has a longer name.
fn bounded(name: &str) -> &str {
    &name[..name.floor_char_boundary(2 * Name::MAX_LEN)]
}

/// The best name known so far for each task and interrupt.
#[derive(Clone, Debug, Default)]
pub struct Names {
    tasks: FxHashMap<i32, Task>,
    irqs: FxHashMap<i32, String>,
    sightings: u64,
    forgotten: u64,
}

impl Names {
    /// A task's latest name. Pid 0, which every CPU's idle task has, is `<idle>`.
    pub fn task(&self, pid: i32) -> Option<&str> {
        if pid == 0 { Some("<idle>") } else { self.tasks.get(&pid).map(|task| task.best.as_str()) }
    }

    /// The name that the kernel's text has for a task: the one that it had when the recording
    /// ended, if that is known, but not cut short.
    pub fn saved_task(&self, pid: i32) -> Option<&str> {
        let Some(task) = self.tasks.get(&pid) else { return self.task(pid) };
        let is_whole = |saved: &&str| !is_cut_from(saved.as_bytes(), task.best.as_bytes());
        Some(task.saved.as_deref().filter(is_whole).unwrap_or(&task.best))
    }

    /// Every named task, in no order.
    pub fn tasks(&self) -> impl Iterator<Item = (i32, &str)> {
        self.tasks.iter().map(|(&pid, task)| (pid, task.best.as_str()))
    }

    /// An interrupt's name.
    pub fn irq(&self, number: i32) -> Option<&str> {
        self.irqs.get(&number).map(String::as_str)
    }

    /// Notes a task's name from outside the events. A name from the events is better.
    pub fn suggest_task(&mut self, pid: i32, name: &str) {
        if pid <= 0 || matches!(name, "" | "<...>") {
            return;
        }
        let task = self.sight(pid);
        let is_unnamed = task.linux.is_empty() && task.core.is_empty();
        if is_unnamed && task.best != name && !is_cut_from(name.as_bytes(), task.best.as_bytes()) {
            task.best = bounded(name).into();
        }
    }

    /// Notes the names in the text of a finished recording's `saved_cmdlines`.
    pub fn add_saved_cmdlines(&mut self, text: &str) {
        for (pid, name) in text.lines().filter_map(|line| line.split_once(' ')) {
            self.save_task(pid.parse().unwrap_or(0), name);
        }
    }

    /// Notes the name that the kernel's text has for a task.
    pub fn save_task(&mut self, pid: i32, name: &str) {
        self.suggest_task(pid, name);
        let task = self.tasks.get_mut(&pid).filter(|_| !matches!(name, "" | "<...>"));
        if let Some(task) = task.filter(|task| task.saved.as_deref() != Some(name)) {
            task.saved = Some(bounded(name).into());
        }
    }

    /// Notes an interrupt's name. The first stays: a shared line has one for each handler.
    pub fn suggest_irq(&mut self, number: i32, name: &str) {
        if self.irqs.len() < MAX_IRQS && !name.is_empty() {
            self.irqs.entry(number).or_insert_with(|| bounded(name).into());
        }
    }

    /// Notes a name that an event gives, which a NUL ends. `ROOT/n` has pid 0 or none, so it names
    /// no task.
    #[inline]
    pub(super) fn learn_task(&mut self, pid: i32, namer: Namer, name: &[u8]) {
        if pid <= 0 || matches!(name, [] | [0, ..]) {
            return;
        }
        let task = self.sight(pid);
        let known = if namer == Namer::Linux { &task.linux } else { &task.core };
        if known.is_padded_as(name) {
            return;
        }
        let name = Name::new(name);
        if *known != name && !(namer == Namer::Core && name.as_bytes().starts_with(b"ROOT/")) {
            task.rename(namer, name);
        }
    }

    /// Notes that `pid` is a new task, whatever had that pid before.
    pub(super) fn renew_task(&mut self, pid: i32) {
        if let Some(task) = self.tasks.get_mut(&pid) {
            (task.linux, task.core) = Default::default();
        }
    }

    /// Notes that every pid may now be another task's.
    pub(super) fn renew_all(&mut self) {
        self.tasks.values_mut().for_each(|task| (task.linux, task.core) = Default::default());
    }

    /// How many tasks' names there was no room for.
    pub(super) fn forgotten(&self) -> u64 {
        self.forgotten
    }

    #[inline]
    fn sight(&mut self, pid: i32) -> &mut Task {
        if self.tasks.len() >= MAX_TASKS && !self.tasks.contains_key(&pid) {
            self.forget_older_half();
        }
        self.sightings += 1;
        let task = self.tasks.entry(pid).or_default();
        task.seen = self.sightings;
        task
    }

    #[cold]
    fn forget_older_half(&mut self) {
        let mut ages: Vec<_> = self.tasks.values().map(|task| task.seen).collect();
        let middle = *ages.select_nth_unstable(MAX_TASKS / 2).1;
        self.tasks.retain(|_, task| task.seen >= middle);
        self.forgotten += (ages.len() - self.tasks.len()) as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::Namer::{Core, Linux};
    use super::*;

    fn named(sightings: &[(Namer, &str)]) -> String {
        let mut names = Names::default();
        names.suggest_task(7, "saved");
        sightings.iter().for_each(|(namer, name)| names.learn_task(7, *namer, name.as_bytes()));
        names.task(7).unwrap().into()
    }

    #[test]
    fn the_best_name_is_the_latest_whole_one() {
        let (whole, cut) = ("axis-controller-left", "axis-controller");
        assert_eq!(named(&[(Linux, "app"), (Core, whole), (Linux, cut)]), whole);
        assert_eq!(named(&[(Core, "servo"), (Linux, "app"), (Linux, "app")]), "servo");
        assert_eq!(named(&[(Linux, "app"), (Core, "app"), (Linux, "servo")]), "servo");
        assert_eq!(named(&[(Core, "ROOT/1")]), "saved");
    }

    #[test]
    fn a_busy_task_keeps_its_name_among_any_number_of_others() {
        let mut names = Names::default();
        for pid in 2..3 * MAX_TASKS as i32 {
            names.learn_task(1, Core, b"servo");
            names.learn_task(pid, Linux, b"sh");
        }
        assert_eq!((names.task(1), names.task(2)), (Some("servo"), None));
        assert!(names.tasks().count() <= MAX_TASKS && names.forgotten() > 0);
    }
}
