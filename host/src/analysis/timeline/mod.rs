//! What views need beside the figures: latency and rates over time, and what every CPU did around
//! each worst cycle. All take bounded memory, whatever the recording's length.

mod monitor;
mod pulse;
mod scenes;
mod trend;
mod windows;

use dovetrace_shared::track::{Finding, Observer, Span, Thread};

pub use monitor::Monitor;
pub use pulse::{CpuPulse, Incident, Process, Pulse, ThreadPulse, Worst};
pub use scenes::{MAX_LANE_SPANS, MAX_SCENES, Scene, Scenes, Subject};
pub use trend::{MAX_TRENDS, Step, Trends};
use windows::WindowTracker;

use super::counts::{Counts, CountsAnalysis};
use super::latency::{Latency, LatencyAnalysis, Options};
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
}

/// Consumes a stream and gives its [`Run`].
pub struct RunAnalysis {
    latency: LatencyAnalysis<Timelines>,
    counts: CountsAnalysis,
    /// Set inside a watch-mode capture's window: the agent sends no spans.
    window: Option<WindowTracker>,
}

#[derive(Debug, Default)]
struct Timelines {
    trends: Trends,
    scenes: Scenes,
}

impl Observer for Timelines {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        if let Finding::Wakeup(wakeup) = finding {
            self.trends.add(thread, wakeup);
        }
        self.scenes.finding(thread, finding);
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
        Self { latency, counts: CountsAnalysis::default(), window: None }
    }

    /// Ends the stream, and gives the result.
    pub fn finish(&mut self, catalog: &Catalog) -> Run {
        self.close_window(catalog);
        let latency = self.latency.finish(catalog);
        let Timelines { trends, mut scenes } = std::mem::take(&mut self.latency.observer);
        scenes.settle(catalog);
        Run { latency, counts: self.counts.result(catalog), trends, scenes }
    }

    fn close_window(&mut self, catalog: &Catalog) {
        if let Some(window) = self.window.take() {
            window.finish(&mut self.latency.observer.scenes);
            self.latency.observer.scenes.name(catalog);
        }
    }
}

impl Consumer for RunAnalysis {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.latency.observer.trends.reach(event.at_ns);
        self.counts.event(event, catalog)?;
        self.latency.event(event, catalog)?;
        if let Some(window) = &mut self.window {
            window.event(event, &mut self.latency.observer.scenes);
        }
        self.latency.observer.scenes.name(catalog);
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.counts.item(item, catalog)?;
        self.latency.item(item, catalog)?;
        match (item, &mut self.window) {
            (Item::Summary(summary), _) => self.latency.observer.trends.summary(summary),
            (Item::Gap(gap), Some(open)) => open.gap(gap, &mut self.latency.observer.scenes),
            (Item::Window(next), Some(open)) if open.is_continued_by(next) => open.extend(next),
            (Item::Window(next), _) => {
                self.close_window(catalog);
                self.window = WindowTracker::new(next, catalog);
            }
            (Item::Restart, _) => {
                self.close_window(catalog);
                self.latency.observer.trends.restart();
                self.latency.observer.scenes.settle(catalog);
            }
            _ => {}
        }
        Flow::Continue(())
    }
}
