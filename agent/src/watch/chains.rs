//! Sums up each chain's end-to-end times, and keeps the worst of them for the host.

use dovetrace_shared::least::least_by;
use dovetrace_shared::track::Histogram;
use dovetrace_shared::track::chains::{ChainCycle, ChainRule, ChainSums};
use dovetrace_shared::wire::tagged::{ChainBuckets, MAX_BUCKETS, Message, Why};

use super::referred::Referred;
use super::store::{Store, Tier};
use super::windows::Request;
use super::worst::{Entry, Worst};
use crate::fault::Result;
use crate::memory::{Arena, List};

/// How many chains are summed up. Each part of a chain from its first thread on is one too.
const MAX_CHAINS: usize = 48;

/// All that is kept of one chain.
#[derive(Default)]
struct Watched {
    sums: ChainSums,
    /// Whether they have changed since they were sent.
    changed: bool,
    histogram: Histogram,
    worst: Worst,
}

/// The chains of a watch.
pub struct Chains<'a> {
    /// Each one's id is its place here.
    watched: List<'a, Watched>,
    rules: &'a [ChainRule],
    /// Cycles of named chains that there was no place for.
    pub untracked: u64,
    /// How many deadlines were missed in all.
    pub deadline_misses: u64,
}

impl<'a> Chains<'a> {
    /// The most that it takes of an arena.
    pub const BYTES: usize = MAX_CHAINS * size_of::<Watched>() + align_of::<Watched>();

    /// Only the named chains are known yet.
    pub fn new(arena: &mut Arena<'a>, rules: &'a [ChainRule]) -> Result<Self> {
        let watched = arena.list(MAX_CHAINS)?;
        let mut chains = Self { watched, rules, untracked: 0, deadline_misses: 0 };
        ChainSums::of_rules(rules).for_each(|sums| _ = chains.admit(sums));
        Ok(chains)
    }

    /// Takes a free place, or else that of the least recently used chain that is too rare to have
    /// been reported.
    fn admit(&mut self, sums: ChainSums) -> Option<(usize, Worst)> {
        let place = if self.watched.push(Watched::default()) {
            self.watched.len() - 1
        } else {
            let slight = self.watched.iter().enumerate().filter(|(_, it)| !it.sums.is_of_note());
            least_by(slight, |(_, it)| it.sums.last_ns)?.0
        };
        let watched = &mut self.watched[place];
        watched.sums = ChainSums { id: place as u32, ..sums };
        (watched.changed, watched.histogram) = (true, Histogram::default());
        Some((place, core::mem::take(&mut watched.worst)))
    }

    /// Counts a cycle, and keeps it if it is notable or among the worst. Gives the window to cut.
    pub fn count(
        &mut self,
        cycle: &ChainCycle,
        findings: &mut Store<'_>,
        referred: &mut Referred,
    ) -> Option<Request> {
        self.deadline_misses += u64::from(cycle.missed_deadline);
        let known = self.watched.iter().position(|it| it.sums.takes(cycle));
        let place = known.or_else(|| {
            let (place, displaced) = self.admit(ChainSums::of_cycle(cycle, self.rules))?;
            displaced.release(findings);
            Some(place)
        });
        self.untracked += u64::from(place.is_none() && cycle.rule > 0);
        let watched = &mut self.watched[place?];
        let (at_ns, ns) = (cycle.due_ns, cycle.end_to_end_ns());
        watched.sums.count(cycle);
        watched.changed = true;
        if cycle.unmeasured == 0 {
            watched.histogram.add(ns);
        }
        if !cycle.missed_deadline && (cycle.unmeasured > 0 || !watched.worst.takes(ns)) {
            return None;
        }
        let tier = if cycle.missed_deadline { Tier::Notable } else { Tier::Healthy };
        let message = &|| Message::ChainCycle(cycle.clone());
        let ranked = watched.worst.enter(Entry { at_ns, ns, tier }, findings, message);
        for stage in &cycle.stages {
            referred.culprit(stage.part.culprit);
            referred.culprit(stage.part.root.culprit);
        }
        let why = if cycle.missed_deadline { Why::DeadlineMiss } else { Why::Worst };
        let is_record = ranked.is_record && watched.sums.is_of_note();
        let to_ns = at_ns.saturating_add_signed(ns.max(0));
        (cycle.missed_deadline || is_record)
            .then(|| Request { to_ns, ..Request::around(at_ns, why, ranked.window) })
    }

    /// All sums are to be sent again.
    pub fn send_again(&mut self) {
        self.watched.iter_mut().for_each(|it| it.changed = true);
    }

    /// Calls `send` with what is new of the chain at this place. Says whether there is such a place.
    pub fn tell(&mut self, place: usize, send: &mut dyn FnMut(&Message)) -> bool {
        let Some(Watched { sums, changed, histogram, .. }) = self.watched.get_mut(place) else {
            return false;
        };
        if core::mem::take(changed) && sums.is_of_note() {
            send(&Message::Chain(sums.clone()));
            let mut buckets = histogram.buckets().peekable();
            while buckets.peek().is_some() {
                let counts = buckets.by_ref().take(MAX_BUCKETS).collect();
                send(&Message::ChainBuckets(ChainBuckets { id: sums.id, counts }));
            }
        }
        true
    }
}
