//! What is counted of a board. Counters only rise, and their labels are bounded.

use std::collections::BTreeMap;
use std::time::Instant;

use dovetrace_shared::track::findings::{Cause, StopKind};

use crate::analysis::timing::Word;
use crate::stream::Loss;

/// The most names of threads or chains on one board, and the most culprits of one thread.
const MAX_THREADS: usize = 64;
const MAX_CULPRITS: usize = 16;
/// The name under which all further ones are counted.
const OTHER: &str = "(other)";

/// The upper bounds of the latency histogram's buckets. One more bucket has no bound.
pub const BOUNDS_US: [i64; 16] =
    [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 100_000];

/// The counts that a thread's sums have, or that all threads of one name add up to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Wake-ups in each of the histogram's buckets, and in no earlier one.
    pub buckets: [u64; BOUNDS_US.len() + 1],
    pub latency_sum_ns: u64,
    pub unmeasured: u64,
    pub overruns: u64,
    pub deadline_misses: u64,
    pub mode_switches: u64,
}

impl Counts {
    /// Adds by how much `now` is over `counted`, which rises to it. An agent can take a count back,
    /// as for a cycle that only seemed to overrun, and a counter cannot.
    pub fn catch_up(&mut self, counted: &mut Self, mut now: Self) {
        for ((total, counted), now) in self.each().zip(counted.each()).zip(now.each()) {
            catch_up(total, counted, *now);
        }
    }

    fn each(&mut self) -> impl Iterator<Item = &mut u64> {
        let Self { buckets, latency_sum_ns, unmeasured, overruns, deadline_misses, mode_switches } =
            self;
        let singles = [latency_sum_ns, unmeasured, overruns, deadline_misses, mode_switches];
        buckets.iter_mut().chain(singles)
    }
}

/// As [`Counts::catch_up`], for one count.
pub fn catch_up(total: &mut u64, counted: &mut u64, now: u64) {
    *total = total.saturating_add(now.saturating_sub(*counted));
    *counted = now.max(*counted);
}

/// All threads that have had one name and class.
#[derive(Debug, Default)]
pub struct ThreadCounters {
    pub counts: Counts,
    /// Late wake-ups, by cause and culprit.
    pub culprits: BTreeMap<(Cause, String), u64>,
    /// By their kind's place in [`Word::ALL`].
    pub stops: [u64; StopKind::ALL.len()],
    /// How many of them stand still now.
    pub stopped: u64,
    pub max_latency_ns: Option<i64>,
    pub threshold_ns: u64,
    pub deadline_ns: Option<u64>,
}

impl ThreadCounters {
    pub fn late_by(&mut self, cause: Cause, culprit: String) -> &mut u64 {
        entry(&mut self.culprits, MAX_CULPRITS, (cause, culprit))
    }
}

#[derive(Debug, Default)]
pub struct BoardCounters {
    pub is_up: bool,
    /// When its latest sums came.
    pub summed: Option<Instant>,
    /// Whether its agent looks for stops and late interrupts, which the first release's does not.
    pub sees_stops: bool,
    /// By class and name.
    pub threads: BTreeMap<(&'static str, String), ThreadCounters>,
    /// The deadline misses of each chain, by its threads.
    pub chains: BTreeMap<((), String), u64>,
    pub late_interrupts: u64,
    pub loss: Loss,
    /// How often something was lost whose number is unknown.
    pub uncounted_losses: u64,
    pub untracked: u64,
    pub restarts: u64,
    /// Whether its worst cycles are being kept.
    pub is_captured: bool,
}

impl BoardCounters {
    pub fn thread(&mut self, class: &'static str, name: String) -> &mut ThreadCounters {
        entry(&mut self.threads, MAX_THREADS, (class, name))
    }

    pub fn chain_misses(&mut self, threads: String) -> &mut u64 {
        entry(&mut self.chains, MAX_THREADS, ((), threads))
    }
}

/// The entry of a kind and a name, or that of the kind's [`OTHER`] once there are `most`.
fn entry<K: Ord, V: Default>(
    map: &mut BTreeMap<(K, String), V>,
    most: usize,
    key: (K, String),
) -> &mut V {
    let has_room = map.len() < most || map.contains_key(&key);
    map.entry(if has_room { key } else { (key.0, OTHER.into()) }).or_default()
}
