//! How an input hands its stream to an analysis.

use std::ops::ControlFlow;

use dovetrace_shared::kernel::Record;

use super::elapsed::widen;
use super::lesson::Learner;
use super::{Catalog, Event, Item, MAX_TASKS};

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
    learner: Learner,
    formatless: u64,
}

impl Feed {
    /// Passes on a record. One that has no format is only counted.
    #[inline]
    pub fn event(
        &mut self,
        cpu: u32,
        at_ns: u64,
        record: Record<'_>,
        to: &mut dyn Consumer,
    ) -> Flow {
        self.cover(cpu, at_ns);
        let id = record.id();
        let mut format = self.catalog.formats.get(id);
        if let Some(lesson) = format.and_then(|format| format.lesson) {
            self.learner.learn(lesson, record, &mut self.catalog);
            format = self.catalog.formats.get(id);
        }
        let Some(format) = format else {
            self.formatless += 1;
            return Flow::Continue(());
        };
        to.event(&Event { cpu, at_ns, format, record }, &self.catalog)
    }

    /// Passes on anything else.
    pub fn item(&mut self, item: Item<'_>, to: &mut dyn Consumer) -> Flow {
        match item {
            Item::Gap(gap) => {
                self.count_cpu(gap.cpu);
                let loss = self.catalog.loss.entry(gap.cpu).or_default();
                *loss = loss.plus(gap.loss);
            }
            Item::Sample(sample) => self.cover(sample.cpu, sample.at_ns),
            Item::Summary(summary) => {
                self.cover(0, summary.from_ns);
                self.cover(0, summary.to_ns);
            }
            Item::Restart => {
                self.learner = Learner::default();
                self.catalog.names.renew_all();
            }
            _ => {}
        }
        to.item(item, &self.catalog)
    }

    /// Ends the stream, with a warning for what could not be passed on.
    pub fn finish(mut self) -> Catalog {
        let mut warn = |warning| self.catalog.warnings.push(warning);
        if self.formatless > 0 {
            warn(format!("records left out because their format is missing: {}", self.formatless));
        }
        if self.catalog.names.forgotten() > 0 {
            warn(format!("more than {MAX_TASKS} tasks: those not seen for longest have no name"));
        }
        if self.catalog.extent_ns.is_none() {
            warn("the recording is empty: it holds no events".into());
        }
        self.catalog
    }

    #[inline]
    fn cover(&mut self, cpu: u32, at_ns: u64) {
        self.count_cpu(cpu);
        widen(&mut self.catalog.extent_ns, at_ns);
    }

    #[inline]
    fn count_cpu(&mut self, cpu: u32) {
        if cpu >= self.catalog.facts.cpus {
            self.catalog.facts.cpus = cpu.saturating_add(1);
        }
    }
}
