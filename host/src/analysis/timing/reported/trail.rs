//! A ring of the latest events, in which to look up what happened during the time that a tool
//! reports.

use std::collections::VecDeque;

use dovetrace_shared::kernel::Record;

use crate::analysis::timing::kinds::{Kind, Kinds};
use crate::stream::Event;

/// How many events are kept, of all CPUs together.
const LENGTH: usize = 1 << 16;
/// How many tasks a scene tells apart.
const MAX_TASKS: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub at_ns: u64,
    /// The function that a function tracer saw entered, or 0.
    pub function: u64,
    pub pid: i32,
    pub format: u16,
    cpu: u32,
    kind: Kind,
    is_in_irq: bool,
    /// Whether it is inside a switch, where events still have the pid of the task that is leaving.
    is_in_switch: bool,
    /// Whether it is where a look back ends: events are missing after it, or it had a figure too.
    is_last: bool,
}

/// What a CPU's events show of a stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Scene {
    /// The task that had the CPU for longest outside interrupts, and for how long.
    pub task: Option<(i32, u64)>,
    /// The time inside hard and soft interrupts, as far as the flags show it.
    pub irq_ns: u64,
    /// How long after its start the first interrupt came, if one was recorded.
    pub first_irq_ns: Option<u64>,
    /// The two consecutive events with the longest gap inside the stretch, and the length of that
    /// gap.
    pub step: Option<(Mark, Mark, u64)>,
}

#[derive(Debug, Default)]
pub struct Trail {
    marks: VecDeque<Mark>,
    kinds: Kinds,
    /// For each CPU that is inside a switch, the task that is leaving.
    leaving: Vec<Option<i32>>,
}

impl Trail {
    pub fn add(&mut self, event: &Event<'_>, function: u64) {
        let (Event { cpu, at_ns, format, record }, kind) = (*event, self.kinds.of(event.format));
        let is_in_irq = record.flags() & (Record::HARDIRQ | Record::SOFTIRQ) != 0;
        let (pid, format) = (record.pid(), format.id);
        self.leaving.resize(self.leaving.len().max(cpu as usize + 1), None);
        let leaving = &mut self.leaving[cpu as usize];
        let is_in_switch = kind != Kind::Switch && *leaving == Some(pid);
        *leaving = (kind == Kind::Switch || is_in_switch).then_some(pid);
        let is_last = false;
        self.push(Mark {
            at_ns,
            function,
            pid,
            format,
            cpu,
            kind,
            is_in_irq,
            is_in_switch,
            is_last,
        });
    }

    /// Nothing later on this CPU is followed back past here.
    pub fn cut(&mut self, cpu: u32) {
        self.push(Mark { cpu, is_last: true, ..Mark::default() });
    }

    fn push(&mut self, mark: Mark) {
        if self.marks.len() == LENGTH {
            self.marks.pop_front();
        }
        self.marks.push_back(mark);
    }

    /// A CPU's events, the latest first.
    pub fn back(&self, cpu: u32) -> impl Iterator<Item = &Mark> + Clone {
        self.marks.iter().rev().filter(move |mark| mark.cpu == cpu).take_while(|mark| !mark.is_last)
    }

    /// Whether a CPU's latest event is inside a timer's handler, if the events tell.
    pub fn is_in_handler(&self, cpu: u32) -> Option<bool> {
        self.back(cpu).find_map(|mark| match mark.kind {
            Kind::IrqEntry | Kind::TimerExpiry => Some(true),
            Kind::IrqExit | Kind::Switch | Kind::SyscallEntry | Kind::SyscallExit => Some(false),
            Kind::Wakeup | Kind::Other => None,
        })
    }

    /// The time that a thread measured before it wrote `event`. It read its clock somewhere between
    /// getting the CPU and that event, so that the stretch is known only as well as those are close.
    pub fn before_report(&self, event: &Event<'_>, ns: u64) -> Scene {
        let pid = event.record.pid();
        let is_own = |mark: &&Mark| mark.pid == pid && mark.kind != Kind::Switch;
        let mut earlier = self.back(event.cpu).peekable();
        let first_ns = std::iter::from_fn(|| earlier.next_if(is_own)).last().map(|it| it.at_ns);
        let switch_ns = earlier.next().filter(|it| it.kind == Kind::Switch).map(|it| it.at_ns);
        let ran_ns = switch_ns.or(first_ns).unwrap_or(event.at_ns);
        if event.at_ns.saturating_sub(ran_ns) <= ns / 2 {
            return self.scene(event.cpu, ran_ns.saturating_sub(ns), ran_ns);
        }
        let scene = self.scene(event.cpu, event.at_ns.saturating_sub(ns), event.at_ns);
        Scene { first_irq_ns: None, ..scene }
    }

    pub fn scene(&self, cpu: u32, from_ns: u64, to_ns: u64) -> Scene {
        let (mut scene, mut tasks) = (Scene::default(), Vec::<(i32, u64)>::new());
        let steps = self.back(cpu).skip(1).zip(self.back(cpu));
        let (mut first_irq_ns, mut is_covered) = (None, false);
        for (&before, &after) in steps.take_while(|(_, after)| after.at_ns >= from_ns) {
            let ns = after.at_ns.min(to_ns).saturating_sub(before.at_ns.max(from_ns));
            if matches!(after.kind, Kind::IrqEntry | Kind::TimerExpiry) && after.at_ns <= to_ns {
                first_irq_ns = Some(after.at_ns - from_ns);
            }
            is_covered = before.at_ns < from_ns;
            if scene.step.is_none_or(|(.., most_ns)| ns > most_ns) {
                scene.step = Some((before, after, ns));
            }
            let goes_on = before.kind != Kind::IrqExit && after.kind != Kind::IrqEntry;
            let is_tasks =
                !after.is_in_switch && (before.pid == after.pid || before.kind == Kind::Switch);
            if before.is_in_irq && after.is_in_irq && goes_on {
                scene.irq_ns = scene.irq_ns.saturating_add(ns);
            } else if after.pid >= 0 && is_tasks {
                match tasks.iter().position(|task| task.0 == after.pid) {
                    Some(known) => tasks[known].1 = tasks[known].1.saturating_add(ns),
                    None => tasks.extend((tasks.len() < MAX_TASKS).then_some((after.pid, ns))),
                }
            }
        }
        // An earlier interrupt may have come before the first line.
        scene.first_irq_ns = first_irq_ns.filter(|_| is_covered);
        scene.task = tasks.into_iter().max_by_key(|task| task.1);
        scene
    }
}
