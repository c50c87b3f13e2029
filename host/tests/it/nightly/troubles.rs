//! Nights on which something goes wrong.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{BOARD, Lab, board_awaiting};
use crate::link::rig::wait_until;

/// Leaves a daemon and a process that ignores SIGTERM, and notes every pid.
const STUBBORN: &str = r#"
[workload.w]
duration = "5min"
load = ["setsid sh -c 'echo $$ >>pids; exec sleep 600' & wait", "echo $$ >>pids; exec env -i sleep 600"]
command = "echo hello; trap '' TERM; echo $$ >>pids; exec sleep 600"
"#;

/// A board whose replay lasts for minutes.
const SLOW_BOARD: &str = r#"
[board.slow]
source = "exec:echo $$ >agent.pid; exec ./agent --stdio --replay relax --replay-speed 0.002"
login = "exec:sh"
prepare = "sleep 600 & echo $! >>pids"
clean_up = "touch cleaned"
"#;

fn pids(lab: &Lab) -> Vec<String> {
    let text = std::fs::read_to_string(lab.file("pids")).unwrap_or_default();
    text.lines().map(String::from).collect()
}

#[track_caller]
fn assert_all_gone(lab: &Lab, count: usize) {
    assert_eq!(pids(lab).len(), count);
    for pid in pids(lab) {
        // A signal takes effect only once its process gets a CPU.
        wait_until(&format!("the end of process {pid}"), || {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            stat.is_empty() || stat.contains(") Z ")
        });
    }
}

#[test]
fn all_that_was_started_is_stopped() {
    let lab = Lab::new(&["relax"], &(board_awaiting("[ $(wc -l <pids) = 3 ]") + STUBBORN));
    lab.night("relax").is(0, "PASS");
    assert_all_gone(&lab, 3);
    assert!(lab.read("results/rig/w/1/output.log").contains("hello"));
}

#[test]
fn a_signal_stops_everything_and_leaves_results() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let later = "[workload.later]\nduration = '5min'";
        let lab = Lab::new(&["relax"], &format!("{SLOW_BOARD}{STUBBORN}{later}"));
        let mut night = lab.command(&[]).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the workload", || pids(&lab).len() == 4);
        lab.run(&[]).is(2, "another dovetrace is at work on slow");
        kill(Pid::from_raw(night.id() as i32), signal).unwrap();
        assert_eq!(night.wait().unwrap().code(), Some(3));
        assert_all_gone(&lab, 4);
        assert!(lab.file("cleaned").exists() && lab.file("results/slow/w/1/capture.dvt").exists());
        assert!(
            [0, 1].iter().all(|&run| lab.result(run)["reasons"][0] == "the night was interrupted")
        );
    }
}

#[test]
fn what_a_killed_host_left_running_is_stopped_before_the_next_night() {
    let slow = BOARD.replace("tonight\"", "tonight --replay-speed 0.002\"");
    let lab = Lab::new(&["relax"], &format!("{slow}{STUBBORN}"));
    let mut night = lab.command(&["--label", "night=relax"]).spawn().unwrap();
    wait_until("the workload", || pids(&lab).len() == 3);
    night.kill().unwrap();
    night.wait().unwrap();
    lab.set(&format!("{BOARD}[workload.w]\nduration = '5min'"));
    lab.night("relax").is(0, "stopped what an earlier night had left running");
    assert_all_gone(&lab, 3);
    assert_eq!(lab.result(0)["number"], 2);
}

#[test]
fn a_workload_or_load_that_ends_early_never_passes() {
    for (jobs, name, words) in [
        ("command = 'echo $0 >script'", "workload", "the workload ended early"),
        (
            "command = 'sleep 600'\nload = 'echo $0 >script; no-load'",
            "load-1",
            "no-load: not found",
        ),
    ] {
        // A job's status is written beside its script, and both go when it is stopped.
        let is_over =
            format!("[ -s script ] && s=$(cat script) && [ ! -e $s -o -s ${{s%/*}}/{name}.ended ]");
        let workload = format!("[workload.w]\nduration = '5min'\n{jobs}");
        let lab = Lab::new(&["relax"], &(board_awaiting(&is_over) + &workload));
        lab.night("relax").is(3, words);
        assert_eq!(lab.read("results/rig/w/1/output.log").contains("no-load"), name == "load-1");
    }
}

#[test]
fn nor_does_one_that_ends_after_its_first_second() {
    let workload = "[workload.w]\nduration = '10s'\ncommand = 'sleep 2'";
    let lab = Lab::new(&["relax"], &format!("{SLOW_BOARD}{workload}"));
    lab.run(&[]).is(3, "the workload ended early");
    lab.run(&["--check"]).is(0, "no baseline yet");
}

