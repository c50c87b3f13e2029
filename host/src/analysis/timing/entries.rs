//! The entries of a result's lists: single findings, with their culprits named.

use dovetrace_shared::track::findings::{Cause, MeasuredTo, Phase, Reason, Release, StopKind};
use serde::Serialize;

use super::words::word;
use super::{CyclePhase, Landing, Who};

/// One wake-up, explained.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WorstWakeup {
    /// Where the thread ran.
    pub cpu: u32,
    /// When it was due.
    pub due_ns: u64,
    /// The same in nanoseconds since 1970, where the recording tells.
    pub wall_clock_ns: Option<i64>,
    /// From then until it ran.
    pub latency_ns: i64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// Whether it is over the threshold.
    pub late: bool,
    /// Whether it is well over what is usual for this thread.
    pub stands_out: bool,
    /// Whether the latency is only a lower bound.
    pub at_least: bool,
    /// What released it.
    #[serde(serialize_with = "word")]
    pub released_by: Release,
    /// Where the latency ends.
    #[serde(serialize_with = "word")]
    pub measured_to: MeasuredTo,
    /// The cause of the longest segment.
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    /// That segment's culprit, if the wake-up is late.
    pub culprit: Option<Who>,
    /// Shares that add up to the latency, in the order in which they began.
    pub segments: Vec<Segment>,
    /// The kernel functions that a late interrupt landed in, innermost first.
    pub stack: Vec<String>,
    /// What the probe saw of that interrupt.
    pub landing: Option<Landing>,
    /// Time that passed between events with nothing that could run between them, or 0.
    pub unexplained_ns: u64,
    /// The longest stretch in which every CPU was silent, or 0.
    pub all_cpus_silent_ns: u64,
    /// One sentence that sums it up.
    pub verdict: String,
}

impl WorstWakeup {
    /// What its segments usually take together, once the tracker has learned that.
    pub fn usual_ns(&self) -> Option<i64> {
        let usual = self.segments.iter().map(|it| it.usual_ns).filter(|&ns| ns != 0);
        usual.reduce(i64::saturating_add)
    }

    /// When the thread ran; or when it was due, if it ran early.
    pub fn end_ns(&self) -> u64 {
        self.due_ns.saturating_add_signed(self.latency_ns.max(0))
    }
}

/// A share of a wake-up's latency.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Segment {
    /// Why it passed.
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    /// Whose doing it was.
    pub culprit: Option<Who>,
    /// More about the culprit, such as its pid or the idle state.
    pub detail: Option<String>,
    /// How long it was.
    pub ns: i64,
    /// How much of that is usual for this thread, or 0.
    pub usual_ns: i64,
}

/// One cycle, explained.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LongCycle {
    /// Where it began.
    pub cpu: u32,
    /// When it was due.
    pub due_ns: u64,
    /// From then until it returned to the wait that paces it.
    pub response_ns: u64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// Whether it had not ended, so that its times are lower bounds.
    pub unfinished: bool,
    /// Whether its response is only a lower bound, because its start or its end was not recorded.
    pub at_least: bool,
    /// Releases that passed while it was busy.
    pub swallowed: u32,
    /// The longest part's cause.
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    /// The longest part's culprit.
    pub culprit: Option<Who>,
    /// The root cause of the longest part. `inversion` is set if any part has one.
    #[serde(flatten)]
    pub root: Root,
    /// Shares that add up to the response.
    pub parts: Vec<Part>,
    /// The phase with the most excess over its usual time, unless there is more outside all phases.
    pub phase: Option<String>,
    /// Its phases, in the order in which they began.
    pub phases: Vec<CyclePhase>,
    /// One sentence that sums it up.
    pub verdict: String,
}

impl LongCycle {
    /// The phase that [`phase`](Self::phase) names.
    pub fn slow_phase(&self) -> Option<&CyclePhase> {
        self.phases.iter().find(|it| self.phase.as_ref() == Some(&it.name))
    }

