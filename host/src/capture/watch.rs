//! Puts together what a watching agent sends in parts, and drops what it sends twice.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;

use dovetrace_shared::codec::{Block, Decoder};
use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::{Finding, Thread};
use dovetrace_shared::wire::{self, Message, Why};

use super::record::deliver;
use super::sums::Sums;
use crate::stream::{Consumer, Feed, Flow, Item, Window};

/// The longest window, in bytes.
const MAX_WINDOW: usize = 16 << 20;
/// How many of the latest findings and windows are remembered, to know a repeat.
const MAX_REMEMBERED: usize = 1 << 16;

/// The watch of one recording.
#[derive(Default)]
pub struct Watch {
    pub sums: Sums,
    /// Each finding's instant, kind and thread.
    findings: BTreeSet<(u64, u8, u64)>,
    /// Each window's instant and reason.
    windows: BTreeSet<(u64, u8)>,
    /// The stretches whose events were handed on, from first to last instant. None overlap.
    covered: BTreeMap<u64, u64>,
    open: Option<OpenWindow>,
    decoder: Option<Box<Decoder>>,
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
            message => {
                if let Some(summary) = self.sums.take(message) {
                    return feed.item(Item::Summary(summary), to);
                }
            }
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
        if !is_new && is_covered(&self.covered, window.from_ns, window.to_ns) {
            return Continue(());
        }
        self.window_count += 1;
        let wire::Window { from_ns, to_ns, at_ns, wall_clock_ns, why } = window;
        let item = Window { from_ns, to_ns, at_ns, wall_clock_ns, why: words(why).into() };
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

fn is_covered(covered: &BTreeMap<u64, u64>, first: u64, last: u64) -> bool {
    covered.range(..=first).next_back().is_some_and(|(_, &end)| last <= end)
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
