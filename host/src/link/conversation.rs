//! The host's side of the protocol on one connection. Bytes go in and come out: it does no I/O.
//!
//! The host speaks only in answer to a frame. Once the agent is gone, a boot loader or a root shell
//! may be what listens.

use std::time::{Duration, Instant};

use dovetrace_shared::wire::tagged::{self, Body, Capabilities, Verbatim};
use dovetrace_shared::wire::{
    self, Challenge, Class, Frame, Header, Job, Key, MAX_REQUEST_FRAME, Message, Piece, Request,
    Splitter, Start,
};

use super::noise::{self, Tail};
use super::recorder::Recorder;
use super::{Error, Source, Target};

/// How soon a request that showed no effect is repeated.
const REPEAT: Duration = Duration::from_millis(400);
/// How often a host with nothing new to say shows that it is there.
const KEEP_ALIVE: Duration = Duration::from_millis(250);
/// A request is due only while the frame that it answers is this fresh.
const ANSWER_LIMIT: Duration = Duration::from_millis(300);
/// A `Hello` after this long a silence can be from an agent that took our `Start` and gave up on us.
const STALE_START: Duration = Duration::from_secs(2);

/// How many lines of console text are remembered.
const MAX_LINES: usize = 16;

/// What a channel is opened for.
pub struct Order<'a> {
    pub job: Job<'a>,
    /// The settings added since version 1 of the wire, whose `Job` is frozen.
    pub extras: tagged::Settings,
}

impl<'a> From<Job<'a>> for Order<'a> {
    fn from(job: Job<'a>) -> Self {
        Self { job, extras: tagged::Settings::default() }
    }
}

/// What the session wants of the agent now.
#[derive(Clone, Copy)]
pub struct Wishes {
    /// `Some` to finish, with whether a watch goes on.
    pub finish: Option<bool>,
    /// How many windows the user has asked for.
    pub windows: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// No `Hello` has come.
    Searching,
    /// A `Start` is due, or on its way.
    Starting(Option<Challenge>),
    /// The channel's frames are arriving.
    Attached,
}

/// One connection's state.
pub struct Conversation<'a> {
    order: Order<'a>,
    key: Option<&'a Key>,
    /// The least time between two acknowledgements.
    ack_interval: Duration,
    /// Whether the frames can be saved ones, of a channel that another host opened.
    takes_any_channel: bool,
    /// Absent only while its pieces are being read.
    splitter: Option<Box<Splitter>>,
    state: State,
    channel: u16,
    has_news: bool,
    /// Whether a frame has come since the last request.
    may_answer: bool,
    asked: Option<Instant>,
    acked: Option<Instant>,
    /// The window last asked for, and how many more times to ask.
    window: (u32, u8),
    /// The bytes since the last frame.
    pub tail: Tail,
    /// When the latest frame came.
    pub heard: Option<Instant>,
    /// Bytes to write to the link.
    pub outgoing: Vec<u8>,
    /// The latest lines of console text.
    pub lines: Vec<String>,
}

impl<'a> Conversation<'a> {
    pub fn new(order: Order<'a>, target: &'a Target) -> Self {
        let is_thin = target.source.line_capacity().is_some();
        Self {
            order,
            key: target.key.as_ref(),
            takes_any_channel: matches!(target.source, Source::Exec(_)),
            ack_interval: Duration::from_millis(if is_thin { 20 } else { 2 }),
            splitter: None,
            state: State::Searching,
            channel: fastrand::u16(1..),
            has_news: false,
            may_answer: false,
            asked: None,
            acked: None,
            window: (0, 0),
            tail: Tail::default(),
            heard: None,
            outgoing: Vec::new(),
            lines: Vec::new(),
        }
    }

    /// The link was opened anew. An agent that has not noticed goes on in the same channel.
    pub fn reconnected(&mut self) {
        self.splitter = None;
        self.outgoing.clear();
        self.tail.clear();
        (self.heard, self.may_answer) = (None, false);
        if self.state != State::Attached {
            self.state = State::Searching;
        }
    }

