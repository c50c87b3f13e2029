//! The tracker's memory and its entry points. The files beside this one pass each signal to the
//! state machines of the CPU, the timers and the threads that it concerns.

mod chains;
mod dispatch;
mod intake;
mod interrupts;
mod locks;
mod release;
mod report;
mod review;
mod switches;
#[cfg(test)]
mod tests;

use dispatch::{Dispatch, Globals, stamp};
pub use intake::Intake;

use super::chains::ChainRules;
use super::cpu::{Cpu, Cpus};
use super::findings::{Observer, Thread};
use super::link::Link;
use super::signal::Origin;
use super::sums::{HandlerSums, Overall};
use super::table::{self, Census, Slot, Table};
use super::timers::{Timer, WAYS};
use super::{Capacity, CpuUsage, IrqUsage, Memory, Ns, Rules};

/// What the tracker must know beside the events.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// What counts as late.
    pub rules: Rules,
    /// The chains that the user has named.
    pub chains: ChainRules,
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
pub struct Engine<M: Memory> {
    globals: Globals,
    cpus: M::Table<Cpu>,
    max_cpus: usize,
    slots: M::Table<Slot>,
    buckets: M::Table<u32>,
    census: Census,
    timers: M::Table<Timer>,
    links: M::Table<Link>,
    max_links: usize,
}

/// How many hash buckets and timers go with a capacity.
fn table_lengths(Capacity { cpus, threads }: Capacity) -> (usize, usize) {
    ((2 * threads).next_power_of_two(), (2 * (threads + cpus)).next_multiple_of(WAYS).max(WAYS))
}

/// How many pairs of a producer and its consumer go with a capacity.
fn max_links(capacity: Capacity) -> usize {
    (capacity.threads / 4).max(super::chains::MAX_STAGES)
}

impl<M: Memory> Engine<M> {
    /// One that has seen nothing, or `None` if `memory` is too small.
    pub fn new(memory: &mut M, capacity: Capacity, setup: Setup) -> Option<Self> {
        let (buckets, timers) = table_lengths(capacity);
        Some(Self {
            globals: Globals::new(setup),
            cpus: memory.reserve(capacity.cpus)?,
            max_cpus: capacity.cpus,
            slots: memory.reserve(capacity.threads)?,
            buckets: memory.table(buckets)?,
            census: Census::new(capacity.threads),
            timers: memory.table(timers)?,
            links: memory.reserve(max_links(capacity))?,
            max_links: max_links(capacity),
        })
    }

    /// The most that [`new`](Self::new) asks of its memory, alignment included.
    pub fn bytes(capacity: Capacity) -> usize {
        let (buckets, timers) = table_lengths(capacity);
        capacity.cpus * size_of::<Cpu>()
            + capacity.threads * size_of::<Slot>()
            + buckets * size_of::<u32>()
            + timers * size_of::<Timer>()
            + max_links(capacity) * size_of::<Link>()
            + 5 * align_of::<u128>()
    }

