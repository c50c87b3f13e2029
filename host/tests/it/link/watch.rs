//! The host's half of watch mode.

use std::process::Stdio;

use nix::sys::signal::Signal;

use super::cable::late;
use super::rig::{Rig, wait_until};
use crate::program::{dovetrace, succeed};

const WATCH: &[&str] = &["--watch", "--threshold", "50us"];

fn printed(rig: &Rig) -> String {
    String::from_utf8(dovetrace().arg("print").arg(rig.capture()).output().unwrap().stdout).unwrap()
}

#[test]
fn a_host_asks_for_a_window_tells_of_a_silence_and_leaves_the_watch_running() {
    let rig = Rig::new("night-3-regressed.dat");
    let source = format!("unix:{}", rig.path("socket"));
    let agent = rig.agent(&["--unix", &rig.path("socket"), "--replay-speed", "0.005"]);
    let mut host = rig.record(&source, WATCH);
    host.wait_to_say("watching");
    host.signal(Signal::SIGUSR1);
    wait_until("the window", || printed(&rig).contains("asked for by the host"));

    agent.signal(Signal::SIGSTOP);
    host.wait_to_say("the agent fell silent at 4883.");
    agent.signal(Signal::SIGCONT);
    host.wait_to_say("the agent is back");
    host.signal(Signal::SIGINT);
    let said = host.ends_with(0);
    assert!(said.contains("goes on watching") && !said.contains("started anew"), "{said}");

    let mut host = rig.record(&source, &["--watch", "--stop-watch"]);
    host.wait_to_say("joined");
    host.signal(Signal::SIGTERM);
    assert!(!host.ends_with(0).contains("goes on watching"));
    assert!(
        !rig.record(&source, &["--watch", "--duration", "1ms"]).ends_with(0).contains("joined")
    );
}

#[test]
fn a_host_that_takes_a_killed_ones_place_gets_all_that_happened() {
    let rig = Rig::new("night-3-regressed.dat");
    rig.record(&format!("exec:{}", rig.agent_script()), WATCH).ends_with(0);
    let whole = late(&rig.capture());
    std::fs::remove_file(rig.capture()).unwrap();

    let source = format!("unix:{}", rig.path("socket"));
    let _agent = rig.agent(&["--unix", &rig.path("socket"), "--replay-speed", "0.25"]);
    let host = rig.record(&source, WATCH);
    wait_until("a late cycle", || printed(&rig).contains("late wake-up"));
    drop(host);
    succeed(dovetrace().arg("latency").arg(rig.capture()));
    assert!(rig.record(&source, WATCH).ends_with(0).contains("joined"));
    assert_eq!(late(&rig.capture()), whole);
}

#[test]
fn top_joins_an_unattended_watch_and_what_replaces_one_saves_it_first() {
    let rig = Rig::new("night-3-regressed.dat");
    let source = format!("unix:{}", rig.path("socket"));
    let _agent = rig.agent(&["--unix", &rig.path("socket"), "--replay-speed", "0.005"]);
    let leave_a_watch = || {
        let mut host = rig.record(&source, WATCH);
        host.wait_to_say("watching");
        host.signal(Signal::SIGUSR1);
        wait_until("the window", || printed(&rig).contains("asked for by the host"));
        host.signal(Signal::SIGINT);
        host.ends_with(0)
    };
    let run = |line: &str| {
        let mut command = dovetrace();
        command.current_dir(rig.file("")).args(line.split(' ')).args([
            &source,
            "--duration",
            "1ms",
        ]);
        rig.spawn(command.stdout(Stdio::null())).ends_with(0)
    };
    assert!(!leave_a_watch().contains("saved"));
    let said = run("top --threshold 1ms");
    assert!(said.contains("joined a watch") && !said.contains("saved"), "{said}");

    for line in ["record -o new.dvt --watch --threshold 1ms --stop-watch", "top --restart"] {
        let said = run(line);
        let (_, rest) = said.split_once("is saved in ").unwrap_or_else(|| panic!("{said}"));
        let saved = rig.file(rest.lines().next().unwrap());
        assert!(succeed(dovetrace().arg("print").arg(&saved)).contains("asked for by the host"));
        assert!(!said.contains("joined"), "{said}");
        leave_a_watch();
    }
    assert!(!succeed(dovetrace().arg("print").arg(rig.file("new.dvt"))).contains("asked for"));
}
