//! Follows one board, through as many sessions as that takes.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use dovetrace_shared::wire::tagged;

use super::captures::Captures;
use super::counters::BoardCounters;
use super::meter::Meter;
use crate::capture::Keeping;
use crate::link::{self, Controls, Ending, Outcome, Session, Update};

/// The first and the longest pause before a board is tried again.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How soon a pause notices that the command is to end.
const GLANCE: Duration = Duration::from_millis(200);

/// A board, and what has been counted of it.
pub struct Board {
    pub(super) name: String,
    pub(super) counters: Mutex<BoardCounters>,
    session: Session,
    extras: tagged::Settings,
    captures: Captures,
}

impl Board {
    pub fn new(
        name: String,
        session: Session,
        extras: tagged::Settings,
        captures: Captures,
    ) -> Self {
        Self { name, counters: Mutex::default(), session, extras, captures }
    }

    /// Watches until `controls` say to stop, or a replay ends. `tell` takes its name and its news.
    pub fn follow(&self, controls: &Controls, tell: impl Fn(&str, &str)) {
        let mut meter = Meter::new(&self.counters);
        let (mut pause, mut can_write, mut last_news) = (FIRST_PAUSE, true, String::new());
        // A board that stays away is told of once.
        let mut tell = |news: &str| {
            if std::mem::replace(&mut last_news, news.into()) != news {
                tell(&self.name, news);
            }
        };
        while !controls.is_stopped() {
            let began = Instant::now();
            let outcome = self.watch(can_write, controls, &mut meter, &mut tell);
            self.counters.lock().unwrap().is_up = false;
            can_write = !matches!(outcome, Err(link::Error::Capture { .. }));
            match outcome {
                Ok(Outcome { ending: Ending::Finished, catalog, .. }) if catalog.facts.replay => {
                    return tell("the replay has ended: its figures stay");
                }
                Ok(Outcome { ending: Ending::Finished, .. }) => tell("the agent has ended"),
                Ok(Outcome { ending: Ending::Lost(why), .. }) => tell(&why),
                Ok(_) => {}
                Err(error) if can_write => tell(&error.to_string()),
                Err(error) => tell(&format!("{error}; going on without a capture")),
            }
            if began.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let ended = Instant::now();
            while ended.elapsed() < pause && !controls.is_stopped() {
                std::thread::sleep(GLANCE);
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// One session, which outlasts broken links and reboots by itself.
    fn watch(
        &self,
        has_capture: bool,
        controls: &Controls,
        meter: &mut Meter<'_>,
        tell: &mut dyn FnMut(&str),
    ) -> Result<Outcome, link::Error> {
        let capture = has_capture.then(|| self.captures.next_path());
        let session = Session { capture, ..self.session.clone() };
        let keeping = Keeping { force: false, max_size: Some(self.captures.max_size) };
        session.run_with(
            keeping,
            self.extras.clone(),
            controls,
            meter,
            &mut |update| match update {
                Update::Began(catalog) => {
                    self.counters.lock().unwrap().is_captured = has_capture;
                    let verb = if catalog.facts.is_joined() {
                        "joined a watch, with its own limits"
                    } else {
                        "watching"
                    };
                    let into =
                        session.capture.as_ref().map(|path| format!(", into {}", path.display()));
                    tell(&format!("{verb}{}", into.unwrap_or_default()));
                    if let Err(error) = self.captures.prune() {
                        tell(&format!("{error:#}"));
                    }
                }
                Update::Progress(progress) => {
                    self.counters.lock().unwrap().is_up = progress.is_connected;
                }
                Update::Notice(text) => tell(&text),
                Update::Log(_) | Update::Console(_) => {}
            },
        )
    }
}
