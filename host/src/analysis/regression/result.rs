//! What a comparison found, as its JSON has it. The types that [`compare`](crate::analysis::compare)
//! exports are public as they were released, and can take no new field.

use dovetrace_shared::track::findings::Cause;
use serde::{Deserialize, Serialize};

use super::{ChainComparison, PhaseComparison};
use crate::analysis::timing::{Distribution, Percentiles, Range, Totals, word};
use crate::stream::Facts;

/// Whether the new run is worse. A later variant outweighs an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It is no worse than chance and the tolerance allow.
    #[default]
    Pass,
    /// Lost or scarce data could change the answer.
    NoVerdict,
    /// It is worse.
    Regression,
}

impl Verdict {
    /// The word for it in text.
    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::NoVerdict => "no verdict",
            Self::Regression => "regression",
        }
    }
}

/// A new run beside its base.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    /// The version of this JSON.
    pub schema: u32,
    /// The weightiest of the threads' and the chains' verdicts.
    pub verdict: Verdict,
    /// The sentences behind the verdict, the weightiest first. There is at least one.
    pub reasons: Vec<String>,
    /// What it was compared with.
    pub base: Side,
    /// What was judged.
    pub new: Side,
    /// The threads of both, the weightiest verdict first.
    pub threads: Vec<ThreadComparison>,
    /// Their chains, likewise.
    pub chains: Vec<ChainComparison>,
    /// What changed in the kernel, its command line and the event set.
    pub changes: Vec<Change>,
    /// The event rates that changed, the greatest change first.
    pub event_rates: Vec<RateChange>,
    /// What else the reader must know to trust the verdict.
    pub notes: Vec<String>,
}

/// One side of a comparison.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Side {
    /// Its file, or its runs' numbers.
    pub name: String,
    /// How many runs were pooled in it.
    pub runs: usize,
    /// Their length together.
    pub duration_ns: u64,
    /// Events lost anywhere, or null if their number is unknown.
    pub lost: Option<u64>,
    /// The board, and how the latest of them was recorded.
    pub recording: Facts,
}

impl Side {
    /// Whether it is a benchmark's output, which has no events to lose. Only that names no CPU.
    pub(crate) fn is_benchmark(&self) -> bool {
        self.recording.cpus == 0
    }
}

/// The threads of one name, on both sides.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ThreadComparison {
    /// The name, with `*` for a pid that differs.
    pub name: String,
    /// Its verdict, or null if it is too slight for one or has no base.
    pub verdict: Option<Verdict>,
    /// The sentences behind that, and what changed without deciding it.
    pub reasons: Vec<String>,
    /// Its figures in the base, if it is there.
    pub base: Option<Figures>,
    /// Its figures in the new run, if it is there.
    pub new: Option<Figures>,
    /// Where its latency is worse, if it is.
    pub tail: Option<Tail>,
    /// Who made it late on either side, the greatest growth first.
    pub culprits: Vec<CulpritChange>,
    /// The phases that it marks on either side.
    pub phases: Vec<PhaseComparison>,
}

/// A thread on one side.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Figures {
    /// Wake-ups measured.
    pub wakeups: u64,
    /// Their latencies.
    pub latency_ns: Percentiles,
    /// All of them, in buckets that are the same on both sides.
    pub histogram: Distribution,
    /// Its cycles' response times.
    pub response_ns: Option<Range>,
    /// The latency over which it was late.
    pub threshold_ns: u64,
    /// Its counts.
    pub totals: Totals,
}

/// The level at which a thread's latency is most clearly worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tail {
    /// The level.
    pub level_ns: i64,
    /// The new run's wake-ups that reached it.
    pub new: u64,
    /// The base's that came within the tolerance of it, or went beyond.
    pub base: u64,
    /// That tolerance.
    pub tolerance_ns: i64,
}

/// How a culprit's share changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trend {
    /// It made no wake-up late in the base.
    New,
    /// It strikes more often, or for longer.
    Grown,
    /// It is no worse.
    Steady,
    /// It makes no wake-up late any more.
    Gone,
}

impl Trend {
    /// The word for it in text.
    pub fn word(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Grown => "grown",
            Self::Steady => "steady",
            Self::Gone => "gone",
        }
    }
}

/// What one culprit cost a thread on each side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CulpritChange {
    /// How.
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    /// Who.
    pub culprit: Option<String>,
    /// How that changed.
    pub trend: Trend,
    /// Its cost in the base.
    pub base: Cost,
    /// Its cost in the new run.
    pub new: Cost,
}

/// The late wake-ups in which a culprit had the longest segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Cost {
    /// How many.
    pub late: u64,
    /// The sum of those segments.
    pub total_ns: i64,
    /// The longest of them.
    pub max_ns: i64,
}

/// A fact about the board or the recording that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Such as `kernel`, `command line` or `events`.
    pub what: &'static str,
    /// What only the base had; empty if nothing.
    pub base: String,
    /// What only the new run has; empty if nothing.
    pub new: String,
}

/// An event whose rate on one CPU changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RateChange {
    /// The CPU.
    pub cpu: u32,
    /// The event's name.
    pub event: String,
    /// Its rate in the base.
    pub base_per_second: f64,
    /// Its rate in the new run.
    pub new_per_second: f64,
}
