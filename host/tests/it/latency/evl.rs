//! Recordings of Xenomai 4, in both layouts of its events: each gives its right answer as a file, and
//! with the default events as a stream and as a watch.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::applications::{assert_troubles, three_ways};
use super::keys::{assert_close, errors_ns, replay};
use super::{analyse, list, micros, thread, troubles};
use crate::link::rig::Rig;
use crate::program::{data, dovetrace, succeed};

const LATMUS: &str = "timer-responder:130";

#[test]
fn latencies_are_within_a_microsecond_of_each_key() {
    for (recording, name, rows) in [
        ("preempt", "servo", 500),
        ("irqoff", "servo", 500),
        ("handler", "servo", 500),
        ("mutex", "servo", 500),
        ("inband", "servo", 500),
        ("inband-syscalls", "servo", 200),
        ("overrun", "servo", 490),
        ("latmus", LATMUS, 1500),
        ("named-handler", "servo", 300),
        ("named-mutex", "servo", 300),
        ("named-overrun", "servo", 294),
    ] {
        let recording = format!("evl/{recording}");
        let thread = thread(&analyse(&data(&format!("{recording}.dat")), &[]), name);
        assert_eq!((&thread["class"], &thread["totals"]["estimated"]), (&json!("evl"), &json!(0)));
        assert_close(&recording, &errors_ns(&recording, &thread, 0), rows, 1000);
    }
}

#[test]
fn a_wakeup_from_another_cpu_is_on_time() {
    let results = three_ways("evl/crosscpu", &[]);
    for result in &results {
        assert_eq!(result["verdict"]["status"], "fine", "{}", result["verdict"]);
        assert_eq!(thread(result, "servo")["wakeups"], 501);
    }
    // The key counts from before the waker's system call, 2.2 µs before the wake-up.
    let errors_ns = errors_ns("evl/crosscpu", &thread(&results[0], "servo"), 0);
    let errors_ns: Vec<_> = errors_ns.iter().map(|ns| (ns - 2200).abs()).collect();
    assert_close("crosscpu", &errors_ns, 500, 1000);
}

#[test]
fn late_wakeups_are_charged_to_whoever_was_planted() {
    for (recording, expected) in [
        ("preempt", "servo: 5 late preempted planner"),
        ("irqoff", "servo: 5 late irq-late flasher"),
        ("handler", "servo: 5 late irq-handler adc-poll"),
        ("named-handler", "servo: 3 late irq-handler adc-poll"),
    ] {
        assert_troubles(&format!("evl/{recording}"), &[], &[expected]);
    }
}

#[test]
fn latmus_peaks_agree_and_its_triggers_keep_windows() {
    let results = assert_troubles("evl/latmus", &[], &["timer-responder:130: 5 late irq-late sh"]);
    assert_eq!(micros(&thread(&results[0], LATMUS)["latency_ns"]["max"]), 243);
    let windows = list(&results[2]["watch"]["windows"]);
    assert!(windows.iter().any(|window| window["why"] == "evl_trigger"), "{windows:?}");
}

#[test]
fn overruns_of_a_timerfd_went_to_the_threads_own_code() {
    assert_troubles("evl/overrun", &[], &["servo: 5 overrun own-code servo"]);
    assert_troubles("evl/named-overrun", &[], &["servo: 3 overrun own-code servo"]);
}

#[test]
fn lock_waits_name_the_boosted_holder() {
    for (recording, waits) in [("evl/mutex", 5), ("evl/named-mutex", 3)] {
        for result in three_ways(recording, &[]) {
            let servo = thread(&result, "servo");
            assert_eq!(servo["totals"]["lock_waits"], waits, "{recording}");
            assert_eq!(result["verdict"]["status"], "fine", "{}", result["verdict"]);
            let wait = &servo["lock_waits"][0];
            assert_eq!((&wait["holder"], &wait["boosted_to"]), (&json!("logger"), &json!(50)));
            assert!((340..350).contains(&micros(&wait["wait_ns"])), "{wait}");
        }
    }
}

#[test]
fn stage_switches_have_their_reasons_and_places() {
    let expected = ["servo: 2 switch fault", "servo: 5 switch syscall"];
    for result in assert_troubles("evl/inband", &[], &expected) {
        assert_eq!(thread(&result, "servo")["totals"]["benign_mode_switches"], 2);
    }
    let expected = ["servo: 1 switch fault", "servo: 2 switch syscall"];
    let [file, ..] = assert_troubles("evl/inband-syscalls", &[], &expected);
    for switch in list(&thread(&file, "servo")["mode_switches"]) {
        let is_placed = switch["trap"] == 14 && switch["place"][0] == switch["fault_address"];
        assert!(is_placed || switch["syscall"] == "getppid", "{switch}");
    }
}

fn printed(recording: &str) -> String {
    succeed(dovetrace().args(["print", "-t"]).arg(data(&format!("evl/{recording}.dat"))))
}

fn analyse_text(text: &str) -> Value {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    analyse(file.path(), &[])
}

#[test]
fn text_has_the_troubles_of_its_recording() {
    for recording in ["handler", "inband", "named-overrun"] {
        let whole = analyse(&data(&format!("evl/{recording}.dat")), &[]);
        assert_eq!(troubles(&analyse_text(&printed(recording))), troubles(&whole), "{recording}");
    }
}

#[track_caller]
fn assert_unknown(result: &Value, why: &str) {
    assert_eq!(result["verdict"]["status"], "unknown", "{}", result["verdict"]);
    assert!(result["notes"].to_string().contains(why), "{}", result["notes"]);
}

#[test]
fn a_core_that_is_not_known_or_not_recorded_gets_no_verdict() {
    let another = printed("preempt").replace("evl_", "other_");
    assert_unknown(&analyse_text(&another), "other_switch_context shows an out-of-band core");
    let linux_only = replay(&Rig::new("evl/preempt.dat"), "sched,irq,timer");
    assert_unknown(&linux_only, "shows an out-of-band core whose events were not recorded");
}

#[test]
fn a_layout_that_is_not_known_gets_no_verdict() {
    let rig = Rig::new("evl/preempt.dat");
    let path = rig.file("tracefs/events/evl/evl_switch_context/format");
    let format = std::fs::read_to_string(&path).unwrap();
    std::fs::write(path, format.replace("next_pid", "next_tid")).unwrap();
    for flags in [&[][..], &["--watch"]] {
        let source = format!("exec:{}", rig.agent_script());
        succeed(
            dovetrace().args(["record", &source, "--force", "-o"]).arg(rig.capture()).args(flags),
        );
        assert_unknown(&analyse(&rig.capture(), &[]), "evl_switch_context cannot be read");
    }
}

#[test]
fn the_other_views_know_its_threads_and_switches() {
    let (base, new) = (data("evl/mutex.dat"), data("evl/preempt.dat"));
    let compared = dovetrace().arg("compare").args([&base, &new]).output().unwrap();
    assert!(String::from_utf8_lossy(&compared.stdout).contains("new culprit planner (preempted)"));
    let report = succeed(dovetrace().arg("report").arg(data("evl/inband.dat")));
    assert!(report.contains("Mode switches: 9 (9 by servo)"), "{report}");
}

#[test]
fn stacks_at_its_events_are_refused() {
    let rig = Rig::new("evl/mutex.dat");
    let source = format!("exec:{}", rig.agent_script());
    let flags = ["record", &source, "--stacks", "evl_switch_inband", "-o"];
    let output = dovetrace().args(flags).arg(rig.capture()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(errors.contains("are refused") && errors.contains("evl_switched_inband"), "{errors}");
}
