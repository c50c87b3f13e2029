//! What the host says. It can choose what is traced, and never names a command or a path.
//!
//! These types are version 1, and stay as released: what is new goes in tagged requests.

use serde::{Deserialize, Serialize};

use super::Proof;
use crate::track::Rules;

/// The longest frame that a host sends: enough for an agent's [`Splitter`](super::Splitter).
pub const MAX_REQUEST_FRAME: usize = 8 << 10;

/// A message from the host. Each is repeated until it shows its effect, and must do no harm twice.
/// The frame's header names the channel that it is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
pub enum Request<'a> {
    /// Asks for a `Hello`, even while another host's channel is open.
    Hail,
    /// Opens the channel, in place of any other. It is ignored if the channel is open already.
    Start(#[serde(borrow)] Start<'a>),
    /// Tells what has arrived, and that the host is there.
    Ack(Ack),
    /// Asks a watching agent for a window around the present. A repeat has the same serial number.
    Window(u32),
    /// Asks for all that is still to send, and then for the `End`.
    Finish {
        /// Whether a watch goes on without the host.
        keep_watching: bool,
    },
}

/// Opens a channel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start<'a> {
    /// The answer to the `Hello`'s challenge, if it had one.
    pub proof: Option<Proof>,
    /// What the channel is for.
    #[serde(borrow)]
    pub job: Job<'a>,
}

/// What a channel is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
pub enum Job<'a> {
    /// Only `Begin`, the facts and `End`. Tracing is left as it is.
    Identify,
    /// The same, with what `doctor` needs: see [`facts`](super::facts).
    Examine,
    /// A recording.
    Record(#[serde(borrow)] Settings<'a>, IfWatching),
}

/// What to do where the agent is watching already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfWatching {
    /// Join that watch, whatever its settings.
    Join,
    /// Join it if it has these settings, or was started by the agent's own flags. Else start anew.
    #[default]
    JoinIfAlike,
    /// Start anew.
    Restart,
}

/// What to trace. Empty text and `None` leave the choice to the agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings<'a> {
    /// `default`, `full`, `all`, and globs for `event` or `subsystem:event`, between commas.
    pub events: &'a str,
    /// The kernel's buffer for each CPU, in KiB.
    pub buffer_kb: Option<u32>,
    /// The CPUs that the agent keeps off, as in `1,4-7`.
    pub real_time_cpus: &'a str,
    /// When a stream ends by itself, on the trace's clock.
    pub duration_ns: Option<u64>,
    /// Watch instead of streaming.
    pub watch: Option<Watch>,
    /// The events at which to record the kernel's stack, between commas.
    pub stacks: &'a str,
    /// Whether to record the user's stack at mode switches.
    pub user_stacks: bool,
    /// How often to sample each CPU's stack, per second.
    pub sample_hz: Option<u32>,
}

/// How to watch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    /// What counts as late.
    pub rules: Rules,
    /// How long a window is.
    pub window_ns: Option<u64>,
}

/// What the host has received of a channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    /// All kept messages below this number have arrived.
    pub next: u64,
    /// Bit `n` tells whether kept message `next + n` has.
    pub beyond: u128,
    /// One more than the highest sequence number seen. A link keeps the order, so frames below
    /// this that have not arrived are lost.
    pub heard: u64,
    /// How many frames are lost.
    pub lost: u64,
}
