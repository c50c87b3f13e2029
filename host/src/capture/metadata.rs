//! Enters the agent's metadata in the catalog.

use std::borrow::Cow;

use dovetrace_shared::wire::{Message, facts};

use crate::stream::{Catalog, EventFormat, Facts, Mapping, Symbol};

/// The longest format text, in bytes. The kernel's longest are under 16 KiB.
const MAX_FORMAT: usize = 256 << 10;
/// The most bytes of facts, and of files for `doctor`, that one channel can bring.
const MAX_FACTS: usize = 16 << 20;
/// The most mappings of one process.
const MAX_MAPPINGS: usize = 4096;

/// What a channel's metadata has left unfinished.
#[derive(Default)]
pub struct Metadata {
    format: Vec<u8>,
    fact_bytes: usize,
}

impl Metadata {
    /// Takes a message, and tells whether it was metadata.
    pub fn take(&mut self, message: &Message<'_>, catalog: &mut Catalog) -> bool {
        match *message {
            Message::Fact { key, value } => {
                if self.has_room_for(key.len() + value.len()) {
                    enter_fact(&mut catalog.facts, key, text(value).trim());
                }
            }
            Message::File { path, bytes } => {
                if self.has_room_for(path.len() + bytes.len()) {
                    catalog.facts.files.entry(path.into()).or_default().extend(bytes);
                }
            }
            Message::Format { system, text, last } => self.format(system, text, last, catalog),
            Message::Symbol { address, size, name, module } => {
                let (name, module) = (text(name), text(module));
                let module = Some(&*module).filter(|module| !module.is_empty());
                catalog.symbols.insert(Symbol { name: &name, module, address, size });
            }
            Message::Strings(lines) => catalog.add_printk_formats(&text(lines)),
            Message::Task { pid, process, name } => {
                catalog.processes.extend(process.map(|process| (pid, process)));
                if !name.is_empty() {
                    catalog.names.suggest_task(pid, &text(name.as_bytes()));
                }
            }
            Message::Irq { number, name } => catalog.names.suggest_irq(number, &text(name)),
            Message::Mapping { process, start, end, offset, path } => {
                let known = catalog.mappings.entry(process).or_default();
                known.retain(|old| old.end <= start || end <= old.start);
                if known.len() < MAX_MAPPINGS {
                    known.push(Mapping { start, end, offset, path: text(path).into() });
                }
            }
            _ => return false,
        }
        true
    }

    /// Messages are missing: the parts of a format before and after must not be joined.
    pub fn hole(&mut self) {
        self.format.clear();
    }

    fn has_room_for(&mut self, bytes: usize) -> bool {
        self.fact_bytes = self.fact_bytes.saturating_add(bytes + 64);
        self.fact_bytes <= MAX_FACTS
    }

    fn format(&mut self, system: &str, part: &[u8], last: bool, catalog: &mut Catalog) {
        if self.format.len() <= MAX_FORMAT {
            self.format.extend(part);
        }
        if !last {
            return;
        }
        let whole = std::mem::take(&mut self.format);
        let pages = catalog.facts.pages.filter(|_| whole.len() <= MAX_FORMAT);
        // The events of a format that cannot be read are counted and told of when they come.
        if let Some(Ok(format)) = pages.map(|p| EventFormat::parse(system, &text(&whole), p.abi)) {
            catalog.formats.insert(format);
        }
    }
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

fn enter_fact(known: &mut Facts, key: &str, value: &str) {
    match key {
        facts::KERNEL => known.kernel = Some(value.into()),
        facts::MACHINE => known.machine = Some(value.into()),
        facts::CMDLINE => known.cmdline = Some(value.into()),
        facts::XENOMAI => known.xenomai = Some(value.into()),
        facts::CLOCK => known.clock = Some(value.into()),
        facts::GRAVITY_NS => known.gravity_ns = value.parse().ok(),
        facts::WALL_CLOCK_OFFSET_NS => known.wall_clock_offset_ns = value.parse().ok(),
        facts::MISSING_EVENT => known.missing_events.push(value.into()),
        facts::EVENTS => {
            // No subsystem's name is longer than a file's.
            let listed = value.split_once(':').filter(|(system, _)| system.len() < 256);
            let (system, events) = listed.unwrap_or_default();
            let room = usize::from(u16::MAX).saturating_sub(known.events.len());
            let events = events.split(',').filter(|event| !event.is_empty()).take(room);
            known.events.extend(events.map(|event| format!("{system}:{event}")));
        }
        _ => drop(known.other.insert(key.into(), value.into())),
    }
}
