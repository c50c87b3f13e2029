//! The tracker's memory and its entry points.

use core::ops::DerefMut;

use super::{Binding, CpuUsage, IrqUsage, Observer, Rules, Thread};
use crate::kernel::Record;

/// Where the tracker's tables live. It asks only when it is made.
pub trait Memory {
    /// A table that it can keep.
    type Table<T: 'static>: DerefMut<Target = [T]>;

    /// A table of `len` default entries, or `None` if there is no room.
    fn table<T: Default + 'static>(&mut self, len: usize) -> Option<Self::Table<T>>;
}

/// How much the tracker can follow at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// One more than the highest CPU number.
    pub cpus: usize,
    /// Living threads.
    pub threads: usize,
}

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
    threads: M::Table<Thread>,
    cpus: M::Table<CpuUsage>,
    irqs: M::Table<IrqUsage>,
}

impl<M: Memory> Tracker<M> {
    /// A tracker that has seen nothing, or `None` if `memory` is too small.
    pub fn new(memory: &mut M, _capacity: Capacity, _setup: Setup) -> Option<Self> {
        Some(Self { threads: memory.table(0)?, cpus: memory.table(0)?, irqs: memory.table(0)? })
    }

    /// The most that [`new`](Self::new) asks of its memory, alignment included.
    pub fn bytes(capacity: Capacity) -> usize {
        capacity.cpus * 4096 + capacity.threads * 1024
    }

    /// Takes the next event. Those with no binding are left out.
    pub fn event(
        &mut self,
        _cpu: u32,
        _at_ns: u64,
        _: &Binding,
        _: Record<'_>,
        _: &mut dyn Observer,
    ) {
    }

    /// Events of `cpu` were lost before `until_ns`: nothing is measured across them. The earlier
    /// this is said the better, at best right after the CPU's last event before the loss.
    pub fn gap(&mut self, _cpu: u32, _until_ns: u64, _observer: &mut dyn Observer) {}

    /// The recording is over: reports what is still open.
    pub fn finish(&mut self, _observer: &mut dyn Observer) {}

    /// The living threads that it measures, with their times up to the last event.
    pub fn threads(&self) -> impl Iterator<Item = Thread> + '_ {
        self.threads.iter().copied()
    }

    /// Each CPU that had an event.
    pub fn cpus(&self) -> impl Iterator<Item = CpuUsage> + '_ {
        self.cpus.iter().copied()
    }

    /// Each interrupt seen on each CPU.
    pub fn irqs(&self) -> impl Iterator<Item = IrqUsage> + '_ {
        self.irqs.iter().copied()
    }

    /// How many events named a thread that there was no room to follow.
    pub fn untracked(&self) -> u64 {
        0
    }
}
