//! A file that is compressed as a whole.

use std::io::{self, BufReader, ErrorKind, Read};

/// The most memory for an xz stream's dictionary, in KiB. `xz -9` needs 65 MiB, and zstd's own
/// limit is 128 MiB.
const MAX_XZ_MEMORY_KB: u32 = 256 << 10;

/// A compressor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Gzip,
    Xz,
    Zstd,
}

impl Packing {
    /// The one whose files start with `head`.
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Xz => "xz",
            Self::Zstd => "zstd",
        }
    }
}

/// What a compressed file holds. One that is cut short ends early, as a plain one would.
pub struct Unpacked<'a> {
    packing: Packing,
    decoder: Box<dyn Read + 'a>,
    pub is_cut: bool,
}

impl<'a> Unpacked<'a> {
    pub fn new(packing: Packing, input: impl Read + 'a) -> io::Result<Self> {
        let input = BufReader::new(input);
        let decoder: Box<dyn Read> = match packing {
            Packing::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Packing::Xz => {
                Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, MAX_XZ_MEMORY_KB))
            }
            Packing::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        };
        Ok(Self { packing, decoder, is_cut: false })
    }
}

impl Read for Unpacked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_cut {
            return Ok(0);
        }
        self.decoder.read(buffer).or_else(|error| {
            self.is_cut = error.kind() == ErrorKind::UnexpectedEof;
            let why = format!("its {} data cannot be decompressed: {error}", self.packing.name());
            if self.is_cut { Ok(0) } else { Err(io::Error::new(error.kind(), why)) }
        })
    }
}
