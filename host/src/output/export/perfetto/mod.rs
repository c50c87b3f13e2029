//! Perfetto's protobuf: tracks for each chain, each CPU and each measured thread.

mod chains;
mod cpus;
mod labels;
mod phases;
mod proto;
mod threads;
mod tracks;

use std::io::{self, Write};

use dovetrace_shared::track::chains::ChainCycle;
use dovetrace_shared::track::findings::{Finding, LateInterrupt, Observer, Thread};
use dovetrace_shared::track::phases::Marked;
use dovetrace_shared::track::{Name, Rules, Span};

use super::Export;
use crate::analysis::timing::{LatencyAnalysis, MAX_THREADS, Options, thread_name};
use crate::output::events::Printer;
use crate::stream::{Catalog, Consumer, Event, Flow, Item};
use crate::text::{grouped, loss};
use chains::Chains;
use cpus::Cpus;
use phases::Marks;
use threads::Threads;
use tracks::{Group, Label, MAX_CHAINS, Row, Tracks};

/// The tracker's results, until there is a catalog at hand to name them by.
#[derive(Default)]
struct Results {
    spans: Vec<Span>,
    findings: Vec<(Thread, Finding)>,
    late_interrupts: Vec<LateInterrupt>,
    chain_cycles: Vec<ChainCycle>,
    marks: Marks,
}

impl Observer for Results {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        self.findings.push((*thread, finding.clone()));
        if let Finding::Cycle(cycle) = finding {
            self.marks.cycle(thread, cycle);
        }
    }

    fn mark(&mut self, thread: &Thread, marked: &Marked) {
        self.marks.mark(thread, marked);
    }

    fn retired(&mut self, thread: &Thread) {
        self.marks.retired(thread);
    }

    fn late_interrupt(&mut self, late: &LateInterrupt) {
        self.late_interrupts.push(*late);
    }

    fn chain_cycle(&mut self, cycle: &ChainCycle) {
        self.chain_cycles.push(cycle.clone());
    }

    fn span(&mut self, span: &Span) {
        self.spans.push(*span);
    }
}

/// Writes a stream as a Perfetto trace.
pub struct Perfetto {
    latency: LatencyAnalysis<Results>,
    tracks: Tracks,
    chains: Chains,
    cpus: Cpus,
    threads: Threads,
    /// There is none if the events themselves are left out.
    printer: Option<Printer>,
}

impl Perfetto {
    /// An export that has seen nothing, and will judge what is late by `rules`.
    pub fn new(rules: Rules, with_events: bool) -> io::Result<Self> {
        Self::with_options(Options { rules, ..Options::default() }, with_events)
    }

    /// The same, with named chains and the programs in which to find mode switches' call sites.
    pub(crate) fn with_options(options: Options, with_events: bool) -> io::Result<Self> {
        let mut threads = Threads::default();
        threads.programs = options.programs.clone();
        Ok(Self {
            latency: LatencyAnalysis::observed(options, Results::default()),
            tracks: Tracks::new()?,
            chains: Chains::default(),
            cpus: Cpus::default(),
            threads,
            printer: with_events.then(Printer::default),
        })
    }

    fn draw_results(&mut self, catalog: &Catalog) {
        for span in self.latency.observer.spans.drain(..) {
            self.cpus.span(span, &mut self.tracks, catalog);
        }
        for late in self.latency.observer.late_interrupts.drain(..) {
            let (track, to_ns) = (
                (Group::Cpu(late.cpu), Row::LateInterrupts),
                late.due_ns.saturating_add(late.late_ns),
            );
            self.tracks.slice(track, late.due_ns, to_ns, labels::late_interrupt(&late, catalog));
        }
        for cycle in self.latency.observer.chain_cycles.drain(..) {
            self.chains.cycle(&cycle, &mut self.tracks, catalog);
        }
        for (thread, finding) in self.latency.observer.findings.drain(..) {
            self.threads.finding(&thread, &finding, &mut self.tracks, catalog);
        }
        for (thread, stretch) in self.latency.observer.marks.ended.drain(..) {
            self.threads.stretch(&thread, stretch, &mut self.tracks, catalog);
        }
    }
}

impl Consumer for Perfetto {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.latency.event(event, catalog)?;
        self.draw_results(catalog);
        self.threads.event(event);
        if let Some(printer) = &mut self.printer {
            let label = Label::new(&event.format.name).number("pid", event.record.pid());
            let label = label.text("details", &printer.details(event, catalog));
            self.tracks.instant((Group::Cpu(event.cpu), Row::Events), event.at_ns, label);
        }
        self.tracks.flow()
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.latency.item(item, catalog)?;
        self.draw_results(catalog);
        let tracks = &mut self.tracks;
        match item {
            Item::Gap(gap) => {
                let from_ns = gap.from_ns.or(catalog.extent_ns.map(|(first_ns, _)| first_ns));
                let mut label = Label::new("events lost");
                if gap.loss.total() != Some(0) {
                    label = label.text("lost", &loss(gap.loss));
                }
                let from_ns = from_ns.unwrap_or(gap.to_ns).min(gap.to_ns);
                tracks.slice((Group::Cpu(gap.cpu), Row::Lost), from_ns, gap.to_ns, label);
            }
            Item::Window(window) => {
                tracks.slice(
                    (Group::Board, Row::Windows),
                    window.from_ns,
                    window.to_ns,
                    Label::new(&window.why),
                );
            }
            Item::Console(at_ns, line) => {
                tracks.instant((Group::Board, Row::Console), at_ns, Label::new(line))
            }
            Item::Restart => {
                self.threads.finish(&self.latency.snapshot(catalog), tracks, catalog);
                self.cpus.finish(tracks, catalog);
                self.threads.restart();
                self.latency.observer.marks = Marks::default();
                self.chains.restarts += 1;
                tracks.boots.restart();
            }
            _ => {}
        }
        tracks.flow()
    }
}

impl Export for Perfetto {
    fn end(&mut self, catalog: &Catalog) -> io::Result<Vec<String>> {
        let latency = self.latency.finish(catalog);
        self.draw_results(catalog);
        self.threads.finish(&latency, &mut self.tracks, catalog);
        self.cpus.finish(&mut self.tracks, catalog);
        self.chains.finish(&latency, &mut self.tracks);
        self.tracks.close()?;
        let crowded =
            || format!("only the first {} threads have tracks", grouped(MAX_THREADS as u64));
        let warnings = [
            self.tracks.boots.warning(),
            self.threads.is_crowded.then(crowded),
            self.chains
                .is_crowded
                .then(|| format!("only the first {MAX_CHAINS} chains have tracks")),
        ];
        Ok(warnings
            .into_iter()
            .flatten()
            .chain(latency.verdict.unheeded().map(Into::into))
            .collect())
    }

    fn write(self, _: &Catalog, out: &mut dyn Write) -> io::Result<()> {
        self.tracks.write_all(out)
    }
}

fn task_name(pid: i32, catalog: &Catalog) -> String {
    thread_name(pid, &Name::default(), catalog)
}
