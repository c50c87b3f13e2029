//! What feeds the rings.

use core::ops::Range;

use super::records::{Encoding, Sieve};
use crate::fault::{Fault, Result};

/// Events lost at one place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loss {
    /// In the kernel.
    pub kernel: u64,
    /// In the agent.
    pub agent: u64,
    /// Whether there were more, of unknown number.
    pub uncounted: bool,
    /// Whether there were more, which an earlier loss has counted.
    pub counted_before: bool,
}

impl Loss {
    /// Events were lost, and no one knows how many.
    pub const UNCOUNTED: Self =
        Self { kernel: 0, agent: 0, uncounted: true, counted_before: false };

    /// Whether nothing was lost.
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// Takes in another loss.
    pub fn add(&mut self, other: Self) {
        self.kernel = self.kernel.saturating_add(other.kernel);
        self.agent = self.agent.saturating_add(other.agent);
        self.uncounted |= other.uncounted;
        self.counted_before |= other.counted_before;
    }
}

/// Consecutive records of one CPU, with no loss between them.
#[derive(Default)]
pub struct Batch {
    /// No record of it is earlier, and none of an earlier batch is later.
    pub stamp: u64,
    /// Where its records are. It may have none.
    pub records: Range<usize>,
    /// What was lost just before it.
    pub loss: Loss,
}

/// What a source's rings hold.
#[derive(Clone, Copy)]
pub struct Content {
    /// How the records are laid out.
    pub encoding: Encoding,
    /// Which of them are passed on.
    pub sieve: Sieve,
    /// Whether each ring has the size of `--ring-kb`. Otherwise it has the smallest size.
    pub is_bulk: bool,
}

/// A producer of records, with a buffer of its own for each CPU that it serves. Stamps are on the
/// trace's clock, and a record starts with the kernel's common fields.
pub trait Source {
    /// What it gives.
    fn content(&self) -> Content;

    /// Whether it has records of this CPU. The answer never changes.
    fn serves(&self, cpu: u32) -> bool;

    /// Starts or stops producing. What it holds can still be read.
    fn switch(&mut self, on: bool) -> Result<()>;

    /// Moves a CPU's oldest records into `room`, which has the size of a trace page, or returns
    /// `None` if there are none. A live source must not block, and its stamps must advance, so that
    /// a round of reads ends.
    fn read(&mut self, cpu: u32, room: &mut [u8]) -> Option<Batch>;

    /// Called after each round of reads, for work that is done once a round.
    fn end_round(&mut self) {}

    /// Called after each round of reads, before their records are used. If the source was
    /// disturbed, it returns the instant up to which its records are missing. That round's batches
    /// are then discarded on every CPU.
    fn outage(&mut self) -> Option<u64> {
        None
    }

    /// At the end: a CPU's losses that no batch has carried. Each is given once.
    fn last_loss(&mut self, _cpu: u32) -> Loss {
        Loss::default()
    }

    /// What the user should know and has not been told.
    fn take_warning(&mut self) -> Option<Fault> {
        None
    }
}
