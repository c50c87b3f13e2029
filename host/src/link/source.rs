//! SOURCE: how an agent is reached.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use dovetrace_shared::wire::Key;

use super::{Error, ServerPort, agent_command};
use crate::board::Profile;

pub(super) const DEFAULT_BAUD: u32 = 115_200;
const FORMS: &str = "serial:DEVICE[@BAUD], console:DEVICE[@BAUD], tcp:HOST:PORT, unix:PATH, \
    ssh:USER@HOST or exec:COMMAND";

/// A link.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A serial port on which an agent runs, and its baud rate.
    Serial(PathBuf, u32),
    /// A serial port with a login, and its baud rate.
    Console(PathBuf, u32),
    /// `HOST:PORT`.
    Tcp(String),
    /// A Unix socket.
    Unix(PathBuf),
    /// A destination for the system's ssh.
    Ssh(String),
    /// A shell command that speaks on its standard input and output.
    Exec(String),
    /// As `Serial`, on a console server.
    ServerSerial(ServerPort),
    /// As `Console`, on a console server.
    ServerConsole(ServerPort),
}

impl Source {
    /// Whether `text` starts as a link does, and so is neither a file's nor a board's name.
    pub fn is_link(text: &str) -> bool {
        let kind = text.split_once(':').map(|(kind, _)| kind);
        matches!(kind, Some("serial" | "console" | "tcp" | "unix" | "ssh" | "exec"))
    }

    /// The bytes that it carries in a second, if that is known. A byte takes ten bits on a UART.
    pub fn capacity(&self) -> Option<u64> {
        match self {
            Self::Serial(_, baud) | Self::Console(_, baud) => Some(u64::from(baud / 10)),
            _ => self.server()?.baud.map(|baud| u64::from(baud / 10)),
        }
    }

    /// The capacity to allow time for, if it is a serial line: the usual one where it is unknown.
    pub(super) fn line_capacity(&self) -> Option<u64> {
        self.capacity().or(self.server().map(|_| u64::from(DEFAULT_BAUD / 10)))
    }

    /// Whether it is `serial:`, wherever the port is.
    pub(crate) fn is_serial(&self) -> bool {
        matches!(self, Self::Serial(..) | Self::ServerSerial(_))
    }

    /// Whether it is `console:`, wherever the port is.
    pub(crate) fn is_console(&self) -> bool {
        matches!(self, Self::Console(..) | Self::ServerConsole(_))
    }

    /// Its port, if that is on a console server.
    pub(super) fn server(&self) -> Option<&ServerPort> {
        match self {
            Self::ServerSerial(port) | Self::ServerConsole(port) => Some(port),
            _ => None,
        }
    }
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (kind, rest) = text.split_once(':').unwrap_or_default();
        let has_port = rest.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let source = match kind {
            _ if rest.is_empty() => None,
            "serial" | "console" if rest.contains("://") => {
                let mistake = || Error::Usage(format!("`{rest}` is none of {}", ServerPort::FORMS));
                let on_server =
                    if kind == "serial" { Self::ServerSerial } else { Self::ServerConsole };
                Some(on_server(ServerPort::parse(rest).ok_or_else(mistake)?))
            }
            "serial" => serial_port(rest).map(|(device, baud)| Self::Serial(device, baud)),
            "console" => serial_port(rest).map(|(device, baud)| Self::Console(device, baud)),
            "tcp" if has_port => Some(Self::Tcp(rest.into())),
            "unix" => Some(Self::Unix(rest.into())),
            // ssh would take it for an option.
            "ssh" if !rest.starts_with('-') => Some(Self::Ssh(rest.into())),
            "exec" => Some(Self::Exec(rest.into())),
            _ => None,
        };
        source.ok_or_else(|| Error::Usage(format!("`{text}` is none of {FORMS}")))
    }
}

fn serial_port(text: &str) -> Option<(PathBuf, u32)> {
    split_baud(text).map(|(device, baud)| (device.into(), baud.unwrap_or(DEFAULT_BAUD)))
}

/// Reads `PORT[@BAUD]`.
pub(super) fn split_baud(text: &str) -> Option<(&str, Option<u32>)> {
    match text.rsplit_once('@').filter(|(_, baud)| !baud.contains('/')) {
        // A rate of 0 hangs the line up.
        Some((port, baud)) => Some((port, Some(baud.parse().ok().filter(|&baud| baud >= 50)?))),
        None => Some((text, None)),
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Serial(device, baud) => write!(f, "serial:{}@{baud}", device.display()),
            Self::Console(device, baud) => write!(f, "console:{}@{baud}", device.display()),
            Self::Tcp(address) => write!(f, "tcp:{address}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Ssh(destination) => write!(f, "ssh:{destination}"),
            Self::Exec(command) => write!(f, "exec:{command}"),
            Self::ServerSerial(port) => write!(f, "serial:{port}"),
            Self::ServerConsole(port) => write!(f, "console:{port}"),
        }
    }
}

