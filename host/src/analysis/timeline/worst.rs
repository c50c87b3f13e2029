//! The worst things that happened to any thread, in one list.

use super::Life;
use crate::analysis::latency::{
    Latency, LockWait, LongCycle, ModeSwitch, ThreadLatency, WorstWakeup,
};

/// How long the list is.
const MAX_WORST: usize = 50;

/// One of the worst cycles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worst {
    /// Whose.
    pub thread: String,
    /// Tells that thread from all others.
    pub life: Life,
    /// What happened.
    pub incident: Incident,
}

impl Worst {
    /// Those that broke a limit or a rule first, then by length.
    pub(super) fn of(latency: &Latency) -> Vec<Self> {
        let of_thread = |thread: &ThreadLatency| {
            let worst =
                |incident| Self { thread: thread.name.clone(), life: thread.life, incident };
            incidents(thread).map(worst).collect::<Vec<_>>()
        };
        let mut worst: Vec<_> = latency.threads.iter().flat_map(of_thread).collect();
        worst.sort_by_key(|w| std::cmp::Reverse((w.incident.is_fault(), w.incident.extent_ns().1)));
        worst.truncate(MAX_WORST);
        worst
    }
}

fn incidents(thread: &ThreadLatency) -> impl Iterator<Item = Incident> {
    let misses = thread.deadline_misses.iter().filter(|miss| !thread.overruns.contains(miss));
    (thread.worst.iter().cloned().map(Incident::Wakeup))
        .chain(thread.overruns.iter().cloned().map(Incident::Overrun))
        .chain(misses.cloned().map(Incident::DeadlineMiss))
        .chain(thread.lock_waits.iter().cloned().map(Incident::LockWait))
        .chain(thread.mode_switches.iter().cloned().map(Incident::ModeSwitch))
}

/// What can be among the worst.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incident {
    /// A wake-up, late or not.
    Wakeup(WorstWakeup),
    /// A cycle still busy at its next release.
    Overrun(LongCycle),
    /// Any other cycle over its deadline.
    DeadlineMiss(LongCycle),
    /// A wait for a mutex.
    LockWait(LockWait),
    /// A mode switch while at work.
    ModeSwitch(ModeSwitch),
}

impl Incident {
    /// When it began, and how long it was, if that is known.
    pub fn extent_ns(&self) -> (u64, Option<i64>) {
        match self {
            Self::Wakeup(wakeup) => (wakeup.due_ns, Some(wakeup.latency_ns)),
            Self::Overrun(cycle) | Self::DeadlineMiss(cycle) => {
                (cycle.due_ns, Some(cycle.response_ns as i64))
            }
            Self::LockWait(wait) => (wait.at_ns, Some(wait.wait_ns as i64)),
            Self::ModeSwitch(switch) => (switch.at_ns, switch.in_band_ns.map(|ns| ns as i64)),
        }
    }

    /// Whether it is anything but a wake-up on time.
    pub fn is_fault(&self) -> bool {
        !matches!(self, Self::Wakeup(wakeup) if !wakeup.late)
    }
}
