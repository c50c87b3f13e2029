//! Capture files, and the reader that turns frames into a stream, from a file or a live link.
//!
//! A capture is [`MAGIC`], then the agent's frames as they arrived, and among them the host's
//! [`Note`]s. Nothing in it points forwards or backwards, so any start of it is a capture too.

mod bound;
mod events;
mod metadata;
mod note;
mod order;
mod reader;
mod record;
mod stops;
mod sums;
mod undecoded;
mod wall_clock;
mod watch;
mod windows;
mod writer;

use std::io::{ErrorKind, Read};

use dovetrace_shared::wire::{MAGIC, Piece, Splitter};

pub(crate) use bound::MIN_SIZE;
pub(crate) use note::Note;
pub(crate) use reader::{Counts, Reader, Signal};
pub(crate) use writer::{Keeping, Writer, old_path};

use crate::stream::{Catalog, Consumer};

/// [`MAGIC`] up to its version.
const SIGNATURE: &[u8] = b"\x89dovetrace capture ";

/// Why a capture cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is of a version that this release does not know.
    #[error("this capture was written by a newer dovetrace")]
    Newer,
    /// It has frames, but not those that say how to read the others.
    #[error("this capture lacks its beginning, which holds the formats of its events")]
    Headless,
}

/// Whether a file that starts with `head` is a capture, or an agent's saved output.
pub(crate) fn is_capture(mut head: &[u8]) -> bool {
    if head.starts_with(SIGNATURE) {
        return true;
    }
    let mut splitter: Box<Splitter> = Box::default();
    while let Some(piece) = splitter.next(&mut head) {
        if !matches!(piece, Piece::Other(_)) {
            return true;
        }
    }
    false
}

/// Gives all that is whole of a capture to `to`.
pub fn read(input: &mut dyn Read, to: &mut dyn Consumer) -> Result<Catalog, Error> {
    let mut head = Vec::new();
    input.take(MAGIC.len() as u64).read_to_end(&mut head)?;
    if head.strip_prefix(SIGNATURE).is_some_and(|rest| matches!(rest, [b'2'..=b'9', ..])) {
        return Err(Error::Newer);
    }
    let is_magic = MAGIC.starts_with(&head);
    let mut input = (if is_magic { &[][..] } else { &head }).chain(input);
    let mut reader = Reader::of_file();
    let mut splitter: Box<Splitter> = Box::default();
    let mut buffer = vec![0; 64 << 10];
    let (mut frames, mut damaged) = (0u64, 0u64);
    loop {
        let mut bytes = match input.read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return Err(error.into()),
        };
        while let Some(piece) = splitter.next(&mut bytes) {
            match piece {
                Piece::Frame(frame) if reader.frame(&frame, to).is_break() => {
                    return Ok(reader.into_catalog());
                }
                Piece::Frame(_) => frames += 1,
                Piece::OtherVersion(_) if frames == 0 => return Err(Error::Newer),
                Piece::OtherVersion(_) | Piece::Other(_) => damaged += 1,
            }
        }
        reader.take_signals();
    }
    if reader.flush(to).is_break() {
        return Ok(reader.into_catalog());
    }
    if reader.is_headless() {
        return Err(Error::Headless);
    }
    if damaged > 0 {
        let places = crate::text::counted(damaged, "place");
        reader.warn(format!("the capture is damaged in {places}; all that is whole was read"));
    }
    if !reader.is_closed() {
        reader.warn("the capture is cut short; all that is whole was read".into());
    }
    Ok(reader.into_catalog())
}