    /// The channel has ended: looks for the next agent.
    pub fn detach(&mut self) {
        self.state = State::Searching;
    }

    /// Whether the session's channel has been heard on this connection.
    pub fn is_attached(&self) -> bool {
        self.state == State::Attached && self.heard.is_some()
    }

    /// Whether the agent has been asked to start, and has not done so yet.
    pub fn is_starting(&self) -> bool {
        matches!(self.state, State::Starting(_))
    }

    /// How long the caller can wait for bytes before [`speak`](Self::speak) is due.
    pub fn wait(&self) -> Duration {
        let is_pressing = self.has_news && self.may_answer || !self.outgoing.is_empty();
        if is_pressing { self.ack_interval } else { Duration::from_millis(100) }
    }

    /// Takes bytes from the link.
    pub fn hear(&mut self, mut bytes: &[u8], recorder: &mut Recorder<'_>) -> Result<(), Error> {
        recorder.count(bytes.len(), 0);
        self.tail.push(bytes);
        let mut splitter = self.splitter.take().unwrap_or_default();
        let mut result = Ok(());
        while result.is_ok()
            && let Some(piece) = splitter.next(&mut bytes)
        {
            match piece {
                Piece::Frame(frame) => {
                    result = self.frame(&frame, recorder);
                    self.tail.clear();
                    self.tail.push(bytes);
                }
                Piece::OtherVersion(version) => {
                    result = Err(Error::Usage(format!(
                        "the agent speaks version {version} of the protocol, and needs a newer dovetrace"
                    )));
                }
                Piece::Other(bytes) if bytes == &wire::MAGIC[..wire::MAGIC.len() - 1] => {}
                Piece::Other(bytes) => {
                    recorder.count(0, u64::from(self.is_attached() && !noise::is_text(bytes)));
                    self.text(bytes, recorder);
                }
            }
        }
        self.splitter = Some(splitter);
        result
    }

    /// The link is quiet: takes text that no frame has followed, such as a board's last words.
    pub fn pause(&mut self, recorder: &mut Recorder<'_>) {
        let Some(splitter) = &mut self.splitter else { return };
        if !noise::console_lines(splitter.unfinished()).is_empty() {
            let bytes = splitter.unfinished().to_owned();
            splitter.clear();
            self.text(&bytes, recorder);
        }
    }

    /// Queues the requests that are due.
    pub fn speak(&mut self, wishes: Wishes, recorder: &Recorder<'_>) -> Result<(), Error> {
        self.may_answer &= self.heard.is_some_and(|heard| heard.elapsed() < ANSWER_LIMIT);
        if !self.may_answer || !self.outgoing.is_empty() {
            return Ok(());
        }
        if wishes.windows != self.window.0 {
            self.window = (wishes.windows, 3);
        }
        let is_due =
            |last: Option<Instant>, interval| last.is_none_or(|at| at.elapsed() >= interval);
        if is_due(self.asked, REPEAT)
            && let Some(request) = self.request(wishes)?
        {
            self.asked = Some(Instant::now());
            self.send(&request)?;
        }
        let interval = if self.has_news { self.ack_interval } else { KEEP_ALIVE };
        if self.is_attached() && is_due(self.acked, interval) {
            self.acknowledge(recorder)?;
        }
        Ok(())
    }

    /// Queues word of all that has arrived.
    pub fn acknowledge(&mut self, recorder: &Recorder<'_>) -> Result<(), Error> {
        (self.acked, self.has_news, self.may_answer) = (Some(Instant::now()), false, false);
        self.send(&Request::Ack(recorder.ack()))
    }

