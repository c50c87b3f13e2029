//! Excerpts in the shapes that people paste: cut at both ends, filtered, with lines left out.

use serde_json::{Value, json};

use super::{analyse, late, list, micros, thread};
use crate::import::text::word_wrapped;
use crate::program::{data, dovetrace, succeed};

pub fn of_text(text: &str, flags: &[&str]) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    analyse(file.path(), flags)
}

fn text_of(name: &str) -> String {
    std::fs::read_to_string(data(&format!("excerpts/{name}.txt"))).unwrap()
}

fn excerpt(name: &str) -> Value {
    in_every_form(&text_of(name))
}

/// Its result, which must be the same when it is quoted, wrapped or saved with other line ends.
pub fn in_every_form(text: &str) -> Value {
    let result = of_text(text, &[]);
    let forms: [&dyn Fn(&str) -> String; 5] = [
        &|line| format!("{line}\r\n"),
        &|line| format!("{line}\r"),
        &|line| format!("> > {line}\n"),
        &|line| word_wrapped(line, 72, "") + "\n",
        &|line| format!("> {}\r\n", word_wrapped(line, 76, "> ")),
    ];
    for form in forms {
        let pasted: String = text.lines().map(form).collect();
        assert_eq!(of_text(&pasted, &[]), result, "{pasted}");
    }
    result
}

#[track_caller]
pub fn assert_says(result: &Value, status: &str, words: &[&str]) {
    let (verdict, text) = (&result["verdict"], result["verdict"]["text"].as_str().unwrap());
    assert!(verdict["status"] == status && words.iter().all(|it| text.contains(it)), "{verdict}");
}

/// Each silence as `µs cpus task`.
fn silences(result: &Value) -> Vec<String> {
    let task = |it: &Value| it["task"].as_str().unwrap().to_owned();
    let silence = |it: &Value| format!("{} {} {}", micros(&it["ns"]), it["cpus"], task(it));
    list(&result["silences"]).iter().map(silence).collect()
}

#[test]
fn a_wakeup_without_a_date_is_a_lower_bound_and_never_on_time() {
    let unmarked = text_of("false-on-time").replace("hit latency threshold", "");
    let result = of_text(&unmarked, &[]);
    let wakeup = &thread(&result, "cyclictest")["worst"][0];
    assert_eq!((&wakeup["at_least"], &wakeup["latency_ns"]), (&json!(true), &json!(3500)));
    assert!(wakeup["verdict"].as_str().unwrap().contains("at least 3.5 µs"), "{wakeup}");
    assert_says(&result, "unknown", &["silent for 180.0 µs in kworker/1:2", "lower bound"]);
    assert_eq!(silences(&excerpt("false-on-time")), ["180 [1] kworker/1:2"]);
}

#[test]
fn a_wakeup_that_is_cut_is_as_late_as_the_lines_show() {
    let result = excerpt("omission-drops-cycle");
    assert_eq!(late(&thread(&result, "cyclictest")), ["81 unknown -"]);
    assert_says(&result, "trouble", &["by at least 81.0 µs"]);
    // The same lines could hide a whole cycle, and the start of the timer for the next.
    let next_cycle = text_of("omission-drops-cycle").replace("260.001", "260.002");
    assert_says(&of_text(&next_cycle.replace("now=260001", "now=260002"), &[]), "unknown", &[]);

    let result = excerpt("ends-before-switch");
    let interrupt = &result["late_interrupts"][0];
    assert_eq!((micros(&interrupt["late_ns"]), &interrupt["task"]), (120, &json!("packer")));
    let probe = thread(&result, "probe-2230");
    assert_eq!(late(&probe), ["119 irq-late packer"]);
    assert_eq!(probe["worst"][0]["at_least"], true);
}

#[test]
fn a_thread_that_is_already_running_is_followed() {
    let result = excerpt("starts-mid-cycle");
    let ctl = thread(&result, "ctl");
    assert_eq!(micros(&ctl["time"]["out_of_band_ns"]), 522);
    assert_eq!(micros(&result["cpus"][0]["out_of_band_ns"]), 522);
    let cycle = &ctl["longest_cycles"][0];
    assert_eq!((&cycle["at_least"], micros(&cycle["parts"][0]["ns"])), (&json!(true), 518));
    assert_says(&result, "unknown", &["A cycle of ctl took at least 520.0 µs", "its own code"]);
    let missed = of_text(&text_of("starts-mid-cycle"), &["--deadline", "400us"]);
    assert_says(&missed, "trouble", &["ctl: 1 deadline miss (own-code)"]);
}

#[test]
fn silences_come_with_the_task_the_flags_and_both_lines() {
    let result = excerpt("silence-not-reported");
    assert_eq!(silences(&result), ["9091 [0,1] loop-b"]);
    assert_says(&result, "unknown", &["silent for 9,091.0 µs"]);

    let result = excerpt("evl-not-named");
    assert_eq!(silences(&result), ["210 [1] idle"]);
    assert_says(&result, "unknown", &["EVL", "210.0 µs", "interrupts masked"]);
    let text = succeed(dovetrace().arg("latency").arg(data("excerpts/evl-not-named.txt")));
    assert!(
        text.contains("*.~1. 77.700000: write_msr: 6e0") && !text.contains("hrtimer"),
        "{text}"
    );
}

#[test]
fn a_linux_wakeup_runs_to_the_exit_from_its_system_call() {
    let result = excerpt("after-switch");
    assert_eq!(silences(&result), ["95 [2] churn"]);
    assert_eq!(late(&thread(&result, "cyclictest")), ["96 unknown -"]);
    assert!(result["reported"][0]["culprit"].is_null(), "{}", result["reported"]);
    let whole = thread(&excerpt("after-switch-full"), "cyclictest");
    assert_eq!(
        (late(&whole), &whole["worst"][0]["at_least"]),
        (vec!["104 unknown -".into()], &json!(false))
    );
}

