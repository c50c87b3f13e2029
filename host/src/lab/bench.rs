//! One board's night: prepare it, run each workload, record each verdict, and clean up.

use std::cmp::Reverse;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, bail};

use super::commands::Commands;
use super::history::{Entry, History};
use super::jobs;
use super::judge::{Measured, judge};
use super::report::judged_page;
use super::watch::Watching;
use super::{Board, INTERRUPTED, Lab, Outcome, POLL, PastRun, Reason, Run, Supervisor, Workload};
use crate::analysis::regression::{Digest, is_kernel_thread};
use crate::deploy::{DeployOptions, deploy};
use crate::disk::{names_in, write_whole};
use crate::link::{self, Target};

/// How many runs a trend shows.
const TREND_RUNS: usize = 60;

/// How many of a run's reasons its history keeps.
const STORED_REASONS: usize = 4;

const CAPTURE: &str = "capture.dvt";
const PAGE: &str = "index.html";
/// The pause between two tries at a login.
const TRY_PAUSE: Duration = Duration::from_secs(2);
/// How long one try waits for an answer. Between these, it is what is left of `boot_limit`.
const SHORTEST_TRY: Duration = Duration::from_secs(5);
const LONGEST_TRY: Duration = Duration::from_secs(60);

/// A board that this process alone may use, with each workload's history.
pub(super) struct Bench<'a> {
    board: &'a Board,
    results: &'a Path,
    supervisor: Supervisor<'a>,
    commands: Commands<'a>,
    histories: Vec<History>,
    _lock: File,
}

impl<'a> Bench<'a> {
    /// Does all that can fail before anything runs.
    pub fn new(lab: &'a Lab, board: &'a Board, supervisor: Supervisor<'a>) -> anyhow::Result<Self> {
        let _lock = lab.lock(board)?;
        let histories = board.workloads.iter().map(|workload| lab.history(board, workload));
        let histories = histories.collect::<anyhow::Result<_>>()?;
        let folder = lab.results.join(&board.name);
        std::fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
        let commands = Commands::new(board, folder);
        Ok(Self { board, results: &lab.results, supervisor, commands, histories, _lock })
    }

    /// Gives one run for each workload, whatever happens.
    pub fn night(mut self) -> Vec<Run> {
        let mut obstacle = self.command("prepare", &self.board.prepare).err();
        let workloads = self.board.workloads.iter().enumerate();
        let mut runs: Vec<_> = workloads.map(|(n, it)| self.run(n, it, &mut obstacle)).collect();
        // Not even an interrupt cuts this short.
        let cleaned = self.commands.run("clean_up", self.board.clean_up.as_deref(), &|| false);
        if let (Err(error), Some(last)) = (cleaned, runs.last_mut()) {
            last.verdict = last.verdict.max(Outcome::Error);
            last.reasons.insert(0, format!("{error:#}"));
        }
        runs
    }

    /// An `obstacle` keeps this run, and all later ones, from starting.
    fn run(
        &mut self,
        index: usize,
        workload: &Workload,
        obstacle: &mut Option<anyhow::Error>,
    ) -> Run {
        let start = Instant::now();
        let mut run = self.blank_run(index, workload);
        if obstacle.is_none() {
            *obstacle = self.make_ready().err();
        }
        let mut reasons = Vec::new();
        let measured = match obstacle {
            _ if self.supervisor.is_interrupted() => Err((Outcome::NoVerdict, INTERRUPTED.into())),
            Some(error) => Err((Outcome::Error, format!("{error:#}"))),
            None => (self.measure(index, workload, &mut run, &mut reasons))
                .map_err(|error| (Outcome::Error, format!("{error:#}"))),
        };
        let measured = measured.map_err(|reason| reasons.push(reason)).ok().flatten();
        self.conclude(index, &mut run, measured, reasons);
        run.elapsed_ns = start.elapsed().as_nanos() as u64;
        self.tell(&format!("{}: {}", workload.name, run.verdict.word()));
        run
    }

