//! Keeps a session's link up: opens it, watches it, and opens it again.

pub(super) mod diagnosis;
mod presence;
mod terminal;

use std::io;
use std::time::{Duration, Instant};

use dovetrace_shared::wire::Job;

use super::console::Console;
use super::conversation::{Conversation, Order, Wishes};
use super::port::Port;
use super::recorder::Recorder;
use super::{Controls, Ending, Error, Session, Source};

/// How long a socket or a device gets to appear, so that either end can be started first.
pub(super) const OPEN_LIMIT: Duration = Duration::from_secs(5);
/// How long an agent that has ended is heard out, in case our last word to it was damaged.
const LINGER: Duration = Duration::from_millis(700);
pub(super) const RETRY: Duration = Duration::from_millis(200);

/// How a time on an open link ended.
enum Turn {
    /// The session is over.
    Over(Ending),
    /// The link broke, as these words say.
    Broken(String),
}

/// A session's link, over all its connections.
pub struct Connection<'s, 'r> {
    session: &'s Session,
    source: &'s Source,
    controls: &'s Controls,
    recorder: &'s mut Recorder<'r>,
    conversation: Conversation<'s>,
    is_recording: bool,
    console: Console,
    /// Since when there has been no agent.
    alone_since: Instant,
    /// Since when no byte has come.
    quiet_since: Instant,
    /// When Enter was last pressed.
    knocked: Option<Instant>,
    /// Whether the user was told that there is none.
    is_missed: bool,
    /// Whether our script has the console.
    runs_agent: bool,
}

impl<'s, 'r> Connection<'s, 'r> {
    pub fn new(
        session: &'s Session,
        order: Order<'s>,
        controls: &'s Controls,
        recorder: &'s mut Recorder<'r>,
    ) -> Self {
        Self {
            session,
            source: &session.target.source,
            controls,
            recorder,
            is_recording: matches!(order.job, Job::Record(..)),
            conversation: Conversation::new(order, &session.target),
            console: Console::new(),
            alone_since: Instant::now(),
            quiet_since: Instant::now(),
            knocked: None,
            is_missed: false,
            runs_agent: false,
        }
    }

    /// Serves the session to its end.
    pub fn serve(&mut self) -> Result<Ending, Error> {
        loop {
            let why = match Port::open(self.source, &self.session.target.agent_script()) {
                Ok(mut port) => match self.use_port(&mut port)? {
                    Turn::Over(ending) => return Ok(ending),
                    Turn::Broken(why) => why,
                },
                Err(error) if self.has_begun() || diagnosis::may_pass(&error) => {
                    diagnosis::of_error(self.source, &error)
                }
                Err(error) => return self.give_up(&diagnosis::of_error(self.source, &error)),
            };
            let is_command = matches!(self.source, Source::Exec(_) | Source::Ssh(_));
            let is_final =
                matches!(self.source, Source::Exec(_)) || is_command && !self.has_begun();
            if is_final || self.is_out_of_patience(OPEN_LIMIT) || self.wants_to_end() {
                return self.give_up(&why);
            }
            self.miss(&format!("the link is down ({why}); trying to reconnect"));
            // Each try of ssh is a login attempt, of which servers take only so many.
            for _ in 0..if is_command { 10 } else { 1 } {
                self.recorder.tick(false);
                std::thread::sleep(RETRY);
            }
        }
    }

    fn use_port(&mut self, port: &mut Port) -> Result<Turn, Error> {
        self.conversation.reconnected();
        let turn = self.converse(port);
        self.conversation.pause(self.recorder);
        if !matches!(turn, Ok(Turn::Broken(_))) {
            self.part(port);
        }
        turn
    }

    fn converse(&mut self, port: &mut Port) -> Result<Turn, Error> {
        let (opened, mut buffer) = (Instant::now(), vec![0; 64 << 10]);
        self.quiet_since = opened;
        if self.source.is_serial() {
            self.conversation.tail.push(&port.stale());
        } else if self.source.is_console() && !self.has_begun() {
            self.log_in(port)?;
        }
        loop {
            match port.read(&mut buffer, self.conversation.wait()) {
                Ok([]) if self.quiet_since.elapsed() > RETRY => {
                    self.conversation.pause(self.recorder)
                }
                Ok([]) => {}
                Ok(bytes) => {
                    self.quiet_since = Instant::now();
                    self.conversation.hear(bytes, self.recorder)?;
                }
                Err(error) => return self.closed(port, &error),
            }
            self.recorder.tick(self.conversation.is_attached() && !self.is_missed);
            if self.has_begun() {
                port.complaints().iter().for_each(|line| self.recorder.notice(line));
            }
            if let Some(ending) = self.ending(port) {
                return ending.map(Turn::Over);
            }
            self.conversation.speak(self.wishes(), self.recorder)?;
            self.write(port);
            self.tend_terminal(port)?;
            if let Some(turn) = self.check_on_agent(port, opened)? {
                return Ok(turn);
            }
        }
    }

