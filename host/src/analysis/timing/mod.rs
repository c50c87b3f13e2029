//! Wake-ups, cycles and stops with their causes: the shared tracker's findings, ranked, named and
//! judged. Every command uses this; [`latency`](super::latency) is its public, frozen form.

mod advice;
mod chains;
mod distribution;
mod doubts;
mod entries;
mod excerpt;
mod explain;
mod figures;
mod guest;
mod hidden;
mod kinds;
mod landing;
mod ledger;
mod measuring;
mod names;
mod phases;
mod programs;
mod ranking;
mod recorded;
mod remarks;
mod reported;
mod result;
mod selection;
mod sentences;
mod silences;
mod sites;
mod stacks;
mod survey;
#[cfg(test)]
mod tests;
mod tracking;
mod turns;
mod usage;
mod verdict;
mod windows;
mod words;

use dovetrace_shared::track::Rules;
use dovetrace_shared::track::chains::ChainRules;
use dovetrace_shared::track::findings::{Finding, Observer, Thread};

pub use chains::{
    Chain, Identity as ChainIdentity, StageShare, StageTime, WorstChainCycle, blame as blame_stage,
    identity_of, title as chain_title,
};
pub use distribution::{Bucket, Distribution};
pub use doubts::DoubtKind;
pub use entries::*;
pub use figures::*;
pub use landing::Landing;
pub use ledger::MAX_THREADS;
pub use measuring::{Correction, Measuring, Selected};
pub use names::{Who, culprit_name, irq_name, is_kernel_thread, thread_name};
pub use phases::{CyclePhase, PhaseTimes};
pub use programs::{Place, ProgramError, Programs};
pub use reported::{Reported, ReportedTotal};
pub use result::*;
pub use silences::{Side, Silence};
pub use sites::{CallSite, mode_switch};
pub use turns::Ran;
pub use verdict::{Status, Verdict, troubled};
pub use words::{Word, cause_by_word, class_title, word};

use crate::stream::{Catalog, Consumer, Event, Flow, Item};

/// What to measure, and how much of it to keep.
#[derive(Clone, Debug)]
pub struct Options {
    /// What counts as late.
    pub rules: Rules,
    /// The chains of threads that the user names. Those that recur regularly are found without
    /// that.
    pub chains: ChainRules,
    /// How many entries each of a thread's lists keeps.
    pub worst: usize,
    /// Patterns for the names or pids of the threads to report; the real-time ones if empty.
    pub threads: Vec<String>,
    /// The programs and libraries in which to look up user addresses.
    pub programs: Programs,
}

impl Default for Options {
    fn default() -> Self {
        let (rules, chains, threads, programs) = Default::default();
        Self { rules, chains, worst: 10, threads, programs }
    }
}

/// An observer that wants nothing.
pub struct Unobserved;

impl Observer for Unobserved {
    fn finding(&mut self, _: &Thread, _: &Finding) {}
}

/// Consumes a stream and gives its [`Latency`].
pub struct LatencyAnalysis<O = Unobserved> {
    /// Also takes every span as it comes, and the findings of the threads that the result would
    /// have by then. In watch mode only notable findings come, and the spans of each window.
    pub observer: O,
    measuring: Measuring,
}

impl LatencyAnalysis {
    /// An analysis that has seen nothing.
    pub fn new(options: Options) -> Self {
        Self { observer: Unobserved, measuring: Measuring::new(options, false) }
    }
}

impl<O: Observer> LatencyAnalysis<O> {
    /// The same, with an observer.
    pub fn observed(options: Options, observer: O) -> Self {
        Self { observer, measuring: Measuring::new(options, true) }
    }

    /// All events up to `complete_ns` have come: counts the open cycles that have broken a limit by
    /// then, and the loops that stand still.
    pub fn review(&mut self, complete_ns: u64) {
        self.measuring.review(complete_ns, &mut self.observer);
    }

    /// The result so far.
    pub fn snapshot(&self, catalog: &Catalog) -> Latency {
        self.measuring.snapshot(catalog)
    }

    /// For each thread with `selected` findings a result that lists those alone, and the chains of
    /// `latency` with their selected inputs after their worst.
    pub fn explain(
        &self,
        selected: &Selected,
        latency: &Latency,
        catalog: &Catalog,
    ) -> (Vec<ThreadLatency>, Vec<Chain>) {
        self.measuring.explain(selected, latency, catalog)
    }

    /// There is one if an excerpt has ended since the last call, by a restart or with the stream.
    pub fn take_correction(&mut self) -> Option<Correction> {
        self.measuring.correction.take()
    }

    /// Ends the stream, and gives the result.
    pub fn finish(&mut self, catalog: &Catalog) -> Latency {
        self.measuring.end_tracking(catalog, &mut self.observer);
        self.snapshot(catalog)
    }
}

impl<O: Observer> Consumer for LatencyAnalysis<O> {
    #[inline]
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.measuring.event(event, catalog, &mut self.observer);
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.measuring.item(item, catalog, &mut self.observer);
        Flow::Continue(())
    }
}
