//! The runs so far of one workload on one board: a JSON file for each, and one for the user's
//! choices.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::Outcome;
use super::history_file::{self, read};
use super::pace::Pace;
use crate::analysis::regression::Digest;
use crate::disk::names_in;

/// How many runs a baseline pools.
const BASELINE_RUNS: usize = 10;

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
    /// The first sentences behind that.
    #[serde(default)]
    pub reasons: Vec<String>,
    /// What was measured, if anything.
    pub digest: Option<Digest>,
    /// The threads that exited before its end.
    #[serde(default)]
    pub exits: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Choices {
    pinned: Option<u64>,
    accepted: BTreeSet<u64>,
}

/// What stays in memory of a stored run, however long the history is.
#[derive(Debug)]
pub struct Stored {
    pub number: u64,
    pub verdict: Outcome,
    pub has_digest: bool,
    /// How often each of its loops woke.
    pub(super) paces: Vec<Pace>,
    has_wakeups: bool,
    path: PathBuf,
}

impl Stored {
    fn new(entry: &Entry, path: PathBuf) -> Self {
        let Entry { number, verdict, ref digest, .. } = *entry;
        let has_wakeups = digest.iter().flat_map(|it| &it.threads).any(|it| it.wakeups > 0);
        let paces = digest.iter().flat_map(Pace::all_of).collect();
        Self { number, verdict, has_digest: digest.is_some(), paces, has_wakeups, path }
    }

    /// All of it.
    pub fn load(&self) -> anyhow::Result<Entry> {
        read_entry(&self.path)
    }
}

/// The history of one workload on one board.
#[derive(Debug)]
pub struct History {
    folder: PathBuf,
    /// Oldest first.
    runs: Vec<Stored>,
    choices: Choices,
}

impl History {
    /// Checks all of `folder`, which need not exist. A damaged file is an error: without it, a
    /// regression could become the baseline.
    pub fn open(folder: PathBuf) -> anyhow::Result<Self> {
        let mut history = Self { folder, runs: Vec::new(), choices: Choices::default() };
        for name in names_in(&history.folder)? {
            let path = history.folder.join(&name);
            if name == CHOICES {
                history.choices = read(&path)?;
            } else if name.strip_suffix(".json").is_some_and(|stem| stem.parse::<u32>().is_ok()) {
                history.runs.push(Stored::new(&read_entry(&path)?, path));
            }
        }
        history.runs.sort_by_key(|run| run.number);
        if let Some(pinned) = history.choices.pinned {
            let path = history.folder.join(CHOICES);
            history.measured(pinned).with_context(|| format!("the pin in {}", path.display()))?;
        }
        Ok(history)
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> &[Stored] {
        &self.runs
    }

    /// The number of the pinned run.
    pub fn pinned(&self) -> Option<u64> {
        self.choices.pinned
    }

    /// The numbers of the runs that the next must be no worse than, oldest first.
    pub fn baseline(&self) -> Vec<u64> {
        let numbers = self.healthy().into_iter().map(|run| run.number);
        numbers.filter(|&number| self.pinned().is_none_or(|pinned| number == pinned)).collect()
    }

    /// Such as `run 3` or `runs 3, 4, 6`.
    pub fn baseline_name(&self) -> String {
        let numbers: Vec<_> = self.baseline().iter().map(u64::to_string).collect();
        format!("{} {}", if numbers.len() == 1 { "run" } else { "runs" }, numbers.join(", "))
    }

    /// The latest runs that passed, back to one that was accepted, oldest first. A pin stops time
    /// at its run, so that a slow drift cannot widen the spread that would excuse it.
    pub fn healthy(&self) -> Vec<&Stored> {
        self.latest_healthy(BASELINE_RUNS)
    }

    /// The pinned run, or else every one that is or has been in this baseline.
    pub(super) fn all_baselines(&self) -> impl Iterator<Item = &Stored> {
        let runs = self.latest_healthy(usize::MAX).into_iter();
        runs.filter(|run| self.pinned().is_none_or(|pinned| run.number == pinned))
    }

    fn latest_healthy(&self, most: usize) -> Vec<&Stored> {
        let pinned = self.pinned();
        let known = self.runs.iter().rev().filter(|run| run.number <= pinned.unwrap_or(u64::MAX));
        let mut runs = Vec::new();
        for run in known.filter(|run| run.has_digest) {
            let chosen = self.choices.accepted.contains(&run.number)
                || pinned == Some(run.number) && run.verdict != Outcome::Pass;
            if chosen || run.verdict == Outcome::Pass {
                runs.push(run);
            }
            if chosen || runs.len() == most {
                break;
            }
        }
        runs.reverse();
        runs
    }

    /// Stores a run.
    pub fn add(&mut self, entry: &Entry) -> anyhow::Result<()> {
        let name = format!("{:06}.json", entry.number);
        self.write(&name, entry)?;
        self.runs.push(Stored::new(entry, self.folder.join(name)));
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
        let run = self.runs.iter().find(|run| run.number == number);
        let run = run.with_context(|| format!("there is no run {number}"))?;
        ensure!(run.has_wakeups, "run {number} measured no wake-up");
        Ok(())
    }

    fn write(&self, name: &str, content: impl Serialize) -> anyhow::Result<()> {
        history_file::write(&self.folder.join(name), content)
    }
}

fn read_entry(path: &Path) -> anyhow::Result<Entry> {
    let entry: Entry = read(path)?;
    // In a file with no checksum, a damaged key would take the run out of the baseline.
    let is_whole = entry.verdict != Outcome::Pass
        || entry.digest.as_ref().is_some_and(|it| !it.threads.is_empty());
    ensure!(is_whole, "the history file {}: it passed, and has no figures", path.display());
    Ok(entry)
}
