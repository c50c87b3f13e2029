//! `dovetrace profile`.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use clap::ValueEnum;

use super::destination::Destination;
use super::programs::{ProgramArgs, warn_of_refusals};
use super::rules::RuleArgs;
use super::{Format, Status, input, warn};
use crate::analysis::profile::{self, Options, Profile, ProfileAnalysis};
use crate::output::profile as output;
use crate::text::counted;

/// A file without names is pointed out if it has more than one in this many samples.
const UNNAMED_PART: u64 = 20;

/// Show where the time went, from the stacks in a recording
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A capture, a trace.dat or trace text; `-` for standard input
    file: PathBuf,
    /// How to show it
    #[arg(long, value_enum, default_value_t = Style::Flat)]
    style: Style,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Show the difference from this earlier recording
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// How to write the flat style
    #[arg(long, value_enum, default_value_t, conflicts_with = "base")]
    format: Format,
    /// Leave out of the call graph what has a smaller share of the samples
    #[arg(long, value_name = "PERCENT", default_value_t = 0.5)]
    min_percent: f64,
    #[command(flatten)]
    programs: ProgramArgs,
    #[command(flatten, next_help_heading = "Filters")]
    filters: Filters,
}

#[derive(Debug, clap::Args)]
struct Filters {
    /// Only these CPUs
    #[arg(long, value_name = "N", value_delimiter = ',')]
    cpu: Vec<u32>,
    /// Only threads with this name, pattern or pid; repeatable
    #[arg(long, value_name = "NAME")]
    thread: Vec<String>,
    /// Only stacks taken at these events; `sample` stands for the sampling clock
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    event: Vec<String>,
    /// Only code on this stage
    #[arg(long, value_enum)]
    stage: Option<Stage>,
    /// Only inside late wake-ups, overruns and deadline misses, on their own CPU
    #[arg(long)]
    late: bool,
    #[command(flatten)]
    rules: RuleArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Style {
    /// Samples per function
    Flat,
    /// Each function with its tree of callers
    Callgraph,
    /// One line per stack, for other tools
    Folded,
    /// An interactive SVG
    Flamegraph,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Stage {
    InBand,
    OutOfBand,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    ensure!(
        args.format == Format::Text || args.style == Style::Flat,
        "only --style flat has --format json"
    );
    ensure!(
        args.base.is_none() || args.style != Style::Callgraph,
        "--style callgraph cannot show a difference"
    );
    let inputs = [&args.file].into_iter().chain(&args.base).chain(&args.programs.elf);
    let destination = Destination::new(args.output.as_deref(), inputs)?;
    let options = args.options()?;
    let base = args.base.as_ref().map(|base| read(base, &options)).transpose()?;
    let result = args.render(&read(&args.file, &options)?, base.as_ref())?;
    destination.write(|out| out.write_all(&result))?;
    Ok(Status::Success)
}

impl Args {
    fn options(&self) -> anyhow::Result<Options> {
        let (filters, rules) = (&self.filters, self.filters.rules.rules()?);
        ensure!(
            filters.late || rules == Default::default(),
            "--threshold, --deadline and --warm-up need --late"
        );
        Ok(Options {
            cpus: filters.cpu.clone(),
            threads: filters.thread.clone(),
            events: filters.event.clone(),
            stage: filters.stage.map(|stage| match stage {
                Stage::InBand => profile::Stage::InBand,
                Stage::OutOfBand => profile::Stage::OutOfBand,
            }),
            late: filters.late.then_some(rules),
            programs: self.programs.open()?,
        })
    }

    fn render(&self, profile: &Profile, base: Option<&Profile>) -> anyhow::Result<Vec<u8>> {
        Ok(match (self.style, base) {
            (Style::Flat, Some(base)) => output::difference(base, profile).into(),
            (Style::Flat, None) if self.format == Format::Json => {
                format!("{:#}\n", output::json(profile)).into()
            }
            (Style::Flat, None) => output::flat(profile).into(),
            (Style::Callgraph, _) => output::callgraph(profile, self.min_percent).into(),
            (Style::Folded, _) => output::folded(profile, base).into(),
            (Style::Flamegraph, _) if profile.samples == 0 => bail!("there is nothing to draw"),
            (Style::Flamegraph, _) => {
                let title = self.file.file_name().unwrap_or_default().to_string_lossy();
                output::flamegraph(profile, base, &title)?
            }
        })
    }
}

fn read(path: &Path, options: &Options) -> anyhow::Result<Profile> {
    let mut analysis = ProfileAnalysis::new(options.clone());
    let catalog = input::read(path, &mut analysis)?;
    let ((profile, verdict), path) = (analysis.finish_judged(&catalog), path.display());
    verdict.iter().flat_map(|verdict| verdict.unheeded()).for_each(warn);
    ensure!(
        profile.recorded > 0,
        "{path} holds no stacks: record with --sample HZ or --stacks EVENT"
    );
    if profile.samples == 0 {
        warn(&format!(
            "the filters leave none of the {} in {path}",
            counted(profile.recorded, "stack")
        ));
    }
    if catalog.facts.watch.is_some() {
        warn(&format!("{path} is a watch: only the stacks inside its windows count"));
    }
    warn_of_refusals(&options.programs);
    let mut unnamed = profile.symbols();
    unnamed.retain(|it| it.frame.is_unnamed_file() && it.samples * UNNAMED_PART > profile.samples);
    for object in unnamed.iter().map(|count| &count.frame.object) {
        warn(&format!("code in {object} has no names: give an unstripped copy with --elf"));
    }
    Ok(profile)
}
