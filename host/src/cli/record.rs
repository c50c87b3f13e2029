//! `dovetrace record`, and the flags of every command that traces live.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::ensure;
use dovetrace_shared::track::Rules;
use dovetrace_shared::wire::facts;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::rules::{RuleArgs, parse_ns};
use super::{Status, tell, warn};
use crate::link::{
    Controls, Discard, Ending, IfWatching, Outcome, Progress, Session, Settings, Source, Target,
    Update, Watch,
};
use crate::stream::{Catalog, Facts};
use crate::text::{counted, duration, grouped, loss};

/// How often progress is written where there is no terminal to redraw.
const PLAIN_PROGRESS: Duration = Duration::from_secs(10);
/// How long an agent can take before the user is told of the wait.
const NOTICEABLE: Duration = Duration::from_secs(2);
/// A signal within this time of the first is the same one: `timeout` sends it twice.
const ECHO: Duration = Duration::from_millis(100);

/// Record a board's trace into a capture file
///
/// Ctrl-C ends the recording once the agent has sent what it holds; a second one ends it at once.
/// In watch mode, SIGUSR1 asks for a window around the present.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// serial:DEVICE[@BAUD], console:DEVICE[@BAUD], tcp:HOST:PORT, unix:PATH, ssh:USER@HOST,
    /// exec:COMMAND or a board's name
    source: String,
    /// The capture to write
    #[arg(short, long, value_name = "FILE.dvt")]
    output: PathBuf,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    rules: RuleArgs,
}

/// How to trace a SOURCE.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[group(skip)]
pub struct TraceArgs {
    /// The events to trace: default, full, all, or globs such as 'cobalt*,sched:*'
    #[arg(long, value_name = "SET|GLOB,...", value_delimiter = ',')]
    events: Vec<String>,
    /// Stop after this long, such as 10s or 8h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Measure on the board, and send only sums and windows around what matters
    #[arg(long)]
    watch: bool,
    /// The length of each window
    #[arg(long, value_name = "TIME", value_parser = parse_ns, requires = "watch")]
    window: Option<u64>,
    /// Start anew where the agent is watching already, rather than join it
    #[arg(long)]
    restart: bool,
    /// Stop the agent's watch at the end, rather than leave it running
    #[arg(long)]
    stop_watch: bool,
    /// The kernel's buffer for each CPU
    #[arg(long, value_name = "KIB", value_parser = clap::value_parser!(u32).range(1..))]
    buffer_kb: Option<u32>,
    /// The CPUs that run real-time threads, which the agent keeps off, such as 1,4-7
    #[arg(long, value_name = "LIST", value_parser = parse_cpus)]
    rt_cpus: Option<String>,
    /// Record the kernel's stack at these events
    #[arg(long, value_name = "EVENT,...", value_delimiter = ',')]
    stacks: Vec<String>,
    /// Do not record where in the user's code each mode switch comes from
    #[arg(long)]
    no_user_stacks: bool,
    /// Sample each CPU's stack this many times a second
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,
    /// The file with the agent's key
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// How long to wait for an agent [default: some seconds at first, and for ever once it is lost]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    patience: Option<Duration>,
}

impl TraceArgs {
    /// The session that these flags ask of `source`. `rules` count in watch mode.
    pub fn session(&self, source: &str, rules: Rules) -> anyhow::Result<Session> {
        let target = Target::resolve(source)?.with_key_file(self.key_file.as_deref())?;
        let is_plain = self.events.is_empty() && self.window.is_none() && rules == Rules::default();
        let settings = Settings {
            events: self.events.join(","),
            buffer_kb: self.buffer_kb,
            real_time_cpus: self.rt_cpus.clone().unwrap_or_default(),
            duration: self.duration,
            if_watching: match self.restart {
                true => IfWatching::Restart,
                false if self.watch && is_plain => IfWatching::Join,
                false => IfWatching::JoinIfAlike,
            },
            watch: self.watch.then_some(Watch { rules, window_ns: self.window }),
            keep_watching: !self.stop_watch,
            stacks: self.stacks.join(","),
            no_user_stacks: self.no_user_stacks,
            sample_hz: self.sample,
        };
        Ok(Session { target, settings, capture: None, patience: self.patience })
    }
}

/// Checks a list of CPUs.
pub fn parse_cpus(text: &str) -> anyhow::Result<String> {
    let is_range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        matches!((first.parse::<u16>(), last.parse()), (Ok(first), Ok(last)) if first <= last)
    };
    ensure!(text.split(',').all(is_range), "give CPUs as in 1,4-7");
    Ok(text.into())
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let rules = args.rules.rules()?;
    if !args.trace.watch && rules != Rules::default() {
        warn(
            "a stream has every cycle: give limits to `dovetrace latency`, or record with --watch",
        );
    }
    let session = args.trace.session(&args.source, rules)?;
    let folder = args.output.parent().filter(|folder| !folder.as_os_str().is_empty());
    ensure!(
        folder.is_none_or(|folder| folder.is_dir()),
        "{}: no such folder",
        args.output.display()
    );
    let session = Session { capture: Some(args.output.clone()), ..session };
    let outcome = record(&session)?;
    tell("recorded", &format!("{} in {}", figures(&outcome.progress), args.output.display()));
    tell("lost", &loss(outcome.progress.loss));
    let is_service = !matches!(session.target.source, Source::Exec(_));
    let goes_on = is_service && session.leaves_watch() && outcome.catalog.facts.watch.is_some();
    if goes_on && outcome.ending == Ending::Stopped {
        tell("note", "the agent goes on watching: record again to join it; --stop-watch ends it");
    }
    match outcome.ending {
        Ending::Lost(why) => anyhow::bail!("the agent was lost: {why}"),
        _ => Ok(Status::Success),
    }
}

