//! One event's bytes, and the fields in them.

use serde::{Deserialize, Serialize};

/// The traced kernel's word size and byte order, which need not be the reader's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abi {
    /// Bytes in a C `long`: 4 or 8.
    pub long_size: u8,
    /// Whether the most significant byte comes first.
    pub big_endian: bool,
}

impl Abi {
    /// x86-64 and arm64.
    pub const LITTLE_64: Self = Self { long_size: 8, big_endian: false };

    /// The number that 1, 2, 4 or 8 bytes hold; 0 for any other length.
    pub fn unsigned(self, bytes: &[u8]) -> u64 {
        let little = match *bytes {
            [a, b, c, d] => u64::from(u32::from_le_bytes([a, b, c, d])),
            [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            [a, b] => u64::from(u16::from_le_bytes([a, b])),
            [a] => u64::from(a),
            _ => return 0,
        };
        if self.big_endian { little.swap_bytes() >> (64 - 8 * bytes.len()) } else { little }
    }
}

/// Where a field's bytes are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// `size` bytes at `offset`.
    #[default]
    Fixed,
    /// `__data_loc`: the word at `offset` holds a length and an offset from the record's start.
    Dynamic,
    /// `__rel_loc`: the same, with an offset from the end of that word.
    Relative,
    /// From `offset` to the record's end.
    Tail,
}

/// What a field's bytes mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// An integer or a pointer of 1, 2, 4 or 8 bytes.
    #[default]
    Number,
    /// Characters up to a NUL. The bytes after it are stale.
    Text,
    /// Numbers of this many bytes each; 1 for an opaque structure.
    Array(u8),
}

/// How to read one field of a record. The default reads nothing: 0, or no bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// Bytes from the record's start.
    pub offset: u16,
    /// Bytes that the field takes at `offset`.
    pub size: u16,
    /// Whether its numbers have a sign.
    pub signed: bool,
    /// Where its bytes are.
    pub place: Place,
    /// What they mean.
    pub shape: Shape,
}

/// One event as the kernel wrote it. Reading past its end gives 0 or no bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// All of it, from the common fields on.
    pub bytes: &'a [u8],
    /// How its numbers are stored.
    pub abi: Abi,
}

impl<'a> Record<'a> {
    /// Bytes of the fields that start every record: id, flags, preemption count and pid.
    pub const COMMON_SIZE: usize = 8;
    /// In [`flags`](Self::flags): interrupts are off (on Dovetail, the in-band stage is stalled).
    pub const IRQS_OFF: u8 = 0x01;
    /// On Dovetail: interrupts are masked in the CPU.
    pub const HARD_IRQS_OFF: u8 = 0x02;
    /// The task is to be rescheduled.
    pub const NEED_RESCHED: u8 = 0x04;
    /// Inside a hardware interrupt.
    pub const HARDIRQ: u8 = 0x08;
    /// Inside a soft interrupt.
    pub const SOFTIRQ: u8 = 0x10;
    /// The preemption count asks for a reschedule.
    pub const PREEMPT_RESCHED: u8 = 0x20;
    /// On Dovetail from Linux 5.17 on, the out-of-band stage or an NMI; elsewhere an NMI.
    pub const OUT_OF_BAND: u8 = 0x40;
    /// From Linux 5.17 on: soft interrupts are off.
    pub const SOFTIRQS_OFF: u8 = 0x80;
    /// Before that, on Dovetail: the out-of-band stage.
    pub const OLD_OUT_OF_BAND: u8 = 0x80;

    fn slice(self, offset: usize, size: usize) -> &'a [u8] {
        self.bytes.get(offset..offset + size).unwrap_or_default()
    }

    /// The id of its format.
    pub fn id(self) -> u16 {
        let bytes = self.bytes.first_chunk().copied().unwrap_or_default();
        if self.abi.big_endian { u16::from_be_bytes(bytes) } else { u16::from_le_bytes(bytes) }
    }

    /// The context that it was written in.
    pub fn flags(self) -> u8 {
        self.bytes.get(2).copied().unwrap_or(0)
    }

    /// Preemption depth in the low four bits, migration-disable depth in the high four.
    pub fn preempt_count(self) -> u8 {
        self.bytes.get(3).copied().unwrap_or(0)
    }

    /// The task that was current. Just after a switch it can still be the previous one.
    #[inline(always)]
    pub fn pid(self) -> i32 {
        let &[_, _, _, _, a, b, c, d, ..] = self.bytes else { return 0 };
        let bytes = [a, b, c, d];
        if self.abi.big_endian { i32::from_be_bytes(bytes) } else { i32::from_le_bytes(bytes) }
    }

    /// A number's bits, without sign extension.
    pub fn unsigned(self, field: Field) -> u64 {
        self.abi.unsigned(self.slice(field.offset.into(), field.size.into()))
    }

    /// A number, with its sign extended if the field has one.
    pub fn signed(self, field: Field) -> i64 {
        let bits = self.unsigned(field) as i64;
        if field.signed && (1..8).contains(&field.size) {
            let unused = 64 - 8 * field.size;
            (bits << unused) >> unused
        } else {
            bits
        }
    }

    /// A field's bytes, wherever they are.
    pub fn field(self, field: Field) -> &'a [u8] {
        let (offset, size) = (usize::from(field.offset), usize::from(field.size));
        let base = match field.place {
            Place::Fixed => return self.slice(offset, size),
            Place::Tail => return self.bytes.get(offset..).unwrap_or_default(),
            Place::Relative => offset + size,
            Place::Dynamic => 0,
        };
        let word = self.unsigned(field) as u32 as usize;
        self.slice(base + (word & 0xffff), word >> 16)
    }

    /// A text field's bytes before the NUL. They need not be UTF-8.
    pub fn text(self, field: Field) -> &'a [u8] {
        let bytes = self.field(field);
        &bytes[..bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len())]
    }

    /// The numbers of an array field.
    pub fn array(self, field: Field) -> impl Iterator<Item = u64> + 'a {
        let element = match field.shape {
            Shape::Array(size) => size.max(1),
            Shape::Number | Shape::Text => 1,
        };
        self.field(field).chunks_exact(element.into()).map(move |bytes| self.abi.unsigned(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(offset: u16, size: u16, place: Place) -> Field {
        Field { offset, size, signed: true, place, shape: Shape::Number }
    }

    #[test]
    fn numbers_follow_the_kernels_byte_order_and_sign() {
        let bytes = &[0x01, 0x02, 0, 0, 0xff, 0xff, 0xff, 0xfe];
        let big = Record { bytes, abi: Abi { long_size: 4, big_endian: true } };
        assert_eq!((big.id(), big.pid()), (0x0102, -2));
        assert_eq!(big.signed(field(6, 2, Place::Fixed)), -2);
        assert_eq!(big.unsigned(field(6, 2, Place::Fixed)), 0xfffe);
        assert_eq!(Record { bytes, abi: Abi::LITTLE_64 }.id(), 0x0201);
    }

    #[test]
    fn text_is_found_in_each_place_and_never_past_the_end() {
        let bytes = b"\x08\0\x04\0\x01\0\x03\0abc\0x";
        let record = Record { bytes, abi: Abi::LITTLE_64 };
        assert_eq!(record.text(field(0, 4, Place::Dynamic)), b"abc");
        assert_eq!(record.text(field(4, 4, Place::Relative)), b"bc");
        assert_eq!(record.text(field(12, 0, Place::Tail)), b"x");
        assert_eq!(record.text(field(8, 4, Place::Dynamic)), b"");
        assert_eq!(record.unsigned(field(12, 8, Place::Fixed)), 0);
    }
}
