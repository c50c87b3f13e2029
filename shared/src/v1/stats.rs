//! Version 1's sums of a thread's findings, which its wire carries as they are.

use serde::{Deserialize, Serialize};

use super::{Cause, Culprit, Finding, Phase, Segment, Thread, Wakeup};
use crate::track::Spread;

/// How many culprits a thread's sum names. Later ones are pooled as `Unknown`.
pub const MAX_BLAMES: usize = 16;

/// The late wake-ups whose longest segment had one cause and culprit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blame {
    /// The cause.
    pub cause: Cause,
    /// The culprit.
    pub culprit: Culprit,
    /// The lengths of those segments.
    pub cost: Spread,
}

/// Everything counted about one thread since the tracker started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    /// The thread, as last seen.
    pub thread: Thread,
    /// Its wake-ups' latencies.
    pub latency: Spread,
    /// The latest of them.
    pub last_latency_ns: i64,
    /// How many were late.
    pub late: u64,
    /// How many had an inferred due instant.
    pub estimated: u64,
    /// Who made them late.
    pub blames: heapless::Vec<Blame, MAX_BLAMES>,
    /// Its cycles' response times.
    pub response: Spread,
    /// Their execution times.
    pub execution: Spread,
    /// Their periods.
    pub period: Spread,
    /// How far the latency moved from one cycle to the next, without sign.
    pub jitter: Spread,
    /// Cycles that overran.
    pub overruns: u64,
    /// Cycles that missed the deadline.
    pub deadline_misses: u64,
    /// Its waits for mutexes.
    pub lock_waits: Spread,
    /// Its mode switches while at work.
    pub mode_switches: u64,
    /// Those of its start and exit, and of a thread with no real-time priority.
    pub benign_switches: u64,
}

impl Stats {
    /// Counts a finding about `thread`.
    pub fn add(&mut self, thread: &Thread, finding: &Finding) {
        self.thread = *thread;
        self.count(finding);
    }

    /// Counts a finding, and leaves [`thread`](Self::thread) as it is.
    pub fn count(&mut self, finding: &Finding) {
        match finding {
            Finding::Wakeup(wakeup) => self.add_wakeup(wakeup),
            Finding::Cycle(cycle) => {
                self.response.add(cycle.response_ns as i64);
                self.execution.add(cycle.own_ns as i64);
                if let Some((period_ns, jitter_ns)) = cycle.period_ns.zip(cycle.jitter_ns) {
                    self.period.add(period_ns as i64);
                    self.jitter.add(jitter_ns.saturating_abs());
                }
                self.overruns += u64::from(cycle.overrun);
                self.deadline_misses += u64::from(cycle.missed_deadline);
            }
            Finding::LockWait(wait) => self.lock_waits.add(wait.wait_ns as i64),
            Finding::ModeSwitch(switch) if switch.phase == Phase::Running => {
                self.mode_switches += 1;
            }
            Finding::ModeSwitch(_) => self.benign_switches += 1,
        }
    }

    fn add_wakeup(&mut self, wakeup: &Wakeup) {
        self.latency.add(wakeup.latency_ns);
        self.last_latency_ns = wakeup.latency_ns;
        self.estimated += u64::from(wakeup.estimated);
        if wakeup.late {
            self.late += 1;
            self.blame(wakeup.longest());
        }
    }

    fn blame(&mut self, Segment { cause, culprit, ns }: Segment) {
        let mut blames = self.blames.iter_mut();
        if let Some(known) = blames.find(|b| b.cause == cause && b.culprit.is_like(&culprit)) {
            return known.cost.add(ns);
        }
        // The last place is kept for the pool.
        if self.blames.len() + 1 >= MAX_BLAMES && cause != Cause::Unknown {
            return self.blame(Segment { ns, ..Segment::default() });
        }
        let cost = Spread { count: 1, min_ns: ns, max_ns: ns, sum_ns: ns };
        let _ = self.blames.push(Blame { cause, culprit, cost });
    }
}

impl Culprit {
    /// Whether both go by one name: a command that runs again and again has a new pid each time.
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Task { name: a, .. }, Self::Task { name: b, .. }) if !a.is_empty() => a == b,
            _ => self == other,
        }
    }
}
