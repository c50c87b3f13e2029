//! All of a trace.dat but its pages, whichever version it has.

use std::io::Read;

use dovetrace_shared::kernel::PageLayout;

use super::input::{Input, Reader};
use super::loss::Stats;
use super::options::Options;
use super::pages::{Extent, Pages};
use super::{Error, MAGIC, MAX_DESCRIPTION_SIZE, MAX_FORMATS, MAX_PAGE_MEMORY, MAX_RINGS};
use super::{Source, v6, v7, within};
use crate::stream::{Catalog, EventFormat, MAX_CPUS, Symbols};

/// Trace clocks that do not count nanoseconds.
const COUNTING_CLOCKS: [&str; 4] = ["counter", "uptime", "x86-tsc", "ppc-tb"];

/// What one tracefs instance recorded.
#[derive(Debug, Default)]
pub struct Instance {
    /// Empty for the top one.
    pub name: String,
    pub clock: Option<String>,
    pub page_size: u64,
    pub extents: Vec<Extent>,
}

#[derive(Debug, Default)]
pub struct Contents {
    pub big_endian: bool,
    pub page_size: u64,
    pub header_page: String,
    pub header_event: String,
    /// Each subsystem's name and formats.
    pub systems: Vec<(String, Vec<String>)>,
    pub kallsyms: Vec<u8>,
    pub printk_formats: String,
    pub saved_cmdlines: String,
    pub options: Options,
    pub instances: Vec<Instance>,
    /// A latency tracer records text in place of pages.
    pub text: Option<Extent>,
    pub warnings: Vec<String>,
    format_count: u64,
    format_size: u64,
    ring_count: u64,
}

pub fn cpu_count(count: u64) -> Result<u32, Error> {
    Ok(within(count, MAX_CPUS as usize, "CPUs")? as u32)
}

impl Contents {
    pub fn read(source: &mut dyn Source) -> Result<(Self, Input<'_>), Error> {
        let mut input = Input::new(source)?;
        if input.file.array()? != *MAGIC {
            return Err(Error::Damaged("it does not start as a trace.dat does"));
        }
        let version = input.file.word()?;
        let [byte_order, _users_long_size] = input.file.array()?;
        input.file.big_endian = byte_order != 0;
        let page_size = input.file.number::<4>()?;
        let mut contents = Self { big_endian: byte_order != 0, page_size, ..Self::default() };
        match version.as_str() {
            "6" => v6::read(&mut input, &mut contents)?,
            "7" => v7::read(&mut input, &mut contents)?,
            _ => return Err(Error::Unsupported(format!("trace.dat version {version:?}"))),
        }
        Ok((contents, input))
    }

    pub fn read_headers(&mut self, from: &mut Reader<impl Read>) -> Result<(), Error> {
        for (name, text) in [("page", &mut self.header_page), ("event", &mut self.header_event)] {
            if from.word()?.strip_prefix("header_") != Some(name) {
                return Err(Error::Damaged("the description of its pages is missing"));
            }
            *text = from.text::<8>()?;
        }
        Ok(())
    }

    pub fn read_systems(&mut self, from: &mut Reader<impl Read>) -> Result<(), Error> {
        for _ in 0..within(from.number::<4>()?, MAX_FORMATS, "subsystems")? {
            self.read_system(from.word()?, from)?;
        }
        Ok(())
    }

    pub fn read_system(&mut self, name: String, from: &mut Reader<impl Read>) -> Result<(), Error> {
        let count = from.number::<4>()?;
        self.format_count += count;
        within(self.format_count, MAX_FORMATS, "event formats")?;
        let mut formats = Vec::new();
        for _ in 0..count {
            let text = from.text::<8>()?;
            self.format_size += (name.len() + text.len()) as u64;
            within(self.format_size, MAX_DESCRIPTION_SIZE, "bytes of event formats")?;
            formats.push(text);
        }
        self.systems.push((name, formats));
        Ok(())
    }

    pub fn add_instance(&mut self, instance: Instance) -> Result<(), Error> {
        self.ring_count += instance.extents.len().max(1) as u64;
        within(self.ring_count, MAX_RINGS, "rings")?;
        self.instances.push(instance);
        Ok(())
    }

    /// The instances that recorded something, or else the first.
    pub fn used_instances(&self) -> Vec<&Instance> {
        let is_used = |instance: &&Instance| instance.extents.iter().any(|cpu| cpu.size > 0);
        let used: Vec<_> = self.instances.iter().filter(is_used).collect();
        if used.is_empty() { self.instances.iter().take(1).collect() } else { used }
    }

