//! What the host needs to unwind a user's stack. Each addendum is appended to a version 1 message
//! in the same frame, where older readers ignore it.

use super::HEAD;
use super::field::{Key, Raw, Unread, Writer};
use crate::wire::{Message, TooLong};

/// Their kinds, which no tagged [`Message`](super::Message) may take.
const BUILD_ID: u64 = 20;
const STACK_COPY: u64 = 21;

const ID: u64 = 1;
const MACHINE: u64 = 2;
const REGISTERS: u64 = 3;
const STACK: u64 = 4;

/// Something that a message of version 1 has no place for.
pub enum Addendum<'a, Words> {
    /// After a `Mapping`: the file's GNU build id.
    BuildId(&'a [u8]),
    /// After a `Task`: that thread at a mode switch.
    StackCopy(StackCopy<Words>),
}

/// A thread's user registers, and the words of its stack that point into code or into the stack.
pub struct StackCopy<Words> {
    /// What a `stack_copy` event calls it.
    pub id: u64,
    /// The thread's instruction set, as ELF's `e_machine`.
    pub machine: u64,
    /// By perf's numbers for them.
    pub registers: Words,
    /// By their distance from the stack pointer, in words.
    pub stack: Words,
}

/// Calls its argument with the index and the value of each word.
pub type EachWord<'a> = &'a dyn Fn(&mut dyn FnMut(u64, u64));

/// A section with a field for each word. The tag is the word's index. The value is XORed with the
/// previous word, whose upper bytes are often the same, to keep the varint short.
#[derive(Clone, Copy, Default)]
pub struct PackedWords<'a>(&'a [u8]);

impl PackedWords<'_> {
    /// Calls `word` with each index and value, up to any damage.
    pub fn each(self, word: &mut dyn FnMut(u64, u64)) {
        let mut value = 0;
        let _ = Raw::Bytes(self.0).each(&mut |index, raw| {
            value ^= raw.number()?;
            word(index, value);
            Ok(())
        });
    }
}

fn write_words(tag: u64, words: EachWord<'_>, out: &mut Writer<'_>) {
    out.section(Key::new(tag), |out| {
        let mut before = 0;
        words(&mut |index, value| {
            out.number(Key::new(index).always(), value ^ core::mem::replace(&mut before, value));
        });
    });
}

impl Addendum<'_, EachWord<'_>> {
    /// Writes `message` and then itself to the start of `out`, and gives the length of both.
    #[inline]
    pub fn write_after(&self, message: &Message<'_>, out: &mut [u8]) -> Result<usize, TooLong> {
        let length = message.write(out)?;
        let mut out = Writer::new(&mut out[length..]);
        HEAD.into_iter().for_each(|byte| out.byte(byte));
        match self {
            Self::BuildId(id) => out.bytes(Key::new(BUILD_ID), id),
            Self::StackCopy(copy) => out.section(Key::new(STACK_COPY), |out| {
                out.number(Key::new(ID), copy.id);
                out.number(Key::new(MACHINE), copy.machine);
                write_words(REGISTERS, copy.registers, out);
                write_words(STACK, copy.stack, out);
            }),
        }
        Ok(length + out.finish()?)
    }
}

impl<'a> Addendum<'a, PackedWords<'a>> {
    /// The one in a frame's body, if it has a whole one.
    pub fn read(body: &'a [u8]) -> Option<Self> {
        let (_, rest) = postcard::take_from_bytes::<Message<'_>>(body).ok()?;
        let mut found = None;
        let read = Raw::Bytes(rest.strip_prefix(&HEAD)?).each(&mut |kind, raw| {
            match kind {
                BUILD_ID => found = Some(Self::BuildId(raw.bytes()?)),
                STACK_COPY => found = Some(Self::StackCopy(read_copy(raw)?)),
                _ => {}
            }
            Ok(())
        });
        read.ok().and(found)
    }
}

fn read_copy(section: Raw<'_>) -> Result<StackCopy<PackedWords<'_>>, Unread> {
    let (id, machine, registers, stack) = Default::default();
    let mut copy = StackCopy { id, machine, registers, stack };
    section.each(&mut |tag, raw| {
        match tag {
            ID => copy.id = raw.number()?,
            MACHINE => copy.machine = raw.number()?,
            REGISTERS => copy.registers = PackedWords(raw.bytes()?),
            STACK => copy.stack = PackedWords(raw.bytes()?),
            _ => {}
        }
        Ok(())
    })?;
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::track::Name;
    use crate::wire::tagged;

    /// A stack copy as the first agent with them wrote it.
    const SAMPLE: &[u8] = b"\x7f\x02\x2b\x13\x02\x09\x04\x3e\x07\x06\x0e\x80\x20\x10\x80\x60\
        \x09\x05\x00\x05\xd8\x04\x00";

    #[test]
    fn a_stack_copy_keeps_its_bytes_and_leaves_its_message_whole() {
        let task = Message::Task { pid: 8, process: Some(7), name: Name::default() };
        let registers: EachWord<'_> =
            &|word| [(7, 0x1000), (8, 0x2000)].map(|(i, v)| word(i, v))[0];
        let stack: EachWord<'_> = &|word| [(0, 5), (300, 5)].map(|(i, v)| word(i, v))[0];
        let copy = Addendum::StackCopy(StackCopy { id: 9, machine: 62, registers, stack });
        let mut body = [0; 64];
        let length = copy.write_after(&task, &mut body).unwrap();
        let body = &body[..length];
        assert!(body.ends_with(SAMPLE), "{body:x?}");

        let read = tagged::Message::read(body);
        assert_eq!((read.v1, read.is_tagged, read.is_lacking), (Some(task), false, false));
        let Some(Addendum::StackCopy(copy)) = Addendum::read(body) else { panic!("no copy") };
        let mut words = Vec::new();
        for packed in [copy.registers, copy.stack] {
            packed.each(&mut |index, value| words.push((index, value)));
        }
        assert_eq!((copy.id, copy.machine), (9, 62));
        assert_eq!(words, [(7, 0x1000), (8, 0x2000), (0, 5), (300, 5)]);
        assert!((0..length).all(|cut| Addendum::read(&body[..cut]).is_none()));
    }
}
