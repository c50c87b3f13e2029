//! A run's verdict from its capture: against its limits, and against its history.

use std::path::Path;

use anyhow::Context;

use super::file::Labels;
use super::history::{Entry, History, Stored};
use super::{Outcome, Reason, Run, Workload};
use crate::analysis::compare::{
    self, Baseline, Change, Comparison, Digest, MIN_WAKEUPS, ThreadDigest, Verdict,
    is_kernel_thread,
};
use crate::analysis::latency;
use crate::analysis::timeline::RunAnalysis;
use crate::disk::write_whole;
use crate::import;
use crate::output::html::run_page;

/// The name of a run's page, beside its capture.
pub(super) const PAGE: &str = "index.html";

/// A periodic thread with less than this share of its usual wake-ups did not run throughout.
const STALLED_SHARE: f64 = 0.75;

/// Reads the run's capture, fills in its figures and adds to `reasons`. Writes its page too.
pub(super) fn judge(
    capture: &Path,
    workload: &Workload,
    history: &History,
    run: &mut Run,
    reasons: &mut Vec<Reason>,
) -> anyhow::Result<Digest> {
    let (rules, threads) = (workload.limits.rules(), workload.threads.clone());
    let mut analysis = RunAnalysis::new(latency::Options { rules, threads, ..Default::default() });
    let catalog =
        import::read(capture, &mut analysis).with_context(|| capture.display().to_string())?;
    let measured = analysis.finish(&catalog);
    let digest = Digest::new(format!("run {}", run.number), &measured.latency, &measured.counts);

    if measured.counts.restarts > 0 {
        reasons
            .push((Outcome::NoVerdict, "the agent restarted, so a stretch went unwatched".into()));
    }
    let (checks, breaches) = workload.limits.check(&digest);
    reasons.extend(breaches);
    run.limits = checks;
    let nights = history.healthy().into_iter().map(Stored::load).collect::<Result<Vec<_>, _>>()?;
    let baseline = history.baseline();
    let base: Vec<_> = nights.iter().filter(|it| baseline.contains(&it.number)).collect();
    run.comparison = against(&digest, &base, &nights, workload);
    let changes = base.last().map(|base| lab_changes(base, workload, run));
    match &mut run.comparison {
        Some(comparison) => {
            comparison.base.name = history.baseline_name();
            comparison.changes.extend(changes.into_iter().flatten());
            let outcome = Outcome::from(comparison.verdict);
            reasons.extend(comparison.reasons.iter().map(|reason| (outcome, reason.clone())));
        }
        None => reasons.push(first_run(&digest, workload)),
    }
    let latest = base.last().and_then(|entry| entry.digest.as_ref());
    reasons.extend(latest.into_iter().flat_map(|latest| stalled(&digest, latest, workload)));
    run.threads.clone_from(&measured.latency.threads);

    let title = format!("{} on {}, run {}", run.workload, run.board, run.number);
    write_whole(&capture.with_file_name(PAGE), &run_page(&title, &measured))?;
    Ok(digest)
}

fn against(
    new: &Digest,
    base: &[&Entry],
    nights: &[Entry],
    workload: &Workload,
) -> Option<Comparison> {
    let runs: Vec<_> = base.iter().flat_map(|entry| &entry.digest).collect();
    let nights: Vec<_> = nights.iter().flat_map(|entry| &entry.digest).collect();
    let baseline = Baseline { runs: &runs, nights: &nights };
    (!runs.is_empty()).then(|| compare::compare(baseline, new, options(workload)))
}

fn options(workload: &Workload) -> compare::Options<'_> {
    compare::Options { tolerance_ns: workload.tolerance_ns, threads: &workload.threads }
}

/// What the lab itself did otherwise than for `base`.
fn lab_changes(base: &Entry, workload: &Workload, run: &Run) -> Vec<Change> {
    let only = |own: &Labels, other: &Labels| {
        let differing = own.iter().filter(|(key, value)| other.get(*key) != Some(value));
        differing.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
    };
    let (was, is) = (only(&base.labels, &run.labels), only(&run.labels, &base.labels));
    let changes = [
        ("labels", was, is),
        (
            "command",
            base.command.clone().unwrap_or_default(),
            workload.command.clone().unwrap_or_default(),
        ),
        ("load", base.loads.join(" & "), workload.loads.join(" & ")),
    ];
    let changes = changes.into_iter().filter(|(_, base, new)| base != new);
    changes.map(|(what, base, new)| Change { what, base, new }).collect()
}

/// A loop that stops half-way, in a process that lives on, has no late wake-up to show for it.
fn stalled(new: &Digest, base: &Digest, workload: &Workload) -> Vec<Reason> {
    // A capture also holds the time that the workload took to start, which is not held against it.
    let own_ns = new.duration_ns.min(workload.duration.as_nanos() as u64);
    let rate = |wakeups: u64, ns: u64| wakeups as f64 * 1e9 / ns.max(1) as f64;
    let before = base.by_name();
    let slower = |(name, now): (String, ThreadDigest)| {
        let was = before.get(&name).filter(|it| it.wakeups >= MIN_WAKEUPS)?;
        let periodic = was.period_ns.is_some() && !was.may_skip_cycles(workload.tolerance_ns);
        let (was, now) =
            (rate(was.wakeups, base.duration_ns), rate(now.wakeups + now.hidden, own_ns));
        (periodic && !is_kernel_thread(&name) && now < STALLED_SHARE * was).then(|| {
            let facts =
                format!("{name}: it woke {now:.0} times a second, and {was:.0} in {}", base.name);
            (Outcome::NoVerdict, facts + ": it stopped on the way, or its period has changed")
        })
    };
    new.by_name().into_iter().filter_map(slower).collect()
}

/// A run with no baseline becomes one by passing, so it must be fit to pass against itself.
fn first_run(digest: &Digest, workload: &Workload) -> Reason {
    let itself = Baseline { runs: &[digest], nights: &[] };
    let itself = compare::compare(itself, digest, options(workload));
    let why = match itself.verdict {
        Verdict::Pass => return (Outcome::Pass, "there is no baseline yet".into()),
        _ if digest.threads.iter().all(|it| it.wakeups == 0) => {
            "no real-time thread woke up".into()
        }
        _ if digest.untracked > 0 => itself.reasons[0].clone(),
        _ if digest.threads.iter().any(|it| it.hidden > 0) => {
            "too many events were lost for a first baseline".into()
        }
        _ if workload.threads.is_empty() => {
            format!("a first baseline needs {MIN_WAKEUPS} wake-ups of a thread")
        }
        _ => format!("a first baseline needs {MIN_WAKEUPS} wake-ups of each of the `threads`"),
    };
    (Outcome::NoVerdict, why)
}
