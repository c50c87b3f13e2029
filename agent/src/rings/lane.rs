//! One source of pages with its ring: fills the ring, and counts what is lost on the way.

use std::os::fd::OwnedFd;

use dovetrace_shared::kernel::{Missed, Page, PageLayout};

use super::merge::Cursor;
use super::ring::{Loss, Ring};
use super::sampler::Sampler;
use super::stretch::Sieve;
use crate::system::file::{Folder, read_up_to};
use crate::tracefs::{self, selection::Filter};

/// Where pages come from.
pub enum Tap<'a> {
    /// A `trace_pipe_raw`, and the folder that holds its `per_cpu`.
    Pipe(OwnedFd, &'a Folder),
    /// Sampled stacks.
    Samples(Sampler),
}

/// What a round of filling goes by.
pub struct Round<'a> {
    /// The shape of the pages.
    pub layout: PageLayout,
    /// Which events count when a page is dropped.
    pub filter: &'a Filter,
    /// Pages that start later stay where they are.
    pub horizon_ns: u64,
    /// How many quarters of a ring may be unread; the rest is history.
    pub quarters: u64,
    /// While the link is behind: the backlog in the kernel, in bytes, at which pages are dropped.
    pub shed_above: Option<u64>,
}

/// One CPU's pages from one tap.
pub struct Lane<'a> {
    /// Whose pages.
    pub cpu: u32,
    /// Which of its records pass.
    pub sieve: Sieve,
    /// Its pages.
    pub ring: Ring<'a>,
    /// Whether the tap had nothing when it was last read.
    pub dry: bool,
    /// When the last loss in its ring ended.
    pub whole_ns: u64,
    tap: Tap<'a>,
    /// The stamp of the last page read.
    newest_ns: u64,
    /// What was lost since the last page that was kept.
    loss: Loss,
    /// While pages are being dropped, the stamp of the last event dropped.
    dropping: Option<u64>,
    /// The kernel's losses so far, and whether some were taken from its total.
    kernel_lost: u64,
    took_total: bool,
}

impl<'a> Lane<'a> {
    /// A lane that has read nothing.
    pub fn new(cpu: u32, tap: Tap<'a>, sieve: Sieve, ring: Ring<'a>) -> Self {
        let (loss, dropping, dry, took_total) = (Loss::default(), None, false, false);
        Self {
            cpu,
            sieve,
            ring,
            dry,
            tap,
            whole_ns: 0,
            newest_ns: 0,
            loss,
            dropping,
            kernel_lost: 0,
            took_total,
        }
    }

    /// Reads pages while there is room. Gives the instant up to which the ring now has all events,
    /// or `None` if that is the horizon.
    pub fn fill(&mut self, cursor: &Cursor, round: &Round<'_>) -> Option<u64> {
        let allowed = self.ring.reach() / 4 * round.quarters;
        let unread = |ring: &Ring<'_>| ring.end() - cursor.page();
        if let Some(to_ns) = self.dropping.filter(|_| unread(&self.ring) <= allowed / 2) {
            self.dropping = None;
            self.mark_loss(to_ns);
        }
        // Only damaged stamps let the cursor be ahead of the newest page.
        let stuck_ns = |lane: &Self| lane.newest_ns.max(cursor.next_ns().unwrap_or(0));
        while self.newest_ns <= round.horizon_ns {
            if self.dropping.is_none() && unread(&self.ring) > allowed {
                if round.shed_above.is_none_or(|limit| self.backlog(cursor, round) < limit) {
                    return Some(stuck_ns(self));
                }
                // Dropping goes on until the ring is half empty: long whole stretches can be
                // measured, and scattered pages cannot.
                self.dropping = Some(self.newest_ns);
            }
            if !self.read(round) {
                break;
            }
        }
        self.dropping.map(|_| self.last_kept_ns(cursor))
    }

    fn last_kept_ns(&self, cursor: &Cursor) -> u64 {
        let pages = self.ring.pages(cursor.page());
        pages.map(|page| page.stamp).chain(cursor.next_ns()).max().unwrap_or(0)
    }

    /// The bytes that wait in the kernel, if they come as fast as those in the ring did.
    fn backlog(&self, cursor: &Cursor, round: &Round<'_>) -> u64 {
        let oldest_ns = self.ring.page(cursor.page()).map_or(0, |page| page.stamp);
        let span_ns = self.newest_ns.saturating_sub(oldest_ns).max(1);
        let unread = self.ring.end() - cursor.page();
        (round.horizon_ns - self.newest_ns).saturating_mul(unread) / span_ns
    }

    /// Reads one page, and says whether there was one.
    pub fn read(&mut self, round: &Round<'_>) -> bool {
        let room = self.ring.room();
        let length = match &mut self.tap {
            // Unlike `splice` and `poll`, a `read` that does not block also gives a page that is
            // partly full, padded to its size. A CPU that was never online answers ENODEV.
            Tap::Pipe(pipe, _) => read_up_to(pipe, room).unwrap_or(0),
            Tap::Samples(sampler) => sampler.read_page(room, round.layout),
        };
        self.dry = length == 0;
        let Ok(mut page) = Page::parse(&room[..length], round.layout) else {
            self.loss.uncounted |= !self.dry;
            return !self.dry;
        };
        let (stamp, length, missed) = (page.stamp(), page.rest().len(), page.missed());
        if let Some(last_ns) = &mut self.dropping {
            self.loss.agent += self.sieve.count(&mut page, round.filter);
            *last_ns = page.stamp().max(*last_ns);
        }
        if let Some(missed) = missed {
            self.count_missed(missed);
        }
        if length > 0 {
            self.newest_ns = stamp;
            if self.dropping.is_none() {
                self.keep(stamp, length);
            }
        }
        true
    }

    /// The kernel's losses that are in its total and not yet in ours, if it keeps a total.
    fn unaccounted(&self) -> Option<u64> {
        let Tap::Pipe(_, folder) = self.tap else { return None };
        let total = tracefs::lost_events(folder, self.cpu).filter(|&total| total > 0)?;
        Some(total.saturating_sub(self.kernel_lost))
    }

    /// A page says how many events were overwritten before it only if it has room to. The total may
    /// already hold later losses, which must then not count twice.
    #[cold]
    fn count_missed(&mut self, missed: Missed) {
        let count = match missed.count {
            Some(count) if self.took_total => Some(count.min(self.unaccounted().unwrap_or(count))),
            Some(count) => Some(count),
            None => self.unaccounted().inspect(|_| self.took_total = true),
        };
        self.kernel_lost = self.kernel_lost.saturating_add(count.unwrap_or(0));
        self.loss.kernel = self.loss.kernel.saturating_add(count.unwrap_or(0));
        self.loss.uncounted |= count.is_none();
        self.loss.counted_before |= count == Some(0);
    }

    fn mark_loss(&mut self, to_ns: u64) {
        self.ring.room();
        self.keep(to_ns, 0);
    }

    fn keep(&mut self, stamp: u64, length: usize) {
        if !self.loss.is_none() {
            self.whole_ns = stamp;
        }
        self.ring.keep(stamp, length, core::mem::take(&mut self.loss));
    }

    /// At the end of a recording, the losses that no page has carried. The kernel's total counts
    /// only if it is `of_this_recording`, and not of the rest of a replay.
    pub fn last_loss(&mut self, of_this_recording: bool) -> Loss {
        let unflagged = self.unaccounted().filter(|_| of_this_recording).unwrap_or(0);
        self.kernel_lost += unflagged;
        let loss = core::mem::take(&mut self.loss);
        Loss { kernel: loss.kernel.saturating_add(unflagged), ..loss }
    }
}
