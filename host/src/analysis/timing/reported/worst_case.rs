//! The one case that the wakeup, irqsoff and preemptoff tracers keep: a header, its events, a stack.

use super::Measure;
use super::figure::{Detail, Figure, Stack, nanos};
use super::trail::Trail;
use crate::analysis::timing::names::function_name;
use crate::stream::{Catalog, Event, MaxLatency};

/// A case whose events are still coming.
#[derive(Clone, Debug)]
pub struct WorstCase {
    figure: Figure,
    has_header: bool,
    /// Its first event's stamp.
    from_ns: Option<u64>,
    /// Whether the woken thread has got its CPU.
    has_switched: bool,
}

impl WorstCase {
    pub fn of_header(header: &MaxLatency) -> Self {
        let is_section = header.started_at.is_some();
        let tool = header.tracer.unwrap_or(if is_section { "ftrace" } else { "wakeup" });
        let (measure, detail) = match tool.starts_with("wakeup") {
            true => (Measure::Wakeup, Detail::None),
            false => (
                Measure::Section,
                Detail::Section(header.started_at.clone(), header.ended_at.clone()),
            ),
        };
        let (pid, ns) = (header.task.as_ref().map(|task| task.0), nanos(header.latency_ns, 1));
        let figure =
            Figure { tool, measure, detail, pid, ns, cpu: header.cpu, ..Figure::default() };
        Self { figure, has_header: true, from_ns: None, has_switched: false }
    }

    /// One whose header was left out, as it is from a trace.dat.
    pub fn of_wakeup(event: &Event<'_>, pid: i32) -> Self {
        let figure = Figure { pid: Some(pid), ..Figure::new("wakeup", Measure::Wakeup, 0, event) };
        Self { figure, has_header: false, from_ns: Some(event.at_ns), has_switched: false }
    }

    /// A critical section whose header was left out, if the function before `stack` ends one.
    pub fn of_section(stack: &Event<'_>, trail: &Trail, catalog: &Catalog) -> Option<Self> {
        let last = trail.back(stack.cpu).nth(1).filter(|mark| mark.function != 0)?;
        let tool = match function_name(last.function, catalog) {
            name if name.contains("_hardirqs_on") => "irqsoff",
            name if name.ends_with("_preempt_on") => "preemptoff",
            _ => return None,
        };
        let from_ns = trail.back(stack.cpu).last()?.at_ns;
        let ns = nanos(last.at_ns.saturating_sub(from_ns), 1);
        let (at_least, detail) = (true, Detail::Section(None, None));
        let figure =
            Figure { at_least, detail, ..Figure::of_task(tool, Measure::Section, ns, stack) };
        Some(Self { figure, has_header: false, from_ns: Some(from_ns), has_switched: false })
    }

    pub fn event(&mut self, event: &Event<'_>) {
        self.from_ns.get_or_insert(event.at_ns);
        self.figure.at_ns = event.at_ns;
    }

    /// Says whether the wake-up of `pid` is this case's, or begins another.
    pub fn take_wakeup(&mut self, pid: i32) -> bool {
        let is_own = self.has_header && !self.has_switched;
        if is_own {
            self.figure.pid.get_or_insert(pid);
        }
        is_own
    }

    pub fn take_switch(&mut self, event: &Event<'_>, next_pid: i32) {
        if *self.figure.pid.get_or_insert(next_pid) == next_pid {
            (self.has_switched, self.figure.cpu) = (true, event.cpu);
            if !self.has_header {
                self.figure.ns = nanos(event.at_ns.saturating_sub(self.from_ns.unwrap_or(0)), 1);
            }
        }
    }

    /// Says whether the stack ends the case. A wakeup tracer takes one at the wake-up too.
    pub fn take_stack(&mut self, event: &Event<'_>) -> bool {
        let is_last = self.has_switched || self.figure.measure == Measure::Section;
        self.figure.stack = is_last.then(|| Stack::of(event));
        is_last
    }

    /// Its figure, if that is known.
    pub fn figure(&self, trail: &Trail) -> Option<Figure> {
        let Figure { cpu, ns, .. } = self.figure;
        let scene = |from_ns: u64| trail.scene(cpu, from_ns, from_ns.saturating_add(ns as u64));
        (ns > 0).then(|| Figure { scene: self.from_ns.map(scene), ..self.figure.clone() })
    }
}
