//! The agent's end of a channel: numbers and frames messages, and repeats those that were lost.

use super::frame::{frame_size, seal};
use super::{Ack, Class, Header, List, MAX_FRAME, MAX_MESSAGE, Message, Pace, Tally, TooLong};

/// How many kept messages can be on their way at once.
pub const MAX_UNACKNOWLEDGED: u64 = u128::BITS as u64;
/// Bytes for those messages.
const STORE_SIZE: usize = 4 * MAX_MESSAGE;
/// Bytes for frames that the link has not taken yet.
const QUEUE_SIZE: usize = 3 * MAX_FRAME;

type Write<'a> = dyn Fn(&mut [u8]) -> Result<usize, TooLong> + 'a;

/// Why a message was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    /// There is no room until more is written or acknowledged.
    #[error("the link is behind")]
    Full,
    /// It is longer than [`MAX_MESSAGE`].
    #[error("a message is too long for a frame")]
    TooLong,
}

/// How far a channel has come.
#[derive(Clone, Copy)]
struct Position {
    channel: u16,
    frames: u64,
    kept: u64,
    blocks: u64,
}

/// A kept message that is not acknowledged.
#[derive(Clone, Copy)]
struct Slot {
    start: usize,
    length: usize,
    /// Of the frame that last carried it.
    sequence: u64,
    lost: bool,
}

/// Turns messages into bytes for the link, in about 130 KiB.
pub struct Sender {
    at: Position,
    has_peer: bool,
    acknowledged: u64,
    pace: Pace,
    slots: [Slot; MAX_UNACKNOWLEDGED as usize],
    /// The slots' messages, oldest first, and after them room to write the next.
    store: [u8; STORE_SIZE + MAX_MESSAGE],
    stored: usize,
    queue: [u8; QUEUE_SIZE],
    written: usize,
    queued: usize,
}

impl Default for Sender {
    fn default() -> Self {
        Self::new()
    }
}

impl Sender {
    /// A sender with no channel open. It is all zeroes.
    pub const fn new() -> Self {
        Self {
            at: Position { channel: 0, frames: 0, kept: 0, blocks: 0 },
            has_peer: false,
            acknowledged: 0,
            pace: Pace::NEW,
            slots: [Slot { start: 0, length: 0, sequence: 0, lost: false };
                MAX_UNACKNOWLEDGED as usize],
            store: [0; STORE_SIZE + MAX_MESSAGE],
            stored: 0,
            queue: [0; QUEUE_SIZE],
            written: 0,
            queued: 0,
        }
    }

    /// Forgets everything, bytes not yet written too, and opens `channel`; 0 opens none. With no
    /// peer to acknowledge them, kept messages are sent once.
    pub fn open(&mut self, channel: u16, has_peer: bool) {
        self.at = Position { channel, frames: 0, kept: 0, blocks: 0 };
        (self.has_peer, self.acknowledged, self.pace) = (has_peer, 0, Pace::NEW);
        (self.stored, self.written, self.queued) = (0, 0, 0);
    }

    /// The open channel, or 0.
    pub fn channel(&self) -> u16 {
        self.at.channel
    }

    /// Queues a message. `Hello` and `Refused` go on channel 0, whichever is open.
    #[inline]
    pub fn send(&mut self, message: &Message<'_>) -> Result<(), SendError> {
        self.compact_store();
        let start = self.stored;
        let written = message.write(&mut self.store[start..][..MAX_MESSAGE]);
        let length = written.map_err(|_| SendError::TooLong)?;
        if matches!(message, Message::Hello { .. } | Message::Refused(_)) {
            return self.enqueue(Header::plain(Class::Loose, 0), start, length);
        }
        self.number(length, message.is_kept())
    }

    /// Queues a frame's body on channel 0, whichever is open.
    #[doc(hidden)]
    pub fn send_outside(&mut self, body: &[u8]) -> Result<(), SendError> {
        self.stage(body)?;
        self.enqueue(Header::plain(Class::Loose, 0), self.stored, body.len())
    }

    /// Queues a kept message that is in postcard already.
    pub fn send_encoded(&mut self, message: &[u8]) -> Result<(), SendError> {
        self.stage(message)?;
        self.number(message.len(), true)
    }

    /// Queues the kept message that `write` puts at the start of a slice, unless its length is 0.
    #[doc(hidden)]
    pub fn send_written(&mut self, write: &Write<'_>) -> Result<(), SendError> {
        self.compact_store();
        match write(&mut self.store[self.stored..][..MAX_MESSAGE]) {
            Ok(0) => Ok(()),
            Ok(length) => self.number(length, true),
            Err(TooLong) => Err(SendError::TooLong),
        }
    }

    /// Puts a message after the stored ones.
    fn stage(&mut self, message: &[u8]) -> Result<(), SendError> {
        self.compact_store();
        let room = self.store[self.stored..][..MAX_MESSAGE].get_mut(..message.len());
        room.ok_or(SendError::TooLong)?.copy_from_slice(message);
        Ok(())
    }

