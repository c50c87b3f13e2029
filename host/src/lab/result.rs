//! What a night found, as its JSON has it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::analysis::regression::{Comparison, Fault, Verdict};
use crate::analysis::timing::{self, Chain, Percentiles, ThreadLatency};

/// How a run ended. A later variant outweighs an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It kept its limits, and is no worse than its baseline.
    #[default]
    Pass,
    /// Lost or scarce data could change the answer, or the run was cut short.
    NoVerdict,
    /// The lab could not run it.
    Error,
    /// It broke a limit or regressed, or the board hung or rebooted.
    Fail,
}

impl Outcome {
    /// The word for it in text.
    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::NoVerdict => "no verdict",
            Self::Error => "error",
            Self::Fail => "fail",
        }
    }
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::NoVerdict => Self::NoVerdict,
            Verdict::Regression => Self::Fail,
        }
    }
}

/// Every run of one `nightly` command.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Night {
    /// The version of this JSON.
    pub schema: u32,
    /// The weightiest of the runs' verdicts.
    pub verdict: Outcome,
    /// When it began, as in RFC 3339.
    pub started: String,
    /// The runs, in the order of the lab's file.
    pub runs: Vec<Run>,
}

/// One workload on one board.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Run {
    /// The board's name.
    pub board: String,
    /// The workload's name.
    pub workload: String,
    /// Its number in their history, from 1.
    pub number: u64,
    /// When it began, as in RFC 3339.
    pub started: String,
    /// How long it took, with all its steps.
    pub elapsed_ns: u64,
    /// The user's labels, such as the image and the commit.
    pub labels: BTreeMap<String, String>,
    /// How it ended.
    pub verdict: Outcome,
    /// The sentences behind the verdict, the weightiest first. There is at least one.
    pub reasons: Vec<String>,
    /// The verdict that `latency` gives its capture, if it has one.
    pub result: Option<timing::Verdict>,
    /// Each limit on each thread.
    pub limits: Vec<LimitCheck>,
    /// The run beside its baseline, if it has one.
    pub comparison: Option<Comparison>,
    /// Its threads, with their worst cycles explained.
    pub threads: Vec<ThreadLatency>,
    /// The chains that they form.
    pub chains: Vec<Chain>,
    /// Its capture, from the results folder, if there is one.
    pub capture: Option<String>,
    /// The capture's page, from the results folder, if there is one.
    pub page: Option<String>,
    /// The latest runs of this board and workload, oldest first and ending with this one.
    pub trend: Vec<PastRun>,
}

/// One limit on one thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LimitCheck {
    /// The thread's name, or those of a chain's threads between commas.
    pub thread: String,
    /// What it limits: a count of faults; for `Late` the latency itself; for `None` a phase's length.
    #[serde(serialize_with = "limited")]
    pub what: Option<Fault>,
    /// That phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The most that is allowed.
    pub limit: i64,
    /// What was measured.
    pub measured: i64,
    /// Whether the limit was kept.
    pub verdict: Outcome,
}

impl LimitCheck {
    /// What it limits, as JSON has it.
    pub fn key(&self) -> &'static str {
        key(self.what)
    }
}

fn key(what: Option<Fault>) -> &'static str {
    match what {
        Some(Fault::Late) => "max_ns",
        Some(Fault::DeadlineMiss) => "deadline_misses",
        Some(Fault::Overrun) => "overruns",
        Some(Fault::ModeSwitch) => "mode_switches",
        None => "phase_ns",
    }
}

fn limited<S: serde::Serializer>(what: &Option<Fault>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(key(*what))
}

/// A run in the history, in brief.
#[derive(Clone, Debug, Default, Serialize)]
pub struct PastRun {
    /// Its number.
    pub number: u64,
    /// When it began, as in RFC 3339.
    pub started: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// How it ended.
    pub verdict: Outcome,
    /// The first sentences behind that, unless it was stored without them.
    pub reasons: Vec<String>,
    /// Whether it was part of the baseline for the latest run.
    pub baseline: bool,
    /// Its page, from the results folder, if that is still there.
    pub page: Option<String>,
    /// Each thread's latencies, by its name with `*` for a pid.
    pub latency_ns: BTreeMap<String, Percentiles>,
}
