//! What a recording shows beside its threads' troubles, which is often all that an excerpt has to tell.

use dovetrace_shared::track::findings::Cause;

use super::{Latency, Silence, sentences};
use crate::text::{counted, duration, signed_duration};

/// Whether a hypervisor that holds up a CPU can look like this cause.
pub fn may_be_the_hypervisors(cause: Cause) -> bool {
    matches!(cause, Cause::IrqLate | Cause::IdleExit | Cause::Unknown)
}

/// The sentence on a guest's hypervisor, if that can have caused anything.
pub fn guest(latency: &Latency) -> Option<String> {
    let mut late = latency.threads.iter().flat_map(|thread| &thread.culprits);
    let is_suspect = late.any(|cost| may_be_the_hypervisors(cost.cause))
        || latency.reported.iter().any(|it| it.late && may_be_the_hypervisors(it.cause))
        || !latency.has_exact_wakeups() && !latency.silences.is_empty();
    latency.guest.as_ref().filter(|_| is_suspect).map(|sign| {
        format!(
            "This is a guest (it has {sign}), whose host can stop a CPU at any time: for a late \
             interrupt or a silence, suspect the hypervisor before any task."
        )
    })
}

/// Leaves out the silences in which a task may just have been at work, where the measured wake-ups
/// show that they did no harm. Every long recording has some.
pub fn drop_harmless_silences(latency: &mut Latency) {
    if !latency.has_exact_wakeups() {
        return;
    }
    let late = || latency.threads.iter().flat_map(|thread| &thread.worst).filter(|it| it.late);
    latency.silences.retain(|silence| {
        silence.masked
            || silence.cpus.len() > 1
            || late().any(|it| it.due_ns < silence.end_ns() && silence.from_ns < it.end_ns())
    });
}

/// Where no wake-up is measured in full: the longest silence and cycle, and who ran.
pub fn in_place_of_wakeups(latency: &Latency) -> Vec<String> {
    if latency.has_exact_wakeups() {
        return Vec::new();
    }
    let mut late = latency.threads.iter().flat_map(|thread| &thread.culprits);
    let is_explained = late.any(|cost| cost.cause != Cause::Unknown);
    // The account of another tool's figure tells of a silence inside it.
    let is_told = |silence: &Silence| {
        let mut late = latency.reported.iter().filter(|it| it.late);
        late.any(|it| it.start_ns() < silence.end_ns() && silence.from_ns < it.at_ns)
    };
    let silence = latency.silences.first().filter(|it| !is_explained && !is_told(it));
    let silence = silence.map(|it| it.verdict.clone());
    let untroubled = latency.threads.iter().filter(|thread| !thread.has_trouble());
    let cycles = untroubled.flat_map(|thread| {
        thread.longest_cycles.first().filter(|it| it.response_ns > thread.threshold_ns)
    });
    let cycle = cycles.filter(|it| it.cause != Cause::Latency).max_by_key(|it| it.response_ns);
    let ran = latency.ran.first().filter(|_| cycle.is_none() || latency.ran.len() > 1);
    let ran = ran.map(|task| format!("{} ran longest, for {}.", task.name, duration(task.ns)));
    let preemptions = latency.ran.iter().filter_map(|task| Some((task, task.preemptions.first()?)));
    let preempted = preemptions.max_by_key(|(_, by)| by.total_ns).map(|(task, by)| {
        format!(
            "{} preempted {} {}, for up to {}.",
            sentences::actor(by.culprit.as_ref()),
            task.name,
            counted(by.count, "time"),
            signed_duration(by.max_ns),
        )
    });
    [silence, cycle.map(|it| it.verdict.clone()), ran, preempted].into_iter().flatten().collect()
}
