//! The tags of chains' rules, cycles and sums. A tag is never changed or used again.

use super::field::{Key, Raw, Skipped, Unread, Writer};
use super::value::*;
use crate::track::Name;
use crate::track::chains::{ChainCycle, ChainRule, ChainSums, Stage, StageSums};

/// Part of a chain's histogram of end-to-end times.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChainBuckets {
    /// The id in that chain's sums.
    pub id: u32,
    /// Buckets on the coarse scale, each with its count.
    pub counts: heapless::Vec<(i32, u64), MAX_BUCKETS>,
}

section!(ChainBuckets { 1 id, 2 counts });
section!(ChainRule { 1 threads, 2 deadline_ns });
section!(ChainCycle {
    1 rule, 2 due_ns, 3 estimated, 4 release, 5 stages, 6 unmeasured, 7 missed_deadline,
});
section!(Stage { 1 pid, 2 name, 3 cpu, 4 ns, 5 usual_ns, 6 part });
section!(ChainSums {
    1 id, 2 rule, 3 deadline_ns, 4 release, 5 stages, 6 end_to_end, 7 unmeasured,
    8 deadline_misses, 9 last_ns, 10 longest_pause_ns,
});
section!(StageSums { 1 name, 2 time });

/// A rule with too many threads keeps its first and its last, as those between are optional.
impl Pooled for Name {
    fn pool(&mut self, other: Self) {
        *self = other;
    }
}

/// Rules that do not fit are dropped. The host sees from the sums which ones the agent has.
impl Pooled for ChainRule {
    fn pool(&mut self, _: Self) {}
}

impl Pooled for Stage {
    fn pool(&mut self, other: Self) {
        *self = Self { name: other.name, ns: self.ns.saturating_add(other.ns), ..Self::blank() };
    }
}

impl Pooled for StageSums {
    fn pool(&mut self, other: Self) {
        *self = Self { name: other.name, ..Self::blank() };
    }
}
