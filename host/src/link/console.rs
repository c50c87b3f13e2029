//! A shell on a serial console: logs in, runs scripts, and leaves the terminal as it was.

use std::fmt::Write;
use std::io;
use std::time::{Duration, Instant};

use dovetrace_shared::wire::{Piece, Splitter};
use memchr::memmem;

use super::Error;
use super::noise::{Prompt, Tail};
use super::port::Port;

const USER_VARIABLE: &str = "DOVETRACE_CONSOLE_USER";
const PASSWORD_VARIABLE: &str = "DOVETRACE_CONSOLE_PASSWORD";

/// A prompt counts once the line has been quiet this long.
const SETTLE: Duration = Duration::from_millis(200);
/// Longer than an agent's heartbeat, so that one that is running is heard before anything is typed.
const LISTEN: Duration = Duration::from_millis(1200);
/// How long a quiet line gets to answer, before Enter is pressed again.
const NUDGE: Duration = Duration::from_secs(8);
/// How long a shell gets to take a script, and to come back after one.
const STEP_LIMIT: Duration = Duration::from_secs(30);
/// The most output of a script that is kept, in bytes: the last.
pub const MAX_OUTPUT: usize = 16 << 20;

/// What was found on a console.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// A shell, at its prompt.
    Shell,
    /// A running agent.
    Agent,
}

/// What has been done to a console.
pub struct Console {
    /// Starts each of our marks. It is random, so that no other output looks like one.
    tag: String,
    has_logged_in: bool,
    /// What has arrived and is not yet taken.
    heard: Vec<u8>,
}

impl Console {
    pub fn new() -> Self {
        let tag = format!("dt{:08x}", fastrand::u32(..));
        Self { tag, has_logged_in: false, heard: Vec::new() }
    }

    /// Gets to a shell's prompt, or finds an agent, until `give_up` says so. `tail` has what was
    /// heard before. Enter is pressed only on a quiet line, as a key would stop a boot loader.
    pub fn enter(
        &mut self,
        port: &mut Port,
        mut tail: Tail,
        give_up: &mut dyn FnMut() -> bool,
    ) -> Result<Found, Error> {
        let mut splitter: Box<Splitter> = Box::default();
        port.stale();
        let (mut quiet_since, mut patience, mut logins) = (Instant::now(), LISTEN, 0);
        while !give_up() {
            let mut buffer = [0; 4096];
            let mut bytes = port.read(&mut buffer, SETTLE).map_err(broken)?;
            if !bytes.is_empty() {
                tail.push(bytes);
                (quiet_since, patience) = (Instant::now(), NUDGE);
                while let Some(piece) = splitter.next(&mut bytes) {
                    if matches!(piece, Piece::Frame(_) | Piece::OtherVersion(_)) {
                        return Ok(Found::Agent);
                    }
                }
                continue;
            }
            let answer = match tail.prompt() {
                Some(Prompt::Shell) => return Ok(Found::Shell),
                Some(Prompt::Login) if logins == 3 => return Err(refused_login()),
                Some(Prompt::Login) => {
                    (logins, self.has_logged_in) = (logins + 1, true);
                    std::env::var(USER_VARIABLE).unwrap_or_else(|_| "root".into())
                }
                // The name before it was someone else's, or is half of one.
                Some(Prompt::Password) if logins == 0 => String::new(),
                Some(Prompt::Password) => std::env::var(PASSWORD_VARIABLE).map_err(|_| {
                    let _ = type_in(port, b"\r");
                    refused_login()
                })?,
                Some(Prompt::BootLoader) => break,
                None if quiet_since.elapsed() < patience => continue,
                None if tail.is_garbage() && patience == NUDGE => break,
                // Ctrl-U clears a line that someone left half typed.
                None => "\x15".into(),
            };
            type_in(port, format!("{answer}\r").as_bytes()).map_err(broken)?;
            tail.clear();
            (quiet_since, patience) = (Instant::now(), NUDGE);
        }
        Err(Error::Unreachable(no_shell(&tail)))
    }

    /// Starts `script` from a shell's prompt, with the terminal as its input and echo off.
    pub fn start(&mut self, port: &mut Port, script: &str) -> Result<(), Error> {
        // The script follows in short lines, as line editors cut long ones and act on tabs. Each
        // mark is typed with quotes in it, so that its echo is not taken for it. Under IXOFF, which
        // a getty may set, a full input buffer would put XOFF and XON into the output or a mark.
        let tag = &self.tag;
        let command = format!(
            " sh -c 's=$(stty -g);trap \"stty $s\" 0;trap exit 2;stty -echo -ixoff;\
             echo {tag}\"\"-read;t=;while read -r l&&[ \"$l\" != . ];do t=$t$l;done;\
             sh -c \"$(printf \"$t\")\";r=$?;stty $s;echo {tag}\"\"-end $r.'\r"
        );
        self.heard.clear();
        type_in(port, command.as_bytes()).map_err(broken)?;
        // A damaged quote leaves the shell waiting for more.
        self.expect(port, "-read", STEP_LIMIT).inspect_err(|_| drop(type_in(port, b"\x03")))?;
        type_in(port, printf_lines(script).as_bytes()).map_err(broken)
    }

    /// Runs an agent on the terminal, and returns once frames can pass.
    pub fn start_agent(&mut self, port: &mut Port, agent: &str) -> Result<(), Error> {
        // Requests that the agent did not take are read away, so that the shell never sees them.
        let drain = "stty min 0 time 3;cat>/dev/null";
        self.start(port, &format!("stty raw;printf '\\000';({agent});r=$?;{drain};exit $r"))
    }

