//! The runs so far of one workload on one board: a JSON file for each, and one for the user's
//! choices.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Outcome;
use super::disk::{names_in, read_text, write_whole};
use crate::analysis::compare::Digest;

/// How many runs a baseline pools.
const BASELINE_RUNS: usize = 10;

/// The newest layout of the files that this program reads.
const SCHEMA: u32 = 1;
const CHOICES: &str = "baseline.json";

/// One stored run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Its number, from 1.
    pub number: u64,
    /// When it began, as in RFC 3339.
    pub started: String,
    /// The user's labels.
    pub labels: BTreeMap<String, String>,
    /// The workload's command.
    pub command: Option<String>,
    /// Its loads.
    pub loads: Vec<String>,
    /// How it ended.
    pub verdict: Outcome,
    /// What was measured, if anything.
    pub digest: Option<Digest>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Choices {
    pinned: Option<u64>,
    accepted: BTreeSet<u64>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    schema: u32,
    #[serde(flatten)]
    content: T,
}

/// The history of one workload on one board.
#[derive(Debug)]
pub struct History {
    folder: PathBuf,
    /// Oldest first.
    entries: Vec<Entry>,
    choices: Choices,
}

impl History {
    /// Reads all of `folder`, which need not exist. A damaged file is an error: without it, a
    /// regression could become the baseline.
    pub fn open(folder: PathBuf) -> anyhow::Result<Self> {
        let mut history = Self { folder, entries: Vec::new(), choices: Choices::default() };
        for name in names_in(&history.folder)? {
            let path = history.folder.join(&name);
            let context = || format!("the history file {}", path.display());
            if name == CHOICES {
                history.choices = read(&path).with_context(context)?;
            } else if name.strip_suffix(".json").is_some_and(|stem| stem.parse::<u32>().is_ok()) {
                history.entries.push(read(&path).with_context(context)?);
            }
        }
        history.entries.sort_by_key(|entry| entry.number);
        if let Some(pinned) = history.choices.pinned {
            let path = history.folder.join(CHOICES);
            history.measured(pinned).with_context(|| format!("the pin in {}", path.display()))?;
        }
        Ok(history)
    }

    /// Every run, oldest first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The number of the pinned run.
    pub fn pinned(&self) -> Option<u64> {
        self.choices.pinned
    }

    /// The runs that the next must be no worse than, oldest first.
    pub fn baseline(&self) -> Vec<&Entry> {
        let mut runs = self.healthy();
        runs.retain(|entry| self.pinned().is_none_or(|pinned| entry.number == pinned));
        runs
    }

    /// Such as `run 3` or `runs 3, 4, 6`.
    pub fn baseline_name(&self) -> String {
        let numbers: Vec<_> = self.baseline().iter().map(|it| it.number.to_string()).collect();
        format!("{} {}", if numbers.len() == 1 { "run" } else { "runs" }, numbers.join(", "))
    }

    /// The latest runs that passed, back to one that was accepted, oldest first. A pin stops time
    /// at its run, so that a slow drift cannot widen the spread that would excuse it.
    pub fn healthy(&self) -> Vec<&Entry> {
        let pinned = self.pinned();
        let known = self.entries.iter().rev().filter(|it| it.number <= pinned.unwrap_or(u64::MAX));
        let mut runs = Vec::new();
        for entry in known.filter(|entry| entry.digest.is_some()) {
            let chosen = self.choices.accepted.contains(&entry.number)
                || pinned == Some(entry.number) && entry.verdict != Outcome::Pass;
            if chosen || entry.verdict == Outcome::Pass {
                runs.push(entry);
            }
            if chosen || runs.len() == BASELINE_RUNS {
                break;
            }
        }
        runs.reverse();
        runs
    }

    /// Stores a run.
    pub fn add(&mut self, entry: Entry) -> anyhow::Result<()> {
        self.write(&format!("{:06}.json", entry.number), &entry)?;
        self.entries.push(entry);
        Ok(())
    }

    /// Starts the baseline anew from this run, whatever its verdict. A pin moves to it.
    pub fn accept(&mut self, number: u64) -> anyhow::Result<()> {
        self.measured(number)?;
        self.choices.accepted.retain(|&accepted| accepted < number);
        self.choices.accepted.insert(number);
        self.choices.pinned = self.choices.pinned.map(|_| number);
        self.write(CHOICES, &self.choices)
    }

    /// Makes this run the baseline for good, or with `None` lets the baseline move on again.
    pub fn pin(&mut self, number: Option<u64>) -> anyhow::Result<()> {
        number.map(|number| self.measured(number)).transpose()?;
        self.choices.pinned = number;
        self.write(CHOICES, &self.choices)
    }

    fn measured(&self, number: u64) -> anyhow::Result<()> {
        let entry = self.entries.iter().find(|entry| entry.number == number);
        let digest = &entry.with_context(|| format!("there is no run {number}"))?.digest;
        let mut threads = digest.iter().flat_map(|digest| &digest.threads);
        ensure!(threads.any(|thread| thread.wakeups > 0), "run {number} measured no wake-up");
        Ok(())
    }

    fn write(&self, name: &str, content: impl Serialize) -> anyhow::Result<()> {
        let text = serde_json::to_string_pretty(&Versioned { schema: SCHEMA, content })? + "\n";
        write_whole(&self.folder.join(name), &text)
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let text = read_text(path)?;
    let Versioned { schema, content: Unread {} } = serde_json::from_slice(&text)?;
    ensure!(schema <= SCHEMA, "schema {schema} needs a newer dovetrace");
    Ok(serde_json::from_slice(&text)?)
}

#[derive(Deserialize)]
struct Unread {}
