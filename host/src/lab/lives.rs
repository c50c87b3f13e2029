//! What a run's final sums do not show of a thread: the names that it had before, and when it exited.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use dovetrace_shared::track::findings::StopKind;
use dovetrace_shared::track::{Finding, Name, Stats};

use crate::analysis::regression::{MIN_WAKEUPS, ThreadDigest, is_kernel_thread, without_pids};
use crate::analysis::timing::{Percentiles, ThreadLatency, Totals};
use crate::config::nanos;
use crate::stream::{Catalog, Consumer, Event, Flow, Item};

/// The most threads, and the most names of each, that are followed.
const MAX_LIVES: usize = 16_384;
const MAX_NAMES: usize = 16;
/// A thread with fewer wake-ups had a task to do once, such as a part of the start.
const MIN_LOOP_WAKEUPS: u64 = 10;
/// A program that is told to run for exactly the night's duration may end this much early.
const SLACK_NS: u64 = 1_000_000_000;

/// A thread under one of its names.
#[derive(Default)]
struct Named {
    /// Its findings. The agent keeps the worst, so these are a lower bound.
    found: Stats,
    /// Its last sums.
    summed: Stats,
}

struct Life {
    names: Vec<(Name, Named)>,
    /// Its earliest finding, or the first round of sums that has it.
    first_ns: u64,
    /// The first round in which it had exited.
    exited_by_ns: Option<u64>,
}

/// Follows the threads of a watch.
#[derive(Default)]
pub(super) struct Lives {
    /// As [`ThreadLatency::life`] has them.
    lives: BTreeMap<(u32, u64), Life>,
    restarts: u32,
    /// What the latest round covers.
    extent_ns: (u64, u64),
}

/// A thread that exited before the run's end, and that none replaced.
pub(super) struct Exit {
    /// Its name, without a pid.
    pub name: String,
    /// About how long after the run's start.
    pub after_ns: u64,
}

/// When a thread was there, as far as is known.
struct Span {
    serial: u64,
    wakeups: u64,
    first_ns: u64,
    /// The earliest instant at which it can have exited.
    lasted_to_ns: u64,
    exited_ns: Option<u64>,
}

impl Lives {
    /// The figures of a thread under each name but its last.
    pub fn earlier_names(&self, thread: &ThreadLatency) -> Vec<ThreadDigest> {
        let figures = |(name, Named { found, summed }): &(Name, Named)| {
            let most = |count: fn(&Stats) -> u64| count(found).max(count(summed));
            let max = found.latency.max_ns.max(summed.latency.max_ns);
            ThreadDigest {
                name: String::from_utf8_lossy(name.as_bytes()).into(),
                pid: thread.pid,
                latency_ns: Percentiles { max, ..Percentiles::default() },
                totals: Totals {
                    overruns: most(|it| it.overruns),
                    deadline_misses: most(|it| it.deadline_misses),
                    mode_switches: most(|it| it.mode_switches),
                    ..Totals::default()
                },
                ..ThreadDigest::default()
            }
        };
        let names = self.lives.get(&thread.life).into_iter().flat_map(|life| &life.names);
        names.map(figures).filter(|it| !it.name.is_empty() && it.name != thread.name).collect()
    }

    /// Those of `threads` that left a run of this `duration` early. `is_named` tells of a thread
    /// whether the user has asked for it, so that it counts however seldom it woke.
    pub fn exits(
        &self,
        threads: &[ThreadLatency],
        duration: Duration,
        is_named: impl Fn(&str) -> bool,
    ) -> Vec<Exit> {
        let (from_ns, to_ns) = self.extent_ns;
        let length_ns = to_ns.saturating_sub(from_ns).min(nanos(duration));
        let (mut by_name, mut named) = (BTreeMap::<String, Vec<Span>>::new(), BTreeSet::new());
        for thread in threads.iter().filter(|it| it.life.0 == self.restarts) {
            let name = without_pids(&thread.name, thread.pid);
            named.extend(is_named(&thread.name).then(|| name.clone()));
            by_name.entry(name).or_default().extend(self.span(thread, length_ns));
        }
        let exit = |(name, spans): (String, Vec<Span>)| {
            let last_begun = spans.iter().map(|it| (it.first_ns, it.serial)).max()?;
            let is_replaced =
                |it: &Span| last_begun.0 >= it.lasted_to_ns && last_begun.1 > it.serial;
            // Workers that come and go, or a program that is run again and again, can be between
            // two lives at the end.
            let (least, before_ns) =
                match spans.iter().any(|it| it.exited_ns.is_some() && is_replaced(it)) {
                    true => (MIN_WAKEUPS, length_ns / 4 * 3),
                    false if named.contains(&name) => (0, length_ns.saturating_sub(SLACK_NS)),
                    false => (MIN_LOOP_WAKEUPS, length_ns.saturating_sub(SLACK_NS)),
                };
            let loops = spans.iter().filter(|it| it.wakeups >= least && !is_replaced(it));
            let after_ns = loops.filter_map(|it| it.exited_ns).min()?.saturating_sub(from_ns);
            (after_ns < before_ns && !is_kernel_thread(&name)).then_some(Exit { name, after_ns })
        };
        by_name.into_iter().filter_map(exit).collect()
    }

