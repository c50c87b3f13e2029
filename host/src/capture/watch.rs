//! Puts together what a watching agent sends in parts, and drops what it sends twice.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;

use dovetrace_shared::codec::{Block, Decoder};
use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::{CpuUsage, Finding, IrqUsage, Stats, Thread};
use dovetrace_shared::wire::{self, Message, Why};

use super::record::deliver;
use crate::stream::{Consumer, Feed, Flow, Item, MAX_CPUS, Summary, Window};

/// The most threads, exited ones included, whose sums are kept.
const MAX_THREADS: usize = 16_384;
/// The most buckets of a histogram, and the most interrupts and kinds of event over all CPUs.
const MAX_BUCKETS: usize = 2048;
const MAX_COUNTS: usize = 1 << 18;
/// The longest window, in bytes.
const MAX_WINDOW: usize = 16 << 20;
/// How many of the latest findings and windows are remembered, to know a repeat.
const MAX_REMEMBERED: usize = 1 << 16;

/// The watch of one recording.
#[derive(Default)]
pub struct Watch {
    threads: BTreeMap<u64, (Stats, BTreeMap<i32, u64>)>,
    /// Sums that there was no room for.
    refused: u64,
    cpus: BTreeMap<u32, CpuUsage>,
    irqs: BTreeMap<(u32, i32), IrqUsage>,
    events: BTreeMap<(u32, u16), u64>,
    /// Each finding's instant, kind and thread.
    findings: BTreeSet<(u64, u8, u64)>,
    /// Each window's instant and reason.
    windows: BTreeSet<(u64, u8)>,
    /// The stretches whose events were handed on, from first to last instant. None overlap.
    covered: BTreeMap<u64, u64>,
    open: Option<OpenWindow>,
    decoder: Option<Box<Decoder>>,
    /// The events that the agent has seen.
    pub event_count: u64,
    /// How many windows were handed on.
    pub window_count: u64,
}

struct OpenWindow {
    window: wire::Window,
    blocks: Vec<Vec<u8>>,
    size: usize,
}

