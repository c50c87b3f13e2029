//! Where the time went: the stacks that a recording holds, filtered, named and counted.

mod moments;
mod result;
mod stacks;
mod tally;
mod trim;

use std::collections::VecDeque;

use dovetrace_shared::track::Rules;

pub use result::{Callers, Frame, Profile, Stack, SymbolCount};
pub(crate) use trim::{interrupted, is_any, trim};

use super::timing::{self, LatencyAnalysis, Programs};
use crate::stream::{Catalog, Consumer, Event, Flow, Item};
use moments::Moments;
use stacks::{Gatherer, Taken};
use tally::Tally;

/// How many stacks may wait for the tracker's verdict on their moment.
const MAX_WAITING: usize = 1 << 15;

/// One of Dovetail's two stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Linux.
    InBand,
    /// The core's threads and handlers.
    OutOfBand,
}

/// Which stacks to count. An empty list leaves nothing out.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Their CPUs.
    pub cpus: Vec<u32>,
    /// Patterns for their threads' names or pids.
    pub threads: Vec<String>,
    /// Patterns for the events that they were taken at; `sample` stands for the sampling clock.
    pub events: Vec<String>,
    /// Their stage.
    pub stage: Option<Stage>,
    /// Only those inside cycles that are late by these rules.
    pub late: Option<Rules>,
    /// The programs and libraries in which to look up user addresses.
    pub programs: Programs,
}

/// Consumes a stream and gives its [`Profile`].
pub struct ProfileAnalysis {
    gatherer: Gatherer,
    /// The tracker runs only for the filters that need it.
    latency: Option<LatencyAnalysis<Moments>>,
    waiting: VecDeque<Taken>,
    tally: Tally,
}

impl ProfileAnalysis {
    /// An analysis that has seen nothing.
    pub fn new(options: Options) -> Self {
        let latency = (options.late.is_some() || options.stage.is_some()).then(|| {
            let rules = options.late.clone().unwrap_or_default();
            LatencyAnalysis::observed(
                timing::Options { rules, ..Default::default() },
                Moments::default(),
            )
        });
        Self {
            gatherer: Gatherer::default(),
            latency,
            waiting: VecDeque::new(),
            tally: Tally::new(options),
        }
    }

    /// Ends the stream, and gives the result.
    pub fn finish(self, catalog: &Catalog) -> Profile {
        self.finish_judged(catalog).0
    }

    /// The same, with the verdict on its cycles if the filters needed them.
    pub(crate) fn finish_judged(mut self, catalog: &Catalog) -> (Profile, Option<timing::Verdict>) {
        let verdict = self.latency.as_mut().map(|latency| latency.finish(catalog).verdict);
        self.settle_all(catalog);
        (self.tally.finish(catalog), verdict)
    }

    fn settle_all(&mut self, catalog: &Catalog) {
        self.waiting.extend(self.gatherer.finish());
        let moments = self.latency.as_ref().map(|latency| &latency.observer);
        self.waiting.drain(..).for_each(|taken| self.tally.add(taken, moments, catalog));
        self.tally.name_all(catalog);
    }

    /// Counts the stacks that can wait no longer: there are too many, or their moment is about to
    /// be forgotten.
    fn settle_oldest(&mut self, catalog: &Catalog) {
        let moments = self.latency.as_ref().map(|latency| &latency.observer);
        let (room, horizon_ns) =
            moments.map_or((0, None), |moments| (MAX_WAITING, moments.horizon_ns()));
        while self
            .waiting
            .front()
            .is_some_and(|taken| self.waiting.len() > room || Some(taken.at_ns) <= horizon_ns)
            && let Some(taken) = self.waiting.pop_front()
        {
            self.tally.add(taken, moments, catalog);
        }
        if let Some(latency) = &mut self.latency {
            latency.observer.forget_oldest();
        }
    }
}

impl Consumer for ProfileAnalysis {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        if let Some(latency) = &mut self.latency {
            latency.event(event, catalog)?;
        }
        self.waiting.extend(self.gatherer.event(event, &catalog.facts));
        self.settle_oldest(catalog);
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        if let Some(latency) = &mut self.latency {
            latency.item(item, catalog)?;
        }
        match item {
            Item::Sample(sample) => self.waiting.push_back(Taken::sampled(sample)),
            Item::Gap(_) | Item::Window(_) => self.waiting.extend(self.gatherer.finish()),
            Item::Restart => {
                self.settle_all(catalog);
                self.latency.iter_mut().for_each(|latency| latency.observer = Moments::default());
            }
            _ => {}
        }
        self.settle_oldest(catalog);
        Flow::Continue(())
    }
}
