//! An excerpt's events, each with what is known of the step from its CPU's previous one.

use dovetrace_shared::track::Name;
use dovetrace_shared::track::findings::{Class, Culprit};
use dovetrace_shared::track::signal::{Level, Signal, Stage, Switch};
use rustc_hash::FxHashMap;

use super::super::kinds::Kind;
use crate::stream::Event;

/// An instant or a length of time, in nanoseconds.
pub type Ns = i64;

/// What lies between a line and its CPU's previous one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing that should have been recorded, as far as the lines tell.
    Whole,
    /// The task changed, and the excerpt has no such switches at all.
    OtherTask,
    /// A mark says that lines were left out or lost.
    Omitted,
    /// No mark says so, and a switch or an interrupt's exit is missing.
    Damaged,
}

/// The interrupt that a CPU is in, by the indices of its lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interrupt {
    pub entry: Option<usize>,
    /// The first timer that has expired in it, and the one whose handler runs.
    pub first_expiry: Option<usize>,
    pub expiry: Option<usize>,
    /// Whether that handler has woken a thread, which is about the last thing that one does.
    pub has_woken: bool,
}

impl Interrupt {
    pub fn is_open(&self) -> bool {
        self.entry.or(self.expiry).is_some()
    }
}

/// How a line shows a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    Woken,
    SwitchedTo,
    Running,
}

pub struct Line<'a> {
    pub event: Event<'a>,
    pub index: usize,
    pub at: Ns,
    pub kind: Kind,
    pub signal: Signal<'a>,
    /// The class of the threads that its core schedules, if it is a core's event.
    pub core: Option<Class>,
    /// Who had the CPU up to it, and who has it next. A core does not name the in-band task.
    pub pid: i32,
    pub next_pid: Option<i32>,
    pub previous: Option<usize>,
    pub next: Option<usize>,
    pub step: Step,
    /// The interrupt that the step is inside of from end to end, and the one that is open after it.
    pub inside: Interrupt,
    pub open: Interrupt,
}

impl<'a> Line<'a> {
    pub fn at_ns(&self) -> u64 {
        self.at as u64
    }

    pub fn stage(&self) -> Stage {
        if self.core.is_some() { Stage::OutOfBand } else { Stage::InBand }
    }

    pub fn switch(&self) -> Option<&Switch<'a>> {
        if let Signal::Switch(switch) = &self.signal { Some(switch) } else { None }
    }

    pub fn has_flag(&self, flags: u8) -> bool {
        self.event.record.flags() & flags != 0
    }

    pub fn is_after_missing_lines(&self) -> bool {
        matches!(self.step, Step::Omitted | Step::Damaged)
    }

    /// The thread whose wait it ends.
    pub fn woken(&self) -> Option<i32> {
        match self.signal {
            Signal::Resume { pid, lifted, .. } if !lifted.in_band => Some(pid),
            Signal::Wake { task, .. } => Some(task.pid),
            _ => None,
        }
    }

    pub fn shows(&self, pid: i32) -> Option<Sighting> {
        match self.switch() {
            Some(switch) if switch.next.pid == pid => Some(Sighting::SwitchedTo),
            _ if self.pid == pid => Some(Sighting::Running),
            _ => (self.woken() == Some(pid)).then_some(Sighting::Woken),
        }
    }

    /// Whether only a task emits it, and never an interrupt.
    pub fn is_a_tasks(&self) -> bool {
        use Signal::*;
        matches!(self.kind, Kind::Switch | Kind::SyscallEntry | Kind::SyscallExit)
            || matches!(self.signal, Idle(_) | Lock(_) | Unlock(_) | SwitchInBand(_))
            || matches!(self.signal, Suspend { pid, blocked, .. } if pid == self.pid && !blocked.held)
    }
}

