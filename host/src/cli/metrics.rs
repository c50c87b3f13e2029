//! `dovetrace metrics`.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use dovetrace_shared::wire::tagged;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::progress::controlled_by_signals;
use super::record::parse_size;
use super::rules::RuleArgs;
use super::{Status, tell};
use crate::link::{IfWatching, Session, Target, Watch};
use crate::metrics::{self, Board, Captures};
use crate::text::inert;

const MAX_BOARDS: usize = 2048;

/// Serve watching boards as OpenMetrics, for Prometheus
///
/// It joins a watch that is running, else starts one with these limits, and leaves it running.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Sources as for `record`. NAME= gives one a label other than its text
    #[arg(required = true, value_name = "[NAME=]SOURCE")]
    sources: Vec<String>,
    /// Where to serve /metrics, to anyone who can reach it
    #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:7421")]
    listen: String,
    /// Where each board's captures go, with its worst cycles; its latest 8 are kept
    #[arg(long, value_name = "DIR", default_value = "dovetrace-captures")]
    captures: PathBuf,
    /// The bound on each capture
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "16M")]
    max_size: u64,
    /// The file with the agents' key
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    #[command(flatten)]
    rules: RuleArgs,
}

/// A source's label, and the source.
fn named(text: &str) -> (&str, &str) {
    let has_name = |(name, _): &(&str, &str)| !name.is_empty() && !name.contains([':', '/']);
    text.split_once('=').filter(has_name).unwrap_or((text, text))
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    ensure!(args.sources.len() <= MAX_BOARDS, "one server takes at most {MAX_BOARDS} boards");
    let (rules, mut names, mut sessions) = (args.rules.rules()?, BTreeSet::new(), Vec::new());
    for (name, source) in args.sources.iter().map(|text| named(text)) {
        ensure!(names.insert(name), "{name} is given twice");
        let target = Target::resolve(source)?.with_key_file(args.key_file.as_deref())?;
        let mut session = Session::new(target);
        session.settings.watch = Some(Watch { rules: rules.clone(), window_ns: None });
        (session.settings.if_watching, session.settings.keep_watching) = (IfWatching::Join, true);
        sessions.push((name, session));
    }
    let extras = tagged::Settings { chains: args.rules.chains()?, ..Default::default() };
    let listener = TcpListener::bind(&args.listen)
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    let board = |(name, session): (&str, Session)| {
        let captures = Captures::new(&args.captures, name, args.max_size)?;
        Ok(Board::new(name.into(), session, extras.clone(), captures))
    };
    let boards = sessions.into_iter().map(board).collect::<anyhow::Result<Arc<[Board]>>>()?;
    // Each board takes a few descriptors.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    let (controls, served) = (controlled_by_signals()?, boards.clone());
    tell("serving", &format!("http://{}/metrics", listener.local_addr()?));
    std::thread::spawn(move || metrics::serve(&listener, &served));
    std::thread::scope(|scope| {
        for board in boards.iter() {
            let follow = || board.follow(&controls, |name, news| tell(&inert(name), news));
            let started = std::thread::Builder::new().spawn_scoped(scope, follow);
            started.inspect_err(|_| controls.stop()).context("cannot start a thread")?;
        }
        while !controls.is_stopped() {
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(Status::Success)
    })
}
