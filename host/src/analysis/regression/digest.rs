//! A run boiled down to what a comparison needs. The lab's history stores these as they are.

use std::collections::{BTreeMap, BTreeSet};

use dovetrace_shared::cores;
use dovetrace_shared::track::Scale;
use dovetrace_shared::track::findings::{Cause, MeasuredTo};
use serde::{Deserialize, Serialize};

use super::fault::{Fault, Instance};
use super::sites::Site;
use super::{Benchmark, ChainDigest, PhaseDigest};
use crate::analysis::counts::{Counts, CpuCounts};
use crate::analysis::timing::{
    CulpritCost, Distribution, Latency, Percentiles, Range, ThreadLatency, Totals, WorstWakeup,
    cause_by_word, word,
};
use crate::stream::Facts;

/// One run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Digest {
    /// Its file, or its number in the history.
    pub name: String,
    /// The board, and how it was recorded.
    pub recording: Facts,
    /// Whether a watching agent measured it.
    pub watch: bool,
    /// How long it is.
    pub duration_ns: u64,
    /// Events lost anywhere, or `None` if their number is unknown.
    pub lost: Option<u64>,
    /// Events and findings of threads for which there was no room.
    pub untracked: u64,
    /// Its threads.
    pub threads: Vec<ThreadDigest>,
    /// The chains that they form.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chains: Vec<ChainDigest>,
    /// Each CPU's events, by name.
    pub events: BTreeMap<u32, BTreeMap<String, u64>>,
    /// Its limits that match nothing or cannot be judged, in sentences. They are not stored.
    #[serde(skip)]
    pub unheeded: Vec<String>,
    /// Sentences on what it cannot show. They are not stored.
    #[serde(skip)]
    pub blind_spots: Vec<String>,
    /// Caveats on the benchmark's output that it is made from. They are not stored.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// One thread of a run, or several pooled.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadDigest {
    /// Its name.
    pub name: String,
    /// Its thread id.
    pub pid: i32,
    /// Wake-ups measured.
    pub wakeups: u64,
    /// How many more may lie in lost events.
    pub hidden: u64,
    /// Their latencies.
    pub latency_ns: Percentiles,
    /// Their count by the least value of each bucket. All inputs get watch mode's buckets, so that
    /// the verdict does not depend on how a run was recorded.
    pub histogram: BTreeMap<i64, u64>,
    /// Whether they end at the exit from the system call, rather than at the switch.
    pub to_sysexit: bool,
    /// The latency over which it was late.
    pub threshold_ns: u64,
    /// The response over which it missed its deadline.
    pub deadline_ns: Option<u64>,
    /// Its cycles' response times.
    pub response_ns: Option<Range>,
    /// The mean time between their releases.
    pub period_ns: Option<i64>,
    /// Its counts.
    pub totals: Totals,
    /// Who made it late.
    pub culprits: Vec<Blame>,
    /// The lines of its own code that switched mode.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub call_sites: Vec<Site>,
    /// What the core's own path usually took on its board.
    pub usual_path_ns: Option<u64>,
    /// How its loop stopped, if it did, in sentences.
    pub stop: Option<String>,
    /// Set if it never sleeps.
    pub polling: Option<Polling>,
    /// Set if it is known only from a benchmark's output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub benchmark: Option<Benchmark>,
    /// The phases that it marks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<PhaseDigest>,
    /// How often marks of it were lost. That is not stored.
    #[serde(skip)]
    pub mark_losses: u64,
    /// Its worst fault of each kind. Only the run being judged needs them, so they are not stored.
    #[serde(skip)]
    pub worst: BTreeMap<Fault, Instance>,
    /// Its worst latencies, late or not, each with its longest segment's culprit. They are not stored either.
    #[serde(skip)]
    pub worst_wakeups: Vec<(i64, Culprit)>,
}

/// A cause, and whose doing it was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Culprit {
    #[serde(serialize_with = "word", deserialize_with = "cause_by_word")]
    pub cause: Cause,
    #[serde(rename = "culprit")]
    pub name: Option<String>,
}

/// The late wake-ups in which a culprit had the longest segment, and those segments' lengths.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blame {
    #[serde(flatten)]
    pub who: Culprit,
    pub late: u64,
    pub total_ns: i64,
    pub max_ns: i64,
}

