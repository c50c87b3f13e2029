//! A serial port on a console server: its address, and how it is opened.

use std::fmt;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use super::noise::{Tail, is_text};
use super::port::{Port, check_baud};
use super::source::{DEFAULT_BAUD, split_baud};
use super::telnet::{self, Answer, Telnet};

/// How long a telnet server gets to settle its options.
const ANSWER_LIMIT: Duration = Duration::from_secs(5);
/// A server turns a client down by accepting it, saying why and closing. That is awaited this long.
const REFUSAL_TIME: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Protocol {
    Rfc2217,
    Telnet,
    Raw,
}

impl Protocol {
    fn scheme(self) -> &'static str {
        match self {
            Self::Rfc2217 => "rfc2217",
            Self::Telnet => "telnet",
            Self::Raw => "raw",
        }
    }
}

/// A serial port on a console server, as in `rfc2217://HOST:PORT@BAUD`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerPort {
    protocol: Protocol,
    /// `HOST:PORT`.
    address: String,
    /// The rate that RFC 2217 sets, or that the user says the server is set to.
    pub(super) baud: Option<u32>,
}

impl ServerPort {
    /// The forms that [`parse`](Self::parse) takes.
    pub(super) const FORMS: &str =
        "rfc2217://HOST:PORT[@BAUD], telnet://HOST:PORT or raw://HOST:PORT";

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let all = [Protocol::Rfc2217, Protocol::Telnet, Protocol::Raw];
        let protocol = all.into_iter().find(|it| it.scheme().eq_ignore_ascii_case(scheme))?;
        let (address, baud) = split_baud(rest)?;
        let address = address.trim_end_matches('/');
        let (host, port) = address.rsplit_once(':')?;
        let baud = baud.or((protocol == Protocol::Rfc2217).then_some(DEFAULT_BAUD));
        let is_whole = !host.is_empty() && port.parse::<u16>().is_ok();
        is_whole.then(|| Self { protocol, address: address.into(), baud })
    }

    /// Whether the rate is ours to set.
    pub(super) fn sets_baud(&self) -> bool {
        self.protocol == Protocol::Rfc2217
    }

    /// Connects, and returns once the server has given us the port.
    pub(super) fn open(&self) -> io::Result<Port> {
        let mut port = Port::tcp(&self.address)?;
        let wanted_baud = self.baud.filter(|_| self.sets_baud());
        if self.protocol != Protocol::Raw {
            port.speak(Telnet::new(wanted_baud));
        }
        let (start, mut said) = (Instant::now(), Tail::default());
        loop {
            let mut buffer = [0; 4096];
            let bytes = port.read(&mut buffer, REFUSAL_TIME / 5).map_err(|_| refusal(&said))?;
            let answer = port.telnet().map(Telnet::answer);
            if answer.is_none() && said.is_empty() && telnet::is_greeting(bytes) {
                return Err(mismatch("it speaks telnet: use telnet:// or rfc2217://"));
            }
            said.push(bytes);
            match answer {
                Some(Answer::NoPortControl) => {
                    return Err(mismatch("it speaks telnet without RFC 2217: use telnet://"));
                }
                Some(Answer::Awaited) if start.elapsed() > ANSWER_LIMIT => {
                    let scheme = self.protocol.scheme();
                    let why =
                        format!("it does not answer {scheme}: if its port is raw, use raw://");
                    return Err(mismatch(&why));
                }
                Some(Answer::Awaited) => {}
                Some(Answer::Given(Some(given))) => {
                    return check_baud(wanted_baud.unwrap_or(given), given).map(|()| port);
                }
                _ if start.elapsed() > REFUSAL_TIME => return Ok(port),
                _ => {}
            }
        }
    }
}

/// The server closed the connection at once, as it does while another client has the port or is
/// still being disconnected.
fn refusal(said: &Tail) -> io::Error {
    let words = said.last_line();
    let why = match is_text(words.as_bytes()) {
        true => format!("the console server turns this host down: `{words}`"),
        false => "the console server closes the connection: its port may be in use".into(),
    };
    io::Error::new(ErrorKind::ConnectionAborted, why)
}

fn mismatch(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("a server is there, but {why}"))
}

impl fmt::Display for ServerPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.protocol.scheme(), self.address)?;
        self.baud.map_or(Ok(()), |baud| write!(f, "@{baud}"))
    }
}
