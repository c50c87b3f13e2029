//! What views need beside the figures: latency and rates over time, and what every CPU did around
//! each worst cycle. All take bounded memory, whatever the recording's length.

mod measure;
mod monitor;
mod pulse;
mod reading;
mod scenes;
mod trend;
mod worst;

use dovetrace_shared::track::Span;
use dovetrace_shared::track::findings::{Finding, Observer, Thread};

pub use measure::{Life, Subject};
use measure::{Measure, Rank};
pub use monitor::Monitor;
pub use pulse::{CpuPulse, Process, Pulse, ThreadPulse};
pub use scenes::{Scene, Scenes};
pub use trend::Trends;
pub use worst::{Incident, Worst};

use super::counts::{Counts, CountsAnalysis};
use super::timing::{Latency, LatencyAnalysis, Options};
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
    /// The CPUs around its worst cycles.
    pub scenes: Scenes,
    /// What the input had to say, such as that it was cut short.
    pub warnings: Vec<String>,
}

/// Consumes a stream and gives its [`Run`].
pub struct RunAnalysis {
    latency: LatencyAnalysis<Timelines>,
    counts: CountsAnalysis,
}

#[derive(Debug, Default)]
struct Timelines {
    trends: Trends,
    scenes: Scenes,
    restarts: u32,
}

impl Observer for Timelines {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        if let Some(measure) = Measure::of(self.restarts, thread, finding) {
            if !matches!(finding, Finding::Cycle(cycle) if cycle.unfinished) {
                self.trends.add(measure);
            }
            self.scenes.add(measure);
        }
    }

    fn span(&mut self, span: &Span) {
        self.scenes.span(span);
    }
}

impl RunAnalysis {
    /// An analysis that has seen nothing.
    pub fn new(options: Options) -> Self {
        let timelines = Timelines { scenes: Scenes::new(options.worst), ..Timelines::default() };
        let latency = LatencyAnalysis::observed(options, timelines);
        Self { latency, counts: CountsAnalysis::default() }
    }

    /// Ends the stream, and gives the result.
    pub fn finish(&mut self, catalog: &Catalog) -> Run {
        let latency = self.latency.finish(catalog);
        let Timelines { trends, mut scenes, .. } = std::mem::take(&mut self.latency.observer);
        scenes.settle(catalog);
        let (counts, warnings) = (self.counts.result(catalog), catalog.warnings.clone());
        Run { latency, counts, trends, scenes, warnings }
    }
}

impl Consumer for RunAnalysis {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.latency.observer.trends.reach(event.at_ns);
        self.counts.event(event, catalog)?;
        self.latency.event(event, catalog)?;
        self.latency.observer.scenes.name(catalog);
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.counts.item(item, catalog)?;
        self.latency.item(item, catalog)?;
        let Timelines { trends, scenes, restarts } = &mut self.latency.observer;
        match item {
            Item::Sums(sums) => trends.summary(*restarts, sums),
            Item::Restart => {
                *restarts += 1;
                trends.restart();
                scenes.settle(catalog);
            }
            _ => {}
        }
        Flow::Continue(())
    }
}
