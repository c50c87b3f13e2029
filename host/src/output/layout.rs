//! Tables and paragraphs for a terminal.

use unicode_width::UnicodeWidthStr;

use crate::text::inert;

/// The columns that running text takes.
const WIDTH: usize = 76;

/// Rows as aligned lines, each cell made [`inert`]. `layout` has `<` or `>` for each column.
pub fn table(indent: usize, layout: &str, rows: &[Vec<String>]) -> String {
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|c: &String| inert(c).width()).max()
    };
    let widths: Vec<usize> = (0..layout.len()).map(|column| width(column).unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).zip(layout.chars()).map(|((cell, width), side)| {
            let cell = inert(cell);
            let padding = " ".repeat(width - cell.width());
            if side == '>' { padding + &cell } else { cell.into_owned() + &padding }
        });
        format!("{:indent$}{}\n", "", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A [`table`] under a row of headings, or nothing if it has no rows.
pub fn headed_table(
    indent: usize,
    layout: &str,
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let headings = headings.iter().map(|&heading| heading.into()).collect();
    let rows: Vec<_> = [headings].into_iter().chain(rows).collect();
    if rows.len() > 1 { table(indent, layout, &rows) } else { String::new() }
}

/// `text`, made [`inert`], as indented lines that fit a terminal. A figure stays with its unit.
pub fn paragraph(indent: usize, text: &str) -> String {
    let margin = " ".repeat(indent);
    let options = textwrap::Options::new(WIDTH).initial_indent(&margin).subsequent_indent(&margin);
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    // `inert` leaves no NUL.
    textwrap::fill(&inert(text).replace(" µs", "\0µs"), options).replace('\0', " ") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_aligns_wide_characters_and_disarms_escapes() {
        let rows = [vec!["軸".into(), "1".into()], vec!["\x1b[m".into(), "200".into()]];
        assert_eq!(table(1, "<>", &rows), " 軸          1\n \\u{1b}[m  200\n");
    }
}
