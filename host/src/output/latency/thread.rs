//! One thread in detail.

use dovetrace_shared::track::findings::Cause;

use super::{Excerpts, accounts, histogram, phases};
use crate::analysis::timing::{
    CallSite, CulpritCost, LongCycle, ThreadLatency, Word, WorstWakeup, class_title,
};
use crate::output::layout::{headed_table, paragraph};
use crate::text::{counted, duration, grouped, inert, instant, micros};

/// How many wake-ups that are on time are listed after the late ones.
const ON_TIME_LISTED: usize = 3;
/// How many call sites are listed.
const SITES_LISTED: usize = 20;

pub fn text(thread: &ThreadLatency, excerpts: Excerpts<'_>) -> String {
    let class = class_title(thread.class);
    let (name, totals) = (inert(&thread.name), &thread.totals);
    let title = format!("== {name} (pid {}, {class}, priority {})\n", thread.pid, thread.priority);
    let cycle =
        |cycle: &LongCycle| accounts::cycle(2, cycle) + &excerpts(cycle.due_ns, cycle.end_ns());
    let deadline = thread.deadline_ns.map(|ns| format!(" (over {})", duration(ns)));
    // The worst cycle is of interest without a deadline too, unless it is explained already.
    let is_plain = totals.overruns == 0 && totals.deadline_misses == 0;
    let longest = thread
        .longest_cycles
        .first()
        .filter(|it| is_plain && (it.cause != Cause::Latency || it.phase.is_some()));
    let stops = thread
        .stops
        .first()
        .map(|stop| accounts::stop(2, stop) + &excerpts(stop.at_ns, stop.at_ns));
    let end = thread.stops.iter().skip(1).map(|stop| paragraph(2, &stop.verdict));
    let long_preemptions = thread.longest_preemptions.iter().filter(|_| thread.never_sleeps);
    let threshold = format!(" (over {})", duration(thread.threshold_ns));
    let lock_waits = thread.lock_waits.iter().map(|wait| accounts::lock_wait(2, wait));
    let switches = thread.mode_switches.iter().map(|switch| accounts::mode_switch(2, switch));
    let benign = (totals.benign_mode_switches > 0).then(|| {
        let count = counted(totals.benign_mode_switches, "mode switch");
        format!("Set apart: {count} at its start or exit, or with no real-time priority.\n")
    });
    let parts = [
        title + &times(thread),
        phases::of_thread(2, &thread.phases),
        stops.into_iter().chain(end).collect(),
        histogram::text(2, &thread.histogram),
        culprits(&thread.culprits, ["cause", "culprit", "late", "total µs", "max µs"]),
        culprits(
            if thread.is_usually_late() { &thread.outliers } else { &[] },
            ["what stands out", "culprit", "times", "excess µs", "max µs"],
        ),
        wakeups(thread, excerpts),
        section(totals.overruns, "overrun", "", thread.overruns.iter().map(cycle)),
        section(
            totals.deadline_misses,
            "deadline miss",
            &deadline.unwrap_or_default(),
            thread.deadline_misses.iter().map(cycle),
        ),
        longest.map(|it| format!("The longest cycle:\n{}", cycle(it))).unwrap_or_default(),
        preemptors(thread),
        section(
            thread.interruptions(),
            "preemption",
            &threshold,
            long_preemptions.map(|it| accounts::preemption(2, it)),
        ),
        section(totals.lock_waits, "lock wait", "", lock_waits),
        call_sites(&thread.call_sites),
        section(totals.mode_switches, "mode switch", "", switches) + &benign.unwrap_or_default(),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Mode switches by their place, unless none has one.
fn call_sites(sites: &[CallSite]) -> String {
    if sites.iter().all(|site| site.place.is_none()) {
        return String::new();
    }
    let row = |site: &CallSite| {
        let count = if site.at_least { "at least " } else { "" }.to_owned() + &grouped(site.count);
        let place = site.place.as_deref().unwrap_or("unknown");
        let callers = if site.own_code || site.place.is_none() { "" } else { ", own code unknown" };
        vec![count, site.cause(), format!("{place}{callers}")]
    };
    let rows = sites.iter().take(SITES_LISTED).map(row);
    let more = sites.len().checked_sub(SITES_LISTED).filter(|&more| more > 0);
    let more = more.map(|more| format!("  and {} in JSON\n", counted(more as u64, "rarer one")));
    headed_table(2, "><<", &["mode switches", "by", "call site"], rows) + &more.unwrap_or_default()
}

/// A heading that says how many there are and how many are shown, and the accounts.
pub fn section(
    total: u64,
    noun: &str,
    aside: &str,
    accounts: impl Iterator<Item = String>,
) -> String {
    let accounts: Vec<_> = accounts.collect();
    let shown = match accounts.len() as u64 {
        0 if total == 0 => return String::new(),
        0 => ".".into(),
        all if all >= total => ":".into(),
        1 => "; the worst:".into(),
        some => format!("; the worst {some}:"),
    };
    let is_spacious = accounts.iter().any(|account| account.lines().count() > 3);
    let accounts = accounts.join(if is_spacious { "\n" } else { "" });
    format!("{}{aside}{shown}\n{accounts}", counted(total, noun))
}

fn times(thread: &ThreadLatency) -> String {
    let all = thread.latency_ns;
    let latency = [all.min, all.mean, all.p50, all.p90, all.p99, all.p999, all.max].map(micros);
    let latency = (thread.wakeups > 0).then_some(("latency", latency));
    let ranges = [
        ("execution", thread.execution_ns),
        ("response", thread.response_ns),
        ("period", thread.period_ns),
        ("jitter", thread.jitter_ns),
    ];
    let ranges = ranges.into_iter().filter_map(|(name, range)| {
        let mut cells: [String; 7] = Default::default();
        [cells[0], cells[1], cells[6]] = [range?.min, range?.mean, range?.max].map(micros);
        Some((name, cells))
    });
    let rows = latency.into_iter().chain(ranges);
    let rows = rows.map(|(name, cells)| [name.into()].into_iter().chain(cells).collect());
    let head = ["µs", "min", "mean", "p50", "p90", "p99", "p99.9", "max"];
    headed_table(2, "<>>>>>>>", &head, rows)
}

fn culprits(costs: &[CulpritCost], head: [&str; 5]) -> String {
    let rows = costs.iter().map(|cost| {
        let (cause, culprit) = (cost.cause.name().into(), cost.culprit.as_deref());
        let times = [cost.total_ns, cost.max_ns].map(micros);
        [cause, culprit.unwrap_or("-").into(), grouped(cost.late)]
            .into_iter()
            .chain(times)
            .collect()
    });
    headed_table(2, "<<>>>", &head, rows)
}

/// Who preempted a thread that never sleeps, or that had long preemptions. Brief ones are normal
/// for any other, and show in its cycles' accounts.
fn preemptors(thread: &ThreadLatency) -> String {
    let is_shown = thread.never_sleeps || thread.totals.long_preemptions > 0;
    let rows = thread.preemptions.iter().filter(|_| is_shown).map(|it| {
        let names = [it.cause.name(), it.culprit.as_deref().unwrap_or("-")].map(Into::into);
        [&names[..], &[grouped(it.count), micros(it.total_ns), micros(it.max_ns)]].concat()
    });
    headed_table(2, "<<>>>", &["lost its CPU", "culprit", "times", "total µs", "max µs"], rows)
}

fn wakeups(thread: &ThreadLatency, excerpts: Excerpts<'_>) -> String {
    let account = |wakeup: &WorstWakeup| {
        accounts::wakeup(2, wakeup) + &excerpts(wakeup.due_ns, wakeup.end_ns())
    };
    let threshold = duration(thread.threshold_ns);
    if thread.totals.late > 0 {
        let late = thread.worst.iter().filter(|wakeup| wakeup.late).map(account);
        return section(thread.totals.late, "late wake-up", &format!(" (over {threshold})"), late);
    }
    let Some((worst, others)) = thread.worst.split_first() else { return String::new() };
    let others = others
        .iter()
        .take(ON_TIME_LISTED - 1)
        .map(|wakeup| format!("{} µs at {}", micros(wakeup.latency_ns), instant(wakeup.due_ns)));
    let others: Vec<_> = others.collect();
    let next =
        if others.is_empty() { String::new() } else { format!("  Next: {}.\n", others.join(", ")) };
    let is = if thread.totals.at_least > 0 { "is known to be" } else { "is" };
    format!("No wake-up {is} late (over {threshold}); the worst:\n{}{next}", account(worst))
}
