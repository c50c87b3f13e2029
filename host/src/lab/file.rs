//! The lab's TOML file, as it is written.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::config::{Time, brief};

pub(super) type Text = Spanned<String>;
pub(super) type Labels = BTreeMap<String, String>;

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
    pub place: Option<Text>,
    pub coordinator: Option<Text>,
    pub power: Option<Spanned<bool>>,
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
    pub threshold: Option<Duration>,
    #[serde(default, deserialize_with = "brief")]
    pub tolerance: Option<Duration>,
    #[serde(default, deserialize_with = "one_or_more")]
    pub threads: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    pub elf: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    pub sysroot: Vec<String>,
    pub user_stacks: Option<bool>,
    #[serde(default)]
    pub limits: BTreeMap<Text, LimitTable>,
    #[serde(default)]
    pub chains: Vec<Text>,
    #[serde(default)]
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a thread's name first, as in limits.THREAD.max")]
pub(super) struct LimitTable {
    #[serde(deserialize_with = "brief")]
    pub max: Option<Duration>,
    #[serde(deserialize_with = "brief")]
    pub deadline: Option<Duration>,
    pub deadline_misses: Option<u32>,
    pub overruns: Option<u32>,
    pub mode_switches: Option<u32>,
    pub phases: BTreeMap<String, PhaseLimit>,
    #[serde(deserialize_with = "one_or_more")]
    pub call_sites: Vec<String>,
}

/// The longest that a phase may take.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(transparent)]
pub(super) struct PhaseLimit(#[serde(deserialize_with = "brief")] pub Option<Duration>);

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
