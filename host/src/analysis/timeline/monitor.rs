//! Takes the pulse of a live stream at intervals.

use rustc_hash::FxHashMap;

use super::reading::{Reading, Stretch};
use super::{Life, Pulse};
use crate::analysis::counts::CountsAnalysis;
use crate::analysis::timing::{Bucket, LatencyAnalysis, Options, ThreadLatency};
use crate::stream::{Catalog, Consumer, Event, Flow, Item, WatchSums};

/// How many intervals a thread's history spans.
const HISTORY: usize = 120;

/// Consumes a stream, and gives a [`Pulse`] to `deliver` for each interval of the stream's own
/// time. In watch mode the agent's summaries set the pace.
pub struct Monitor<F> {
    latency: LatencyAnalysis,
    counts: CountsAnalysis,
    interval_ns: u64,
    deliver: F,
    last: Reading,
    /// When `last` was read; unknown at the start and after a restart.
    last_ns: Option<u64>,
    histories: FxHashMap<Life, Vec<Option<i64>>>,
}

impl<F: FnMut(Pulse)> Monitor<F> {
    /// A monitor that has seen nothing.
    pub fn new(options: Options, interval_ns: u64, deliver: F) -> Self {
        Self {
            latency: LatencyAnalysis::new(options),
            counts: CountsAnalysis::default(),
            interval_ns,
            deliver,
            last: Reading::default(),
            last_ns: None,
            histories: FxHashMap::default(),
        }
    }

    /// Ends the stream, and gives the pulse of all of it.
    pub fn finish(&mut self, catalog: &Catalog) -> Pulse {
        let end = Reading::whole(self.latency.finish(catalog), &self.counts.result(catalog));
        self.extend_histories(&end);
        end.pulse(catalog, |thread| self.history(thread))
    }

    fn read(&self, catalog: &Catalog) -> Reading {
        let latency = self.latency.snapshot(catalog);
        Reading::new(latency, self.counts.totals(), self.counts.duration_ns(catalog))
    }

    fn take_pulse(&mut self, from_ns: u64, to_ns: u64, catalog: &Catalog) {
        let end = self.read(catalog);
        self.extend_histories(&end);
        let stretch = Stretch { start: &self.last, end: &end, length_ns: to_ns - from_ns };
        let pulse = stretch.pulse(catalog, |thread| self.history(thread));
        (self.deliver)(pulse);
        (self.last, self.last_ns) = (end, Some(to_ns));
    }

    fn history(&self, thread: &ThreadLatency) -> Vec<Option<i64>> {
        self.histories.get(&thread.life).cloned().unwrap_or_default()
    }

    fn extend_histories(&mut self, end: &Reading) {
        for thread in &end.latency.threads {
            let history = self.histories.entry(thread.life).or_default();
            history.drain(..history.len().saturating_sub(HISTORY - 1));
            history.push(worst_since(self.last.thread(thread.life), thread));
        }
    }
}

/// The worst latency since `earlier`, from the highest bucket that has grown.
fn worst_since(earlier: Option<&ThreadLatency>, thread: &ThreadLatency) -> Option<i64> {
    let before = earlier.map_or(&[][..], |earlier| &earlier.histogram.0);
    let has_grown = |bucket: &&Bucket| {
        let place = before.binary_search_by_key(&bucket.from_ns, |old| old.from_ns);
        place.map_or(true, |place| before[place].count < bucket.count)
    };
    let highest = thread.histogram.0.iter().rfind(has_grown)?;
    Some(highest.middle_ns().min(thread.latency_ns.max))
}

impl<F: FnMut(Pulse)> Consumer for Monitor<F> {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.latency.event(event, catalog)?;
        self.counts.event(event, catalog)?;
        if catalog.facts.watch.is_none() {
            let from_ns = *self.last_ns.get_or_insert(event.at_ns);
            if event.at_ns.saturating_sub(from_ns) >= self.interval_ns.max(1) {
                self.latency.review(event.at_ns);
                self.take_pulse(from_ns, event.at_ns, catalog);
            }
        }
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.latency.item(item, catalog)?;
        self.counts.item(item, catalog)?;
        match item {
            Item::Sums(WatchSums { summary, .. }) => {
                let from_ns = self.last_ns.unwrap_or(summary.from_ns);
                // A little early is on time: the agent's interval is often the same as ours.
                let due_ns = if self.last_ns.is_some() { self.interval_ns / 4 * 3 } else { 0 };
                if summary.to_ns.saturating_sub(from_ns) > due_ns {
                    self.take_pulse(from_ns, summary.to_ns, catalog);
                }
            }
            Item::Restart => (self.last, self.last_ns) = (self.read(catalog), None),
            _ => {}
        }
        Flow::Continue(())
    }
}
