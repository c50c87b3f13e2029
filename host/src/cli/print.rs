//! `dovetrace print`.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::Context;
use dovetrace_shared::glob;

use super::{Status, input, warn};
use crate::import::text::scaled;
use crate::output::events::{Printer, comment, item_json};
use crate::stream::{Catalog, Consumer, Event, Flow, Item};

/// How much is written at a time.
const BATCH_SIZE: usize = 64 << 10;

/// Print the events, as the kernel would
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A capture, a trace.dat or trace text; `-` for standard input
    file: PathBuf,
    #[command(flatten)]
    filter: Filter,
    /// Show stamps to the nanosecond
    #[arg(long, short = 't')]
    nanoseconds: bool,
    /// How to print each event
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    /// The kernel's own lines
    #[default]
    Text,
    /// One JSON object to a line
    #[value(alias = "jsonl")]
    Json,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
struct Filter {
    /// Only these CPUs' events
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    cpu: Vec<u32>,
    /// Only what was recorded while this thread ran: a name, a pattern or a pid; repeat it for more
    #[arg(long, value_name = "NAME")]
    thread: Vec<String>,
    /// Only these events, such as `cobalt_timer_*` or `sched:*`
    #[arg(long, alias = "events", value_name = "GLOB,...", value_delimiter = ',')]
    event: Vec<String>,
    /// Only from this stamp on, in seconds as printed
    #[arg(long, value_name = "STAMP", value_parser = parse_stamp)]
    from: Option<u64>,
    /// Only up to this stamp
    #[arg(long, value_name = "STAMP", value_parser = parse_stamp)]
    to: Option<u64>,
}

fn parse_stamp(text: &str) -> anyhow::Result<u64> {
    let text = text.strip_suffix('s').unwrap_or(text);
    let stamp = scaled(text, 9).or_else(|| text.parse::<u64>().ok()?.checked_mul(1_000_000_000));
    stamp.context("give seconds as they are printed, such as 8.596")
}

impl Filter {
    fn has_cpu(&self, cpu: u32) -> bool {
        self.cpu.is_empty() || self.cpu.contains(&cpu)
    }

    fn overlaps(&self, from_ns: u64, to_ns: u64) -> bool {
        self.from.is_none_or(|from| from <= to_ns) && self.to.is_none_or(|to| from_ns <= to)
    }

    fn has_event(&self, event: &Event<'_>, catalog: &Catalog) -> bool {
        let matches =
            |pattern: &str, name: &str| glob::matches(pattern.as_bytes(), name.as_bytes());
        let (format, pid) = (event.format, event.record.pid());
        let is_kind = |pattern: &String| match pattern.split_once(':') {
            Some((system, name)) => matches(system, &format.system) && matches(name, &format.name),
            None => matches(pattern, &format.name) || *pattern == format.system,
        };
        let is_thread = |pattern: &String| {
            let names = [catalog.names.task(pid), catalog.names.saved_task(pid)];
            pattern.parse() == Ok(pid)
                || names.into_iter().flatten().any(|name| matches(pattern, name))
        };
        self.has_cpu(event.cpu)
            && (self.event.is_empty() || self.event.iter().any(is_kind))
            && (self.thread.is_empty() || self.thread.iter().any(is_thread))
    }

    fn has_item(&self, item: Item<'_>) -> bool {
        match item {
            Item::Gap(gap) => {
                self.has_cpu(gap.cpu) && self.overlaps(gap.from_ns.unwrap_or(0), gap.to_ns)
            }
            Item::Window(window) => self.overlaps(window.from_ns, window.to_ns),
            Item::Console(at_ns, _) => self.overlaps(at_ns, at_ns),
            _ => true,
        }
    }
}

struct Listing<'a> {
    args: &'a Args,
    printer: Printer,
    batch: Vec<u8>,
    has_events: bool,
    failure: Option<io::Error>,
}

impl Listing<'_> {
    fn end_line(&mut self) -> Flow {
        self.batch.push(b'\n');
        if self.batch.len() >= BATCH_SIZE { self.flush() } else { Flow::Continue(()) }
    }

    fn flush(&mut self) -> Flow {
        self.failure = self.failure.take().or_else(|| io::stdout().write_all(&self.batch).err());
        self.batch.clear();
        if self.failure.is_some() { Flow::Break(()) } else { Flow::Continue(()) }
    }
}

impl Consumer for Listing<'_> {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        let (filter, at_ns) = (&self.args.filter, self.printer.shown_ns(event.at_ns));
        if !filter.overlaps(at_ns, at_ns) || !filter.has_event(event, catalog) {
            return Flow::Continue(());
        }
        self.has_events = true;
        match self.args.format {
            Format::Text => self.printer.write_line(event, catalog, &mut self.batch),
            Format::Json => {
                drop(serde_json::to_writer(&mut self.batch, &self.printer.json(event, catalog)))
            }
        }
        self.end_line()
    }

    fn item(&mut self, item: Item<'_>, _catalog: &Catalog) -> Flow {
        let line = match self.args.format {
            Format::Text => comment(item),
            Format::Json => item_json(item).map(|object| object.to_string()),
        };
        let Some(line) = line.filter(|_| self.args.filter.has_item(item)) else {
            return Flow::Continue(());
        };
        self.batch.extend_from_slice(line.as_bytes());
        self.end_line()
    }
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let mut printer = Printer::default();
    printer.nanoseconds = args.nanoseconds;
    let mut listing =
        Listing { args: &args, printer, batch: Vec::new(), has_events: false, failure: None };
    let catalog = input::read(&args.file, &mut listing);
    let _ = listing.flush();
    if catalog?.extent_ns.is_some() && !listing.has_events {
        warn("no event to print");
    }
    match listing.failure.filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        Some(error) => Err(error).context("standard output"),
        None => Ok(Status::Success),
    }
}
