//! What a stream holds beside events.

use std::collections::BTreeMap;

use dovetrace_shared::track::chains::{ChainCycle, ChainSums};

use dovetrace_shared::track::phases::PhaseSums;
use dovetrace_shared::track::sums::{HandlerSums, Overall, Sums};
use dovetrace_shared::track::{CpuUsage, Finding, IrqUsage, Stats, Thread, findings};
use serde::Serialize;

use super::{Facts, Loss, MaxLatency};

/// A place where one CPU's events were lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// Whose events.
    pub cpu: u32,
    /// The CPU's last event before the loss, or `None` if the loss came first.
    pub from_ns: Option<u64>,
    /// When its events are whole again.
    pub to_ns: u64,
    /// How many were lost, and where.
    pub loss: Loss,
}

/// A stretch of a watch-mode capture for which there are events.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Window {
    /// Its start.
    pub from_ns: u64,
    /// Its end.
    pub to_ns: u64,
    /// The instant that it is about.
    pub at_ns: u64,
    /// That instant in nanoseconds since 1970, by the board's clock.
    pub wall_clock_ns: Option<i64>,
    /// Why it was kept, in a few words.
    pub why: String,
}

impl Window {
    /// Dates it by the latest setting of the board's clock.
    pub(crate) fn redate(&mut self, facts: &Facts) {
        self.wall_clock_ns = facts.wall_clock_ns(self.at_ns).or(self.wall_clock_ns);
    }
}

/// What a watching agent has counted since it started. Each summary replaces the one before.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// When watching began.
    pub from_ns: u64,
    /// Up to when it counts.
    pub to_ns: u64,
    /// Each thread's sums, with the counts of its histogram's buckets on the coarse scale.
    pub threads: Vec<(Stats, Vec<(i32, u64)>)>,
    /// Each CPU's time.
    pub cpus: Vec<CpuUsage>,
    /// Each interrupt's.
    pub irqs: Vec<IrqUsage>,
    /// Events seen, as CPU, format id and count.
    pub events: Vec<(u32, u16, u64)>,
    /// Windows that the link had no room for.
    pub dropped_windows: u64,
    /// Events and findings of threads that the agent's tables had no room for.
    pub untracked: u64,
}

/// A [`Summary`] with all that today's tracker counts.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WatchSums {
    /// The watch's extent, its CPUs, interrupts and events, and its threads in version 1.
    pub summary: Summary,
    /// Each thread's sums, with the counts of its histogram's buckets on the coarse scale.
    pub threads: Vec<(Sums, Vec<(i32, u64)>)>,
    /// Each phase's sums and counts, likewise, by its thread's serial number and its own.
    pub phases: BTreeMap<(u64, u8), (PhaseSums, BTreeMap<i32, u64>)>,
    /// The periodic timers that release no thread.
    pub handlers: Vec<HandlerSums>,
    /// Each chain's sums by its id, with the counts of its histogram's buckets on the coarse scale.
    pub chains: BTreeMap<u32, (ChainSums, BTreeMap<i32, u64>)>,
    /// What the agent knows of the recording as a whole.
    pub overall: Overall,
    /// Whether the sums came in version 1, which has no stops, preemptions or late interrupts.
    pub is_version_1: bool,
}

/// A stack, taken by sampling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Where.
    pub cpu: u32,
    /// When.
    pub at_ns: u64,
    /// The thread that was running.
    pub pid: i32,
    /// Kernel addresses, innermost first.
    pub kernel: Vec<u64>,
    /// User addresses, innermost first.
    pub user: Vec<u64>,
}

/// Anything in a stream but an event.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Item<'a> {
    /// Events were lost. This comes as early as it is known, and before the CPU's next event.
    Gap(&'a Gap),
    /// The events up to the next window belong to this one. Windows can come in any order, and
    /// no event comes twice.
    Window(&'a Window),
    /// A watching agent's counts.
    Summary(&'a Summary),
    /// Something notable that a watching agent measured. Summaries count it too.
    Finding(&'a Thread, &'a Finding),
    /// A sampled stack.
    Sample(&'a Sample),
    /// A line that the board wrote on the link's terminal, with the stream's time then.
    Console(u64, &'a str),
    /// A line of the agent's own log, with the stream's time then.
    Log(u64, &'a str),
    /// The board rebooted or the agent restarted: stamps, ids, pids and summaries start anew.
    Restart,
    /// A `Finding` with all that today's tracker tells. A cycle that `amends` another takes that
    /// one's place, if that one came.
    #[doc(hidden)]
    Measured(&'a findings::Thread, &'a findings::Finding),
    /// An interrupt that a watching agent found late.
    #[doc(hidden)]
    LateInterrupt(&'a findings::LateInterrupt),
    /// One of a chain's cycles that a watching agent found notable.
    #[doc(hidden)]
    ChainCycle(&'a ChainCycle),
    /// Follows each `Summary`.
    #[doc(hidden)]
    Sums(&'a WatchSums),
    /// A latency tracer's header, in trace text.
    #[doc(hidden)]
    MaxLatency(&'a MaxLatency),
}
