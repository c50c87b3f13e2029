//! Watch mode, where the agent measures and the host only reads its sums, findings and windows.

pub mod stops;
mod sums;
mod windows;

use std::path::Path;

use serde_json::Value;

use crate::program::json;

const SECOND: u64 = 1_000_000_000;
const MILLISECOND: u64 = 1_000_000;

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

/// What `latency` says of each thread, in the order of their pids and counts.
fn threads(file: &Path, flags: &[&str]) -> Vec<Value> {
    let mut threads = list(&json("latency", file, flags)["threads"]).to_vec();
    threads.sort_by_key(|thread| (number(&thread["pid"]), number(&thread["wakeups"])));
    threads
}
