//! The wake-up tracker: due instants, latencies and their causes, cycles, lock waits and mode
//! switches. It runs in fixed memory, on the host for a stream and on the board in watch mode.

mod event_sets;
mod finding;
mod histogram;
mod name;
mod rules;
mod stats;
mod tracker;
mod usage;
mod vocabulary;

pub use event_sets::{COBALT_EVENTS, LINUX_EVENTS};
pub use finding::*;
pub use histogram::{Histogram, Scale};
pub use name::Name;
pub use rules::{DEFAULT_THRESHOLD_NS, Limit, MAX_NAMED_LIMITS, Rules};
pub use stats::{Blame, MAX_BLAMES, Spread, Stats};
pub use tracker::{Capacity, Memory, Setup, Tracker};
pub use usage::{CpuUsage, IrqUsage};
pub use vocabulary::Binding;
