//! Finds a tracepoint's fields by name, and reads them.

use core::cell::Cell;

use crate::kernel::{Abi, Format, Reader, Record};
use crate::track::signal::{Duty, Peer};
use crate::track::{LIMIT_NS, Ns};

/// The fields of one format.
pub struct Fields<'a> {
    format: Option<&'a Format<'a>>,
    is_lacking: Cell<bool>,
}

impl<'a> Fields<'a> {
    /// With no format, it stands for one that has every field.
    pub fn of(format: Option<&'a Format<'a>>) -> Self {
        Self { format, is_lacking: Cell::new(false) }
    }

    /// Whether it has all that it was asked to [`get`](Self::get).
    pub fn are_all_there(&self) -> bool {
        !self.is_lacking.get()
    }

    pub fn has(&self, name: &str) -> bool {
        self.format.is_none_or(|format| format.field(name).is_some())
    }

    /// A field without which the tracepoint is of no use.
    pub fn get(&self, name: &str) -> Field {
        let field = self.optional(name);
        let is_absent = || field.0.field().size == 0 && !self.has(name);
        self.is_lacking.update(|is_lacking| is_lacking || is_absent());
        field
    }

    /// A field that some kernels lack. It then reads as 0, or as no bytes.
    pub fn optional(&self, name: &str) -> Field {
        let field = self.format.and_then(|format| format.field(name)).unwrap_or_default();
        Field(Reader::new(field, self.format.map_or(Abi::LITTLE_64, |format| format.abi)))
    }

    /// Whether the kernel's way to print the event has this word.
    pub fn prints_with(&self, word: &str) -> bool {
        let print_format = self.format.map_or("", Format::print_format).as_bytes();
        print_format.windows(word.len()).any(|it| it == word.as_bytes())
    }

    pub fn task(&self, pid: &str, name: &str, priority: &str) -> TaskFields {
        TaskFields { pid: self.get(pid), name: self.get(name), priority: self.get(priority) }
    }
}

/// One field of a tracepoint's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field(Reader);

impl Field {
    #[inline(always)]
    pub fn unsigned(&self, record: &Record<'_>) -> u64 {
        self.0.unsigned(*record)
    }

    #[inline(always)]
    pub fn int(&self, record: &Record<'_>) -> i32 {
        self.unsigned(record) as i32
    }

    #[inline(never)]
    pub fn time(&self, record: &Record<'_>) -> Ns {
        (self.unsigned(record) as Ns).clamp(-LIMIT_NS, LIMIT_NS)
    }

    /// Its bytes. Those of text may be stale after a NUL.
    #[inline(always)]
    pub fn bytes<'a>(&self, record: &Record<'a>) -> &'a [u8] {
        self.0.bytes(*record)
    }

    pub fn text<'a>(&self, record: &Record<'a>) -> &'a [u8] {
        record.text(self.0.field())
    }

    pub fn array<'a>(&self, record: &Record<'a>) -> impl Iterator<Item = u64> + 'a {
        record.array(self.0.field())
    }
}

/// The fields that name a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskFields {
    pub pid: Field,
    pub name: Field,
    pub priority: Field,
}

impl TaskFields {
    /// A thread of an out-of-band core.
    pub fn core_peer<'a>(&self, record: &Record<'a>) -> Peer<'a> {
        Peer { name: self.name.bytes(record), ..nameless_peer(record, &self.pid, &self.priority) }
    }
}

/// The same for an event that has no name. The root thread, which stands for all of Linux, has
/// priority -1.
#[inline(always)]
pub fn nameless_peer(record: &Record<'_>, pid: &Field, priority: &Field) -> Peer<'static> {
    let priority = priority.int(record).clamp(0, i16::MAX.into()) as i16;
    Peer { pid: pid.int(record), name: &[], priority, duty: Duty::Application }
}
