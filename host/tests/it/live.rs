//! The agent on real kernels, on the virtual board.
//!
//! The boards count instructions, so their timing is the same however busy this machine is. They have
//! one CPU, because then the instructions of one CPU would pass as lost time on the other.

use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::board::Board;
use crate::live_marks;
use crate::program::json;
use crate::sites::Axis;

/// We measure to the switch to a thread, and it reads its clock a return to user space later.
const MARGIN_NS: i64 = 5_000;

const TRACEFS: &str = "/sys/kernel/tracing";

/// A `dovetrace record` that is under way.
pub struct Recording {
    host: Child,
    file: PathBuf,
}

impl Recording {
    /// Starts to record from `source`, and waits until the board traces.
    pub fn start(board: &Board, source: &str, name: &str) -> Self {
        Self::start_with(board, source, name, &[])
    }

    /// The same, with more flags for `record`.
    pub fn start_with(board: &Board, source: &str, name: &str, flags: &[&str]) -> Self {
        let file = board.file(name);
        let mut command = board.dovetrace();
        command.args(["record", source, "--patience", "3min", "-o"]).arg(&file);
        command.args(flags).stdout(Stdio::null());
        if source.starts_with("tcp:") {
            command.arg("--key-file").arg(board.key_file());
        }
        let recording = Self { host: command.spawn().unwrap(), file };
        board.wait_for_tracing();
        recording
    }

    /// Ends it as Ctrl-C does, and gives the capture.
    pub fn finish(mut self) -> PathBuf {
        kill(Pid::from_raw(self.host.id() as i32), Signal::SIGINT).unwrap();
        assert!(self.host.wait().unwrap().success());
        self.file.clone()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let _ = self.host.kill();
        let _ = self.host.wait();
    }
}

/// What `latency` says of the thread with this name that woke most often.
pub fn thread(capture: &Path, name: &str) -> Value {
    let latency = json("latency", capture, &["--thread", name, "--worst", "1000"]);
    let threads = latency["threads"].as_array().unwrap().iter();
    threads.max_by_key(|thread| thread["wakeups"].as_u64()).expect(name).clone()
}

/// Checks that a capture has events, and lost none.
pub fn assert_complete(capture: &Path) {
    let report = json("report", capture, &[]);
    let cpus = report["cpus"].as_array().unwrap();
    assert!(!cpus.is_empty() && cpus.iter().all(|cpu| cpu["lost"] == 0), "{report}");
}

