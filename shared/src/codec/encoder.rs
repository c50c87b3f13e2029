//! Events in, blocks out.

use super::block::{self, HEADER_SIZE, MAX_EVENTS};
use super::matcher::Matcher;
use super::model::{Choice, Model};
use super::range::Writer;
use super::{BATCH_ROOM, Block, Layout, MAX_BLOCK_SIZE, MAX_CPUS, MAX_RECORD_SIZE, MIN_BLOCK_SIZE};
use crate::kernel::Record;

/// A block is full this many bytes early, so that its last event seldom spills into another.
const HEADROOM: usize = 24;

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
    writer: Writer<BATCH_ROOM>,
    model: Model,
    matcher: Matcher,
    /// How many events the open batch has.
    events: u16,
    /// How many the batch that is being taken has, and where its next block starts.
    leaving: u16,
    taken: usize,
    /// Whether a block has been given since the sync point.
    synced: bool,
}

impl Encoder {
    /// An encoder at a sync point.
    #[expect(clippy::new_without_default, reason = "too large to make by accident")]
    pub const fn new() -> Self {
        Self {
            writer: Writer::IDLE,
            model: Model::IDLE,
            matcher: Matcher::NEW,
            events: 0,
            leaving: 0,
            taken: 0,
            synced: false,
        }
    }

    /// Makes the next block a sync point. Events not yet taken as blocks are dropped.
    pub fn restart(&mut self) {
        (self.events, self.leaving, self.synced) = (0, 0, false);
        self.writer.start(HEADER_SIZE);
    }

    /// Adds an event. Stamps may come in any order, and cost least in order. Between sync
    /// points, records with one id must come with one layout.
    pub fn push(
        &mut self,
        cpu: u32,
        stamp: u64,
        record: Record<'_>,
        layout: &Layout,
    ) -> Result<(), EncodeError> {
        if cpu >= MAX_CPUS || record.bytes.len() > MAX_RECORD_SIZE {
            return Err(EncodeError::Limit);
        }
        if self.events.wrapping_sub(1) >= MAX_EVENTS - 1 || self.writer.end() > MAX_BLOCK_SIZE {
            self.start_batch()?;
        }
        self.events += 1;
        let Self { writer, model, matcher, .. } = self;
        let (expected_cpu, mut number) = model.expectation();
        if cpu == expected_cpu && matcher.fits(&model.templates, number, record.bytes) {
            model.is_expected(writer, true);
        } else {
            number = self.surprise(cpu, record, layout);
        }
        self.model.stamp(&mut self.writer, cpu, number, stamp);
        self.model.words(&mut self.writer, cpu, number, record.bytes, |_, _| {});
        Ok(())
    }

    /// Codes the CPU and the template of an event that is not as expected.
    #[inline(never)]
    fn surprise(&mut self, cpu: u32, record: Record<'_>, layout: &Layout) -> u16 {
        let Self { writer, model, matcher, .. } = self;
        let (likely, templates) = (model.likely(cpu), &model.templates);
        let choice =
            if cpu != model.expectation().0 && matcher.fits(templates, likely[0], record.bytes) {
                Choice::Known(likely[0])
            } else if matcher.fits(templates, likely[1], record.bytes) {
                Choice::Known(likely[1])
            } else {
                matcher.search(templates, likely, record, layout)
            };
        model.is_expected(writer, false);
        let number = model.surprise(writer, cpu, choice).map_or(0, |(_, number)| number);
        if let Choice::New { .. } = choice {
            matcher.adopt(record.id(), number);
        }
        number
    }

    fn start_batch(&mut self) -> Result<(), EncodeError> {
        if self.pending_events() > 0 {
            return Err(EncodeError::Full);
        }
        if !self.synced {
            self.model.restart();
        }
        self.matcher.age();
        self.writer.start(HEADER_SIZE);
        Ok(())
    }

    /// How many events wait to be taken.
    pub fn pending_events(&self) -> u32 {
        (self.events + self.leaving).into()
    }

    /// Whether it is time to take blocks of at most `limit` bytes. Ask after each event.
    pub fn is_full(&self, limit: usize) -> bool {
        self.writer.end() >= limit.clamp(MIN_BLOCK_SIZE, MAX_BLOCK_SIZE) - HEADROOM
            || self.events == MAX_EVENTS
    }

    /// The next block of at most `limit` bytes. Call it until it gives `None`, whenever the
    /// encoder [is full](Self::is_full) or its events should wait no longer. Mostly one block
    /// holds them all; a long record takes several.
    pub fn next_block(&mut self, limit: usize) -> Option<Block<'_>> {
        if self.events > 0 {
            self.writer.finish();
            (self.leaving, self.taken) = (core::mem::take(&mut self.events), 0);
        } else if self.leaving == 0 {
            return None;
        }
        let start = self.taken;
        let end = self.writer.end().min(start + limit.clamp(MIN_BLOCK_SIZE, MAX_BLOCK_SIZE));
        let header = if end == self.writer.end() {
            self.writer.start(HEADER_SIZE);
            block::header(!self.synced, core::mem::take(&mut self.leaving))
        } else {
            // The next header overwrites the end of this block, which has been sent by then.
            self.taken = end - HEADER_SIZE;
            block::header(!self.synced, 0)
        };
        self.synced = true;
        let bytes = &mut self.writer.bytes[start..end];
        bytes[..HEADER_SIZE].copy_from_slice(&header);
        Some(Block { bytes })
    }
}
