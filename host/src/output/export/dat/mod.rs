//! trace.dat version 6, which every trace-cmd and KernelShark reads.

mod formats;
mod header;
mod ring;

use std::io::{self, Write};

use dovetrace_shared::kernel::{Abi, PageLayout};

use super::Export;
use super::boots::Boots;
use super::spool::Spool;
use crate::stream::{Catalog, Consumer, Event, Flow, Item};
use crate::text::counted;
use formats::UsedFormats;
use ring::Ring;

/// For an input that had no pages: room for the longest record.
const ROOMY_PAGES: PageLayout = PageLayout { abi: Abi::LITTLE_64, page_size: 128 << 10 };
/// trace-cmd maps pages into memory, so they must be whole pages of its own machine.
const LEAST_PAGE_SIZE: u32 = 4096;

/// Writes a stream's events as a trace.dat.
pub struct TraceDat {
    spool: Spool,
    boots: Boots,
    formats: UsedFormats,
    layout: Option<PageLayout>,
    rings: Vec<Ring>,
    has_windows: bool,
    samples: u64,
    misfits: u64,
}

impl TraceDat {
    /// An export that has seen nothing.
    pub fn new() -> io::Result<Self> {
        let (boots, formats, layout, rings) = Default::default();
        Ok(Self {
            spool: Spool::new()?,
            boots,
            formats,
            layout,
            rings,
            has_windows: false,
            samples: 0,
            misfits: 0,
        })
    }

    /// The first boot's layout stands for the whole file.
    fn layout(&mut self, catalog: &Catalog) -> PageLayout {
        *self.layout.get_or_insert_with(|| {
            let pages = catalog.facts.pages.unwrap_or(ROOMY_PAGES);
            PageLayout {
                page_size: pages.page_size.next_power_of_two().max(LEAST_PAGE_SIZE),
                ..pages
            }
        })
    }

    fn add_rings(&mut self, cpus: u32, catalog: &Catalog) {
        let layout = self.layout(catalog);
        self.rings.resize_with(self.rings.len().max(cpus as usize), || Ring::new(layout));
    }

    /// Marks that no CPU's events go on from where they were.
    fn break_off(&mut self) {
        self.rings.iter_mut().for_each(|ring| ring.lose(None, &mut self.spool));
    }
}

impl Consumer for TraceDat {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.add_rings(event.cpu + 1, catalog);
        let ring = &mut self.rings[event.cpu as usize];
        match self.formats.id_for(event.format).filter(|_| ring.can_hold(event.record)) {
            Some(id) => {
                ring.add(self.boots.place(event.at_ns), id, event.record.bytes, &mut self.spool)
            }
            None => {
                self.misfits += 1;
                ring.lose(Some(1), &mut self.spool);
            }
        }
        self.spool.flow()
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        match item {
            Item::Gap(gap) => {
                self.add_rings(gap.cpu + 1, catalog);
                let count = gap.loss.total().filter(|&count| count > 0);
                self.rings[gap.cpu as usize].lose(count, &mut self.spool);
            }
            Item::Window(_) => {
                self.has_windows = true;
                self.add_rings(catalog.facts.cpus, catalog);
                self.break_off();
            }
            Item::Restart => {
                self.boots.restart();
                self.formats.restart();
                self.break_off();
            }
            Item::Sample(_) => self.samples += 1,
            _ => {}
        }
        self.spool.flow()
    }
}

impl Export for TraceDat {
    fn end(&mut self, catalog: &Catalog) -> io::Result<Vec<String>> {
        self.add_rings(catalog.facts.cpus.max(1), catalog);
        self.rings.iter_mut().for_each(|ring| ring.finish(self.has_windows, &mut self.spool));
        self.spool.close()?;
        let left_out = |count, what, why| {
            (count > 0).then(|| format!("{} left out: {why}", counted(count, what)))
        };
        let windows = "of a watch-mode capture a trace.dat holds only the windows, with the time between them marked as lost";
        let warnings = [
            self.boots.warning(),
            self.has_windows.then(|| windows.into()),
            left_out(self.samples, "sampled stack", "a trace.dat has no place for samples"),
            left_out(
                self.misfits,
                "event",
                "too long for the file's pages, or from a kernel of another kind",
            ),
        ];
        Ok(warnings.into_iter().flatten().collect())
    }

    fn write(mut self, catalog: &Catalog, out: &mut dyn Write) -> io::Result<()> {
        let layout = self.layout(catalog);
        let page_size = u64::from(layout.page_size);
        let sizes: Vec<_> =
            self.rings.iter().map(|ring| ring.pages().count() as u64 * page_size).collect();
        // Moved stamps no longer compare with timers' dates.
        let clock = catalog.facts.clock.as_deref().filter(|_| self.boots.warning().is_none());
        out.write_all(&header::header(layout, &self.formats, clock, &sizes, catalog))?;
        let mut pages = self.rings.iter().flat_map(Ring::pages);
        pages.try_for_each(|start| self.spool.copy(start..start + page_size, out))
    }
}
