//! The ways in which a version 7 file's blocks are compressed.

use super::Error;

pub enum Compression {
    None,
    Zstd(zstd::bulk::Decompressor<'static>),
    Zlib(flate2::Decompress),
}

impl Compression {
    pub fn named(name: &str) -> Result<Self, Error> {
        match name {
            "none" | "" => Ok(Self::None),
            "zstd" => Ok(Self::Zstd(zstd::bulk::Decompressor::new()?)),
            "zlib" => Ok(Self::Zlib(flate2::Decompress::new(true))),
            _ => Err(Error::Unsupported(format!("trace.dat compression {name:?}"))),
        }
    }

    /// Fills all of `plain`.
    pub fn expand(&mut self, packed: &[u8], plain: &mut [u8]) -> Result<(), Error> {
        let size = match self {
            Self::None => None,
            Self::Zstd(zstd) => zstd.decompress_to_buffer(packed, plain).ok(),
            Self::Zlib(zlib) => {
                zlib.reset(true);
                let status = zlib.decompress(packed, plain, flate2::FlushDecompress::Finish);
                matches!(status, Ok(flate2::Status::StreamEnd)).then(|| zlib.total_out() as usize)
            }
        };
        let is_whole = size == Some(plain.len());
        is_whole.then_some(()).ok_or(Error::Damaged("a block cannot be decompressed"))
    }
}
