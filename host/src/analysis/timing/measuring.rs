//! Takes a stream through the tracker, or a watch's sums in its place, and puts the result together.

use dovetrace_shared::track::chains::ChainCycle;
use dovetrace_shared::track::engine::Setup;
use dovetrace_shared::track::findings::{Cycle, Finding, Observer, Thread};
use dovetrace_shared::track::{Name, Rules};
use rustc_hash::FxHashMap;

use super::excerpt::{Excerpt, Excerpts};
use super::explain::Context;
use super::ledger::Ledger;
use super::recorded::{Occurred, Recorded};
use super::reported::{Reports, Setting};
use super::stacks::Stacks;
use super::survey::Survey;
use super::tracking::{Sink, Tracking};
use super::usage::Usage;
use super::windows::Windows;
use super::{
    Chain, ChainIdentity, Latency, Options, Programs, ThreadLatency, Verdict, advice, chains,
    doubts, guest, phases, remarks, selection, sites,
};
use crate::stream::{Catalog, Elapsed, Event, Item, WatchSums, Window};
use crate::text::counted;

/// What the lines of an excerpt prove. It replaces all that an observer has heard of that excerpt.
pub struct Correction {
    pub findings: Vec<(Thread, Finding)>,
    /// The cycles whose times are only lower bounds.
    pub cut_cycles: Vec<(Thread, Cycle)>,
}

/// What an observer has kept beyond the worst, by the life of its thread or its chain.
#[derive(Default)]
pub struct Selected {
    pub findings: FxHashMap<(u32, u64), Vec<Finding>>,
    pub inputs: FxHashMap<(u32, ChainIdentity), Vec<ChainCycle>>,
}

/// The state of an analysis, without its observer.
pub struct Measuring {
    rules: Rules,
    programs: Programs,
    /// How many entries each of the result's lists has.
    worst: usize,
    wants_spans: bool,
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
    occurred: Occurred,
    survey: Survey,
    reports: Reports,
    excerpts: Excerpts,
    /// The correction for the latest excerpt, until an observer takes it.
    pub(super) correction: Option<Correction>,
}

impl Measuring {
    pub fn new(options: Options, wants_spans: bool) -> Self {
        Self {
            survey: Survey::new(options.rules.threshold_ns(&Name::default())),
            rules: options.rules,
            programs: options.programs,
            worst: options.worst,
            wants_spans,
            // The verdict tells of the worst of each kind, even where no list is wanted.
            ledger: Ledger::new(options.worst.max(1), options.threads, options.chains),
            tracking: None,
            stacks: Stacks::default(),
            earlier: Usage::default(),
            watched: Usage::default(),
            windows: Windows::default(),
            elapsed: Elapsed::default(),
            wall_clock_offsets_ns: Vec::new(),
            occurred: Occurred::default(),
            reports: Reports::default(),
            excerpts: Excerpts::default(),
            correction: None,
        }
    }

    #[inline]
    pub fn event(&mut self, event: &Event<'_>, catalog: &Catalog, observer: &mut impl Observer) {
        self.occurred.add(event);
        self.elapsed.event(event.at_ns);
        if event.format.binding.is_none() && Stacks::takes(event) {
            self.stacks.add(event, &self.ledger);
        }
        self.begin_tracking(catalog);
        let is_after_gap = catalog.facts.watch.is_none() && self.survey.event(event, catalog);
        if self.ledger.excerpt.as_mut().is_some_and(|excerpt| !excerpt.keep(event)) {
            self.ledger.drop_excerpt();
        }
        // Only an event that the tracker reads can bring it a task.
        let is_done_with_ordinary_tasks =
            event.format.binding.is_some() && !self.ledger.wants_ordinary_tasks();
        if let Some((tracking, mut sink)) = self.tracked(observer) {
            if is_done_with_ordinary_tasks {
                tracking.engine.ignore_ordinary_tasks();
            }
            if is_after_gap {
                tracking.engine.gap(event.cpu, event.at_ns, &mut sink);
            }
            tracking.event(event, &mut sink);
        }
        if self.reports.wants(event) {
            self.reports.event(event, Setting::new(catalog, &self.rules, &self.ledger));
        }
    }

