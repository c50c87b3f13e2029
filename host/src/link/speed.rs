//! Tells when a stream outruns its link, and what would not.

use std::time::Duration;

use super::Progress;
use crate::stream::Catalog;
use crate::text::grouped;

/// The first seconds go to metadata, and tell little of the rates.
pub const SETTLING: Duration = Duration::from_secs(5);

/// Advice for the user, if events are lost for want of speed or the stream has fallen far behind.
pub fn advice(progress: &Progress, catalog: &Catalog) -> Option<String> {
    let Progress { events, bytes, loss, elapsed, capacity, .. } = *progress;
    let traced = Duration::from_nanos(catalog.duration_ns());
    let per_second = |count: u64, time: Duration| (count as f64 / time.as_secs_f64()) as u64;
    if catalog.facts.watch.is_some() || events == 0 || traced.is_zero() || elapsed.is_zero() {
        return None;
    }
    let carried = per_second(bytes, elapsed);
    let is_full = capacity.is_some_and(|capacity| carried > capacity / 2);
    let is_behind = is_full && elapsed >= SETTLING && traced < elapsed / 2;
    let is_overwritten = loss.kernel > 0 && capacity.is_some() && !catalog.facts.replay;
    if loss.agent == 0 && !is_behind && !is_overwritten {
        return None;
    }
    let made = per_second(events.saturating_add(loss.agent).saturating_add(loss.kernel), traced);
    let figures = format!(
        "the board makes {} events a second, and about {} fit in the {} bytes a second that came \
         through; all would take about {} baud",
        grouped(made),
        grouped(per_second(events, elapsed)),
        grouped(carried),
        grouped(made.saturating_mul(bytes.saturating_mul(10) / events) / 1000 * 1000),
    );
    // With room left on the line, or no telling, the board or this host may be what is slow.
    let cause = if is_full { "the link is" } else { "the link, or one of its ends, is" };
    Some(format!(
        "{cause} too slow for stream mode: {figures}. Use --watch, which needs under 2 kB/s, or \
         fewer --events, or a faster link"
    ))
}
