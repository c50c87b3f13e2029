//! Opens a FILE of any kind as an event stream.

pub mod dat;
mod kind;
mod packed;
#[doc(hidden)]
pub mod results;
pub mod text;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use crate::stream::{Catalog, Consumer};
use kind::Kind;
use packed::Unpacked;

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is a capture that cannot be read.
    #[error(transparent)]
    Capture(#[from] crate::capture::Error),
    /// It has no bytes at all.
    #[error("the file is empty")]
    Empty,
    /// It is a file of another kind, which this describes.
    #[error("this is {0}")]
    OtherKind(&'static str),
    /// It is text in which no line is an event; this shows the first.
    #[error("this is not a capture or a trace.dat, and none of its lines is a trace event; {0}")]
    NoEvents(String),
    /// It is what a benchmark printed, which this holds.
    #[doc(hidden)]
    #[error("this is the output of {}, which has no events: `compare` and `nightly --import` take it", .0.tool)]
    Results(Box<results::Results>),
    /// It is a benchmark's output that can be read in more than one way, or in none.
    #[error("this is a benchmark's output, but {0}")]
    UnclearResults(String),
    /// It ends before the part that tells how to read its events.
    #[error("the file is cut short before its first event")]
    CutShort,
    /// It contradicts its own format.
    #[error("the file is damaged: {0}")]
    Damaged(&'static str),
    /// It uses a version or a feature that this release does not know.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// It is past a stated limit.
    #[error("too many {what}: the limit is {limit}")]
    Limit {
        /// What there is too much of.
        what: &'static str,
        /// How much there may be.
        limit: u64,
    },
}

/// Gives `amount` back, unless it is over `limit`.
fn within(amount: u64, limit: usize, what: &'static str) -> Result<usize, Error> {
    let amount = usize::try_from(amount).ok().filter(|&amount| amount <= limit);
    amount.ok_or(Error::Limit { what, limit: limit as u64 })
}

/// Gives all of a capture, a trace.dat or trace text to `consumer`, plain or compressed with gzip,
/// xz or zstd. `-` is standard input.
pub fn read(path: &Path, consumer: &mut dyn Consumer) -> Result<Catalog, Error> {
    if path == Path::new("-") {
        return read_stream(&mut io::stdin().lock(), consumer);
    }
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        let kind = Kind::of(&head(&mut file)?)?;
        file.rewind()?;
        if kind == Kind::TraceDat {
            return dat::read(&mut file, consumer);
        }
    }
    read_stream(&mut file, consumer)
}

/// The same for an input that can be read only once, such as a pipe.
pub fn read_stream(input: &mut dyn Read, consumer: &mut dyn Consumer) -> Result<Catalog, Error> {
    let head = head(input)?;
    let Kind::Packed(packing) = Kind::of(&head)? else { return read_plain(&head, input, consumer) };
    let mut input = Unpacked::new(packing, head.as_slice().chain(input))?;
    match read_plain(&self::head(&mut input)?, &mut input, consumer) {
        Ok(mut catalog) if input.is_cut => {
            let name = packing.name();
            catalog
                .warnings
                .push(format!("the {name} file is cut short; all that is whole was read"));
            Ok(catalog)
        }
        Err(Error::Empty) if input.is_cut => Err(Error::CutShort),
        result => result,
    }
}

/// Reads an input whose `head` has been taken.
fn read_plain(
    head: &[u8],
    rest: &mut dyn Read,
    consumer: &mut dyn Consumer,
) -> Result<Catalog, Error> {
    let mut input = head.chain(rest);
    match Kind::of(head)? {
        Kind::Packed(_) => Err(Error::OtherKind("compressed twice: unpack it once")),
        Kind::Capture => Ok(crate::capture::read(&mut input, consumer)?),
        Kind::TraceDat => {
            // Its CPUs lie one after the other, and are read side by side.
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut input, &mut copy)?;
            dat::read(&mut copy, consumer)
        }
        Kind::Text => text::read(&mut input, consumer),
    }
}

fn head(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(kind::HEAD_SIZE).read_to_end(&mut head)?;
    Ok(head)
}
