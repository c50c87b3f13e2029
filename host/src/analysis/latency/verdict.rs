//! One sentence that sums up a wake-up or a cycle.

use dovetrace_shared::track::{Culprit, Cycle, Segment};

use super::{Cause, Part, WorstWakeup};
use crate::text::{counted, duration, percent, signed_duration};

const BELOW_THE_SYSTEM: &str =
    "which points below the operating system (firmware, a hypervisor or the hardware)";

/// The verdict on a wake-up, whose `longest` segment names the cause. `shares_lock` says whether
/// another CPU could have held the core's lock.
pub fn wakeup(thread: &str, wakeup: &WorstWakeup, longest: &Segment, shares_lock: bool) -> String {
    let about = if wakeup.estimated { "an estimated " } else { "" };
    let latency = signed_duration(wakeup.latency_ns);
    if !wakeup.late {
        return format!("{thread} ran on time, with {about}{latency} of latency.");
    }
    let opening = match wakeup.measured_to {
        "starved" => format!("{thread} had still not run {about}{latency} after it was due"),
        _ => format!("{thread} ran {about}{latency} late"),
    };
    // A cause that has less than half of the time is not the whole story.
    let mostly =
        if longest.ns < wakeup.latency_ns / 2 { "; the longest part is that " } else { ": " };
    format!("{opening}{mostly}{}.", reason(wakeup, longest, shares_lock))
}

fn reason(wakeup: &WorstWakeup, longest: &Segment, shares_lock: bool) -> String {
    let time = signed_duration(longest.ns);
    let name = wakeup.culprit.as_deref().unwrap_or("an unknown task");
    let who = match longest.culprit {
        Culprit::Irq { .. } => format!("the handler of the interrupt {name}"),
        Culprit::Timer { .. } => format!("the handler of the timer {name}"),
        Culprit::Function { address: 0 } => "a timer's handler".into(),
        Culprit::Function { .. } => format!("the timer handler {name}"),
        Culprit::Softirq { .. } => format!("the {name}"),
        Culprit::Idle { .. } => "an idle CPU".into(),
        Culprit::Task { .. } | Culprit::Nobody => name.into(),
    };
    let silence = (wakeup.all_cpus_silent_ns > 0).then(|| duration(wakeup.all_cpus_silent_ns));
    match (wakeup.cause, silence) {
        (Cause::IrqLate, silence) => {
            let scene = match longest.culprit {
                Culprit::Nobody => String::new(),
                Culprit::Idle { state: None } => " while the CPU was idle".into(),
                Culprit::Idle { state: Some(state) } => {
                    format!(" while the CPU was in idle state {state}")
                }
                _ => format!(" while {who} had the CPU"),
            };
            let sign = match (silence, wakeup.stack.first(), longest.culprit) {
                (Some(silence), _, Culprit::Idle { .. }) => format!(
                    ", and every CPU was silent for {silence}, which points to a deep idle state \
                     or below the operating system"
                ),
                (Some(silence), ..) => {
                    format!(", and every CPU was silent for {silence}, {BELOW_THE_SYSTEM}")
                }
                (None, Some(function), _) => format!(", and landed in {function}"),
                (None, None, _) => String::new(),
            };
            format!("the timer interrupt came {time} late{scene}{sign}")
        }
        (Cause::IrqHandler, _) => format!("{who} ran for {time} of that"),
        (Cause::CoreLock, _) => {
            format!("its CPU waited {time} for the core's lock, which {who} held on another CPU")
        }
        (Cause::Preempted, _) => format!("{who} held the CPU for {time}"),
        (Cause::CrossCpu, _) => format!("the wake-up from {who} took {time} to cross CPUs"),
        (Cause::Core, _) => format!("the core's own path (tick, scheduler, switch) took {time}"),
        (Cause::Unknown, Some(silence)) => {
            format!("every CPU was silent for {silence}, {BELOW_THE_SYSTEM}")
        }
        (Cause::Unknown, None) if wakeup.unexplained_ns as i64 > longest.ns / 2 => format!(
            "{} passed between events with nothing that could run between them, \
             {BELOW_THE_SYSTEM}{}",
            duration(wakeup.unexplained_ns),
            if shares_lock { ", unless another CPU held the core's lock unseen" } else { "" }
        ),
        (Cause::Unknown, None) => format!("the recorded events do not tell where {time} went"),
    }
}

/// The verdict on a cycle, whose `longest` part names the cause.
pub fn cycle(thread: &str, cycle: &Cycle, longest: &Part) -> String {
    let about = if cycle.estimated { "an estimated " } else { "" };
    let swallowed = counted(cycle.swallowed.into(), "release");
    let outcome = match (cycle.missed_deadline, cycle.overrun) {
        (true, true) => format!(", missed its deadline and overran {swallowed}"),
        (true, false) => " and missed its deadline".into(),
        (false, true) => format!(" and overran {swallowed}"),
        (false, false) => String::new(),
    };
    let place = match (longest.cause, &longest.culprit) {
        ("latency", Some(name)) => format!("a late wake-up, whose culprit is {name}"),
        ("latency", None) => "waking up".into(),
        ("own-code", _) => "its own code".into(),
        ("in-band", _) => "a stay in-band".into(),
        ("preempted", Some(name)) => format!("preemption by {name}"),
        ("preempted", None) => "preemption".into(),
        ("lock", Some(name)) => format!("a mutex that {name} held"),
        ("lock", None) => "a mutex".into(),
        (_, Some(name)) => format!("waiting for {name}"),
        (_, None) => "waiting".into(),
    };
    format!(
        "A cycle of {thread} took {about}{}{outcome}: {} ({}) went to {place}.",
        duration(cycle.response_ns),
        signed_duration(longest.ns),
        percent(longest.ns as f64, cycle.response_ns as f64),
    )
}
