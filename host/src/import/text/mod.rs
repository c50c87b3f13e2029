//! Trace text, as tracefs, `trace-cmd report`, `perf script` and the I-pipe print it and as people
//! paste it.
//!
//! Each event becomes a record of a made-up format. That has the kernel's own fields where an
//! analysis needs them, and always the original text.

mod body;
mod doubts;
mod functions;
mod graph;
mod heading;
mod ipipe;
mod layout;
mod lines;
mod mark;
mod max_latency;
mod open;
mod reader;
mod records;
mod values;
mod wrap;

use std::io::Read;

use super::Error;
use crate::stream::{Catalog, Consumer, Event, Flow};
use lines::{Line, Lines};
use reader::Reader;
pub use values::{pairs, scaled};
use wrap::Wrap;

/// The most bytes in a line.
const MAX_LINE_SIZE: usize = 1 << 20;
/// The most bytes in an event's text. A kernel's events have at most a page.
const MAX_EVENT_SIZE: usize = 16 << 10;
/// The most kinds of event.
const MAX_KINDS: usize = 16_384;
/// The most functions named in fields and stacks.
const MAX_FUNCTIONS: usize = 131_072;
/// The field that holds an event's own text, from after its name.
pub const TEXT_FIELD: &str = "common_text";
/// The field that holds its flags as they were printed, if they were.
pub const FLAGS_FIELD: &str = "common_flags_text";

/// Gives the events in a text to `consumer`, in the text's order.
pub fn read(input: &mut dyn Read, consumer: &mut dyn Consumer) -> Result<Catalog, Error> {
    let (mut lines, mut reader) = (Lines::new(input), Reader::new(consumer));
    let mut is_surveyed = false;
    while !reader.is_stopped() {
        if !is_surveyed && lines.peek(1)?.first().is_some_and(|line| line.heading.is_some()) {
            if wrap::is_double_spaced(lines.peek(wrap::SAMPLE_LINES)?) {
                lines.skip_blanks();
            }
            reader.wrap = best_wrap(lines.peek(wrap::SAMPLE_LINES)?);
            is_surveyed = true;
        }
        let Some(line) = lines.next()? else { break };
        reader.take(line)?;
    }
    reader.finish()
}

/// Of the ways in which `sample` may be wrapped, the one that leaves the fewest events unreadable.
fn best_wrap(sample: &[Line]) -> Wrap {
    struct Nobody;
    impl Consumer for Nobody {
        fn event(&mut self, _event: &Event<'_>, _catalog: &Catalog) -> Flow {
            Flow::Continue(())
        }
    }
    let faults = |&wrap: &Wrap| {
        let mut nobody = Nobody;
        let mut reader = Reader::new(&mut nobody);
        reader.wrap = wrap;
        // An error will come again, once the lines are read in earnest.
        let _ = sample.iter().cloned().try_for_each(|line| reader.take(line));
        reader.faults()
    };
    match &Wrap::candidates(sample)[..] {
        [only] => *only,
        several => several.iter().copied().min_by_key(faults).unwrap_or_default(),
    }
}
