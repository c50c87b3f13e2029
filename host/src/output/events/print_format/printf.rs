//! The kernel's printf.

use dovetrace_shared::kernel::Abi;

use super::number::Type;
use super::pointer::{Pointee, write_symbol};
use crate::stream::Catalog;

/// The widest column and the highest precision.
const MAX_WIDTH: i64 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Conversion {
    Decimal,
    Octal,
    Hex {
        is_upper: bool,
    },
    Character,
    Text,
    /// The kernel prints a hash of it; a recording has the pointer itself.
    Pointer,
    Symbol {
        has_offset: bool,
    },
    Pointee(Pointee),
    #[default]
    Unknown,
}

/// One `%` conversion.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub conversion: Conversion,
    /// The argument's type.
    pub c_type: Type,
    pub width: usize,
    precision: Option<usize>,
    /// Whether an argument before the value gives these.
    pub takes_width: bool,
    pub takes_precision: bool,
    /// Whether it starts with `%p`.
    pub is_pointer: bool,
    is_left: bool,
    is_zeroed: bool,
    has_prefix: bool,
    plus: Option<u8>,
}

pub enum Piece<'a> {
    Literal(&'a [u8]),
    Spec(Spec),
}

pub fn pieces(mut rest: &[u8], abi: Abi) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        Some(match rest {
            [] => return None,
            [b'%', b'%', ..] => Piece::Literal(&rest.split_off(..2)?[1..]),
            [b'%', ..] => Piece::Spec(Spec::parse(&mut rest, abi)),
            _ => Piece::Literal(run(&mut rest, |byte| byte != b'%')),
        })
    })
}

/// Takes the bytes at the start of `text` that pass a test.
fn run<'a>(text: &mut &'a [u8], passes: impl Fn(u8) -> bool) -> &'a [u8] {
    let length = text.iter().take_while(|&&byte| passes(byte)).count();
    text.split_off(..length).unwrap_or_default()
}

/// Takes a width or a precision; `None` for a `*`.
fn count(text: &mut &[u8]) -> Option<usize> {
    let is_star = !run(text, |byte| byte == b'*').is_empty();
    let add = |count: i64, digit: &u8| (10 * count + i64::from(digit - b'0')).min(MAX_WIDTH);
    (!is_star).then(|| run(text, |byte| byte.is_ascii_digit()).iter().fold(0, add) as usize)
}

impl Spec {
    fn parse(text: &mut &[u8], abi: Abi) -> Self {
        *text = &text[1..];
        let flags = run(text, |byte| b"-+ #0".contains(&byte));
        let width = count(text);
        let precision = (!run(text, |byte| byte == b'.').is_empty()).then(|| count(text));
        let length = run(text, |byte| b"hlLzZt".contains(&byte));
        let letter = text.split_off_first().copied().unwrap_or(0);
        let size = match (length, letter) {
            (b"hh", _) | (_, b'c') => 1,
            (b"h", _) => 2,
            (b"ll" | b"L", _) => 8,
            ([_], _) | (_, b'p') => abi.long_size,
            _ => 4,
        };
        Self {
            conversion: conversion(letter, text),
            c_type: Type { size, signed: matches!(letter, b'd' | b'i') },
            width: width.unwrap_or(0),
            precision: precision.flatten(),
            takes_width: width.is_none(),
            takes_precision: precision == Some(None),
            is_pointer: letter == b'p',
            is_left: flags.contains(&b'-'),
            is_zeroed: flags.contains(&b'0'),
            has_prefix: flags.contains(&b'#'),
            plus: [b'+', b' '].into_iter().find(|flag| flags.contains(flag)),
        }
    }

    /// With what the arguments give for each `*`.
    pub fn with(mut self, width: Option<i64>, precision: Option<i64>) -> Self {
        if let Some(width) = width {
            self.is_left |= width < 0;
            self.width = width.saturating_abs().min(MAX_WIDTH) as usize;
        }
        self.precision =
            precision.map(|count| count.clamp(0, MAX_WIDTH) as usize).or(self.precision);
        self
    }

