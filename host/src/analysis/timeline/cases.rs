//! A thread's cases: the wake-ups, cycles, waits and stops that a page lists and explains.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::{Life, Subject};
use crate::analysis::timing::{
    Chain, LockWait, LongCycle, ModeSwitch, Preemption, Stop, ThreadLatency, WorstChainCycle,
    WorstWakeup,
};

/// Why a case is of note, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Stop,
    MissAndOverrun,
    DeadlineMiss,
    /// A chain that ends in the thread missed its deadline.
    ChainMiss,
    Overrun,
    Late,
    Preemption,
    ModeSwitch,
    LockWait,
    /// A wake-up whose lower bound is under the threshold.
    Unsure,
    /// The longest way through a chain that never missed.
    LongestChain,
    /// The worst wake-ups of a thread that was never late.
    OnTime,
    /// The longest cycle of one that never overran or missed.
    LongestCycle,
}

#[derive(Clone, Debug)]
pub enum Entry {
    Wakeup(WorstWakeup),
    Cycle(LongCycle),
    /// With the chain's deadline.
    Chain(WorstChainCycle, Option<u64>),
    LockWait(LockWait),
    ModeSwitch(ModeSwitch),
    Preemption(Preemption),
    Stop(Stop),
}

#[derive(Clone, Debug)]
pub struct Case {
    pub kind: Kind,
    pub entry: Entry,
    pub subject: Subject,
    pub cpu: u32,
    /// When it was due, or began.
    pub at_ns: u64,
    /// How long it was, if that is known.
    pub length_ns: Option<i64>,
}

impl Kind {
    /// Whether it makes the verdict `trouble`.
    pub fn is_trouble(self) -> bool {
        self < Self::LockWait
    }
}

/// Whether an input's way through `chain` ended in `thread`.
pub fn ends_in(chain: &Chain, input: &WorstChainCycle, thread: &ThreadLatency) -> bool {
    chain.life.0 == thread.life.0 && input.stages.last().is_some_and(|it| it.pid == thread.pid)
}

impl Case {
    fn new(kind: Kind, entry: Entry) -> Self {
        let (subject, cpu, at_ns, length_ns) = match &entry {
            Entry::Wakeup(it) => (Subject::Wakeup, it.cpu, it.due_ns, Some(it.latency_ns)),
            Entry::Cycle(it) => (Subject::Cycle, it.cpu, it.due_ns, Some(it.response_ns as i64)),
            Entry::Chain(it, _) => {
                let cpu = it.stages.first().map_or(0, |stage| stage.cpu);
                (Subject::Chain, cpu, it.due_ns, Some(it.end_to_end_ns))
            }
            Entry::LockWait(it) => (Subject::LockWait, it.cpu, it.at_ns, Some(it.wait_ns as i64)),
            Entry::ModeSwitch(it) => {
                (Subject::ModeSwitch, it.cpu, it.at_ns, it.in_band_ns.map(|ns| ns as i64))
            }
            Entry::Preemption(it) => (Subject::Preemption, it.cpu, it.at_ns, Some(it.ns as i64)),
            Entry::Stop(it) => {
                (Subject::Stop, it.cpu, it.at_ns, (it.for_ns > 0).then_some(it.for_ns as i64))
            }
        };
        Self { kind, entry, subject, cpu, at_ns, length_ns }
    }

    /// The [`Measure::owner`](super::Measure::owner) under which its scene is kept.
    pub fn owner(&self, thread: &ThreadLatency) -> (Life, Subject) {
        let serial = if self.subject == Subject::Chain { thread.pid as u64 } else { thread.life.1 };
        ((thread.life.0, serial), self.subject)
    }

    /// Those in a thread's result, in `more` and in the `chains` that end in it, the gravest kind
    /// and the longest first.
    pub(super) fn all(
        thread: &ThreadLatency,
        more: Option<&ThreadLatency>,
        chains: &[Chain],
    ) -> Vec<Self> {
        let mut all = Vec::new();
        let mut add = |kind, entry| all.push(Self::new(kind, entry));
        let lists = || std::iter::once(thread).chain(more);
        let dues = |of: fn(&ThreadLatency) -> &[LongCycle]| -> FxHashSet<_> {
            lists().flat_map(of).map(|cycle| cycle.due_ns).collect()
        };
        let (overruns, misses) = (dues(|it| &it.overruns), dues(|it| &it.deadline_misses));
        for lists in lists() {
            for it in lists.deadline_misses.iter().chain(&lists.overruns) {
                let kind = match (misses.contains(&it.due_ns), overruns.contains(&it.due_ns)) {
                    (true, true) => Kind::MissAndOverrun,
                    (true, false) => Kind::DeadlineMiss,
                    (false, _) => Kind::Overrun,
                };
                add(kind, Entry::Cycle(it.clone()));
            }
            for it in lists.worst.iter().filter(|it| it.late) {
                add(Kind::Late, Entry::Wakeup(it.clone()));
            }
            for it in lists.longest_preemptions.iter().filter(|_| thread.never_sleeps) {
                add(Kind::Preemption, Entry::Preemption(it.clone()));
            }
            for it in &lists.mode_switches {
                add(Kind::ModeSwitch, Entry::ModeSwitch(it.clone()));
            }
            for it in &lists.lock_waits {
                add(Kind::LockWait, Entry::LockWait(it.clone()));
            }
        }
        thread.stops.iter().for_each(|it| add(Kind::Stop, Entry::Stop(it.clone())));
        for (rank, it) in thread.worst.iter().enumerate().filter(|(_, it)| !it.late) {
            if thread.totals.late == 0 && (rank == 0 || it.stands_out) {
                add(
                    if it.at_least { Kind::Unsure } else { Kind::OnTime },
                    Entry::Wakeup(it.clone()),
                );
            }
        }
        for chain in chains {
            let inputs =
                chain.worst.iter().enumerate().filter(|(_, it)| ends_in(chain, it, thread));
            for (_, it) in inputs.filter(|&(rank, it)| rank == 0 || it.missed_deadline) {
                let kind = if it.missed_deadline { Kind::ChainMiss } else { Kind::LongestChain };
                add(kind, Entry::Chain(it.clone(), chain.deadline_ns));
            }
        }
        if let Some(it) = thread.longest_cycles.first()
            && overruns.is_empty()
            && misses.is_empty()
        {
            add(Kind::LongestCycle, Entry::Cycle(it.clone()));
        }
        // Of duplicates, the one from `thread` comes first and is kept: the stack of an interrupt
        // may have been dropped for those in `more`.
        let mut seen = FxHashSet::default();
        all.retain(|it| seen.insert((it.subject, it.at_ns)));
        all.sort_by_key(|it| (it.kind, Reverse(it.length_ns), it.at_ns));
        all
    }
}
