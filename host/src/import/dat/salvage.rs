//! Finds the pages of a version 7 file that has lost its end.

use super::Error;
use super::contents::Instance;
use super::loss::Stats;
use super::options::{BUFFER, DONE};
use super::pages::Extent;
use super::v7::{CMDLINES, HEADER_INFO, Section, Walk};
use crate::stream::MAX_CPUS;

impl Walk<'_, '_> {
    /// Walks the sections in the file's order. The list of an instance's CPUs comes after its
    /// pages, so it is the first thing that a file loses when it is cut.
    pub fn salvage(&mut self, mut offset: u64) -> Result<(), Error> {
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
