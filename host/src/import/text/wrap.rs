//! Whether a line is the rest of the event before it, and how to join the two.

use super::lines::Line;
use super::values::key_of;

/// How many lines from the first event on show how a text is wrapped.
pub const SAMPLE_LINES: usize = 64;
/// Mail is wrapped narrower than any terminal.
const MIN_TERMINAL_WIDTH: usize = 80;

/// How long lines were broken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    Unbroken,
    /// Between words, to fit about this many columns.
    Words(usize),
    /// Anywhere, after exactly this many columns.
    Columns(usize),
}

impl Layout {
    pub fn of(first: &Line, rest: &[Line]) -> Self {
        let lines = || [first].into_iter().chain(rest);
        let is_broken = |(line, next): &(&Line, &Line)| {
            line.heading.is_some() && next.heading.is_none() && may_continue(next.text())
        };
        let breaks: Vec<_> = lines().zip(rest).filter(is_broken).collect();
        let width =
            lines().filter(|line| line.heading.is_some()).map(Line::width).max().unwrap_or(0);
        // A terminal's copy leaves out a space at the end of a row.
        let full = breaks.iter().filter(|(line, _)| line.width() + 1 >= width).count();
        if width >= MIN_TERMINAL_WIDTH && full >= 2 && full + 1 >= breaks.len() {
            Self::Columns(width)
        } else if breaks.iter().any(|(_, next)| key_of(next.text()).is_some()) {
            Self::Words(width)
        } else {
            Self::Unbroken
        }
    }

    /// What goes between an event's last line, which has `width` columns, and `next`, with the
    /// part of `next` to add; `None` if `next` is something else.
    pub fn joint(
        self,
        width: usize,
        next: &Line,
        is_whole: impl FnOnce() -> bool,
    ) -> Option<(&'static str, &str)> {
        let text = next.text();
        let word = text.split_whitespace().next()?;
        match self {
            _ if is_prompt(word) => None,
            Self::Columns(full) if width == full => Some(("", &next.whole)),
            Self::Columns(full) if width + 1 == full => Some((" ", &next.whole)),
            Self::Words(full) if width + 1 + word.len() >= full => Some((" ", text)),
            _ => (key_of(text).is_some() || word == "==>" || !is_whole()).then_some((" ", text)),
        }
    }
}

fn may_continue(text: &str) -> bool {
    text.split_whitespace().next().is_some_and(|word| word != "=>" && !is_prompt(word))
}

fn is_prompt(word: &str) -> bool {
    word.ends_with(['#', '$'])
        || (word.contains('@') && !word.contains('='))
        || matches!(word, "/" | "~" | "^C" | "```")
}
