//! The latency analysis as text.

mod accounts;
mod histogram;
mod machine;
mod thread;

pub use accounts::{cycle, lock_wait, mode_switch, wakeup};

use super::layout::{headed_table, paragraph};
use crate::analysis::latency::{Latency, ThreadLatency};
use crate::text::{self, counted, duration, grouped, micros};

/// How many threads with nothing wrong get more than their line in the table.
const HEALTHY_IN_DETAIL: usize = 3;

/// Gives the recorded events from one instant to another, as lines to go under an account.
pub type Excerpts<'a> = &'a dyn Fn(u64, u64) -> String;

/// The whole result: the verdict, a table of threads, each in detail, the CPUs, and the notes.
pub fn text(latency: &Latency) -> String {
    text_with(latency, &|_, _| String::new())
}

/// The same, with events under each account.
pub fn text_with(latency: &Latency, excerpts: Excerpts<'_>) -> String {
    let mut parts =
        vec![heading(latency), paragraph(0, &verdict(latency)), overview(&latency.threads)];
    let mut healthy = 0;
    for thread in latency.threads.iter().filter(|it| it.wakeups > 0 || it.totals.has_trouble()) {
        healthy += usize::from(!thread.totals.has_trouble());
        if thread.totals.has_trouble() || healthy <= HEALTHY_IN_DETAIL {
            parts.push(thread::text(thread, excerpts));
        }
    }
    parts.extend([machine::cpus(&latency.cpus), machine::irqs(&latency.irqs), notes(latency)]);
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn heading(latency: &Latency) -> String {
    let facts = &latency.recording;
    let mut lines = format!(
        "{} on {}{}{}; lost: {}",
        duration(latency.duration_ns),
        counted(facts.cpus.into(), "CPU"),
        facts.xenomai.as_ref().map(|version| format!(", Xenomai {version}")).unwrap_or_default(),
        if facts.replay { ", replayed" } else { "" },
        text::loss(latency.loss),
    );
    if let Some(watch) = &latency.watch {
        let is_whole = latency.lost == Some(0) && latency.untracked == 0;
        lines += &format!(
            ". Watch mode: {}, and there are events for {} ({} dropped).",
            if is_whole { "the agent measured every cycle" } else { "some cycles may be missing" },
            counted(latency.window_count(), "window"),
            grouped(watch.dropped_windows),
        );
    }
    paragraph(0, &lines)
}

/// What went wrong with each of the threads that come first, or that nothing did.
fn verdict(latency: &Latency) -> String {
    let troubled: Vec<_> = latency.threads.iter().filter(|it| it.totals.has_trouble()).collect();
    let wakeups = latency.threads.iter().map(|it| it.wakeups).fold(0, u64::saturating_add);
    match (troubled.len(), wakeups) {
        (0, _) if latency.recording.undecoded_messages() > 0 => {
            "There is no verdict: some of the agent's messages could not be decoded.".into()
        }
        (0, 0) => "No wake-up could be measured.".into(),
        (0, _) => format!("None of {} was late.", counted(wakeups, "wake-up")),
        (count, _) => {
            let mut sentences: Vec<_> = troubled.iter().take(3).map(|it| troubles(it)).collect();
            sentences.extend((count > 3).then(|| format!("{} more had trouble.", count - 3)));
            sentences.join(" ")
        }
    }
}

fn troubles(thread: &ThreadLatency) -> String {
    let totals = &thread.totals;
    let costliest = thread.culprits.first().map(|cost| {
        let culprit = cost.culprit.iter().map(|name| format!(", {name}")).collect::<String>();
        format!(" (costliest: {}{culprit})", cost.cause.name())
    });
    let late = format!(
        "{} of {} late, by up to {}{}",
        grouped(totals.late),
        counted(thread.wakeups, "wake-up"),
        text::signed_duration(thread.latency_ns.max),
        costliest.unwrap_or_default(),
    );
    let others = [
        (totals.overruns, "overrun"),
        (totals.deadline_misses, "deadline miss"),
        (totals.lock_waits, "lock wait"),
        (totals.mode_switches, "mode switch"),
    ];
    let others = others.into_iter().filter(|&(n, _)| n > 0).map(|(n, noun)| counted(n, noun));
    let all: Vec<_> = (totals.late > 0).then_some(late).into_iter().chain(others).collect();
    format!("{}: {}.", thread.name, all.join("; "))
}

fn overview(threads: &[ThreadLatency]) -> String {
    let head = ["thread", "pid", "prio", "wake-ups", "min", "mean", "p99", "max µs", "late"];
    let row = |thread: &ThreadLatency| {
        let times = thread.latency_ns;
        let time = |ns| if thread.wakeups > 0 { micros(ns) } else { "-".into() };
        let mut row = vec![thread.name.clone(), thread.pid.to_string()];
        row.extend([thread.priority.to_string(), grouped(thread.wakeups)]);
        row.extend([times.min, times.mean, times.p99, times.max].map(time));
        row.push(grouped(thread.totals.late));
        row
    };
    headed_table(0, "<>>>>>>>>", &head, threads.iter().map(row))
}

fn notes(latency: &Latency) -> String {
    let next = (!latency.record_next.is_empty()).then(|| {
        format!("To name what is unknown, also record {}.", latency.record_next.join(", "))
    });
    latency.notes.iter().chain(&next).map(|note| paragraph(0, note)).collect()
}
