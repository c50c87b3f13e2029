//! Puts a watch's windows together, and hands on each of their events once.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;

use dovetrace_shared::codec::{Block, Decoder};
use dovetrace_shared::kernel::Record;
use dovetrace_shared::wire::tagged::{self, Why};

use super::record::deliver;
use super::watch::MAX_REMEMBERED;
use crate::stream::{Consumer, Facts, Feed, Flow, Item, Window};

/// The longest window, in bytes.
const MAX_WINDOW: usize = 16 << 20;
/// The memory that a window or a block takes beside its bytes.
const OVERHEAD: usize = 128;

/// The windows of one recording.
#[derive(Default)]
pub struct Windows {
    /// How many bytes of windows can wait for earlier ones: the agent sends the worst first.
    pub room: usize,
    /// How many were handed on.
    pub count: u64,
    open: Option<Packed>,
    /// By their start, then by their arrival.
    waiting: BTreeMap<(u64, u64), Packed>,
    waiting_size: usize,
    arrived: u64,
    /// Each window's instant and reason.
    seen: BTreeSet<(u64, u8)>,
    /// The stretches whose events were handed on, from first to last instant. None overlap.
    covered: BTreeMap<u64, u64>,
    decoder: Option<Box<Decoder>>,
}

struct Packed {
    window: tagged::Window,
    blocks: Vec<Vec<u8>>,
    size: usize,
    is_whole: bool,
}

impl Windows {
    pub fn new(room: usize) -> Self {
        Self { room, ..Self::default() }
    }

    pub fn open(&mut self, window: tagged::Window) {
        self.open = Some(Packed { window, blocks: Vec::new(), size: OVERHEAD, is_whole: false });
    }

    /// Takes a block of the open window.
    pub fn block(&mut self, block: &[u8]) {
        if let Some(open) = self.open.as_mut().filter(|open| open.size < MAX_WINDOW) {
            open.size += block.len() + OVERHEAD;
            open.blocks.push(block.into());
        }
    }

    /// Forgets the open window: the agent sends it again from its start.
    pub fn rejoin(&mut self) {
        self.open = None;
    }

    /// Closes the open window. Unless it `is_whole`, it ends with the last event that it has.
    pub fn close(&mut self, is_whole: bool, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        if let Some(packed) = self.open.take() {
            let is_whole = is_whole && packed.size < MAX_WINDOW;
            self.arrived += 1;
            self.waiting_size += packed.size;
            self.waiting
                .insert((packed.window.from_ns, self.arrived), Packed { is_whole, ..packed });
        }
        self.release(self.room, feed, to)
    }

    /// No more come: hands on all.
    pub fn flush(&mut self, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        self.close(false, feed, to)?;
        self.release(0, feed, to)
    }

    fn release(&mut self, keep: usize, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        while self.waiting_size > keep
            && let Some((_, packed)) = self.waiting.pop_first()
        {
            self.waiting_size -= packed.size;
            self.hand_on(packed, feed, to)?;
        }
        Continue(())
    }

    fn hand_on(&mut self, packed: Packed, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        let Packed { mut window, blocks, is_whole, .. } = packed;
        let Some(pages) = feed.catalog.facts.pages else { return Continue(()) };
        let decoder = self.decoder.get_or_insert_with(|| Box::new(Decoder::new()));
        if !is_whole {
            window.to_ns = window.from_ns;
            decode(decoder, &blocks, |_, stamp, _| {
                window.to_ns = stamp;
                Continue(())
            })?;
        }
        if self.seen.len() > MAX_REMEMBERED {
            self.seen.pop_first();
        }
        let is_new = self.seen.insert((window.at_ns, window.why as u8));
        if !is_new && is_covered(&self.covered, window.from_ns, window.to_ns) {
            return Continue(());
        }
        self.count += 1;
        let tagged::Window { from_ns, to_ns, at_ns, wall_clock_ns, why } = window;
        let mut item = Window {
            from_ns,
            to_ns,
            at_ns,
            wall_clock_ns,
            why: words(why, &feed.catalog.facts).into(),
        };
        item.redate(&feed.catalog.facts);
        feed.item(Item::Window(&item), to)?;
        decode(decoder, &blocks, |cpu, stamp, bytes| {
            if is_covered(&self.covered, stamp, stamp) {
                return Continue(());
            }
            deliver(cpu, stamp, Record { bytes, abi: pages.abi }, feed, to)
        })?;
        self.cover(from_ns, to_ns);
        Continue(())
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

fn is_covered(covered: &BTreeMap<u64, u64>, first: u64, last: u64) -> bool {
    covered.range(..=first).next_back().is_some_and(|(_, &end)| last <= end)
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

fn words(why: Why, facts: &Facts) -> &'static str {
    match why {
        Why::Worst => "worst wake-up so far",
        Why::Late => "late wake-up",
        Why::Overrun => "overrun",
        Why::DeadlineMiss => "deadline miss",
        Why::ModeSwitch => "mode switch",
        Why::LockWait => "lock wait",
        Why::Trigger => facts.core().and_then(|core| core.trigger_event).unwrap_or("trigger"),
        Why::Request => "asked for by the host",
        Why::Stop => "stop",
        Why::Preemption => "preemption",
        Why::LateInterrupt => "late interrupt",
        Why::Unknown => "unknown reason",
    }
}
