//! The latencies that other tools wrote into the trace: each is kept with what led up to it, and
//! set beside the tracker's own figure.

mod account;
mod calls;
mod comparison;
mod figure;
mod functions;
mod noise;
mod result;
mod tally;
mod trail;
mod worst_case;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dovetrace_shared::track::findings::Cause;
use dovetrace_shared::track::{Name, Rules};

pub use account::headlines;
pub use result::{Measure, Reported, ReportedTotal};

use super::Latency;
use super::ledger::Ledger;
use super::names::function_name;
use crate::cores::measurements::Measurement;
use crate::stream::{Catalog, Event, Item};
use calls::{Calls, Points};
use figure::{Detail, Figure, Share, Stack, Taker, nanos};
use noise::Noises;
use tally::Tally;
use trail::Trail;
use worst_case::WorstCase;

/// The threads in which `latency` and `latmus` take their samples.
const SAMPLERS: [&str; 4] = ["sampling", "timerben", "timer-re", "latmus-k"];

/// What a figure is judged by and looked up in.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub catalog: &'a Catalog,
    pub rules: &'a Rules,
    pub ledger: &'a Ledger,
}

impl<'a> Setting<'a> {
    /// A watch has its own rules.
    pub fn new(catalog: &'a Catalog, rules: &'a Rules, ledger: &'a Ledger) -> Self {
        Self { catalog, rules: catalog.facts.watch.as_ref().unwrap_or(rules), ledger }
    }
}

#[derive(Debug, Default)]
struct Cpu {
    /// Its latest figure, to which the next events can still add.
    latest: Option<Figure>,
    noises: Noises,
}

/// Gathers the figures in one pass.
#[derive(Debug, Default)]
pub struct Reports {
    /// Whether events are kept for a look back. That takes time, which most recordings are spared.
    keeps_trail: bool,
    trail: Trail,
    cpus: BTreeMap<u32, Cpu>,
    case: Option<WorstCase>,
    calls: Calls,
    points: Points,
    tally: Tally,
}

impl Reports {
    /// Decides whether to keep the trail from the start: always for text, where parsing costs far
    /// more, and for a trace.dat whose task list has cyclictest.
    pub fn begin(&mut self, catalog: &Catalog) {
        self.keeps_trail |= catalog.facts.pages.is_none()
            || catalog.names.tasks().any(|(_, name)| name == "cyclictest");
    }

    #[inline]
    pub fn wants(&self, event: &Event<'_>) -> bool {
        self.keeps_trail | event.format.measurement.is_some()
    }

    /// Takes an event that it [`wants`](Self::wants).
    #[inline(never)]
    pub fn event(&mut self, event: &Event<'_>, setting: Setting<'_>) {
        let measurement = event.format.measurement.as_deref();
        self.keeps_trail |= matches!(measurement, Some(Measurement::Wakeup(_)));
        if self.keeps_trail {
            let function = match measurement {
                Some(Measurement::Function(function)) => *function,
                Some(Measurement::Call(call)) => call.function,
                Some(Measurement::IpipePoint(point)) => point.function,
                _ => Default::default(),
            };
            self.trail.add(event, event.record.unsigned(function));
        }
        if let Some(case) = &mut self.case {
            case.event(event);
        }
        if let Some(figure) = measurement.and_then(|it| self.read(it, event, setting)) {
            let ranking = self.tally.worst.get(&(figure.tool, figure.measure));
            let pid = figure.pid.filter(|_| ranking.is_none_or(|it| it.admits(figure.ns)));
            let own = pid.and_then(|pid| setting.ledger.latest_wakeups(pid));
            let figure = Figure { own: own.map(|it| (it.due_ns, it.latency_ns)), ..figure };
            let ended = self.cpus.entry(event.cpu).or_default().latest.replace(figure);
            self.tally.add(ended, setting);
        }
    }

    pub fn item(&mut self, item: Item<'_>, setting: Setting<'_>) {
        match item {
            Item::Gap(gap) if self.keeps_trail => {
                self.trail.cut(gap.cpu);
                self.calls.lose();
            }
            Item::Gap(_) => self.calls.lose(),
            Item::MaxLatency(header) => {
                self.end_case(setting);
                self.case = Some(WorstCase::of_header(header));
            }
            Item::Restart | Item::Window(_) => {
                let (open, mut tally) = (self.open(), std::mem::take(&mut self.tally));
                open.into_iter().for_each(|figure| tally.add(Some(figure), setting));
                *self = Self { tally, keeps_trail: self.keeps_trail, ..Self::default() };
            }
            _ => {}
        }
    }

