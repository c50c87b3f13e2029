//! `dovetrace record`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use dovetrace_shared::track::Rules;

use super::progress::{figures, record};
use super::rules::RuleArgs;
use super::trace::TraceArgs;
use super::{Status, tell, warn};
use crate::analysis::timing::{LatencyAnalysis, Options};
use crate::capture::{Keeping, MIN_SIZE};
use crate::import;
use crate::link::{Ending, Session, Source};
use crate::text::loss;

/// Record a board's trace into a capture file
///
/// Ctrl-C ends the recording once the agent has sent what it holds; a second one ends it at once.
/// In watch mode, SIGUSR1 asks for a window around the present.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// serial:DEVICE[@BAUD], console:DEVICE[@BAUD], tcp:HOST:PORT, unix:PATH, ssh:USER@HOST,
    /// exec:COMMAND or a board's name. DEVICE can be rfc2217://HOST:PORT, telnet://HOST:PORT or
    /// raw://HOST:PORT
    source: String,
    /// The capture to write. A file of that name is kept as FILE.dvt.old
    #[arg(short, long, value_name = "FILE.dvt")]
    output: PathBuf,
    /// Replace a file of that name without keeping it
    #[arg(long)]
    force: bool,
    /// Keep a watch's capture within this size, such as 50M: all sums stay, and the worst windows
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "watch")]
    max_size: Option<u64>,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    rules: RuleArgs,
}

/// Reads bytes, with K, M or G for powers of 1024.
pub fn parse_size(text: &str) -> anyhow::Result<u64> {
    let (digits, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let shift = match unit.to_uppercase().as_str() {
        "" | "B" => Some(0),
        "K" | "KB" | "KIB" => Some(10),
        "M" | "MB" | "MIB" => Some(20),
        "G" | "GB" | "GIB" => Some(30),
        _ => None,
    };
    let size =
        digits.trim().parse::<u64>().ok().zip(shift).and_then(|(n, by)| n.checked_mul(1 << by));
    let size = size.context("give a whole number of bytes, as in 500K, 50M or 2G")?;
    ensure!(size >= MIN_SIZE, "the least is {}K", MIN_SIZE >> 10);
    Ok(size)
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let (rules, chains) = (args.rules.rules()?, args.rules.chains()?);
    let has_limits = rules != Rules::default() || !chains.is_empty();
    if !args.trace.watch && has_limits {
        warn(
            "a stream has every cycle: give limits to `dovetrace latency`, or record with --watch",
        );
    }
    let session = args.trace.session(&args.source, rules, &chains)?;
    args.trace.check_capture(&args.output, args.force, &session)?;
    let session = Session { capture: Some(args.output.clone()), ..session };
    let keeping = Keeping { force: args.force, max_size: args.max_size };
    let outcome = record(&session, keeping, args.trace.extras(&chains))?;
    tell("recorded", &format!("{} in {}", figures(&outcome.progress), args.output.display()));
    tell("lost", &loss(outcome.progress.loss));
    if args.trace.watch && has_limits && args.output.is_file() {
        let mut analysis = LatencyAnalysis::new(Options::default());
        let catalog = import::read(&args.output, &mut analysis)?;
        analysis.finish(&catalog).verdict.unheeded().for_each(warn);
    }
    let is_service = !matches!(session.target.source, Source::Exec(_));
    let goes_on = is_service && session.leaves_watch() && outcome.catalog.facts.watch.is_some();
    if goes_on && outcome.ending == Ending::Stopped {
        tell("note", "the agent goes on watching: record again to join it; --stop-watch ends it");
    }
    match outcome.ending {
        Ending::Lost(why) => anyhow::bail!("the agent was lost: {why}"),
        _ => Ok(Status::Success),
    }
}
