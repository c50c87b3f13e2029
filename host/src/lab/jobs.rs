//! A workload and its loads, as processes on the board. `job.sh` looks after them there.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::{Board, Workload};
use crate::link::Login;

const SCRIPT: &str = include_str!("job.sh");
/// Stands between the jobs' state and their output.
const DIVIDER: &str = "=output=";
/// Whether the folder `$d` can be trusted to hold our script, and not another user's.
const IS_OURS: &str = "[ -O $d ] && [ ! -L $d ]";
/// How many bytes of a job's last line a sentence quotes.
const MAX_QUOTE: usize = 200;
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
    pub fn new(board: &'a Board, workload: &'a Workload) -> Option<Self> {
        let login = board.profile.link.login()?;
        let loads = (1..).zip(&workload.loads).map(|(n, load)| (format!("load-{n}"), &**load));
        let own = workload.command.as_deref().map(|command| ("workload".into(), command));
        let commands: Vec<_> = loads.chain(own).collect();
        let places = places(board, &format!("{:08x}", fastrand::u32(..)));
        (!commands.is_empty()).then_some(Self {
            login,
            commands,
            duration: workload.duration,
            places,
        })
    }

    /// Starts them: at once, or `once_traced`, as soon as the board's agent traces.
    /// Gives whether none has ended yet.
    pub fn start(&self, once_traced: bool) -> anyhow::Result<bool> {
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
        let report = call(Login::open(self.login)?, &script)?;
        Ok(report.lines().filter_map(Job::parse).all(|job| job.ended.is_none()))
    }

    /// Ends them and all that they started. Gives how they were doing, and their last output.
    pub fn stop(&self) -> anyhow::Result<(State, String)> {
        let both = format!("sh $d/job.sh status; echo '{DIVIDER}'; exec sh $d/job.sh stop");
        let script = format!("{}; do {IS_OURS} && {{ {both}; }}; done; echo gone", self.places);
        let text = call(Login::open(self.login)?, &script)?;
        let (report, output) = text.split_once(DIVIDER).unwrap_or((&text, ""));
        Ok((self.read(report, output), output.trim_start().into()))
    }

    fn read(&self, report: &str, output: &str) -> State {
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
            let said = last_line(output, name).map(|line| format!(": {line}")).unwrap_or_default();
            early.then(|| {
                format!("the {name} ended early, after {ran_s:.1} s, with status {status}{said}")
            })
        };
        let faults: Vec<_> = self.commands.iter().filter_map(fault).collect();
        if faults.is_empty() { State::Running } else { State::Ended(faults) }
    }
}

/// Stops what an earlier night left running because its host was killed or cut off. Gives whether
/// there was any. The board must begin to answer within `limit`.
pub(super) fn sweep(board: &Board, login: &str, limit: Duration) -> anyhow::Result<bool> {
    let stop = format!("echo '{DIVIDER}'; sh $d/job.sh stop || exit");
    let each = format!("if {IS_OURS} && [ -s $d/job.sh ]; then {stop}; fi");
    let script = format!("echo; {}; do {each}; done", places(board, "*"));
    Ok(call(Login::answering_within(login, limit)?, &script)?.contains(DIVIDER))
}

fn call(mut login: Login, script: &str) -> anyhow::Result<String> {
    let output = login.run(script, CALL_LIMIT)?;
    ensure!(output.status == 0, "{}", output.text.trim().lines().last().unwrap_or("it failed"));
    Ok(output.text)
}

/// What the job of this name printed last.
fn last_line<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    let own = output.split_once(&format!("==> {name}.log <=="))?.1.split("\n==> ").next()?;
    let line = own.trim().lines().next_back()?;
    Some(&line[..line.floor_char_boundary(MAX_QUOTE)])
}

/// The head of a shell loop over the places that a run's folder may have. The root may be read-only.
fn places(board: &Board, run: &str) -> String {
    let name = format!("dovetrace-run-{:08x}-{run}", board.mark);
    format!("for d in /tmp/{name} /run/{name} /dev/shm/{name}")
}

impl<'a> Job<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let (name, began_s) = (words.next()?, words.next()?.parse().ok()?);
        let ended = words.next().and_then(|ended| ended.parse().ok()).zip(words.next());
        Some(Self { name, began_s, ended })
    }
}
