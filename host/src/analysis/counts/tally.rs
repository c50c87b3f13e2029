//! One CPU's counts: by id and pid while events come, and by name afterwards.

use std::collections::BTreeMap;

use dovetrace_shared::cores::OUT_OF_BAND;
use rustc_hash::FxHashMap;

use super::{CpuCounts, EventCount, MAX_TASKS, OTHER_PID, TaskCount, UNNAMED};
use crate::stream::{Catalog, Event};

/// The name of the tasks, and of the events, that there was no room for.
const OTHER: &str = "<other>";
/// A kernel numbers its events from 1, and has fewer than this. A file can use any id.
const LOW_IDS: usize = 4096;

/// Counts by format id and pid.
#[derive(Debug, Default)]
pub struct Tally {
    /// By id, for those under [`LOW_IDS`].
    events: Vec<u64>,
    high_events: BTreeMap<u16, u64>,
    tasks: Vec<Task>,
    places: FxHashMap<i32, usize>,
    /// The last event's place in `tasks`: most events have the pid of the one before.
    current: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Task {
    pid: i32,
    count: u64,
    relaxes: u64,
}

impl Tally {
    /// Counts an event. `known` is the number of tasks in all tallies.
    #[inline]
    pub fn add(&mut self, event: &Event<'_>, known: &mut usize) {
        match self.events.get_mut(usize::from(event.format.id)) {
            Some(count) => *count += 1,
            None => self.add_unlisted(event.format.id),
        }
        let pid = event.record.pid();
        if self.tasks.get(self.current).is_none_or(|task| task.pid != pid) {
            self.current = self.place(pid, known);
        }
        let task = &mut self.tasks[self.current];
        task.count += 1;
        let name = Some(event.format.name.as_str());
        task.relaxes += u64::from(OUT_OF_BAND.iter().any(|core| core.mode_switch_event == name));
    }

    #[cold]
    fn add_unlisted(&mut self, id: u16) {
        if usize::from(id) < LOW_IDS {
            self.events.resize(id.into(), 0);
            self.events.push(1);
        } else {
            *self.high_events.entry(id).or_default() += 1;
        }
    }

    fn place(&mut self, pid: i32, known: &mut usize) -> usize {
        if let Some(&place) = self.places.get(&pid) {
            return place;
        }
        if *known >= MAX_TASKS && pid != OTHER_PID {
            return self.place(OTHER_PID, known);
        }
        *known += 1;
        self.places.insert(pid, self.tasks.len());
        self.tasks.push(Task { pid, ..Task::default() });
        self.tasks.len() - 1
    }

    pub fn total(&self) -> u64 {
        self.events.iter().chain(self.high_events.values()).sum()
    }

    /// Each format id that came, with its count.
    pub fn events(&self) -> impl Iterator<Item = (u16, u64)> {
        let low = (0..).zip(self.events.iter().copied()).filter(|&(_, count)| count > 0);
        low.chain(self.high_events.clone())
    }
}

/// Counts by name, which hold across a restart.
#[derive(Clone, Debug, Default)]
pub struct Named {
    events: BTreeMap<String, u64>,
    /// Events and mode switches.
    tasks: BTreeMap<(i32, String), (u64, u64)>,
}

impl Named {
    /// How many kinds of event it counts.
    pub fn kinds(&self) -> usize {
        self.events.len()
    }

    /// Counts events. There is `room` for so many new kinds, on all CPUs together.
    pub fn add_events(&mut self, id: u16, count: u64, room: &mut usize, catalog: &Catalog) {
        let mut name =
            catalog.formats.get(id).map_or(format!("event {id}"), |kind| kind.name.clone());
        if !self.events.contains_key(&name) {
            match room.checked_sub(1) {
                Some(left) => *room = left,
                None => name = OTHER.into(),
            }
        }
        let sum = self.events.entry(name).or_default();
        *sum = sum.saturating_add(count);
    }

    pub fn add_tasks(&mut self, tally: &Tally, catalog: &Catalog) {
        for task in &tally.tasks {
            let name = match task.pid {
                // Every CPU's idle task has pid 0, each under another name.
                0 => "<idle>",
                OTHER_PID => OTHER,
                pid => catalog.names.task(pid).unwrap_or(UNNAMED),
            };
            let (count, relaxes) = self.tasks.entry((task.pid, name.into())).or_default();
            *count += task.count;
            *relaxes += task.relaxes;
        }
    }

    /// The result for `cpu`, with the most frequent first.
    pub fn ranked(self, cpu: u32, catalog: &Catalog) -> CpuCounts {
        // A recording may have only the event at a switch's end.
        let names =
            OUT_OF_BAND.iter().flat_map(|core| [core.mode_switch_event, core.in_band_event]);
        let mode_switches =
            names.flatten().find_map(|name| self.events.get(name).copied()).unwrap_or(0);
        let mut events: Vec<_> =
            self.events.into_iter().map(|(name, count)| EventCount { name, count }).collect();
        events.sort_by_key(|event| std::cmp::Reverse(event.count));
        let task =
            |((pid, name), (count, mode_switches))| TaskCount { name, pid, count, mode_switches };
        let mut tasks: Vec<_> = self.tasks.into_iter().map(task).collect();
        tasks.sort_by_key(|task| std::cmp::Reverse(task.count));
        let total = events.iter().fold(0, |sum: u64, event| sum.saturating_add(event.count));
        let loss = catalog.loss.get(&cpu).copied().unwrap_or_default();
        CpuCounts { cpu, total, lost: loss.total(), loss, mode_switches, events, tasks }
    }
}
