//! Templates: records seen before, which later ones repeat but for their loose words.

use super::MAX_RECORD_SIZE;
use super::loose::Cell;
use super::number::width;
use super::range::{Chance, Coder};
use super::words::Words;

/// A template covers this many bytes at the start of a record.
pub const HEAD_SIZE: usize = 128;
pub const HEAD_WORDS: usize = HEAD_SIZE / 4;
pub const TEMPLATES: usize = 1024;
const CELLS: usize = 2048;

/// A record's head, with its stale bytes zeroed.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub struct Template {
    pub head: [u8; HEAD_SIZE],
    /// The record's whole length.
    pub length: u32,
    /// A bit for each word of the head that is sent with every event. Here it is zero.
    pub loose: u32,
    pub big_endian: bool,
}

impl Template {
    pub const EMPTY: Self = Self { head: [0; HEAD_SIZE], length: 0, loose: 0, big_endian: false };

    /// How many words of the head are in use.
    pub fn words(&self) -> usize {
        (self.length as usize).div_ceil(4).min(HEAD_WORDS)
    }

    /// A bit for each word that lies wholly inside the record.
    pub fn whole_words(&self) -> u32 {
        ((1u64 << (self.length / 4).min(HEAD_WORDS as u32)) - 1) as u32
    }

    pub fn word(&self, index: usize) -> u32 {
        word_at(&self.head, index, self.big_endian)
    }
}

/// The word at `index`. Bytes past the end count as zeroes.
pub fn word_at(bytes: &[u8], index: usize, big_endian: bool) -> u32 {
    let word = match bytes.as_chunks().0.get(index) {
        Some(&word) => u32::from_le_bytes(word),
        None => partial_word(bytes, index),
    };
    if big_endian { word.swap_bytes() } else { word }
}

fn partial_word(bytes: &[u8], index: usize) -> u32 {
    let rest = bytes.get(4 * index..).unwrap_or_default();
    rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
}

/// Undoes [`word_at`].
pub fn put_word(bytes: &mut [u8], index: usize, big_endian: bool, word: u32) {
    let word = if big_endian { word.to_be_bytes() } else { word.to_le_bytes() };
    bytes.as_chunks_mut().0[index] = word;
}

/// A template, and what both ends note about its use.
#[derive(Clone, Copy)]
pub struct Slot {
    pub template: Template,
    /// The first of the cells of its loose words.
    pub cells: u16,
    /// The path on which it was last reached.
    pub path: u16,
    /// The templates that last came after it, the latest first.
    pub next: [u16; 2],
    /// Whether it was used since the hand last passed.
    pub used: bool,
}

/// The templates defined since the sync point.
pub struct Templates {
    slots: [Slot; TEMPLATES],
    cells: [Cell; CELLS],
    count: usize,
    /// Where the search for a slot to use again goes on.
    hand: usize,
    next_cell: usize,
    same_length: Chance,
    same_loose: Chance,
}

impl Templates {
    const BLANK: Slot =
        Slot { template: Template::EMPTY, cells: 0, path: 0, next: [0; 2], used: false };

    pub const NEW: Self = Self {
        slots: [Self::BLANK; TEMPLATES],
        cells: [Cell::NEW; CELLS],
        count: 0,
        hand: 0,
        next_cell: 0,
        same_length: Chance::EVEN,
        same_loose: Chance::EVEN,
    };

    /// Leaves only the empty template, in slot 0. The rest is written before it is next read.
    pub fn restart(&mut self) {
        self.slots[0] = Self::BLANK;
        (self.count, self.hand, self.next_cell) = (1, 0, 0);
        (self.same_length, self.same_loose) = (Chance::EVEN, Chance::EVEN);
    }

    pub fn holds(&self, number: u16) -> bool {
        usize::from(number) < self.count
    }

    pub fn slot(&self, number: u16) -> &Slot {
        &self.slots[usize::from(number) % TEMPLATES]
    }

    pub fn slot_mut(&mut self, number: u16) -> &mut Slot {
        &mut self.slots[usize::from(number) % TEMPLATES]
    }

    pub fn cell(&mut self, index: usize) -> &mut Cell {
        &mut self.cells[index % CELLS]
    }

    /// Codes a template's number in full.
    pub fn code_number(&self, coder: &mut impl Coder, number: u16) -> Option<u16> {
        let number = coder.bits(width(self.count as u64 - 1), number.into()) as u16;
        self.holds(number).then_some(number)
    }

    /// Codes a new template by how it differs from number `like`, and gives its number.
    pub fn define(
        &mut self,
        coder: &mut impl Coder,
        words: &mut Words,
        like: u16,
        new: &Template,
    ) -> Option<u16> {
        let like = self.code_number(coder, like)?;
        let mut template = self.code_outline(coder, like, new)?;
        let (old, mut before) = (self.slot(like), [0; 2]);
        for index in (0..template.words()).filter(|index| template.loose >> index & 1 == 0) {
            let word = words.code(coder, old.template.word(index), before, new.word(index));
            put_word(&mut template.head, index, template.big_endian, word);
            before = [before[1], word];
        }
        let Slot { path, next, used, .. } = *old;
        let (cells, number) = (self.inherit_cells(like, template.loose), self.vacate());
        *self.slot_mut(number) = Slot { template, cells, path, next, used };
        Some(number)
    }

    /// Codes all of a template but its head.
    fn code_outline(
        &mut self,
        coder: &mut impl Coder,
        like: u16,
        new: &Template,
    ) -> Option<Template> {
        let old = &self.slot(like).template;
        let mut outline = Template { head: [0; HEAD_SIZE], ..*old };
        let same = (new.length, new.big_endian) == (old.length, old.big_endian);
        if !coder.flag(&mut self.same_length, same) {
            let is_usual = coder.bits(1, (new.length & !0xfc == 0).into()) == 1;
            outline.length = match is_usual {
                true => 4 * coder.bits(6, (new.length / 4).into()) as u32,
                false => coder.bits(17, new.length.into()) as u32,
            };
            outline.big_endian = coder.bits(1, new.big_endian.into()) == 1;
            outline.loose &= outline.whole_words();
        }
        if !coder.flag(&mut self.same_loose, new.loose == outline.loose) {
            outline.loose = coder.bits(outline.whole_words().count_ones(), new.loose.into()) as u32;
        }
        (outline.length as usize <= MAX_RECORD_SIZE).then_some(outline)
    }

    /// Takes cells for a new template, with the history that number `like` has of the same words.
    fn inherit_cells(&mut self, like: u16, mut loose: u32) -> u16 {
        let (first, old) = (self.next_cell, self.slot(like));
        let (old_loose, old_cells) = (old.template.loose, usize::from(old.cells));
        while loose != 0 {
            let bit = loose & loose.wrapping_neg();
            let rank = (old_loose & (bit - 1)).count_ones() as usize;
            *self.cell(self.next_cell) =
                if old_loose & bit == 0 { Cell::NEW } else { *self.cell(old_cells + rank) };
            loose ^= bit;
            self.next_cell = (self.next_cell + 1) % CELLS;
        }
        first as u16
    }

    /// A new slot, or else one that has not been used for a while.
    fn vacate(&mut self) -> u16 {
        if self.count < TEMPLATES {
            self.count += 1;
            return self.count as u16 - 1;
        }
        loop {
            self.hand = self.hand % (TEMPLATES - 1) + 1;
            if !core::mem::take(&mut self.slots[self.hand].used) {
                return self.hand as u16;
            }
        }
    }
}