    /// Makes the `length` bytes after the stored ones the channel's next message.
    fn number(&mut self, length: usize, is_kept: bool) -> Result<(), SendError> {
        let (start, number) = (self.stored, self.at.kept);
        if is_kept && (start + length > STORE_SIZE || self.unacknowledged() == MAX_UNACKNOWLEDGED) {
            return Err(SendError::Full);
        }
        let class = if is_kept { Class::Kept } else { Class::Loose };
        let sequence = self.transmit(class, number, start, length)?;
        if is_kept && number == 0 {
            // Nothing can be read without the first, and a file cannot ask for it again.
            let _ = self.transmit(class, number, start, length);
        }
        self.at.kept += u64::from(is_kept);
        if is_kept && self.has_peer {
            *self.slot(number) = Slot { start, length, sequence, lost: false };
            self.stored += length;
        } else if is_kept {
            self.acknowledged = self.at.kept;
        }
        Ok(())
    }

    /// Queues the stream's next block. One at a sync point comes with the counts up to that point.
    #[inline]
    pub fn send_events(
        &mut self,
        block: &[u8],
        sync: Option<List<'_, Tally>>,
    ) -> Result<(), SendError> {
        self.send(&Message::Events { index: self.at.blocks, sync, block })?;
        self.at.blocks += 1;
        self.pace.sent(block.len(), sync.is_some());
        Ok(())
    }

    /// The bytes to write to the link.
    pub fn pending(&self) -> &[u8] {
        &self.queue[self.written..self.queued]
    }

    /// The link took the first `count` of the [`pending`](Self::pending) bytes.
    pub fn wrote(&mut self, count: usize) {
        self.written = (self.written + count).min(self.queued);
        self.repeat_lost();
    }

    /// Takes the host's word on the open channel, and queues again what it did not get.
    pub fn acknowledge(&mut self, ack: &Ack) {
        if !(self.acknowledged..=self.at.kept).contains(&ack.next) {
            return;
        }
        self.acknowledged = ack.next;
        self.pace.heard(ack.lost);
        for number in ack.next..self.at.kept {
            let slot = self.slot(number);
            slot.lost = slot.sequence < ack.heard && (ack.beyond >> (number - ack.next)) & 1 == 0;
        }
        self.repeat_lost();
    }

    /// How many kept messages were queued. Once [`acknowledged`](Self::acknowledged) is as high,
    /// the host has them all.
    pub fn kept(&self) -> u64 {
        self.at.kept
    }

    /// How many kept messages the host has, from the first on.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    /// The bytes of kept messages that the host does not have: what a new one would wait behind.
    pub fn bytes_unacknowledged(&self) -> usize {
        match self.unacknowledged() {
            0 => 0,
            _ => self.stored - self.slots[(self.acknowledged % MAX_UNACKNOWLEDGED) as usize].start,
        }
    }

    /// What suits the link's quality.
    pub fn pace(&self) -> &Pace {
        &self.pace
    }

    fn unacknowledged(&self) -> u64 {
        self.at.kept - self.acknowledged
    }

    fn slot(&mut self, number: u64) -> &mut Slot {
        &mut self.slots[(number % MAX_UNACKNOWLEDGED) as usize]
    }

    fn compact_store(&mut self) {
        let unused = self.stored - self.bytes_unacknowledged();
        if unused > 0 {
            self.store.copy_within(unused..self.stored, 0);
            self.stored -= unused;
            (self.acknowledged..self.at.kept).for_each(|number| self.slot(number).start -= unused);
        }
    }

    fn repeat_lost(&mut self) {
        for number in self.acknowledged..self.at.kept {
            let slot = *self.slot(number);
            if slot.lost {
                match self.transmit(Class::Kept, number, slot.start, slot.length) {
                    Ok(sequence) => *self.slot(number) = Slot { sequence, lost: false, ..slot },
                    Err(_) => return,
                }
            }
        }
    }

    /// Queues a message in the store as the channel's next frame, and gives its sequence number.
    fn transmit(
        &mut self,
        class: Class,
        number: u64,
        start: usize,
        length: usize,
    ) -> Result<u64, SendError> {
        let Position { channel, frames: sequence, .. } = self.at;
        self.enqueue(Header { class, channel, sequence, number }, start, length)?;
        self.at.frames += 1;
        Ok(sequence)
    }

    fn enqueue(&mut self, header: Header, start: usize, length: usize) -> Result<(), SendError> {
        if self.written == self.queued || self.queued + frame_size(length) > QUEUE_SIZE {
            self.queue.copy_within(self.written..self.queued, 0);
            self.queued -= core::mem::take(&mut self.written);
        }
        let sealed = seal(header, &self.store[start..][..length], &mut self.queue[self.queued..]);
        self.queued += sealed.map_err(|_| SendError::Full)?;
        Ok(())
    }
}
