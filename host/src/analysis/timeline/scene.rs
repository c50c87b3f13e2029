//! What every CPU did around one finding, down to its events.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use dovetrace_shared::cores;
use dovetrace_shared::kernel::{Abi, Record};
use dovetrace_shared::track::findings::Cause;
use dovetrace_shared::track::phases::{Label, Mark};
use dovetrace_shared::track::{Activity, Span};
use rustc_hash::FxHashMap;

use super::Measure;
use crate::analysis::timing::{Segment, irq_name};
use crate::stream::{Catalog, Event, Gap};

/// How many of one CPU's spans a scene holds.
pub(super) const MAX_LANE_SPANS: usize = 1024;
/// How many spans the CPUs other than the thread's own have together.
const MAX_OTHER_SPANS: usize = 8 * MAX_LANE_SPANS;
/// How many events it holds from its start, and how many from its end.
const END_EVENTS: usize = 1024;
/// The most bytes kept of one event.
const MAX_RECORD: usize = 2048;

/// An owned copy of an event, for use after its ring-buffer page is gone.
#[derive(Clone, Debug)]
pub(super) struct Stored {
    cpu: u32,
    pub at_ns: u64,
    format: u16,
    abi: Abi,
    pub bytes: Vec<u8>,
}

impl Stored {
    /// A copy of `event`, in the memory of `bytes`.
    pub fn new(event: &Event<'_>, mut bytes: Vec<u8>) -> Self {
        let Event { cpu, at_ns, format, record } = *event;
        bytes.clear();
        bytes.extend_from_slice(&record.bytes[..record.bytes.len().min(MAX_RECORD)]);
        Self { cpu, at_ns, format: format.id, abi: record.abi, bytes }
    }
}

/// One wake-up of a thread, and who caused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wake {
    pub cpu: u32,
    pub at_ns: u64,
    /// The task or the interrupt that did it.
    pub waker: Activity,
    pub pid: i32,
}

/// A stretch of time around a finding.
#[derive(Debug)]
pub struct Scene {
    /// Its start, a little before the due instant.
    pub from_ns: u64,
    /// Its end.
    pub to_ns: u64,
    pub measure: Measure,
    /// A usual wake-up's segments or a usual cycle's parts, if it was measured.
    pub shares: Vec<(Cause, i64)>,
    /// Each CPU's spans in order. Time that none covers was not recorded, or not kept.
    pub lanes: BTreeMap<u32, Vec<Span>>,
    /// Where events were lost.
    pub gaps: Vec<Gap>,
    /// Whether it had more events than it holds.
    pub is_cut: bool,
    events: (Vec<Stored>, VecDeque<Stored>),
    /// What its events refer to, once its recording has ended.
    pub(super) catalog: Option<Arc<Catalog>>,
    /// Pids are reused, so names are taken while they hold.
    tasks: FxHashMap<i32, Option<String>>,
}

impl Scene {
    pub(super) fn new(measure: Measure, margin_ns: u64, shares: Vec<(Cause, i64)>) -> Self {
        let end_ns = measure.due_ns.saturating_add_signed(measure.length_ns);
        Self {
            from_ns: measure.due_ns.min(end_ns).saturating_sub(margin_ns),
            to_ns: measure.due_ns.max(end_ns).saturating_add(margin_ns),
            measure,
            shares,
            lanes: BTreeMap::new(),
            gaps: Vec::new(),
            is_cut: false,
            events: Default::default(),
            catalog: None,
            tasks: FxHashMap::default(),
        }
    }

    /// What to call an activity in it.
    pub fn label(&self, activity: Activity) -> String {
        let catalog = self.catalog.as_deref();
        match activity {
            Activity::Unknown => "unknown".into(),
            Activity::Idle | Activity::InBand(0) => "idle".into(),
            Activity::InBand(pid) | Activity::OutOfBand(pid) => {
                let name = self.tasks.get(&pid).and_then(Option::as_deref);
                let name = name.or_else(|| catalog?.names.task(pid));
                name.map_or_else(|| format!("pid {pid}"), Into::into)
            }
            Activity::Irq(irq) => {
                let name = catalog.and_then(|catalog| irq_name(irq, catalog));
                name.map_or_else(|| format!("IRQ {irq}"), Into::into)
            }
        }
    }

    /// Its events in order, with what they refer to.
    pub fn events(&self) -> impl DoubleEndedIterator<Item = (Event<'_>, &Catalog)> {
        self.events.0.iter().chain(&self.events.1).filter_map(|it| {
            let catalog = self.catalog.as_deref()?;
            let (format, record) =
                (catalog.formats.get(it.format)?, Record { bytes: &it.bytes, abi: it.abi });
            Some((Event { cpu: it.cpu, at_ns: it.at_ns, format, record }, catalog))
        })
    }

    /// The wake-ups of `pid` up to `until_ns`, those of its wakers before that, and so on, in order.
    /// They begin with its last one before the due instant.
    pub fn chain(&self, pid: i32, until_ns: u64) -> Vec<Wake> {
        let (mut awaited, mut chain) = (vec![pid], Vec::new());
        let wakes = self.events().rev().filter_map(|(event, _)| self.wake(&event));
        for wake in wakes.filter(|wake| wake.at_ns <= until_ns) {
            if awaited.contains(&wake.pid) {
                awaited.extend(pid_of(wake.waker));
                chain.push(wake);
                if wake.pid == pid && wake.at_ns < self.measure.due_ns {
                    break;
                }
            }
        }
        chain.reverse();
        chain
    }

