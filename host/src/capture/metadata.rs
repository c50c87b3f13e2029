//! Enters the agent's metadata in the catalog.

use std::borrow::Cow;

use dovetrace_shared::wire::{Message, facts};

use crate::stream::{Catalog, EventFormat, Facts, MAX_TASKS, Mapping, Symbol};

/// The longest format text, in bytes. The kernel's longest are under 16 KiB.
const MAX_FORMAT: usize = 256 << 10;
/// The most bytes of facts, and of files for `doctor`, that one channel can bring.
const MAX_FACTS: usize = 16 << 20;
/// The most facts that have no field of their own.
const MAX_OTHER_FACTS: usize = 256;
/// The most bytes of formats, symbols, strings and mappings from one boot. All of a kernel's
/// formats have 2 MiB, and all its symbols 8 MiB.
const MAX_KEPT: usize = 32 << 20;
/// The memory that an entry takes beside its text.
const OVERHEAD: usize = 64;
/// The most mappings of one process.
const MAX_MAPPINGS: usize = 4096;

/// What one boot's metadata has left unfinished, and how much of it there is.
#[derive(Default)]
pub struct Metadata {
    format: Vec<u8>,
    fact_bytes: usize,
    kept_bytes: usize,
    has_warned: bool,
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
                let symbol = Symbol { name: &name, module, address, size };
                let length = name.len() + module.map_or(0, str::len);
                if catalog.symbols.find(address) != Some(symbol) && self.keeps(length) {
                    catalog.symbols.insert(symbol);
                }
            }
            Message::Strings(lines) => {
                let before = catalog.strings.len();
                if self.kept_bytes <= MAX_KEPT {
                    catalog.add_printk_formats(&text(lines));
                }
                if catalog.strings.len() > before {
                    self.keeps(lines.len());
                }
            }
            Message::Task { pid, process, name } => {
                if catalog.processes.len() >= MAX_TASKS {
                    // The tasks that live on were started first, and have the lowest pids.
                    let middle = catalog.processes.keys().nth(MAX_TASKS / 2).copied();
                    catalog.processes.retain(|&pid, _| Some(pid) < middle);
                }
                catalog.processes.extend(process.map(|process| (pid, process)));
                if !name.is_empty() {
                    catalog.names.suggest_task(pid, &text(name.as_bytes()));
                }
            }
            Message::Irq { number, name } => catalog.names.suggest_irq(number, &text(name)),
            Message::Mapping { process, start, end, offset, path } => {
                self.mapping(
                    process,
                    Mapping { start, end, offset, path: text(path).into() },
                    catalog,
                );
            }
            _ => return false,
        }
        true
    }

    /// A new channel begins, which has all facts again.
    pub fn rejoin(&mut self) {
        self.hole();
        self.fact_bytes = 0;
    }

    /// Says once that some was left out.
    pub fn take_warning(&mut self) -> Option<String> {
        let is_over = self.kept_bytes > MAX_KEPT || self.fact_bytes > MAX_FACTS;
        (is_over && !std::mem::replace(&mut self.has_warned, true)).then(|| {
            format!(
                "the capture has over {} MiB of facts or {} MiB of formats, symbols and mappings: \
                 the rest is left out",
                MAX_FACTS >> 20,
                MAX_KEPT >> 20
            )
        })
    }

    /// Messages are missing: the parts of a format before and after must not be joined.
    pub fn hole(&mut self) {
        self.format.clear();
    }

    fn has_room_for(&mut self, bytes: usize) -> bool {
        self.fact_bytes = self.fact_bytes.saturating_add(bytes + OVERHEAD);
        self.fact_bytes <= MAX_FACTS
    }

    /// Counts something that the catalog lacks, and tells whether there is room for it.
    fn keeps(&mut self, bytes: usize) -> bool {
        self.kept_bytes = self.kept_bytes.saturating_add(bytes + OVERHEAD);
        self.kept_bytes <= MAX_KEPT
    }

    fn mapping(&mut self, process: i32, new: Mapping, catalog: &mut Catalog) {
        let is_known = catalog.mappings.get(&process).is_some_and(|known| known.contains(&new));
        if is_known || !self.keeps(new.path.len() + OVERHEAD) {
            return;
        }
        let known = catalog.mappings.entry(process).or_default();
        known.retain(|old| old.end <= new.start || new.end <= old.start);
        if known.len() < MAX_MAPPINGS {
            known.push(new);
        }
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
        let Some(Ok(format)) = pages.map(|p| EventFormat::parse(system, &text(&whole), p.abi))
        else {
            return;
        };
        let is_known = catalog.formats.get(format.id).is_some_and(|old| old.text == format.text);
        if !is_known && self.keeps(system.len() + whole.len()) {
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
        facts::MISSING_EVENT => known.missing_events.push(value.into()),
        // Several warnings are joined. The limit is far above what an agent sends.
        facts::KEY_WARNING if known.other.get(key).is_some_and(|said| said.len() < 4096) => {
            known.other.entry(key.into()).and_modify(|said| *said += &format!("; {value}"));
        }
        facts::EVENTS => {
            // No subsystem's name is longer than a file's.
            let listed = value.split_once(':').filter(|(system, _)| system.len() < 256);
            let (system, events) = listed.unwrap_or_default();
            let room = usize::from(u16::MAX).saturating_sub(known.events.len());
            let events = events.split(',').filter(|event| !event.is_empty()).take(room);
            known.events.extend(events.map(|event| format!("{system}:{event}")));
        }
        _ if known.other.len() < MAX_OTHER_FACTS || known.other.contains_key(key) => {
            known.other.insert(key.into(), value.into());
        }
        _ => {}
    }
}
