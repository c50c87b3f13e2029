//! Whether each loop woke as often as it used to. One that stops half-way, in a process that lives
//! on, has no late wake-up to show for it.

use super::history::History;
use super::{Outcome, Reason, Workload};
use crate::analysis::regression::{Digest, MIN_WAKEUPS, ThreadDigest, is_kernel_thread};
use crate::config::nanos;

/// A periodic thread with less than this share of its usual wake-ups did not run throughout.
const STALLED_SHARE: f64 = 0.75;

/// How often a periodic thread woke in one run.
#[derive(Debug)]
pub(super) struct Pace {
    name: String,
    per_second: f64,
    period_ns: u64,
}

impl Pace {
    pub fn all_of(run: &Digest) -> Vec<Self> {
        let pace = |(name, thread): (String, ThreadDigest)| {
            let period_ns = thread.period_ns?.unsigned_abs();
            let per_second = rate(thread.wakeups, run.duration_ns);
            (thread.wakeups >= MIN_WAKEUPS && !is_kernel_thread(&name)).then_some(Self {
                name,
                per_second,
                period_ns,
            })
        };
        run.by_name().into_iter().filter_map(pace).collect()
    }
}

fn rate(wakeups: u64, ns: u64) -> f64 {
    wakeups as f64 * 1e9 / ns.max(1) as f64
}

/// The loops that fall short of their best run. Held against the latest runs alone, one that
/// stops a little earlier each night would never do so.
pub(super) fn stalled(new: &Digest, history: &History, workload: &Workload) -> Vec<Reason> {
    // A capture also holds the time that the workload took to start, which is not held against it.
    let own_ns = new.duration_ns.min(nanos(workload.duration));
    let slower = |(name, thread): (String, ThreadDigest)| {
        let runs = history.all_baselines();
        let paces = runs.flat_map(|run| run.paces.iter().map(|pace| (run.number, pace)));
        // With a tolerance of a whole period, as for an emulator, cycles may be skipped.
        let own = paces.filter(|(_, it)| it.name == name && it.period_ns > workload.tolerance_ns);
        let (number, best) = own.max_by(|(_, a), (_, b)| a.per_second.total_cmp(&b.per_second))?;
        let (was, now) =
            (best.per_second, rate(thread.wakeups.saturating_add(thread.hidden), own_ns));
        (now < STALLED_SHARE * was).then(|| {
            let facts =
                format!("{name}: it woke {now:.0} times a second, and {was:.0} in run {number}");
            (Outcome::NoVerdict, facts + ": it stopped on the way, or its period has changed")
        })
    };
    new.by_name().into_iter().filter_map(slower).collect()
}
