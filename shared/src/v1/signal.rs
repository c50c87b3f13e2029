//! What events tell the tracker, whichever kernel wrote them.

use super::Ns;

/// Which events bracket an interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The pipeline's, where every interrupt arrives first.
    Pipeline,
    /// Those of a handler that runs out-of-band, inside the pipeline's.
    OutOfBandHandler,
    /// Those of a Linux handler.
    Linux,
}

/// The clock that a timer's value is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Relative,
    Monotonic,
    Wall,
}

/// What keeps a thread from running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blocked {
    /// It waits for an object. On Linux, for anything.
    pub resource: bool,
    /// It waits for a timer.
    pub delay: bool,
    /// It was suspended or stopped.
    pub held: bool,
    /// It is relaxed, or has not started.
    pub away: bool,
    pub dead: bool,
}

impl Blocked {
    pub fn is_waiting(self) -> bool {
        self.resource || self.delay || self.held
    }
}

/// A thread that an event names. A name may have stale bytes after its NUL.
#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    pub pid: i32,
    pub name: &'a [u8],
    /// Higher is more urgent, and 0 is not real-time.
    pub priority: i16,
}

#[derive(Clone, Copy, Debug)]
pub struct Switch<'a> {
    pub prev: Peer<'a>,
    pub next: Peer<'a>,
    /// The state that `prev` is left in.
    pub blocked: Blocked,
}

#[derive(Clone, Copy, Debug)]
pub struct TimerStart<'a> {
    pub address: u64,
    pub value: Ns,
    pub interval: Ns,
    pub base: Base,
    pub name: &'a [u8],
}
