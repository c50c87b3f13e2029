//! What belongs to no thread: the CPUs' time, interrupts and timers' handlers.

use crate::analysis::timing::{CpuTime, Handler, IrqTime, LateInterrupt, Ran, Who};
use crate::output::layout::headed_table;
use crate::text::{counted, grouped, instant, micros, percent};

/// How many of the tasks that ran are listed.
const TASKS_LISTED: usize = 20;

pub fn ran(tasks: &[Ran]) -> String {
    let rows = tasks.iter().take(TASKS_LISTED).flat_map(|task| {
        let own = [task.name.clone(), task.pid.to_string(), micros(task.ns as i64)];
        let preemptions = task.preemptions.iter().map(|it| {
            let culprit = it.culprit.as_deref().unwrap_or("others").into();
            vec![culprit, grouped(it.count), micros(it.total_ns), micros(it.max_ns)]
        });
        let preemptions = preemptions.chain(task.preemptions.is_empty().then(Vec::new));
        let firsts = [own].into_iter().chain(std::iter::repeat_with(Default::default));
        firsts.zip(preemptions).map(|(first, rest)| [first.to_vec(), rest].concat())
    });
    let head = ["who ran", "pid", "µs", "preempted by", "times", "total µs", "max µs"];
    let rest = (tasks.len() > TASKS_LISTED)
        .then(|| format!("and {} more\n", grouped((tasks.len() - TASKS_LISTED) as u64)));
    headed_table(0, "<>><>>>", &head, rows) + &rest.unwrap_or_default()
}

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

pub fn handlers(handlers: &[Handler]) -> String {
    let row = |it: &Handler| {
        let mut row = vec![it.timer.clone(), it.cpu.to_string(), grouped(it.count)];
        row.extend([it.latency_ns.min, it.latency_ns.mean, it.latency_ns.max].map(micros));
        row.extend([it.late, it.overruns].map(grouped));
        row
    };
    let head = ["timer with no thread", "CPU", "runs", "min", "mean", "max µs", "late", "overruns"];
    headed_table(0, "<>>>>>>>", &head, handlers.iter().map(row))
}

pub fn late_interrupts(worst: &[LateInterrupt], total: u64) -> String {
    let name = |who: &Option<Who>| who.as_deref().unwrap_or("-").to_owned();
    let row = |it: &LateInterrupt| {
        let late =
            format!("{}{}", if it.estimated { "est. " } else { "" }, micros(it.late_ns as i64));
        let place = it.landing.iter().map(|landing| format!(", in {}", landing.place()));
        let task = [name(&it.task)].into_iter().chain(place).collect();
        vec![instant(it.due_ns), it.cpu.to_string(), late, name(&it.source), task]
    };
    let head = ["due at", "CPU", "late µs", "for", "the CPU was with"];
    let all = counted(total.max(worst.len() as u64), "late interrupt");
    let shown = match worst.len() {
        0 => return String::new(),
        some if (some as u64) < total => format!("; the worst {some}"),
        _ => String::new(),
    };
    format!("{all}{shown}:\n{}", headed_table(2, ">>><<", &head, worst.iter().map(row)))
}
