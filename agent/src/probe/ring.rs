//! Reads one CPU's ring, which its writer overwrites without waiting.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering, fence};

/// The size of a record, and of the header before a ring's first.
pub const RECORD_BYTES: usize = 128;
const KIND_SHIFT: u32 = 24;

/// `struct probe_record`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Raw {
    /// Its stamp.
    pub ns: u64,
    kind_and_pid: u32,
    /// The kernel's preemption count.
    pub context: u32,
    words: [u64; 14],
}

impl Raw {
    /// Its kind.
    pub fn kind(&self) -> u32 {
        self.kind_and_pid >> KIND_SHIFT
    }

    /// The task that was current.
    pub fn pid(&self) -> u32 {
        self.kind_and_pid & ((1 << KIND_SHIFT) - 1)
    }

    /// What follows its header.
    pub fn words(&self) -> &[u64; 14] {
        &self.words
    }

    /// The same, as bytes.
    pub fn bytes(&self) -> &[u8; 112] {
        // SAFETY: both have one size, and any bits are a byte.
        unsafe { &*(&raw const self.words).cast() }
    }
}

/// A place in one ring.
pub struct Reader {
    ring: NonNull<Raw>,
    records: u32,
    /// The number of the next record to read. It wraps, as the writer's does.
    tail: u32,
    last_ns: u64,
}

impl Reader {
    /// A reader before the first record.
    ///
    /// # Safety
    ///
    /// A header and `records` records, a power of two, must be at `ring` while it is used.
    pub unsafe fn new(ring: NonNull<Raw>, records: u32) -> Self {
        Self { ring, records, tail: 0, last_ns: 0 }
    }

    fn unread(&self) -> u32 {
        // SAFETY: the header starts with `head`. A relaxed load suits read-only memory.
        let head = unsafe { self.ring.cast::<AtomicU32>().as_ref() }.load(Ordering::Relaxed);
        head.wrapping_sub(self.tail)
    }

    /// Whether it has read all that there is.
    pub fn is_at_end(&self) -> bool {
        self.unread() == 0
    }

    /// Skips the records that were overwritten, and returns how many it skipped. That includes an
    /// eighth of the ring more, or the writer would overtake the reader again at once.
    pub fn skip_lost(&mut self) -> u32 {
        let unread = self.unread();
        let lost = if unread < self.records { 0 } else { unread - self.records / 8 * 7 };
        self.tail = self.tail.wrapping_add(lost);
        lost
    }

    /// The next record, unless there is none or it was overwritten.
    pub fn peek(&self) -> Option<Raw> {
        if self.is_at_end() {
            return None;
        }
        fence(Ordering::Acquire);
        let place = 1 + (self.tail & (self.records - 1)) as usize;
        // SAFETY: the place is in the ring, and any bits are a record. A torn one is not used.
        let record = unsafe { self.ring.add(place).read_volatile() };
        fence(Ordering::Acquire);
        // A stamp from the cycle counter can be a few nanoseconds ahead of the clock.
        (self.unread() < self.records).then(|| Raw { ns: record.ns.max(self.last_ns), ..record })
    }

    /// Goes past the record that [`peek`](Self::peek) gave.
    pub fn advance(&mut self, record: &Raw) {
        (self.tail, self.last_ns) = (self.tail.wrapping_add(1), record.ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORDS: u32 = 64;

    /// Writes as the probe does. Each word of a record holds its number.
    fn write(ring: usize, head: u32, number: u64) {
        let ring = ring as *mut Raw;
        let record = Raw { ns: number, kind_and_pid: 0, context: 0, words: [number; 14] };
        // SAFETY: the test's ring has a header and `RECORDS` records.
        unsafe {
            ring.add(1 + (head % RECORDS) as usize).write_volatile(record);
            (*ring.cast::<AtomicU32>()).store(head.wrapping_add(1), Ordering::Release);
        }
        fence(Ordering::SeqCst);
    }

    #[test]
    fn each_record_is_read_whole_or_counted_as_lost_while_the_count_wraps() {
        const TOTAL: u64 = 200_000;
        const FIRST: u32 = u32::MAX - 1000;
        assert_eq!(size_of::<Raw>(), RECORD_BYTES);
        let empty = Raw { ns: 0, kind_and_pid: 0, context: 0, words: [0; 14] };
        let mut memory = vec![empty; 1 + RECORDS as usize];
        let ring = NonNull::new(memory.as_mut_ptr()).unwrap();
        let address = ring.as_ptr() as usize;
        let write_number = move |number| write(address, FIRST.wrapping_add(number as u32), number);
        // SAFETY: the memory outlives it.
        let mut reader = Reader { tail: FIRST, ..unsafe { Reader::new(ring, RECORDS) } };

        (0..63).for_each(write_number);
        assert_eq!((reader.skip_lost(), reader.peek().map(|it| it.ns)), (0, Some(0)));
        write_number(63);
        assert!(reader.peek().is_none(), "the writer may be at its place");
        let mut expected = 0;
        std::thread::scope(|scope| {
            scope.spawn(move || (64..TOTAL).for_each(write_number));
            while expected < TOTAL {
                expected += u64::from(reader.skip_lost());
                let Some(record) = reader.peek() else { continue };
                assert_eq!((record.ns, record.words), (expected, [expected; 14]));
                reader.advance(&record);
                expected += 1;
            }
        });
        assert_eq!((expected, reader.unread()), (TOTAL, 0));
    }
}
