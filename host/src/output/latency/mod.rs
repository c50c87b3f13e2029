//! The latency analysis as text.

mod accounts;
mod chains;
mod histogram;
mod machine;
pub mod phases;
mod reported;
pub mod silences;
mod thread;

pub use accounts::{cycle, lock_wait, mode_switch, preemption, root, stop, wakeup};
pub use chains::account as chain_cycle;

use super::layout::{headed_table, paragraph};
use crate::analysis::timing::{Chain, Latency, ThreadLatency, Word, troubled};
use crate::text::{self, counted, duration, grouped, micros};

/// How many threads or chains with nothing wrong get more than their line in the table.
const HEALTHY_IN_DETAIL: usize = 3;

/// Gives the recorded events from one instant to another, as lines to go under an account.
pub type Excerpts<'a> = &'a dyn Fn(u64, u64) -> String;

/// The whole result: the verdict, a table of threads, each in detail, the CPUs, and the notes.
pub fn text(latency: &Latency) -> String {
    text_with(latency, &|_, _| String::new())
}

/// The same, with events under each account.
pub fn text_with(latency: &Latency, excerpts: Excerpts<'_>) -> String {
    let verdict = latency.verdict.sentences.iter().map(|it| paragraph(0, it)).collect();
    let mut parts = vec![heading(latency), verdict, overview(&latency.threads)];
    parts.push(reported::text(&latency.reported_totals, &latency.reported, excerpts));
    parts.push(machine::handlers(&latency.handlers));
    parts.push(chains::overview(&latency.chains));
    let in_detail = |&(rank, chain): &(usize, &Chain)| chain.named || rank < HEALTHY_IN_DETAIL;
    let chains = latency.chains.iter().enumerate().filter(in_detail);
    parts.extend(chains.map(|(_, chain)| chains::text(chain, excerpts)));
    let others = latency
        .threads
        .iter()
        .filter(|it| (it.is_measured() || !it.longest_cycles.is_empty()) && !it.has_trouble());
    let mut healthy = 0;
    for thread in troubled(&latency.threads).into_iter().chain(others) {
        healthy += usize::from(!thread.is_notable());
        if thread.is_notable() || healthy <= HEALTHY_IN_DETAIL {
            parts.push(thread::text(thread, excerpts));
        }
    }
    parts.push(machine::late_interrupts(&latency.late_interrupts, latency.late_interrupts_total));
    parts.extend([silences::text(&latency.silences, excerpts), machine::ran(&latency.ran)]);
    parts.extend([machine::cpus(&latency.cpus), machine::irqs(&latency.irqs), notes(latency)]);
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn heading(latency: &Latency) -> String {
    let facts = &latency.recording;
    // A text without stamps has no known length.
    let length = (latency.duration_ns > 0).then(|| duration(latency.duration_ns) + " on ");
    let mut lines = format!(
        "Verdict: {}. {}{}{}{}; lost: {}",
        latency.verdict.status.name(),
        length.unwrap_or_default(),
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
            counted(latency.window_count, "window"),
            grouped(watch.dropped_windows),
        );
    }
    paragraph(0, &lines)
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
    let unsaid = latency.notes.iter().filter(|note| !latency.verdict.sentences.contains(note));
    unsaid.chain(&next).map(|note| paragraph(0, note)).collect()
}
