//! How to read a result's figures, and what to record next time.

use dovetrace_shared::track::findings::{Cause, Culprit, MeasuredTo, Reason, Release};

use super::recorded::{Recorded, without_subsystem};
use super::reported::{Measure, Reported};
use super::{Latency, Who, doubts};
use crate::text::{counted, some_of};

/// Adds `record_next` and the notes that put no doubt on the verdict.
pub fn advise(latency: &mut Latency, recorded: &Recorded<'_>, clock_steps: u64) {
    latency.record_next = record_next(latency, recorded);
    let threads = &latency.threads;
    let worst = || threads.iter().flat_map(|thread| &thread.worst);
    let mut notes = Vec::new();
    let mut note = |holds: bool, text: String| notes.extend(holds.then_some(text));

    let most_unmeasured = threads.iter().map(|thread| thread.totals.unmeasured).max();
    let unmeasured = doubts::unmeasured(latency);
    note(most_unmeasured == Some(1) && !latency.notes.contains(&unmeasured), unmeasured);
    let estimated = latency.sum(|thread| thread.totals.estimated);
    let estimates = |release| worst().any(|it| it.estimated && it.released_by == release);
    let by_timer = "the timer's start was not recorded, or its clock is not the trace's";
    let by_beat = "it is taken from the steady beat of a device's interrupt, and the device itself \
                   may have been late";
    let why = match (estimates(Release::Timer), estimates(Release::Irq)) {
        (true, true) => format!("{by_timer}; or {by_beat}"),
        (false, true) => by_beat.into(),
        (_, false) => by_timer.into(),
    };
    note(
        estimated > 0,
        format!("The due instant is estimated for {}: {why}.", counted(estimated, "wake-up")),
    );
    before_irq_entry(latency).into_iter().for_each(|text| note(true, text));
    note(
        clock_steps > 0,
        format!(
            "The real-time clock was set {}, which moved the dates of the timers on it.",
            counted(clock_steps, "time")
        ),
    );
    note(
        worst().any(|wakeup| wakeup.late && wakeup.measured_to == MeasuredTo::Starved),
        "A thread that is not seen to run is counted with the latency that it had reached.".into(),
    );
    let lacks_stack = worst().any(|wakeup| {
        let is_by_task = wakeup.culprit.as_ref().and_then(Who::pid).is_some();
        wakeup.cause == Cause::IrqLate && is_by_task && wakeup.stack.is_empty()
    });
    if let Some(entry) = recorded.out_of_band.map(|core| without_subsystem(core.irq_entry_event)) {
        note(
            lacks_stack && recorded.has(entry) && !recorded.has("kernel_stack"),
            format!(
                "To name the function that held an interrupt off, record with `--stacks {entry}`."
            ),
        );
    }
    latency.notes.extend(notes);
}

/// The sentence on wake-ups that count from an interrupt's entry, and so miss any delay before it.
pub fn before_irq_entry(latency: &Latency) -> Option<String> {
    let threads = latency
        .threads
        .iter()
        .filter(|thread| thread.totals.from_irq_entry > thread.totals.at_least);
    let names: Vec<_> = threads.map(|thread| thread.name.as_str()).collect();
    (!names.is_empty()).then(|| {
        format!(
            "For {} of {}, latency counts from the entry of an interrupt with no known beat: any \
             time before that entry is unseen.",
            counted(latency.sum(|thread| thread.totals.from_irq_entry), "wake-up"),
            some_of(&names),
        )
    })
}

fn record_next(latency: &Latency, recorded: &Recorded<'_>) -> Vec<String> {
    let (threads, core) = (&latency.threads, recorded.core());
    // The I-pipe's tracer records no events. Nor would a timer's or a scheduler's explain what
    // hwlat, osnoise, irqsoff or function_graph measure, which is no wake-up.
    let is_of_timer = |it: &Reported| matches!(it.measure, Measure::Wakeup | Measure::Interrupt);
    let has_only_other_measures = threads.is_empty()
        && !latency.reported.is_empty()
        && !latency.reported.iter().any(is_of_timer);
    if has_only_other_measures || recorded.has("ipipe_point") {
        return Vec::new();
    }
    let costs = || threads.iter().flat_map(|thread| &thread.culprits);
    let has_culprit = |cause| !matches!(cause, Cause::Core | Cause::Throttled);
    let is_blind = !recorded.has(core.timer_expiry_event)
        || threads.iter().all(|thread| thread.wakeups == 0)
        || threads.iter().any(|thread| thread.totals.estimated > 1 || thread.totals.unmeasured > 1)
        || costs().any(|cost| has_culprit(cost.cause) && cost.culprit.is_none());
    let is_among = |event: &str, names: &[&str]| {
        names.iter().any(|name| without_subsystem(name) == without_subsystem(event))
    };
    let mut needed = if is_blind { core.everyday_events.to_vec() } else { Vec::new() };
    let mut waits = threads.iter().flat_map(|thread| &thread.lock_waits);
    needed.extend(core.lock_release_event.filter(|_| waits.any(|wait| wait.holder.is_none())));
    let mut wanted: Vec<_> =
        core.default_events.iter().copied().filter(|event| is_among(event, &needed)).collect();
    if recorded.is_ipipe() {
        // The I-pipe has no `irq_pipeline_*` events. The core's own interrupt events take their
        // place.
        wanted.retain(|event| !without_subsystem(event).starts_with("irq_pipeline_"));
    }
    let mut culprits = costs().filter_map(|cost| cost.culprit.as_ref());
    if culprits.any(|who| matches!(who.culprit, Culprit::Idle { .. })) {
        wanted.push("power:cpu_idle");
    }
    let mut switches = threads.iter().flat_map(|thread| &thread.mode_switches);
    if switches.any(|switch| switch.reason == Reason::Syscall && switch.syscall.is_none()) {
        wanted.push(core.syscall_event);
    }
    wanted.into_iter().filter(|event| !recorded.has(event)).map(Into::into).collect()
}
