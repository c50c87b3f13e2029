//! 32-bit words that nothing better predicts: those of a new template, and of a long record's tail.

use super::number::{Room, fold, unfold};
use super::range::{Chance, Coder};

const RECENT_BITS: u32 = 9;
const FOLLOWER_BITS: u32 = 12;

/// The top `bits` bits of a multiplicative hash.
pub fn hash(key: u32, bits: u32) -> usize {
    (key.wrapping_mul(0x9e37_79b1) >> (32 - bits)) as usize
}

/// Words seen lately, by their hash. Pointers and pids pass from one event to another.
pub struct Recent([u32; 1 << RECENT_BITS]);

impl Recent {
    /// What it costs to name one.
    pub const BITS: u32 = RECENT_BITS;

    pub fn holds(&self, word: u32) -> bool {
        self.0[hash(word, RECENT_BITS)] == word
    }

    pub fn note(&mut self, word: u32) {
        self.0[hash(word, RECENT_BITS)] = word;
    }

    /// Codes a word that it holds.
    pub fn code(&self, coder: &mut impl Coder, word: u32) -> u32 {
        self.0[coder.bits(RECENT_BITS, hash(word, RECENT_BITS) as u64) as usize % self.0.len()]
    }
}

/// What is known of words in general.
pub struct Words {
    pub recent: Recent,
    /// The word that last followed each pair of words: the rest of a name, or a function's caller.
    followers: [u32; 1 << FOLLOWER_BITS],
    /// By how the word before was coded: the chance of each way but the last.
    ways: [[Chance; 3]; 4],
    way: u8,
    fits: Chance,
    room: Room,
}

impl Words {
    pub const NEW: Self = Self {
        recent: Recent([0; 1 << RECENT_BITS]),
        followers: [0; 1 << FOLLOWER_BITS],
        ways: [[Chance::EVEN; 3]; 4],
        way: 0,
        fits: Chance::EVEN,
        room: Room::NONE,
    };

    /// Codes a word, given a likely one and the two before it.
    pub fn code(&mut self, coder: &mut impl Coder, like: u32, before: [u32; 2], word: u32) -> u32 {
        let follower =
            &mut self.followers[hash(before[0].rotate_left(13) ^ before[1], FOLLOWER_BITS)];
        let [same, follows, recent] = &mut self.ways[usize::from(self.way & 3)];
        let distance = fold((word.wrapping_sub(like) as i32).into());
        let (way, word) = if coder.flag(same, word == like) {
            (0, like)
        } else if coder.flag(follows, word == *follower) {
            (1, *follower)
        } else if coder.flag(recent, self.recent.holds(word) && distance > 32) {
            (2, self.recent.code(coder, word))
        } else {
            (3, like.wrapping_add(unfold(self.room.code(coder, &mut self.fits, distance)) as u32))
        };
        (self.way, *follower) = (way, word);
        self.recent.note(word);
        word
    }
}
