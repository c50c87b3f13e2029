//! Whole nights on the emulated board, which starts with no agent.

use super::{Ended, Lab};
use crate::board::Board;
use crate::program::agent;

/// An emulated CPU stalls whenever the machine that runs it is busy. A few stalls over the
/// tolerance prove nothing, and twenty faults do. A limit would fail at any one stall.
const WORKLOAD: &str = r#"
[workload.loop]
load = "while :; do ls /; sleep 1; done"
threshold = "200ms"
tolerance = "250ms"
command = "rt-loop -l 0 -p 2000"#;
/// `hog` makes servo 400 ms late, twice a second.
const FAULT: &str = "-N hog -f 400000 -e 250";

#[test]
fn three_nights_over_ssh_and_one_over_the_console() {
    // The copy in /opt is never found. It brings along the libraries that a test's agent needs.
    let libraries = format!("{}:/opt/unused", agent().display());
    // On servo's CPU the UART's interrupt thread would be a culprit, and `hog` would starve ssh.
    let apart = "isolcpus=1 irqaffinity=0";
    let options =
        ["--ssh", "--uart", "getty", "--agent", "none", "--add", &libraries, "--append", apart];
    Board::with_real_clocks(&options, nights);
}

fn nights(board: &Board) {
    let lab = Lab::new(&[], "");
    let attempt = |source: &str, fault: &str, seconds: u32| {
        let table = format!("[board.virtual]\nsource = {source:?}\nagent = {:?}", agent());
        lab.set(&format!("{table}{WORKLOAD} {fault}\"\nduration = '{seconds}s'"));
        let ended = Ended::of(board.dovetrace().arg("nightly").arg(lab.file("lab.toml")));
        println!("{}", ended.text);
        let left = "pidof rt-loop dovetrace-agent tail; ls -d /tmp/dovetrace-run-* \
            /sys/kernel/tracing/instances/* 2>/dev/null; true";
        assert_eq!(board.sh(left), "");
        ended
    };
    // On a busy machine the board does too little for a verdict. A user would then watch longer.
    let night = |source: &str, fault: &str, seconds: u32| match attempt(source, fault, seconds) {
        Ended { status: 3, .. } => attempt(source, fault, 8 * seconds),
        ended => ended,
    };

    assert_eq!(board.sh("ls /usr/local/bin 2>/dev/null; true"), "");
    // dropbear takes no command as long as this one.
    night(&board.ssh(), &format!("# {}", "long ".repeat(2000)), 4).is(0, "no baseline yet");
    assert_eq!(board.sh("ls /usr/local/bin"), "dovetrace-agent\n");
    night(&board.ssh(), "", 4).is(0, "no regression");
    night(&board.ssh(), FAULT, 10).is(1, "new culprit hog (preempted)");
    night(&board.console(), "", 4).is(0, "no regression");
    assert_eq!(lab.result(0)["comparison"]["base"]["runs"], 2);
}
