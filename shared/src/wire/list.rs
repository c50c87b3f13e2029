//! A list of any length in a message, with no heap.

use core::iter::Peekable;
use core::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

/// Serde would take a slice of bytes one by one. The encoding is the same.
pub(super) fn at_once<S: Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// Items in postcard, one after another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct List<'a, T> {
    #[serde(serialize_with = "at_once")]
    bytes: &'a [u8],
    #[serde(skip)]
    item: PhantomData<T>,
}

impl<'a, T: Serialize + DeserializeOwned> List<'a, T> {
    /// The first of `items`, as many as fit in `buffer`.
    pub fn of(items: impl IntoIterator<Item = T>, buffer: &'a mut [u8]) -> Self {
        Self::take(&mut items.into_iter().peekable(), buffer)
    }

    /// Takes as many of `items` as fit in `buffer`, and leaves the rest for the next message.
    pub fn take(items: &mut Peekable<impl Iterator<Item = T>>, buffer: &'a mut [u8]) -> Self {
        let mut length = 0;
        while let Some(item) = items.peek() {
            let Ok(written) = super::bytes::write(item, &mut buffer[length..]) else { break };
            length += written;
            items.next();
        }
        Self { bytes: &buffer[..length], item: PhantomData }
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Its items.
    pub fn iter(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let mut rest = self.bytes;
        core::iter::from_fn(move || {
            let item;
            (item, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(item)
        })
    }
}
