//! Shell commands on a board, for deployment and for workloads.

use std::time::{Duration, Instant};

use super::connection::{OPEN_LIMIT, RETRY, diagnosis};
use super::console::{Console, Found, MAX_OUTPUT};
use super::noise::Tail;
use super::port::{Port, quote};
use super::{Error, Source, printf};

/// How long a console gets to show a prompt. An agent that has lost its host leaves within it.
const PROMPT_LIMIT: Duration = Duration::from_secs(60);
/// The status with which ssh reports a failure of its own.
const SSH_FAILED: i32 = 255;

/// How a script ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// Its exit status.
    pub status: i32,
    /// What it wrote to standard output and error. A console adds the kernel's messages.
    pub text: String,
}

/// A shell on a board. Dropping it frees a console, and logs out if it logged in.
pub struct Login {
    way: Way,
    /// How long a script can go without its first output.
    answer_limit: Duration,
}

enum Way {
    Ssh(String),
    Exec(String),
    Console(Terminal),
}

/// A console with a shell on it.
struct Terminal {
    source: Source,
    /// Absent from when the link broke until the next script.
    port: Option<Port>,
    console: Console,
}

impl Login {
    /// Opens `ssh:USER@HOST`, `console:DEVICE[@BAUD]`, or `exec:COMMAND` where the command is a
    /// shell that reads its standard input.
    pub fn open(source: &str) -> Result<Self, Error> {
        Self::answering_within(source, Duration::MAX)
    }

    /// The same where the prompt, and each script's first output, must come within `answer_limit`.
    /// A board that is frozen can still take a connection.
    pub(crate) fn answering_within(source: &str, answer_limit: Duration) -> Result<Self, Error> {
        let way = match source.parse()? {
            Source::Ssh(destination) => Way::Ssh(destination),
            Source::Exec(command) => Way::Exec(command),
            source if source.is_console() => {
                Way::Console(Terminal::open(source, answer_limit.min(PROMPT_LIMIT))?)
            }
            _ => return Err(Error::Usage(format!("{source} has no shell: use ssh: or console:"))),
        };
        Ok(Self { way, answer_limit })
    }

    /// Whether input must be lines of text, each under 4 KiB and with no control characters.
    pub fn takes_only_text(&self) -> bool {
        matches!(self.way, Way::Console(..))
    }

    /// Runs a POSIX shell script of up to 100 kB. A job that it leaves running must have its
    /// output sent elsewhere.
    pub fn run(&mut self, script: &str, limit: Duration) -> Result<Output, Error> {
        self.execute(script, None, limit)
    }

    /// The same for a short script, with `input` as its standard input.
    pub fn run_with_input(
        &mut self,
        script: &str,
        input: &[u8],
        limit: Duration,
    ) -> Result<Output, Error> {
        self.execute(script, Some(input), limit)
    }

    fn execute(
        &mut self,
        script: &str,
        input: Option<&[u8]>,
        limit: Duration,
    ) -> Result<Output, Error> {
        let cannot_start = |error| Error::Unreachable(format!("cannot start a shell: {error}"));
        let limits = (self.answer_limit.min(limit), limit);
        let merged = format!("exec 2>&1\n{script}");
        let (status, bytes) = match &mut self.way {
            Way::Console(terminal) => terminal.run(script, input, limit)?,
            Way::Ssh(destination) => {
                // dropbear drops a connection whose command has over 9000 bytes.
                let fed = shell_input(&merged, None);
                let (command, input) = input.map_or(("sh", &*fed), |it| (&merged, it));
                let mut port = Port::ssh(destination, command).map_err(cannot_start)?;
                exchange(&mut port, input, Some(SSH_FAILED), limits)?
            }
            Way::Exec(command) => {
                let mut port = Port::exec(command).map_err(cannot_start)?;
                exchange(&mut port, &shell_input(&merged, input), None, limits)?
            }
        };
        Ok(Output { status, text: String::from_utf8_lossy(&bytes).into() })
    }
}

