//! What stands between a board and a good trace.

mod board;
mod isolation;
mod kernel;
mod link;
mod power;
mod throttling;
mod tracing;

use serde::Serialize;

use crate::link::{Outcome, Source};
use board::Board;

/// How a check came out, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// Nothing stands in the way.
    Ok,
    /// The board does not tell.
    Unknown,
    /// Tracing works, but the trace or the latencies suffer.
    Warning,
    /// There will be no useful trace.
    Failure,
}

/// One thing that was looked at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    /// What it is about.
    pub name: &'static str,
    /// How it came out.
    #[serde(rename = "status")]
    pub grade: Grade,
    /// What was found.
    pub finding: String,
    /// What to do about it.
    pub remedy: Option<String>,
}

/// All checks of a board.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnosis {
    /// The version of this layout.
    pub schema: u32,
    /// The kernel's release and build.
    pub kernel: Option<String>,
    /// Xenomai's version.
    pub xenomai: Option<String>,
    /// Whether the agent replays files, so that there is no board to judge.
    pub replay: bool,
    /// What one traced event costs, if that could be measured.
    pub event_cost_ns: Option<u64>,
    /// The checks.
    pub checks: Vec<Check>,
}

/// A check without its name.
struct Verdict(Grade, String, Option<String>);

fn ok(finding: impl Into<String>) -> Verdict {
    Verdict(Grade::Ok, finding.into(), None)
}

fn unknown(finding: impl Into<String>) -> Verdict {
    Verdict(Grade::Unknown, finding.into(), None)
}

fn warning(finding: impl Into<String>, remedy: impl Into<String>) -> Verdict {
    Verdict(Grade::Warning, finding.into(), Some(remedy.into()))
}

fn failure(finding: impl Into<String>, remedy: impl Into<String>) -> Verdict {
    Verdict(Grade::Failure, finding.into(), Some(remedy.into()))
}

impl Diagnosis {
    /// Judges what [`examine`](crate::link::examine) brought from `source`. `real_time_cpus` are
    /// those that the user names, if any.
    pub fn of(examined: &Outcome, source: &Source, real_time_cpus: &str) -> Self {
        let facts = &examined.catalog.facts;
        let board = Board::new(facts, real_time_cpus);
        let verdicts = [
            ("tracefs", tracing::tracefs(&board)),
            ("real-time core", kernel::core(&board)),
            ("events", tracing::events(&board)),
            ("clock", tracing::clock(&board)),
            ("buffer", tracing::buffer(&board)),
            ("CPU isolation", isolation::cpus(&board)),
            ("IRQ affinity", isolation::irqs(&board)),
            ("throttling", throttling::check(&board)),
            ("frequency scaling", power::frequency(&board)),
            ("idle states", power::idle_states(&board)),
            ("gravity", kernel::gravity(&board)),
            ("debug options", kernel::debug_options(&board)),
            ("link speed", link::speed(source, &examined.progress)),
            ("event cost", tracing::event_cost(&board)),
        ];
        // An older agent says nothing of its key, so silence is no ground for an `ok`.
        let key = link::key(&board).map(|verdict| ("key", verdict));
        let probe = tracing::probe(&board).map(|verdict| ("probe", verdict));
        let check =
            |(name, Verdict(grade, finding, remedy))| Check { name, grade, finding, remedy };
        Self {
            schema: 1,
            kernel: facts.kernel.clone(),
            xenomai: facts.xenomai.clone(),
            replay: facts.replay,
            event_cost_ns: board.event_cost_ns(),
            checks: verdicts.into_iter().chain(probe).chain(key).map(check).collect(),
        }
    }

    /// The worst of its grades.
    pub fn grade(&self) -> Grade {
        self.checks.iter().map(|check| check.grade).max().unwrap_or(Grade::Ok)
    }
}
