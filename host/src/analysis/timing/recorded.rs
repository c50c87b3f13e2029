//! Which core a recording is of, and which events it has.

use dovetrace_shared::cores::{self, Core};
use dovetrace_shared::kernel::Record;

use crate::stream::{Catalog, Event, EventFormat};

/// For each format id: whether it had an event, and whether one ran out-of-band or in an NMI.
pub struct Occurred(Vec<Option<bool>>);

impl Default for Occurred {
    fn default() -> Self {
        Self(vec![None; 1 << u16::BITS])
    }
}

impl Occurred {
    #[inline]
    pub fn add(&mut self, event: &Event<'_>) {
        let is_out_of_band = event.record.flags() & Record::OUT_OF_BAND != 0;
        *self.0[usize::from(event.format.id)].get_or_insert(false) |= is_out_of_band;
    }

    fn of(&self, format: &EventFormat) -> Option<bool> {
        self.0[usize::from(format.id)]
    }
}

pub struct Recorded<'a> {
    catalog: &'a Catalog,
    occurred: &'a Occurred,
    /// The kernel's out-of-band core, if it shows one.
    pub out_of_band: Option<&'static Core>,
}

impl<'a> Recorded<'a> {
    pub fn new(catalog: &'a Catalog, occurred: &'a Occurred) -> Self {
        let by_formats = || catalog.formats.iter().find_map(|it| cores::by_event(&it.name));
        Self { catalog, occurred, out_of_band: catalog.facts.core().or_else(by_formats) }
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

    /// Whether [`has`](Self::has) can be trusted when it says no. A watch holds only its windows'
    /// events, so it must list those that were enabled.
    pub fn tells_events(&self) -> bool {
        self.catalog.facts.watch.is_none() || !self.catalog.facts.events.is_empty()
    }

    /// Whether the core runs on the I-pipe, which has no events of its own.
    pub fn is_ipipe(&self) -> bool {
        self.occurring().any(|it| it.binding.as_ref().is_some_and(|binding| binding.shows_ipipe()))
    }

    /// An event that gives away an out-of-band core which this release does not know: another
    /// scheduler's, or an interrupt's on the out-of-band stage, which exists only for a core.
    pub fn sign_of_unknown_core(&self) -> Option<&str> {
        let is_schedulers = |it: &&EventFormat| {
            it.name.ends_with("_switch_context") || it.name.starts_with("xn_nucleus_")
        };
        let is_out_of_band = |it: &&EventFormat| {
            matches!(&*it.name, "irq_pipeline_entry" | "irq_handler_entry")
                && self.occurred.of(it) == Some(true)
        };
        let formats = || self.catalog.formats.iter().filter(|_| self.out_of_band.is_none());
        let sign = formats().find(is_schedulers).or_else(|| formats().find(is_out_of_band));
        sign.map(|it| it.name.as_str())
    }

    /// The recorded events that the tracker needs, and whose fields are not those that it knows.
    pub fn unknown_layouts(&self) -> Vec<&'static str> {
        let is_unknown = |name: &&str| {
            let named = || self.catalog.formats.iter().filter(|it| it.name == *name);
            cores::Binding::reads(name)
                && named().next().is_some()
                && named().all(|it| it.binding.is_none())
                && self.has(name)
        };
        self.core()
            .default_events
            .iter()
            .copied()
            .map(without_subsystem)
            .filter(is_unknown)
            .collect()
    }

    /// Whether Linux's timers have dates: from their starts, or from the probe.
    pub fn has_hrtimer_dates(&self) -> bool {
        self.has("hrtimer_start") || self.occurring().any(|it| it.field("date").is_some())
    }

    /// The names of the events that occurred.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.occurring().map(|format| format.name.as_str())
    }

    fn occurring(&self) -> impl Iterator<Item = &EventFormat> {
        self.catalog.formats.iter().filter(|format| self.occurred.of(format).is_some())
    }
}

pub fn without_subsystem(event: &str) -> &str {
    event.rsplit(':').next().unwrap_or(event)
}