/// What a thread that never sleeps has in place of wake-ups.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Polling {
    /// Its time on a CPU.
    pub running_ns: u64,
    /// Its preemptions over the threshold.
    pub long_preemptions: u64,
    /// The longest of all.
    pub longest_ns: i64,
}

impl Digest {
    /// From the two analyses of one stream.
    pub fn new(name: String, latency: &Latency, counts: &Counts) -> Self {
        Self {
            name,
            recording: latency.recording.clone(),
            watch: latency.watch.is_some(),
            duration_ns: counts.duration_ns,
            lost: latency.lost,
            untracked: latency.untracked,
            threads: latency
                .threads
                .iter()
                .map(|it| ThreadDigest::new(it, latency, counts))
                .collect(),
            chains: latency.chains.iter().map(ChainDigest::new).collect(),
            events: events(counts),
            notes: Vec::new(),
            blind_spots: latency.verdict.blind_spots().map(Into::into).collect(),
            unheeded: latency.verdict.unheeded().map(Into::into).collect(),
        }
    }

    /// Whether a mode switch would be seen, as far as the recording tells.
    pub(crate) fn shows_mode_switches(&self) -> bool {
        self.unrecorded_mode_switch_event().is_none()
    }

    /// The event that tells of its core's mode switches, if that was left out.
    pub(crate) fn unrecorded_mode_switch_event(&self) -> Option<&'static str> {
        let cores = cores::OUT_OF_BAND.iter();
        let own = cores.filter(|core| self.records(core.switch_event) == Some(true));
        own.filter_map(|core| core.mode_switch_event)
            .find(|event| self.records(event) == Some(false))
    }

    /// Whether the event of this name was enabled, or `None` if the recording does not tell.
    pub(crate) fn records(&self, event: &str) -> Option<bool> {
        if self.events.values().any(|cpu| cpu.contains_key(event)) {
            return Some(true);
        }
        let enabled = &self.recording.events;
        let is_it = |name: &String| name.rsplit(':').next() == Some(event);
        (!enabled.is_empty()).then(|| enabled.iter().any(is_it))
    }
}

impl ThreadDigest {
    fn new(thread: &ThreadLatency, all: &Latency, counts: &Counts) -> Self {
        let cpus = thread.worst.iter().map(|wakeup| wakeup.cpu);
        let blame = |&CulpritCost { cause, ref culprit, late, total_ns, max_ns }| Blame {
            who: Culprit { cause, name: culprit.as_deref().map(Into::into) },
            late,
            total_ns,
            max_ns,
        };
        let longest = |wakeup: &WorstWakeup| {
            let longest = wakeup.segments.iter().max_by_key(|segment| segment.ns)?;
            let name = longest.culprit.as_deref().map(Into::into);
            Some((wakeup.latency_ns, Culprit { cause: longest.cause, name }))
        };
        let stops = thread.stops.iter().map(|stop| stop.verdict.clone());
        Self {
            name: thread.name.clone(),
            pid: thread.pid,
            wakeups: thread.wakeups,
            hidden: hidden_wakeups(cpus, thread.wakeups, thread.totals.unmeasured, counts),
            latency_ns: thread.latency_ns,
            histogram: coarse(&thread.histogram),
            to_sysexit: thread.worst.iter().any(|wakeup| wakeup.measured_to == MeasuredTo::Sysexit),
            threshold_ns: thread.threshold_ns,
            deadline_ns: thread.deadline_ns,
            response_ns: thread.response_ns,
            period_ns: thread.period_ns.map(|period| period.mean),
            totals: thread.totals.basic,
            culprits: thread.culprits.iter().map(blame).collect(),
            call_sites: thread.call_sites.iter().filter_map(Site::of).collect(),
            usual_path_ns: all.usual_path_ns,
            stop: stops.reduce(|all, next| all + " " + &next),
            polling: thread.never_sleeps.then(|| Polling {
                running_ns: thread.time.out_of_band_ns.saturating_add(thread.time.in_band_ns),
                long_preemptions: thread.totals.long_preemptions,
                longest_ns: thread.preemptions.iter().map(|it| it.max_ns).max().unwrap_or(0),
            }),
            phases: thread.phases.iter().map(Into::into).collect(),
            mark_losses: thread.mark_losses,
            benchmark: None,
            worst_wakeups: thread.worst.iter().filter_map(longest).collect(),
            worst: Fault::ALL.iter().filter_map(|&it| Some((it, it.worst_of(thread)?))).collect(),
        }
    }

