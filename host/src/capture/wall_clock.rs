//! Follows the board's wall clock, which `date -s` or NTP can set during a recording.
//!
//! The trace's clock runs on steadily, so the latest offset between the two dates all of a boot.

use dovetrace_shared::wire::{Message, facts};

/// A greater change of the offset is not the agent's error in reading two clocks.
const STEP_NS: u64 = 1_000_000_000;

/// How recent the known offset is.
#[derive(Default)]
pub struct WallClock {
    /// When it was read, on the trace's clock. A fact does not say, but the next summary does.
    read_ns: Option<u64>,
    has_stepped: bool,
}

impl WallClock {
    /// Whether a message is the fact that gives the offset.
    pub fn is_fact(message: &Message<'_>) -> bool {
        matches!(message, Message::Fact { key: facts::WALL_CLOCK_OFFSET_NS, .. })
    }

    /// Keeps `offset_ns` the latest that the messages give. Tells of the first step.
    pub fn take(&mut self, message: &Message<'_>, offset_ns: &mut Option<i64>) -> bool {
        let (given_ns, is_later) = match *message {
            Message::Fact { value, .. } if Self::is_fact(message) => {
                self.read_ns = None;
                (String::from_utf8_lossy(value).trim().parse().ok(), true)
            }
            // Windows come worst first, and again to each host that joins.
            Message::Window(window) => {
                let is_later = self.read_ns.is_some_and(|read_ns| window.to_ns >= read_ns);
                self.read_ns = self.read_ns.map(|read_ns| read_ns.max(window.to_ns));
                (
                    window.wall_clock_ns.and_then(|ns| ns.checked_sub_unsigned(window.at_ns)),
                    is_later,
                )
            }
            Message::Summary { to_ns, .. } => {
                self.read_ns.get_or_insert(to_ns);
                return false;
            }
            _ => return false,
        };
        let is_step = given_ns.zip(*offset_ns).is_some_and(|(a, b)| a.abs_diff(b) > STEP_NS);
        if is_later || offset_ns.is_none() {
            *offset_ns = given_ns.or(*offset_ns);
        }
        is_step && !std::mem::replace(&mut self.has_stepped, true)
    }
}
