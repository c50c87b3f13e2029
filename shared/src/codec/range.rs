//! A binary range coder, with one interface for both directions.

const CHANCE_BITS: u32 = 12;
const CERTAIN: u64 = 1 << CHANCE_BITS;
/// A chance moves this power of two's part of the way towards what happened.
const LEARNING_SHIFT: u32 = 4;
/// The most bits that one step may take from a range of at least 2^32.
const STEP_BITS: u32 = 24;

/// How likely a yes is, learnt from the answers so far. Zero is an even chance.
#[derive(Clone, Copy, Debug)]
pub struct Chance(i16);

impl Chance {
    pub const EVEN: Self = Self(0);

    /// The chance of a no, in parts of [`CERTAIN`]. It stays from 15 to 4081.
    fn of_no(self) -> u64 {
        (CERTAIN / 2).wrapping_add_signed(self.0.into())
    }

    /// The lower part of `range`, which stands for a yes.
    fn share(self, range: u64) -> u64 {
        range - (range >> CHANCE_BITS) * self.of_no()
    }

    fn learn(&mut self, yes: bool) {
        if yes {
            self.0 -= (self.of_no() >> LEARNING_SHIFT) as i16;
        } else {
            self.0 += ((CERTAIN - self.of_no()) >> LEARNING_SHIFT) as i16;
        }
    }
}

/// Writes a value and returns it, or ignores it and returns the one read.
///
/// The model is written once against this, so the two ends cannot drift apart.
pub trait Coder {
    /// An answer, at a cost that falls as its chance rises.
    #[inline(never)]
    fn flag(&mut self, chance: &mut Chance, yes: bool) -> bool {
        self.common_flag(chance, yes)
    }

    /// The same, inlined, for the few flags that nearly every event has.
    fn common_flag(&mut self, chance: &mut Chance, yes: bool) -> bool;

    /// A number below `1 << count`, for a `count` of at most 24.
    fn few_bits(&mut self, count: u32, value: u32) -> u32;

    /// The low `count` bits of a number.
    fn bits(&mut self, count: u32, value: u64) -> u64 {
        let (mut left, mut high) = (count, 0);
        while left > STEP_BITS {
            left -= STEP_BITS;
            let part = (value >> left) as u32 & ((1 << STEP_BITS) - 1);
            high |= u64::from(self.few_bits(STEP_BITS, part)) << left;
        }
        high | u64::from(self.few_bits(left, value as u32 & ((1 << left) - 1)))
    }
}

/// The writing end, with the `N` bytes that it writes into.
pub struct Writer<const N: usize> {
    low: u64,
    range: u64,
    length: usize,
    pub bytes: [u8; N],
}

impl<const N: usize> Writer<N> {
    /// A writer that must be [started](Self::start).
    pub const IDLE: Self = Self { low: 0, range: 0, length: 0, bytes: [0; N] };

    /// Starts writing at `offset`.
    pub fn start(&mut self, offset: usize) {
        (self.low, self.range, self.length) = (0, u64::MAX, offset);
    }

    /// Where the bytes written so far end. Finishing adds at most four.
    pub fn end(&self) -> usize {
        self.length
    }

    /// Writes the fewest bytes that, followed by zeroes, lie in the range.
    pub fn finish(&mut self) {
        let count = self.range.leading_zeros() as usize / 8 + 1;
        self.add(u64::MAX >> (8 * count));
        self.shift();
        self.length -= 4 - count;
    }

    fn add(&mut self, amount: u64) {
        let carry;
        (self.low, carry) = self.low.overflowing_add(amount);
        if carry {
            self.carry();
        }
    }

    fn carry(&mut self) {
        for byte in self.bytes[..self.length].iter_mut().rev() {
            *byte = byte.wrapping_add(1);
            if *byte != 0 {
                break;
            }
        }
    }

    fn narrow(&mut self, range: u64) {
        self.range = range;
        if range >> 32 == 0 {
            self.shift();
        }
    }

    fn shift(&mut self) {
        let room = self.bytes.as_mut_slice().get_mut(self.length..self.length + 4);
        let Some([a, b, c, d]) = room else { unreachable!("a batch ends before its room does") };
        [*a, *b, *c, *d] = ((self.low >> 32) as u32).to_be_bytes();
        self.length += 4;
        self.low <<= 32;
        self.range <<= 32;
    }
}

impl<const N: usize> Coder for Writer<N> {
    #[inline(always)]
    fn common_flag(&mut self, chance: &mut Chance, yes: bool) -> bool {
        let share = chance.share(self.range);
        chance.learn(yes);
        if yes {
            self.narrow(share);
        } else {
            self.add(share);
            self.narrow(self.range - share);
        }
        yes
    }

    #[inline(always)]
    fn few_bits(&mut self, count: u32, value: u32) -> u32 {
        let step = self.range >> count;
        self.add(step * u64::from(value));
        self.narrow(step);
        value
    }
}

/// The reading end, with the `N` bytes that it reads from.
pub struct Reader<const N: usize> {
    /// How far into the range the written number lies.
    code: u64,
    range: u64,
    at: usize,
    length: usize,
    bytes: [u8; N],
}

impl<const N: usize> Reader<N> {
    pub const EMPTY: Self = Self { code: 0, range: 0, at: 0, length: 0, bytes: [0; N] };

    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// Adds bytes to read, if there is room.
    pub fn append(&mut self, bytes: &[u8]) -> Option<()> {
        self.bytes.get_mut(self.length..self.length + bytes.len())?.copy_from_slice(bytes);
        self.length += bytes.len();
        Some(())
    }

    /// Starts reading what was appended.
    pub fn start(&mut self) {
        self.at = 0;
        self.shift();
        self.shift();
        self.range = u64::MAX;
    }

    /// Whether more was read than a writer of these bytes wrote.
    pub fn is_overrun(&self) -> bool {
        self.at >= self.length + 8
    }

    fn narrow(&mut self, range: u64) {
        self.range = range;
        if range >> 32 == 0 {
            self.shift();
        }
    }

    fn shift(&mut self) {
        for _ in 0..4 {
            let byte = self.bytes[..self.length].get(self.at).copied().unwrap_or(0);
            self.code = self.code << 8 | u64::from(byte);
            self.at += 1;
        }
        self.range <<= 32;
    }
}

impl<const N: usize> Coder for Reader<N> {
    #[inline(always)]
    fn common_flag(&mut self, chance: &mut Chance, _: bool) -> bool {
        let share = chance.share(self.range);
        let yes = self.code < share;
        chance.learn(yes);
        if yes {
            self.narrow(share);
        } else {
            self.code -= share;
            self.narrow(self.range - share);
        }
        yes
    }

    fn few_bits(&mut self, count: u32, _: u32) -> u32 {
        let step = self.range >> count;
        let value = (self.code / step).min((1 << count) - 1);
        self.code -= step * value;
        self.narrow(step);
        value as u32
    }
}
