//! What to record: a host's settings, or the agent's own flags.

use dovetrace_shared::wire::{Settings, Watch, tagged};
use nix::sched::CpuSet;

use crate::fault::{Result, fault};
use crate::system::cpus;

/// The longest list of events, in bytes.
const MAX_EVENTS_TEXT: usize = 4096;
/// The highest sampling rate.
pub const MAX_SAMPLE_HZ: u32 = 20_000;
/// The largest kernel buffer for one CPU, in KiB.
pub const MAX_BUFFER_KB: u32 = 1 << 20;

/// The settings of one recording. [`Settings`] describes each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    events: heapless::String<MAX_EVENTS_TEXT>,
    pub buffer_kb: Option<u32>,
    pub real_time_cpus: Option<CpuSet>,
    pub duration_ns: Option<u64>,
    pub watch: Option<Watch>,
    pub stacks: heapless::String<256>,
    pub user_stacks: bool,
    pub sample_hz: Option<u32>,
    /// Those that version 1 has no place for.
    pub extras: tagged::Settings,
}

impl Plan {
    /// Checks and copies settings.
    pub fn new(settings: &Settings<'_>) -> Result<Self> {
        let Settings { buffer_kb, duration_ns, user_stacks, sample_hz, .. } = *settings;
        if sample_hz.is_some_and(|hz| !(1..=MAX_SAMPLE_HZ).contains(&hz)) {
            return Err(fault!("the sampling rate must be from 1 to {MAX_SAMPLE_HZ} Hz"));
        }
        if buffer_kb.is_some_and(|kb| !(1..=MAX_BUFFER_KB).contains(&kb)) {
            return Err(fault!("the kernel's buffer must be from 1 to {MAX_BUFFER_KB} KiB"));
        }
        let real_time_cpus = match settings.real_time_cpus {
            "" => None,
            list => Some(
                cpus::parse_list(list)
                    .ok_or_else(|| fault!("`{list}` is not a list of CPUs such as 1,4-7"))?,
            ),
        };
        let too_long = |_| fault!("the list of events is too long; use patterns such as `sched*`");
        Ok(Self {
            events: settings.events.try_into().map_err(too_long)?,
            stacks: settings.stacks.try_into().map_err(too_long)?,
            watch: settings.watch.clone(),
            buffer_kb,
            real_time_cpus,
            duration_ns,
            user_stacks,
            sample_hz,
            extras: tagged::Settings::default(),
        })
    }

    /// The same with these further settings.
    pub fn with(self, extras: tagged::Settings) -> Self {
        Self { extras, ..self }
    }

    /// The list of events.
    pub fn events(&self) -> &str {
        if self.events.is_empty() { "default" } else { &self.events }
    }

    /// Whether both trace the same and judge it alike.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.events(), &self.watch, &self.stacks, self.sample_hz, &self.extras)
            == (other.events(), &other.watch, &other.stacks, other.sample_hz, &other.extras)
    }
}

/// The items of a list between commas.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim_ascii).filter(|item| !item.is_empty())
}
