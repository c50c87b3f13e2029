//! A program's marks, on a board that another test has booted.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::board::Board;
use crate::live::{Recording, assert_complete, run_without_idling, thread};
use crate::program::{root, succeed};

const SETTINGS: &str = "cd /sys/kernel/tracing && cat trace_clock tracing_on";

/// Builds `marked-loop` in a folder of its own.
pub fn marked_loop() -> TempDir {
    let folder = TempDir::new().unwrap();
    let flags = "-O2 -Wall -Wextra -Wshadow -Werror -static -pthread -o marked-loop".split(' ');
    let source = root().join("boards/virtual/marks/loop.c");
    succeed(Command::new("gcc").args(flags).arg(source).current_dir(&folder));
    folder
}

/// `record` with these flags takes the header's marks and those of the top-level `trace_marker`.
pub fn are_taken(board: &Board, flags: &[&str]) {
    let before = board.sh(SETTINGS);
    // Neither a notice that is left over nor one for a descriptor that is no ring must do harm.
    board.sh("marked-loop header; touch /dev/shm/dovetrace-marks.1.0.5");
    let recording = Recording::start_with(board, &board.tcp(), "marks.dvt", flags);
    run_without_idling(board, "marked-loop header && marked-loop trace_marker");
    let capture = recording.finish();
    assert_complete(&capture);
    for name in ["header", "trace_marker"] {
        let thread = thread(&capture, name);
        let phases = thread["phases"].as_array().unwrap();
        let expected = [("read", 20), ("control", 40), ("solver", 30), ("write", 20)];
        assert_eq!(phases.len(), expected.len(), "{name}: {phases:?}");
        for (phase, (name, us)) in phases.iter().zip(expected) {
            assert_eq!((&phase["name"], &phase["count"]), (&json!(name), &json!(100)));
            let median_us = phase["ns"]["p50"].as_i64().unwrap() / 1000;
            assert!((us - 1..us + 10).contains(&median_us), "{phase}");
        }
        for cycle in &thread["longest_cycles"].as_array().unwrap()[..5] {
            assert_eq!(cycle["phase"], "solver", "{cycle}");
        }
    }
    board.wait_until("! ls /sys/kernel/tracing/instances | grep dovetrace");
    board.wait_until(&format!("[ \"$({SETTINGS})\" = '{}' ]", before.trim_end()));
    assert_eq!(board.sh("ls /dev/shm"), "");
}
