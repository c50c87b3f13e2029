//! The host's own tracker: over a whole stream, or over the windows of a watch.

use dovetrace_shared::track::{Capacity, Finding, Memory, Observer, Setup, Span, Thread, Tracker};

use super::ledger::Ledger;
use crate::stream::{Event, MAX_CPUS, Window};

/// The most threads that are followed at one time.
const MAX_LIVING_THREADS: usize = 4096;
/// The same in a window, where only the CPUs' time is wanted.
const WINDOW_THREADS: usize = 256;

/// Gives a [`Tracker`] its tables from the heap.
#[derive(Debug)]
pub struct Heap;

impl Memory for Heap {
    type Table<T: 'static> = Vec<T>;

    fn table<T: Default + 'static>(&mut self, len: usize) -> Option<Vec<T>> {
        Some(std::iter::repeat_with(T::default).take(len).collect())
    }
}

/// A tracker, and what it is for.
pub struct Tracking {
    pub tracker: Tracker<Heap>,
    /// In a watch, the end of the windows that it has seen without a break.
    pub window_end_ns: Option<u64>,
    window_start_ns: u64,
}

impl Tracking {
    pub fn stream(setup: Setup) -> Option<Self> {
        // Text tells of each CPU only with its first event.
        let capacity = Capacity { cpus: MAX_CPUS as usize, threads: MAX_LIVING_THREADS };
        let tracker = Tracker::new(&mut Heap, capacity, setup)?;
        Some(Self { tracker, window_end_ns: None, window_start_ns: 0 })
    }

    pub fn window(cpus: u32, window: &Window) -> Option<Self> {
        let capacity = Capacity { cpus: cpus as usize, threads: WINDOW_THREADS };
        let tracker = Tracker::new(&mut Heap, capacity, Setup::default())?;
        Some(Self { tracker, window_end_ns: Some(window.to_ns), window_start_ns: window.from_ns })
    }

    /// Goes on into the next window, if that follows without a break or lies inside these.
    pub fn extend(&mut self, next: &Window) -> bool {
        let start_ns = self.window_start_ns;
        let follows =
            |end_ns: &&mut u64| (start_ns..=end_ns.saturating_add(1)).contains(&next.from_ns);
        let end_ns = self.window_end_ns.as_mut().filter(follows);
        end_ns.map(|end_ns| *end_ns = next.to_ns.max(*end_ns)).is_some()
    }

    #[inline]
    pub fn event(&mut self, event: &Event<'_>, sink: &mut dyn Observer) {
        match &event.format.binding {
            Some(binding) => {
                if binding.shows_ipipe() {
                    self.tracker.assume_ipipe();
                }
                self.tracker.event(event.cpu, event.at_ns, binding, event.record, sink)
            }
            None => _ = self.tracker.other_event(event.cpu, event.at_ns),
        }
    }
}

/// Takes the tracker's results to the ledger and to the caller's observer.
pub struct Sink<'a, O> {
    /// There is none in a window: the agent, which saw all that came before, has measured it.
    pub ledger: Option<&'a mut Ledger>,
    pub observer: &'a mut O,
}

impl<O: Observer> Observer for Sink<'_, O> {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        if let Some(ledger) = &mut self.ledger {
            ledger.add(thread, finding);
            if ledger.is_reported(thread) {
                self.observer.finding(thread, finding);
            }
        }
    }

    fn retired(&mut self, thread: &Thread) {
        if let Some(ledger) = &mut self.ledger {
            ledger.update(thread);
            self.observer.retired(thread);
        }
    }

    fn span(&mut self, span: &Span) {
        self.observer.span(span);
    }

    fn trigger(&mut self, cpu: u32, at_ns: u64) {
        self.observer.trigger(cpu, at_ns);
    }
}