    pub fn item(&mut self, item: Item<'_>, catalog: &Catalog, observer: &mut impl Observer) {
        self.elapsed.item(item);
        self.reports.item(item, Setting::new(catalog, &self.rules, &self.ledger));
        match item {
            Item::Gap(gap) => {
                self.survey.gap();
                self.begin_tracking(catalog);
                self.ledger.excerpt.iter_mut().for_each(|excerpt| excerpt.gap(gap.cpu));
                if let Some((tracking, mut sink)) = self.tracked(observer) {
                    tracking.engine.gap(gap.cpu, gap.to_ns, &mut sink);
                }
            }
            Item::Window(window) => self.begin_window(window, catalog, observer),
            Item::Sums(sums) => self.take_sums(sums),
            Item::Measured(thread, finding) => {
                self.ledger.rank(thread, finding);
                if self.ledger.is_reported(thread) {
                    observer.finding(thread, finding);
                }
            }
            Item::LateInterrupt(late) => {
                self.ledger.rank_interrupt(late);
                observer.late_interrupt(late);
            }
            Item::ChainCycle(cycle) => {
                self.ledger.chains.rank(cycle);
                observer.chain_cycle(cycle);
            }
            Item::Restart => {
                self.end_tracking(catalog, observer);
                self.earlier.add(&std::mem::take(&mut self.watched));
                self.ledger.restart();
                self.survey.restart();
                self.windows.restart(&catalog.facts);
                self.wall_clock_offsets_ns.push(catalog.facts.wall_clock_offset_ns);
            }
            _ => {}
        }
    }

    pub fn review(&mut self, complete_ns: u64, observer: &mut impl Observer) {
        if let Some((tracking, mut sink)) = self.tracked(observer) {
            tracking.engine.review(complete_ns, &mut sink);
        }
    }

    pub fn end_tracking(&mut self, catalog: &Catalog, observer: &mut impl Observer) {
        if let Some((tracking, mut sink)) = self.tracked(observer) {
            tracking.engine.finish(&mut sink);
        }
        if let Some(tracking) = self.tracking.take().filter(|ended| ended.window_end_ns.is_none()) {
            tracking.engine.threads().for_each(|thread| self.ledger.update(&thread));
            let mut usage = usage_of(&tracking);
            if let Some(excerpt) = self.ledger.excerpt.take() {
                let threads =
                    tracking.engine.threads().chain(self.ledger.threads().filter(|it| it.exited));
                let mut reading = excerpt.read(threads.collect(), &self.rules, catalog);
                self.ledger.correct(&excerpt, &reading);
                usage.correct(&reading);
                let findings = std::mem::take(&mut reading.findings.of_threads);
                let cut_cycles = std::mem::take(&mut reading.cut_cycles);
                self.correction = Some(Correction { findings, cut_cycles });
                self.excerpts.add(reading);
            }
            self.earlier.add(&usage);
        }
    }

