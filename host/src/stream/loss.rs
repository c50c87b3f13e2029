//! Counts of lost events.

use serde::{Deserialize, Serialize};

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
    /// Some events, and nothing more is known.
    pub const UNCOUNTED: Self = Self { kernel: 0, agent: 0, link: 0, uncounted: true };

    /// This many in the kernel's ring.
    pub fn in_kernel(count: u64) -> Self {
        Self { kernel: count, ..Self::default() }
    }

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
