//! Trace text, as tracefs, `trace-cmd report` and `perf script` print it and as people paste it.
//!
//! Each event becomes a record of a made-up format. That has the kernel's own fields where an
//! analysis needs them, and always the original text.

mod body;
mod functions;
mod heading;
mod lines;
mod mark;
mod reader;
mod records;
mod tracepoints;
mod values;
mod wrap;

use std::io::Read;

use super::Error;
use crate::stream::{Catalog, Consumer};
pub use values::{pairs, scaled};

/// The most bytes in a line.
pub const MAX_LINE_SIZE: usize = 1 << 20;
/// The most bytes in an event's text. A kernel's events have at most a page.
pub const MAX_EVENT_SIZE: usize = 16 << 10;
/// The most kinds of event.
pub const MAX_KINDS: usize = 16_384;
/// The most functions named in fields and stacks.
pub const MAX_FUNCTIONS: usize = 131_072;
/// The field that holds an event's own text, from after its name.
pub const TEXT_FIELD: &str = "common_text";
/// The field that holds its flags as they were printed, if they were.
pub const FLAGS_FIELD: &str = "common_flags_text";

/// Gives the events in a text to `consumer`, in the text's order.
pub fn read(input: &mut dyn Read, consumer: &mut dyn Consumer) -> Result<Catalog, Error> {
    let mut lines = lines::Lines::new(input);
    let mut reader = reader::Reader::new(consumer);
    while let Some(line) = lines.next()? {
        if !reader.has_layout() && line.heading.is_some() {
            reader.set_layout(wrap::Layout::of(&line, lines.peek(wrap::SAMPLE_LINES)?));
        }
        reader.take(line)?;
        if reader.is_stopped() {
            break;
        }
    }
    reader.finish()
}
