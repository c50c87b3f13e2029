//! Finds what each CPU did inside a watch-mode capture's window.

use dovetrace_shared::track::{Capacity, Finding, Memory, Observer, Setup, Span, Thread, Tracker};

use super::Scenes;
use crate::stream::{Catalog, Event, Gap, Window};

/// How many threads it follows in one window.
const THREADS: usize = 256;

struct Heap;

impl Memory for Heap {
    type Table<T: 'static> = Vec<T>;

    fn table<T: Default + 'static>(&mut self, len: usize) -> Option<Vec<T>> {
        Some(std::iter::repeat_with(T::default).take(len).collect())
    }
}

/// A tracker that sees one window, or several that follow each other without a break.
pub struct WindowTracker {
    tracker: Tracker<Heap>,
    to_ns: u64,
}

/// Takes spans alone: the agent, which saw all that came before, has measured the rest.
struct SpansOnly<'a>(&'a mut Scenes);

impl Observer for SpansOnly<'_> {
    fn finding(&mut self, _: &Thread, _: &Finding) {}

    fn span(&mut self, span: &Span) {
        self.0.span(span);
    }
}

impl WindowTracker {
    pub fn new(window: &Window, catalog: &Catalog) -> Option<Self> {
        let capacity = Capacity { cpus: catalog.facts.cpus.max(1) as usize, threads: THREADS };
        let tracker = Tracker::new(&mut Heap, capacity, Setup::default())?;
        Some(Self { tracker, to_ns: window.to_ns })
    }

    pub fn is_continued_by(&self, next: &Window) -> bool {
        (next.from_ns.saturating_sub(1)..next.to_ns).contains(&self.to_ns)
    }

    pub fn extend(&mut self, next: &Window) {
        self.to_ns = next.to_ns;
    }

    pub fn event(&mut self, event: &Event<'_>, scenes: &mut Scenes) {
        if let Some(binding) = &event.format.binding {
            let Event { cpu, at_ns, record, .. } = *event;
            self.tracker.event(cpu, at_ns, binding, record, &mut SpansOnly(scenes));
        }
    }

    pub fn gap(&mut self, gap: &Gap, scenes: &mut Scenes) {
        self.tracker.gap(gap.cpu, gap.to_ns, &mut SpansOnly(scenes));
    }

    pub fn finish(mut self, scenes: &mut Scenes) {
        self.tracker.finish(&mut SpansOnly(scenes));
    }
}
