//! The names and details of the slices that findings become.

use dovetrace_shared::track::findings::*;

use super::tracks::Label;
use crate::analysis::timing::{self, Who, Word};
use crate::stream::Catalog;

impl Label {
    fn who(self, key: &str, who: Option<Who>) -> Self {
        who.iter().fold(self, |label, name| label.text(key, name))
    }

    pub fn blame(self, cause: Cause, culprit: Culprit, catalog: &Catalog) -> Self {
        self.text("cause", cause.name()).who("culprit", Who::behind(cause, culprit, catalog))
    }

    pub fn root(self, Root { cause, culprit, inversion }: Root, catalog: &Catalog) -> Self {
        self.text("root_cause", cause.name())
            .who("root_culprit", Who::behind(cause, culprit, catalog))
            .flag("inversion", inversion)
    }
}

pub fn wakeup(wakeup: &Wakeup, catalog: &Catalog) -> Label {
    let label = Label::new(if wakeup.late { "late wake-up" } else { "wake-up" })
        .number("cpu", wakeup.cpu)
        .number("latency_ns", wakeup.latency_ns)
        .flag("estimated", wakeup.estimated);
    let Segment { cause, culprit, .. } = wakeup.longest();
    if wakeup.late { label.blame(cause, culprit, catalog) } else { label }
}

pub fn cycle(cycle: &Cycle, catalog: &Catalog) -> Label {
    let Part { cause, culprit, root, .. } = cycle.longest();
    let inversion = cycle.parts.iter().any(|part| part.root.inversion);
    let label = Label::new(if cycle.broke.overrun { "overrun" } else { "deadline miss" });
    let keys: [_; MAX_PARTS] = [
        "latency_ns",
        "own_ns",
        "preempted_ns",
        "throttled_ns",
        "lock_ns",
        "waiting_ns",
        "in_band_ns",
    ];
    let parts = keys.into_iter().zip(Cause::PARTS);
    parts
        .fold(label, |label, (key, cause)| label.number(key, cycle.part(cause).ns))
        .flag("unfinished", cycle.unfinished)
        .blame(cause, culprit, catalog)
        .root(Root { inversion, ..root }, catalog)
}

pub fn lock_wait(wait: &LockWait, catalog: &Catalog) -> Label {
    let holder = Who::of(wait.holder, catalog);
    Label::new("lock wait")
        .text("holder", holder.as_deref().unwrap_or("unknown"))
        .root(wait.root, catalog)
}

pub fn mode_switch(switch: &timing::ModeSwitch) -> Label {
    let label = Label::new("in-band")
        .flag("end_seen", switch.in_band_ns.is_some())
        .text("reason", switch.reason.name())
        .text("phase", switch.phase.name());
    let (place, callers) = switch.place.split_at(switch.place.len().min(1));
    let lists = [
        ("syscall", switch.syscall.as_slice()),
        ("place", place),
        ("callers", callers),
        ("via", &switch.via),
    ];
    let known = lists.into_iter().filter(|(_, list)| !list.is_empty());
    known.fold(label, |label, (key, list)| label.text(key, &list.join(" < ")))
}

pub fn preemption(preemption: &Preemption, catalog: &Catalog) -> Label {
    Label::new("preemption").blame(preemption.cause, preemption.culprit, catalog)
}

pub fn stop(stop: &timing::Stop) -> Label {
    Label::new(stop.kind.name()).who("culprit", stop.culprit.clone()).text("verdict", &stop.verdict)
}

pub fn late_interrupt(late: &LateInterrupt, catalog: &Catalog) -> Label {
    Label::new("late interrupt")
        .number("irq", late.irq)
        .flag("estimated", late.estimated)
        .who("source", Who::of(late.source, catalog))
        .who("task", Who::of(late.task, catalog))
}