    #[inline]
    pub fn write_number(&self, value: i64, catalog: &Catalog, out: &mut Vec<u8>) {
        let (value, start, mut buffer) = (self.c_type.fit(value), out.len(), [0; 22]);
        let (bits, prefixed) =
            (value as u64, |prefix| if self.has_prefix { prefix } else { &[][..] });
        match self.conversion {
            Conversion::Decimal if self.c_type.signed => {
                let sign = if value < 0 { b"-" } else { self.plus.as_slice() };
                self.write_digits(
                    sign,
                    itoa::Buffer::new().format(value.unsigned_abs()).as_bytes(),
                    out,
                );
            }
            Conversion::Decimal => {
                self.write_digits(b"", itoa::Buffer::new().format(bits).as_bytes(), out)
            }
            Conversion::Octal => {
                self.write_digits(
                    prefixed(if bits == 0 { b"" } else { b"0" }),
                    digits(bits, 3, &mut buffer),
                    out,
                );
            }
            Conversion::Hex { is_upper } => {
                self.write_digits(prefixed(b"0x"), digits(bits, 4, &mut buffer), out);
                if is_upper {
                    out[start..].make_ascii_uppercase();
                }
            }
            Conversion::Character => {
                out.push(bits as u8);
                self.fit_text(start, out);
            }
            Conversion::Symbol { has_offset } => {
                write_symbol(bits, has_offset, catalog, out);
                self.fit_text(start, out);
            }
            _ => {
                let precision = (self.width == 0).then_some(2 * usize::from(self.c_type.size));
                Self { precision, ..*self }.write_digits(b"", digits(bits, 4, &mut buffer), out);
            }
        }
    }

    #[inline]
    fn write_digits(&self, prefix: &[u8], digits: &[u8], out: &mut Vec<u8>) {
        if self.width == 0 && self.precision.is_none() && prefix.is_empty() {
            return out.extend_from_slice(digits);
        }
        let mut zeros = self.precision.unwrap_or(0).saturating_sub(digits.len());
        let mut spaces = self.width.saturating_sub(prefix.len() + zeros + digits.len());
        if self.is_zeroed && !self.is_left {
            zeros += std::mem::take(&mut spaces);
        }
        let (before, after) = if self.is_left { (0, spaces) } else { (spaces, 0) };
        out.resize(out.len() + before, b' ');
        out.extend_from_slice(prefix);
        out.resize(out.len() + zeros, b'0');
        out.extend_from_slice(digits);
        out.resize(out.len() + after, b' ');
    }

    /// Cuts and pads the text that was written from `start` on.
    #[inline]
    pub fn fit_text(&self, start: usize, out: &mut Vec<u8>) {
        if let Some(precision) = self.precision {
            out.truncate(start + precision);
        }
        if let missing @ 1.. = self.width.saturating_sub(out.len() - start) {
            out.resize(start + self.width, b' ');
            out[start..].rotate_right(if self.is_left { 0 } else { missing });
        }
    }
}

/// After `%p`, the kernel takes all letters and digits as saying what is pointed to.
fn conversion(letter: u8, text: &mut &[u8]) -> Conversion {
    match letter {
        b'd' | b'i' | b'u' => Conversion::Decimal,
        b'o' => Conversion::Octal,
        b'x' | b'X' => Conversion::Hex { is_upper: letter == b'X' },
        b'c' => Conversion::Character,
        b's' => Conversion::Text,
        b'p' => match run(text, |byte| byte.is_ascii_alphanumeric()) {
            [] | [b'x' | b'K' | b'e', ..] => Conversion::Pointer,
            [b's', ..] | b"f" => Conversion::Symbol { has_offset: false },
            [b'S' | b'F' | b'B', ..] => Conversion::Symbol { has_offset: true },
            letters => Pointee::named(letters).map_or(Conversion::Unknown, Conversion::Pointee),
        },
        _ => Conversion::Unknown,
    }
}

/// The digits of `value`, each of which stands for `bits` bits.
#[inline]
fn digits(mut value: u64, bits: u32, buffer: &mut [u8; 22]) -> &[u8] {
    let start = buffer.len() - (64 - (value | 1).leading_zeros()).div_ceil(bits) as usize;
    for digit in buffer[start..].iter_mut().rev() {
        *digit = b"0123456789abcdef"[(value & ((1 << bits) - 1)) as usize];
        value >>= bits;
    }
    &buffer[start..]
}

/// Writes `value` in a column of `width`, filled on the left.
#[inline]
pub fn decimal(value: u64, width: usize, fill: u8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), fill);
    out.extend_from_slice(digits);
}