    fn span(&self, thread: &ThreadLatency, length_ns: u64) -> Option<Span> {
        let Life { first_ns, exited_by_ns, .. } = *self.lives.get(&thread.life)?;
        // A killed thread is reported as a stop, and not as an exit that `--accept` could allow.
        let is_killed = thread.stops.iter().any(|stop| stop.kind == StopKind::Killed);
        let exited_by_ns = exited_by_ns.filter(|_| !is_killed);
        let time = thread.time;
        let own_ns =
            time.out_of_band_ns.saturating_add(time.in_band_ns).saturating_add(time.waiting_ns);
        let period_ns = thread.period_ns.map_or(0, |period| period.mean.unsigned_abs());
        let lasted_to_ns =
            first_ns.saturating_add(own_ns.max(period_ns.saturating_mul(thread.cycles)));
        // Rounds of sums can be far apart, so `exited_by_ns` can be well after the exit. The
        // thread's own times give a closer date but err low, so they are used only if they end well
        // before the run does.
        let is_short = lasted_to_ns.saturating_sub(self.extent_ns.0) < length_ns / 4 * 3;
        let exited_ns =
            exited_by_ns.map(|by_ns| if is_short { by_ns.min(lasted_to_ns) } else { by_ns });
        let lasted_to_ns =
            exited_ns.map_or(u64::MAX, |ns| ns.min(lasted_to_ns.saturating_sub(period_ns)));
        Some(Span {
            serial: thread.life.1,
            wakeups: thread.wakeups,
            first_ns,
            lasted_to_ns,
            exited_ns,
        })
    }

    fn life(&mut self, serial: u64, at_ns: u64) -> Option<&mut Life> {
        let key = (self.restarts, serial);
        if self.lives.len() >= MAX_LIVES && !self.lives.contains_key(&key) {
            return None;
        }
        let new = Life { names: Vec::new(), first_ns: at_ns, exited_by_ns: None };
        let life = self.lives.entry(key).or_insert(new);
        life.first_ns = life.first_ns.min(at_ns);
        Some(life)
    }
}

impl Life {
    fn named(&mut self, name: Name) -> Option<&mut Named> {
        if self.names.len() < MAX_NAMES && self.names.iter().all(|(known, _)| *known != name) {
            self.names.push((name, Named::default()));
        }
        self.names.iter_mut().find(|(known, _)| *known == name).map(|(_, named)| named)
    }

    fn found(&mut self, name: Name, finding: &Finding) {
        self.named(name).into_iter().for_each(|named| named.found.count(finding));
    }

    fn summed(&mut self, stats: &Stats, to_ns: u64) {
        if self.exited_by_ns.is_none() {
            self.exited_by_ns = stats.thread.exited.then_some(to_ns);
            self.named(stats.thread.name).into_iter().for_each(|it| it.summed.clone_from(stats));
        }
    }
}

impl Consumer for Lives {
    fn event(&mut self, _: &Event<'_>, _: &Catalog) -> Flow {
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, _: &Catalog) -> Flow {
        match item {
            Item::Finding(thread, finding) => {
                if let Some(life) = self.life(thread.serial, finding.extent_ns().0) {
                    life.found(thread.name, finding);
                }
            }
            Item::Summary(summary) => {
                self.extent_ns = (summary.from_ns, summary.to_ns);
                for (stats, _) in &summary.threads {
                    if let Some(life) = self.life(stats.thread.serial, summary.to_ns) {
                        life.summed(stats, summary.to_ns);
                    }
                }
            }
            Item::Restart => self.restarts += 1,
            _ => {}
        }
        Flow::Continue(())
    }
}