    /// The result so far.
    pub fn snapshot(&self, catalog: &Catalog) -> Latency {
        let mut usage = self.earlier.clone();
        usage.add(&self.watched);
        let own = self.tracking.as_ref().filter(|tracking| tracking.window_end_ns.is_none());
        own.iter().for_each(|tracking| usage.add(&usage_of(tracking)));
        let (recorded, irqs) = (Recorded::new(catalog, &self.occurred), usage.irqs(catalog));
        let guest = guest::sign(&irqs, recorded.names(), catalog).map(String::from);
        let context = self.context(catalog, &recorded, guest.is_some());
        let living = own.into_iter().flat_map(|tracking| tracking.engine.threads());
        let selection = selection::select(&self.ledger, living, &usage.handlers, &context);
        let (chains, unjudged) = chains::select(&self.ledger, &selection.threads, &context);
        let late_interrupts = self.ledger.late_interrupts.worst(self.ledger.wanted);
        let mut latency = Latency {
            schema: 1,
            recording: catalog.facts.clone(),
            start_ns: self.elapsed.start_ns(catalog),
            duration_ns: self.elapsed.duration_ns(catalog),
            lost: catalog.total_loss().total(),
            loss: catalog.total_loss(),
            threads: selection.threads,
            chains,
            handlers: selection.handlers,
            late_interrupts: late_interrupts.map(|late| context.late_interrupt(late)).collect(),
            late_interrupts_total: usage.overall.late_interrupts,
            silences: self.survey.silences.found(catalog),
            ran: self.survey.ran(&context),
            usual_path_ns: usage.overall.usual_path_ns,
            cpus: usage.cpus(self.elapsed.duration_ns(catalog), catalog),
            irqs,
            guest,
            untracked: usage
                .overall
                .untracked
                .saturating_add(self.ledger.refused + self.ledger.chains.refused),
            ..Latency::default()
        };
        if let Some(&first) = self.wall_clock_offsets_ns.first() {
            // `start_ns` is on the first recording's clock, so that one's offset goes with it.
            latency.recording.wall_clock_offset_ns = first;
        }
        self.reports.enter(&mut latency, Setting::new(catalog, &self.rules, &self.ledger));
        let mut doubts = selection.unmatched;
        doubts.extend(unjudged);
        doubts.extend(doubts::of_limits(&latency, &self.rules));
        doubts.extend(doubts::of_evidence(&latency, &recorded, &usage));
        let damage_ns = self.excerpts.damage_ns.or(self.survey.damage_ns);
        doubts.extend(doubts::of_missing_lines(&latency, context.is_excerpt, damage_ns));
        latency.notes.extend(doubts.iter().map(|doubt| doubt.text.clone()));
        latency.notes.extend(latency.threads.iter().filter_map(phases::note));
        if self.ledger.epoch > 0 {
            latency.notes.push(format!(
                "The board or the agent restarted {}: each thread is listed once for each run.",
                counted(self.ledger.epoch.into(), "time")
            ));
        }
        self.windows.enter(&mut latency, usage.dropped_windows, &catalog.facts);
        advice::advise(&mut latency, &recorded, usage.overall.clock_steps);
        latency.notes.extend(sites::notes(&latency.threads, &self.programs));
        self.remark(&mut latency, catalog);
        latency.verdict = Verdict::new(&latency, doubts);
        latency.shorten(self.worst);
        latency
    }

    fn remark(&self, latency: &mut Latency, catalog: &Catalog) {
        if self.excerpts.count == 0 {
            remarks::drop_harmless_silences(latency);
        }
        let mut remarks = Vec::from_iter(remarks::guest(latency));
        remarks.extend(remarks::in_place_of_wakeups(latency));
        remarks.extend(self.excerpts.remarks.iter().cloned());
        let is_shown = |pid| latency.threads.iter().any(|thread| thread.pid == pid);
        let hidden = self.ledger.late_tasks.remark(is_shown, catalog);
        let hidden = hidden.filter(|_| self.ledger.patterns.is_empty());
        // In a long recording, some ordinary task is always late.
        remarks.extend(hidden.clone().filter(|_| self.excerpts.count > 0));
        latency.notes.extend(hidden);
        latency.remarks = remarks;
    }

