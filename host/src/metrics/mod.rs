//! Watching boards as OpenMetrics: a thread follows each board, and a server gives what they count.

mod board;
mod captures;
mod counters;
mod exposition;
mod meter;
mod server;

pub use board::Board;
pub use captures::Captures;
pub use server::serve;
