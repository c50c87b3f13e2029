//! Events in, blocks out.

use super::block::{self, HEADER_SIZE, MAX_EVENTS};
use super::{BATCH_ROOM, Block, Layout, MAX_BLOCK_SIZE, MAX_CPUS, MAX_RECORD_SIZE, MIN_BLOCK_SIZE};
use crate::kernel::Record;

/// Why an event was not taken. The encoder is as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The record or its CPU's number is past the limit.
    #[error("an event is too long, or its CPU's number too high")]
    Limit,
    /// [`Encoder::next_block`] has blocks to give first.
    #[error("the encoder's blocks have not been taken")]
    Full,
}

/// Packs events into blocks. It is large, and all zeroes when new: keep it in a `static` or a box.
pub struct Encoder {
    out: [u8; HEADER_SIZE + BATCH_ROOM],
    length: usize,
    taken: usize,
    events: u16,
    synced: bool,
}

impl Encoder {
    /// An encoder at a sync point.
    #[expect(clippy::new_without_default, reason = "too large to make by accident")]
    pub const fn new() -> Self {
        Self { out: [0; HEADER_SIZE + BATCH_ROOM], length: 0, taken: 0, events: 0, synced: false }
    }

    /// Makes the next block a sync point. Events not yet taken as blocks are dropped.
    pub fn restart(&mut self) {
        (self.length, self.taken, self.events, self.synced) = (0, 0, 0, false);
    }

    /// Adds an event. Stamps may come in any order, and cost least in order.
    pub fn push(
        &mut self,
        cpu: u32,
        stamp: u64,
        record: Record<'_>,
        _layout: &Layout,
    ) -> Result<(), EncodeError> {
        if cpu >= MAX_CPUS || record.bytes.len() > MAX_RECORD_SIZE {
            return Err(EncodeError::Limit);
        }
        if self.taken > 0 || self.length > MAX_BLOCK_SIZE || self.events == MAX_EVENTS {
            return Err(EncodeError::Full);
        }
        let length = (record.bytes.len() as u32).to_le_bytes();
        for part in [&cpu.to_le_bytes()[..], &length, &stamp.to_le_bytes(), record.bytes] {
            self.out[HEADER_SIZE + self.length..][..part.len()].copy_from_slice(part);
            self.length += part.len();
        }
        self.events += 1;
        Ok(())
    }

    /// How many events wait to be taken.
    pub fn pending_events(&self) -> u32 {
        self.events.into()
    }

    /// Whether it is time to take blocks of at most `limit` bytes. Ask after each event.
    #[inline]
    pub fn is_full(&self, limit: usize) -> bool {
        self.length + 32 >= limit.min(MAX_BLOCK_SIZE) || self.events == MAX_EVENTS
    }

    /// The next block of at most `limit` bytes. Call it until it gives `None`, whenever the
    /// encoder [is full](Self::is_full) or its events should wait no longer. Mostly one block
    /// holds them all; a long record takes several.
    pub fn next_block(&mut self, limit: usize) -> Option<Block<'_>> {
        if self.events == 0 {
            return None;
        }
        let room = limit.clamp(MIN_BLOCK_SIZE, MAX_BLOCK_SIZE) - HEADER_SIZE;
        let (start, end) = (self.taken, self.length.min(self.taken + room));
        let mut events = 0;
        self.taken = end;
        if end == self.length {
            (events, self.length, self.taken, self.events) = (self.events, 0, 0, 0);
        }
        let bytes = &mut self.out[start..HEADER_SIZE + end];
        bytes[..HEADER_SIZE].copy_from_slice(&block::header(!self.synced, events));
        self.synced = true;
        Some(Block { bytes })
    }
}
