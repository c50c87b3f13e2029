//! Whole nights on the emulated board, which starts with no agent.

use super::{Ended, Lab};
use crate::board::Board;
use crate::program::agent;

/// An emulated CPU stalls whenever the machine that runs it is busy, so the fault must dwarf that.
const WORKLOAD: &str = r#"
[workload.loop]
load = "while :; do ls /proc; sleep 1; done"
duration = "8s"
threshold = "1s"
tolerance = "2s"
limits.servo.max = "2500ms"
command = "rt-loop -l 0 -p 1000"#;

#[test]
fn three_nights_over_ssh_and_one_over_the_console() {
    let board = Board::boot(&["--ssh", "--uart", "getty", "--agent", "none"]);
    let lab = Lab::new(&[], "");
    let night = |source: &str, fault: &str| {
        let table = format!("[board.virtual]\nsource = {source:?}\nagent = {:?}", agent());
        lab.set(&format!("{table}\n{WORKLOAD} {fault}\""));
        let ended = Ended::of(board.dovetrace().arg("nightly").arg(lab.file("lab.toml")));
        let left = "pidof rt-loop dovetrace-agent tail; ls -d /tmp/dovetrace-run-* \
            /sys/kernel/tracing/instances/* 2>/dev/null; true";
        assert_eq!(board.sh(left), "", "{}", ended.text);
        ended
    };

    night(&board.ssh(), "").is(0, "no baseline yet");
    night(&board.ssh(), "").is(0, "no regression");
    // `hog` makes servo 3 s late, first 2.5 s after its start.
    night(&board.ssh(), "-N hog -f 3000000 -e 5000").is(1, "hog");
    let run = lab.result(0);
    let servo = run["threads"].as_array().unwrap().iter().find(|it| it["name"] == "servo").unwrap();
    assert_eq!([&servo["worst"][0]["cause"], &servo["worst"][0]["culprit"]], ["preempted", "hog"]);
    assert!(run["reasons"][0].as_str().unwrap().contains("hog"), "{}", run["reasons"]);

    night(&board.console(), "").is(0, "baseline run 1, run 2");
}
