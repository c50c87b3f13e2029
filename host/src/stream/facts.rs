//! What a recording says about the board and about itself.

use std::collections::BTreeMap;

use dovetrace_shared::kernel::PageLayout;
use dovetrace_shared::track::Rules;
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
    /// How early Cobalt fires a user thread's timer.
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

/// Events lost, by where. Each count is what is known: there may be more if `uncounted`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    /// Overwritten in the kernel's ring.
    pub kernel: u64,
    /// Dropped by the agent.
    pub agent: u64,
    /// Lost on the link, or damaged in the file.
    pub link: u64,
    /// Whether some were lost whose number is unknown.
    pub uncounted: bool,
}

impl Loss {
    /// Both losses together.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            kernel: self.kernel.saturating_add(other.kernel),
            agent: self.agent.saturating_add(other.agent),
            link: self.link.saturating_add(other.link),
            uncounted: self.uncounted || other.uncounted,
        }
    }

    /// How many were lost anywhere, or `None` if that is unknown.
    pub fn total(self) -> Option<u64> {
        (!self.uncounted).then(|| self.kernel.saturating_add(self.agent).saturating_add(self.link))
    }
}

/// A file mapped for execution in a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its first address.
    pub start: u64,
    /// The address after its last.
    pub end: u64,
    /// Where `start` lies in the file.
    pub offset: u64,
    /// The file's path on the board.
    pub path: String,
}
