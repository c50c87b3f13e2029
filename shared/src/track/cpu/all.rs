//! The CPUs that have been heard of, by number.

use core::ops::{Deref, Index, IndexMut};

use super::Cpu;

/// Indexing a slice would put the place of each of the many callers into the program.
pub struct Cpus<'a>(pub &'a mut [Cpu]);

#[cold]
fn no_such_cpu() -> ! {
    unreachable!("a CPU is outside the table of CPUs")
}

impl Index<usize> for Cpus<'_> {
    type Output = Cpu;

    fn index(&self, number: usize) -> &Cpu {
        self.0.get(number).unwrap_or_else(|| no_such_cpu())
    }
}

impl IndexMut<usize> for Cpus<'_> {
    fn index_mut(&mut self, number: usize) -> &mut Cpu {
        self.0.get_mut(number).unwrap_or_else(|| no_such_cpu())
    }
}

impl Deref for Cpus<'_> {
    type Target = [Cpu];

    fn deref(&self) -> &[Cpu] {
        self.0
    }
}