/// An agent, and all that it takes to reach it.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its link.
    pub source: Source,
    /// Its key.
    pub key: Option<Key>,
    /// Its board's profile, which is empty where a link was named.
    pub profile: Profile,
}

impl Target {
    /// The agent at a SOURCE: a link, or a board's name.
    pub fn resolve(text: &str) -> Result<Self, Error> {
        if Source::is_link(text) {
            return Self::of(&Profile::of_source(text));
        }
        let profile = Profile::find(text).map_err(|error| {
            Error::Usage(format!("{error:#}\nA SOURCE that is no board is one of {FORMS}"))
        })?;
        Self::of(&profile)
    }

    /// The agent that a profile names.
    pub fn of(profile: &Profile) -> Result<Self, Error> {
        let missing = || Error::Usage(format!("the board {} has no link.source", profile.name));
        let source = profile.link.source.as_deref().ok_or_else(missing)?.parse()?;
        let target = Self { source, key: None, profile: profile.clone() };
        target.with_key_file(profile.link.key_file.as_deref())
    }

    /// The same with the key in this file, if one is given.
    pub fn with_key_file(self, path: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = path else { return Ok(self) };
        let unusable = |why: String| Error::Usage(format!("key file {}: {why}", path.display()));
        let mut bytes = Vec::new();
        let read =
            |file: std::fs::File| file.take(Key::MAX_FILE as u64 + 1).read_to_end(&mut bytes);
        let length =
            std::fs::File::open(path).and_then(read).map_err(|e| unusable(e.to_string()))?;
        if length > Key::MAX_FILE {
            return Err(unusable(format!("it has more than {} bytes", Key::MAX_FILE)));
        }
        let key = Key::from_file(&bytes).ok_or_else(|| unusable("it is empty".into()))?;
        Ok(Self { key: Some(key), ..self })
    }

    /// The profile's real-time CPUs, as in `1,3`.
    pub fn real_time_cpus(&self) -> String {
        self.profile.trace.rt_cpu_list()
    }

    /// Shell text that runs the agent on a login's standard input and output.
    pub(super) fn agent_script(&self) -> String {
        format!("exec {} --stdio", agent_command(self.profile.agent.path.as_deref()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_read_and_each_mistake_refused() {
        for (text, source) in [
            ("serial:/dev/ttyUSB0", Source::Serial("/dev/ttyUSB0".into(), 115_200)),
            ("console:/a@b/tty@9600", Source::Console("/a@b/tty".into(), 9600)),
            ("serial:/a@b/tty", Source::Serial("/a@b/tty".into(), 115_200)),
            ("tcp:[::1]:7420", Source::Tcp("[::1]:7420".into())),
            ("exec:a:b c", Source::Exec("a:b c".into())),
        ] {
            assert_eq!(text.parse::<Source>().unwrap(), source);
        }
        for text in ["serial:", "serial:/dev/x@fast", "serial:/dev/x@0", "tcp:rig", "ssh:-oX=y"] {
            assert!(text.parse::<Source>().unwrap_err().to_string().contains("is none of"));
        }
    }

    #[test]
    fn a_console_server_has_a_rate_only_where_it_is_set_or_told() {
        for (text, shown, capacity) in [
            ("console:rfc2217://lab:7001", "console:rfc2217://lab:7001@115200", Some(11_520)),
            ("serial:rfc2217://[::1]:7001@9600", "serial:rfc2217://[::1]:7001@9600", Some(960)),
            ("console:telnet://lab:7001/", "console:telnet://lab:7001", None),
            ("serial:raw://lab:7001@921600", "serial:raw://lab:7001@921600", Some(92_160)),
        ] {
            let source: Source = text.parse().unwrap();
            assert_eq!((&*source.to_string(), source.capacity()), (shown, capacity));
        }
        for port in ["socket://lab:1", "raw://lab", "raw://:1", "raw://lab:70000", "raw://a:1@x"] {
            let error = format!("serial:{port}").parse::<Source>().unwrap_err();
            assert!(error.to_string().contains("telnet://HOST:PORT"), "{port}");
        }
    }
}
