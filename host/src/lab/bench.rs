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
use super::labgrid::Lease;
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
/// One try waits for what is left of `boot_limit`, clamped to these two.
const SHORTEST_TRY: Duration = Duration::from_secs(5);
const LONGEST_TRY: Duration = Duration::from_secs(60);

/// A board that this process alone may use, with each workload's history.
pub(super) struct Bench<'a> {
    board: &'a Board,
    /// `board`, with the addresses that its labgrid place has now.
    located: Board,
    results: &'a Path,
    supervisor: Supervisor<'a>,
    commands: Commands<'a>,
    lease: Option<Lease<'a>>,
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
        let lease = board.place.as_ref().map(|place| Lease::new(place, &folder));
        let (commands, located, results) =
            (Commands::new(board, folder), board.clone(), &lab.results);
        Ok(Self { board, located, results, supervisor, commands, lease, histories, _lock })
    }

    /// Gives one run for each workload, whatever happens.
    pub fn night(mut self) -> Vec<Run> {
        let acquired = self.acquire();
        let is_ours = acquired.is_ok();
        let mut obstacle = acquired.and_then(|()| self.prepare()).err();
        let workloads = self.board.workloads.iter().enumerate();
        let mut runs: Vec<_> = workloads.map(|(n, it)| self.run(n, it, &mut obstacle)).collect();
        // Not even an interrupt cuts this short. But a place that is not ours is left alone.
        let clean_up = self.board.clean_up.as_deref().filter(|_| is_ours);
        let cleaned = self.commands.run("clean_up", clean_up, &|| false);
        drop(self.commands);
        let released = self.lease.as_mut().map_or(Ok(()), Lease::release);
        for error in [cleaned, released].into_iter().filter_map(Result::err) {
            let Some(last) = runs.last_mut() else { break };
            last.verdict = last.verdict.max(Outcome::Error);
            last.reasons.insert(0, format!("{error:#}"));
        }
        runs
    }

    fn acquire(&mut self) -> anyhow::Result<()> {
        let Some(place) = &self.board.place else { return Ok(()) };
        self.tell(&format!("acquiring the place {}", place.name));
        let interrupted = || self.supervisor.is_interrupted();
        self.lease.as_mut().map_or(Ok(()), |lease| lease.acquire(&interrupted))
    }

    fn prepare(&mut self) -> anyhow::Result<()> {
        let supervisor = self.supervisor;
        let interrupted = || supervisor.is_interrupted();
        if self.board.prepare.is_some() {
            self.tell("prepare");
        }
        self.commands.run("prepare", self.board.prepare.as_deref(), &interrupted)?;
        if let Some(lease) = self.lease.as_mut().filter(|_| self.board.power) {
            let is_on = lease.power_on(&mut self.commands, &interrupted)?;
            self.tell(if is_on { "switched on" } else { "the place has no power switch" });
        }
        Ok(())
    }

    fn can_power_cycle(&self) -> bool {
        self.board.power_cycle.is_some() || self.lease.as_ref().is_some_and(Lease::is_powered)
    }

    /// By the board's own command, else by its place's switch, else not at all.
    fn power_cycle(&mut self, interrupted: &dyn Fn() -> bool) -> anyhow::Result<()> {
        if !self.can_power_cycle() {
            return Ok(());
        }
        self.tell("power_cycle");
        match (self.board.power_cycle.as_deref(), &self.lease) {
            (None, Some(lease)) => lease.power_cycle(&mut self.commands, interrupted),
            (command, _) => self.commands.run("power_cycle", command, interrupted),
        }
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
        let watched = Watching::new(&self.located, workload, self.supervisor).run(&capture);
        reasons.extend(watched.reasons);
        run.capture = capture.is_file().then(|| place(run, run.number, CAPTURE));
        if watched.abandoned {
            // The one way left to stop what was started.
            let cycled = self.power_cycle(&|| false);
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
            let supervisor = self.supervisor;
            if !self.can_power_cycle() || supervisor.is_interrupted() {
                return Err(error);
            }
            self.tell(&format!("{error:#}"));
            self.power_cycle(&|| supervisor.is_interrupted())?;
            self.await_answer().context("even after a power cycle")?;
        }
        if self.board.deploy {
            let options = DeployOptions { agent: self.board.agent.clone(), ..Default::default() };
            deploy(&self.located.profile, &options, &mut |step| self.tell(step))
                .context("cannot deploy the agent")?;
        }
        Ok(())
    }

    fn await_answer(&mut self) -> anyhow::Result<()> {
        let start = Instant::now();
        while !self.supervisor.is_interrupted() {
            let left = self
                .board
                .boot_limit
                .saturating_sub(Duration::from_secs(start.elapsed().as_secs()));
            let limit = left.clamp(SHORTEST_TRY, LONGEST_TRY);
            let answer = match self.locate() {
                Ok(()) => self.ask(limit),
                Err(error) if error.is::<link::Error>() => Err(error),
                Err(error) => return Err(error),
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

    fn locate(&mut self) -> anyhow::Result<()> {
        if let Some(lease) = &self.lease {
            let (link, interrupted) =
                (&self.board.profile.link, || self.supervisor.is_interrupted());
            self.located.profile.link = lease.locate(link, &mut self.commands, &interrupted)?;
        }
        Ok(())
    }

    /// Gets an answer from the board, and gives whether an earlier night had left jobs on it.
    fn ask(&self, limit: Duration) -> anyhow::Result<bool> {
        match self.located.profile.link.login() {
            Some(login) => jobs::sweep(self.board, login, limit),
            None => {
                link::identify_within(&Target::of(&self.located.profile)?, limit)?;
                Ok(false)
            }
        }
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
