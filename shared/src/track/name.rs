//! A short name of fixed size.

use core::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The name of a thread, an interrupt or a timer: up to 32 bytes, which need not be UTF-8.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name([u8; Self::MAX_LEN]);

impl Name {
    /// A core's names have up to 31 bytes, and a task's 15.
    pub const MAX_LEN: usize = 32;

    /// The first [`MAX_LEN`](Self::MAX_LEN) bytes of `text`. A NUL ends the name.
    #[inline(never)]
    pub fn new(text: &[u8]) -> Self {
        let mut name = Self::default();
        let text = &text[..text.len().min(Self::MAX_LEN)];
        let length = text.iter().position(|&byte| byte == 0).unwrap_or(text.len());
        name.0[..length].copy_from_slice(&text[..length]);
        name
    }

    /// Sets it to `text`, and returns whether that changed it. This is quick if it did not.
    pub(crate) fn set(&mut self, text: &[u8]) -> bool {
        !self.is_padded_as(text) && self.replace(text)
    }

    /// Whether `text` is this name and only NULs after it, as most events have a name.
    #[doc(hidden)]
    #[inline(always)]
    pub fn is_padded_as(&self, text: &[u8]) -> bool {
        text.last() == Some(&0) && self.0.get(..text.len()) == Some(text)
    }

    #[cold]
    fn replace(&mut self, text: &[u8]) -> bool {
        let name = Self::new(text);
        core::mem::replace(self, name) != name
    }

    /// Its bytes, and the NULs after them.
    pub(crate) fn padded(&self) -> &[u8] {
        &self.0
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0[..self.0.iter().position(|&byte| byte == 0).unwrap_or(Self::MAX_LEN)]
    }

    /// Whether it is unknown.
    pub fn is_empty(&self) -> bool {
        self.0[0] == 0
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self::new(text.as_bytes())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.as_bytes().escape_ascii())
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.as_bytes())
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        heapless::Vec::<u8, { Self::MAX_LEN }>::deserialize(deserializer).map(|v| Self::new(&v))
    }
}
