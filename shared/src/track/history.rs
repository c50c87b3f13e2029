//! The last things that one CPU did.

use super::Ns;
use super::signal::Stage;
use super::who::{Task, Who};

/// How many marks a history holds.
const MARKS: usize = 32;

/// What runs on top of the task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Work {
    /// Nothing: the task itself runs.
    #[default]
    Task,
    /// The task holds the core's lock, on its way to a switch.
    Locked,
    /// An interrupt in the pipeline, outside any timer's handler.
    Irq(i32),
    /// An out-of-band timer's handler.
    Timer {
        address: u64,
        /// Whether it is the core's own, which does no more than wake a thread.
        trivial: bool,
    },
    InBandIrq(i32),
    /// An in-band timer's handler, by its address.
    Hrtimer(u64),
    Softirq(u8),
    /// A hard or soft interrupt that only the events' flags show.
    Unnamed,
}

impl Work {
    /// Whether any out-of-band interrupt or thread preempts it.
    pub fn is_in_band(&self) -> bool {
        matches!(self, Self::InBandIrq(_) | Self::Hrtimer(_) | Self::Softirq(_) | Self::Unnamed)
    }

    /// The handler that runs, if any.
    pub fn handler(&self) -> Option<Who> {
        Some(match *self {
            Self::Task | Self::Locked => return None,
            Self::Irq(number) | Self::InBandIrq(number) => Who::Irq(number),
            Self::Timer { address, .. } => Who::Timer(address),
            Self::Hrtimer(function) => Who::Function(function),
            Self::Softirq(vector) => Who::Softirq(vector),
            Self::Unnamed => Who::Nobody,
        })
    }
}

/// Evidence that a stage's scheduler wants the task that has the CPU, whoever else is runnable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// It has just switched to it.
    Picked(Stage),
    /// It was free to switch away from it before this timer, and did not.
    Kept(Stage),
}

/// What a CPU did from one instant until the next mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub from: Ns,
    /// The sum of its long stretches between two events of any kind; with none, the longest.
    pub silence: Ns,
    pub task: Task,
    pub work: Work,
    pub choice: Option<Choice>,
}

impl Mark {
    /// Takes a stretch between two events, which is `long` from this length on.
    pub fn fall_silent(&mut self, ns: Ns, long: Ns) {
        let adds_up = ns >= long && self.silence >= long;
        self.silence = if adds_up { self.silence + ns } else { self.silence.max(ns) };
    }

    /// The handler that runs, else the task.
    pub fn who(&self) -> Who {
        self.work.handler().unwrap_or(Who::Task(self.task))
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

impl Piece<'_> {
    pub fn ns(&self) -> Ns {
        self.to - self.from
    }
}

#[derive(Clone, Debug)]
pub struct History {
    marks: [Mark; MARKS],
    /// Counts the marks ever made, so the latest is at this, modulo their number.
    latest: usize,
    /// What that count was when half of the history was last found replaced.
    turned: usize,
}

impl Default for History {
    fn default() -> Self {
        Self { marks: [Mark::default(); MARKS], latest: 0, turned: 0 }
    }
}

impl History {
    pub fn current(&self) -> &Mark {
        self.mark(0)
    }

    pub fn current_mut(&mut self) -> &mut Mark {
        &mut self.marks[self.latest % MARKS]
    }

    pub fn push(&mut self, from: Ns, task: Task, work: Work) {
        self.latest = self.latest.wrapping_add(1);
        *self.current_mut() = Mark { from, silence: 0, task, work, choice: None };
    }

    /// Whether half of it has been replaced since this last said so.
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

    /// When the last two marks began. The next events may still correct those.
    pub fn recent(&self) -> Ns {
        self.mark(1).from
    }

    /// Corrects the latest marks, which knew this task by no more than its pid.
    pub fn identify(&mut self, task: Task) {
        for back in 0..MARKS {
            let mark = &mut self.marks[self.latest.wrapping_sub(back) % MARKS];
            if mark.task.pid() != task.pid() {
                return;
            }
            mark.task = task;
        }
    }

    /// What it holds of the time between two instants, oldest first.
    pub fn between(&self, from: Ns, to: Ns) -> impl Iterator<Item = Piece<'_>> {
        let oldest = (0..MARKS).find(|&back| self.mark(back).from <= from).unwrap_or(MARKS - 1);
        (0..oldest + 1).rev().filter_map(move |back| {
            let mark = self.mark(back);
            let end = back.checked_sub(1).map_or(Ns::MAX, |next| self.mark(next).from);
            let (from, to) = (mark.from.max(from), end.min(to));
            (from < to).then_some(Piece { mark, from, to, end })
        })
    }

    /// The mark that was made this many before the latest.
    fn mark(&self, back: usize) -> &Mark {
        &self.marks[self.latest.wrapping_sub(back) % MARKS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_clipped_to_the_stretch_and_to_what_is_still_held() {
        let mut history = History::default();
        (1..=40).for_each(|mark| history.push(mark * 10, Task::Unknown, Work::Irq(mark as i32)));
        let extents = |from, to| history.between(from, to).map(|it| (it.from, it.to)).collect();
        let (late, early): (Vec<_>, Vec<_>) = (extents(385, 420), extents(0, 105));
        assert_eq!(late, [(385, 390), (390, 400), (400, 420)]);
        assert_eq!(early, [(90, 100), (100, 105)]);
    }
}
