//! A run's verdict from its capture: against its limits, and against its history.

use std::path::Path;

use anyhow::Context;

use super::file::Labels;
use super::history::{Entry, History, Stored};
use super::lives::{Exit, Lives};
use super::{Outcome, Reason, Run, Workload, chains, pace};
use crate::analysis::regression::{
    self, Baseline, Change, Comparison, Digest, MIN_WAKEUPS, Verdict,
};
use crate::analysis::timeline::{self, RunAnalysis};
use crate::analysis::timing::{self, DoubtKind, Latency, Programs};
use crate::import;
use crate::text::duration;

/// What the history keeps of a run's capture, and what its page shows.
pub(super) struct Measured {
    pub digest: Digest,
    /// The threads that exited before its end.
    pub exits: Vec<String>,
    pub shown: timeline::Run,
}

/// Reads the run's capture, fills in its figures and adds to `reasons`.
pub(super) fn judge(
    capture: &Path,
    workload: &Workload,
    history: &History,
    run: &mut Run,
    reasons: &mut Vec<Reason>,
) -> anyhow::Result<Measured> {
    let programs = Programs::with_sysroots(&workload.elf, &workload.sysroot);
    let programs = programs.unwrap_or_else(|error| {
        reasons.push((Outcome::NoVerdict, error.to_string()));
        Programs::default()
    });
    // No rules are given here: the capture holds those that the agent watched with.
    let threads = workload.threads.clone();
    let options = timing::Options { threads, programs: programs.clone(), ..Default::default() };
    let mut both = (RunAnalysis::for_page(options), Lives::default());
    let catalog =
        import::read(capture, &mut both).with_context(|| capture.display().to_string())?;
    let (measured, lives) = (both.0.finish(&catalog), both.1);
    let mut digest =
        Digest::new(format!("run {}", run.number), &measured.latency, &measured.counts);

    if measured.counts.restarts > 0 {
        reasons
            .push((Outcome::NoVerdict, "the agent restarted, so a stretch went unwatched".into()));
    }
    let renamed = measured.latency.threads.iter().flat_map(|thread| {
        lives.earlier_names(thread).into_iter().map(|earlier| (earlier, thread.name.as_str()))
    });
    let (checks, breaches) = workload.limits.check(&digest, renamed, &workload.threads);
    digest.blind_spots.clear();
    // Where the check of the limits has already failed or objected, the analysis's sentences on
    // them would only repeat it.
    let unheeded = std::mem::take(&mut digest.unheeded).into_iter();
    let unheeded =
        unheeded.filter(|_| breaches.iter().all(|(outcome, _)| *outcome == Outcome::Pass));
    reasons.extend(unheeded.map(|text| (Outcome::NoVerdict, text)));
    reasons.extend(breaches);
    let (of_chains, misses) = chains::check(&measured.latency);
    reasons.extend(misses);
    run.limits = [checks, of_chains].concat();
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
    heed(&measured.latency, reasons);
    reasons.extend(programs.refusals().into_iter().map(|refusal| (Outcome::Pass, refusal)));
    reasons.extend(pace::stalled(&digest, history, workload));
    let is_named = |name: &str| !workload.threads.is_empty() || workload.limits.names(name);
    let exits = lives.exits(&measured.latency.threads, workload.duration, is_named);
    reasons.extend(unusual(&exits, &base));
    run.result = Some(measured.latency.verdict.clone());
    run.threads.clone_from(&measured.latency.threads);
    run.chains.clone_from(&measured.latency.chains);

    let exits = exits.into_iter().map(|exit| exit.name).collect();
    Ok(Measured { digest, exits, shown: measured })
}

/// What the result's own verdict means for a night. A late wake-up counts only by a limit or
/// against the baseline, and lost events by how many wake-ups they can hide.
fn heed(latency: &Latency, reasons: &mut Vec<Reason>) {
    let stops = timing::troubled(&latency.threads).into_iter().flat_map(|thread| &thread.stops);
    let stops: Vec<_> = stops.map(|stop| (Outcome::Fail, stop.verdict.clone())).collect();
    reasons.retain(|(_, reason)| !stops.iter().any(|(_, stop)| reason.contains(stop)));
    reasons.splice(..0, stops);
    for doubt in &latency.verdict.doubts {
        let outcome = match doubt.kind {
            DoubtKind::BlindToLatency => Outcome::NoVerdict,
            DoubtKind::BlindToStops | DoubtKind::BlindToModeSwitches => Outcome::Pass,
            DoubtKind::Unheeded | DoubtKind::Incomplete | DoubtKind::EarlyExit => continue,
        };
        reasons.push((outcome, doubt.text.clone()));
    }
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
    (!runs.is_empty()).then(|| regression::compare(baseline, new, options(workload)))
}

fn options(workload: &Workload) -> regression::Options<'_> {
    regression::Options { tolerance_ns: workload.tolerance_ns, threads: &workload.threads }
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

/// Fails the run for each thread that exited early, since it would otherwise pass for lack of late
/// wake-ups. An exit that the baseline has too is allowed.
fn unusual(exits: &[Exit], base: &[&Entry]) -> Vec<Reason> {
    let is_usual = |exit: &&Exit| base.iter().any(|entry| entry.exits.contains(&exit.name));
    let reason = |Exit { name, after_ns }: &Exit| {
        let facts = format!("{name}: it exited about {} into the run", duration(*after_ns));
        (Outcome::Fail, facts + "; if it is meant to, --accept this run")
    };
    exits.iter().filter(|exit| !is_usual(exit)).map(reason).collect()
}

/// A run with no baseline becomes one by passing, so it must be fit to pass against itself.
fn first_run(digest: &Digest, workload: &Workload) -> Reason {
    let itself = Baseline { runs: &[digest], nights: &[] };
    let itself = regression::compare(itself, digest, options(workload));
    let why = match itself.verdict {
        // A stop fails the run by itself.
        verdict
            if verdict == Verdict::Pass || digest.threads.iter().any(|it| it.stop.is_some()) =>
        {
            return (Outcome::Pass, "there is no baseline yet".into());
        }
        _ if digest.recording.undecoded_messages() > 0 => itself.reasons[0].clone(),
        _ if digest.threads.iter().all(|it| it.wakeups == 0) => {
            "no real-time thread woke up".into()
        }
        _ if digest.untracked > 0 => itself.reasons[0].clone(),
        _ if digest.threads.iter().any(|it| it.hidden > 0) => {
            "too many events were lost for a first baseline".into()
        }
        _ if itself.chains.iter().any(|it| it.verdict == Some(Verdict::NoVerdict)) => {
            format!("a first baseline needs {MIN_WAKEUPS} inputs through each of the `chains`")
        }
        _ if workload.threads.is_empty() => {
            format!("a first baseline needs {MIN_WAKEUPS} wake-ups of a thread")
        }
        _ => format!("a first baseline needs {MIN_WAKEUPS} wake-ups of each of the `threads`"),
    };
    (Outcome::NoVerdict, why)
}
