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

/// What kind of task has a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Unknown,
    Idle,
    InBand,
    OutOfBand,
}

/// Who has a CPU, under any interrupt. Every kind has every field, as most events copy a task.
#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    kind: Kind,
    pid: i32,
    /// Its priority, or the idle task's idle state, if an event has told.
    level: Option<i16>,
    /// Most in-band tasks are not in the table of threads, so this carries the name. That may have
    /// stale bytes after its NUL.
    comm: [u8; 16],
}

impl Task {
    pub const UNKNOWN: Self = Self { kind: Kind::Unknown, pid: 0, level: None, comm: [0; 16] };

    pub fn idle(state: Option<u8>) -> Self {
        Self { kind: Kind::Idle, level: state.map(i16::from), ..Self::UNKNOWN }
    }

    pub fn in_band(pid: i32, name: &[u8], priority: Option<i16>) -> Self {
        if pid == 0 {
            return Self::idle(None);
        }
        let comm = name.first_chunk().copied().unwrap_or_else(|| padded(name));
        Self { kind: Kind::InBand, pid, level: priority, comm }
    }

    pub fn out_of_band(pid: i32, priority: i16) -> Self {
        Self { kind: Kind::OutOfBand, pid, level: Some(priority), ..Self::UNKNOWN }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn pid(&self) -> Option<i32> {
        (self.kind != Kind::Unknown).then_some(self.pid)
    }

    pub fn is_idle(&self) -> bool {
        self.kind == Kind::Idle
    }

    pub fn is_out_of_band(&self) -> bool {
        self.kind == Kind::OutOfBand
    }

    /// Whether it is a thread, and has this pid.
    pub fn is_thread(&self, pid: i32) -> bool {
        pid != 0 && self.pid == pid
    }

    /// The idle state that its CPU is in, if it is the idle task.
    pub fn idle_state(&self) -> Option<u8> {
        self.level.filter(|_| self.is_idle()).map(|state| state as u8)
    }

    /// Whether an event has told its rank.
    pub fn has_rank(&self) -> bool {
        self.level.is_some() || self.is_idle()
    }

    /// Its rank, if an event has told.
    pub fn rank(&self) -> Option<Rank> {
        match self.kind {
            Kind::Idle => Some(Rank::IDLE),
            Kind::OutOfBand => self.level.map(Rank::out_of_band),
            Kind::InBand | Kind::Unknown => self.level.map(Rank::in_band),
        }
    }

    pub fn activity(&self) -> Activity {
        match self.kind {
            Kind::Unknown => Activity::Unknown,
            Kind::Idle => Activity::Idle,
            Kind::InBand => Activity::InBand(self.pid),
            Kind::OutOfBand => Activity::OutOfBand(self.pid),
        }
    }

    /// A thread gets another priority.
    pub fn set_priority(&mut self, priority: i16) {
        self.level = Some(priority);
    }

    /// An in-band task gets another name.
    pub fn rename(&mut self, name: &[u8]) {
        self.comm = padded(name);
    }
}

#[cold]
fn padded(name: &[u8]) -> [u8; 16] {
    core::array::from_fn(|index| name.get(index).copied().unwrap_or(0))
}

/// A thread is the same one in either stage, and at any priority.
impl PartialEq for Task {
    #[inline(never)]
    fn eq(&self, other: &Self) -> bool {
        self.pid == other.pid
            && (self.pid != 0 || (self.kind, self.level) == (other.kind, other.level))
    }
}

/// A task or a handler.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(u32)]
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
            Self::Task(task) if task.pid != 0 => Some(task.pid),
            _ => None,
        }
    }

    /// The culprit, with no more of a name than it carries itself.
    pub fn culprit(&self) -> Culprit {
        let name = Name::default();
        match *self {
            Self::Nobody => Culprit::Nobody,
            Self::Task(ref task) => match task.kind {
                Kind::Unknown => Culprit::Nobody,
                Kind::Idle => Culprit::Idle { state: task.idle_state() },
                Kind::InBand => Culprit::Task { pid: task.pid, name: Name::new(&task.comm) },
                Kind::OutOfBand => Culprit::Task { pid: task.pid, name },
            },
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