pub struct Lines<'a> {
    pub all: Vec<Line<'a>>,
    /// An estimate of the kernel's path from an interrupt to a thread: an eighth of the threshold.
    pub unit: Ns,
    /// For each stage, whether there are switches; and whether the pipeline's exits are recorded.
    has_switches: [bool; 2],
    has_exits: bool,
    /// Each thread that a core's event names, and the latest name and priority of any.
    out_of_band: FxHashMap<i32, Class>,
    peers: FxHashMap<i32, (Name, i16)>,
}

impl<'a> Lines<'a> {
    /// Each event comes with whether it follows a gap.
    pub fn new(events: impl Iterator<Item = (Event<'a>, bool)>, threshold_ns: u64) -> Self {
        let mut all: Vec<_> = events.enumerate().map(|(index, it)| line(index, it)).collect();
        // As in the tracker, time never runs backwards.
        (1..all.len()).for_each(|index| all[index].at = all[index].at.max(all[index - 1].at));
        let has_switches = [Stage::InBand, Stage::OutOfBand]
            .map(|stage| all.iter().any(|line| line.switch().is_some() && line.stage() == stage));
        let has_exits = all.iter().any(|it| matches!(it.signal, Signal::IrqExit(Level::Pipeline)));
        let (unit, (out_of_band, peers)) =
            ((threshold_ns / 8).min(1 << 36) as Ns, Default::default());
        let mut lines = Self { all, unit, has_switches, has_exits, out_of_band, peers };
        lines.learn_threads();
        let mut latest = FxHashMap::default();
        for index in 0..lines.all.len() {
            let previous = latest.insert(lines.all[index].event.cpu, index);
            previous.into_iter().for_each(|previous| lines.all[previous].next = Some(index));
            lines.all[index].previous = previous;
        }
        for index in 0..lines.all.len() {
            lines.judge_step(index);
            lines.all[index].open = lines.open_after(&lines.all[index]);
        }
        lines
    }

    fn learn_threads(&mut self) {
        for line in &self.all {
            let peers = match line.signal {
                Signal::Switch(switch) => [Some(switch.prev), Some(switch.next)],
                Signal::Wake { task, .. } => [Some(task), None],
                _ => [None, None],
            };
            for peer in peers.into_iter().flatten().filter(|peer| peer.pid > 0) {
                self.out_of_band.extend(line.core.map(|class| (peer.pid, class)));
                if line.core.is_some() || !self.out_of_band.contains_key(&peer.pid) {
                    self.peers.insert(peer.pid, (Name::new(peer.name), peer.priority));
                }
            }
            let pid = match line.signal {
                Signal::Resume { pid, .. } | Signal::Suspend { pid, .. } => pid,
                _ if line.event.format.name.contains("_head_sys") => line.pid,
                _ if line.event.format.name.contains("_oob_sys") => line.pid,
                _ => continue,
            };
            self.out_of_band.extend(line.core.filter(|_| pid > 0).map(|class| (pid, class)));
        }
    }

    /// Whether a line has another pid than the CPU's task although no switch is missing. Events
    /// emitted during a context switch carry the previous task's pid.
    fn is_stray(&self, before: &Line<'_>, line: &Line<'_>) -> bool {
        let next = line.next.map(|next| &self.all[next]);
        let is_in_switch =
            line.pid == before.event.record.pid() && line.at - before.at <= self.long();
        line.kind == Kind::Other
            && !line.is_a_tasks()
            && (is_in_switch || next.is_some_and(|next| Some(next.pid) == before.next_pid))
    }

    fn judge_step(&mut self, index: usize) {
        let Some(previous) = self.all[index].previous else { return };
        let (before, line) = (&self.all[previous], &self.all[index]);
        if let Some(pid) = before.next_pid.filter(|&pid| pid != line.pid)
            && line.step == Step::Whole
            && self.is_stray(before, line)
        {
            (self.all[index].pid, self.all[index].next_pid) = (pid, Some(pid));
        }
        let (before, line) = (&self.all[previous], &self.all[index]);
        let step = match before.next_pid {
            _ if line.step == Step::Omitted => Step::Omitted,
            Some(pid) if pid != line.pid => {
                let is_cores = [pid, line.pid].iter().any(|it| self.out_of_band.contains_key(it));
                // The core's threads run in-band too.
                let is_recorded = self.has_switches[0] && self.has_switches[1]
                    || self.has_switches[usize::from(is_cores)];
                if is_recorded { Step::Damaged } else { Step::OtherTask }
            }
            _ if self.lacks_exit(before, line) => Step::Damaged,
            _ => Step::Whole,
        };
        let is_inside = step == Step::Whole && self.is_still_inside(before, line);
        let inside = if is_inside { before.open } else { Interrupt::default() };
        (self.all[index].step, self.all[index].inside) = (step, inside);
    }

    /// The level and the number of an interrupt's entry.
    pub fn entry(&self, interrupt: &Interrupt) -> Option<(Level, i32)> {
        match self.all[interrupt.entry?].signal {
            Signal::IrqEntry { level, number } => Some((level, number)),
            _ => None,
        }
    }

    fn lacks_exit(&self, before: &Line<'_>, line: &Line<'_>) -> bool {
        let Some((Level::Pipeline, open)) = self.entry(&before.open) else { return false };
        let is_again = matches!(line.signal, Signal::IrqEntry { level: Level::Pipeline, number } if number == open);
        self.has_exits && (is_again || line.is_a_tasks())
    }

    /// Whether `line` is in the interrupt that was open after the one `before` it.
    fn is_still_inside(&self, before: &Line<'_>, line: &Line<'_>) -> bool {
        let is_short = line.at - before.at <= self.long();
        let level = self.entry(&before.open).map(|(level, _)| level);
        let has_exit = || {
            let is_exit =
                |it: &Line<'_>| matches!(it.signal, Signal::IrqExit(_) | Signal::TimerDone);
            self.from(line).find(|it| is_exit(it) || it.is_a_tasks()).is_some_and(is_exit)
        };
        match line.signal {
            _ if line.is_a_tasks() => false,
            Signal::IrqEntry { level: Level::Pipeline, .. } | Signal::Softirq(_) => false,
            Signal::IrqEntry { .. } => is_short || level == Some(Level::Pipeline) && self.has_exits,
            // Without its entry, this can be the next interrupt.
            Signal::TimerExpiry(_) => is_short || level.is_some() && has_exit(),
            Signal::Other => is_short || !before.open.has_woken && has_exit(),
            _ => is_short || !before.open.has_woken || has_exit(),
        }
    }

    fn open_after(&self, line: &Line<'_>) -> Interrupt {
        let (inside, here) = (line.inside, Some(line.index));
        let outer = self.entry(&inside).map(|(level, _)| level);
        match line.signal {
            Signal::IrqEntry { .. } if outer.is_none() => {
                Interrupt { entry: here, ..Interrupt::default() }
            }
            Signal::IrqExit(level)
                if level == Level::Pipeline || outer.is_none_or(|it| it == level) =>
            {
                Interrupt::default()
            }
            Signal::TimerExpiry(_) => {
                let first_expiry = inside.first_expiry.or(here);
                Interrupt { first_expiry, expiry: here, has_woken: false, ..inside }
            }
            Signal::TimerDone | Signal::NextTick { .. } => Interrupt { expiry: None, ..inside },
            Signal::Wake { .. } | Signal::Resume { .. } => Interrupt { has_woken: true, ..inside },
            _ => inside,
        }
    }

    /// A step of more than this is not the kernel's usual work.
    pub fn long(&self) -> Ns {
        4 * self.unit
    }

    /// `line`, and its CPU's later ones.
    pub fn from<'s>(&'s self, line: &'s Line<'a>) -> impl Iterator<Item = &'s Line<'a>> + Clone {
        std::iter::successors(Some(line), |line| Some(&self.all[line.next?]))
    }

