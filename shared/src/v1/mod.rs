//! Version 1 of the tracker's interface, which [`track`](crate::track) re-exports. It is frozen:
//! programs use it, and released agents and hosts have its types on the wire.

mod convert;
mod finding;
mod stats;
mod tracker;

pub use convert::ToV1;
pub use finding::*;
pub use stats::{Blame, MAX_BLAMES, Stats};
pub use tracker::{Run, Setup, Tracker};

pub use crate::cores::Binding;
use crate::cores::{cobalt, linux};

/// The events that are recorded by default on Cobalt, as `subsystem:event`.
pub const COBALT_EVENTS: &[&str] = cobalt::CORE.default_events;
/// The same on plain Linux and PREEMPT_RT.
pub const LINUX_EVENTS: &[&str] = linux::CORE.default_events;