    /// Adds the figures so far to a result, whose own wake-ups they may show to be too short.
    pub fn enter(&self, latency: &mut Latency, setting: Setting<'_>) {
        let mut all = Tally { totals: self.tally.totals.clone(), ..Tally::default() };
        let wanted = setting.ledger.wanted;
        self.open().into_iter().for_each(|figure| all.add(Some(figure), setting));
        let rankings = self.tally.worst.values().chain(all.worst.values());
        let mut worst: Vec<_> = rankings.flat_map(|ranking| ranking.worst(wanted)).collect();
        worst.sort_by_key(|figure| (Reverse(figure.ns), figure.at_ns));
        // Every function takes some time: after the longest, only those over the threshold are listed.
        let (threshold_ns, mut functions) = (setting.rules.threshold_ns(&Name::default()), 0);
        worst.retain(|figure| {
            functions += usize::from(figure.measure == Measure::Function);
            figure.measure != Measure::Function || functions == 1 || figure.ns as u64 > threshold_ns
        });
        latency.reported = worst.iter().map(|it| account::of(it, latency, setting)).collect();
        latency.reported_totals = all.totals.into_values().collect();
        // Those tracers write at their own pace, and account for the time between their events.
        let formats = setting.catalog.formats.iter().filter(|format| {
            use Measurement::*;
            let own = format.measurement.as_deref();
            own.is_some_and(|it| !matches!(it, Message(_) | Peak(..) | Stack | Function(_)))
        });
        let names: Vec<_> = formats.map(|format| &format.name).collect();
        let is_tracers = |side: &super::Side| names.contains(&&side.event);
        latency.silences.retain(|it| !is_tracers(&it.before) && !is_tracers(&it.after));
    }

    /// The figures to which events could still add.
    fn open(&self) -> Vec<Figure> {
        let latest = self.cpus.values().filter_map(|cpu| cpu.latest.clone());
        latest.chain(self.case.as_ref().and_then(|case| case.figure(&self.trail))).collect()
    }

    /// Gives the CPU's next figure, if the event has one.
    fn read(
        &mut self,
        measurement: &Measurement,
        event: &Event<'_>,
        setting: Setting<'_>,
    ) -> Option<Figure> {
        let record = event.record;
        let (number, time) =
            (|it| record.unsigned(it), |it, unit| nanos(record.unsigned(it), unit));
        match *measurement {
            Measurement::Message(text) => return self.message(record.text(text), event, setting),
            Measurement::Peak(tool, ns) => {
                return Some(self.peak(tool, record.signed(ns), event, setting.catalog));
            }
            Measurement::Timerlat { seqnum, context, latency_ns } => {
                let sample = (number(seqnum), number(context), time(latency_ns, 1));
                let Cpu { latest, noises } = self.cpus.entry(event.cpu).or_default();
                return Some(noises.activation(event, sample, latest));
            }
            Measurement::Noise { source, name, number, ns } => {
                let number = record.signed(number) as i32;
                let share = noise::share(source, record.text(name), number, time(ns, 1));
                let Cpu { latest, noises } = self.cpus.entry(event.cpu).or_default();
                noises.add(event, share, latest.as_mut());
            }
            Measurement::Gap { ns, interference } => {
                let noises = &mut self.cpus.entry(event.cpu).or_default().noises;
                return Some(noises.gap(event, time(ns, 1), number(interference)));
            }
            Measurement::Period { longest_us, counts } => {
                let noises = &mut self.cpus.entry(event.cpu).or_default().noises;
                return noises.period(event, time(longest_us, 1000), counts.map(number));
            }
            Measurement::Hwlat { inner_us, outer_us, nmi_ns } => {
                let ns = time(inner_us, 1000).max(time(outer_us, 1000));
                // The NMIs' time is that of the whole sampling window.
                let nmis = Share { cause: Cause::IrqHandler, by: Taker::Nmi, ns: time(nmi_ns, 1) };
                let shares = Vec::from_iter((nmis.ns >= ns / 2 && nmis.ns > 0).then_some(nmis));
                return Some(Figure { shares, ..Figure::new("hwlat", Measure::Stall, ns, event) });
            }
            Measurement::Wakeup(pid) => {
                let pid = number(pid) as i32;
                if !self.case.as_mut().is_some_and(|case| case.take_wakeup(pid)) {
                    self.end_case(setting);
                    self.case = Some(WorstCase::of_wakeup(event, pid));
                }
            }
            Measurement::Switch(pid) => self.case.as_mut()?.take_switch(event, number(pid) as i32),
            Measurement::Stack => self.stack(event, setting),
            Measurement::Function(_) => {}
            Measurement::Call(call) => self.tally.add(self.calls.enter(event, &call), setting),
            Measurement::Return(call) => self.tally.add(self.calls.leave(event, &call), setting),
            Measurement::IpipePoint(point) => {
                self.tally.add(self.points.take(event, &point), setting);
                let ns = calls::freeze_ns(event, &point)?;
                let scene =
                    self.trail.scene(event.cpu, event.at_ns.saturating_sub(ns as u64), event.at_ns);
                self.trail.cut(event.cpu);
                let figure = Figure::new("ipipe", Measure::Wakeup, ns, event);
                return Some(Figure { scene: Some(scene), detail: Detail::Freeze, ..figure });
            }
        }
        None
    }

