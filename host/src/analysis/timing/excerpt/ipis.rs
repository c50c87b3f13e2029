//! Inter-processor interrupts that went to CPUs with nothing to do.

use std::collections::BTreeSet;

use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::signal::Signal;

use super::super::culprit_name;
use super::super::kinds::Kind;
use super::super::silences::Side;
use super::lines::{Line, Lines, Step};
use crate::stream::Catalog;
use crate::text::{counted, instant, some_of};

/// The events of an IPI's sender, and those of its arrival.
const SENDS: [&str; 3] = ["ipi_raise", "ipi_send_cpu", "ipi_send_cpumask"];
const ARRIVALS: [&str; 6] = [
    "ipi_entry",
    "reschedule_entry",
    "call_function_entry",
    "call_function_single_entry",
    "cobalt_schedule_remote",
    "evl_reschedule_ipi",
];

/// A sentence on the one that woke the most CPUs for nothing, if any did.
pub fn needless(lines: &Lines<'_>, catalog: &Catalog) -> Vec<String> {
    let is_among = |names: &[&str], line: &Line<'_>| names.contains(&&*line.event.format.name);
    let arrivals = lines.all.iter().filter(|it| is_among(&ARRIVALS, it) && has_no_work(lines, it));
    // One IPI arrives on all its CPUs at about the same time.
    let arrivals: Vec<_> = arrivals.collect();
    let ipis = arrivals.chunk_by(|a, b| b.at - a.at <= lines.long());
    let cpus = |ipi: &[&Line<'_>]| ipi.iter().map(|it| it.event.cpu).collect::<BTreeSet<_>>();
    let Some(widest) = ipis.clone().rev().max_by_key(|ipi| cpus(ipi).len()) else {
        return Vec::new();
    };
    let (first, cpus) = (widest[0], cpus(widest));
    let earlier = lines.all[..first.index].iter().rev();
    let mut earlier = earlier.take_while(|it| first.at - it.at <= 2 * lines.long());
    let sender = earlier.find(|it| is_among(&SENDS, it) && !cpus.contains(&it.event.cpu));
    let from = sender.map_or(String::new(), |line| {
        let task = culprit_name(&lines.task(line.pid), catalog).unwrap_or_default();
        format!(" from {task} on CPU {}", line.event.cpu)
    });
    // On Arm, the event has the IPI's name in brackets.
    let details = Side::of(&first.event).details;
    let name = details.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
    let others = match ipis.count() - 1 {
        0 => String::new(),
        count => format!(" So did {}.", counted(count as u64, "other")),
    };
    vec![format!(
        "An IPI ({}){from} at {} went to {} {}, which had nothing to do.{others}",
        name.unwrap_or(&first.event.format.name),
        instant(sender.unwrap_or(first).at_ns()),
        if cpus.len() == 1 { "CPU" } else { "CPUs" },
        some_of(&cpus.iter().map(u32::to_string).collect::<Vec<_>>()),
    )]
}

/// Whether a CPU is seen to go on as before after an IPI's arrival, with no switch, wake-up or timer.
fn has_no_work(lines: &Lines<'_>, arrival: &Line<'_>) -> bool {
    // A function call is work on a CPU that has a task, even if no event shows it.
    let names = [&arrival.event.format.name, &Side::of(&arrival.event).details];
    if arrival.pid != 0 && names.iter().any(|name| name.contains("call")) {
        return false;
    }
    let is_work = |line: &Line<'_>| {
        matches!(line.kind, Kind::Switch | Kind::Wakeup | Kind::TimerExpiry)
            || matches!(line.signal, Signal::Softirq(Some(_)))
            || line.has_flag(Record::NEED_RESCHED)
            || line.step != Step::Whole
    };
    // Any work would have shown by then.
    let end = arrival.at + lines.long();
    let mut soon = lines.from(arrival).skip(1).take_while(|line| line.at <= end);
    let sleeps = |line: &Line<'_>| matches!(line.signal, Signal::Idle(Some(_)));
    // Only Linux's scheduler sets NEED_RESCHED in an event's flags; an out-of-band core does not.
    let is_linuxs =
        |it: &Line<'_>| it.has_flag(Record::HARDIRQ) && !it.has_flag(Record::OUT_OF_BAND);
    let is_seen_out =
        soon.clone().any(|it| sleeps(it) || it.kind == Kind::IrqExit && is_linuxs(it))
            || soon.clone().any(|it| it.kind == Kind::IrqExit)
                && lines.has(Kind::Switch)
                && lines.all.last().is_some_and(|last| last.at > end);
    is_seen_out && !soon.any(is_work)
}
