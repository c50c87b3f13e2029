//! What the latency benchmarks print: Xenomai's `latency`, EVL's `latmus` and cyclictest.

mod cyclictest;
mod xenomai;

use std::collections::BTreeMap;

use dovetrace_shared::track::Scale;

use super::Error;

/// One run of a benchmark.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Results {
    /// The program that printed them.
    pub tool: &'static str,
    /// The name of its sampling threads in a trace, with `*` for a pid.
    pub thread: String,
    /// The kernel's release, if it is told.
    pub kernel: Option<String>,
    /// How long it ran, or 0.
    pub duration_ns: u64,
    /// The figures of each of those threads.
    pub series: Vec<Series>,
    /// What the reader must know to trust the figures, in sentences.
    pub notes: Vec<String>,
}

/// One thread's latencies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub struct Series {
    /// How many there were, or 0 if that is not told.
    pub count: u64,
    pub min_ns: i64,
    pub mean_ns: i64,
    pub max_ns: i64,
    /// All but the overflows; empty if there is no histogram.
    pub histogram: Counts,
    /// How many lie beyond the histogram, which is anywhere from `overflow_ns` to the maximum.
    pub overflows: u64,
    pub overflow_ns: i64,
    /// The mean and the worst of each second, if those were printed.
    pub second_means: Counts,
    pub second_maxima: Counts,
    pub overruns: u64,
    pub mode_switches: u64,
}

/// How many latencies each bucket holds, by its least value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts(pub BTreeMap<i64, u64>);

impl Counts {
    /// The least value of the bucket that holds `ns`.
    pub fn bucket(ns: i64) -> i64 {
        Scale::FINE.bounds(Scale::FINE.bucket(ns)).0
    }

    fn add(&mut self, ns: i64, count: u64) {
        if count > 0 {
            let slot = self.0.entry(Self::bucket(ns)).or_default();
            *slot = slot.saturating_add(count);
        }
    }

    /// How many there are in all.
    pub fn total(&self) -> u64 {
        self.0.values().fold(0, |sum, &count| sum.saturating_add(count))
    }

    fn sum_ns(&self) -> f64 {
        self.0.iter().map(|(&ns, &count)| ns as f64 * count as f64).sum()
    }

    /// The least, the mean and the greatest.
    fn figures(&self) -> Option<[i64; 3]> {
        let (min, max) = (self.0.first_key_value()?.0, self.0.last_key_value()?.0);
        Some([*min, (self.sum_ns() / self.total() as f64) as i64, *max])
    }
}

/// Why a benchmark's output cannot be used: the end of a sentence.
type Unclear = &'static str;

const SEVERAL_RUNS: Unclear = "it holds several runs: give each in a file of its own";

/// Takes the lines of a text, and gives the results that are among them.
#[derive(Default)]
pub(super) struct Collector {
    cyclictest: cyclictest::Output,
    xenomai: xenomai::Output,
    /// The first line that leaves the results unclear.
    fault: Option<String>,
}

impl Collector {
    pub fn take(&mut self, number: u64, line: &str) {
        if self.fault.is_none() {
            let taken = self.cyclictest.take(line).and_then(|()| self.xenomai.take(line));
            self.fault = taken.err().map(|why| format!("at line {number}, {why}"));
        }
    }

    pub fn finish(self) -> Result<Option<Results>, Error> {
        let results = match (self.fault, self.cyclictest.finish(), self.xenomai.finish()) {
            (Some(fault), ..) | (_, Err(fault), _) => Err(fault),
            (_, Ok(Some(_)), Some(_)) => Err(SEVERAL_RUNS.into()),
            (_, Ok(one), other) => Ok(one.or(other)),
        };
        results.map_err(Error::UnclearResults)
    }
}

/// A figure in microseconds as nanoseconds.
fn nanos(micros: &str) -> Option<i64> {
    let micros = micros.trim().parse::<f64>().ok().filter(|micros| micros.is_finite())?;
    Some((micros * 1000.0).round() as i64)
}

/// The length of `hh:mm:ss` in seconds.
fn seconds(text: &str) -> Option<u64> {
    let part = |sum: u64, part: &str| sum.checked_mul(60)?.checked_add(part.parse().ok()?);
    text.trim().split(':').try_fold(0, part)
}
