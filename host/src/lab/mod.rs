//! Nightly runs: workloads on boards, judged against limits and history.

mod bench;
mod call_sites;
mod chains;
mod commands;
mod file;
mod history;
mod history_file;
mod imported;
mod jobs;
mod judge;
mod labgrid;
mod limits;
mod lives;
mod pace;
mod phase_limits;
mod plan;
pub mod report;
mod result;
mod watch;

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::Context;

use crate::disk::ensure_apart;
use bench::Bench;
pub use history::History;
pub use plan::{Board, Lab, Workload};
pub use result::*;

/// How often a wait looks whether it should end.
const POLL: Duration = Duration::from_millis(50);
const INTERRUPTED: &str = "the night was interrupted";

/// A sentence about a run, and the verdict that it calls for.
type Reason = (Outcome, String);

/// Whoever has the night run.
#[derive(Clone, Copy)]
pub struct Supervisor<'a> {
    /// Once this is set, everything is stopped and cleaned up, and no run passes any more.
    pub interrupted: &'a AtomicBool,
    /// Hears of each step, from every board's thread.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl Supervisor<'_> {
    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}

impl Lab {
    /// Runs all boards side by side. An error means that nothing ran.
    pub fn run(&self, supervisor: Supervisor<'_>) -> anyhow::Result<Night> {
        let started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let benches = self.boards.iter().map(|board| Bench::new(self, board, supervisor));
        let benches = benches.collect::<anyhow::Result<Vec<_>>>()?;
        let runs: Vec<_> = std::thread::scope(|scope| {
            let nights: Vec<_> = benches.into_iter().map(|it| scope.spawn(|| it.night())).collect();
            let joined = nights.into_iter().map(|night| night.join());
            joined
                .flat_map(|runs| runs.unwrap_or_else(|it| std::panic::resume_unwind(it)))
                .collect()
        });
        let verdict = runs.iter().map(|run| run.verdict).max().unwrap_or(Outcome::NoVerdict);
        Ok(Night { schema: 1, verdict, started, runs })
    }

    /// Refuses a night whose results would overwrite the lab's `file`, or one that it names.
    pub fn spare_inputs(&self, file: &Path) -> anyhow::Result<()> {
        let named = self.boards.iter().flat_map(|it| it.profile.files().chain(&it.agent));
        let inputs: Vec<&Path> = named.map(AsRef::as_ref).chain([file]).collect();
        let logs = self.boards.iter().flat_map(|board| {
            commands::NAMES.map(|name| commands::log(&self.results.join(&board.name), name))
        });
        let mut outputs = report::FILES.map(|name| self.results.join(name)).into_iter().chain(logs);
        outputs.try_for_each(|output| ensure_apart(&output, &inputs))
    }

    /// The history of one workload on one board.
    pub fn history(&self, board: &Board, workload: &Workload) -> anyhow::Result<History> {
        History::open(self.history.join(&board.name).join(&workload.name))
    }

    /// Keeps other processes off a board and its history, for as long as the file is open.
    pub fn lock(&self, board: &Board) -> anyhow::Result<File> {
        let folder = self.history.join(&board.name);
        let file = std::fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
        let file = file.with_context(|| folder.display().to_string())?;
        match file.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => {
                anyhow::bail!("another dovetrace is at work on {}", board.name)
            }
            // Some network file systems have no locks, and a night there is better than none.
            _ => Ok(file),
        }
    }
}
