//! Every fault of a recording or, where there are too many, a fair choice of them.

use std::cmp::Reverse;

use dovetrace_shared::track::chains::ChainCycle;
use dovetrace_shared::track::findings::Finding;
use rustc_hash::FxHashMap;

use super::{Life, Measure, Subject, Trends};
use crate::analysis::timing::{Selected, identity_of};

/// How many are kept in the end.
const MAX_FAULTS: usize = 4000;

#[derive(Debug)]
enum Fault {
    OfThread(Box<Finding>),
    OfChain(Box<ChainCycle>),
}

#[derive(Debug, Default)]
pub struct Faults {
    /// By owner and due instant: a later report of the same fault replaces the earlier one.
    kept: FxHashMap<((Life, Subject), u64), (Measure, Fault)>,
}

impl Faults {
    pub fn add(&mut self, measure: Measure, finding: &Finding, trends: &Trends) {
        if measure.is_fault {
            self.keep(measure, Fault::OfThread(Box::new(finding.clone())), trends);
        } else if matches!(finding, Finding::Cycle(cycle) if cycle.amends.is_some()) {
            self.kept.remove(&(measure.owner, measure.due_ns));
        }
    }

    pub fn add_chain(&mut self, measure: Measure, input: &ChainCycle, trends: &Trends) {
        if measure.is_fault {
            self.keep(measure, Fault::OfChain(Box::new(input.clone())), trends);
        }
    }

    fn keep(&mut self, measure: Measure, fault: Fault, trends: &Trends) {
        self.kept.insert((measure.owner, measure.due_ns), (measure, fault));
        if self.kept.len() >= 2 * MAX_FAULTS {
            self.prune(trends);
        }
    }

    /// Drops the threads' faults after this many restarts.
    pub fn forget(&mut self, restarts: u32) {
        self.kept
            .retain(|&((life, subject), _), _| life.0 != restarts || subject == Subject::Chain);
    }

    pub fn finish(mut self, trends: &Trends) -> Selected {
        self.prune(trends);
        let mut selected = Selected::default();
        for (Measure { owner: (life, _), .. }, fault) in self.kept.into_values() {
            match fault {
                Fault::OfThread(it) => selected.findings.entry(life).or_default().push(*it),
                Fault::OfChain(it) => {
                    selected.inputs.entry((life.0, identity_of(&it))).or_default().push(*it)
                }
            }
        }
        selected
    }

    /// Keeps the worst fault of each cause and culprit and of each step of the chart's time axis,
    /// then the second worst of each, and so on. That keeps rare culprits, and every spike on a
    /// chart.
    fn prune(&mut self, trends: &Trends) {
        let mut all: Vec<_> = self.kept.values().map(|(measure, ..)| *measure).collect();
        all.sort_unstable_by_key(|it| (Reverse(it.length_ns), it.owner.0, it.due_ns));
        let (mut in_group, mut in_step) = (FxHashMap::default(), FxHashMap::default());
        let next = |count: &mut u32| std::mem::replace(count, *count + 1);
        let order = |it: Measure| {
            let step = trends.place_ns(it.owner.0, it.due_ns) / trends.width_ns();
            let by_group = next(in_group.entry(it.group()).or_default());
            let by_step = next(in_step.entry((it.owner, step)).or_default());
            ((Reverse(it.class), by_group.min(by_step), by_group), (it.owner, it.due_ns))
        };
        let mut all: Vec<_> = all.into_iter().map(order).collect();
        all.sort_by_key(|&(order, _)| order);
        for (_, key) in all.iter().skip(MAX_FAULTS) {
            self.kept.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::track::findings::Wakeup;

    use super::*;

    #[test]
    fn a_rare_culprit_and_a_quiet_stretch_outlast_a_flood_of_worse_faults() {
        let (mut faults, mut trends) = (Faults::default(), Trends::default());
        let flood = (0..30_000).map(|index| (index, 1000 + index as i64, 1));
        for (due_ns, length_ns, blame) in [(50_000, 2, 3), (90_000, 1, 1)].into_iter().chain(flood)
        {
            let measure = Measure::example(1, due_ns, length_ns, blame);
            let finding = Finding::Wakeup(Wakeup { due_ns, ..Wakeup::default() });
            trends.add(measure);
            faults.add(measure, &finding, &trends);
        }
        let kept = &faults.finish(&trends).findings[&(0, 1)];
        assert_eq!(kept.len(), MAX_FAULTS);
        for due_ns in [29_999, 50_000, 90_000] {
            assert!(kept.iter().any(|it| it.extent_ns().0 == due_ns), "{due_ns}");
        }
    }
}