    /// Writes what the link takes now. A peer that reads nothing can still be listened to.
    fn write(&mut self, port: &mut Port) {
        let outgoing = &mut self.conversation.outgoing;
        let taken = port.write(outgoing, Duration::ZERO).unwrap_or(outgoing.len());
        outgoing.drain(..taken);
    }

    fn ending(&mut self, port: &mut Port) -> Option<Result<Ending, Error>> {
        let is_stopped = self.wants_to_end();
        // An agent that we started on a console must end, to give the prompt back.
        let is_pointless = self.recorder.has_failed() && !self.runs_agent;
        let has_successor = self.is_recording
            && !self.recorder.is_saving()
            && !self.recorder.is_replay()
            && !matches!(self.source, Source::Exec(_));
        match self.recorder.ending.take() {
            Some(Ok(_)) if is_stopped => Some(Ok(Ending::Stopped)),
            Some(Ok(_)) if has_successor => {
                self.acknowledge(port);
                self.conversation.detach();
                self.miss("the agent was ended, as before a reboot; waiting for the next");
                None
            }
            None if self.controls.is_abandoned() || is_pointless => {
                self.recorder.leave_unfinished();
                Some(Ok(Ending::Abandoned))
            }
            None => self.overdue(is_stopped).map(|why| self.give_up(why)),
            ending => ending,
        }
    }

    /// Tells the agent that its last message has come, and leaves the link as it was found.
    fn part(&mut self, port: &mut Port) {
        let is_heard = self.is_heard();
        if is_heard {
            self.acknowledge(port);
        }
        match self.source {
            Source::Serial(..)
            | Source::Console(..)
            | Source::ServerSerial(_)
            | Source::ServerConsole(_) => self.see_off(port, is_heard),
            Source::Exec(_) | Source::Ssh(_) => {
                port.close_output();
                // A child that is stuck in a write would not see the end of its input.
                let start = Instant::now();
                while start.elapsed() < LINGER && port.read(&mut [0; 4096], RETRY).is_ok() {}
            }
            Source::Tcp(_) | Source::Unix(_) => {}
        }
    }

    fn acknowledge(&mut self, port: &mut Port) {
        if self.conversation.is_attached() && self.conversation.acknowledge(self.recorder).is_ok() {
            let _ = port.write(&std::mem::take(&mut self.conversation.outgoing), RETRY);
        }
    }

    /// The other end has closed the link.
    fn closed(&mut self, port: &mut Port, error: &io::Error) -> Result<Turn, Error> {
        self.conversation.pause(self.recorder);
        if matches!(self.source, Source::Exec(_)) {
            self.recorder.drain();
        }
        if let Some(ending) = self.ending(port) {
            return ending.map(Turn::Over);
        }
        let Some((status, complaints)) = port.wait() else {
            return Ok(Turn::Broken(error.to_string()));
        };
        let mut why = format!("the command ended before the agent did ({status})");
        if !self.has_begun() && !self.conversation.tail.is_empty() {
            why = format!("{why}: {}", self.diagnose());
        }
        let is_missing = matches!(self.source, Source::Ssh(_)) && status.code() == Some(127);
        let remedy = is_missing.then(|| diagnosis::DEPLOY.into());
        let lines: Vec<String> = [why].into_iter().chain(complaints).chain(remedy).collect();
        Ok(Turn::Broken(lines.join("\n")))
    }

    fn give_up(&mut self, why: &str) -> Result<Ending, Error> {
        if !self.has_begun() {
            return Err(Error::Unreachable(format!("{}: {why}", self.source)));
        }
        self.recorder.leave_unfinished();
        Ok(if self.controls.is_stopped() { Ending::Abandoned } else { Ending::Lost(why.into()) })
    }

    fn has_begun(&self) -> bool {
        self.recorder.began.is_some()
    }

    fn wants_to_end(&self) -> bool {
        let recorder = &self.recorder;
        let is_time_up = recorder.began.zip(self.session.settings.duration);
        let is_time_up = match recorder.is_saving() {
            true => recorder.has_saved(),
            false => is_time_up.is_some_and(|(began, duration)| began.elapsed() >= duration),
        };
        is_time_up || self.controls.is_stopped() || recorder.is_sated() || recorder.has_failed()
    }

    fn wishes(&self) -> Wishes {
        let finish =
            self.wants_to_end().then(|| self.session.leaves_watch() || self.recorder.is_saving());
        Wishes { finish, windows: self.controls.windows() }
    }
}
