//! The one ordered stream that every input becomes, and that every analysis consumes.
//!
//! An input fills a [`Catalog`] and pushes events through a [`Feed`] to a [`Consumer`].

mod catalog;
mod event;
mod facts;
mod feed;
mod item;
mod lesson;
mod names;
mod symbols;

pub use catalog::{Catalog, MAX_STRINGS};
pub use event::{Event, EventFormat, Formats, NamedField};
pub use facts::*;
pub use feed::{Consumer, Feed, Flow};
pub use item::*;
pub use names::{MAX_IRQS, MAX_TASKS, Names};
pub use symbols::{MAX_SYMBOLS, Symbol, Symbols};

/// The most CPUs that a recording may have.
pub const MAX_CPUS: u32 = 1024;
