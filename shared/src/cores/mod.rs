//! All that is known of each core: its tracepoints and their fields, its event sets, and what its
//! names mean. A core turns a record into a [`Signal`]; the tracker sees nothing else.

pub mod cobalt;
pub mod evl;
mod fields;
pub mod linux;
pub mod marks;

use fields::Fields;

use crate::kernel::{Format, Record};
use crate::track::Memory;
use crate::track::engine::{Engine, Intake};
use crate::track::findings::{CoreId, Observer};
use crate::track::phases::Mark;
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
    /// The subsystem of its scheduler's events.
    pub system: &'static str,
    /// What the names of its own events begin with.
    pub event_prefix: &'static str,
    /// What is recorded by default: as few events as name a cause between an interrupt and its thread,
    /// and any that cost a healthy wake-up nothing.
    pub default_events: &'static [&'static str],
    /// The default events that any busy system emits. If a recording has none of one, it was not
    /// enabled.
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
    /// The event that identifies a mutex's holder where no boost does, as `subsystem:event`.
    pub lock_release_event: Option<&'static str>,
    /// The event that has the number of the system call behind a mode switch, as `subsystem:event`.
    pub syscall_event: &'static str,
    /// A thread has arrived in-band. This is the core's only event at which a stack can be taken:
    /// at any other, the kernel loses the stack and warns, or hangs.
    pub in_band_event: Option<&'static str>,
    /// An application asks for the trace to be kept.
    pub trigger_event: Option<&'static str>,
    /// A pattern for all of an out-of-band core's events.
    pub all_events: Option<&'static str>,
    /// Patterns for what stands in for Dovetail's events on the I-pipe.
    pub ipipe_events: &'static [&'static str],
    /// Events with a field that refers to something, which their print formats do not show.
    pub references: &'static [(&'static str, &'static str, Referent)],
    /// Where a running kernel tells of an out-of-band core.
    pub files: Option<Files>,
}

/// An out-of-band core's files. Reading them disturbs no thread.
#[derive(Debug)]
pub struct Files {
    /// It reads `disabled` if the kernel was booted without the core, whose events it still has.
    pub state: &'static str,
    /// It exists while the core runs, and has its version.
    pub version: &'static str,
    /// What goes before that to make Xenomai's version.
    pub version_prefix: &'static str,
    /// It has the gravity of user threads' timers, in nanoseconds.
    pub gravity: &'static str,
    /// What stands before and after that number, in one word.
    pub gravity_affixes: (&'static str, &'static str),
    /// It has the CPUs that the core runs threads on.
    pub cpus: &'static str,
    /// Whether that is a mask in hexadecimal, or a list.
    pub cpus_are_a_mask: bool,
}

impl Files {
    /// The digits of the gravity, in the text of its file.
    pub fn gravity_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        let (before, after) = self.gravity_affixes;
        text.split_ascii_whitespace().find_map(|it| it.strip_prefix(before)?.strip_suffix(after))
    }
}

/// What a field refers to, which the host must be told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Referent {
    /// Kernel symbols.
    Symbols,
    /// A constant string in the kernel.
    String,
    /// Places in the current process.
    UserCode,
    /// A thread that has just become a real-time one.
    NewThread,
    /// An interrupt, by its number.
    Irq,
    /// The kernel symbols and the user code in a sampled stack.
    Sample,
}

/// The out-of-band cores.
pub static OUT_OF_BAND: &[&Core] = &[&cobalt::CORE, &evl::CORE];

/// Every core, Linux last.
pub fn all() -> impl Iterator<Item = &'static Core> + Clone {
    OUT_OF_BAND.iter().copied().chain([&linux::CORE])
}

/// The files of each out-of-band core.
pub fn files() -> impl Iterator<Item = &'static Files> {
    OUT_OF_BAND.iter().filter_map(|core| core.files.as_ref())
}

/// The out-of-band core that has an event of this name.
pub fn by_event(name: &str) -> Option<&'static Core> {
    OUT_OF_BAND.iter().copied().find(|core| name.starts_with(core.event_prefix))
}

/// The core of this version of Xenomai, as the agent gives it.
pub fn by_version(version: &str) -> Option<&'static Core> {
    let prefix = |core: &Core| core.files.as_ref().map_or("", |files| files.version_prefix);
    let fitting = OUT_OF_BAND.iter().copied().filter(|core| version.starts_with(prefix(core)));
    fitting.max_by_key(|core| prefix(core).len())
}

/// The out-of-band core with this number, if this release knows it.
pub fn by_id(id: CoreId) -> Option<&'static Core> {
    OUT_OF_BAND.iter().copied().find(|core| core.id == id)
}

/// How the tracker reads one tracepoint's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding(Tracepoint);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
enum Tracepoint {
    Linux(linux::Tracepoint),
    Cobalt(cobalt::Tracepoint),
    Evl(evl::Tracepoint),
    Mark(marks::Tracepoint),
}

impl Binding {
    /// Whether the tracker reads the tracepoint of this name, which saves reading other formats.
    #[inline]
    pub fn reads(name: &str) -> bool {
        Self::bind(name, None).is_some()
    }

    /// The binding for a format, if the tracker reads that tracepoint and it has the fields.
    #[inline]
    pub fn of(format: &Format<'_>) -> Option<Self> {
        Self::bind(format.name, Some(format))
    }

