//! What the reader must know to trust a result, and what to record next time.

use dovetrace_shared::track::{COBALT_EVENTS, LINUX_EVENTS};

use super::{Cause, Latency, ThreadLatency};
use crate::stream::Catalog;
use crate::text::counted;

/// The events of the default sets that every busy real-time system emits.
const EVERYDAY: [&str; 12] = [
    "irq_pipeline_entry",
    "irq_pipeline_exit",
    "cobalt_timer_start",
    "cobalt_timer_expire",
    "cobalt_thread_resume",
    "cobalt_thread_suspend",
    "cobalt_switch_context",
    "sched_switch",
    "sched_waking",
    "hrtimer_start",
    "hrtimer_expire_entry",
    "irq_handler_entry",
];

/// Adds `record_next` and `notes`. `has` says whether an event of a name was recorded.
pub fn advise(
    latency: &mut Latency,
    catalog: &Catalog,
    is_ipipe: bool,
    has: impl Fn(&str) -> bool,
) {
    let is_cobalt = catalog.facts.xenomai.is_some()
        || catalog.formats.iter().any(|format| format.name.starts_with("cobalt_"));
    let sees_timers = has(if is_cobalt { "cobalt_timer_expire" } else { "hrtimer_expire_entry" });
    // The I-pipe has no events of its own, and the core's stand in.
    let is_covered = |name: &str| is_ipipe && name.starts_with("irq_pipeline_") || has(name);
    latency.record_next = record_next(latency, is_cobalt, sees_timers, &is_covered);
    let threads = &latency.threads;
    let sum =
        |count: fn(&ThreadLatency) -> u64| threads.iter().map(count).fold(0, u64::saturating_add);
    let worst = || threads.iter().flat_map(|thread| &thread.worst);
    let mut note = |holds: bool, text: String| latency.notes.extend(holds.then_some(text));

    note(
        latency.lost != Some(0),
        "Events were lost, and nothing is measured across a loss.".into(),
    );
    let undecoded = catalog.facts.undecoded_messages();
    note(
        undecoded > 0,
        format!(
            "{} could not be decoded: any figure may be too low.",
            counted(undecoded, "message")
        ),
    );
    let has_cobalt_threads = threads.iter().any(|thread| thread.class == "cobalt");
    note(
        is_cobalt && !has_cobalt_threads && !has("cobalt_switch_context"),
        "This kernel runs Cobalt, whose events were not recorded: its threads' wake-ups do not show."
            .into(),
    );
    note(
        worst().next().is_some()
            && !sees_timers
            && (has_cobalt_threads || !has("hrtimer_expire_entry")),
        "No timer's expiry was recorded, so latency counts from the wake-up, and a late timer \
         interrupt does not show."
            .into(),
    );
    let left_out = counted(latency.untracked, "event");
    note(
        latency.untracked > 0,
        format!("There were more threads than the tables hold; left out: {left_out}."),
    );
    let unmeasured = sum(|thread| thread.totals.unmeasured);
    note(
        unmeasured > 0,
        format!("Not measured, because events are missing: {}.", counted(unmeasured, "wake-up")),
    );
    let estimated = sum(|thread| thread.totals.estimated);
    note(
        estimated > 0,
        format!(
            "The due instant is estimated for {}: the timer's start was not recorded, or its \
             clock is not the trace's.",
            counted(estimated, "wake-up")
        ),
    );
    note(
        worst().any(|wakeup| wakeup.late && wakeup.measured_to == "starved"),
        "A thread that never got to run is counted with the latency that it had reached.".into(),
    );
    let lacks_stack = worst().any(|wakeup| {
        let is_by_task = wakeup.culprit.as_deref().is_some_and(|name| name != "idle");
        wakeup.cause == Cause::IrqLate && is_by_task && wakeup.stack.is_empty()
    });
    note(
        lacks_stack && has("irq_pipeline_entry") && !has("kernel_stack"),
        "To name the function that held an interrupt off, record with \
         `--stacks irq_pipeline_entry`."
            .into(),
    );
}

fn record_next(
    latency: &Latency,
    is_cobalt: bool,
    sees_timers: bool,
    has: &impl Fn(&str) -> bool,
) -> Vec<String> {
    let threads = &latency.threads;
    let costs = || threads.iter().flat_map(|thread| &thread.culprits);
    let is_blind = !sees_timers
        || threads.iter().all(|thread| thread.wakeups == 0)
        || threads.iter().any(|thread| thread.totals.estimated > 1 || thread.totals.unmeasured > 1)
        || costs().any(|cost| cost.cause != Cause::Core && cost.culprit.is_none());
    let set = if is_cobalt { COBALT_EVENTS } else { LINUX_EVENTS };
    let name = |event: &'static str| event.rsplit(':').next().unwrap_or(event);
    let mut wanted: Vec<_> =
        set.iter().copied().filter(|event| is_blind && EVERYDAY.contains(&name(event))).collect();
    if costs().any(|cost| cost.culprit.as_deref() == Some("idle")) {
        wanted.push("power:cpu_idle");
    }
    let mut switches = threads.iter().flat_map(|thread| &thread.mode_switches);
    if switches.any(|switch| switch.reason == "syscall" && switch.syscall.is_none()) {
        wanted.push("raw_syscalls:sys_enter");
    }
    let mut waits = threads.iter().flat_map(|thread| &thread.lock_waits);
    if is_cobalt && waits.any(|wait| wait.holder.is_none()) {
        wanted.push("cobalt_core:cobalt_synch_release");
    }
    wanted.into_iter().filter(|event| !has(name(event))).map(Into::into).collect()
}
