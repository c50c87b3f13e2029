//! A second reading of a short trace text, with hindsight.
//!
//! The tracker takes its events for complete, and learns the board from the first cycles. What people
//! paste is cut at both ends, filtered, and often has the fault in its only cycle. So each finding is
//! checked against the lines: it stands if they prove it, and otherwise gives way to a lower bound.

mod cycles;
mod dates;
mod ipis;
mod lines;
mod shares;
mod wakeups;
mod way;

use dovetrace_shared::kernel::{Abi, Record};
use dovetrace_shared::track::findings::{Class, Cycle, Finding, LateInterrupt, Thread};
use dovetrace_shared::track::{Name, Rules};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::stream::{Catalog, Event, EventFormat};
pub use cycles::Opening;
use lines::{Line, Lines};

/// A text with more events than this is a recording.
const MAX_EVENTS: usize = 4096;

#[derive(Debug)]
struct Kept {
    cpu: u32,
    at_ns: u64,
    bytes: Vec<u8>,
    abi: Abi,
    is_after_gap: bool,
}

/// The events of a text that is short so far.
#[derive(Debug, Default)]
pub struct Excerpt {
    events: Vec<Kept>,
    formats: FxHashMap<u16, EventFormat>,
    /// The CPUs whose next event follows a gap.
    gaps: FxHashSet<u32>,
    pub found: Findings,
}

/// What the tracker has reported.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub of_threads: Vec<(Thread, Finding)>,
    pub late_interrupts: Vec<LateInterrupt>,
}

/// What the lines prove.
#[derive(Debug, Default)]
pub struct Reading {
    pub findings: Findings,
    /// Every thread, with its times.
    pub threads: Vec<Thread>,
    /// The wake-ups that are only lower bounds, by pid and due instant.
    pub bounds: FxHashSet<(i32, u64)>,
    /// The cycles that the tracker has not measured, as far as they are seen.
    pub cut_cycles: Vec<(Thread, Cycle)>,
    pub openings: Vec<Opening>,
    /// The first instant before which lines are evidently missing, with no mark to say so.
    pub damage_ns: Option<u64>,
    /// Sentences on IPIs.
    pub remarks: Vec<String>,
}

/// What a result says of its excerpts as a whole. Where time goes back in a text, another begins.
#[derive(Debug, Default)]
pub struct Excerpts {
    pub count: u64,
    pub damage_ns: Option<u64>,
    pub remarks: Vec<String>,
}

impl Excerpts {
    pub fn add(&mut self, reading: Reading) {
        self.count += 1;
        self.damage_ns = self.damage_ns.or(reading.damage_ns);
        if self.remarks.is_empty() {
            self.remarks = reading.remarks;
        }
    }
}

impl Excerpt {
    /// Says whether it is still an excerpt.
    pub fn keep(&mut self, event: &Event<'_>) -> bool {
        let Event { cpu, at_ns, format, record: Record { bytes, abi } } = *event;
        self.formats.entry(format.id).or_insert_with(|| format.clone());
        let is_after_gap = self.gaps.remove(&cpu);
        self.events.push(Kept { cpu, at_ns, bytes: bytes.into(), abi, is_after_gap });
        self.events.len() <= MAX_EVENTS
    }

    pub fn gap(&mut self, cpu: u32) {
        self.gaps.insert(cpu);
    }

    /// Checks what the tracker has found of its `threads`.
    pub fn read(&self, threads: Vec<Thread>, rules: &Rules, catalog: &Catalog) -> Reading {
        let events = self.events.iter().filter_map(|kept| {
            let record = Record { bytes: &kept.bytes, abi: kept.abi };
            let format = self.formats.get(&record.id())?;
            Some((Event { cpu: kept.cpu, at_ns: kept.at_ns, format, record }, kept.is_after_gap))
        });
        let lines = &Lines::new(events, rules.threshold_ns(&Name::default()));
        let damage_ns = lines.first_damage().map(Line::at_ns);
        let mut reading = Reading { threads, damage_ns, ..Reading::default() };
        let (dates, found) = (&dates::Dates::new(lines), &self.found);
        let wakeups = wakeups::check(lines, dates, found, rules, &mut reading);
        cycles::check(lines, &wakeups, found, rules, &mut reading);
        let late = dates.late_interrupts(found, &wakeups, rules);
        reading.findings.late_interrupts = late;
        reading.remarks = ipis::needless(lines, catalog);
        reading
    }
}

impl Reading {
    /// The life that the thread with this pid had at an instant, if it is of `class` or a higher one.
    /// One that the tracker has not heard of is added.
    fn thread(&mut self, (pid, class): (i32, Class), at_ns: u64) -> &mut Thread {
        let is_it =
            |it: &Thread| it.pid == pid && it.class >= class && !(it.exited && it.last_ns < at_ns);
        let place = self.threads.iter().position(is_it).unwrap_or_else(|| {
            let serial = u64::MAX - self.threads.len() as u64;
            let (first_ns, last_ns) = (at_ns, at_ns);
            self.threads.push(Thread {
                serial,
                pid,
                class,
                first_ns,
                last_ns,
                ..Thread::default()
            });
            self.threads.len() - 1
        });
        &mut self.threads[place]
    }
}
