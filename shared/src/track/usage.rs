//! Where each CPU's time went.

use serde::{Deserialize, Serialize};

use super::Spread;

/// One CPU's time since the tracker started. Interrupts count with the task that they interrupted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuUsage {
    /// The CPU.
    pub cpu: u32,
    /// With an out-of-band thread.
    pub out_of_band_ns: u64,
    /// With an in-band task.
    pub in_band_ns: u64,
    /// Idle.
    pub idle_ns: u64,
    /// Not known.
    pub unknown_ns: u64,
    /// How much of all that was in interrupts.
    pub irq_ns: u64,
}

/// One interrupt on one CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IrqUsage {
    /// The CPU.
    pub cpu: u32,
    /// The interrupt's number.
    pub number: i32,
    /// The times from its entry to its exit.
    pub handler: Spread,
}

/// What a CPU was doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    /// Not known: nothing has told yet, or events were lost.
    #[default]
    Unknown,
    /// The idle task.
    Idle,
    /// The in-band task with this pid.
    InBand(i32),
    /// The out-of-band thread with this pid.
    OutOfBand(i32),
    /// The interrupt with this number; -1 for a tick whose entry was not recorded.
    Irq(i32),
}

/// A stretch of one CPU's time. A CPU's spans come in order and do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Whose time.
    pub cpu: u32,
    /// Its start.
    pub from_ns: u64,
    /// Its end.
    pub to_ns: u64,
    /// The task that had the CPU, interrupted or not: never [`Activity::Irq`].
    pub task: Activity,
    /// What ran: the task, or an interrupt on top of it.
    pub activity: Activity,
}
