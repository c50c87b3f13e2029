//! One page of a kernel ring buffer, as `trace_pipe_raw` and trace.dat hold it.

use serde::{Deserialize, Serialize};

use super::format::declared_fields;
use super::{Abi, Record};

const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
const TIME_STAMP: u32 = 31;
const DELTA_BITS: u32 = 27;
/// An absolute stamp has room for this many bits; the rest are those of the stamp before it.
const STAMP_BITS: u32 = 59;
const MISSED_EVENTS: u64 = 1 << 31;
const MISSED_STORED: u64 = 1 << 30;

/// Why a page cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PageError {
    /// The layout is not one that a kernel has.
    #[error("header_page does not describe a ring-buffer page")]
    Layout,
    /// The page's header claims more bytes than there are.
    #[error("a ring-buffer page is shorter than its header says")]
    Short,
}

/// The shape of a kernel's pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageLayout {
    /// The kernel's word size and byte order.
    pub abi: Abi,
    /// Bytes in a page, header included.
    pub page_size: u32,
}

impl PageLayout {
    /// The largest page accepted. The kernel's largest is 128 pages of 64 KiB.
    pub const MAX_PAGE_SIZE: u32 = 8 << 20;

    /// Reads the text of `events/header_page`, which does not tell the byte order.
    pub fn parse(header_page: &str, big_endian: bool) -> Result<Self, PageError> {
        let find = |name| declared_fields(header_page).flatten().find(|field| field.name == name);
        let (commit, data) = find("commit").zip(find("data")).ok_or(PageError::Layout)?;
        let page_size = data.offset.saturating_add(data.size);
        let sizes = 64..=Self::MAX_PAGE_SIZE;
        if !matches!(commit.size, 4 | 8) || !sizes.contains(&page_size) {
            return Err(PageError::Layout);
        }
        Ok(Self { abi: Abi { long_size: commit.size as u8, big_endian }, page_size })
    }

    /// Bytes before a page's first record: a stamp and a `long`.
    pub fn header_size(self) -> usize {
        8 + usize::from(self.abi.long_size)
    }
}

/// The kernel's mark that it overwrote events before a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Missed {
    /// How many, if the page had room to say.
    pub count: Option<u64>,
}

/// A page, which iterates over its records and their stamps.
#[derive(Clone, Debug)]
pub struct Page<'a> {
    abi: Abi,
    stamp: u64,
    rest: &'a [u8],
    missed: Option<Missed>,
    damaged: bool,
}

impl<'a> Page<'a> {
    /// Reads a page's header. `bytes` may end where the page's data does.
    pub fn parse(bytes: &'a [u8], layout: PageLayout) -> Result<Self, PageError> {
        let abi = layout.abi;
        let (header, body) =
            bytes.split_at_checked(layout.header_size()).ok_or(PageError::Short)?;
        let commit = abi.unsigned(&header[8..]);
        let length = (commit & (MISSED_STORED - 1)) as usize;
        let (rest, after) = body.split_at_checked(length).ok_or(PageError::Short)?;
        let stored = after.get(..abi.long_size.into()).filter(|_| commit & MISSED_STORED != 0);
        let count = stored.map(|bytes| abi.unsigned(bytes));
        let missed = (commit & MISSED_EVENTS != 0).then_some(Missed { count });
        Ok(Self { abi, stamp: abi.unsigned(&header[..8]), rest, missed, damaged: false })
    }

    /// Goes on from the [`stamp`](Self::stamp) and [`rest`](Self::rest) of a page read in part.
    pub fn resume(rest: &'a [u8], stamp: u64, abi: Abi) -> Self {
        Self { abi, stamp, rest, missed: None, damaged: false }
    }

    /// The stamp of the last record read, or the page's own before the first.
    pub fn stamp(&self) -> u64 {
        self.stamp
    }

    /// The data not yet read.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether events were lost just before this page.
    pub fn missed(&self) -> Option<Missed> {
        self.missed
    }

    /// Whether iteration ended at a record that does not fit the page.
    pub fn is_damaged(&self) -> bool {
        self.damaged
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(count) else {
            self.damaged |= !self.rest.is_empty() || count > 4;
            self.rest = &[];
            return None;
        };
        self.rest = rest;
        Some(taken)
    }

    fn word(&mut self) -> Option<u32> {
        self.take(4).map(|bytes| self.abi.unsigned(bytes) as u32)
    }

    /// An entry's kind, which for a short record is its length in words, and its step in time.
    fn heading(&self, word: [u8; 4]) -> (u32, u64) {
        if self.abi.big_endian {
            let word = u32::from_be_bytes(word);
            (word >> DELTA_BITS, (word & ((1 << DELTA_BITS) - 1)).into())
        } else {
            let word = u32::from_le_bytes(word);
            (word & 31, (word >> 5).into())
        }
    }

    /// The next record of which `choose` makes something, by its id.
    pub fn next_chosen<T>(
        &mut self,
        mut choose: impl FnMut(u16) -> Option<T>,
    ) -> Option<(u64, Record<'a>, T)> {
        self.find_map(|(stamp, record)| Some((stamp, record, choose(record.id())?)))
    }

