//! `dovetrace latency`: against the answer keys of real recordings, and on traces written to order
//! for what those do not hold.

mod cobalt;
mod keys;
mod linux;
mod planted;
mod programs;
mod script;
mod text;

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
