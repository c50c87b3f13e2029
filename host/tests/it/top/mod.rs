//! `dovetrace top`, in a real terminal and without one.

pub mod tmux;

use std::io::Read;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};

use crate::program::{data, dovetrace, json, refusal, replay, succeed};
use tmux::Terminal;

/// The last words of the screen, which is drawn from the top down.
const DRAWN: &str = "? help";

fn file(name: &str) -> String {
    data(name).display().to_string()
}

/// The cells of each line that starts with `first`.
fn rows<'a>(text: &'a str, first: &str) -> Vec<Vec<&'a str>> {
    let rows = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|cells| cells.first() == Some(&first)).collect()
}

fn number(cell: &str) -> f64 {
    cell.parse().unwrap()
}

#[test]
fn without_a_terminal_a_file_gives_the_figures_of_the_json() {
    let text = succeed(dovetrace().args(["top", &file("relax.dat")]));
    let latency = json("latency", data("relax.dat"), &[]);
    let threads = latency["threads"].as_array().unwrap();
    let servo = threads.iter().find(|thread| thread["name"] == "servo").unwrap();
    let (row, seconds) = (&rows(&text, "servo")[0], latency["duration_ns"].as_f64().unwrap() / 1e9);
    assert_eq!(number(row[2]), (servo["wakeups"].as_f64().unwrap() / seconds).round());
    let share = |part: &str| servo["time"][part].as_f64().unwrap() / seconds / 1e7;
    for (column, part) in [(3, "out_of_band_ns"), (4, "in_band_ns"), (5, "waiting_ns")] {
        assert!((number(row[column]) - share(part)).abs() < 0.051, "{part}: {text}");
    }
    assert_eq!(row[7], "7", "mode switches: {text}");
    assert!((number(row[11]) * 1e3 - servo["latency_ns"]["max"].as_f64().unwrap()).abs() < 50.1);
    assert_eq!(rows(&text, "1")[0][4], "12173", "CPU 1's events per second: {text}");
    assert!(!text.contains('\x1b'));
}

#[test]
fn the_screen_fits_80_by_24_opens_accounts_and_folds_processes() {
    let terminal = Terminal::top(&[], &[&file("preempt.dat")]);
    let screen = terminal.wait_for(&["late: preempted (planner)", "LATENCY µs", "▾ ", DRAWN]);
    assert!(rows(&screen, "servo")[0].last().unwrap().contains('█'), "{screen}");
    assert!(terminal.command(&["capture-pane", "-p", "-e"]).contains("\x1b[38;5;"));
    terminal.press(&["Enter"]);
    terminal.wait_for(&["Esc back", "planner held the CPU for", "%  preempted  planner"]);
    terminal.press(&["q", "Tab", "Enter"]);
    terminal.wait_until(|screen| screen.contains("▸ ") && rows(screen, "servo").is_empty());
    for (width, height) in [("1", "1"), ("9", "4"), ("200", "60")] {
        terminal.command(&["resize-window", "-x", width, "-y", height]);
        terminal.press(&["End", "?", "End", "q"]);
    }
    terminal.wait_for(&["PID", DRAWN]);
    terminal.press(&["q"]);
    terminal.wait_for_exit(0);
}

#[test]
fn the_worst_of_each_kind_comes_before_the_second_of_any() {
    let text = succeed(dovetrace().args(["top", &file("mutex.dat"), "--deadline=servo=400us"]));
    let worst: Vec<_> = text.lines().skip_while(|line| !line.starts_with("WORST")).collect();
    let kinds = ["deadline missed: lock (logger)", "late: ", "lock wait (logger)", "deadline"];
    assert!(kinds.iter().zip(1..).all(|(kind, row)| worst[row].contains(kind)), "{text}");
}

#[test]
fn no_color_gives_no_colour() {
    let terminal = Terminal::top(&["NO_COLOR=1"], &[&file("preempt.dat")]);
    terminal.wait_for(&["planner", DRAWN]);
    let screen = terminal.command(&["capture-pane", "-p", "-e"]);
    let codes = screen.split("\x1b[").skip(1).flat_map(|rest| rest.split('m').next());
    let codes: Vec<_> = codes.flat_map(|codes| codes.split(';')).collect();
    assert!(codes.contains(&"7"), "the chosen line is still marked");
    assert!(codes.iter().all(|code| ["0", "1", "2", "7", "39", "49"].contains(code)), "{codes:?}");
}

#[test]
fn the_terminal_is_restored_after_a_signal() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT] {
        let terminal = Terminal::top(&[], &[&file("lost.dat")]);
        terminal.wait_for(&["Lost: kernel 12234", DRAWN]);
        kill(terminal.pid(), signal).unwrap();
        terminal.wait_for_exit(0);
    }
}

#[test]
fn a_live_source_gives_lines_at_each_interval_and_a_capture() {
    let dir = tempfile::tempdir().unwrap();
    let (source, capture) = (replay(dir.path(), "preempt.dat"), dir.path().join("meanwhile.dvt"));
    for mode in [&[][..], &["--watch"]] {
        let mut top = dovetrace();
        let text =
            succeed(top.args(["top", &source, "--interval=200ms", "-o"]).arg(&capture).args(mode));
        let servo = rows(&text, "servo");
        assert_eq!(servo.last().unwrap()[9], "5", "late wake-ups: {text}");
        assert!(text.contains("late: preempted (planner)"), "{text}");
        if mode.is_empty() {
            assert!((495.0..=505.0).contains(&number(servo[2][2])), "a period of 2 ms: {text}");
        }
        assert_eq!(json("latency", &capture, &[])["threads"][0]["totals"]["late"], 5);
    }
}

#[test]
fn ctrl_c_on_a_live_screen_leaves_a_whole_capture() {
    let dir = tempfile::tempdir().unwrap();
    let source = replay(dir.path(), "preempt.dat") + " --replay-speed 0.05";
    let capture = dir.path().join("meanwhile.dvt");
    let flags = [&source, "--interval=100ms", "-o", capture.to_str().unwrap()];
    let terminal = Terminal::top(&[], &flags);
    terminal.wait_for(&["stream", "Link ", "EVENTS/s", DRAWN]);
    terminal.press(&["C-c"]);
    terminal.wait_for_exit(0);
    let output = dovetrace().arg("report").arg(&capture).output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
}

#[test]
fn a_reader_that_has_seen_enough_is_no_error() {
    let dir = tempfile::tempdir().unwrap();
    let source = replay(dir.path(), "preempt.dat") + " --replay-speed 0.2";
    let mut top = dovetrace();
    let mut top =
        top.args(["top", &source, "--interval=100ms"]).stdout(Stdio::piped()).spawn().unwrap();
    top.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert!(top.wait().unwrap().success());
}

#[test]
fn what_cannot_be_shown_is_named_and_gives_status_2() {
    let cases: [(&[&str], &str); 3] = [
        (&["absent.dvt"], "absent.dvt: no such file"),
        (&[&file("lost.dat"), "--watch"], "need a live source"),
        (&["exec:exit 1"], "agent"),
    ];
    for (args, expected) in cases {
        let message = refusal(dovetrace().arg("top").args(args));
        assert!(message.contains(expected), "{message}");
    }
}
