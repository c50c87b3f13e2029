//! All of a thread's latencies, in buckets.

use dovetrace_shared::track::{Scale, Spread};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Percentiles;

/// The latencies from `from_ns` to `to_ns`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    /// The least that it can hold.
    pub from_ns: i64,
    /// The greatest.
    pub to_ns: i64,
    /// How many it holds.
    pub count: u64,
}

impl Bucket {
    /// The value that stands for all in it.
    pub fn middle_ns(&self) -> i64 {
        self.from_ns.midpoint(self.to_ns)
    }
}

/// The buckets that are not empty, lowest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Distribution(pub Vec<Bucket>);

impl Distribution {
    /// From numbered buckets in ascending order, with their counts.
    pub fn new(scale: Scale, buckets: impl IntoIterator<Item = (i32, u64)>) -> Self {
        let bucket = |(number, count)| {
            let (from_ns, to_ns) = scale.bounds(number);
            Bucket { from_ns, to_ns, count }
        };
        Self(buckets.into_iter().map(bucket).collect())
    }

    /// From counts on the fine scale, or on the coarse one that a watching agent has.
    pub(super) fn of(buckets: &FxHashMap<i32, u64>, is_coarse: bool) -> Self {
        let mut buckets: Vec<_> = buckets.iter().map(|(&at, &count)| (at, count)).collect();
        buckets.sort_unstable();
        Self::new(if is_coarse { Scale::COARSE } else { Scale::FINE }, buckets)
    }

    /// It in brief, with the `exact` extremes and mean.
    pub(super) fn percentiles(&self, exact: Spread) -> Percentiles {
        let (min, mean, max) = (exact.min_ns, exact.mean_ns(), exact.max_ns);
        let [p50, p90, p99, p999] =
            [0.5, 0.9, 0.99, 0.999].map(|share| self.quantile_ns(share).min(max).max(min));
        Percentiles { min, mean, p50, p90, p99, p999, max }
    }

    /// How many latencies it holds.
    pub fn count(&self) -> u64 {
        self.0.iter().fold(0, |sum, bucket| sum.saturating_add(bucket.count))
    }

    /// The least latency that at least `share` of all do not exceed; 0 if there are none.
    pub fn quantile_ns(&self, share: f64) -> i64 {
        // The margin keeps 0.99 of 500 from rounding up to rank 496.
        let rank = (share * self.count() as f64 - 1e-6).ceil() as u64;
        let mut seen = 0u64;
        let reached = |bucket: &&Bucket| {
            seen = seen.saturating_add(bucket.count);
            seen >= rank
        };
        self.0.iter().find(reached).map_or(0, Bucket::middle_ns)
    }
}
