//! Whether power saving slows a real-time CPU down or keeps it asleep.

use std::collections::BTreeSet;

use super::board::{Board, Cpus, listed};
use super::{Verdict, ok, unknown, warning};
use crate::text::some_of;

const CPUS: &str = "/sys/devices/system/cpu";
/// An idle state that takes longer to leave shows in the latencies.
const DEEP_STATE_US: u64 = 10;

pub fn frequency(board: &Board<'_>) -> Verdict {
    let governor = |cpu: &u32| board.file(&format!("{CPUS}/cpu{cpu}/cpufreq/scaling_governor"));
    let critical = board.critical_cpus();
    let scales =
        |cpu: &u32| governor(cpu).is_some_and(|g| !["performance", "userspace"].contains(&g));
    let scaled: Cpus = critical.iter().copied().filter(scales).collect();
    match (scaled.iter().find_map(governor), critical.iter().find_map(governor)) {
        (Some(name), _) => warning(
            format!("the {name} governor sets the frequency of CPU {}", listed(&scaled)),
            format!("write `performance` to {CPUS}/cpu*/cpufreq/scaling_governor"),
        ),
        (None, Some(name)) => ok(format!("the {name} governor holds the frequency")),
        (None, None) if has_sysfs(board) => ok("Linux does not scale the frequency"),
        (None, None) => unknown("sysfs does not tell"),
    }
}

pub fn idle_states(board: &Board<'_>) -> Verdict {
    let mut deep = BTreeSet::new();
    for cpu in board.critical_cpus() {
        let states = format!("{CPUS}/cpu{cpu}/cpuidle/state");
        for state in board.numbered(&states, "/latency") {
            let file = |name| board.file(&format!("{states}{state}/{name}")).unwrap_or_default();
            let exit_us: u64 = file("latency").parse().unwrap_or(0);
            if exit_us > DEEP_STATE_US && file("disable") != "1" {
                deep.insert((exit_us, file("name")));
            }
        }
    }
    let names: Vec<String> =
        deep.iter().rev().map(|(us, name)| format!("{name} ({us} µs)")).collect();
    if board.has_parameter("idle=poll") {
        ok("the CPUs never sleep")
    } else if !names.is_empty() {
        warning(
            format!("a real-time CPU can enter states that are slow to leave: {}", some_of(&names)),
            format!(
                "write 1 to their {CPUS}/cpu*/cpuidle/state*/disable, or boot with cpuidle.off=1"
            ),
        )
    } else if has_sysfs(board) {
        ok(format!("none that takes over {DEEP_STATE_US} µs to leave"))
    } else {
        unknown("sysfs does not tell")
    }
}

fn has_sysfs(board: &Board<'_>) -> bool {
    board.file(&format!("{CPUS}/online")).is_some()
}
