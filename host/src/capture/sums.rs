//! Keeps a watch's sums, of which the agent sends only those that have changed.

use std::collections::BTreeMap;

use dovetrace_shared::track::findings::Culprit;
use dovetrace_shared::track::phases::PhaseSums;
use dovetrace_shared::track::sums::{self, HandlerSums, Overall};
use dovetrace_shared::track::{CpuUsage, IrqUsage, Stats};
use dovetrace_shared::wire::Message;
use dovetrace_shared::wire::tagged::{self, PhaseBuckets};

use crate::stream::{MAX_CPUS, WatchSums};

/// The most threads, exited ones included, whose sums are kept.
const MAX_THREADS: usize = 16_384;
/// The most chains whose sums are kept.
const MAX_CHAINS: u32 = 256;
/// The most buckets of a histogram, and of all.
const MAX_BUCKETS: usize = 2048;
const MAX_ALL_BUCKETS: usize = 1 << 20;
/// A consumer reads all sums at each summary. With more than this many it is given only some of the
/// summaries, and the last: its time then grows with the capture, and not with its square.
const SUMS_PER_ROUND: usize = 8192;
/// The most interrupts, the most kinds of event, the most handlers and the most phases, in all.
const MAX_COUNTS: usize = 1 << 18;

/// The sums of one recording.
#[derive(Default)]
pub struct Sums {
    /// Its threads are changed in place: most of them may have exited long ago.
    all: WatchSums,
    /// Each thread's place in it, by serial number.
    places: BTreeMap<u64, usize>,
    /// Sums that there was no room for.
    refused: u64,
    buckets: usize,
    /// Rounds that have closed since a summary was given.
    rounds: usize,
    cpus: BTreeMap<u32, CpuUsage>,
    irqs: BTreeMap<(u32, i32), IrqUsage>,
    events: BTreeMap<(u32, u16), u64>,
    handlers: BTreeMap<u64, HandlerSums>,
    /// That of the open round, unless the round is in version 1.
    overall: Option<Overall>,
}

impl Sums {
    /// Takes a message, if it has sums. Gives them all when it closes a round.
    pub fn take(&mut self, message: Message<'_>) -> Option<&WatchSums> {
        match message {
            Message::ThreadSums(stats) => self.enter_thread((&stats).into(), stats),
            Message::Buckets { serial, counts } => self.enter_buckets(serial, counts.iter()),
            Message::CpuSums(cpus) => {
                let cpus = cpus.iter().filter(|usage| usage.cpu < MAX_CPUS);
                self.cpus.extend(cpus.map(|usage| (usage.cpu, usage)));
            }
            Message::IrqSums(irqs) => {
                let irqs = irqs.iter().filter(|irq| irq.cpu < MAX_CPUS);
                enter(&mut self.irqs, irqs.map(|irq| ((irq.cpu, irq.number), irq)));
            }
            Message::EventSums(counts) => {
                let counts = counts.iter().filter(|&(cpu, ..)| cpu < MAX_CPUS);
                enter(&mut self.events, counts.map(|(cpu, id, count)| ((cpu, id), count)));
            }
            Message::Summary { from_ns, to_ns, dropped_windows, untracked } => {
                self.all.is_version_1 = self.overall.is_none();
                let overall =
                    self.overall.take().unwrap_or(Overall { untracked, ..Overall::default() });
                let untracked = overall.untracked.saturating_add(self.refused);
                self.all.overall = Overall { untracked, ..overall };
                let summary = &mut self.all.summary;
                (summary.from_ns, summary.to_ns) = (from_ns, to_ns);
                (summary.dropped_windows, summary.untracked) = (dropped_windows, untracked);
                self.rounds += 1;
                let size = self.buckets + self.places.len() + self.irqs.len() + self.events.len();
                if self.rounds
                    >= (size + self.handlers.len() + self.all.phases.len()) / SUMS_PER_ROUND
                {
                    return self.passed_over();
                }
            }
            _ => {}
        }
        None
    }

