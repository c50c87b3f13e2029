//! What the host writes into a capture beside the agent's frames.

use serde::{Deserialize, Serialize};

/// A message in a frame of the class `Note`. A variant may be appended: readers count what they do
/// not know, and go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note<'a> {
    /// A line that the board wrote on the link's terminal.
    Console {
        /// The stream's time then, carried on by the host's clock if the agent was silent.
        at_ns: u64,
        /// The line.
        text: &'a str,
    },
    /// A line of the agent's log, decoded.
    Log {
        /// The stream's time then.
        at_ns: u64,
        /// The line.
        text: &'a str,
    },
    /// Something about the link that whoever reads the capture should know.
    Warning(&'a str),
    /// The host closed the file in good order.
    Closed,
    /// The host stopped waiting for the agent, which may have held more.
    Unfinished,
}
