//! The static ARM builds of the agent.

use std::path::PathBuf;

use serde_json::Value;

use crate::board::path_from_script;
use crate::live::{Recording, assert_complete, run_without_idling, thread};
use crate::program::{data, dovetrace, json, succeed};
use crate::sites::Axis;

/// Builds the static agent for an architecture.
pub fn agent_for(arch: &str) -> PathBuf {
    path_from_script("cross-build", &["--static", arch])
}

fn counts(report: &Value) -> Vec<[Value; 3]> {
    let cpus = report["cpus"].as_array().unwrap().iter().filter(|cpu| cpu["total"] != 0);
    cpus.map(|cpu| ["cpu", "total", "events"].map(|key| cpu[key].clone())).collect()
}

/// Replays recordings of both word sizes and of large pages, streaming and watching.
fn replays_like_the_original(arch: &str, emulator: &str) {
    let agent = agent_for(arch);
    for name in ["preempt.dat", "armv7-preempt.dat", "arm64-bus.dat"] {
        let folder = tempfile::tempdir().unwrap();
        let (tracefs, capture) = (folder.path().join("tracefs"), folder.path().join("replay.dvt"));
        let original = data(name);
        dovetrace::import::dat::unpack(&mut std::fs::File::open(&original).unwrap(), &tracefs)
            .unwrap();
        let record = |flags: &[&str]| {
            let source = format!("exec:{emulator} \"$AGENT\" --stdio --replay \"$TRACEFS\"");
            let mut command = dovetrace();
            command.env("AGENT", &agent).env("TRACEFS", &tracefs);
            succeed(
                command
                    .args(["record", &source, "--events", "all", "-o"])
                    .arg(&capture)
                    .args(flags),
            );
        };
        record(&[]);
        assert_eq!(counts(&json("report", &capture, &[])), counts(&json("report", &original, &[])));

        record(&["--watch"]);
        let [watched, expected] = [&capture, &original].map(|file| {
            let latency = json("latency", file, &[]);
            let threads = latency["threads"].as_array().unwrap().iter();
            let busiest = threads.max_by_key(|thread| thread["wakeups"].as_u64()).unwrap();
            ["/name", "/wakeups", "/latency_ns/max", "/worst/0/culprit"]
                .map(|field| busiest.pointer(field).unwrap().clone())
        });
        assert_eq!(watched, expected, "{name}");
    }
}

#[test]
fn the_aarch64_agent_replays() {
    replays_like_the_original("aarch64", "qemu-aarch64-static");
}

#[test]
fn the_armv7_agent_replays() {
    replays_like_the_original("armv7", "qemu-arm-static");
}

#[test]
fn the_armv7_agent_traces_an_emulated_arm_board() {
    let agent = agent_for("armv7");
    let agent = agent.to_str().unwrap();
    let axis = Axis::build("arm-linux-gnueabihf");
    let board = axis.boot(&["--arch", "armv7", "--cpus", "1", "--icount-paced", "--agent", agent]);
    for source in [board.serial(), board.tcp()] {
        let recording = Recording::start(&board, &source, "arm.dvt");
        run_without_idling(&board, "rt-loop -l 100 -p 1000 -s");
        let capture = recording.finish();
        assert_complete(&capture);
        assert_eq!(thread(&capture, "servo")["wakeups"], 100, "{source}");
        board.wait_until("! ls /sys/kernel/tracing/instances | grep dovetrace");
    }
    axis.is_traced_as_far_as_tables_exist(&board);
}
