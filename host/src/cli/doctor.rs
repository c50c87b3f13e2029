//! `dovetrace doctor`.

use std::path::PathBuf;

use super::trace::parse_cpus;
use super::{Format, Status, show, show_json};
use crate::doctor::{Diagnosis, Grade};
use crate::link::{self, Target};
use crate::output;

/// Say what stands between a board and a good trace, and what to do about it
///
/// The exit status is 1 if the board can give no useful trace.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A link as for `record`, or a board's name
    source: String,
    /// The CPUs that run real-time threads, such as 1,4-7 [default: the profile's, else the isolated ones]
    #[arg(long, value_name = "LIST", value_parser = parse_cpus)]
    rt_cpus: Option<String>,
    /// The file with the agent's key
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// How to write the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let target = Target::resolve(&args.source)?.with_key_file(args.key_file.as_deref())?;
    let real_time_cpus = args.rt_cpus.unwrap_or_else(|| target.real_time_cpus());
    let diagnosis = Diagnosis::of(&link::examine(&target)?, &target.source, &real_time_cpus);
    match args.format {
        Format::Text => show(output::doctor::text(&diagnosis))?,
        Format::Json => show_json(&diagnosis)?,
    }
    Ok(if diagnosis.grade() == Grade::Failure { Status::Failed } else { Status::Success })
}
