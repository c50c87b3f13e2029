//! The kernel stacks that were taken as an interrupt came in.

use std::collections::{BTreeMap, BTreeSet};

use dovetrace_shared::track::findings::Wakeup;

use super::ledger::Ledger;
use crate::stream::Event;

/// How many of the latest stacks are kept whether or not a wake-up refers to them.
const RECENT: usize = 1024;
/// The most frames of one stack.
const MAX_DEPTH: usize = 128;

/// An epoch, a CPU and a stamp.
type Key = (u32, u32, u64);

#[derive(Debug, Default)]
pub struct Stacks {
    /// Each with its place in the order of arrival.
    taken: BTreeMap<Key, (usize, Vec<u64>)>,
    count: usize,
    /// How many were left after the last pruning.
    kept: usize,
}

impl Stacks {
    /// Takes a `kernel_stack` event.
    pub fn add(&mut self, event: &Event<'_>, ledger: &Ledger) {
        self.count += 1;
        let callers = event.callers().take(MAX_DEPTH).collect();
        self.taken.entry((ledger.epoch, event.cpu, event.at_ns)).or_insert((self.count, callers));
        if self.taken.len() > 2 * (self.kept + RECENT) {
            self.prune(ledger);
        }
    }

    /// The stack of the interrupt that released a thread, innermost first.
    pub fn of(&self, epoch: u32, wakeup: &Wakeup) -> Option<&[u64]> {
        Some(&self.taken[&self.key(epoch, wakeup)?].1)
    }

    /// The first that its CPU took between the entry and the thread.
    fn key(&self, epoch: u32, wakeup: &Wakeup) -> Option<Key> {
        let entry_ns = wakeup.interrupt_ns?;
        let ran_ns = wakeup.due_ns.saturating_add_signed(wakeup.latency_ns);
        let last_ns = ran_ns.max(entry_ns);
        let mut near =
            self.taken.range((epoch, wakeup.cpu, entry_ns)..=(epoch, wakeup.cpu, last_ns));
        near.next().map(|(&key, _)| key)
    }

    fn prune(&mut self, ledger: &Ledger) {
        let mut wanted = BTreeSet::new();
        for book in &ledger.books {
            let worst = book.wakeups.worst(ledger.wanted);
            wanted.extend(worst.filter_map(|wakeup| self.key(book.epoch, wakeup)));
        }
        self.taken.retain(|key, (place, _)| *place + RECENT > self.count || wanted.contains(key));
        self.kept = self.taken.len();
    }
}
