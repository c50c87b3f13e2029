//! Puts together what a watching agent sends in parts, and drops what it sends twice.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::ControlFlow::Continue;

use dovetrace_shared::track::chains::ChainCycle;
use dovetrace_shared::track::findings::{Cycle, Finding, LateInterrupt, Thread};
use dovetrace_shared::wire::{Message, tagged};
use rustc_hash::FxBuildHasher;

use super::stops;
use super::sums::Sums;
use super::windows::Windows;
use crate::stream::{Consumer, Feed, Flow, Item, WatchSums};

/// How many of the latest findings and windows are remembered, to know a repeat.
pub const MAX_REMEMBERED: usize = 1 << 16;

/// A finding's thread, interrupt or chain, and its kind. With the instant, that identifies the
/// finding.
pub type Series = (u64, u8);

/// The watch of one recording.
pub struct Watch {
    pub sums: Sums,
    pub windows: Windows,
    /// A sentence on a stop that has just arrived.
    pub notice: Option<String>,
    /// Each finding's instant and series, with its length while it has not ended.
    findings: BTreeMap<(u64, Series), u64>,
}

impl Watch {
    /// A watch that holds up to `room` bytes of windows back, to sort them.
    pub fn new(room: usize) -> Self {
        let (sums, windows) = (Sums::default(), Windows::new(room));
        Self { sums, windows, notice: None, findings: BTreeMap::new() }
    }

    /// Takes a message, if it is one of watch mode.
    pub fn take(&mut self, message: Message<'_>, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        match message {
            Message::Finding(old_thread, old) => {
                let thread = (&old_thread).into();
                let finding = Finding::from_v1(&thread, &old);
                if self.is_news(&thread, &finding) {
                    feed.item(Item::Finding(&old_thread, &old), to)?;
                    feed.item(Item::Measured(&thread, &finding), to)?;
                }
            }
            Message::Window(window) => self.windows.open(window.into()),
            Message::WindowEvents(block) => self.windows.block(block),
            Message::WindowEnd => self.windows.close(true, feed, to)?,
            message => give(self.sums.take(message), feed, to)?,
        }
        Continue(())
    }

    /// Takes a tagged message.
    pub fn take_tagged(
        &mut self,
        message: tagged::Message,
        feed: &mut Feed,
        to: &mut dyn Consumer,
    ) -> Flow {
        match message {
            tagged::Message::Finding((thread, finding)) if self.is_news(&thread, &finding) => {
                if let Some(old) = finding.final_in_v1() {
                    feed.item(Item::Finding(&(&thread).into(), &old), to)?;
                }
                if let Finding::Stop(stop) = &finding {
                    self.notice = Some(stops::sentence(&thread, stop, &feed.catalog));
                }
                feed.item(Item::Measured(&thread, &finding), to)?;
            }
            tagged::Message::LateInterrupt(late)
                if self.remember((late.due_ns, series_of_interrupt(&late)), u64::MAX) =>
            {
                feed.item(Item::LateInterrupt(&late), to)?;
            }
            // A first thread can wake the next twice in one cycle.
            tagged::Message::ChainCycle(cycle) => {
                let end_ns = cycle.due_ns.saturating_add_signed(cycle.end_to_end_ns());
                if self.remember((end_ns, series_of_chain(&cycle)), u64::MAX) {
                    feed.item(Item::ChainCycle(&cycle), to)?;
                }
            }
            tagged::Message::Window(window) => self.windows.open(window),
            message => self.sums.take_tagged(message),
        }
        Continue(())
    }

    /// No more comes: hands on all that is held.
    pub fn flush(&mut self, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        self.windows.flush(feed, to)?;
        give(self.sums.passed_over(), feed, to)
    }

    /// Whether it is new, or a later report of a cycle that had not ended.
    fn is_news(&mut self, thread: &Thread, finding: &Finding) -> bool {
        let reach_ns = match *finding {
            // One that broke nothing takes the earlier report back, and is the last.
            Finding::Cycle(Cycle { unfinished: true, response_ns, broke, .. })
                if broke.overrun || broke.missed_deadline =>
            {
                response_ns
            }
            _ => u64::MAX,
        };
        self.remember((finding.extent_ns().0, series_of(thread, finding)), reach_ns)
    }

    /// Whether `key` is new, or was seen with a smaller `reach_ns`. When the table is full, the
    /// earliest keys are forgotten.
    fn remember(&mut self, key: (u64, Series), reach_ns: u64) -> bool {
        if self.findings.len() > MAX_REMEMBERED {
            self.findings.pop_first();
        }
        let is_news = self.findings.get(&key).is_none_or(|&known_ns| known_ns < reach_ns);
        self.findings.extend(is_news.then_some((key, reach_ns)));
        is_news
    }
}

pub fn series_of(thread: &Thread, finding: &Finding) -> Series {
    let kind = match finding {
        Finding::Wakeup(_) => 1,
        Finding::Cycle(_) => 2,
        Finding::LockWait(_) => 3,
        Finding::ModeSwitch(_) => 4,
        Finding::Preemption(_) => 5,
        Finding::Stop(_) => 6,
    };
    (thread.serial, kind)
}

pub fn series_of_interrupt(late: &LateInterrupt) -> Series {
    (u64::from(late.cpu) << 32 | u64::from(late.irq as u32), 0)
}

pub fn series_of_chain(cycle: &ChainCycle) -> Series {
    let names: Vec<_> = cycle.stages.iter().map(|stage| stage.name).collect();
    (FxBuildHasher.hash_one((cycle.rule, names)), u8::MAX)
}

fn give(sums: Option<&WatchSums>, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
    let Some(sums) = sums else { return Continue(()) };
    feed.item(Item::Summary(&sums.summary), to)?;
    feed.item(Item::Sums(sums), to)
}
