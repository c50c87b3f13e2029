//! Which events are recorded: sets and globs, resolved against the kernel's own list.

use core::cell::Cell;
use core::ops::Range;

use dovetrace_shared::cores::marks;
use dovetrace_shared::glob;
use dovetrace_shared::kernel::Format;
use dovetrace_shared::wire::SAMPLE_ID;
use nix::fcntl::OFlag;

use super::Tracefs;
use super::instance::Instance;
use crate::fault::{Context, Result, fault, reason};
use crate::memory::{Arena, List};
use crate::plan::{self, Plan};
use crate::probe::{self, LATE_IRQ_ID, MARK_ID, STACK_COPY_ID};
use crate::rings::{CHOSEN, Filter, STACK};
use crate::system::file::read_up_to;
use crate::system::text::valid_text;

/// The most kinds of event in a recording.
pub const MAX_EVENTS: usize = 4096;
/// The most patterns in a choice of events, those of the named sets included.
const MAX_PATTERNS: usize = 256;
const NAME_BYTES: usize = 32 * MAX_EVENTS;
const IDS: usize = 1 << u16::BITS;

/// What names the system call behind a mode switch.
pub(super) const SYS_ENTER: (&str, &str) = ("raw_syscalls", "sys_enter");

/// What `full` adds to the default set, beside all of an out-of-band core's.
const FULL: &[&str] = &["irq:*", "sched:*", "timer:*"];

struct Entry {
    id: u16,
    system: Range<u32>,
    name: Range<u32>,
    /// Whether the kernel would not enable it.
    is_refused: Cell<bool>,
    /// The probe's event, if it comes from the probe.
    probed: Option<&'static probe::Event>,
}

struct Pattern<'a> {
    text: &'a str,
    /// Whether the user is told if it matches nothing.
    required: bool,
}

/// The glob that a subsystem's events must match to fit a pattern, if any can. As for trace-cmd, a
/// bare word names subsystems as well as events.
fn glob_within<'a>(pattern: &'a str, system: &str) -> Option<&'a [u8]> {
    let fits = |glob| glob::matches(glob, system.as_bytes());
    let pattern = pattern.as_bytes();
    match pattern.iter().position(|byte| matches!(byte, b':' | b'/')) {
        Some(at) => fits(&pattern[..at]).then(|| &pattern[at + 1..]),
        None => Some(if fits(pattern) { b"*" } else { pattern }),
    }
}

/// Whether a list of patterns names an event.
pub fn names(list: &str, (system, event): (&str, &str)) -> bool {
    let mut globs = plan::items(list).filter_map(|item| glob_within(item, system));
    globs.any(|glob| glob::matches(glob, event.as_bytes()))
}

/// The kinds of event that a recording can hold.
pub struct Selection<'a> {
    filter: &'a mut Filter,
    entries: List<'a, Entry>,
    names: List<'a, u8>,
    patterns: heapless::Vec<Pattern<'a>, MAX_PATTERNS>,
    /// What the probe's events must start with, to look like the kernel's.
    pub common: probe::Common,
}

impl<'a> Selection<'a> {
    /// The most that it takes of an arena.
    pub const BYTES: usize = size_of::<Filter>() + MAX_EVENTS * size_of::<Entry>() + NAME_BYTES;

    /// Finds the plan's events, and takes what it can from a probe that has these kinds.
    pub fn new(
        arena: &mut Arena<'a>,
        tracefs: &Tracefs<'_>,
        plan: &'a Plan,
        probe_kinds: u64,
    ) -> Result<Self> {
        let mut selection = Self {
            filter: arena.zeroes(IDS)?.first_chunk_mut().ok_or_else(too_many)?,
            entries: arena.list(MAX_EVENTS)?,
            names: arena.list(NAME_BYTES)?,
            patterns: heapless::Vec::new(),
            common: probe::Common::default(),
        };
        selection.expand(probe_kinds, plan, tracefs)?;
        let mut outcome = Ok(());
        let listed = tracefs.root.list(format_args!("events"), &mut |system| {
            if outcome.is_ok() {
                outcome = selection.search(tracefs, system);
            }
        });
        listed.cannot(format_args!("list {}/events", tracefs.path)).and(outcome)?;
        selection.take_from_probe(probe_kinds, plan, tracefs)?;
        let mut patterns = selection.patterns.iter();
        if tracefs.live && patterns.any(|pattern| names(pattern.text, marks::STORED)) {
            let system = selection.store(marks::STORED.0)?;
            selection.add(MARK_ID, system, marks::STORED.1, CHOSEN)?;
        }
        if plan.sample_hz.is_some() {
            selection.add(SAMPLE_ID, 0..0, "", CHOSEN)?;
        } else if selection.chosen().next().is_none() {
            return Err(fault!("the kernel has none of these events: {}", plan.events()));
        }
        Ok(selection)
    }

