//! All the agent's memory: one mapping, made at start and carved into tables. There is no heap.

use core::mem::{self, MaybeUninit};
use core::num::NonZeroUsize;
use core::ptr::NonNull;
use core::slice;

use dovetrace_shared::track::{Memory, blank};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};

use crate::fault::{Context, Result, fault};

/// An allocator that refuses every request.
#[cfg(not(test))]
struct NoHeap;

// SAFETY: null is the valid way to refuse, and nothing is ever handed out to be freed.
#[cfg(not(test))]
unsafe impl core::alloc::GlobalAlloc for NoHeap {
    unsafe fn alloc(&self, _: core::alloc::Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: core::alloc::Layout) {}
}

#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: NoHeap = NoHeap;

/// Memory not yet handed out. Its tables are never dropped: what is in them is simply forgotten.
pub struct Arena<'a> {
    rest: &'a mut [MaybeUninit<u8>],
    /// Whether that still has the zeroes that the kernel gave it.
    is_fresh: bool,
}

impl Arena<'static> {
    /// Maps `bytes` of memory for good. A table becomes resident when it is filled.
    pub fn map(bytes: usize) -> Result<Self> {
        let length = NonZeroUsize::new(bytes).unwrap_or(NonZeroUsize::MIN);
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let flags = MapFlags::MAP_PRIVATE;
        // SAFETY: with no address given, the mapping replaces nothing.
        let start = unsafe { mmap_anonymous(None, length, access, flags) }
            .cannot(format_args!("get {} KiB of memory (see --ring-kb)", bytes >> 10))?;
        // SAFETY: this is advice on a new mapping. A huge page would make 2 MiB resident at once.
        unsafe { libc::madvise(start.as_ptr(), bytes, libc::MADV_NOHUGEPAGE) };
        // SAFETY: the mapping is this long, has no other owner and is never unmapped.
        let rest = unsafe { slice::from_raw_parts_mut(start.as_ptr().cast(), bytes) };
        Ok(Self { rest, is_fresh: true })
    }
}

impl<'a> Arena<'a> {
    /// What is left, lent for a while: it is free again afterwards.
    pub fn lend(&mut self) -> Arena<'_> {
        Arena { rest: self.rest, is_fresh: mem::take(&mut self.is_fresh) }
    }

    fn carve<T>(&mut self, len: usize) -> Result<&'a mut [MaybeUninit<T>]> {
        let start = self.take(len, size_of::<T>(), align_of::<T>())?;
        // SAFETY: the bytes are aligned for `T`, hold `len` of them and are ours.
        Ok(unsafe { slice::from_raw_parts_mut(start.as_ptr().cast(), len) })
    }

    /// The start of the room for `len` entries of this size and alignment.
    fn take(&mut self, len: usize, size: usize, align: usize) -> Result<NonNull<MaybeUninit<u8>>> {
        let padding = self.rest.as_ptr().addr().wrapping_neg() % align;
        let bytes = size.saturating_mul(len).saturating_add(padding);
        if bytes > self.rest.len() {
            return Err(fault!("the agent's fixed memory is too small for these settings"));
        }
        let (taken, rest) = mem::take(&mut self.rest).split_at_mut(bytes);
        self.rest = rest;
        Ok(NonNull::from(&mut taken[padding..]).cast())
    }

    /// A table of `len` default entries.
    pub fn defaults<T: Default>(&mut self, len: usize) -> Result<&'a mut [T]> {
        let table = self.carve::<T>(len)?;
        table.iter_mut().for_each(|entry| *entry = MaybeUninit::new(blank()));
        // SAFETY: every entry has just been written.
        Ok(unsafe { slice::from_raw_parts_mut(table.as_mut_ptr().cast(), len) })
    }

    /// `len` zeroes. In a first recording they take no memory until they are written: the rings of
    /// silent CPUs never do.
    pub fn zeroes(&mut self, len: usize) -> Result<&'a mut [u16]> {
        if !self.is_fresh {
            return self.defaults(len);
        }
        let table = self.carve::<u16>(len)?;
        // SAFETY: nothing has been written there since the kernel zeroed it.
        Ok(unsafe { slice::from_raw_parts_mut(table.as_mut_ptr().cast(), len) })
    }

    /// The same for bytes.
    pub fn bytes(&mut self, len: usize) -> Result<&'a mut [u8]> {
        self.carve::<u64>(0)?;
        let pairs = self.zeroes(len.div_ceil(2))?;
        // SAFETY: any number's bytes are valid bytes, and the pairs cover `len` of them.
        Ok(unsafe { slice::from_raw_parts_mut(pairs.as_mut_ptr().cast(), len) })
    }

    /// An empty list with room for `capacity` entries.
    pub fn list<T>(&mut self, capacity: usize) -> Result<List<'a, T>> {
        Ok(List { room: self.carve(capacity)?, len: 0 })
    }
}

