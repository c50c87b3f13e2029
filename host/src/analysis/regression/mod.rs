//! Whether a run is worse than its base, and why. [`compare`](super::compare) is its public,
//! frozen form.

mod benchmark;
mod chains;
mod culprits;
mod digest;
mod evidence;
mod fault;
mod names;
mod phases;
mod result;
mod rule;
mod setup;
mod sites;
mod thread;

use std::cmp::Reverse;

pub use benchmark::{Benchmark, HOW_TO};
pub use chains::{ChainComparison, ChainDigest, ChainFigures};
pub use digest::{Blame, Culprit, Digest, Polling, ThreadDigest, coarse, events, hidden_wakeups};
pub use fault::{Fault, Instance, relax_account};
pub(crate) use names::without_pids;
pub use phases::{PhaseComparison, PhaseDigest};
pub use result::*;
pub(crate) use rule::{DEFAULT_TOLERANCE_NS, MIN_WAKEUPS};
pub use sites::Site;
use thread::{Case, Terms};

pub(crate) use super::timing::is_kernel_thread;
use crate::text::counted;

const UNTRACKED: &str = "there were more threads than can be tracked, so some went unmeasured";

/// What a run is compared with. Both lists are oldest first.
#[derive(Clone, Copy, Debug)]
pub struct Baseline<'a> {
    /// The runs that it must be no worse than.
    pub runs: &'a [&'a Digest],
    /// Healthy runs that show the night-to-night spread; none if there is no history.
    pub nights: &'a [&'a Digest],
}

/// How to judge.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// How much latency a thread may gain unnoticed.
    pub tolerance_ns: u64,
    /// Patterns for the names or pids of the threads to judge, each of which must get a verdict.
    /// With none, the workload's threads are judged as far as they can be.
    pub threads: &'a [String],
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { tolerance_ns: DEFAULT_TOLERANCE_NS, threads: &[] }
    }
}

/// Judges `new` against its baseline.
pub fn compare(baseline: Baseline<'_>, new: &Digest, options: Options<'_>) -> Comparison {
    let (cases, chosen) = (cases(baseline, new, options.threads), !options.threads.is_empty());
    let counts = |case: &&Case| chosen || !is_kernel_thread(&case.name);
    let terms = Terms {
        tolerance_ns: options.tolerance_ns,
        threads: cases.iter().filter(counts).filter(|case| case.is_well_measured()).count()
            + chains::all(baseline, new).len(),
        chosen,
        mode_switches: baseline.runs.iter().all(|run| run.shows_mode_switches()),
    };
    let mut threads: Vec<_> = cases.iter().map(|case| case.judged(&terms)).collect();
    threads.sort_by_key(|it| Reverse((it.verdict, it.new.as_ref().map(|new| new.wakeups))));
    let verdict = threads.first().and_then(|thread| thread.verdict).unwrap_or(Verdict::NoVerdict);
    let mut comparison = Comparison {
        schema: 1,
        verdict,
        reasons: reasons(&threads),
        base: side(baseline.runs),
        new: side(&[new]),
        threads,
        ..Comparison::default()
    };
    chains::add_to(&mut comparison, baseline, new, &terms);
    let verdict = comparison.verdict;
    if verdict == Verdict::Pass && new.untracked > 0 {
        comparison.verdict = Verdict::NoVerdict;
        comparison.reasons.insert(0, UNTRACKED.into());
    }
    if !new.unheeded.is_empty() {
        comparison.verdict = comparison.verdict.max(Verdict::NoVerdict);
        let place = if verdict == Verdict::Pass { 0 } else { comparison.reasons.len() };
        let sentences = new.unheeded.iter().map(|text| format!("in {}: {text}", new.name));
        comparison.reasons.splice(place..place, sentences);
    }
    // Undecoded messages may hide faults. In the new run they cannot undo a regression; in the base
    // they cast doubt on any verdict.
    let unsure = baseline.runs.iter().chain((verdict != Verdict::Regression).then_some(&new));
    for run in unsure.filter(|run| run.recording.undecoded_messages() > 0) {
        let messages = counted(run.recording.undecoded_messages(), "message");
        comparison.verdict = Verdict::NoVerdict;
        comparison.reasons.insert(0, format!("{messages} of {} could not be decoded", run.name));
    }
    if let Some(latest) = baseline.runs.last() {
        comparison.changes = setup::changes(&latest.recording, &new.recording);
        comparison.event_rates = setup::rates(latest, new);
        comparison.notes = notes(latest, new, &cases, &comparison.changes);
        comparison.notes.extend(benchmark::notes(latest, new));
    }
    comparison.notes.extend(new.blind_spots.iter().map(|text| format!("In {}: {text}", new.name)));
    comparison
}

