//! What another tool measured and wrote into the trace, as the JSON has it.

use dovetrace_shared::track::findings::Cause;
use serde::Serialize;

use crate::analysis::timing::{Word, word};

/// What a tool's figure is the length of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    /// From a thread's due instant, or from its wake-up, until it ran.
    #[default]
    Wakeup,
    /// From a timer's date until its handler ran.
    Interrupt,
    /// A stretch that a busy loop lost, to anything.
    Noise,
    /// A stretch that a busy loop lost with interrupts masked.
    Stall,
    /// A section with interrupts or preemption off.
    Section,
    /// The time in one function, less that in the traced functions that it called.
    Function,
}

impl Word for Measure {
    fn name(self) -> &'static str {
        match self {
            Self::Wakeup => "wakeup",
            Self::Interrupt => "irq",
            Self::Noise => "noise",
            Self::Stall => "stall",
            Self::Section => "section",
            Self::Function => "function",
        }
    }
}

/// One figure of another tool's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Reported {
    /// The program's name, or the tracer's as `current_tracer` has it.
    pub tool: &'static str,
    #[serde(serialize_with = "word")]
    pub measure: Measure,
    /// Whose figure it is, unless it is only a CPU's.
    pub thread: Option<String>,
    pub pid: Option<i32>,
    pub cpu: u32,
    /// When the tool wrote it, which is just after the time that it measured.
    pub at_ns: u64,
    pub latency_ns: i64,
    /// Whether it is over the threshold or, where the user set none, over the tool's own limit.
    pub late: bool,
    /// What the events give for the same wake-up.
    pub measured_ns: Option<i64>,
    /// Whether that is far from the tool's figure.
    pub disagrees: bool,
    /// What took at least half of the time, if anything is known to.
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    pub culprit: Option<String>,
    pub culprit_ns: Option<i64>,
    /// The kernel function that the time is traced to.
    pub function: Option<String>,
    /// The stack that the tool saved, innermost first.
    pub stack: Vec<String>,
    /// A few sentences that sum it up.
    pub verdict: String,
}

/// All the figures of one tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ReportedTotal {
    pub tool: &'static str,
    pub count: u64,
    pub late: u64,
    pub max_ns: i64,
}

impl Reported {
    /// About when the time that it measures began.
    pub fn start_ns(&self) -> u64 {
        self.at_ns.saturating_sub(self.latency_ns.max(0) as u64)
    }
}
