//! Recordings in other tools' formats.

mod boots;
mod dat;
mod perfetto;
mod spool;

use std::io::{self, Write};

pub use dat::TraceDat;
pub use perfetto::Perfetto;

use crate::stream::{Catalog, Consumer};

/// Converts a stream. Both formats start with what is known only at the end, so the bulk waits in
/// a temporary file.
pub trait Export: Consumer {
    /// Ends the stream, and tells what the format could not hold. An error is the temporary file's.
    fn end(&mut self, catalog: &Catalog) -> io::Result<Vec<String>>;

    /// Writes the whole result, after [`end`](Self::end).
    fn write(self, catalog: &Catalog, out: &mut dyn Write) -> io::Result<()>;
}
