//! Perfetto's trace processor reads what we count.

use tempfile::TempDir;

use super::export;
use super::processor::query;
use crate::codec::replay;
use crate::profile::with_name;
use crate::program::{data, json};

/// The slices of one of a group's tracks, with their arguments at hand.
fn slices(what: &str, group: &str, track: &str) -> String {
    format!(
        "select {what} from slice s join track t on s.track_id = t.id \
         join track p on t.parent_id = p.id where p.name glob '{group}' and t.name = '{track}'"
    )
}

fn servo(file: &str) -> serde_json::Value {
    let threads = json("latency", data(file), &[])["threads"].take();
    threads.as_array().unwrap().iter().find(|thread| thread["name"] == "servo").unwrap().clone()
}

#[test]
fn slices_match_the_report_and_the_latencies() {
    let (folder, servo) = (TempDir::new().unwrap(), servo("preempt.dat"));
    let cpu = &json("report", data("preempt.dat"), &["--cpu", "1"])["cpus"][0];
    let arrows = "select count(*) from flow join slice a on a.id = slice_out \
        join slice b on b.id = slice_in where a.name glob '* wakes servo' and a.ts <= b.ts";
    let [events, wakeups, worst, culprits, planner, pipeline, arrows, misshapen, threads] = query(
        &export(&data("preempt.dat"), "perfetto", &folder),
        [
            &slices("count(*)", "CPU 1", "events"),
            &slices("count(*)", "servo *", "wake-ups"),
            &slices("s.ts || ' ' || max(dur)", "servo *", "wake-ups"),
            &slices(
                "group_concat(extract_arg(s.arg_set_id, 'debug.culprit'))",
                "servo *",
                "wake-ups",
            ),
            &slices("sum(s.name = 'planner' and dur > 500000)", "CPU 1", "out-of-band"),
            &slices("sum(s.name glob 'Out-of-band LAPIC*')", "CPU 1", "interrupts"),
            arrows,
            "select count(*) from slice where dur < 0 or depth > 0",
            "select count(*) from track where name = 'wake-ups'",
        ],
    );
    let all = json("latency", data("preempt.dat"), &[])["threads"].take();
    let woken = all.as_array().unwrap().iter().filter(|thread| thread["wakeups"] != 0);
    assert_eq!(threads, woken.count().to_string());
    assert_eq!(events, cpu["total"].to_string());
    assert_eq!([wakeups, arrows], [servo["wakeups"].to_string(), servo["wakeups"].to_string()]);
    assert_eq!(worst, format!("{} {}", servo["worst"][0]["due_ns"], servo["latency_ns"]["max"]));
    assert_eq!(culprits, ["planner"; 5].join(","));
    assert_eq!([planner, misshapen], ["5", "0"]);
    assert_eq!(pipeline, cpu["events"]["local_timer_entry"].to_string());
}

#[test]
fn lock_waits_stays_in_band_and_losses_are_drawn() {
    let folder = TempDir::new().unwrap();
    let one =
        |file, sql: String| query(&export(&data(file), "perfetto", &folder), [&sql])[0].clone();
    let holders = "group_concat(extract_arg(s.arg_set_id, 'debug.holder'))";
    assert_eq!(one("mutex.dat", slices(holders, "servo *", "lock waits")), ["logger"; 5].join(","));
    let planted = "sum(extract_arg(s.arg_set_id, 'debug.phase') = 'running' and dur > 0)";
    assert_eq!(one("relax.dat", slices(planted, "servo *", "in-band")), "7");
    let lost = one("lost.dat", slices("extract_arg(s.arg_set_id, 'debug.lost')", "CPU 1", "lost"));
    assert!(lost.starts_with("12,234 events"), "{lost}");
}

#[test]
fn a_watch_shows_its_late_wakeups_with_the_cpus_around_them() {
    let folder = TempDir::new().unwrap();
    let capture = replay(&data("preempt.dat"), &["--watch"], &folder);
    let [late, planner, windows, unended] = query(
        &export(&capture, "perfetto", &folder),
        [
            &slices("sum(s.name = 'late wake-up')", "servo *", "wake-ups"),
            &slices("sum(s.name = 'planner' and dur > 500000)", "CPU 1", "out-of-band"),
            &slices("count(*) >= 5", "board", "windows"),
            "select count(*) from slice where dur < 0",
        ],
    );
    assert_eq!([late, planner, windows, unended], ["5", "5", "1", "0"]);
}

#[test]
fn hostile_names_stay_text() {
    let folder = TempDir::new().unwrap();
    let trace = export(&with_name("\x1b<a>'\n", &folder), "perfetto", &folder);
    let [names] = query(&trace, [&slices("group_concat(distinct s.name)", "CPU 1", "linux")]);
    assert!(names.split(',').any(|name| name == "\\u{1b}<a>'\\n"), "{names}");
}

#[test]
fn each_input_of_a_chain_is_a_slice_with_its_stages_inside() {
    let (folder, chain) = (TempDir::new().unwrap(), "sensor → controller → actuator");
    let slowest = "s.name || ' ' || (max(dur * depth) / 1000) || ' ' || extract_arg(s.arg_set_id, 'debug.cause')";
    let found = query(
        &export(&data("apps/pipeline-1cpu.dat"), "perfetto", &folder),
        [
            &slices(
                "sum(depth = 0) || ' ' || sum(depth = 1) || ' ' || max(depth)",
                chain,
                "end to end",
            ),
            &slices(slowest, chain, "end to end"),
            "select count(*) from track where name = 'end to end'",
        ],
    );
    assert_eq!(found, ["299 897 1", "controller 473 own-code", "1"]);
}

#[test]
fn each_phase_is_a_slice_and_the_slow_ones_stand_apart() {
    let folder = TempDir::new().unwrap();
    let [phases, slow, misshapen] = query(
        &export(&data("apps/marks.dat"), "perfetto", &folder),
        [
            &slices("count(*) || ' ' || sum(s.name = '2')", "motion *", "phases"),
            &slices("sum(s.name = '2' and dur > 450000)", "motion *", "slow phases"),
            "select count(*) from slice where dur < 0 or depth > 0",
        ],
    );
    assert_eq!([phases, slow, misshapen], ["1200 300", "5", "0"]);
}
