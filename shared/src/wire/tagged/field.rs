//! Tagged fields: a key, then a number, or a length and that many bytes. All three are varints. The
//! key is the tag times two, plus one where bytes follow. Bytes that hold fields are a *section*.

use crate::wire::TooLong;

/// Tags from this one up are critical: a reader that skips one may miss a failure, or a setting
/// that matters, and must say so. Lower tags are safe to skip.
pub const FIRST_CRITICAL_TAG: u64 = 64;

/// Where a value goes: its tag times two, plus one if it is written even when blank.
#[derive(Clone, Copy)]
pub struct Key(u64);

impl Key {
    /// A field that is left out if it is zero or empty.
    pub const fn new(tag: u64) -> Self {
        Self(tag << 1)
    }

    /// The same field, but written even if it is zero or empty.
    pub const fn always(self) -> Self {
        Self(self.0 | 1)
    }

    fn tag(self) -> u64 {
        self.0 >> 1
    }

    fn keeps_blank(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Writes fields into a slice.
pub struct Writer<'a> {
    out: &'a mut [u8],
    /// Past the slice's end once something did not fit.
    length: usize,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut [u8]) -> Self {
        Self { out, length: 0 }
    }

    /// How many bytes were written.
    pub fn finish(self) -> Result<usize, TooLong> {
        if self.length <= self.out.len() { Ok(self.length) } else { Err(TooLong) }
    }

    pub fn byte(&mut self, byte: u8) {
        if let Some(place) = self.out.get_mut(self.length) {
            *place = byte;
        }
        self.length += 1;
    }

    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    pub fn number(&mut self, key: Key, number: u64) {
        if number != 0 || key.keeps_blank() {
            self.varint(key.tag() << 1);
            self.varint(number);
        }
    }

    pub fn bytes(&mut self, key: Key, bytes: &[u8]) {
        self.section(key, |out| bytes.iter().for_each(|&byte| out.byte(byte)));
    }

    pub fn section(&mut self, key: Key, fields: impl FnOnce(&mut Self)) {
        let start = self.length;
        fields(self);
        self.end_section(key, start);
    }

    #[inline(never)]
    fn end_section(&mut self, key: Key, start: usize) {
        let length = self.length - start;
        if length > 0 || key.keeps_blank() {
            // The length is known only now, so the head is written last and moved to the front.
            self.varint(key.tag() << 1 | 1);
            self.varint(length as u64);
            if let Some(section) = self.out.get_mut(start..self.length) {
                section.rotate_left(length);
            }
        }
    }
}

/// What follows a key.
#[derive(Clone, Copy)]
pub enum Raw<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Why there is no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    /// It is cut short, or a known tag has a value of another form.
    Malformed,
    /// It is of a kind that this release does not know.
    Unknown,
}

impl<'a> Raw<'a> {
    pub fn number(self) -> Result<u64, Unread> {
        let Self::Number(number) = self else { return Err(Unread::Malformed) };
        Ok(number)
    }

    pub fn bytes(self) -> Result<&'a [u8], Unread> {
        let Self::Bytes(bytes) = self else { return Err(Unread::Malformed) };
        Ok(bytes)
    }

    /// Calls `field` with the tag and the value of each field in a section.
    pub fn each(
        self,
        field: &mut dyn FnMut(u64, Self) -> Result<(), Unread>,
    ) -> Result<(), Unread> {
        let mut rest = self.bytes()?;
        while !rest.is_empty() {
            let (key, number): (u64, u64);
            ((key, number), rest) =
                postcard::take_from_bytes(rest).map_err(|_| Unread::Malformed)?;
            let mut raw = Self::Number(number);
            if key & 1 == 1 {
                let length = usize::try_from(number).unwrap_or(usize::MAX);
                let (bytes, after) = rest.split_at_checked(length).ok_or(Unread::Malformed)?;
                (raw, rest) = (Self::Bytes(bytes), after);
            }
            field(key >> 1, raw)?;
        }
        Ok(())
    }
}

/// What a reader has passed over.
#[derive(Default)]
pub struct Skipped {
    /// Whether any of it was [critical](FIRST_CRITICAL_TAG).
    pub is_critical: bool,
}

impl Skipped {
    pub fn note(&mut self, tag: u64) {
        self.is_critical |= tag >= FIRST_CRITICAL_TAG;
    }
}
