//! One run on a board that answers: watch, start the jobs, and stop both.

use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use dovetrace_shared::wire::tagged;

use super::jobs::{Jobs, State};
use super::{Board, INTERRUPTED, Outcome, POLL, Reason, Supervisor, Workload};
use crate::capture::Keeping;
use crate::disk::write_whole;
use crate::link::{
    self, Controls, Discard, Ending, IfWatching, Session, Settings, Target, Update, Watch,
};

/// How long a login on a console may take, beyond the board's limit on silence.
const START_MARGIN: Duration = Duration::from_secs(90);
const REBOOTED: &str = "the board rebooted during the run";

/// What the session's thread tells.
enum News {
    Began,
    Rebooted,
    Notice(String),
    Console(String),
    Ended(Result<Ending, link::Error>),
}

/// A run in progress.
pub(super) struct Watching<'a> {
    board: &'a Board,
    workload: &'a Workload,
    supervisor: Supervisor<'a>,
    jobs: Option<Jobs<'a>>,
    jobs_started: bool,
    /// The latest line on the board's console, which may be its panic.
    last_words: Option<String>,
    reasons: Vec<Reason>,
}

/// What came of a run, before its capture is read.
pub(super) struct Watched {
    /// What went wrong.
    pub reasons: Vec<Reason>,
    /// Whether tracing ever began, so that there is a capture to read.
    pub traced: bool,
    /// Whether something may still be running on the board.
    pub abandoned: bool,
}

impl<'a> Watching<'a> {
    pub fn new(board: &'a Board, workload: &'a Workload, supervisor: Supervisor<'a>) -> Self {
        let jobs = Jobs::new(board, workload);
        Self {
            board,
            workload,
            supervisor,
            jobs,
            jobs_started: false,
            last_words: None,
            reasons: Vec::new(),
        }
    }

    /// Runs to the end, whatever that is. The jobs' output is written beside `capture`.
    pub fn run(mut self, capture: &Path) -> Watched {
        // Once the agent has the console, nothing can be typed on it.
        let link = &self.board.profile.link;
        let one_port = [link.source.as_deref(), link.login()]
            .iter()
            .all(|way| way.is_some_and(|way| way.starts_with("console:")));
        let traced = (!one_port || self.start_jobs(true)) && self.record(capture);
        let abandoned = self.jobs_started && !self.stop_jobs(traced, capture);
        Watched { reasons: self.reasons, traced, abandoned }
    }

