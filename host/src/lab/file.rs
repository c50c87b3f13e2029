//! The lab's TOML file, as it is written.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

/// The longest time that can be set: more is surely a wrong unit.
const MAX_TIME: Duration = Duration::from_secs(366 * 24 * 3600);

pub(super) type Text = Spanned<String>;
pub(super) type Labels = BTreeMap<String, String>;

/// Only what every version of the file starts with.
#[derive(Deserialize)]
pub(super) struct Head {
    pub schema: Option<Spanned<i64>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LabFile {
    #[serde(rename = "schema")]
    _schema: i64,
    pub results: Option<PathBuf>,
    pub history: Option<PathBuf>,
    pub labels: Labels,
    pub board: BTreeMap<Text, BoardTable>,
    pub workload: BTreeMap<Text, WorkloadTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table for each board, as in [board.NAME]")]
pub(super) struct BoardTable {
    pub profile: Option<Text>,
    pub source: Option<Text>,
    pub login: Option<Text>,
    pub key_file: Option<Text>,
    pub deploy: Option<bool>,
    pub agent: Option<Text>,
    pub prepare: Option<String>,
    pub power_cycle: Option<String>,
    pub clean_up: Option<String>,
    pub command_limit: Option<Time>,
    pub boot_limit: Option<Time>,
    pub silence_limit: Option<Time>,
    pub labels: Labels,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table for each workload, as in [workload.NAME]")]
pub(super) struct WorkloadTable {
    pub duration: Spanned<Time>,
    pub command: Option<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    pub load: Vec<String>,
    pub boards: Option<Spanned<Vec<Text>>>,
    pub warm_up: Option<Spanned<Time>>,
    pub events: Option<Text>,
    #[serde(default, deserialize_with = "brief")]
    pub threshold: Option<Time>,
    #[serde(default, deserialize_with = "brief")]
    pub tolerance: Option<Time>,
    #[serde(default, deserialize_with = "one_or_more")]
    pub threads: Vec<String>,
    #[serde(default)]
    pub limits: BTreeMap<Text, LimitTable>,
    #[serde(default)]
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a thread's name first, as in limits.THREAD.max")]
pub(super) struct LimitTable {
    #[serde(deserialize_with = "brief")]
    pub max: Option<Time>,
    #[serde(deserialize_with = "brief")]
    pub deadline: Option<Time>,
    pub deadline_misses: Option<u32>,
    pub overruns: Option<u32>,
    pub mode_switches: Option<u32>,
}

/// A time with its unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Time(pub Duration);

impl Time {
    pub fn ns(self) -> u64 {
        self.0.as_nanos() as u64
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let wanted = "write a time in quotes and with its unit, such as \"50us\" or \"8h\"";
        let text = String::deserialize(input).map_err(|_| Error::custom(wanted))?;
        // Keyboards give either the micro sign or the Greek letter.
        match humantime::parse_duration(&text.replace('\u{3bc}', "u")) {
            Ok(time) if time <= MAX_TIME => Ok(Self(time)),
            Ok(_) => Err(Error::custom("that is over a year")),
            Err(_) => Err(Error::custom(wanted)),
        }
    }
}

/// A time within a cycle. One that is read as minutes would let everything pass.
fn brief<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Time>, D::Error> {
    match Time::deserialize(input)? {
        time if time.0.as_secs() < 60 => Ok(Some(time)),
        _ => Err(Error::custom("that is a minute or more: milliseconds are \"ms\"")),
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    struct Strings;

    impl<'de> Visitor<'de> for Strings {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string or a list of strings")
        }

        fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
            Ok(vec![text.into()])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Deserialize::deserialize(serde::de::value::SeqAccessDeserializer::new(list))
        }
    }

    input.deserialize_any(Strings)
}

/// A table's entries in the order of the file.
pub(super) fn in_order<T>(table: BTreeMap<Text, T>) -> Vec<(Text, T)> {
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries
}
