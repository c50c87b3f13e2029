//! The records in a batch: their two layouts, and which of them are passed on.

use dovetrace_shared::kernel::{Abi, Page, Record};

/// For each format id, its class: the bits [`CHOSEN`] and [`STACK`], and below them its index in
/// the selection, which is called its place.
pub type Filter = [u16; 1 << u16::BITS];
/// The event was chosen.
pub const CHOSEN: u16 = 1 << 15;
/// It belongs to the event before it, as a stack does, and is passed on only with that.
pub const STACK: u16 = 1 << 14;
/// The bits that hold its place.
const PLACE: u16 = STACK - 1;

/// A plain record's stamp and length.
const PLAIN_HEADER: usize = size_of::<u64>() + size_of::<u16>();

/// How a batch's records are laid out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// As in a page of the kernel's ring buffer.
    TracePage,
    /// As a [`PlainWriter`] writes them.
    Plain,
}

/// One event.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Its stamp.
    pub at_ns: u64,
    /// Its kind's place in the selection.
    pub place: usize,
    /// Its bytes.
    pub record: Record<'a>,
}

/// Which records of a source pass the filter.
#[derive(Clone, Copy)]
pub struct Sieve {
    /// The classes that pass after a record that did,
    pub(super) after_kept: u16,
    /// and after one that did not.
    pub(super) after_skipped: u16,
}

impl Sieve {
    /// The chosen events, with their stacks.
    pub const EVENTS: Self = Self { after_kept: CHOSEN | STACK, after_skipped: CHOSEN };
    /// Stacks alone.
    pub const STACKS: Self = Self { after_kept: STACK, after_skipped: STACK };
}

/// Writes records, each after its stamp and its length.
pub struct PlainWriter<'a> {
    room: &'a mut [u8],
    length: usize,
    first_ns: Option<u64>,
}

impl<'a> PlainWriter<'a> {
    /// Nothing is written yet.
    pub fn new(room: &'a mut [u8]) -> Self {
        Self { room, length: 0, first_ns: None }
    }

    /// Adds a record of `length` bytes if it fits, and gives them to be filled in.
    pub fn push(&mut self, at_ns: u64, length: u16) -> Option<&mut [u8]> {
        let entry = self.room[self.length..].get_mut(..PLAIN_HEADER + usize::from(length))?;
        self.length += entry.len();
        self.first_ns.get_or_insert(at_ns);
        let (header, record) = entry.split_at_mut(PLAIN_HEADER);
        header[..8].copy_from_slice(&at_ns.to_ne_bytes());
        header[8..].copy_from_slice(&length.to_ne_bytes());
        Some(record)
    }

    /// The first record's stamp and the bytes written, unless there is no record.
    pub fn written(&self) -> Option<(u64, usize)> {
        Some((self.first_ns?, self.length))
    }
}

/// The common fields that start a trace record, in the machine's byte order.
pub fn common_fields(id: u16, flags: u8, preempt_count: u8, pid: u32) -> [u8; Record::COMMON_SIZE] {
    let ([a, b], [c, d, e, f]) = (id.to_ne_bytes(), pid.to_ne_bytes());
    [a, b, flags, preempt_count, c, d, e, f]
}

/// Reads the events that pass.
#[derive(Clone)]
pub struct Records<'a> {
    /// What is not read yet, and the stamp of the last record that was.
    pub rest: &'a [u8],
    pub stamp: u64,
    /// The classes that pass next.
    pub passing: u16,
    /// Whether reading ended at a record that does not fit.
    pub is_damaged: bool,
    pub encoding: Encoding,
    pub sieve: Sieve,
    pub filter: &'a Filter,
    pub long_size: u8,
}

impl<'a> Records<'a> {
    /// The last record that was read as an event, if it passes.
    #[inline(always)]
    fn sift(&mut self, record: Record<'a>) -> Option<Event<'a>> {
        let class = self.filter[usize::from(record.id())];
        if class & self.passing == 0 {
            self.passing = self.sieve.after_skipped;
            return None;
        }
        self.passing = self.sieve.after_kept;
        Some(Event { at_ns: self.stamp, place: (class & PLACE).into(), record })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Event<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Event<'a>> {
        let abi = Abi { long_size: self.long_size, big_endian: cfg!(target_endian = "big") };
        if self.encoding == Encoding::TracePage {
            loop {
                let mut page = Page::resume(self.rest, self.stamp, abi);
                let next = page.next();
                (self.rest, self.stamp) = (page.rest(), page.stamp());
                let Some((_, record)) = next else {
                    self.is_damaged = page.is_damaged();
                    return None;
                };
                if let Some(event) = self.sift(record) {
                    return Some(event);
                }
            }
        }
        loop {
            let (stamp, rest) = self.rest.split_first_chunk()?;
            let (length, rest) = rest.split_first_chunk()?;
            let (bytes, rest) = rest.split_at_checked(u16::from_ne_bytes(*length).into())?;
            (self.rest, self.stamp) = (rest, u64::from_ne_bytes(*stamp));
            if let Some(event) = self.sift(Record { bytes, abi }) {
                return Some(event);
            }
        }
    }
}