    fn request(&mut self, wishes: Wishes) -> Result<Option<Request<'a>>, Error> {
        Ok(match (self.state, wishes.finish) {
            (State::Searching, _) => Some(Request::Hail),
            (State::Starting(challenge), _) => {
                let keyless = || Error::Usage("the agent wants a key: give --key-file".into());
                let proof =
                    challenge.map(|c| self.key.map(|key| key.prove(&c)).ok_or_else(keyless));
                Some(Request::Start(Start {
                    proof: proof.transpose()?,
                    job: self.order.job.clone(),
                }))
            }
            (State::Attached, _) if self.window.1 > 0 => {
                self.window.1 -= 1;
                Some(Request::Window(self.window.0))
            }
            (State::Attached, Some(keep_watching)) => Some(Request::Finish { keep_watching }),
            (State::Attached, None) => None,
        })
    }

    fn send(&mut self, request: &Request<'_>) -> Result<(), Error> {
        let too_long = |_| Error::Usage("the list of events is too long: use globs".into());
        let (mut buffer, mut more) = ([0; 2 * MAX_REQUEST_FRAME], [0; MAX_REQUEST_FRAME]);
        let mut length = 0;
        if let Request::Start(_) = request {
            let settings = self.order.extras.clone();
            let start = tagged::Start { capabilities: Capabilities::ours(), settings };
            length = tagged::Request::Start(start).write(&mut more).map_err(too_long)?;
        }
        let header = Header::plain(Class::Request, self.channel);
        let frame = wire::encode(header, &(request, Verbatim(&more[..length])), &mut buffer);
        self.outgoing.extend(frame.map_err(too_long)?);
        Ok(())
    }

    fn frame(&mut self, frame: &Frame<'_>, recorder: &mut Recorder<'_>) -> Result<(), Error> {
        let Header { class, channel, number, .. } = frame.header;
        // A terminal with echo on returns our own requests.
        if !matches!(class, Class::Loose | Class::Kept) {
            return Ok(());
        }
        let was_silent = self.heard.is_some_and(|heard| heard.elapsed() > STALE_START);
        (self.heard, self.may_answer) = (Some(Instant::now()), true);
        if channel == 0 {
            return self.greeting(frame, was_silent);
        }
        if self.takes_any_channel && class == Class::Kept && number == 0 {
            (self.channel, self.state) = (channel, State::Attached);
        }
        if channel != self.channel && self.is_attached() {
            self.state = State::Searching;
        }
        if channel != self.channel || self.state == State::Searching {
            return Ok(());
        }
        if !self.is_attached() {
            (self.state, self.asked) = (State::Attached, None);
        }
        // What was asked for is running now, and must not be reset by a reconnection.
        if let Job::Record(_, if_watching) = &mut self.order.job {
            *if_watching = wire::IfWatching::Join;
        }
        let lost = recorder.ack().lost;
        recorder.frame(frame);
        self.has_news |= class == Class::Kept || recorder.ack().lost > lost;
        Ok(())
    }

    fn greeting(&mut self, frame: &Frame<'_>, was_silent: bool) -> Result<(), Error> {
        let Body { v1, tagged, .. } = tagged::Message::read(frame.body);
        match v1 {
            Some(Message::Hello { challenge }) => {
                let agent = match tagged {
                    Some(tagged::Message::Hello(hello)) => hello.capabilities,
                    _ => Capabilities::default(),
                };
                if let Some(lack) = agent.lacks(self.order.extras.needs()).next() {
                    let remedy = "`dovetrace deploy` replaces it";
                    return Err(Error::Usage(format!("the agent is too old to {lack}: {remedy}")));
                }
                if !self.is_starting() || was_silent {
                    (self.channel, self.asked) = (self.channel % u16::MAX + 1, None);
                }
                self.state = State::Starting(challenge);
            }
            Some(Message::Refused(why)) if self.state != State::Searching => {
                return Err(Error::Refused(why.into()));
            }
            _ => {}
        }
        Ok(())
    }

    fn text(&mut self, bytes: &[u8], recorder: &mut Recorder<'_>) {
        for line in noise::console_lines(bytes) {
            recorder.console(&line);
            self.lines.push(line);
            self.lines.drain(..self.lines.len().saturating_sub(MAX_LINES));
        }
    }
}
