//! Messages whose frames are whole and that cannot be decoded, as from a later release.

use crate::text::counted;

/// What is missing where a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    /// A fact, a name, a symbol or a part of a format.
    Metadata,
    /// A block of a stream's events, which the next sync point counts.
    Events,
    /// A part of a window.
    Window,
    /// A heartbeat, or a line of a log.
    Aside,
    /// Sums, a finding, a count of losses, or there is no telling.
    Figures,
}

impl Missing {
    /// By the message's first byte, which is its variant's place in
    /// [`Message`](dovetrace_shared::wire::Message).
    pub fn of(body: &[u8]) -> Self {
        match body.first() {
            Some(3..=10) => Self::Metadata,
            Some(11) => Self::Events,
            Some(21..=23) => Self::Window,
            Some(13 | 24) => Self::Aside,
            _ => Self::Figures,
        }
    }
}

/// How many there were.
#[derive(Default)]
pub struct Undecoded {
    all: u64,
    /// Those that could change a figure.
    pub weighty: u64,
    told: u64,
}

impl Undecoded {
    pub fn count(&mut self, missing: Missing) {
        self.all += 1;
        self.weighty += u64::from(missing == Missing::Figures);
    }

    /// A sentence on them, unless it was given as it stands.
    pub fn take_warning(&mut self) -> Option<String> {
        let effect = match self.weighty {
            0 => "names, windows or lines of a log may be missing",
            _ => "any figure may be too low",
        };
        (std::mem::replace(&mut self.told, self.all) < self.all).then(|| {
            let messages = counted(self.all, "message");
            format!("{messages} could not be decoded, as from a newer agent: {effect}")
        })
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::wire::{List, Message, Tally};

    use super::*;

    #[test]
    fn the_first_byte_tells_the_kind() {
        let kinds = [
            (Message::Refused(""), Missing::Figures),
            (Message::Fact { key: "", value: &[] }, Missing::Metadata),
            (
                Message::Mapping { process: 0, start: 0, end: 0, offset: 0, path: &[] },
                Missing::Metadata,
            ),
            (Message::Events { index: 0, sync: None, block: &[] }, Missing::Events),
            (Message::Gap { tally: Tally::default(), to_ns: 0 }, Missing::Figures),
            (Message::Mark { complete_ns: 0 }, Missing::Aside),
            (Message::ThreadSums(Default::default()), Missing::Figures),
            (Message::WindowEvents(&[]), Missing::Window),
            (Message::WindowEnd, Missing::Window),
            (Message::Log(&[]), Missing::Aside),
            (Message::End { tallies: List::default(), error: None }, Missing::Figures),
        ];
        for (message, missing) in kinds {
            assert_eq!(Missing::of(&postcard::to_stdvec(&message).unwrap()), missing);
        }
    }
}
