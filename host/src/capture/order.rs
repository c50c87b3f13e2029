//! Puts a channel's messages back in the order in which the agent sent them, each once.

use std::collections::{BTreeMap, VecDeque};

use dovetrace_shared::wire::{Ack, Class, Frame, MAX_UNACKNOWLEDGED};

/// The most bytes that wait for a message that is missing. Past that it is given up.
const MAX_HELD: usize = 16 << 20;

/// A message, or the place of some that never came.
pub enum Entry {
    /// The body of a [`Message`](dovetrace_shared::wire::Message).
    Message(Vec<u8>),
    /// The body of a [`Note`](super::Note).
    Note(Vec<u8>),
    /// Kept messages are missing here for good.
    Hole,
}

impl Entry {
    /// The memory that it takes in a queue.
    pub fn size(&self) -> usize {
        64 + match self {
            Self::Message(body) | Self::Note(body) => body.len(),
            Self::Hole => 0,
        }
    }
}

/// The messages of one channel that cannot be handed on yet.
#[derive(Default)]
pub struct Order {
    /// The number of the next kept message to hand on.
    next: u64,
    /// The highest number that a frame bore.
    highest: u64,
    kept: BTreeMap<u64, Entry>,
    /// Each with the number of the kept message that it precedes.
    loose: VecDeque<(u64, Entry)>,
    held: usize,
    heard: u64,
    frames: u64,
}

impl Order {
    /// Takes a frame of the channel, or a note.
    pub fn push(&mut self, frame: &Frame<'_>) {
        let header = frame.header;
        if header.class == Class::Note {
            return self.push_loose(self.highest, Entry::Note(frame.body.into()));
        }
        let is_new = header.sequence >= self.heard;
        self.heard = self.heard.max(header.sequence.saturating_add(1));
        self.frames += u64::from(is_new);
        self.highest = self.highest.max(header.number);
        let entry = Entry::Message(frame.body.into());
        if header.class == Class::Loose {
            self.push_loose(header.number, entry);
        } else if header.number >= self.next && !self.kept.contains_key(&header.number) {
            self.held += entry.size();
            self.kept.insert(header.number, entry);
        }
    }

    fn push_loose(&mut self, before: u64, entry: Entry) {
        self.held += entry.size();
        self.loose.push_back((before, entry));
    }

    /// The next entry, if it is there. When `is_over`, nothing is waited for.
    pub fn pop(&mut self, is_over: bool) -> Option<Entry> {
        let loose = self.loose.front().map(|&(before, _)| before);
        let entry = if loose.is_some_and(|before| before <= self.next) {
            self.loose.pop_front()?.1
        } else if let Some(entry) = self.kept.remove(&self.next) {
            self.next = self.next.saturating_add(1);
            entry
        } else {
            let first = loose.into_iter().chain(self.kept.keys().next().copied()).min()?;
            let is_forgotten = self.highest.saturating_sub(self.next) > MAX_UNACKNOWLEDGED;
            return (is_over || is_forgotten || self.held > MAX_HELD).then(|| {
                self.next = first;
                Entry::Hole
            });
        };
        self.held -= entry.size();
        Some(entry)
    }

    /// What to tell the agent.
    pub fn ack(&self) -> Ack {
        let ahead = self.kept.keys().map(|number| number - self.next);
        let beyond = ahead.take_while(|&by| by < MAX_UNACKNOWLEDGED).map(|by| 1u128 << by).sum();
        Ack {
            next: self.next,
            beyond,
            heard: self.heard,
            lost: self.heard - self.frames.min(self.heard),
        }
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::wire::{Message, Piece, Sender, Splitter};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MESSAGES: u64 = 600;

    /// Message `serial`: every third is loose. Each bears its serial number.
    fn message(serial: u64, filler: &[u8]) -> Message<'_> {
        match serial % 3 {
            0 => Message::Mark { complete_ns: serial },
            _ => Message::Symbol { address: serial, size: 0, name: filler, module: &[] },
        }
    }

    /// What arrives of all messages, over a link that flips one byte in `one_in` and loses
    /// acknowledgements.
    fn converse(rng: &mut fastrand::Rng, one_in: u32) -> Vec<u64> {
        let (mut sender, mut splitter) = (Box::<Sender>::default(), Box::<Splitter>::default());
        let (mut order, mut sent, mut arrived) = (Order::default(), 0, Vec::new());
        sender.open(1, true);
        while sent < MESSAGES || sender.acknowledged() < sender.kept() {
            for _ in 0..rng.u32(..40) {
                let filler = vec![7; rng.usize(..300)];
                sent += u64::from(sent < MESSAGES && sender.send(&message(sent, &filler)).is_ok());
            }
            // The heartbeat, by which the host learns that the last frame was lost.
            let _ = sender.send(&Message::Log(&[]));
            let mut bytes = sender.pending()[..rng.usize(..=sender.pending().len())].to_vec();
            sender.wrote(bytes.len());
            bytes
                .iter_mut()
                .for_each(|b| *b ^= if rng.u32(..one_in) == 0 { rng.u8(1..) } else { 0 });
            let mut bytes = &bytes[..];
            while let Some(piece) = splitter.next(&mut bytes) {
                if let Piece::Frame(frame) = piece {
                    order.push(&frame);
                }
                while let Some(entry) = order.pop(false) {
                    let Entry::Message(body) = entry else { panic!("a message was given up") };
                    if let Ok(Message::Mark { complete_ns: serial })
                    | Ok(Message::Symbol { address: serial, .. }) = postcard::from_bytes(&body)
                    {
                        arrived.push(serial);
                    }
                }
            }
            if rng.bool() {
                sender.acknowledge(&order.ack());
            }
        }
        arrived
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(2),
            cases: 24,
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn every_kept_message_arrives_once_and_all_in_order(seed: u64, one_in in 200..20_000u32) {
            let arrived = converse(&mut fastrand::Rng::with_seed(seed), one_in);
            prop_assert!(arrived.is_sorted_by(|a, b| a < b));
            let kept = arrived.iter().filter(|&serial| serial % 3 != 0);
            prop_assert_eq!(kept.count() as u64, MESSAGES / 3 * 2);
        }
    }
}