    /// Adds `count` wake-ups of one latency. The percentiles stay as they are.
    pub(super) fn add(&mut self, ns: i64, count: u64) {
        if count == 0 {
            return;
        }
        let alone = Percentiles { min: ns, mean: ns, max: ns, ..Percentiles::default() };
        self.widen(alone, count);
        self.count(ns, count);
    }

    pub(super) fn count(&mut self, ns: i64, count: u64) {
        let slot = self.histogram.entry(bucket_floor(ns)).or_default();
        *slot = slot.saturating_add(count);
    }

    fn widen(&mut self, other: Percentiles, count: u64) {
        let own = &mut self.latency_ns;
        if self.wakeups == 0 {
            *own = other;
        } else if count > 0 {
            (own.min, own.max) = (own.min.min(other.min), own.max.max(other.max));
            own.mean = weighted(own.mean, self.wakeups, other.mean, count);
        }
        self.wakeups = self.wakeups.saturating_add(count);
    }

    pub(super) fn rank(&mut self) {
        let (all, own) = (self.distribution(), &mut self.latency_ns);
        [own.p50, own.p90, own.p99, own.p999] =
            [0.5, 0.9, 0.99, 0.999].map(|share| all.quantile_ns(share).min(own.max).max(own.min));
    }

    /// All of `threads` as one, with the settings of the last.
    pub(crate) fn pooled<'a>(threads: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut threads = threads.into_iter();
        let first = threads.next()?.clone();
        Some(threads.fold(first, Self::merged))
    }

    fn merged(mut self, other: &Self) -> Self {
        self.response_ns = match (self.response_ns, other.response_ns) {
            (Some(a), Some(b)) => {
                let mean = weighted(a.mean, self.wakeups, b.mean, other.wakeups);
                Some(Range { min: a.min.min(b.min), mean, max: a.max.max(b.max) })
            }
            (a, b) => a.or(b),
        };
        self.widen(other.latency_ns, other.wakeups);
        other.histogram.iter().for_each(|(&ns, &count)| self.count(ns, count));
        self.rank();
        self.hidden = self.hidden.saturating_add(other.hidden);
        self.to_sysexit |= other.to_sysexit;
        (self.threshold_ns, self.deadline_ns) = (other.threshold_ns, other.deadline_ns);
        self.period_ns = other.period_ns.or(self.period_ns);
        self.usual_path_ns = other.usual_path_ns.or(self.usual_path_ns);
        self.stop = self.stop.or(other.stop.clone());
        self.polling = self.polling.into_iter().chain(other.polling).reduce(|a, b| Polling {
            running_ns: a.running_ns.saturating_add(b.running_ns),
            long_preemptions: a.long_preemptions.saturating_add(b.long_preemptions),
            longest_ns: a.longest_ns.max(b.longest_ns),
        });
        self.totals = summed(self.totals, other.totals);
        self.culprits.extend_from_slice(&other.culprits);
        match (&mut self.benchmark, &other.benchmark) {
            (Some(own), Some(other)) => own.overflows.extend_from_slice(&other.overflows),
            (own @ None, other) => own.clone_from(other),
            (Some(_), None) => {}
        }
        self.phases.extend_from_slice(&other.phases);
        self.mark_losses = self.mark_losses.saturating_add(other.mark_losses);
        self.call_sites.extend_from_slice(&other.call_sites);
        self.worst_wakeups.extend_from_slice(&other.worst_wakeups);
        for (&fault, instance) in &other.worst {
            let own = self.worst.entry(fault).or_default();
            *own = instance.max(own).clone();
        }
        self
    }

    /// Whether this tolerance is a whole period, as for an emulator. Cycles may then be skipped.
    pub(crate) fn may_skip_cycles(&self, tolerance_ns: u64) -> bool {
        self.period_ns.is_some_and(|period_ns| tolerance_ns >= period_ns.unsigned_abs())
    }

    /// `facts`, followed by what its worst fault of this kind was.
    pub(crate) fn explain(&self, fault: Fault, facts: String) -> String {
        match self.worst.get(&fault) {
            Some(instance) => format!("{facts}. The worst: {}", instance.account),
            None => facts,
        }
    }

    /// Whether it did anything that can be judged.
    pub(crate) fn is_at_work(&self) -> bool {
        self.wakeups > 0
            || self.totals.mode_switches > 0
            || self.polling.is_some()
            || self.stop.is_some()
    }

    /// The scale of its board: the core's usual path, else its own usual latency.
    pub(super) fn usual_ns(&self) -> i64 {
        self.usual_path_ns.map_or(self.latency_ns.p50.max(0), |ns| ns as i64)
    }

    /// Whether it is a loop that ran for most of `run`, unlike a thread that comes and goes.
    pub(super) fn lasts(&self, run: &Digest) -> bool {
        let period_ns = self.period_ns.map_or(0, i64::unsigned_abs);
        period_ns.saturating_mul(self.wakeups) > run.duration_ns / 2
    }

    /// Its histogram with each bucket's bounds.
    pub fn distribution(&self) -> Distribution {
        let numbered = self.histogram.iter().map(|(&ns, &count)| (Scale::COARSE.bucket(ns), count));
        Distribution::new(Scale::COARSE, numbered)
    }

    /// Its wake-ups in the buckets from that of `from_ns` to that of `to_ns`, both included.
    pub(super) fn between(&self, from_ns: i64, to_ns: i64) -> u64 {
        let buckets = self.histogram.range(bucket_floor(from_ns)..=to_ns.max(from_ns));
        buckets.fold(0, |sum, (_, &count)| sum.saturating_add(count))
    }
}

