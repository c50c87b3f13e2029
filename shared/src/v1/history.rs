//! The last things that one CPU did.

use super::account::STALL_NS;
use super::{Activity, Culprit, Name, Ns};

/// How many marks a history holds.
pub const MARKS: usize = 32;

/// Who has a CPU, under any interrupt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
// With the pid at one place in every variant, reading it takes no branch.
#[repr(u32)]
pub enum Task {
    #[default]
    Unknown,
    Idle {
        state: Option<u8>,
    },
    /// Most Linux tasks are in no table, so the name goes along. It may have stale bytes.
    InBand {
        pid: i32,
        name: [u8; 16],
    },
    OutOfBand {
        pid: i32,
    },
}

impl Task {
    #[inline(always)]
    pub fn linux(pid: i32, comm: &[u8]) -> Self {
        match (pid, comm.first_chunk()) {
            (0, _) => Self::Idle { state: None },
            (_, Some(&name)) => Self::InBand { pid, name },
            (_, None) => Self::padded(pid, comm),
        }
    }

    #[cold]
    #[inline(never)]
    fn padded(pid: i32, comm: &[u8]) -> Self {
        let mut name = [0; 16];
        name[..comm.len()].copy_from_slice(comm);
        Self::InBand { pid, name }
    }

    #[inline(always)]
    pub fn pid(&self) -> Option<i32> {
        match *self {
            Self::Unknown => None,
            Self::Idle { .. } => Some(0),
            Self::InBand { pid, .. } | Self::OutOfBand { pid } => Some(pid),
        }
    }

    #[inline(always)]
    pub fn activity(&self) -> Activity {
        match *self {
            Self::Unknown => Activity::Unknown,
            Self::Idle { .. } => Activity::Idle,
            Self::InBand { pid, .. } => Activity::InBand(pid),
            Self::OutOfBand { pid } => Activity::OutOfBand(pid),
        }
    }

    pub fn culprit(&self) -> Culprit {
        match *self {
            Self::Unknown => Culprit::Nobody,
            Self::Idle { state } => Culprit::Idle { state },
            Self::InBand { pid, ref name } => Culprit::Task { pid, name: Name::new(name) },
            Self::OutOfBand { pid } => Culprit::Task { pid, name: Name::default() },
        }
    }
}

/// What runs on top of the task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Work {
    /// Nothing: the task itself runs.
    #[default]
    Task,
    /// The task holds the core's lock, on its way to a switch.
    Locked,
    /// An interrupt in the pipeline, outside any timer's handler.
    Irq {
        number: i32,
    },
    /// A Cobalt timer's handler, which runs under the core's lock.
    Timer {
        address: u64,
        /// Whether it is the core's own, which does no more than wake a thread.
        trivial: bool,
    },
    LinuxIrq {
        number: i32,
    },
    Hrtimer {
        function: u64,
    },
    Softirq {
        vector: u8,
    },
}

impl Work {
    /// Whether any out-of-band interrupt or thread preempts it.
    pub fn is_in_band(&self) -> bool {
        matches!(self, Self::LinuxIrq { .. } | Self::Hrtimer { .. } | Self::Softirq { .. })
    }

    /// The handler that runs, if any.
    pub fn handler(&self) -> Option<Culprit> {
        Some(match *self {
            Self::Task | Self::Locked => return None,
            Self::Irq { number } | Self::LinuxIrq { number } => {
                Culprit::Irq { number, name: Name::default() }
            }
            Self::Timer { address, .. } => Culprit::Timer { address, name: Name::default() },
            Self::Hrtimer { function } => Culprit::Function { address: function },
            Self::Softirq { vector } => Culprit::Softirq { vector },
        })
    }
}

/// What a CPU did from one instant until the next mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub from: Ns,
    /// The sum of its stalls between two events of any kind; with none, its longest such stretch.
    pub silence: Ns,
    pub task: Task,
    pub work: Work,
}

