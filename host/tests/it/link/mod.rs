//! `record` over every kind of link, good and bad.

mod cable;
mod console;
mod faults;
mod headway;
mod keeping;
pub mod rig;
pub mod ser2net;
mod server;
mod sources;
mod watch;
pub mod yocto;
