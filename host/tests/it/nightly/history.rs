//! The history's files.

use super::{BOARD, Lab};
use crate::html::browser::{Seen, drive};
use crate::html::{PHONE, assert_count, assert_micros};
use crate::program::data;

const STORED: [&str; 3] = ["000001.json", "000002.json", "baseline.json"];

/// A lab with the history that the first release wrote: two healthy nights, the second pinned.
fn with_stored_history(recordings: &[&str]) -> Lab {
    let lab = Lab::new(recordings, &format!("{BOARD}[workload.loop]\nduration = '5min'"));
    std::fs::create_dir_all(lab.file("history/rig/loop")).unwrap();
    for name in STORED {
        std::fs::copy(data("history-1").join(name), lab.file("history/rig/loop").join(name))
            .unwrap();
    }
    lab
}

#[test]
fn the_first_release_s_history_still_judges_a_night() {
    let lab = with_stored_history(&["night-1", "night-3-regressed"]);
    lab.night("night-1").is(0, "run 3 (baseline run 2");
    lab.night("night-3-regressed").is(1, "new culprit flasher");
    let run = lab.result(0);
    assert_eq!(run["trend"][0]["labels"]["night"], "night-1");
    assert_eq!(run["comparison"]["threads"][0]["base"]["wakeups"], 1501);
}

#[test]
fn the_night_s_page_has_the_trend_and_links_to_the_runs_that_it_still_has() {
    let lab = with_stored_history(&["night-3-regressed"]);
    let (other, workload) =
        ("[board.off]\nsource = 'exec:true'\nprepare = 'false'", "workload.loop");
    lab.set(&format!(
        "{BOARD}{other}\n[{workload}]\nduration = '5min'\nlabels.image = '<img src=x>'"
    ));
    lab.night("night-3-regressed").is(1, "1 fail, 1 error");

    let queries = ["#verdict", ".history tbody tr", "circle"];
    let seen = Seen::open(&lab.file("results/index.html"), PHONE, &queries);
    let verdict = &seen.texts(0)[0];
    assert!(verdict.contains("1 of 2 runs failed\nrig / loop: servo: 14 of"), "{verdict}");
    assert!(seen.text().contains("image=<img src=x>"));
    assert_eq!((seen.rows(1).len(), seen.places(2).len()), (3, 3));
    for (row, past) in seen.rows(1).iter().rev().zip(lab.result(0)["trend"].as_array().unwrap()) {
        assert_count(&row[0], &past["number"]);
        assert_micros(&row[3], &past["latency_ns"]["servo"]["max"]);
    }
    let links = |number| seen.links().contains(&format!("./rig/loop/{number}/index.html"));
    assert_eq!([1, 2, 3].map(links), [false, false, true]);
}

#[test]
fn a_run_s_page_keeps_its_verdict_when_later_nights_have_passed() {
    let off = "[board.off]\nsource = 'exec:true'\nprepare = 'false'";
    let workload = "[workload.loop]\nduration = '5min'\nthreshold = '1ms'";
    let lab = Lab::new(&["night-1", "night-3-regressed"], &format!("{BOARD}{off}\n{workload}"));
    for (night, status) in [("night-1", 2), ("night-3-regressed", 1), ("night-1", 2)] {
        lab.night(night).is(status, "1 error");
    }
    drive("nights.mjs", lab.0.path());
}

#[test]
fn a_regression_under_the_threshold_is_traced_to_the_culprit_of_the_worst() {
    let lab = with_stored_history(&["night-3-regressed"]);
    lab.set(&format!("{BOARD}[workload.loop]\nduration = '5min'\nthreshold = '1ms'"));
    let ended = lab.night("night-3-regressed");
    ended.is(1, "culprit flasher (irq-late) took longest in 10 of the worst 10");
    ended.is(1, "labels: night=night-3-regressed, was night=night-2");
}

#[test]
fn a_damaged_or_newer_history_stops_the_night_before_it_starts() {
    let lab = with_stored_history(&[]);
    let (path, whole) =
        (lab.file("history/rig/loop/000002.json"), lab.read("history/rig/loop/000002.json"));
    std::fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    lab.night("night-1").is(2, "000002.json");
    std::fs::write(&path, r#"{"schema": 3, "number": []}"#).unwrap();
    lab.night("night-1").is(2, "newer dovetrace");
    std::fs::remove_file(&path).unwrap();
    lab.night("night-1").is(2, "there is no run 2");
    assert!(!lab.file("tonight").is_symlink());
}

#[test]
fn a_loop_that_stopped_half_way_does_not_pass() {
    let lab = with_stored_history(&["night-1"]);
    let path = lab.file("history/rig/loop/000002.json");
    let mut run: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let duration_ns = &mut run["digest"]["duration_ns"];
    *duration_ns = (duration_ns.as_u64().unwrap() / 2).into();
    std::fs::write(&path, run.to_string()).unwrap();
    lab.night("night-1").is(3, "it stopped on the way");
}

#[test]
fn a_flipped_bit_is_found_and_a_change_of_layout_is_none() {
    let lab = with_stored_history(&[]);
    for name in STORED {
        let to = lab.file("history/rig/loop").join(name);
        std::fs::copy(data("history-2").join(name), to).unwrap();
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for name in STORED {
        let path = lab.file("history/rig/loop").join(name);
        let whole = std::fs::read_to_string(&path).unwrap();
        let schema = whole.find('2').unwrap();
        let places = (0..20).map(|_| (rng.usize(..whole.len()), rng.u8(..8)));
        for (at, bit) in places.chain((0..8).map(|bit| (schema, bit))) {
            let mut bytes = whole.clone().into_bytes();
            bytes[at] ^= 1 << bit;
            std::fs::write(&path, bytes).unwrap();
            lab.run(&["--check"]).is(2, name);
        }
        let mut sorted: serde_json::Value = serde_json::from_str(&whole).unwrap();
        sorted.sort_all_objects();
        std::fs::write(&path, format!("\u{feff}{sorted:#}").replace('\n', "\r\n")).unwrap();
        lab.run(&["--check"]).is(0, "pinned to run 2");
    }
}

#[test]
fn a_history_that_becomes_unreadable_is_never_left_out_unsaid() {
    let lab = with_stored_history(&["night-1"]);
    lab.night("night-1").is(0, "run 3");
    // It is in the trend alone, as the pin is before it.
    let board = BOARD.replace("prepare = '", "prepare = 'echo >history/rig/loop/000003.json; ");
    lab.set(&format!("{board}[workload.loop]\nduration = '5min'"));
    lab.night("night-1").is(2, "000003.json");

    std::fs::remove_dir_all(lab.file("history/rig/loop")).unwrap();
    std::os::unix::fs::symlink("unmounted", lab.file("history/rig/loop")).unwrap();
    lab.run(&["--check"]).is(2, "is a link that leads nowhere");
}
