//! Wake-up latency and its causes: the shared tracker's findings, ranked and named.

mod advice;
mod distribution;
mod explain;
mod ledger;
mod names;
mod programs;
mod ranking;
mod result;
mod selection;
mod stacks;
mod tracking;
mod usage;
mod verdict;
mod windows;

use dovetrace_shared::track::{Finding, Observer, Rules, Setup, Thread};

pub use distribution::{Bucket, Distribution};
use explain::Context;
use ledger::Ledger;
pub use ledger::MAX_THREADS;
pub use names::{culprit_name, irq_name, phase_name, reason_name, thread_name};
pub use programs::{Place, ProgramError, Programs};
pub use result::*;
use stacks::Stacks;
use tracking::{Sink, Tracking};
use usage::Usage;
use windows::Windows;

use crate::stream::{Catalog, Consumer, Elapsed, Event, Flow, Item, Summary, Window};
use crate::text::counted;

/// What to measure, and how much of it to keep.
#[derive(Clone, Debug)]
pub struct Options {
    /// What counts as late.
    pub rules: Rules,
    /// How many entries each of a thread's lists keeps.
    pub worst: usize,
    /// Patterns for the names or pids of the threads to report; the real-time ones if empty.
    pub threads: Vec<String>,
    /// The programs and libraries in which to look up user addresses.
    pub programs: Programs,
}

impl Default for Options {
    fn default() -> Self {
        let (rules, threads, programs) = Default::default();
        Self { rules, worst: 10, threads, programs }
    }
}

/// An observer that wants nothing.
#[derive(Debug, Default)]
pub struct Unobserved;

impl Observer for Unobserved {
    fn finding(&mut self, _: &Thread, _: &Finding) {}
}

/// Consumes a stream and gives its [`Latency`].
pub struct LatencyAnalysis<O = Unobserved> {
    /// Also takes every span as it comes, and the findings of the threads that the result would
    /// have by then. In watch mode only notable findings come, and the spans of each window.
    pub observer: O,
    rules: Rules,
    programs: Programs,
    ledger: Ledger,
    tracking: Option<Tracking>,
    stacks: Stacks,
    /// The times up to the stream's last restart.
    earlier: Usage,
    /// A watching agent's times since then.
    watched: Usage,
    windows: Windows,
    elapsed: Elapsed,
    /// For each recording before the last restart, what to add to a stamp to get the date.
    wall_clock_offsets_ns: Vec<Option<i64>>,
    /// Which format ids had an event.
    recorded: Vec<bool>,
}

impl LatencyAnalysis {
    /// An analysis that has seen nothing.
    pub fn new(options: Options) -> Self {
        Self::observed(options, Unobserved)
    }
}

impl<O: Observer> LatencyAnalysis<O> {
    /// The same, with an observer.
    pub fn observed(options: Options, observer: O) -> Self {
        Self {
            observer,
            rules: options.rules,
            programs: options.programs,
            ledger: Ledger::new(options.worst, options.threads),
            tracking: None,
            stacks: Stacks::default(),
            earlier: Usage::default(),
            watched: Usage::default(),
            windows: Windows::default(),
            elapsed: Elapsed::default(),
            wall_clock_offsets_ns: Vec::new(),
            recorded: vec![false; 1 << u16::BITS],
        }
    }

    /// The result so far.
    pub fn snapshot(&self, catalog: &Catalog) -> Latency {
        let mut usage = self.earlier.clone();
        usage.add(&self.watched);
        let own = self.tracking.as_ref().filter(|tracking| tracking.window_end_ns.is_none());
        own.iter().for_each(|tracking| usage.add(&usage_of(tracking)));
        let context = Context {
            catalog,
            rules: catalog.facts.watch.as_ref().unwrap_or(&self.rules),
            programs: &self.programs,
            stacks: &self.stacks,
            wall_clock_offsets_ns: &self.wall_clock_offsets_ns,
            wanted: self.ledger.wanted,
        };
        let living = own.into_iter().flat_map(|tracking| tracking.tracker.threads());
        let mut latency = Latency {
            schema: 1,
            recording: catalog.facts.clone(),
            start_ns: self.elapsed.start_ns(catalog),
            duration_ns: self.elapsed.duration_ns(catalog),
            lost: catalog.total_loss().total(),
            loss: catalog.total_loss(),
            watch: None,
            threads: selection::threads(&self.ledger, living, &context),
            cpus: usage.cpus(),
            irqs: usage.irqs(catalog),
            untracked: usage.untracked.saturating_add(self.ledger.refused),
            record_next: Vec::new(),
            notes: self.own_notes(catalog),
        };
        if let Some(&first) = self.wall_clock_offsets_ns.first() {
            // It dates `start_ns`.
            latency.recording.wall_clock_offset_ns = first;
        }
        self.windows.enter(&mut latency, usage.dropped_windows, &catalog.facts);
        // Dovetail has this event too, but never emits it.
        let is_ipipe = self.has_occurred("cobalt_clock_entry", catalog);
        advice::advise(&mut latency, catalog, is_ipipe, |name| self.has_event(name, catalog));
        latency
    }

