//! Watch mode.

use crate::fault::{Result, fault};

/// How many living threads a watch sums up where the user does not say.
pub const DEFAULT_THREADS: usize = 64;

pub fn bytes(_: &crate::tracefs::Tracefs<'_>, _: &crate::flags::Flags<'_>) -> usize {
    0
}

pub fn run<'a>(
    _: &mut crate::memory::Arena<'a>,
    _: &crate::recording::Recording<'a>,
    _: &mut crate::metadata::Glossary<'a>,
    _: crate::serve::Means<'_>,
    _: bool,
) -> Result<Option<crate::link::Order>> {
    Err(fault!("this agent cannot watch yet"))
}
