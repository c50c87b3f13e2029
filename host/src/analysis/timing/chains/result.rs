//! What was measured from end to end, as the JSON has it.

use dovetrace_shared::track::findings::{Cause, Release};
use serde::Serialize;

use super::Identity;
use crate::analysis::timing::{Distribution, Percentiles, Range, Root, Who, word};

/// Threads that wake each other in turn.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Chain {
    /// Their names, in that order.
    pub threads: Vec<String>,
    /// How many restarts of the stream came before it, and what tells it from the others since.
    #[serde(skip)]
    pub life: (u32, Identity),
    /// Whether the user named it.
    pub named: bool,
    /// What releases its first thread.
    #[serde(serialize_with = "word")]
    pub released_by: Release,
    /// The end-to-end time over which it misses its deadline.
    pub deadline_ns: Option<u64>,
    /// Whether the verdict says that it, or its deadline, cannot be judged.
    #[serde(skip)]
    pub is_in_doubt: bool,
    /// Inputs whose way was measured.
    pub count: u64,
    /// Inputs for which a backlog or a fan-in left unclear which output they led to.
    pub unmeasured: u64,
    /// Inputs of either kind that are known to have missed the deadline.
    pub deadline_misses: u64,
    /// From the first thread's due instant to the end of the last one's cycle; all 0 with no count.
    pub end_to_end_ns: Percentiles,
    /// All those times, in buckets.
    pub histogram: Distribution,
    /// Each thread's share of them.
    pub stages: Vec<StageShare>,
    /// The longest.
    pub worst: Vec<WorstChainCycle>,
}

impl Chain {
    /// What a sentence or a table calls it.
    pub fn title(&self) -> String {
        title(&self.threads)
    }

    pub fn has_trouble(&self) -> bool {
        self.deadline_misses > 0
    }
}

/// What a sentence or a table calls a chain of these threads.
pub fn title(threads: &[String]) -> String {
    threads.join(" → ")
}

/// One thread's times in a chain: from its due instant until it woke the next, or for the last
/// until the end of its cycle.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct StageShare {
    pub thread: String,
    pub ns: Range,
    /// Its part of all the end-to-end time, from 0 to 1.
    pub share: f64,
}

/// One input's way through a chain, explained.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WorstChainCycle {
    /// When the first thread was due.
    pub due_ns: u64,
    /// From then until the end of the last thread's cycle.
    pub end_to_end_ns: i64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// Whether the time is only a lower bound, and counts as unmeasured.
    pub at_least: bool,
    pub missed_deadline: bool,
    /// The thread whose stage has the most excess over its usual time.
    pub stage: String,
    /// What most of that excess went to.
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    /// Whose doing that was: that thread's, unless another held it up.
    pub culprit: Option<Who>,
    /// Where that leads when waits are followed.
    #[serde(flatten)]
    pub root: Root,
    /// Shares that add up to the end-to-end time.
    pub stages: Vec<StageTime>,
    /// One sentence that sums it up.
    pub verdict: String,
}

impl WorstChainCycle {
    /// When it ended, or how far it is known to have lasted.
    pub fn end_ns(&self) -> u64 {
        self.due_ns.saturating_add_signed(self.end_to_end_ns.max(0))
    }

    /// What its stages usually take together.
    pub fn usual_ns(&self) -> i64 {
        self.stages.iter().fold(0, |sum, stage| sum.saturating_add(stage.usual_ns))
    }

    /// Whether a tenth of it or more is excess over that.
    pub fn stands_out(&self) -> bool {
        self.end_to_end_ns.saturating_sub(self.usual_ns()) >= self.end_to_end_ns / 10
    }
}

/// One thread's share of one end-to-end time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StageTime {
    pub thread: String,
    pub pid: i32,
    /// Where it began to run.
    pub cpu: u32,
    /// When it was due.
    pub due_ns: u64,
    pub ns: i64,
    /// What it usually takes.
    pub usual_ns: i64,
}
