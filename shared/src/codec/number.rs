//! Numbers whose size is roughly known from the ones before.

use super::range::{Chance, Coder};

/// The most bits that are kept ready for a number.
const MAX_ROOM: u32 = 24;

/// The bits that a number needs.
pub fn width(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Interleaves the signs, so that a small difference is a small number.
pub fn fold(difference: i64) -> u64 {
    ((difference << 1) ^ (difference >> 63)) as u64
}

/// Undoes [`fold`].
pub fn unfold(folded: u64) -> i64 {
    (folded >> 1) as i64 ^ -((folded & 1) as i64)
}

/// The bits that the next number of a series probably fits in.
#[derive(Clone, Copy)]
pub struct Room(u8);

impl Room {
    pub const NONE: Self = Self(0);

    /// Codes a number in this room if it `fits`, and else with its width. The room follows: up
    /// at once, and down slowly.
    pub fn code(&mut self, coder: &mut impl Coder, fits: &mut Chance, value: u64) -> u64 {
        let room = u32::from(self.0);
        if coder.flag(fits, value >> room == 0) {
            let value = u64::from(coder.few_bits(room, value as u32));
            self.0 -= u8::from((4 * value + 2) >> room == 0);
            return value;
        }
        let top = coder.bits(6, (width(value | 1) - 1).into()) as u32;
        self.0 = (top + 1).min(MAX_ROOM) as u8;
        1 << top | coder.bits(top, value)
    }
}