    /// cyclictest's `hit latency threshold (171 > 100)`, or osnoise's word that it has stopped.
    fn message(&mut self, text: &[u8], event: &Event<'_>, setting: Setting<'_>) -> Option<Figure> {
        if text.starts_with(b"stop tracing hit") && !text.windows(9).any(|it| it == b"exception") {
            self.cpus.get_mut(&event.cpu)?.latest.as_mut()?.broke_limit = true;
        }
        let figures = str::from_utf8(text.strip_prefix(b"hit latency threshold (")?).ok()?;
        let (latency, limit) = figures.split_once(')')?.0.split_once('>')?;
        let (latency, limit) = (latency.trim().parse().ok()?, limit.trim().parse().ok()?);
        // The line looks the same with `--nsecs`. The figure must be nanoseconds if, as
        // microseconds, it would put the due instant before the previous wake-up's.
        let earlier_ns =
            setting.ledger.latest_wakeups(event.record.pid()).and_then(|it| it.earlier_due_ns);
        let in_nanos = limit >= 1000
            && earlier_ns
                .is_some_and(|ns| nanos(latency, 1000) as u64 > event.at_ns.saturating_sub(ns));
        let unit_ns = if in_nanos { 1 } else { 1000 };
        let figure = Figure::of_task("cyclictest", Measure::Wakeup, nanos(latency, unit_ns), event);
        let detail = Detail::Limit { ns: nanos(limit, unit_ns), in_nanos };
        Some(self.followed_back(Figure { detail, broke_limit: true, ..figure }, event))
    }

    /// A benchmark that measures a timer's handler writes from whichever task that interrupts.
    fn peak(
        &mut self,
        tool: &'static str,
        ns: i64,
        event: &Event<'_>,
        catalog: &Catalog,
    ) -> Figure {
        let task = catalog.names.task(event.record.pid()).unwrap_or_default();
        let is_in_thread = match self.trail.is_in_handler(event.cpu) {
            Some(is_in_handler) => !is_in_handler,
            None => SAMPLERS.iter().any(|name| task.starts_with(name)),
        };
        let figure = match is_in_thread {
            true => Figure::of_task(tool, Measure::Wakeup, ns, event),
            false => Figure::new(tool, Measure::Interrupt, ns, event),
        };
        self.followed_back(figure, event)
    }

    fn followed_back(&mut self, figure: Figure, event: &Event<'_>) -> Figure {
        let ns = figure.ns.max(0) as u64;
        let scene = match figure.pid {
            Some(_) => self.trail.before_report(event, ns),
            None => self.trail.scene(event.cpu, event.at_ns.saturating_sub(ns), event.at_ns),
        };
        self.trail.cut(event.cpu);
        Figure { scene: Some(scene), ..figure }
    }

    fn stack(&mut self, event: &Event<'_>, setting: Setting<'_>) {
        if self.case.is_none() && setting.catalog.facts.pages.is_none() {
            self.case = WorstCase::of_section(event, &self.trail, setting.catalog);
        }
        if self.case.as_mut().is_some_and(|case| case.take_stack(event)) {
            self.end_case(setting);
        }
        // timerlat saves the stack in its handler, and writes it once the sample is known to be late.
        let latest = self.cpus.get_mut(&event.cpu).and_then(|cpu| cpu.latest.as_mut());
        if let Some(figure) = latest.filter(|it| it.tool == "timerlat" && it.stack.is_none()) {
            let late = figure.shares.iter().find(|share| share.cause == Cause::IrqLate);
            let Some(&Share { by: Taker::Task(pid), .. }) = late else { return };
            let stack = Stack { pid, ..Stack::of(event) };
            let mut innermost = stack.callers.iter().take(4);
            let is_timerlats =
                innermost.any(|&at| function_name(at, setting.catalog) == "timerlat_irq");
            figure.stack = is_timerlats.then_some(stack);
        }
    }

    fn end_case(&mut self, setting: Setting<'_>) {
        let Some(figure) = self.case.take().and_then(|case| case.figure(&self.trail)) else {
            return;
        };
        self.trail.cut(figure.cpu);
        self.tally.add(Some(figure), setting);
    }
}