    pub fn explain(
        &self,
        selected: &Selected,
        latency: &Latency,
        catalog: &Catalog,
    ) -> (Vec<ThreadLatency>, Vec<Chain>) {
        let recorded = Recorded::new(catalog, &self.occurred);
        let context = self.context(catalog, &recorded, latency.guest.is_some());
        let context = Context { wanted: usize::MAX, ..context };
        let threads = self.ledger.books.iter().filter_map(|book| {
            let findings = selected.findings.get(&(book.epoch, book.sums.thread.serial))?;
            Some(context.thread(&book.listing(findings), &book.sums.thread))
        });
        let chains = latency.chains.iter().map(|chain| {
            let inputs = selected.inputs.get(&chain.life).map_or(&[][..], Vec::as_slice);
            chains::with_more(chain, inputs, &self.ledger, &context)
        });
        (threads.collect(), chains.collect())
    }

    fn context<'a>(
        &'a self,
        catalog: &'a Catalog,
        recorded: &Recorded<'_>,
        is_guest: bool,
    ) -> Context<'a> {
        Context {
            is_guest,
            is_excerpt: self.excerpts.count > 0,
            has_no_dates: catalog.facts.watch.is_none() && !recorded.has_hrtimer_dates(),
            catalog,
            rules: catalog.facts.watch.as_ref().unwrap_or(&self.rules),
            programs: &self.programs,
            stacks: &self.stacks,
            wall_clock_offsets_ns: &self.wall_clock_offsets_ns,
            wanted: self.ledger.wanted,
        }
    }

    /// The tracker and where its results go. A watch has one only inside a window.
    #[inline]
    fn tracked<'a, O>(
        &'a mut self,
        observer: &'a mut O,
    ) -> Option<(&'a mut Tracking, Sink<'a, O>)> {
        let tracking = self.tracking.as_mut()?;
        let ledger = tracking.window_end_ns.is_none().then_some(&mut self.ledger);
        Some((tracking, Sink { ledger, observer }))
    }

    #[inline]
    fn begin_tracking(&mut self, catalog: &Catalog) {
        if self.tracking.is_none() && catalog.facts.watch.is_none() {
            self.track_stream(catalog);
        }
    }

    #[cold]
    fn track_stream(&mut self, catalog: &Catalog) {
        self.ledger.excerpt = catalog.facts.pages.is_none().then(Excerpt::default);
        self.reports.begin(catalog);
        self.tracking = Tracking::stream(Setup {
            rules: self.rules.clone(),
            chains: self.ledger.chains.rules.clone(),
            mono_clock: catalog.facts.clock.as_deref() == Some("mono"),
            gravity_ns: catalog.facts.gravity_ns,
            ordinary_tasks: true,
            spans: self.wants_spans,
        });
    }

    fn begin_window(&mut self, window: &Window, catalog: &Catalog, observer: &mut impl Observer) {
        self.windows.add(window);
        if self.wants_spans && !self.tracking.as_mut().is_some_and(|it| it.extend(window)) {
            self.end_tracking(catalog, observer);
            self.tracking = Tracking::window(catalog.facts.cpus, window);
        }
    }

    fn take_sums(&mut self, all: &WatchSums) {
        for (sums, buckets) in &all.threads {
            self.ledger.replace_sums(sums, buckets);
        }
        for (sums, buckets) in all.phases.values() {
            self.ledger.replace_phase(sums, buckets);
        }
        for (sums, buckets) in all.chains.values() {
            self.ledger.chains.replace_sums(sums, buckets.iter().map(|(&at, &count)| (at, count)));
        }
        let (cpus, irqs) = (all.summary.cpus.iter().copied(), all.summary.irqs.iter().copied());
        self.watched = Usage::new(cpus, irqs, all.handlers.clone(), all.overall);
        self.watched.overall.untracked = all.summary.untracked.max(all.overall.untracked);
        self.watched.dropped_windows = all.summary.dropped_windows;
        self.watched.is_version_1 = all.is_version_1;
    }
}

fn usage_of(Tracking { engine, .. }: &Tracking) -> Usage {
    Usage::new(engine.cpus(), engine.irqs(), engine.handlers().collect(), engine.overall())
}
