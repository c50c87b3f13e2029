//! What a connection does where a getty, a shell or a boot loader may be on the port.

use std::time::{Duration, Instant};

use dovetrace_shared::wire::{Piece, Splitter};

use super::diagnosis::DEPLOY;
use super::presence::{FIRST_LOOK, LOGIN_LIMIT};
use super::{Connection, LINGER, RETRY};
use crate::link::Error;
use crate::link::console::Found;
use crate::link::noise::Prompt;
use crate::link::port::Port;

/// How long after the last frame a prompt is believed.
const PROMPT_DELAY: Duration = Duration::from_secs(1);
/// Longer than a boot loader counts down, and than an agent waits for a host that has left.
const LONG_QUIET: Duration = Duration::from_secs(15);

impl Connection<'_, '_> {
    /// Presses Enter on a quiet port, and logs in where a console has come back to a prompt.
    pub(super) fn tend_terminal(&mut self, port: &mut Port) -> Result<(), Error> {
        if self.source.is_console() {
            self.follow_console(port)?;
        }
        // A getty shows its prompt once, and again on Enter. But a key stops a boot loader, so
        // the port must have been quiet for longer than one counts down.
        let quiet = self.knocked.map_or(self.quiet_since, |at| at.max(self.quiet_since)).elapsed();
        let is_due = if self.source.is_serial() {
            let is_new = !self.has_begun() && self.conversation.heard.is_none();
            is_new && self.knocked.is_none() && quiet > FIRST_LOOK / 2
        } else {
            self.source.is_console() && quiet > LONG_QUIET
        };
        if is_due && self.conversation.tail.prompt().is_none() {
            self.knocked = Some(Instant::now());
            let _ = port.write(b"\r", RETRY);
        }
        Ok(())
    }

    fn follow_console(&mut self, port: &mut Port) -> Result<(), Error> {
        let lines = &self.conversation.lines;
        if let Some(end) = lines.iter().position(|line| self.console.is_end_mark(line)) {
            let words = std::mem::take(&mut self.conversation.lines)[..end].join("\n");
            self.runs_agent = false;
            if !self.has_begun() {
                self.console.leave(port);
                let why = format!("{}: the agent did not start\n{words}\n{DEPLOY}", self.source);
                return Err(Error::Unreachable(why));
            }
        }
        let is_gone = self.conversation.heard.is_none_or(|heard| heard.elapsed() > PROMPT_DELAY);
        // Before the recording, it is an earlier host's agent that has just left.
        let is_settled =
            (self.has_begun() || !self.runs_agent) && is_gone && self.quiet_since.elapsed() > RETRY;
        let is_waiting =
            matches!(self.conversation.tail.prompt(), Some(Prompt::Login | Prompt::Shell));
        if is_settled && is_waiting && !self.wants_to_end() {
            self.miss("the agent has left the console; logging in again");
            self.runs_agent = false;
            match self.log_in(port) {
                Err(error) if !self.has_begun() => return Err(error),
                Err(error) => self.recorder.warn(&error.to_string()),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Logs in and starts the agent, unless one is running.
    pub(super) fn log_in(&mut self, port: &mut Port) -> Result<(), Error> {
        let (tail, start) = (std::mem::take(&mut self.conversation.tail), Instant::now());
        let limit = self.session.patience.unwrap_or(LOGIN_LIMIT / 2);
        let found = self.console.enter(port, tail, &mut || {
            self.recorder.tick(false);
            start.elapsed() > limit || self.controls.is_stopped()
        });
        let found = found.map_err(|error| Error::Unreachable(format!("{}: {error}", self.source)));
        if found? == Found::Shell {
            self.console.start_agent(port, &self.session.target.agent_script())?;
            self.runs_agent = true;
        }
        self.quiet_since = Instant::now();
        Ok(())
    }

    /// Waits for an agent that has ended to leave a serial port, and logs out after it. Its
    /// heartbeat going on means that our last acknowledgement was damaged.
    pub(super) fn see_off(&mut self, port: &mut Port, is_heard: bool) {
        let is_ours = std::mem::take(&mut self.runs_agent);
        // Without that acknowledgement an agent leaves by itself, once it has missed the host.
        let limit = if is_ours && is_heard { LONG_QUIET } else { LINGER };
        let (start, mut acknowledged) = (Instant::now(), Instant::now());
        let mut splitter: Box<Splitter> = Box::default();
        while start.elapsed() < limit && !self.controls.is_abandoned() {
            let mut buffer = [0; 4096];
            let Ok(mut bytes) = port.read(&mut buffer, RETRY / 4) else { return };
            if self.console.hear_out(port, bytes) {
                return self.console.leave(port);
            }
            while let Some(piece) = splitter.next(&mut bytes) {
                match piece {
                    Piece::Frame(frame) if frame.header.channel == 0 && !is_ours => return,
                    Piece::Frame(_) if acknowledged.elapsed() > 2 * RETRY => {
                        self.acknowledge(port);
                        acknowledged = Instant::now();
                    }
                    _ => {}
                }
            }
        }
    }
}
