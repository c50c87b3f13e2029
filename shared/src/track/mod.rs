//! The wake-up tracker: due instants, latencies and their causes, cycles, lock waits and mode
//! switches. It runs in fixed memory, on the host for a stream and on the board in watch mode.

mod account;
mod clock;
mod cpu;
mod cycles;
mod event_sets;
mod finding;
mod histogram;
mod history;
mod inference;
mod interrupts;
mod locks;
mod mode_switches;
mod name;
mod reading;
mod rules;
mod scheduling;
mod signal;
mod stats;
mod step;
mod threads;
mod timers;
mod tracker;
mod usage;
mod vocabulary;
mod wakeups;

pub use event_sets::{COBALT_EVENTS, LINUX_EVENTS};
pub use finding::*;
pub use histogram::{Histogram, Scale};
pub use name::Name;
pub use rules::{DEFAULT_THRESHOLD_NS, Limit, MAX_NAMED_LIMITS, Rules};
pub use stats::{Blame, MAX_BLAMES, Spread, Stats};
pub use tracker::{Capacity, Memory, Run, Setup, Tracker};
pub use usage::{CpuUsage, IrqUsage};
pub use vocabulary::Binding;

/// The number that stands for a timer interrupt that has none, or whose entry was not recorded.
pub const TICK: i32 = -1;

/// An instant or a length of time, in nanoseconds.
type Ns = i64;
/// Stamps and dates are cut off here, in the year 2043, so that a sum of three cannot overflow.
const LIMIT_NS: Ns = 1 << 61;
