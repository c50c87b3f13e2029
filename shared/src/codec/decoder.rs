//! Blocks in, events out.

use super::{BATCH_ROOM, Block};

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
    /// Its CPU, below [`MAX_CPUS`](super::MAX_CPUS).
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
    batch: [u8; BATCH_ROOM],
    length: usize,
    at: usize,
    events: u32,
    synced: bool,
}

impl Decoder {
    /// A decoder that waits for a sync point.
    #[expect(clippy::new_without_default, reason = "too large to make by accident")]
    pub const fn new() -> Self {
        Self { batch: [0; BATCH_ROOM], length: 0, at: 0, events: 0, synced: false }
    }

    /// Notes that a block was lost: all are refused up to the next sync point.
    pub fn lose_sync(&mut self) {
        (self.length, self.at, self.events, self.synced) = (0, 0, 0, false);
    }

    /// Takes the next block. Call [`next_event`](Self::next_event) until it gives `None` before
    /// feeding another, or sync is lost.
    pub fn feed(&mut self, block: Block<'_>) -> Result<(), DecodeError> {
        if block.is_sync() || self.events > 0 {
            self.lose_sync();
            self.synced = block.is_sync();
        }
        if !self.synced {
            return Err(DecodeError::Unsynced);
        }
        let room = &mut self.batch[self.length..];
        let Some(body) = block.body().filter(|body| body.len() <= room.len()) else {
            self.lose_sync();
            return Err(DecodeError::Malformed);
        };
        room[..body.len()].copy_from_slice(body);
        self.length += body.len();
        self.events = block.events();
        Ok(())
    }

    /// The next event of the blocks fed so far.
    pub fn next_event(&mut self) -> Result<Option<Decoded<'_>>, DecodeError> {
        if self.events == 0 {
            return Ok(None);
        }
        let head = || {
            let (cpu, rest) = self.batch[self.at..self.length].split_first_chunk()?;
            let (length, rest) = rest.split_first_chunk()?;
            let (stamp, rest) = rest.split_first_chunk()?;
            let (cpu, length) = (u32::from_le_bytes(*cpu), u32::from_le_bytes(*length) as usize);
            (cpu < super::MAX_CPUS && length <= rest.len()).then_some((
                cpu,
                length,
                u64::from_le_bytes(*stamp),
            ))
        };
        let Some((cpu, length, stamp)) = head() else {
            self.lose_sync();
            return Err(DecodeError::Malformed);
        };
        let start = self.at + 16;
        self.at = start + length;
        self.events -= 1;
        if self.events == 0 {
            (self.length, self.at) = (0, 0);
        }
        Ok(Some(Decoded { cpu, stamp, bytes: &self.batch[start..start + length] }))
    }
}
