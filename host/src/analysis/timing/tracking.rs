//! The host's own tracker: over a whole stream, or over the windows of a watch.

use dovetrace_shared::cores;
use dovetrace_shared::track::chains::ChainCycle;
use dovetrace_shared::track::engine::{Engine, Setup};
use dovetrace_shared::track::findings::{Finding, LateInterrupt, Observer, Thread};
use dovetrace_shared::track::phases::Marked;
use dovetrace_shared::track::{Capacity, Memory, Span};

use super::ledger::Ledger;
use crate::stream::{Event, MAX_CPUS, Window};

/// The most threads that are followed at one time.
const MAX_LIVING_THREADS: usize = 4096;
/// The same in a window, where only the CPUs' time is wanted.
const WINDOW_THREADS: usize = 256;

/// Gives an [`Engine`] its tables from the heap.
#[derive(Debug)]
pub struct Heap;

impl Memory for Heap {
    type Table<T: 'static> = Vec<T>;

    fn table<T: Default + 'static>(&mut self, len: usize) -> Option<Vec<T>> {
        Some(std::iter::repeat_with(T::default).take(len).collect())
    }

    /// Most recordings have a few CPUs and threads, and touch no more memory than those need.
    fn reserve<T: Default + 'static>(&mut self, _: usize) -> Option<Vec<T>> {
        Some(Vec::new())
    }

    #[inline]
    fn extend<T: Default + 'static>(table: &mut Vec<T>, len: usize) {
        if table.len() < len {
            table.resize_with(len, T::default);
        }
    }
}

/// A tracker, and what it is for.
pub struct Tracking {
    pub engine: Engine<Heap>,
    /// In a watch, the end of the windows that it has seen without a break.
    pub window_end_ns: Option<u64>,
    window_start_ns: u64,
}

impl Tracking {
    pub fn stream(setup: Setup) -> Option<Self> {
        // Text tells of each CPU only with its first event.
        let capacity = Capacity { cpus: MAX_CPUS as usize, threads: MAX_LIVING_THREADS };
        let engine = Engine::new(&mut Heap, capacity, setup)?;
        Some(Self { engine, window_end_ns: None, window_start_ns: 0 })
    }

    pub fn window(cpus: u32, window: &Window) -> Option<Self> {
        let capacity = Capacity { cpus: cpus as usize, threads: WINDOW_THREADS };
        let engine = Engine::new(&mut Heap, capacity, Setup { spans: true, ..Setup::default() })?;
        Some(Self { engine, window_end_ns: Some(window.to_ns), window_start_ns: window.from_ns })
    }

    /// Goes on into the next window, if that follows without a break or lies inside these.
    pub fn extend(&mut self, next: &Window) -> bool {
        let start_ns = self.window_start_ns;
        let follows =
            |end_ns: &&mut u64| (start_ns..=end_ns.saturating_add(1)).contains(&next.from_ns);
        let end_ns = self.window_end_ns.as_mut().filter(follows);
        end_ns.map(|end_ns| *end_ns = next.to_ns.max(*end_ns)).is_some()
    }

    #[inline(always)]
    pub fn event(&mut self, event: &Event<'_>, sink: &mut dyn Observer) {
        let (when, binding) = ((event.cpu, event.at_ns), event.format.binding.as_ref());
        cores::feed(&mut self.engine, when, binding, event.record, sink);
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
            let divided = ledger.add(thread, finding);
            if ledger.is_reported(thread) {
                self.observer.finding(thread, divided.as_deref().unwrap_or(finding));
            }
        }
    }

    fn retired(&mut self, thread: &Thread) {
        if let Some(ledger) = &mut self.ledger {
            ledger.update(thread);
            self.observer.retired(thread);
        }
    }

    fn mark(&mut self, thread: &Thread, marked: &Marked) {
        if let Some(ledger) = &mut self.ledger {
            ledger.mark(thread, marked);
            if ledger.is_reported(thread) {
                self.observer.mark(thread, marked);
            }
        }
    }

    fn late_interrupt(&mut self, late: &LateInterrupt) {
        if let Some(ledger) = &mut self.ledger {
            ledger.rank_interrupt(late);
            self.observer.late_interrupt(late);
        }
    }

    fn chain_cycle(&mut self, cycle: &ChainCycle) {
        if let Some(ledger) = &mut self.ledger {
            ledger.chains.add(cycle);
            self.observer.chain_cycle(cycle);
        }
    }

    fn span(&mut self, span: &Span) {
        self.observer.span(span);
    }

    fn trigger(&mut self, cpu: u32, at_ns: u64) {
        self.observer.trigger(cpu, at_ns);
    }
}
