//! The living threads, by pid.

use core::ops::{Index, IndexMut};

use super::blank;
use super::findings::Thread;
use super::thread::Tracked;
use super::trail::{Trail, Trails};

/// A place for one thread. A free one has pid 0.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// The next slot in its hash bucket or in the free list, plus one.
    next: u32,
    thread: Tracked,
}

/// A [`Table`]'s counters and free list.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    /// The first free slot below `high_water`, plus one.
    free: u32,
    /// Slots from here on have never been used.
    high_water: usize,
    living: usize,
    serial: u64,
    /// How many slots there can be.
    capacity: usize,
}

impl Census {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    /// How many slots there must be for one more signal, which names at most two threads.
    pub fn needed(&self) -> usize {
        self.capacity.min(self.high_water + 2)
    }
}

/// The living threads in some slots.
pub fn living<'a>(
    slots: &'a [Slot],
    census: &Census,
) -> impl Iterator<Item = &'a Tracked> + use<'a> {
    slots[..census.high_water].iter().map(|slot| &slot.thread).filter(|it| it.info.pid != 0)
}

/// A hash table whose entries keep their slots.
pub struct Table<'a> {
    slots: &'a mut [Slot],
    /// The first slot of each hash bucket, plus one. Their number is a power of two.
    buckets: &'a mut [u32],
    census: &'a mut Census,
}

impl<'a> Table<'a> {
    pub fn new(slots: &'a mut [Slot], buckets: &'a mut [u32], census: &'a mut Census) -> Self {
        Self { slots, buckets, census }
    }

    fn bucket(&self, pid: i32) -> usize {
        pid as usize & self.buckets.len().wrapping_sub(1)
    }

    pub fn find(&self, pid: i32) -> Option<usize> {
        let mut next = *self.buckets.get(self.bucket(pid))?;
        loop {
            let index = (next as usize).wrapping_sub(1);
            let slot = self.slots.get(index)?;
            if slot.thread.info.pid == pid {
                return Some(index);
            }
            next = slot.next;
        }
    }

    /// The same, but quicker for a pid that is seldom there.
    #[inline(always)]
    pub fn find_rare(&self, pid: i32) -> Option<usize> {
        if self.buckets.get(self.bucket(pid)) == Some(&0) { None } else { self.find(pid) }
    }

    pub fn get(&self, pid: i32) -> Option<&Tracked> {
        self.find(pid).map(|slot| &self[slot])
    }

    /// The first slot in use from `slot` on.
    pub fn next_used(&self, slot: usize) -> Option<usize> {
        (slot..self.census.high_water).find(|&slot| self[slot].info.pid != 0)
    }

    /// Whether three quarters of it are in use.
    pub fn is_crowded(&self) -> bool {
        self.census.living >= self.census.capacity / 4 * 3
    }

    /// Adds a thread that is not there, with a new serial number, if there is room.
    pub fn insert(&mut self, info: Thread) -> Option<usize> {
        let (bucket, census) = (self.bucket(info.pid), &mut *self.census);
        let index = census.free.checked_sub(1).map_or(census.high_water, |slot| slot as usize);
        let slot = self.slots.get_mut(index)?;
        (census.free, census.high_water) = (slot.next, census.high_water.max(index + 1));
        (census.living, census.serial) = (census.living + 1, census.serial + 1);
        *slot = blank();
        slot.next = core::mem::replace(&mut self.buckets[bucket], index as u32 + 1);
        slot.thread.info = Thread { serial: census.serial, ..info };
        Some(index)
    }

    pub fn remove(&mut self, slot: usize) {
        let bucket = self.bucket(self[slot].info.pid);
        let after = core::mem::replace(&mut self.slots[slot].next, self.census.free);
        let mut link = &mut self.buckets[bucket];
        while *link as usize != slot + 1 {
            let next = *link as usize - 1;
            link = &mut self.slots[next].next;
        }
        *link = after;
        self[slot].info.pid = 0;
        self.census.free = slot as u32 + 1;
        self.census.living -= 1;
    }
}

/// Indexing a slice would put the place of each of the many callers into the program.
#[cold]
fn no_such_slot() -> ! {
    unreachable!("a slot is outside the table of threads")
}

impl Index<usize> for Table<'_> {
    type Output = Tracked;

    fn index(&self, slot: usize) -> &Tracked {
        &self.slots.get(slot).unwrap_or_else(|| no_such_slot()).thread
    }
}

impl IndexMut<usize> for Table<'_> {
    fn index_mut(&mut self, slot: usize) -> &mut Tracked {
        &mut self.slots.get_mut(slot).unwrap_or_else(|| no_such_slot()).thread
    }
}

impl Trails for Table<'_> {
    fn trail(&self, pid: i32) -> Option<&Trail> {
        self.get(pid).map(|thread| &thread.trail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_slot_is_used_again_for_a_thread_with_a_new_serial_number() {
        let (mut slots, mut census) = (vec![Slot::default(); 2], Census::new(2));
        let mut buckets = [0; 2];
        let mut table = Table::new(&mut slots, &mut buckets, &mut census);
        let insert = |table: &mut Table<'_>, pid| table.insert(Thread { pid, ..Thread::default() });
        assert_eq!([2, 4, 6].map(|pid| insert(&mut table, pid)), [Some(0), Some(1), None]);
        table.remove(0);
        assert_eq!((insert(&mut table, 6), table.find(2), table.find(4)), (Some(0), None, Some(1)));
        assert_eq!(table[0].info.serial, 3);
    }
}
