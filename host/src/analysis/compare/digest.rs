//! A run's digest as it was released. No field can be added.

use std::collections::BTreeMap;

use dovetrace_shared::track;
use serde::{Deserialize, Serialize};

use super::{Fault, Instance};
use crate::analysis::counts::Counts;
use crate::analysis::latency::{
    Cause, CulpritCost, Distribution, Latency, LongCycle, Percentiles, Range, ThreadLatency,
    Totals, WorstWakeup,
};
use crate::analysis::regression::{self, Blame, Culprit, coarse, hidden_wakeups, relax_account};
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
    /// Each CPU's events, by name.
    pub events: BTreeMap<u32, BTreeMap<String, u64>>,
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
    pub culprits: Vec<CulpritCost>,
    /// Its worst fault of each kind. Only the run being judged needs them, so they are not stored.
    #[serde(skip)]
    pub worst: BTreeMap<Fault, Instance>,
    /// Its worst wake-ups, late or not. They are not stored either.
    #[serde(skip)]
    pub worst_wakeups: Vec<WorstWakeup>,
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
            threads: latency.threads.iter().map(|it| ThreadDigest::new(it, counts)).collect(),
            events: regression::events(counts),
        }
    }

    pub(super) fn renewed(&self) -> regression::Digest {
        let Self { watch, duration_ns, lost, untracked, .. } = *self;
        regression::Digest {
            name: self.name.clone(),
            recording: self.recording.clone(),
            threads: self.threads.iter().map(ThreadDigest::renewed).collect(),
            events: self.events.clone(),
            watch,
            duration_ns,
            lost,
            untracked,
            ..Default::default()
        }
    }
}

impl ThreadDigest {
    fn new(thread: &ThreadLatency, counts: &Counts) -> Self {
        let cpus = thread.worst.iter().map(|wakeup| wakeup.cpu);
        Self {
            name: thread.name.clone(),
            pid: thread.pid,
            wakeups: thread.wakeups,
            hidden: hidden_wakeups(cpus, thread.wakeups, thread.totals.unmeasured, counts),
            latency_ns: thread.latency_ns,
            histogram: coarse(&thread.histogram),
            to_sysexit: thread.worst.iter().any(|wakeup| wakeup.measured_to == "sysexit"),
            threshold_ns: thread.threshold_ns,
            deadline_ns: thread.deadline_ns,
            response_ns: thread.response_ns,
            period_ns: thread.period_ns.map(|period| period.mean),
            totals: thread.totals,
            culprits: thread.culprits.clone(),
            worst_wakeups: thread.worst.clone(),
            worst: worst(thread),
        }
    }

    /// Its histogram with each bucket's bounds.
    pub fn distribution(&self) -> Distribution {
        self.renewed().distribution()
    }

    fn renewed(&self) -> regression::ThreadDigest {
        let Self {
            pid,
            wakeups,
            hidden,
            latency_ns,
            to_sysexit,
            threshold_ns,
            deadline_ns,
            response_ns,
            period_ns,
            totals,
            ..
        } = *self;
        let blame = |it: &CulpritCost| Blame {
            who: culprit(it.cause, &it.culprit),
            late: it.late,
            total_ns: it.total_ns,
            max_ns: it.max_ns,
        };
        let longest = |wakeup: &WorstWakeup| {
            let longest = wakeup.segments.iter().max_by_key(|segment| segment.ns)?;
            Some((wakeup.latency_ns, culprit(longest.cause, &longest.culprit)))
        };
        regression::ThreadDigest {
            name: self.name.clone(),
            histogram: self.histogram.clone(),
            culprits: self.culprits.iter().map(blame).collect(),
            worst: self.worst.clone(),
            worst_wakeups: self.worst_wakeups.iter().filter_map(longest).collect(),
            pid,
            wakeups,
            hidden,
            latency_ns,
            to_sysexit,
            threshold_ns,
            deadline_ns,
            response_ns,
            period_ns,
            totals,
            ..Default::default()
        }
    }
}

fn culprit(cause: Cause, name: &Option<String>) -> Culprit {
    let cause = match cause {
        Cause::IrqLate => track::Cause::IrqLate,
        Cause::IrqHandler => track::Cause::IrqHandler,
        Cause::CoreLock => track::Cause::CoreLock,
        Cause::Preempted => track::Cause::Preempted,
        Cause::CrossCpu => track::Cause::CrossCpu,
        Cause::Core => track::Cause::Core,
        Cause::Unknown => track::Cause::Unknown,
    };
    Culprit { cause: cause.into(), name: name.clone() }
}

fn worst(thread: &ThreadLatency) -> BTreeMap<Fault, Instance> {
    let late = thread.worst.first().filter(|wakeup| wakeup.late);
    let cycle = |it: &LongCycle| (it.response_ns, it.verdict.clone());
    let switch = thread.mode_switches.first();
    let all = [
        (Fault::Late, late.map(|it| (it.latency_ns.unsigned_abs(), it.verdict.clone()))),
        (Fault::Overrun, thread.overruns.first().map(cycle)),
        (Fault::DeadlineMiss, thread.deadline_misses.first().map(cycle)),
        (
            Fault::ModeSwitch,
            switch.map(|it| {
                (it.in_band_ns.unwrap_or(0), relax_account(it.reason, &it.syscall, &it.place))
            }),
        ),
    ];
    let instance = |(ns, account)| Instance { ns, account };
    all.into_iter().filter_map(|(fault, worst)| Some((fault, instance(worst?)))).collect()
}
