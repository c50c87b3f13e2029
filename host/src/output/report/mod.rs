//! The per-CPU events report as text, Markdown and CSV.

mod csv;
mod markdown;
mod outline;

use std::fmt::Write;

pub use self::csv::csv;
pub use markdown::markdown;
pub(crate) use markdown::markdown_text;
pub use outline::Separator;
pub(crate) use outline::{Line, Outline, Section, Table};

use super::layout::headed_table;
use crate::analysis::counts::Counts;
use crate::text::inert;

/// The report for a terminal.
pub fn text(counts: &Counts, separator: Separator) -> String {
    let outline = Outline::new(counts, separator);
    let lines = |lines: &[Line]| -> String {
        let mark = |line: &Line| if line.alarming { "! " } else { "" };
        lines.iter().map(|line| format!("{}{}\n", mark(line), inert(&line.text))).collect()
    };
    let mut out = lines(&outline.opening);
    for section in &outline.sections {
        let _ = write!(out, "\n{}\n{}", section.title, lines(&section.lines));
        for shown in &section.tables {
            let table = headed_table(2, shown.layout, shown.heads, shown.rows.iter().cloned());
            let _ = write!(out, "\n{table}");
        }
    }
    out
}