/// Runs a command beside a busy loop: only idle time depends on the machine that emulates.
pub fn run_without_idling(board: &Board, command: &str) -> String {
    board.sh(&format!("while :; do :; done & {command}; status=$?; kill $!; exit $status"))
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

fn instances(board: &Board) -> Vec<String> {
    board.sh(&format!("ls {TRACEFS}/instances")).lines().map(String::from).collect()
}

fn wait_for_no_instance(board: &Board) {
    board.wait_until(&format!("! ls {TRACEFS}/instances | grep dovetrace"));
}

/// Every cycle arrives, with the latency that the thread itself saw, and the planted ones are named.
fn every_cycle_arrives_and_is_explained(board: &Board, source: &str) {
    let recording = Recording::start(board, source, "loop.dvt");
    let answers = run_without_idling(board, "rt-loop -l 200 -p 1000 -f 400 -e 40");
    let capture = recording.finish();
    assert_complete(&capture);
    let servo = thread(&capture, "servo");
    assert_eq!(servo["wakeups"], 200, "{source}");

    let worst = servo["worst"].as_array().unwrap();
    let mut close = 0;
    for row in answers.lines().skip(1) {
        let row: Vec<i64> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
        let ours =
            worst.iter().find(|cycle| cycle["due_ns"] == row[1]).expect("a cycle is missing");
        let difference_ns = row[2] - row[1] - number(&ours["latency_ns"]);
        assert!(difference_ns >= 0, "{row:?}: {ours}");
        close += usize::from(difference_ns <= MARGIN_NS);
    }
    // An interrupt can fall between the switch and the thread's look at its clock.
    assert!(close >= 190, "{close} of 200 cycles are within the margin");

    for cycle in &worst[..5] {
        assert!(cycle["cause"] == "preempted" && cycle["culprit"] == "planner", "{cycle}");
    }
    assert_ne!(worst[5]["culprit"], "planner");
    wait_for_no_instance(board);
}

fn cyclictest_agrees(board: &Board) {
    let recording = Recording::start(board, &board.tcp(), "cyclictest.dvt");
    let log = run_without_idling(board, "cyclictest -m -p 80 -i 1000 -l 200 -N -v");
    let capture = recording.finish();
    let latency =
        |line: &str| line.trim().strip_prefix("0:")?.split(':').nth(1)?.trim().parse().ok();
    let mut theirs: Vec<i64> = log.lines().filter_map(latency).collect();
    let cyclictest = thread(&capture, "cyclictest");
    let worst = cyclictest["worst"].as_array().unwrap();
    let mut ours: Vec<i64> = worst.iter().map(|cycle| number(&cycle["latency_ns"])).collect();
    assert_eq!((theirs.len(), ours.len()), (200, 200));
    theirs.sort_unstable();
    ours.sort_unstable();
    for rank in [0, 50, 100, 150, 190] {
        assert!((theirs[rank] - ours[rank]).abs() <= MARGIN_NS, "{theirs:?}\n{ours:?}");
    }
}

fn a_signalled_agent_cleans_up_and_a_killed_one_is_cleaned_up_after(board: &Board) {
    let start = "dovetrace-agent --output /tmp/own.dvt > /dev/null 2>&1 & echo $!";
    let pid = board.sh(start);
    board.wait_for_tracing();
    board.sh(&format!("kill {pid}"));
    wait_for_no_instance(board);

    let pid = board.sh(start);
    board.wait_for_tracing();
    board.sh(&format!("kill -KILL {pid}"));
    // It may be deep in the kernel, and holds its instance until it is really gone.
    board.wait_until(&format!("! grep -qs '^State:.[^Z]' /proc/{}/status", pid.trim()));
    let left = format!("dovetrace-{}", pid.trim());
    assert!(instances(board).contains(&left));
    let recording = Recording::start(board, &board.tcp(), "after.dvt");
    board.wait_until(&format!("[ ! -d {TRACEFS}/instances/{left} ]"));
    board.wait_for_tracing();
    recording.finish();
    wait_for_no_instance(board);
}

fn exercise(series: &str, mode: &[&str], axis: &Axis) -> Board {
    let programs = live_marks::marked_loop();
    let board = axis.boot(&[
        "--debian",
        series,
        "--cpus",
        "1",
        "--icount-paced",
        "--add",
        "/usr/bin/cyclictest",
        "--add",
        programs.path().join("marked-loop").to_str().unwrap(),
    ]);
    assert!(board.sh("uname -r").starts_with(&format!("{series}.")));
    every_cycle_arrives_and_is_explained(&board, &board.serial());
    live_marks::are_taken(&board, mode);

    board.sh(&format!(
        "cd {TRACEFS} && mkdir instances/other && for d in . instances/other; do \
         echo 256 > $d/buffer_size_kb; echo sched_process_exec > $d/set_event; \
         echo mine > $d/trace_marker; done"
    ));
    let others = format!(
        "cd {TRACEFS} && for d in . instances/other; do cat $d/set_event $d/tracing_on \
         $d/trace_clock $d/trace_options $d/buffer_size_kb; grep -c 'write: mine' $d/trace; done"
    );
    let before = board.sh(&others);
    every_cycle_arrives_and_is_explained(&board, &board.tcp());
    cyclictest_agrees(&board);
    a_signalled_agent_cleans_up_and_a_killed_one_is_cleaned_up_after(&board);
    assert_eq!(board.sh(&others), before);
    assert_eq!(instances(&board), ["other"]);
    board
}

#[test]
fn linux_6_1() {
    let axis = Axis::build("x86_64-linux-gnu");
    axis.is_traced_in_every_way(&exercise("6.1", &[], &axis));
}

#[test]
fn linux_6_12() {
    let axis = Axis::build("x86_64-linux-gnu");
    axis.is_traced_to_its_lines(&exercise("6.12", &["--watch", "--stop-watch"], &axis));
}
