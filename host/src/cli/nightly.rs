//! `dovetrace nightly`.

use std::path::{PathBuf, absolute};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, bail, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::signals::hangup;
use super::{Status, show, show_json, tell};
use crate::lab::{History, Lab, Outcome, Supervisor, report};
use crate::text::inert;

/// Run a lab's workloads on its boards, and judge each against its limits and its history
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The lab's file
    #[arg(value_name = "LAB.toml")]
    lab: PathBuf,
    /// Only this board; repeat it for more
    #[arg(long, value_name = "NAME")]
    board: Vec<String>,
    /// Only this workload; repeat it for more
    #[arg(long, value_name = "NAME")]
    workload: Vec<String>,
    /// Store this with each run, such as commit=1f3a; repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Put the results here, whatever the file says
    #[arg(long, value_name = "DIR")]
    results: Option<PathBuf>,
    /// Keep the history here, whatever the file says
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// What to print. The results folder gets every format but LAVA's
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    instead: Instead,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Instead of running")]
struct Instead {
    /// Check the file and the history, and list what would run
    #[arg(long)]
    check: bool,
    /// Start the baseline anew from this run [default: each latest run that did not pass]
    #[arg(long, value_name = "RUN")]
    accept: Option<Option<u64>>,
    /// Compare every later run with this one [default: each latest run that passed]
    #[arg(long, value_name = "RUN")]
    pin: Option<Option<u64>>,
    /// Let the baseline follow the runs that pass again
    #[arg(long)]
    unpin: bool,
    /// Add these outputs of latency, latmus or cyclictest to the history, as runs that passed
    #[arg(long, value_name = "FILE", num_args = 1..)]
    import: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Lava,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let lab = args.lab()?;
    lab.spare_inputs(&args.lab)?;
    let Instead { check, accept, pin, unpin, ref import } = args.instead;
    if check || accept.is_some() || pin.is_some() || unpin || !import.is_empty() {
        return args.instead.apply(&lab).map(|()| Status::Success);
    }
    // Paths in sources and commands count from the file's folder, like all others in it.
    std::env::set_current_dir(absolute(&args.lab)?.parent().context("no folder")?)?;
    let interrupted = catch_signals()?;
    // LAVA takes a signal from anywhere in the output, so no text from a board may look like one.
    let progress = |step: &str| tell("nightly", &step.replace("<LAVA", "< LAVA"));
    let night = lab.run(Supervisor { interrupted: &interrupted, progress: &progress })?;
    let saved = report::save(&night, &lab.results);
    match args.format {
        Format::Text => show(report::text(&night, &lab.results))?,
        Format::Json => show_json(&night)?,
        Format::Markdown => show(report::markdown(&night))?,
        Format::Lava => show(report::lava(&night))?,
    }
    saved?;
    Ok(match night.verdict {
        Outcome::Pass => Status::Success,
        Outcome::NoVerdict => Status::NoVerdict,
        Outcome::Error => Status::Error,
        Outcome::Fail => Status::Failed,
    })
}

/// Any signal asks for an orderly end. Only a second Ctrl-C forces one: CI may repeat its SIGTERM.
fn catch_signals() -> std::io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    let status = Status::NoVerdict as i32;
    signal_hook::flag::register_conditional_shutdown(SIGINT, status, interrupted.clone())?;
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}

fn parse_label(text: &str) -> anyhow::Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

impl Args {
    /// The file's lab, with the flags over it.
    fn lab(&self) -> anyhow::Result<Lab> {
        let mut lab = Lab::read(&self.lab)?;
        lab.results = absolute(self.results.as_ref().unwrap_or(&lab.results))?;
        lab.history = absolute(self.history.as_ref().unwrap_or(&lab.history))?;
        let chosen = |names: &[String], name: &String| names.is_empty() || names.contains(name);
        lab.boards.retain(|board| chosen(&self.board, &board.name));
        for name in &self.board {
            ensure!(lab.boards.iter().any(|it| it.name == *name), "the lab has no board {name}");
        }
        for board in &mut lab.boards {
            board.labels.extend(self.label.clone());
            board.workloads.retain(|workload| chosen(&self.workload, &workload.name));
            board.workloads.iter_mut().for_each(|it| it.labels.extend(self.label.clone()));
        }
        for name in &self.workload {
            let mut all = lab.boards.iter().flat_map(|board| &board.workloads);
            ensure!(all.any(|it| it.name == *name), "no chosen board runs a workload {name}");
        }
        lab.boards.retain(|board| !board.workloads.is_empty());
        Ok(lab)
    }
}

impl Instead {
    /// Changes each history as asked, and says what its baseline is now.
    fn apply(&self, lab: &Lab) -> anyhow::Result<()> {
        let histories: usize = lab.boards.iter().map(|board| board.workloads.len()).sum();
        let is_for_one = self.accept.or(self.pin).flatten().is_some() || !self.import.is_empty();
        if histories > 1 && is_for_one {
            bail!("each history numbers its own runs: choose one with --board and --workload");
        }
        for board in &lab.boards {
            let _lock = (!self.check).then(|| lab.lock(board)).transpose()?;
            for workload in &board.workloads {
                let name = format!("{} on {}", workload.name, board.name);
                let mut history = lab.history(board, workload)?;
                history
                    .import(&self.import, workload)?
                    .iter()
                    .try_for_each(|note| show(format!("{}\n", inert(note))))?;
                self.change(&mut history).with_context(|| name.clone())?;
                let time = humantime::format_duration(workload.duration);
                show(format!("{name}, for {time}: {}\n", baseline(&history)))?;
            }
        }
        Ok(())
    }

    fn change(&self, history: &mut History) -> anyhow::Result<()> {
        let mut latest_first = history.runs().iter().rev();
        if let Some(given) = self.accept {
            // A run that lacks a measurement, such as one that could not start, is left as it is.
            let failed = latest_first.next().filter(|it| it.verdict != Outcome::Pass);
            let number = given.or(failed.filter(|it| it.has_digest).map(|it| it.number));
            number.map_or(Ok(()), |number| history.accept(number))
        } else if let Some(given) = self.pin {
            let passed = latest_first.find(|it| it.verdict == Outcome::Pass).map(|it| it.number);
            history.pin(Some(given.or(passed).context("no run has passed yet")?))
        } else if self.unpin && history.pinned().is_some() {
            history.pin(None)
        } else {
            Ok(())
        }
    }
}

fn baseline(history: &History) -> String {
    match history.pinned() {
        _ if history.baseline().is_empty() => "no baseline yet".into(),
        Some(pinned) => format!("the baseline is pinned to run {pinned}"),
        None => format!("the baseline is {}", history.baseline_name()),
    }
}
