//! Whether a run kept the limits on its threads' phases.

use dovetrace_shared::glob;

use super::file::LimitTable;
use super::limits::applies;
use super::{LimitCheck, Outcome, Reason};
use crate::analysis::regression::Digest;
use crate::config::nanos;
use crate::text::micros;

/// Checks each limit on each phase, and gives the reasons against a pass. `tables` go from the
/// widest pattern of threads to the narrowest.
pub(super) fn check(
    tables: &[(String, LimitTable)],
    digest: &Digest,
) -> (Vec<LimitCheck>, Vec<Reason>) {
    let limits = tables.iter().flat_map(|(threads, table)| {
        table
            .phases
            .iter()
            .filter_map(move |(phases, it)| Some((threads, phases, nanos(it.0?) as i64)))
    });
    let mut limits: Vec<_> = limits.map(|limit| (limit, false)).collect();
    let (mut checks, mut reasons) = (Vec::new(), Vec::new());
    for (name, thread) in digest.by_name() {
        for phase in thread.phase_names() {
            let own = limits.iter_mut().filter(|((threads, phases, _), _)| {
                applies(threads, &thread.name) && glob::matches(phases.as_bytes(), phase.as_bytes())
            });
            // A phase's own name goes before a pattern, and then a narrower table before a wider.
            let limit = own.map(|((_, phases, ns), is_used)| {
                *is_used = true;
                (*phases == phase, *ns)
            });
            let Some((_, limit)) = limit.max_by_key(|&(is_exact, _)| is_exact) else { continue };
            let measured = thread.phase(phase).map_or(0, |lengths| lengths.latency_ns.max);
            let verdict = if measured > limit {
                let [took, most] = [measured, limit].map(micros);
                let facts = format!(
                    "{name}: phase \"{phase}\" took {took} µs, over the limit of {most} µs"
                );
                reasons.push((Outcome::Fail, facts));
                Outcome::Fail
            } else if thread.hidden > 0 || thread.mark_losses > 0 {
                let doubt = format!("{name}: a phase may have broken its limit in lost events");
                let reason = (Outcome::NoVerdict, doubt);
                reasons.extend((!reasons.contains(&reason)).then_some(reason));
                Outcome::NoVerdict
            } else {
                Outcome::Pass
            };
            let (thread, what, phase) = (name.clone(), None, Some(phase.into()));
            checks.push(LimitCheck { thread, what, phase, limit, measured, verdict });
        }
    }
    for ((threads, phases, _), _) in limits.into_iter().filter(|(_, is_used)| !is_used) {
        let why = format!("{threads} has a limit on the phase \"{phases}\", but marked none such");
        reasons.push((Outcome::NoVerdict, why));
    }
    (checks, reasons)
}
