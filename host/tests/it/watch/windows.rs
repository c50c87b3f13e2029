//! Windows, and the watch that outlives its hosts or has none.

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{MILLISECOND, SECOND, list, number, threads};
use crate::agent::script::{Script, Thread};
use crate::agent::{output, record};
use crate::link::rig::{Rig, wait_until};
use crate::program::{dovetrace, json, succeed};

const SERVO: Thread = Thread { pid: 100, name: "servo", cpu: 0 };

fn windows(file: &Path, why: &str) -> Vec<Value> {
    let all = json("latency", file, &[])["watch"]["windows"].clone();
    list(&all).iter().filter(|window| window["why"] == why).cloned().collect()
}

/// The stamp of each event that a file has, with its CPU and its name.
fn events(file: &Path) -> Vec<(i64, String)> {
    let lines = succeed(dovetrace().arg("print").arg(file).args(["--format", "json"]));
    let values = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let event = |e: Value| (number(&e["at_ns"]), format!("{} {}", e["cpu"], e["event"]));
    values.filter(|value| value["event"].is_string()).map(event).collect()
}

#[test]
fn a_window_has_every_event_from_two_cycles_before_and_is_as_long_as_asked() {
    let rig = Rig::new("preempt.dat");
    let all = events(&output(&rig, "stream.dvt", &[]));
    for (length, before_ns) in [("100us", 4 * MILLISECOND), ("40ms", 30 * MILLISECOND)] {
        record(&rig, "", &["--watch", "--window", length]);
        let (kept, late) = (events(&rig.capture()), windows(&rig.capture(), "late wake-up"));
        assert_eq!(late.len(), 5);
        for window in late {
            let [from_ns, at_ns, to_ns] = ["from_ns", "at_ns", "to_ns"].map(|k| number(&window[k]));
            assert!(at_ns - from_ns >= before_ns as i64 && to_ns - at_ns > 600_000, "{window}");
            let inside = |events: &[(i64, String)]| {
                let mut inside = events.to_vec();
                inside.retain(|(ns, _)| (from_ns..=to_ns).contains(ns));
                inside.sort();
                inside
            };
            assert_eq!(inside(&kept), inside(&all));
        }
    }
}

#[test]
fn a_window_longer_than_the_rings_is_shortened_and_said_to_be() {
    let rig = Rig::new("night-3-regressed.dat");
    assert!(!record(&rig, "", &["--watch"]).contains("--ring-kb"));
    let said = record(&rig, "--ring-kb 32", &["--watch", "--window", "200ms"]);
    assert!(said.contains("--ring-kb"), "{said}");
    for window in windows(&rig.capture(), "late wake-up") {
        assert!(
            (number(&window["from_ns"])..number(&window["to_ns"]))
                .contains(&number(&window["at_ns"]))
        );
    }
}

#[test]
fn each_kind_of_trouble_has_its_windows() {
    for (recording, flags, why, count) in [
        ("overrun.dat", &[][..], "overrun", 5),
        ("arm64-bus.dat", &["--deadline", "motion=150us"], "deadline miss", 20),
        ("relax.dat", &[], "mode switch", 7),
        ("mutex.dat", &[], "lock wait", 5),
    ] {
        let rig = Rig::new(recording);
        let capture = output(&rig, "watch.dvt", &[&["--watch"], flags].concat());
        assert_eq!(windows(&capture, why).len(), count, "{recording}");
    }
}

#[test]
fn an_application_and_the_host_can_ask_for_a_window() {
    let mut script = Script::new();
    (0..6000).for_each(|cycle| script.wakeup(SERVO, SECOND + cycle * 30 * MILLISECOND, 2000));
    let trigger_ns = SECOND + 301 * MILLISECOND;
    script.event(SERVO, trigger_ns, "cobalt_trigger", &[]);
    let rig = script.finish(1, 4096);
    let source = format!("exec:{} --replay-speed 1", rig.agent_script());
    let mut host = rig.record(&source, &["--watch"]);
    host.wait_to_say("watching");
    wait_until("the trigger's window", || !windows(&rig.capture(), "cobalt_trigger").is_empty());
    host.signal(Signal::SIGUSR1);
    wait_until("the host's window", || {
        !windows(&rig.capture(), "asked for by the host").is_empty()
    });
    host.signal(Signal::SIGINT);
    host.ends_with(0);
    assert_eq!(windows(&rig.capture(), "cobalt_trigger")[0]["at_ns"], trigger_ns);
}

#[test]
fn each_host_that_comes_gets_what_happened_before() {
    let rig = Rig::new("preempt.dat");
    let agent =
        rig.agent(&["--watch", "--threshold", "servo=500us", "--unix", &rig.path("socket")]);
    for _ in 0..2 {
        let host =
            rig.record(&format!("unix:{}", rig.path("socket")), &["--watch", "--patience=3m"]);
        assert!(host.ends_with(0).contains("joined"));
        let servo = &threads(&rig.capture(), &["--thread", "servo"])[0];
        assert_eq!([&servo["threshold_ns"], &servo["totals"]["late"]], [500_000, 5]);
        assert!(list(&servo["worst"])[..5].iter().all(|cycle| cycle["culprit"] == "planner"));
        assert_eq!(windows(&rig.capture(), "late wake-up").len(), 5);
    }
    agent.signal(Signal::SIGTERM);
    agent.ends_with(0);
}

#[test]
fn a_bounded_file_keeps_all_sums_and_the_worst_and_counts_the_other_windows() {
    let (mut script, mut rng) = (Script::new(), fastrand::Rng::with_seed(1));
    for cycle in 0..3000 {
        let latency_ns = if cycle == 10 { 900_000 } else { rng.u64(60_000..500_000) };
        script.wakeup(SERVO, SECOND + cycle * 5 * MILLISECOND, latency_ns);
    }
    let rig = script.finish(1, 4096);
    let capture = output(&rig, "watch.dvt", &["--watch", "--max-size-kb", "256"]);
    assert!(std::fs::metadata(&capture).unwrap().len() <= 256 << 10);
    let servo = &threads(&capture, &[])[0];
    assert_eq!([&servo["totals"]["late"], &servo["worst"][0]["latency_ns"]], [3000, 900_000]);
    let worst_ns = SECOND + 50 * MILLISECOND;
    assert!(windows(&capture, "late wake-up").iter().any(|window| window["at_ns"] == worst_ns));
    assert!(number(&json("latency", &capture, &[])["watch"]["dropped_windows"]) > 0);
    assert!(!rig.file("watch.dvt.new").exists());
}
