//! Keeps a watch's sums, of which the agent sends only those that have changed.

use std::collections::BTreeMap;

use dovetrace_shared::track::{CpuUsage, IrqUsage, Stats};
use dovetrace_shared::wire::Message;

use crate::stream::{MAX_CPUS, Summary};

/// The most threads, exited ones included, whose sums are kept.
const MAX_THREADS: usize = 16_384;
/// The most buckets of a histogram.
const MAX_BUCKETS: usize = 2048;
/// The most interrupts, and the most kinds of event, over all CPUs.
const MAX_COUNTS: usize = 1 << 18;

/// The sums of one recording.
#[derive(Default)]
pub struct Sums {
    /// Its threads are changed in place: most of them may have exited long ago.
    summary: Summary,
    /// Each thread's place in it, by serial number.
    places: BTreeMap<u64, usize>,
    /// Sums that there was no room for.
    refused: u64,
    cpus: BTreeMap<u32, CpuUsage>,
    irqs: BTreeMap<(u32, i32), IrqUsage>,
    events: BTreeMap<(u32, u16), u64>,
}

impl Sums {
    /// Takes a message, if it has sums. Gives them all when it closes a round.
    pub fn take(&mut self, message: Message<'_>) -> Option<&Summary> {
        match message {
            Message::ThreadSums(stats) => match self.thread(stats.thread.serial) {
                Some((known, _)) => *known = stats,
                None => self.refused += 1,
            },
            Message::Buckets { serial, counts } => {
                let (_, buckets) = self.thread(serial)?;
                for (bucket, count) in counts.iter() {
                    match buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket) {
                        Ok(at) => buckets[at].1 = count,
                        Err(at) if buckets.len() < MAX_BUCKETS => {
                            buckets.insert(at, (bucket, count))
                        }
                        Err(_) => {}
                    }
                }
            }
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
                self.summary = Summary {
                    from_ns,
                    to_ns,
                    threads: std::mem::take(&mut self.summary.threads),
                    cpus: self.cpus.values().copied().collect(),
                    irqs: self.irqs.values().copied().collect(),
                    events: self
                        .events
                        .iter()
                        .map(|(&(cpu, id), &count)| (cpu, id, count))
                        .collect(),
                    dropped_windows,
                    untracked: untracked.saturating_add(self.refused),
                };
                return Some(&self.summary);
            }
            _ => {}
        }
        None
    }

    /// How many events the agent has seen.
    pub fn event_count(&self) -> u64 {
        self.summary.events.iter().fold(0, |sum, &(.., count)| sum.saturating_add(count))
    }

    fn thread(&mut self, serial: u64) -> Option<&mut (Stats, Vec<(i32, u64)>)> {
        let threads = &mut self.summary.threads;
        if threads.len() < MAX_THREADS && !self.places.contains_key(&serial) {
            self.places.insert(serial, threads.len());
            threads.push(Default::default());
        }
        threads.get_mut(*self.places.get(&serial)?)
    }
}

/// Enters `counts` in `map`, which takes no new key once it is full.
fn enter<K: Ord, V>(map: &mut BTreeMap<K, V>, counts: impl Iterator<Item = (K, V)>) {
    for (key, value) in counts {
        if map.len() < MAX_COUNTS || map.contains_key(&key) {
            map.insert(key, value);
        }
    }
}
