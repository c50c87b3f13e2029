//! A night's results, for people and for CI.

mod junit;
mod lava;
mod markdown;
mod page;
mod run_page;
mod text;

use std::cmp::Reverse;
use std::path::Path;

pub use lava::lava;
pub use markdown::markdown;
pub(super) use run_page::judged_page;
pub use text::text;

use super::{LimitCheck, Night, Outcome, Run};
use crate::analysis::regression::{Fault, RateChange, is_kernel_thread};
use crate::analysis::timing::{Percentiles, Status, ThreadLatency, Totals, Word};
use crate::disk::write_whole;
use crate::output::compare::change_line;
use crate::output::latency;
use crate::text::{counted, grouped, micros};

/// How many late wake-ups, and how many changed event rates, a summary shows.
const WORST_SHOWN: usize = 3;
/// The files that [`save`] writes.
pub(super) const FILES: [&str; 4] = ["results.json", "junit.xml", "summary.md", "index.html"];

/// Writes the night's page, JSON, JUnit XML and Markdown into `folder`.
pub fn save(night: &Night, folder: &Path) -> anyhow::Result<()> {
    let [json, xml, summary, index] = FILES.map(|name| folder.join(name));
    write_whole(&json, &(serde_json::to_string_pretty(night)? + "\n"))?;
    write_whole(&xml, &junit::junit(night)?)?;
    write_whole(&summary, &markdown(night))?;
    write_whole(&index, &page::night_page(night))
}

/// Such as `3 runs: 2 pass, 1 fail`.
fn tally(night: &Night) -> String {
    let share = |outcome: Outcome| {
        let count = night.runs.iter().filter(|run| run.verdict == outcome).count();
        (count > 0).then(|| format!("{count} {}", outcome.word()))
    };
    let shares = [Outcome::Pass, Outcome::Fail, Outcome::Error, Outcome::NoVerdict].map(share);
    let shares: Vec<_> = shares.into_iter().flatten().collect();
    format!("{}: {}", counted(night.runs.len() as u64, "run"), shares.join(", "))
}

/// Such as `baseline runs 3, 4; image v2`.
fn context(run: &Run) -> String {
    let baseline = run.comparison.iter().map(|it| format!("baseline {}", it.base.name));
    let labels = run.labels.iter().map(|(key, value)| format!("{key} {value}"));
    baseline.chain(labels).collect::<Vec<_>>().join("; ")
}

/// The verdict that `latency` gives the run's capture, without what the reasons have said.
fn result_line(run: &Run) -> Option<String> {
    let result = run.result.as_ref()?;
    let unsaid = |text: String, said: &String| text.replace(said, "");
    let text = run.reasons.iter().fold(result.text.clone(), unsaid);
    // A night sees more than `latency` does, such as its only loop exiting early. Where it has not
    // passed, "fine" would be a false all-clear.
    let status = match result.status {
        Status::Fine if run.verdict != Outcome::Pass => String::new(),
        status => format!("{}. ", status.name()),
    };
    Some(format!("Measured: {status}{}", text.trim()).trim_end().into())
}

/// The threads that are worth a row: the workload's, and those of the kernel that have a limit.
fn shown_threads(run: &Run) -> impl Iterator<Item = &ThreadLatency> {
    let limited = |name: &str| run.limits.iter().any(|check| check.thread == name);
    let own = run.threads.iter().any(|it| !is_kernel_thread(&it.name));
    let shown = move |it: &&ThreadLatency| !own || !is_kernel_thread(&it.name) || limited(&it.name);
    run.threads.iter().filter(|thread| thread.is_measured()).filter(shown)
}

/// A table of the threads and their baseline, with its heading first. Empty if there are none.
fn thread_rows(run: &Run) -> Vec<Vec<String>> {
    let heading = [
        "thread", "wake-ups", "p50 µs", "p99 µs", "max µs", "late", "overruns", "misses",
        "switches",
    ];
    let row = |name: &str, wakeups, ns: Percentiles, it: Totals| {
        let counts = [it.late, it.overruns, it.deadline_misses, it.mode_switches].map(grouped);
        let head = [name.into(), grouped(wakeups)];
        [&head[..], &[ns.p50, ns.p99, ns.max].map(micros), &counts].concat()
    };
    let own = shown_threads(run).map(|it| row(&it.name, it.wakeups, it.latency_ns, *it.totals));
    let judged = run.comparison.iter().flat_map(|it| &it.threads).filter(|it| it.verdict.is_some());
    let baseline = judged.filter_map(|thread| {
        let it = thread.base.as_ref()?;
        Some(row(&format!("{} in the baseline", thread.name), it.wakeups, it.latency_ns, it.totals))
    });
    let rows: Vec<_> = own.chain(baseline).collect();
    if rows.is_empty() { rows } else { [vec![heading.map(String::from).into()], rows].concat() }
}

/// Such as `servo: max 15.8 of 50.0 µs`.
fn limit_line(check: &LimitCheck) -> String {
    let LimitCheck { thread, what, phase, limit, measured, .. } = check;
    let times = format!("{} of {} µs", micros(*measured), micros(*limit));
    match (what, phase) {
        (_, Some(phase)) => format!("{thread}: phase {phase} {times}"),
        (Some(Fault::Late), _) => format!("{thread}: max {times}"),
        _ => format!("{thread}: {} {measured} of {limit}", check.key().replace('_', " ")),
    }
}

/// Accounts of the run's worst late wake-ups, and of its worst fault of each other kind.
fn worst_cycles(run: &Run, indent: usize) -> String {
    let mut late: Vec<_> =
        shown_threads(run).flat_map(|it| &it.worst).filter(|it| it.late).collect();
    late.sort_by_key(|wakeup| Reverse(wakeup.latency_ns));
    let wakeups = late.into_iter().take(WORST_SHOWN).map(|it| latency::wakeup(indent, it));
    let cycles = shown_threads(run).flat_map(|it| it.overruns.iter().chain(&it.deadline_misses));
    let cycle = cycles.max_by_key(|it| it.response_ns).map(|it| latency::cycle(indent, it));
    let switches = shown_threads(run).flat_map(|it| it.mode_switches.first());
    let switch = switches.max_by_key(|it| it.in_band_ns).map(|it| latency::mode_switch(indent, it));
    wakeups.chain(cycle).chain(switch).collect::<Vec<_>>().join("\n")
}

/// What differs from the baseline around the threads, a line for each.
fn changes(run: &Run) -> Vec<String> {
    let Some(comparison) = &run.comparison else { return Vec::new() };
    let rates = comparison.event_rates.iter().take(WORST_SHOWN).map(rate_line);
    comparison.changes.iter().map(change_line).chain(rates).collect()
}

fn rate_line(change: &RateChange) -> String {
    let RateChange { cpu, event, base_per_second: was, new_per_second: is } = change;
    format!("{event} on CPU {cpu}: {is:.0} a second, was {was:.0}")
}
