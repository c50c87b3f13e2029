//! `dovetrace latency`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

use super::programs::{ProgramArgs, warn_of_refusals};
use super::rules::{RuleArgs, parse_ns};
use super::{Format, Status, input, show, show_json, warn};
use crate::analysis::timing::{Latency, LatencyAnalysis, Options};
use crate::import;
use crate::output::events::Excerpts;
use crate::output::latency::{text, text_with};

/// Show each thread's wake-up latency, and explain its worst cycles
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A capture, a trace.dat or trace text; `-` for standard input
    file: PathBuf,
    /// Only this thread: a name, a pattern or a pid; repeat it for more [default: the real-time ones]
    #[arg(long, value_name = "NAME")]
    thread: Vec<String>,
    /// How many of each thread's worst wake-ups, cycles, lock waits and mode switches to list
    #[arg(long, value_name = "N", default_value_t = Options::default().worst)]
    worst: usize,
    #[command(flatten)]
    rules: RuleArgs,
    /// Print all CPUs' events under each account, from this long before it to this long after
    #[arg(long, value_name = "TIME", value_parser = parse_ns)]
    around: Option<u64>,
    #[command(flatten)]
    programs: ProgramArgs,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    ensure!(
        args.around.is_none() || args.format == Format::Text,
        "--around goes with text; `dovetrace print --format json --from --to` gives events as JSON"
    );
    let programs = args.programs.open()?;
    let mut analysis = LatencyAnalysis::new(Options {
        rules: args.rules.rules()?,
        chains: args.rules.chains()?,
        worst: args.worst,
        threads: args.thread.clone(),
        programs: programs.clone(),
    });
    // The events around the worst cycles take a second pass, which a pipe does not allow.
    let is_pipe = args.file == Path::new("-") || !args.file.is_file();
    let copy = (args.around.is_some() && is_pipe).then(|| copy_of(&args.file)).transpose();
    let copy = copy.with_context(|| args.file.display().to_string())?;
    let file = copy.as_ref().map_or(args.file.as_path(), |copy| copy.path());
    let catalog = input::read(file, &mut analysis)?;
    let latency = analysis.finish(&catalog);
    latency.verdict.unheeded().for_each(warn);
    warn_of_refusals(&programs);
    match (args.format, args.around) {
        (Format::Json, _) => show_json(&latency)?,
        (Format::Text, None) => show(text(&latency))?,
        (Format::Text, Some(margin_ns)) => {
            let mut excerpts = Excerpts::new(stretches(&latency), margin_ns);
            import::read(file, &mut excerpts).with_context(|| args.file.display().to_string())?;
            show(text_with(&latency, &|from_ns, to_ns| excerpts.text(from_ns, to_ns)))?;
        }
    }
    Ok(Status::Success)
}

fn copy_of(pipe: &Path) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::new()?;
    match pipe == "-" {
        true => io::copy(&mut io::stdin(), &mut copy)?,
        false => io::copy(&mut File::open(pipe)?, &mut copy)?,
    };
    Ok(copy)
}

fn stretches(latency: &Latency) -> impl Iterator<Item = (u64, u64)> {
    let silences = latency.silences.iter().map(|silence| (silence.from_ns, silence.end_ns()));
    let chains = latency.chains.iter().flat_map(|chain| &chain.worst);
    let chains = chains.map(|cycle| (cycle.due_ns, cycle.end_ns()));
    let reported = latency.reported.iter().map(|it| (it.start_ns(), it.at_ns));
    silences.chain(reported).chain(chains).chain(latency.threads.iter().flat_map(|thread| {
        let cycles =
            thread.overruns.iter().chain(&thread.deadline_misses).chain(&thread.longest_cycles);
        let wakeups = thread.worst.iter().map(|wakeup| (wakeup.due_ns, wakeup.end_ns()));
        let stops = thread.stops.iter().map(|stop| (stop.at_ns, stop.at_ns));
        wakeups.chain(stops).chain(cycles.map(|cycle| (cycle.due_ns, cycle.end_ns())))
    }))
}
