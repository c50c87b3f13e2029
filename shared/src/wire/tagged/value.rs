//! How each form of value travels, and the macros that give a type its tags.

use super::field::{Key, Raw, Skipped, Unread, Writer};
use crate::track::Name;

/// Something that a field can hold.
pub trait Value: Sized {
    /// What a field that is left out stands for.
    fn blank() -> Self;

    fn write(&self, key: Key, out: &mut Writer<'_>);

    /// Takes one occurrence of its field.
    fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread>;

    fn of(raw: Raw<'_>, skipped: &mut Skipped) -> Result<Self, Unread> {
        let mut value = Self::blank();
        value.read(raw, skipped).map(|()| value)
    }
}

/// Encodes a type as a number, with a function each way. A field that is left out reads as 0.
macro_rules! number {
    ($($type:ty),+: $encode:expr, $decode:expr) => {$(
        impl Value for $type {
            fn blank() -> Self {
                let decode: fn(u64) -> Option<Self> = $decode;
                decode(0).unwrap_or_default()
            }

            #[inline]
            fn write(&self, key: Key, out: &mut Writer<'_>) {
                let encode: fn(Self) -> u64 = $encode;
                out.number(key, encode(*self));
            }

            fn read(&mut self, raw: Raw<'_>, _: &mut Skipped) -> Result<(), Unread> {
                let decode: fn(u64) -> Option<Self> = $decode;
                *self = decode(raw.number()?).ok_or(Unread::Malformed)?;
                Ok(())
            }
        }
    )+};
}

/// Gives each variant of an enum without fields its tag. An unknown tag reads as the one with 0.
macro_rules! tags {
    ($type:ty { 0 $blank:ident $(, $tag:literal $variant:ident)* $(,)? }) => {
        impl Value for $type {
            fn blank() -> Self {
                Self::$blank
            }

            #[inline]
            fn write(&self, key: Key, out: &mut Writer<'_>) {
                out.number(key, match self { Self::$blank => 0, $(Self::$variant => $tag),* });
            }

            fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
                *self = match raw.number()? {
                    $($tag => Self::$variant,)*
                    tag => {
                        skipped.note(tag);
                        Self::$blank
                    }
                };
                Ok(())
            }
        }
    };
}

/// Reads a section's fields into these places.
macro_rules! read_fields {
    ($raw:ident, $skipped:ident, $($tag:literal $place:expr),*) => {
        $raw.each(&mut |tag, _raw| match tag {
            $($tag => $place.read(_raw, $skipped),)*
            _ => {
                $skipped.note(tag);
                Ok(())
            }
        })
    };
}

/// Gives each field of a struct its tag. One that has none does not compile.
macro_rules! section {
    ($type:ty { $($tag:literal $field:ident),* $(,)? }) => {
        impl Value for $type {
            fn blank() -> Self {
                Self { $($field: Value::blank()),* }
            }

            #[inline]
            fn write(&self, key: Key, out: &mut Writer<'_>) {
                out.section(key, |_out| { $(self.$field.write(Key::new($tag), _out);)* });
            }

            fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
                read_fields!(raw, skipped, $($tag self.$field),*)
            }
        }
    };
}

/// Gives tags to an enum's variants and to their named fields. An empty section, or one with an
/// unknown variant, reads as the one with 0.
macro_rules! variants {
    ($type:ty {
        0 $blank:ident $(, $tag:literal $variant:ident { $($inner:literal $field:ident),* })* $(,)?
    }) => {
        impl Value for $type {
            fn blank() -> Self {
                Self::$blank
            }

            #[inline]
            fn write(&self, key: Key, out: &mut Writer<'_>) {
                out.section(key, |out| match self {
                    Self::$blank => {}
                    $(Self::$variant { $($field),* } => out.section(Key::new($tag).always(), |out| {
                        $($field.write(Key::new($inner), out);)*
                    }),)*
                });
            }

            fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
                raw.each(&mut |tag, raw| {
                    match tag {
                        $($tag => {
                            $(let mut $field = Value::blank();)*
                            read_fields!(raw, skipped, $($inner Place(&mut $field)),*)?;
                            *self = Self::$variant { $($field),* };
                        })*
                        _ => skipped.note(tag),
                    }
                    Ok(())
                })
            }
        }
    };
}

/// A variable whose type is yet to be inferred.
pub struct Place<'a, T>(pub &'a mut T);

impl<T: Value> Place<'_, T> {
    pub fn read(self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
        self.0.read(raw, skipped)
    }
}

