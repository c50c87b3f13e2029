//! The released agent and host, built from git's history, each with today's other end.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::agent::output;
use crate::board::path_from_script;
use crate::link::rig::{Rig, counts};
use crate::program::{self, dovetrace, succeed};
use crate::watch::stops::stopping_loop;

const WATCH: [&str; 3] = ["--watch", "--deadline", "150us"];

fn released(program: &str) -> PathBuf {
    // With the examples, the dependencies have the features that the tests have built them with.
    static TARGET: LazyLock<PathBuf> = LazyLock::new(|| {
        path_from_script("released", &["build", "--workspace", "--bins", "--examples"])
    });
    TARGET.join("debug").join(program)
}

fn old_host() -> Command {
    Command::new(released("dovetrace"))
}

fn old_agent(rig: &Rig) -> String {
    let agent = released("dovetrace-agent");
    format!("exec:'{}' --stdio --replay '{}'", agent.display(), rig.path("tracefs"))
}

fn record(mut host: Command, rig: &Rig, source: &str, flags: &[&str]) -> String {
    rig.spawn(host.args(["record", source, "-o"]).arg(rig.capture()).args(flags)).ends_with(0)
}

/// What a host's `latency` says of `servo`, in the terms that the release has.
fn figures(mut host: Command, file: &Path, flags: &[&str]) -> Value {
    host.arg("latency").arg(file).args(["--thread", "servo", "--format", "json"]).args(flags);
    let latency: Value = serde_json::from_str(&succeed(&mut host)).unwrap();
    let servo = &latency["threads"][0];
    assert!(servo["wakeups"].as_u64().unwrap() > 400, "{servo}");
    let list = |name: &str, key: &str| -> Vec<_> {
        servo[name].as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
    };
    json!({
        "wakeups": servo["wakeups"],
        "latency": (["min", "mean", "max"].map(|key| &servo["latency_ns"][key])),
        "totals": (["late", "overruns", "deadline_misses", "lock_waits", "mode_switches"]
            .map(|key| &servo["totals"][key])),
        "worst": list("worst", "latency_ns"),
        "culprit": servo["worst"][0]["culprit"],
        "misses": list("deadline_misses", "response_ns"),
        "holders": list("lock_waits", "holder"),
        "reasons": list("mode_switches", "reason"),
    })
}

const RECORDINGS: [&str; 4] = ["preempt.dat", "overrun.dat", "mutex.dat", "relax.dat"];

#[test]
fn the_released_agent_streams_and_watches_for_this_host() {
    for name in RECORDINGS {
        let rig = Rig::new(name);
        record(dovetrace(), &rig, &old_agent(&rig), &["--events", "all"]);
        rig.assert_whole();
        record(old_host(), &rig, &old_agent(&rig), &WATCH);
        let expected = figures(old_host(), &rig.capture(), &[]);
        record(dovetrace(), &rig, &old_agent(&rig), &WATCH);
        assert_eq!(figures(dovetrace(), &rig.capture(), &[]), expected, "{name}");
    }
}

#[test]
fn the_released_host_gets_this_agents_stream_its_figures_and_its_files() {
    for name in RECORDINGS {
        let rig = Rig::new(name);
        let source = format!("exec:{}", rig.agent_script());
        record(old_host(), &rig, &source, &["--events", "all"]);
        assert_eq!(counts(&rig.capture()), counts(&rig.original));
        let of_old_host = |file: &Path| figures(old_host(), file, &[]);
        assert_eq!(of_old_host(&rig.capture()), of_old_host(&rig.original), "{name}");

        let expected = figures(dovetrace(), &output(&rig, "stream.dvt", &[]), &WATCH[1..]);
        record(old_host(), &rig, &source, &WATCH);
        assert_eq!(of_old_host(&rig.capture()), expected, "{name}");
        assert_eq!(of_old_host(&output(&rig, "watch.dvt", &WATCH)), expected, "{name}");
    }
}

#[test]
fn what_an_unattended_watch_has_stored_reaches_a_host_of_either_age() {
    let rig = Rig::new("preempt.dat");
    let expected = figures(dovetrace(), &output(&rig, "stream.dvt", &[]), &[]);
    let agent = rig.agent(&["--watch", "--unix", &rig.path("socket")]);
    for host in [old_host, dovetrace, old_host] {
        record(
            host(),
            &rig,
            &format!("unix:{}", rig.path("socket")),
            &["--watch", "--patience=3m"],
        );
        assert_eq!(figures(host(), &rig.capture(), &[]), expected);
        assert_eq!(program::json("latency", rig.capture(), &[])["threads"][0]["name"], "servo");
    }
    agent.signal(Signal::SIGTERM);
    agent.ends_with(0);
}

/// What the released host says of a capture, which it must not pass.
fn assert_no_all_clear(rig: &Rig, file: &Path) -> String {
    let mut compare = old_host();
    compare.arg("compare").args([file, file]);
    assert_ne!(compare.output().unwrap().status.code(), Some(0));
    rig.spawn(old_host().arg("report").arg(file).stdout(std::process::Stdio::null())).ends_with(0)
}

#[test]
fn the_released_host_says_that_it_cannot_read_this_hosts_watch() {
    let rig = Rig::new("preempt.dat");
    record(dovetrace(), &rig, &format!("exec:{}", rig.agent_script()), &WATCH);
    assert!(assert_no_all_clear(&rig, &rig.capture()).contains("for a newer dovetrace"));
    let text = succeed(old_host().arg("latency").arg(rig.capture()));
    assert!(text.contains("No wake-up could be measured"), "{text}");
}

#[test]
fn the_released_host_is_warned_of_a_stop() {
    let rig = stopping_loop();
    let said = record(old_host(), &rig, &format!("exec:{}", rig.agent_script()), &["--watch"]);
    assert!(said.contains("servo (pid 100) is blocked"), "{said}");
    for file in [rig.capture(), output(&rig, "watch.dvt", &["--watch"])] {
        assert!(assert_no_all_clear(&rig, &file).contains("servo (pid 100) is blocked"));
    }
}

#[test]
fn deploy_says_that_the_released_agent_is_older() {
    let rig = Rig::new("preempt.dat");
    for (source, is_older) in
        [(old_agent(&rig), true), (format!("exec:{}", rig.agent_script()), false)]
    {
        let output = dovetrace().args(["deploy", &source]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{said}");
        assert_eq!(said.contains("is older, and cannot report stops"), is_older, "{said}");
    }
}
