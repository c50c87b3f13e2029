//! Shell commands on a board, for deployment and for workloads.

use std::time::{Duration, Instant};

use super::console::{Console, Found, MAX_OUTPUT};
use super::noise::Tail;
use super::port::{Port, quote};
use super::{Error, Source};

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
    Console(Port, Console),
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
            Source::Console(device, baud) => {
                let unreachable = |error| Error::Unreachable(format!("{source}: {error}"));
                let mut port = Port::serial(&device, baud).map_err(unreachable)?;
                let console = enter(&mut port, answer_limit.min(PROMPT_LIMIT))?;
                Way::Console(port, console)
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
            Way::Console(port, console) => console.run(port, script, input, limit)?,
            Way::Ssh(destination) => {
                // dropbear drops a connection whose command has over 9000 bytes.
                let fed = shell_input(&merged, None);
                let (command, input) = input.map_or(("sh", fed.as_bytes()), |it| (&merged, it));
                let mut port = Port::ssh(destination, command).map_err(cannot_start)?;
                exchange(&mut port, input, Some(SSH_FAILED), limits)?
            }
            Way::Exec(command) => {
                let mut port = Port::exec(command).map_err(cannot_start)?;
                exchange(&mut port, shell_input(&merged, input).as_bytes(), None, limits)?
            }
        };
        Ok(Output { status, text: String::from_utf8_lossy(&bytes).into() })
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        if let Way::Console(port, console) = &mut self.way {
            console.leave(port);
        }
    }
}

fn enter(port: &mut Port, limit: Duration) -> Result<Console, Error> {
    let (mut console, start) = (Console::new(), Instant::now());
    let mut is_late = || start.elapsed() > limit;
    while console.enter(port, Tail::default(), &mut is_late)? == Found::Agent {
        if start.elapsed() > limit.min(PROMPT_LIMIT / 3) {
            return Err(Error::Unreachable("an agent is running on the console".into()));
        }
    }
    Ok(console)
}

/// What makes a shell run `script`. A shell reads ahead, so the script's input must come with it.
fn shell_input(script: &str, input: Option<&[u8]>) -> String {
    use base64::Engine;
    match input.map(|bytes| base64::engine::general_purpose::STANDARD.encode(bytes)) {
        Some(text) => format!("base64 -d <<'-' | sh -c {}\n{text}\n-\n", quote(script)),
        None => format!("sh -c {} </dev/null\n", quote(script)),
    }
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
