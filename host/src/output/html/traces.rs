//! What a trace tells apart from its threads' cycles: other tools' figures, silences, and who ran.

use maud::{Markup, html};

use super::frame::{fault_cell, micros_cell, more, table, text_cell};
use crate::analysis::timing::Latency;
use crate::output::latency::silences::line;
use crate::text::{counted, grouped, inert, instant, micros};

/// How many of the tasks that ran are listed.
const MAX_TASKS: usize = 40;

pub fn reported(latency: &Latency) -> Markup {
    let rows = html! {
        @for it in &latency.reported_totals {
            tr { td.l { (it.tool) } (fault_cell(it.late)) (micros_cell(it.max_ns)) td { (grouped(it.count)) } }
        }
    };
    html! {
        @if !latency.reported_totals.is_empty() {
            section #reported {
                h2 { "Reported by other tools" }
                div.shares { (table(&["<Tool", "Late", "Max, µs", "Figures"], rows)) }
                @for (rank, it) in latency.reported.iter().enumerate() {
                    details.cycle open[rank == 0] {
                        summary {
                            b { (micros(it.latency_ns)) " µs" } " " (it.tool)
                            @if let Some(thread) = &it.thread { ": " (inert(thread)) }
                            @if it.disagrees { " · " b.unsure { "the events disagree" } }
                            " " small { "at " (instant(it.at_ns)) " s on CPU " (it.cpu) }
                        }
                        p { (inert(&it.verdict)) }
                        @if !it.stack.is_empty() { p.note { "Its stack: " code { (inert(&it.stack.join(" ← "))) } } }
                    }
                }
            }
        }
    }
}

pub fn silences(latency: &Latency) -> Markup {
    html! {
        @if !latency.silences.is_empty() {
            section #silences {
                h2 { "Silences " small { "stretches without an event that stand out" } }
                @for it in &latency.silences {
                    details.cycle {
                        summary { (inert(&it.verdict)) }
                        p.readout { (line(&it.before)) "\n" (line(&it.after)) }
                    }
                }
            }
        }
    }
}

pub fn ran(latency: &Latency) -> Markup {
    let shown = &latency.ran[..latency.ran.len().min(MAX_TASKS)];
    let rows = html! {
        @for task in shown {
            @let preemptions = task.preemptions.iter().map(|it| {
                let culprit = it.culprit.as_deref().unwrap_or("others");
                format!("{culprit} ({}, up to {} µs)", counted(it.count, "time"), micros(it.max_ns))
            });
            tr {
                (text_cell(&task.name)) td { (task.pid) } (micros_cell(task.ns as i64))
                (text_cell(&preemptions.collect::<Vec<_>>().join(", ")))
            }
        }
    };
    html! {
        @if !shown.is_empty() {
            section #ran {
                h2 { "Who ran" }
                (table(&["<Task", "Pid", "µs", "<Preempted by"], rows))
                (more(shown.len(), latency.ran.len() as u64, "tasks"))
            }
        }
    }
}
