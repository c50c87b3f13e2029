//! A temporary file that keeps its first error for later, as a consumer cannot return one.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use crate::stream::Flow;

pub struct Spool {
    file: BufWriter<File>,
    length: u64,
    error: Option<io::Error>,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::with_capacity(1 << 16, tempfile::tempfile()?),
            length: 0,
            error: None,
        })
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if self.error.is_none() {
            self.error = self.file.write_all(bytes).err();
        }
        self.length += bytes.len() as u64;
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Whether it is worth going on.
    pub fn flow(&self) -> Flow {
        if self.error.is_some() { Flow::Break(()) } else { Flow::Continue(()) }
    }

    pub fn close(&mut self) -> io::Result<()> {
        self.error.take().map_or_else(|| self.file.flush(), Err)
    }

    /// Copies a part of it, once it is closed.
    pub fn copy(&self, part: Range<u64>, out: &mut dyn Write) -> io::Result<()> {
        let mut file = self.file.get_ref();
        file.seek(SeekFrom::Start(part.start))?;
        io::copy(&mut file.take(part.end - part.start), out).map(drop)
    }
}
