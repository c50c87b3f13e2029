//! function_graph's lines, in which each option adds a column before the call.

use std::sync::LazyLock;

use regex::Regex;

use super::body::Body;
use super::heading::{Heading, Style, UNKNOWN_PID};
use super::values::scaled;

static COLUMNS: LazyLock<Regex> = LazyLock::new(|| {
    let columns = concat!(
        r"^((?<stamp>[0-9]+\.[0-9]{6}) +\| +)?((?<since>[0-9]+) us \| +)?((?<cpu>[0-9]+)\) +)?",
        r"((?<task>[^|]{1,16})-(?<pid>[0-9]+) +\| *)?",
        r"((?<flags>[dDbX*#.][NnpBbLl.][0-9A-Za-z.~#]{2,6}) +(\| *)?)?",
        r"(?<rest>(?<duration>([+!#*@$] *)?[0-9.]+ us *)?(?<bar>\|)?.*)",
    );
    Regex::new(columns).expect("a valid pattern")
});

/// The heading ends before the column of durations, so the rest has the form in which trace-cmd
/// prints a call.
pub fn heading(line: &str) -> Option<Heading> {
    memchr::memchr(b'|', line.as_bytes())?;
    let found = COLUMNS.captures(line).filter(|_| !is_decoration(line))?;
    let (text, range) =
        (|name| Some(found.name(name)?.as_str()), |name| Some(found.name(name)?.range()));
    let has_bar = text("bar").is_some();
    // A line that was wrapped can end before its call.
    let is_graph = match text("cpu").is_some() {
        true => has_bar || text("pid").is_some() || text("stamp").is_some(),
        false => (has_bar && text("duration").is_some()) || body(text("rest")?, true).is_some(),
    };
    let since_ns = text("since").and_then(|micros| micros.parse::<u64>().ok()?.checked_mul(1000));
    let at_ns = text("stamp").and_then(|stamp| scaled(stamp, 9)).or(since_ns);
    is_graph.then_some(Heading {
        style: Style::Graph { has_stamp: at_ns.is_some() },
        task: range("task").unwrap_or_default(),
        flags: range("flags").unwrap_or_default(),
        end: range("rest")?.start,
        pid: text("pid").map_or(Some(UNKNOWN_PID), |pid| pid.parse().ok())?,
        process: None,
        cpu: Some(text("cpu").unwrap_or("0").parse().ok()?),
        at_ns: at_ns.unwrap_or(0),
        is_count: false,
    })
}

/// A call, a return, or another event in a comment. Without a stamp that event is kept as text, so
/// that nothing is measured by it.
pub fn body(text: &str, has_stamp: bool) -> Option<Body<'_>> {
    let column = text.split_once('|').filter(|(duration, _)| !duration.contains(['(', '/']));
    let call = column.map_or(text, |(_, call)| call).trim_start();
    if let Some(comment) = call.strip_prefix("/*") {
        let event = comment.strip_suffix("*/")?;
        let event = has_stamp.then(|| Body::parse(event, Style::Plain)).flatten();
        return event
            .filter(|it| it.name != "function")
            .or(Some(Body::new("funcgraph_comment", call)));
    }
    if call.contains("/*") != call.ends_with("*/") {
        return None;
    }
    let is_call = call.contains(") {") || call.contains(");");
    let name = if call.starts_with('}') { "funcgraph_exit" } else { "funcgraph_entry" };
    (is_call || call.starts_with('}')).then(|| Body::new(name, text))
}

/// The arrows around an interrupt, and the rules around a change of task.
pub fn is_decoration(line: &str) -> bool {
    line.contains("==========>")
        || line.contains("<==========")
        || (line.len() >= 20 && line.trim_end().bytes().all(|byte| byte == b'-'))
}

/// The CPU, and the pid and name of its next task, in `1)  sshd-17  =>  <idle>-0`.
pub fn change_of_task(line: &str) -> Option<(u32, i32, &str)> {
    let (before, next) = line.split_once(" => ")?;
    let (name, pid) = next.trim().rsplit_once('-')?;
    Some((before.split_once(") ")?.0.parse().ok()?, pid.parse().ok()?, name))
}
