//! Tagged messages for readers of version 1.

use core::fmt::Write;

use super::{Capabilities, HEAD, Message, Why, Window};
use crate::track::findings::{Finding, Stop, StopKind, Thread};
use crate::wire::{self, TooLong};

/// The warning that a reader of version 1 shows for a watch that has only tagged messages.
const NEWER: &str =
    "this watch was recorded for a newer dovetrace, which alone can read its figures";

/// Which messages a channel carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Those of version 1, for a host that knows no others.
    #[default]
    Version1,
    /// Tagged ones, where there are such.
    Tagged,
    /// Each tagged one after its form in version 1, for a file that any host may open.
    Both,
}

impl Dialect {
    /// The one for a host.
    pub fn of(host: Capabilities) -> Self {
        if host.has(Capabilities::TAGGED) { Self::Tagged } else { Self::Version1 }
    }

    /// Writes the warning for readers of version 1, if this dialect needs it, and gives its length
    /// or 0. The empty tagged message after it hides it from newer readers.
    #[inline]
    pub fn write_preface(self, out: &mut [u8]) -> Result<usize, TooLong> {
        if self != Self::Tagged {
            return Ok(0);
        }
        let length = wire::Message::Warning(NEWER).write(out)?;
        out.get_mut(length..length + HEAD.len()).ok_or(TooLong)?.copy_from_slice(&HEAD);
        Ok(length + HEAD.len())
    }

    /// Writes a message to the start of `out`, and gives its length: 0 if this dialect has no form
    /// of it.
    #[inline]
    pub fn write(self, message: &Message, out: &mut [u8]) -> Result<usize, TooLong> {
        self.write_forms(message, out).map(|[v1, tagged]| v1 + tagged)
    }

    /// The same, with the lengths of its form in version 1 and of the tagged one after that.
    #[inline]
    pub fn write_forms(self, message: &Message, out: &mut [u8]) -> Result<[usize; 2], TooLong> {
        let v1 = if self == Self::Tagged { 0 } else { write_v1(message, out)? };
        Ok([v1, if self == Self::Version1 { 0 } else { message.write(&mut out[v1..])? }])
    }

    /// What this dialect has of a message in [`Both`](Self::Both), whose first `v1` bytes are its
    /// form in version 1. All have a message that has no other form.
    pub fn choose(self, both: &[u8], v1: usize) -> &[u8] {
        match (self, both.split_at_checked(v1)) {
            (Self::Version1, Some((v1, _))) => v1,
            (Self::Tagged, Some((_, tagged @ [_, ..]))) => tagged,
            _ => both,
        }
    }
}

#[inline]
fn write_v1(message: &Message, out: &mut [u8]) -> Result<usize, TooLong> {
    match message {
        Message::Sums(sums) => wire::Message::ThreadSums(sums.into()).write(out),
        Message::Finding((thread, Finding::Stop(stop))) => {
            wire::Message::Warning(&stop_warning(thread, stop)).write(out)
        }
        Message::Finding((thread, finding)) => finding
            .final_in_v1()
            .map_or(Ok(0), |finding| wire::Message::Finding(thread.into(), finding).write(out)),
        Message::Window(window) => wire::Message::Window(window.into()).write(out),
        Message::Hello(_)
        | Message::Handler(_)
        | Message::Chain(_)
        | Message::ChainBuckets(_)
        | Message::ChainCycle(_)
        | Message::Overall(_)
        | Message::Phase(_)
        | Message::PhaseBuckets(_)
        | Message::LateInterrupt(_) => Ok(0),
    }
}

impl Finding {
    /// The same in version 1, where a cycle has one report, which must be its last.
    #[inline]
    pub fn final_in_v1(&self) -> Option<crate::track::Finding> {
        match self {
            Self::Cycle(it) if it.unfinished => None,
            Self::Cycle(it) => Some(crate::track::Finding::Cycle(it.into())),
            _ => self.to_v1(),
        }
    }
}

#[inline]
fn stop_warning(thread: &Thread, stop: &Stop) -> heapless::String<256> {
    let how = match stop.kind {
        StopKind::Blocked => "is blocked",
        StopKind::Runaway => "runs away",
        StopKind::Killed => "was killed",
        StopKind::Demoted => "has lost its real-time priority",
    };
    let (name, pid) = (thread.name.as_bytes().escape_ascii(), thread.pid);
    let mut words = heapless::String::new();
    let _ = write!(
        words,
        "{name} (pid {pid}) {how}: its loop stopped, which only a newer dovetrace can show"
    );
    words
}

impl From<wire::Window> for Window {
    fn from(wire::Window { from_ns, to_ns, at_ns, wall_clock_ns, why }: wire::Window) -> Self {
        let why = match why {
            wire::Why::Worst => Why::Worst,
            wire::Why::Late => Why::Late,
            wire::Why::Overrun => Why::Overrun,
            wire::Why::DeadlineMiss => Why::DeadlineMiss,
            wire::Why::ModeSwitch => Why::ModeSwitch,
            wire::Why::LockWait => Why::LockWait,
            wire::Why::Trigger => Why::Trigger,
            wire::Why::Request => Why::Request,
        };
        Self { from_ns, to_ns, at_ns, wall_clock_ns, why }
    }
}

impl From<&Window> for wire::Window {
    /// A reason that version 1 lacks becomes its nearest kin.
    fn from(&Window { from_ns, to_ns, at_ns, wall_clock_ns, why }: &Window) -> Self {
        let why = match why {
            Why::Worst => wire::Why::Worst,
            Why::Overrun | Why::Stop => wire::Why::Overrun,
            Why::DeadlineMiss => wire::Why::DeadlineMiss,
            Why::ModeSwitch => wire::Why::ModeSwitch,
            Why::LockWait => wire::Why::LockWait,
            Why::Trigger => wire::Why::Trigger,
            Why::Request => wire::Why::Request,
            _ => wire::Why::Late,
        };
        Self { from_ns, to_ns, at_ns, wall_clock_ns, why }
    }
}
