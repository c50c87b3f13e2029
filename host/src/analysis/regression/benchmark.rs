//! A run that is known only from what `latency`, `latmus` or cyclictest printed.

use std::collections::BTreeSet;

use dovetrace_shared::track::{Name, Rules};
use serde::{Deserialize, Serialize};

use super::rule::Trial;
use super::thread::{Terms, hedged, tails};
use super::{Digest, ThreadDigest, Verdict, is_kernel_thread, without_pids};
use crate::analysis::timing::{Percentiles, Totals};
use crate::import::results::{Counts, Results, Series};
use crate::stream::Facts;
use crate::text::{counted, grouped, micros};

/// The fewest per-second lines that each side needs. With fewer, the test could not prove a
/// regression even if every second were worse.
const MIN_SECONDS: u64 = 12;

/// What a thread's digest has if it is made from a benchmark's output.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Benchmark {
    pub tool: String,
    /// The wake-ups beyond the end of each thread's histogram, except the worst, whose latency is
    /// known.
    pub overflows: Vec<Overflows>,
    /// Two histograms: of each second's mean latency, and of each second's worst. They are not
    /// stored.
    #[serde(skip)]
    seconds: [Counts; 2],
}

/// Wake-ups that lie anywhere in a range. The digest's histogram has them at its start.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Overflows {
    from_ns: i64,
    to_ns: i64,
    count: u64,
}

impl Digest {
    /// Its threads are pooled, as those of one name are.
    pub fn of_benchmark(name: String, results: &Results, rules: &Rules) -> Self {
        let threads: Vec<_> = results.series.iter().map(|it| thread(it, results, rules)).collect();
        let mut thread = ThreadDigest::pooled(&threads).unwrap_or_default();
        if results.series.iter().all(|it| it.histogram.total() > 0 || it.overflows > 0) {
            thread.rank();
        } else {
            let Percentiles { min, mean, max, .. } = thread.latency_ns;
            thread.latency_ns = Percentiles { min, mean, max, ..Percentiles::default() };
            thread.histogram.clear();
        }
        let is_bound = thread.lacks_histogram() || !thread.overflows().is_empty();
        let bound = "Not every wake-up is in a histogram, so the count of late ones and the \
                     percentiles may be too low.";
        let notes = results.notes.iter().map(String::as_str).chain(is_bound.then_some(bound));
        Self {
            notes: notes.map(|note| format!("In {name}: {note}")).collect(),
            name,
            recording: Facts { kernel: results.kernel.clone(), ..Facts::default() },
            duration_ns: results.duration_ns,
            lost: Some(0),
            threads: vec![thread],
            ..Self::default()
        }
    }

    /// The benchmark whose output it is made from.
    pub fn tool(&self) -> Option<&str> {
        Some(&self.threads.first()?.benchmark.as_ref()?.tool)
    }

    /// A benchmark's output does not name its thread. Where the other run has just one, and that is
    /// not the benchmark's own, it is the one that the user means.
    pub fn stand_in_for(&mut self, other: &Self) {
        let is_own = |it: &&ThreadDigest| it.is_at_work() && !is_kernel_thread(&it.name);
        let threads = || other.threads.iter().filter(is_own);
        let names: BTreeSet<_> = threads().map(|it| without_pids(&it.name, it.pid)).collect();
        if let ([own], Some(thread), 1) = (&mut self.threads[..], threads().next(), names.len())
            && let Some(benchmark) = own.benchmark.as_ref().filter(|_| !names.contains(&own.name))
        {
            self.notes.push(format!("{}'s figures stand for {}.", benchmark.tool, thread.name));
            own.name.clone_from(&thread.name);
        }
    }
}

fn thread(series: &Series, results: &Results, rules: &Rules) -> ThreadDigest {
    let Series { min_ns: min, mean_ns: mean, max_ns: max, overflows, overflow_ns, .. } = *series;
    let mut thread = of_counts(&series.histogram);
    let others = Overflows { from_ns: overflow_ns, to_ns: max, count: overflows.saturating_sub(1) };
    thread.add(others.from_ns, others.count);
    thread.add(max, overflows.min(1));
    let threshold_ns = rules.threshold_ns(&Name::from(results.thread.as_str()));
    let limit_ns = i64::try_from(threshold_ns).unwrap_or(i64::MAX);
    let over = series.histogram.0.range(Counts::bucket(limit_ns)..);
    let beyond = match limit_ns {
        ns if overflow_ns >= ns => overflows,
        ns => u64::from(max > ns && (overflows > 0 || series.histogram.0.is_empty())),
    };
    let late = over.fold(beyond, |sum, (_, &count)| sum.saturating_add(count));
    let Series { overruns, mode_switches, .. } = *series;
    ThreadDigest {
        name: results.thread.clone(),
        // Where the output gives no count, there was at least the wake-up with the worst latency.
        wakeups: series.count.max(1),
        latency_ns: Percentiles { min, mean, max, ..Percentiles::default() },
        // A benchmark reads the clock in user space, after the system call has returned.
        to_sysexit: true,
        threshold_ns,
        totals: Totals { late, overruns, mode_switches, ..Totals::default() },
        benchmark: Some(Benchmark {
            tool: results.tool.into(),
            overflows: Vec::from_iter((others.count > 0).then_some(others)),
            seconds: [series.second_means.clone(), series.second_maxima.clone()],
        }),
        ..thread
    }
}

