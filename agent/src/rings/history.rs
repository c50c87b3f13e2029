//! What the rings still hold of the events that have been merged.

use core::ops::ControlFlow;

use super::Rings;
use super::lane::Lane;
use super::merge::{Cursor, Sink};

impl Rings<'_> {
    /// The instant from which on no ring has forgotten an event.
    pub fn held_since(&self) -> u64 {
        let lapped = self.lanes.iter().map(|lane| &lane.ring).filter(|ring| ring.oldest() > 0);
        let oldest = lapped.filter_map(|ring| ring.batch(ring.oldest()));
        oldest.map(|batch| batch.stamp.saturating_add(1)).max().unwrap_or(0)
    }

    /// Events before this instant are in the older half of a ring, and may soon be overwritten.
    pub fn fading_until(&self) -> u64 {
        let fading = self.lanes.iter().filter_map(|Lane { ring, .. }| {
            let batches = ring.batches(ring.oldest());
            batches.take_while(|batch| ring.end() - batch.position > ring.reach() / 2).last()
        });
        fading.map(|batch| batch.stamp).max().unwrap_or(0)
    }

    /// The earliest instant, from `from_ns` on, since which no event was lost up to `to_ns`.
    pub fn whole_since(&self, from_ns: u64, to_ns: u64) -> u64 {
        let lossy = self.lanes.iter().filter(|lane| lane.whole_ns > from_ns);
        let since = lossy.flat_map(|Lane { ring, .. }| {
            ring.batches(ring.oldest()).scan(0, |before, batch| {
                let began = core::mem::replace(before, batch.stamp);
                (began <= to_ns).then_some(if batch.loss.is_none() { 0 } else { batch.stamp })
            })
        });
        since.fold(from_ns.max(self.start_ns), u64::max)
    }

    /// Has [`recall`](Self::recall) begin at the batch that holds `from_ns`.
    pub fn rewind(&mut self, from_ns: u64) {
        self.recall.clear();
        for Lane { ring, content, .. } in self.lanes.iter() {
            let earlier = ring.batches(ring.oldest()).take_while(|batch| batch.stamp < from_ns);
            let start = earlier.last().map_or(ring.oldest(), |batch| batch.position);
            self.recall.push(Cursor::before(start, content.sieve));
        }
    }

    /// Passes on again the next events up to `to_ns`.
    pub fn recall(&mut self, to_ns: u64, sink: &mut dyn Sink) -> ControlFlow<()> {
        self.pass(sink).merge(&self.lanes, &mut self.recall, to_ns)
    }
}
