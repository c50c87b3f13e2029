//! What the agent and the host say to each other, and how it is framed.
//!
//! An idle agent says [`Message::Hello`]. The host answers with [`Request::Start`], which opens a
//! *channel*: the agent sends [`Message::Begin`], then metadata and events or summaries, and at
//! last [`Message::End`]. A channel holds all that is needed to read it.
//!
//! Most messages are *kept*: numbered, and sent again until the host has them. Event blocks are
//! *loose*: what is lost of them is counted. Each loose message tells how many kept ones came
//! before it, so the host can restore the order in which the agent sent them all.

mod bytes;
pub mod facts;
mod frame;
mod key;
mod list;
mod message;
mod pace;
mod request;
mod sender;
mod splitter;
#[doc(hidden)]
pub mod tagged;

pub use frame::{Class, Frame, Header, MAX_FRAME, MAX_MESSAGE, TooLong, VERSION, encode};
pub use key::{Challenge, Key, Proof};
pub use list::List;
pub use message::*;
pub use pace::Pace;
pub use request::*;
pub use sender::{MAX_UNACKNOWLEDGED, SendError, Sender};
pub use splitter::{Piece, Splitter};

/// What a capture file starts with. The digit is the version of the file's layout.
pub const MAGIC: &[u8] = b"\x89dovetrace capture 1\n\0";

/// The longest that an agent stays quiet, with or without a channel.
pub const HEARTBEAT_MS: u64 = 500;

/// After this many heartbeats with no request the host has left. The agent counts heartbeats and
/// not time, as the host does not speak to an agent that is starved.
pub const HOST_SILENCE_HEARTBEATS: u32 = 20;
