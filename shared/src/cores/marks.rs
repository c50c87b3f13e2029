//! The events by which a program marks the phases of its cycle.

use super::fields::{Field, Fields};
use crate::kernel::Record;
use crate::track::phases::{Label, Mark};

/// What `trace_marker` and `xnftrace_printf()` write. It cannot be enabled or disabled.
pub const PRINT: (&str, &str) = ("ftrace", "print");
/// The agent's event for a mark of `dovetrace.h`.
pub const STORED: (&str, &str) = ("dovetrace", "dovetrace_mark");
/// Its `kind` where marks are missing. The header's own kinds are `M`, `B` and `E`.
pub const LOST: u8 = b'L';
/// Each event that carries marks, as `subsystem:event`. None occurs unless a program marks.
pub const EVENTS: &[&str] = &[
    "ftrace:print",
    "dovetrace:dovetrace_mark",
    "cobalt_core:cobalt_trace_longval",
    "evl:evl_trace",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tracepoint {
    Text { text: Field },
    Special { id: Field },
    Stored { kind: Field, name: Field },
}

impl Tracepoint {
    pub fn bind(name: &str, fields: &Fields<'_>) -> Option<Self> {
        Some(match name {
            "print" => Self::Text { text: fields.get("buf") },
            "evl_trace" => Self::Text { text: fields.get("msg") },
            "cobalt_trace_longval" => Self::Special { id: fields.get("id") },
            "dovetrace_mark" => Self::Stored { kind: fields.get("kind"), name: fields.get("name") },
            _ => return None,
        })
    }

    pub fn read(&self, record: &Record<'_>) -> Option<Mark> {
        // A handler's event has the pid of the thread that it interrupted.
        if record.flags() & (Record::HARDIRQ | Record::SOFTIRQ) != 0 {
            return None;
        }
        match self {
            Self::Text { text } => of_text(text.text(record).trim_ascii()),
            Self::Special { id } => Some(Mark::Next(Label::of_id(id.unsigned(record) as u8))),
            Self::Stored { kind, name } => match kind.bytes(record).first()? {
                b'M' => Label::new(name.text(record)).map(Mark::Next),
                b'B' => Label::new(name.text(record)).map(Mark::Begin),
                b'E' => Some(Mark::End),
                &LOST => Some(Mark::Lost),
                _ => None,
            },
        }
    }
}

/// Plain text, or atrace's `B|pid|name` and `E`. Its counters and asynchronous slices mark no phase.
fn of_text(text: &[u8]) -> Option<Mark> {
    match text {
        [b'E'] | [b'E', b'|', ..] => Some(Mark::End),
        [b'B', b'|', rest @ ..] => {
            let mut parts = rest.split(|&byte| byte == b'|');
            let pid = parts.next()?;
            Label::new(parts.next().unwrap_or(pid)).map(Mark::Begin)
        }
        [b'A'..=b'Z', b'|', b'0'..=b'9', ..] => None,
        _ => Label::new(text).map(Mark::Next),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_a_plain_mark_or_in_the_form_of_atrace() {
        let read = Label::new(b"read");
        for (text, mark) in [
            ("read", read.map(Mark::Next)),
            ("B|412|read", read.map(Mark::Begin)),
            ("B|412|read|axis=2", read.map(Mark::Begin)),
            ("B|read", read.map(Mark::Begin)),
            ("E", Some(Mark::End)),
            ("E|412|read", Some(Mark::End)),
            ("C|412|depth|7", None),
            ("S|412|job|1", None),
            ("", None),
        ] {
            assert_eq!(of_text(text.as_bytes()), mark, "{text}");
        }
    }
}
