//! The one verdict: what it needs to be `fine`, and that every command gives the same.

use std::path::Path;

use crate::program::{data, dovetrace, json};

/// The exit status, and both outputs with each run of white space as one space.
fn said(command: &[&str], file: &Path, flags: &[&str]) -> (i32, String) {
    let output = dovetrace().args(command).arg(file).args(flags).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.code().unwrap(), text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The status and the text, which the text form, `top` and the page must have too.
fn verdict(file: &Path, flags: &[&str]) -> (String, String) {
    let verdict = json("latency", file, flags)["verdict"].take();
    let [status, text] = ["status", "text"].map(|key| verdict[key].as_str().unwrap().to_owned());
    for command in ["latency", "top"] {
        let (_, shown) = said(&[command], file, flags);
        assert!(shown.contains(&format!("Verdict: {status}.")), "{command}: {shown}");
        assert!(shown.contains(&text), "{command} lacks {text}: {shown}");
    }
    let (_, page) = said(&["html"], file, flags);
    let headline = page.split_once("<h1>").unwrap().1.split_once("</h1>").unwrap().0;
    assert!(text.starts_with(headline), "{headline} against {text}");
    assert!(page.contains(&format!(">{status}</p><h1>")), "the page does not say {status}");
    (status, text)
}

#[track_caller]
fn assert_verdict(file: &Path, flags: &[&str], status: &str, words: &[&str]) {
    let (found, text) = verdict(file, flags);
    let mut rest = text.as_str();
    let in_order = |words: &&str| rest.split_once(words).map(|it| rest = it.1).is_some();
    assert!(found == status && words.iter().all(in_order), "{found}: {text}");
}

#[test]
fn fine_needs_evidence() {
    let lenient = ["--threshold", "1ms"];
    assert_verdict(&data("preempt.dat"), &[], "trouble", &["servo: 5 of 501", "planner"]);
    assert_verdict(&data("mutex.dat"), &lenient, "fine", &["None of", "5 lock waits", "logger"]);
    assert_verdict(&data("lost.dat"), &lenient, "unknown", &["no verdict", "Events were lost"]);
    assert_verdict(&data("futex-stacks.dat"), &[], "unknown", &["No wake-up could be measured"]);
}

#[test]
fn a_recording_without_the_events_for_a_fault_is_not_fine() {
    let whole = crate::import::kernel_text("relax-syscalls");
    for (event, words) in [
        ("cobalt_shadow_gorelax", "a mode switch does not show"),
        ("cobalt_timer_expire", "a late timer interrupt does not show"),
    ] {
        let is_kept =
            |line: &&str| !line.contains(event) && !line.contains("cobalt_shadow_gorelax");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, String::from_iter(whole.split_inclusive('\n').filter(is_kept)))
            .unwrap();
        assert_verdict(file.path(), &["--threshold", "1ms"], "unknown", &[words]);
    }
}

#[test]
fn the_verdict_does_not_depend_on_how_many_cases_are_listed() {
    let of = |worst| json("latency", data("overrun.dat"), &["--worst", worst]);
    assert_eq!(of("0")["verdict"], of("10")["verdict"]);
    assert_eq!(of("0")["threads"][0]["overruns"], serde_json::json!([]));
}

#[test]
fn what_matches_nothing_or_cannot_be_judged_is_said_in_every_command() {
    let (file, folder) = (data("night-1.dat"), tempfile::tempdir().unwrap());
    let out = folder.path().join("out");
    assert_verdict(&file, &["--deadline", "servo=1ms"], "fine", &[]);
    for (flags, words) in [
        (&["--deadline", "sevro=1ms"][..], "The deadline for sevro matches no thread."),
        (&["--threshold", "ax*=9us"], "The threshold for ax* matches no thread."),
        (&["--deadline", "workload=1ms"], "The deadline cannot be judged for workload"),
        (&["--thread", "servo", "--thread", "sevro"], "No thread that woke up matches sevro."),
    ] {
        assert_verdict(&file, flags, "unknown", &[words]);
        let (status, text) = said(&["compare", file.to_str().unwrap()], &file, flags);
        assert!(status == 3 && text.contains(words), "{text}");
        if flags[0] != "--thread" {
            let export = ["export", "--to", "perfetto", "--no-events", "-o", out.to_str().unwrap()];
            assert!(said(&export, &file, flags).1.contains(words));
        }
    }
    let flags = ["--deadline", "sevro=1ms"];
    assert_verdict(&data("preempt.dat"), &flags, "trouble", &["servo: 5 of", "sevro matches no"]);
}

#[test]
fn a_stop_leads_the_verdict_with_the_victim_first() {
    let stuck = data("apps/stuck.dat");
    let words = ["axis stopped at", "a mutex that hmi held", "hmi stopped at"];
    assert_verdict(&stuck, &[], "trouble", &words);
    assert!(verdict(&stuck, &[]).1.starts_with(words[0]));

    let watchdog = data("apps/watchdog.dat");
    assert_verdict(&watchdog, &[], "trouble", &["axis ran away", "killed by the watchdog"]);
    let result = json("latency", &watchdog, &["--thread", "axis"]);
    let stops = result["threads"][0]["stops"].as_array().unwrap();
    assert_eq!(Vec::from_iter(stops.iter().map(|stop| &stop["kind"])), ["runaway", "killed"]);

    let healthy = data("apps/inversion.dat");
    let (status, text) = said(&["compare", healthy.to_str().unwrap()], &stuck, &[]);
    assert!(status == 1 && text.contains("axis: it stopped"), "{text}");
}

#[test]
fn a_long_cycle_is_followed_to_its_root() {
    let (file, flags) = (data("apps/inversion.dat"), ["--deadline", "axis=300us"]);
    let words = ["axis: 5 deadline misses", "recipe", "hmi", "a priority inversion"];
    assert_verdict(&file, &flags, "trouble", &words);
    let result = json("latency", &file, &[&flags[..], &["--thread", "axis"]].concat());
    let cycle = &result["threads"][0]["deadline_misses"][0];
    let blame = ["cause", "culprit", "root_cause", "root_culprit"].map(|key| &cycle[key]);
    assert_eq!(blame, ["lock", "recipe", "preempted", "hmi"]);
    assert_eq!(cycle["inversion"], true);
}

#[test]
fn what_has_no_wakeups_can_be_in_trouble_too() {
    let words = ["axis: never sleeps", "5 times", "hmi"];
    assert_verdict(&data("apps/poll.dat"), &[], "trouble", &words);
    let words = ["The handler of the timer", "2 overruns"];
    assert_verdict(&data("apps/latency-t2.dat"), &[], "trouble", &words);
}

#[test]
fn on_a_slow_board_what_stands_out_leads() {
    let words = ["servo: 3 of", "stood out from its usual", "planner"];
    assert_verdict(&data("slow/preempt.dat"), &[], "trouble", &words);
    let (_, text) = said(&["latency"], &data("slow/quiet.dat"), &[]);
    assert!(text.contains("servo: none of") && !text.contains("below the operating"), "{text}");
}

#[test]
fn a_comparison_names_throttling() {
    let (base, new) = (data("apps/inversion.dat"), data("apps/quota.dat"));
    let (_, text) = said(&["compare", base.to_str().unwrap()], &new, &[]);
    assert!(text.contains("[quota-refill/0] throttled new"), "{text}");
}
