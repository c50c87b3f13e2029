//! The command line: one module per command.

mod compare;
mod demo;
mod deploy;
mod destination;
mod doctor;
mod export;
mod html;
mod input;
mod latency;
mod manual;
mod metrics;
mod nightly;
mod print;
mod profile;
mod programs;
mod progress;
mod record;
mod report;
mod rules;
mod signals;
mod top;
mod trace;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use crate::text::inert;
use destination::Destination;

/// Which real-time cycle was late, by how much, and because of whom
#[derive(Debug, Parser)]
#[command(name = "dovetrace", version, after_help = EXIT_STATUS)]
enum Command {
    Demo(demo::Args),
    Record(record::Args),
    Report(report::Args),
    Latency(latency::Args),
    Print(print::Args),
    Top(top::Args),
    Html(html::Args),
    Export(export::Args),
    Profile(profile::Args),
    Compare(compare::Args),
    Doctor(doctor::Args),
    Deploy(deploy::Args),
    Nightly(nightly::Args),
    Metrics(metrics::Args),
    #[command(hide = true)]
    Manual(manual::Args),
}

const EXIT_STATUS: &str = "Exit status: 0 success; 1 a regression or a broken limit; \
    2 bad usage, input or link; 3 no verdict, because lost or scarce data could change it.";

/// How a command ended, as its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    /// All is well.
    Success = 0,
    /// A regression or a broken limit.
    Failed = 1,
    /// Bad usage, input or link.
    Error = 2,
    /// Lost or scarce data could change the verdict.
    NoVerdict = 3,
}

/// The `--format` of a command that has only these two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo(args) => demo::run(args),
        Command::Record(args) => record::run(args),
        Command::Report(args) => report::run(args),
        Command::Latency(args) => latency::run(args),
        Command::Print(args) => print::run(args),
        Command::Top(args) => top::run(args),
        Command::Html(args) => html::run(args),
        Command::Export(args) => export::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Deploy(args) => deploy::run(args),
        Command::Nightly(args) => nightly::run(args),
        Command::Metrics(args) => metrics::run(args),
        Command::Manual(args) => manual::run(args),
    };
    let status = result.unwrap_or_else(|error| {
        tell("dovetrace", &format!("{error:#}"));
        Status::Error
    });
    ExitCode::from(status as u8)
}

/// Writes a warning to standard error.
fn warn(message: &str) {
    tell("warning", message);
}

fn tell(prefix: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(inert).collect();
    let _ = writeln!(std::io::stderr(), "{prefix}: {}", lines.join("\n"));
}

/// Writes a result to standard output. A reader that has seen enough is no error.
fn show(result: impl AsRef<[u8]>) -> anyhow::Result<()> {
    Destination::STDOUT.write(|out| out.write_all(result.as_ref()))
}

/// Writes a result to standard output as JSON.
fn show_json(result: &impl serde::Serialize) -> anyhow::Result<()> {
    Destination::STDOUT.write(|out| {
        serde_json::to_writer_pretty(&mut *out, result)?;
        writeln!(out)
    })
}
