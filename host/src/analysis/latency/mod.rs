//! Wake-up latency and its causes, in the types of the first release.
//!
//! They stay as released. A cause that they lack, such as throttling, is `Unknown` here, and
//! a loop that stopped is told in the notes. The sentences have both.

mod convert;
mod result;

use dovetrace_shared::track::{
    Culprit, Finding, Observer, Phase, Reason, Rules, Thread, ToV1, findings,
};

pub use super::timing::{
    Bucket, CpuTime, Distribution, IrqTime, MAX_THREADS, Percentiles, Place, ProgramError,
    Programs, Range, ThreadTime, Totals, Watch, irq_name, thread_name,
};
pub use result::*;

use super::timing::{self, Measuring, Word};
use crate::stream::{Catalog, Consumer, Event, Flow, Item, WatchSums};

/// What to measure, and how much of it to keep.
#[derive(Clone, Debug)]
pub struct Options {
    /// What counts as late.
    pub rules: Rules,
    /// How many entries each of a thread's lists keeps.
    pub worst: usize,
    /// Patterns for the names or pids of the threads to report; the real-time ones if empty.
    pub threads: Vec<String>,
    /// The programs and libraries in which to look up user addresses.
    pub programs: Programs,
}

impl Default for Options {
    fn default() -> Self {
        let timing::Options { rules, worst, threads, programs, .. } = Default::default();
        Self { rules, worst, threads, programs }
    }
}

impl Options {
    fn renewed(self) -> timing::Options {
        let Self { rules, worst, threads, programs } = self;
        timing::Options { rules, worst, threads, programs, ..Default::default() }
    }
}

/// An observer that wants nothing.
#[derive(Debug, Default)]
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
        Self { observer: Unobserved, measuring: Measuring::new(options.renewed(), false) }
    }
}

impl<O: Observer> LatencyAnalysis<O> {
    /// The same, with an observer.
    pub fn observed(options: Options, observer: O) -> Self {
        Self { observer, measuring: Measuring::new(options.renewed(), true) }
    }

    /// The result so far.
    pub fn snapshot(&self, catalog: &Catalog) -> Latency {
        (&self.measuring.snapshot(catalog)).into()
    }

    /// Ends the stream, and gives the result.
    pub fn finish(&mut self, catalog: &Catalog) -> Latency {
        self.measuring.end_tracking(catalog, &mut ToV1(&mut self.observer));
        self.snapshot(catalog)
    }
}

impl<O: Observer> Consumer for LatencyAnalysis<O> {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.measuring.event(event, catalog, &mut ToV1(&mut self.observer));
        Flow::Continue(())
    }

    /// A program written against the release may feed in items of its own, and knows only `Finding`
    /// and `Summary`. So those are counted here, and `Measured` is not.
    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        let mut take =
            |item: Item<'_>| self.measuring.item(item, catalog, &mut ToV1(&mut self.observer));
        match item {
            Item::Finding(thread, finding) => take(Item::Measured(&thread.into(), &finding.into())),
            Item::Summary(summary) => {
                let threads =
                    summary.threads.iter().map(|(stats, buckets)| (stats.into(), buckets.clone()));
                let (summary, threads) = (summary.clone(), threads.collect());
                take(item);
                take(Item::Sums(&WatchSums { summary, threads, ..WatchSums::default() }));
            }
            // It repeats a `Finding`. `Sums` can pass, since they replace the earlier ones and do
            // not add to them.
            Item::Measured(..) => {}
            _ => take(item),
        }
        Flow::Continue(())
    }
}

/// A culprit's name, else its number or address.
pub fn culprit_name(culprit: &Culprit, catalog: &Catalog) -> Option<String> {
    match culprit {
        Culprit::Irq { name, .. } if !name.is_empty() => {
            Some(String::from_utf8_lossy(name.as_bytes()).into())
        }
        _ => timing::culprit_name(&(*culprit).into(), catalog),
    }
}

/// Why a thread relaxed, as JSON has it.
pub fn reason_name(reason: Reason) -> &'static str {
    findings::Reason::from(reason).name()
}

/// When in its life it did, as JSON has it.
pub fn phase_name(phase: Phase) -> &'static str {
    findings::Phase::from(phase).name()
}