    /// The part that explains why it was long: the one furthest over its usual length, if that
    /// makes up a tenth of the response; else the longest.
    pub fn telling_part(&self) -> Option<&Part> {
        let excess = |part: &&Part| part.ns.saturating_sub(part.usual_ns);
        let most = self.parts.iter().max_by_key(excess);
        let most = most.filter(|part| excess(part) >= (self.response_ns / 10) as i64);
        most.or(self.parts.iter().max_by_key(|part| part.ns))
    }

    /// When it ended, or how far it was seen.
    pub fn end_ns(&self) -> u64 {
        self.due_ns.saturating_add(self.response_ns)
    }
}

/// A share of a cycle's response.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Part {
    /// What it went to.
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    /// Who had the longest stretch of it.
    pub culprit: Option<Who>,
    /// How long it was.
    pub ns: i64,
    /// How much of that is usual for this thread, or 0.
    pub usual_ns: i64,
    /// Its root cause.
    #[serde(flatten)]
    pub root: Root,
}

/// A wait for a mutex.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LockWait {
    /// Where it began.
    pub cpu: u32,
    /// When.
    pub at_ns: u64,
    /// How long it lasted.
    pub wait_ns: u64,
    /// Who held the mutex, if known.
    pub holder: Option<Who>,
    /// The priority that the holder was boosted to.
    pub boosted_to: Option<i16>,
    /// The mutex's address, if known.
    pub lock: Option<String>,
    /// The root cause of the wait.
    #[serde(flatten)]
    pub root: Root,
    /// One sentence that sums it up.
    pub verdict: String,
}

/// An out-of-band thread's move to the in-band stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ModeSwitch {
    /// Where.
    pub cpu: u32,
    /// When.
    pub at_ns: u64,
    /// Why.
    #[serde(serialize_with = "word")]
    pub reason: Reason,
    /// When in its life.
    #[serde(serialize_with = "word")]
    pub phase: Phase,
    /// Until it was out-of-band again, if that was seen.
    pub in_band_ns: Option<u64>,
    /// The Linux system call's name, else its number.
    pub syscall: Option<String>,
    /// That number.
    pub syscall_number: Option<u32>,
    /// The faulting instruction's address.
    pub fault_address: Option<String>,
    /// The trap's number.
    pub trap: Option<u32>,
    /// The place in the user's code and its callers, as far as they can be resolved.
    pub place: Vec<String>,
    /// The libraries' frames inside that place, innermost first.
    pub via: Vec<String>,
}

/// The root cause of a wait: what is found by following it from each thread to the one that it
/// waited for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Root {
    #[serde(rename = "root_cause", serialize_with = "word")]
    pub cause: Cause,
    #[serde(rename = "root_culprit")]
    pub culprit: Option<Who>,
    /// Whether a thread of lower priority kept the one that was waited for from running.
    pub inversion: bool,
}

/// A stretch for which a thread that was at work lost its CPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Preemption {
    pub cpu: u32,
    pub at_ns: u64,
    pub ns: u64,
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    pub culprit: Option<Who>,
    /// One sentence that sums it up.
    pub verdict: String,
}

/// A loop that stands still, or its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Stop {
    #[serde(serialize_with = "word")]
    pub kind: StopKind,
    /// Where it last ran.
    pub cpu: u32,
    /// Since when.
    pub at_ns: u64,
    /// Until its exit, else so far.
    pub for_ns: u64,
    /// What it does instead.
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    /// Who holds what it waits for, has its CPU, used to wake it, or killed it.
    pub culprit: Option<Who>,
    /// The address of the object that it waits for.
    pub waits_on: Option<String>,
    /// Where the chain of holders ends.
    #[serde(flatten)]
    pub root: Root,
    /// Whether that chain leads back into itself.
    pub deadlock: bool,
    /// One sentence that sums it up.
    pub verdict: String,
}

/// A timer's or a steady device's interrupt that came later than the threshold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LateInterrupt {
    pub cpu: u32,
    pub irq: i32,
    /// The timer or the device that it was for.
    pub source: Option<Who>,
    pub due_ns: u64,
    pub late_ns: u64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// The task that had the CPU when it was due.
    pub task: Option<Who>,
    /// Whether it released a thread, whose wake-up tells of it too.
    pub has_thread: bool,
    /// What the probe saw of it.
    pub landing: Option<Landing>,
}