    /// Whether tracing began.
    fn record(&mut self, capture: &Path) -> bool {
        let controls = Controls::default();
        let extras =
            tagged::Settings { chains: self.workload.chains.clone(), ..Default::default() };
        let news = match self.session(capture) {
            Ok(session) => spawn(session, extras, controls.clone()),
            Err(error) => return self.note(Outcome::Error, error),
        };
        let patience = self.board.silence_limit + START_MARGIN;
        let (mut traced, mut deadline) = (false, Instant::now() + patience);
        loop {
            let mut is_over = false;
            match news.recv_timeout(POLL) {
                Ok(News::Began) if !traced => {
                    traced = true;
                    self.tell(&format!(
                        "watching for {}",
                        humantime::format_duration(self.workload.duration)
                    ));
                    is_over = !self.jobs_started && !self.start_jobs(false);
                    deadline = Instant::now() + self.workload.duration;
                }
                Ok(News::Rebooted) => is_over = !self.note(Outcome::Fail, REBOOTED),
                Ok(News::Notice(notice)) => self.tell(&notice),
                Ok(News::Console(line)) => self.last_words = Some(line),
                Ok(News::Ended(ending)) => {
                    self.note_ending(ending, traced);
                    return traced;
                }
                Ok(News::Began) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    self.note(Outcome::Error, "the recording broke off");
                    return traced;
                }
            }
            let is_due = Instant::now() > deadline;
            if controls.is_stopped() && is_due {
                controls.abandon();
                self.note_ending(Ok(Ending::Abandoned), traced);
                return traced;
            }
            let interrupted = !controls.is_stopped() && self.supervisor.is_interrupted();
            if interrupted {
                self.note(Outcome::NoVerdict, INTERRUPTED);
            }
            if !controls.is_stopped() && (is_over || is_due || interrupted) {
                controls.stop();
                deadline = Instant::now() + patience;
            }
        }
    }

    fn session(&self, capture: &Path) -> Result<Session, link::Error> {
        let settings = Settings {
            events: self.workload.events.clone().unwrap_or_default(),
            watch: Some(Watch { rules: self.workload.limits.rules(), window_ns: None }),
            if_watching: IfWatching::Restart,
            no_user_stacks: !self.workload.user_stacks,
            ..Settings::default()
        };
        let (capture, patience) = (Some(capture.into()), Some(self.board.silence_limit));
        Ok(Session { target: Target::of(&self.board.profile)?, settings, capture, patience })
    }

    fn note_ending(&mut self, ending: Result<Ending, link::Error>, traced: bool) {
        let said = self.last_words.iter().map(|line| format!("its console last said `{line}`; "));
        let kept = said.collect::<String>() + "the capture holds what came before";
        match ending {
            Ok(Ending::Stopped | Ending::Finished) if traced => true,
            // CI signals a whole process group, and so ends the link's ssh too.
            _ if self.supervisor.is_interrupted() => self.note(Outcome::NoVerdict, INTERRUPTED),
            Ok(Ending::Lost(why)) if traced => {
                self.note(Outcome::Fail, format!("the board hung or was cut off ({why}); {kept}"))
            }
            Ok(Ending::Lost(why)) => self.note(Outcome::Error, why),
            Ok(_) if traced => self.note(Outcome::Fail, format!("the board fell silent; {kept}")),
            Ok(_) => self.note(Outcome::Error, "the agent never began to trace"),
            Err(error) => self.note(Outcome::Error, error),
        };
    }

    /// Whether they are all running, or there are none.
    fn start_jobs(&mut self, once_traced: bool) -> bool {
        let Some(jobs) = &self.jobs else { return true };
        // Some may be running even if the answer is lost.
        self.jobs_started = true;
        jobs.start(once_traced).unwrap_or_else(|error| {
            self.note(Outcome::Error, format!("cannot start the workload: {error:#}"))
        })
    }

    /// Whether they are known to be gone.
    fn stop_jobs(&mut self, traced: bool, capture: &Path) -> bool {
        let Some(jobs) = self.jobs.take() else { return true };
        let stopped = jobs.stop().or_else(|error| match self.supervisor.is_interrupted() {
            // The signal may have ended the login half-way, after which the state tells nothing.
            true => jobs.stop().map(|(_, output)| (State::Running, output)),
            false => Err(error),
        });
        let (state, output) = match stopped {
            Ok(stopped) => stopped,
            Err(error) => {
                return self.note(Outcome::Error, format!("cannot stop the workload: {error:#}"));
            }
        };
        if traced && self.reasons.iter().all(|(outcome, _)| *outcome != Outcome::Error) {
            self.note_state(state);
        }
        let saved = write_whole(&capture.with_file_name("output.log"), &output);
        saved.unwrap_or_else(|error| self.tell(&format!("{error:#}")));
        true
    }

    fn note_state(&mut self, state: State) {
        match state {
            State::Running => {}
            State::Gone => _ = self.note(Outcome::Fail, REBOOTED),
            State::Ended(faults) => {
                self.reasons.extend(faults.into_iter().map(|fault| (Outcome::NoVerdict, fault)))
            }
        }
    }

    /// Notes what went wrong, once. Gives `false`, for a caller that says whether all is well.
    fn note(&mut self, outcome: Outcome, what: impl ToString) -> bool {
        let reason = (outcome, what.to_string());
        if !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
        false
    }

    fn tell(&self, what: &str) {
        (self.supervisor.progress)(&format!("{}: {}: {what}", self.board.name, self.workload.name));
    }
}

/// Runs the session on a thread that nobody joins, so that no fault of a link can hold up a night.
fn spawn(session: Session, extras: tagged::Settings, controls: Controls) -> Receiver<News> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        let mut reboots = 0;
        let result =
            session.run_with(Keeping::default(), extras, &controls, &mut Discard, &mut |update| {
                let _ = sender.send(match update {
                    Update::Began(_) => News::Began,
                    Update::Notice(notice) => News::Notice(notice),
                    Update::Console(line) => News::Console(line.into()),
                    Update::Progress(progress) if progress.reboots > reboots => {
                        reboots = progress.reboots;
                        News::Rebooted
                    }
                    _ => return,
                });
            });
        let _ = sender.send(News::Ended(result.map(|outcome| match outcome.ending {
            // Only a replay runs out of events.
            Ending::Finished if !outcome.catalog.facts.replay => {
                Ending::Lost("the agent was ended".into())
            }
            ending => ending,
        })));
    });
    receiver
}
