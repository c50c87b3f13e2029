//! Whole nights on the emulated board, which starts with no agent.

use super::{Ended, Lab};
use crate::board::Board;
use crate::program::agent;

/// An emulated CPU stalls whenever the machine that runs it is busy. A few stalls over the
/// tolerance prove nothing, and twenty faults do. A limit on the maximum would fail at any one.
const WORKLOAD: &str = r#"
[workload.loop]
load = "while :; do ls /proc; sleep 1; done"
threshold = "200ms"
tolerance = "250ms"
limits.servo.max = "30s"
"#;
const HEALTHY: &str = "duration = '5s'\ncommand = 'rt-loop -l 0 -p 2000'";
/// `hog` makes servo 400 ms late, twice a second.
const FAULTY: &str = "duration = '10s'\ncommand = 'rt-loop -l 0 -p 2000 -N hog -f 400000 -e 250'";

#[test]
fn three_nights_over_ssh_and_one_over_the_console() {
    // The copy in /opt is never found. It brings along the libraries that a test's agent needs.
    let libraries = format!("{}:/opt/unused", agent().display());
    let board = Board::boot(&["--ssh", "--uart", "getty", "--agent", "none", "--add", &libraries]);
    let lab = Lab::new(&[], "");
    let night = |source: &str, workload: &str| {
        let table = format!("[board.virtual]\nsource = {source:?}\nagent = {:?}", agent());
        lab.set(&format!("{table}{WORKLOAD}{workload}"));
        let ended = Ended::of(board.dovetrace().arg("nightly").arg(lab.file("lab.toml")));
        let left = "pidof rt-loop dovetrace-agent tail; ls -d /tmp/dovetrace-run-* \
            /sys/kernel/tracing/instances/* 2>/dev/null; true";
        assert_eq!(board.sh(left), "", "{}", ended.text);
        ended
    };

    let first = night(&board.ssh(), HEALTHY);
    first.is(0, "copying the agent");
    first.is(0, "no baseline yet");
    night(&board.ssh(), HEALTHY).is(0, "no regression");
    night(&board.ssh(), FAULTY).is(1, "new culprit hog (preempted)");
    night(&board.console(), HEALTHY).is(0, "baseline runs 1, 2");
}