/// Each CPU's events, by name.
pub fn events(counts: &Counts) -> BTreeMap<u32, BTreeMap<String, u64>> {
    let by_name = |cpu: &CpuCounts| {
        (cpu.cpu, cpu.events.iter().map(|event| (event.name.clone(), event.count)).collect())
    };
    counts.cpus.iter().map(by_name).collect()
}

/// A distribution in watch mode's buckets.
pub fn coarse(distribution: &Distribution) -> BTreeMap<i64, u64> {
    let mut all = ThreadDigest::default();
    distribution.0.iter().for_each(|bucket| all.count(bucket.from_ns, bucket.count));
    all.histogram
}

fn bucket_floor(ns: i64) -> i64 {
    Scale::COARSE.bounds(Scale::COARSE.bucket(ns)).0
}

fn weighted(a: i64, a_count: u64, b: i64, b_count: u64) -> i64 {
    let (a_count, b_count) = (a_count as f64, b_count as f64);
    ((a as f64 * a_count + b as f64 * b_count) / (a_count + b_count).max(1.0)).round() as i64
}

fn summed(a: Totals, b: Totals) -> Totals {
    let sum = |count: fn(&Totals) -> u64| count(&a).saturating_add(count(&b));
    Totals {
        late: sum(|it| it.late),
        overruns: sum(|it| it.overruns),
        deadline_misses: sum(|it| it.deadline_misses),
        lock_waits: sum(|it| it.lock_waits),
        mode_switches: sum(|it| it.mode_switches),
        benign_mode_switches: sum(|it| it.benign_mode_switches),
        estimated: sum(|it| it.estimated),
        unmeasured: sum(|it| it.unmeasured),
    }
}

/// A high estimate of the thread's wake-ups among the lost events: twice its share of the events
/// that arrived, or as many again as were measured if the loss has no number.
pub fn hidden_wakeups(
    own_cpus: impl Iterator<Item = u32>,
    wakeups: u64,
    unmeasured: u64,
    counts: &Counts,
) -> u64 {
    let own_cpus: BTreeSet<u32> = own_cpus.collect();
    let cpus = counts.cpus.iter().filter(|it| own_cpus.len() != 1 || own_cpus.contains(&it.cpu));
    let (mut lost, mut arrived, mut uncounted) = (0.0, 0.0, false);
    for CpuCounts { loss, total, .. } in cpus {
        // A watching agent measures before the link, which can only cost it windows.
        let link = if counts.watch.is_some() { 0 } else { loss.link };
        lost += loss.kernel as f64 + loss.agent as f64 + link as f64;
        arrived += *total as f64;
        uncounted |= loss.uncounted;
    }
    let estimate = (2.0 * lost * wakeups as f64 / f64::max(arrived, 1.0)).ceil().min(lost);
    // Every recording starts in the middle of some wake-ups, so a few unmeasured ones are no sign
    // of loss.
    let telling = lost > 0.0 || unmeasured > wakeups / 20;
    let others = [(uncounted, wakeups), (telling, unmeasured)];
    others.iter().filter(|it| it.0).fold(estimate as u64, |most, it| most.max(it.1))
}