fn cases(baseline: Baseline<'_>, new: &Digest, patterns: &[String]) -> Vec<Case> {
    let runs = [baseline.runs, baseline.nights, &[new]].concat();
    let case = |(name, members): (String, Vec<Vec<&ThreadDigest>>)| {
        let latest = baseline.runs.iter().zip(&members).next_back();
        let lasting = latest.map_or(0, |(run, own)| own.iter().filter(|it| it.lasts(run)).count());
        let awake = members.last().into_iter().flatten().filter(|it| it.wakeups > 0).count();
        let mut base: Vec<_> = members.into_iter().map(ThreadDigest::pooled).collect();
        let new = base.pop().flatten();
        let nights = base.split_off(baseline.runs.len()).into_iter().flatten().collect();
        Case { name, base, nights, new, lasting, awake }
    };
    let seen = |case: &Case| {
        let mut threads = case.base.iter().chain([&case.new]).flatten();
        threads.any(|thread| thread.is_at_work() || !patterns.is_empty())
    };
    let found = names::matched(&runs, patterns).into_iter().map(case).filter(seen);
    let threads = || runs.iter().flat_map(|run| &run.threads);
    let absent = patterns.iter().filter(|pattern| !threads().any(|it| it.goes_by(pattern)));
    found.chain(absent.map(|name| Case { name: name.clone(), ..Case::default() })).collect()
}

fn side(runs: &[&Digest]) -> Side {
    Side {
        name: runs.iter().map(|run| run.name.as_str()).collect::<Vec<_>>().join(", "),
        runs: runs.len(),
        duration_ns: runs.iter().fold(0, |sum, run| sum.saturating_add(run.duration_ns)),
        lost: runs.iter().try_fold(0u64, |sum, run| Some(sum.saturating_add(run.lost?))),
        recording: runs.last().map(|run| run.recording.clone()).unwrap_or_default(),
    }
}

/// The sentences of the threads that decide, which come first.
fn reasons(threads: &[ThreadComparison]) -> Vec<String> {
    let of = |wanted: &dyn Fn(&ThreadComparison) -> bool| -> Vec<String> {
        let named = |it: &ThreadComparison| {
            it.reasons.iter().map(|reason| format!("{}: {reason}", it.name)).collect::<Vec<_>>()
        };
        threads.iter().filter(|it| wanted(it)).flat_map(named).collect()
    };
    let passed = |it: &ThreadComparison| it.verdict == Some(Verdict::Pass);
    match threads.first().map(|thread| thread.verdict) {
        None => vec!["neither run has a wake-up of a real-time thread".into()],
        Some(None) => {
            let first = "no thread has enough wake-ups in both runs".to_owned();
            [vec![first], of(&|it| !is_kernel_thread(&it.name))].concat()
        }
        Some(Some(Verdict::Pass)) => {
            let judged = counted(threads.iter().filter(|it| passed(it)).count() as u64, "thread");
            [vec![format!("no regression in the {judged} judged")], of(&passed)].concat()
        }
        Some(Some(_)) => of(&|it| it.verdict > Some(Verdict::Pass)),
    }
}

fn notes(base: &Digest, new: &Digest, cases: &[Case], changes: &[Change]) -> Vec<String> {
    let pairs: Vec<_> = (cases.iter().filter(|case| case.is_well_measured()))
        .filter_map(|case| case.base.last()?.as_ref().zip(case.new.as_ref()))
        .collect();
    let any = |test: fn(&ThreadDigest, &ThreadDigest) -> bool| {
        pairs.iter().any(|(base, new)| test(base, new))
    };
    let notes = [
        (
            any(|base, new| new.to_sysexit && !base.to_sysexit),
            "The new run measures up to the system call's exit, and the base up to the switch: \
             the tolerance is wider by 1.25 times the core's usual path.",
        ),
        (
            any(|base, new| base.to_sysexit && !new.to_sysexit),
            "The base measures up to the system call's exit, and the new run up to the switch, \
             which makes it look a little better.",
        ),
        (
            any(|base, new| rule::is_estimated(base) || rule::is_estimated(new)),
            "Due instants were inferred: the tolerance is wider by the core's usual path.",
        ),
        (
            any(|base, new| base.threshold_ns != new.threshold_ns),
            "The runs were watched with different thresholds, so their late wake-ups and \
             culprits are not counted alike.",
        ),
        (
            any(|base, new| base.deadline_ns != new.deadline_ns),
            "The runs were watched with different deadlines, so misses are not compared.",
        ),
        (
            base.shows_mode_switches() != new.shows_mode_switches(),
            "Only one of the runs recorded mode switches, so they are not compared.",
        ),
        (
            changes.iter().any(|change| change.what == "events"),
            "The event sets differ. Each event on a wake-up's path adds to its latency, about \
             0.7 µs at 1 GHz, and the verdict does not allow for that.",
        ),
        (
            [base, new].iter().any(|run| run.tool().is_none() && !setup::has_rates(run)),
            "Event rates are not compared, because too many events are missing.",
        ),
    ];
    notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.into()).collect()
}