    /// An instance's pages can be larger than `header_page`, which is the top one's, says.
    pub fn layout(&self, instance: Option<&Instance>) -> Result<PageLayout, Error> {
        let size = instance.map_or(self.page_size, |instance| instance.page_size);
        let size = within(size, PageLayout::MAX_PAGE_SIZE as usize, "bytes in a page")?;
        let layout = PageLayout::parse(&self.header_page, self.big_endian);
        let abi = layout.map_err(|_| Error::Damaged("its pages' layout makes no sense"))?.abi;
        match size {
            ..64 => Err(Error::Damaged("its pages are too small to hold an event")),
            size => Ok(PageLayout { abi, page_size: size as u32 }),
        }
    }

    /// Each CPU's pages in each instance, and the kernel's statistics for them.
    pub fn rings(&self) -> Result<Vec<(Pages, Stats)>, Error> {
        let used = self.used_instances();
        let count = used.iter().flat_map(|used| &used.extents).filter(|cpu| cpu.size > 0).count();
        let mut rings = Vec::new();
        for instance in used {
            let layout = self.layout(Some(instance))?;
            within(
                count as u64 * u64::from(layout.page_size),
                MAX_PAGE_MEMORY,
                "bytes of pages at once",
            )?;
            for &extent in &instance.extents {
                let stats = self.stats(instance, extent.cpu).map(Stats::parse).unwrap_or_default();
                rings.push((Pages::new(extent, layout, MAX_PAGE_MEMORY / count.max(1)), stats));
            }
        }
        Ok(rings)
    }

    pub fn stats(&self, instance: &Instance, cpu: u32) -> Option<&str> {
        self.options.stats.get(&(instance.name.clone(), cpu)).map(String::as_str)
    }

    pub fn clock_name<'a>(&'a self, instance: Option<&'a Instance>) -> Option<&'a str> {
        let own = instance.and_then(|instance| instance.clock.as_deref());
        own.filter(|name| !name.is_empty())
            .or_else(|| chosen_clock(self.options.trace_clock.as_ref()?))
    }

    /// Moves all that events refer to into `catalog`.
    pub fn describe(&mut self, catalog: &mut Catalog) -> Result<(), Error> {
        catalog.warnings.append(&mut self.warnings);
        self.describe_board(catalog);
        self.describe_clock(catalog);
        let layout = self.layout(self.used_instances().first().copied())?;
        catalog.facts.pages = Some(layout);
        for (system, formats) in std::mem::take(&mut self.systems) {
            // Records whose format cannot be read are counted as they come.
            let parsed =
                formats.iter().flat_map(|text| EventFormat::parse(&system, text, layout.abi));
            parsed.for_each(|format| catalog.formats.insert(format));
        }
        if self.options.is_from_last_boot {
            let warning = "the events are from an earlier boot, so kernel functions are not named";
            catalog.warnings.push(warning.into());
        } else {
            catalog.symbols = Symbols::from_kallsyms(std::mem::take(&mut self.kallsyms));
        }
        catalog.mappings = std::mem::take(&mut self.options.mappings);
        catalog.add_printk_formats(&self.printk_formats);
        catalog.names.add_saved_cmdlines(&self.saved_cmdlines);
        Ok(())
    }

    fn describe_board(&self, catalog: &mut Catalog) {
        let extents = self.instances.iter().flat_map(|instance| &instance.extents);
        catalog.facts.cpus = extents.map(|extent| extent.cpu + 1).fold(self.options.cpus, u32::max);
        let uname: Vec<_> = self.options.uname.iter().flat_map(|u| u.split(' ')).take(5).collect();
        if let [_system, _host, release, machine] = uname[..] {
            catalog.facts.kernel = Some(release.into());
            catalog.facts.machine = Some(machine.into());
        }
    }

    fn describe_clock(&self, catalog: &mut Catalog) {
        let (used, clock) = (self.used_instances(), &self.options.clock);
        let name = self.clock_name(used.first().copied());
        if used.len() > 1 {
            let names: Vec<_> = used.iter().map(|used| format!("{:?}", used.name)).collect();
            let agree = used.iter().all(|used| self.clock_name(Some(used)) == name);
            let risk = if agree {
                "an event that several recorded counts in each"
            } else {
                "their clocks differ"
            };
            catalog.warnings.push(format!("the instances {} are merged: {risk}", names.join(", ")));
        }
        if let Some(name) =
            name.filter(|name| COUNTING_CLOCKS.contains(name) && !clock.converts_cycles())
        {
            catalog.warnings.push(format!(
                "the trace clock {name} does not count nanoseconds, so all times are wrong: \
                 record with `-C mono` or `--tsc2nsec`"
            ));
        }
        // Shifted stamps no longer compare with timers' dates, even on `mono`.
        let shifted = if clock.is_shifted() { " (shifted)" } else { "" };
        catalog.facts.clock = name.map(|name| format!("{name}{shifted}"));
        catalog.facts.wall_clock_offset_ns = self.options.is_dated.then_some(0);
    }
}

/// The name in brackets in the text of `trace_clock`.
pub fn chosen_clock(trace_clock: &str) -> Option<&str> {
    Some(trace_clock.split_once('[')?.1.split_once(']')?.0)
}
