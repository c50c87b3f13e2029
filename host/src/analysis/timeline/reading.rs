//! Turns two readings of the cumulative figures into the rates between them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{CpuPulse, Life, Process, Pulse, ThreadPulse, Worst};
use crate::analysis::counts::Counts;
use crate::analysis::timing::{CpuTime, Latency, ThreadLatency};
use crate::stream::Catalog;

/// The cumulative figures at one instant.
#[derive(Debug, Default)]
pub(super) struct Reading {
    pub latency: Latency,
    /// Each CPU's events.
    events: BTreeMap<u32, u64>,
    elapsed_ns: u64,
    /// Where each thread is in `latency`.
    places: FxHashMap<Life, usize>,
}

impl Reading {
    pub fn new(latency: Latency, events: BTreeMap<u32, u64>, elapsed_ns: u64) -> Self {
        let places = latency.threads.iter().map(|thread| thread.life).zip(0..).collect();
        Self { latency, events, elapsed_ns, places }
    }

    /// The reading at a recording's end.
    pub fn whole(latency: Latency, counts: &Counts) -> Self {
        let events = counts.cpus.iter().map(|cpu| (cpu.cpu, cpu.total)).collect();
        Self::new(latency, events, counts.duration_ns)
    }

    pub fn thread(&self, life: Life) -> Option<&ThreadLatency> {
        self.places.get(&life).map(|&place| &self.latency.threads[place])
    }

    /// The pulse of all that came up to here.
    pub fn pulse(
        &self,
        catalog: &Catalog,
        history: impl FnMut(&ThreadLatency) -> Vec<Option<i64>>,
    ) -> Pulse {
        let all = Stretch { start: &Self::default(), end: self, length_ns: self.elapsed_ns };
        Pulse { whole: true, ..all.pulse(catalog, history) }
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
            Process { sum: ThreadPulse { name, pid, ..ThreadPulse::together(&threads) }, threads }
        };
        let mut processes: Vec<_> = processes.into_iter().map(process).collect();
        processes.sort_by_key(|process| std::cmp::Reverse(process.sum.worst_ns));
        let active = self.end.events.iter().filter(|(_, count)| **count > 0);
        Pulse {
            whole: false,
            verdict: latency.verdict.clone(),
            elapsed_ns: self.end.elapsed_ns,
            windows: latency.watch.as_ref().map(|w| (latency.window_count, w.dropped_windows)),
            loss: latency.loss,
            cpus: active.map(|(&cpu, _)| self.cpu(cpu)).collect(),
            processes,
            chains: latency.chains.clone(),
            worst: Worst::of(latency),
            notes: latency.notes.clone(),
        }
    }

    /// An amount's growth per nanosecond.
    fn growth(&self, before: u64, after: u64) -> f64 {
        after.saturating_sub(before) as f64 / self.length_ns.max(1) as f64
    }

    fn thread(&self, thread: &ThreadLatency) -> ThreadPulse {
        let earlier = self.start.thread(thread.life);
        let (wakeups, time) = earlier.map(|t| (t.wakeups, t.time)).unwrap_or_default();
        ThreadPulse {
            name: thread.name.clone(),
            pid: thread.pid,
            life: Some(thread.life),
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
            phases: thread.phases.clone(),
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
