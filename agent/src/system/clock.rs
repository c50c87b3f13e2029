//! The board's clocks, in nanoseconds.

use nix::time::ClockId;

/// Nanoseconds in a millisecond.
pub const MILLISECOND: u64 = 1_000_000;
/// Nanoseconds in a second.
pub const SECOND: u64 = 1_000_000_000;

fn read(clock: ClockId) -> u64 {
    clock.now().map_or(0, |time| time.tv_sec() as u64 * SECOND + time.tv_nsec() as u64)
}

/// The monotonic clock, which is the trace clock `mono`.
pub fn now_ns() -> u64 {
    read(ClockId::CLOCK_MONOTONIC)
}

/// What to add to the monotonic clock to get the time since 1970.
pub fn wall_clock_offset_ns() -> i64 {
    read(ClockId::CLOCK_REALTIME).wrapping_sub(now_ns()) as i64
}
