//! The last things that one CPU did, as stints: each lasts until the task or the handler changes.

use super::Ns;
use super::signal::Stage;
use super::who::{Task, Who};

/// How many stints a history holds.
const STINTS: usize = 32;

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
    /// Whether nothing runs on top of the task.
    pub fn is_task(&self) -> bool {
        matches!(self, Self::Task)
    }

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
    /// It could have switched to another task before this timer expired, and did not.
    Kept(Stage),
}

/// What a CPU did from one instant until the next stint.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stint {
    pub from: Ns,
    /// Its time with no event of any kind: the sum of the long gaps between events or, if none is
    /// long, the longest.
    pub silence: Ns,
    pub task: Task,
    pub work: Work,
    pub choice: Option<Choice>,
}

impl Stint {
    /// Adds a gap between two events. One of at least `long` counts as long.
    pub fn fall_silent(&mut self, ns: Ns, long: Ns) {
        if self.silence < long {
            self.silence = self.silence.max(ns);
        } else if ns >= long {
            self.silence += ns;
        }
    }

    /// The handler that runs, else the task.
    pub fn who(&self) -> Who {
        self.work.handler().unwrap_or(Who::Task(self.task))
    }
}

/// A stint's overlap with some stretch of time.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    pub stint: &'a Stint,
    pub from: Ns,
    pub to: Ns,
    /// Where the stint itself ends, or `Ns::MAX`.
    pub end: Ns,
}

impl Piece<'_> {
    pub fn ns(&self) -> Ns {
        self.to - self.from
    }
}

#[derive(Clone, Debug)]
pub struct History {
    stints: [Stint; STINTS],
    /// Counts the stints ever made, so the latest is at this, modulo their number.
    latest: usize,
    /// The value of `latest` when [`turned_over`](Self::turned_over) was last true.
    turned: usize,
}

impl Default for History {
    fn default() -> Self {
        Self { stints: [Stint::default(); STINTS], latest: 0, turned: 0 }
    }
}

impl History {
    pub fn current(&self) -> &Stint {
        self.stint(0)
    }

    pub fn current_mut(&mut self) -> &mut Stint {
        &mut self.stints[self.latest % STINTS]
    }

    /// The stint before the current one, and that.
    pub fn last_two(&self) -> (&Stint, &Stint) {
        (self.stint(1), self.stint(0))
    }

    pub fn push(&mut self, from: Ns, task: &Task, work: Work) {
        self.latest = self.latest.wrapping_add(1);
        *self.current_mut() = Stint { from, silence: 0, task: *task, work, choice: None };
    }

    /// Whether half of the history has been overwritten since this was last true.
    pub fn turned_over(&mut self) -> bool {
        let turned_over = self.is_turning_over();
        if turned_over {
            self.turned = self.latest;
        }
        turned_over
    }

    /// Whether [`turned_over`](Self::turned_over) would say so.
    pub fn is_turning_over(&self) -> bool {
        self.latest.wrapping_sub(self.turned) >= STINTS / 2
    }

    /// Splits the current stint: from `from` on, `work` ran.
    pub fn split(&mut self, from: Ns, work: Work) {
        let Stint { task, silence, .. } = *self.current();
        self.push(from, &task, work);
        self.current_mut().silence = silence;
    }

    /// When the last stint but one began. Coming events may still correct what follows that.
    pub fn recent(&self) -> Ns {
        self.stint(1).from
    }

    /// Fills in the task of the latest stints, which had only its pid.
    pub fn identify(&mut self, task: Task) {
        for back in 0..STINTS {
            let stint = &mut self.stints[self.latest.wrapping_sub(back) % STINTS];
            if stint.task.pid() != task.pid() {
                return;
            }
            stint.task = task;
        }
    }

    /// What it holds of the time between two instants, oldest first.
    pub fn between(&self, from: Ns, to: Ns) -> Pieces<'_> {
        let mut back = 0;
        while back < STINTS - 1 && self.stint(back).from > from {
            back += 1;
        }
        Pieces { history: self, left: back + 1, from, to }
    }

    /// The stint that was made this many before the latest.
    fn stint(&self, back: usize) -> &Stint {
        &self.stints[self.latest.wrapping_sub(back) % STINTS]
    }
}

/// The latest stints' overlaps with some stretch of time.
pub struct Pieces<'a> {
    history: &'a History,
    /// How many stints are still to come.
    left: usize,
    from: Ns,
    to: Ns,
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Piece<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Piece<'a>> {
        loop {
            self.left = self.left.checked_sub(1)?;
            let stint = self.history.stint(self.left);
            let end = if self.left == 0 { Ns::MAX } else { self.history.stint(self.left - 1).from };
            let (from, to) = (stint.from.max(self.from), end.min(self.to));
            if from < to {
                return Some(Piece { stint, from, to, end });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_clipped_to_the_stretch_and_to_what_is_still_held() {
        let mut history = History::default();
        (1..=40)
            .for_each(|stint| history.push(stint * 10, &Task::UNKNOWN, Work::Irq(stint as i32)));
        let extents = |from, to| history.between(from, to).map(|it| (it.from, it.to)).collect();
        let (late, early): (Vec<_>, Vec<_>) = (extents(385, 420), extents(0, 105));
        assert_eq!(late, [(385, 390), (390, 400), (400, 420)]);
        assert_eq!(early, [(90, 100), (100, 105)]);
    }
}
