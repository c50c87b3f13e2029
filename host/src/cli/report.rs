//! `dovetrace report`.

use std::path::PathBuf;

use anyhow::Context;

use super::{Status, input, show, show_json};
use crate::analysis::counts::CountsAnalysis;
use crate::output::report::{self, Separator};

/// Count each CPU's events, by kind and by task
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A capture, a trace.dat or trace text; `-` for standard input
    file: PathBuf,
    /// Report this CPU alone
    #[arg(long, value_name = "N")]
    cpu: Option<u32>,
    /// How to write the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// What stands between thousands in text and Markdown
    #[arg(long, value_enum, default_value_t)]
    separator: Separator,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Markdown,
    Csv,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let mut analysis = CountsAnalysis::default();
    let catalog = input::read(&args.file, &mut analysis)?;
    let mut counts = analysis.result(&catalog);
    if let Some(cpu) = args.cpu {
        let listed = counts.cpus.iter().map(|counts| counts.cpu);
        let last = listed.chain(counts.silent_cpus.iter().copied()).max();
        counts = counts.of_cpu(cpu).with_context(|| {
            let has = last.map_or("it has none".into(), |last| format!("its last is {last}"));
            format!("{}: the recording has no CPU {cpu}; {has}", args.file.display())
        })?;
    }
    match args.format {
        Format::Text => show(report::text(&counts, args.separator)),
        Format::Markdown => show(report::markdown(&counts, args.separator)),
        Format::Csv => show(report::csv(&counts)?),
        Format::Json => show_json(&counts),
    }?;
    Ok(Status::Success)
}
