//! One CPU's events, as the pages of a kernel ring buffer.

use dovetrace_shared::kernel::{Missed, PageLayout, Record};

use super::header::Bytes;
use crate::output::export::spool::Spool;

const TIME_EXTEND: u64 = 30;
const DELTA_BITS: u32 = 27;
/// A longer record has its length in a word of its own.
const MAX_SHORT_WORDS: usize = 28;
const MISSED_EVENTS: u64 = 1 << 31;
const MISSED_STORED: u64 = 1 << 30;

pub struct Ring {
    layout: PageLayout,
    /// The open page's data.
    data: Bytes,
    first_ns: u64,
    last_ns: u64,
    /// What was lost before the open page.
    missed: Option<Missed>,
    /// Each closed page's stamp, and its place in the spool.
    pages: Vec<(u64, u64)>,
}

impl Ring {
    pub fn new(layout: PageLayout) -> Self {
        Self {
            layout,
            data: Bytes::new(layout.abi),
            first_ns: 0,
            last_ns: 0,
            missed: None,
            pages: Vec::new(),
        }
    }

    fn room(&self) -> usize {
        self.layout.page_size as usize - self.layout.header_size() - self.data.0.len()
    }

    pub fn can_hold(&self, record: Record<'_>) -> bool {
        record.abi == self.layout.abi
            && 8 + record.bytes.len().next_multiple_of(4) <= self.room() + self.data.0.len()
    }

    /// Adds a record that it [can hold](Self::can_hold), under `id`.
    pub fn add(&mut self, at_ns: u64, id: u16, record: &[u8], spool: &mut Spool) {
        let words = record.len().max(Record::COMMON_SIZE).div_ceil(4);
        // The most that it takes: a time extension, its own header, and the page's count of loss.
        let fits = 4 * words + 24 <= self.room();
        if !self.data.0.is_empty()
            && (!fits || at_ns.wrapping_sub(self.last_ns) >> (DELTA_BITS + 32) != 0)
        {
            self.close_page(spool);
        }
        if self.data.0.is_empty() {
            (self.first_ns, self.last_ns) = (at_ns, at_ns);
        }
        let mut delta = at_ns.wrapping_sub(std::mem::replace(&mut self.last_ns, at_ns));
        if delta >> DELTA_BITS != 0 {
            self.entry(TIME_EXTEND, delta & ((1 << DELTA_BITS) - 1));
            self.data.number(4, std::mem::take(&mut delta) >> DELTA_BITS);
        }
        if words <= MAX_SHORT_WORDS {
            self.entry(words as u64, delta);
        } else {
            self.entry(0, delta);
            self.data.number(4, 4 * words as u64 + 4);
        }
        let end = self.data.0.len() + 4 * words;
        self.data.number(2, id.into());
        self.data.0.extend(record.get(2..).unwrap_or_default());
        self.data.0.resize(end, 0);
    }

    /// An entry's header is two C bit-fields, whose order follows the byte order.
    fn entry(&mut self, kind: u64, delta: u64) {
        self.data.number(
            4,
            if self.layout.abi.big_endian { kind << DELTA_BITS | delta } else { delta << 5 | kind },
        );
    }

    /// Marks a loss before the next event.
    pub fn lose(&mut self, count: Option<u64>, spool: &mut Spool) {
        if !self.data.0.is_empty() {
            self.close_page(spool);
        }
        let before = self.missed.map_or(Some(0), |missed| missed.count);
        self.missed = Some(Missed { count: before.zip(count).map(|(a, b)| a.saturating_add(b)) });
    }

    fn close_page(&mut self, spool: &mut Spool) {
        let (missed, long_size) = (self.missed.take(), self.layout.abi.long_size.into());
        // trace-cmd reads the count as an `int`.
        let count = missed
            .and_then(|missed| missed.count)
            .filter(|&count| count <= i32::MAX as u64 && self.room() >= long_size);
        let flags = missed.map_or(0, |_| MISSED_EVENTS) | count.map_or(0, |_| MISSED_STORED);
        let mut page = Bytes::new(self.layout.abi);
        page.number(8, self.first_ns);
        page.number(long_size, self.data.0.len() as u64 | flags);
        page.0.append(&mut self.data.0);
        page.number(long_size, count.unwrap_or(0));
        page.0.resize(self.layout.page_size as usize, 0);
        self.pages.push((self.first_ns, spool.length()));
        spool.append(&page.0);
        self.first_ns = self.last_ns;
    }

    /// Closes the last page. Windows come in any order, so their pages are sorted.
    pub fn finish(&mut self, has_windows: bool, spool: &mut Spool) {
        if !self.data.0.is_empty() || (self.missed.is_some() && !has_windows) {
            self.close_page(spool);
        }
        if has_windows {
            self.pages.sort_unstable();
        }
    }

    /// Where its pages are in the spool, in order.
    pub fn pages(&self) -> impl Iterator<Item = u64> {
        self.pages.iter().map(|&(_, place)| place)
    }
}
