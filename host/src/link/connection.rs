//! Keeps a session's link up: opens it, watches it, and opens it again.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use dovetrace_shared::wire::Job;

use super::console::{Console, Found};
use super::conversation::{Conversation, Wishes};
use super::noise::{Prompt, Tail};
use super::port::Port;
use super::recorder::Recorder;
use super::{Controls, Ending, Error, Session, Source};
use crate::output::text::instant;

/// How long a socket or a device gets to appear, so that either end can be started first.
const OPEN_LIMIT: Duration = Duration::from_secs(5);
/// How long an agent gets to answer at first, and how long where a login comes before.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const LOGIN_LIMIT: Duration = Duration::from_secs(60);
/// After this long with no frame, ten heartbeats, the agent is said to be silent.
const SILENCE: Duration = Duration::from_secs(5);
/// After this long a silent connection is dropped: a board that rebooted never closes it.
const DEAD_SOCKET: Duration = Duration::from_secs(15);
const DEAD_SSH: Duration = Duration::from_secs(60);
/// How long an agent that has ended is heard out, in case our last word to it was damaged.
const LINGER: Duration = Duration::from_millis(700);
const RETRY: Duration = Duration::from_millis(200);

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
    /// Whether the user was told that there is none.
    is_missed: bool,
    /// Whether our script has the console.
    runs_agent: bool,
}

impl<'s, 'r> Connection<'s, 'r> {
    pub fn new(
        session: &'s Session,
        job: Job<'s>,
        controls: &'s Controls,
        recorder: &'s mut Recorder<'r>,
    ) -> Self {
        let (source, key) = (&session.target.source, session.target.key.as_ref());
        let (adopts, is_thin) = (matches!(source, Source::Exec(_)), source.capacity().is_some());
        Self {
            session,
            source,
            controls,
            recorder,
            is_recording: matches!(job, Job::Record(..)),
            conversation: Conversation::new(job, key, adopts, is_thin),
            console: Console::new(),
            alone_since: Instant::now(),
            is_missed: false,
            runs_agent: false,
        }
    }

    /// Serves the session to its end.
    pub fn serve(&mut self) -> Result<Ending, Error> {
        loop {
            let why = match self.open() {
                Ok(mut port) => match self.use_port(&mut port)? {
                    Turn::Over(ending) => return Ok(ending),
                    Turn::Broken(why) => why,
                },
                Err(error) if self.has_begun() || may_pass(&error) => self.explain(&error),
                Err(error) => return self.give_up(&self.explain(&error)),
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
                self.recorder.tick(false)?;
                std::thread::sleep(RETRY);
            }
        }
    }

