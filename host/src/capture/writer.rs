//! Appends frames to a capture file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use dovetrace_shared::wire::MAGIC;

/// The most bytes of notes that wait for the file to be made.
const MAX_WAITING: usize = 1 << 20;

/// A capture that is being written. The file is made only once an agent answers, so that a failed
/// attempt leaves an older capture of that name alone.
pub struct Writer {
    path: PathBuf,
    file: Option<File>,
    unwritten: Vec<u8>,
}

impl Writer {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), file: None, unwritten: MAGIC.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the file, unless that is done.
    pub fn create(&mut self) -> io::Result<()> {
        if self.file.is_none() {
            self.file = Some(File::create(&self.path)?);
        }
        Ok(())
    }

    /// Adds a frame, as it stood between two zeroes.
    pub fn push(&mut self, frame: &[u8]) {
        if self.file.is_some() || self.unwritten.len() < MAX_WAITING {
            self.unwritten.extend(frame);
            self.unwritten.push(0);
        }
    }

    /// Hands all frames to the system, where they outlive this process.
    pub fn flush(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let written = file.write_all(&self.unwritten);
        self.unwritten.clear();
        written
    }
}
