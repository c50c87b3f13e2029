//! One pass that gives a recording's figures, and all that its page shows beside them.

use dovetrace_shared::track::Span;
use dovetrace_shared::track::chains::ChainCycle;
use dovetrace_shared::track::findings::{Class, Cycle, Finding, Observer, Thread};
use rustc_hash::FxHashMap;

use super::faults::Faults;
use super::{Case, Life, Losses, Measure, Scenes, Trends};
use crate::analysis::counts::{Counts, CountsAnalysis};
use crate::analysis::timing::{Correction, Latency, LatencyAnalysis, Options, ThreadLatency};
use crate::stream::{Catalog, Consumer, Event, Flow, Item};

/// All that one recording's page shows.
#[derive(Debug)]
pub struct Run {
    /// Its wake-ups and cycles.
    pub latency: Latency,
    /// Its events.
    pub counts: Counts,
    /// Each thread's latency over time.
    pub trends: Trends,
    /// Where events are missing.
    pub losses: Losses,
    /// Each thread's faults, or its worst wake-ups and cycle.
    pub cases: FxHashMap<Life, Vec<Case>>,
    /// How many entries each of the result's lists has.
    pub worst: usize,
    /// The CPUs around the cases.
    pub scenes: Scenes,
    /// What the input had to say, such as that it was cut short.
    pub warnings: Vec<String>,
}

/// Consumes a stream and gives its [`Run`].
pub struct RunAnalysis {
    latency: LatencyAnalysis<Timelines>,
    counts: CountsAnalysis,
    worst: usize,
}

#[derive(Debug, Default)]
struct Timelines {
    trends: Trends,
    losses: Losses,
    /// Only a page needs these.
    details: Option<(Faults, Scenes)>,
    restarts: u32,
    is_watched: bool,
    /// The most urgent scheduling class seen so far.
    class: Class,
}

impl Timelines {
    fn correct(&mut self, correction: Option<Correction>) {
        let Some(Correction { findings, cut_cycles }) = correction else { return };
        self.trends.forget(self.restarts);
        if let Some((faults, scenes)) = &mut self.details {
            faults.forget(self.restarts);
            scenes.forget(self.restarts);
        }
        findings.iter().for_each(|(thread, finding)| self.finding(thread, finding));
        for (thread, cycle) in cut_cycles {
            // A cycle that an excerpt cuts is treated as unfinished: it gets a scene, and is in no
            // trend.
            let cycle = Finding::Cycle(Cycle { unfinished: true, ..cycle });
            if let Some(measure) = Measure::of(self.restarts, &thread, &cycle) {
                self.with_scenes(|scenes| scenes.add(measure, &cycle, false));
            }
        }
    }

    fn with_scenes(&mut self, act: impl FnOnce(&mut Scenes)) {
        if let Some((_, scenes)) = &mut self.details {
            act(scenes);
        }
    }
}

impl Observer for Timelines {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        let Some(measure) = Measure::of(self.restarts, thread, finding) else { return };
        self.class = self.class.max(thread.class);
        match finding {
            Finding::Wakeup(_) => self.trends.add(measure),
            Finding::Cycle(cycle) if !cycle.unfinished => self.trends.add(measure),
            _ => _ = self.trends.reach(measure.due_ns),
        }
        if let Some((faults, scenes)) = &mut self.details {
            faults.add(measure, finding, &self.trends);
            scenes.add(measure, finding, self.is_watched);
        }
    }

    fn chain_cycle(&mut self, input: &ChainCycle) {
        if let Some((faults, scenes)) = &mut self.details
            && let Some(measure) = Measure::of_chain(self.restarts, self.class, input)
        {
            faults.add_chain(measure, input, &self.trends);
            scenes.add_chain(measure);
        }
    }

    fn span(&mut self, span: &Span) {
        self.with_scenes(|scenes| scenes.span(span));
    }
}

impl RunAnalysis {
    /// An analysis that has seen nothing, and keeps no scenes and only the result's own cases.
    pub fn new(options: Options) -> Self {
        let worst = options.worst;
        let latency = LatencyAnalysis::observed(options, Timelines::default());
        Self { latency, counts: CountsAnalysis::default(), worst }
    }

    /// One that keeps all that a page shows.
    pub fn for_page(options: Options) -> Self {
        let details = Some((Faults::default(), Scenes::new(options.worst)));
        let mut analysis = Self::new(options);
        analysis.latency.observer.details = details;
        analysis
    }

    /// Ends the stream, and gives the result.
    pub fn finish(&mut self, catalog: &Catalog) -> Run {
        let (latency, correction) = (self.latency.finish(catalog), self.latency.take_correction());
        self.latency.observer.correct(correction);
        let Timelines { trends, losses, details, .. } = std::mem::take(&mut self.latency.observer);
        let (faults, mut scenes) = details.unwrap_or_default();
        scenes.settle(catalog);
        let (more, chains) = self.latency.explain(&faults.finish(&trends), &latency, catalog);
        let more: FxHashMap<_, _> = more.iter().map(|thread| (thread.life, thread)).collect();
        let cases = |thread: &ThreadLatency| {
            (thread.life, Case::all(thread, more.get(&thread.life).copied(), &chains))
        };
        let cases = latency.threads.iter().map(cases).collect();
        let (counts, warnings) = (self.counts.result(catalog), catalog.warnings.clone());
        Run { latency, counts, trends, losses, cases, worst: self.worst, scenes, warnings }
    }
}

impl Consumer for RunAnalysis {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.latency.observer.trends.reach(event.at_ns);
        self.latency.observer.with_scenes(|scenes| scenes.event(event));
        self.counts.event(event, catalog)?;
        self.latency.event(event, catalog)?;
        self.latency.observer.with_scenes(|scenes| scenes.name(catalog));
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.latency.observer.is_watched = catalog.facts.watch.is_some();
        self.counts.item(item, catalog)?;
        self.latency.item(item, catalog)?;
        let (correction, timelines) = (self.latency.take_correction(), &mut self.latency.observer);
        timelines.correct(correction);
        match item {
            Item::Sums(sums) => timelines.trends.summary(timelines.restarts, sums),
            Item::Gap(gap) => {
                timelines.losses.add(timelines.restarts, gap, timelines.trends.width_ns());
                timelines.with_scenes(|scenes| scenes.gap(gap));
            }
            Item::Restart => {
                timelines.restarts += 1;
                timelines.trends.restart();
                timelines.with_scenes(|scenes| scenes.settle(catalog));
            }
            _ => {}
        }
        Flow::Continue(())
    }
}