    fn blank_run(&self, index: usize, workload: &Workload) -> Run {
        // A host that was killed leaves a capture, and no entry in the history.
        let folder = self.results.join(&self.board.name).join(&workload.name);
        let kept = names_in(&folder).unwrap_or_default();
        let kept = kept.iter().filter_map(|name| name.parse::<u32>().ok().map(u64::from));
        let known = self.histories[index].runs().iter().map(|run| run.number);
        Run {
            board: self.board.name.clone(),
            workload: workload.name.clone(),
            number: kept.chain(known).max().unwrap_or(0).saturating_add(1),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            labels: self.board.labels.clone().into_iter().chain(workload.labels.clone()).collect(),
            ..Run::default()
        }
    }

    fn measure(
        &mut self,
        index: usize,
        workload: &Workload,
        run: &mut Run,
        reasons: &mut Vec<Reason>,
    ) -> anyhow::Result<Option<Measured>> {
        let folder = self.results.join(place(run, run.number, ""));
        std::fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
        let capture = folder.join(CAPTURE);
        let watched = Watching::new(self.board, workload, self.supervisor).run(&capture);
        reasons.extend(watched.reasons);
        run.capture = capture.is_file().then(|| place(run, run.number, CAPTURE));
        if watched.abandoned {
            // The one way left to stop what was started.
            let cycled =
                self.commands.run("power_cycle", self.board.power_cycle.as_deref(), &|| false);
            reasons.extend(cycled.err().map(|error| (Outcome::Error, format!("{error:#}"))));
        }
        let history = &self.histories[index];
        watched.traced.then(|| judge(&capture, workload, history, run, reasons)).transpose()
    }

    fn conclude(
        &mut self,
        index: usize,
        run: &mut Run,
        measured: Option<Measured>,
        mut reasons: Vec<Reason>,
    ) {
        let history = &mut self.histories[index];
        let baseline = history.baseline();
        let folder = format!("{}/{}", run.board, run.workload);
        let page = |number| {
            Some(format!("{folder}/{number}/{PAGE}")).filter(|it| self.results.join(it).is_file())
        };
        let past = |it: &Entry| past_run(it, baseline.contains(&it.number), page(it.number));
        let mut trend = Vec::new();
        for stored in &history.runs()[history.runs().len().saturating_sub(TREND_RUNS - 1)..] {
            match stored.load().map_err(|error| (Outcome::Error, format!("{error:#}"))) {
                Ok(entry) => trend.push(past(&entry)),
                Err(reason) if !reasons.contains(&reason) => reasons.push(reason),
                Err(_) => {}
            }
        }
        weigh(run, &reasons);
        let workload = &self.board.workloads[index];
        let (stored, shown) = measured.map(|it| ((it.digest, it.exits), it.shown)).unzip();
        let (digest, exits) = stored.unzip();
        let entry = Entry {
            number: run.number,
            started: run.started.clone(),
            labels: run.labels.clone(),
            command: workload.command.clone(),
            loads: workload.loads.clone(),
            verdict: run.verdict,
            reasons: run.reasons.iter().take(STORED_REASONS).cloned().collect(),
            digest,
            exits: exits.unwrap_or_default(),
        };
        trend.push(past(&entry));
        run.trend = trend;
        let mut heed = |run: &mut Run, result: anyhow::Result<()>| {
            reasons.extend(result.err().map(|error| (Outcome::Error, format!("{error:#}"))));
            weigh(run, &reasons);
        };
        heed(run, history.add(&entry));
        if let Some(shown) = shown {
            let path = self.results.join(place(run, run.number, PAGE));
            let written = write_whole(&path, &judged_page(run, &shown));
            heed(run, written);
        }
        run.page = page(run.number);
        if let Some(latest) = run.trend.last_mut() {
            latest.page.clone_from(&run.page);
        }
    }

