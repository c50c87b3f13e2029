//! The event codec: one stream of records from all CPUs, packed into blocks that fit a frame.
//!
//! Both ends learn from the events that pass, and forget it all at a *sync point*. A block can be
//! decoded given only the blocks since the last sync point: the decoder needs no formats.
//!
//! docs/maintainers/codec.md specifies the format. Stored captures depend on every detail of it,
//! down to the sizes of the tables; only `matcher` and `layout` are the encoder's own business.

mod block;
mod decoder;
mod encoder;
mod layout;
mod loose;
mod matcher;
mod model;
mod number;
mod range;
mod template;
#[cfg(test)]
mod tests;
mod words;

pub use block::{Block, MAX_BLOCK_SIZE, MIN_BLOCK_SIZE};
pub use decoder::{DecodeError, Decoded, Decoder};
pub use encoder::{EncodeError, Encoder};
pub use layout::Layout;

/// The longest record, in bytes.
pub const MAX_RECORD_SIZE: usize = 64 << 10;
/// CPUs are numbered below this.
pub const MAX_CPUS: u32 = 1024;

/// Room for a block's worth of events, and then the longest record at its worst.
const BATCH_ROOM: usize = MAX_BLOCK_SIZE + MAX_RECORD_SIZE / 2 * 3;
