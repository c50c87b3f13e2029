//! The phases that each thread marks.

use dovetrace_shared::track::findings::{Cycle, Thread};
use dovetrace_shared::track::phases::{Marked, PhaseObserver, Phases, Stretch};
use rustc_hash::FxHashMap;

use super::tracks::{Group, Label, Row, Tracks};
use crate::analysis::timing::{CyclePhase, ThreadLatency};

/// Turns marks into the stretches to draw.
#[derive(Default)]
pub struct Marks {
    /// Each living thread's phases, by its serial number.
    phases: FxHashMap<u64, Phases>,
    pub ended: Vec<(Thread, Stretch)>,
}

struct Collector<'a>(&'a Thread, &'a mut Vec<(Thread, Stretch)>);

impl PhaseObserver for Collector<'_> {
    fn stretch(&mut self, stretch: Stretch) {
        self.1.push((*self.0, stretch));
    }
}

impl Marks {
    pub fn mark(&mut self, thread: &Thread, marked: &Marked) {
        let phases = self.phases.entry(thread.serial).or_default();
        phases.mark(marked, &mut Collector(thread, &mut self.ended));
    }

    pub fn cycle(&mut self, thread: &Thread, cycle: &Cycle) {
        if let Some(phases) = self.phases.get_mut(&thread.serial) {
            phases.divide(&mut cycle.clone(), &mut Collector(thread, &mut self.ended));
        }
    }

    pub fn retired(&mut self, thread: &Thread) {
        self.phases.remove(&thread.serial);
    }
}

/// Draws the slow phase of each cycle that the result lists. A watch has no other stretches, so it
/// gets all phases of those cycles.
pub fn draw_listed(group: Group, thread: &ThreadLatency, is_watch: bool, tracks: &mut Tracks) {
    let lists = [&thread.longest_cycles, &thread.overruns, &thread.deadline_misses];
    let mut cycles: Vec<_> = lists.into_iter().flatten().collect();
    cycles.sort_by_key(|cycle| cycle.due_ns);
    cycles.dedup_by_key(|cycle| cycle.due_ns);
    for cycle in cycles {
        let ends = cycle.phases.iter().skip(1).map(|next| next.at_ns).chain([cycle.end_ns()]);
        for (phase, next_ns) in cycle.phases.iter().zip(ends) {
            let &CyclePhase { ref name, at_ns, count, ns, usual_ns } = phase;
            let label = || {
                Label::new(name)
                    .number("count", count)
                    .number("ns", ns)
                    .number("usual_ns", usual_ns)
            };
            let to_ns = at_ns.saturating_add(ns);
            if is_watch {
                tracks.slice((group, Row::Phases), at_ns, to_ns.min(next_ns), label());
            }
            if cycle.phase.as_ref() == Some(name) {
                tracks.slice((group, Row::SlowPhases), at_ns, to_ns, label());
            }
            tracks.name(group, &format!("{} {}", thread.name, thread.pid));
        }
    }
}
