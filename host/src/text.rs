//! Numbers, times and untrusted names as people read them.

use std::borrow::{Borrow, Cow};

use crate::stream::Loss;

/// `text` with every character that a terminal would act on, or that XML forbids, as an escape.
pub fn inert(text: &str) -> Cow<'_, str> {
    let acts = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// A count with commas between its thousands.
pub fn grouped(count: u64) -> String {
    match count / 1000 {
        0 => count.to_string(),
        high => format!("{},{:03}", grouped(high), count % 1000),
    }
}

/// The first few of `names`, and how many more there are.
pub fn some_of(names: &[impl Borrow<str>]) -> String {
    match names.split_at_checked(6) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// A count and its noun: `1 cycle`, `1,200 cycles`, `2 mode switches`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(count))
}

/// Nanoseconds as microseconds with one decimal, without the unit.
pub fn micros(ns: i64) -> String {
    let tenths = ns.unsigned_abs().saturating_add(50) / 100;
    let sign = if ns < 0 && tenths > 0 { "-" } else { "" };
    format!("{sign}{}.{}", grouped(tenths / 10), tenths % 10)
}

/// A length of time in the unit that suits it.
pub fn duration(ns: u64) -> String {
    match ns {
        ..10_000_000 => format!("{} µs", micros(ns as i64)),
        10_000_000..1_000_000_000 => format!("{:.1} ms", ns as f64 / 1e6),
        1_000_000_000..600_000_000_000 => format!("{:.3} s", ns as f64 / 1e9),
        _ => humantime::format_duration(std::time::Duration::from_secs(ns / 1_000_000_000))
            .to_string(),
    }
}

/// The same for a time that can be negative.
pub fn signed_duration(ns: i64) -> String {
    u64::try_from(ns).map_or_else(|_| format!("{} µs", micros(ns)), duration)
}

/// An instant on the trace's clock in seconds, as the kernel prints it.
pub fn instant(ns: u64) -> String {
    let micros = ns.saturating_add(500) / 1000;
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}

/// Nanoseconds since 1970 as a date and time in UTC. A clock from before then has none.
pub fn wall_clock(ns: i64) -> Option<String> {
    let since = std::time::Duration::from_nanos(ns.try_into().ok()?);
    Some(humantime::format_rfc3339_millis(std::time::UNIX_EPOCH + since).to_string())
}

/// `part` as a percentage of `whole`, with one decimal and the sign.
pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.1}%", if whole == 0.0 { 0.0 } else { 100.0 * part / whole })
}

/// What was lost and where, as it follows "lost: ".
pub fn loss(loss: Loss) -> String {
    let [kernel, agent, link] = [loss.kernel, loss.agent, loss.link].map(grouped);
    let places = format!("{kernel} in the kernel, {agent} in the agent, {link} on the link");
    match loss.total() {
        Some(0) => "none".into(),
        Some(total) => format!("{} ({places})", counted(total, "event")),
        None if loss == Loss::UNCOUNTED => "an unknown number".into(),
        None => format!("an unknown number, at least {places}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!(grouped(1_004_050), "1,004,050");
        assert_eq!([micros(2_611_049), micros(-1_050), micros(-20)], ["2,611.0", "-1.1", "0.0"]);
        assert_eq!([duration(1_200_000_000), instant(8_591_999_764)], ["1.200 s", "8.592000"]);
        assert_eq!(counted(2, "mode switch"), "2 mode switches");
    }
}
