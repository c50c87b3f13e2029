//! Whole nights on the emulated board, which starts with no agent.

use super::{Ended, Lab};
use crate::board::Board;
use crate::link::ser2net::Ser2net;
use crate::link::yocto;
use crate::program::agent;

/// The board counts instructions, and the load keeps it from idling. So a busy machine makes it do
/// less in a night, and makes no cycle late. Interrupts are left out: the emulated UART has no baud
/// rate, and raises more than so slow a CPU can trace.
const WORKLOAD: &str = r#"
[workload.loop]
load = "while :; do :; done"
threshold = "10ms"
tolerance = "12ms"
events = "sched_switch,sched_waking,sched_wakeup_new,sched_pi_setprio,sched_process_exit,signal_deliver,hrtimer_start,hrtimer_expire_*"
command = "rt-loop -l 0 -p 4000"#;
/// `hog` makes servo 20 ms late, 10 times a second.
const FAULT: &str = "-N hog -f 20000 -e 25";

#[test]
fn three_nights_over_ssh_and_one_over_the_console() {
    // The copy in /opt is never found. It brings along the libraries that a test's agent needs.
    let libraries = format!("{}:/opt/unused", agent().display());
    let counting = ["--cpus", "1", "--icount-paced", "--speed", "16"];
    let options = ["--ssh", "--uart", "getty", "--agent", "none", "--add", &libraries];
    let board = Board::boot(&[&counting[..], &options, &["--add", &yocto::busybox()]].concat());
    let lab = Lab::new(&[], "");
    let night = |source: &str, fault: &str, seconds: u32| {
        let table = format!("[board.virtual]\nsource = {source:?}\nagent = {:?}", agent());
        lab.set(&format!("{table}{WORKLOAD} {fault}\"\nduration = '{seconds}s'"));
        let ended = Ended::of(board.dovetrace().arg("nightly").arg(lab.file("lab.toml")));
        println!("{}", ended.text);
        let left = "pidof rt-loop dovetrace-agent tail; ls -d /tmp/dovetrace-run-* \
            /sys/kernel/tracing/instances/* 2>/dev/null; true";
        assert_eq!(board.sh(left), "");
        ended
    };

    assert_eq!(board.sh("ls /usr/local/bin 2>/dev/null; true"), "");
    // dropbear takes no command as long as this one.
    night(&board.ssh(), &format!("# {}", "long ".repeat(2000)), 6).is(0, "no baseline yet");
    assert_eq!(board.sh("ls /usr/local/bin"), "dovetrace-agent\n");
    night(&board.ssh(), "", 6).is(0, "no regression");
    night(&board.ssh(), FAULT, 12).is(1, "new culprit hog (preempted)");
    yocto::confine_console(&board);
    let server = Ser2net::new("telnet", &board.file("uart"));
    night(&server.source("console"), "", 6).is(0, "no regression");
    assert_eq!(lab.result(0)["comparison"]["base"]["runs"], 2);
}