    fn expand(&mut self, probe_kinds: u64, plan: &'a Plan, tracefs: &Tracefs<'_>) -> Result<()> {
        let core = tracefs.core();
        let default = core.default_events;
        let stand_ins = if tracefs.has_dovetail() { &[] } else { core.ipipe_events };
        for item in plan::items(plan.events()).chain(plan::items(&plan.stacks)) {
            let own = [item];
            let (required, optional): (&[&str], &[&str]) = match item {
                "default" => (default, stand_ins),
                "full" => (default, FULL),
                "all" => (&["*"], &[]),
                _ => (&own, &[]),
            };
            let of_core = if item == "full" { core.all_events.as_slice() } else { &[] };
            let marks = if matches!(item, "default" | "full") { marks::EVENTS } else { &[] };
            for (texts, required) in
                [(required, true), (optional, false), (of_core, false), (marks, false)]
            {
                for &text in texts {
                    if item == "default" && probe::Event::is_needless(text, probe_kinds) {
                        continue;
                    }
                    let is_stood_in_for =
                        !stand_ins.is_empty() && text.starts_with("irq:irq_pipeline");
                    let required = required && !is_stood_in_for;
                    let added = self.patterns.push(Pattern { text, required });
                    added.map_err(|_| fault!("name at most {MAX_PATTERNS} events; use globs"))?;
                }
            }
        }
        Ok(())
    }

    /// Adds what the patterns choose of one subsystem.
    fn search(&mut self, tracefs: &Tracefs<'_>, system: &str) -> Result<()> {
        let internal = system == "ftrace";
        let mut globs = heapless::Vec::<&'a [u8], MAX_PATTERNS>::new();
        for pattern in &self.patterns {
            if let Some(glob) = glob_within(pattern.text, system) {
                let _ = globs.push(glob);
            }
        }
        if globs.is_empty() && !internal {
            return Ok(());
        }
        let stored = self.store(system)?;
        let mut outcome = Ok(());
        // Beside the subsystems' folders there are plain files, which cannot be listed.
        let _ = tracefs.root.list(format_args!("events/{system}"), &mut |event| {
            let fits = globs.iter().any(|glob| glob::matches(glob, event.as_bytes()));
            // The tracers' own records cannot be enabled, but a replay may hold them.
            let can_occur = !(internal && tracefs.live) || event == marks::PRINT.1;
            let chosen = if fits && can_occur { CHOSEN } else { 0 };
            let is_stack = internal && matches!(event, "kernel_stack" | "user_stack");
            let class = chosen | if is_stack { STACK } else { 0 };
            let Some(id) = (class != 0).then(|| read_id(tracefs, system, event)).flatten() else {
                return;
            };
            if outcome.is_ok() {
                outcome = self.add(id, stored.clone(), event, class);
            }
        });
        outcome
    }

    /// Takes from the probe the chosen events that it has, and adds those that would cost too much
    /// through tracefs.
    fn take_from_probe(&mut self, kinds: u64, plan: &Plan, tracefs: &Tracefs<'_>) -> Result<()> {
        let mut text = [0; 512];
        let text = tracefs.root.text(format_args!("events/sched/sched_switch/format"), &mut text);
        self.common = probe::Common::of(text.unwrap_or_default());
        let has_default = plan::items(plan.events()).any(|set| matches!(set, "default" | "full"));
        for event in probe::Event::among(kinds) {
            let place = self.chosen_places().find(|&place| self.name(place) == event.name);
            match place {
                // Only tracefs takes a stack at each event.
                Some(_) if event.is_sparse() || names(&plan.stacks, event.name) => {}
                Some(place) => self.entries[place].probed = Some(event),
                None if has_default && event.ends_wakeups(kinds) => {
                    let id = read_id(tracefs, event.name.0, event.name.1);
                    self.add_probed(id.unwrap_or(LATE_IRQ_ID - event.kind as u16), event)?;
                }
                None => {}
            }
        }
        let late_irq = probe::Event::among(kinds).find(|event| event.is_late_irq());
        let late_irq = late_irq.filter(|_| self.probed_events().any(probe::Event::is_expiry));
        late_irq.map_or(Ok(()), |event| self.add_probed(LATE_IRQ_ID, event))
    }

    /// Lets `sys_enter` and `stack_copy` through the filter. They do not count as chosen, as a
    /// recording has them only after mode switches.
    pub fn add_for_switches(&mut self, tracefs: &Tracefs<'_>) -> Result<()> {
        let sys_enter = (read_id(tracefs, SYS_ENTER.0, SYS_ENTER.1), SYS_ENTER);
        for (id, (system, event)) in [sys_enter, (Some(STACK_COPY_ID), probe::STACK_COPY.name)] {
            if let Some(id) = id.filter(|&id| self.filter[usize::from(id)] == 0) {
                let system = self.store(system)?;
                self.add(id, system, event, STACK)?;
            }
        }
        Ok(())
    }

    fn add_probed(&mut self, id: u16, event: &'static probe::Event) -> Result<()> {
        let (system, place) = (self.store(event.name.0)?, self.places());
        self.add(id, system, event.name.1, CHOSEN)?;
        self.entries[place].probed = Some(event);
        Ok(())
    }

