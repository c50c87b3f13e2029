//! How an input hands its stream to an analysis.

use std::ops::ControlFlow;

use dovetrace_shared::kernel::Record;

use super::{Catalog, Event, Item};

/// `Break` asks the input to stop.
pub type Flow = ControlFlow<()>;

/// Takes a stream, in the order of its stamps.
pub trait Consumer {
    /// Takes an event.
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow;

    /// Takes anything else.
    fn item(&mut self, _item: Item<'_>, _catalog: &Catalog) -> Flow {
        Flow::Continue(())
    }
}

/// Two analyses in one pass.
impl<A: Consumer, B: Consumer> Consumer for (A, B) {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.0.event(event, catalog)?;
        self.1.event(event, catalog)
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.0.item(item, catalog)?;
        self.1.item(item, catalog)
    }
}

/// Keeps the catalog up to date with what passes to a consumer: names, loss and extent.
#[derive(Debug, Default)]
pub struct Feed {
    /// The input adds to this what it learns.
    pub catalog: Catalog,
}

impl Feed {
    /// Passes on a record.
    pub fn event(
        &mut self,
        cpu: u32,
        at_ns: u64,
        record: Record<'_>,
        to: &mut dyn Consumer,
    ) -> Flow {
        let first = self.catalog.extent_ns.map_or(at_ns, |(first, _)| first);
        self.catalog.extent_ns = Some((first, at_ns));
        match self.catalog.formats.get(record.id()) {
            Some(format) => to.event(&Event { cpu, at_ns, format, record }, &self.catalog),
            None => Flow::Continue(()),
        }
    }

    /// Passes on anything else.
    pub fn item(&mut self, item: Item<'_>, to: &mut dyn Consumer) -> Flow {
        if let Item::Gap(gap) = item {
            let loss = self.catalog.loss.entry(gap.cpu).or_default();
            *loss = loss.plus(gap.loss);
        }
        to.item(item, &self.catalog)
    }
}
