//! Opens a FILE of any kind as an event stream.

use std::path::Path;

use crate::stream::{Catalog, Consumer};

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Gives all of a capture, a trace.dat or trace text to `consumer`. `-` is standard input.
pub fn read(_path: &Path, _consumer: &mut dyn Consumer) -> Result<Catalog, Error> {
    Err(std::io::Error::from(std::io::ErrorKind::Unsupported).into())
}
