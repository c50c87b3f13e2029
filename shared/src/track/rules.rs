//! What counts as late, for all threads and for some by name.

use serde::{Deserialize, Serialize};

use super::Name;
use crate::glob;

/// The threshold where the user sets none.
pub const DEFAULT_THRESHOLD_NS: u64 = 50_000;
/// How many thresholds, and how many deadlines, can be set by name.
pub const MAX_NAMED_LIMITS: usize = 16;

/// One kind of limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// For threads that no pattern matches.
    pub all_ns: Option<u64>,
    /// Patterns of thread names, each with its limit. The last that matches holds.
    pub named_ns: heapless::Vec<(Name, u64), MAX_NAMED_LIMITS>,
}

impl Limit {
    /// The limit for a thread of this name.
    pub fn of(&self, name: &Name) -> Option<u64> {
        let mut named = self.named_ns.iter().rev();
        let found = named.find(|(pattern, _)| glob::matches(pattern.as_bytes(), name.as_bytes()));
        found.map(|&(_, ns)| ns).or(self.all_ns)
    }
}

/// How the tracker judges what it measures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// A wake-up with more latency is late.
    pub threshold: Limit,
    /// A cycle with a longer response misses its deadline.
    pub deadline: Limit,
    /// Nothing is reported of a thread until this long after it was first seen.
    pub warm_up_ns: u64,
}

impl Rules {
    /// The threshold for a thread of this name, [`DEFAULT_THRESHOLD_NS`] if none is set.
    pub fn threshold_ns(&self, name: &Name) -> u64 {
        self.threshold.of(name).unwrap_or(DEFAULT_THRESHOLD_NS)
    }
}
