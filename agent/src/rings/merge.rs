//! Reads all rings as one stream, in the order of the stamps.

use core::ops::{ControlFlow, Range};

use super::lane::Lane;
use super::ring::Loss;
use super::stretch::{End, Sieve, Stretch};
use crate::tracefs::selection::Filter;

/// The latest instant that an event can have.
pub const LAST_NS: u64 = u64::MAX - 1;
const NOTHING_LEFT: u64 = u64::MAX;

/// Takes the stream. `Break` pauses it after what was just taken.
pub trait Sink {
    /// Takes a CPU's next events.
    fn events(&mut self, cpu: u32, events: &mut Stretch<'_>);

    /// Takes a loss, right after the CPU's last event before it.
    fn gap(&mut self, cpu: u32, loss: Loss, to_ns: u64) -> ControlFlow<()>;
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
    fn turn(&mut self, lane: &Lane<'_>, sink: &mut dyn Sink) -> ControlFlow<()> {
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
    fn run(&mut self, lane: &Lane<'_>, limit_ns: u64, pass: &mut Pass<'_>) -> ControlFlow<()> {
        let mut stretch = Stretch {
            rest: &lane.ring.bytes()[self.rest.clone()],
            stamp: self.stamp,
            passing: self.passing,
            limit_ns,
            sieve: lane.sieve,
            filter: pass.filter,
            long_size: pass.long_size,
            end: End::Pause,
        };
        pass.sink.events(lane.cpu, &mut stretch);
        let Stretch { rest, stamp, passing, end, .. } = stretch;
        if rest.len() < self.rest.len() {
            pass.latest_ns = pass.latest_ns.max(stamp);
        }
        (self.rest.start, self.stamp, self.passing) = (self.rest.end - rest.len(), stamp, passing);
        match end {
            End::Pause => {
                self.next_ns = stamp.min(LAST_NS);
                ControlFlow::Break(())
            }
            End::Limit(next_ns) => {
                self.next_ns = next_ns.min(LAST_NS);
                ControlFlow::Continue(())
            }
            End::Page { stamp: last_ns, is_damaged } => {
                // A stack on the next page belongs to this page's last record.
                if stamp != last_ns {
                    self.passing = lane.sieve.after_skipped;
                }
                if !is_damaged {
                    return self.turn(lane, pass.sink);
                }
                (self.rest, self.next_ns) = (0..0, last_ns.min(LAST_NS));
                let to_ns = lane.ring.page(self.next_page).map_or(last_ns, |next| next.stamp);
                pass.sink.gap(lane.cpu, Loss { uncounted: true, ..Loss::default() }, to_ns)
            }
        }
    }
}

/// One pass over the rings.
pub struct Pass<'a> {
    /// Which events pass.
    pub filter: &'a Filter,
    /// The kernel's word size.
    pub long_size: u8,
    /// Where the events go.
    pub sink: &'a mut dyn Sink,
    /// The latest stamp passed on.
    pub latest_ns: u64,
}

impl Pass<'_> {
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
