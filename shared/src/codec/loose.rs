//! Loose words: those of a template that differ each time, such as dates and counters.

use super::number::{Room, fold, unfold};
use super::range::{Chance, Coder};
use super::words::Recent;

/// What a loose word is foretold from.
#[derive(Clone, Copy)]
pub struct Surroundings {
    /// The low half of the event's stamp.
    pub stamp: u32,
    /// The loose word before this one on the same CPU.
    pub neighbour: u32,
}

/// The history of one loose word of one template.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Cell {
    word: u32,
    /// What its [bases](Self::bases) were then.
    bases: [u32; 4],
    /// The base that foretold it best.
    base: u8,
    room: Room,
    exact: Chance,
    recent: Chance,
    same_base: Chance,
}

impl Cell {
    pub const NEW: Self = Self {
        word: 0,
        bases: [0; 4],
        base: 0,
        room: Room::NONE,
        exact: Chance::EVEN,
        recent: Chance::EVEN,
        same_base: Chance::EVEN,
    };

    /// A word may stay, keep pace with the clock, move with its neighbour, or count in steps.
    fn bases(&self, around: Surroundings) -> [u32; 4] {
        [0, around.stamp, around.neighbour, self.word]
    }

    /// The last word, moved as far as one of its bases has moved since.
    fn guess(&self, bases: &[u32; 4], base: u8) -> u32 {
        let base = usize::from(base & 3);
        self.word.wrapping_add(bases[base]).wrapping_sub(self.bases[base])
    }

    /// Codes the word.
    pub fn code(
        &mut self,
        coder: &mut impl Coder,
        fits: &mut Chance,
        recent: &mut Recent,
        around: Surroundings,
        word: u32,
    ) -> u32 {
        let bases = self.bases(around);
        let guess = self.guess(&bases, self.base);
        let word = if coder.common_flag(&mut self.exact, word == guess) {
            guess
        } else {
            self.code_miss(coder, fits, recent, &bases, word)
        };
        (self.word, self.bases) = (word, bases);
        word
    }

    fn code_miss(
        &mut self,
        coder: &mut impl Coder,
        fits: &mut Chance,
        recent: &mut Recent,
        bases: &[u32; 4],
        word: u32,
    ) -> u32 {
        let error = |base| (word.wrapping_sub(self.guess(bases, base)) as i32).unsigned_abs();
        let errors = [error(0), error(1), error(2), error(3)];
        let least = errors[0].min(errors[1]).min(errors[2]).min(errors[3]);
        let is_recent = least >> (Recent::BITS - 4) != 0 && recent.holds(word);
        // Naming another base must save more bits than it takes.
        let stays = !is_recent && errors[usize::from(self.base & 3)] >> 3 <= least;
        if !coder.flag(&mut self.same_base, stays) {
            if coder.flag(&mut self.recent, is_recent) {
                return recent.code(coder, word);
            }
            let best = errors.iter().position(|&error| error == least).unwrap_or(0);
            self.base = coder.bits(2, best as u64) as u8;
        }
        let guess = self.guess(bases, self.base);
        let error = fold((word.wrapping_sub(guess) as i32).into());
        let word = guess.wrapping_add(unfold(self.room.code(coder, fits, error)) as u32);
        recent.note(word);
        word
    }
}
