//! One thread's ring of marks, in the layout that `marks/dovetrace.h` gives.
//!
//! The program can write anything there, and shorten the file. So the ring is read and never
//! mapped, and no number in it is trusted.

use core::sync::atomic::{Ordering, fence};
use std::os::fd::OwnedFd;

use dovetrace_shared::cores::marks::LOST;
use nix::sys::uio::pread;

const VERSION: u32 = 1;
const MARKS: u32 = 8192;
/// How far the reader can be behind. The margin is for the entry that is being written, and for
/// stores to the next few that become visible before the head does.
const REACH: u32 = MARKS - 64;
const ENTRIES_AT: usize = 128;
/// How many entries are read at once.
const CHUNK: usize = 64;

/// A mark's kind and name.
pub type Fields = [u8; 32];
/// A stamp, and the fields.
type Entry = [u8; 8 + size_of::<Fields>()];

/// A ring that is being read.
pub struct MarkRing {
    file: OwnedFd,
    /// The CPU that its thread claims to have attached on.
    pub cpu: u32,
    /// How many marks there were at the last look, and how many of them have been copied.
    head: u32,
    tail: u32,
    copied: [Entry; CHUNK],
    unread: core::ops::Range<usize>,
    /// How many of the next marks were made before it was found.
    earlier: u32,
    /// Whether marks are missing before the next, and whether that has been told.
    has_lost: bool,
    has_told: bool,
}

/// The version, the CPU and the head.
fn header(file: &OwnedFd) -> Option<[u32; 3]> {
    let mut words = [[0; 4]; 3];
    let is_whole = pread(file, words.as_flattened_mut(), 0) == Ok(size_of_val(&words));
    is_whole.then(|| words.map(u32::from_ne_bytes))
}

impl MarkRing {
    /// Begins at the oldest mark, if the ring is of a version that this agent reads.
    pub fn new(file: OwnedFd) -> Option<Self> {
        let [VERSION, cpu, head] = header(&file)? else { return None };
        let earlier = head.min(REACH / 2);
        let (tail, copied) = (head - earlier, [[0; _]; _]);
        let (unread, has_lost, has_told) = Default::default();
        Some(Self { file, cpu, head: tail, tail, copied, unread, earlier, has_lost, has_told })
    }

    /// Looks how many marks there are. No later one is read before the next look.
    pub fn look(&mut self) {
        self.head = header(&self.file).map_or(self.tail, |[.., head]| head);
        fence(Ordering::Acquire);
    }

    /// Whether all that the last look showed has been read.
    pub fn is_drained(&self) -> bool {
        self.tail == self.head && self.unread.is_empty()
    }

    /// The next mark. Marks whose stamps are outside `possible` are skipped. Each run of skipped or
    /// overwritten marks gives one of the kind [`LOST`], at the earliest possible instant.
    pub fn peek(&mut self, possible: (u64, u64)) -> Option<(u64, Fields)> {
        loop {
            if self.has_lost && !self.has_told {
                let mut fields = Fields::default();
                fields[0] = LOST;
                return Some((possible.0, fields));
            }
            if self.is_drained() {
                return None;
            }
            let Some(entry) = self.copied[self.unread.clone()].first() else {
                self.copy();
                continue;
            };
            let (at_ns, fields) = (u64::from_ne_bytes(*entry.first_chunk()?), *entry.last_chunk()?);
            if (possible.0..=possible.1).contains(&at_ns) {
                return Some((at_ns, fields));
            }
            self.has_lost |= self.earlier == 0;
            self.step();
        }
    }

    /// Moves past the mark that [`peek`](Self::peek) gave.
    pub fn advance(&mut self) {
        if self.has_lost && !self.has_told {
            self.has_told = true;
        } else {
            (self.has_lost, self.has_told) = (false, false);
            self.step();
        }
    }

    fn step(&mut self) {
        self.unread.start += 1;
        self.earlier = self.earlier.saturating_sub(1);
    }