    /// Its CPU's earlier ones, the latest first.
    pub fn before<'s>(
        &'s self,
        line: &Line<'a>,
    ) -> impl Iterator<Item = &'s Line<'a>> + use<'s, 'a> {
        let previous = |line: &Line<'a>| Some(&self.all[line.previous?]);
        std::iter::successors(previous(line), move |line| previous(line))
    }

    /// The lines of a CPU whose steps overlap a stretch of time.
    pub fn steps(&self, cpu: u32, from: Ns, to: Ns) -> impl Iterator<Item = &Line<'a>> {
        let later = &self.all[self.all.partition_point(|line| line.at <= from)..];
        let first = later.iter().find(|line| line.event.cpu == cpu);
        let lines = first.into_iter().flat_map(|first| self.from(first));
        lines.take_while(move |line| line.previous.is_none_or(|it| self.all[it].at < to))
    }

    /// Whether no lines are known to be missing from a CPU's stretch of time.
    pub fn is_whole(&self, cpu: u32, from: Ns, to: Ns) -> bool {
        !self.steps(cpu, from, to).any(|it| it.previous.is_some() && it.is_after_missing_lines())
    }

    /// Whether interrupts were enabled on a CPU after `since`, and long before the interrupt at
    /// `came`. That one then cannot have been pending from `since` on.
    pub fn was_open(&self, since: Ns, came: &Line<'a>) -> bool {
        let mut between = self.before(came).take_while(|line| line.at > since + self.unit);
        between.any(|line| {
            let is_sign = line.kind == Kind::SyscallExit
                || matches!(line.signal, Signal::IrqExit(Level::Pipeline));
            is_sign && came.at - line.at > self.long()
        })
    }

    /// The first line before which others are missing with no mark, and may have been a wake-up's.
    pub fn first_damage(&self) -> Option<&Line<'a>> {
        let may_wake = |it: &Line<'_>| {
            matches!(it.kind, Kind::IrqEntry | Kind::Wakeup)
                || it.kind == Kind::TimerExpiry && it.core.is_some()
        };
        self.all.iter().skip_while(|it| !may_wake(it)).find(|line| line.step == Step::Damaged)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.all.iter().any(|line| line.kind == kind)
    }

    pub fn has_switches(&self, stage: Stage) -> bool {
        self.has_switches[stage as usize]
    }

    /// The class of a core's thread.
    pub fn core_of(&self, pid: i32) -> Option<Class> {
        self.out_of_band.get(&pid).copied()
    }

    /// A thread's name and priority, if a switch or a wake-up has them.
    pub fn peer(&self, pid: i32) -> Option<(Name, i16)> {
        self.peers.get(&pid).copied()
    }

    pub fn task(&self, pid: i32) -> Culprit {
        match pid {
            0 => Culprit::Idle { state: None },
            _ => Culprit::Task { pid, name: self.peer(pid).unwrap_or_default().0 },
        }
    }
}

