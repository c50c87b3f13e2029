//! `record` over every kind of link, good and bad.

mod cable;
mod console;
mod faults;
mod headway;
mod keeping;
pub mod rig;
mod sources;
mod watch;
