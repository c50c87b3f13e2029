//! A field, prepared for reading from many records.

use super::{Abi, Field, Place, Record};

/// An offset that no record reaches, which sends a read the long way.
const NEVER: u32 = u32::MAX / 2;

/// Reads one field as [`Record`] does, but settles its size, place and byte order beforehand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reader {
    field: Field,
    /// For a little-endian number: the start of the eight bytes that end with it, and how many of
    /// their bits come before it.
    word: u32,
    shift: u8,
    /// For fixed bytes: where they end.
    end: u32,
    /// Whether it is a little-endian `__data_loc`.
    is_located: bool,
}

impl Reader {
    /// The reader of a field in the records of a kernel with this ABI.
    pub fn new(field: Field, abi: Abi) -> Self {
        let end = u32::from(field.offset) + u32::from(field.size);
        let is_plain = !abi.big_endian && matches!(field.size, 1 | 2 | 4 | 8) && end >= 8;
        Self {
            field,
            word: if is_plain { end - 8 } else { NEVER },
            shift: if is_plain { 64 - 8 * field.size as u8 } else { 0 },
            end: if field.place == Place::Fixed { end } else { NEVER },
            is_located: field.place == Place::Dynamic && field.size == 4,
        }
    }

    /// Its field.
    pub fn field(&self) -> Field {
        self.field
    }

    /// As [`Record::unsigned`].
    #[inline(always)]
    pub fn unsigned(&self, record: Record<'_>) -> u64 {
        self.quickly(record).unwrap_or_else(|| record.unsigned(self.field))
    }

    /// As [`Record::field`].
    #[inline(always)]
    pub fn bytes<'a>(&self, record: Record<'a>) -> &'a [u8] {
        let from_start = record.bytes.get(..self.end as usize);
        from_start
            .and_then(|it| it.get(self.field.offset.into()..))
            .unwrap_or_else(|| self.located(record))
    }

    #[inline(never)]
    fn located<'a>(&self, record: Record<'a>) -> &'a [u8] {
        let word =
            self.quickly(record).filter(|_| self.is_located).map(|word| word as u32 as usize);
        let bytes =
            word.and_then(|word| record.bytes.get(word & 0xffff..(word & 0xffff) + (word >> 16)));
        bytes.unwrap_or_else(|| record.field(self.field))
    }

    fn quickly(&self, record: Record<'_>) -> Option<u64> {
        let at = self.word as usize;
        Some(u64::from_le_bytes(record.bytes.get(at..at + 8)?.try_into().ok()?) >> self.shift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_the_record_does_of_any_field() {
        let bytes = b"\x01\x02\x03\x04\x05\x06\x07\x08\x0c\0\x03\0abc\0\0\x02\0\x0c\x09";
        for abi in [Abi::LITTLE_64, Abi { long_size: 4, big_endian: true }] {
            for place in [Place::Fixed, Place::Dynamic, Place::Relative, Place::Tail] {
                for (offset, size) in (0..24).flat_map(|at| (0..10).map(move |size| (at, size))) {
                    let field = Field { offset, size, place, ..Field::default() };
                    let (reader, record) = (Reader::new(field, abi), Record { bytes, abi });
                    assert_eq!(reader.unsigned(record), record.unsigned(field), "{field:?}");
                    assert_eq!(reader.bytes(record), record.field(field), "{field:?}");
                }
            }
        }
    }
}
