//! Numbers and strings in a trace.dat's own byte order.

use std::io::{self, ErrorKind, Read, SeekFrom};

use super::compression::Compression;
use super::{Error, MAX_SECTION_SIZE, Source, within};

pub const MAX_WORD_SIZE: usize = 4096;
/// Less than a section may have, as each byte that is not UTF-8 becomes three.
const MAX_TEXT_SIZE: usize = 8 << 20;

/// Reads the items of a file or of one of its sections.
pub struct Reader<R> {
    pub bytes: R,
    pub big_endian: bool,
}

impl<R: Read> Reader<R> {
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let mut bytes = [0; N];
        match self.bytes.read_exact(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(Error::CutShort),
            result => Ok(result.map(|()| bytes)?),
        }
    }

    /// A number of `N` bytes.
    pub fn number<const N: usize>(&mut self) -> Result<u64, Error> {
        let mut bytes = self.array::<N>()?;
        if !self.big_endian {
            bytes.reverse();
        }
        Ok(bytes.iter().fold(0, |number, &byte| (number << 8) | u64::from(byte)))
    }

    /// Text that ends with a NUL.
    pub fn word(&mut self) -> Result<String, Error> {
        let mut word = Vec::new();
        while let [byte @ 1..=u8::MAX] = self.array()? {
            word.push(byte);
            within(word.len() as u64, MAX_WORD_SIZE, "bytes in a name")?;
        }
        Ok(String::from_utf8_lossy(&word).into_owned())
    }

    pub fn take(&mut self, size: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::with_capacity(within(size, MAX_SECTION_SIZE, "bytes in a section")?);
        let found = self.bytes.by_ref().take(size).read_to_end(&mut bytes)?;
        if found as u64 == size { Ok(bytes) } else { Err(Error::CutShort) }
    }

    /// Bytes that follow their count, which has `N` bytes.
    pub fn sized<const N: usize>(&mut self) -> Result<Vec<u8>, Error> {
        let size = self.number::<N>()?;
        self.take(size)
    }

    /// The same as text.
    pub fn text<const N: usize>(&mut self) -> Result<String, Error> {
        let size = self.number::<N>()?;
        within(size, MAX_TEXT_SIZE, "bytes in a format or a list of names")?;
        Ok(String::from_utf8_lossy(&self.take(size)?).into_owned())
    }
}

/// An open trace.dat.
pub struct Input<'a> {
    pub file: Reader<io::BufReader<&'a mut dyn Source>>,
    pub size: u64,
    pub compression: Compression,
}

impl<'a> Input<'a> {
    pub fn new(source: &'a mut dyn Source) -> Result<Self, Error> {
        let size = source.seek(SeekFrom::End(0))?;
        source.rewind()?;
        let file = Reader { bytes: io::BufReader::new(source), big_endian: false };
        Ok(Self { file, size, compression: Compression::None })
    }

    pub fn seek(&mut self, offset: u64) -> Result<(), Error> {
        if offset > self.size {
            return Err(Error::CutShort);
        }
        Ok(io::Seek::seek(&mut self.file.bytes, SeekFrom::Start(offset)).map(drop)?)
    }

    pub fn position(&mut self) -> Result<u64, Error> {
        Ok(io::Seek::stream_position(&mut self.file.bytes)?)
    }

    /// Decompresses the block here, of at most `limit` bytes.
    pub fn block(&mut self, limit: usize, plain: &mut Vec<u8>) -> Result<(), Error> {
        let (packed_size, size) = (self.file.number::<4>()?, self.file.number::<4>()?);
        let size = within(size, limit, "bytes in a decompressed block")?;
        // Left to itself the buffer would double, to nearly twice the limit.
        plain.reserve_exact(size.saturating_sub(plain.len()));
        plain.resize(size, 0);
        self.compression.expand(&self.file.take(packed_size)?, plain)
    }

    /// A reader of bytes that came from this file.
    pub fn reader<'b>(&self, bytes: &'b [u8]) -> Reader<&'b [u8]> {
        Reader { bytes, big_endian: self.file.big_endian }
    }
}
