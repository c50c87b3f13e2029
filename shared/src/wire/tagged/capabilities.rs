//! What each end can do beyond version 1.

use super::field::{Key, Raw, Skipped, Unread, Writer};
use super::value::{Value, number};

/// A set of things that an end can do. One that speaks only version 1 has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities(pub u64);

number!(Capabilities: |it| it.0, |bits| Some(Capabilities(bits)));

impl Capabilities {
    /// Tagged messages.
    pub const TAGGED: Self = Self(1 << 0);
    /// Taking events from the kernel probe.
    pub const PROBE: Self = Self(1 << 1);
    /// Measuring the chains of threads that a host names.
    pub const CHAINS: Self = Self(1 << 4);

    /// Those of this release, each with what it lets an agent do.
    const KNOWN: &[(Self, &str)] = &[
        (Self::TAGGED, "report stops, preemptions and late interrupts in a watch"),
        (Self::PROBE, "use the probe"),
        (Self::CHAINS, "measure chains in a watch"),
    ];

    /// The key of the fact in which an agent states them, in decimal, when it is asked who it is.
    pub const FACT: &str = "capabilities";

    /// All that this release has.
    pub fn ours() -> Self {
        Self(Self::KNOWN.iter().fold(0, |all, (one, _)| all | one.0))
    }

    /// Whether it has all of `wanted`.
    pub fn has(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    /// What an agent with these cannot do of `wanted`, each in words that follow "cannot".
    pub fn lacks(self, wanted: Self) -> impl Iterator<Item = &'static str> {
        let lacking = move |&&(one, _): &&(Self, &str)| wanted.has(one) && !self.has(one);
        Self::KNOWN.iter().filter(lacking).map(|&(_, words)| words)
    }
}
