//! The facts that open a channel: about the board, the agent and the recording. A replay has none
//! about the machine that the agent runs on.

use core::fmt::{self, Display, Write};

use dovetrace_shared::cores;
use dovetrace_shared::wire::{Begin, Message, facts as key};
use nix::sched::CpuSet;

use super::irqs;
use crate::link::{Channel, Closed};
use crate::probe::Device;
use crate::recording::Recording;
use crate::setup::Setup;
use crate::system::file::Folder;
use crate::system::text::{number, valid_text};
use crate::system::{clock, cpus};
use crate::tracefs::Tracefs;

/// The agent's memory.
#[derive(Clone, Copy)]
pub struct Memory {
    /// The most that its tables and rings take.
    pub bytes: usize,
    /// How much of that is each CPU's ring.
    pub ring_bytes: usize,
    /// Whether it is locked.
    pub locked: bool,
}

/// Opens a channel that has no recording.
pub fn of_board(
    channel: &mut Channel<'_>,
    tracefs: Option<&Tracefs<'_>>,
    memory: Memory,
) -> Result<(), Closed> {
    begin(channel, tracefs, None, memory)
}

/// Opens a recording's channel.
pub fn of_recording(
    channel: &mut Channel<'_>,
    recording: &Recording<'_>,
    memory: Memory,
) -> Result<(), Closed> {
    let setup = recording.setup;
    begin(channel, Some(setup.tracefs), Some(recording), memory)?;
    of_setup(channel, setup, recording.buffer_kb)?;
    if setup.tracefs.live { irqs::send_early_irqs(channel) } else { Ok(()) }
}

fn begin(
    channel: &mut Channel<'_>,
    tracefs: Option<&Tracefs<'_>>,
    recording: Option<&Recording<'_>>,
    memory: Memory,
) -> Result<(), Closed> {
    let live = tracefs.is_none_or(|tracefs| tracefs.live);
    channel.send(&Message::Begin(Begin {
        boot: if live { boot_id() } else { [0; 16] },
        recording: recording.map_or(0, |recording| recording.id),
        pages: tracefs.map(|tracefs| tracefs.layout),
        cpus: tracefs.map_or(0, |tracefs| tracefs.cpus as u32),
        replay: !live,
        watch: recording.and_then(|recording| recording.setup.plan.watch.clone()),
    }))?;
    channel.fact(key::AGENT, format_args!(env!("CARGO_PKG_VERSION")))?;
    channel.fact(key::BUILD_ID, format_args!("{}", Hex(crate::log::build_id())))?;
    channel.fact(key::MEMORY_KB, format_args!("{}", memory.bytes >> 10))?;
    channel.fact(key::RING_KB, format_args!("{}", memory.ring_bytes >> 10))?;
    channel
        .fact(key::MEMORY_LOCKED, format_args!("{}", if memory.locked { "yes" } else { "no" }))?;
    if let Some(clock) = tracefs.and_then(|tracefs| tracefs.clock()) {
        channel.fact(key::CLOCK, format_args!("{clock}"))?;
    }
    if live { of_kernel(channel) } else { Ok(()) }
}

fn of_kernel(channel: &mut Channel<'_>) -> Result<(), Closed> {
    if let Ok(names) = nix::sys::utsname::uname() {
        let [release, version, machine] = [names.release(), names.version(), names.machine()]
            .map(|name| valid_text(name.as_encoded_bytes()));
        channel.fact(key::KERNEL, format_args!("{release} {version}"))?;
        channel.fact(key::MACHINE, format_args!("{machine}"))?;
    }
    let mut text = [0; 4096];
    if let Ok(value) = Folder::CURRENT.read(format_args!("/proc/cmdline"), &mut text) {
        channel.send(&Message::Fact { key: key::CMDLINE, value: value.trim_ascii() })?;
    }
    for files in cores::files() {
        if let Some(version) = Folder::CURRENT.text(format_args!("{}", files.version), &mut text) {
            channel.fact(
                key::XENOMAI,
                format_args!("{}{}", files.version_prefix, version.trim_ascii()),
            )?;
        }
    }
    if let Some(gravity_ns) = gravity_ns() {
        channel.fact(key::GRAVITY_NS, format_args!("{gravity_ns}"))?;
    }
    channel.fact(key::WALL_CLOCK_OFFSET_NS, format_args!("{}", clock::wall_clock_offset_ns()))?;
    channel.fact(key::AGENT_CPUS, format_args!("{}", Cpus(cpus::allowed())))
}

/// Sends what the kernel has been set up to record, and the buffer that it has given.
pub fn of_setup(
    channel: &mut Channel<'_>,
    setup: &Setup<'_>,
    given_kb: Option<u32>,
) -> Result<(), Closed> {
    for missing in setup.selection.missing() {
        channel.fact(key::MISSING_EVENT, format_args!("{missing}"))?;
    }
    if setup.tracefs.live {
        of_probe(channel, setup)?;
    }
    if let Some(given_kb) = given_kb {
        channel.fact(key::BUFFER_ASKED_KB, format_args!("{}", setup.buffer_kb))?;
        channel.fact(key::BUFFER_KB, format_args!("{given_kb}"))?;
    }
    if let Some(cpus) = setup.real_time_cpus {
        channel.fact(key::REAL_TIME_CPUS, format_args!("{}", Cpus(cpus)))?;
    }
    let mut line = heapless::String::<{ 2 * Channel::PART }>::new();
    let mut events = setup.selection.chosen().peekable();
    while let Some((system, event)) = events.next() {
        let (before, mark) = if line.is_empty() { (system, ":") } else { ("", ",") };
        let _ = write!(line.as_mut_view(), "{before}{mark}{event}");
        if line.len() > Channel::PART || events.peek().is_none_or(|&(next, _)| next != system) {
            channel.send(&Message::Fact { key: key::EVENTS, value: line.as_bytes() })?;
            line.clear();
        }
    }
    Ok(())
}

fn of_probe(channel: &mut Channel<'_>, setup: &Setup<'_>) -> Result<(), Closed> {
    let is_loaded = if Device::is_there() { "yes" } else { "no" };
    channel.fact(key::PROBE_LOADED, format_args!("{is_loaded}"))?;
    let count = setup.selection.probed_events().count();
    match &setup.probe_fault {
        Some(words) => channel.fact(key::PROBE_ERROR, format_args!("{words}")),
        None => channel.fact(key::PROBE_EVENTS, format_args!("{count}")),
    }
}

/// How early the core fires a user thread's timer.
pub fn gravity_ns() -> Option<u64> {
    cores::files().find_map(|files| {
        let mut text = [0; 128];
        number(
            files
                .gravity_in(Folder::CURRENT.text(format_args!("{}", files.gravity), &mut text)?)?,
        )
    })
}

fn boot_id() -> [u8; 16] {
    let mut text = [0; 36];
    let text = Folder::CURRENT.read(format_args!("/proc/sys/kernel/random/boot_id"), &mut text);
    let digits = text.unwrap_or_default().iter().filter_map(|&byte| char::from(byte).to_digit(16));
    digits.fold(0, |id, digit| id << 4 | u128::from(digit)).to_be_bytes()
}

struct Hex(&'static [u8]);

impl Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

struct Cpus(CpuSet);

impl Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cpus = cpus::members(&self.0).enumerate();
        cpus.try_for_each(|(index, cpu)| write!(f, "{}{cpu}", if index == 0 { "" } else { "," }))
    }
}
