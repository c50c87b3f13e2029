//! Puts the output of `latency`, `latmus` or cyclictest into a history, as runs that passed.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use dovetrace_shared::glob;
use dovetrace_shared::track::Rules;

use super::history::{Entry, History};
use super::{Outcome, Workload};
use crate::analysis::counts::CountsAnalysis;
use crate::analysis::regression::{Digest, HOW_TO, MIN_WAKEUPS};
use crate::import;

impl History {
    /// Adds all of `files` in their order, or none. Gives what the user should know of them.
    pub fn import(
        &mut self,
        files: &[impl AsRef<Path>],
        workload: &Workload,
    ) -> anyhow::Result<Vec<String>> {
        let first = self.runs().last().map_or(0, |run| run.number).saturating_add(1);
        let mut entries = Vec::new();
        for (number, path) in (first..).zip(files.iter().map(AsRef::as_ref)) {
            entries
                .push(entry(number, path, workload).with_context(|| path.display().to_string())?);
        }
        entries.iter().try_for_each(|entry| self.add(entry))?;
        Ok(entries.into_iter().flat_map(|entry| entry.digest).flat_map(|it| it.notes).collect())
    }
}

fn entry(number: u64, path: &Path, workload: &Workload) -> anyhow::Result<Entry> {
    let results = match import::read(path, &mut CountsAnalysis::default()) {
        Err(import::Error::Results(results)) => results,
        Err(import::Error::NoEvents(_)) | Ok(_) => {
            bail!("this is not the output of latency, latmus or cyclictest")
        }
        Err(error) => return Err(error.into()),
    };
    let mut digest = Digest::of_benchmark(format!("run {number}"), &results, &Rules::default());
    let thread = &mut digest.threads[0];
    ensure!(
        !thread.lacks_histogram(),
        "no night can pass against a mean and a worst case: {HOW_TO}"
    );
    ensure!(thread.wakeups >= MIN_WAKEUPS, "a baseline needs {MIN_WAKEUPS} wake-ups");
    // A workload that names one thread is judged by that.
    if let [name] = &workload.threads[..]
        && !glob::matches(name.as_bytes(), thread.name.as_bytes())
    {
        thread.name.clone_from(name);
    }
    digest.notes.push(format!("Run {number} is the baseline of the thread {}.", thread.name));
    let written =
        path.metadata().and_then(|it| it.modified()).ok().filter(|&it| it >= std::time::UNIX_EPOCH);
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(Entry {
        number,
        started: humantime::format_rfc3339_seconds(
            written.unwrap_or_else(std::time::SystemTime::now),
        )
        .to_string(),
        labels: workload
            .labels
            .clone()
            .into_iter()
            .chain([("imported".into(), file.into())])
            .collect(),
        command: workload.command.clone(),
        loads: workload.loads.clone(),
        verdict: Outcome::Pass,
        reasons: vec![format!("imported from the output of {}", results.tool)],
        digest: Some(digest),
        exits: Vec::new(),
    })
}
