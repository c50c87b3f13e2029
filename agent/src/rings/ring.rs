//! A fixed ring of one CPU's batches. A batch is read straight into it and takes only the room of
//! its data. It stays after it has been merged, until its room is needed: windows are cut from these.

use core::ops::Range;

use super::source::{Batch, Loss};

/// Bytes before each batch's data.
const HEADER: usize = size_of::<[u64; 4]>();
/// The fewest whole pages that a ring has room for.
const MIN_PAGES: usize = 8;
/// The bits of an offset in a page.
const OFFSET_BITS: u32 = 31;

/// A batch in a ring.
pub struct Stored {
    /// The stamp that its first record counts from.
    pub stamp: u64,
    /// What was lost just before it.
    pub loss: Loss,
    /// Where its records are in [`Ring::bytes`].
    pub data: Range<usize>,
    /// Its position, and that of the batch after it.
    pub position: u64,
    pub next: u64,
}

/// The ring. A position counts all bytes that ever passed.
pub struct Ring<'a> {
    bytes: &'a mut [u8],
    page_size: usize,
    oldest: u64,
    end: u64,
}

impl<'a> Ring<'a> {
    /// The bytes of a ring that should have `asked`.
    pub fn size(asked: usize, page_size: usize) -> usize {
        asked.max(MIN_PAGES * (page_size + HEADER)).next_multiple_of(8)
    }

    /// An empty ring in `bytes`, which have a [`size`](Self::size).
    pub fn new(bytes: &'a mut [u8], page_size: usize) -> Self {
        Self { bytes, page_size, oldest: 0, end: 0 }
    }

    /// The room that reading a batch needs.
    fn slot(&self) -> usize {
        self.page_size + HEADER
    }

    fn offset(&self, position: u64) -> usize {
        (position % self.bytes.len() as u64) as usize
    }

    /// The position after the batch at this position and offset. None starts where a whole page would
    /// not fit.
    fn after(&self, (position, offset): (u64, usize), length: usize) -> u64 {
        let taken = HEADER + length;
        let fits = offset + taken + self.slot() <= self.bytes.len();
        position + (if fits { taken } else { self.bytes.len() - offset }) as u64
    }

    /// How far its end may be ahead of a batch that must stay.
    pub fn reach(&self) -> u64 {
        (self.bytes.len() - 3 * self.slot()) as u64
    }

    /// The position of its oldest batch.
    pub fn oldest(&self) -> u64 {
        self.oldest
    }

    /// The position that its next batch will have.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// All its memory.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    /// Room to read the next batch into, for which the oldest ones go.
    pub fn room(&mut self) -> &mut [u8] {
        while self.end - self.oldest > (self.bytes.len() - self.slot()) as u64 {
            self.oldest = self.batch(self.oldest).map_or(self.end, |batch| batch.next);
        }
        let start = self.offset(self.end) + HEADER;
        &mut self.bytes[start..][..self.page_size]
    }

    /// Keeps the batch in the [`room`](Self::room).
    pub fn keep(&mut self, Batch { stamp, records, loss }: Batch) {
        let flags = u64::from(loss.uncounted) | u64::from(loss.counted_before) << 1;
        let extent = ((records.start as u64) << OFFSET_BITS | records.end as u64) << 2 | flags;
        let word = u64::to_ne_bytes;
        let words = [word(stamp), word(extent), word(loss.kernel), word(loss.agent)];
        let offset = self.offset(self.end);
        self.bytes[offset..][..HEADER].copy_from_slice(words.as_flattened());
        self.end = self.after((self.end, offset), records.end);
    }

    /// Forgets the batches from a position on.
    pub fn truncate(&mut self, position: u64) {
        self.end = position;
    }

    /// The batch at a position, unless that is the end.
    pub fn batch(&self, position: u64) -> Option<Stored> {
        (position < self.end).then_some(())?;
        let offset = self.offset(position);
        let &[stamp, extent, kernel, agent] = self.bytes[offset..].as_chunks().0.first_chunk()?;
        let word = u64::from_ne_bytes;
        let (stamp, extent, kernel, agent) = (word(stamp), word(extent), word(kernel), word(agent));
        let start = (extent >> 2 >> OFFSET_BITS) as usize;
        let end = (extent >> 2 & ((1 << OFFSET_BITS) - 1)) as usize;
        let (uncounted, counted_before) = (extent & 1 != 0, extent & 2 != 0);
        Some(Stored {
            stamp,
            loss: Loss { kernel, agent, uncounted, counted_before },
            data: offset + HEADER + start..offset + HEADER + end,
            position,
            next: self.after((position, offset), end),
        })
    }

    /// The batches from a position on.
    pub fn batches(&self, position: u64) -> impl Iterator<Item = Stored> {
        core::iter::successors(self.batch(position), |batch| self.batch(batch.next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_within_reach_stay_whole_lap_after_lap() {
        let mut bytes = vec![0; Ring::size(0, 128)];
        let mut ring = Ring::new(&mut bytes, 128);
        let length = |stamp: u64| (stamp * 28 % 116) as usize;
        let mut positions = Vec::new();
        for stamp in 0..1000 {
            let reached = positions.iter().find(|&&at| ring.end() - at <= ring.reach()).copied();
            positions.push(ring.end());
            ring.room().fill(stamp as u8);
            let loss = Loss { agent: stamp, ..Loss::default() };
            ring.keep(Batch { stamp, records: 12..12 + length(stamp), loss });
            ring.room().fill(0xff);
            assert!(ring.oldest() <= reached.unwrap_or(0));
            for (stamp, &at) in (0..).zip(&positions).filter(|&(_, &at)| at >= ring.oldest()) {
                let batch = ring.batch(at).unwrap();
                assert_eq!((batch.stamp, batch.loss.agent), (stamp, stamp));
                assert_eq!(ring.bytes()[batch.data], vec![stamp as u8; length(stamp)]);
            }
        }
    }
}
