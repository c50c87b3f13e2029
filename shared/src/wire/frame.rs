//! A frame: a header, a message and their CRC-32, in COBS between two zeroes.

use crc::{CRC_32_ISCSI, Crc};
use serde::{Deserialize, Serialize};

/// The version of the wire format. It is the first byte of every frame.
pub const VERSION: u8 = 1;
/// The longest message, in bytes.
pub const MAX_MESSAGE: usize = 16 << 10;
/// The longest frame on the wire, with both its zeroes.
pub const MAX_FRAME: usize = frame_size(MAX_MESSAGE);

const MAX_HEADER: usize = 25;
const CRC_SIZE: usize = 4;
static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

/// Flipped in every byte before COBS. Text in a frame then never reads as text: not to the host,
/// which takes the text in a damaged frame for the console's, nor to a shell that hears a request.
const MASK: u8 = 0x80;

/// What a frame carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    /// A [`Message`](super::Message) that is sent once.
    Loose,
    /// A [`Message`](super::Message) that is sent until it arrives.
    Kept,
    /// A [`Request`](super::Request) from the host.
    Request,
    /// Something that the host wrote into a capture itself.
    Note,
}

/// What comes between a frame's version and its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// What the frame carries.
    pub class: Class,
    /// The channel that the host named in its [`Start`](super::Start), or 0 outside of one.
    #[serde(with = "postcard::fixint::le")]
    pub channel: u16,
    /// How many frames the channel carried before this one, repeats included.
    pub sequence: u64,
    /// How many kept messages came before this message.
    pub number: u64,
}

impl Header {
    /// For a frame that is not numbered.
    pub const fn plain(class: Class, channel: u16) -> Self {
        Self { class, channel, sequence: 0, number: 0 }
    }
}

/// A frame that arrived whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// Its header.
    pub header: Header,
    /// Its message, in postcard.
    pub body: &'a [u8],
    /// Its bytes on the wire, without the zeroes.
    pub raw: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Its message, or `None` for one that this release does not know.
    pub fn parse<T: Deserialize<'a>>(&self) -> Option<T> {
        postcard::from_bytes(self.body).ok()
    }

    /// The request in it, if it is from a host. A terminal with echo on returns the agent's own.
    #[inline(never)]
    pub fn request(&self) -> Option<super::Request<'a>> {
        (self.header.class == Class::Request).then(|| self.parse())?
    }
}

/// A message does not fit its buffer, or is longer than [`MAX_MESSAGE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message is too long for a frame")]
pub struct TooLong;

/// The most that a message of `length` bytes takes on the wire.
pub(super) const fn frame_size(length: usize) -> usize {
    cobs::max_encoding_length(MAX_HEADER + length + CRC_SIZE) + 2
}

/// Writes one frame to the start of `out`, which must be twice as long as the frame.
pub fn encode<'o>(
    header: Header,
    message: &impl Serialize,
    out: &'o mut [u8],
) -> Result<&'o [u8], TooLong> {
    let (out, scratch) = out.split_at_mut(out.len() / 2);
    let length = super::bytes::write(message, scratch)?;
    let length = seal(header, &scratch[..length], out)?;
    Ok(&out[..length])
}

/// Frames a message that is in postcard already, and gives the frame's length.
pub(super) fn seal(header: Header, body: &[u8], out: &mut [u8]) -> Result<usize, TooLong> {
    if body.len() > MAX_MESSAGE || out.len() < frame_size(body.len()) {
        return Err(TooLong);
    }
    let mut head = [0; MAX_HEADER];
    let length = super::bytes::write(&(VERSION, header), &mut head)?;
    let head = &head[..length];
    let mut digest = CRC.digest();
    digest.update(head);
    digest.update(body);
    let crc = digest.finalize().to_le_bytes();

    out[0] = 0;
    let mut encoder = cobs::CobsEncoder::new(&mut out[1..]);
    let mut masked = [0; 256];
    for chunk in [head, body, &crc].into_iter().flat_map(|part| part.chunks(256)) {
        masked[..chunk.len()].copy_from_slice(chunk);
        mask(&mut masked[..chunk.len()]);
        encoder.push(&masked[..chunk.len()]).map_err(|_| TooLong)?;
    }
    let end = 1 + encoder.finalize();
    out[end] = 0;
    Ok(end + 1)
}

fn mask(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (u64::from_ne_bytes(*word) ^ u64::from_ne_bytes([MASK; 8])).to_ne_bytes();
    }
    rest.iter_mut().for_each(|byte| *byte ^= MASK);
}

/// The version and the rest of what stood between two zeroes, if its CRC is right.
pub(super) fn unseal<'s>(raw: &[u8], scratch: &'s mut [u8]) -> Option<(u8, &'s [u8])> {
    let length = cobs::decode(raw, scratch).ok()?.frame_size();
    let plain = &mut scratch[..length];
    mask(plain);
    let (checked, crc) = plain.split_last_chunk::<CRC_SIZE>()?;
    let (&version, rest) = checked.split_first()?;
    (CRC.checksum(checked) == u32::from_le_bytes(*crc)).then_some((version, rest))
}
