//! The reasons for which a result with no trouble gets the verdict `unknown`, and not `fine`.

use std::collections::BTreeSet;

use dovetrace_shared::track::findings::Class;
use dovetrace_shared::track::{Name, Rules};
use dovetrace_shared::{cores, glob};

use super::recorded::Recorded;
use super::usage::Usage;
use super::{Latency, ThreadLatency};
use crate::text::{counted, instant, some_of};

/// Why trouble could have gone unseen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    pub kind: DoubtKind,
    /// A whole sentence.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoubtKind {
    /// A limit or a choice of threads matches nothing, or cannot be judged.
    Unheeded,
    /// A loop has exited while others went on, which may or may not be meant.
    EarlyExit,
    /// Events, messages or threads are missing here and there.
    Incomplete,
    /// The events that would show a late wake-up were not recorded.
    BlindToLatency,
    /// The same for a mode switch.
    BlindToModeSwitches,
    /// The agent is of a release that finds no stops.
    BlindToStops,
}

impl Doubt {
    pub(super) fn unheeded(text: String) -> Self {
        Self { kind: DoubtKind::Unheeded, text }
    }
}

/// The limits that could not be judged on the threads that they match. `asked` are the limits given
/// to this command; a watch was judged by the agent's instead.
pub fn of_limits(latency: &Latency, asked: &Rules) -> Vec<Doubt> {
    let rules = latency.recording.watch.as_ref().unwrap_or(asked);
    let mut texts = Vec::new();
    if asked != rules && *asked != Rules::default() {
        texts.push(
            "The agent judged these cycles by the limits that it was given to watch with: other \
             thresholds and deadlines cannot be applied afterwards."
                .into(),
        );
    }
    let is_named = |limits: &[(Name, u64)], thread: &ThreadLatency| {
        let mut names = limits.iter().map(|(pattern, _)| pattern.as_bytes());
        names.any(|name| name != b"*" && glob::matches(name, thread.name.as_bytes()))
    };
    // Of the threads of one name, one that can be judged will do: the others came and went.
    let unjudged = |is_meant: &dyn Fn(&ThreadLatency) -> bool, can: fn(&ThreadLatency) -> bool| {
        let judged = latency.threads.iter().filter(|it| can(it)).map(|it| it.name.as_str());
        let judged: BTreeSet<_> = judged.collect();
        let meant = latency.threads.iter().filter(|it| is_meant(it)).map(|it| it.name.as_str());
        let names: BTreeSet<_> = meant.filter(|name| !judged.contains(name)).collect();
        (!names.is_empty()).then(|| some_of(&Vec::from_iter(names)))
    };
    let has_cycles = |it: &ThreadLatency| it.cycles > 0 || it.totals.deadline_misses > 0;
    let any_cycles = latency.threads.iter().any(|it| it.deadline_ns.is_some() && has_cycles(it));
    // A deadline given for all threads is not meant for a main thread that only starts the others
    // and waits.
    let is_loop = |it: &ThreadLatency| !it.is_auxiliary && (it.wakeups > 1 || it.never_sleeps);
    let has_deadline = |it: &ThreadLatency| {
        it.deadline_ns.is_some()
            && (!any_cycles || is_loop(it) || is_named(&rules.deadline.named_ns, it))
    };
    if let Some(names) = unjudged(&has_deadline, has_cycles) {
        texts.push(format!("The deadline cannot be judged for {names}: no cycle was measured."));
    }
    let has_threshold = |it: &ThreadLatency| is_named(&rules.threshold.named_ns, it);
    if let Some(names) = unjudged(&has_threshold, |it| it.wakeups > 0 || it.never_sleeps) {
        texts.push(format!("The threshold cannot be judged for {names}: no wake-up was measured."));
    }
    if latency.threads.is_empty() && rules.deadline.all_ns.is_some() {
        texts.push("The deadline cannot be judged: no cycle was measured.".into());
    }
    texts.into_iter().map(Doubt::unheeded).collect()
}