    fn store(&mut self, name: &str) -> Result<Range<u32>> {
        let start = self.names.len() as u32;
        let fits = self.names.extend(name.as_bytes());
        fits.then_some(start..self.names.len() as u32).ok_or_else(too_many)
    }

    fn add(&mut self, id: u16, system: Range<u32>, name: &str, class: u16) -> Result<()> {
        self.filter[usize::from(id)] = class | self.entries.len() as u16;
        let entry = Entry {
            id,
            system,
            name: self.store(name)?,
            is_refused: Cell::new(false),
            probed: None,
        };
        self.entries.push(entry).then_some(()).ok_or_else(too_many)
    }

    /// Enables the chosen events. In the `first` instance, one that the kernel refuses is dropped
    /// from the selection. In a replacement that is an error, as the host has been told which
    /// events to expect.
    pub fn enable_in(&self, instance: &Instance<'_>, first: bool) -> Result<()> {
        for place in self.traced_places() {
            let (system, event) = self.name(place);
            match instance.enable(system, event) {
                Err(errno) if first => {
                    defmt::warn!("cannot enable {=str}: {=str}", event, reason(errno));
                    self.entries[place].is_refused.set(true);
                }
                enabled => enabled.cannot(format_args!("enable {event} again"))?,
            }
        }
        Ok(())
    }

    /// What to make of each format id.
    pub fn filter(&self) -> &Filter {
        self.filter
    }

    /// How many places there are.
    pub fn places(&self) -> usize {
        self.entries.len()
    }

    /// The format id at a place.
    pub fn id(&self, place: usize) -> u16 {
        self.entries[place].id
    }

    /// The subsystem and the name of the event at a place. A sample's are empty.
    pub fn name(&self, place: usize) -> (&str, &str) {
        let text = |at: &Range<u32>| valid_text(&self.names[at.start as usize..at.end as usize]);
        (text(&self.entries[place].system), text(&self.entries[place].name))
    }

    /// The subsystem and the name of each chosen event, grouped by subsystem.
    pub fn chosen(&self) -> impl Iterator<Item = (&str, &str)> {
        self.chosen_places().map(|place| self.name(place))
    }

    /// The place of each chosen event.
    pub fn chosen_places(&self) -> impl Iterator<Item = usize> {
        let is_chosen = |id| id != SAMPLE_ID && self.filter[usize::from(id)] & CHOSEN != 0;
        (0..self.places()).filter(move |&place| {
            is_chosen(self.id(place)) && !self.entries[place].is_refused.get()
        })
    }

    /// The format id of an event, if it is chosen.
    pub fn id_of(&self, event: (&str, &str)) -> Option<u16> {
        self.chosen_places().find(|&place| self.name(place) == event).map(|place| self.id(place))
    }

    /// The place of each chosen event that is to be enabled in tracefs.
    pub fn traced_places(&self) -> impl Iterator<Item = usize> {
        self.chosen_places().filter(|&place| {
            self.probed(place).is_none()
                && ![marks::PRINT, marks::STORED].contains(&self.name(place))
        })
    }

    /// The probe's event at a place, if it comes from the probe.
    pub fn probed(&self, place: usize) -> Option<&'static probe::Event> {
        self.entries[place].probed
    }

    /// The events that come from the probe.
    pub fn probed_events(&self) -> impl Iterator<Item = &'static probe::Event> {
        self.entries.iter().filter_map(|entry| entry.probed)
    }

    /// The format of the event at a place, if tracefs does not give it.
    pub fn probed_format(&self, place: usize) -> Option<probe::FormatText> {
        let event = match self.id(place) {
            MARK_ID => &probe::MARK,
            STACK_COPY_ID => &probe::STACK_COPY,
            _ => self.probed(place)?,
        };
        Some(event.format(self.id(place), self.common))
    }

    /// What was asked for, and the kernel lacks.
    pub fn missing(&self) -> impl Iterator<Item = &str> {
        let required = self.patterns.iter().filter(|pattern| pattern.required);
        let texts = required.map(|pattern| pattern.text);
        texts.filter(|text| {
            // Most patterns end with one event's own name, which is quick to look for.
            let is_named = |place: usize| {
                let name = &self.entries[place].name;
                text.as_bytes().ends_with(&self.names[name.start as usize..name.end as usize])
            };
            let fits = |place| names(text, self.name(place));
            !(self.chosen_places().any(|place| is_named(place) && fits(place))
                || self.chosen_places().any(fits))
        })
    }
}

fn too_many() -> crate::fault::Fault {
    fault!("the agent can record {MAX_EVENTS} kinds of event at once; choose fewer")
}

/// Reads only the start of a format: most kinds of event never occur.
pub fn read_id(tracefs: &Tracefs<'_>, system: &str, event: &str) -> Option<u16> {
    let path = format_args!("events/{system}/{event}/format");
    let mut start = [0; 288];
    let start = start.get_mut(..event.len() + 24)?;
    let length = read_up_to(&tracefs.root.open(path, OFlag::O_RDONLY).ok()?, start).ok()?;
    Format::parse(valid_text(&start[..length]), tracefs.layout.abi).ok().map(|format| format.id)
}
