//! What the latency analysis found, as its JSON has it.

use std::ops::Deref;

use dovetrace_shared::track::findings::{Cause, Class, Pace};
use serde::Serialize;

use super::entries::*;
use super::figures::*;
use super::words::word;
use super::{
    CallSite, Chain, Distribution, PhaseTimes, Ran, Reported, ReportedTotal, Silence, Verdict, Who,
};
use crate::stream::{Facts, Loss};

/// Every thread's wake-ups and cycles, and where the CPUs' time went.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Latency {
    /// The version of this JSON.
    pub schema: u32,
    /// Whether all was well.
    pub verdict: Verdict,
    /// The board, and how it was recorded.
    pub recording: Facts,
    /// The first instant covered.
    pub start_ns: u64,
    /// How long the recording is, without the pauses at restarts.
    pub duration_ns: u64,
    /// Events lost anywhere, or null if their number is unknown.
    pub lost: Option<u64>,
    /// Where they were lost.
    pub loss: Loss,
    /// Set if a watching agent measured all this, and there are events only for windows.
    pub watch: Option<Watch>,
    /// How many windows a watch has, listed or not.
    #[serde(skip)]
    pub window_count: u64,
    /// The threads, the one with the worst latency first.
    pub threads: Vec<ThreadLatency>,
    /// The threads that wake each other in turn: those that missed a deadline, the named, the slowest.
    pub chains: Vec<Chain>,
    /// The periodic timers that release no thread, the one with the worst latency first.
    pub handlers: Vec<Handler>,
    /// The late interrupts with the longest delays.
    pub late_interrupts: Vec<LateInterrupt>,
    /// How many came late.
    pub late_interrupts_total: u64,
    /// The stretches without an event that stand out, the longest first.
    pub silences: Vec<Silence>,
    /// Who ran and who preempted whom, if there are switches and no wake-ups.
    pub ran: Vec<Ran>,
    /// The worst of the latencies that other tools wrote into the trace.
    pub reported: Vec<Reported>,
    /// How many each of those tools wrote.
    pub reported_totals: Vec<ReportedTotal>,
    /// What the core's own path usually takes on this board, if enough wake-ups have shown it.
    pub usual_path_ns: Option<u64>,
    /// Each CPU's time.
    pub cpus: Vec<CpuTime>,
    /// Each interrupt on each CPU.
    pub irqs: Vec<IrqTime>,
    /// Events and findings left out because there were more threads than the tables hold.
    pub untracked: u64,
    /// Events that would have named what is unknown, to record next time.
    pub record_next: Vec<String>,
    /// The name of an interrupt, an event or a task that shows it to be of a virtual machine.
    pub guest: Option<String>,
    /// Sentences for the verdict that concern no single thread, such as silences or a hypervisor.
    #[serde(skip)]
    pub remarks: Vec<String>,
    /// What else the reader must know to trust the figures.
    pub notes: Vec<String>,
}

/// One thread. Each list holds the worst, worst first, and `totals` counts them all.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ThreadLatency {
    /// Its last name.
    pub name: String,
    /// Its thread id.
    pub pid: i32,
    /// Tells it from every other thread of this result, and stays the same between snapshots:
    /// how many restarts of the stream came before it, and the tracker's serial number.
    #[serde(skip)]
    pub life: (u32, u64),
    /// Its process, if known.
    pub process: Option<i32>,
    /// Its scheduler.
    #[serde(serialize_with = "word")]
    pub class: Class,
    /// Its own real-time priority, or 0.
    pub priority: i16,
    /// What begins its cycles.
    #[serde(serialize_with = "word")]
    pub pace: Pace,
    /// Whether it has no cycles and mostly runs, as a thread that polls.
    pub never_sleeps: bool,
    /// When it exited, if it is a loop and another went on for long after that.
    pub exited_early_ns: Option<u64>,
    /// Whether it is one of the kernel's own, or is not real-time by design.
    #[serde(skip)]
    pub is_auxiliary: bool,
    /// The latency over which it is late.
    pub threshold_ns: u64,
    /// The response over which it misses its deadline.
    pub deadline_ns: Option<u64>,
    /// Wake-ups measured.
    pub wakeups: u64,
    /// Their latencies; all 0 if there are none.
    pub latency_ns: Percentiles,
    /// The latest of them.
    pub last_latency_ns: i64,
    /// All of them, in buckets.
    pub histogram: Distribution,
    /// The wake-ups with the most latency.
    pub worst: Vec<WorstWakeup>,
    /// Who made it late, the costliest first.
    pub culprits: Vec<CulpritCost>,
    /// The same for the excess in the late wake-ups that stand out from its usual ones.
    pub outliers: Vec<CulpritCost>,
    /// Cycles measured.
    pub cycles: u64,
    /// Their response times.
    pub response_ns: Option<Range>,
    /// Their execution times.
    pub execution_ns: Option<Range>,
    /// The times between their releases.
    pub period_ns: Option<Range>,
    /// How far the latency moved from one cycle to the next.
    pub jitter_ns: Option<Range>,
    /// The phases that it marks, in the order that they have in a cycle.
    pub phases: Vec<PhaseTimes>,
    /// How often marks of it were lost.
    pub mark_losses: u64,
    /// The cycles with the longest response.
    pub longest_cycles: Vec<LongCycle>,
    /// Cycles still busy at their next release.
    pub overruns: Vec<LongCycle>,
    /// Cycles over the deadline.
    pub deadline_misses: Vec<LongCycle>,
    /// Waits for a mutex.
    pub lock_waits: Vec<LockWait>,
    /// Mode switches while at work.
    pub mode_switches: Vec<ModeSwitch>,
    /// Those of its start and exit, or of a thread with no real-time priority.
    pub benign_mode_switches: Vec<ModeSwitch>,
    /// All of `mode_switches`, grouped by call site, the most frequent first.
    pub call_sites: Vec<CallSite>,
    /// How its loop stopped, if it did. A second entry says that it was then killed.
    pub stops: Vec<Stop>,
    /// Who took its CPU while it was at work, the costliest first.
    pub preemptions: Vec<Preemptor>,
    /// The longest of those times, of the ones over its threshold.
    pub longest_preemptions: Vec<Preemption>,
    /// How many there were of each.
    pub totals: ThreadTotals,
    /// Where its time went.
    pub time: ThreadTime,
}

