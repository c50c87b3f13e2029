//! The tagged messages and requests.

use super::field::{Key, Raw, Skipped, Unread, Writer};
use super::value::*;
use super::{Capabilities, ChainBuckets, PhaseBuckets};
use crate::track::chains::{ChainCycle, ChainRules, ChainSums};
use crate::track::findings::{Finding, LateInterrupt, Thread};
use crate::track::phases::PhaseSums;
use crate::track::sums::{HandlerSums, Overall, Sums};

/// What the agent says. Sums count from the start of the recording, need be sent only when they
/// have changed, and take effect with the next [`Summary`](crate::wire::Message::Summary).
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
pub enum Message {
    /// Follows version 1's `Hello`.
    Hello(Hello),
    /// A thread's sums.
    Sums(Sums),
    /// A timer's handler's sums.
    Handler(HandlerSums),
    /// What is known of the whole recording. Every round of sums has it.
    Overall(Overall),
    /// Something notable. The host drops a repeat.
    Finding((Thread, Finding)),
    /// An interrupt that came late. The host drops a repeat.
    LateInterrupt(LateInterrupt),
    /// Opens a window, as version 1's `Window` does.
    Window(Window),
    /// The sums of one of a thread's phases.
    Phase(PhaseSums),
    /// A part of its histogram.
    PhaseBuckets(PhaseBuckets),
    /// A chain's sums.
    Chain(ChainSums),
    /// A part of that chain's histogram.
    ChainBuckets(ChainBuckets),
    /// One of a chain's worst cycles, or one that missed its deadline. The host drops a repeat.
    ChainCycle(ChainCycle),
}

// 20 and 21 are taken by the addenda.
kinds!(Message {
    1 Hello, 2 Sums, 3 Handler, 4 Overall, 5 Finding, 6 LateInterrupt, 7 Window,
    71 Chain, 17 ChainBuckets, 18 ChainCycle,
    30 Phase, 31 PhaseBuckets,
});

/// What the host says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Follows version 1's `Start`.
    Start(Start),
}

kinds!(Request { 1 Start });

/// What an agent says of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hello {
    /// What it can do.
    pub capabilities: Capabilities,
}

section!(Hello { 1 capabilities });

/// What a host adds when it opens a channel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Start {
    /// What it can read.
    pub capabilities: Capabilities,
    /// What to trace, beside version 1's settings.
    pub settings: Settings,
}

section!(Start { 1 capabilities, 2 settings });

/// The settings that version 1 has no place for. An agent refuses a critical one that it does not
/// know.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Whether to take events from the probe. `None` leaves it to the agent.
    pub probe: Option<bool>,
    /// The chains to measure in a watch, beside those that the agent finds.
    pub chains: ChainRules,
}

section!(Settings { 1 probe, 71 chains });

impl Settings {
    /// What an agent must be able to do for these. One of version 1 would ignore them all.
    pub fn needs(&self) -> Capabilities {
        let Self { probe, chains } = self;
        let needs = [
            (*probe == Some(true), Capabilities::PROBE),
            (!chains.is_empty(), Capabilities::CHAINS),
        ];
        Capabilities(needs.iter().filter(|it| it.0).fold(0, |all, (_, one)| all | one.0))
    }
}

/// A stretch of a watch for which there are events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

section!(Window { 1 from_ns, 2 to_ns, 3 at_ns, 4 wall_clock_ns, 5 why });

/// Why a window was kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// For a reason that this release does not know.
    Unknown,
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
    /// An application asked.
    Trigger,
    /// The host asked.
    Request,
    /// A loop stopped.
    Stop,
    /// A long preemption.
    Preemption,
    /// A late interrupt.
    LateInterrupt,
}

tags!(Why {
    0 Unknown, 1 Worst, 2 Late, 3 Overrun, 4 DeadlineMiss, 5 ModeSwitch, 6 LockWait, 7 Trigger,
    8 Request, 9 Stop, 10 Preemption, 11 LateInterrupt,
});

impl Message {
    /// The message that tells of a thread's finding.
    #[inline(never)]
    pub fn of_finding(thread: &Thread, finding: &Finding) -> Self {
        Self::Finding((*thread, finding.clone()))
    }
}