    fn open(&self) -> io::Result<Port> {
        match self.source {
            Source::Serial(device, baud) | Source::Console(device, baud) => {
                Port::serial(device, *baud)
            }
            Source::Tcp(address) => Port::tcp(address),
            Source::Unix(path) => Port::unix(path),
            Source::Ssh(destination) => Port::ssh(destination, &self.session.target.agent_script()),
            Source::Exec(command) => Port::exec(command),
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
        let (mut quiet_since, mut has_knocked) = (opened, false);
        if matches!(self.source, Source::Console(..)) && !self.has_begun() {
            self.log_in(port)?;
        }
        loop {
            match port.read(&mut buffer, self.conversation.wait()) {
                Ok([]) if quiet_since.elapsed() > RETRY => self.conversation.pause(self.recorder),
                Ok([]) => {}
                Ok(bytes) => {
                    quiet_since = Instant::now();
                    self.conversation.hear(bytes, self.recorder)?;
                }
                Err(error) => return self.closed(port, &error),
            }
            self.recorder.tick(self.conversation.is_attached() && !self.is_missed)?;
            if let Some(ending) = self.ending() {
                return ending.map(Turn::Over);
            }
            self.conversation.speak(self.wishes(), self.recorder)?;
            self.write(port);
            if self.has_begun() {
                port.complaints().iter().for_each(|line| self.recorder.notice(line));
            }
            if matches!(self.source, Source::Console(..)) {
                self.tend_console(port, quiet_since)?;
            }
            // A getty shows its prompt once, and again on Enter. Later a boot loader may listen.
            let is_new = !self.has_begun() && self.conversation.heard.is_none();
            if matches!(self.source, Source::Serial(..))
                && is_new
                && !has_knocked
                && quiet_since.elapsed() > SILENCE / 2
            {
                has_knocked = port.write(b"\r", RETRY).is_ok();
            }
            if let Some(turn) = self.check_on_agent(port, opened, quiet_since)? {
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

    fn ending(&mut self) -> Option<Result<Ending, Error>> {
        let is_stopped = self.wants_to_end();
        match self.recorder.ending.take() {
            Some(Ok(_)) if is_stopped => Some(Ok(Ending::Stopped)),
            None if self.controls.is_abandoned() => Some(Ok(Ending::Abandoned)),
            ending => ending,
        }
    }

    /// Notes whether the agent is heard, and decides what follows if it is not.
    fn check_on_agent(
        &mut self,
        port: &mut Port,
        opened: Instant,
        quiet_since: Instant,
    ) -> Result<Option<Turn>, Error> {
        let silence = self.conversation.heard.unwrap_or(opened).elapsed();
        if self.conversation.is_attached() && silence < SILENCE {
            if std::mem::take(&mut self.is_missed) {
                let away = self.alone_since.elapsed().as_secs();
                self.recorder.warn(&format!("the agent is back after {away} s"));
            }
            self.alone_since = self.conversation.heard.unwrap_or(opened);
            return Ok(None);
        }
        if silence >= SILENCE {
            self.conversation.outgoing.clear();
            self.miss(&format!(
                "the agent fell silent at {}: it is starved by a runaway thread, or the board hung, \
                 or the link is cut",
                instant(self.recorder.last_heard_ns())
            ));
        }
        let has_login = matches!(self.source, Source::Ssh(_) | Source::Console(..));
        let is_plainly_wrong = !self.has_begun()
            && self.session.patience.is_none()
            && matches!(self.source, Source::Serial(..))
            && silence >= SILENCE
            && quiet_since.elapsed() > RETRY
            && self.conversation.tail.prompt().is_some();
        let is_hopeless =
            self.wants_to_end() && (!self.has_begun() || self.alone_since.elapsed() > 2 * SILENCE);
        let limit = if has_login { LOGIN_LIMIT } else { ANSWER_LIMIT };
        if is_plainly_wrong || is_hopeless || self.is_out_of_patience(limit) {
            let why = [vec![self.diagnose()], port.complaints()].concat().join("\n");
            return self.give_up(&why).map(|ending| Some(Turn::Over(ending)));
        }
        let is_dead = match self.source {
            Source::Tcp(_) => silence > DEAD_SOCKET,
            Source::Ssh(_) => silence > DEAD_SSH && self.has_begun(),
            _ => false,
        };
        Ok(is_dead.then(|| Turn::Broken("the agent is silent".into())))
    }

    /// Logs in again where the console has come back to a prompt.
    fn tend_console(&mut self, port: &mut Port, quiet_since: Instant) -> Result<(), Error> {
        if let Some(end) =
            self.conversation.lines.iter().position(|line| self.console.is_end_mark(line))
        {
            let lines = std::mem::take(&mut self.conversation.lines);
            self.runs_agent = false;
            if !self.has_begun() {
                self.console.leave(port);
                let words = lines[..end].join("\n");
                return Err(Error::Unreachable(format!(
                    "the agent did not start: {words}{DEPLOY}"
                )));
            }
        }
        let prompt = self.conversation.tail.prompt().filter(|_| quiet_since.elapsed() > RETRY);
        let is_waiting = matches!(prompt, Some(Prompt::Login | Prompt::Shell));
        // A prompt may have come while the cable was out.
        let is_unknown = prompt.is_none() && quiet_since.elapsed() > DEAD_SOCKET;
        if self.has_begun() && !self.wants_to_end() && (is_waiting || is_unknown) {
            self.miss("the agent has left the console; logging in again");
            self.runs_agent &= !is_waiting;
            if let Err(error) = self.log_in(port) {
                self.recorder.warn(&error.to_string());
            }
        }
        Ok(())
    }

    fn log_in(&mut self, port: &mut Port) -> Result<(), Error> {
        let (tail, start) = (std::mem::take(&mut self.conversation.tail), Instant::now());
        let limit = self.session.patience.unwrap_or(LOGIN_LIMIT / 2).min(LOGIN_LIMIT);
        let mut give_up = || {
            start.elapsed() > limit
                || self.controls.is_stopped()
                || self.recorder.tick(false).is_err()
        };
        if self.console.enter(port, tail, &mut give_up)? == Found::Shell {
            self.console.start_agent(port, &self.session.target.agent_script())?;
            self.runs_agent = true;
        }
        Ok(())
    }

    /// Tells the agent that its last message has come, and leaves the link as it was found.
    fn part(&mut self, port: &mut Port) {
        let (start, mut buffer) = (Instant::now(), vec![0; 4096]);
        let is_heard = self.conversation.heard.is_some_and(|heard| heard.elapsed() < SILENCE);
        if is_heard && self.conversation.is_attached() {
            let _ = self.conversation.acknowledge(self.recorder);
            let _ = port.write(&std::mem::take(&mut self.conversation.outgoing), RETRY);
        }
        if std::mem::take(&mut self.runs_agent) {
            // Without that word an agent leaves by itself, once it has missed the host.
            let limit =
                if is_heard && !self.controls.is_abandoned() { DEAD_SOCKET } else { LINGER };
            if self.console.await_end(port, limit) {
                self.console.leave(port);
            }
        } else if matches!(self.source, Source::Exec(_) | Source::Ssh(_)) {
            port.close_output();
            // A child that is stuck in a write would not see the end of its input.
            while start.elapsed() < LINGER && port.read(&mut buffer, RETRY).is_ok() {}
        }
    }

    /// The other end has closed the link.
    fn closed(&mut self, port: &mut Port, error: &io::Error) -> Result<Turn, Error> {
        self.conversation.pause(self.recorder);
        if matches!(self.source, Source::Exec(_)) {
            self.recorder.drain();
        }
        if let Some(ending) = self.ending() {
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
        let why = [vec![why], complaints].concat().join("\n");
        Ok(Turn::Broken(why + if is_missing { DEPLOY } else { "" }))
    }

    fn give_up(&mut self, why: &str) -> Result<Ending, Error> {
        if !self.has_begun() {
            return Err(Error::Unreachable(format!("{}: {why}", self.source)));
        }
        self.recorder
            .warn("the recording ends without the agent's last word: its end may be missing");
        Ok(if self.controls.is_stopped() { Ending::Abandoned } else { Ending::Lost(why.into()) })
    }

    /// Says once that the agent is gone.
    fn miss(&mut self, words: &str) {
        if self.has_begun() && !std::mem::replace(&mut self.is_missed, true) {
            self.recorder.warn(words);
        }
    }

    fn has_begun(&self) -> bool {
        self.recorder.began.is_some()
    }

    fn wants_to_end(&self) -> bool {
        let is_time_up = self.recorder.began.zip(self.session.settings.duration);
        let is_time_up = is_time_up.is_some_and(|(began, duration)| began.elapsed() >= duration);
        is_time_up || self.controls.is_stopped() || self.recorder.is_sated
    }

    fn wishes(&self) -> Wishes {
        let finish = self.wants_to_end().then_some(self.session.settings.keep_watching);
        Wishes { finish, windows: self.controls.windows() }
    }

    fn is_out_of_patience(&self, at_first: Duration) -> bool {
        let default = (!self.has_begun() || !self.is_recording).then_some(at_first);
        self.session.patience.or(default).is_some_and(|limit| self.alone_since.elapsed() > limit)
    }

    fn diagnose(&self) -> String {
        match self.conversation.heard {
            Some(heard) if heard.elapsed() < SILENCE => {
                "the agent is heard, but does not hear this host: check the line towards the board"
                    .into()
            }
            Some(_) => "the agent fell silent".into(),
            None => diagnose(self.source, &self.conversation.tail),
        }
    }

    fn explain(&self, error: &io::Error) -> String {
        let remedy = match (self.source, error.kind()) {
            (Source::Serial(..) | Source::Console(..), ErrorKind::PermissionDenied) => {
                ": join the group that owns the device, often dialout"
            }
            (
                Source::Tcp(_) | Source::Unix(_),
                ErrorKind::ConnectionRefused | ErrorKind::NotFound,
            ) => ": no agent is listening there",
            _ => "",
        };
        format!("{error}{remedy}")
    }
}

const DEPLOY: &str = "\nIf the board has no agent, `dovetrace deploy` installs one";

/// Whether an error is one of an agent that has not started yet.
fn may_pass(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
}

/// What is on a link on which no frame has come.
fn diagnose(source: &Source, tail: &Tail) -> String {
    let is_serial = source.capacity().is_some();
    match tail.prompt() {
        Some(Prompt::BootLoader) => "a boot loader's prompt is on the link: boot the board".into(),
        Some(prompt) => {
            let kind = if prompt == Prompt::Shell { "shell" } else { "login" };
            format!(
                "a {kind} prompt is on the link, and no agent: use console: in place of serial:, \
                 which logs in and starts one"
            )
        }
        None if tail.is_garbage() && is_serial => "only garbage arrives, so the baud rate is probably \
            wrong: give the agent's --baud after the device, as in serial:DEVICE@921600"
            .into(),
        None if tail.is_garbage() => {
            "what arrives is not an agent's frames; a serial line on the way may have a wrong baud rate".into()
        }
        None if !tail.is_empty() => format!("text arrives, but no agent: `{}`", tail.last_line()),
        None if is_serial => "nothing arrives: check the cable and the baud rate, and that \
            `dovetrace-agent --serial` runs on the board"
            .into(),
        None => "no agent answers".into(),
    }
}
