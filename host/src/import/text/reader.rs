//! Gathers lines into events, and passes those on with the gaps between them.

use std::collections::BTreeMap;

use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::Binding;

use super::body::Body;
use super::doubts::Doubts;
use super::graph;
use super::heading::{Heading, Style, UNKNOWN_PID};
use super::layout::ABI;
use super::lines::{Line, without_end};
use super::mark::Mark;
use super::max_latency::Header;
use super::open::Open;
use super::records::{Context, Records};
use super::wrap::Wrap;
use crate::import::results::Collector;
use crate::import::{Error, within};
use crate::stream::{Catalog, Consumer, Feed, Gap, Item, Loss, MAX_CPUS, MAX_TASKS};

/// CPUs' clocks differ by less, so a larger step back starts another excerpt.
const MAX_STEP_BACK_NS: u64 = 1_000_000;

#[derive(Default)]
struct Cpu {
    latest_ns: Option<u64>,
    /// What was lost since then, and whether a line says so or it is only an omission.
    lost: Option<Loss>,
    is_omitted: bool,
}

pub struct Reader<'a> {
    pub wrap: Wrap,
    consumer: &'a mut dyn Consumer,
    feed: Feed,
    records: Records,
    open: Option<Open>,
    cpus: BTreeMap<u32, Cpu>,
    latest_ns: u64,
    /// How many events the header says were overwritten, on any CPU.
    overwritten: u64,
    has_header: bool,
    max_latency: Header,
    /// Each CPU's task, which function_graph tells only as it changes.
    graph_tasks: BTreeMap<u32, i32>,
    /// A text with no event may be a benchmark's output.
    results: Collector,
    is_stopped: bool,
    doubts: Doubts,
}

impl<'a> Reader<'a> {
    pub fn new(consumer: &'a mut dyn Consumer) -> Self {
        Self {
            consumer,
            feed: Feed::default(),
            records: Records::default(),
            wrap: Wrap::default(),
            open: None,
            cpus: BTreeMap::new(),
            latest_ns: 0,
            overwritten: 0,
            has_header: false,
            max_latency: Header::default(),
            graph_tasks: BTreeMap::new(),
            results: Collector::default(),
            is_stopped: false,
            doubts: Doubts::default(),
        }
    }

    /// How many lines so far start as an event does and cannot be read as one.
    pub fn faults(&self) -> u64 {
        self.doubts.faults()
    }

