//! Each thread's phases with their distributions, and which of them made a cycle long.

use std::collections::BTreeMap;

use dovetrace_shared::track::findings::{Cycle, Finding};
use dovetrace_shared::track::phases::*;
use dovetrace_shared::track::{Scale, Spread};
use serde::Serialize;

use super::{Distribution, Percentiles, ThreadLatency};
use crate::text::{counted, duration};

/// A phase is called slow only if its excess is over the response divided by this. A watch's
/// medians are no more exact than that.
const LEAST_EXCESS_DIVISOR: u64 = 50;

/// One phase of a thread: the time from a mark until the next, or until the cycle's end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PhaseTimes {
    /// The name of the mark that opens it.
    pub name: String,
    /// How often it was measured.
    pub count: u64,
    /// Its lengths, without the phases that began inside it.
    pub ns: Percentiles,
    /// All of them, in buckets.
    pub histogram: Distribution,
}

/// One phase's time in one cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CyclePhase {
    /// The name of the mark that opens it.
    pub name: String,
    /// When it first began.
    pub at_ns: u64,
    /// How often it began.
    pub count: u64,
    /// Its time in all.
    pub ns: u64,
    /// What it usually has of such a cycle: 0 if most cycles lack it.
    pub usual_ns: u64,
}

impl CyclePhase {
    fn excess_ns(&self) -> i128 {
        i128::from(self.ns) - i128::from(self.usual_ns)
    }

    /// The sentence that names it as its cycle's slow phase.
    pub(super) fn sentence(&self, is_unfinished: bool) -> String {
        let least = if is_unfinished { "at least " } else { "" };
        let times = match self.count {
            ..=1 => String::new(),
            count => format!(" in {}", counted(count, "pass")),
        };
        let usual = match self.usual_ns {
            0 => "where most cycles have no such phase".into(),
            ns => format!("against its usual {}", duration(ns)),
        };
        let (title, time) = (phase_title(&self.name), duration(self.ns));
        format!(" The slow phase is {title}: {least}{time}{times}, {usual}.")
    }
}

/// A phase as it follows "the slow phase is".
fn phase_title(name: &str) -> String {
    match name.parse::<u64>() {
        Ok(_) => format!("the one after mark {name}"),
        Err(_) => format!("\"{name}\""),
    }
}

/// Counts by phase and bucket.
#[derive(Clone, Debug, Default)]
struct Buckets(BTreeMap<(u8, i32), u64>);

impl PhaseObserver for Buckets {
    fn length(&mut self, number: u8, ns: i64) {
        *self.0.entry((number, Scale::FINE.bucket(ns))).or_default() += 1;
    }
}

/// What is kept of one thread's marks.
#[derive(Clone, Debug, Default)]
pub struct PhaseBook {
    /// Set if the host measures them. The buckets are then on the fine scale, else on the coarse.
    own: Option<Box<Phases>>,
    /// A watching agent's sums.
    watched: BTreeMap<u8, PhaseSums>,
    buckets: Buckets,
}

impl PhaseBook {
    pub fn mark(&mut self, marked: &Marked) {
        self.own.get_or_insert_default().mark(marked, &mut self.buckets);
    }

    /// The cycle with its phases, if the thread has marks.
    pub fn divided(&mut self, cycle: &Cycle) -> Option<Box<Finding>> {
        let (phases, mut cycle) = (self.own.as_mut()?, cycle.clone());
        phases.divide(&mut cycle, &mut self.buckets);
        Some(Box::new(Finding::Cycle(cycle)))
    }

    /// Takes a watching agent's sums for a phase, in place of its earlier ones.
    pub fn replace(&mut self, sums: &PhaseSums, buckets: &BTreeMap<i32, u64>) {
        self.watched.insert(sums.number, *sums);
        self.buckets.0.extend(buckets.iter().map(|(&at, &count)| ((sums.number, at), count)));
    }

    /// Its phases by name.
    pub fn named(&self) -> NamedPhases {
        let own = self.own.iter().flat_map(|phases| phases.sums(0));
        let mut groups: Vec<(String, Vec<u8>, Spread)> = Vec::new();
        let mut named = NamedPhases::default();
        for sums in own.chain(self.watched.values().copied()) {
            let name = String::from_utf8_lossy(sums.name.as_bytes());
            if sums.number == UNMARKED {
                named.unmarked = self.times(String::new(), &[UNMARKED], sums.ns);
                named.losses = sums.losses;
            } else if let Some((_, numbers, ns)) = groups.iter_mut().find(|it| it.0 == name) {
                numbers.push(sums.number);
                ns.merge(sums.ns);
            } else {
                groups.push((name.into(), vec![sums.number], sums.ns));
            }
        }
        // `xntrace_user_freeze()` and `xntrace_user_stop()` emit what `xntrace_special(0)` does.
        groups.retain(|(name, _, ns)| name != "0" || ns.count > named.unmarked.count / 2);
        let times = groups.into_iter().map(|(name, all, ns)| (self.times(name, &all, ns), all));
        NamedPhases { phases: times.collect(), ..named }
    }