#[test]
fn switches_alone_tell_who_ran_and_who_preempted_whom() {
    let result = excerpt("switch-only");
    let by_fast = json!([
        {"cause": "preempted", "culprit": "fast", "count": 2, "total_ns": 6_000_000, "max_ns": 3_000_000}
    ]);
    assert_eq!(thread(&result, "slow")["preemptions"], by_fast);
    assert_says(&result, "unknown", &["fast preempted slow 2 times, for up to 3,000.0 µs"]);
    let ordinary =
        text_of("switch-only").replace("prio=89", "prio=120").replace("prio=9", "prio=120");
    for result in [result, of_text(&ordinary, &[])] {
        let expected = json!([
            {"name": "slow", "pid": 61, "ns": 7_000_000, "preemptions": by_fast},
            {"name": "fast", "pid": 60, "ns": 6_000_000, "preemptions": []},
        ]);
        assert_eq!((&result["ran"], silences(&result).len()), (&expected, 0));
    }
}

#[test]
fn each_cause_is_the_right_one() {
    let mixer = thread(&excerpt("idle-exit-blames-waker"), "mixer");
    assert_eq!(late(&mixer), ["455 idle-exit idle"]);
    let segment = &mixer["worst"][0]["segments"][0];
    assert_eq!((micros(&segment["ns"]), &segment["detail"]), (440, &json!("state 3")));

    assert_eq!(late(&thread(&excerpt("irq-time-blames-task"), "axis")), ["190 irq-handler -"]);
    let handler = thread(&excerpt("threaded-irq-due"), "irq/45-fieldbus");
    assert_eq!(late(&handler), ["95 irq-handler fieldbus"]);
    let wait = &thread(&excerpt("pi-wait-missed"), "irq/45-fieldbus")["lock_waits"][0];
    assert_eq!((micros(&wait["wait_ns"]), &wait["holder"]), (314, &json!("bookkeeper")));
}

#[test]
fn a_filtered_trace_invents_no_latency_however_long_it_is() {
    let short = text_of("filtered-invents-latency");
    let filler = "render-601 [000] ..... 55.000000: sched_stat_runtime: comm=render pid=601\n";
    for result in
        [excerpt("filtered-invents-latency"), of_text(&(short + &filler.repeat(5000)), &[])]
    {
        let flusher = thread(&result, "flusher");
        assert_eq!((&flusher["wakeups"], &flusher["totals"]["unmeasured"]), (&json!(0), &json!(4)));
        assert_says(&result, "unknown", &["filtered"]);
    }
}

#[test]
fn in_a_guest_the_hypervisor_is_the_first_suspect() {
    let result = excerpt("guest-blames-idle");
    let task = thread(&result, "loop");
    assert_eq!(late(&task), ["158 irq-late idle"]);
    assert!(task["worst"][0]["verdict"].as_str().unwrap().contains("hypervisor is the first"));
    assert_says(&result, "trouble", &["guest", "virtio0-requests", "hypervisor before any task"]);
    let on_hardware =
        of_text(&text_of("guest-blames-idle").replace("virtio0-requests", "nvme0q1"), &[]);
    assert!(!on_hardware.to_string().contains("hypervisor"), "{on_hardware}");
}

#[test]
fn the_default_view_says_that_a_task_which_it_hides_was_late() {
    let words = "player was 4,000.0 µs late. `--thread '*'`";
    assert_says(&excerpt("default-hides-trouble"), "unknown", &["An ordinary task", words]);
    let short = text_of("default-hides-trouble");
    assert_eq!(
        late(&thread(&of_text(&short, &["--thread", "*"]), "player")),
        ["4000 preempted indexer"]
    );
    let filler = "player-710 [000] ..... 45.000000: sched_stat_runtime: comm=player pid=710\n";
    assert!(of_text(&(short + &filler.repeat(5000)), &[])["notes"].to_string().contains(words));
}

#[test]
fn an_ipi_is_named_with_the_cpus_that_had_nothing_to_do() {
    let text = "\
        ctl-70 [000] d..2. 5.000000: ipi_raise: target_mask=00000000,0000000e (Rescheduling interrupts)
        <idle>-0 [001] d.h1. 5.000003: ipi_entry: (Rescheduling interrupts)
        <idle>-0 [002] d.h1. 5.000003: ipi_entry: (Rescheduling interrupts)
        <idle>-0 [003] d.h1. 5.000004: ipi_entry: (Rescheduling interrupts)
        <idle>-0 [001] d.h1. 5.000005: ipi_exit: (Rescheduling interrupts)
        <idle>-0 [002] d.h1. 5.000005: ipi_exit: (Rescheduling interrupts)
        <idle>-0 [003] d.h1. 5.000006: ipi_exit: (Rescheduling interrupts)
        <idle>-0 [001] d..2. 5.000008: sched_switch: swapper/1:0 [120] R ==> io:71 [9]
        ctl-70 [000] d..2. 5.000050: sched_switch: ctl:70 [9] S ==> swapper/0:0 [120]\n";
    let words = "An IPI (Rescheduling interrupts) from ctl on CPU 0 at 5.000000 went to CPUs 2, 3, \
                 which had nothing to do.";
    assert_says(&of_text(text, &[]), "unknown", &[words]);
}

#[test]
fn a_mode_switch_counts_once_although_an_excerpt_is_read_twice() {
    let servo = thread(&analyse(&data("cases/watchdog.txt.zst"), &[]), "servo");
    assert_eq!([&servo["totals"]["mode_switches"], &servo["call_sites"][0]["count"]], [1, 1]);
}
