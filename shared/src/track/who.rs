//! Tasks and handlers, as the tracker's tables hold them. A [`Culprit`] is one with its full name.

use super::findings::{Cause, Culprit};
use super::{Activity, Name};

/// How urgent a task is, across both stages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(i32);

impl Rank {
    pub const IDLE: Self = Self(-1);

    pub fn in_band(priority: i16) -> Self {
        Self(priority.into())
    }

    pub fn out_of_band(priority: i16) -> Self {
        Self(1 << 16 | i32::from(priority))
    }

    pub fn is_out_of_band(self) -> bool {
        self >= Self::out_of_band(0)
    }
}

/// Who has a CPU, under any interrupt.
#[derive(Clone, Copy, Debug, Default)]
#[repr(u8)]
pub enum Task {
    #[default]
    Unknown,
    Idle {
        state: Option<u8>,
    },
    /// Most in-band tasks are not in the table of threads, so this carries the name. That may have
    /// stale bytes after its NUL.
    InBand {
        pid: i32,
        comm: [u8; 16],
        priority: Option<i16>,
    },
    OutOfBand {
        pid: i32,
        priority: i16,
    },
}

impl Task {
    pub fn in_band(pid: i32, name: &[u8], priority: Option<i16>) -> Self {
        if pid == 0 {
            return Self::Idle { state: None };
        }
        let padded = || core::array::from_fn(|index| name.get(index).copied().unwrap_or(0));
        let comm = name.first_chunk().copied().unwrap_or_else(padded);
        Self::InBand { pid, comm, priority }
    }

    pub fn pid(&self) -> Option<i32> {
        match *self {
            Self::Unknown => None,
            Self::Idle { .. } => Some(0),
            Self::InBand { pid, .. } | Self::OutOfBand { pid, .. } => Some(pid),
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Idle { .. })
    }

    /// Its rank, if an event has told.
    pub fn rank(&self) -> Option<Rank> {
        match *self {
            Self::Unknown => None,
            Self::Idle { .. } => Some(Rank::IDLE),
            Self::InBand { priority, .. } => priority.map(Rank::in_band),
            Self::OutOfBand { priority, .. } => Some(Rank::out_of_band(priority)),
        }
    }

    pub fn activity(&self) -> Activity {
        match *self {
            Self::Unknown => Activity::Unknown,
            Self::Idle { .. } => Activity::Idle,
            Self::InBand { pid, .. } => Activity::InBand(pid),
            Self::OutOfBand { pid, .. } => Activity::OutOfBand(pid),
        }
    }
}

/// A thread is the same one in either stage, and at any priority.
impl PartialEq for Task {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Idle { state }, Self::Idle { state: other }) => state == other,
            _ => self.pid() == other.pid(),
        }
    }
}

/// A task or a handler.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Who {
    #[default]
    Nobody,
    Task(Task),
    Irq(i32),
    Timer(u64),
    Function(u64),
    Softirq(u8),
}

impl Who {
    /// Its pid, if it is a thread.
    pub fn thread(&self) -> Option<i32> {
        match self {
            Self::Task(task) => task.pid().filter(|&pid| pid != 0),
            _ => None,
        }
    }

    /// The culprit, with no more of a name than it carries itself.
    pub fn culprit(&self) -> Culprit {
        let name = Name::default();
        match *self {
            Self::Nobody | Self::Task(Task::Unknown) => Culprit::Nobody,
            Self::Task(Task::Idle { state }) => Culprit::Idle { state },
            Self::Task(Task::InBand { pid, ref comm, .. }) => {
                Culprit::Task { pid, name: Name::new(comm) }
            }
            Self::Task(Task::OutOfBand { pid, .. }) => Culprit::Task { pid, name },
            Self::Irq(number) => Culprit::Irq { number },
            Self::Timer(address) => Culprit::Timer { address, name },
            Self::Function(address) => Culprit::Function { address },
            Self::Softirq(vector) => Culprit::Softirq { vector },
        }
    }
}

/// A cause, and whose doing it was.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Blamed {
    pub cause: Cause,
    pub who: Who,
}

impl Blamed {
    pub const UNKNOWN: Self = Self::plain(Cause::Unknown);
    pub const CORE: Self = Self::plain(Cause::Core);

    pub const fn plain(cause: Cause) -> Self {
        Self { cause, who: Who::Nobody }
    }

    pub fn on(cause: Cause, task: Task) -> Self {
        Self { cause, who: Who::Task(task) }
    }
}

/// Gives culprits the names that the tracker's tables have for them.
pub trait Names {
    fn culprit(&self, who: &Who) -> Culprit;
}

/// Knows no names.
#[cfg(test)]
impl Names for () {
    fn culprit(&self, who: &Who) -> Culprit {
        who.culprit()
    }
}
