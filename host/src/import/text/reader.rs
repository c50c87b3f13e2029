//! Gathers lines into events, and passes those on with the gaps between them.

use std::collections::BTreeMap;

use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::Binding;

use super::MAX_EVENT_SIZE;
use super::body::{Body, Frame};
use super::heading::{Heading, Style};
use super::lines::Line;
use super::mark::Mark;
use super::records::{ABI, Context, Records};
use super::wrap::{Edge, Wrap};
use crate::import::{Error, within};
use crate::stream::{Catalog, Consumer, Feed, Gap, Item, Loss, MAX_CPUS, MAX_TASKS};

/// The most lines that one event is wrapped into, and the most frames kept of a stack.
const MAX_PARTS: usize = 32;
const MAX_FRAMES: usize = 1024;
/// CPUs' clocks differ by less, so a larger step back starts another excerpt.
const MAX_STEP_BACK_NS: u64 = 1_000_000;
/// How many characters of a line a message shows.
const SHOWN: usize = 120;

/// An event that further lines can still add to.
struct Open {
    number: u64,
    text: String,
    heading: Heading,
    edge: Edge,
    parts: usize,
    frames: Vec<String>,
}

impl Open {
    fn cpu(&self) -> u32 {
        self.heading.cpu.unwrap_or(0)
    }

    fn body(&self) -> Option<Body<'_>> {
        Body::parse(&self.text[self.heading.end..], self.heading.style)
    }

    fn takes_frames(&self) -> bool {
        self.heading.style == Style::Perf
            || self.body().is_some_and(|body| body.name.ends_with("_stack"))
    }
}

/// Lines of one sort that the user should hear of.
#[derive(Default)]
struct Tally {
    count: u64,
    first: String,
}

impl Tally {
    fn add(&mut self, number: u64, text: &str) {
        if self.count == 0 {
            let text: String = text.trim().chars().take(SHOWN).collect();
            self.first = format!("the first is line {number}: {text}");
        }
        self.count += 1;
    }

