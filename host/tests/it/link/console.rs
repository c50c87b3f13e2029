//! `console:` and a login, against a real getty on the virtual board.

use std::time::Duration;

use dovetrace::link::{Error, Login};
use nix::sys::signal::Signal;

use super::rig::{Running, counts};
use super::ser2net::Ser2net;
use crate::board::Board;
use crate::live::run_without_idling;
use crate::program::{json, succeed};

const LIMIT: Duration = Duration::from_secs(120);
const GETTY: &str = "pidof getty";
const SETTINGS: &str = "stty -g </dev/ttyS1";

fn record(board: &Board, flags: &[&str]) -> Running {
    record_from(&board.console(), board, flags)
}

fn record_from(source: &str, board: &Board, flags: &[&str]) -> Running {
    let mut command = board.dovetrace();
    command.args(["record", source, "-o"]).arg(board.file("out.dvt")).args(flags);
    Running::start(&mut command, &board.file(""))
}

#[test]
fn a_getty_serves_scripts_a_stream_a_watch_and_a_reboot() {
    let board = &Board::boot(&["--uart", "getty", "--cpus", "1", "--icount-paced", "--speed", "8"]);
    board.wait_until(GETTY);
    scripts_run_and_leave_jobs_behind(board);
    a_stream_leaves_the_login_prompt(board);
    a_spike_waits_for_the_host(board);
    a_spike_outlasts_a_console_server(board);
    a_reboot_is_recognised(board);
    let diagnosis = succeed(board.dovetrace().args(["doctor", &board.console()]));
    assert!(diagnosis.contains("PREEMPT_RT, without Cobalt") && diagnosis.contains("--watch"));
}

fn scripts_run_and_leave_jobs_behind(board: &Board) {
    let mut login = Login::open(&board.console()).unwrap();
    let script = format!("# {}\nprintf '%s\\n' \"it's\t100%\"; exit 3", "long ".repeat(800));
    let output = login.run(&script, LIMIT).unwrap();
    assert_eq!((output.status, &*output.text), (3, "it's\t100%\n"));
    // More than a pipe and the terminal hold, for a late reader: the getty's settings would have
    // the port send XOFF and XON amid the output.
    let lines = "0123456789\n".repeat(7000);
    let output = login.run_with_input("sleep 3; wc -c", lines.as_bytes(), LIMIT).unwrap();
    assert_eq!(output.text, "77000\n");
    assert!(matches!(login.run("sleep 600", Duration::from_secs(1)), Err(Error::Timeout(_))));
    let job = "setsid rt-loop -l 0 -p 50000 </dev/null >/dev/null 2>&1 &";
    assert_eq!(login.run(job, LIMIT).unwrap().status, 0);
    drop(login);
    board.wait_until(GETTY);
    board.sh("pidof rt-loop");
}

fn a_stream_leaves_the_login_prompt(board: &Board) {
    let settings = board.sh(SETTINGS);
    // The emulated UART's own interrupts would flood the default set.
    let flags = ["--events", "sched_switch", "--duration", "1s", "--patience", "3min"];
    assert!(record(board, &flags).ends_with(0).contains("lost: none"));
    assert!(
        counts(&board.file("out.dvt")).iter().any(|[_, events, _]| events["sched_switch"].is_u64())
    );
    board.wait_until(&format!("{GETTY} && test \"$({SETTINGS})\" = {settings}"));
}

fn a_spike_waits_for_the_host(board: &Board) {
    let flags = ["--watch", "--threshold", "15ms"];
    record(board, &flags).wait_to_say("watching");
    run_without_idling(board, "rt-loop -l 5 -p 50000 -f 30000 -e 2 -N planner");
    record(board, &[&flags[..], &["--duration", "2s", "--patience", "3min"]].concat()).ends_with(0);
    assert_has_spike(board, "planner");
}

fn a_spike_outlasts_a_console_server(board: &Board) {
    let mut server = Ser2net::new("rfc2217", &board.file("uart"));
    let flags = ["--watch", "--threshold", "15ms", "--patience", "3min"];
    let mut host = record_from(&server.source("console"), board, &flags);
    host.wait_to_say("watching");
    server.kill();
    host.wait_to_say("trying to reconnect");
    run_without_idling(board, "rt-loop -l 5 -p 50000 -f 30000 -e 2 -N unseen");
    server.start();
    host.wait_to_say("the agent is back");
    host.signal(Signal::SIGINT);
    host.ends_with(0);
    assert_has_spike(board, "unseen");
}

fn assert_has_spike(board: &Board, culprit: &str) {
    let threads = json("latency", board.file("out.dvt"), &["--thread", "servo"])["threads"].clone();
    let mut worst = threads.as_array().unwrap().iter().flat_map(|t| t["worst"].as_array().unwrap());
    assert!(worst.any(|wakeup| wakeup["culprit"] == culprit), "{threads}");
}

fn a_reboot_is_recognised(board: &Board) {
    let mut host = record(board, &["--events", "sched_process_exec"]);
    host.wait_to_say("tracing");
    board.monitor("system_reset");
    host.wait_to_say("the board rebooted");
    host.signal(Signal::SIGINT);
    host.ends_with(0);
    let cpus = counts(&board.file("out.dvt"));
    assert!(cpus.len() == 1 && cpus.iter().all(|[.., lost]| lost.is_null()), "{cpus:?}");
}
