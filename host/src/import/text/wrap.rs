//! Whether a line is the rest of the event before it, and how to join the two.

use super::lines::Line;
use super::values::key_of;

/// How many lines from the first event on show how a text is wrapped.
pub const SAMPLE_LINES: usize = 256;
/// Mail is wrapped narrower than any terminal.
const MIN_TERMINAL_WIDTH: usize = 80;

/// How long lines were broken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wrap {
    #[default]
    Unbroken,
    /// Between words, to fit about this many columns.
    Words(usize),
    /// Anywhere, after exactly this many columns.
    Columns(usize),
}

/// The last line of an event so far.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    width: usize,
    is_prefixed: bool,
    ends_in_hyphen: bool,
}

impl Edge {
    pub fn of(line: &Line) -> Self {
        let ends_in_hyphen = matches!(line.whole.as_bytes(), [.., b'A'..=b'z', b'-']);
        Self { width: line.width(), is_prefixed: line.is_prefixed(), ends_in_hyphen }
    }

    /// The edge once `line` is added. A terminal's row can start with anything, even `>`.
    pub fn after(self, line: &Line) -> Self {
        Self { is_prefixed: self.is_prefixed, ..Self::of(line) }
    }
}

impl Wrap {
    /// The ways in which `lines` may be wrapped, the likeliest first.
    pub fn candidates(lines: &[Line]) -> Vec<Self> {
        let is_broken = |(line, next): &(&Line, &Line)| {
            line.heading.is_some() && next.heading.is_none() && may_continue(next.text())
        };
        let breaks: Vec<_> = lines.iter().zip(lines.iter().skip(1)).filter(is_broken).collect();
        let headings = lines.iter().filter(|line| line.heading.is_some());
        let width = headings.map(Line::width).max().unwrap_or(0);
        // A terminal's copy leaves out a space at the end of a row.
        let full = breaks.iter().filter(|(line, _)| line.width() + 1 >= width).count();
        let fills_rows = full >= 2 && full + 1 >= breaks.len();
        let has_keys = breaks.iter().any(|(_, next)| key_of(next.text()).is_some());
        let (words, columns) = (Self::Words(width), Self::Columns(width));
        if breaks.is_empty() {
            vec![Self::Unbroken]
        } else if fills_rows && width >= MIN_TERMINAL_WIDTH {
            vec![columns, words]
        } else if has_keys || breaks.len() > lines.len() / 4 {
            vec![words, columns]
        } else {
            vec![Self::Unbroken, columns]
        }
    }

    /// What goes between an event's last line and `next`, with the part of `next` to add; `None`
    /// if `next` is something else.
    pub fn joint(
        self,
        edge: Edge,
        next: &Line,
        is_whole: impl FnOnce() -> bool,
    ) -> Option<(&'static str, &str)> {
        let text = next.text();
        let row = if edge.is_prefixed { next.after_prefix() } else { &next.whole };
        let first = text.split_whitespace().next().or_else(|| row.split_whitespace().next());
        let word = first.filter(|word| !is_prompt(word))?;
        let space = if edge.ends_in_hyphen && key_of(text).is_none() { "" } else { " " };
        match self {
            Self::Columns(full) if edge.width == full => Some(("", row)),
            Self::Columns(full) if edge.width + 1 == full => Some((" ", row)),
            _ if next.is_blank() => None,
            Self::Words(full) if edge.width + 1 + word.len() >= full => Some((space, text)),
            _ => (key_of(text).is_some()
                || matches!(word, "==>" | "->")
                || word.starts_with("<-")
                || !is_whole())
            .then_some((space, text)),
        }
    }
}

/// Whether a blank line follows every other, as where each became a paragraph of HTML.
pub fn is_double_spaced(lines: &[Line]) -> bool {
    let blank = lines.iter().skip(1).step_by(2).filter(|line| line.is_blank()).count();
    blank >= 2 && 10 * blank >= 9 * (lines.len() / 2)
}

fn may_continue(text: &str) -> bool {
    text.split_whitespace().next().is_some_and(|word| word != "=>" && !is_prompt(word))
}

fn is_prompt(word: &str) -> bool {
    word.ends_with(['#', '$'])
        || (word.contains('@') && !word.contains('='))
        || matches!(word, "/" | "~" | "^C" | "```")
}
