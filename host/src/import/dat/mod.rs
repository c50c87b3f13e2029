//! trace-cmd's trace.dat, versions 6 and 7.

mod clock;
mod compression;
mod contents;
mod cursor;
mod input;
mod loss;
mod options;
mod pages;
mod salvage;
mod tracefs;
mod v6;
mod v7;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{Read, Seek};

use super::{Error, within};
use crate::stream::{Catalog, Consumer, Feed, Item};
use contents::Contents;
use cursor::Cursor;
use input::Input;
use pages::Pages;
pub use tracefs::unpack;

/// What every trace.dat starts with.
pub const MAGIC: &[u8; 10] = b"\x17\x08\x44tracing";
/// The most bytes in one section, such as the symbols, once it is decompressed.
const MAX_SECTION_SIZE: usize = 64 << 20;
/// The most bytes in all event formats together, and in all options together.
const MAX_DESCRIPTION_SIZE: usize = 16 << 20;
/// The most event formats.
const MAX_FORMATS: usize = 32_768;
/// The most rings: one for each CPU that has data, in each instance.
const MAX_RINGS: usize = 4096;
/// The most bytes of decompressed pages held at once. Each ring gets an equal share.
const MAX_PAGE_MEMORY: usize = 256 << 20;

/// A file, or bytes in a [`std::io::Cursor`].
pub trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

/// Gives the events of all CPUs and instances to `consumer`, in the order of their stamps.
pub fn read(source: &mut dyn Source, consumer: &mut dyn Consumer) -> Result<Catalog, Error> {
    let (mut contents, mut input) = Contents::read(source)?;
    if let Some(extent) = contents.text {
        let pages = Pages::new(extent, contents.layout(None)?, MAX_SECTION_SIZE);
        return super::text::read(&mut pages.joined(&mut input), consumer);
    }
    let mut feed = Feed::default();
    contents.describe(&mut feed.catalog)?;
    let mut cursors = Vec::new();
    for (pages, stats) in contents.rings()? {
        cursors.push(Cursor::new(pages, stats, &contents.options.clock, &mut input)?);
    }
    merge(&mut cursors, &mut input, &mut feed, consumer)?;
    cursor::settle(&cursors, &mut feed.catalog);
    Ok(feed.finish())
}

fn merge(
    cursors: &mut [Cursor<'_>],
    input: &mut Input<'_>,
    feed: &mut Feed,
    consumer: &mut dyn Consumer,
) -> Result<(), Error> {
    let tell_gaps = |cursor: &mut Cursor<'_>, feed: &mut Feed, to: &mut dyn Consumer| {
        cursor.gaps.drain(..).try_for_each(|gap| feed.item(Item::Gap(&gap), to))
    };
    let mut queue = BinaryHeap::new();
    for (index, cursor) in cursors.iter_mut().enumerate() {
        queue.extend(cursor.advance(input)?.map(|at_ns| Reverse((at_ns, index))));
        if tell_gaps(cursor, feed, consumer).is_break() {
            return Ok(());
        }
    }
    // The earliest is kept out of the queue, as it is often the next one too.
    let mut earliest = queue.pop();
    while let Some(Reverse((at_ns, index))) = earliest {
        let cursor = &mut cursors[index];
        let (cpu, until_ns) = (cursor.cpu(), queue.peek().map_or(u64::MAX, |rival| rival.0.0));
        let run =
            cursor.run((at_ns, until_ns), |at_ns, record| feed.event(cpu, at_ns, record, consumer));
        if run.is_break() {
            break;
        }
        earliest = match cursor.advance(input)?.map(|next_ns| Reverse((next_ns, index))) {
            Some(own) => match queue.peek_mut() {
                Some(mut rival) if *rival > own => Some(std::mem::replace(&mut *rival, own)),
                _ => Some(own),
            },
            None => queue.pop(),
        };
        if !cursor.gaps.is_empty() && tell_gaps(cursor, feed, consumer).is_break() {
            break;
        }
    }
    Ok(())
}