    fn wake(&self, event: &Event<'_>) -> Option<Wake> {
        let Event { cpu, at_ns, format, record } = *event;
        cores::all().find(|core| core.wakeup_event == format.name)?;
        let pid = record.signed(format.field("pid")?) as i32;
        let spans = self.lanes.get(&cpu)?;
        let span = spans.iter().find(|span| (span.from_ns..=span.to_ns).contains(&at_ns))?;
        let is_known = match span.activity {
            Activity::Irq(_) => true,
            // The interrupt that did it was not recorded.
            _ if record.flags() & (Record::HARDIRQ | Record::SOFTIRQ) != 0 => false,
            // A thread resumes itself on its way back from in-band, or the idle task does.
            activity => pid_of(activity).is_some_and(|waker| waker != pid),
        };
        is_known.then_some(Wake { cpu, at_ns, waker: span.activity, pid })
    }

    /// The start, the end and the label of each stretch that `pid` spent in one phase of the cycle.
    pub fn phases(&self, pid: i32) -> Vec<(u64, u64, Label)> {
        let (mut since_ns, length_ns) = (self.measure.due_ns, self.measure.length_ns);
        let cycle = since_ns..=since_ns.saturating_add_signed(length_ns);
        let own =
            self.events().filter(|(it, _)| it.record.pid() == pid && cycle.contains(&it.at_ns));
        let marks = own.filter_map(|(it, _)| Some((it.at_ns, it.format.binding?.mark(it.record)?)));
        let (mut open, mut phases) = (Vec::new(), Vec::new());
        // With events left out, a phase would seem to last through those that are missing.
        for (at_ns, mark) in marks.chain([(*cycle.end(), Mark::End)]).filter(|_| !self.is_cut) {
            let current = open.last().filter(|_| mark != Mark::Lost);
            phases.extend(current.map(|&label| (since_ns, at_ns, label)));
            since_ns = at_ns;
            match mark {
                Mark::Next(label) => {
                    open.pop();
                    open.push(label);
                }
                Mark::Begin(label) => open.push(label),
                Mark::End => _ = open.pop(),
                Mark::Lost => open.clear(),
            }
        }
        phases
    }

    /// The CPU that held the core's lock for `segment` of its wake-up, if only one can have.
    pub fn lock_holder(&self, segment: &Segment) -> Option<u32> {
        let Measure { cpu: own, due_ns, length_ns, .. } = self.measure;
        let (end_ns, pid) =
            (due_ns.saturating_add_signed(length_ns), segment.culprit.as_ref()?.pid());
        let can_hold = |span: &&Span| match pid {
            Some(_) => pid_of(span.task) == pid,
            None => matches!(span.activity, Activity::Irq(_)),
        };
        let overlap = |span: &Span| span.to_ns.min(end_ns).saturating_sub(span.from_ns.max(due_ns));
        let mut holders = self.lanes.iter().filter(|&(&cpu, spans)| {
            let held_ns: u64 = spans.iter().filter(can_hold).map(overlap).sum();
            cpu != own && held_ns as i64 >= segment.ns
        });
        holders.next().filter(|_| holders.next().is_none()).map(|(&cpu, _)| cpu)
    }

    /// Keeps `span` if it overlaps the scene and there is room, which the board's `cpus` share.
    /// Returns whether its task has yet to be named.
    pub(super) fn take_span(&mut self, span: &Span, cpus: usize) -> bool {
        if span.to_ns <= self.from_ns || span.from_ns >= self.to_ns {
            return false;
        }
        let lane = self.lanes.entry(span.cpu).or_default();
        let has_share = span.cpu == self.measure.cpu || lane.len() < MAX_OTHER_SPANS / cpus;
        if !has_share || lane.len() >= MAX_LANE_SPANS {
            return false;
        }
        lane.insert(lane.partition_point(|kept| kept.from_ns <= span.from_ns), *span);
        pid_of(span.task).is_some_and(|pid| self.tasks.entry(pid).or_default().is_none())
    }

    pub(super) fn take_gap(&mut self, gap: &Gap) {
        let overlaps = gap.to_ns > self.from_ns && gap.from_ns.unwrap_or(0) < self.to_ns;
        if overlaps && self.gaps.len() < MAX_LANE_SPANS {
            self.gaps.push(*gap);
        }
    }

    pub(super) fn take_event(&mut self, event: &Stored) {
        let (first, last) = &mut self.events;
        if !(self.from_ns..=self.to_ns).contains(&event.at_ns) {
            return;
        }
        if first.len() < END_EVENTS {
            return first.push(event.clone());
        }
        if last.len() == END_EVENTS {
            self.is_cut = last.pop_front().is_some();
        }
        last.push_back(event.clone());
    }

    pub(super) fn name(&mut self, catalog: &Catalog) {
        for (&pid, name) in self.tasks.iter_mut().filter(|(_, name)| name.is_none()) {
            *name = catalog.names.task(pid).map(Into::into);
        }
    }
}

/// The thread id of a task's activity.
pub fn pid_of(activity: Activity) -> Option<i32> {
    match activity {
        Activity::InBand(pid) | Activity::OutOfBand(pid) => Some(pid),
        _ => None,
    }
}
