//! What trends, cases and scenes need of a finding.

use std::hash::BuildHasher;

use dovetrace_shared::track::chains::{ChainCycle, Stage};
use dovetrace_shared::track::findings::{
    Broke, Cause, Class, Culprit, Finding, Pace, Root, Thread,
};
use rustc_hash::FxBuildHasher;

use crate::analysis::timing::{blame_stage, identity_of};

/// Tells a thread from all others: the restarts of the stream before it, and its serial number.
pub type Life = (u32, u64);

/// A thread's class, whether it broke a limit, and how long it took. Where there is no room for
/// all, the lowest gives way.
pub type Rank = (Class, bool, i64);

/// The findings of one thread that have the same subject, cause and culprit.
pub type Group = (Life, Subject, u64);

/// What is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// A wake-up, until the thread ran.
    Wakeup,
    /// A cycle, until the thread returned to the wait that paces it.
    Cycle,
    LockWait,
    /// A stay in-band.
    ModeSwitch,
    Preemption,
    Stop,
    /// An input's way through a chain. Its owner has the last thread's pid for a serial number.
    Chain,
    /// A wake-up or a cycle like most of its thread's, to compare the others with.
    UsualWakeup,
    UsualCycle,
}

/// One finding.
#[derive(Clone, Copy, Debug)]
pub struct Measure {
    pub owner: (Life, Subject),
    pub class: Class,
    pub cpu: u32,
    pub due_ns: u64,
    pub length_ns: i64,
    /// Whether it is anything but a wake-up or a cycle within its limits.
    pub is_fault: bool,
    /// A hash of a fault's cause and culprit, and of its chain; else 0.
    pub blame: u64,
}

impl Measure {
    /// None for a finding that needs no account.
    pub fn of(restarts: u32, thread: &Thread, finding: &Finding) -> Option<Self> {
        let (subject, cpu, blame) = match finding {
            Finding::Wakeup(it) => {
                let longest = it.late.then(|| it.longest());
                (Subject::Wakeup, it.cpu, longest.map(|it| blame(it.cause, it.culprit)))
            }
            Finding::Cycle(it) => {
                let longest = (it.broke != Broke::default()).then(|| it.longest());
                let limits = (it.broke.overrun, it.broke.missed_deadline);
                let blame =
                    longest.map(|it| hash((limits, followed(it.cause, it.culprit, it.root))));
                (Subject::Cycle, it.cpu, blame)
            }
            Finding::LockWait(it) => {
                (Subject::LockWait, it.cpu, Some(followed(Cause::Lock, it.holder, it.root)))
            }
            Finding::ModeSwitch(it) if !it.phase.is_harmless() => {
                let site = (it.reason as u8, it.syscall, it.fault, it.user_stack);
                (Subject::ModeSwitch, it.cpu, Some(hash(site)))
            }
            // The cycles of a loop account for its preemptions.
            Finding::Preemption(it) if it.is_long && thread.pace == Pace::Unknown => {
                (Subject::Preemption, it.cpu, Some(blame(it.cause, it.culprit)))
            }
            Finding::Stop(it) => (Subject::Stop, it.cpu, Some(blame(it.cause, it.culprit))),
            _ => return None,
        };
        let (due_ns, length_ns) = finding.extent_ns();
        let (owner, class) = (((restarts, thread.serial), subject), thread.class);
        let (is_fault, blame) = (blame.is_some(), blame.unwrap_or(0));
        Some(Self { owner, class, cpu, due_ns, length_ns, is_fault, blame })
    }

    /// None for an input that could not be timed. A `ChainCycle` has no class, so the caller gives
    /// one.
    pub fn of_chain(restarts: u32, class: Class, input: &ChainCycle) -> Option<Self> {
        let last = input.stages.last().filter(|_| input.has_times())?;
        let excess = |it: &&Stage| it.ns.saturating_sub(it.usual_ns.unwrap_or(0));
        let slowest = input
            .stages
            .iter()
            .max_by_key(excess)
            .filter(|_| input.missed_deadline)
            .map(blame_stage);
        Some(Self {
            owner: ((restarts, last.pid as u64), Subject::Chain),
            class,
            cpu: input.stages[0].cpu,
            due_ns: input.due_ns,
            length_ns: input.end_to_end_ns(),
            is_fault: input.missed_deadline,
            blame: hash((identity_of(input), slowest.map(|(cause, who, _)| blame(cause, who)))),
        })
    }

    pub fn rank(&self) -> Rank {
        (self.class, self.is_fault, self.length_ns)
    }

    pub fn group(&self) -> Group {
        (self.owner.0, self.owner.1, self.blame)
    }

    /// A wake-up on CPU 0.
    #[cfg(test)]
    pub fn example(serial: u64, due_ns: u64, length_ns: i64, blame: u64) -> Self {
        let (owner, class) = (((0, serial), Subject::Wakeup), Class::default());
        Self { owner, class, cpu: 0, due_ns, length_ns, is_fault: blame != 0, blame }
    }
}

fn blame(cause: Cause, culprit: Culprit) -> u64 {
    match culprit {
        // A command that runs again and again has a new pid each time.
        Culprit::Task { name, .. } if !name.is_empty() => hash((cause, name)),
        _ => hash((cause, culprit)),
    }
}

fn followed(cause: Cause, culprit: Culprit, root: Root) -> u64 {
    hash((blame(cause, culprit), blame(cause, root.culprit)))
}

fn hash(value: impl std::hash::Hash) -> u64 {
    FxBuildHasher.hash_one(value) | 1
}
