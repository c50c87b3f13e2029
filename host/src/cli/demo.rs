//! `dovetrace demo`.

use std::io::Cursor;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::{Status, input, progress, show, tell};
use crate::analysis::counts::CountsAnalysis;
use crate::analysis::timing::{LatencyAnalysis, Options};
use crate::link::{self, Ending, Session, Target};
use crate::output::report::{self, Separator};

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
    show(
        "This is a replay, not a live trace. The real agent reads a recording of Xenomai 3 on an\n\
         emulated board, where `servo` runs every 2 ms and is sometimes late, and sends it over a \
         pipe.\n\n",
    )?;
    let [agent, tracefs] = [agent, tracefs].map(|path| link::quote(&path.to_string_lossy()));
    let target = Target::resolve(&format!("exec:{agent} --replay {tracefs} --stdio"))?;
    let capture = args.output.clone().unwrap_or_else(|| folder.path().join("demo.dvt"));
    let mut session = Session { capture: Some(capture.clone()), ..Session::new(target) };
    session.settings.events = "all".into();
    let outcome = progress::record(&session, Default::default(), Default::default())?;
    ensure!(outcome.ending == Ending::Finished, "the replay did not come to its end");

    let options = Options { worst: 1, threads: vec!["servo".into()], ..Options::default() };
    let mut analyses = (CountsAnalysis::default(), LatencyAnalysis::new(options));
    let catalog = input::read(&capture, &mut analyses)?;
    show(format!("\n{}\n", report::text(&analyses.0.result(&catalog), Separator::Comma)))?;
    // Without the tables of CPUs and interrupts, the last screen has the worst cycle's account.
    let mut latency = analyses.1.finish(&catalog);
    (latency.cpus, latency.irqs) = Default::default();
    show(crate::output::latency::text(&latency))?;
    if args.output.is_none() {
        tell(
            "next",
            "`dovetrace demo -o demo.dvt` keeps the capture for report, latency, top and html",
        );
    }
    Ok(Status::Success)
}
