//! Sending on the open channel. Whenever that has to wait, the recording goes on meanwhile.

use core::fmt::{Arguments, Write};

use dovetrace_shared::wire::tagged::{self, Dialect};
use dovetrace_shared::wire::{List, MAX_UNACKNOWLEDGED, Message, Pace, Tally, TooLong};

use super::{Closed, Link};
use crate::log;

/// Called while the link blocks. It does a little of the recording's work, and returns the
/// milliseconds until there is more.
pub type Meanwhile<'a> = &'a dyn Fn() -> u64;

/// The most bytes on their way at once. More would keep the worst window waiting on a thin link.
const MAX_ON_THE_WAY: usize = 8 << 10;
/// How many messages can be [put](Channel::put) after one wait.
const BURST: u64 = 32;

/// The open channel.
pub struct Channel<'a> {
    /// The link that it runs on.
    pub link: &'a mut Link,
    /// What to do while the link is behind.
    pub meanwhile: Meanwhile<'a>,
}

impl Channel<'_> {
    /// Longer data is sent in parts of this many bytes, as a long frame seldom survives a noisy
    /// link.
    pub const PART: usize = 480;

    /// Moves bytes both ways, waiting up to `timeout_ms` for the link.
    pub fn pump(&mut self, timeout_ms: u64) -> Result<(), Closed> {
        if self.link.closed.is_none() {
            self.link.pump(timeout_ms);
        }
        match self.link.closed {
            // This is left set, so that `wait_for_order` sees it too.
            Some(Closed::AgentEnds) => Err(Closed::AgentEnds),
            _ => self.link.closed.take().map_or(Ok(()), Err),
        }
    }

    /// Whether a burst of messages would be taken now.
    pub fn has_room(&self) -> bool {
        let sender = &self.link.sender;
        sender.pending().len().max(sender.bytes_unacknowledged()) < MAX_ON_THE_WAY
            && sender.kept() - sender.acknowledged() + BURST < MAX_UNACKNOWLEDGED
    }

    fn is_settled(&self) -> bool {
        self.link.sender.pending().is_empty() && self.link.sender.bytes_unacknowledged() == 0
    }

    fn wait_until(&mut self, is_met: fn(&Self) -> bool) -> Result<(), Closed> {
        if !is_met(self) {
            self.pump(0)?;
        }
        while !is_met(self) {
            self.pump((self.meanwhile)())?;
        }
        Ok(())
    }

    /// Waits until a burst of messages, of 16 KiB in all, can be [put](Self::put).
    pub fn make_room(&mut self) -> Result<(), Closed> {
        self.wait_until(Self::has_room)
    }

    /// Waits until the host or the file has all that was sent.
    pub fn settle(&mut self) -> Result<(), Closed> {
        self.wait_until(Self::is_settled)
    }

    /// Queues a message that there is [room](Self::make_room) for.
    pub fn put(&mut self, message: &Message<'_>) {
        if self.link.sender.send(message).is_err() {
            defmt::error!("a message did not fit the link's queue");
        }
    }

    /// The same for a tagged message, in the channel's dialect.
    pub fn put_tagged(&mut self, message: &tagged::Message) {
        self.put_written(|dialect, out| dialect.write(message, out));
    }

    /// The same for a kept message that is encoded already. An empty one is left out.
    pub fn put_encoded(&mut self, body: &[u8]) {
        if !body.is_empty() && self.link.sender.send_encoded(body).is_err() {
            defmt::error!("a stored message did not fit the link's queue");
        }
    }

    /// Sends the warning for readers of version 1, if the dialect needs it.
    pub fn preface(&mut self) -> Result<(), Closed> {
        self.make_room().map(|()| self.put_written(Dialect::write_preface))
    }

    fn put_written(&mut self, write: impl Fn(Dialect, &mut [u8]) -> Result<usize, TooLong>) {
        let dialect = self.link.dialect;
        if self.link.sender.send_written(&|out| write(dialect, out)).is_err() {
            defmt::error!("a tagged message did not fit the link's queue");
        }
    }

    /// Sends a message.
    pub fn send(&mut self, message: &Message<'_>) -> Result<(), Closed> {
        self.make_room()?;
        self.put(message);
        Ok(())
    }

    /// Sends a fact, cut at 4 KiB.
    pub fn fact(&mut self, key: &str, value: Arguments<'_>) -> Result<(), Closed> {
        let mut text = heapless::String::<4096>::new();
        let _ = text.as_mut_view().write_fmt(value);
        self.send(&Message::Fact { key, value: text.as_bytes() })
    }

    /// Tells the user something.
    pub fn warn(&mut self, words: &str) -> Result<(), Closed> {
        self.send(&Message::Warning(words))
    }

    /// Sends a block of the stream.
    pub fn events(&mut self, block: &[u8], sync: Option<List<'_, Tally>>) -> Result<(), Closed> {
        self.make_room()?;
        if self.link.sender.send_events(block, sync).is_err() {
            defmt::error!("a block of events did not fit the link's queue");
        }
        Ok(())
    }

    /// Sends what the agent has logged.
    pub fn log(&mut self) -> Result<(), Closed> {
        let frames = log::take();
        if frames.is_empty() { Ok(()) } else { self.send(&Message::Log(&frames)) }
    }

    /// What suits the link's quality.
    pub fn pace(&self) -> Pace {
        *self.link.sender.pace()
    }

    /// How many messages that need an acknowledgement were sent, and how many have got one.
    pub fn progress(&self) -> (u64, u64) {
        (self.link.sender.kept(), self.link.sender.acknowledged())
    }

    /// Flushes a file to the disk. A replacement file is instead renamed into place, once it
    /// `is_whole`.
    pub fn sync(&mut self, is_whole: bool) -> Result<(), Closed> {
        if self.link.output.is_some() {
            self.settle()?;
        }
        match &mut self.link.output {
            Some(output) if output.is_replacing() && is_whole => output.end_replacement()?,
            Some(output) if !output.is_replacing() => output.sync(),
            _ => {}
        }
        Ok(())
    }

    /// Sends the last message, waits until it has arrived, and closes the channel.
    pub fn end(&mut self, tallies: List<'_, Tally>) -> Result<(), Closed> {
        self.log()?;
        self.send(&Message::Mark { complete_ns: self.link.complete_ns })?;
        self.send(&Message::End { tallies, error: None })?;
        self.settle()?;
        self.sync(true)?;
        self.link.close();
        Ok(())
    }
}
