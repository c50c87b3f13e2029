//! Unwinds 32-bit Arm code by `.ARM.exidx` and `.ARM.extab`, as Arm's exception handling ABI defines
//! them. gimli does not read those.

use super::registers::Registers;
use super::tables::Section;

/// In place of an index entry's instructions: the function has no table.
const CANNOT_UNWIND: u32 = 1;
/// Marks a word that holds instructions, and not an offset.
const COMPACT: u32 = 1 << 31;
const SP: u16 = 13;
const LR: u16 = 14;
const PC: u16 = 15;

/// The two sections.
#[derive(Default)]
pub struct Exidx {
    /// `.ARM.exidx`: two words for each function, in ascending order. The first is its address; the
    /// second holds its unwind instructions, or points to them.
    pub index: Section,
    /// The instructions that do not fit there.
    pub table: Section,
}

impl Section {
    fn word(&self, address: u64) -> Option<u32> {
        let offset = usize::try_from(address.checked_sub(self.address)?).ok()?;
        Some(u32::from_le_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }

    /// Where the word at an address points: its low 31 bits are a signed offset from itself.
    fn target(&self, address: u64) -> Option<u64> {
        address.checked_add_signed(((self.word(address)? << 1) as i32 >> 1).into())
    }
}

impl Exidx {
    /// The registers of the caller of a frame at a linked address.
    pub fn caller<'a>(&self, linked: u64, frame: &Registers<'a>) -> Option<Registers<'a>> {
        execute(&self.instructions(linked)?, frame)
    }

    fn instructions(&self, linked: u64) -> Option<Vec<u8>> {
        let Self { index, table } = self;
        let entries =
            (0..index.bytes.len() as u64 / 8).map(|it| index.address.wrapping_add(8 * it));
        let entry =
            entries.take_while(|&it| index.target(it).is_some_and(|at| at <= linked)).last()?;
        let mut at = match index.word(entry + 4)? {
            CANNOT_UNWIND => return None,
            word if word & COMPACT != 0 => return Some(word.to_be_bytes()[1..].into()),
            _ => index.target(entry + 4)?,
        };
        // The first byte that is an instruction. The one before it counts the further words.
        let first = match table.word(at)?.to_be_bytes() {
            [0x80, rest @ ..] => return Some(rest.into()),
            [0x81 | 0x82, ..] => 2,
            [0x83..=0xff, ..] => return None,
            // The address of a personality routine, which has them after it.
            _ => {
                at += 4;
                1
            }
        };
        let further = u64::from(table.word(at)?.to_be_bytes()[first - 1]);
        let words: Option<Vec<_>> = (0..=further).map(|it| table.word(at + 4 * it)).collect();
        Some(words?.into_iter().flat_map(u32::to_be_bytes).skip(first).collect())
    }
}

/// Undoes a prologue.
fn execute<'a>(instructions: &[u8], frame: &Registers<'a>) -> Option<Registers<'a>> {
    let (mut caller, mut sp, mut has_pc) = (*frame, frame.sp()?, false);
    let mut bytes = instructions.iter().map(|&byte| u64::from(byte));
    while let Some(byte) = bytes.next() {
        // A bit for each general register to pop, and how far the stack pointer moves besides.
        let (popped, skipped) = match byte {
            0x00..=0x3f => (0, 4 * byte + 4),
            0x40..=0x7f => (0, (4 * (byte & 0x3f) + 4).wrapping_neg()),
            0x80..=0x8f => {
                (Some((byte & 0xf) << 12 | bytes.next()? << 4).filter(|&it| it != 0)?, 0)
            }
            0x90..=0x9c | 0x9e => {
                sp = caller.get(byte as u16 & 0xf)?;
                continue;
            }
            0xa0..=0xaf => (((2 << (byte & 7)) - 1) << 4 | (byte & 8) << 11, 0),
            0xb0 => break,
            0xb1 => (bytes.next().filter(|mask| (1..16).contains(mask))?, 0),
            0xb2 => (0, 0x204 + 4 * uleb128(&mut bytes)?),
            // Floating-point registers, saved by FSTMFDX and by VPUSH.
            0xb3 => (0, 8 * (bytes.next()? & 0xf) + 12),
            0xb8..=0xbf => (0, 8 * (byte & 7) + 12),
            0xc8 | 0xc9 => (0, 8 * (bytes.next()? & 0xf) + 8),
            0xd0..=0xd7 => (0, 8 * (byte & 7) + 8),
            _ => return None,
        };
        for register in (0..=PC).filter(|register| popped >> register & 1 == 1) {
            caller.set(register, frame.load(sp));
            sp = sp.wrapping_add(4);
        }
        sp = if popped >> SP & 1 == 1 { caller.get(SP)? } else { sp.wrapping_add(skipped) };
        has_pc |= popped >> PC & 1 == 1;
    }
    caller.set(SP, Some(sp));
    if !has_pc {
        caller.set(PC, caller.get(LR));
    }
    Some(caller)
}

fn uleb128(bytes: &mut impl Iterator<Item = u64>) -> Option<u64> {
    let mut value = 0;
    for (shift, byte) in (0..32).step_by(7).zip(bytes) {
        value |= (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream::StackCopy;

    #[test]
    fn each_kind_of_instruction_moves_the_stack_pointer_as_its_prologue_did() {
        let registers = vec![(7, 0x1010), (13, 0x1000), (14, 0x71)];
        let stack = (0..2000).map(|index| (index, 0x8000 + 2 * index)).collect();
        let copy = StackCopy { machine: 40, registers, stack };
        let frame = Registers::of(&copy).unwrap();
        let undone = |bytes: &[u8]| execute(bytes, &frame).and_then(|it| it.sp().zip(it.pc()));
        // A leaf; sub sp, #8 after push {r4, r5, lr}; push {r7, lr} with r7 as the frame pointer.
        assert_eq!(undone(&[0xb0, 0x3f]), Some((0x1000, 0x70)));
        assert_eq!(undone(&[0x01, 0xa9]), Some((0x1014, 0x8008)));
        assert_eq!(undone(&[0x97, 0x40, 0x84, 0x08]), Some((0x1014, 0x8008)));
        // A frame of 0x408 bytes, vpush {d8, d9}, push {lr}, and arguments pushed before that.
        assert_eq!(
            undone(&[0xb2, 0x81, 1, 0xc9, 0x81, 0x84, 0, 0xb1, 0xe]),
            Some((0x1428, 0x820c))
        );
        for refused in [&[0x80, 0][..], &[0xb2, 0x80], &[0xb1, 0], &[0xff], &[0x93]] {
            assert_eq!(undone(refused), None, "{refused:x?}");
        }
    }
}
