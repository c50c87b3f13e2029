//! Which core a recording is of, and which events it has.

use super::cores::{self, Core};
use crate::stream::{Catalog, EventFormat};

pub struct Recorded<'a> {
    catalog: &'a Catalog,
    /// Which format ids had an event.
    occurred: &'a [bool],
    /// The kernel's out-of-band core, if it shows one.
    pub out_of_band: Option<&'static Core>,
}

impl<'a> Recorded<'a> {
    pub fn new(catalog: &'a Catalog, occurred: &'a [bool]) -> Self {
        let mut known = cores::OUT_OF_BAND.iter().copied();
        let has_formats =
            |core: &&Core| catalog.formats.iter().any(|it| it.name.starts_with(core.event_prefix));
        let by_version = known.clone().next().filter(|_| catalog.facts.xenomai.is_some());
        Self { catalog, occurred, out_of_band: known.find(has_formats).or(by_version) }
    }

    /// The core of the most urgent threads that the kernel can have.
    pub fn core(&self) -> &'static Core {
        self.out_of_band.unwrap_or(&cores::linux::CORE)
    }

    /// Whether an event was enabled or occurred. Its subsystem can be left out.
    pub fn has(&self, event: &str) -> bool {
        let name = without_subsystem(event);
        self.catalog.facts.events.iter().any(|enabled| without_subsystem(enabled) == name)
            || self.occurring().any(|format| format.name == name)
    }

    /// Whether the recording tells that an event was not enabled. A trace.dat or text does not.
    pub fn lacks(&self, event: &str) -> bool {
        !self.catalog.facts.events.is_empty() && !self.has(event)
    }

    /// Whether an event that it has not can be taken for absent. A watch has few events itself.
    pub fn tells_events(&self) -> bool {
        self.catalog.facts.watch.is_none() || !self.catalog.facts.events.is_empty()
    }

    /// Whether the core runs on the I-pipe, which has no events of its own.
    pub fn is_ipipe(&self) -> bool {
        self.occurring().any(|it| it.binding.as_ref().is_some_and(|binding| binding.shows_ipipe()))
    }

    fn occurring(&self) -> impl Iterator<Item = &EventFormat> {
        self.catalog.formats.iter().filter(|format| self.occurred[usize::from(format.id)])
    }
}

pub fn without_subsystem(event: &str) -> &str {
    event.rsplit(':').next().unwrap_or(event)
}