    /// Takes one CPU's next events, if there is room for that CPU: one, and more while it
    /// [has room](Intake::has_room).
    #[inline]
    pub fn intake<'a>(
        &'a mut self,
        cpu: u32,
        observer: &'a mut dyn Observer,
    ) -> Option<Intake<'a>> {
        self.has_room_for(cpu).then(|| Intake(self.dispatch(cpu as usize, observer)))
    }

    /// As [`Intake::other_event`]. Returns whether there is room for that CPU.
    #[inline]
    pub fn other_event(&mut self, cpu: u32, at_ns: u64) -> bool {
        let has_room = self.has_room_for(cpu);
        if has_room {
            self.globals.advance(&mut self.cpus[cpu as usize], stamp(at_ns));
        }
        has_room
    }

    fn has_room_for(&mut self, cpu: u32) -> bool {
        (cpu as usize) < self.globals.cpus || self.hear_of(cpu)
    }

    /// Adds the CPUs up to this one, and returns whether there is room for it.
    #[cold]
    pub fn hear_of(&mut self, cpu: u32) -> bool {
        let fits = (cpu as usize) < self.max_cpus;
        while fits && self.globals.cpus <= cpu as usize {
            let index = self.globals.cpus;
            M::extend(&mut self.cpus, index + 1);
            self.cpus[index] = Cpu::new(index as u32, self.globals.spans);
            self.globals.cpus += 1;
        }
        fits
    }

    /// Events of `cpu` were lost before `until_ns`: nothing is measured across them. The earlier
    /// this is said the better, at best right after the CPU's last event before the loss.
    pub fn gap(&mut self, cpu: u32, until_ns: u64, observer: &mut dyn Observer) {
        if self.hear_of(cpu) {
            self.dispatch(cpu as usize, observer).gap(stamp(until_ns));
        }
    }

    /// The core has its own clock, as on the I-pipe, so its dates are not on the kernel's clocks.
    pub fn assume_own_clock(&mut self) {
        self.globals.clock.set_core_apart();
    }

    /// From now on it reports on no more tasks that have no real-time priority.
    pub fn ignore_ordinary_tasks(&mut self) {
        self.globals.ordinary_tasks = false;
    }

    /// From now on it reports no spans.
    pub fn ignore_spans(&mut self) {
        self.globals.spans = false;
    }

    /// Every CPU's events up to `complete_ns` have been given: reports the open cycles that have
    /// broken a limit by then, and the loops that stand still. Call it now and then while live.
    pub fn review(&mut self, complete_ns: u64, observer: &mut dyn Observer) {
        self.globals.reviewed = self.globals.reviewed.max(stamp(complete_ns));
        let now = self.now();
        let mut dispatch = self.dispatch(0, observer);
        dispatch.review_latecomers(now);
        dispatch.review_loops(now);
    }

    /// The part of a [`review`](Self::review) that version 1 can take, as it amends no report:
    /// releases the findings that have long waited for a further event.
    pub(crate) fn review_latecomers(&mut self, observer: &mut dyn Observer) {
        let now = self.now();
        self.dispatch(0, observer).review_latecomers(now);
    }

    /// The recording is over: reports what is still open.
    pub fn finish(&mut self, observer: &mut dyn Observer) {
        let now = self.now();
        self.dispatch(0, observer).finish(now);
    }

    /// The living threads that it reports on, with their times and stops up to now.
    pub fn threads(&self) -> impl Iterator<Item = Thread> + '_ {
        let living = table::living(&self.slots, &self.census);
        living.filter(|thread| !thread.is_muted).map(|thread| thread.as_of(self.now()))
    }

    /// Each CPU that had an event.
    pub fn cpus(&self) -> impl Iterator<Item = CpuUsage> + '_ {
        self.heard().map(|cpu| cpu.usage_until(self.globals.now))
    }

    /// Each interrupt seen on each CPU.
    pub fn irqs(&self) -> impl Iterator<Item = IrqUsage> + '_ {
        self.heard().flat_map(Cpu::irqs)
    }

    /// The periodic timers that release no thread.
    pub fn handlers(&self) -> impl Iterator<Item = HandlerSums> + '_ {
        self.globals.handlers.iter().copied()
    }

    /// What it knows of the recording as a whole.
    pub fn overall(&self) -> Overall {
        let usual_path_ns = self.globals.speed.learned().map(|ns| ns as u64);
        Overall { usual_path_ns, ..self.globals.overall }
    }

    fn now(&self) -> Ns {
        self.globals.now.max(self.globals.reviewed)
    }

    fn heard(&self) -> impl Iterator<Item = &Cpu> {
        self.cpus[..self.globals.cpus].iter().filter(|cpu| cpu.last_event().is_some())
    }

    #[cold]
    fn grow(&mut self, slots: usize, links: usize) {
        M::extend(&mut self.slots, slots);
        M::extend(&mut self.links, links);
    }

    #[inline]
    fn dispatch<'a>(&'a mut self, index: usize, observer: &'a mut dyn Observer) -> Dispatch<'a> {
        let (slots, links) = (self.census.needed(), self.max_links.min(self.globals.links + 1));
        if self.slots.len() < slots || self.links.len() < links {
            self.grow(slots, links);
        }
        Dispatch {
            at: self.globals.now,
            cpus: Cpus(&mut self.cpus[..self.globals.cpus]),
            globals: &mut self.globals,
            threads: Table::new(&mut self.slots, &mut self.buckets, &mut self.census),
            timers: &mut self.timers,
            links: &mut self.links,
            observer,
            index,
            origin: Origin::default(),
            has_grown: false,
        }
    }
}
