//! What other tools wrote into the trace.

use super::Excerpts;
use crate::analysis::timing::{Reported, ReportedTotal};
use crate::output::layout::{headed_table, paragraph};
use crate::text::{grouped, micros};

/// How many figures are listed where they are not late.
const ON_TIME_LISTED: usize = 3;
/// How many frames of a stack are named.
const CALLERS: usize = 12;

pub fn text(totals: &[ReportedTotal], worst: &[Reported], excerpts: Excerpts<'_>) -> String {
    let row = |it: &ReportedTotal| {
        vec![it.tool.into(), grouped(it.count), micros(it.max_ns), grouped(it.late)]
    };
    let head = ["reported by", "samples", "max µs", "late"];
    let listed = worst.iter().enumerate().filter(|(rank, it)| it.late || *rank < ON_TIME_LISTED);
    let accounts = listed.map(|(_, it)| {
        let callers = it.stack[..it.stack.len().min(CALLERS)].join(" < ");
        let stack = (!callers.is_empty()).then(|| paragraph(4, &format!("Its stack: {callers}")));
        paragraph(2, &it.verdict) + &stack.unwrap_or_default() + &excerpts(it.start_ns(), it.at_ns)
    });
    let table = headed_table(0, "<>>>", &head, totals.iter().map(row));
    [table].into_iter().chain(accounts).collect::<Vec<_>>().join("\n")
}
