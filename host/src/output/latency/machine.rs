//! Where the CPUs' time went.

use crate::analysis::latency::{CpuTime, IrqTime};
use crate::output::layout::headed_table;
use crate::text::{grouped, micros, percent};

pub fn cpus(cpus: &[CpuTime]) -> String {
    let row = |cpu: &CpuTime| {
        let parts = [cpu.out_of_band_ns, cpu.in_band_ns, cpu.idle_ns, cpu.unknown_ns];
        let whole: f64 = parts.iter().map(|&ns| ns as f64).sum();
        let shares = parts.into_iter().chain([cpu.irq_ns]).map(|ns| percent(ns as f64, whole));
        [cpu.cpu.to_string()].into_iter().chain(shares).collect()
    };
    let head = ["CPU", "out-of-band", "in-band", "idle", "unknown", "of all, in interrupts"];
    headed_table(0, ">>>>>>", &head, cpus.iter().map(row))
}

pub fn irqs(irqs: &[IrqTime]) -> String {
    let row = |irq: &IrqTime| {
        let number = if irq.irq < 0 { "-".into() } else { irq.irq.to_string() };
        let mut row = vec![irq.cpu.to_string(), number, irq.name.clone().unwrap_or_default()];
        row.push(grouped(irq.count));
        row.extend([irq.handler_ns.mean, irq.handler_ns.max, irq.total_ns].map(micros));
        row
    };
    let head = ["CPU", "IRQ", "name", "count", "mean", "max", "total µs"];
    headed_table(0, ">><>>>>", &head, irqs.iter().map(row))
}
