//! What a recording holds for unwinding the user's stacks.

use std::collections::BTreeMap;

use dovetrace_shared::wire::Message;
use dovetrace_shared::wire::tagged::{Addendum, PackedWords};

use super::Mapping;

/// The most stacks that are kept of one boot. Mode switches with any further one have no place.
const MAX_STACK_COPIES: usize = 16_384;
/// The most words of one, and of all, that are kept.
const MAX_WORDS: (usize, usize) = (4096, 1 << 21);
/// The most mappings whose build id is kept, and the longest such id.
const MAX_BUILD_IDS: usize = 65_536;
const MAX_BUILD_ID_BYTES: usize = 64;

/// A thread's user registers at a mode switch, and the words of its stack that may be pointers.
#[derive(Clone, Debug, Default)]
pub struct StackCopy {
    /// Its instruction set, as ELF's `e_machine`.
    pub machine: u64,
    /// By perf's numbers for them.
    pub registers: Vec<(u64, u64)>,
    /// By their distance from the stack pointer, in words.
    pub stack: Vec<(u64, u64)>,
}

/// Build ids and stack copies.
#[derive(Clone, Debug, Default)]
pub struct UserCode {
    /// By process and start of the mapping.
    build_ids: BTreeMap<(i32, u64), Vec<u8>>,
    copies: BTreeMap<u64, StackCopy>,
    words: usize,
}

impl UserCode {
    /// Takes what follows a message in its frame's body.
    pub fn take(&mut self, message: &Message<'_>, body: &[u8]) {
        match *message {
            Message::Mapping { process, start, .. } => {
                self.build_ids.remove(&(process, start));
                if let Some(Addendum::BuildId(id)) = Addendum::read(body)
                    && id.len() <= MAX_BUILD_ID_BYTES
                    && self.build_ids.len() < MAX_BUILD_IDS
                {
                    self.build_ids.insert((process, start), id.into());
                }
            }
            Message::Task { .. } => {
                if let Some(Addendum::StackCopy(copy)) = Addendum::read(body)
                    && !self.copies.contains_key(&copy.id)
                    && self.copies.len() < MAX_STACK_COPIES
                    && self.words < MAX_WORDS.1
                {
                    let [registers, stack] = [copy.registers, copy.stack].map(unpacked);
                    self.words += registers.len() + stack.len();
                    let machine = copy.machine;
                    self.copies.insert(copy.id, StackCopy { machine, registers, stack });
                }
            }
            _ => {}
        }
    }

    /// The GNU build id of the file that a process has mapped.
    pub fn build_id(&self, process: i32, mapping: &Mapping) -> Option<&[u8]> {
        self.build_ids.get(&(process, mapping.start)).map(Vec::as_slice)
    }

    /// The stack that a `stack_copy` event refers to.
    pub fn stack_copy(&self, id: u64) -> Option<&StackCopy> {
        self.copies.get(&id)
    }
}

fn unpacked(packed: PackedWords<'_>) -> Vec<(u64, u64)> {
    let mut words = Vec::new();
    packed.each(&mut |index, value| words.push((index, value)));
    words.truncate(MAX_WORDS.0);
    words.shrink_to_fit();
    words
}