    /// Runs a script with lines of text as its input, and gives its status and output.
    pub fn run(
        &mut self,
        port: &mut Port,
        script: &str,
        input: Option<&[u8]>,
        limit: Duration,
    ) -> Result<(i32, Vec<u8>), Error> {
        let script = match input {
            // What the script leaves unread must not reach the shell.
            Some(_) => format!("cat | {{ ({script}\n);r=$?;cat>/dev/null;exit $r; }}"),
            None => format!("exec </dev/null\n{script}"),
        };
        self.start(port, &format!("echo {}-begin;{script}", self.tag))?;
        self.expect(port, "-begin", STEP_LIMIT)?;
        if let Some(input) = input {
            // Ctrl-D ends the input only at the start of a line.
            let end: &[u8] =
                if input.ends_with(b"\n") || input.is_empty() { b"\x04" } else { b"\x04\x04" };
            type_in(port, input).and_then(|()| type_in(port, end)).map_err(broken)?;
        }
        let output =
            self.expect(port, "-end", limit).inspect_err(|_| drop(type_in(port, b"\x03")))?;
        let status = self.until(port, b".", STEP_LIMIT)?;
        let status = String::from_utf8_lossy(&status).trim().parse().unwrap_or(-1);
        let mut output: Vec<u8> = output.into_iter().filter(|&byte| byte != b'\r').collect();
        output.drain(..usize::from(output.starts_with(b"\n")));
        self.settle(port);
        Ok((status, output))
    }

    /// Ends a script that was running when the link broke, as it may wait for input for ever.
    pub fn interrupt(&mut self, port: &mut Port) -> Result<(), Error> {
        type_in(port, b"\x03").map_err(broken)?;
        self.settle(port);
        Ok(())
    }

    /// Whether `text` is the line that follows our script.
    pub fn is_end_mark(&self, text: &str) -> bool {
        text.contains(&format!("{}-end", self.tag))
    }

    /// Takes bytes that follow an agent's end, and tells whether the shell is back at its prompt.
    pub fn hear_out(&mut self, port: &mut Port, bytes: &[u8]) -> bool {
        self.heard.drain(..self.heard.len().saturating_sub(64));
        self.heard.extend(bytes);
        let has_ended = self.is_end_mark(&String::from_utf8_lossy(&self.heard));
        if has_ended {
            self.settle(port);
        }
        has_ended
    }

    /// From a shell's prompt, logs out if we logged in.
    pub fn leave(&mut self, port: &mut Port) {
        if std::mem::take(&mut self.has_logged_in) && type_in(port, b" exit\r").is_ok() {
            self.settle(port);
        }
    }

    /// Reads away a prompt.
    fn settle(&mut self, port: &mut Port) {
        let start = Instant::now();
        while start.elapsed() < LISTEN
            && port.read(&mut [0; 256], SETTLE).is_ok_and(|b| !b.is_empty())
        {}
    }

    fn expect(&mut self, port: &mut Port, mark: &str, limit: Duration) -> Result<Vec<u8>, Error> {
        self.until(port, format!("{}{mark}", self.tag).as_bytes(), limit)
    }

    /// Takes all up to `needle`, and gives what came before it.
    fn until(&mut self, port: &mut Port, needle: &[u8], limit: Duration) -> Result<Vec<u8>, Error> {
        let (start, mut from) = (Instant::now(), 0);
        loop {
            if let Some(at) = memmem::find(&self.heard[from..], needle) {
                let rest = self.heard.split_off(from + at)[needle.len()..].into();
                return Ok(std::mem::replace(&mut self.heard, rest));
            }
            if start.elapsed() > limit {
                return Err(Error::Timeout(limit));
            }
            self.heard.drain(..self.heard.len().saturating_sub(MAX_OUTPUT));
            from = self.heard.len().saturating_sub(needle.len());
            self.heard.extend(port.read(&mut [0; 4096], SETTLE).map_err(broken)?);
        }
    }
}

fn type_in(port: &mut Port, mut bytes: &[u8]) -> io::Result<()> {
    let mut progress = Instant::now();
    while !bytes.is_empty() {
        match port.write(bytes, SETTLE)? {
            0 if progress.elapsed() > STEP_LIMIT => return Err(io::ErrorKind::TimedOut.into()),
            0 => {}
            taken => (bytes, progress) = (&bytes[taken..], Instant::now()),
        }
    }
    Ok(())
}

/// `script` as a format for printf, in short lines that `read` leaves as they are, then a dot.
fn printf_lines(script: &str) -> String {
    let mut lines = String::new();
    for chunk in script.as_bytes().chunks(60) {
        for (at, &byte) in chunk.iter().enumerate() {
            let is_inner = at > 0 && at + 1 < chunk.len();
            match byte {
                b' '..=b'~' if is_inner && !b"%\\".contains(&byte) => lines.push(byte.into()),
                _ => drop(write!(lines, "\\{byte:03o}")),
            }
        }
        lines.push('\n');
    }
    lines + ".\n"
}

fn broken(error: io::Error) -> Error {
    Error::Unreachable(format!("the console failed: {error}"))
}

fn refused_login() -> Error {
    Error::Unreachable(format!(
        "the console wants a login that it was not given: set {USER_VARIABLE} (root if unset) and \
         {PASSWORD_VARIABLE}"
    ))
}

fn no_shell(tail: &Tail) -> String {
    match tail.prompt() {
        Some(Prompt::BootLoader) => "a boot loader is on the console: boot the board".into(),
        _ if tail.is_garbage() => "only garbage arrives: the baud rate is probably wrong".into(),
        _ if tail.is_empty() => {
            "the console does not answer: check the cable, the power and the baud rate".into()
        }
        _ => format!("the console shows no login or shell prompt, but `{}`", tail.last_line()),
    }
}
