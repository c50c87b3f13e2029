//! The tracker: due instants, latencies and their causes, cycles, lock waits, mode switches and
//! stops. It runs in fixed memory, on the host for a stream and on the board in watch mode.
//!
//! The items that are documented here are version 1 of its interface, which stays as released.
//! dovetrace itself uses the hidden modules, which any release may change.

mod account;
mod beat;
#[doc(hidden)]
pub mod chains;
mod clock;
mod cpu;
mod cycles;
mod dates;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod findings;
mod histogram;
mod history;
mod irqs;
mod link;
mod memory;
mod mode_switches;
mod name;
mod namesakes;
mod offset;
mod pace;
#[doc(hidden)]
pub mod phases;
mod priority;
mod rules;
#[doc(hidden)]
pub mod signal;
mod spread;
mod standstill;
mod state;
#[doc(hidden)]
pub mod sums;
mod table;
mod tally;
mod thread;
mod timers;
mod trail;
mod usage;
mod usual;
mod wakeup;
mod who;

pub use histogram::{Histogram, Scale};
#[doc(hidden)]
pub use memory::blank;
pub use memory::{Capacity, Memory};
pub use name::Name;
pub use rules::{DEFAULT_THRESHOLD_NS, Limit, MAX_NAMED_LIMITS, Rules};
pub use spread::Spread;
pub use usage::{Activity, CpuUsage, IrqUsage, Span};

pub use crate::v1::*;

/// The number that stands for a timer interrupt that has none, or whose entry was not recorded.
pub const TICK: i32 = -1;

/// An instant or a length of time, in nanoseconds.
pub(crate) type Ns = i64;
/// Stamps and dates are cut off here, in the year 2043, so that a sum of three cannot overflow.
pub(crate) const LIMIT_NS: Ns = 1 << 61;
