//! `dovetrace compare`.

pub mod benchmarks;
mod statistics;

use std::ffi::OsStr;

use serde_json::Value;

use crate::link::rig::Rig;
use crate::program::{data, dovetrace, succeed};

/// The exit status, and what was printed.
fn compare(base: impl AsRef<OsStr>, new: impl AsRef<OsStr>, flags: &[&str]) -> (i32, String) {
    let output = dovetrace().arg("compare").arg(base).arg(new).args(flags).output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn recordings(base: &str, new: &str, flags: &[&str]) -> (i32, String) {
    compare(data(&format!("{base}.dat")), data(&format!("{new}.dat")), flags)
}

#[test]
fn two_healthy_nights_pass_both_ways() {
    for (base, new) in [("night-1", "night-2"), ("night-2", "night-1")] {
        let (status, text) = recordings(base, new, &[]);
        assert!(status == 0 && text.starts_with("PASS\n"), "{text}");
    }
}

#[test]
fn the_regressed_night_fails_and_names_flasher() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    let flags = ["--format", "json", "--html", page.to_str().unwrap()];
    let (status, text) = recordings("night-1", "night-3-regressed", &flags);
    let json: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((status, &json["verdict"]), (1, &"regression".into()));
    let servo = &json["threads"][0];
    assert_eq!([&servo["tail"]["new"], &servo["tail"]["base"]], [14, 0]);
    let culprit = &servo["culprits"][0];
    let named = ["culprit", "cause", "trend"].map(|field| &culprit[field]);
    assert_eq!(named, ["flasher", "irq-late", "new"]);
    assert_eq!(culprit["new"]["late"], 14);
    assert!(json["reasons"][1].as_str().unwrap().contains("new culprit flasher"));
    assert!(std::fs::read_to_string(page).unwrap().contains("flasher"));
}

#[test]
fn an_improvement_passes() {
    let (status, text) = recordings("night-3-regressed", "night-1", &[]);
    assert_eq!(status, 0, "{text}");
    assert!(text.lines().any(|line| line.contains("flasher") && line.contains("gone")), "{text}");
}

#[test]
fn a_regression_under_the_threshold_still_gets_its_culprit() {
    let (status, text) = recordings("night-2", "night-3-regressed", &["--threshold", "1ms"]);
    assert!(status == 1 && text.contains("new culprit flasher (irq-late): 14 late"), "{text}");
    assert_eq!(recordings("night-2", "night-3-regressed", &["--tolerance", "100us"]).0, 0);
}

#[test]
fn each_pair_gets_the_answer_that_an_engineer_needs() {
    for (base, new, expected, words) in [
        ("preempt", "preempt", 0, "no regression"),
        ("relax", "relax", 0, "no regression"),
        ("attached", "attached", 0, "inferred"),
        ("relax", "preempt", 1, "new culprit planner (preempted): 5 late"),
        ("relax", "irqoff", 1, "new culprit flasher (irq-late): 5 late"),
        ("irqoff", "relax", 1, "7 mode switches"),
        ("irqoff", "relax", 1, "relaxed by "),
        ("relax", "irqoff-stacks", 1, "new culprit flasher (irq-late): 2 late"),
        ("relax", "irqoff-stacks", 1, "the core's own path"),
        ("relax", "overrun", 1, "5 overruns"),
        ("relax", "handler", 3, "adc-poll"),
        ("preempt", "irqoff", 3, "planner: vanished"),
        ("mutex", "lost", 3, "lost events"),
        ("lost", "lost", 3, "lost events"),
        ("irqoff-stacks", "irqoff-stacks", 3, "too few wake-ups"),
        ("futex-stacks", "futex-stacks", 3, "NO VERDICT"),
    ] {
        let (status, text) = recordings(base, new, &[]);
        assert!(status == expected && text.contains(words), "{base} against {new}: {text}");
    }
}

#[test]
fn a_lock_wait_is_remarked_on_and_fails_only_with_a_deadline() {
    let (status, text) = recordings("relax", "mutex", &[]);
    assert!(status == 0 && text.contains("5 lock waits"), "{text}");
    let (status, text) = recordings("relax", "mutex", &["--deadline", "300us"]);
    assert!(status == 1 && text.contains("5 deadline misses"), "{text}");
}

#[test]
fn naming_threads_leaves_out_the_others_and_demands_a_verdict() {
    assert_eq!(recordings("preempt", "irqoff", &["--thread", "servo"]).0, 0);
    assert_eq!(recordings("preempt", "preempt", &["--thread", "planner"]).0, 3);
    assert_eq!(recordings("preempt", "preempt", &["--thread", "nobody"]).0, 3);
    let (status, text) = recordings("relax", "relax", &["--thread", "servo", "--thread", "sevro"]);
    assert!(status == 3 && text.contains("sevro: no wake-up in either run"), "{text}");
}

#[test]
fn every_kind_of_input_gives_the_same_verdicts() {
    let recorded = |name: &str, flags: &[&str]| {
        let rig = Rig::new(name);
        rig.record(&format!("exec:{}", rig.agent_script()), flags).ends_with(0);
        rig
    };
    let rigs = [
        recorded("night-1.dat", &[]),
        recorded("night-2.dat", &["--watch"]),
        recorded("night-3-regressed.dat", &["--watch"]),
    ];
    let [stream, watched, regressed] = rigs.each_ref().map(Rig::capture);
    let (dat, text) = (data("night-1.dat"), rigs[0].file("night-1.txt"));
    std::fs::write(&text, succeed(dovetrace().arg("print").arg(&dat))).unwrap();
    for other in [&stream, &dat, &text] {
        assert_eq!(compare(other, &watched, &[]).0, 0, "{other:?}");
        assert_eq!(compare(&watched, other, &[]).0, 0, "{other:?}");
        let (status, answer) = compare(other, &regressed, &[]);
        assert!(status == 1 && answer.contains("new culprit flasher"), "{other:?}: {answer}");
    }
}

#[test]
fn a_changed_set_up_is_listed() {
    let (_, text) = recordings("preempt", "armv7-preempt", &["--format", "json"]);
    let json: Value = serde_json::from_str(&text).unwrap();
    let changes = json["changes"].as_array().unwrap();
    assert!(changes.iter().any(|it| it["what"] == "CPUs" && it["base"] == "2" && it["new"] == "1"));
    let rates = json["event_rates"].as_array().unwrap();
    let moved = |it: &&Value| it["cpu"] == 0 && it["event"] == "cobalt_timer_start";
    assert!(rates.iter().find(moved).unwrap()["new_per_second"].as_f64().unwrap() > 300.0);
}