/// Runs a session, with its progress on standard error and under the control of signals.
pub fn record(session: &Session) -> anyhow::Result<Outcome> {
    let controls = controlled_by_signals()?;
    let bar = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {wide_msg}")?);
    let (mut plain_due, mut has_begun, mut was_connected) = (PLAIN_PROGRESS, false, true);
    // ssh may be asking for a password on the same terminal, and must not be drawn over.
    let may_prompt = matches!(session.target.source, Source::Ssh(_));
    let mut waiting_since = (!may_prompt).then(Instant::now);
    let outcome = session.run(&controls, &mut Discard, &mut |update| match update {
        Update::Began(catalog) if !std::mem::replace(&mut has_begun, true) => {
            bar.suspend(|| introduce(catalog, session));
        }
        Update::Began(_) => {}
        Update::Progress(_) if !has_begun => {
            if waiting_since.take_if(|since| since.elapsed() > NOTICEABLE).is_some() {
                tell("waiting", &format!("for the agent on {}", session.target.source));
            }
        }
        Update::Progress(progress) if !bar.is_hidden() => {
            let was_connected = std::mem::replace(&mut was_connected, progress.is_connected);
            if progress.is_connected || was_connected || !may_prompt {
                bar.set_message(line(&progress, &controls));
            }
        }
        Update::Progress(progress) if progress.elapsed >= plain_due => {
            plain_due = progress.elapsed + PLAIN_PROGRESS.max(progress.elapsed / 10);
            tell("recording", &line(&progress, &controls));
        }
        Update::Progress(_) => {}
        Update::Notice(text) => bar.suspend(|| warn(&text)),
        Update::Log(text) => bar.suspend(|| tell("agent", &text)),
        Update::Console(text) => bar.suspend(|| tell("console", text)),
    });
    bar.finish_and_clear();
    Ok(outcome?)
}

fn controlled_by_signals() -> anyhow::Result<Controls> {
    // With SIGXFSZ caught, a write past the file size limit fails as on a full disk.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGUSR1, SIGXFSZ])?;
    let controls = Controls::default();
    let steered = controls.clone();
    std::thread::spawn(move || {
        let mut stopped: Option<Instant> = None;
        for signal in &mut signals {
            match signal {
                SIGXFSZ => {}
                SIGUSR1 => steered.request_window(),
                _ if stopped.get_or_insert_with(Instant::now).elapsed() > ECHO => steered.abandon(),
                _ => steered.stop(),
            }
        }
    });
    Ok(controls)
}

/// Says what is being recorded, and where that differs from what was asked.
fn introduce(catalog: &Catalog, session: &Session) {
    let known = &catalog.facts;
    let kernel = known.kernel.as_deref().and_then(|kernel| kernel.split(" #").next());
    let board = [
        known.replay.then(|| "a replay".into()),
        kernel.map(|kernel| format!("Linux {}", kernel.trim_start_matches("Linux "))),
        known.xenomai.as_ref().map(|version| format!("Xenomai {version}")),
        Some(counted(known.cpus.into(), "CPU")),
        Some(format!("{} enabled", counted(known.events.len() as u64, "event"))),
    ];
    let board: Vec<String> = board.into_iter().flatten().collect();
    tell(if known.watch.is_some() { "watching" } else { "tracing" }, &board.join(", "));
    state_memory(known);
    if !known.missing_events.is_empty() {
        warn(&format!("the kernel lacks these events: {}", known.missing_events.join(", ")));
    }
    if known.other.get(facts::JOINED).is_some_and(|joined| joined == "yes") {
        tell("joined", "a watch that was running, with its own settings; --restart starts anew");
    } else if known.watch.is_some() && session.settings.watch.is_none() {
        warn("the agent is watching; --restart makes it stream");
    }
}

fn state_memory(known: &Facts) {
    let number = |key| known.other.get(key).and_then(|value| value.parse::<u64>().ok());
    let is_locked = known.other.get(facts::MEMORY_LOCKED).is_some_and(|locked| locked == "yes");
    let lock = if is_locked { "locked" } else { "not locked" };
    let granted = number(facts::BUFFER_KB);
    let parts = [
        number(facts::MEMORY_KB).map(|kb| format!("{} KiB in the agent, {lock}", grouped(kb))),
        number(facts::RING_KB).map(|kb| format!("{} KiB of that per CPU", grouped(kb))),
        granted.map(|kb| format!("{} KiB of kernel buffer per CPU", grouped(kb))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if !parts.is_empty() {
        tell("memory", &parts.join("; "));
    }
    if let Some((granted, asked)) = granted.zip(number(facts::BUFFER_ASKED_KB))
        && granted < asked
    {
        warn(&format!("the kernel gave a buffer of {granted} KiB per CPU, not {asked} KiB"));
    }
}

fn figures(progress: &Progress) -> String {
    let windows = match (progress.windows, progress.dropped_windows) {
        (0, 0) => String::new(),
        (kept, 0) => format!(", {}", counted(kept, "window")),
        (kept, more) => format!(", {} ({} more dropped)", counted(kept, "window"), grouped(more)),
    };
    format!("{}{windows}, {}", counted(progress.events, "event"), HumanBytes(progress.bytes))
}

fn line(progress: &Progress, controls: &Controls) -> String {
    let state = match progress.is_connected {
        false => "; waiting for the agent",
        true if controls.is_stopped() => "; finishing, Ctrl-C again to give up",
        true => "",
    };
    let elapsed = duration(progress.elapsed.as_nanos() as u64);
    format!("{elapsed}: {}; lost: {}{state}", figures(progress), loss(progress.loss))
}