impl Mark {
    /// Takes a stretch between two events.
    #[inline(always)]
    pub fn fall_silent(&mut self, ns: Ns) {
        if ns < STALL_NS {
            self.silence = self.silence.max(ns);
        } else {
            self.stall(ns);
        }
    }

    /// Stalls add up.
    #[cold]
    #[inline(never)]
    fn stall(&mut self, ns: Ns) {
        self.silence = if self.silence >= STALL_NS { self.silence + ns } else { ns };
    }

    /// The handler that runs, else the task.
    pub fn culprit(&self) -> Culprit {
        self.work.handler().unwrap_or_else(|| self.task.culprit())
    }
}

/// A mark's overlap with some stretch of time.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    pub mark: &'a Mark,
    pub from: Ns,
    pub to: Ns,
    /// Where the mark itself ends, or `Ns::MAX`.
    pub end: Ns,
}

#[derive(Clone, Debug)]
pub struct History {
    marks: [Mark; MARKS],
    /// Counts the marks ever made, so the latest is at this, modulo their number.
    latest: usize,
    /// What that count was when half of the history was last found replaced.
    turned: usize,
}

// Derived, this would be code for each mark.
impl Default for History {
    fn default() -> Self {
        Self { marks: [Mark::default(); MARKS], latest: 0, turned: 0 }
    }
}

impl History {
    #[inline(always)]
    pub fn current(&self) -> &Mark {
        &self.marks[self.latest % MARKS]
    }

    #[inline(always)]
    pub fn current_mut(&mut self) -> &mut Mark {
        &mut self.marks[self.latest % MARKS]
    }

    #[inline(always)]
    pub fn push(&mut self, from: Ns, task: Task, work: Work) {
        self.latest = self.latest.wrapping_add(1);
        *self.current_mut() = Mark { from, silence: 0, task, work };
    }

    /// Whether half of it has been replaced since this last said so.
    #[inline(always)]
    pub fn turned_over(&mut self) -> bool {
        let turned_over = self.latest.wrapping_sub(self.turned) >= MARKS / 2;
        if turned_over {
            self.turned = self.latest;
        }
        turned_over
    }

    /// From `from` on, the current mark was `work`.
    pub fn split(&mut self, from: Ns, work: Work) {
        let Mark { task, silence, .. } = *self.current();
        self.push(from, task, work);
        self.current_mut().silence = silence;
    }

    /// When the last two marks began.
    pub fn recent(&self) -> Ns {
        self.mark(1).from
    }

    /// Corrects the marks that took a Cobalt thread for a Linux task.
    pub fn was_out_of_band(&mut self, pid: i32) {
        for back in 0..MARKS {
            let mark = &mut self.marks[self.latest.wrapping_sub(back) % MARKS];
            if mark.task.pid() != Some(pid) {
                return;
            }
            mark.task = Task::OutOfBand { pid };
        }
    }

    /// What it holds of the time between two instants, oldest first.
    #[inline(always)]
    pub fn between(&self, from: Ns, to: Ns) -> impl Iterator<Item = Piece<'_>> {
        let mut back = 0;
        while back < MARKS - 1 && self.mark(back).from > from {
            back += 1;
        }
        Pieces { history: self, left: back + 1, from, to }
    }

    /// The mark that was made this many before the latest.
    #[inline(always)]
    fn mark(&self, back: usize) -> &Mark {
        &self.marks[self.latest.wrapping_sub(back) % MARKS]
    }
}

struct Pieces<'a> {
    history: &'a History,
    /// How many of the latest marks are still to come.
    left: usize,
    from: Ns,
    to: Ns,
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Piece<'a>;

    #[inline]
    fn next(&mut self) -> Option<Piece<'a>> {
        while self.left > 0 {
            self.left -= 1;
            let mark = self.history.mark(self.left);
            let end = if self.left > 0 { self.history.mark(self.left - 1).from } else { Ns::MAX };
            let (from, to) = (mark.from.max(self.from), end.min(self.to));
            if from < to {
                return Some(Piece { mark, from, to, end });
            }
        }
        None
    }
}
