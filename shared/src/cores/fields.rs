//! Finds a tracepoint's fields by name, and reads them.

use crate::kernel::{Field, Format, Record};
use crate::track::signal::{Duty, Peer};
use crate::track::{LIMIT_NS, Ns};

/// The fields of one format.
#[derive(Clone, Copy)]
pub struct Fields<'a>(Option<&'a Format<'a>>);

impl<'a> Fields<'a> {
    pub fn of(format: &'a Format<'a>) -> Self {
        Self(Some(format))
    }

    /// Stands for a format that has every field.
    pub fn any() -> Self {
        Self(None)
    }

    pub fn get(self, name: &str) -> Option<Field> {
        self.0.map_or(Some(Field::default()), |format| format.field(name))
    }

    /// A field that some kernels lack. It then reads as 0, or as no bytes.
    pub fn optional(self, name: &str) -> Field {
        self.get(name).unwrap_or_default()
    }

    /// Whether the kernel's way to print the event has this word.
    pub fn prints_with(self, word: &str) -> bool {
        let print_format = self.0.map_or("", Format::print_format).as_bytes();
        print_format.windows(word.len()).any(|it| it == word.as_bytes())
    }

    pub fn task(self, pid: &str, name: &str, priority: &str) -> Option<TaskFields> {
        Some(TaskFields {
            pid: self.get(pid)?,
            name: self.get(name)?,
            priority: self.get(priority)?,
        })
    }
}

/// The fields that name a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskFields {
    pub pid: Field,
    pub name: Field,
    pub priority: Field,
}

/// A thread of an out-of-band core. The root thread, which stands for all of Linux, has priority -1.
pub fn core_peer<'a>(record: Record<'a>, task: &TaskFields) -> Peer<'a> {
    let priority = int(record, task.priority).clamp(0, i16::MAX.into()) as i16;
    Peer {
        pid: int(record, task.pid),
        name: record.field(task.name),
        priority,
        duty: Duty::Application,
    }
}

/// Whether a name begins with any of these.
pub fn starts_with_any(name: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|it| name.starts_with(it.as_bytes()))
}

pub fn int(record: Record<'_>, field: Field) -> i32 {
    // Most fields that the tracker reads are a C `int`, which needs no choice of sizes.
    let bytes = record.bytes.get(field.offset.into()..).and_then(<[u8]>::first_chunk::<4>);
    match bytes {
        Some(bytes) if field.size == 4 => record.abi.unsigned(bytes) as i32,
        _ => record.unsigned(field) as i32,
    }
}

pub fn time(record: Record<'_>, field: Field) -> Ns {
    (record.unsigned(field) as Ns).clamp(-LIMIT_NS, LIMIT_NS)
}
