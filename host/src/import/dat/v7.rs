//! Version 7: sections, which a chain of options points to.

use std::collections::BTreeSet;

use super::compression::Compression;
use super::contents::{Contents, Instance, cpu_count};
use super::input::{Input, Reader};
use super::loss::Stats;
use super::options::{BUFFER, DONE};
use super::pages::Extent;
use super::{Error, MAX_RINGS, MAX_SECTION_SIZE, within};
use crate::stream::MAX_CPUS;

const HEADER_INFO: u64 = 16;
const FTRACE_EVENTS: u64 = 17;
const EVENT_FORMATS: u64 = 18;
const KALLSYMS: u64 = 19;
const PRINTK: u64 = 20;
const CMDLINES: u64 = 21;
const BUFFER_TEXT: u64 = 22;
const SECTION_HEADER_SIZE: u64 = 16;

#[derive(Clone, Copy)]
struct Section {
    id: u64,
    is_compressed: bool,
    start: u64,
    size: u64,
}

impl Section {
    fn at(offset: u64, input: &mut Input<'_>) -> Result<Self, Error> {
        input.seek(offset)?;
        let (id, flags) = (input.file.number::<2>()?, input.file.number::<2>()?);
        let (_description, size) = (input.file.number::<4>()?, input.file.number::<8>()?);
        Ok(Self { id, is_compressed: flags & 1 != 0, start: offset + SECTION_HEADER_SIZE, size })
    }

    fn end(self) -> u64 {
        self.start.saturating_add(self.size)
    }

    fn bytes(self, input: &mut Input<'_>) -> Result<Vec<u8>, Error> {
        input.seek(self.start)?;
        if !self.is_compressed {
            return input.file.take(self.size);
        }
        let mut bytes = Vec::new();
        input.block(MAX_SECTION_SIZE, &mut bytes)?;
        Ok(bytes)
    }
}

struct Walk<'a, 'b> {
    input: &'a mut Input<'b>,
    contents: &'a mut Contents,
    /// The sections read so far, by where they start.
    visited: BTreeSet<u64>,
    /// The kinds of section of which there is only one.
    described: BTreeSet<u64>,
    /// The bytes of all sections of options.
    options_size: u64,
}

pub fn read(input: &mut Input<'_>, contents: &mut Contents) -> Result<(), Error> {
    input.compression = Compression::named(&input.file.word()?)?;
    let _compressors_version = input.file.word()?;
    let (first_options, first_section) = (input.file.number::<8>()?, input.position()?);
    let (visited, described) = Default::default();
    let mut walk = Walk { input, contents, visited, described, options_size: 0 };
    match walk.chain(first_options) {
        Ok(end) if !walk.contents.instances.is_empty() || walk.contents.text.is_some() => {
            walk.check_end(end);
            Ok(())
        }
        Ok(_) | Err(Error::CutShort) => walk.salvage(first_section),
        Err(error) => Err(error),
    }
}

impl Walk<'_, '_> {
    /// Reads every section of options, and gives the end of the last.
    fn chain(&mut self, mut offset: u64) -> Result<u64, Error> {
        let mut end = 0;
        while offset != 0 {
            let section = Section::at(offset, self.input)?;
            if section.id != DONE || !self.visit(section)? {
                return Err(Error::Damaged("the chain of its options is broken"));
            }
            (offset, end) = (self.options(section)?, section.end());
        }
        Ok(end)
    }

    /// Only the sections' own descriptions follow the last options.
    fn check_end(&mut self, offset: u64) {
        let size = self.input.size;
        if offset < size && !Section::at(offset, self.input).is_ok_and(|last| last.end() <= size) {
            self.contents.warnings.push("the file is cut short after its last event".into());
        }
    }

    fn visit(&mut self, section: Section) -> Result<bool, Error> {
        within(self.visited.len() as u64, 4 * MAX_RINGS, "sections")?;
        Ok(self.visited.insert(section.start))
    }

    /// Reads a section of options, and gives the place of the next.
    fn options(&mut self, section: Section) -> Result<u64, Error> {
        let bytes = section.bytes(self.input)?;
        self.options_size += bytes.len() as u64;
        within(self.options_size, MAX_SECTION_SIZE, "bytes of options")?;
        let mut options = self.input.reader(&bytes);
        loop {
            let (id, bytes) = (options.number::<2>()?, options.sized::<4>()?);
            let mut option = self.input.reader(&bytes);
            match id {
                DONE => return option.number::<8>(),
                BUFFER => self.instance(option)?,
                BUFFER_TEXT => {
                    let Section { start: offset, size, is_compressed, .. } =
                        Section::at(option.number::<8>()?, self.input)?;
                    self.contents.text =
                        Some(Extent { offset, size, is_compressed, ..Extent::default() });
                }
                HEADER_INFO..=CMDLINES => {
                    let section = Section::at(option.number::<8>()?, self.input)?;
                    self.description(Section { id, ..section })?;
                }
                _ => self.contents.options.add(id, option)?,
            }
        }
    }

