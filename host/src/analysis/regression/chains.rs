//! Whether a chain's end-to-end times are worse, by the rule for a thread's latencies.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::rule::{MIN_WAKEUPS, Trial};
use super::thread::{Terms, hedged, tails};
use super::{
    Baseline, Comparison, Digest, Fault, Tail, ThreadDigest, Verdict, coarse, without_pids,
};
use crate::analysis::timing::{Chain, Distribution, Percentiles, Totals, chain_title};
use crate::text::{counted, grouped, micros};

/// One chain of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChainDigest {
    /// Its threads' names, with `*` for a pid.
    pub threads: Vec<String>,
    pub named: bool,
    pub deadline_ns: Option<u64>,
    pub count: u64,
    pub unmeasured: u64,
    pub deadline_misses: u64,
    pub end_to_end_ns: Percentiles,
    /// Bucketed like [`ThreadDigest::histogram`].
    pub histogram: BTreeMap<i64, u64>,
    /// Its longest time, and the sentence on that. They are not stored.
    #[serde(skip)]
    pub worst: Option<(i64, String)>,
}

impl ChainDigest {
    pub(super) fn new(chain: &Chain) -> Self {
        let pid = |place| Some(chain.worst.first()?.stages.get::<usize>(place)?.pid);
        let names = chain.threads.iter().enumerate();
        Self {
            threads: names.map(|(place, it)| without_pids(it, pid(place).unwrap_or(0))).collect(),
            named: chain.named,
            deadline_ns: chain.deadline_ns,
            count: chain.count,
            unmeasured: chain.unmeasured,
            deadline_misses: chain.deadline_misses,
            end_to_end_ns: chain.end_to_end_ns,
            histogram: coarse(&chain.histogram),
            worst: chain.worst.first().map(|it| (it.end_to_end_ns, it.verdict.clone())),
        }
    }

    /// The chain as a thread with one wake-up for each input, so that the threads' rule can judge
    /// it.
    fn as_thread(&self) -> ThreadDigest {
        let (deadline_misses, unmeasured) = (self.deadline_misses, self.unmeasured);
        ThreadDigest {
            wakeups: self.count,
            latency_ns: self.end_to_end_ns,
            histogram: self.histogram.clone(),
            threshold_ns: self.deadline_ns.unwrap_or(i64::MAX as u64),
            deadline_ns: self.deadline_ns,
            totals: Totals { deadline_misses, unmeasured, ..Totals::default() },
            ..ThreadDigest::default()
        }
    }
}

/// The chains whose threads have the same names, on both sides.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ChainComparison {
    /// Those names, with `*` for a pid.
    pub threads: Vec<String>,
    /// Its verdict. A chain that the user has not named gets `None` in place of `NoVerdict`.
    pub verdict: Option<Verdict>,
    /// The sentences behind that.
    pub reasons: Vec<String>,
    /// Its figures in the base, if it is there.
    pub base: Option<ChainFigures>,
    /// Its figures in the new run, if it is there.
    pub new: Option<ChainFigures>,
    /// Where its end-to-end time is worse, if it is.
    pub tail: Option<Tail>,
}

impl ChainComparison {
    pub fn title(&self) -> String {
        chain_title(&self.threads)
    }
}

/// A chain on one side.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ChainFigures {
    pub count: u64,
    pub unmeasured: u64,
    pub deadline_ns: Option<u64>,
    pub deadline_misses: u64,
    pub end_to_end_ns: Percentiles,
    /// All those times, in buckets that are the same on both sides.
    pub histogram: Distribution,
}

fn figures(chain: &ThreadDigest) -> ChainFigures {
    ChainFigures {
        count: chain.wakeups,
        unmeasured: chain.totals.unmeasured,
        deadline_ns: chain.deadline_ns,
        deadline_misses: chain.totals.deadline_misses,
        end_to_end_ns: chain.latency_ns,
        histogram: chain.distribution(),
    }
}

/// The names of the threads of each chain that the new run or the base's latest has.
pub(super) fn all<'a>(baseline: Baseline<'a>, new: &'a Digest) -> BTreeSet<&'a [String]> {
    let runs = baseline.runs.last().into_iter().copied().chain([new]);
    runs.flat_map(|run| &run.chains).map(|chain| &chain.threads[..]).collect()
}

/// Judges the chains, and weighs their verdicts with the threads'.
pub(super) fn add_to(
    comparison: &mut Comparison,
    baseline: Baseline<'_>,
    new: &Digest,
    terms: &Terms,
) {
    let judged = |threads| judged(threads, baseline, new, terms);
    let mut chains: Vec<_> = all(baseline, new).into_iter().map(judged).collect();
    chains.sort_by_key(|chain| Reverse(chain.verdict));
    for chain in chains.iter().rev() {
        let Some(verdict) = chain.verdict.filter(|&it| it > Verdict::Pass) else { continue };
        if comparison.verdict == Verdict::Pass {
            comparison.reasons.clear();
        }
        let place = if verdict > comparison.verdict { 0 } else { comparison.reasons.len() };
        let reasons = chain.reasons.iter().map(|reason| format!("{}: {reason}", chain.title()));
        comparison.reasons.splice(place..place, reasons);
        comparison.verdict = comparison.verdict.max(verdict);
    }
    comparison.chains = chains;
}