fn line(index: usize, (event, is_after_gap): (Event<'_>, bool)) -> Line<'_> {
    let binding = event.format.binding.as_ref();
    let signal = binding.map_or(Signal::Other, |binding| binding.read(event.record));
    let core = binding.and_then(|binding| binding.core()).map(|core| Class::OutOfBand(core.id));
    let own = event.record.pid();
    let (pid, next_pid) = match signal {
        Signal::Switch(Switch { prev, next, .. }) if core.is_some() => {
            (if prev.pid > 0 { prev.pid } else { own }, Some(next.pid).filter(|&pid| pid > 0))
        }
        Signal::Switch(Switch { prev, next, .. }) => (prev.pid, Some(next.pid)),
        // A thread that has left its core may be gone before the next event.
        Signal::Exit(_) => (own, None),
        _ => (own, Some(own)),
    };
    Line {
        event,
        index,
        // As in the tracker, a sum of a few cannot overflow.
        at: event.at_ns.min(1 << 61) as Ns,
        kind: Kind::of(&event.format.name),
        signal,
        core,
        pid,
        next_pid,
        previous: None,
        next: None,
        step: if is_after_gap { Step::Omitted } else { Step::Whole },
        inside: Interrupt::default(),
        open: Interrupt::default(),
    }
}
