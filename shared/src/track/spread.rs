//! A summary of some lengths of time.

use serde::{Deserialize, Serialize};

/// Count, extremes and sum of some times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    /// How many.
    pub count: u64,
    /// The least, or 0 if there are none.
    pub min_ns: i64,
    /// The greatest, or 0 if there are none.
    pub max_ns: i64,
    /// Their sum.
    pub sum_ns: i64,
}

impl Spread {
    /// Counts one time.
    pub fn add(&mut self, ns: i64) {
        self.merge(Self { count: 1, min_ns: ns, max_ns: ns, sum_ns: ns });
    }

    /// Counts all of `other`'s times.
    pub fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            self.count = self.count.saturating_add(other.count);
            self.min_ns = self.min_ns.min(other.min_ns);
            self.max_ns = self.max_ns.max(other.max_ns);
            self.sum_ns = self.sum_ns.saturating_add(other.sum_ns);
        }
    }

    /// Their mean, or 0 if there are none.
    pub fn mean_ns(&self) -> i64 {
        self.sum_ns / (self.count as i64).max(1)
    }
}
