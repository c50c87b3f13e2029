//! The parts of a result that are public as they were released, and can take no new field.

use dovetrace_shared::track::Spread;
use serde::{Deserialize, Serialize};

use crate::stream::Window;

/// The parts of a watch-mode capture that have events.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Watch {
    /// The windows, in the order of time.
    pub windows: Vec<Window>,
    /// How many more the link had no room for.
    pub dropped_windows: u64,
}

/// A distribution in brief. Minimum, mean and maximum are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Percentiles {
    pub min: i64,
    pub mean: i64,
    pub p50: i64,
    pub p90: i64,
    pub p99: i64,
    pub p999: i64,
    pub max: i64,
}

/// Some times in brief.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Range {
    pub min: i64,
    pub mean: i64,
    pub max: i64,
}

/// A thread's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// Wake-ups over the threshold.
    pub late: u64,
    /// Cycles still busy at their next release.
    pub overruns: u64,
    /// Cycles over the deadline.
    pub deadline_misses: u64,
    /// Waits for a mutex.
    pub lock_waits: u64,
    /// Mode switches while at work.
    pub mode_switches: u64,
    /// The other mode switches.
    pub benign_mode_switches: u64,
    /// Wake-ups whose due instant was inferred.
    pub estimated: u64,
    /// Wake-ups that were seen and could not be measured.
    pub unmeasured: u64,
}

impl Totals {
    /// Whether there is anything to explain.
    pub fn has_trouble(&self) -> bool {
        [self.late, self.overruns, self.deadline_misses, self.lock_waits, self.mode_switches]
            != [0; 5]
    }
}

/// Where a thread's time went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ThreadTime {
    /// On a CPU, out-of-band.
    pub out_of_band_ns: u64,
    /// On a CPU, in-band.
    pub in_band_ns: u64,
    /// Blocked.
    pub waiting_ns: u64,
    /// How often it waited on a synchronisation object.
    pub sync_waits: u64,
}

/// One CPU's time. Interrupts count with the task that they interrupted.
pub type CpuTime = dovetrace_shared::track::CpuUsage;

/// One interrupt on one CPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct IrqTime {
    /// The CPU.
    pub cpu: u32,
    /// The interrupt's number.
    pub irq: i32,
    /// Its name, if known.
    pub name: Option<String>,
    /// How often it came.
    pub count: u64,
    /// The sum of its handlers' times.
    pub total_ns: i64,
    /// Those times in brief.
    pub handler_ns: Range,
}

impl From<Spread> for Range {
    fn from(spread: Spread) -> Self {
        Self { min: spread.min_ns, mean: spread.mean_ns(), max: spread.max_ns }
    }
}