    /// Sees to it that the board answers and has an agent.
    fn make_ready(&mut self) -> anyhow::Result<()> {
        if let Err(error) = self.await_answer() {
            if self.board.power_cycle.is_none() || self.supervisor.is_interrupted() {
                return Err(error);
            }
            self.tell(&format!("{error:#}"));
            self.command("power_cycle", &self.board.power_cycle)?;
            self.await_answer().context("even after a power cycle")?;
        }
        if self.board.deploy {
            let options = DeployOptions { agent: self.board.agent.clone(), ..Default::default() };
            deploy(&self.board.profile, &options, &mut |step| self.tell(step))
                .context("cannot deploy the agent")?;
        }
        Ok(())
    }

    fn await_answer(&self) -> anyhow::Result<()> {
        let start = Instant::now();
        while !self.supervisor.is_interrupted() {
            let left = self
                .board
                .boot_limit
                .saturating_sub(Duration::from_secs(start.elapsed().as_secs()));
            let limit = left.clamp(SHORTEST_TRY, LONGEST_TRY);
            let answer = match self.board.profile.link.login() {
                Some(login) => jobs::sweep(self.board, login, limit),
                None => {
                    let target = Target::of(&self.board.profile)?;
                    link::identify_within(&target, limit).map(|_| false).map_err(Into::into)
                }
            };
            match answer {
                Ok(false) => return Ok(()),
                Ok(true) => {
                    self.tell("stopped what an earlier night had left running");
                    return Ok(());
                }
                Err(error) => match error.downcast_ref() {
                    Some(link::Error::Unreachable(_) | link::Error::Timeout(_))
                        if start.elapsed() < self.board.boot_limit => {}
                    Some(_) => return Err(error.context("the board does not answer")),
                    None => return Err(error.context("an earlier night's workload does not stop")),
                },
            }
            let paused = Instant::now();
            while paused.elapsed() < TRY_PAUSE && !self.supervisor.is_interrupted() {
                std::thread::sleep(POLL);
            }
        }
        bail!(INTERRUPTED)
    }

    fn command(&mut self, name: &str, command: &Option<String>) -> anyhow::Result<()> {
        if command.is_some() {
            self.tell(name);
        }
        let supervisor = self.supervisor;
        self.commands.run(name, command.as_deref(), &|| supervisor.is_interrupted())
    }

    fn tell(&self, what: &str) {
        (self.supervisor.progress)(&format!("{}: {what}", self.board.name));
    }
}

/// Gives a run the weightiest verdict of `reasons`, and their sentences in that order.
fn weigh(run: &mut Run, reasons: &[Reason]) {
    run.verdict = reasons.iter().map(|it| it.0).max().unwrap_or(Outcome::Error);
    let counts = |it: &&Reason| it.0 > Outcome::Pass || run.verdict == Outcome::Pass;
    let mut reasons: Vec<_> = reasons.iter().filter(counts).collect();
    reasons.sort_by_key(|(outcome, _)| Reverse(*outcome));
    run.reasons = reasons.into_iter().map(|(_, sentence)| sentence.clone()).collect();
}

/// A file of a run of the same board and workload, from the results folder.
fn place(run: &Run, number: u64, file: &str) -> String {
    format!("{}/{}/{number}/{file}", run.board, run.workload)
}

fn past_run(entry: &Entry, baseline: bool, page: Option<String>) -> PastRun {
    let threads = entry.digest.iter().flat_map(Digest::by_name);
    let own = threads.filter(|(name, thread)| thread.wakeups > 0 && !is_kernel_thread(name));
    PastRun {
        number: entry.number,
        started: entry.started.clone(),
        labels: entry.labels.clone(),
        verdict: entry.verdict,
        reasons: entry.reasons.clone(),
        baseline,
        page,
        latency_ns: own.map(|(name, thread)| (name, thread.latency_ns)).collect(),
    }
}
