//! One sentence that sums up a wake-up, a cycle, a wait or a stop.

use dovetrace_shared::track::findings::{
    Broke, Cause, Culprit, Killer, MeasuredTo, Release, StopKind,
};

use super::remarks::may_be_the_hypervisors;
use super::{LockWait, LongCycle, Part, Preemption, Root, Segment, Stop, Who, Word, WorstWakeup};
use crate::text::{counted, duration, instant, percent, signed_duration};

pub const BELOW_THE_SYSTEM: &str =
    "which points below the operating system (firmware, a hypervisor or the hardware)";

/// `shares_lock` says whether another CPU could have held the core's lock.
pub fn wakeup(thread: &str, wakeup: &WorstWakeup, shares_lock: bool, is_guest: bool) -> String {
    let about = if wakeup.estimated { "an estimated " } else { "" };
    let latency = signed_duration(wakeup.latency_ns);
    let opening = match (wakeup.at_least, wakeup.late) {
        (true, false) => {
            return format!(
                "{thread} had at least {latency} of latency; how much more is unknown."
            );
        }
        (true, _) if wakeup.measured_to == MeasuredTo::Starved => {
            format!(
                "{thread} was at least {latency} late, and had still not run when it was last seen"
            )
        }
        (true, _) => format!("{thread} ran at least {latency} late"),
        (_, true) => format!("{thread} ran {about}{latency} late"),
        (_, false) => return format!("{thread} ran on time, with {about}{latency} of latency."),
    };
    let usual_ns = |segment: &Segment| if wakeup.stands_out { segment.usual_ns } else { 0 };
    let excess = |segment: &&Segment| segment.ns.saturating_sub(usual_ns(segment));
    let Some(most) = wakeup.segments.iter().rev().max_by_key(excess) else { return opening + "." };
    let link = match wakeup.usual_ns() {
        _ if most.cause != wakeup.cause => "; what stands out is that ".into(),
        Some(ns) if !wakeup.stands_out => format!(", near its usual {}: ", signed_duration(ns)),
        // A cause that has less than half of the time is not the whole story.
        _ if most.ns < wakeup.latency_ns / 2 => "; the longest part is that ".into(),
        _ => ": ".into(),
    };
    // Where the interrupt landed is better evidence.
    let has_landed = !wakeup.stack.is_empty() || wakeup.landing.is_some();
    if is_guest && may_be_the_hypervisors(most.cause) && !has_landed {
        let reason = reason(wakeup, most, shares_lock);
        return format!("{opening}. In this guest, the hypervisor is the first suspect: {reason}.");
    }
    format!("{opening}{link}{}.", reason(wakeup, most, shares_lock))
}

/// A culprit as the one that had a CPU.
pub fn actor(who: Option<&Who>) -> String {
    let Some(who) = who else { return "an unknown task".into() };
    match who.culprit {
        Culprit::Irq { .. } => format!("the handler of the interrupt {who}"),
        Culprit::Timer { .. } => format!("the handler of the timer {who}"),
        Culprit::Function { .. } => format!("the timer handler {who}"),
        Culprit::Softirq { .. } => format!("the {who}"),
        Culprit::Idle { .. } => "an idle CPU".into(),
        Culprit::Task { .. } | Culprit::Nobody => who.name.clone(),
    }
}

/// A culprit as the one that is waited for.
pub fn waker(who: &Who) -> String {
    match who.culprit {
        Culprit::Irq { .. } => format!("the interrupt {who}"),
        Culprit::Timer { .. } | Culprit::Function { .. } => format!("the timer {who}"),
        _ => actor(Some(who)),
    }
}

fn throttled(time: &str, until: Option<&Who>) -> String {
    let until = until.map_or(String::new(), |who| format!(", until {}", waker(who)));
    format!("it was throttled for {time}, out of its budget or its time window{until}")
}