impl Terminal {
    fn open(source: Source, limit: Duration) -> Result<Self, Error> {
        let mut port = open_port(&source)?;
        let mut terminal = Self { source, port: None, console: Console::new() };
        terminal.enter(&mut port, limit)?;
        terminal.port = Some(port);
        Ok(terminal)
    }

    fn enter(&mut self, port: &mut Port, limit: Duration) -> Result<(), Error> {
        let start = Instant::now();
        let mut is_late = || start.elapsed() > limit;
        while self.console.enter(port, Tail::default(), &mut is_late)? == Found::Agent {
            if start.elapsed() > limit.min(PROMPT_LIMIT / 3) {
                return Err(Error::Unreachable("an agent is running on the console".into()));
            }
        }
        Ok(())
    }

    /// A script during which the link breaks fails. The next one opens the link again.
    fn run(
        &mut self,
        script: &str,
        input: Option<&[u8]>,
        limit: Duration,
    ) -> Result<(i32, Vec<u8>), Error> {
        let mut port = self.port.take().map_or_else(|| self.reopen(), Ok)?;
        let result = self.console.run(&mut port, script, input, limit);
        self.port = Some(port).filter(|_| !matches!(result, Err(Error::Unreachable(_))));
        result
    }

    fn reopen(&mut self) -> Result<Port, Error> {
        let mut port = open_port(&self.source)?;
        self.console.interrupt(&mut port)?;
        self.enter(&mut port, PROMPT_LIMIT).map(|()| port)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.port.iter_mut().for_each(|port| self.console.leave(port));
    }
}

/// Opens a console's port. A server may be starting, or still closing our last connection.
fn open_port(source: &Source) -> Result<Port, Error> {
    let start = Instant::now();
    loop {
        match Port::open(source, "") {
            Err(error) if diagnosis::may_pass(&error) && start.elapsed() < OPEN_LIMIT => {
                std::thread::sleep(RETRY)
            }
            result => {
                let why = |error| format!("{source}: {}", diagnosis::of_error(source, &error));
                return result.map_err(|error| Error::Unreachable(why(error)));
            }
        }
    }
}

/// What makes a shell run `script`. A shell reads ahead, so the script's input must come with it.
fn shell_input(script: &str, input: Option<&[u8]>) -> Vec<u8> {
    let run = format!("sh -c {}", quote(script));
    let Some(input) = input else { return format!("{run} </dev/null\n").into() };
    let prints = printf::formats(input).flat_map(|it| [b"printf '", &*it, b"'\n"].concat());
    b"{ :\n".iter().copied().chain(prints).chain(format!("}} | {run}\n").bytes()).collect()
}

/// Gives a child its input, and takes its output and status. `failed` is the status that means
/// that the script never ran.
fn exchange(
    port: &mut Port,
    mut input: &[u8],
    failed: Option<i32>,
    (answer_limit, end_limit): (Duration, Duration),
) -> Result<(i32, Vec<u8>), Error> {
    let (start, mut output, step) = (Instant::now(), Vec::new(), Duration::from_millis(50));
    let (status, complaints) = loop {
        let limit = if output.is_empty() { answer_limit } else { end_limit };
        if start.elapsed() > limit {
            return Err(Error::Timeout(limit));
        }
        input = port.write(input, step).map_or(&[], |taken| &input[taken..]);
        if input.is_empty() {
            port.close_output();
        }
        let wait = if input.is_empty() { step } else { Duration::ZERO };
        match port.read(&mut [0; 16 << 10], wait) {
            Ok(bytes) if output.len() < MAX_OUTPUT => output.extend(bytes),
            Ok(_) => {}
            Err(_) => match port.wait() {
                Some(ended) => break ended,
                None => continue,
            },
        }
    };
    match status.code() {
        Some(code) if Some(code) != failed => {
            if code != 0 {
                output.extend(complaints.join("\n").bytes());
            }
            Ok((code, output))
        }
        _ if complaints.is_empty() => Err(Error::Unreachable(format!("the login ended: {status}"))),
        _ => Err(Error::Unreachable(complaints.join("\n"))),
    }
}
