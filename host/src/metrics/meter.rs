//! Turns a watch's sums into counters. Sums are for each thread and start anew with each watch;
//! counters are for each name and only ever rise.

use std::sync::Mutex;
use std::time::Instant;

use dovetrace_shared::track::Scale;
use dovetrace_shared::track::findings::{Cause, Class, Finding, Stop, StopKind, Thread};
use dovetrace_shared::track::sums::{MAX_BLAMES, Sums};
use rustc_hash::FxHashMap;

use super::counters::{BOUNDS_US, BoardCounters, Counts, ThreadCounters, catch_up};
use crate::analysis::timing::{Who, Word, thread_name};
use crate::stream::{Catalog, Consumer, Event, Flow, Item, WatchSums};

/// How many of a thread's latest stops are remembered. Each is told of several times.
const MAX_STOPS: usize = 64;

/// What has been counted of one life of a thread.
#[derive(Default)]
struct Life {
    counts: Counts,
    /// Late wake-ups, by their blame's place in its sums.
    blames: [u64; MAX_BLAMES],
    stops_ns: Vec<u64>,
    has_exited: bool,
}

/// What has been counted of one watch.
#[derive(Default)]
struct Counted {
    /// When it began, which tells it from the next.
    from_ns: Option<u64>,
    /// By serial number.
    lives: FxHashMap<u64, Life>,
    /// Each named chain's deadline misses, by its id.
    chain_misses: FxHashMap<u32, u64>,
    late_interrupts: u64,
    untracked: u64,
}

/// Consumes one board's sessions, one after another.
pub struct Meter<'a> {
    counters: &'a Mutex<BoardCounters>,
    counted: Counted,
    /// Stops that came since the last sums, by which time the thread may have gone on.
    stops: Vec<(u64, Stop)>,
}

impl<'a> Meter<'a> {
    pub fn new(counters: &'a Mutex<BoardCounters>) -> Self {
        Self { counters, counted: Counted::default(), stops: Vec::new() }
    }

    fn take_sums(&mut self, all: &WatchSums, catalog: &Catalog) {
        let board = &mut *self.counters.lock().unwrap();
        let (counted, from_ns) = (&mut self.counted, Some(all.summary.from_ns));
        if counted.from_ns != from_ns {
            *counted = Counted { from_ns, ..Counted::default() };
            board.restarts += u64::from(board.summed.is_some());
        }
        (board.summed, board.sees_stops) = (Some(Instant::now()), !all.is_version_1);
        board.loss = catalog.total_loss();
        let overall = all.overall;
        catch_up(&mut board.late_interrupts, &mut counted.late_interrupts, overall.late_interrupts);
        catch_up(&mut board.untracked, &mut counted.untracked, overall.untracked);
        for (chain, _) in all.chains.values().filter(|(chain, _)| chain.deadline_ns.is_some()) {
            let names = chain.stages.iter().map(|it| String::from_utf8_lossy(it.name.as_bytes()));
            let misses = board.chain_misses(names.collect::<Vec<_>>().join(","));
            catch_up(
                misses,
                counted.chain_misses.entry(chain.id).or_default(),
                chain.deadline_misses,
            );
        }
        board.threads.values_mut().for_each(|thread| thread.stopped = 0);
        // As in `latency`, an out-of-band core's threads hide Linux's.
        let top_class = all.threads.iter().map(|(sums, _)| sums.thread.class).max();
        for (sums, buckets) in all.threads.iter().filter(|it| Some(it.0.thread.class) == top_class)
        {
            let life = counted.lives.entry(sums.thread.serial).or_default();
            if std::mem::replace(&mut life.has_exited, sums.thread.exited) {
                continue;
            }
            let name = thread_name(sums.thread.pid, &sums.thread.name, catalog);
            let counters = board.thread(class_label(&sums.thread), name);
            life.count(counters, sums, buckets, catalog);
            let told = self.stops.iter().filter(|(serial, _)| *serial == sums.thread.serial);
            for stop in told.map(|(_, stop)| stop).chain(&sums.thread.stop) {
                life.count_stop(counters, stop);
            }
        }
        self.stops.clear();
    }
}

fn class_label(thread: &Thread) -> &'static str {
    if thread.is_kernel && thread.class == Class::RealTime { "kernel" } else { thread.class.name() }
}