    /// Ends the stream, and gives the result.
    pub fn finish(&mut self, catalog: &Catalog) -> Latency {
        self.end_tracking(catalog);
        self.snapshot(catalog)
    }

    fn own_notes(&self, catalog: &Catalog) -> Vec<String> {
        let mut notes = Vec::new();
        let is_overruled = |rules: &Rules| self.rules != Rules::default() && self.rules != *rules;
        if catalog.facts.watch.as_ref().is_some_and(is_overruled) {
            notes.push(
                "The agent judged these cycles by the limits that it was given to watch with: \
                 other thresholds and deadlines cannot be applied afterwards."
                    .into(),
            );
        }
        if self.ledger.epoch > 0 {
            notes.push(format!(
                "The board or the agent restarted {}: each thread is listed once for each run.",
                counted(self.ledger.epoch.into(), "time")
            ));
        }
        notes
    }

    fn has_event(&self, name: &str, catalog: &Catalog) -> bool {
        catalog.facts.events.iter().any(|event| event.rsplit(':').next() == Some(name))
            || self.has_occurred(name, catalog)
    }

    fn has_occurred(&self, name: &str, catalog: &Catalog) -> bool {
        let mut formats = catalog.formats.iter();
        formats.any(|format| self.recorded[usize::from(format.id)] && format.name == name)
    }

    /// The tracker and where its results go. A watch has one only inside a window.
    #[inline]
    fn tracked(&mut self, catalog: &Catalog) -> Option<(&mut Tracking, Sink<'_, O>)> {
        if self.tracking.is_none() && catalog.facts.watch.is_none() {
            self.begin_tracking(catalog);
        }
        let tracking = self.tracking.as_mut()?;
        let ledger = tracking.window_end_ns.is_none().then_some(&mut self.ledger);
        Some((tracking, Sink { ledger, observer: &mut self.observer }))
    }

    #[cold]
    fn begin_tracking(&mut self, catalog: &Catalog) {
        let setup = Setup {
            rules: self.rules.clone(),
            mono_clock: catalog.facts.clock.as_deref() == Some("mono"),
            gravity_ns: catalog.facts.gravity_ns,
            ordinary_tasks: true,
        };
        self.tracking = Tracking::stream(setup);
    }

    fn end_tracking(&mut self, catalog: &Catalog) {
        if self.tracking.is_some()
            && let Some((tracking, mut sink)) = self.tracked(catalog)
        {
            tracking.tracker.finish(&mut sink);
        }
        if let Some(tracking) = self.tracking.take().filter(|ended| ended.window_end_ns.is_none()) {
            tracking.tracker.threads().for_each(|thread| self.ledger.update(&thread));
            self.earlier.add(&usage_of(&tracking));
        }
    }

    fn begin_window(&mut self, window: &Window, catalog: &Catalog) {
        self.windows.add(window);
        if !self.tracking.as_mut().is_some_and(|tracking| tracking.extend(window)) {
            self.end_tracking(catalog);
            self.tracking = Tracking::window(catalog.facts.cpus, window);
        }
    }

    fn take_summary(&mut self, summary: &Summary) {
        for (stats, buckets) in &summary.threads {
            self.ledger.replace_sums(stats, buckets);
        }
        let (cpus, irqs) = (summary.cpus.iter().copied(), summary.irqs.iter().copied());
        self.watched = Usage::new(cpus, irqs, summary.untracked);
        self.watched.dropped_windows = summary.dropped_windows;
    }
}

fn usage_of(Tracking { tracker, .. }: &Tracking) -> Usage {
    Usage::new(tracker.cpus(), tracker.irqs(), tracker.untracked())
}

impl<O: Observer> Consumer for LatencyAnalysis<O> {
    #[inline]
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.recorded[usize::from(event.format.id)] = true;
        self.elapsed.event(event.at_ns);
        if event.format.binding.is_none() && event.format.name == "kernel_stack" {
            self.stacks.add(event, &self.ledger);
        }
        let wants_ordinary_tasks = self.ledger.wants_ordinary_tasks();
        if let Some((tracking, mut sink)) = self.tracked(catalog) {
            if !wants_ordinary_tasks {
                tracking.tracker.ignore_ordinary_tasks();
            }
            tracking.event(event, &mut sink);
        }
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.elapsed.item(item);
        match item {
            Item::Gap(gap) => {
                if let Some((tracking, mut sink)) = self.tracked(catalog) {
                    tracking.tracker.gap(gap.cpu, gap.to_ns, &mut sink);
                }
            }
            Item::Window(window) => self.begin_window(window, catalog),
            Item::Summary(summary) => self.take_summary(summary),
            Item::Finding(thread, finding) => {
                self.ledger.rank(thread, finding);
                if self.ledger.is_reported(thread) {
                    self.observer.finding(thread, finding);
                }
            }
            Item::Restart => {
                self.end_tracking(catalog);
                self.earlier.add(&std::mem::take(&mut self.watched));
                self.ledger.restart();
                self.windows.restart(&catalog.facts);
                self.wall_clock_offsets_ns.push(catalog.facts.wall_clock_offset_ns);
            }
            _ => {}
        }
        Flow::Continue(())
    }
}