/// An enum whose variants each hold one value. Reading an unknown variant is an error, as there is
/// no default.
pub trait Kinds: Sized {
    /// Writes its variant as one field.
    fn write_kind(&self, out: &mut Writer<'_>);

    /// The known variant among a section's fields.
    fn read_kind(raw: Raw<'_>, skipped: &mut Skipped) -> Result<Self, Unread>;
}

/// Gives such an enum's variants their tags.
macro_rules! kinds {
    ($type:ty { $($tag:literal $variant:ident),+ $(,)? }) => {
        impl Kinds for $type {
            #[inline]
            fn write_kind(&self, out: &mut Writer<'_>) {
                match self { $(Self::$variant(it) => it.write(Key::new($tag).always(), out)),+ }
            }

            fn read_kind(raw: Raw<'_>, skipped: &mut Skipped) -> Result<Self, Unread> {
                let mut known = Err(Unread::Unknown);
                raw.each(&mut |tag, raw| {
                    match tag {
                        $($tag => known = Ok(Self::$variant(Value::of(raw, skipped)?)),)+
                        _ => skipped.note(tag),
                    }
                    Ok(())
                })?;
                known
            }
        }
    };
}

pub(super) use {kinds, number, read_fields, section, tags, variants};

number!(bool: u64::from, |number| Some(number != 0));
number!(u8, u16, u32, u64: u64::from, narrow);
number!(i16, i32, i64: zigzag, |number| narrow(unzigzag(number)));

fn narrow<Wide, T: TryFrom<Wide>>(number: Wide) -> Option<T> {
    number.try_into().ok()
}

fn zigzag(number: impl Into<i64>) -> u64 {
    let number = number.into();
    (number << 1 ^ number >> 63) as u64
}

fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

impl Value for Name {
    fn blank() -> Self {
        Self::default()
    }

    #[inline]
    fn write(&self, key: Key, out: &mut Writer<'_>) {
        out.bytes(key, self.as_bytes());
    }

    fn read(&mut self, raw: Raw<'_>, _: &mut Skipped) -> Result<(), Unread> {
        raw.bytes().map(|bytes| *self = Self::new(bytes))
    }
}

impl<T: Value> Value for Option<T> {
    fn blank() -> Self {
        None
    }

    #[inline]
    fn write(&self, key: Key, out: &mut Writer<'_>) {
        self.iter().for_each(|value| value.write(key.always(), out));
    }

    fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
        self.insert(T::blank()).read(raw, skipped)
    }
}

impl<A: Value, B: Value> Value for (A, B) {
    fn blank() -> Self {
        (A::blank(), B::blank())
    }

    #[inline]
    fn write(&self, key: Key, out: &mut Writer<'_>) {
        out.section(key, |out| {
            self.0.write(Key::new(1), out);
            self.1.write(Key::new(2), out);
        });
    }

    fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
        read_fields!(raw, skipped, 1 self.0, 2 self.1)
    }
}

/// A section whose tags count from 1.
impl<T: Value, const N: usize> Value for [T; N] {
    fn blank() -> Self {
        core::array::from_fn(|_| T::blank())
    }

    #[inline]
    fn write(&self, key: Key, out: &mut Writer<'_>) {
        out.section(key, |out| (1..).zip(self).for_each(|(tag, it)| it.write(Key::new(tag), out)));
    }

    fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
        raw.each(&mut |tag, raw| match (1..).zip(&mut *self).find(|&(place, _)| place == tag) {
            Some((_, it)) => it.read(raw, skipped),
            None => {
                skipped.note(tag);
                Ok(())
            }
        })
    }
}

/// An item of a list, which a later release may make longer than this one has room for.
pub trait Pooled: Value {
    /// Folds `other`, for which there is no room, into this last item.
    fn pool(&mut self, other: Self);
}

/// The most buckets of a histogram in one message.
pub const MAX_BUCKETS: usize = 48;

/// A histogram's bucket and its count.
impl Pooled for (i32, u64) {
    fn pool(&mut self, (bucket, count): Self) {
        *self = (bucket, self.1.saturating_add(count));
    }
}

/// Its field comes once for each item.
impl<T: Pooled, const N: usize> Value for heapless::Vec<T, N> {
    fn blank() -> Self {
        Self::new()
    }

    #[inline]
    fn write(&self, key: Key, out: &mut Writer<'_>) {
        self.iter().for_each(|item| item.write(key.always(), out));
    }

    fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
        if let (Err(item), Some(last)) = (self.push(T::of(raw, skipped)?), self.last_mut()) {
            last.pool(item);
        }
        Ok(())
    }
}
