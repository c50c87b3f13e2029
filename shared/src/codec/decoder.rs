//! Blocks in, events out.

use super::model::{Choice, Model};
use super::range::Reader;
use super::template::{HEAD_SIZE, put_word};
use super::{BATCH_ROOM, Block, MAX_CPUS, MAX_RECORD_SIZE};

/// Why a block gives no events. Either way the decoder waits for a sync point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// A block since the last sync point is missing.
    #[error("a block of events follows one that was lost")]
    Unsynced,
    /// No encoder wrote these bytes.
    #[error("a block of events is malformed")]
    Malformed,
}

/// An event as it was pushed, but that stale bytes may be zeroes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded<'a> {
    /// Its CPU, below [`MAX_CPUS`].
    pub cpu: u32,
    /// Its stamp.
    pub stamp: u64,
    /// Its record.
    pub bytes: &'a [u8],
}

/// Unpacks blocks. It is large: keep it in a box.
///
/// It cannot tell that a block is missing or altered. That is for the frames around them.
pub struct Decoder {
    reader: Reader<BATCH_ROOM>,
    model: Model,
    record: [u8; MAX_RECORD_SIZE],
    /// How many events of the batch are still to be read.
    events: u32,
    synced: bool,
}

impl Decoder {
    /// A decoder that waits for a sync point.
    #[expect(clippy::new_without_default, reason = "too large to make by accident")]
    pub const fn new() -> Self {
        Self {
            reader: Reader::EMPTY,
            model: Model::IDLE,
            record: [0; MAX_RECORD_SIZE],
            events: 0,
            synced: false,
        }
    }

    /// Notes that a block was lost: all are refused up to the next sync point.
    pub fn lose_sync(&mut self) {
        self.reader.clear();
        (self.events, self.synced) = (0, false);
    }

    /// Takes the next block. Call [`next_event`](Self::next_event) until it gives `None` before
    /// feeding another, or sync is lost.
    pub fn feed(&mut self, block: Block<'_>) -> Result<(), DecodeError> {
        if block.is_sync() {
            self.reader.clear();
            self.model.restart();
            self.synced = true;
        } else if !self.synced || self.events > 0 {
            self.lose_sync();
            return Err(DecodeError::Unsynced);
        }
        if block.body().and_then(|body| self.reader.append(body)).is_none() {
            self.lose_sync();
            return Err(DecodeError::Malformed);
        }
        self.events = block.events();
        self.reader.start();
        Ok(())
    }

    /// The next event of the blocks fed so far.
    pub fn next_event(&mut self) -> Result<Option<Decoded<'_>>, DecodeError> {
        if self.events == 0 {
            return Ok(None);
        }
        let Some((cpu, stamp, length)) = self.read_event() else {
            self.lose_sync();
            return Err(DecodeError::Malformed);
        };
        self.events -= 1;
        if self.events == 0 {
            self.reader.clear();
        }
        Ok(Some(Decoded { cpu, stamp, bytes: &self.record[..length] }))
    }

    fn read_event(&mut self) -> Option<(u32, u64, usize)> {
        let Self { reader, model, record, .. } = self;
        let (cpu, number) = match model.is_expected(reader, false) {
            true => model.expectation(),
            false => model.surprise(reader, 0, Choice::Known(0))?,
        };
        let stamp = model.stamp(reader, cpu, number, 0);
        let template = &model.templates.slot(number).template;
        let (length, big_endian) = (template.length as usize, template.big_endian);
        record[..HEAD_SIZE].copy_from_slice(&template.head);
        model.words(reader, cpu, number, &[], |index, word| {
            put_word(record, index, big_endian, word)
        });
        (cpu < MAX_CPUS && !reader.is_overrun()).then_some((cpu, stamp, length))
    }
}
