//! Whether the real-time CPUs are left to their work.

use super::board::{Board, Cpus, cpu_list, listed};
use super::{Verdict, ok, unknown, warning};
use crate::text::some_of;

pub fn cpus(board: &Board<'_>) -> Verdict {
    let Some(isolated) = board.isolated() else {
        return unknown("sysfs does not tell");
    };
    let shared: Cpus = &board.real_time - &isolated;
    let outside = board.core_cpus().map(|cpus| &board.real_time - &cpus);
    if let Some(absent) = board.real_time.difference(&board.online).last() {
        warning(
            format!("the board has no CPU {absent} online"),
            "correct --rt-cpus, or rt_cpus in the board's profile",
        )
    } else if board.online.len() == 1 {
        ok("there is one CPU, which Linux and the agent share with the real-time threads")
    } else if board.real_time.is_empty() {
        let last = board.online.last().unwrap_or(&0);
        warning(
            "no CPU is isolated, so the agent and Linux's tasks can run on any",
            format!(
                "boot with isolcpus={last} and pin the real-time threads there, or give --rt-cpus"
            ),
        )
    } else if let Some((outside, it)) = outside.filter(|cpus| !cpus.is_empty()).zip(board.core()) {
        warning(
            format!("{} does not run threads on CPU {}", it.core.title, listed(&outside)),
            it.how_to_add_cpus,
        )
    } else if shared.is_empty() {
        ok(format!("CPU {} isolated", listed(&board.real_time)))
    } else {
        warning(
            format!("Linux's tasks can run on real-time CPU {}", listed(&shared)),
            format!("boot with isolcpus={}", listed(&board.real_time)),
        )
    }
}

pub fn irqs(board: &Board<'_>) -> Verdict {
    let Some(interrupts) = board.file("/proc/interrupts") else {
        return unknown("/proc/interrupts does not tell");
    };
    if board.online.len() == 1 {
        return ok("there is one CPU to take them");
    }
    if board.real_time.is_empty() {
        return unknown("no CPU is known as a real-time one; --rt-cpus names them");
    }
    let intruders: Vec<String> =
        interrupts.lines().filter_map(|line| intruder(board, line)).collect();
    if intruders.is_empty() {
        return ok("no Linux device interrupts a real-time CPU");
    }
    let others = listed(&(&board.online - &board.real_time));
    warning(
        format!("these can interrupt a real-time CPU: {}", some_of(&intruders)),
        format!(
            "boot with irqaffinity={others}, or write that to /proc/irq/N/smp_affinity_list; stop irqbalance"
        ),
    )
}

/// The interrupt on a line of `/proc/interrupts`, if it is a Linux device's on a real-time CPU.
fn intruder(board: &Board<'_>, line: &str) -> Option<String> {
    let (number, rest) = line.trim().split_once(':')?;
    let affinity =
        |file| board.file(&format!("/proc/irq/{number}/{file}")).filter(|list| !list.is_empty());
    // One that is per CPU, such as a timer's, has an empty effective affinity and cannot be moved.
    let is_per_cpu = board.file(&format!("/proc/irq/{number}/effective_affinity_list")) == Some("");
    let cpus = cpu_list(affinity("effective_affinity_list").or(affinity("smp_affinity_list"))?);
    let words: Vec<&str> = rest.split_whitespace().collect();
    let is_pipelines = words.iter().any(|word| ["oob", "SIRQC", "SIPIC"].contains(word));
    let name = words.last()?;
    (!is_per_cpu && !is_pipelines && !cpus.is_disjoint(&board.real_time))
        .then(|| format!("{number} ({name})"))
}
