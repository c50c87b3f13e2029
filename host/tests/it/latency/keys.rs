//! Latencies against what each thread measured with its own clock.

use std::path::Path;

use serde_json::Value;

use super::{analyse, late, list, number, thread};
use crate::link::rig::Rig;
use crate::program::{data, dovetrace, succeed};

/// Each recording that has a key, with its thread and that thread's wake-ups.
const RECORDINGS: [(&str, &str, i64); 12] = [
    ("preempt", "servo", 501),
    ("armv7-preempt", "servo", 501),
    ("irqoff", "servo", 501),
    ("irqoff-stacks", "servo", 201),
    ("handler", "servo", 501),
    ("nklock", "servo", 501),
    ("mutex", "servo", 501),
    ("relax", "servo", 501),
    ("relax-syscalls", "servo", 221),
    ("overrun", "servo", 490),
    ("lost", "servo", 74),
    ("arm64-bus", "motion", 4001),
];

/// How far each wake-up that the key has is from it, the worst wake-up first.
pub fn errors_ns(recording: &str, thread: &Value, clock_offset_ns: i64) -> Vec<i64> {
    let key = std::fs::read_to_string(data(&format!("{recording}.csv"))).unwrap();
    let row = |line: &str| {
        let cells: Vec<i64> = line.split(',').skip(3).take(2).flat_map(str::parse).collect();
        (cells[0] + clock_offset_ns, cells[1] - cells[0])
    };
    let rows: Vec<_> = key.lines().skip(1).map(row).collect();
    let error = |wakeup: &Value| {
        let due_ns = number(&wakeup["due_ns"]);
        let row = rows.get(rows.partition_point(|&(at_ns, _)| at_ns < due_ns - 20_000))?;
        (row.0 < due_ns + 20_000).then(|| (row.1 - number(&wakeup["latency_ns"])).abs())
    };
    list(&thread["worst"]).iter().filter_map(error).collect()
}

pub fn assert_close(recording: &str, errors_ns: &[i64], at_least: usize, margin_ns: i64) {
    let outside = errors_ns.iter().filter(|&&error_ns| error_ns > margin_ns).count();
    assert!(errors_ns.len() >= at_least, "{recording}: only {} are in the key", errors_ns.len());
    assert!(outside * 100 <= errors_ns.len().max(100), "{recording}: {outside} are off");
}

#[test]
fn latencies_are_within_a_microsecond_of_each_key() {
    for (recording, name, wakeups) in RECORDINGS {
        let thread = thread(&analyse(&data(&format!("{recording}.dat")), &[]), name);
        assert_eq!(thread["wakeups"], wakeups, "{recording}");
        let errors_ns = errors_ns(recording, &thread, 0);
        assert_close(recording, &errors_ns, (wakeups as usize - 1).min(2000), 1000);
        assert!(errors_ns[..5].iter().all(|&ns| ns <= 1100), "{recording}: {:?}", &errors_ns[..5]);
    }
}

#[test]
fn inferred_due_instants_are_marked_and_within_six_microseconds() {
    for (recording, wakeups, offset_ns) in
        [("attached", 328, 0), ("preempt-local-clock", 301, -117_684_000)]
    {
        let servo = super::servo(recording);
        assert_eq!([&servo["wakeups"], &servo["totals"]["estimated"]], [wakeups, wakeups]);
        assert!(list(&servo["worst"]).iter().all(|wakeup| wakeup["estimated"] == true));
        assert_close(recording, &errors_ns(recording, &servo, offset_ns), 300, 6000);
    }
}

pub fn replay(rig: &Rig, events: &str) -> Value {
    let source = format!("exec:{}", rig.agent_script());
    succeed(dovetrace().args(["record", &source, "--events", events, "-o"]).arg(rig.capture()));
    let result = analyse(&rig.capture(), &[]);
    std::fs::remove_file(rig.capture()).unwrap();
    result
}

/// All that must not depend on the event set.
fn outline(thread: &Value) -> String {
    let planted = late(thread).into_iter().filter(|blame| !blame.contains("unknown"));
    let causes: Vec<_> = planted.map(|blame| blame.split_once(' ').unwrap().1.to_owned()).collect();
    let field = |entries: &str, name: &str| {
        let mut all: Vec<_> =
            list(&thread[entries]).iter().map(|it| it[name].to_string()).collect();
        all.sort();
        all
    };
    let (holders, reasons) = (field("lock_waits", "holder"), field("mode_switches", "reason"));
    let overruns = field("overruns", "cause");
    format!("{} {causes:?} {holders:?} {reasons:?} {overruns:?}", thread["wakeups"])
}

#[test]
fn the_default_set_finds_what_all_events_do_within_three_and_a_half_microseconds() {
    for (recording, name, wakeups) in RECORDINGS {
        let whole = thread(&analyse(&data(&format!("{recording}.dat")), &[]), name);
        let few = thread(&replay(&Rig::new(&format!("{recording}.dat")), "default"), name);
        assert_eq!(outline(&few), outline(&whole), "{recording}");
        let errors_ns = errors_ns(recording, &few, 0);
        assert_close(recording, &errors_ns, (wakeups as usize - 1).min(2000), 3500);
    }
}

#[test]
fn without_interrupt_events_a_late_interrupt_is_unknown_and_they_are_asked_for() {
    let usual_advice = "cobalt*,sched*,signal*";
    let result = replay(&Rig::new("irqoff.dat"), usual_advice);
    assert!(late(&thread(&result, "servo")).iter().all(|blame| blame.ends_with("unknown -")));
    assert_eq!(result["record_next"][0], "irq:irq_pipeline_entry");

    let servo = thread(&replay(&Rig::new("handler.dat"), usual_advice), "servo");
    assert_eq!(late(&servo), late(&super::servo("handler")));
}

#[test]
fn without_timer_events_the_result_says_what_it_cannot_see() {
    let result = replay(&Rig::new("overrun.dat"), "cobalt_switch_context,cobalt_thread_resume");
    assert!(result["notes"].to_string().contains("a late timer interrupt does not show"));
    assert!(result["record_next"].to_string().contains("cobalt_timer_expire"));
}

#[test]
fn each_peak_of_xenomais_latency_tool_agrees_within_three_microseconds() {
    let file = data("armv7-latency.dat");
    let sampling = thread(&analyse(&file, &[]), "sampling-122");
    let peaks = peaks(&file);
    assert_eq!(peaks.len(), 3);
    for (at_ns, peak_ns) in peaks {
        let before = list(&sampling["worst"]).iter().filter(|it| number(&it["due_ns"]) < at_ns);
        let ours = before.max_by_key(|it| number(&it["due_ns"])).unwrap();
        assert!((number(&ours["latency_ns"]) - peak_ns).abs() < 3000, "{peak_ns}: {ours}");
    }
}

fn peaks(file: &Path) -> Vec<(i64, i64)> {
    let flags = ["--event", "cobalt_latpeak", "--format", "json"];
    let lines = succeed(dovetrace().arg("print").arg(file).args(flags));
    let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.map(|it| (number(&it["at_ns"]), number(&it["fields"]["latmax_ns"]))).collect()
}
