//! `dovetrace record`.

use std::path::PathBuf;

use anyhow::ensure;
use dovetrace_shared::track::Rules;

use super::progress::{figures, record};
use super::rules::RuleArgs;
use super::trace::TraceArgs;
use super::{Status, tell, warn};
use crate::link::{Ending, Session, Source};
use crate::text::loss;

/// Record a board's trace into a capture file
///
/// Ctrl-C ends the recording once the agent has sent what it holds; a second one ends it at once.
/// In watch mode, SIGUSR1 asks for a window around the present.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// serial:DEVICE[@BAUD], console:DEVICE[@BAUD], tcp:HOST:PORT, unix:PATH, ssh:USER@HOST,
    /// exec:COMMAND or a board's name
    source: String,
    /// The capture to write
    #[arg(short, long, value_name = "FILE.dvt")]
    output: PathBuf,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    rules: RuleArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let rules = args.rules.rules()?;
    if !args.trace.watch && rules != Rules::default() {
        warn(
            "a stream has every cycle: give limits to `dovetrace latency`, or record with --watch",
        );
    }
    let session = args.trace.session(&args.source, rules)?;
    let folder = args.output.parent().filter(|folder| !folder.as_os_str().is_empty());
    ensure!(
        folder.is_none_or(|folder| folder.is_dir()),
        "{}: no such folder",
        args.output.display()
    );
    let session = Session { capture: Some(args.output.clone()), ..session };
    let outcome = record(&session)?;
    tell("recorded", &format!("{} in {}", figures(&outcome.progress), args.output.display()));
    tell("lost", &loss(outcome.progress.loss));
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
