//! Whether the kernel can trace, and at what cost.

use dovetrace_shared::cores;
use dovetrace_shared::wire::facts;

use super::board::Board;
use super::{Verdict, failure, ok, unknown, warning};
use crate::text::{counted, grouped, micros, some_of};

/// How many of the default events lie between a timer's interrupt and its thread.
const EVENTS_PER_WAKEUP: u64 = 5;
/// The percentage of their cost that the probe saves, at least, in `scripts/bench-disturbance`.
const PROBE_SAVES: u64 = 85;
/// Above this an event is dear: it costs about 0.7 µs at 1 GHz.
const DEAR_EVENT_NS: u64 = 2_000;
/// Clock sources that take a microsecond or more to read, or that count in ticks.
const SLOW_CLOCKS: [&str; 5] = ["hpet", "acpi_pm", "pit", "jiffies", "refined-jiffies"];

const NEEDS_TRACEFS: &str = "not known without tracefs";

pub fn tracefs(board: &Board<'_>) -> Verdict {
    match (board.fact(facts::TRACEFS_ERROR), board.fact(facts::TRACEFS)) {
        (Some(error), _) if board.has_option("FTRACE") == Some(false) => failure(
            error,
            "build the kernel with CONFIG_FTRACE=y and the other options in a board's kernel.config",
        ),
        (Some(error), _) => failure(
            error,
            "run the agent as root, on a kernel with CONFIG_FTRACE=y that is not in lockdown",
        ),
        (None, Some(path)) => ok(format!("at {path}")),
        (None, None) => unknown("the agent does not tell"),
    }
}

pub fn events(board: &Board<'_>) -> Verdict {
    let (enabled, missing) = (&board.facts.events, &board.facts.missing_events);
    let running = board.facts.xenomai.as_deref().and_then(cores::by_version);
    let untraced =
        running.filter(|core| !enabled.iter().any(|event| event.starts_with(core.system)));
    // Without one of these no wake-up can be measured.
    let is_vital = |event: &String| {
        cores::all()
            .any(|core| event.ends_with(core.switch_event) || event.ends_with(core.wakeup_event))
    };
    let lacking = format!("the kernel lacks {}", some_of(missing));
    let remedy = "build the kernel with the options in a board's kernel.config";
    if enabled.is_empty() && missing.is_empty() {
        unknown(NEEDS_TRACEFS)
    } else if let Some(core) = untraced {
        failure(format!("{} runs, but has no tracepoints", core.title), remedy)
    } else if missing.iter().any(is_vital) {
        failure(format!("{lacking}: wake-ups cannot be measured"), remedy)
    } else if missing.is_empty() {
        ok(format!("all of the default set: {}", counted(enabled.len() as u64, "event")))
    } else {
        let remedy =
            "use Xenomai 3.2 or later on Dovetail, or Linux 5.4 or later; or go on without";
        warning(format!("{lacking}: some causes will be `unknown`"), remedy)
    }
}

pub fn clock(board: &Board<'_>) -> Verdict {
    let source = board.file("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    match (board.facts.clock.as_deref(), source) {
        (None, _) => unknown(NEEDS_TRACEFS),
        (_, Some(slow)) if SLOW_CLOCKS.contains(&slow) => warning(
            format!("the clock source is {slow}, which is slow or coarse, and each event reads it"),
            "use the CPU's counter; on x86, boot with clocksource=tsc tsc=reliable if the TSC is stable",
        ),
        _ if board.has_option("HIGH_RES_TIMERS") == Some(false) => warning(
            "timers expire only on the tick",
            "build the kernel with CONFIG_HIGH_RES_TIMERS=y",
        ),
        (Some("mono"), Some(source)) => ok(format!("mono, from {source}")),
        (Some("mono"), None) => ok("mono"),
        (Some(other), _) => warning(
            format!("the trace clock is {other}: due instants will be estimated"),
            "use a kernel whose trace_clock offers mono",
        ),
    }
}

pub fn buffer(board: &Board<'_>) -> Verdict {
    let Some(granted) = board.number(facts::BUFFER_KB) else {
        return unknown(if board.facts.replay { "a replay has none" } else { NEEDS_TRACEFS });
    };
    match board.number(facts::BUFFER_ASKED_KB) {
        Some(asked) if granted < asked => warning(
            format!("the kernel gave {} KiB per CPU, not {}", grouped(granted), grouped(asked)),
            "free some memory, or start the agent earlier; with less, bursts of events are lost",
        ),
        _ => ok(format!("{} KiB per CPU", grouped(granted))),
    }
}

pub fn event_cost(board: &Board<'_>) -> Verdict {
    let Some(ns) = board.event_cost_ns() else {
        return unknown("it was not measured, as it never is on a replay or during a watch");
    };
    let added = micros(ns.saturating_mul(EVENTS_PER_WAKEUP) as i64);
    let finding = format!(
        "{} ns, so through tracefs the default set adds an estimated {added} µs to a wake-up",
        grouped(ns)
    );
    match ns {
        ..=DEAR_EVENT_NS => ok(finding),
        _ => warning(
            finding,
            "keep to the default set, and allow for this in limits; a slow clock source or a debug \
             option adds to it",
        ),
    }
}

/// An agent that knows no probe says nothing of it.
pub fn probe(board: &Board<'_>) -> Option<Verdict> {
    let is_loaded = board.fact(facts::PROBE_LOADED)? == "yes";
    let saved = board.event_cost_ns().map_or("most of what tracefs adds".into(), |ns| {
        let saved_ns = ns.saturating_mul(EVENTS_PER_WAKEUP * PROBE_SAVES) / 100;
        format!("an estimated {} µs", micros(saved_ns as i64))
    });
    Some(match (board.fact(facts::PROBE_ERROR), board.number(facts::PROBE_EVENTS)) {
        (Some(error), _) => warning(
            format!("loaded, but {error}"),
            "see to that; meanwhile all events come from tracefs",
        ),
        (_, Some(1..)) => ok(format!("loaded: it saves each wake-up {saved}")),
        _ if is_loaded => ok(format!("loaded, but not used: it would save each wake-up {saved}")),
        _ => ok(format!(
            "not loaded: it would save each wake-up {saved}; `deploy --kernel FOLDER` loads it"
        )),
    })
}