fn judged(
    threads: &[String],
    baseline: Baseline<'_>,
    new: &Digest,
    terms: &Terms,
) -> ChainComparison {
    let is_it = |chain: &&ChainDigest| chain.threads == threads;
    let pooled = |run: &&Digest| {
        let own: Vec<_> = run.chains.iter().filter(is_it).map(ChainDigest::as_thread).collect();
        ThreadDigest::pooled(&own)
    };
    let [runs, nights] = [baseline.runs, baseline.nights]
        .map(|runs| runs.iter().filter_map(pooled).collect::<Vec<_>>());
    let (base, now) = (ThreadDigest::pooled(&runs), pooled(&new));
    let mut result = ChainComparison {
        threads: threads.to_vec(),
        base: base.as_ref().map(figures),
        new: now.as_ref().map(figures),
        ..ChainComparison::default()
    };
    let is_named = new.chains.iter().filter(is_it).any(|chain| chain.named);
    let is_measured = |chain: &ThreadDigest| chain.wakeups > 0;
    let (verdict, reason) = match (base, now.filter(is_measured)) {
        // A baseline from before the chain was named must not keep every night from passing.
        (None, _) => (None, "not in the base".into()),
        (Some(base), _) if !is_measured(&base) => {
            (Some(Verdict::NoVerdict), "no input was measured in the base".into())
        }
        (_, None) => (Some(Verdict::NoVerdict), "no input was measured now".into()),
        _ if terms.chosen && !is_named => (None, "judged only when it is named".into()),
        (Some(base), Some(now)) => {
            let [runs, nights] =
                [runs, nights].map(|it| it.into_iter().filter(is_measured).collect());
            let trial = Trial::new(runs, nights, now, terms.tolerance_ns, terms.threads);
            let worst =
                new.chains.iter().filter(is_it).filter_map(|chain| chain.worst.as_ref()).max();
            let (verdict, facts) = weigh(&trial, &base, &mut result.tail);
            let account = worst.filter(|_| verdict == Verdict::Regression);
            let account = account.map(|(_, account)| format!(". The worst: {account}"));
            (Some(verdict), facts + &account.unwrap_or_default())
        }
    };
    result.verdict = verdict.filter(|&verdict| is_named || verdict != Verdict::NoVerdict);
    result.reasons.extend((!reason.is_empty()).then_some(reason));
    result
}

/// The weightiest verdict on a chain that both sides have measured, with its sentence.
fn weigh(trial: &Trial, base: &ThreadDigest, worse_at: &mut Option<Tail>) -> (Verdict, String) {
    let new = &trial.new;
    let [of, base_of] = [new.wakeups, base.wakeups].map(grouped);
    let mut reasons = vec![(Verdict::Pass, String::new())];
    if new.wakeups.min(base.wakeups) < MIN_WAKEUPS {
        let facts =
            format!("{base_of} in the base and {of} now, where each side needs {MIN_WAKEUPS}");
        reasons.push((Verdict::NoVerdict, format!("too few inputs to pass: {facts}")));
    }
    let share = |it: &ThreadDigest| it.totals.unmeasured as f64 / it.wakeups as f64;
    if share(new) > 2.0 * share(base) {
        let (now, before) =
            (counted(new.totals.unmeasured, "input"), grouped(base.totals.unmeasured));
        let facts =
            format!("a backlog or a fan-in left {now} unmeasured, against {before} in the base");
        reasons.push((Verdict::NoVerdict, facts));
    }
    let (verdict, misses) = trial.faults(Fault::DeadlineMiss);
    if verdict > Verdict::Pass && trial.base.iter().all(|run| run.deadline_ns == new.deadline_ns) {
        let (now, before) = (counted(misses.new.hits, "deadline miss"), grouped(misses.base.hits));
        let facts = format!("{now} in {of} inputs, against {before} in {base_of} in the base");
        reasons.push((verdict, hedged(verdict, facts)));
    }
    if let Some(&(verdict, tail)) = tails(trial).first() {
        *worse_at = Some(tail);
        let [hits, before] = [tail.new, tail.base].map(grouped);
        let [level, is, was] = [tail.level_ns, new.latency_ns.max, base.latency_ns.max].map(micros);
        let facts = format!(
            "{hits} of {of} inputs took {level} µs or more, against {before} of {base_of} near that \
             in the base (worst {is} µs, was {was})"
        );
        reasons.push((verdict, hedged(verdict, facts)));
    }
    reasons.into_iter().max_by_key(|(verdict, _)| *verdict).unwrap_or_default()
}
