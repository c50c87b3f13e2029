//! A session with an agent: what it takes, how it is steered, and what it tells.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use dovetrace_shared::wire::Job;

use super::connection::Connection;
use super::conversation::Order;
use super::recorder::Recorder;
use super::takeover::Destination;
use super::{Error, Settings, Source, Target};
use crate::capture::Keeping;
use crate::stream::{Catalog, Consumer, Event, Flow, Loss};

/// A recording to be made.
#[derive(Clone, Debug)]
pub struct Session {
    /// From which agent.
    pub target: Target,
    /// Of what.
    pub settings: Settings,
    /// The capture to write, if any. A file of that name is kept, with `.old` added.
    pub capture: Option<PathBuf>,
    /// How long to wait for an agent, at first and when it is lost. With `None` the first wait is
    /// some seconds, and later ones have no end.
    pub patience: Option<Duration>,
}

/// Steers a session from another thread.
#[derive(Clone, Debug, Default)]
pub struct Controls {
    stops: Arc<AtomicU32>,
    windows: Arc<AtomicU32>,
}

impl Controls {
    /// Ends the session once the agent has sent all that it holds.
    pub fn stop(&self) {
        self.stops.fetch_max(1, Ordering::Relaxed);
    }

    /// Ends the session at once.
    pub fn abandon(&self) {
        self.stops.store(2, Ordering::Relaxed);
    }

    /// Asks a watching agent for a window around the present.
    pub fn request_window(&self) {
        self.windows.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether the session was told to end.
    pub fn is_stopped(&self) -> bool {
        self.stops.load(Ordering::Relaxed) > 0
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.stops.load(Ordering::Relaxed) > 1
    }

    pub(super) fn windows(&self) -> u32 {
        self.windows.load(Ordering::Relaxed)
    }
}

/// How a session stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Since tracing was first on.
    pub elapsed: Duration,
    /// Events that arrived, or that a watching agent has seen.
    pub events: u64,
    /// Windows that arrived.
    pub windows: u64,
    /// Windows that the agent or the link had no room for.
    pub dropped_windows: u64,
    /// Bytes that arrived, framing included.
    pub bytes: u64,
    /// The bytes that the link carries in a second, if that is known.
    pub capacity: Option<u64>,
    /// Events lost.
    pub loss: Loss,
    /// Frames that arrived damaged.
    pub damaged_frames: u64,
    /// How often the board has rebooted.
    pub reboots: u32,
    /// Whether the agent is being heard.
    pub is_connected: bool,
}

/// What a session tells while it runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Update<'a> {
    /// Tracing is on, and the catalog has its facts. This comes again after a reconnection.
    Began(&'a Catalog),
    /// It comes about ten times a second, also while there is no agent.
    Progress(Progress),
    /// Something that the user should know. Each of the catalog's warnings comes this way too.
    Notice(String),
    /// A line of the agent's log.
    Log(String),
    /// A line from the board's console.
    Console(&'a str),
}

/// Why a session ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It was stopped or its time was up, and the agent sent all that it had.
    Stopped,
    /// The agent ended it: a replay, or the one agent that `exec:` starts.
    Finished,
    /// It was stopped before the agent's last message came.
    Abandoned,
    /// The agent was lost and did not come back in time, or did not end, for the reason in these words.
    Lost(String),
}

/// What a session brought.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Why it ended.
    pub ending: Ending,
    /// All that is known beside the events.
    pub catalog: Catalog,
    /// Its final figures.
    pub progress: Progress,
}

impl Session {
    /// A session with the default settings and no capture.
    pub fn new(target: Target) -> Self {
        Self { target, settings: Settings::default(), capture: None, patience: None }
    }

    /// Records until it is stopped, its time is up, or the agent ends or is lost. A watch that
    /// it replaces is first saved beside the capture, or else in the current folder.
    pub fn run(
        &self,
        controls: &Controls,
        to: &mut dyn Consumer,
        updates: &mut dyn FnMut(Update<'_>),
    ) -> Result<Outcome, Error> {
        self.run_with(Keeping::default(), Default::default(), controls, to, updates)
    }

    /// Whether a watch goes on after the session. An agent that a login started ends with it.
    pub fn leaves_watch(&self) -> bool {
        let source = &self.target.source;
        self.settings.keep_watching && !source.is_console() && !matches!(source, Source::Ssh(_))
    }

    /// Serves one job to its end.
    pub(super) fn perform(
        &self,
        order: Order<'_>,
        destination: &mut Destination,
        controls: &Controls,
        to: &mut dyn Consumer,
        updates: &mut dyn FnMut(Update<'_>),
    ) -> Result<Outcome, Error> {
        let mut recorder = Recorder::new(destination, &self.target.source, to, updates);
        let ending = Connection::new(self, order, controls, &mut recorder).serve();
        let (catalog, progress) = recorder.finish()?;
        Ok(Outcome { ending: ending?, catalog, progress })
    }
}

/// Checks that an agent answers, and gives its facts. Tracing is left as it is.
pub fn identify(target: &Target) -> Result<Catalog, Error> {
    Ok(ask(target, Job::Identify, None)?.catalog)
}

/// The same, with a limit on the wait for an agent.
pub(crate) fn identify_within(target: &Target, patience: Duration) -> Result<Catalog, Error> {
    Ok(ask(target, Job::Identify, Some(patience))?.catalog)
}

/// Gathers what `doctor` judges.
pub fn examine(target: &Target) -> Result<Outcome, Error> {
    ask(target, Job::Examine, None)
}

fn ask(target: &Target, job: Job<'_>, patience: Option<Duration>) -> Result<Outcome, Error> {
    let session = Session { patience, ..Session::new(target.clone()) };
    let (destination, controls) = (&mut Destination::default(), &Controls::default());
    let outcome = session.perform(job.into(), destination, controls, &mut Discard, &mut |_| ())?;
    match outcome.ending {
        Ending::Lost(why) => Err(Error::Unreachable(why)),
        _ => Ok(outcome),
    }
}

/// A consumer for a session whose stream is wanted only in the capture.
#[derive(Debug, Default)]
pub struct Discard;

impl Consumer for Discard {
    fn event(&mut self, _: &Event<'_>, _: &Catalog) -> Flow {
        Flow::Continue(())
    }
}
