//! Wake-up latency and its causes: the shared tracker's findings, ranked and named.

mod distribution;
mod result;

use std::path::PathBuf;

use dovetrace_shared::track::{Finding, Observer, Rules, Thread};

pub use distribution::{Bucket, Distribution};
pub use result::*;

use crate::stream::{Catalog, Consumer, Event, Flow};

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
    pub programs: Vec<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self { rules: Rules::default(), worst: 10, threads: Vec::new(), programs: Vec::new() }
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
    /// Also takes every finding and span as it comes. In watch mode only notable findings come.
    pub observer: O,
}

impl LatencyAnalysis {
    /// An analysis that has seen nothing.
    pub fn new(options: Options) -> Self {
        Self::observed(options, Unobserved)
    }
}

impl<O: Observer> LatencyAnalysis<O> {
    /// The same, with an observer.
    pub fn observed(_options: Options, observer: O) -> Self {
        Self { observer }
    }

    /// The result so far.
    pub fn snapshot(&self, _catalog: &Catalog) -> Latency {
        Latency::default()
    }

    /// Ends the stream, and gives the result.
    pub fn finish(&mut self, catalog: &Catalog) -> Latency {
        self.snapshot(catalog)
    }
}

impl<O: Observer> Consumer for LatencyAnalysis<O> {
    fn event(&mut self, _event: &Event<'_>, _catalog: &Catalog) -> Flow {
        Flow::Continue(())
    }
}
