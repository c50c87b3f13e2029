//! A night for a merge request or a chat.

use super::{changes, context, result_line, tally, thread_rows, worst_cycles};
use crate::lab::{Night, Run};
use crate::output::report::markdown_text;

/// The verdict, then each run. Links count from the results folder.
pub fn markdown(night: &Night) -> String {
    let head = format!("# Nightly latency: {}\n\n{}\n", night.verdict.word(), tally(night));
    head + &night.runs.iter().map(run).collect::<String>()
}

fn run(run: &Run) -> String {
    let title = markdown_text(&format!("{} on {}", run.workload, run.board));
    let mut out = format!("\n## {title}: {}\n", run.verdict.word());
    out += &list("", run.reasons.iter().cloned().chain(result_line(run)));
    for (index, row) in thread_rows(run).iter().enumerate() {
        let cells: Vec<_> = row.iter().map(|cell| markdown_text(cell)).collect();
        let line = format!("| {} |\n", cells.join(" | "));
        let rule = format!("|---|{}\n", "--:|".repeat(row.len() - 1));
        out += &if index == 0 { format!("\n{line}{rule}") } else { line };
    }
    // Indented code has no end that a name could forge.
    let accounts = worst_cycles(run, 4);
    if !accounts.is_empty() {
        out += &format!("\nThe worst cycles:\n\n{accounts}");
    }
    out += &list("\nChanged since the baseline:\n", changes(run).into_iter());
    let links = [("page", &run.page), ("capture", &run.capture)];
    let links = links.iter().filter_map(|(name, to)| Some(format!("[{name}]({})", to.as_ref()?)));
    let facts = [format!("Run {}", run.number), markdown_text(&context(run))];
    let parts: Vec<_> = facts.into_iter().chain(links).filter(|part| !part.is_empty()).collect();
    out + "\n" + &parts.join("; ") + "\n"
}

fn list(title: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("- {}\n", markdown_text(&item))).collect();
    if items.is_empty() { items } else { format!("{title}\n{items}") }
}
