//! A thread's phases, and a cycle's.

use crate::analysis::timing::{LongCycle, PhaseTimes};
use crate::output::layout::headed_table;
use crate::text::{grouped, micros};

/// Each phase's distribution.
pub fn of_thread(indent: usize, phases: &[PhaseTimes]) -> String {
    let rows = phases.iter().map(|PhaseTimes { name, count, ns, .. }| {
        let times = [ns.min, ns.mean, ns.p50, ns.p90, ns.p99, ns.p999, ns.max].map(micros);
        [name.clone(), grouped(*count)].into_iter().chain(times).collect()
    });
    let head = ["phase, µs", "count", "min", "mean", "p50", "p90", "p99", "p99.9", "max"];
    headed_table(indent, "<>>>>>>>>", &head, rows)
}

/// Each phase's time in a cycle that has a slow one.
pub fn of_cycle(indent: usize, cycle: &LongCycle) -> String {
    let rows = cycle.phases.iter().filter(|_| cycle.phase.is_some()).map(|phase| {
        let [ns, usual_ns] = [phase.ns, phase.usual_ns].map(|ns| micros(ns as i64) + " µs");
        let slow = if cycle.phase.as_ref() == Some(&phase.name) { "slow" } else { "" };
        vec![phase.name.clone(), ns, usual_ns, slow.into()]
    });
    headed_table(indent, "<>><", &["phase", "took", "usually"], rows)
}
