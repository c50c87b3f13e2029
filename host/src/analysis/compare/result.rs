//! A comparison as it was released. No field can be added.

use serde::Serialize;

use super::{Change, Cost, Figures, RateChange, Side, Tail, Trend, Verdict};
use crate::analysis::latency::Cause;
use crate::analysis::regression;

/// A new run beside its base.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    /// The version of this JSON.
    pub schema: u32,
    /// The weightiest of the threads' verdicts.
    pub verdict: Verdict,
    /// The sentences behind the verdict, the weightiest first. There is at least one.
    pub reasons: Vec<String>,
    /// What it was compared with.
    pub base: Side,
    /// What was judged.
    pub new: Side,
    /// The threads of both, the weightiest verdict first.
    pub threads: Vec<ThreadComparison>,
    /// What changed in the kernel, its command line and the event set.
    pub changes: Vec<Change>,
    /// The event rates that changed, the greatest change first.
    pub event_rates: Vec<RateChange>,
    /// What else the reader must know to trust the verdict.
    pub notes: Vec<String>,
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
}

/// What one culprit cost a thread on each side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CulpritChange {
    /// How.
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

impl Comparison {
    pub(super) fn of(today: regression::Comparison) -> Self {
        let regression::Comparison {
            schema,
            verdict,
            reasons,
            base,
            new,
            threads,
            chains: _,
            changes,
            event_rates,
            notes,
        } = today;
        let threads = threads.into_iter().map(thread).collect();
        Self { schema, verdict, reasons, base, new, threads, changes, event_rates, notes }
    }
}

fn thread(today: regression::ThreadComparison) -> ThreadComparison {
    let regression::ThreadComparison { name, verdict, reasons, base, new, tail, culprits, .. } =
        today;
    let change = |regression::CulpritChange { cause, culprit, trend, base, new }| CulpritChange {
        cause: Cause::nearest(cause),
        culprit,
        trend,
        base,
        new,
    };
    ThreadComparison {
        name,
        verdict,
        reasons,
        base,
        new,
        tail,
        culprits: culprits.into_iter().map(change).collect(),
    }
}
