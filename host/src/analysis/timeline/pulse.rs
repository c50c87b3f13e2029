//! The threads and CPUs in one stretch of time, as `top` shows them.

use super::reading::Reading;
use super::{Life, Run, Subject, Worst};
use crate::analysis::timing::{Chain, PhaseTimes, ThreadLatency, Verdict};
use crate::stream::{Catalog, Loss};

/// How many steps the history of a whole recording has.
const STEPS: usize = 240;

/// Rates and shares are of the last interval, or of the whole recording. Counts and the worst
/// cases are always of the whole.
#[derive(Clone, Debug, Default)]
pub struct Pulse {
    /// Whether the rates are of the whole recording, and the histories span it.
    pub whole: bool,
    /// Whether all was well so far.
    pub verdict: Verdict,
    /// How long the recording is so far.
    pub elapsed_ns: u64,
    /// In watch mode, the windows that arrived and those dropped.
    pub windows: Option<(u64, u64)>,
    /// The events lost.
    pub loss: Loss,
    /// Each CPU that had an event.
    pub cpus: Vec<CpuPulse>,
    /// The threads by process, the one with the worst latency first.
    pub processes: Vec<Process>,
    /// The chains that they form.
    pub chains: Vec<Chain>,
    /// The worst cycles, the gravest first.
    pub worst: Vec<Worst>,
    /// What else the reader must know to trust the figures.
    pub notes: Vec<String>,
}

/// One CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuPulse {
    /// Its number.
    pub cpu: u32,
    /// The share of its time not idle, if the events tell.
    pub load: Option<f64>,
    /// The share with out-of-band threads.
    pub out_of_band: Option<f64>,
    /// Interrupts per second.
    pub irq_rate: f64,
    /// Events per second.
    pub event_rate: f64,
}

/// The measured threads of one process.
#[derive(Clone, Debug)]
pub struct Process {
    /// All of them together, under the process's name and pid.
    pub sum: ThreadPulse,
    /// Each, the one with the worst latency first.
    pub threads: Vec<ThreadPulse>,
}

/// One thread, or several together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadPulse {
    /// Its name.
    pub name: String,
    /// Its thread id.
    pub pid: i32,
    /// Tells it from other threads with that id; none for a process.
    pub life: Option<Life>,
    /// Wake-ups per second.
    pub wakeup_rate: f64,
    /// Its share of one CPU, out-of-band.
    pub out_of_band: f64,
    /// The same in-band.
    pub in_band: f64,
    /// The share of the time that it was blocked; the mean for several.
    pub waiting: f64,
    /// Its waits on synchronisation objects.
    pub sync_waits: u64,
    /// Its mode switches while at work.
    pub mode_switches: u64,
    /// Its overruns.
    pub overruns: u64,
    /// Its late wake-ups.
    pub late: u64,
    /// Its latest latency, if it woke up in the interval.
    pub now_ns: Option<i64>,
    /// Its worst.
    pub worst_ns: Option<i64>,
    /// The latency over which it is late.
    pub threshold_ns: u64,
    /// The phases that it marks; none for a process.
    pub phases: Vec<PhaseTimes>,
    /// The worst latency in each step of time, the latest last.
    pub history: Vec<Option<i64>>,
}

impl Pulse {
    /// A whole recording.
    pub fn of_run(run: &Run, catalog: &Catalog) -> Self {
        let history = |thread: &ThreadLatency| {
            let mut history = vec![None; STEPS];
            let (width, length) = (run.trends.width_ns(), run.trends.length_ns().max(1));
            let place =
                |ns: u64| ((ns as f64 / length as f64 * STEPS as f64) as usize).min(STEPS - 1);
            for (at_ns, step) in run.trends.of(thread.life, Subject::Wakeup) {
                let seen = (step.seen.count > 0).then_some(step.seen.max_ns);
                let worst = seen.max(step.mean_ns(run.latency.watch.is_some()));
                let covered = place(at_ns.saturating_sub(width / 2))..=place(at_ns);
                history[covered].iter_mut().for_each(|known| *known = worst.max(*known));
            }
            history
        };
        Reading::whole(run.latency.clone(), &run.counts).pulse(catalog, history)
    }
}

impl ThreadPulse {
    /// Several threads as one, with no name.
    pub(super) fn together(threads: &[Self]) -> Self {
        let mut sum = Self { threshold_ns: u64::MAX, ..Self::default() };
        for thread in threads {
            sum.wakeup_rate += thread.wakeup_rate;
            sum.out_of_band += thread.out_of_band;
            sum.in_band += thread.in_band;
            sum.waiting += thread.waiting / threads.len() as f64;
            sum.sync_waits = sum.sync_waits.saturating_add(thread.sync_waits);
            sum.mode_switches = sum.mode_switches.saturating_add(thread.mode_switches);
            sum.overruns = sum.overruns.saturating_add(thread.overruns);
            sum.late = sum.late.saturating_add(thread.late);
            sum.now_ns = sum.now_ns.max(thread.now_ns);
            if thread.worst_ns > sum.worst_ns {
                (sum.worst_ns, sum.threshold_ns) = (thread.worst_ns, thread.threshold_ns);
            }
            // Histories end at the same instant, and a younger thread's is shorter.
            let missing = thread.history.len().saturating_sub(sum.history.len());
            sum.history.splice(0..0, std::iter::repeat_n(None, missing));
            for (known, step) in sum.history.iter_mut().rev().zip(thread.history.iter().rev()) {
                *known = (*known).max(*step);
            }
        }
        sum
    }
}