    #[inline]
    fn bind(name: &str, format: Option<&Format<'_>>) -> Option<Self> {
        let fields = &Fields::of(format);
        let linux = linux::Tracepoint::bind(name, fields).map(Tracepoint::Linux);
        linux
            .or_else(|| cobalt::Tracepoint::bind(name, fields).map(Tracepoint::Cobalt))
            .or_else(|| evl::Tracepoint::bind(name, fields).map(Tracepoint::Evl))
            .or_else(|| marks::Tracepoint::bind(name, fields).map(Tracepoint::Mark))
            .filter(|_| fields.are_all_there())
            .map(Self)
    }

    /// Whether its events show that the core runs on the I-pipe.
    pub fn shows_ipipe(&self) -> bool {
        matches!(self.0, Tracepoint::Cobalt(cobalt::Tracepoint::IpipeEntry { .. }))
    }

    /// The out-of-band core whose tracepoint it is.
    #[doc(hidden)]
    pub fn core(&self) -> Option<&'static Traits> {
        match self.0 {
            Tracepoint::Linux(_) | Tracepoint::Mark(_) => None,
            Tracepoint::Cobalt(_) => Some(&cobalt::CORE.traits),
            Tracepoint::Evl(_) => Some(&evl::CORE.traits),
        }
    }

    /// What a record says.
    #[doc(hidden)]
    pub fn read<'a>(&self, record: Record<'a>) -> Signal<'a> {
        match &self.0 {
            Tracepoint::Linux(tracepoint) => tracepoint.read(&record),
            Tracepoint::Cobalt(tracepoint) => tracepoint.read(&record),
            Tracepoint::Evl(tracepoint) => tracepoint.read(&record),
            Tracepoint::Mark(_) => Signal::Other,
        }
    }

    /// The mark that a record is, if it is one. It is of the record's own task.
    #[doc(hidden)]
    pub fn mark(&self, record: Record<'_>) -> Option<Mark> {
        if let Tracepoint::Mark(tracepoint) = &self.0 { tracepoint.read(&record) } else { None }
    }

    /// Gives the tracker one of its events.
    #[doc(hidden)]
    #[inline(never)]
    pub fn feed(&self, intake: &mut Intake<'_>, at_ns: u64, record: &Record<'_>) {
        let signal = &match &self.0 {
            Tracepoint::Linux(tracepoint) => {
                intake.set_origin(origin(None, record));
                tracepoint.read(record)
            }
            Tracepoint::Cobalt(tracepoint) => {
                // On the I-pipe, the core's clock is the hardware's counter, with a start and a rate of its own.
                if self.shows_ipipe() {
                    intake.assume_own_clock();
                }
                intake.set_origin(origin(Some(&cobalt::CORE.traits), record));
                tracepoint.read(record)
            }
            Tracepoint::Evl(tracepoint) => {
                intake.set_origin(origin(Some(&evl::CORE.traits), record));
                tracepoint.read(record)
            }
            Tracepoint::Mark(_) => return self.feed_mark(intake, at_ns, record),
        };
        intake.signal(at_ns, signal);
    }

    #[cold]
    fn feed_mark(&self, intake: &mut Intake<'_>, at_ns: u64, record: &Record<'_>) {
        // A mark of `dovetrace.h` may have been made on another CPU, so it does not show that this
        // one was running.
        if !matches!(self.0, Tracepoint::Mark(marks::Tracepoint::Stored { .. })) {
            intake.other_event(at_ns);
        }
        if let Some(mark) = self.mark(*record) {
            intake.mark(record.pid(), at_ns, mark);
        }
    }
}

/// Where a record of this core comes from.
fn origin(core: Option<&'static Traits>, record: &Record<'_>) -> Origin {
    let bytes = record.bytes.first_chunk().unwrap_or(&[0; Record::COMMON_SIZE]);
    let record = Record { bytes, ..*record };
    let flags = record.flags();
    let context = match (flags & Record::HARDIRQ, flags & Record::SOFTIRQ) {
        (0, 0) => Context::Task,
        (0, _) => Context::Softirq,
        _ => Context::Hardirq,
    };
    Origin { core, pid: record.pid(), context, need_resched: flags & Record::NEED_RESCHED != 0 }
}

/// Gives an engine its next event, with the binding of its format if that has one.
#[inline(always)]
pub fn feed<M: Memory>(
    engine: &mut Engine<M>,
    (cpu, at_ns): (u32, u64),
    binding: Option<&Binding>,
    record: Record<'_>,
    observer: &mut dyn Observer,
) {
    let Some(binding) = binding else {
        engine.other_event(cpu, at_ns);
        return;
    };
    if let Some(intake) = &mut engine.intake(cpu, observer) {
        binding.feed(intake, at_ns, &record);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cores_files_give_its_gravity_and_its_version_gives_the_core() {
        let texts =
            ["gravity: irq=99 kernel=1200 user=3350\ndevices: timer=lapic", "0i 3000k 3350u\n"];
        for ((core, files), text) in OUT_OF_BAND.iter().zip(files()).zip(texts) {
            assert_eq!(files.gravity_in(text), Some("3350"));
            let version = format!("{}36", files.version_prefix);
            assert_eq!(by_version(&version).map(|it| it.id), Some(core.id));
        }
    }
}
