//! The wake-up tracker: due instants, latencies and their causes, cycles, lock waits and mode
//! switches. It runs in fixed memory, on the host for a stream and on the board in watch mode.

mod account;
mod clock;
mod cpu;
mod cycles;
mod event_sets;
mod finding;
mod history;
mod inference;
mod interrupts;
mod locks;
mod mode_switches;
mod reading;
mod scheduling;
mod signal;
mod stats;
mod step;
mod threads;
mod timers;
mod tracker;
mod vocabulary;
mod wakeups;

mod convert;
use crate::track::{Activity, CpuUsage, IrqUsage, Name, Rules, Span, Spread, TICK};
pub use convert::ToV1;
pub use event_sets::{COBALT_EVENTS, LINUX_EVENTS};
pub use finding::*;
pub use stats::{Blame, MAX_BLAMES, Stats};
pub use tracker::{Run, Setup, Tracker};
pub use vocabulary::Binding;

/// An instant or a length of time, in nanoseconds.
type Ns = i64;
/// Stamps and dates are cut off here, in the year 2043, so that a sum of three cannot overflow.
const LIMIT_NS: Ns = 1 << 61;
