//! What the encoder knows of a format.

use super::template::HEAD_SIZE;
use crate::kernel::{Field, Format, Place, Record};

const MAX_DYNAMIC_FIELDS: usize = 7;

/// Which bytes of a format's records belong to no field. They are stale, and need not be sent.
///
/// It is plain data, and all zeroes is [`Layout::OPAQUE`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// A bit for each byte of the head that no fixed field covers.
    unclaimed: u128,
    /// The offset of each word that locates a dynamic field, and whether it is relative.
    locators: [(u8, bool); MAX_DYNAMIC_FIELDS],
    locator_count: u8,
}

impl Layout {
    /// For a record of unknown format: every byte is kept.
    pub const OPAQUE: Self =
        Self { unclaimed: 0, locators: [(0, false); MAX_DYNAMIC_FIELDS], locator_count: 0 };

    /// The layout of a format.
    pub fn of(format: &Format<'_>) -> Self {
        let mut layout = Self { unclaimed: !span(0, Record::COMMON_SIZE), ..Self::OPAQUE };
        let understood = format.fields().try_for_each(|found| layout.claim(found.ok()?.field));
        understood.map_or(Self::OPAQUE, |()| layout)
    }

    fn claim(&mut self, field: Field) -> Option<()> {
        let size = if field.place == Place::Tail { HEAD_SIZE } else { field.size.into() };
        self.unclaimed &= !span(field.offset.into(), size);
        if matches!(field.place, Place::Dynamic | Place::Relative) {
            let fits = size == 4
                && field.offset.is_multiple_of(4)
                && usize::from(field.offset) < HEAD_SIZE;
            *self.locators.get_mut(usize::from(self.locator_count)).filter(|_| fits)? =
                (field.offset as u8, field.place == Place::Relative);
            self.locator_count += 1;
        }
        Some(())
    }

    fn locators(&self) -> impl Iterator<Item = (usize, bool)> {
        let locators = self.locators.iter().take(self.locator_count.into());
        locators.map(|&(offset, relative)| (offset.into(), relative))
    }

    /// A bit for each word of the head that decides which bytes are stale.
    pub(super) fn locator_words(&self) -> u32 {
        self.locators().fold(0, |words, (offset, _)| words | 1 << (offset / 4))
    }

    /// A bit for each byte of a record's head that is part of a field.
    pub(super) fn live_bytes(&self, record: Record<'_>) -> u128 {
        let live = self.locators().fold(!self.unclaimed, |live, (offset, relative)| {
            let word =
                record.unsigned(Field { offset: offset as u16, size: 4, ..Field::default() });
            let base = if relative { offset + 4 } else { 0 };
            live | span(base + (word & 0xffff) as usize, (word >> 16) as usize)
        });
        live & !bytes_from(record.bytes.len())
    }
}

fn bytes_from(offset: usize) -> u128 {
    if offset < HEAD_SIZE { u128::MAX << offset } else { 0 }
}

fn span(offset: usize, size: usize) -> u128 {
    bytes_from(offset) & !bytes_from(offset + size)
}
