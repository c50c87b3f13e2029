//! Says in words why there is no agent on a link.

use std::io::{self, ErrorKind};

use crate::link::noise::{Prompt, Tail};
use crate::link::{ServerPort, Source};

/// What to add where a login found no agent to run.
pub const DEPLOY: &str = "If the board has no agent, `dovetrace deploy` installs one";

/// Why a link cannot be opened.
pub fn of_error(source: &Source, error: &io::Error) -> String {
    let remedy = match source {
        Source::Serial(..) | Source::Console(..) if error.kind() == ErrorKind::PermissionDenied => {
            ": join the group that owns the device, often dialout"
        }
        Source::Tcp(_) | Source::Unix(_) if may_pass(error) => ": no agent is listening there",
        _ if source.server().is_some() && error.kind() == ErrorKind::ConnectionRefused => {
            ": no console server is listening there"
        }
        _ => "",
    };
    format!("{error}{remedy}")
}

/// Whether an error is that of an agent, an adapter or a server that is not there yet.
pub fn may_pass(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionRefused, NotFound};
    matches!(error.kind(), ConnectionRefused | ConnectionAborted | NotFound)
}

/// What is on a link on which no frame has come.
pub fn of_noise(source: &Source, tail: &Tail) -> String {
    let is_serial = source.line_capacity().is_some();
    let sets_baud = is_serial && source.server().is_none_or(ServerPort::sets_baud);
    let use_console =
        "and no agent: use console: in place of serial:, which logs in and starts one";
    let words = match tail.prompt() {
        Some(Prompt::BootLoader) => "a boot loader's prompt is on the link: boot the board",
        Some(Prompt::Shell) => return format!("a shell prompt is on the link, {use_console}"),
        Some(_) => return format!("a login prompt is on the link, {use_console}"),
        None if tail.is_garbage() && sets_baud => {
            "only garbage arrives, so the baud rate is probably wrong: give the agent's --baud \
             after the device, as in serial:DEVICE@921600"
        }
        None if tail.is_garbage() => {
            "what arrives is not an agent's frames: a serial line on the way may have a wrong \
             baud rate"
        }
        None if !tail.is_empty() => {
            return format!("text arrives, but no agent: `{}`", tail.last_line());
        }
        None if is_serial => {
            "nothing arrives: check the cable and the baud rate, and that `dovetrace-agent \
             --serial` runs on the board"
        }
        None => "no agent answers",
    };
    words.into()
}
