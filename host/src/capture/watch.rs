//! Puts together what a watching agent sends in parts, and drops what it sends twice.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;

use dovetrace_shared::track::{Finding, Thread};
use dovetrace_shared::wire::Message;

use super::sums::Sums;
use super::windows::Windows;
use crate::stream::{Consumer, Feed, Flow, Item, WatchSums};

/// How many of the latest findings and windows are remembered, to know a repeat.
pub const MAX_REMEMBERED: usize = 1 << 16;

/// The watch of one recording.
pub struct Watch {
    pub sums: Sums,
    pub windows: Windows,
    /// Each finding's instant, kind and thread.
    findings: BTreeSet<(u64, u8, u64)>,
}

impl Watch {
    /// A watch that holds up to `room` bytes of windows back, to sort them.
    pub fn new(room: usize) -> Self {
        Self { sums: Sums::default(), windows: Windows::new(room), findings: BTreeSet::new() }
    }

    /// Takes a message, if it is one of watch mode.
    pub fn take(&mut self, message: Message<'_>, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        match message {
            Message::Finding(thread, finding) if self.is_new(&thread, &finding) => {
                feed.item(Item::Finding(&thread, &finding), to)?;
                feed.item(Item::Measured(&(&thread).into(), &(&finding).into()), to)?;
            }
            Message::Window(window) => self.windows.open(window),
            Message::WindowEvents(block) => self.windows.block(block),
            Message::WindowEnd => self.windows.close(true, feed, to)?,
            message => {
                give(self.sums.take(message), feed, to)?;
            }
        }
        Continue(())
    }

    /// No more comes: hands on all that is held.
    pub fn flush(&mut self, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
        self.windows.flush(feed, to)?;
        give(self.sums.passed_over(), feed, to)
    }

    fn is_new(&mut self, thread: &Thread, finding: &Finding) -> bool {
        remember(&mut self.findings, (finding.extent_ns().0, kind_of(finding), thread.serial))
    }
}

/// A number for each kind of finding.
pub fn kind_of(finding: &Finding) -> u8 {
    match finding {
        Finding::Wakeup(_) => 0,
        Finding::Cycle(_) => 1,
        Finding::LockWait(_) => 2,
        Finding::ModeSwitch(_) => 3,
    }
}

fn give(sums: Option<&WatchSums>, feed: &mut Feed, to: &mut dyn Consumer) -> Flow {
    let Some(sums) = sums else { return Continue(()) };
    feed.item(Item::Summary(&sums.summary), to)?;
    feed.item(Item::Sums(sums), to)
}

/// Whether `key` is new. The lowest are forgotten first.
pub fn remember<K: Ord>(seen: &mut BTreeSet<K>, key: K) -> bool {
    if seen.len() > MAX_REMEMBERED {
        seen.pop_first();
    }
    seen.insert(key)
}
