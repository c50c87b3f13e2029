//! The flags of every command that traces live.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use dovetrace_shared::track::Rules;
use dovetrace_shared::track::chains::ChainRules;
use dovetrace_shared::wire::tagged;

use super::rules::parse_ns;
use crate::capture::old_path;
use crate::config::parse_time;
use crate::disk::ensure_apart;
use crate::link::{IfWatching, Session, Settings, Source, Target, Watch};

/// How to trace a SOURCE.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[group(skip)]
pub struct TraceArgs {
    /// The events to trace: default, full, all, or globs such as 'cobalt*,sched:*'
    #[arg(long, value_name = "SET|GLOB,...", value_delimiter = ',')]
    events: Vec<String>,
    /// Stop after this long, such as 10s or 8h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    duration: Option<Duration>,
    /// Measure on the board, and send only sums and windows around what matters
    #[arg(long)]
    pub watch: bool,
    /// The length of each window
    #[arg(long, value_name = "TIME", value_parser = parse_ns, requires = "watch")]
    window: Option<u64>,
    /// Start anew where the agent is watching already, once what it holds is saved
    #[arg(long)]
    pub restart: bool,
    /// Stop the agent's watch at the end, rather than leave it running
    #[arg(long)]
    stop_watch: bool,
    /// Take events from the kernel probe, which disturbs far less than tracefs
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    probe: Probe,
    /// The kernel's buffer for each CPU
    #[arg(long, value_name = "KIB", value_parser = clap::value_parser!(u32).range(1..))]
    buffer_kb: Option<u32>,
    /// The CPUs that run real-time threads, which the agent keeps off, such as 1,4-7
    #[arg(long, value_name = "LIST", value_parser = parse_cpus)]
    rt_cpus: Option<String>,
    /// Record the kernel's stack at these events
    #[arg(long, value_name = "EVENT,...", value_delimiter = ',')]
    stacks: Vec<String>,
    /// Do not copy user stacks at mode switches; their source lines are then unknown
    #[arg(long)]
    no_user_stacks: bool,
    /// Sample each CPU's stack this many times a second
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,
    /// The file with the agent's key
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// How long to wait for an agent [default: some seconds at first, and for ever once it is lost]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    patience: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum Probe {
    /// Use it if it is loaded
    #[default]
    Auto,
    /// Use it, and fail if it is not loaded
    On,
    /// Do not use it
    Off,
}

impl TraceArgs {
    /// The settings that a [`Session`] has no place for. `chains` count in watch mode.
    pub fn extras(&self, chains: &ChainRules) -> tagged::Settings {
        tagged::Settings {
            probe: (self.probe != Probe::Auto).then_some(self.probe == Probe::On),
            chains: if self.watch { chains.clone() } else { ChainRules::new() },
        }
    }

    /// The session that these flags ask of `source`. `rules` and `chains` count in watch mode.
    pub fn session(
        &self,
        source: &str,
        rules: Rules,
        chains: &ChainRules,
    ) -> anyhow::Result<Session> {
        let target = Target::resolve(source)?.with_key_file(self.key_file.as_deref())?;
        let is_plain = self.events.is_empty()
            && self.window.is_none()
            && rules == Rules::default()
            && chains.is_empty();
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

    /// Refuses a capture that has no folder, or would take the place of a file that is read.
    pub fn check_capture(&self, path: &Path, force: bool, session: &Session) -> anyhow::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        ensure!(folder.is_none_or(Path::is_dir), "{}: no such folder", path.display());
        let device = match &session.target.source {
            Source::Serial(device, _) | Source::Console(device, _) | Source::Unix(device) => {
                Some(device)
            }
            _ => None,
        };
        // That a plain file is no port is said when it is opened.
        let device = device.filter(|device| !device.is_file());
        let inputs = || session.target.profile.files().chain(&self.key_file).chain(device);
        ensure_apart(path, inputs())?;
        if !force && path.is_file() {
            ensure_apart(&old_path(path), inputs())?;
        }
        Ok(())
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
