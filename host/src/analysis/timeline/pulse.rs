//! The threads and CPUs in one stretch of time, as `top` shows them.

use std::collections::BTreeMap;

use super::Run;
use crate::analysis::latency::{CpuTime, Latency, LongCycle, ThreadLatency, WorstWakeup};
use crate::stream::{Catalog, Loss};

/// How many of the worst cycles a pulse lists.
const MAX_WORST: usize = 50;
/// How many steps the history of a whole recording has.
const STEPS: usize = 240;

/// Rates and shares are of the last interval, or of the whole recording. Counts and the worst
/// cases are always of the whole.
#[derive(Clone, Debug, Default)]
pub struct Pulse {
    /// Whether the rates are of the whole recording, and the histories span it.
    pub whole: bool,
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
    /// The worst cycles: those that broke a limit first, then by length.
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
    /// The share with Cobalt threads.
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
    /// The worst latency in each step of time, the latest last.
    pub history: Vec<Option<i64>>,
}

/// One of the worst cycles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worst {
    /// Whose.
    pub thread: String,
    /// That thread's id.
    pub pid: i32,
    /// What happened.
    pub incident: Incident,
}

/// What can be among the worst.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incident {
    /// A wake-up, late or not.
    Wakeup(WorstWakeup),
    /// A cycle still busy at its next release.
    Overrun(LongCycle),
    /// Any other cycle over its deadline.
    DeadlineMiss(LongCycle),
}

impl Incident {
    /// When it was due, and its latency or response.
    pub fn extent_ns(&self) -> (u64, i64) {
        match self {
            Self::Wakeup(wakeup) => (wakeup.due_ns, wakeup.latency_ns),
            Self::Overrun(cycle) | Self::DeadlineMiss(cycle) => {
                (cycle.due_ns, cycle.response_ns as i64)
            }
        }
    }

    /// Whether it broke a limit.
    pub fn is_fault(&self) -> bool {
        !matches!(self, Self::Wakeup(wakeup) if !wakeup.late)
    }
}

/// The cumulative figures at one instant.
#[derive(Debug, Default)]
pub(super) struct Reading {
    pub latency: Latency,
    /// Each CPU's events.
    pub events: BTreeMap<u32, u64>,
}

impl Pulse {
    /// A whole recording.
    pub fn of_run(run: &Run, catalog: &Catalog) -> Self {
        let events = run.counts.cpus.iter().map(|cpu| (cpu.cpu, cpu.total)).collect();
        let end = Reading { latency: run.latency.clone(), events };
        let history = |thread: &ThreadLatency| {
            let mut history = vec![None; STEPS];
            let (width, length) = (run.trends.width_ns(), run.trends.length_ns().max(1));
            let place =
                |ns: u64| ((ns as f64 / length as f64 * STEPS as f64) as usize).min(STEPS - 1);
            for (at_ns, step) in run.trends.of(thread.pid, &thread.name) {
                let seen = (step.seen.count > 0).then_some(step.seen.max_ns);
                let worst = seen.max(step.mean_ns(run.latency.watch.is_some()));
                let covered = place(at_ns.saturating_sub(width / 2))..=place(at_ns);
                history[covered].iter_mut().for_each(|known| *known = worst.max(*known));
            }
            history
        };
        let start = Reading::default();
        let stretch = Stretch { start: &start, end: &end, length_ns: run.counts.duration_ns };
        Self { whole: true, ..stretch.pulse(catalog, history) }
    }
}

/// What happened between two readings.
pub(super) struct Stretch<'a> {
    pub start: &'a Reading,
    pub end: &'a Reading,
    pub length_ns: u64,
}

