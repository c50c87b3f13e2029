//! The one ordered stream that every input becomes, and that every analysis consumes.
//!
//! An input fills a [`Catalog`] and pushes events through a [`Feed`] to a [`Consumer`].

mod catalog;
mod elapsed;
mod event;
mod facts;
mod feed;
mod item;
mod lesson;
mod loss;
mod max_latency;
mod names;
mod symbols;
mod user_code;

pub use catalog::{Catalog, Mapping};
pub(crate) use elapsed::Elapsed;
pub use event::{Event, EventFormat, Formats, LAZY_DEPTH_FIELD, NamedField};
pub use facts::Facts;
pub use feed::{Consumer, Feed, Flow};
pub use item::*;
pub use loss::Loss;
#[doc(hidden)]
pub use max_latency::MaxLatency;
pub use names::{MAX_IRQS, MAX_TASKS, Names, SOFTIRQS};
pub use symbols::{Symbol, Symbols};
pub(crate) use user_code::StackCopy;

/// The most CPUs that a recording may have.
pub const MAX_CPUS: u32 = 1024;
