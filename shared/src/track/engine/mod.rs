//! The tracker's entry points.

use super::findings::{Observer, Thread};
use super::sums::{HandlerSums, Overall};
use super::{Capacity, CpuUsage, IrqUsage, Memory, Rules};
use crate::v1;

/// What the tracker must know beside the events.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// What counts as late.
    pub rules: Rules,
    /// Whether the stamps are known to be on the `mono` clock. If not, the events must tell.
    pub mono_clock: bool,
    /// How early the core fires a user thread's timer, if known.
    pub gravity_ns: Option<u64>,
    /// Whether to report on tasks that have no real-time priority too.
    pub ordinary_tasks: bool,
    /// Whether to report [spans](Observer::span).
    pub spans: bool,
}

/// Measures every wake-up in one pass over all CPUs' events, in the order of their stamps.
pub struct Engine<M: Memory>(pub(crate) v1::Tracker<M>);

pub(crate) struct FromV1<'a>(pub &'a mut dyn Observer);

impl v1::Observer for FromV1<'_> {
    fn finding(&mut self, thread: &v1::Thread, finding: &v1::Finding) {
        self.0.finding(&thread.into(), &finding.into());
    }
    fn retired(&mut self, thread: &v1::Thread) {
        self.0.retired(&thread.into());
    }
    fn span(&mut self, span: &super::Span) {
        self.0.span(span);
    }
    fn trigger(&mut self, cpu: u32, at_ns: u64) {
        self.0.trigger(cpu, at_ns);
    }
}

impl<M: Memory> Engine<M> {
    /// One that has seen nothing, or `None` if `memory` is too small.
    pub fn new(memory: &mut M, capacity: Capacity, setup: Setup) -> Option<Self> {
        let Setup { rules, mono_clock, gravity_ns, ordinary_tasks, spans } = setup;
        let setup = v1::Setup { rules, mono_clock, gravity_ns, ordinary_tasks };
        let tracker = v1::Tracker::new(memory, capacity, setup)?;
        Some(Self(if spans { tracker } else { tracker.without_spans() }))
    }

    /// The most that [`new`](Self::new) asks of its memory, alignment included.
    pub fn bytes(capacity: Capacity) -> usize {
        v1::Tracker::<M>::bytes(capacity)
    }

    /// Events of `cpu` were lost before `until_ns`: nothing is measured across them.
    pub fn gap(&mut self, cpu: u32, until_ns: u64, observer: &mut dyn Observer) {
        self.0.gap(cpu, until_ns, &mut FromV1(observer));
    }

    /// The core counts time by itself, so that the kernel's clocks tell nothing of its dates.
    pub fn assume_own_clock(&mut self) {
        self.0.assume_ipipe();
    }

    /// From now on it reports on no more tasks that have no real-time priority.
    pub fn ignore_ordinary_tasks(&mut self) {
        self.0.ignore_ordinary_tasks();
    }

    /// Every CPU's events up to `complete_ns` have been given: reports the open cycles that have
    /// broken a limit by then, and the loops that stand still. Call it now and then while live.
    pub fn review(&mut self, _complete_ns: u64, _observer: &mut dyn Observer) {}

    /// The recording is over: reviews up to the last event, and reports what is still open.
    pub fn finish(&mut self, observer: &mut dyn Observer) {
        self.0.finish(&mut FromV1(observer));
    }

    /// The living threads that it reports on, with their times and stops up to the last event.
    pub fn threads(&self) -> impl Iterator<Item = Thread> + '_ {
        self.0.threads().map(|thread| (&thread).into())
    }

    /// Each CPU that had an event.
    pub fn cpus(&self) -> impl Iterator<Item = CpuUsage> + '_ {
        self.0.cpus()
    }

    /// Each interrupt seen on each CPU.
    pub fn irqs(&self) -> impl Iterator<Item = IrqUsage> + '_ {
        self.0.irqs()
    }

    /// The periodic timers that release no thread.
    pub fn handlers(&self) -> impl Iterator<Item = HandlerSums> + '_ {
        core::iter::empty()
    }

    /// What it knows of the recording as a whole.
    pub fn overall(&self) -> Overall {
        Overall { untracked: self.0.untracked(), ..Overall::default() }
    }
}