    fn description(&mut self, section: Section) -> Result<(), Error> {
        if !self.described.insert(section.id) {
            return Ok(());
        }
        let mut bytes = section.bytes(self.input)?;
        let (mut from, contents) = (self.input.reader(&bytes), &mut *self.contents);
        match section.id {
            HEADER_INFO => contents.read_headers(&mut from)?,
            FTRACE_EVENTS => contents.read_system("ftrace".into(), &mut from)?,
            EVENT_FORMATS => contents.read_systems(&mut from)?,
            KALLSYMS => {
                // Megabytes, so they stay where they are.
                bytes.drain(..bytes.len().min(4));
                contents.kallsyms = bytes;
            }
            PRINTK => contents.printk_formats = from.text::<4>()?,
            _ => contents.saved_cmdlines = from.text::<8>()?,
        }
        Ok(())
    }

    fn instance(&mut self, mut option: Reader<&[u8]>) -> Result<(), Error> {
        let section = Section::at(option.number::<8>()?, self.input)?;
        let (name, clock, page_size) = (option.word()?, option.word()?, option.number::<4>()?);
        let mut extents = Vec::new();
        for _ in 0..cpu_count(option.number::<4>()?)? {
            let cpu = cpu_count(option.number::<4>()? + 1)? - 1;
            let (offset, size) = (option.number::<8>()?, option.number::<8>()?);
            extents.push(Extent {
                cpu,
                offset,
                size,
                is_compressed: section.is_compressed,
                is_cut: false,
            });
        }
        self.visit(section)?;
        self.contents.add_instance(Instance { name, clock: Some(clock), page_size, extents })
    }

    /// Walks the sections in the file's order. The list of an instance's CPUs comes after its
    /// pages, so it is the first thing that a file loses when it is cut.
    fn salvage(&mut self, mut offset: u64) -> Result<(), Error> {
        while offset < self.input.size {
            match self.salvage_section(offset) {
                Ok(next) => offset = next,
                Err(Error::CutShort) => break,
                Err(error) => return Err(error),
            }
        }
        if self.contents.instances.is_empty() { Err(Error::CutShort) } else { Ok(()) }
    }

    fn salvage_section(&mut self, offset: u64) -> Result<u64, Error> {
        let mut section = Section::at(offset, self.input)?;
        if section.id == BUFFER && section.size == 0 {
            // trace-cmd was stopped before it could write the size.
            section.size = u64::MAX;
        }
        if self.visit(section)? {
            match section.id {
                DONE => drop(self.options(section)?),
                HEADER_INFO..=CMDLINES => self.description(section)?,
                BUFFER => self.salvage_instance(section)?,
                _ => {}
            }
        }
        Ok(section.end())
    }

    /// Finds each CPU's pages. They lie in the order of the CPUs, and a silent CPU has none.
    fn salvage_instance(&mut self, section: Section) -> Result<(), Error> {
        let (page_size, contents) = (self.contents.layout(None)?.page_size.into(), &*self.contents);
        let known = |name: &&String| contents.instances.iter().any(|known| known.name == **name);
        let name = contents.options.stats.keys().map(|(name, _)| name).find(|name| !known(name));
        let mut instance =
            Instance { name: name.cloned().unwrap_or_default(), page_size, ..Instance::default() };
        let is_silent =
            |&cpu: &u32| contents.stats(&instance, cpu).is_some_and(|s| Stats::parse(s).is_silent);
        let count = Some(contents.options.cpus).filter(|&count| count > 0);
        let cpus: Vec<_> = (0..count.unwrap_or(MAX_CPUS)).filter(|cpu| !is_silent(cpu)).collect();
        let (mut offset, end) = (section.start, section.end().min(self.input.size));
        for cpu in cpus {
            offset = offset.next_multiple_of(page_size);
            if offset >= end && count.is_none() {
                break;
            }
            let size = match section.is_compressed {
                _ if offset >= end => 0,
                true => self.chunks_end(offset, end)? - offset,
                false => self.pages_end(offset, end, page_size)? - offset,
            };
            let is_cut = section.end() > self.input.size && offset + size >= end;
            instance.extents.push(Extent {
                cpu,
                offset,
                size,
                is_compressed: section.is_compressed,
                is_cut,
            });
            offset += size;
        }
        let warning = "the file is cut short, so which events are of which CPU is inferred";
        self.contents.warnings.push(warning.into());
        self.contents.add_instance(instance)
    }

    fn chunks_end(&mut self, start: u64, end: u64) -> Result<u64, Error> {
        self.input.seek(start)?;
        let mut offset = start + 4;
        for _ in 0..self.input.file.number::<4>().unwrap_or(0) {
            if offset + 8 > end {
                return Ok(end);
            }
            self.input.seek(offset)?;
            offset += 8 + self.input.file.number::<4>()?;
        }
        Ok(offset.min(end))
    }

    /// Only time going back shows where the next CPU's pages start.
    fn pages_end(&mut self, start: u64, end: u64, page_size: u64) -> Result<u64, Error> {
        let mut latest = 0;
        for offset in (start..end.saturating_sub(8)).step_by(page_size as usize) {
            self.input.seek(offset)?;
            let stamp = self.input.file.number::<8>()?;
            if stamp < std::mem::replace(&mut latest, stamp) {
                return Ok(offset);
            }
        }
        Ok(end)
    }
}
