//! The CPUs' part of a recording's page: their time, their interrupts and their events.

use maud::{Markup, html};

use super::frame::{bar_cell, key, micros_cell, more, table, text_cell};
use crate::analysis::counts::Counts;
use crate::analysis::timing::Latency;
use crate::output::report::{Outline, Section, Separator, Table};
use crate::text::{counted, grouped, inert, percent};

/// How many rows of a table show before it is unfolded.
const OPEN_ROWS: usize = 12;
/// How many rows the tables of events and tasks share. Each still gets the rows that it shows
/// unfolded.
const MAX_ROWS: usize = 1600;
/// How many interrupts are listed.
const MAX_IRQS: usize = 20;

/// Where each CPU's time went.
pub fn time(latency: &Latency) -> Markup {
    let rows = html! {
        @for cpu in &latency.cpus {
            @let parts = [cpu.out_of_band_ns, cpu.in_band_ns, cpu.idle_ns, cpu.unknown_ns].map(|ns| ns as f64);
            @let whole: f64 = parts.iter().sum();
            tr {
                td.l { "CPU " (cpu.cpu) }
                @for ns in parts { td { (percent(ns, whole)) } }
                td { (percent(cpu.irq_ns as f64, whole)) }
                (bar_cell(&[("oob", parts[0] / whole), ("task", parts[1] / whole), ("idle", parts[2] / whole), ("lost", parts[3] / whole)]))
            }
        }
    };
    html! {
        @if !latency.cpus.is_empty() {
            section #cpus {
                h2 { "CPUs" }
                (table(&["<", "Out-of-band", "In-band", "Idle", "Unknown", "Of all, in IRQs", ""], rows))
                p.legend { (key("oob", "out-of-band")) (key("task", "in-band")) (key("idle", "idle")) (key("lost", "unknown")) }
                (interrupts(latency))
            }
        }
    }
}

fn interrupts(latency: &Latency) -> Markup {
    let mut irqs: Vec<_> = latency.irqs.iter().collect();
    irqs.sort_by_key(|irq| std::cmp::Reverse(irq.handler_ns.max));
    irqs.truncate(MAX_IRQS);
    let rows = html! {
        @for irq in &irqs {
            tr {
                (text_cell(&format!("{} {}", irq.irq, irq.name.as_deref().unwrap_or_default())))
                td { (irq.cpu) } td { (grouped(irq.count)) }
                (micros_cell(irq.handler_ns.mean)) (micros_cell(irq.handler_ns.max))
            }
        }
    };
    html! {
        @if !irqs.is_empty() {
            h3 { "Interrupts" }
            div.shares { (table(&["<IRQ", "CPU", "Count", "Mean, µs", "Longest, µs"], rows)) }
            (more(irqs.len(), latency.irqs.len() as u64, "interrupts"))
        }
    }
}

/// The per-CPU events report, with bars.
pub fn events(counts: &Counts) -> Markup {
    let outline = Outline::new(counts, Separator::Comma);
    let most_rows = (MAX_ROWS / 2 / counts.cpus.len().max(1)).max(OPEN_ROWS);
    let (cpus, windows) = outline.sections.split_at(counts.cpus.len());
    html! {
        section #events {
            h2 { "Events" }
            @if cpus.is_empty() { p { "The recording holds no events." } }
            @for (cpu, section) in counts.cpus.iter().zip(cpus) {
                @let events: Vec<_> = cpu.events.iter().map(|event| event.count).collect();
                @let tasks: Vec<_> = cpu.tasks.iter().map(|task| task.count).collect();
                div id=(format!("cpu-{}", cpu.cpu)) {
                    h3 { "CPU " (cpu.cpu) }
                    (lines(section))
                    div.pair.counts {
                        @for (shown, counts) in section.tables.iter().zip([events, tasks]) {
                            div { (folded(shown, &counts, most_rows)) }
                        }
                    }
                }
            }
            @for section in windows {
                h3 { (section.title) }
                (lines(section))
                @for shown in &section.tables { div.shares { (rows(shown, 0..shown.rows.len(), &[])) } }
            }
        }
    }
}

fn lines(section: &Section) -> Markup {
    // That count takes in the harmless switches, which the threads' figures set apart.
    let lines = section.lines.iter().filter(|line| !line.text.starts_with("Mode switches"));
    html! { ul.lines { @for line in lines { li.bad[line.alarming] { (inert(&line.text)) } } } }
}

fn folded(shown: &Table, counts: &[u64], most_rows: usize) -> Markup {
    let all = shown.rows.len();
    let (open, kept) = (all.min(OPEN_ROWS), all.min(most_rows));
    html! {
        (rows(shown, 0..open, counts))
        @if kept > open {
            details { summary { (kept - open) " more" } (rows(shown, open..kept, counts)) }
        }
        @if all > kept {
            p.note { (counted((all - kept) as u64, "rarer one")) " in " code { "dovetrace report" } "." }
        }
    }
}

/// Some of a table's rows, each with a bar under its name if it has a count.
fn rows(shown: &Table, range: std::ops::Range<usize>, counts: &[u64]) -> Markup {
    let left = |column: usize| shown.layout.as_bytes()[column] == b'<';
    let head = |(column, head)| format!("{}{head}", if left(column) { "<" } else { "" });
    let heads: Vec<_> = shown.heads.iter().enumerate().map(head).collect();
    let bar = |row: usize| {
        let share = *counts.get(row)? as f64 / counts[0] as f64;
        Some(format!("--bar:{:.1}%", 100.0 * share))
    };
    let rows = html! {
        @for row in range {
            tr style=[bar(row)] {
                @for (column, cell) in shown.rows[row].iter().enumerate() {
                    td.l[left(column)] { (inert(cell)) }
                }
            }
        }
    };
    table(&heads.iter().map(String::as_str).collect::<Vec<_>>(), rows)
}
