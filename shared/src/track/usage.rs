//! Where each CPU's time went. Part of the wire format.

use serde::{Deserialize, Serialize};

use super::Spread;

/// One CPU's time since the tracker started. Interrupts count with the task that they interrupted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuUsage {
    /// The CPU.
    pub cpu: u32,
    /// With a Cobalt thread.
    pub out_of_band_ns: u64,
    /// With a Linux task.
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
