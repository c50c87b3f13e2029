//! The report as Markdown, with GitHub's and GitLab's tables.

use std::fmt::Write;

use super::{Line, Outline, Separator, Table};
use crate::analysis::counts::Counts;
use crate::text::inert;

/// The report for a wiki or a merge request.
pub fn markdown(counts: &Counts, separator: Separator) -> String {
    let outline = Outline::new(counts, separator);
    let mut out = format!("# Events report\n\n{}", list(&outline.opening));
    for section in &outline.sections {
        let _ = write!(out, "\n## {}\n\n{}", section.title, list(&section.lines));
        out.extend(section.tables.iter().map(table));
    }
    out
}

/// `text` as Markdown that shows it as it is, inside a line or a table's cell.
pub fn markdown_text(text: &str) -> String {
    let chars: Vec<char> = inert(text).chars().collect();
    let in_word = |at: usize| chars.get(at).is_some_and(|c| c.is_alphanumeric());
    let mut out = String::new();
    for (at, &c) in chars.iter().enumerate() {
        match c {
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '&' => out.push_str("&amp;"),
            // Inside a word it marks nothing, and most events' names have one.
            '_' if in_word(at.wrapping_sub(1)) && in_word(at + 1) => out.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '@' => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out
}

fn list(lines: &[Line]) -> String {
    let item = |line: &Line| {
        let strong = if line.alarming { "**" } else { "" };
        format!("- {strong}{}{strong}\n", markdown_text(&line.text))
    };
    lines.iter().map(item).collect()
}

fn table(table: &Table) -> String {
    let rule: String =
        table.layout.chars().map(|side| if side == '>' { "---:|" } else { "---|" }).collect();
    let mut out = format!("\n| {} |\n|{rule}\n", table.heads.join(" | "));
    for row in &table.rows {
        let cells: Vec<_> = row.iter().map(|cell| markdown_text(cell)).collect();
        let _ = writeln!(out, "| {} |", cells.join(" | "));
    }
    out
}
