//! What an event tells about tasks and interrupts.

use dovetrace_shared::kernel::{Field, Record};

use super::names::{MAX_TASKS, Namer};
use super::{EventFormat, Names};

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
        names.learn_task(record.signed(self.pid) as i32, namer, record.text(self.name));
    }
}

/// What there is to learn from one kind of event.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lesson {
    Task(Namer, TaskFields),
    Switch(Namer, TaskFields, TaskFields),
    Birth { child: TaskFields, clone_flags: Option<Field> },
    Irq { number: Field, name: Field },
}

impl Lesson {
    pub fn of(format: &EventFormat) -> Option<Self> {
        let task =
            |pid, name| Some(TaskFields { pid: format.field(pid)?, name: format.field(name)? });
        Some(match format.name.as_str() {
            "cobalt_switch_context" => {
                let (prev, next) = (task("prev_pid", "prev_name")?, task("next_pid", "next_name")?);
                Self::Switch(Namer::Cobalt, prev, next)
            }
            "sched_switch" => {
                let (prev, next) = (task("prev_pid", "prev_comm")?, task("next_pid", "next_comm")?);
                Self::Switch(Namer::Linux, prev, next)
            }
            "cobalt_thread_resume" => Self::Task(Namer::Cobalt, task("pid", "name")?),
            "sched_waking" | "sched_wakeup" | "sched_wakeup_new" | "sched_pi_setprio"
            | "sched_process_exit" => Self::Task(Namer::Linux, task("pid", "comm")?),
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
            _ => return None,
        })
    }

    pub fn teach(
        &self,
        record: Record<'_>,
        names: &mut Names,
        processes: &mut std::collections::BTreeMap<i32, i32>,
    ) {
        match *self {
            Self::Task(namer, task) => task.teach(namer, record, names),
            Self::Switch(namer, prev, next) => {
                prev.teach(namer, record, names);
                next.teach(namer, record, names);
            }
            Self::Birth { child, clone_flags } => {
                let pid = record.signed(child.pid) as i32;
                names.renew_task(pid);
                child.teach(Namer::Linux, record, names);
                let Some(flags) = clone_flags else { return };
                let parents = processes.get(&record.pid()).copied().unwrap_or(record.pid());
                let process =
                    if record.unsigned(flags) & CLONE_THREAD == 0 { pid } else { parents };
                if processes.len() < MAX_TASKS || processes.contains_key(&pid) {
                    processes.insert(pid, process);
                }
            }
            Self::Irq { number, name } => {
                let number = record.signed(number) as i32;
                if names.irq(number).is_none() {
                    names.suggest_irq(number, &String::from_utf8_lossy(record.text(name)));
                }
            }
        }
    }
}
