//! The I-pipe tracer's lines, from `/proc/ipipe/trace/frozen` and `max`.

use std::sync::LazyLock;

use regex::Regex;

use super::body::Body;
use super::heading::{Heading, Style, UNKNOWN_PID};

/// The stamp given to time 0, which is the freeze or the start of the path. Earlier times are negative.
const ORIGIN_US: i64 = 1_000_000_000;

static POINT: LazyLock<Regex> = LazyLock::new(|| {
    let point = concat!(
        r"^(?<marks>[:<]? *\|?[ #+*]*)(func|begin|end|freeze|event|\(0x\w\w\)|\[ *-?[0-9]+\])\s+",
        r"(.*?\s+)??(?<time>-?[0-9]+)[+!]?(?<delay>\s+[0-9]+\.[0-9]{3}N?)?(\s+[A-Za-z_<]|\s*$)",
    );
    Regex::new(point).expect("a valid pattern")
});

/// Only the header names the CPU, and no line the current task.
pub fn heading(line: &str) -> Option<Heading> {
    // Stack frames start with `=>` and can be most of a text, so they skip the regular expression.
    let found =
        POINT.captures(Some(line).filter(|it| !it.starts_with('=') && POINT.is_match(it))?)?;
    let is_prose =
        found["marks"].is_empty() && found.name("delay").is_none() && !line.contains("  ");
    let at_us = found["time"].parse::<i64>().ok().filter(|_| !is_prose)?.checked_add(ORIGIN_US)?;
    Some(Heading {
        style: Style::Ipipe,
        task: 0..0,
        flags: 0..0,
        end: 0,
        pid: UNKNOWN_PID,
        process: None,
        cpu: Some(0),
        at_ns: u64::try_from(at_us).ok()?.checked_mul(1000)?,
        is_count: false,
    })
}

/// A whole line ends with the caller, in parentheses.
pub fn body(text: &str) -> Option<Body<'_>> {
    text.ends_with(')').then(|| Body::new("ipipe_point", text))
}

/// Whether a line is of the legend over the trace points.
pub fn is_legend(line: &str) -> bool {
    let starts = ["I-pipe ", "Calibrated minimum", "Freeze: ", "Begin: ", "+-----", "|+-", "||"];
    starts.iter().any(|start| line.starts_with(start)) || line.ends_with("Function (Parent)")
}
