//! Whether the kernel is made for real time.

use super::board::Board;
use super::{Grade, Verdict, ok, unknown, warning};
use crate::text::{micros, some_of};

/// Options that add to every lock, allocation or interrupt.
const COSTLY_OPTIONS: [&str; 18] = [
    "PROVE_LOCKING",
    "DEBUG_LOCK_ALLOC",
    "LOCK_STAT",
    "DEBUG_SPINLOCK",
    "DEBUG_RT_MUTEXES",
    "DEBUG_PREEMPT",
    "DEBUG_ATOMIC_SLEEP",
    "DEBUG_OBJECTS",
    "DEBUG_KMEMLEAK",
    "SLUB_DEBUG_ON",
    "KASAN",
    "KCSAN",
    "TRACE_IRQFLAGS",
    "DEBUG_IRQ_PIPELINE",
    "DEBUG_DOVETAIL",
    "XENO_OPT_DEBUG_COBALT",
    "XENO_OPT_DEBUG_LOCKING",
    "XENO_OPT_DEBUG_MEMORY",
];

pub fn core(board: &Board<'_>) -> Verdict {
    let is_rt = board.file("/sys/kernel/realtime") == Some("1")
        || board.facts.kernel.as_ref().is_some_and(|kernel| kernel.contains("PREEMPT_RT"));
    let has_events = board.facts.events.iter().any(|event| event.starts_with("cobalt"));
    match &board.facts.xenomai {
        Some(version) => ok(format!("Cobalt, of Xenomai {version}")),
        None if has_events && board.facts.replay => ok("Cobalt"),
        None if has_events || board.has_option("XENOMAI") == Some(true) => warning(
            "the kernel has Cobalt, but it has not started",
            "look for [Xenomai] in dmesg, and for xenomai.state on the kernel's command line",
        ),
        None if is_rt => ok("PREEMPT_RT, without Cobalt"),
        None => warning(
            "neither Cobalt nor PREEMPT_RT: Linux's wake-ups are traced, and nothing bounds them",
            "boot a kernel with Dovetail and Cobalt, or with CONFIG_PREEMPT_RT=y",
        ),
    }
}

pub fn gravity(board: &Board<'_>) -> Verdict {
    match board.facts.gravity_ns {
        None if board.facts.xenomai.is_none() && !board.facts.replay => ok("only Cobalt has it"),
        None => unknown("/proc/xenomai/clock/coreclk does not tell"),
        Some(0) => warning(
            "0: timers do not fire early, so every latency holds the core's whole path",
            "run Xenomai's `autotune` at boot, under load",
        ),
        Some(ns) => ok(format!(
            "timers fire {} µs early, so a latency can be negative; `autotune` calibrates this",
            micros(ns as i64)
        )),
    }
}

pub fn debug_options(board: &Board<'_>) -> Verdict {
    if board.has_option("FTRACE").is_none() {
        let finding = "the board has neither /proc/config.gz nor /boot/config-RELEASE".into();
        let remedy = (!board.facts.replay).then(|| "build with CONFIG_IKCONFIG_PROC=y".into());
        return Verdict(Grade::Unknown, finding, remedy);
    }
    let enabled = COSTLY_OPTIONS.iter().filter(|name| board.has_option(name) == Some(true));
    match &enabled.map(|name| format!("CONFIG_{name}")).collect::<Vec<_>>()[..] {
        [] => ok("none that adds latency"),
        names => warning(
            format!("these add latency: {}", some_of(names)),
            "build the kernel without them before you trust its figures",
        ),
    }
}