    /// Copies the next entries, or passes over some if the writer has overtaken the reader.
    fn copy(&mut self) {
        let (waiting, first) = (self.head.wrapping_sub(self.tail), self.tail % MARKS);
        let count = waiting.min(MARKS - first).min(CHUNK as u32);
        let room = self.copied[..count as usize].as_flattened_mut();
        let offset = ENTRIES_AT + first as usize * size_of::<Entry>();
        let is_whole = pread(&self.file, room, offset as libc::off_t) == Ok(room.len());
        fence(Ordering::Acquire);
        let is_intact = |[.., head]: [u32; 3]| head.wrapping_sub(self.tail) <= REACH;
        if waiting <= REACH && is_whole && header(&self.file).is_some_and(is_intact) {
            (self.tail, self.unread) = (self.tail.wrapping_add(count), 0..count as usize);
        } else {
            // Resumes half a ring behind the writer, so that whole cycles are read before it can
            // overtake again.
            self.tail = self.head.wrapping_sub(waiting.min(REACH) / 2);
            (self.has_lost, self.earlier) = (true, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use nix::sys::memfd::{MFdFlags, memfd_create};

    use super::*;

    /// A program's end of a ring that has had `head` marks, and the agent's.
    fn ring(head: u32) -> (File, MarkRing) {
        let file = File::from(memfd_create(c"ring", MFdFlags::empty()).unwrap());
        file.set_len(128 + 8192 * 40).unwrap();
        file.write_all_at([1, 0, head].map(u32::to_ne_bytes).as_flattened(), 0).unwrap();
        let ring = MarkRing::new(file.try_clone().unwrap().into()).unwrap();
        (file, ring)
    }

    fn write(file: &File, mut head: u32, stamps: impl IntoIterator<Item = u64>) {
        for at_ns in stamps {
            let entry = [&at_ns.to_ne_bytes()[..], b"Mx"].concat();
            file.write_all_at(&entry, 128 + u64::from(head % MARKS) * 40).unwrap();
            head = head.wrapping_add(1);
        }
        file.write_all_at(&head.to_ne_bytes(), 8).unwrap();
    }

    /// The stamps of the marks from 100 to 100,000, with 0 for a loss.
    fn drain(ring: &mut MarkRing) -> Vec<u64> {
        ring.look();
        let (mut stamps, mut floor_ns) = (Vec::new(), 100);
        while let Some((at_ns, [kind, ..])) = ring.peek((floor_ns, 100_000)) {
            stamps.push(if kind == LOST { 0 } else { at_ns });
            floor_ns = at_ns;
            ring.advance();
        }
        stamps
    }

    #[test]
    fn marks_come_in_order_across_the_end_of_the_ring_and_of_its_count() {
        let (file, mut ring) = ring(u32::MAX - 70);
        write(&file, u32::MAX - 70, 100..300);
        assert_eq!(drain(&mut ring), Vec::from_iter(100..300));
    }

    #[test]
    fn each_run_of_impossible_or_overwritten_marks_is_one_loss() {
        let (file, mut ring) = ring(0);
        write(&file, 0, [200, 150, u64::MAX, 300, 5, 400]);
        assert_eq!(drain(&mut ring), [200, 0, 300, 0, 400]);
        write(&file, 6, 1000..11_000);
        let newest = 11_000 - u64::from(REACH / 2)..11_000;
        assert_eq!(drain(&mut ring), Vec::from_iter([0].into_iter().chain(newest)));
    }

    #[test]
    fn whatever_is_written_and_however_short_the_file_reading_ends_and_stays_in_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (file, mut ring) = ring(0);
        for _ in 0..200 {
            let stamps = Vec::from_iter((0..rng.u8(..)).map(|_| rng.u64(..200_000)));
            let bits = rng.u32(..32);
            write(&file, rng.u32(..) >> bits, stamps);
            if rng.u8(..4) == 0 {
                file.set_len(rng.u64(..400_000) >> rng.u8(..16)).unwrap();
            }
            let stamps = drain(&mut ring);
            assert!(stamps.len() <= 2 * MARKS as usize && ring.is_drained());
            assert!(stamps.iter().filter(|&&ns| ns != 0).is_sorted());
        }
    }
}
