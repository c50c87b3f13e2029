//! `dovetrace export`.

use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;

use super::destination::Destination;
use super::programs::{ProgramArgs, warn_of_refusals};
use super::rules::RuleArgs;
use super::{Status, input, warn};
use crate::analysis::timing::Options;
use crate::output::export::{Export, Perfetto, TraceDat};

/// Convert a recording for Perfetto, or for KernelShark and trace-cmd
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A capture, a trace.dat or trace text; `-` for standard input
    file: PathBuf,
    /// What to convert it to
    #[arg(long, value_enum)]
    to: Target,
    /// The file to write; `-` for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Leave out the events themselves, which take most of the room
    #[arg(long, help_heading = "Perfetto")]
    no_events: bool,
    #[command(flatten, next_help_heading = "Perfetto")]
    rules: RuleArgs,
    #[command(flatten)]
    programs: ProgramArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Target {
    /// Perfetto's protobuf
    Perfetto,
    /// trace.dat, version 6
    TraceDat,
}

const NO_ROOM: &str = "cannot write a temporary file; TMPDIR chooses its folder";

pub fn run(args: Args) -> anyhow::Result<Status> {
    match args.to {
        Target::Perfetto => {
            let (rules, chains) = (args.rules.rules()?, args.rules.chains()?);
            let programs = args.programs.open()?;
            let options =
                Options { rules, chains, programs: programs.clone(), ..Options::default() };
            let export = Perfetto::with_options(options, !args.no_events).context(NO_ROOM)?;
            args.convert(export).inspect(|_| warn_of_refusals(&programs))
        }
        Target::TraceDat => args.convert(TraceDat::new().context(NO_ROOM)?),
    }
}

impl Args {
    fn convert(&self, mut export: impl Export) -> anyhow::Result<Status> {
        let destination =
            Destination::new(Some(&self.output), self.programs.elf.iter().chain([&self.file]))?;
        let catalog = input::read(&self.file, &mut export)?;
        export.end(&catalog).context(NO_ROOM)?.iter().for_each(|warning| warn(warning));
        destination.write(|out| export.write(&catalog, out))?;
        Ok(Status::Success)
    }
}
