//! Whether the kernel is made for real time.

use super::board::Board;
use super::{Grade, Verdict, ok, unknown, warning};
use crate::cores::DESCRIPTIONS;
use crate::text::{micros, some_of};

/// Options that add to every lock, allocation or interrupt.
const COSTLY_OPTIONS: [&str; 15] = [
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
];

pub fn core(board: &Board<'_>) -> Verdict {
    let is_rt = board.file("/sys/kernel/realtime") == Some("1")
        || board.facts.kernel.as_ref().is_some_and(|kernel| kernel.contains("PREEMPT_RT"));
    match (board.core(), &board.facts.xenomai) {
        (Some(it), Some(version)) => ok(format!("{}, of Xenomai {version}", it.core.title)),
        (Some(it), None) if board.facts.replay => ok(it.core.title),
        (Some(it), None) => warning(
            format!("the kernel has {}, but it has not started", it.core.title),
            it.how_to_start,
        ),
        (None, _) if is_rt => ok("PREEMPT_RT, without Cobalt or EVL"),
        (None, _) => warning(
            "neither Cobalt, EVL nor PREEMPT_RT: Linux's wake-ups are traced, and nothing bounds them",
            "boot a kernel with Dovetail and Cobalt or EVL, or with CONFIG_PREEMPT_RT=y",
        ),
    }
}

pub fn gravity(board: &Board<'_>) -> Verdict {
    let runs = board.facts.xenomai.is_some() || board.facts.replay;
    let Some(it) = board.core().filter(|_| runs) else { return ok("only Xenomai has it") };
    let (file, calibrator) = (it.core.files.as_ref().map_or("", |it| it.gravity), it.calibrator);
    match board.facts.gravity_ns {
        None => unknown(format!("{file} does not tell")),
        Some(0) => warning(
            "0: timers do not fire early, so every latency holds the core's whole path",
            format!("run Xenomai's `{calibrator}` at boot, under load"),
        ),
        Some(ns) => ok(format!(
            "timers fire {} µs early, so a latency can be negative; `{calibrator}` calibrates this",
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
    let of_cores = DESCRIPTIONS.iter().flat_map(|it| it.costly_options);
    let enabled =
        COSTLY_OPTIONS.iter().chain(of_cores).filter(|name| board.has_option(name) == Some(true));
    match &enabled.map(|name| format!("CONFIG_{name}")).collect::<Vec<_>>()[..] {
        [] => ok("none that adds latency"),
        names => warning(
            format!("these add latency: {}", some_of(names)),
            "build the kernel without them before you trust its figures",
        ),
    }
}