impl Latency {
    /// The sum of a count over all threads.
    pub fn sum(&self, count: impl Fn(&ThreadLatency) -> u64) -> u64 {
        self.threads.iter().map(count).fold(0, u64::saturating_add)
    }

    /// Whether any wake-up's latency is more than a lower bound.
    pub fn has_exact_wakeups(&self) -> bool {
        self.threads.iter().any(|thread| thread.wakeups > thread.totals.at_least)
    }

    /// Cuts each list of the worst to this length.
    pub(super) fn shorten(&mut self, length: usize) {
        self.late_interrupts.truncate(length);
        self.chains.iter_mut().for_each(|chain| chain.worst.truncate(length));
        self.silences.truncate(length);
        self.reported.truncate(length);
        for it in &mut self.threads {
            it.worst.truncate(length);
            it.lock_waits.truncate(length);
            it.longest_preemptions.truncate(length);
            for cycles in [&mut it.longest_cycles, &mut it.overruns, &mut it.deadline_misses] {
                cycles.truncate(length);
            }
            for switches in [&mut it.mode_switches, &mut it.benign_mode_switches] {
                switches.truncate(length);
            }
        }
    }
}

impl ThreadLatency {
    /// Whether it was late, overran, missed, stopped or switched mode at work.
    pub fn has_trouble(&self) -> bool {
        let Totals { late, overruns, deadline_misses, mode_switches, .. } = self.totals.basic;
        [late, overruns, deadline_misses, mode_switches, self.interruptions()] != [0; 5]
            || !self.stops.is_empty()
    }

    /// Whether there is anything to explain, be it trouble or not.
    pub fn is_notable(&self) -> bool {
        self.has_trouble() || self.totals.lock_waits > 0 || self.totals.inversions > 0
    }

    /// Whether it did anything that can be judged.
    pub fn is_measured(&self) -> bool {
        self.wakeups > 0 || self.never_sleeps || self.has_trouble()
    }

    /// The preemptions that count against it: a thread that never sleeps has no wake-up to be late.
    pub fn interruptions(&self) -> u64 {
        if self.never_sleeps { self.totals.long_preemptions } else { 0 }
    }

    /// Whether even its median wake-up is over the threshold, so that the late ones are not the
    /// unusual ones.
    pub fn is_usually_late(&self) -> bool {
        let is_learned = self.worst.iter().any(|wakeup| wakeup.usual_ns().is_some());
        is_learned && i128::from(self.latency_ns.p50) > self.threshold_ns.into()
    }
}

/// A thread's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ThreadTotals {
    #[serde(flatten)]
    pub basic: Totals,
    /// Cycles with a priority inversion.
    pub inversions: u64,
    /// Preemptions over its threshold.
    pub long_preemptions: u64,
    /// Wake-ups that count from an interrupt's entry, so that a delay before it is unseen.
    pub from_irq_entry: u64,
    /// Wake-ups whose latency is only a lower bound.
    pub at_least: u64,
}

impl Deref for ThreadTotals {
    type Target = Totals;

    fn deref(&self) -> &Totals {
        &self.basic
    }
}

/// What one culprit cost a thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CulpritCost {
    /// How.
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    /// Who.
    pub culprit: Option<Who>,
    /// Late wake-ups that it is blamed for.
    pub late: u64,
    /// The sum of its times in them.
    pub total_ns: i64,
    /// The longest of those.
    pub max_ns: i64,
}

/// How much of a thread's time at work one culprit took.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Preemptor {
    #[serde(serialize_with = "word")]
    pub cause: Cause,
    pub culprit: Option<Who>,
    pub count: u64,
    pub total_ns: i64,
    pub max_ns: i64,
}

/// The handler of a periodic timer that releases no thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Handler {
    /// The timer's name, else its address.
    pub timer: String,
    /// Where it last ran.
    pub cpu: u32,
    pub threshold_ns: u64,
    /// How often it ran.
    pub count: u64,
    /// From its dates until it ran.
    pub latency_ns: Range,
    /// How many of those are over the threshold.
    pub late: u64,
    /// How many are over its period.
    pub overruns: u64,
    /// How many of its dates were inferred.
    pub estimated: u64,
}

impl Handler {
    pub fn has_trouble(&self) -> bool {
        self.late > 0 || self.overruns > 0
    }
}
