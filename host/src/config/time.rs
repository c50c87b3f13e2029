//! Times with a unit, in flags and in files.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// The longest time that can be set: more is surely a wrong unit.
const MAX_TIME: Duration = Duration::from_secs(366 * 24 * 3600);
const WANTED: &str = "write a time with its unit, such as \"50us\", \"1.5ms\" or \"8h\"";

/// Reads a time such as `50us`, `1.5ms` or `8h`.
pub fn parse_time(text: &str) -> Result<Duration, &'static str> {
    // Keyboards give either the micro sign or the Greek letter.
    match humantime::parse_duration(&text.replace('\u{3bc}', "u")) {
        Ok(time) if time <= MAX_TIME => Ok(time),
        Ok(_) => Err("that is over a year"),
        Err(_) => Err(WANTED),
    }
}

/// Reads a time within a cycle. One that is taken for minutes would let everything pass.
pub fn parse_brief(text: &str) -> Result<Duration, &'static str> {
    let time = Some(parse_time(text)?).filter(|time| time.as_secs() < 60);
    time.ok_or("that is a minute or more: milliseconds are \"ms\"")
}

/// A time that was read here, in nanoseconds.
pub fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

/// Any time in a file.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_time(&text(input)?).map(Self).map_err(Error::custom)
    }
}

/// Deserializes a [brief](parse_brief) time.
pub fn brief<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    parse_brief(&text(input)?).map(Some).map_err(Error::custom)
}

fn text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    String::deserialize(input).map_err(|_| Error::custom(WANTED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_microsecond_has_three_spellings() {
        for text in ["50us", "50\u{b5}s", "50\u{3bc}s", "50 us", "0.05ms"] {
            assert_eq!(parse_brief(text), Ok(Duration::from_micros(50)), "{text}");
        }
    }
}