    /// Takes a tagged message, if it has sums.
    pub fn take_tagged(&mut self, message: tagged::Message) {
        match message {
            tagged::Message::Sums(sums) => {
                let stats = (&sums).into();
                self.enter_thread(sums, stats);
            }
            tagged::Message::Handler(it) => enter(&mut self.handlers, [(timer_of(&it), it)]),
            tagged::Message::Chain(sums) if sums.id < MAX_CHAINS => {
                let id = sums.id;
                self.all.chains.entry(id).or_default().0 = sums;
            }
            tagged::Message::Chain(_) => self.refused += 1,
            tagged::Message::ChainBuckets(part) => {
                let known = self.all.chains.get_mut(&part.id).map(|(_, buckets)| buckets);
                if let Some(buckets) = known.filter(|buckets| buckets.len() < MAX_BUCKETS) {
                    buckets.extend(part.counts);
                }
            }
            tagged::Message::Phase(sums) => self.enter_phase(sums),
            tagged::Message::PhaseBuckets(buckets) => self.enter_phase_buckets(&buckets),
            tagged::Message::Overall(overall) => self.overall = Some(overall),
            _ => {}
        }
    }

    /// The latest summary, unless it has been given.
    pub fn passed_over(&mut self) -> Option<&WatchSums> {
        if std::mem::take(&mut self.rounds) == 0 {
            return None;
        }
        self.all.summary.cpus = self.cpus.values().copied().collect();
        self.all.summary.irqs = self.irqs.values().copied().collect();
        self.all.summary.events = self.events.iter().map(|(&(cpu, id), &n)| (cpu, id, n)).collect();
        self.all.handlers = self.handlers.values().copied().collect();
        Some(&self.all)
    }

    pub fn dropped_windows(&self) -> u64 {
        self.all.summary.dropped_windows
    }

    /// How many events the agent has seen.
    pub fn event_count(&self) -> u64 {
        self.all.summary.events.iter().fold(0, |sum, &(.., count)| sum.saturating_add(count))
    }

    fn enter_thread(&mut self, sums: sums::Sums, stats: Stats) {
        match self.place(sums.thread.serial) {
            Some(place) => {
                (self.all.threads[place].0, self.all.summary.threads[place].0) = (sums, stats);
            }
            None => self.refused += 1,
        }
    }

    fn enter_buckets(&mut self, serial: u64, counts: impl Iterator<Item = (i32, u64)>) {
        let room = MAX_ALL_BUCKETS - self.buckets;
        let Some(place) = self.place(serial) else { return };
        let buckets = &mut self.all.threads[place].1;
        let (before, mut refused) = (buckets.len(), 0);
        for (bucket, count) in counts {
            match buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket) {
                Ok(at) => buckets[at].1 = count,
                Err(at) if buckets.len() < MAX_BUCKETS.min(before + room) => {
                    buckets.insert(at, (bucket, count));
                }
                Err(_) => refused += 1,
            }
        }
        self.buckets += buckets.len() - before;
        self.refused += refused;
        self.all.summary.threads[place].1.clone_from(buckets);
    }

    fn enter_phase(&mut self, sums: PhaseSums) {
        let (phases, key) = (&mut self.all.phases, (sums.serial, sums.number));
        match phases.len() < MAX_COUNTS || phases.contains_key(&key) {
            true => phases.entry(key).or_default().0 = sums,
            false => self.refused += 1,
        }
    }

    fn enter_phase_buckets(&mut self, more: &PhaseBuckets) {
        let Some((_, buckets)) = self.all.phases.get_mut(&(more.serial, more.number)) else {
            return;
        };
        for &(bucket, count) in &more.counts {
            match self.buckets < MAX_ALL_BUCKETS || buckets.contains_key(&bucket) {
                true => self.buckets += usize::from(buckets.insert(bucket, count).is_none()),
                false => self.refused += 1,
            }
        }
    }

    fn place(&mut self, serial: u64) -> Option<usize> {
        let threads = &mut self.all.summary.threads;
        if threads.len() < MAX_THREADS && !self.places.contains_key(&serial) {
            self.places.insert(serial, threads.len());
            threads.push(Default::default());
            self.all.threads.push(Default::default());
        }
        self.places.get(&serial).copied()
    }
}

/// What tells a handler from the others.
pub fn timer_of(handler: &HandlerSums) -> u64 {
    match handler.timer {
        Culprit::Timer { address, .. } | Culprit::Function { address } => address,
        _ => handler.cpu.into(),
    }
}

/// Enters `counts` in `map`, which takes no new key once it is full.
fn enter<K: Ord, V>(map: &mut BTreeMap<K, V>, counts: impl IntoIterator<Item = (K, V)>) {
    for (key, value) in counts {
        if map.len() < MAX_COUNTS || map.contains_key(&key) {
            map.insert(key, value);
        }
    }
}
