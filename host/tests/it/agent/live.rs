//! The agent on a running kernel, on the virtual board.

use std::path::Path;

use serde_json::Value;

use crate::board::Board;
use crate::link::rig::Running;
use crate::live::{assert_complete, run_without_idling, thread};
use crate::program::{dovetrace, json, succeed};

const INSTANCES: &str = "/sys/kernel/tracing/instances";

/// Starts `dovetrace record` over TCP, into `out.dvt`.
fn record(board: &Board, flags: &[&str]) -> Running {
    let mut command = board.dovetrace();
    command
        .args(["record", &board.tcp(), "--patience=3m", "--key-file"])
        .arg(board.key_file())
        .args(flags);
    Running::start(command.arg("-o").arg(board.file("out.dvt")), &board.file(""))
}

/// Records while a command runs on the board, and gives what the host said.
fn record_during(board: &Board, flags: &[&str], command: &str) -> String {
    let mut host = record(board, flags);
    host.wait_to_say("memory:");
    board.sh(command);
    host.signal(nix::sys::signal::Signal::SIGINT);
    host.ends_with(0)
}

fn printed(capture: &Path) -> String {
    succeed(dovetrace().arg("print").arg(capture))
}

fn a_spike_planted_while_the_host_is_away_is_there_when_it_returns(board: &Board) {
    record_during(board, &["--watch", "--threshold", "servo=300us"], "true");
    let began_s: i64 = board.sh("date +%s").trim().parse().unwrap();
    run_without_idling(board, "rt-loop -l 200 -p 1000 -f 700 -e 150");
    assert!(record_during(board, &["--watch", "--stop-watch"], "true").contains("joined"));

    let capture = board.file("out.dvt");
    assert_complete(&capture);
    let servo = thread(&capture, "servo");
    let spike = &servo["worst"][0];
    // Beside its timer, a lock in the kernel can wake it.
    assert!((200..205).contains(&servo["wakeups"].as_u64().unwrap()), "{servo}");
    assert_eq!(servo["totals"]["late"], 1);
    assert_eq!([&spike["cause"], &spike["culprit"]], ["preempted", "planner"]);
    let windows = json("latency", &capture, &[])["watch"]["windows"].clone();
    let is_about_it = |window: &&Value| window["at_ns"] == spike["due_ns"];
    let window = windows.as_array().unwrap().iter().find(is_about_it).unwrap();
    assert!(
        (0..300).contains(&(window["wall_clock_ns"].as_i64().unwrap() / 1_000_000_000 - began_s))
    );
    assert!(printed(&capture).contains("next_comm=planner"));
    board.wait_until(&format!("! ls {INSTANCES} | grep dovetrace"));
}

fn memory_is_locked_and_the_kernels_answers_are_told(board: &Board) {
    let flags = ["--events", "default,nosuch", "--buffer-kb", "100"];
    let said = record_during(board, &flags, &format!("cat {INSTANCES}/*/buffer_size_kb > /tmp/kb"));
    let granted = format!("{} KiB of kernel buffer", board.sh("cat /tmp/kb").trim());
    for words in [&granted, "in the agent, locked", "lacks these events: nosuch"] {
        assert!(said.contains(words), "{words}: {said}");
    }
}

fn stacks_and_samples_name_their_functions(board: &Board) {
    let flags = ["--events=sched_process_exec", "--stacks=sched_process_exec", "--sample=1000"];
    record_during(
        board,
        &flags,
        "while :; do :; done & rt-loop -l 100 -p 2010 -w 1500 -s; kill $!",
    );
    assert!(printed(&board.file("out.dvt")).contains("=> do_execveat_common"));
    let mut profile = dovetrace();
    profile.arg("profile").arg(board.file("out.dvt")).args(["--style", "folded"]);
    let folded = succeed(&mut profile);
    let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    let in_servo: u64 = folded.lines().filter(|line| line.starts_with("servo")).map(count).sum();
    // It works for 150 ms, and starts, sleeps and exits besides. Its cycles drift through one whole
    // sampling period: in step with the samples, each would get either one or two.
    assert!((140..=165).contains(&in_servo), "{folded}");
}

fn an_overflow_in_the_kernel_is_counted_exactly(board: &Board) {
    let flags = ["--events", "sys_enter_kill", "--buffer-kb", "8"];
    let stall = "p=$(pidof dovetrace-agent); kill -STOP $p; \
                 for i in $(seq 898); do kill -0 $p; done; kill -CONT $p; sleep 1";
    record_during(board, &flags, stall);
    let cpu = json("report", board.file("out.dvt"), &[])["cpus"][0].clone();
    let [total, lost] = ["total", "lost"].map(|key| cpu[key].as_u64().unwrap());
    assert!(lost > 0 && total + lost == 900, "{cpu}");
}

