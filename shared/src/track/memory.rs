//! The tracker's memory, which is fixed when it is made.

use core::ops::DerefMut;

/// Where the tracker's tables live. It asks only when it is made.
pub trait Memory {
    /// A table that it can keep.
    type Table<T: 'static>: DerefMut<Target = [T]>;

    /// A table of `len` default entries, or `None` if there is no room.
    fn table<T: Default + 'static>(&mut self, len: usize) -> Option<Self::Table<T>>;

    /// The same, but it may be shorter until it is [extended](Self::extend).
    #[doc(hidden)]
    fn reserve<T: Default + 'static>(&mut self, len: usize) -> Option<Self::Table<T>> {
        self.table(len)
    }

    /// Makes a table at least `len` long, which is no more than was reserved.
    #[doc(hidden)]
    fn extend<T: Default + 'static>(_table: &mut Self::Table<T>, _len: usize) {}
}

/// A large default value. The compiler would write out all of its fields wherever one is made.
#[doc(hidden)]
#[inline(never)]
pub fn blank<T: Default>() -> T {
    T::default()
}

/// How much the tracker can follow at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// One more than the highest CPU number.
    pub cpus: usize,
    /// Living threads.
    pub threads: usize,
}
