//! What the agent says. Captures store these messages as they are.
//!
//! These types are version 1, and stay as released: what is new goes in tagged messages. Text from
//! the kernel is bytes, as it need not be UTF-8.

use serde::{Deserialize, Serialize};

use super::list::at_once;
use super::{Challenge, List, TooLong, Watch};
use crate::kernel::PageLayout;
use crate::track::{CpuUsage, Finding, IrqUsage, Name, Stats, Thread};

/// The format id of a sampled stack, which travels among the events and has no format. After the
/// common fields it has the number of kernel frames in 32 bits, and from byte 16 on the frames in 64
/// bits each: the kernel's, innermost first, then the user's.
pub const SAMPLE_ID: u16 = u16::MAX;

/// A message from the agent. Metadata comes before the first message that needs it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
pub enum Message<'a> {
    /// On channel 0: the agent is there, and the channel that this host had, if any, is closed.
    Hello {
        /// What a `Start` must answer, if the agent has a key.
        challenge: Option<Challenge>,
    },
    /// On channel 0: why a `Start` was refused, in words for the user.
    Refused(&'a str),
    /// A channel's first message.
    Begin(Begin),
    /// Something about the board or the recording. [`facts`](super::facts) has the keys.
    Fact {
        /// What it is about.
        key: &'a str,
        /// What it is.
        #[serde(serialize_with = "at_once")]
        value: &'a [u8],
    },
    /// The next part of a file on the board, for `doctor`.
    File {
        /// The file's path.
        path: &'a str,
        /// The part.
        #[serde(serialize_with = "at_once")]
        bytes: &'a [u8],
    },
    /// The next part of an event's `format` file. The parts of one format follow each other.
    Format {
        /// The event's subsystem.
        system: &'a str,
        /// The part.
        #[serde(serialize_with = "at_once")]
        text: &'a [u8],
        /// Whether it is the last.
        last: bool,
    },
    /// A kernel symbol.
    Symbol {
        /// Its first address.
        address: u64,
        /// The bytes up to the next symbol.
        size: u64,
        /// Its name.
        #[serde(serialize_with = "at_once")]
        name: &'a [u8],
        /// Its module, or nothing.
        #[serde(serialize_with = "at_once")]
        module: &'a [u8],
    },
    /// Whole lines of `printk_formats`.
    Strings(#[serde(serialize_with = "at_once")] &'a [u8]),
    /// A thread.
    Task {
        /// Its thread id.
        pid: i32,
        /// Its process, if known.
        process: Option<i32>,
        /// Its name, or an empty one.
        name: Name,
    },
    /// An interrupt's name.
    Irq {
        /// Its number.
        number: i32,
        /// Its name.
        #[serde(serialize_with = "at_once")]
        name: &'a [u8],
    },
    /// A file mapped for execution.
    Mapping {
        /// The process.
        process: i32,
        /// The first address.
        start: u64,
        /// The address after the last.
        end: u64,
        /// Where `start` lies in the file.
        offset: u64,
        /// The file's path.
        #[serde(serialize_with = "at_once")]
        path: &'a [u8],
    },
    /// A block of the stream's events: all CPUs', in the order of their stamps. Loose.
    Events {
        /// How many blocks came before it in the channel.
        index: u64,
        /// With a block at a sync point: the counts up to that point, of each CPU that has any.
        #[serde(borrow)]
        sync: Option<List<'a, Tally>>,
        /// The block.
        #[serde(serialize_with = "at_once")]
        block: &'a [u8],
    },
    /// The kernel or the agent lost events. It stands after the CPU's last event before the loss,
    /// and before its next.
    Gap {
        /// The CPU's counts, this loss included.
        tally: Tally,
        /// When its events are whole again.
        to_ns: u64,
    },
    /// The heartbeat: every CPU's events up to this instant have been sent or summed up. Loose.
    Mark {
        /// The instant, or 0 before the first event.
        complete_ns: u64,
    },
    /// A watched thread's sums. Like all sums they count from the start of the recording, need be
    /// sent only when they have changed, and take effect with the next `Summary`.
    ThreadSums(Stats),
    /// Counts in a thread's histogram.
    Buckets {
        /// The thread's serial number.
        serial: u64,
        /// Buckets on the coarse scale, each with its count.
        #[serde(borrow)]
        counts: List<'a, (i32, u64)>,
    },
    /// CPUs' times.
    CpuSums(#[serde(borrow)] List<'a, CpuUsage>),
    /// Interrupts' times.
    IrqSums(#[serde(borrow)] List<'a, IrqUsage>),
    /// Events seen while watching, as CPU, format id and count.
    EventSums(#[serde(borrow)] List<'a, (u32, u16, u64)>),
    /// Closes a round of sums.
    Summary {
        /// When watching began.
        from_ns: u64,
        /// Up to when the sums count.
        to_ns: u64,
        /// Windows that there was no room for.
        dropped_windows: u64,
        /// Events and findings of threads that there was no room for.
        untracked: u64,
    },
    /// Something notable. The host drops a repeat.
    Finding(Thread, Finding),
    /// Opens a window. Other messages can come before its end, but no other window's.
    Window(Window),
    /// A block of the open window's events. The first is at a sync point. The host drops the events
    /// that another window gave it.
    WindowEvents(#[serde(serialize_with = "at_once")] &'a [u8]),
    /// Closes the window.
    WindowEnd,
    /// Whole entries of the agent's log, in defmt's raw encoding. Loose.
    Log(#[serde(serialize_with = "at_once")] &'a [u8]),
    /// Something that the user should know, in words.
    Warning(&'a str),
    /// A channel's last message.
    End {
        /// The final counts of each CPU that has any.
        #[serde(borrow)]
        tallies: List<'a, Tally>,
        /// What went wrong, in words for the user, if that is why it ends.
        error: Option<&'a str>,
    },
}

impl Message<'_> {
    /// Writes it in postcard to the start of `out`, and gives its length.
    #[inline]
    pub fn write(&self, out: &mut [u8]) -> Result<usize, TooLong> {
        super::bytes::write(self, out)
    }

    /// Whether it is sent again until it arrives.
    pub fn is_kept(&self) -> bool {
        !matches!(self, Self::Events { .. } | Self::Mark { .. } | Self::Log(_))
    }
}

/// Whose channel this is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Begin {
    /// The kernel's `boot_id`.
    pub boot: [u8; 16],
    /// A random number, drawn when tracing started. Counts and sums belong to one recording.
    pub recording: u64,
    /// The kernel's page layout, unless it has no tracefs to tell.
    pub pages: Option<PageLayout>,
    /// One more than the highest CPU number.
    pub cpus: u32,
    /// Whether the pages come from files.
    pub replay: bool,
    /// How the agent is watching, if it is.
    pub watch: Option<Watch>,
}

/// One CPU's counts since the recording began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The CPU.
    pub cpu: u32,
    /// Events put into `Events` blocks; 0 when watching.
    pub sent: u64,
    /// Events overwritten in the kernel's ring.
    pub kernel_lost: u64,
    /// Events that the agent dropped.
    pub agent_lost: u64,
    /// How often events were lost whose number is unknown.
    pub uncounted: u64,
}

/// A stretch of a watch for which there are events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// Its start.
    pub from_ns: u64,
    /// Its end: it has every event from `from_ns` up to and including this instant.
    pub to_ns: u64,
    /// The instant that it is about.
    pub at_ns: u64,
    /// That instant in nanoseconds since 1970, by the board's clock.
    pub wall_clock_ns: Option<i64>,
    /// Why it was kept.
    pub why: Why,
}

/// Why a window was kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Why {
    /// One of a thread's worst wake-ups so far.
    Worst,
    /// A late wake-up.
    Late,
    /// An overrun.
    Overrun,
    /// A deadline miss.
    DeadlineMiss,
    /// A mode switch.
    ModeSwitch,
    /// A long wait for a mutex.
    LockWait,
    /// `cobalt_trigger`.
    Trigger,
    /// The host asked.
    Request,
}
