//! The tracker's memory and its entry points.

use crate::track::{Capacity, Memory};

use super::clock::Clock;
use super::cpu::Cpu;
use super::step::{Shared, Step};
use super::threads::{Life, State, Threads};
use super::timers::{Timer, WAYS};
use super::{Binding, CpuUsage, IrqUsage, LIMIT_NS, Ns, Observer, Rules, Thread};
use crate::kernel::Record;

const MAX_GRAVITY_NS: u64 = 400_000;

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

impl Capacity {
    fn chains(self) -> usize {
        (2 * self.threads).next_power_of_two()
    }

    fn timers(self) -> usize {
        (2 * (self.threads + self.cpus)).next_multiple_of(WAYS).max(WAYS)
    }
}

/// Measures every wake-up in one pass over all CPUs' events, in the order of their stamps.
pub struct Tracker<M: Memory> {
    shared: Shared,
    cpus: M::Table<Cpu>,
    slots: M::Table<Life>,
    chains: M::Table<u32>,
    timers: M::Table<Timer>,
}

impl<M: Memory> Tracker<M> {
    /// A tracker that has seen nothing, or `None` if `memory` is too small.
    #[inline(never)]
    pub fn new(memory: &mut M, capacity: Capacity, setup: Setup) -> Option<Self> {
        let mut cpus = memory.table::<Cpu>(capacity.cpus)?;
        cpus.iter_mut().zip(0..).for_each(|(cpu, number)| cpu.usage.cpu = number);
        let shared = Shared {
            rules: setup.rules,
            ordinary_tasks: setup.ordinary_tasks,
            gravity: setup.gravity_ns.map(|ns| ns.min(MAX_GRAVITY_NS) as Ns),
            clock: Clock::new(setup.mono_clock),
            ..Shared::default()
        };
        let (slots, chains) = (memory.table(capacity.threads)?, memory.table(capacity.chains())?);
        Some(Self { shared, cpus, slots, chains, timers: memory.table(capacity.timers())? })
    }

    /// The same tracker, for an observer that has no use for [spans](Observer::span).
    pub fn without_spans(mut self) -> Self {
        self.cpus.iter_mut().for_each(|cpu| cpu.mute = true);
        self
    }

    /// The most that [`new`](Self::new) asks of its memory, alignment included.
    pub fn bytes(capacity: Capacity) -> usize {
        capacity.cpus * size_of::<Cpu>()
            + capacity.threads * size_of::<Life>()
            + capacity.chains() * size_of::<u32>()
            + capacity.timers() * size_of::<Timer>()
            + 4 * align_of::<u128>()
    }

    /// Takes the next event, if it has a binding.
    #[inline(always)]
    pub fn event(
        &mut self,
        cpu: u32,
        at_ns: u64,
        binding: &Binding,
        record: Record<'_>,
        observer: &mut dyn Observer,
    ) {
        if let Some(mut run) = self.run(cpu, observer) {
            run.event(at_ns, binding, record);
        }
    }

    /// Takes one CPU's next events for less than one at a time costs, if there is room for it.
    #[inline(always)]
    pub fn run<'a>(&'a mut self, cpu: u32, observer: &'a mut dyn Observer) -> Option<Run<'a>> {
        self.cpus.get(cpu as usize)?;
        self.shared.cpus = self.shared.cpus.max(cpu as usize + 1);
        Some(Run(self.step(cpu as usize, 0, observer)))
    }

    /// Takes the next event, if it has none: it still shows that its CPU was not stalled.
    /// Says whether there is room for that CPU.
    #[inline(always)]
    pub fn other_event(&mut self, cpu: u32, at_ns: u64) -> bool {
        let Some(state) = self.cpus.get_mut(cpu as usize) else { return false };
        state.touch(self.shared.advance(stamp(at_ns)));
        self.shared.cpus = self.shared.cpus.max(cpu as usize + 1);
        true
    }