    /// The bytes of an entry whose length, which counts itself, is in its second word.
    fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.word()?.wrapping_sub(4);
        self.take((length.saturating_add(3) & !3) as usize)
    }

    /// Passes over an entry that is no event.
    fn skip(&mut self, kind: u32, delta: u64) -> Option<()> {
        if kind == PADDING && delta == 0 {
            self.rest = &[];
        } else if kind == PADDING {
            // A discarded event: the next delta counts from its stamp.
            self.sized()?;
            self.stamp = self.stamp.wrapping_add(delta);
        } else {
            let time = (u64::from(self.word()?) << DELTA_BITS) | delta;
            self.stamp = match kind {
                TIME_STAMP => (self.stamp >> STAMP_BITS << STAMP_BITS) | time,
                _ => self.stamp.wrapping_add(time),
            };
        }
        Some(())
    }

    /// The next record's bytes, however they are stored.
    #[cold]
    fn next_of_any_kind(&mut self) -> Option<&'a [u8]> {
        loop {
            let word = *self.take(4)?.first_chunk()?;
            let (kind, delta) = self.heading(word);
            let bytes = match kind {
                0 => self.sized()?,
                PADDING | TIME_EXTEND | TIME_STAMP => {
                    self.skip(kind, delta)?;
                    continue;
                }
                words => self.take(4 * words as usize)?,
            };
            self.stamp = self.stamp.wrapping_add(delta);
            return Some(bytes);
        }
    }
}

impl<'a> Iterator for Page<'a> {
    type Item = (u64, Record<'a>);

    /// Nearly every entry is a short record. Callers keep the page in registers for those, so any
    /// other is read from a copy.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if let &[a, b, c, d, ref rest @ ..] = self.rest
            && let (words @ 1..PADDING, delta) = self.heading([a, b, c, d])
            && let Some((bytes, rest)) = rest.split_at_checked(4 * words as usize)
        {
            (self.rest, self.stamp) = (rest, self.stamp.wrapping_add(delta));
            return Some((self.stamp, Record { bytes, abi: self.abi }));
        }
        let mut page = self.clone();
        let bytes = page.next_of_any_kind();
        (self.rest, self.stamp, self.damaged) = (page.rest, page.stamp, page.damaged);
        Some((self.stamp, Record { bytes: bytes?, abi: self.abi }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAYOUT: PageLayout =
        PageLayout { abi: Abi { long_size: 4, big_endian: false }, page_size: 4096 };

    fn page(flags: u64, words: &[u32]) -> Vec<u8> {
        let commit = (4 * words.len() as u32) | flags as u32;
        [1000, 0, commit].iter().chain(words).chain(&[77]).flat_map(|w| w.to_le_bytes()).collect()
    }

    #[test]
    fn every_kind_of_entry_moves_the_time_as_the_kernel_means() {
        let header = |kind: u32, delta: u32| kind | (delta << 5);
        let entries: [&[u32]; 7] = [
            &[header(2, 5), 1, 0],
            &[header(TIME_EXTEND, 1), 1],
            &[header(PADDING, 3), 8, 0],
            &[header(0, 2), 12, 2, 0],
            &[header(TIME_STAMP, 9), 2],
            &[header(2, 0), 3, 0],
            &[header(PADDING, 0), 0xdead],
        ];
        let bytes = page(0, &entries.concat());
        let mut page = Page::parse(&bytes, LAYOUT).unwrap();
        let found: Vec<_> = page.by_ref().map(|(stamp, record)| (stamp, record.id())).collect();
        assert_eq!(found, [(1005, 1), (1011 + (1 << 27), 2), (9 + (2 << 27), 3)]);
        assert!(!page.is_damaged());
    }

    #[test]
    fn missed_events_are_counted_only_where_the_page_says() {
        let missed = |flags| Page::parse(&page(flags, &[]), LAYOUT).unwrap().missed();
        assert_eq!(missed(0), None);
        assert_eq!(missed(MISSED_EVENTS), Some(Missed { count: None }));
        assert_eq!(missed(MISSED_EVENTS | MISSED_STORED), Some(Missed { count: Some(77) }));
    }

    #[test]
    fn a_record_past_the_end_marks_the_page() {
        let bytes = page(0, &[9, 1, 0]);
        let mut page = Page::parse(&bytes, LAYOUT).unwrap();
        assert_eq!(page.next(), None);
        assert!(page.is_damaged());
        assert_eq!(Page::parse(&bytes[..14], LAYOUT).err(), Some(PageError::Short));
    }

    #[test]
    fn records_that_are_passed_over_still_move_the_time_and_must_fit() {
        let short = |id: u32, delta: u32| [2 | delta << 5, id, 0];
        let long = [7 << 5, 12, 1, 0];
        let words = [&short(1, 5)[..], &long, &short(2, 1), &short(1, 1), &[9, 1, 0]].concat();
        let bytes = page(0, &words);
        let mut page = Page::parse(&bytes, LAYOUT).unwrap();
        let mut next = || page.next_chosen(|id| (id == 2).then_some(id)).map(|it| (it.0, it.2));
        assert_eq!([next(), next()], [Some((1013, 2)), None]);
        assert!(page.is_damaged());
    }

    #[test]
    fn header_page_gives_word_and_page_size() {
        let text = "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
                    \tfield: char data;\toffset:16;\tsize:131056;\tsigned:0;\n";
        let layout = PageLayout::parse(text, false).unwrap();
        assert_eq!((layout.abi.long_size, layout.page_size), (8, 128 << 10));
        assert_eq!(PageLayout::parse("", false), Err(PageError::Layout));
    }
}