impl<'a> Memory for Arena<'a> {
    type Table<T: 'static> = List<'a, T>;

    fn table<T: Default + 'static>(&mut self, len: usize) -> Option<List<'a, T>> {
        let mut table = self.reserve(len)?;
        Self::extend(&mut table, len);
        Some(table)
    }

    /// Most boards have few threads, and the rest of their table never becomes resident.
    fn reserve<T: Default + 'static>(&mut self, len: usize) -> Option<List<'a, T>> {
        self.list(len).ok()
    }

    fn extend<T: Default + 'static>(table: &mut List<'a, T>, len: usize) {
        while table.len < len && table.push(blank()) {}
    }
}

/// A list in an arena, whose capacity is chosen at run time. It drops its entries.
pub struct List<'a, T> {
    room: &'a mut [MaybeUninit<T>],
    len: usize,
}

impl<T> List<'_, T> {
    /// Appends an entry, and says whether there was room.
    pub fn push(&mut self, entry: T) -> bool {
        let placed = self.room.get_mut(self.len).map(|place| place.write(entry)).is_some();
        self.len += usize::from(placed);
        placed
    }

    /// Appends all of `entries` or none, and says whether there was room.
    pub fn extend(&mut self, entries: &[T]) -> bool
    where
        T: Copy,
    {
        let Some(room) = self.room[self.len..].get_mut(..entries.len()) else { return false };
        // SAFETY: the room is as long as the entries, and is borrowed apart from them.
        unsafe { room.as_mut_ptr().copy_from_nonoverlapping(entries.as_ptr().cast(), room.len()) };
        self.len += entries.len();
        true
    }

    /// Drops all entries.
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// Drops the entries past the first `len`.
    pub fn truncate(&mut self, len: usize) {
        let gone = self.get_mut(len..).map(|gone| gone as *mut [T]);
        self.len = self.len.min(len);
        // SAFETY: they were written by `push`, and are now past the list's end.
        gone.into_iter().for_each(|gone| unsafe { gone.drop_in_place() });
    }

    /// How many more entries fit.
    pub fn spare(&self) -> usize {
        self.room.len() - self.len
    }
}

impl<T> core::ops::Deref for List<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` entries have been written.
        unsafe { slice::from_raw_parts(self.room.as_ptr().cast(), self.len) }
    }
}

impl<T> core::ops::DerefMut for List<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` entries have been written.
        unsafe { slice::from_raw_parts_mut(self.room.as_mut_ptr().cast(), self.len) }
    }
}

impl<T> Drop for List<'_, T> {
    fn drop(&mut self) {
        self.clear();
    }
}

/// The bytes in a page of memory.
pub fn page_size() -> usize {
    // SAFETY: this only reads a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Keeps what is resident, and what becomes so, in memory. Says whether the system allowed it.
pub fn lock() -> bool {
    // Without MCL_ONFAULT all of the C library would be read in, used or not.
    // SAFETY: locking changes the meaning of no memory.
    unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_ONFAULT) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_zeroes_after_a_loan_too() {
        let mut arena = Arena::map(64).unwrap();
        for _ in 0..2 {
            let mut lent = arena.lend();
            let bytes = lent.bytes(9).unwrap();
            assert_eq!(bytes, [0; 9]);
            bytes.fill(1);
        }
    }

    #[test]
    fn tables_are_aligned_and_end_with_the_memory() {
        let mut arena = Arena::map(64).unwrap();
        assert_eq!(arena.defaults::<u8>(3).unwrap(), [0; 3]);
        let mut lent = arena.lend();
        assert!(lent.defaults::<u64>(7).unwrap().as_ptr().is_aligned());
        assert!(lent.bytes(1).is_err());
        let mut list = arena.list(1).unwrap();
        assert_eq!((list.push(7), list.push(8), &*list), (true, false, &[7][..]));
    }
}
