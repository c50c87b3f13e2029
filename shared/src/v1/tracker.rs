//! Version 1's tracker: today's engine, with its findings converted.

use super::{Binding, Observer, Thread, ToV1};
use crate::cores;
use crate::kernel::Record;
use crate::track::engine::{self, Engine};
use crate::track::{Capacity, CpuUsage, IrqUsage, Memory, Rules};

/// How often what has stayed open is looked over.
const REVIEW_NS: u64 = 250_000_000;

/// What the tracker must know beside the events.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    /// What counts as late.
    pub rules: Rules,
    /// Whether the stamps are known to be on the `mono` clock. If not, the events must tell.
    pub mono_clock: bool,
    /// How early Cobalt fires a user thread's timer, if known.
    pub gravity_ns: Option<u64>,
    /// Whether to measure Linux tasks that have no real-time priority too.
    pub ordinary_tasks: bool,
}

/// Measures every wake-up in one pass over all CPUs' events, in the order of their stamps.
pub struct Tracker<M: Memory> {
    engine: Engine<M>,
    next_review_ns: u64,
}

impl<M: Memory> Tracker<M> {
    /// A tracker that has seen nothing, or `None` if `memory` is too small.
    pub fn new(memory: &mut M, capacity: Capacity, setup: Setup) -> Option<Self> {
        let Setup { rules, mono_clock, gravity_ns, ordinary_tasks } = setup;
        let setup = engine::Setup {
            rules,
            mono_clock,
            gravity_ns,
            ordinary_tasks,
            spans: true,
            ..Default::default()
        };
        Some(Self { engine: Engine::new(memory, capacity, setup)?, next_review_ns: 0 })
    }

    /// The same tracker, for an observer that has no use for [spans](Observer::span).
    pub fn without_spans(mut self) -> Self {
        self.engine.ignore_spans();
        self
    }

    /// The most that [`new`](Self::new) asks of its memory, alignment included.
    pub fn bytes(capacity: Capacity) -> usize {
        Engine::<M>::bytes(capacity)
    }

    /// Takes the next event, if it has a binding.
    pub fn event(
        &mut self,
        cpu: u32,
        at_ns: u64,
        binding: &Binding,
        record: Record<'_>,
        observer: &mut dyn Observer,
    ) {
        let observer = &mut ToV1(observer);
        cores::feed(&mut self.engine, (cpu, at_ns), Some(binding), record, observer);
        if at_ns >= self.next_review_ns {
            self.next_review_ns = at_ns.saturating_add(REVIEW_NS);
            self.engine.review_latecomers(observer);
        }
    }

    /// Takes one CPU's next events, if there is room for it.
    pub fn run<'a>(&'a mut self, cpu: u32, observer: &'a mut dyn Observer) -> Option<Run<'a>> {
        self.engine.hear_of(cpu).then_some(Run { tracker: self, cpu, observer })
    }

    /// Takes the next event, if it has none: it still shows that its CPU was not stalled.
    /// Says whether there is room for that CPU.
    pub fn other_event(&mut self, cpu: u32, at_ns: u64) -> bool {
        self.engine.other_event(cpu, at_ns)
    }

    /// Events of `cpu` were lost before `until_ns`: nothing is measured across them. The earlier
    /// this is said the better, at best right after the CPU's last event before the loss.
    pub fn gap(&mut self, cpu: u32, until_ns: u64, observer: &mut dyn Observer) {
        self.engine.gap(cpu, until_ns, &mut ToV1(observer));
    }

    /// The core runs on the I-pipe, where its clock is the hardware's counter, with a start and a
    /// rate of its own. From now on its timers' dates are not taken for Linux's.
    pub fn assume_ipipe(&mut self) {
        self.engine.assume_own_clock();
    }

    /// From now on it takes up no more Linux tasks that have no real-time priority.
    pub fn ignore_ordinary_tasks(&mut self) {
        self.engine.ignore_ordinary_tasks();
    }

    /// The recording is over: reports what is still open.
    pub fn finish(&mut self, observer: &mut dyn Observer) {
        self.engine.finish(&mut ToV1(observer));
    }

    /// The living threads that it measures, with their times up to the last event.
    pub fn threads(&self) -> impl Iterator<Item = Thread> + '_ {
        self.engine.threads().map(|thread| (&thread).into())
    }

    /// Each CPU that had an event.
    pub fn cpus(&self) -> impl Iterator<Item = CpuUsage> + '_ {
        self.engine.cpus()
    }

    /// Each interrupt seen on each CPU.
    pub fn irqs(&self) -> impl Iterator<Item = IrqUsage> + '_ {
        self.engine.irqs()
    }

    /// How many events named a thread that there was no room to follow.
    pub fn untracked(&self) -> u64 {
        self.engine.overall().untracked
    }
}

/// A tracker, whatever its memory.
trait Takes {
    fn take(
        &mut self,
        at: (u32, u64),
        event: Option<(&Binding, Record<'_>)>,
        to: &mut dyn Observer,
    );
}

impl<M: Memory> Takes for Tracker<M> {
    fn take(
        &mut self,
        at: (u32, u64),
        event: Option<(&Binding, Record<'_>)>,
        to: &mut dyn Observer,
    ) {
        match event {
            Some((binding, record)) => self.event(at.0, at.1, binding, record, to),
            None => _ = self.other_event(at.0, at.1),
        }
    }
}

/// A [`Tracker`] that takes the events of one CPU.
pub struct Run<'a> {
    tracker: &'a mut dyn Takes,
    cpu: u32,
    observer: &'a mut dyn Observer,
}

impl Run<'_> {
    /// As [`Tracker::event`].
    pub fn event(&mut self, at_ns: u64, binding: &Binding, record: Record<'_>) {
        self.tracker.take((self.cpu, at_ns), Some((binding, record)), self.observer);
    }

    /// As [`Tracker::other_event`].
    pub fn other_event(&mut self, at_ns: u64) {
        self.tracker.take((self.cpu, at_ns), None, self.observer);
    }
}
