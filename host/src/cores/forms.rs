//! How to describe a tracepoint whose fields are read back from its text.

use dovetrace_shared::glob;

/// A field's type, and how its value is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    Long,
    Unsigned,
    /// A pointer or a mask, which can lack its `0x`.
    Hex,
    /// A trap's number, which Xenomai 3.1 prints in hex without `0x`.
    Trap,
    Text,
    /// A task's name. The scheduler plugins of trace-cmd and KernelShark read it only as an array.
    Comm,
    /// A function's name or address.
    Function,
    /// A number, or the word at that place in this list.
    Named(&'static str),
    /// A number, or these words joined by `|`.
    Names(&'static [(&'static str, u64)]),
    /// A number, or a decimal fraction of a unit that is this many digits larger.
    Scaled(u32),
    /// Nanoseconds, or microseconds if `us` follows.
    Nanos,
    /// Nanoseconds, printed as microseconds with or without a fraction.
    Micros,
    /// A call depth: a number, or an indentation of two spaces for each level.
    Indent,
    /// This many longs.
    Array(usize),
    /// Addresses up to the record's end.
    Stack,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Its name in the kernel's format.
    pub name: &'static str,
    /// Its name in the kernel's text.
    pub label: &'static str,
    pub kind: Kind,
    /// Whether some printers or kernels leave it out. It is then 0.
    pub is_optional: bool,
}

pub const fn field(name: &'static str, kind: Kind) -> Field {
    Field { name, label: name, kind, is_optional: false }
}

pub const fn maybe(name: &'static str, kind: Kind) -> Field {
    Field { is_optional: true, ..field(name, kind) }
}

pub const fn labelled(name: &'static str, label: &'static str, kind: Kind) -> Field {
    Field { label, ..field(name, kind) }
}

#[derive(Clone, Copy, Debug)]
pub struct Tracepoint {
    pub system: &'static str,
    /// Patterns for the names of the events that are alike.
    names: &'static str,
    pub fields: &'static [Field],
    /// A regular expression, with a group for each field, for a form that is not `key=value`.
    /// Where printers differ, each line of it is one form.
    pub form: Option<&'static str>,
    /// The part of the print format that trace-cmd fails on, where that tells a field's unit.
    pub unparsed: &'static str,
}

impl Tracepoint {
    pub fn has_name(&self, name: &str) -> bool {
        let matches = |pattern: &str| glob::matches(pattern.as_bytes(), name.as_bytes());
        self.names.split_whitespace().any(matches)
    }

    pub const fn or(self, form: &'static str) -> Self {
        Self { form: Some(form), ..self }
    }

    pub const fn unparsed_for(self, unparsed: &'static str) -> Self {
        Self { unparsed, ..self }
    }
}

pub const fn of(system: &'static str, names: &'static str, fields: &'static [Field]) -> Tracepoint {
    Tracepoint { system, names, fields, form: None, unparsed: "" }
}

pub const PID: Field = field("pid", Kind::Int);
pub const COMM: Field = field("comm", Kind::Comm);
pub const THREAD: Field = maybe("thread", Kind::Hex);
pub const STATE: Field = field("state", Kind::Hex);
pub const INFO: Field = field("info", Kind::Hex);
