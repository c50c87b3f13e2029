//! The worst things that happened to any thread, in one list.

use std::cmp::Reverse;

use super::Life;
use crate::analysis::timing::{
    Latency, LockWait, LongCycle, ModeSwitch, Preemption, Stop, ThreadLatency, WorstChainCycle,
    WorstWakeup,
};

/// How long the list is.
const MAX_WORST: usize = 200;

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
    /// The worst fault of each kind and thread comes first, so that many of one kind hide no other.
    pub(super) fn of(latency: &Latency) -> Vec<Self> {
        let mut all = Vec::new();
        for thread in &latency.threads {
            for (kind, list) in incidents(thread).into_iter().enumerate() {
                all.extend(list.into_iter().enumerate().map(|(rank, incident)| {
                    let (is_fault, (_, length_ns)) = (incident.is_fault(), incident.extent_ns());
                    // Among stops, the most urgent thread's comes first.
                    let urgency = matches!(incident, Incident::Stop(_)).then_some(thread.priority);
                    let order =
                        (!is_fault, is_fault && rank > 0, kind, Reverse((urgency, length_ns)));
                    (order, Self { thread: thread.name.clone(), life: thread.life, incident })
                }));
            }
        }
        for chain in &latency.chains {
            let listed = chain
                .worst
                .iter()
                .enumerate()
                .filter(|(rank, it)| *rank == 0 || it.missed_deadline);
            all.extend(listed.map(|(rank, cycle)| {
                let is_fault = cycle.missed_deadline;
                // A chain's miss ranks just after stops. A chain on time ranks first among the
                // entries that are no faults.
                let order = (
                    !is_fault,
                    rank > 0,
                    is_fault.into(),
                    Reverse((None, Some(cycle.end_to_end_ns))),
                );
                let incident = Incident::Chain(cycle.clone());
                (order, Self { thread: cycle.stage.clone(), life: Life::default(), incident })
            }));
        }
        all.sort_by_key(|&(order, _)| order);
        all.into_iter().take(MAX_WORST).map(|(_, worst)| worst).collect()
    }
}

/// By kind, the gravest first.
fn incidents(thread: &ThreadLatency) -> [Vec<Incident>; 7] {
    let overruns = thread.overruns.iter().filter(|cycle| !thread.deadline_misses.contains(cycle));
    let preemptions = thread.longest_preemptions.iter().filter(|_| thread.never_sleeps);
    [
        thread.stops.iter().cloned().map(Incident::Stop).collect(),
        thread.deadline_misses.iter().cloned().map(Incident::DeadlineMiss).collect(),
        overruns.cloned().map(Incident::Overrun).collect(),
        thread.worst.iter().cloned().map(Incident::Wakeup).collect(),
        preemptions.cloned().map(Incident::Preemption).collect(),
        thread.mode_switches.iter().cloned().map(Incident::ModeSwitch).collect(),
        thread.lock_waits.iter().cloned().map(Incident::LockWait).collect(),
    ]
}

/// What can be among the worst.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incident {
    /// A wake-up, late or not.
    Wakeup(WorstWakeup),
    /// A cycle over its deadline.
    DeadlineMiss(LongCycle),
    /// Any other cycle still busy at its next release.
    Overrun(LongCycle),
    /// A wait for a mutex.
    LockWait(LockWait),
    /// A mode switch while at work.
    ModeSwitch(ModeSwitch),
    /// A long one of a thread that never sleeps.
    Preemption(Preemption),
    /// A loop that stands still, or was killed.
    Stop(Stop),
    /// An input's way through a chain, under the name of the stage with the most excess.
    Chain(WorstChainCycle),
}

impl Incident {
    /// When it began, and how long it was, if that is known.
    pub fn extent_ns(&self) -> (u64, Option<i64>) {
        match self {
            Self::Wakeup(wakeup) => (wakeup.due_ns, Some(wakeup.latency_ns)),
            Self::Overrun(cycle) | Self::DeadlineMiss(cycle) => {
                (cycle.due_ns, Some(cycle.response_ns as i64))
            }
            Self::Chain(cycle) => (cycle.due_ns, Some(cycle.end_to_end_ns)),
            Self::Preemption(it) => (it.at_ns, Some(it.ns as i64)),
            Self::Stop(stop) => (stop.at_ns, (stop.for_ns > 0).then_some(stop.for_ns as i64)),
            Self::LockWait(wait) => (wait.at_ns, Some(wait.wait_ns as i64)),
            Self::ModeSwitch(switch) => (switch.at_ns, switch.in_band_ns.map(|ns| ns as i64)),
        }
    }

    /// Whether it is anything but a wake-up or a chain on time.
    pub fn is_fault(&self) -> bool {
        match self {
            Self::Wakeup(wakeup) => wakeup.late,
            Self::Chain(cycle) => cycle.missed_deadline,
            _ => true,
        }
    }
}
