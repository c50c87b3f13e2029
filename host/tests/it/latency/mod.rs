//! `dovetrace latency`: against the answer keys of real recordings, and on traces written to order
//! for what those do not hold.

mod applications;
mod cases;
mod chains;
mod cobalt;
mod evl;
mod excerpts;
mod generated;
mod keys;
mod linux;
mod namesakes;
mod phases;
mod pipeline;
mod planted;
mod programs;
mod script;
mod stretch;
mod text;
mod tools;
mod windows;

use std::path::Path;

use serde_json::Value;

use crate::program::{data, json};

/// A result in which each list has all that there is. Its segments and parts must add up.
fn analyse(file: &Path, flags: &[&str]) -> Value {
    let result = json("latency", file, &[&["--worst", "100000"], flags].concat());
    for thread in list(&result["threads"]) {
        let sum = |shares: &Value| list(shares).iter().map(|it| number(&it["ns"])).sum::<i64>();
        for wakeup in list(&thread["worst"]) {
            assert_eq!(sum(&wakeup["segments"]), wakeup["latency_ns"], "{wakeup}");
            assert!(wakeup["late"] == true || wakeup["culprit"].is_null(), "{wakeup}");
        }
        for cycle in list(&thread["longest_cycles"]) {
            assert_eq!(sum(&cycle["parts"]), cycle["response_ns"], "{cycle}");
        }
    }
    result
}

/// The one thread of this name.
fn thread(result: &Value, name: &str) -> Value {
    let named: Vec<_> = list(&result["threads"]).iter().filter(|it| it["name"] == name).collect();
    assert_eq!(named.len(), 1, "threads named {name}");
    named[0].clone()
}

/// `servo` in one of the recordings.
fn servo(recording: &str) -> Value {
    thread(&analyse(&data(&format!("{recording}.dat")), &[]), "servo")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

/// Nanoseconds to the nearest microsecond.
fn micros(value: &Value) -> i64 {
    (number(value) + 500).div_euclid(1000)
}

/// A thread's late wake-ups, worst first, each as `µs cause culprit`.
fn late(thread: &Value) -> Vec<String> {
    let late = list(&thread["worst"]).iter().filter(|wakeup| wakeup["late"] == true);
    late.map(|wakeup| blame(&wakeup["latency_ns"], wakeup)).collect()
}

fn blame(ns: &Value, entry: &Value) -> String {
    let culprit = entry["culprit"].as_str().unwrap_or("-");
    format!("{} {} {culprit}", micros(ns), entry["cause"].as_str().unwrap())
}

/// What a result holds against each thread, with no times: a line for each kind of trouble, as
/// `thread: count kind cause culprit`.
fn troubles(result: &Value) -> Vec<String> {
    let mut counts = std::collections::BTreeMap::<_, u64>::new();
    for thread in list(&result["threads"]) {
        let mut count = |kind: &str, entry: &Value, keys: &[&str], count: u64| {
            let words = keys.iter().filter_map(|&key| match &entry[key] {
                Value::Bool(true) => Some(key),
                word => word.as_str(),
            });
            let what: Vec<_> = [kind].into_iter().chain(words).collect();
            *counts.entry((thread["name"].as_str().unwrap(), what.join(" "))).or_default() += count;
        };
        for cost in list(&thread["culprits"]) {
            count("late", cost, &["cause", "culprit"], cost["late"].as_u64().unwrap());
        }
        for (kind, entries) in [("overrun", "overruns"), ("miss", "deadline_misses")] {
            let keys = ["root_cause", "root_culprit", "inversion"];
            list(&thread[entries]).iter().for_each(|cycle| count(kind, cycle, &keys, 1));
        }
        list(&thread["stops"]).iter().for_each(|stop| count("stop", stop, &["kind", "culprit"], 1));
        list(&thread["mode_switches"]).iter().for_each(|it| count("switch", it, &["reason"], 1));
    }
    counts.into_iter().map(|((name, what), count)| format!("{name}: {count} {what}")).collect()
}
