//! What an event tells about tasks, interrupts and strings.

use dovetrace_shared::cores;
use dovetrace_shared::kernel::{Field, Record};

use super::catalog::MAX_STRINGS;
use super::names::{MAX_TASKS, Namer};
use super::{Catalog, EventFormat, Names};
use crate::cores::Description;

const CLONE_THREAD: u64 = 0x1_0000;

/// The fields that hold a task's pid and name.
#[derive(Clone, Copy, Debug)]
pub(super) struct TaskFields {
    pid: Field,
    name: Field,
}

impl TaskFields {
    #[inline]
    fn teach(self, namer: Namer, record: Record<'_>, names: &mut Names) {
        names.learn_task(record.signed(self.pid) as i32, namer, record.field(self.name));
    }
}

/// What there is to learn from one kind of event.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lesson {
    Task(Namer, TaskFields),
    Switch(Namer, TaskFields, TaskFields),
    Birth { child: TaskFields, clone_flags: Option<Field> },
    Irq { number: Field, name: Field },
    Relax,
    Request { pid: Field, kind: Field },
}

impl Lesson {
    pub fn of(format: &EventFormat) -> Option<Self> {
        let task =
            |pid, name| Some(TaskFields { pid: format.field(pid)?, name: format.field(name)? });
        Some(match format.name.as_str() {
            "sched_switch" => {
                let (prev, next) = (task("prev_pid", "prev_comm")?, task("next_pid", "next_comm")?);
                Self::Switch(Namer::Linux, prev, next)
            }
            "sched_waking" | "sched_wakeup" | "sched_wakeup_new" | "sched_pi_setprio"
            | "sched_process_exit" => Self::Task(Namer::Linux, task("pid", "comm")?),
            // The wakeup tracers' own event, as text has it.
            "wakeup" => Self::Task(Namer::Linux, task("next_pid", "next_comm")?),
            "task_rename" => Self::Task(Namer::Linux, task("pid", "newcomm")?),
            "task_newtask" => Self::Birth {
                child: task("pid", "comm")?,
                clone_flags: format.field("clone_flags"),
            },
            "sched_process_fork" => {
                Self::Birth { child: task("child_pid", "child_comm")?, clone_flags: None }
            }
            "irq_handler_entry" => {
                Self::Irq { number: format.field("irq")?, name: format.field("name")? }
            }
            name => match Description::of(cores::by_event(name)?)? {
                it if it.core.switch_event == name => {
                    let (prev, next) =
                        (task("prev_pid", "prev_name")?, task("next_pid", "next_name")?);
                    Self::Switch(Namer::Core, prev, next)
                }
                it if it.core.wakeup_event == name => Self::Task(Namer::Core, task("pid", "name")?),
                it if it.core.mode_switch_event == Some(name) => Self::Relax,
                it if it.request_event == Some(name) => {
                    Self::Request { pid: format.field("pid")?, kind: format.field("type")? }
                }
                _ => return None,
            },
        })
    }
}

/// Adds to a catalog what events tell.
#[derive(Debug, Default)]
pub(super) struct Learner {
    /// The task that has begun to relax, and has not yet asked Linux to wake it.
    relaxing: Option<i32>,
    knows_wakeup: bool,
}

impl Learner {
    pub fn learn(&mut self, lesson: Lesson, record: Record<'_>, catalog: &mut Catalog) {
        let names = &mut catalog.names;
        match lesson {
            Lesson::Task(namer, task) => task.teach(namer, record, names),
            Lesson::Switch(namer, prev, next) => {
                prev.teach(namer, record, names);
                next.teach(namer, record, names);
            }
            Lesson::Birth { child, clone_flags } => {
                let pid = record.signed(child.pid) as i32;
                names.renew_task(pid);
                child.teach(Namer::Linux, record, names);
                if let Some(flags) = clone_flags {
                    let creator =
                        (record.unsigned(flags) & CLONE_THREAD != 0).then(|| record.pid());
                    learn_process(pid, creator, catalog);
                }
            }
            Lesson::Irq { number, name } => {
                let number = record.signed(number) as i32;
                if names.irq(number).is_none() {
                    names.suggest_irq(number, &String::from_utf8_lossy(record.text(name)));
                }
            }
            Lesson::Relax => self.relaxing = Some(record.pid()),
            Lesson::Request { pid, kind } => {
                self.learn_request(record.signed(pid) as i32, record.unsigned(kind), catalog);
            }
        }
    }

    /// A request's kind is one of two strings in the kernel, which `printk_formats` lacks. The
    /// request that follows the start of a task's relax is a `wakeup`.
    fn learn_request(&mut self, pid: i32, address: u64, catalog: &mut Catalog) {
        let is_wakeup = self.relaxing.take_if(|relaxing| *relaxing == pid).is_some();
        self.knows_wakeup |= is_wakeup;
        if self.knows_wakeup && catalog.strings.len() < MAX_STRINGS {
            let kind = if is_wakeup { "wakeup" } else { "signal" };
            catalog.strings.entry(address).or_insert_with(|| kind.into());
        }
    }
}

/// A thread is in its creator's process; any other task starts one.
fn learn_process(pid: i32, creator: Option<i32>, catalog: &mut Catalog) {
    let processes = &mut catalog.processes;
    let process =
        creator.map_or(pid, |creator| processes.get(&creator).copied().unwrap_or(creator));
    if processes.len() < MAX_TASKS || processes.contains_key(&pid) {
        processes.insert(pid, process);
    }
}
