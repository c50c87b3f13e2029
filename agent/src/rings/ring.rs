//! A fixed ring of one CPU's pages. A page is read straight into it and takes only the room of its
//! data. It stays after it has been merged, until its room is needed: windows are cut from these.

use core::ops::Range;

use dovetrace_shared::kernel::PageLayout;

/// Bytes before each page's data. The kernel's own header is read into their end.
const HEADER: usize = size_of::<[u64; 4]>();
/// The fewest whole pages that a ring has room for.
const MIN_PAGES: usize = 8;

/// Events lost at one place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loss {
    /// In the kernel.
    pub kernel: u64,
    /// In the agent.
    pub agent: u64,
    /// Whether there were more, of unknown number.
    pub uncounted: bool,
    /// Whether there were more, which an earlier loss has counted.
    pub counted_before: bool,
}

impl Loss {
    /// Whether nothing was lost.
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// A page in a ring.
pub struct Stored {
    /// The stamp that its first record counts from.
    pub stamp: u64,
    /// What was lost just before it.
    pub loss: Loss,
    /// Where its records are in [`Ring::bytes`].
    pub data: Range<usize>,
    /// Its position, and that of the page after it.
    pub position: u64,
    pub next: u64,
}

/// The ring. A position counts all bytes that ever passed, so it never repeats.
pub struct Ring<'a> {
    bytes: &'a mut [u8],
    layout: PageLayout,
    oldest: u64,
    end: u64,
}

impl<'a> Ring<'a> {
    /// The bytes of a ring that should have `asked`.
    pub fn size(asked: usize, layout: PageLayout) -> usize {
        asked.max(MIN_PAGES * (layout.page_size as usize + HEADER)).next_multiple_of(8)
    }

    /// An empty ring in `bytes`, which have a [`size`](Self::size).
    pub fn new(bytes: &'a mut [u8], layout: PageLayout) -> Self {
        Self { bytes, layout, oldest: 0, end: 0 }
    }

    /// The room that reading a page needs.
    fn slot(&self) -> usize {
        self.layout.page_size as usize + HEADER
    }

    #[inline(always)]
    fn offset(&self, position: u64) -> usize {
        (position % self.bytes.len() as u64) as usize
    }

    /// The position after a page. No page starts where a whole one would not fit.
    #[inline(always)]
    fn after(&self, position: u64, length: usize) -> u64 {
        let (offset, taken) = (self.offset(position), HEADER + length);
        let fits = offset + taken + self.slot() <= self.bytes.len();
        position + (if fits { taken } else { self.bytes.len() - offset }) as u64
    }

    /// How far its end may be ahead of a page that must stay.
    pub fn reach(&self) -> u64 {
        (self.bytes.len() - 3 * self.slot()) as u64
    }

    /// The position of its oldest page.
    pub fn oldest(&self) -> u64 {
        self.oldest
    }

    /// The position that its next page will have.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// All its memory.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    /// Room to read the next page into, for which the oldest ones go.
    pub fn room(&mut self) -> &mut [u8] {
        while self.end - self.oldest > (self.bytes.len() - self.slot()) as u64 {
            self.oldest = self.page(self.oldest).map_or(self.end, |page| page.next);
        }
        let start = self.offset(self.end) + HEADER - self.layout.header_size();
        &mut self.bytes[start..][..self.layout.page_size as usize]
    }

    /// Keeps the page in the [`room`](Self::room), which has `length` bytes of records.
    pub fn keep(&mut self, stamp: u64, length: usize, loss: Loss) {
        let flags = u64::from(loss.uncounted) | u64::from(loss.counted_before) << 1;
        let (size, word) = ((length as u64) << 2 | flags, u64::to_ne_bytes);
        let words = [word(stamp), word(size), word(loss.kernel), word(loss.agent)];
        let offset = self.offset(self.end);
        self.bytes[offset..][..HEADER].copy_from_slice(words.as_flattened());
        self.end = self.after(self.end, length);
    }

    /// The page at a position, unless that is the end.
    pub fn page(&self, position: u64) -> Option<Stored> {
        (position < self.end).then_some(())?;
        let offset = self.offset(position);
        let ([stamp, size, kernel, agent, ..], _) = self.bytes[offset..].as_chunks() else {
            return None;
        };
        let word = u64::from_ne_bytes;
        let (stamp, size, kernel, agent) = (word(*stamp), word(*size), word(*kernel), word(*agent));
        let length = (size >> 2) as usize;
        Some(Stored {
            stamp,
            loss: Loss { kernel, agent, uncounted: size & 1 != 0, counted_before: size & 2 != 0 },
            data: offset + HEADER..offset + HEADER + length,
            position,
            next: self.after(position, length),
        })
    }

    /// The pages from a position on.
    pub fn pages(&self, position: u64) -> impl Iterator<Item = Stored> {
        core::iter::successors(self.page(position), |page| self.page(page.next))
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::kernel::Abi;

    use super::*;

    #[test]
    fn pages_within_reach_stay_whole_lap_after_lap() {
        let layout = PageLayout { abi: Abi::LITTLE_64, page_size: 128 };
        let mut bytes = vec![0; Ring::size(0, layout)];
        let mut ring = Ring::new(&mut bytes, layout);
        let length = |stamp: u64| (stamp * 28 % 116) as usize;
        let mut positions = Vec::new();
        for stamp in 0..1000 {
            let reached = positions.iter().find(|&&at| ring.end() - at <= ring.reach()).copied();
            positions.push(ring.end());
            ring.room().fill(stamp as u8);
            ring.keep(stamp, length(stamp), Loss { agent: stamp, ..Loss::default() });
            ring.room().fill(0xff);
            assert!(ring.oldest() <= reached.unwrap_or(0));
            for (stamp, &at) in (0..).zip(&positions).filter(|&(_, &at)| at >= ring.oldest()) {
                let page = ring.page(at).unwrap();
                assert_eq!((page.stamp, page.loss.agent), (stamp, stamp));
                assert_eq!(ring.bytes()[page.data], vec![stamp as u8; length(stamp)]);
            }
        }
    }
}
