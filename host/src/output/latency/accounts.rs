//! Short accounts that a person can paste into a bug report. Each is safe for a terminal.

use dovetrace_shared::track::findings::{Cause, Phase, Reason, Release};

use super::phases;
use crate::analysis::timing::{
    LockWait, LongCycle, ModeSwitch, Part, Preemption, Stop, Word, WorstWakeup,
};
use crate::output::layout::{paragraph, table};
use crate::text::{duration, instant, micros, percent, wall_clock};

/// How many callers of a late interrupt's function are named.
const CALLERS: usize = 6;

fn share(cause: &str, culprit: String, ns: i64, whole_ns: i64) -> Vec<String> {
    vec![format!("{} µs", micros(ns)), percent(ns as f64, whole_ns as f64), cause.into(), culprit]
}

fn due(at_ns: u64, cpu: u32, estimated: bool) -> String {
    format!("Due at {}{} on CPU {cpu}", instant(at_ns), if estimated { " (estimated)" } else { "" })
}

/// A wake-up's verdict and segments, each line indented.
pub fn wakeup(indent: usize, wakeup: &WorstWakeup) -> String {
    let wall_clock = wakeup.wall_clock_ns.and_then(wall_clock).map(|date| format!(", {date}"));
    let release = match wakeup.released_by {
        _ if wakeup.at_least => ", or earlier",
        Release::Irq if wakeup.estimated => ", by an interrupt's steady beat",
        Release::Irq => ", at an interrupt's entry",
        Release::Thread => ", when another thread woke it",
        Release::Timer => "",
    };
    let when = due(wakeup.due_ns, wakeup.cpu, wakeup.estimated) + release;
    let rows = wakeup.segments.iter().map(|segment| {
        let detail = segment.detail.iter().map(|detail| format!(" ({detail})"));
        let culprit = segment.culprit.iter().map(|who| who.name.clone()).chain(detail).collect();
        share(segment.cause.name(), culprit, segment.ns, wakeup.latency_ns)
    });
    let mut text = paragraph(indent, &wakeup.verdict)
        + &paragraph(indent + 2, &format!("{when}{}:", wall_clock.unwrap_or_default()))
        + &table(indent + 2, ">><<", &rows.collect::<Vec<_>>());
    if !wakeup.stack.is_empty() {
        let callers = wakeup.stack[..wakeup.stack.len().min(CALLERS)].join(" < ");
        text += &paragraph(indent + 2, &format!("The interrupt landed in {callers}"));
    }
    text
}

/// Where a part of a cycle leads, if that says more than the part itself.
pub fn root(part: &Part) -> Option<String> {
    let root = &part.root;
    let is_followed = matches!(part.cause, Cause::Lock | Cause::Waiting) && part.culprit.is_some();
    let is_late = part.cause == Cause::Latency && root.cause != Cause::Core;
    let who = root.culprit.as_ref().filter(|who| Some(*who) != part.culprit.as_ref());
    let words =
        [Some(root.cause.name()), who.map(|who| &**who), root.inversion.then_some("inversion")];
    let words: Vec<_> = words.into_iter().flatten().collect();
    ((is_followed || is_late) && root.cause != Cause::Unknown).then(|| words.join(", "))
}

/// A cycle's verdict and parts.
pub fn cycle(indent: usize, cycle: &LongCycle) -> String {
    let rows = cycle.parts.iter().map(|part| {
        let root = root(part).map(|root| format!(" ({root})")).unwrap_or_default();
        let culprit = format!("{}{root}", part.culprit.as_deref().unwrap_or_default());
        share(part.cause.name(), culprit.trim_start().into(), part.ns, cycle.response_ns as i64)
    });
    let end = if cycle.at_least && !cycle.unfinished { ", or earlier:" } else { ":" };
    paragraph(indent, &cycle.verdict)
        + &paragraph(indent + 2, &(due(cycle.due_ns, cycle.cpu, cycle.estimated) + end))
        + &table(indent + 2, ">><<", &rows.collect::<Vec<_>>())
        + &phases::of_cycle(indent + 2, cycle)
}

/// A wait for a mutex, in one sentence.
pub fn lock_wait(indent: usize, wait: &LockWait) -> String {
    paragraph(indent, &format!("{}: {}", instant(wait.at_ns), wait.verdict))
}

/// A preemption, in one sentence.
pub fn preemption(indent: usize, preemption: &Preemption) -> String {
    paragraph(indent, &format!("{}: {}", instant(preemption.at_ns), preemption.verdict))
}

/// A stop, and where it happened.
pub fn stop(indent: usize, stop: &Stop) -> String {
    let object = stop.waits_on.iter().map(|address| format!(", and then waited on {address}"));
    let place = format!("It last ran on CPU {}{}.", stop.cpu, object.collect::<String>());
    paragraph(indent, &stop.verdict) + &paragraph(indent + 2, &place)
}

/// How many frames of a mode switch are listed. JSON has them all.
const FRAMES_LISTED: usize = 4;

/// A mode switch in one sentence, and the place in the user's code.
pub fn mode_switch(indent: usize, switch: &ModeSwitch) -> String {
    let reason = match (switch.reason, &switch.syscall, switch.trap) {
        (Reason::Syscall, Some(name), _) => format!("by the system call {name}"),
        (Reason::Syscall, None, _) => "by a system call".into(),
        (Reason::Fault, _, Some(trap)) => format!("by a fault (trap {trap})"),
        (Reason::Undefined, ..) => "for a reason that the core does not give".into(),
        (reason, ..) => format!("by a {}", reason.name()),
    };
    let stay = match (switch.phase, switch.in_band_ns) {
        (Phase::Fatal, _) => "that killed it".into(),
        (_, Some(ns)) => duration(ns) + " in-band",
        (_, None) => "no return seen".into(),
    };
    let frames =
        switch.place.iter().take(FRAMES_LISTED).enumerate().map(|(depth, place)| {
            vec![if depth == 0 { "in" } else { "from" }.into(), place.clone()]
        });
    paragraph(indent, &format!("{}: relaxed {reason}; {stay}.", instant(switch.at_ns)))
        + &table(indent + 2, "><", &frames.collect::<Vec<_>>())
}
