//! Whether the agent is there, and how long it is waited for when it is not.

use std::time::{Duration, Instant, SystemTime};

use super::{Connection, Turn, diagnosis};
use crate::link::noise::Prompt;
use crate::link::port::Port;
use crate::link::{Error, Source};
use crate::text::instant;

/// How long an agent gets to answer at first, and how long where a login comes before.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
pub const LOGIN_LIMIT: Duration = Duration::from_secs(60);
/// How long an agent gets to start. It is silent meanwhile, and enabling every event is slow.
const START_LIMIT: Duration = Duration::from_secs(120);
/// How long a port is listened to before a prompt or garbage on it is taken as the answer.
pub const FIRST_LOOK: Duration = Duration::from_secs(5);
/// After six heartbeats with no frame the agent is said to be silent. A slow line gets the time
/// of this many bytes more.
const SILENCE: Duration = Duration::from_secs(3);
const LONG_FRAME: u64 = 4096;
/// How long a silent agent gets to come back once the recording is to end.
const LAST_CHANCE: Duration = Duration::from_secs(10);
/// After this long a silent connection is dropped: a board that rebooted never closes it.
const DEAD_SOCKET: Duration = Duration::from_secs(15);
const DEAD_SSH: Duration = Duration::from_secs(60);
/// The same for a console server that has passed on no byte, not even in answer to Enter.
const DEAD_SERVER: Duration = Duration::from_secs(20);

impl Connection<'_, '_> {
    /// Whether the agent's latest frame is recent.
    pub(super) fn is_heard(&self) -> bool {
        self.conversation.heard.is_some_and(|heard| heard.elapsed() < self.silence_limit())
    }

    /// Notes whether the agent is heard on a link that was `opened` then, and decides what
    /// follows if it is not.
    pub(super) fn check_on_agent(
        &mut self,
        port: &mut Port,
        opened: Instant,
    ) -> Result<Option<Turn>, Error> {
        let last_heard = self.conversation.heard.unwrap_or(opened);
        if self.conversation.is_attached() && self.is_heard() {
            if std::mem::take(&mut self.is_missed) {
                let away = self.alone_since.elapsed().as_secs();
                self.recorder.warn(&format!("the agent is back after {away} s"));
            }
            self.alone_since = last_heard;
            return Ok(None);
        }
        let silence = last_heard.elapsed();
        if silence >= self.silence_limit() {
            self.conversation.outgoing.clear();
            self.miss(&format!(
                "the agent fell silent at {} ({}): it is starved by a runaway thread, or the \
                 board hung, or the link is cut",
                instant(self.recorder.last_heard_ns()),
                humantime::format_rfc3339_seconds(SystemTime::now() - silence),
            ));
        }
        let is_busy = self.conversation.is_starting() && !self.is_heard();
        let (first_limit, dead_limit) = match self.source {
            Source::Tcp(_) if is_busy => (START_LIMIT, START_LIMIT),
            Source::Tcp(_) => (ANSWER_LIMIT, DEAD_SOCKET),
            _ if is_busy => (START_LIMIT, Duration::MAX),
            Source::Ssh(_) => (LOGIN_LIMIT, DEAD_SSH),
            _ if self.source.is_console() => (LOGIN_LIMIT, Duration::MAX),
            _ => (ANSWER_LIMIT, Duration::MAX),
        };
        let is_hopeless =
            self.wants_to_end() && (!self.has_begun() || self.alone_since.elapsed() > LAST_CHANCE);
        if is_hopeless || self.is_plainly_wrong(silence) || self.is_out_of_patience(first_limit) {
            let why = [vec![self.diagnose()], port.complaints()].concat().join("\n");
            return self.give_up(&why).map(|ending| Some(Turn::Over(ending)));
        }
        let is_dead =
            self.has_begun() && (silence > dead_limit || !is_busy && self.is_server_mute());
        Ok(is_dead.then(|| Turn::Broken("the agent is silent".into())))
    }

    /// Why to give up on an agent that still sends frames, if so. The time limits apply once the
    /// session is stopped, and after `START_LIMIT` to anything but a recording that has begun.
    pub(super) fn overdue(&mut self, is_stopped: bool) -> Option<&'static str> {
        let now = Instant::now();
        let is_late = now - self.recorder.first_heard? > START_LIMIT;
        if is_stopped || is_late && !(self.has_begun() && self.is_recording) {
            self.recorder.headway.ask_to_end(now);
        }
        self.recorder.headway.overdue(now).filter(|_| self.is_heard())
    }

    /// Says once that the agent is gone.
    pub(super) fn miss(&mut self, words: &str) {
        if self.has_begun() && !std::mem::replace(&mut self.is_missed, true) {
            self.recorder.warn(words);
        }
    }

    /// Whether the wait for an agent is over. Unless the user says, only the first has a limit.
    pub(super) fn is_out_of_patience(&self, at_first: Duration) -> bool {
        let is_brief = !self.has_begun() || !self.is_recording || self.recorder.is_saving();
        let default = is_brief.then_some(at_first);
        self.session.patience.or(default).is_some_and(|limit| self.alone_since.elapsed() > limit)
    }

    /// Why there is no agent, in words.
    pub(super) fn diagnose(&self) -> String {
        match self.conversation.heard {
            Some(_) if self.is_heard() => {
                "the agent is heard, but does not hear this host: check the line towards the board"
                    .into()
            }
            Some(_) => "the agent fell silent".into(),
            None => diagnosis::of_noise(self.source, &self.conversation.tail),
        }
    }

    /// Whether a console server may have lost our connection. A boot loader's prompt explains the
    /// quiet, and a new connection would not know that it must not press Enter there.
    fn is_server_mute(&self) -> bool {
        self.source.server().is_some()
            && self.quiet_since.elapsed() > DEAD_SERVER
            && self.conversation.tail.prompt() != Some(Prompt::BootLoader)
    }

    /// Whether a serial port has shown that something else is on it.
    fn is_plainly_wrong(&self, silence: Duration) -> bool {
        let tail = &self.conversation.tail;
        self.source.is_serial()
            && !self.has_begun()
            && self.session.patience.is_none()
            && silence >= FIRST_LOOK
            && (tail.is_garbage() || tail.prompt().is_some())
    }

    fn silence_limit(&self) -> Duration {
        let on_the_line = |capacity| Duration::from_secs(LONG_FRAME) / capacity as u32;
        SILENCE + self.source.line_capacity().map_or(Duration::ZERO, on_the_line)
    }
}
