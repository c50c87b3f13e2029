//! Tells the kind of a file by its first bytes.

use super::packed::Packing;
use super::{Error, dat};

/// How many bytes it takes to tell.
pub const HEAD_SIZE: u64 = 512;

/// Files that are brought by mistake, and what to do about each.
const OTHER_KINDS: &[(&[u8], &str)] = &[
    (b"BZh", "a bzip2-compressed file: unpack it with `bzip2 -d`"),
    (b"\x04\x22\x4d\x18", "an lz4-compressed file: unpack it with `lz4 -d`"),
    (b"PK\x03\x04", "a zip archive: unpack it"),
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive: unpack it"),
    (b"PERFILE2", "a perf.data file: give the text that `perf script` prints for it"),
    (b"2ELIFREP", "a perf.data file: give the text that `perf script` prints for it"),
    (b"\xc1\x1f\xfc\xc1", "an LTTng (CTF) stream, not a trace.dat or trace text"),
    (b"\x7fELF", "a program (ELF), not a trace"),
    (b"\x89PNG", "a PNG image, not a trace"),
    (b"\xff\xd8\xff", "a JPEG image, not a trace"),
    (b"%PDF", "a PDF document, not a trace"),
];

/// A kind of file that can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Capture,
    TraceDat,
    Text,
    /// One of those, compressed.
    Packed(Packing),
}

impl Kind {
    pub fn of(head: &[u8]) -> Result<Self, Error> {
        if head.is_empty() {
            Err(Error::Empty)
        } else if let Some(packing) = Packing::of(head) {
            // This test comes first: a capture's frames can appear verbatim inside a compressed
            // file.
            Ok(Self::Packed(packing))
        } else if crate::capture::is_capture(head) {
            Ok(Self::Capture)
        } else if head.starts_with(&dat::MAGIC[..3]) {
            Ok(Self::TraceDat)
        } else if let Some((_, what)) = OTHER_KINDS.iter().find(|kind| head.starts_with(kind.0)) {
            Err(Error::OtherKind(what))
        } else if head.get(257..262) == Some(b"ustar") {
            Err(Error::OtherKind("a tar archive: unpack it"))
        } else {
            Ok(Self::Text)
        }
    }
}
