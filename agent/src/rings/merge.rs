//! Reads all rings as one stream, in the order of the stamps.

use core::ops::{ControlFlow, Range};

use super::lane::{Lane, Reader};
use super::records::{Filter, Records, Sieve};
use super::source::Loss;
use super::stretch::{End, Stretch};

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
    /// The position of the batch that it is in, and of the next.
    batch: u64,
    next_batch: u64,
    rest: Range<usize>,
    stamp: u64,
    passing: u16,
}

impl Cursor {
    /// A cursor before the batch at this position.
    pub fn before(position: u64, sieve: Sieve) -> Self {
        let (next_ns, passing) = (NOTHING_LEFT, sieve.after_skipped);
        Self { next_ns, batch: position, next_batch: position, rest: 0..0, stamp: 0, passing }
    }

    /// How far it has read.
    pub fn reader(&self) -> Reader {
        let (needs, next_ns) =
            if self.is_at_end() { (self.next_batch, 0) } else { (self.batch, self.next_ns) };
        Reader { needs, not_begun: self.next_batch, next_ns }
    }

    /// Whether it found no further batch.
    pub fn is_at_end(&self) -> bool {
        self.next_ns == NOTHING_LEFT
    }

    /// Goes on to the next batch, if there is one.
    fn turn(&mut self, lane: &Lane<'_>, sink: &mut dyn Sink) -> ControlFlow<()> {
        let Some(batch) = lane.ring.batch(self.next_batch) else {
            self.next_ns = NOTHING_LEFT;
            return ControlFlow::Continue(());
        };
        (self.batch, self.next_batch, self.rest) = (self.next_batch, batch.next, batch.data);
        (self.stamp, self.next_ns) = (batch.stamp, batch.stamp.min(LAST_NS));
        if batch.loss.is_none() {
            return ControlFlow::Continue(());
        }
        sink.gap(lane.cpu, batch.loss, batch.stamp)
    }

    /// Passes on the batch's events up to and including `limit`.
    fn run(&mut self, lane: &Lane<'_>, limit_ns: u64, pass: &mut Pass<'_>) -> ControlFlow<()> {
        let records = Records {
            rest: &lane.ring.bytes()[self.rest.clone()],
            stamp: self.stamp,
            passing: self.passing,
            is_damaged: false,
            encoding: lane.content.encoding,
            sieve: lane.content.sieve,
            filter: pass.filter,
            long_size: pass.long_size,
        };
        let mut stretch = Stretch { records, limit_ns, end: End::Pause };
        pass.sink.events(lane.cpu, &mut stretch);
        let Records { rest, stamp, passing, .. } = stretch.records;
        if rest.len() < self.rest.len() {
            pass.latest_ns = pass.latest_ns.max(stamp);
        }
        (self.rest.start, self.stamp, self.passing) = (self.rest.end - rest.len(), stamp, passing);
        match stretch.end {
            End::Pause => {
                self.next_ns = stamp.min(LAST_NS);
                ControlFlow::Break(())
            }
            End::Limit(next_ns) if next_ns > pass.possible_ns => self.give_up(lane, stamp, pass),
            End::Limit(next_ns) => {
                self.next_ns = next_ns.min(LAST_NS);
                ControlFlow::Continue(())
            }
            End::Batch { stamp: last_ns, is_damaged } => {
                // A stack in the next batch belongs to this one's last record.
                if stamp != last_ns {
                    self.passing = lane.content.sieve.after_skipped;
                }
                if is_damaged {
                    self.give_up(lane, stamp, pass)
                } else {
                    self.turn(lane, pass.sink)
                }
            }
        }
    }

    /// Counts the rest of a damaged batch as lost.
    fn give_up(&mut self, lane: &Lane<'_>, last_ns: u64, pass: &mut Pass<'_>) -> ControlFlow<()> {
        (self.rest, self.next_ns) = (0..0, last_ns.min(LAST_NS));
        let to_ns = lane.ring.batch(self.next_batch).map_or(last_ns, |next| next.stamp);
        pass.sink.gap(lane.cpu, Loss::UNCOUNTED, to_ns)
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
    /// A later stamp than this is damage.
    pub possible_ns: u64,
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
            if cursor.is_at_end() {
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
            // Only a damaged batch has a stamp past the last.
            let limit = if first_ns == LAST_NS { u64::MAX } else { limit };
            cursors[first].run(&lanes[first], limit, self)?;
        }
    }
}