    /// Whether the consumer has seen enough.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub fn take(&mut self, mut line: Line) -> Result<(), Error> {
        if let Some(heading) = line.heading.take() {
            self.close()?;
            self.end_header();
            self.open = Some(Open::new(&line, self.completed(heading)));
            return Ok(());
        }
        if self.feed.catalog.extent_ns.is_none() {
            self.results.take(line.number, line.text().trim_end());
        }
        let is_context = self.learn_context(&line);
        let mark = Mark::parse(line.text()).or(is_context.then_some(Mark::Comment));
        if let (None, Some(open)) = (mark, &mut self.open)
            && open.extend(&line, self.wrap, |body| self.records.is_whole(body))
        {
            return Ok(());
        }
        self.close()?;
        if matches!(mark, None | Some(Mark::Omission)) && !line.is_blank() {
            self.doubts.strangers.add(line.number, &line.whole);
        }
        mark.map_or(Ok(()), |mark| self.mark(mark))
    }

    /// Takes a line that tells of the events after it, and says whether it is one.
    fn learn_context(&mut self, line: &Line) -> bool {
        let text = without_end(line.text());
        if text.starts_with("=> ") && self.open.is_some() {
            return false;
        }
        if let Some((cpu @ ..MAX_CPUS, pid, name)) = graph::change_of_task(text) {
            self.graph_tasks.insert(cpu, pid);
            self.feed.catalog.names.suggest_task(pid, name);
            return true;
        }
        self.max_latency.take(text)
    }

    /// Fills in the CPU or the pid where only earlier lines give it.
    fn completed(&self, mut heading: Heading) -> Heading {
        match (heading.style, heading.cpu) {
            (Style::Ipipe, _) => heading.cpu = Some(self.max_latency.cpu()),
            (Style::Graph { .. }, Some(cpu)) if heading.pid == UNKNOWN_PID => {
                heading.pid = self.graph_tasks.get(&cpu).copied().unwrap_or(UNKNOWN_PID);
            }
            _ => {}
        }
        heading
    }

    /// Passes on a latency tracer's header. Each of its traces starts anew.
    fn end_header(&mut self) {
        let Some(header) = self.max_latency.end() else { return };
        if self.feed.catalog.extent_ns.is_some() {
            self.restart();
        }
        if let Some((pid, name)) = &header.task {
            self.feed.catalog.names.save_task(*pid, name);
        }
        self.has_header = true;
        self.tell(Item::MaxLatency(&header));
    }

    fn restart(&mut self) {
        self.cpus.values_mut().for_each(|cpu| (cpu.latest_ns, cpu.is_omitted) = (None, false));
        self.latest_ns = 0;
        self.tell(Item::Restart);
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Error> {
        match mark {
            Mark::Lost { cpu, count } => self.lose(cpu, count)?,
            Mark::Header { overwritten, cpus } => {
                self.overwritten = overwritten;
                self.mark(Mark::Cpus(cpus.unwrap_or(0)))?;
            }
            Mark::Cpus(count) => {
                let count = within(count, MAX_CPUS as usize, "CPUs")? as u32;
                self.feed.catalog.facts.cpus = self.feed.catalog.facts.cpus.max(count);
                self.has_header = true;
            }
            Mark::Omission => self.cpus.values_mut().for_each(|cpu| cpu.is_omitted = true),
            Mark::Comment => {}
        }
        Ok(())
    }

    fn cpu(&mut self, cpu: u32) -> Result<&mut Cpu, Error> {
        within(u64::from(cpu) + 1, MAX_CPUS as usize, "CPUs")?;
        let (count, is_alone) = (self.overwritten, self.feed.catalog.facts.cpus == 1);
        let lost =
            (count > 0).then(|| if is_alone { Loss::in_kernel(count) } else { Loss::UNCOUNTED });
        Ok(self.cpus.entry(cpu).or_insert(Cpu { lost, ..Cpu::default() }))
    }

    fn lose(&mut self, cpu: u32, count: Option<u64>) -> Result<(), Error> {
        // Where the header counts a loss, a mark before the CPU's first event is that same loss.
        if self.overwritten == 0 || self.cpus.contains_key(&cpu) {
            let lost = &mut self.cpu(cpu)?.lost;
            *lost =
                Some(lost.unwrap_or_default().plus(count.map_or(Loss::UNCOUNTED, Loss::in_kernel)));
        }
        Ok(())
    }

    /// Passes the open event on.
    fn close(&mut self) -> Result<(), Error> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let Some(body) = open.body().or_else(|| {
            self.doubts.nameless += 1;
            Body::unknown(&open.text[open.heading.end..], open.heading.style)
        }) else {
            self.doubts.strangers.add(open.number, &open.text);
            return Ok(());
        };
        if body.name == "PERF_RECORD_LOST" {
            return self
                .lose(open.cpu(), body.details.rsplit(' ').next().and_then(|n| n.parse().ok()));
        }
        self.learn_task(&open);
        self.reach(&open)?;
        if open.heading.style != Style::Perf {
            return self.pass(&open, &body, &open.places(&body, false));
        }
        self.pass(&open, &body, &[])?;
        for (name, is_user) in [("kernel_stack", false), ("user_stack", true)] {
            let places = open.places(&body, is_user);
            if !places.is_empty() {
                self.pass(&open, &Body::new(name, ""), &places)?;
            }
        }
        Ok(())
    }

    fn learn_task(&mut self, open: &Open) {
        let (heading, catalog) = (&open.heading, &mut self.feed.catalog);
        let name = &open.text[heading.task.clone()];
        let is_cut = |whole: &str| name.len() >= 7 && whole.starts_with(name);
        match heading.style {
            Style::Latency | Style::Graph { .. }
                if catalog.names.task(heading.pid).is_some_and(is_cut) => {}
            Style::Latency | Style::Graph { .. } | Style::Ipipe => {
                catalog.names.suggest_task(heading.pid, name)
            }
            Style::Plain | Style::Perf => catalog.names.save_task(heading.pid, name),
        }
        if let Some(process) = heading.process.filter(|_| catalog.processes.len() < MAX_TASKS) {
            catalog.processes.insert(heading.pid, process);
        }
        self.doubts.lacks_stamps |= heading.style == Style::Graph { has_stamp: false };
        self.doubts.has_counts |= heading.is_count;
        self.doubts.lacks_cpus |= heading.cpu.is_none();
    }

    /// Moves the time to an event's, and tells of what lies between.
    fn reach(&mut self, open: &Open) -> Result<(), Error> {
        let (cpu, at_ns) = (open.cpu(), open.heading.at_ns);
        if at_ns.saturating_add(MAX_STEP_BACK_NS) < self.latest_ns {
            self.doubts.steps_back.add(open.number, &open.text);
            self.restart();
        }
        self.latest_ns = at_ns;
        let state = self.cpu(cpu)?;
        let omitted = std::mem::take(&mut state.is_omitted).then_some(Loss::UNCOUNTED);
        let (lost, from_ns) = (state.lost.take().or(omitted), state.latest_ns.replace(at_ns));
        if let Some(loss) = lost {
            self.tell(Item::Gap(&Gap { cpu, from_ns, to_ns: at_ns, loss }));
        }
        Ok(())
    }

    fn pass(&mut self, open: &Open, body: &Body<'_>, frames: &[&str]) -> Result<(), Error> {
        let (cpu, at_ns, pid) = (open.cpu(), open.heading.at_ns, open.heading.pid);
        let context = Context { pid, flags: &open.text[open.heading.flags.clone()] };
        if !self.records.make(context, body, frames, &mut self.feed.catalog)? {
            self.doubts.unreadable.add(open.number, &open.text[open.heading.end..]);
            if Binding::reads(&body.name) {
                // It still counts, but nothing may be measured across it.
                self.tell(Item::Gap(&Gap {
                    cpu,
                    from_ns: Some(at_ns),
                    to_ns: at_ns,
                    loss: Loss::default(),
                }));
            }
        }
        let record = Record { bytes: &self.records.bytes, abi: ABI };
        self.is_stopped =
            self.is_stopped || self.feed.event(cpu, at_ns, record, self.consumer).is_break();
        Ok(())
    }

    fn tell(&mut self, item: Item<'_>) {
        self.is_stopped = self.is_stopped || self.feed.item(item, self.consumer).is_break();
    }

    pub fn finish(mut self) -> Result<Catalog, Error> {
        self.close()?;
        self.end_header();
        for (cpu, state) in std::mem::take(&mut self.cpus) {
            if let Some(loss) = state.lost {
                self.tell(Item::Gap(&Gap {
                    cpu,
                    from_ns: state.latest_ns,
                    to_ns: self.latest_ns,
                    loss,
                }));
            }
        }
        let catalog = &mut self.feed.catalog;
        if catalog.extent_ns.is_none() && !self.has_header {
            if let Some(results) = self.results.finish()? {
                return Err(Error::Results(Box::new(results)));
            }
            self.doubts.refuse_strangers()?;
        }
        if catalog.facts.cpus != 1 {
            self.doubts.unplaced_loss = self.overwritten;
        }
        self.doubts.lacks_pointers = self.records.withheld > 0;
        catalog.warnings.extend(self.doubts.warnings());
        Ok(self.feed.finish())
    }
}