#[test]
fn a_board_that_hangs_fails_alone_and_keeps_its_capture() {
    // The agent stops answering, and none answers in its place.
    let board = SLOW_BOARD.replace("exec:echo", "exec:[ -e agent.pid ] && exit; echo");
    let workloads = "silence_limit = '15s'\n[workload.hang]\nboards = ['slow']\nduration = '5min'\n\
        command = 'echo $$ >>pids; kill -STOP $(cat agent.pid); exec sleep 600'\n\
        [workload.w]\nboards = ['rig']\nduration = '5min'";
    let lab = Lab::new(&["relax"], &format!("{BOARD}{board}{workloads}"));
    lab.night("relax").is(1, "the board hung");
    let [healthy, hung] = [0, 1].map(|run| lab.result(run));
    assert_eq!([&healthy["verdict"], &hung["verdict"]], ["pass", "fail"]);
    crate::program::json(
        "report",
        lab.file("results").join(hung["capture"].as_str().unwrap()),
        &[],
    );
    std::fs::write(lab.file("pids"), lab.read("pids") + &lab.read("agent.pid")).unwrap();
    assert_all_gone(&lab, 3);
}

#[test]
fn a_board_that_rebooted_fails() {
    // The id of the boot in which the jobs began lies beside their scripts.
    let command = "echo earlier >${0%/*}/boot; touch booted; exec sleep 600";
    let workload = format!("[workload.w]\nduration = '5min'\ncommand = '{command}'");
    let lab = Lab::new(&["relax"], &(board_awaiting("[ -e booted ]") + &workload));
    lab.night("relax").is(1, "the board rebooted");
}

#[test]
fn a_board_that_does_not_answer_is_power_cycled() {
    let board = BOARD.replace("exec:sh", "exec:[ -e on ] || kill $$; sh") + "boot_limit = '1ms'\n";
    let lab = Lab::new(&["relax"], &format!("{board}[workload.w]\nduration = '5min'"));
    lab.night("relax").is(2, "the board does not answer");
    lab.set(&format!("{board}power_cycle = 'touch on'\n[workload.w]\nduration = '5min'"));
    lab.night("relax").is(0, "power_cycle");
}

#[test]
fn a_preparation_that_fails_or_hangs_is_an_error_and_is_cleaned_up() {
    let board = |name, more| {
        format!(
            "[board.{name}]\nsource = 'exec:true'\nclean_up = 'touch $DOVETRACE_BOARD'\n{more}\n"
        )
    };
    let failing = board("a", "prepare = 'echo no image; exit 4'");
    let hanging = board("b", "prepare = 'echo $$ >pids; exec sleep 600'\ncommand_limit = '5s'");
    let lab = Lab::new(&[], &format!("{failing}{hanging}[workload.w]\nduration = '1h'"));
    let ended = lab.run(&[]);
    ended.is(2, "prepare ended with status 4");
    ended.is(2, "prepare took over 5s");
    assert_all_gone(&lab, 1);
    assert_eq!(lab.read("results/a/prepare.log"), "no image\n");
    assert!(lab.file("a").exists() && lab.file("b").exists());
}

#[test]
fn a_frozen_board_gets_its_boot_limit_and_no_more() {
    // It takes the connection, and never answers.
    for (way, words) in [("login = 'exec:sleep 600'", "within 6s"), ("", "no agent answers")] {
        let board = format!("[board.rig]\nsource = 'exec:sleep 600'\nboot_limit = '6s'\n{way}\n");
        let lab = Lab::new(&[], &format!("{board}[workload.w]\nduration = '1h'"));
        lab.run(&[]).is(2, words);
    }
}

#[test]
fn results_never_take_the_place_of_an_input() {
    let board = "[board.rig]\nsource = 'exec:true'\nkey_file = 'key'\nprepare = 'touch ran'\n";
    for (input, output) in [("lab.toml", "junit.xml"), ("key", "rig/prepare.log")] {
        let lab = Lab::new(&[], &format!("{board}[workload.w]\nduration = '1h'"));
        std::fs::write(lab.file("key"), "secret").unwrap();
        std::fs::create_dir_all(lab.file("results/rig")).unwrap();
        std::os::unix::fs::symlink(lab.file(input), lab.file("results").join(output)).unwrap();
        lab.run(&[]).is(2, "would overwrite");
        assert!(!lab.file("ran").exists() && lab.read("key") == "secret");
    }
}
