//! Reads all rings as one stream, in the order of the stamps.

use core::ops::{ControlFlow, Range};

use dovetrace_shared::kernel::{Abi, Page, Record};

use super::lane::Lane;
use super::ring::Loss;
use crate::tracefs::selection::{CHOSEN, Filter, PLACE, STACK};

/// The latest instant that an event can have.
pub const LAST_NS: u64 = u64::MAX - 1;
const NOTHING_LEFT: u64 = u64::MAX;

/// One event.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Its stamp.
    pub at_ns: u64,
    /// Its kind's place in the selection.
    pub place: usize,
    /// Its bytes.
    pub record: Record<'a>,
}

/// Takes the stream. `Break` pauses it after what was just taken.
pub trait Sink {
    /// Gives what takes a CPU's next events.
    fn events(&mut self, cpu: u32) -> impl FnMut(Event<'_>) -> ControlFlow<()>;

    /// Takes a loss, right after the CPU's last event before it.
    fn gap(&mut self, cpu: u32, loss: Loss, to_ns: u64) -> ControlFlow<()>;
}

/// Which records of a lane pass the filter.
#[derive(Clone, Copy)]
pub struct Sieve {
    /// What passes after a record that did.
    after_kept: u16,
    /// What passes after one that did not.
    after_skipped: u16,
}

impl Sieve {
    /// The chosen events, with their stacks.
    pub const EVENTS: Self = Self { after_kept: CHOSEN | STACK, after_skipped: CHOSEN };
    /// Stacks alone.
    pub const STACKS: Self = Self { after_kept: STACK, after_skipped: STACK };

    /// The page's next event that passes, where at first those of the classes in `passing` do.
    #[inline(always)]
    fn next<'a>(self, page: &mut Page<'a>, filter: &Filter, mut passing: u16) -> Option<Event<'a>> {
        loop {
            let (at_ns, record) = page.next()?;
            let class = filter[usize::from(record.id())];
            if class & passing != 0 {
                return Some(Event { at_ns, place: usize::from(class & PLACE), record });
            }
            passing = self.after_skipped;
        }
    }

    /// How many of a page's records pass.
    pub fn count(self, page: &mut Page<'_>, filter: &Filter) -> u64 {
        core::iter::from_fn(|| self.next(page, filter, self.after_kept)).count() as u64
    }
}

/// A place in one ring.
#[derive(Clone)]
pub struct Cursor {
    /// No event that is left comes before this.
    next_ns: u64,
    /// The position of the page that it is in, and of the next.
    page: u64,
    next_page: u64,
    rest: Range<usize>,
    stamp: u64,
    passing: u16,
}

impl Cursor {
    /// A cursor before the page at this position.
    pub fn before(position: u64, sieve: Sieve) -> Self {
        let (next_ns, passing) = (NOTHING_LEFT, sieve.after_skipped);
        Self { next_ns, page: position, next_page: position, rest: 0..0, stamp: 0, passing }
    }

    /// The position of the oldest page that it needs.
    pub fn page(&self) -> u64 {
        if self.next_ns == NOTHING_LEFT { self.next_page } else { self.page }
    }

    /// An instant that its next event does not come before, if it is in a page.
    pub fn next_ns(&self) -> Option<u64> {
        Some(self.next_ns).filter(|&ns| ns != NOTHING_LEFT)
    }

    /// Goes on to the next page, if there is one.
    fn turn(&mut self, lane: &Lane<'_>, sink: &mut impl Sink) -> ControlFlow<()> {
        let Some(page) = lane.ring.page(self.next_page) else {
            self.next_ns = NOTHING_LEFT;
            return ControlFlow::Continue(());
        };
        (self.page, self.next_page, self.rest) = (self.next_page, page.next, page.data);
        (self.stamp, self.next_ns) = (page.stamp, page.stamp.min(LAST_NS));
        if page.loss.is_none() {
            return ControlFlow::Continue(());
        }
        sink.gap(lane.cpu, page.loss, page.stamp)
    }

    /// Passes on the page's events up to and including `limit`.
    #[inline(never)]
    fn run(
        &mut self,
        lane: &Lane<'_>,
        limit: u64,
        pass: &mut Pass<'_, impl Sink>,
    ) -> ControlFlow<()> {
        // A constant byte order keeps the tests of it out of this loop.
        let abi = Abi { long_size: pass.long_size, big_endian: cfg!(target_endian = "big") };
        let mut page = Page::resume(&lane.ring.bytes()[self.rest.clone()], self.stamp, abi);
        let (cpu, sieve, filter) = (lane.cpu, lane.sieve, pass.filter);
        let mut take = pass.sink.events(cpu);
        // Where it goes on from: after the last event that was taken.
        let (mut left, mut stamp, mut passing) = (self.rest.len(), self.stamp, self.passing);
        let outcome = loop {
            let Some(event) = sieve.next(&mut page, filter, passing) else { break None };
            if event.at_ns > limit {
                break Some((event.at_ns, ControlFlow::Continue(())));
            }
            (left, stamp, passing) = (page.rest().len(), event.at_ns, sieve.after_kept);
            if take(event).is_break() {
                break Some((stamp, ControlFlow::Break(())));
            }
        };
        drop(take);
        if left < self.rest.len() {
            pass.latest_ns = pass.latest_ns.max(stamp);
        }
        let Some((next_ns, flow)) = outcome else {
            // A stack on the next page belongs to this page's last record.
            self.passing = if stamp == page.stamp() { passing } else { sieve.after_skipped };
            if page.is_damaged() {
                (self.rest, self.next_ns) = (0..0, page.stamp().min(LAST_NS));
                let to_ns = lane.ring.page(self.next_page).map_or(page.stamp(), |next| next.stamp);
                return pass.sink.gap(cpu, Loss { uncounted: true, ..Loss::default() }, to_ns);
            }
            return self.turn(lane, pass.sink);
        };
        (self.rest.start, self.stamp, self.passing) = (self.rest.end - left, stamp, passing);
        self.next_ns = next_ns.min(LAST_NS);
        flow
    }
}

/// One pass over the rings.
pub struct Pass<'a, S> {
    /// Which events pass.
    pub filter: &'a Filter,
    /// The kernel's word size.
    pub long_size: u8,
    /// Where the events go.
    pub sink: &'a mut S,
    /// The latest stamp passed on.
    pub latest_ns: u64,
}

impl<S: Sink> Pass<'_, S> {
    /// Passes on all events up to and including `until_ns`. Of equal stamps the first lane's go first.
    pub fn merge(
        &mut self,
        lanes: &[Lane<'_>],
        cursors: &mut [Cursor],
        until_ns: u64,
    ) -> ControlFlow<()> {
        for (lane, cursor) in lanes.iter().zip(&mut *cursors) {
            if cursor.next_ns == NOTHING_LEFT {
                cursor.turn(lane, self.sink)?;
            }
        }
        loop {
            let (mut first, mut first_ns, mut limit) = (0, NOTHING_LEFT, until_ns);
            for (index, cursor) in cursors.iter().enumerate() {
                if cursor.next_ns < first_ns {
                    limit = limit.min(first_ns - 1);
                    (first, first_ns) = (index, cursor.next_ns);
                } else {
                    limit = limit.min(cursor.next_ns);
                }
            }
            if first_ns > until_ns {
                return ControlFlow::Continue(());
            }
            // Only a damaged page has a stamp past the last.
            let limit = if first_ns == LAST_NS { u64::MAX } else { limit };
            cursors[first].run(&lanes[first], limit, self)?;
        }
    }
}
