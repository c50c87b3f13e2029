//! Decides which findings a host should see: those that broke a limit, and the worst of each kind.

use dovetrace_shared::track::Rules;
use dovetrace_shared::track::findings::{Finding, Pace, Thread};
use dovetrace_shared::wire::tagged::{Message, Why};

use super::store::{Rank, Store, Tier};

/// How many of the worst findings of each kind are always kept,
const WORST_FINDINGS: usize = 10;
/// and how many of those get a window before any other finding does.
const WORST_WINDOWS: usize = 3;
/// How many kinds a thread's findings are ranked in.
pub const KINDS: usize = 7;

/// The kind among which a finding is ranked, and why it is notable, if it is.
pub fn judge(rules: &Rules, thread: &Thread, finding: &Finding) -> (usize, Option<Why>) {
    match finding {
        Finding::Wakeup(wakeup) => (0, wakeup.late.then_some(Why::Late)),
        Finding::Cycle(cycle) if cycle.broke.overrun => (1, Some(Why::Overrun)),
        Finding::Cycle(cycle) => (1, cycle.broke.missed_deadline.then_some(Why::DeadlineMiss)),
        Finding::LockWait(wait) => {
            (2, (wait.wait_ns > rules.threshold_ns(&thread.name)).then_some(Why::LockWait))
        }
        Finding::ModeSwitch(switch) if switch.phase.is_harmless() => (3, None),
        Finding::ModeSwitch(_) => (4, Some(Why::ModeSwitch)),
        // A thread with cycles is judged by those: a more urgent one may preempt it in each.
        Finding::Preemption(it) => {
            (5, (it.is_long && thread.pace == Pace::Unknown).then_some(Why::Preemption))
        }
        Finding::Stop(_) => (6, Some(Why::Stop)),
    }
}

/// A finding in brief.
#[derive(Clone, Copy)]
pub struct Entry {
    /// When it began.
    pub at_ns: u64,
    /// The longer, the worse.
    pub ns: i64,
    /// Its tier while it is not among the worst.
    pub tier: Tier,
}

/// Where a finding was ranked.
pub struct Ranked {
    /// Its parcel, if the store took it.
    pub id: Option<u64>,
    /// Whether it is the worst so far.
    pub is_record: bool,
    /// The rank of its window.
    pub window: Rank,
}

/// The worst findings of one kind, worst first, each with its parcel.
#[derive(Default)]
pub struct Worst(heapless::Vec<(Entry, Option<u64>), WORST_FINDINGS>);

impl Worst {
    /// Whether a finding of this length would be among them.
    pub fn takes(&self, ns: i64) -> bool {
        self.0.get(WORST_FINDINGS - 1).is_none_or(|(least, _)| ns > least.ns)
    }

    /// Ranks a finding, and keeps its message if the store has room for that rank.
    pub fn enter(
        &mut self,
        entry: Entry,
        store: &mut Store<'_>,
        message: &dyn Fn() -> Message,
    ) -> Ranked {
        let position = self.0.partition_point(|(known, _)| known.ns >= entry.ns);
        let is_listed = position < WORST_FINDINGS;
        if is_listed
            && self.0.is_full()
            && let Some((displaced, Some(id))) = self.0.pop()
        {
            store.demote(id, Some(displaced.tier).filter(|&tier| tier > Tier::Healthy));
        }
        let rank = Rank(if is_listed { Tier::Worst } else { entry.tier }, entry.ns);
        let id = if store.wants(rank) { store.keep_message(rank, &message()) } else { None };
        if is_listed {
            let _ = self.0.insert(position, (entry, id));
        }
        let is_first = position < WORST_WINDOWS && entry.tier > Tier::Healthy;
        let window = Rank(if is_first { Tier::Worst } else { entry.tier }, entry.ns);
        Ranked { id, is_record: position == 0, window }
    }

    /// Takes out the finding that began at this instant.
    pub fn withdraw(&mut self, at_ns: u64) {
        self.0.retain(|(entry, _)| entry.at_ns != at_ns);
    }

    /// Their thread has exited, so their parcels lose the tier `Worst`.
    pub fn release(&self, store: &mut Store<'_>) {
        for &(entry, id) in &self.0 {
            id.into_iter().for_each(|id| store.demote(id, Some(entry.tier)));
        }
    }
}