/// Does something to the agent's instance, and waits until a new one traces. The kernel makes an
/// instance with tracing on and no event, before the agent has set it up.
fn interfering(action: &str) -> String {
    format!(
        "cd {INSTANCES}/dovetrace-* && old=$(stat -c %i .) && {{ {action}; }}; cd /; \
         until new=$(stat -c %i {INSTANCES}/dovetrace-*) && [ \"$new\" != $old ] && \
         grep -q . {INSTANCES}/dovetrace-*/set_event && \
         grep -q 1 {INSTANCES}/dovetrace-*/tracing_on; do sleep 0.2; done 2>/dev/null"
    )
}

fn what_another_tracer_does_is_a_loss_and_is_set_right(board: &Board) {
    let actions = [
        "echo 0 > tracing_on",
        "echo 0 > tracing_on; echo 1 > tracing_on",
        "echo 0 > events/enable",
        "echo 'pid == 1' > events/syscalls/sys_enter_kill/filter",
        "echo > trace",
        "echo 4 > buffer_size_kb",
        "echo counter > trace_clock",
        "echo 1 > set_event_pid",
        "head -c 0 trace_pipe",
    ];
    // Events that the agent has not read by the next action are rightly part of that loss.
    let seven = format!(
        "for i in $(seq 7); do kill -0 $$; done; \
         until grep -q '^entries: 0' {INSTANCES}/dovetrace-*/per_cpu/cpu0/stats; do sleep 0.2; done; \
         sleep 0.5"
    );
    let script = actions.map(|action| format!("{}; {seven}", interfering(action))).join("; ");
    let said = record_during(board, &["--events", "sys_enter_kill"], &script);
    assert!(said.contains("interfered with the agent's tracefs instance (tracing_on)"), "{said}");
    let cpu = json("report", board.file("out.dvt"), &[])["cpus"][0].clone();
    assert_eq!((&cpu["total"], &cpu["lost"]), (&(7 * actions.len()).into(), &Value::Null));
    // Each run of seven comes after a loss of its own.
    let lines = printed(&board.file("out.dvt"));
    let mut is_event: Vec<_> = lines.lines().map(|line| line.contains("sys_kill(")).collect();
    is_event.dedup();
    assert_eq!(is_event.iter().filter(|&&is| is).count(), actions.len(), "{lines}");

    // An instance that the other tracer holds open cannot be removed when it is replaced.
    let holding = format!(
        "cd {INSTANCES}/dovetrace-* && exec 3> tracing_on && echo 0 >&3 && cd / && \
         until grep -qs 1 {INSTANCES}/*+/tracing_on; do sleep 0.2; done"
    );
    record_during(board, &["--events", "sys_enter_kill"], &holding);
    board.wait_until(&format!("! ls {INSTANCES} | grep dovetrace"));

    let looking =
        "cat /sys/kernel/tracing/instances/*/tracing_on /sys/kernel/tracing/instances/*/trace";
    record_during(board, &[], looking);
    assert_complete(&board.file("out.dvt"));
}

fn a_spike_in_a_stopped_instance_is_no_all_clear(board: &Board) {
    let hidden = interfering("echo 0 > tracing_on; rt-loop -l 20 -p 1000 -f 5000 -e 10");
    record_during(board, &["--watch"], &format!("{hidden}; rt-loop -l 50 -p 1000"));
    assert_eq!(json("report", board.file("out.dvt"), &[])["cpus"][0]["lost"], Value::Null);
    let text = succeed(dovetrace().arg("latency").arg(board.file("out.dvt")));
    assert!(text.contains("Events were lost") && !text.contains("every cycle"), "{text}");
    assert!(thread(&board.file("out.dvt"), "servo")["wakeups"].as_u64() >= Some(50));
}

fn a_watch_that_samples_fast_ends_at_its_duration(board: &Board) {
    let agent = "dovetrace-agent --output /tmp/w.dvt --watch --sample 2000 --duration 2s";
    // The board counts instructions, so this limit is the same on any machine.
    board.sh(&format!("timeout -s KILL 30 {agent}"));
    std::fs::write(board.file("w.dvt"), board.try_sh("cat /tmp/w.dvt").stdout).unwrap();
    assert_eq!(json("latency", board.file("w.dvt"), &[])["duration_ns"], 2_000_000_000);
}

#[test]
fn on_the_virtual_board() {
    let board = Board::boot(&["--cpus", "1", "--icount-paced", "--uart", "none"]);
    a_spike_planted_while_the_host_is_away_is_there_when_it_returns(&board);
    memory_is_locked_and_the_kernels_answers_are_told(&board);
    stacks_and_samples_name_their_functions(&board);
    an_overflow_in_the_kernel_is_counted_exactly(&board);
    what_another_tracer_does_is_a_loss_and_is_set_right(&board);
    a_spike_in_a_stopped_instance_is_no_all_clear(&board);
    a_watch_that_samples_fast_ends_at_its_duration(&board);
}
