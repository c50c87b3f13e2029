//! A workload and its loads, as processes on the board. `job.sh` looks after them there.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::Workload;
use crate::link::Login;

const SCRIPT: &str = include_str!("job.sh");
/// Stands between the jobs' state and their output.
const DIVIDER: &str = "=output=";
/// How long one call to the board may take. Stopping stubborn processes takes 10 s.
const CALL_LIMIT: Duration = Duration::from_secs(90);
/// How long after the workload's duration the board stops it all by itself.
const SELF_STOP: Duration = Duration::from_secs(10 * 60);

/// What one run starts on a board.
pub(super) struct Jobs<'a> {
    login: &'a str,
    /// Each command with its name, the workload last.
    commands: Vec<(String, &'a str)>,
    duration: Duration,
    /// The head of a shell loop over the places that the run's folder may have.
    places: String,
}

/// How the jobs are doing.
pub(super) enum State {
    /// Every one has run for the whole time so far.
    Running,
    /// Some have not, as these sentences say.
    Ended(Vec<String>),
    /// The board has rebooted since they were started.
    Gone,
}

struct Job<'a> {
    name: &'a str,
    began_s: f64,
    /// When, and with which status.
    ended: Option<(f64, &'a str)>,
}

impl<'a> Jobs<'a> {
    /// `None` if the workload starts nothing.
    pub fn new(login: &'a str, workload: &'a Workload) -> Option<Self> {
        let loads = (1..).zip(&workload.loads).map(|(n, load)| (format!("load-{n}"), &**load));
        let own = workload.command.as_deref().map(|command| ("workload".into(), command));
        let commands: Vec<_> = loads.chain(own).collect();
        let name = format!("dovetrace-run-{:016x}", fastrand::u64(..));
        // The root may be read-only.
        let places = format!("for d in /tmp/{name} /run/{name} /dev/shm/{name}");
        (!commands.is_empty()).then_some(Self {
            login,
            commands,
            duration: workload.duration,
            places,
        })
    }

    /// Starts them: at once, or `once_traced`, as soon as the board's agent traces.
    pub fn start(&self, once_traced: bool) -> anyhow::Result<State> {
        let mut script =
            format!("{}; do mkdir -m 700 $d 2>/dev/null && break; done\n", self.places);
        let code =
            SCRIPT.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        let code = code.collect::<Vec<_>>().join("\n");
        let files = self.commands.iter().map(|(name, command)| (name.as_str(), *command));
        for (name, text) in files.chain([("job", code.as_str())]) {
            let text = shlex::try_quote(text).context("a command holds a NUL")?;
            script += &format!("printf '%s\\n' {text} >$d/{name}.sh || exit\n");
        }
        let names: Vec<_> = self.commands.iter().map(|(name, _)| name.as_str()).collect();
        let (limit, when) = (self.duration + SELF_STOP, if once_traced { "traced" } else { "now" });
        script += &format!("sh $d/job.sh start {} {when} {}\n", limit.as_secs(), names.join(" "));
        let report = self.call(&script)?;
        Ok(if once_traced { State::Running } else { self.read(&report) })
    }

    /// Ends them and all that they started. Gives how they were doing, and their last output.
    pub fn stop(&self) -> anyhow::Result<(State, String)> {
        let both = format!("sh $d/job.sh status; echo '{DIVIDER}'; exec sh $d/job.sh stop");
        let script = format!("{}; do [ -O $d ] && {{ {both}; }}; done; echo gone", self.places);
        let text = self.call(&script)?;
        let (report, output) = text.split_once(DIVIDER).unwrap_or((&text, ""));
        Ok((self.read(report), output.trim_start().into()))
    }

    fn call(&self, script: &str) -> anyhow::Result<String> {
        let output = Login::open(self.login)?.run(script, CALL_LIMIT)?;
        ensure!(output.status == 0, "{}", output.text.trim().lines().last().unwrap_or("it failed"));
        Ok(output.text)
    }

    fn read(&self, report: &str) -> State {
        if report.lines().any(|line| line.trim() == "gone") {
            return State::Gone;
        }
        let jobs: Vec<_> = report.lines().filter_map(Job::parse).collect();
        let all_began_s = jobs.iter().map(|job| job.began_s).fold(0.0, f64::max);
        let fault = |(name, _): &(String, &str)| {
            let Some(job) = jobs.iter().find(|job| job.name == name) else {
                return Some(format!("the {name} never started"));
            };
            let (ended_s, status) = job.ended?;
            // One that is set to last just the duration is not early, in whichever order it began.
            let early = ended_s + 1.0 < all_began_s + self.duration.as_secs_f64()
                || ended_s + 0.02 < job.began_s + self.duration.as_secs_f64();
            let ran_s = ended_s - job.began_s;
            early.then(|| {
                format!("the {name} ended early, after {ran_s:.1} s, with status {status}")
            })
        };
        let faults: Vec<_> = self.commands.iter().filter_map(fault).collect();
        if faults.is_empty() { State::Running } else { State::Ended(faults) }
    }
}

impl<'a> Job<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let (name, began_s) = (words.next()?, words.next()?.parse().ok()?);
        let ended = words.next().and_then(|ended| ended.parse().ok()).zip(words.next());
        Some(Self { name, began_s, ended })
    }
}