impl Life {
    fn count(
        &mut self,
        counters: &mut ThreadCounters,
        sums: &Sums,
        buckets: &[(i32, u64)],
        catalog: &Catalog,
    ) {
        let mut now = Counts {
            latency_sum_ns: sums.latency.sum_ns.try_into().unwrap_or(0),
            unmeasured: sums.thread.unmeasured,
            overruns: sums.overruns,
            deadline_misses: sums.deadline_misses,
            mode_switches: sums.mode_switches,
            ..Counts::default()
        };
        for &(bucket, count) in buckets {
            // A bucket goes by its upper end, so that no latency looks lower than it was.
            let (_, to_ns) = Scale::COARSE.bounds(bucket);
            let place = BOUNDS_US.partition_point(|bound_us| bound_us * 1000 < to_ns);
            now.buckets[place] = now.buckets[place].saturating_add(count);
        }
        counters.counts.catch_up(&mut self.counts, now);
        // This creates the series, so that a query on a thread that was never late gives 0 and not
        // an empty result.
        counters.late_by(Cause::Unknown, String::new());
        for (blame, counted) in sums.blames.0.iter().zip(&mut self.blames) {
            if blame.cost.count > *counted {
                let culprit = Who::behind(blame.cause, blame.culprit, catalog);
                let late =
                    counters.late_by(blame.cause, culprit.map(|it| it.name).unwrap_or_default());
                catch_up(late, counted, blame.cost.count);
            }
        }
        let max_ns = (sums.latency.count > 0).then_some(sums.latency.max_ns);
        counters.max_latency_ns = counters.max_latency_ns.max(max_ns);
        counters.stopped += u64::from(sums.thread.stop.is_some() && !sums.thread.exited);
        if let Some(rules) = &catalog.facts.watch {
            counters.threshold_ns = rules.threshold_ns(&sums.thread.name);
            counters.deadline_ns = rules.deadline.of(&sums.thread.name);
        }
    }

    fn count_stop(&mut self, counters: &mut ThreadCounters, stop: &Stop) {
        if self.stops_ns.contains(&stop.at_ns) {
            return;
        }
        self.stops_ns.drain(..self.stops_ns.len().saturating_sub(MAX_STOPS - 1));
        self.stops_ns.push(stop.at_ns);
        for (count, kind) in counters.stops.iter_mut().zip(StopKind::ALL) {
            *count += u64::from(*kind == stop.kind);
        }
    }
}

impl Consumer for Meter<'_> {
    fn event(&mut self, _: &Event<'_>, _: &Catalog) -> Flow {
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        match item {
            Item::Sums(sums) => self.take_sums(sums, catalog),
            Item::Measured(thread, Finding::Stop(stop)) if self.stops.len() < MAX_STOPS => {
                self.stops.push((thread.serial, *stop));
            }
            Item::Gap(gap) => {
                let board = &mut *self.counters.lock().unwrap();
                board.uncounted_losses += u64::from(gap.loss.uncounted);
            }
            Item::Restart => (self.counted, self.stops) = Default::default(),
            _ => {}
        }
        Flow::Continue(())
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::track::findings::Culprit;

    use super::*;

    fn sums(from_ns: u64, lives: &[(u64, &str, u64)]) -> WatchSums {
        let mut all = WatchSums::default();
        all.summary.from_ns = from_ns;
        for &(serial, name, late) in lives {
            let thread = Thread { serial, name: name.into(), ..Thread::default() };
            let mut sums = Sums { thread, late, ..Sums::default() };
            let culprit = Culprit::Task { pid: 7, name: format!("job-{serial}").as_str().into() };
            (0..late).for_each(|_| sums.blames.add(Cause::Preempted, culprit, 1));
            all.threads.push((sums, Vec::new()));
        }
        all
    }

    fn late(counters: &Mutex<BoardCounters>) -> u64 {
        counters.lock().unwrap().threads.values().flat_map(|it| it.culprits.values()).sum()
    }

    #[test]
    fn nothing_counts_twice_and_no_counter_falls() {
        let (counters, catalog) = (Mutex::default(), Catalog::default());
        let mut meter = Meter::new(&counters);
        let rounds = [
            (sums(10, &[(1, "servo", 2), (2, "servo", 1)]), 3),
            // A host that joins again hears no more of a thread that has exited.
            (sums(10, &[(1, "servo", 2)]), 3),
            (sums(10, &[(1, "renamed", 4)]), 5),
            (sums(99, &[(1, "servo", 1)]), 6),
        ];
        for (round, total) in rounds {
            meter.take_sums(&round, &catalog);
            assert_eq!(late(&counters), total);
        }
        assert_eq!(counters.lock().unwrap().restarts, 1);
    }

    #[test]
    fn names_past_the_bounds_are_pooled() {
        let counters = Mutex::default();
        let names: Vec<_> = (0..1000).map(|number| format!("worker-{number}")).collect();
        let lives: Vec<_> = (0..).zip(&names).map(|(serial, name)| (serial, &**name, 1)).collect();
        Meter::new(&counters).take_sums(&sums(0, &lives), &Catalog::default());
        assert_eq!(late(&counters), 1000);
        let threads = &counters.lock().unwrap().threads;
        assert_eq!(threads.len(), 65);
        assert_eq!(threads.values().map(|it| it.culprits.len()).max(), Some(17));
    }
}
