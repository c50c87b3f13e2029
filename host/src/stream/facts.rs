//! What a recording says about the board and about itself.

use std::collections::BTreeMap;

use dovetrace_shared::cores::{self, Core};
use dovetrace_shared::kernel::PageLayout;
use dovetrace_shared::track::Rules;
use dovetrace_shared::wire::facts;
use serde::{Deserialize, Serialize};

/// The board, and how it was recorded. What an input does not tell is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The kernel's release and build.
    pub kernel: Option<String>,
    /// Its architecture, as `uname -m` has it.
    pub machine: Option<String>,
    /// Its command line.
    pub cmdline: Option<String>,
    /// Xenomai's version.
    pub xenomai: Option<String>,
    /// How many CPUs it has; at least one more than the highest seen.
    pub cpus: u32,
    /// The trace clock's name.
    pub clock: Option<String>,
    /// How early the core fires a user thread's timer.
    pub gravity_ns: Option<u64>,
    /// The events that were enabled, as `subsystem:event`.
    pub events: Vec<String>,
    /// Whether an agent replayed it from files.
    pub replay: bool,
    /// What to add to a stamp to get nanoseconds since 1970.
    pub wall_clock_offset_ns: Option<i64>,
    /// The kernel's page layout.
    #[serde(skip)]
    pub pages: Option<PageLayout>,
    /// For a watch-mode capture, the rules that the agent judged by.
    #[serde(skip)]
    pub watch: Option<Rules>,
    /// Events that were asked for and that the kernel lacks.
    #[serde(skip)]
    pub missing_events: Vec<String>,
    /// The agent's other facts, by their keys in [`dovetrace_shared::wire::facts`].
    #[serde(skip)]
    pub other: BTreeMap<String, String>,
    /// The board's files that the agent sent for `doctor`, by path.
    #[serde(skip)]
    pub files: BTreeMap<String, Vec<u8>>,
}

/// The key under which the host counts, among the other facts, what it could not decode.
const UNDECODED: &str = "undecoded_messages";

impl Facts {
    /// How many of the agent's messages could not be decoded, and could change any figure.
    pub(crate) fn undecoded_messages(&self) -> u64 {
        self.other.get(UNDECODED).and_then(|count| count.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn set_undecoded_messages(&mut self, count: u64) {
        self.other.extend((count > 0).then(|| (UNDECODED.into(), count.to_string())));
    }

    /// Whether it is of a watch that was running before the host asked.
    pub(crate) fn is_joined(&self) -> bool {
        self.other.get(facts::JOINED).is_some_and(|joined| joined == "yes")
    }

    /// The out-of-band core that the agent found running, or whose events it enabled.
    pub(crate) fn core(&self) -> Option<&'static Core> {
        let by_events = || self.events.iter().find_map(|it| cores::by_event(it.split_once(':')?.1));
        self.xenomai.as_deref().and_then(cores::by_version).or_else(by_events)
    }

    /// An instant in nanoseconds since 1970, by the latest setting of the board's clock.
    pub(crate) fn wall_clock_ns(&self, at_ns: u64) -> Option<i64> {
        self.wall_clock_offset_ns?.checked_add_unsigned(at_ns)
    }

    /// Whether its kernel is older than Linux 5.17, which took the top bit of an event's flags.
    /// Until then that bit was Dovetail's for the out-of-band stage, and PREEMPT_RT's for a lazy
    /// reschedule.
    pub fn has_old_flags(&self) -> bool {
        let mut numbers = self.kernel.iter().flat_map(|release| release.split(['.', '-']));
        let mut number = || numbers.next()?.parse::<u32>().ok();
        number().zip(number()).is_some_and(|version| version < (5, 17))
    }
}
