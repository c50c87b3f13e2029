//! Whether a run's chains of threads kept their deadlines.

use super::{LimitCheck, Outcome, Reason};
use crate::analysis::regression::Fault;
use crate::analysis::timing::{Chain, Latency};
use crate::text::{counted, micros};

/// A check for each chain with a deadline, and the reason for each that failed. The result itself
/// says why one cannot be judged.
pub(super) fn check(latency: &Latency) -> (Vec<LimitCheck>, Vec<Reason>) {
    let (mut checks, mut reasons) = (Vec::new(), Vec::new());
    for chain in &latency.chains {
        let Some(deadline_ns) = chain.deadline_ns else { continue };
        let verdict = match chain {
            Chain { deadline_misses: 1.., .. } => Outcome::Fail,
            Chain { is_in_doubt: true, .. } => Outcome::NoVerdict,
            _ if latency.lost != Some(0) || latency.untracked > 0 => {
                let doubt = "inputs may lie in missing events, and miss its deadline";
                reasons.push((Outcome::NoVerdict, format!("{}: {doubt}", chain.title())));
                Outcome::NoVerdict
            }
            _ => Outcome::Pass,
        };
        if verdict == Outcome::Fail {
            let worst = chain.worst.first().map(|it| format!(". The worst: {}", it.verdict));
            let (inputs, deadline) =
                (counted(chain.deadline_misses, "input"), micros(deadline_ns as i64));
            let facts = format!("{}: {inputs} over the deadline of {deadline} µs", chain.title());
            reasons.push((verdict, facts + &worst.unwrap_or_default()));
        }
        let (thread, measured) = (chain.threads.join(","), chain.deadline_misses as i64);
        let (what, phase) = (Some(Fault::DeadlineMiss), None);
        checks.push(LimitCheck { thread, what, phase, limit: 0, measured, verdict });
    }
    (checks, reasons)
}
