//! The part of a recording's page on timers with no thread, and on late interrupts.

use maud::{Markup, html};

use super::frame::{fault_cell, micros_cell, more, table, text_cell};
use crate::analysis::timing::Latency;
use crate::text::{grouped, instant, micros};

pub fn section(latency: &Latency) -> Markup {
    let (handlers, late) = (&latency.handlers, &latency.late_interrupts);
    let handler_rows = html! {
        @for it in handlers {
            tr {
                (text_cell(&it.timer)) td { (it.cpu) } td { (grouped(it.count)) }
                @for ns in [it.latency_ns.min, it.latency_ns.mean, it.latency_ns.max] { (micros_cell(ns)) }
                (fault_cell(it.late)) (fault_cell(it.overruns))
            }
        }
    };
    let late_rows = html! {
        @for it in late {
            tr {
                td.l { (instant(it.due_ns)) } td { (it.cpu) }
                td { @if it.estimated { small { "estimated " } } (micros(it.late_ns as i64)) }
                @for who in [&it.source, &it.task] { (text_cell(who.as_deref().unwrap_or_default())) }
            }
        }
    };
    html! {
        @if !handlers.is_empty() {
            section #handlers {
                h2 { "Timers with no thread " small { "latency in µs" } }
                (table(&["<Timer", "CPU", "Runs", "Min", "Mean", "Max", "Late", "Overruns"], handler_rows))
            }
        }
        @if !late.is_empty() {
            section #late-interrupts {
                h2 { "Late interrupts" }
                (table(&["<Due at, s", "CPU", "Late, µs", "<For", "<The CPU was with"], late_rows))
                (more(late.len(), latency.late_interrupts_total, "late interrupts"))
            }
        }
    }
}