    fn times(&self, name: String, numbers: &[u8], ns: Spread) -> PhaseTimes {
        let mut counts = BTreeMap::<i32, u64>::new();
        let of = |&number: &u8| self.buckets.0.range((number, i32::MIN)..=(number, i32::MAX));
        for (&(_, bucket), &count) in numbers.iter().flat_map(of) {
            let sum = counts.entry(bucket).or_default();
            *sum = sum.saturating_add(count);
        }
        let scale = if self.own.is_some() { Scale::FINE } else { Scale::COARSE };
        let histogram = Distribution::new(scale, counts);
        let (count, mut ns) = (ns.count, histogram.percentiles(ns));
        // A watching agent has only so many histograms.
        if histogram.0.is_empty() {
            [ns.p50, ns.p90, ns.p99, ns.p999] = [ns.mean, ns.max, ns.max, ns.max];
        }
        PhaseTimes { name, count, ns, histogram }
    }
}

/// One thread's phases, each with the numbers that its cycles know it by.
#[derive(Debug, Default)]
pub struct NamedPhases {
    phases: Vec<(PhaseTimes, Vec<u8>)>,
    /// The rest of each cycle that had marks.
    unmarked: PhaseTimes,
    /// How often marks were lost.
    pub losses: u64,
}

impl NamedPhases {
    /// A cycle's phases, and the name of the one with the most excess over its usual time. There is
    /// none if the excess lies outside all phases, as in a late wake-up.
    pub fn of_cycle(&self, cycle: &Cycle) -> (Vec<CyclePhase>, Option<String>) {
        let mut phases: Vec<_> =
            self.phases.iter().filter_map(|(it, numbers)| self.share(it, numbers, cycle)).collect();
        phases.sort_by_key(|phase| phase.at_ns);
        let unmarked_ns = phases.iter().map(|phase| -i128::from(phase.ns)).sum::<i128>()
            + i128::from(cycle.response_ns);
        let least_ns = (unmarked_ns - i128::from(self.unmarked.ns.p50))
            .max((cycle.response_ns / LEAST_EXCESS_DIVISOR).into());
        let slow = phases.iter().max_by_key(|phase| phase.excess_ns());
        let slow = slow.filter(|phase| self.unmarked.count > 0 && phase.excess_ns() > least_ns);
        let slow = slow.map(|phase| phase.name.clone());
        (phases, slow)
    }

    fn share(&self, phase: &PhaseTimes, numbers: &[u8], cycle: &Cycle) -> Option<CyclePhase> {
        let shares = || cycle.phases.iter().filter(|share| numbers.contains(&share.number));
        let after_ns = shares().map(|share| share.after_ns).min()?;
        let count: u64 = shares().map(|share| u64::from(share.times)).sum();
        let per_cycle = (phase.count as f64 / self.unmarked.count.max(1) as f64).round() as u64;
        // After an overrun, a loop may go round once more for each release that it swallowed.
        let usual_count = per_cycle.saturating_mul(u64::from(cycle.swallowed) + 1).min(count);
        Some(CyclePhase {
            name: phase.name.clone(),
            at_ns: cycle.due_ns.saturating_add(after_ns.into()),
            count,
            ns: shares().map(|share| share.ns).fold(0, u64::saturating_add),
            usual_ns: usual_count.saturating_mul(phase.ns.p50.max(0) as u64),
        })
    }

    /// Those that were measured, in the order that they have in a cycle. A recording can begin in
    /// the middle of one.
    pub fn in_order_of(&self, cycle: Option<&Cycle>) -> Vec<PhaseTimes> {
        let shares = || cycle.iter().flat_map(|cycle| &cycle.phases);
        let mut measured: Vec<_> = self.phases.iter().filter(|(it, _)| it.count > 0).collect();
        measured.sort_by_key(|(_, numbers)| {
            shares().position(|share| numbers.contains(&share.number)).unwrap_or(usize::MAX)
        });
        measured.into_iter().map(|(times, _)| times.clone()).collect()
    }
}

/// What the reader must know of a thread's phases, if anything.
pub fn note(thread: &ThreadLatency) -> Option<String> {
    (thread.mark_losses > 0).then(|| {
        format!(
            "Marks of {} were lost {}, so its phases are not measured in every cycle: it marks \
             faster than the agent reads, or on another clock than CLOCK_MONOTONIC.",
            thread.name,
            counted(thread.mark_losses, "time")
        )
    })
}