impl Watch {
    /// Takes a message, if it is one of watch mode.
    pub fn take(&mut self, message: Message<'_>, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        match message {
            Message::ThreadSums(stats) => self.thread(stats),
            Message::Buckets { serial, counts } => {
                if let Some((_, buckets)) = self.thread_entry(serial) {
                    enter(buckets, counts.iter(), MAX_BUCKETS);
                }
            }
            Message::CpuSums(cpus) => {
                let cpus = cpus.iter().filter(|usage| usage.cpu < MAX_CPUS);
                self.cpus.extend(cpus.map(|usage| (usage.cpu, usage)));
            }
            Message::IrqSums(irqs) => {
                let irqs = irqs.iter().filter(|irq| irq.cpu < MAX_CPUS);
                enter(&mut self.irqs, irqs.map(|irq| ((irq.cpu, irq.number), irq)), MAX_COUNTS);
            }
            Message::EventSums(counts) => {
                let counts = counts.iter().filter(|&(cpu, ..)| cpu < MAX_CPUS);
                enter(&mut self.events, counts.map(|(cpu, id, n)| ((cpu, id), n)), MAX_COUNTS);
            }
            Message::Summary { from_ns, to_ns, dropped_windows, untracked } => {
                let untracked = untracked.saturating_add(self.refused);
                let head =
                    Summary { from_ns, to_ns, dropped_windows, untracked, ..Summary::default() };
                return feed.item(Item::Summary(&self.summary(head)), to);
            }
            Message::Finding(thread, finding) if self.is_new(&thread, &finding) => {
                return feed.item(Item::Finding(&thread, &finding), to);
            }
            Message::Window(window) => {
                self.open = Some(OpenWindow { window, blocks: Vec::new(), size: 0 });
            }
            Message::WindowEvents(block) => {
                if let Some(open) = self.open.as_mut().filter(|open| open.size < MAX_WINDOW) {
                    open.size += block.len() + 64;
                    open.blocks.push(block.into());
                }
            }
            Message::WindowEnd => return self.close_window(true, feed, to),
            _ => {}
        }
        Continue(())
    }

    /// Forgets the open window: the agent sends it again from its start.
    pub fn rejoin(&mut self) {
        self.open = None;
    }

    /// Hands on the open window. Unless it `is_whole`, it ends with the last event that it has.
    pub fn close_window(&mut self, is_whole: bool, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        let Some(OpenWindow { mut window, blocks, size }) = self.open.take() else {
            return Continue(());
        };
        let Some(pages) = feed.catalog.facts.pages else { return Continue(()) };
        let decoder = self.decoder.get_or_insert_with(|| Box::new(Decoder::new()));
        if !is_whole || size >= MAX_WINDOW {
            window.to_ns = window.from_ns;
            decode(decoder, &blocks, |_, stamp, _| {
                window.to_ns = stamp;
                Continue(())
            })?;
        }
        let is_new = remember(&mut self.windows, (window.at_ns, window.why as u8));
        if !is_new
            && self
                .covered
                .range(..=window.from_ns)
                .next_back()
                .is_some_and(|(_, &last)| window.to_ns <= last)
        {
            return Continue(());
        }
        self.window_count += 1;
        let wire::Window { from_ns, to_ns, at_ns, wall_clock_ns, why } = window;
        let item = Window { from_ns, to_ns, at_ns, wall_clock_ns, why: words(why).into() };
        feed.item(Item::Window(&item), to)?;
        decode(decoder, &blocks, |cpu, stamp, bytes| {
            match self.covered.range(..=stamp).next_back() {
                Some((_, &last)) if stamp <= last => Continue(()),
                _ => deliver(cpu, stamp, Record { bytes, abi: pages.abi }, feed, to),
            }
        })?;
        self.cover(from_ns, to_ns);
        Continue(())
    }

    fn thread_entry(&mut self, serial: u64) -> Option<&mut (Stats, BTreeMap<i32, u64>)> {
        let has_room = self.threads.len() < MAX_THREADS || self.threads.contains_key(&serial);
        has_room.then(|| self.threads.entry(serial).or_default())
    }

    fn thread(&mut self, stats: Stats) {
        match self.thread_entry(stats.thread.serial) {
            Some((known, _)) => *known = stats,
            None => self.refused += 1,
        }
    }

    fn summary(&mut self, head: Summary) -> Summary {
        self.event_count = self.events.values().fold(0, |sum, &count| sum.saturating_add(count));
        let listed = |(stats, buckets): &(Stats, BTreeMap<i32, u64>)| {
            (stats.clone(), buckets.iter().map(|(&bucket, &count)| (bucket, count)).collect())
        };
        Summary {
            threads: self.threads.values().map(listed).collect(),
            cpus: self.cpus.values().copied().collect(),
            irqs: self.irqs.values().copied().collect(),
            events: self.events.iter().map(|(&(cpu, id), &count)| (cpu, id, count)).collect(),
            ..head
        }
    }

    fn is_new(&mut self, thread: &Thread, finding: &Finding) -> bool {
        let kind = match finding {
            Finding::Wakeup(_) => 0,
            Finding::Cycle(_) => 1,
            Finding::LockWait(_) => 2,
            Finding::ModeSwitch(_) => 3,
        };
        remember(&mut self.findings, (finding.extent_ns().0, kind, thread.serial))
    }

    fn cover(&mut self, mut first: u64, mut last: u64) {
        while let Some((&from, &to)) = self.covered.range(..=last).next_back()
            && to >= first
        {
            self.covered.remove(&from);
            (first, last) = (first.min(from), last.max(to));
        }
        if first <= last {
            self.covered.insert(first, last);
        }
        if self.covered.len() > MAX_REMEMBERED {
            self.covered.pop_first();
        }
    }
}

/// Enters `counts` in `map`, which takes no new key once it has `limit`.
fn enter<K: Ord, V>(map: &mut BTreeMap<K, V>, counts: impl Iterator<Item = (K, V)>, limit: usize) {
    for (key, value) in counts {
        if map.len() < limit || map.contains_key(&key) {
            map.insert(key, value);
        }
    }
}

/// Whether `key` is new. The lowest are forgotten first.
fn remember<K: Ord>(seen: &mut BTreeSet<K>, key: K) -> bool {
    if seen.len() > MAX_REMEMBERED {
        seen.pop_first();
    }
    seen.insert(key)
}

/// Gives the CPU, stamp and record of each event in a window's blocks.
fn decode(
    decoder: &mut Decoder,
    blocks: &[Vec<u8>],
    mut event: impl FnMut(u32, u64, &[u8]) -> Flow,
) -> Flow {
    decoder.lose_sync();
    for bytes in blocks {
        if decoder.feed(Block { bytes }).is_ok() {
            while let Ok(Some(decoded)) = decoder.next_event() {
                event(decoded.cpu, decoded.stamp, decoded.bytes)?;
            }
        }
    }
    Continue(())
}

fn words(why: Why) -> &'static str {
    match why {
        Why::Worst => "worst wake-up so far",
        Why::Late => "late wake-up",
        Why::Overrun => "overrun",
        Why::DeadlineMiss => "deadline miss",
        Why::ModeSwitch => "mode switch",
        Why::LockWait => "lock wait",
        Why::Trigger => "cobalt_trigger",
        Why::Request => "asked for by the host",
    }
}
