//! The tracker: due instants, latencies and their causes, cycles, lock waits, mode switches and
//! stops. It runs in fixed memory, on the host for a stream and on the board in watch mode.
//!
//! The items that are documented here are version 1 of its interface, which stays as released.
//! dovetrace itself uses the hidden modules, which any release may change.

#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod findings;
mod histogram;
mod memory;
mod name;
mod rules;
mod spread;
#[doc(hidden)]
pub mod sums;
mod usage;

pub use histogram::{Histogram, Scale};
pub use memory::{Capacity, Memory};
pub use name::Name;
pub use rules::{DEFAULT_THRESHOLD_NS, Limit, MAX_NAMED_LIMITS, Rules};
pub use spread::Spread;
pub use usage::{Activity, CpuUsage, IrqUsage, Span};

pub use crate::v1::*;

/// The number that stands for a timer interrupt that has none, or whose entry was not recorded.
pub const TICK: i32 = -1;
