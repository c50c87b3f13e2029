//! Numbers whose size is roughly known from the ones before.

use super::range::{Chance, Coder};

/// The symbol for a width that is far from the expected one.
const FAR: u32 = 7;
/// The symbol for the expected width.
const EXPECTED: u32 = 3;

/// The bits that a number needs.
#[inline(always)]
pub fn width(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Interleaves the signs, so that a small difference is a small number.
#[inline(always)]
pub fn fold(difference: i64) -> u64 {
    ((difference << 1) ^ (difference >> 63)) as u64
}

/// Undoes [`fold`].
#[inline(always)]
pub fn unfold(folded: u64) -> i64 {
    (folded >> 1) as i64 ^ -((folded & 1) as i64)
}

/// How far widths stray from the expected one: a tree of three flags.
#[derive(Clone, Copy)]
pub struct Widths([Chance; 8]);

impl Widths {
    pub const NEW: Self = Self([Chance::EVEN; 8]);

    /// Codes a number as its width and its bits below the top one, and updates `expected`.
    #[inline(always)]
    pub fn code(&mut self, coder: &mut impl Coder, expected: &mut u8, value: u64) -> u64 {
        let lowest = u32::from(*expected).wrapping_sub(EXPECTED);
        let symbol = width(value).wrapping_sub(lowest).min(FAR);
        let mut node = 1;
        for bit in [4, 2, 1] {
            node = 2 * node + usize::from(coder.flag(&mut self.0[node], symbol & bit != 0));
        }
        let width = match node as u32 - 8 {
            // Six bits cannot tell 63 from 64, so both are sent whole.
            FAR => match coder.few_bits(6, width(value).min(63)) {
                63 => return coder.bits(64, value),
                width => width,
            },
            symbol => lowest.wrapping_add(symbol).min(64),
        };
        *expected = width as u8;
        if width == 0 { 0 } else { 1 << (width - 1) | coder.bits(width - 1, value) }
    }
}
