//! The worst few of any number of findings.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

/// When something began and how long it lasted, as `Finding::extent_ns` gives them.
pub type Extent = (u64, i64);

/// Keeps the longest; of two that are as long, the earlier.
#[derive(Debug)]
pub struct Ranking<T> {
    /// Up to twice as many as are wanted, in no order.
    entries: Vec<(Extent, T)>,
    /// Nothing shorter can be among the worst.
    floor_ns: Option<i64>,
}

impl<T> Default for Ranking<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), floor_ns: None }
    }
}

fn order<T>(&((at_ns, ns), _): &(Extent, T)) -> (Reverse<i64>, u64) {
    (Reverse(ns), at_ns)
}

impl<T> Ranking<T> {
    /// Whether an entry of this length may be among the worst.
    pub fn admits(&self, ns: i64) -> bool {
        self.floor_ns.is_none_or(|floor_ns| ns >= floor_ns)
    }

    /// Takes an entry, if it may be among the `wanted` worst.
    pub fn offer(&mut self, wanted: usize, extent: Extent, entry: impl FnOnce() -> T) {
        if wanted == 0 || !self.admits(extent.1) {
            return;
        }
        self.entries.push((extent, entry()));
        if self.entries.len() > wanted.saturating_mul(2) {
            let last = self.entries.select_nth_unstable_by_key(wanted - 1, order).1;
            self.floor_ns = Some(last.0.1);
            self.entries.truncate(wanted);
        }
    }

    /// Takes back the entry that began at `at_ns`, for a longer one to take its place.
    pub fn withdraw(&mut self, at_ns: u64) {
        self.entries.retain(|((began_ns, _), _)| *began_ns != at_ns);
    }

    /// A lower bound on the number of entries for which `counts` holds. One that was offered twice
    /// counts once.
    pub fn at_least(&self, counts: impl Fn(&T) -> bool) -> u64 {
        let entries = self.entries.iter().filter(|(_, entry)| counts(entry));
        entries.map(|((at_ns, _), _)| at_ns).collect::<FxHashSet<_>>().len() as u64
    }

    /// The `wanted` worst, worst first.
    pub fn worst(&self, wanted: usize) -> impl Iterator<Item = &T> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|entry| order(entry));
        entries.into_iter().take(wanted).map(|(_, entry)| entry)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_longest_stay_and_the_earlier_wins_a_tie_whatever_their_order() {
        let mut ranking = super::Ranking::default();
        for at_ns in (0..1000).map(|index| index * 377 % 1000) {
            ranking.offer(3, (at_ns, at_ns as i64 % 100), || at_ns);
        }
        assert_eq!(ranking.worst(3).copied().collect::<Vec<_>>(), [99, 199, 299]);
    }
}