fn of_counts(counts: &Counts) -> ThreadDigest {
    let mut thread = ThreadDigest::default();
    counts.0.iter().for_each(|(&ns, &count)| thread.add(ns, count));
    thread
}

impl ThreadDigest {
    /// Whether it is a benchmark's that printed no histogram.
    pub fn lacks_histogram(&self) -> bool {
        self.benchmark.is_some() && self.histogram.is_empty()
    }

    fn overflows(&self) -> &[Overflows] {
        self.benchmark.as_ref().map_or(&[], |it| &it.overflows)
    }

    /// Puts its overflows at the end of their range, and gives their number.
    fn raise_overflows(&mut self) -> u64 {
        let mut all = 0u64;
        for Overflows { from_ns, to_ns, count } in self.overflows().to_vec() {
            let start = self.histogram.range_mut(..=from_ns).next_back();
            start.into_iter().for_each(|(_, left)| *left = left.saturating_sub(count));
            self.count(to_ns, count);
            all = all.saturating_add(count);
        }
        self.histogram.retain(|_, count| *count > 0);
        all
    }
}

/// Says why the verdict is in doubt, if it changes when the overflows are put at the top of their
/// range. A pass is not doubted if the base has overflows too and the worst latency has not grown.
pub(super) fn doubt_from_overflows(
    trial: &Trial,
    base: &ThreadDigest,
    verdict: Verdict,
    regresses: impl Fn(&Trial) -> bool,
) -> Option<String> {
    let is_covered =
        !base.overflows().is_empty() && trial.new.latency_ns.max <= base.latency_ns.max;
    let mut other = trial.clone();
    let (side, count) = match verdict {
        Verdict::Pass if !is_covered => ("new run", other.new.raise_overflows()),
        Verdict::Regression => {
            let counts = other.base.iter_mut().map(ThreadDigest::raise_overflows);
            ("base", counts.fold(0, u64::saturating_add))
        }
        Verdict::Pass | Verdict::NoVerdict => return None,
    };
    (count > 0 && regresses(&other) != (verdict == Verdict::Regression)).then(|| {
        let count = counted(count, "wake-up");
        format!(
            "the {side}'s histogram is too short for {count} or more, enough to change the verdict"
        )
    })
}

/// The verdict where a side has no histogram: by each second's mean and worst if both have those,
/// else by the whole run's mean.
pub(super) fn without_histogram(
    base: &ThreadDigest,
    new: &ThreadDigest,
    terms: &Terms,
) -> Vec<(Verdict, String)> {
    let seconds = |thread: &ThreadDigest, at: usize| {
        let seconds = of_counts(&thread.benchmark.as_ref()?.seconds[at]);
        let threshold_ns = thread.threshold_ns;
        (seconds.wakeups >= MIN_SECONDS).then_some(ThreadDigest { threshold_ns, ..seconds })
    };
    let (was, is) = (base.latency_ns, new.latency_ns);
    let [mean, mean_was, max, max_was] = [is.mean, was.mean, is.max, was.max].map(micros);
    let figures = format!("mean {mean} µs, was {mean_was}; worst {max} µs, was {max_was}");
    let mut reasons = Vec::new();
    for (at, what) in ["mean", "worst"].into_iter().enumerate() {
        let Some((base, new)) = seconds(base, at).zip(seconds(new, at)) else {
            let trial =
                Trial::new(vec![base.clone()], Vec::new(), new.clone(), terms.tolerance_ns, 1);
            let has_risen = is.mean.saturating_sub(was.mean) > trial.tolerance_at(is.mean);
            // One long stall raises the mean too.
            let stall_ns =
                is.max.saturating_sub(is.mean) / new.wakeups.clamp(1, i64::MAX as u64) as i64;
            return vec![match has_risen && stall_ns < is.mean.saturating_sub(was.mean) / 2 {
                true => (Verdict::Regression, format!("the mean latency has risen ({figures})")),
                false => (
                    Verdict::NoVerdict,
                    format!("a mean and a worst case prove too little ({figures}): {HOW_TO}"),
                ),
            }];
        };
        let [of, base_of] = [new.wakeups, base.wakeups].map(grouped);
        let trial =
            Trial::new(vec![base], Vec::new(), new, terms.tolerance_ns, 2 * terms.threads.max(1));
        reasons.extend(tails(&trial).first().map(|&(verdict, tail)| {
            let ([hits, before], level) =
                ([tail.new, tail.base].map(grouped), micros(tail.level_ns));
            let facts = format!(
                "in {hits} of {of} seconds the {what} latency was {level} µs or more, against \
                 {before} of {base_of} near that in the base ({figures})"
            );
            (verdict, hedged(verdict, facts))
        }));
    }
    let limit = "with no histogram, only each second's mean and worst latency are compared";
    reasons.push((Verdict::Pass, limit.into()));
    reasons
}

/// How to get a histogram.
pub const HOW_TO: &str = "get a histogram with `latency -h`, `latmus -g` or `cyclictest -h`";

/// What a comparison cannot tell because a side is a benchmark's output.
pub(super) fn notes(base: &Digest, new: &Digest) -> Vec<String> {
    let tools: BTreeSet<_> = [base, new].into_iter().filter_map(Digest::tool).collect();
    let note = |tool| format!("The output of {tool} has no events, and names no culprits.");
    let own = base.notes.iter().chain(&new.notes).cloned();
    tools.into_iter().map(note).chain(own).collect()
}
