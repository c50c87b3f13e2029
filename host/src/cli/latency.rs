//! `dovetrace latency`.

use std::path::PathBuf;

use super::rules::RuleArgs;
use super::{Status, input, show_json};
use crate::analysis::latency::{LatencyAnalysis, Options};

/// Show each thread's wake-up latency, and explain its worst cycles
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A capture, a trace.dat or trace text; `-` for standard input
    file: PathBuf,
    #[command(flatten)]
    rules: RuleArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let mut analysis =
        LatencyAnalysis::new(Options { rules: args.rules.rules()?, ..Options::default() });
    let catalog = input::read(&args.file, &mut analysis)?;
    show_json(&analysis.finish(&catalog))?;
    Ok(Status::Success)
}