impl Stretch<'_> {
    pub fn pulse(
        &self,
        catalog: &Catalog,
        mut history: impl FnMut(&ThreadLatency) -> Vec<Option<i64>>,
    ) -> Pulse {
        let latency = &self.end.latency;
        let mut processes = BTreeMap::<i32, Vec<ThreadPulse>>::new();
        for thread in &latency.threads {
            let pulse = ThreadPulse { history: history(thread), ..self.thread(thread) };
            processes.entry(thread.process.unwrap_or(thread.pid)).or_default().push(pulse);
        }
        let process = |(pid, threads): (i32, Vec<ThreadPulse>)| {
            let name = catalog.names.task(pid).unwrap_or(&threads[0].name).into();
            Process { sum: ThreadPulse { name, pid, ..together(&threads) }, threads }
        };
        let mut processes: Vec<_> = processes.into_iter().map(process).collect();
        processes.sort_by_key(|process| std::cmp::Reverse(process.sum.worst_ns));
        Pulse {
            whole: false,
            elapsed_ns: latency.duration_ns,
            windows: latency.watch.as_ref().map(|w| (w.windows.len() as u64, w.dropped_windows)),
            loss: latency.loss,
            cpus: self
                .end
                .events
                .iter()
                .filter(|(_, n)| **n > 0)
                .map(|(&n, _)| self.cpu(n))
                .collect(),
            processes,
            worst: worst(latency),
            notes: latency.notes.clone(),
        }
    }

    /// The same thread at the start. It may have been renamed since, or share its pid with one
    /// that is gone.
    pub fn earlier(&self, thread: &ThreadLatency) -> Option<&ThreadLatency> {
        let could_be = |earlier: &&ThreadLatency| {
            earlier.pid == thread.pid
                && earlier.wakeups <= thread.wakeups
                && earlier.time.waiting_ns <= thread.time.waiting_ns
        };
        let likeness = |earlier: &&ThreadLatency| (earlier.name == thread.name, earlier.wakeups);
        self.start.latency.threads.iter().filter(could_be).max_by_key(likeness)
    }

    /// `amount`'s growth per nanosecond.
    fn growth(&self, before: u64, after: u64) -> f64 {
        after.saturating_sub(before) as f64 / self.length_ns.max(1) as f64
    }

    fn thread(&self, thread: &ThreadLatency) -> ThreadPulse {
        let (wakeups, time) = self.earlier(thread).map(|t| (t.wakeups, t.time)).unwrap_or_default();
        ThreadPulse {
            name: thread.name.clone(),
            pid: thread.pid,
            wakeup_rate: 1e9 * self.growth(wakeups, thread.wakeups),
            out_of_band: self.growth(time.out_of_band_ns, thread.time.out_of_band_ns).min(1.0),
            in_band: self.growth(time.in_band_ns, thread.time.in_band_ns).min(1.0),
            waiting: self.growth(time.waiting_ns, thread.time.waiting_ns).min(1.0),
            sync_waits: thread.time.sync_waits,
            mode_switches: thread.totals.mode_switches,
            overruns: thread.totals.overruns,
            late: thread.totals.late,
            now_ns: (thread.wakeups > wakeups).then_some(thread.last_latency_ns),
            worst_ns: (thread.wakeups > 0).then_some(thread.latency_ns.max),
            threshold_ns: thread.threshold_ns,
            history: Vec::new(),
        }
    }

    fn cpu(&self, cpu: u32) -> CpuPulse {
        let grown = |of: &dyn Fn(&Reading) -> u64| self.growth(of(self.start), of(self.end));
        let time = |part: fn(&CpuTime) -> u64| {
            grown(&|reading| reading.latency.cpus.iter().find(|c| c.cpu == cpu).map_or(0, part))
        };
        let (out_of_band, in_band) = (time(|c| c.out_of_band_ns), time(|c| c.in_band_ns));
        let known = Some(out_of_band + in_band + time(|c| c.idle_ns)).filter(|&known| known > 0.0);
        let irqs = |reading: &Reading| {
            let irqs = reading.latency.irqs.iter().filter(|irq| irq.cpu == cpu);
            irqs.fold(0, |sum: u64, irq| sum.saturating_add(irq.count))
        };
        CpuPulse {
            cpu,
            load: known.map(|known| (out_of_band + in_band) / known),
            out_of_band: known.map(|known| out_of_band / known),
            irq_rate: 1e9 * grown(&irqs),
            event_rate: 1e9 * grown(&|reading| reading.events.get(&cpu).copied().unwrap_or(0)),
        }
    }
}

fn together(threads: &[ThreadPulse]) -> ThreadPulse {
    let mut sum = ThreadPulse { threshold_ns: u64::MAX, ..ThreadPulse::default() };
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

fn worst(latency: &Latency) -> Vec<Worst> {
    let mut worst = Vec::new();
    for thread in &latency.threads {
        let misses = thread.deadline_misses.iter().filter(|miss| !thread.overruns.contains(miss));
        let incidents = (thread.worst.iter().cloned().map(Incident::Wakeup))
            .chain(thread.overruns.iter().cloned().map(Incident::Overrun))
            .chain(misses.cloned().map(Incident::DeadlineMiss));
        let pid = thread.pid;
        worst.extend(incidents.map(|incident| Worst {
            thread: thread.name.clone(),
            pid,
            incident,
        }));
    }
    worst.sort_by_key(|w| std::cmp::Reverse((w.incident.is_fault(), w.incident.extent_ns().1)));
    worst.truncate(MAX_WORST);
    worst
}
