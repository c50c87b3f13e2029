//! Version 7: sections, which a chain of options points to.

use std::collections::BTreeSet;

use super::compression::Compression;
use super::contents::{Contents, Instance, cpu_count};
use super::input::{Input, Reader};
use super::options::{BUFFER, DONE};
use super::pages::Extent;
use super::{Error, MAX_RINGS, MAX_SECTION_SIZE, within};

pub const HEADER_INFO: u64 = 16;
const FTRACE_EVENTS: u64 = 17;
const EVENT_FORMATS: u64 = 18;
const KALLSYMS: u64 = 19;
const PRINTK: u64 = 20;
pub const CMDLINES: u64 = 21;
const BUFFER_TEXT: u64 = 22;
const SECTION_HEADER_SIZE: u64 = 16;

#[derive(Clone, Copy)]
pub struct Section {
    pub id: u64,
    pub is_compressed: bool,
    pub start: u64,
    pub size: u64,
}

impl Section {
    pub fn at(offset: u64, input: &mut Input<'_>) -> Result<Self, Error> {
        input.seek(offset)?;
        let (id, flags) = (input.file.number::<2>()?, input.file.number::<2>()?);
        let (_description, size) = (input.file.number::<4>()?, input.file.number::<8>()?);
        Ok(Self { id, is_compressed: flags & 1 != 0, start: offset + SECTION_HEADER_SIZE, size })
    }

    pub fn end(self) -> u64 {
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

pub struct Walk<'a, 'b> {
    pub input: &'a mut Input<'b>,
    pub contents: &'a mut Contents,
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

    pub fn visit(&mut self, section: Section) -> Result<bool, Error> {
        within(self.visited.len() as u64, 4 * MAX_RINGS, "sections")?;
        Ok(self.visited.insert(section.start))
    }

    /// Reads a section of options, and gives the place of the next.
    pub fn options(&mut self, section: Section) -> Result<u64, Error> {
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

    pub fn description(&mut self, section: Section) -> Result<(), Error> {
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
}