    /// Events of `cpu` were lost before `until_ns`: nothing is measured across them. The earlier
    /// this is said the better, at best right after the CPU's last event before the loss.
    pub fn gap(&mut self, cpu: u32, until_ns: u64, observer: &mut dyn Observer) {
        let index = cpu as usize;
        if index >= self.cpus.len() {
            return;
        }
        self.shared.cpus = self.shared.cpus.max(index + 1);
        let mut step = self.step(index, 0, observer);
        step.each_thread(|step, slot| {
            if step.life(slot).cpu.is_none_or(|cpu| cpu == index) {
                step.abandon_cycle(slot, true);
                step.close(slot, false);
                step.threads.slots[slot].enter(State::Unknown, step.at);
            }
        });
        step.cpus[index].lose(stamp(until_ns), step.observer);
    }

    /// The core runs on the I-pipe, where its clock is the hardware's counter, with a start and a
    /// rate of its own. From now on its timers' dates are not taken for Linux's.
    pub fn assume_ipipe(&mut self) {
        self.shared.clock.set_core_apart();
    }

    /// From now on it takes up no more Linux tasks that have no real-time priority.
    #[inline]
    pub fn ignore_ordinary_tasks(&mut self) {
        self.shared.ordinary_tasks = false;
    }

    /// The recording is over: reports what is still open.
    pub fn finish(&mut self, observer: &mut dyn Observer) {
        let mut step = self.step(0, 0, observer);
        step.each_thread(|step, slot| {
            step.report_starved(slot);
            step.close(slot, false);
        });
        for cpu in step.cpus.iter_mut().filter(|cpu| cpu.last_event.is_some()) {
            cpu.end_span(step.at, step.observer);
        }
    }

    /// The living threads that it measures, with their times up to the last event.
    pub fn threads(&self) -> impl Iterator<Item = Thread> + '_ {
        let used = self.slots[..self.shared.census.high_water].iter();
        used.filter(|life| life.thread.pid != 0).map(|life| life.thread_at(self.shared.now))
    }

    /// Each CPU that had an event.
    pub fn cpus(&self) -> impl Iterator<Item = CpuUsage> + '_ {
        self.heard().map(|cpu| cpu.usage_until(self.shared.now))
    }

    /// Each interrupt seen on each CPU.
    pub fn irqs(&self) -> impl Iterator<Item = IrqUsage> + '_ {
        self.heard().flat_map(Cpu::irqs)
    }

    /// How many events named a thread that there was no room to follow.
    pub fn untracked(&self) -> u64 {
        self.shared.untracked
    }

    fn heard(&self) -> impl Iterator<Item = &Cpu> {
        self.cpus[..self.shared.cpus].iter().filter(|cpu| cpu.last_event.is_some())
    }

    #[inline(always)]
    fn step<'a>(&'a mut self, index: usize, pid: i32, observer: &'a mut dyn Observer) -> Step<'a> {
        Step {
            at: self.shared.now,
            cpus: &mut self.cpus[..self.shared.cpus],
            shared: &mut self.shared,
            threads: Threads { slots: &mut self.slots, chains: &mut self.chains },
            timers: &mut self.timers,
            observer,
            index,
            pid,
        }
    }
}

/// A [`Tracker`] that takes the events of one CPU.
pub struct Run<'a>(Step<'a>);

impl Run<'_> {
    /// As [`Tracker::event`].
    #[inline(always)]
    pub fn event(&mut self, at_ns: u64, binding: &Binding, record: Record<'_>) {
        let (at, cpu) = self.arrive(at_ns);
        cpu.last_signal = core::mem::replace(&mut cpu.this_signal, at);
        if cpu.loose {
            self.0.lapse(binding);
        }
        self.0.read(binding, record);
        if self.0.at >= self.0.shared.next_sweep {
            self.0.sweep();
        }
    }

    /// As [`Tracker::other_event`].
    #[inline(always)]
    pub fn other_event(&mut self, at_ns: u64) {
        self.arrive(at_ns);
    }

    /// Moves on to an event's stamp, and gives that and its CPU.
    #[inline(always)]
    fn arrive(&mut self, at_ns: u64) -> (Ns, &mut Cpu) {
        let step = &mut self.0;
        step.at = step.shared.advance(stamp(at_ns));
        let cpu = &mut step.cpus[step.index];
        cpu.touch(step.at);
        (step.at, cpu)
    }
}

#[inline]
fn stamp(ns: u64) -> Ns {
    ns.min(LIMIT_NS as u64) as Ns
}
