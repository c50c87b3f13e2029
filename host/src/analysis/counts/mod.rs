//! How many events each CPU recorded, by kind and by task.

mod result;
mod tally;

use std::collections::BTreeMap;

pub use result::*;
use tally::{Named, Tally};

use crate::stream::{Catalog, Consumer, Elapsed, Event, Flow, Item, Loss};

/// How many pairs of CPU and task are counted apart. Later ones are pooled under [`OTHER_PID`].
pub const MAX_TASKS: usize = 100_000;
/// How many pairs of CPU and kind of event are counted apart. Later ones are pooled.
const MAX_KINDS: usize = 1 << 18;
/// How many of a watch-mode capture's windows are listed. All are counted.
const MAX_LISTED_WINDOWS: usize = 1000;
/// The pid of the tasks that there was no room for.
pub const OTHER_PID: i32 = -1;

/// Consumes a stream and gives its [`Counts`].
#[derive(Debug, Default)]
pub struct CountsAnalysis {
    life: Life,
    /// What came before the last restart, by name, since ids and pids start anew.
    earlier: BTreeMap<u32, Named>,
    elapsed: Elapsed,
    earlier_dropped_windows: u64,
    restarts: u64,
    tasks: usize,
    windows: Windows,
}

/// What has come since the stream's start or the last restart.
#[derive(Debug, Default)]
struct Life {
    cpus: Vec<Tally>,
    windows: usize,
    watched: Option<Watched>,
}

/// The part of a watching agent's latest summary that is about events.
#[derive(Debug)]
struct Watched {
    events: Vec<(u32, u16, u64)>,
    dropped_windows: u64,
}

impl CountsAnalysis {
    /// The counts so far.
    pub fn result(&self, catalog: &Catalog) -> Counts {
        let mut named = self.earlier.clone();
        self.life.add_to(&mut named, catalog);
        for (&cpu, _) in catalog.loss.iter().filter(|(_, loss)| **loss != Loss::default()) {
            named.entry(cpu).or_default();
        }
        let loss = catalog.total_loss();
        let watching = catalog.facts.watch.is_some() || self.life.watched.is_some();
        Counts {
            schema: 1,
            recording: catalog.facts.clone(),
            duration_ns: self.duration_ns(catalog),
            restarts: self.restarts,
            lost: loss.total(),
            loss,
            watch: (watching || self.windows.count > 0).then(|| {
                let dropped = self.life.dropped_windows();
                let mut windows = self.windows.clone();
                windows.redate(self.life.windows, &catalog.facts);
                windows.in_order(self.earlier_dropped_windows.saturating_add(dropped))
            }),
            silent_cpus: (0..catalog.facts.cpus).filter(|cpu| !named.contains_key(cpu)).collect(),
            cpus: named.into_iter().map(|(cpu, named)| named.ranked(cpu, catalog)).collect(),
        }
    }

    /// Each CPU's events since the last restart: cheap enough to ask for at every redraw.
    pub(crate) fn totals(&self) -> BTreeMap<u32, u64> {
        let Some(watched) = &self.life.watched else {
            return (0..).zip(self.life.cpus.iter().map(Tally::total)).collect();
        };
        let mut totals = BTreeMap::<u32, u64>::new();
        for &(cpu, _, count) in &watched.events {
            let total = totals.entry(cpu).or_default();
            *total = total.saturating_add(count);
        }
        totals
    }

    /// How long the recording is so far, without the pauses at restarts.
    pub(crate) fn duration_ns(&self, catalog: &Catalog) -> u64 {
        self.elapsed.duration_ns(catalog)
    }

    fn restart(&mut self, catalog: &Catalog) {
        let life = std::mem::take(&mut self.life);
        life.add_to(&mut self.earlier, catalog);
        self.windows.redate(life.windows, &catalog.facts);
        self.earlier_dropped_windows =
            self.earlier_dropped_windows.saturating_add(life.dropped_windows());
        self.restarts += 1;
    }
}

impl Life {
    fn dropped_windows(&self) -> u64 {
        self.watched.as_ref().map_or(0, |watched| watched.dropped_windows)
    }

    fn add_to(&self, named: &mut BTreeMap<u32, Named>, catalog: &Catalog) {
        let mut room = MAX_KINDS.saturating_sub(named.values().map(Named::kinds).sum());
        for (cpu, tally) in (0..).zip(&self.cpus).filter(|(_, tally)| tally.total() > 0) {
            let named = named.entry(cpu).or_default();
            named.add_tasks(tally, catalog);
            if self.watched.is_none() {
                tally
                    .events()
                    .for_each(|(id, count)| named.add_events(id, count, &mut room, catalog));
            }
        }
        // The agent counted the windows' events too.
        let watched = self.watched.iter().flat_map(|watched| &watched.events);
        for &(cpu, id, count) in watched.filter(|(_, _, count)| *count > 0) {
            named.entry(cpu).or_default().add_events(id, count, &mut room, catalog);
        }
    }
}

impl Consumer for CountsAnalysis {
    #[inline]
    fn event(&mut self, event: &Event<'_>, _catalog: &Catalog) -> Flow {
        let (life, cpu) = (&mut self.life, event.cpu as usize);
        if life.cpus.len() <= cpu {
            life.cpus.resize_with(cpu + 1, Tally::default);
        }
        life.cpus[cpu].add(event, &mut self.tasks);
        self.elapsed.event(event.at_ns);
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.elapsed.item(item);
        match item {
            Item::Summary(summary) => {
                self.life.watched = Some(Watched {
                    events: summary.events.clone(),
                    dropped_windows: summary.dropped_windows,
                });
            }
            Item::Window(window) => {
                self.windows.add(window);
                self.life.windows += 1;
            }
            Item::Restart => self.restart(catalog),
            _ => {}
        }
        Flow::Continue(())
    }
}
