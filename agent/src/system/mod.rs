//! The edge with the operating system, by calls that allocate nothing.

pub mod clock;
pub mod cpus;
pub mod file;
pub mod signals;
pub mod text;
