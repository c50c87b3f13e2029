//! `dovetrace compare`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use dovetrace_shared::track::Rules;

use super::destination::Destination;
use super::programs::{ProgramArgs, warn_of_refusals};
use super::rules::RuleArgs;
use super::{Format, Status, input, show, show_json};
use crate::analysis::regression::{self, Baseline, Comparison, Digest, Verdict};
use crate::analysis::timeline::{Run, RunAnalysis};
use crate::analysis::timing::{self, Programs};
use crate::config::{nanos, parse_brief};
use crate::stream::{Catalog, Consumer};
use crate::{import, output};

/// Say whether one recording is worse than another, and why
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The recording to compare with: a capture, a trace.dat, trace text, or the output of
    /// latency, latmus or cyclictest
    base: PathBuf,
    /// The recording to judge
    new: PathBuf,
    /// Judge only the threads of this name or pattern; repeat it for more
    #[arg(long, value_name = "NAME")]
    thread: Vec<String>,
    /// How much latency a thread may gain unnoticed, or 5% if that is more [default: 2us]
    #[arg(long, value_name = "TIME", value_parser = parse_brief)]
    tolerance: Option<Duration>,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    programs: ProgramArgs,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also write it as a page
    #[arg(long, value_name = "PAGE.html")]
    html: Option<PathBuf>,
}

type Reader = fn(&Path, &mut dyn Consumer) -> anyhow::Result<Catalog>;

pub fn run(args: Args) -> anyhow::Result<Status> {
    let files = [&args.base, &args.new];
    ensure!(files.iter().any(|path| *path != "-"), "only one of the two can be standard input");
    let page = args.html.as_deref().map(|path| Destination::new(Some(path), files)).transpose()?;
    let rules = args.rules.rules()?;
    let programs = args.programs.open()?;
    let (mut comparison, mut run, streams) = args.compare(&rules, &programs, input::read)?;
    warn_of_refusals(&programs);
    if let Some(lower) = lowered(&rules, &comparison)
        && streams
        && files.iter().all(|path| path.is_file())
    {
        // The first reading has given the warnings.
        (comparison, run, _) =
            args.compare(&lower, &programs, |path, to| Ok(import::read(path, to)?))?;
        let note = "The threshold was lowered to where the runs differ, to name the culprits.";
        comparison.notes.push(note.into());
    }
    match args.format {
        Format::Text => show(output::compare::text(&comparison))?,
        Format::Json => show_json(&comparison)?,
    }
    if let Some(page) = page {
        page.write(|out| {
            out.write_all(output::html::comparison_page(&comparison, &run).as_bytes())
        })?;
    }
    Ok(match comparison.verdict {
        Verdict::Pass => Status::Success,
        Verdict::NoVerdict => Status::NoVerdict,
        Verdict::Regression => Status::Failed,
    })
}

impl Args {
    /// The comparison, the new run, and whether both files hold every event.
    fn compare(
        &self,
        rules: &Rules,
        programs: &Programs,
        read: Reader,
    ) -> anyhow::Result<(Comparison, Run, bool)> {
        let (mut base, _) = self.digest(&self.base, rules, programs, read, false)?;
        let (mut new, run) = self.digest(&self.new, rules, programs, read, self.html.is_some())?;
        base.stand_in_for(&new);
        new.stand_in_for(&base);
        let options = regression::Options {
            tolerance_ns: self.tolerance.map_or(regression::DEFAULT_TOLERANCE_NS, nanos),
            threads: &self.thread,
        };
        let comparison =
            regression::compare(Baseline { runs: &[&base], nights: &[] }, &new, options);
        Ok((comparison, run, !base.watch && !new.watch && new.tool().is_none()))
    }

    fn digest(
        &self,
        path: &Path,
        rules: &Rules,
        programs: &Programs,
        read: Reader,
        is_shown: bool,
    ) -> anyhow::Result<(Digest, Run)> {
        let (threads, chains) = (self.thread.clone(), self.rules.chains()?);
        let options = timing::Options {
            rules: rules.clone(),
            chains,
            threads,
            programs: programs.clone(),
            ..Default::default()
        };
        let mut analysis =
            if is_shown { RunAnalysis::for_page(options) } else { RunAnalysis::new(options) };
        let (name, catalog) = (path.display().to_string(), read(path, &mut analysis));
        if let Some(import::Error::Results(results)) =
            catalog.as_ref().err().and_then(|it| it.downcast_ref())
        {
            let empty = analysis.finish(&Catalog::default());
            return Ok((Digest::of_benchmark(name, results, rules), empty));
        }
        let run = analysis.finish(&catalog?);
        Ok((Digest::new(name, &run.latency, &run.counts), run))
    }
}

/// Only late wake-ups have culprits, so a regression under the threshold needs a lower one.
fn lowered(rules: &Rules, comparison: &Comparison) -> Option<Rules> {
    let mut lower = rules.clone();
    for thread in comparison.threads.iter().filter(|it| it.verdict == Some(Verdict::Regression)) {
        if let Some((tail, new)) = thread.tail.zip(thread.new.as_ref())
            && tail.level_ns < new.threshold_ns as i64
        {
            let threshold_ns = tail.level_ns.saturating_sub(1).max(0) as u64;
            // With no room left, the thread keeps its threshold, and its result says so.
            let _ = lower.threshold.named_ns.push((thread.name.as_str().into(), threshold_ns));
        }
    }
    (lower != *rules).then_some(lower)
}