fn reason(wakeup: &WorstWakeup, segment: &Segment, shares_lock: bool) -> String {
    let (time, who) = (signed_duration(segment.ns), actor(segment.culprit.as_ref()));
    let culprit = segment.culprit.as_ref().map_or(Culprit::Nobody, |who| who.culprit);
    let silence = (wakeup.all_cpus_silent_ns > 0).then(|| duration(wakeup.all_cpus_silent_ns));
    match (segment.cause, silence) {
        (Cause::IrqLate, silence) => {
            let landing = wakeup.landing.as_ref();
            let culprit = match (culprit, landing.and_then(|it| it.idle_state)) {
                (Culprit::Idle { state: None }, Some(state)) => {
                    Culprit::Idle { state: state.try_into().ok() }
                }
                _ => culprit,
            };
            let scene = match culprit {
                Culprit::Nobody => String::new(),
                Culprit::Idle { state: None } => " while the CPU was idle".into(),
                Culprit::Idle { state: Some(state) } => {
                    format!(" while the CPU was in idle state {state}")
                }
                _ => format!(" while {who} had the CPU"),
            };
            let sign = match (silence, wakeup.stack.first(), culprit) {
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
            let sign = match landing {
                Some(landing) if wakeup.all_cpus_silent_ns > 0 => landing.words() + &sign,
                Some(landing) => landing.words(),
                None => sign,
            };
            match wakeup.released_by {
                Release::Irq => format!(
                    "the device's interrupt came {time} after its steady beat{scene}{sign}; the \
                     device itself may have been late"
                ),
                _ => format!("the timer interrupt came {time} late{scene}{sign}"),
            }
        }
        (Cause::IrqHandler, _) if culprit == Culprit::Nobody => {
            format!("interrupt handlers that no event names ran for {time} of that")
        }
        (Cause::IrqHandler, _) => format!("{who} ran for {time} of that"),
        (Cause::CoreLock, _) => {
            format!("its CPU waited {time} for the core's lock, which {who} held on another CPU")
        }
        (Cause::Preempted, _) => format!("{who} held the CPU for {time}"),
        (Cause::CrossCpu, _) => format!("the wake-up from {who} took {time} to cross CPUs"),
        (Cause::Core, _) => format!("the core's own path (tick, scheduler, switch) took {time}"),
        (Cause::Throttled, _) => throttled(&time, segment.culprit.as_ref()),
        (Cause::IdleExit, _) => match culprit {
            Culprit::Idle { state: Some(state) } => {
                format!("the CPU took {time} to leave idle state {state}")
            }
            _ => format!("the CPU took {time} to leave an idle state"),
        },
        (Cause::Unknown, Some(silence)) => {
            format!("every CPU was silent for {silence}, {BELOW_THE_SYSTEM}")
        }
        (Cause::Unknown, None) if wakeup.unexplained_ns as i64 > segment.ns / 2 => format!(
            "{} passed between events with nothing that could run between them, \
             {BELOW_THE_SYSTEM}{}",
            duration(wakeup.unexplained_ns),
            if shares_lock { ", unless another CPU held the core's lock unseen" } else { "" }
        ),
        (Cause::Unknown, None) => format!("the recorded events do not tell where {time} went"),
        (Cause::Latency | Cause::OwnCode | Cause::Lock | Cause::Waiting | Cause::InBand, _) => {
            format!("{time} went to {}", segment.cause.name())
        }
    }
}

pub fn cycle(thread: &str, cycle: &LongCycle, broke: Broke) -> String {
    let about = match (cycle.at_least && !cycle.unfinished, cycle.estimated) {
        (true, _) => "at least ",
        (_, true) => "an estimated ",
        (_, false) => "",
    };
    let overran = match cycle.swallowed {
        0 => "overran".into(),
        count => format!("overran {}", counted(count.into(), "release")),
    };
    let outcome = match (broke.missed_deadline, broke.overrun) {
        (true, true) => format!(", missed its deadline and {overran}"),
        (true, false) => " and missed its deadline".into(),
        (false, true) => format!(" and {overran}"),
        (false, false) => String::new(),
    };
    let took = if cycle.unfinished { "had not ended after" } else { "took" };
    let mut text =
        format!("A cycle of {thread} {took} {about}{}{outcome}", duration(cycle.response_ns));
    let longest = cycle.parts.iter().max_by_key(|part| part.ns);
    let inverted = cycle.parts.iter().find(|part| part.root.inversion);
    let next = inverted.or(cycle.telling_part()).filter(|&part| Some(part) != longest);
    for (link, part) in [(": ", longest), (". What stands out: ", next)] {
        text.extend(part.map(|part| link.to_owned() + &spent(part, cycle.response_ns)));
    }
    text + "."
}

fn spent(part: &Part, response_ns: u64) -> String {
    let time =
        format!("{} ({})", signed_duration(part.ns), percent(part.ns as f64, response_ns as f64));
    let (who, root) = (part.culprit.as_ref(), &part.root);
    match (part.cause, who) {
        (Cause::Latency, _) if root.cause == Cause::Throttled => {
            throttled(&time, root.culprit.as_ref())
        }
        (Cause::Latency, Some(who)) => {
            format!("{time} went to a late wake-up, whose culprit is {who}")
        }
        (Cause::Latency, None) => format!("{time} went to waking up"),
        (Cause::OwnCode, _) => format!("{time} went to its own code"),
        (Cause::InBand, _) => format!("{time} went to a stay in-band"),
        (Cause::Preempted, Some(_)) => format!("{time} went to preemption by {}", actor(who)),
        (Cause::Preempted, None) => format!("{time} went to preemption"),
        (Cause::Throttled, _) => throttled(&time, who),
        (Cause::Lock, Some(name)) => {
            format!("it waited {time} for a mutex that {name} held{}", meanwhile(who, root))
        }
        (Cause::Lock, None) => format!("it waited {time} for a mutex"),
        (_, Some(name)) => format!("it waited {time} for {}{}", waker(name), meanwhile(who, root)),
        (_, None) => format!("it waited {time}"),
    }
}

/// What held up the thread that was waited for.
pub fn meanwhile(awaited: Option<&Who>, root: &Root) -> String {
    let Some(awaited) = awaited.filter(|who| who.pid().is_some()) else { return String::new() };
    let is_itself = root.culprit.as_ref().is_none_or(|who| who.pid() == awaited.pid());
    let other = actor(root.culprit.as_ref());
    let deed = |deed: &str| match is_itself {
        true => format!("{awaited} {deed}"),
        false => format!("{awaited} in turn waited for {other}, which {deed}"),
    };
    let what = match (root.cause, &root.culprit) {
        (Cause::Unknown, _) => return String::new(),
        (Cause::OwnCode, _) => deed("ran its own code"),
        (Cause::InBand, _) => deed("was in-band"),
        (Cause::Lock, _) if is_itself => deed("waited for a mutex"),
        (Cause::Lock, _) => deed("held another mutex"),
        (Cause::Waiting, Some(who)) if who.pid().is_none() => {
            format!("{awaited} was held up by a wait for {}", waker(who))
        }
        (Cause::Waiting, _) => deed("was blocked"),
        (Cause::Throttled, _) => format!("throttling held {awaited} up"),
        (Cause::Preempted | Cause::IrqHandler, _) => {
            format!("{other} kept {awaited} from going on")
        }
        (cause, None) => format!("{awaited} was held up ({})", cause.name()),
        (cause, Some(who)) => format!("{awaited} was held up ({}, {who})", cause.name()),
    };
    format!(", while {what}{}", if root.inversion { ": a priority inversion" } else { "" })
}

/// The sentence starts with its verb, for the caller to put the thread or the instant before it.
pub fn lock_wait(wait: &LockWait) -> String {
    let holder = match (&wait.holder, wait.boosted_to) {
        (Some(name), Some(priority)) => format!("that {name} held, boosted to {priority}"),
        (Some(name), None) => format!("that {name} held"),
        (None, _) => "whose holder is unknown".into(),
    };
    let meanwhile = meanwhile(wait.holder.as_ref(), &wait.root);
    format!("waited {} for a mutex {holder}{meanwhile}.", duration(wait.wait_ns))
}

pub fn preemption(thread: &str, preemption: &Preemption) -> String {
    let (time, who) = (duration(preemption.ns), preemption.culprit.as_ref());
    match preemption.cause {
        Cause::Throttled => format!("{thread} lost its CPU: {}.", throttled(&time, who)),
        _ => format!("{thread} lost its CPU to {} for {time}.", actor(who)),
    }
}

pub fn killer(killer: Killer) -> String {
    match killer {
        Killer::Watchdog => "watchdog".into(),
        Killer::Signal(number) => format!("signal {number}"),
    }
}

pub fn killed(thread: &str, at_ns: u64, by: Option<Killer>) -> String {
    let by = match by {
        Some(Killer::Watchdog) => " by the watchdog".into(),
        Some(signal) => format!(" by {}", killer(signal)),
        None => String::new(),
    };
    format!("{thread} was killed{by} at {}.", instant(at_ns))
}

pub fn stop(thread: &str, stop: &Stop) -> String {
    let (at, time) = (instant(stop.at_ns), duration(stop.for_ns));
    match stop.kind {
        StopKind::Blocked => {
            format!("{thread} stopped at {at}, and stood still for {time}: {}.", standstill(stop))
        }
        StopKind::Runaway => {
            let place = if stop.cause == Cause::InBand { " in-band" } else { "" };
            format!(
                "{thread} ran away at {at}: it ran{place} for {time} without returning to its wait."
            )
        }
        StopKind::Killed => killed(thread, stop.at_ns, None),
        StopKind::Demoted => {
            format!("{thread} lost its real-time priority at {at}, and went on without it.")
        }
    }
}

fn standstill(stop: &Stop) -> String {
    let who = stop.culprit.as_ref();
    let behind = if stop.deadlock { ", in a deadlock".into() } else { meanwhile(who, &stop.root) };
    match (stop.cause, who) {
        (Cause::Lock, Some(name)) => format!("it waited for a mutex that {name} held{behind}"),
        (Cause::Lock, None) => format!("it waited for a mutex whose holder is unknown{behind}"),
        (Cause::Preempted, _) => format!("{} held its CPU", actor(who)),
        (Cause::Throttled, _) => "it was throttled".into(),
        (Cause::InBand, _) => "it stayed in-band".into(),
        (Cause::Waiting, Some(name)) => format!("it waited for {}{behind}", waker(name)),
        (Cause::Waiting, None) => "it went into a wait, and nothing woke it".into(),
        _ => "the recorded events do not tell why".into(),
    }
}
