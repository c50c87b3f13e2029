//! A night for the terminal.

use std::path::Path;

use super::{changes, context, limit_line, result_line, tally, thread_rows, worst_cycles};
use crate::lab::{Night, Outcome, Run};
use crate::output::layout::{paragraph, table};
use crate::text::inert;

/// Each run, then the verdict. `folder` holds the results.
pub fn text(night: &Night, folder: &Path) -> String {
    let runs: String = night.runs.iter().map(|it| run(it, folder) + "\n").collect();
    let (verdict, page) = (night.verdict.word().to_uppercase(), folder.join("index.html"));
    format!("{runs}{verdict}  {}\n{}\n", tally(night), inert(&page.to_string_lossy()))
}

/// One run.
pub(super) fn run(run: &Run, folder: &Path) -> String {
    let verdict = run.verdict.word().to_uppercase();
    let mut out = format!("{verdict}  {} on {}, run {}", run.workload, run.board, run.number);
    let context = context(run);
    out += &if context.is_empty() { "\n".into() } else { format!(" ({})\n", inert(&context)) };
    run.reasons.iter().for_each(|reason| out += &format!("  {}\n", inert(reason)));
    let kept = run.limits.iter().filter(|check| check.verdict == Outcome::Pass);
    let notes = run.comparison.iter().flat_map(|comparison| &comparison.notes);
    let lines = (kept.map(|check| ("kept", limit_line(check))))
        .chain(changes(run).into_iter().map(|change| ("changed", change)))
        .chain(notes.map(|note| ("note", note.clone())))
        .chain(run.capture.iter().map(|it| ("capture", folder.join(it).display().to_string())));
    let lines: Vec<_> = lines.map(|(what, line)| vec![what.into(), line]).collect();
    let result = result_line(run).map(|line| paragraph(2, &line)).unwrap_or_default();
    let figures = table(2, "<>>>>>>>>", &thread_rows(run));
    let mut parts = vec![out, result, figures, worst_cycles(run, 2), table(2, "<<", &lines)];
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}
