//! Whether Linux takes the CPU from real-time threads that keep it busy.

use super::board::{Board, Cpus, listed};
use super::{Verdict, ok, unknown, warning};

const RT_RUNTIME: &str = "/proc/sys/kernel/sched_rt_runtime_us";
const RT_PERIOD: &str = "/proc/sys/kernel/sched_rt_period_us";
const FAIR_SERVER: &str = "/sys/kernel/debug/sched/fair_server";
/// From this release on the fair server replaces RT throttling, which stays for RT groups only.
const FIRST_FAIR_SERVER: (u32, u32) = (6, 12);

pub fn check(board: &Board<'_>) -> Verdict {
    if board.facts.xenomai.is_some() {
        return ok("Linux cannot throttle a thread that runs out-of-band");
    }
    let has_fair_server = board.release().is_some_and(|release| release >= FIRST_FAIR_SERVER)
        || !board.numbered(&format!("{FAIR_SERVER}/cpu"), "/runtime").is_empty();
    if !has_fair_server {
        return rt_throttling(board);
    }
    let server = fair_server(board);
    if board.has_option("RT_GROUP_SCHED") != Some(true) {
        return server;
    }
    let (Verdict(grade, finding, remedy), groups) = (server, rt_throttling(board));
    let remedy = remedy.into_iter().chain(groups.2).reduce(|a, b| format!("{a}; {b}"));
    Verdict(grade.max(groups.0), format!("{finding}; {}", groups.1), remedy)
}

fn number(board: &Board<'_>, path: &str) -> Option<i64> {
    board.file(path)?.parse().ok()
}

fn rt_throttling(board: &Board<'_>) -> Verdict {
    match number(board, RT_RUNTIME).zip(number(board, RT_PERIOD)) {
        None => unknown("the agent does not tell whether RT throttling is on"),
        Some((runtime_us, period_us)) if (0..period_us).contains(&runtime_us) => warning(
            format!(
                "RT throttling stops a CPU's real-time threads for {} ms once they have run {} ms of {}",
                (period_us - runtime_us) as f64 / 1e3,
                runtime_us as f64 / 1e3,
                period_us as f64 / 1e3,
            ),
            format!("if a real-time thread polls or can run that long, write -1 to {RT_RUNTIME}"),
        ),
        Some(_) => ok("RT throttling is off"),
    }
}

fn fair_server(board: &Board<'_>) -> Verdict {
    let ns = |cpu: u32, file| number(board, &format!("{FAIR_SERVER}/cpu{cpu}/{file}"));
    let critical = board.critical_cpus();
    let serves = |cpu: &u32| ns(*cpu, "runtime").is_some_and(|runtime| runtime > 0);
    let served: Cpus = critical.iter().copied().filter(serves).collect();
    // With SCHED_DEADLINE's admission test on, the kernel can answer EBUSY to a runtime of 0.
    let remedy = format!(
        "if a real-time thread polls or can run for long, write -1 to {RT_RUNTIME}, then 0 to {FAIR_SERVER}/cpuN/runtime for its CPU"
    );
    if let Some(&cpu) = served.first() {
        let ms = |file| ns(cpu, file).unwrap_or(0) as f64 / 1e6;
        warning(
            format!(
                "the fair server lets a starved ordinary task preempt real-time threads on CPU {}, for {} ms of {}",
                listed(&served),
                ms("runtime"),
                ms("period"),
            ),
            remedy,
        )
    } else if critical.iter().all(|&cpu| ns(cpu, "runtime").is_some()) {
        ok("the fair server is off")
    } else {
        warning(
            "by default the fair server lets a starved ordinary task preempt real-time threads for 50 ms of 1000; its setting could not be read",
            format!("mount debugfs; {remedy}"),
        )
    }
}
