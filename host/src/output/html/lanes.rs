//! The rows of a timeline: for each CPU its interrupts and its tasks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dovetrace_shared::track::{Activity, Span};
use maud::{Markup, html};

use crate::analysis::timeline::{Scene, pid_of};
use crate::text::inert;

/// What one of a CPU's rows shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    /// The CPU's name, its idle time and its events.
    Cpu,
    Interrupts,
    Task(i32),
    /// The tasks that have no row of their own.
    Others,
}

pub struct Row {
    pub name: String,
    pub class: &'static str,
    pub holds: Option<(u32, Holds)>,
    /// In nanoseconds from the due instant, with a class and a label.
    pub boxes: Vec<((i64, i64), &'static str, String)>,
}

impl Row {
    pub fn new(name: &str, class: &'static str) -> Self {
        Self { name: name.into(), class, holds: None, boxes: Vec::new() }
    }

    /// With boxes of these lengths, one after the other from the due instant.
    pub fn end_to_end(mut self, boxes: impl Iterator<Item = (i64, &'static str, String)>) -> Self {
        let mut from = 0i64;
        for (ns, class, label) in boxes {
            let to = from.saturating_add(ns);
            self.boxes.push(((from.min(to), from.max(to)), class, label));
            from = to;
        }
        self
    }

    /// Its boxes. The style sheet places them by `--a` and `--b`.
    pub fn track(&self) -> Markup {
        let cpu = self.holds.filter(|it| it.1 == Holds::Cpu).map(|it| it.0);
        html! {
            div class=(self.class) data-cpu=[cpu] {
                @for ((from, to), class, label) in &self.boxes {
                    i.(class) style=(format!("--a:{from};--b:{to}")) { span { (inert(label)) } }
                }
            }
        }
    }
}

/// The part that threads play in a scene.
pub struct Cast<'a> {
    pub pid: i32,
    /// Those that its time is charged to.
    pub culprits: &'a [i32],
    /// Those that woke it, or woke one that did.
    pub wakers: &'a [i32],
}

impl Cast<'_> {
    pub fn has(&self, pid: i32) -> bool {
        pid == self.pid || self.culprits.contains(&pid) || self.wakers.contains(&pid)
    }

    /// One CPU's rows. Of the tasks that play no part, the `extras` that ran longest have their own.
    pub fn rows(&self, scene: &Scene, cpu: u32, extras: usize) -> Vec<Row> {
        let boxes = boxes(scene.lanes.get(&cpu).map_or(&[], Vec::as_slice));
        let mut ran = BTreeMap::<i32, u64>::new();
        for (pid, span) in boxes.iter().filter_map(|it| Some((pid_of(it.activity)?, it))) {
            *ran.entry(pid).or_default() +=
                span.to_ns.min(scene.to_ns) - span.from_ns.max(scene.from_ns);
        }
        let mut tasks: Vec<_> = ran.keys().copied().collect();
        tasks.sort_by_key(|pid| (*pid != self.pid, !self.has(*pid), Reverse(ran[pid])));
        let own_rows = tasks.iter().filter(|&&pid| self.has(pid)).count() + extras;
        // A row for the others would be no smaller than one for the last.
        tasks.truncate(if tasks.len() > own_rows + 1 { own_rows } else { tasks.len() });

        let mut rows = BTreeMap::from([((Holds::Cpu, 0), self.row(scene, cpu, Holds::Cpu))]);
        for span in &boxes {
            let place = pid_of(span.activity).map(|pid| tasks.iter().position(|&it| it == pid));
            let (order, holds) = match (span.activity, place) {
                (_, Some(Some(place))) => ((Holds::Task(0), place), Holds::Task(tasks[place])),
                (_, Some(None)) => ((Holds::Others, 0), Holds::Others),
                (Activity::Irq(_), _) => ((Holds::Interrupts, 0), Holds::Interrupts),
                _ => ((Holds::Cpu, 0), Holds::Cpu),
            };
            let class = match span.activity {
                Activity::Irq(_) => "irq",
                Activity::OutOfBand(_) => "oob",
                Activity::InBand(_) => "task",
                Activity::Idle | Activity::Unknown => "idle",
            };
            let extent = (since_due(scene, span.from_ns), since_due(scene, span.to_ns));
            let row = rows.entry(order).or_insert_with(|| self.row(scene, cpu, holds));
            row.boxes.push((extent, class, scene.label(span.activity)));
        }
        rows.into_values().collect()
    }

    fn row(&self, scene: &Scene, cpu: u32, holds: Holds) -> Row {
        let (name, class) = match holds {
            Holds::Cpu => (format!("CPU {cpu}"), "cpu"),
            Holds::Interrupts => ("interrupts".into(), "row"),
            Holds::Others => ("others".into(), "row"),
            Holds::Task(pid) if pid == self.pid => (scene.label(Activity::InBand(pid)), "own"),
            Holds::Task(pid) => {
                let class = if self.culprits.contains(&pid) { "culprit" } else { "row" };
                (scene.label(Activity::InBand(pid)), class)
            }
        };
        Row { holds: Some((cpu, holds)), ..Row::new(&name, class) }
    }
}

pub fn since_due(scene: &Scene, at_ns: u64) -> i64 {
    at_ns.wrapping_sub(scene.measure.due_ns) as i64
}

/// A span for each of a CPU's interrupts, and one for each run of a task, which continues across
/// interrupts.
fn boxes(spans: &[Span]) -> Vec<Span> {
    let irqs = spans.iter().filter(|span| matches!(span.activity, Activity::Irq(_)));
    let stays = spans.chunk_by(|a, b| a.task == b.task && a.to_ns == b.from_ns);
    let stays = stays.filter(|stay| stay[0].task != Activity::Unknown);
    let whole = |stay: &[Span]| Span {
        to_ns: stay[stay.len() - 1].to_ns,
        activity: stay[0].task,
        ..stay[0]
    };
    irqs.copied().chain(stays.map(whole)).collect()
}
