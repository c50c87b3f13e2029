//! What is counted beside the threads: the CPUs', interrupts' and timers' times,
//! summed over restarts of the stream.

use std::collections::BTreeMap;

use dovetrace_shared::track::sums::{HandlerSums, Overall};
use dovetrace_shared::track::{CpuUsage, IrqUsage, Spread};

use super::excerpt::Reading;
use super::names::irq_name;
use super::{CpuTime, IrqTime};
use crate::stream::Catalog;

#[derive(Clone, Debug, Default)]
pub struct Usage {
    cpus: BTreeMap<u32, CpuUsage>,
    irqs: BTreeMap<(u32, i32), Spread>,
    pub handlers: Vec<HandlerSums>,
    pub overall: Overall,
    /// Windows that a watching agent's link had no room for.
    pub dropped_windows: u64,
    /// Whether a watching agent sent version 1 of its sums, which has no stops.
    pub is_version_1: bool,
}

impl Usage {
    pub fn new(
        cpus: impl Iterator<Item = CpuUsage>,
        irqs: impl Iterator<Item = IrqUsage>,
        handlers: Vec<HandlerSums>,
        overall: Overall,
    ) -> Self {
        let cpus = cpus.map(|cpu| (cpu.cpu, cpu)).collect();
        let irqs = irqs.map(|irq| ((irq.cpu, irq.number), irq.handler)).collect();
        Self { cpus, irqs, handlers, overall, ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        for (&cpu, more) in &other.cpus {
            let sum = self.cpus.entry(cpu).or_insert(CpuUsage { cpu, ..CpuUsage::default() });
            add(&mut sum.out_of_band_ns, more.out_of_band_ns);
            add(&mut sum.in_band_ns, more.in_band_ns);
            add(&mut sum.idle_ns, more.idle_ns);
            add(&mut sum.unknown_ns, more.unknown_ns);
            add(&mut sum.irq_ns, more.irq_ns);
        }
        for (&key, &handler) in &other.irqs {
            self.irqs.entry(key).or_default().merge(handler);
        }
        self.handlers.extend(&other.handlers);
        let (own, more) = (&mut self.overall, other.overall);
        own.usual_path_ns = more.usual_path_ns.or(own.usual_path_ns);
        add(&mut own.clock_steps, more.clock_steps);
        add(&mut own.ambiguous_expiries, more.ambiguous_expiries);
        add(&mut own.late_interrupts, more.late_interrupts);
        add(&mut own.untracked, more.untracked);
        self.is_version_1 |= other.is_version_1;
        add(&mut self.dropped_windows, other.dropped_windows);
    }

    /// Takes what an excerpt's lines add.
    pub fn correct(&mut self, reading: &Reading) {
        self.overall.late_interrupts = reading.findings.late_interrupts.len() as u64;
        for opening in &reading.openings {
            self.cpus.entry(opening.cpu).and_modify(|usage| opening.correct(usage));
        }
    }

    /// The tracker counts from a CPU's first event. Where events were lost, the rest of the
    /// recording's `duration_ns` is unknown too.
    pub fn cpus(&self, duration_ns: u64, catalog: &Catalog) -> Vec<CpuTime> {
        let whole = |&(mut cpu): &CpuTime| {
            if catalog.loss.get(&cpu.cpu).is_some_and(|loss| loss.total() != Some(0)) {
                let known = [cpu.out_of_band_ns, cpu.in_band_ns, cpu.idle_ns];
                let rest_ns = known.into_iter().fold(duration_ns, u64::saturating_sub);
                cpu.unknown_ns = cpu.unknown_ns.max(rest_ns);
            }
            cpu
        };
        self.cpus.values().map(whole).collect()
    }

    pub fn irqs(&self, catalog: &Catalog) -> Vec<IrqTime> {
        let time = |(&(cpu, irq), handler): (&(u32, i32), &Spread)| IrqTime {
            cpu,
            irq,
            name: irq_name(irq, catalog).map(Into::into),
            count: handler.count,
            total_ns: handler.sum_ns,
            handler_ns: (*handler).into(),
        };
        self.irqs.iter().map(time).collect()
    }
}
