//! Short accounts that a person can paste into a bug report. Each is safe for a terminal.

use crate::analysis::latency::{LockWait, LongCycle, ModeSwitch, WorstWakeup};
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
        "irq" => ", at an interrupt's entry",
        "thread" => ", when another thread woke it",
        _ => "",
    };
    let when = due(wakeup.due_ns, wakeup.cpu, wakeup.estimated) + release;
    let rows = wakeup.segments.iter().map(|segment| {
        let detail = segment.detail.iter().map(|detail| format!(" ({detail})"));
        let culprit = segment.culprit.iter().cloned().chain(detail).collect();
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

/// A cycle's verdict and parts.
pub fn cycle(indent: usize, cycle: &LongCycle) -> String {
    let rows = cycle.parts.iter().map(|part| {
        let culprit = part.culprit.clone().unwrap_or_default();
        share(part.cause, culprit, part.ns, cycle.response_ns as i64)
    });
    paragraph(indent, &cycle.verdict)
        + &paragraph(indent + 2, &(due(cycle.due_ns, cycle.cpu, cycle.estimated) + ":"))
        + &table(indent + 2, ">><<", &rows.collect::<Vec<_>>())
}

/// A wait for a mutex, in one sentence.
pub fn lock_wait(indent: usize, wait: &LockWait) -> String {
    let holder = match (&wait.holder, wait.boosted_to) {
        (Some(name), Some(priority)) => format!("that {name} held, boosted to {priority}"),
        (Some(name), None) => format!("that {name} held"),
        (None, _) => "whose holder is unknown".into(),
    };
    let (at, time) = (instant(wait.at_ns), duration(wait.wait_ns));
    paragraph(indent, &format!("{at}: waited {time} for a mutex {holder}."))
}

/// A mode switch in one sentence, and the place in the user's code.
pub fn mode_switch(indent: usize, switch: &ModeSwitch) -> String {
    let reason = match (switch.reason, &switch.syscall, switch.trap) {
        ("syscall", Some(name), _) => format!("by the system call {name}"),
        ("syscall", None, _) => "by a system call".into(),
        ("fault", _, Some(trap)) => format!("by a fault (trap {trap})"),
        ("undefined", ..) => "for a reason that the core does not give".into(),
        (reason, ..) => format!("by a {reason}"),
    };
    let stay = switch.in_band_ns.map_or("no return seen".into(), |ns| duration(ns) + " in-band");
    let frames =
        switch.place.iter().enumerate().map(|(depth, place)| {
            vec![if depth == 0 { "in" } else { "from" }.into(), place.clone()]
        });
    paragraph(indent, &format!("{}: relaxed {reason}; {stay}.", instant(switch.at_ns)))
        + &table(indent + 2, "><", &frames.collect::<Vec<_>>())
}
