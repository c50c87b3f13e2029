//! Whether the link carries a stream, and keeps strangers out.

use dovetrace_shared::wire::facts;

use super::board::Board;
use super::{Verdict, ok, unknown, warning};
use crate::link::{Progress, Source};
use crate::text::{counted, grouped};

/// What an event takes on the wire at the most, on a real machine.
const BYTES_PER_EVENT: u64 = 4;
/// The default set's events in a second, from a 1 kHz loop and a lightly loaded Linux.
const MODEST_STREAM: u64 = 15_000;

pub fn key(board: &Board<'_>) -> Option<Verdict> {
    let remedy = "give the agent a long random key, in a file that only root can read and write";
    board.fact(facts::KEY_WARNING).map(|weaknesses| warning(weaknesses, remedy))
}

pub fn speed(source: &Source, progress: &Progress) -> Verdict {
    if progress.damaged_frames > 0 {
        let damaged = counted(progress.damaged_frames, "frame");
        return warning(
            format!("{damaged} arrived damaged in {} bytes", grouped(progress.bytes)),
            "check the cable and its ground, lower the baud rate, or use --watch, which loses nothing",
        );
    }
    let Some(capacity) = source.capacity() else {
        return match source {
            Source::Tcp(_) | Source::Ssh(_) => {
                ok("a network connection; `record` says if it is too slow")
            }
            _ => {
                unknown("it depends on what lies behind this link; `record` says if it is too slow")
            }
        };
    };
    let events = capacity / BYTES_PER_EVENT;
    let finding =
        format!("{} bytes a second, or about {} events", grouped(capacity), grouped(events));
    match events {
        MODEST_STREAM.. => ok(finding),
        _ => warning(
            format!("{finding}: too few to stream a 1 kHz loop"),
            "record with --watch, which needs under 2 kB/s; or use 921600 baud, TCP or ssh",
        ),
    }
}
