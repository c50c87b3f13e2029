//! Today's result in the released types.

use dovetrace_shared::track::{self, findings};

use super::result::*;
use crate::analysis::timing::{self, Who, Word};

/// `copy!(from => FIELDS; LISTS; REST)` builds `Self`: it clones FIELDS, converts each item of
/// LISTS, and takes REST as written.
macro_rules! copy {
    ($from:ident => $($field:ident)*; $($list:ident)*; $($rest:tt)*) => {
        Self {
            $($field: Clone::clone(&$from.$field),)*
            $($list: $from.$list.iter().map(Into::into).collect(),)*
            $($rest)*
        }
    };
}

fn name(who: &Option<Who>) -> Option<String> {
    who.as_deref().map(Into::into)
}

impl From<&timing::Latency> for Latency {
    fn from(it: &timing::Latency) -> Self {
        let stops = it.threads.iter().flat_map(|thread| &thread.stops).map(|stop| &stop.verdict);
        copy!(it => schema recording start_ns duration_ns lost loss watch cpus irqs untracked record_next;
            threads;
            notes: stops.chain(&it.notes).cloned().collect())
    }
}

impl From<&timing::ThreadLatency> for ThreadLatency {
    fn from(it: &timing::ThreadLatency) -> Self {
        copy!(it => name pid life process priority threshold_ns deadline_ns wakeups latency_ns
            last_latency_ns histogram cycles response_ns execution_ns period_ns jitter_ns time;
            worst culprits longest_cycles overruns deadline_misses lock_waits mode_switches
            benign_mode_switches;
            class: it.class.name(), totals: it.totals.basic)
    }
}

impl From<&timing::WorstWakeup> for WorstWakeup {
    fn from(it: &timing::WorstWakeup) -> Self {
        copy!(it => cpu due_ns wall_clock_ns latency_ns estimated late stack unexplained_ns
            all_cpus_silent_ns verdict;
            segments;
            released_by: it.released_by.name(), measured_to: it.measured_to.name(),
            cause: Cause::nearest(it.cause), culprit: name(&it.culprit))
    }
}

impl From<&timing::Segment> for Segment {
    fn from(it: &timing::Segment) -> Self {
        copy!(it => detail ns; ; cause: Cause::nearest(it.cause), culprit: name(&it.culprit))
    }
}

impl From<&timing::CulpritCost> for CulpritCost {
    fn from(it: &timing::CulpritCost) -> Self {
        copy!(it => late total_ns max_ns; ; cause: Cause::nearest(it.cause), culprit: name(&it.culprit))
    }
}

impl From<&timing::LongCycle> for LongCycle {
    fn from(it: &timing::LongCycle) -> Self {
        copy!(it => cpu due_ns response_ns estimated swallowed verdict; parts;
            cause: it.cause.name(), culprit: name(&it.culprit))
    }
}

impl From<&timing::Part> for Part {
    fn from(it: &timing::Part) -> Self {
        Self { cause: it.cause.name(), culprit: name(&it.culprit), ns: it.ns }
    }
}

impl From<&timing::LockWait> for LockWait {
    fn from(it: &timing::LockWait) -> Self {
        copy!(it => cpu at_ns wait_ns boosted_to lock; ; holder: name(&it.holder))
    }
}

impl From<&timing::ModeSwitch> for ModeSwitch {
    fn from(it: &timing::ModeSwitch) -> Self {
        copy!(it => cpu at_ns in_band_ns syscall syscall_number fault_address trap place; ;
            reason: it.reason.name(), phase: super::phase_name(it.phase.into()))
    }
}

impl Cause {
    /// The one that comes nearest to one of today's.
    pub(crate) fn nearest(cause: findings::Cause) -> Self {
        track::Cause::from(cause).into()
    }
}

impl From<track::Cause> for Cause {
    fn from(cause: track::Cause) -> Self {
        match cause {
            track::Cause::Unknown => Self::Unknown,
            track::Cause::IrqLate => Self::IrqLate,
            track::Cause::IrqHandler => Self::IrqHandler,
            track::Cause::CoreLock => Self::CoreLock,
            track::Cause::Preempted => Self::Preempted,
            track::Cause::CrossCpu => Self::CrossCpu,
            track::Cause::Core => Self::Core,
        }
    }
}