    fn warning(&self, what: &str) -> Option<String> {
        (self.count > 0).then(|| format!("{what}: {}; {}", self.count, self.first))
    }
}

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
    has_counts: bool,
    lacks_cpus: bool,
    is_stopped: bool,
    strangers: Tally,
    /// Those of the strangers that have an event's heading.
    nameless: u64,
    unreadable: Tally,
    steps_back: Tally,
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
            has_counts: false,
            lacks_cpus: false,
            is_stopped: false,
            strangers: Tally::default(),
            nameless: 0,
            unreadable: Tally::default(),
            steps_back: Tally::default(),
        }
    }

    /// How many lines so far start as an event does and cannot be read as one.
    pub fn faults(&self) -> u64 {
        self.unreadable.count + self.nameless
    }

    /// Whether the consumer has seen enough.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub fn take(&mut self, mut line: Line) -> Result<(), Error> {
        if let Some(heading) = line.heading.take() {
            self.close()?;
            let (number, text, edge) = (line.number, line.text().into(), Edge::of(&line));
            self.open = Some(Open { number, text, heading, edge, parts: 1, frames: Vec::new() });
            return Ok(());
        }
        let mark = Mark::parse(line.text());
        if mark.is_none() && self.extend(&line) {
            return Ok(());
        }
        self.close()?;
        if matches!(mark, None | Some(Mark::Omission)) && !line.is_blank() {
            self.strangers.add(line.number, &line.whole);
        }
        mark.map_or(Ok(()), |mark| self.mark(mark))
    }

    /// Adds `line` to the open event, if it belongs there.
    fn extend(&mut self, line: &Line) -> bool {
        let Some(open) = self.open.as_mut().filter(|_| line.whole.len() < MAX_EVENT_SIZE) else {
            return false;
        };
        if Frame::parse(line.text(), open.heading.style).is_some() && open.takes_frames() {
            open.frames.extend((open.frames.len() < MAX_FRAMES).then(|| line.text().into()));
            return true;
        }
        let is_whole = || open.body().is_some_and(|body| self.records.is_whole(&body));
        let has_room =
            open.parts < MAX_PARTS && open.text.len() + line.whole.len() < MAX_EVENT_SIZE;
        let joint = (has_room && open.frames.is_empty())
            .then(|| self.wrap.joint(open.edge, line, is_whole));
        let Some((space, rest)) = joint.flatten() else { return false };
        if !space.is_empty() {
            open.text.truncate(open.text.trim_end().len());
        }
        open.text.extend([space, rest]);
        (open.edge, open.parts) = (open.edge.after(line), open.parts + 1);
        true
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
        let lost = (count > 0).then(|| in_kernel(is_alone.then_some(count)));
        Ok(self.cpus.entry(cpu).or_insert(Cpu { lost, ..Cpu::default() }))
    }

    fn lose(&mut self, cpu: u32, count: Option<u64>) -> Result<(), Error> {
        // Where the header counts a loss, a mark before the CPU's first event is that same loss.
        if self.overwritten == 0 || self.cpus.contains_key(&cpu) {
            let lost = &mut self.cpu(cpu)?.lost;
            *lost = Some(lost.unwrap_or_default().plus(in_kernel(count)));
        }
        Ok(())
    }

    /// Passes the open event on.
    fn close(&mut self) -> Result<(), Error> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let Some(body) = open.body() else {
            self.strangers.add(open.number, &open.text);
            self.nameless += 1;
            return Ok(());
        };
        if body.name == "PERF_RECORD_LOST" {
            return self
                .lose(open.cpu(), body.details.rsplit(' ').next().and_then(|n| n.parse().ok()));
        }
        self.learn_task(&open);
        self.reach(&open)?;
        let frames = open.frames.iter().filter_map(|line| Frame::parse(line, open.heading.style));
        let places = |is_user| {
            frames
                .clone()
                .filter(|frame| frame.is_user == is_user)
                .map(|frame| frame.place)
                .collect::<Vec<_>>()
        };
        if open.heading.style != Style::Perf {
            return self.pass(&open, &body, &places(false));
        }
        self.pass(&open, &body, &[])?;
        for (name, places) in [("kernel_stack", places(false)), ("user_stack", places(true))] {
            if !places.is_empty() {
                self.pass(&open, &Body::new(name, ""), &places)?;
            }
        }
        Ok(())
    }

    fn learn_task(&mut self, open: &Open) {
        let (heading, catalog) = (&open.heading, &mut self.feed.catalog);
        let name = &open.text[heading.task.clone()];
        match heading.style {
            Style::Latency => catalog.names.suggest_task(heading.pid, name),
            Style::Plain | Style::Perf => catalog.names.save_task(heading.pid, name),
        }
        if let Some(process) = heading.process.filter(|_| catalog.processes.len() < MAX_TASKS) {
            catalog.processes.insert(heading.pid, process);
        }
        self.has_counts |= heading.is_count;
        self.lacks_cpus |= heading.cpu.is_none();
    }

    /// Moves the time to an event's, and tells of what lies between.
    fn reach(&mut self, open: &Open) -> Result<(), Error> {
        let (cpu, at_ns) = (open.cpu(), open.heading.at_ns);
        if at_ns.saturating_add(MAX_STEP_BACK_NS) < self.latest_ns {
            self.steps_back.add(open.number, &open.text);
            self.cpus.values_mut().for_each(|cpu| (cpu.latest_ns, cpu.is_omitted) = (None, false));
            self.tell(Item::Restart);
        }
        self.latest_ns = at_ns;
        let state = self.cpu(cpu)?;
        let omitted = std::mem::take(&mut state.is_omitted).then(|| in_kernel(None));
        let (lost, from_ns) = (state.lost.take().or(omitted), state.latest_ns.replace(at_ns));
        if let Some(loss) = lost {
            self.tell(Item::Gap(&Gap { cpu, from_ns, to_ns: at_ns, loss }));
        }
        Ok(())
    }

    fn pass(&mut self, open: &Open, body: &Body<'_>, frames: &[&str]) -> Result<(), Error> {
        let (cpu, Heading { at_ns, pid, .. }) = (open.cpu(), open.heading.clone());
        let context = Context { pid, flags: &open.text[open.heading.flags.clone()] };
        if !self.records.make(context, body, frames, &mut self.feed.catalog)? {
            self.unreadable.add(open.number, &open.text[open.heading.end..]);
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
        if self.feed.catalog.extent_ns.is_none() && !self.has_header && self.strangers.count > 0 {
            return Err(match self.strangers.first.contains(['\0', '\u{fffd}']) {
                true => Error::OtherKind("a binary file, or UTF-16 text without a byte order mark"),
                false => Error::NoEvents(self.strangers.first),
            });
        }
        let warnings = self.warnings();
        self.feed.catalog.warnings.extend(warnings.into_iter().flatten());
        Ok(self.feed.finish())
    }

    fn warnings(&self) -> [Option<String>; 6] {
        let is_unplaced = self.overwritten > 0 && self.feed.catalog.facts.cpus != 1;
        let unplaced = || {
            format!(
                "the kernel overwrote {} earlier events; the text does not say of which CPUs",
                self.overwritten
            )
        };
        let counts =
            "the stamps are bare counts, taken as nanoseconds: record with the clock `mono`";
        let cpus = "lines that name no CPU are taken as CPU 0's: record with `perf record -a`";
        [
            self.strangers.warning("lines that are not events"),
            self.unreadable.warning("events whose fields cannot be read"),
            self.steps_back.warning("places where time goes back, each taken as a new recording"),
            is_unplaced.then(unplaced),
            self.has_counts.then(|| counts.into()),
            self.lacks_cpus.then(|| cpus.into()),
        ]
    }
}

fn in_kernel(count: Option<u64>) -> Loss {
    Loss { kernel: count.unwrap_or(0), uncounted: count.is_none(), ..Loss::default() }
}
