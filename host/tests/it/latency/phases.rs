//! Marks divide cycles into phases, and a long cycle names its slow one.

use serde_json::{Value, json};

use super::applications::three_ways;
use super::script::{SERVO, Script, date};
use super::{list, micros, thread};
use crate::program::{data, dovetrace, succeed};

/// Each phase as `name count mean-µs`.
fn phases(thread: &Value) -> Vec<String> {
    let line = |it: &Value| {
        format!("{} {} {}", it["name"].as_str().unwrap(), it["count"], micros(&it["ns"]["mean"]))
    };
    list(&thread["phases"]).iter().map(line).collect()
}

fn slow_phases(cycles: &Value) -> Value {
    list(cycles).iter().map(|cycle| cycle["phase"].clone()).collect()
}

/// A cycle: how late its wake-up is, and each mark's event with the time that follows it.
type Cycle = (i64, Vec<(String, i64)>);

/// A loop of 1 ms on Cobalt.
fn run(count: i64, cycle: impl Fn(i64) -> Cycle) -> Script {
    let mut script = Script::on_mono_clock();
    script.start_timer(0, date(1000), 1000, "abs").wait(1);
    for number in 0..count {
        let (late_us, marks) = cycle(number);
        let mut us = 1000 * (number + 1) + late_us + 10;
        script.wake(us - 10);
        for (event, length_us) in marks {
            script.events(us, 1, SERVO, &[&event]).with_flags(1, "*....");
            us += length_us;
        }
        script.wait(us);
    }
    script
}

fn written(marks: &[(&str, i64)]) -> Vec<(String, i64)> {
    marks.iter().map(|&(text, us)| (format!("tracing_mark_write: {text}"), us)).collect()
}

#[test]
fn the_phase_after_mark_2_is_named_in_a_file_a_stream_and_a_watch() {
    for result in three_ways("apps/marks", &["--deadline", "300us"]) {
        let motion = thread(&result, "motion");
        // The last ends at the system call's entry only where that is recorded.
        let mut phases = phases(&motion);
        assert!(phases.pop().unwrap().starts_with("4 300 "));
        assert_eq!(phases, ["1 300 22", "2 300 60", "write-outputs 300 22"]);
        assert_eq!(slow_phases(&motion["deadline_misses"]), json!(["2", "2", "2", "2", "2"]));
        assert_eq!(micros(&motion["phases"][1]["ns"]["max"]), 453);
    }
    let top = succeed(dovetrace().args(["top", "--deadline", "300us"]).arg(data("apps/marks.dat")));
    assert!(top.contains("own-code in phase 2") && top.contains("  write-outputs "), "{top}");
}

#[test]
fn each_way_to_mark_is_read_from_text() {
    for (first, second, names) in [
        ("cobalt_trace_longval: id=0x0, v=7", "cobalt_trace_longval: id=0x10, v=7", ["0", "16"]),
        ("CoBaLt_ftrace_puts: read 7", "print: CoBaLt_ftrace_puts: write", ["read 7", "write"]),
        ("evl_trace: read", "evl_trace: write", ["read", "write"]),
        ("dovetrace_mark: kind=M name=a b", "dovetrace_mark: kind=B name=c", ["a b", "c"]),
    ] {
        let servo = run(9, |_| (0, vec![(first.into(), 20), (second.into(), 30)])).servo();
        assert_eq!(phases(&servo), [format!("{} 9 20", names[0]), format!("{} 9 30", names[1])]);
    }
}

#[test]
fn the_slow_phase_has_the_most_excess_and_a_late_wakeup_has_none() {
    let script = run(40, |number| {
        let solver_us = if number == 0 { 230 } else { 30 };
        let mut marks = vec![("B|100|control", 400), ("B|100|solver", solver_us), ("E", 10)];
        marks.extend([("E|100", 5), ("axis", 20), ("axis", 20)]);
        match number {
            10 => marks.push(("log", 190)),
            20 => marks.extend([("axis", 20); 9]),
            _ => {}
        }
        (if number == 30 { 170 } else { 0 }, written(&marks))
    });
    let servo = thread(&script.analyse(&["--deadline", "600us"]), "servo");
    assert_eq!(phases(&servo), ["control 40 410", "solver 40 35", "axis 89 20", "log 1 190"]);
    assert_eq!(slow_phases(&servo["deadline_misses"]), json!(["solver", "log", "axis", null]));
}

#[test]
fn a_freeze_or_a_handlers_mark_opens_no_phase() {
    let mut script = run(9, |number| {
        let freeze = (number == 4).then(|| ("cobalt_trace_longval: id=0x0, v=7".into(), 100));
        (0, freeze.into_iter().chain(written(&[("work", 50)])).collect())
    });
    script.events(2030, 1, SERVO, &["cobalt_trace_longval: id=0x9, v=0"]).with_flags(1, "*.h1.");
    assert_eq!(phases(&script.servo()), ["work 9 50"]);
}

#[test]
fn lost_marks_are_told_and_lengthen_no_phase() {
    let script = run(9, |number| {
        let second = if number == 4 { "kind=L name=" } else { "kind=M name=write" };
        let marks = [("kind=M name=read", 20), (second, 30)];
        (0, marks.map(|(fields, us)| (format!("dovetrace_mark: {fields}"), us)).into())
    });
    let result = script.analyse(&[]);
    assert_eq!(phases(&thread(&result, "servo")), ["read 8 20", "write 8 30"]);
    assert!(result["notes"].to_string().contains("Marks of servo were lost 1 time"), "{result}");
}

#[test]
fn a_slower_phase_is_a_regression_though_the_cycle_is_as_long_as_before() {
    let file = |us| run(300, |_| (0, written(&[("read", us), ("write", 200 - us)]))).file();
    let (base, new) = (file(20), file(40));
    let compare = |new| dovetrace().arg("compare").arg(base.path()).arg(new).output().unwrap();
    assert_eq!(compare(base.path()).status.code(), Some(0));
    let output = compare(new.path());
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    assert!(text.contains("servo: phase \"read\" took") && !text.contains("\"write\""), "{text}");
}
