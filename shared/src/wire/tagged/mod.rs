//! Version 2 of the messages: tagged fields, of which a reader skips those that it does not know.
//!
//! A tagged message fills a frame's body, or follows a message of version 1 there. Readers of
//! version 1 take the former for a message of an unknown kind, and ignore the latter.

mod addenda;
mod capabilities;
mod chains;
mod field;
mod findings;
mod messages;
mod phases;
#[cfg(test)]
mod tests;
mod v1;
mod value;

use serde::ser::SerializeTuple;
use serde::{Deserialize, Serialize, Serializer};

pub use addenda::{Addendum, EachWord, PackedWords, StackCopy};
pub use capabilities::Capabilities;
pub use chains::ChainBuckets;
pub use field::FIRST_CRITICAL_TAG;
use field::{Raw, Skipped, Unread, Writer};
pub use messages::*;
pub use phases::PhaseBuckets;
pub use v1::Dialect;
use value::Kinds;
pub use value::MAX_BUCKETS;

use super::TooLong;

/// What a tagged message starts with: a message kind that version 1 does not use, and the version.
/// With no field after it, it is an empty message.
pub const HEAD: [u8; 2] = [0x7f, 2];

/// A frame's body, as far as this release can read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body<V1, Tagged> {
    /// Its message of version 1.
    pub v1: Option<V1>,
    /// Its tagged message.
    pub tagged: Option<Tagged>,
    /// Whether it has a tagged message that is known or empty. In a channel, a reader then ignores
    /// `v1`.
    pub is_tagged: bool,
    /// Whether it holds anything that is malformed, or unknown and not marked as safe to skip.
    pub is_lacking: bool,
}

#[inline(never)]
fn read<'a, V1: Deserialize<'a>, Tagged: Kinds>(bytes: &'a [u8]) -> Body<V1, Tagged> {
    let (v1, rest) =
        postcard::take_from_bytes(bytes).map_or((None, bytes), |it| (Some(it.0), it.1));
    let Some(fields) = rest.strip_prefix(&HEAD) else {
        let is_lacking = v1.is_none() || rest.first() == HEAD.first();
        return Body { v1, tagged: None, is_tagged: false, is_lacking };
    };
    let mut skipped = Skipped::default();
    let tagged = Tagged::read_kind(Raw::Bytes(fields), &mut skipped);
    let is_lacking = matches!(tagged, Err(Unread::Malformed)) || skipped.is_critical;
    Body { v1, is_tagged: tagged.is_ok() || fields.is_empty(), tagged: tagged.ok(), is_lacking }
}

#[inline]
fn write(message: &impl Kinds, out: &mut [u8]) -> Result<usize, TooLong> {
    let mut out = Writer::new(out);
    HEAD.into_iter().for_each(|byte| out.byte(byte));
    message.write_kind(&mut out);
    out.finish()
}

impl Message {
    /// Reads the body of a frame from the agent.
    pub fn read(body: &[u8]) -> Body<super::Message<'_>, Self> {
        read(body)
    }

    /// Writes it to the start of `out`, and gives its length.
    #[inline]
    pub fn write(&self, out: &mut [u8]) -> Result<usize, TooLong> {
        write(self, out)
    }
}

impl Request {
    /// Reads the body of a frame from a host.
    pub fn read(body: &[u8]) -> Body<super::Request<'_>, Self> {
        read(body)
    }

    /// Writes it to the start of `out`, and gives its length.
    #[inline]
    pub fn write(&self, out: &mut [u8]) -> Result<usize, TooLong> {
        write(self, out)
    }
}

/// Bytes that postcard writes as they are: a tagged message, for [`encode`](super::encode).
#[derive(Clone, Copy, Debug)]
pub struct Verbatim<'a>(pub &'a [u8]);

impl Serialize for Verbatim<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tuple = serializer.serialize_tuple(self.0.len())?;
        self.0.iter().try_for_each(|byte| tuple.serialize_element(byte))?;
        tuple.end()
    }
}
