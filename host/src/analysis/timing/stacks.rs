//! The kernel stacks that were taken as an interrupt came in, and what the probe saw of it.

use std::collections::{BTreeMap, BTreeSet};

use dovetrace_shared::track::findings::{LateInterrupt, Wakeup};

use super::landing::{Evidence, Landing};
use super::ledger::Ledger;
use super::names::function_name;
use crate::analysis::profile::interrupted;
use crate::stream::{Catalog, Event};

/// How many of the latest stacks are kept whether or not a wake-up refers to them.
const RECENT: usize = 1024;
/// The most frames of one stack.
const MAX_DEPTH: usize = 128;

/// An epoch, a CPU and a stamp.
type Key = (u32, u32, u64);

/// What was taken at one instant.
#[derive(Debug, Default)]
pub struct Taken {
    /// Its place in the order of arrival.
    place: usize,
    /// Innermost first.
    callers: Vec<u64>,
    evidence: Option<Evidence>,
}

impl Taken {
    /// The functions that the interrupt landed in, innermost first.
    pub fn stack(&self, catalog: &Catalog) -> Vec<String> {
        let names: Vec<_> = self.callers.iter().map(|&at| function_name(at, catalog)).collect();
        // The probe leaves the interrupt's own frames out.
        if self.evidence.is_some() { names } else { interrupted(&names).to_vec() }
    }

    pub fn landing(&self, catalog: &Catalog) -> Option<Landing> {
        Some(self.evidence?.named(&self.callers, catalog))
    }
}

#[derive(Debug, Default)]
pub struct Stacks {
    taken: BTreeMap<Key, Taken>,
    count: usize,
    /// How many were left after the last pruning.
    kept: usize,
}

impl Stacks {
    /// Whether an event is a stack, or the probe's evidence that one may follow.
    pub fn takes(event: &Event<'_>) -> bool {
        event.format.name == "kernel_stack" || Evidence::is(event)
    }

    /// Adds an event that it [`takes`](Self::takes).
    pub fn add(&mut self, event: &Event<'_>, ledger: &Ledger) {
        self.count += 1;
        let taken = self.taken.entry((ledger.epoch, event.cpu, event.at_ns)).or_default();
        taken.place = self.count;
        if Evidence::is(event) {
            taken.evidence = Some(Evidence::read(event));
        } else if taken.callers.is_empty() {
            taken.callers = event.callers().take(MAX_DEPTH).collect();
        }
        if self.taken.len() > 2 * (self.kept + RECENT) {
            self.prune(ledger);
        }
    }

    /// That of the interrupt that released a thread.
    pub fn of(&self, epoch: u32, wakeup: &Wakeup) -> Option<&Taken> {
        Some(&self.taken[&self.key(epoch, wakeup)?])
    }

    /// That of a late interrupt, if the probe saw it.
    pub fn of_interrupt(&self, late: &LateInterrupt) -> Option<&Taken> {
        Some(&self.taken[&self.interrupt_key(late)?])
    }

    /// The first `late_irq` event after the interrupt was due, unless that event's own timer was
    /// due only after this interrupt's entry.
    fn interrupt_key(&self, late: &LateInterrupt) -> Option<Key> {
        let entry_ns = late.due_ns.saturating_add(late.late_ns);
        let last_epoch = self.taken.last_key_value()?.0.0;
        (0..=last_epoch).find_map(|epoch| {
            let mut after =
                self.taken.range((epoch, late.cpu, late.due_ns)..=(epoch, late.cpu, u64::MAX));
            let (&key, evidence) = after.find_map(|(key, it)| Some((key, it.evidence?)))?;
            (key.2.saturating_sub(evidence.late_ns) <= entry_ns).then_some(key)
        })
    }

    /// The first stack taken on the wake-up's CPU between the interrupt's entry and the switch to
    /// the thread.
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
        let interrupts = ledger.late_interrupts.worst(ledger.wanted);
        wanted.extend(interrupts.filter_map(|late| self.interrupt_key(late)));
        self.taken.retain(|key, it| it.place + RECENT > self.count || wanted.contains(key));
        self.kept = self.taken.len();
    }
}
