//! `dovetrace top`.

mod display;
mod live;

use std::io::IsTerminal;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::programs::ProgramArgs;
use super::rules::{RuleArgs, parse_ns};
use super::trace::TraceArgs;
use super::{Status, input, show};
use crate::analysis::timeline::{Pulse, RunAnalysis};
use crate::analysis::timing::Options;
use crate::link::{IfWatching, Session};
use crate::output::top::{Origin, plain};
use display::Display;

/// Watch threads, CPUs and the worst cycles, live or in a recording
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A source as for `record`, or a capture, a trace.dat or trace text
    #[arg(value_name = "SOURCE|FILE")]
    source: String,
    /// Record a capture meanwhile
    #[arg(short, long, value_name = "FILE.dvt")]
    output: Option<PathBuf>,
    /// How often to renew the figures of a live source
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_interval)]
    interval: u64,
    /// Print lines, even on a terminal
    #[arg(long)]
    plain: bool,
    /// Show only the threads with this name, pattern or pid; can be repeated
    #[arg(long, value_name = "NAME")]
    thread: Vec<String>,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    programs: ProgramArgs,
    #[command(flatten)]
    trace: TraceArgs,
}

fn parse_interval(text: &str) -> Result<u64, &'static str> {
    Some(parse_ns(text)?).filter(|&ns| ns >= 100_000_000).ok_or("the shortest interval is 100ms")
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let (rules, chains) = (args.rules.rules()?, args.rules.chains()?);
    let options = Options {
        rules: rules.clone(),
        chains: chains.clone(),
        threads: args.thread,
        programs: args.programs.open()?,
        ..Options::default()
    };
    let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    let interactive = std::io::stdout().is_terminal() && !args.plain && !dumb;
    if is_file(Path::new(&args.source)) {
        let is_still = args.output.is_none() && args.trace == TraceArgs::default();
        ensure!(is_still, "{} is a file: the flags for tracing need a live source", args.source);
        over_file(args.source, options, interactive)?;
    } else {
        let session = args.trace.session(&args.source, rules, &chains);
        let mut session = match args.source.contains(':') {
            true => session?,
            false => session.with_context(|| format!("{}: no such file", args.source))?,
        };
        if let Some(path) = &args.output {
            args.trace.check_capture(path, false, &session)?;
        }
        // `top` joins a running watch: restarting it would lose what it has gathered.
        if !args.trace.restart {
            session.settings.if_watching = IfWatching::Join;
        }
        let capture = args.output.as_ref().map(|path| path.display().to_string());
        let origin = Origin { name: args.source, capture, ..Origin::default() };
        let session = Session { capture: args.output, ..session };
        let display = Display::new(origin, interactive)?;
        live::run(session, args.trace.extras(&chains), options, args.interval, display)?;
    }
    Ok(Status::Success)
}

/// Whether `path` is a recording, rather than a port or a board's profile.
fn is_file(path: &Path) -> bool {
    let kind = path.metadata().map(|metadata| metadata.file_type());
    let is_readable = kind.is_ok_and(|kind| kind.is_file() || kind.is_fifo());
    path == Path::new("-") || (is_readable && path.extension().is_none_or(|end| end != "toml"))
}

fn over_file(name: String, options: Options, interactive: bool) -> anyhow::Result<()> {
    let mut analysis = RunAnalysis::new(options);
    let catalog = input::read(Path::new(&name), &mut analysis)?;
    let pulse = Pulse::of_run(&analysis.finish(&catalog), &catalog);
    let origin = Origin { name, notices: catalog.warnings, ..Origin::default() };
    if !interactive {
        return show(plain(&pulse, &origin));
    }
    let mut display = Display::new(origin, true)?;
    display.view.show(pulse);
    display.open()?;
    display.browse();
    Ok(())
}