/// What the recording lacks.
pub fn of_evidence(latency: &Latency, recorded: &Recorded<'_>, usage: &Usage) -> Vec<Doubt> {
    use DoubtKind::*;
    let threads = &latency.threads;
    let mut doubts = Vec::new();
    let mut doubt = |holds: bool, kind, text: String| {
        doubts.extend(holds.then_some(Doubt { kind, text }));
    };
    let undecoded = latency.recording.undecoded_messages();
    doubt(
        undecoded > 0,
        Incomplete,
        format!(
            "{} could not be decoded: any figure may be too low.",
            counted(undecoded, "message")
        ),
    );
    doubt(
        latency.lost != Some(0),
        Incomplete,
        "Events were lost, and nothing is measured across a loss.".into(),
    );
    let left_out = counted(latency.untracked, "event");
    doubt(
        latency.untracked > 0,
        Incomplete,
        format!("There were more threads than the tables hold; left out: {left_out}."),
    );
    let exits = threads.iter().filter_map(|it| Some((it.exited_early_ns?, &it.name)));
    if let Some((at_ns, name)) = exits.clone().min() {
        let others = match exits.count() - 1 {
            0 => String::new(),
            count => format!(", as did {} later", counted(count as u64, "other loop")),
        };
        let text = format!(
            "{name} exited at {} while other loops went on{others}: no event tells whether that was meant.",
            instant(at_ns)
        );
        doubt(true, EarlyExit, text);
    }
    // One for each thread is normal: the recording's start or end can cut a wake-up.
    doubt(threads.iter().any(|it| it.totals.unmeasured > 1), Incomplete, unmeasured(latency));

    let core = recorded.core();
    let is_core_unseen = recorded.out_of_band.is_some()
        && !threads.iter().any(|thread| thread.class.is_out_of_band())
        && !recorded.has(core.switch_event);
    doubt(
        is_core_unseen,
        BlindToLatency,
        match recorded.names().any(|name| name.starts_with(core.event_prefix)) {
            true => format!(
                "This is {}, and its wake-ups do not show without {}.",
                core.title, core.switch_event
            ),
            false => format!(
                "This kernel runs {}, whose events were not recorded: its threads' wake-ups do not show.",
                core.title
            ),
        },
    );
    if let Some(event) = recorded.sign_of_unknown_core() {
        let text = format!(
            "{event} shows an out-of-band core whose events were not recorded, or that dovetrace \
             does not know: its threads' wake-ups do not show."
        );
        doubt(true, BlindToLatency, text);
    }
    let layouts = recorded.unknown_layouts();
    doubt(
        !layouts.is_empty(),
        BlindToLatency,
        format!(
            "This kernel's {} cannot be read: dovetrace does not know its fields.",
            some_of(&layouts)
        ),
    );
    let ambiguous = usage.overall.ambiguous_expiries;
    doubt(
        ambiguous > 0,
        Incomplete,
        format!(
            "This kernel's events give timers only by name, and those of one name could not be \
             told apart {}: a latency may be too low. Start the recording before the application, \
             with the default events, or load the probe.",
            counted(ambiguous, "time")
        ),
    );
    let core_of = |thread: &ThreadLatency| match thread.class {
        Class::OutOfBand(id) => cores::by_id(id),
        _ => Some(&cores::linux::CORE),
    };
    // Where a core proxies Linux's tick, its timers' events tell of Linux's too.
    let sees_timers = |thread: &ThreadLatency| {
        let mut cores = core_of(thread).into_iter().chain([core]);
        cores.any(|core| recorded.has(core.timer_expiry_event))
    };
    let mut classes: Vec<_> = threads.iter().filter(|it| it.wakeups > 0).collect();
    classes.sort_by_key(|thread| thread.class);
    classes.dedup_by_key(|thread| thread.class);
    doubt(
        recorded.tells_events() && !classes.into_iter().all(sees_timers),
        BlindToLatency,
        "No timer's expiry was recorded, so latency counts from the wake-up, and a late timer \
         interrupt does not show."
            .into(),
    );
    // A trace.dat or text does not say which events were enabled. There, only a thread's time
    // in-band shows that a mode switch was missed.
    let event = core.mode_switch_event.filter(|event| !recorded.has(event));
    let may_have_switched = |event: &&str| {
        let mut own = threads.iter().filter(|it| it.class.is_out_of_band() && !it.is_auxiliary);
        let is_off = recorded.lacks(event);
        own.any(|thread| is_off || thread.time.in_band_ns > 0)
    };
    if let Some(event) = event.filter(may_have_switched) {
        let text = format!("{event} was not recorded, so a mode switch does not show.");
        doubt(true, BlindToModeSwitches, text);
    }
    doubt(
        usage.is_version_1,
        BlindToStops,
        "The agent is of an earlier release, whose watch does not show a loop that stops: \
         `dovetrace deploy` renews it."
            .into(),
    );
    doubts
}

/// What a trace that was cut or filtered lacks. Its lines are first seen to be missing at `damage_ns`.
pub fn of_missing_lines(latency: &Latency, is_excerpt: bool, damage_ns: Option<u64>) -> Vec<Doubt> {
    let filtered = damage_ns.map(|at_ns| {
        format!("Events are missing before {}, as from a filtered trace.", instant(at_ns))
    });
    let bounds = Some(latency.sum(|thread| thread.totals.at_least)).filter(|&count| count > 0);
    let bounds = bounds.map(|count| {
        format!(
            "Only a lower bound is known for {}: the due instant or the end is not recorded.",
            counted(count, "wake-up")
        )
    });
    // In an excerpt even one unmeasured wake-up matters. `of_evidence` reports two or more.
    let most = latency.threads.iter().map(|thread| thread.totals.unmeasured).max();
    let cut = (is_excerpt && most == Some(1)).then(|| unmeasured(latency));
    let texts = [filtered, bounds, cut].into_iter().flatten();
    texts.map(|text| Doubt { kind: DoubtKind::Incomplete, text }).collect()
}

/// The sentence on wake-ups that could not be measured.
pub fn unmeasured(latency: &Latency) -> String {
    let count = counted(latency.sum(|thread| thread.totals.unmeasured), "wake-up");
    format!("Not measured, because events are missing: {count}.")
}
