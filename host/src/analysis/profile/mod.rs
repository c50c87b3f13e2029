//! Where the time went: stacks, counted.

mod trim;

pub use trim::{interrupted, trim};
