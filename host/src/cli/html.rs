//! `dovetrace html`.

use std::path::PathBuf;

use super::destination::Destination;
use super::programs::{ProgramArgs, warn_of_refusals};
use super::rules::RuleArgs;
use super::{Status, input, warn};
use crate::analysis::timeline::RunAnalysis;
use crate::analysis::timing::Options;
use crate::output::html::run_page;

/// Write a recording's verdict, charts and tables as one page that opens offline
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A capture, a trace.dat or trace text; `-` for standard input
    file: PathBuf,
    /// Write the page here, not to standard output
    #[arg(short, long, value_name = "PAGE.html")]
    output: Option<PathBuf>,
    /// Show only the threads with this name, pattern or pid; can be repeated
    #[arg(long, value_name = "NAME")]
    thread: Vec<String>,
    /// How many of each thread's worst cycles are shown even with JavaScript off
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..=100))]
    worst: u8,
    #[command(flatten)]
    programs: ProgramArgs,
    #[command(flatten)]
    rules: RuleArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let destination =
        Destination::new(args.output.as_deref(), args.programs.elf.iter().chain([&args.file]))?;
    let programs = args.programs.open()?;
    let mut analysis = RunAnalysis::for_page(Options {
        rules: args.rules.rules()?,
        chains: args.rules.chains()?,
        worst: args.worst.into(),
        threads: args.thread,
        programs: programs.clone(),
    });
    let catalog = input::read(&args.file, &mut analysis)?;
    // The page is made to be mailed, so it names no folder.
    let name = args.file.file_name().unwrap_or_default().to_string_lossy();
    let title = if name == "-" { "standard input" } else { &name };
    let run = analysis.finish(&catalog);
    run.latency.verdict.unheeded().for_each(warn);
    warn_of_refusals(&programs);
    let page = run_page(title, &run, None);
    destination.write(|out| out.write_all(page.as_bytes()))?;
    Ok(Status::Success)
}
