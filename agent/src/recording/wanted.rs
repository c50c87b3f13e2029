//! The addresses, threads and interrupts that events have referred to.

use dovetrace_shared::kernel::{Field, Place, Record};

use crate::fault::Result;
use crate::memory::{Arena, List};
use crate::sources::sampled_frames;
use crate::tracefs::references::{References, Referent};

/// How many keys each set remembers. Past that it starts anew, and some are looked up twice.
const SYMBOLS: usize = 4096;
const OTHERS: usize = 1024;
/// A process's mappings are read again for an address this many bits away from the known ones.
const REGION_BITS: u32 = 21;

/// The keys that are looked up in one pass over a file.
pub type Keys = heapless::Vec<u64, 256>;

/// Keys in the order of their first use, of which the first so many have been looked up.
pub struct Set<'a> {
    keys: List<'a, u64>,
    /// An open hash table of one more than each key's index, at most half full.
    indices: &'a mut [u16],
    done: usize,
}

impl<'a> Set<'a> {
    fn new(arena: &mut Arena<'a>, capacity: usize) -> Result<Self> {
        Ok(Self { keys: arena.list(capacity)?, indices: arena.defaults(2 * capacity)?, done: 0 })
    }

    /// Notes a key. One that finds no room is noted when it next occurs.
    pub fn note(&mut self, key: u64) {
        let mask = self.indices.len() - 1;
        let mut at = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize;
        loop {
            let index = &mut self.indices[at & mask];
            match self.keys.get(usize::from(*index).wrapping_sub(1)) {
                Some(&known) if known == key => return,
                Some(_) => at += 1,
                None => {
                    if self.keys.push(key) {
                        *index = self.keys.len() as u16;
                    }
                    return;
                }
            }
        }
    }

    /// Whether it is two thirds full and has keys to look up.
    pub fn is_crowded(&self) -> bool {
        self.keys.spare() < self.keys.len() / 2 && !self.is_met()
    }

    fn is_met(&self) -> bool {
        self.done == self.keys.len()
    }

    /// The next key to look up.
    pub fn pop(&mut self) -> Option<u64> {
        let key = *self.keys.get(self.done)?;
        self.done += 1;
        if self.is_met() && self.keys.spare() < self.keys.len() / 4 {
            self.keys.clear();
            self.indices.fill(0);
            self.done = 0;
        }
        Some(key)
    }

    /// Makes a batch of the next keys to look up.
    pub fn take(&mut self, batch: &mut Keys) {
        batch.clear();
        while !batch.is_full() && self.pop().is_some_and(|key| batch.push(key).is_ok()) {}
    }
}

/// All that is wanted.
pub struct Wanted<'a> {
    /// Kernel addresses.
    pub symbols: Set<'a>,
    /// Addresses of the kernel's strings.
    pub strings: Set<'a>,
    /// Thread ids.
    pub tasks: Set<'a>,
    /// A thread id in the low half, and in the high half a region of its process.
    pub user_code: Set<'a>,
    /// Interrupts' numbers.
    pub irqs: Set<'a>,
    /// A direct-mapped cache of thread ids: most events come from a thread that was just seen.
    recent: [i32; 64],
}

impl<'a> Wanted<'a> {
    /// The most that it takes of an arena.
    pub const BYTES: usize = 12 * (SYMBOLS + 4 * OTHERS);

    /// Nothing is wanted yet.
    pub fn new(arena: &mut Arena<'a>) -> Result<Self> {
        Ok(Self {
            symbols: Set::new(arena, SYMBOLS)?,
            strings: Set::new(arena, OTHERS)?,
            tasks: Set::new(arena, OTHERS)?,
            user_code: Set::new(arena, OTHERS)?,
            irqs: Set::new(arena, OTHERS)?,
            recent: [0; 64],
        })
    }

    fn sets(&mut self) -> [&mut Set<'a>; 5] {
        [&mut self.symbols, &mut self.strings, &mut self.tasks, &mut self.user_code, &mut self.irqs]
    }

    /// How many batches of [`Keys`] it takes to empty the set with the most keys waiting.
    pub fn batches(&mut self) -> usize {
        let waiting = self.sets().map(|set| set.keys.len() - set.done);
        waiting.into_iter().max().unwrap_or(0).div_ceil(Keys::new().capacity())
    }

    /// All that it remembers is to be looked up again.
    pub fn want_again(&mut self) {
        self.sets().into_iter().for_each(|set| set.done = 0);
    }

    /// Notes a thread.
    pub fn note_task(&mut self, pid: i32) {
        if core::mem::replace(&mut self.recent[pid as usize % 64], pid) != pid {
            self.tasks.note(pid as u32 as u64);
        }
    }

    /// Notes an address in a thread's process.
    pub fn note_user_code(&mut self, pid: i32, address: u64) {
        self.user_code.note((address >> REGION_BITS) << 32 | pid as u32 as u64);
    }

    /// Notes all that an event refers to.
    pub fn note_event(&mut self, record: Record<'_>, references: &References) {
        self.note_task(record.pid());
        references.iter().for_each(|&(referent, field)| self.note_field(record, referent, field));
    }

    fn note_field(&mut self, record: Record<'_>, referent: Referent, field: Field) {
        let first = match field.place {
            Place::Tail => record.array(field).next().unwrap_or(0),
            _ => record.unsigned(field),
        };
        match referent {
            Referent::Symbols if field.place == Place::Tail => {
                record.array(field).for_each(|address| self.symbols.note(address));
            }
            Referent::Symbols => self.symbols.note(first),
            Referent::Irq => self.irqs.note(first),
            Referent::String => self.strings.note(first),
            Referent::UserCode => self.note_user_code(record.pid(), first),
            Referent::NewThread => self.note_user_code(first as i32, 0),
            Referent::Sample => {
                let (kernel, user) = sampled_frames(record);
                kernel.for_each(|address| self.symbols.note(address));
                user.take(1).for_each(|address| self.note_user_code(record.pid(), address));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_comes_once_until_the_set_starts_anew() {
        let mut set = Set::new(&mut Arena::map(4096).unwrap(), 8).unwrap();
        let take = |set: &mut Set<'_>| Vec::from_iter(core::iter::from_fn(|| set.pop()));
        [5, 0, 5, 9, 0].into_iter().for_each(|key| set.note(key));
        assert_eq!(take(&mut set), [5, 0, 9]);
        (0..20).for_each(|key| set.note(key));
        assert_eq!(take(&mut set), [1, 2, 3, 4, 6]);
        (7..9).for_each(|key| set.note(key));
        assert_eq!(take(&mut set), [7, 8]);
    }
}
