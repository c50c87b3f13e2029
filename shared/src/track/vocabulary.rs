//! Which tracepoints the tracker reads, and what each means to it.

use crate::kernel::Format;

/// How the tracker reads one tracepoint's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding;

impl Binding {
    /// Whether the tracker reads the tracepoint of this name, which saves reading other formats.
    pub fn reads(name: &str) -> bool {
        name.starts_with("cobalt_")
    }

    /// The binding for a format, if the tracker reads that tracepoint.
    pub fn of(format: &Format<'_>) -> Option<Self> {
        Self::reads(format.name).then_some(Self)
    }
}
