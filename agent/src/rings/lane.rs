//! One CPU of one source, with its ring: fills the ring, and counts what is lost on the way.
//!
//! Progress rests on one rule: a lane whose reader is in its last batch has room for another,
//! however small its ring. So merging up to [`Lane::complete_ns`] always lets it read on.

use core::mem::take;

use super::records::{Filter, Records};
use super::ring::Ring;
use super::source::{Batch, Content, Loss, Source};

/// The limits for one round of reads from the sources.
pub struct Round<'a> {
    /// Which events count when a batch is dropped.
    pub filter: &'a Filter,
    /// The kernel's word size.
    pub long_size: u8,
    /// A lane stops reading once it has a batch that starts after this.
    pub horizon_ns: u64,
    /// For live sources: gives the latest stamp that a record can have by now.
    pub possible_ns: Option<&'a dyn Fn() -> u64>,
    /// How many quarters of a ring may be unread; the rest is history.
    pub quarters: u64,
    /// While the link is behind: the backlog in the source, in bytes, at which batches are dropped.
    pub shed_above: Option<u64>,
}

/// How far a ring has been read.
#[derive(Clone, Copy)]
pub struct Reader {
    /// The position of the oldest batch that it needs, and of the first that it has not begun.
    pub needs: u64,
    pub not_begun: u64,
    /// An instant that its next event does not come before, or 0.
    pub next_ns: u64,
}

/// One CPU's batches from one source.
pub struct Lane<'a> {
    /// Whose batches.
    pub cpu: u32,
    /// Which source's.
    pub source: usize,
    /// What they hold.
    pub content: Content,
    /// Its batches.
    pub ring: Ring<'a>,
    /// If the source had nothing when it was last read: the horizon then.
    pub dry_ns: Option<u64>,
    /// When the last loss in its ring ended.
    pub whole_ns: u64,
    /// The stamp of the last batch read, and of the last in the ring.
    newest_ns: u64,
    kept_ns: u64,
    /// What was lost since the last batch that was kept.
    loss: Loss,
    /// While batches are being dropped: up to when events are lost.
    dropping: Option<u64>,
    /// The ring's end and `kept_ns` before this round's reads.
    before_round: (u64, u64),
    /// The end of the source's last outage.
    outage_ns: u64,
}

impl<'a> Lane<'a> {
    /// A lane that has read nothing.
    pub fn new(cpu: u32, source: usize, content: Content, ring: Ring<'a>) -> Self {
        Self {
            cpu,
            source,
            content,
            ring,
            dry_ns: None,
            whole_ns: 0,
            newest_ns: 0,
            kept_ns: 0,
            loss: Loss::default(),
            dropping: None,
            before_round: (0, 0),
            outage_ns: 0,
        }
    }

    /// Reads batches up to the horizon, while there is room.
    pub fn fill(&mut self, source: &mut dyn Source, reader: Reader, round: &Round<'_>) {
        self.end_drop(reader, round);
        self.before_round = (self.ring.end(), self.kept_ns);
        while !self.has_reached(round.horizon_ns) {
            if self.dropping.is_none() && !self.has_room(reader, self.allowed(round)) {
                if round.shed_above.is_none_or(|limit| self.backlog(reader, round) < limit) {
                    return;
                }
                self.dropping = Some(self.newest_ns);
            }
            self.read(source, round);
        }
        // A live source may stay silent, and a loss cannot wait for its next batch.
        if round.possible_ns.is_some() && !self.loss.is_none() && self.dropping.is_none() {
            self.dropping = Some(round.horizon_ns);
            self.end_drop(reader, round);
        }
    }

    /// Forgets this round's batches, and counts all up to `until_ns` as lost.
    pub fn void(&mut self, until_ns: u64, reader: Reader, round: &Round<'_>) {
        let (end, kept_ns) = self.before_round;
        let has_read = end < self.ring.end();
        self.ring.truncate(end);
        (self.kept_ns, self.newest_ns) = (kept_ns, kept_ns);
        if has_read || until_ns > self.outage_ns {
            self.outage_ns = until_ns;
            self.loss.add(Loss::UNCOUNTED);
            self.dropping = Some(until_ns);
            self.end_drop(reader, round);
        }
    }

    /// The instant up to which the ring has every event, or says that it is lost.
    pub fn complete_ns(&self, reader: Reader, horizon_ns: u64) -> u64 {
        if self.dropping.is_none() && self.has_reached(horizon_ns) {
            horizon_ns
        } else {
            self.kept_ns.max(reader.next_ns)
        }
    }

    fn has_reached(&self, horizon_ns: u64) -> bool {
        self.newest_ns > horizon_ns || self.dry_ns == Some(horizon_ns)
    }

    fn allowed(&self, round: &Round<'_>) -> u64 {
        self.ring.reach() / 4 * round.quarters
    }

    fn has_room(&self, reader: Reader, allowed: u64) -> bool {
        self.ring.end() - reader.needs <= allowed || reader.not_begun == self.ring.end()
    }

    /// Ends a drop once the ring is half empty. Long stretches without loss can be measured, and
    /// scattered batches cannot.
    fn end_drop(&mut self, reader: Reader, round: &Round<'_>) {
        if self.has_room(reader, self.allowed(round) / 2)
            && let Some(to_ns) = self.dropping.take()
        {
            self.ring.room();
            self.keep(Batch { stamp: to_ns, ..Batch::default() });
        }
    }

    /// The bytes that wait in the source, if they come as fast as those in the ring did.
    fn backlog(&self, reader: Reader, round: &Round<'_>) -> u64 {
        let oldest_ns = self.ring.batch(reader.needs).map_or(0, |batch| batch.stamp);
        let span_ns = self.newest_ns.saturating_sub(oldest_ns).max(1);
        let unread = self.ring.end() - reader.needs;
        (round.horizon_ns - self.newest_ns).saturating_mul(unread) / span_ns
    }

    /// Reads one batch, if there is one.
    pub fn read(&mut self, source: &mut dyn Source, round: &Round<'_>) {
        let room = self.ring.room();
        self.dry_ns = Some(round.horizon_ns);
        let Some(batch) = source.read(self.cpu, room) else { return };
        self.loss.add(batch.loss);
        // Waiting for a stamp from the future would stop the lane for good.
        if round.possible_ns.is_some_and(|possible_ns| batch.stamp > possible_ns()) {
            return self.loss.add(Loss::UNCOUNTED);
        }
        self.dry_ns = None;
        if batch.records.is_empty() {
            return;
        }
        self.newest_ns = batch.stamp;
        let Some(last_ns) = &mut self.dropping else { return self.keep(batch) };
        let Content { encoding, sieve, .. } = self.content;
        let mut records = Records {
            rest: &room[batch.records],
            stamp: batch.stamp,
            passing: sieve.after_kept,
            is_damaged: false,
            encoding,
            sieve,
            filter: round.filter,
            long_size: round.long_size,
        };
        self.loss.agent += records.by_ref().count() as u64;
        self.loss.uncounted |= records.is_damaged;
        let possible_ns = round.possible_ns.map_or(u64::MAX, |possible_ns| possible_ns());
        *last_ns = records.stamp.min(possible_ns).max(*last_ns);
    }

    fn keep(&mut self, batch: Batch) {
        self.kept_ns = batch.stamp;
        if !self.loss.is_none() {
            self.whole_ns = batch.stamp;
        }
        self.ring.keep(Batch { loss: take(&mut self.loss), ..batch });
    }

    /// At the end of a recording, the loss that no batch has carried.
    pub fn take_loss(&mut self) -> Loss {
        take(&mut self.loss)
    }
}
