//! A thread's phases on both sides. Each one's lengths are judged as a thread's latencies are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::digest::coarse;
use super::rule::{MIN_WAKEUPS, Trial};
use super::thread::{Case, Terms, hedged, tails};
use super::{Tail, ThreadComparison, ThreadDigest, Verdict};
use crate::analysis::timing::{Percentiles, PhaseTimes};
use crate::text::{grouped, micros};

/// One phase of a thread in one run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PhaseDigest {
    pub name: String,
    pub count: u64,
    pub ns: Percentiles,
    /// Its lengths' count by the least value of each of watch mode's buckets.
    pub histogram: BTreeMap<i64, u64>,
}

impl From<&PhaseTimes> for PhaseDigest {
    fn from(&PhaseTimes { ref name, count, ns, ref histogram }: &PhaseTimes) -> Self {
        Self { name: name.clone(), count, ns, histogram: coarse(histogram) }
    }
}

/// One phase on both sides.
#[derive(Clone, Debug, Serialize)]
pub struct PhaseComparison {
    pub name: String,
    /// Null if a side lacks it, or has too few of it for a pass.
    pub verdict: Option<Verdict>,
    pub base: Option<PhaseFigures>,
    pub new: Option<PhaseFigures>,
}

/// A phase on one side.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PhaseFigures {
    pub count: u64,
    pub ns: Percentiles,
}

impl ThreadDigest {
    /// Its phases' names, each once. Pooled threads can have a phase each of one name.
    pub(crate) fn phase_names(&self) -> Vec<&str> {
        distinct(self.phases.iter().map(|phase| &*phase.name))
    }

    /// A phase's lengths, in the place of wake-ups' latencies. No threshold applies to them.
    pub(crate) fn phase(&self, name: &str) -> Option<Self> {
        let lengths = |phase: &PhaseDigest| Self {
            wakeups: phase.count,
            latency_ns: phase.ns,
            histogram: phase.histogram.clone(),
            threshold_ns: i64::MAX as u64,
            ..Self::default()
        };
        let all: Vec<_> = self.phases.iter().filter(|it| it.name == name).map(lengths).collect();
        Self::pooled(&all)
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::BTreeSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

/// Adds a thread's phases to its result. One that has become slower makes the thread's verdict.
pub(super) fn judge(case: &Case, terms: &Terms, result: &mut ThreadComparison) {
    let base = || case.base.iter().flatten();
    let names = distinct(case.new.iter().chain(base()).flat_map(ThreadDigest::phase_names));
    for &name in &names {
        let runs: Vec<_> = base().filter_map(|run| run.phase(name)).collect();
        let (was, is) =
            (ThreadDigest::pooled(&runs), case.new.as_ref().and_then(|it| it.phase(name)));
        let mut verdict = None;
        if let Some((was, is)) = was.as_ref().zip(is.as_ref())
            && runs.iter().chain([is]).all(|it| !it.histogram.is_empty())
        {
            let nights = case.nights.iter().filter_map(|run| run.phase(name)).collect();
            // Each phase is one more test, so the thread's allowance of false alarms is divided
            // among them.
            let tries = terms.threads.max(1) * names.len();
            let trial = Trial::new(runs, nights, is.clone(), terms.tolerance_ns, tries);
            verdict = (was.wakeups.min(is.wakeups) >= MIN_WAKEUPS).then_some(Verdict::Pass);
            if let Some(&(found, tail)) = tails(&trial).first() {
                let place = if Some(found) > result.verdict { 0 } else { result.reasons.len() };
                result.reasons.insert(place, hedged(found, sentence(name, was, is, tail)));
                (verdict, result.verdict) = (Some(found), result.verdict.max(Some(found)));
            }
        }
        let [base, new] = [was, is]
            .map(|side| side.map(|it| PhaseFigures { count: it.wakeups, ns: it.latency_ns }));
        result.phases.push(PhaseComparison { name: name.into(), verdict, base, new });
    }
}

fn sentence(name: &str, base: &ThreadDigest, new: &ThreadDigest, tail: Tail) -> String {
    let [hits, of, base_hits, base_of] =
        [tail.new, new.wakeups, tail.base, base.wakeups].map(grouped);
    let (was, is) = (base.latency_ns, new.latency_ns);
    let [level, median, old_median, worst, old_worst] =
        [tail.level_ns, is.p50, was.p50, is.max, was.max].map(micros);
    format!(
        "phase \"{name}\" took {level} µs or more {hits} of {of} times, against {base_hits} of \
         {base_of} in the base (median {median} µs, was {old_median}; worst {worst} µs, was \
         {old_worst})"
    )
}
