//! `dovetrace demo`.

use std::io::Cursor;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::{Status, input, progress, show, warn};
use crate::analysis::timing::{Latency, LatencyAnalysis, Options, Word};
use crate::link::{self, Controls, Discard, Ending, Session, Target, Update};
use crate::output::latency;
use crate::output::layout::paragraph;

/// One second of Xenomai 3.3.1 on an emulated x86-64 board.
const RECORDING: &[u8] = include_bytes!("../../demo/preempt.dat");

/// Replay a bundled Cobalt recording through the real agent, and explain its late cycles
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Keep the capture, to try the other commands on it
    #[arg(short, long, value_name = "FILE.dvt")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let agent = link::local_agent().context(
        "dovetrace-agent is neither beside dovetrace nor in the PATH. In a checkout, `cargo build` \
         builds both; `cargo install` needs both packages, dovetrace and dovetrace-agent",
    )?;
    let folder = tempfile::tempdir()?;
    let tracefs = folder.path().join("tracefs");
    crate::import::dat::unpack(&mut Cursor::new(RECORDING), &tracefs)?;
    let [agent, tracefs] = [agent, tracefs].map(|path| link::quote(&path.to_string_lossy()));
    let target = Target::resolve(&format!("exec:{agent} --replay {tracefs} --stdio"))?;
    let capture = args.output.clone().unwrap_or_else(|| folder.path().join("demo.dvt"));
    let mut session = Session { capture: Some(capture.clone()), ..Session::new(target) };
    session.settings.events = "all".into();
    let outcome = session.run(&Controls::default(), &mut Discard, &mut |update| {
        if let Update::Notice(text) = update {
            warn(&text);
        }
    })?;
    ensure!(outcome.ending == Ending::Finished, "the replay did not come to its end");

    let options = Options { worst: 1, threads: vec!["servo".into()], ..Options::default() };
    let mut analysis = LatencyAnalysis::new(options);
    let catalog = input::read(&capture, &mut analysis)?;
    let origin = format!(
        "This is a replay, not a live trace. The real agent read a recording of Xenomai 3 on an \
         emulated board, where `servo` runs every 2 ms, and sent it over a pipe: {}.",
        progress::figures(&outcome.progress)
    );
    let next = match &args.output {
        Some(path) => format!("Next, give {} to `dovetrace latency`, `report`, `top` or `html`.", path.display()),
        None => "Next: `dovetrace demo -o demo.dvt` keeps the capture for `latency`, `report`, `top` and `html`.".into(),
    };
    let Latency { verdict, threads, .. } = analysis.finish(&catalog);
    let headline = format!("Verdict: {}. {}", verdict.status.name(), verdict.sentences.join(" "));
    let worst = threads.iter().flat_map(|it| &it.worst).map(|it| latency::wakeup(2, it)).collect();
    show([paragraph(0, &headline), worst, paragraph(0, &origin), paragraph(0, &next)].join("\n"))?;
    Ok(Status::Success)
}
