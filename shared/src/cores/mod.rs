//! All that is known of each core: its tracepoints and their fields, its event sets, and what its
//! names mean. A core turns a record into a [`Signal`]; the tracker sees nothing else.

pub mod cobalt;
mod fields;
pub mod linux;

use fields::Fields;

use crate::kernel::{Format, Record};
use crate::track::Memory;
use crate::track::engine::Engine;
use crate::track::findings::{CoreId, Observer};
use crate::track::signal::{Context, Origin, Signal, Traits};

/// A scheduler that dovetrace can follow. Events are given as `subsystem:event` in the sets, and by
/// their own names elsewhere.
#[derive(Debug)]
pub struct Core {
    /// Its number.
    pub id: CoreId,
    /// Its name in JSON.
    pub name: &'static str,
    /// Its name in a sentence.
    pub title: &'static str,
    /// What the tracker must know of it.
    pub traits: Traits,
    /// What the names of its own events begin with.
    pub event_prefix: &'static str,
    /// What is recorded by default: as few events as name a cause between an interrupt and its thread,
    /// and any that cost a healthy wake-up nothing.
    pub default_events: &'static [&'static str],
    /// Those of them that every busy system emits, so that their absence shows that they were off.
    pub everyday_events: &'static [&'static str],
    /// A timer's handler begins.
    pub timer_expiry_event: &'static str,
    /// A thread is woken.
    pub wakeup_event: &'static str,
    /// It gives the CPU to another thread.
    pub switch_event: &'static str,
    /// An interrupt arrives.
    pub irq_entry_event: &'static str,
    /// A thread leaves for the in-band stage.
    pub mode_switch_event: Option<&'static str>,
    /// What names the holder of a mutex that is not boosted, as `subsystem:event`.
    pub lock_release_event: Option<&'static str>,
    /// What names the system call behind a mode switch, as `subsystem:event`.
    pub syscall_event: &'static str,
}

/// The out-of-band cores.
pub const OUT_OF_BAND: &[&Core] = &[&cobalt::CORE];

/// The out-of-band core with this number, if this release knows it.
pub fn by_id(id: CoreId) -> Option<&'static Core> {
    OUT_OF_BAND.iter().copied().find(|core| core.id == id)
}

/// How the tracker reads one tracepoint's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding(Tracepoint);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tracepoint {
    Linux(linux::Tracepoint),
    Cobalt(cobalt::Tracepoint),
}

impl Binding {
    /// Whether the tracker reads the tracepoint of this name, which saves reading other formats.
    pub fn reads(name: &str) -> bool {
        Self::bind(name, Fields::any()).is_some()
    }

    /// The binding for a format, if the tracker reads that tracepoint and it has the fields.
    pub fn of(format: &Format<'_>) -> Option<Self> {
        Self::bind(format.name, Fields::of(format))
    }

    fn bind(name: &str, fields: Fields<'_>) -> Option<Self> {
        let linux = linux::Tracepoint::bind(name, fields).map(Tracepoint::Linux);
        linux.or_else(|| cobalt::Tracepoint::bind(name, fields).map(Tracepoint::Cobalt)).map(Self)
    }

    /// Whether its events show that the core runs on the I-pipe.
    pub fn shows_ipipe(&self) -> bool {
        matches!(self.0, Tracepoint::Cobalt(cobalt::Tracepoint::IpipeEntry { .. }))
    }

    /// What a record says, and whose it is.
    fn read<'a>(&self, record: Record<'a>) -> (Option<Traits>, Option<Signal<'a>>) {
        match &self.0 {
            Tracepoint::Linux(tracepoint) => (None, tracepoint.read(record)),
            Tracepoint::Cobalt(tracepoint) => (Some(cobalt::CORE.traits), tracepoint.read(record)),
        }
    }
}

/// Gives an engine its next event, with the binding of its format if that has one.
pub fn feed<M: Memory>(
    engine: &mut Engine<M>,
    (cpu, at_ns): (u32, u64),
    binding: Option<&Binding>,
    record: Record<'_>,
    observer: &mut dyn Observer,
) {
    let Some((core, Some(signal))) = &binding.map(|binding| binding.read(record)) else {
        engine.other_event(cpu, at_ns);
        return;
    };
    // On the I-pipe, the core's clock is the hardware's counter, with a start and a rate of its own.
    if binding.is_some_and(Binding::shows_ipipe) {
        engine.assume_own_clock();
    }
    let flags = record.flags();
    let context = match (flags & Record::HARDIRQ, flags & Record::SOFTIRQ) {
        (0, 0) => Context::Task,
        (0, _) => Context::Softirq,
        _ => Context::Hardirq,
    };
    let need_resched = flags & Record::NEED_RESCHED != 0;
    let origin = Origin { core: *core, pid: record.pid(), context, need_resched };
    engine.signal((cpu, at_ns), origin, signal, observer);
}
