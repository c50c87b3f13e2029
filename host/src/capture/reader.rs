//! Frames in, a stream out. It does no I/O, and serves a live link and a file alike.

use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Continue};

use dovetrace_shared::codec::Block;
use dovetrace_shared::wire::tagged::{self, Body};
use dovetrace_shared::wire::{Ack, Begin, Class, Frame, Message};

use super::Note;
use super::events::Events;
use super::metadata::Metadata;
use super::order::{Entry, Order};
use super::undecoded::{Missing, Undecoded};
use super::wall_clock::WallClock;
use super::watch::Watch;
use crate::stream::{Catalog, Consumer, Facts, Feed, Flow, Item, MAX_CPUS};

/// How far a file's metadata can trail the events that need it, in bytes.
const LOOKAHEAD: usize = 8 << 20;
/// How many bytes of a file's windows are held back, to be handed on in the order of their times.
const WINDOWS_SORTED: usize = 16 << 20;
/// The most warnings that a catalog takes from a capture.
const MAX_WARNINGS: usize = 100;
const CLOCK_SET: &str =
    "the board's clock was set during the recording: dates follow its latest setting";

/// What a live link must know of the stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    /// A channel has begun, and its facts are in the catalog.
    Ready,
    /// The board has rebooted since the channel before.
    Rebooted,
    /// Entries of the agent's log.
    Log(Vec<u8>),
    /// A warning that is not from the host's own notes.
    Warning(String),
    /// The agent ended the channel, with an error or not.
    Ended(Option<String>),
}

/// How much has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Events that were streamed or watched.
    pub events: u64,
    /// Windows that arrived.
    pub windows: u64,
    /// Windows that the agent counted in their place.
    pub dropped_windows: u64,
}

/// How far a channel has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Unknown,
    Begun,
    Ready,
    Ended,
}

/// Reads the frames of one channel after another.
pub struct Reader {
    feed: Feed,
    channel: u16,
    stage: Stage,
    order: Order,
    metadata: Metadata,
    /// Entries in order that are held back, so that metadata which trails them gets ahead.
    held: VecDeque<Entry>,
    held_size: usize,
    is_live: bool,
    /// The latest `Begin`.
    begin: Option<Begin>,
    is_closed: bool,
    has_messages: bool,
    rounds: u64,
    undecoded: Undecoded,
    /// Whether a watch lacks kept messages that no later channel has brought again.
    lacks_sums: bool,
    wall_clock: WallClock,
    events: Events,
    watch: Watch,
    /// Of earlier recordings.
    earlier: Counts,
    signals: Vec<Signal>,
}

impl Reader {
    /// A reader that hands everything on as soon as it can.
    pub fn live() -> Self {
        Self::new(true)
    }

    /// A reader that holds some back, to put metadata first and windows in order.
    pub fn of_file() -> Self {
        Self::new(false)
    }

    fn new(is_live: bool) -> Self {
        Self {
            feed: Feed::default(),
            channel: 0,
            stage: Stage::Unknown,
            order: Order::default(),
            metadata: Metadata::default(),
            held: VecDeque::new(),
            held_size: 0,
            is_live,
            begin: None,
            is_closed: false,
            has_messages: false,
            rounds: 0,
            undecoded: Undecoded::default(),
            lacks_sums: false,
            wall_clock: WallClock::default(),
            events: Events::new(),
            watch: Watch::new(if is_live { 0 } else { WINDOWS_SORTED }),
            earlier: Counts::default(),
            signals: Vec::new(),
        }
    }

    /// Takes a frame. One of another channel closes the channel before.
    pub fn frame(&mut self, frame: &Frame<'_>, to: &mut dyn Consumer) -> Flow {
        match (frame.header.class, frame.header.channel) {
            (Class::Note, _) => {}
            (Class::Request, _) | (_, 0) => return Continue(()),
            (_, channel) if channel != self.channel => {
                self.drain(true, to)?;
                (self.channel, self.stage) = (channel, Stage::Unknown);
                self.order = Order::default();
                self.metadata.rejoin();
            }
            _ => {}
        }
        self.order.push(frame);
        self.drain(false, to)
    }

    /// No more frames come: hands on all that is held.
    pub fn flush(&mut self, to: &mut dyn Consumer) -> Flow {
        self.drain(true, to)?;
        self.watch.flush(&mut self.feed, to)?;
        if let Some(warning) = self.undecoded.take_warning() {
            self.warn(warning);
        }
        self.events.cut(std::mem::take(&mut self.lacks_sums), &mut self.feed, to)
    }

    /// What to tell the agent about the latest channel.
    pub fn ack(&self) -> Ack {
        self.order.ack()
    }

    /// What has happened since the last call.
    pub fn take_signals(&mut self) -> Vec<Signal> {
        std::mem::take(&mut self.signals)
    }

    /// What is known so far.
    pub fn catalog(&self) -> &Catalog {
        &self.feed.catalog
    }

    /// What is known in the end.
    pub fn into_catalog(self) -> Catalog {
        self.feed.finish()
    }

    /// Up to when the stream is complete.
    pub fn now_ns(&self) -> u64 {
        self.events.now_ns
    }

    /// How many rounds of sums have closed.
    pub fn rounds(&self) -> u64 {
        self.rounds
    }

    /// How much has come, in all recordings.
    pub fn counts(&self) -> Counts {
        let (earlier, Watch { sums, windows, .. }) = (self.earlier, &self.watch);
        let events = self.events.count.saturating_add(sums.event_count());
        Counts {
            events: earlier.events.saturating_add(events),
            windows: earlier.windows + windows.count,
            dropped_windows: earlier.dropped_windows.saturating_add(sums.dropped_windows()),
        }
    }

    /// Whether there were messages, but no `Begin`.
    pub fn is_headless(&self) -> bool {
        self.has_messages && self.begin.is_none()
    }

    /// Whether the agent or the host has said that nothing more follows.
    pub fn is_closed(&self) -> bool {
        self.is_closed || self.stage == Stage::Ended
    }

    /// Signals a warning, and adds it to the catalog.
    pub fn warn(&mut self, warning: String) {
        self.keep_warning(&warning);
        self.signals.push(Signal::Warning(warning));
    }

    fn keep_warning(&mut self, warning: &str) {
        let warnings = &mut self.feed.catalog.warnings;
        let is_full = warnings.len() >= MAX_WARNINGS;
        let warning = if is_full { "the capture has further warnings" } else { warning };
        if !warnings.iter().any(|known| known == warning) {
            warnings.push(warning.into());
        }
    }

    fn drain(&mut self, is_over: bool, to: &mut dyn Consumer) -> Flow {
        let lookahead = if self.is_live { 0 } else { LOOKAHEAD };
        while let Some(entry) = self.order.pop(is_over) {
            if !self.take_early(&entry, to)? {
                self.held_size += entry.size();
                self.held.push_back(entry);
                self.release(lookahead, to)?;
            }
        }
        self.release(if is_over { 0 } else { lookahead }, to)
    }

    /// Takes what need not wait for its turn, and tells whether `entry` is such.
    fn take_early(&mut self, entry: &Entry, to: &mut dyn Consumer) -> ControlFlow<(), bool> {
        let body = match entry {
            Entry::Message(body) => body,
            Entry::Note(_) => return Continue(false),
            Entry::Hole => {
                self.metadata.hole();
                self.events.lacks_metadata = true;
                return Continue(false);
            }
        };
        self.has_messages = true;
        let Body { v1, is_lacking, .. } = tagged::Message::read(body);
        match v1 {
            Some(Message::Begin(begin)) if self.stage == Stage::Unknown => {
                self.release(0, to)?;
                self.begin(begin, to)?;
                if is_lacking {
                    self.miss(Missing::Figures, to)?;
                }
                Continue(true)
            }
            Some(message) if self.stage != Stage::Unknown => {
                let is_metadata = !WallClock::is_fact(&message)
                    && self.metadata.take(&message, &mut self.feed.catalog);
                self.feed.catalog.symbols.user.take(&message, body);
                if let Some(warning) = self.metadata.take_warning() {
                    self.warn(warning);
                }
                if is_metadata && is_lacking {
                    self.miss(Missing::Metadata, to)?;
                }
                Continue(is_metadata)
            }
            // Without its channel's `Begin` there is no telling whose it is.
            _ if self.stage == Stage::Unknown => {
                if Missing::of(body) != Missing::Aside {
                    self.release(0, to)?;
                    self.miss(Missing::Figures, to)?;
                }
                Continue(true)
            }
            _ => {
                if Missing::of(body) == Missing::Metadata {
                    self.metadata.hole();
                    self.events.lacks_metadata = true;
                }
                Continue(false)
            }
        }
    }

    /// Counts a message that cannot be decoded, and does without it.
    fn miss(&mut self, missing: Missing, to: &mut dyn Consumer) -> Flow {
        self.undecoded.count(missing);
        self.feed.catalog.facts.set_undecoded_messages(self.undecoded.weighty);
        match missing {
            Missing::Events => self.events.is_broken = true,
            Missing::Window => self.watch.windows.close(false, &mut self.feed, to)?,
            Missing::Figures if self.undecoded.weighty == 1 => {
                if self.is_live {
                    let warning = "the agent sends messages that this dovetrace cannot decode";
                    self.signals.push(Signal::Warning(warning.into()));
                }
                self.events.lose_uncounted(&mut self.feed, to)?;
            }
            Missing::Figures | Missing::Metadata | Missing::Aside => {}
        }
        Continue(())
    }

    fn release(&mut self, keep: usize, to: &mut dyn Consumer) -> Flow {
        while self.held_size > keep
            && let Some(entry) = self.held.pop_front()
        {
            self.held_size -= entry.size();
            match &entry {
                Entry::Message(body) => self.body(body, to)?,
                Entry::Note(body) => match postcard::from_bytes(body) {
                    Ok(note) => self.note(note, to)?,
                    Err(_) => self.miss(Missing::Aside, to)?,
                },
                Entry::Hole => {
                    self.lacks_sums |= self.feed.catalog.facts.watch.is_some();
                    self.warn("some names, formats, sums or windows never arrived".into());
                    self.watch.windows.close(false, &mut self.feed, to)?;
                }
            }
        }
        Continue(())
    }

    fn begin(&mut self, begin: Begin, to: &mut dyn Consumer) -> Flow {
        self.events.rejoin();
        self.watch.windows.rejoin();
        self.lacks_sums = false;
        match self.begin.as_ref().map(|old| (old.boot, old.recording)) {
            Some(ids) if ids != (begin.boot, begin.recording) => {
                self.restart(ids.0 != begin.boot, to)?;
            }
            _ => {}
        }
        let facts = &mut self.feed.catalog.facts;
        // Lists are sent whole in each channel.
        (facts.events, facts.missing_events, facts.files) = Default::default();
        facts.pages = begin.pages.filter(|pages| matches!(pages.abi.long_size, 4 | 8));
        facts.cpus = facts.cpus.max(begin.cpus.min(MAX_CPUS));
        facts.replay = begin.replay;
        facts.watch = begin.watch.as_ref().map(|watch| watch.rules.clone());
        (self.stage, self.is_closed) = (Stage::Begun, false);
        self.begin = Some(begin);
        Continue(())
    }

    /// Closes the books of one recording, as another begins.
    fn restart(&mut self, has_rebooted: bool, to: &mut dyn Consumer) -> Flow {
        self.watch.flush(&mut self.feed, to)?;
        self.events.cut(true, &mut self.feed, to)?;
        self.feed.item(Item::Restart, to)?;
        self.earlier = self.counts();
        (self.events, self.watch) = (Events::new(), Watch::new(self.watch.windows.room));
        if has_rebooted {
            self.metadata = Metadata::default();
            let old = std::mem::take(&mut self.feed.catalog);
            let Catalog { facts, loss, extent_ns, warnings, .. } = old;
            let mut facts = Facts { cpus: facts.cpus, ..Facts::default() };
            facts.set_undecoded_messages(self.undecoded.weighty);
            self.feed.catalog = Catalog { facts, loss, extent_ns, warnings, ..Catalog::default() };
            self.signals.push(Signal::Rebooted);
            self.warn("the board rebooted during the recording".into());
        } else {
            self.warn("tracing stopped and started anew during the recording".into());
        }
        Continue(())
    }

    /// Takes all that is known of a frame's body, and counts it if that is not all that matters.
    fn body(&mut self, body: &[u8], to: &mut dyn Consumer) -> Flow {
        let Body { v1, tagged, is_tagged, is_lacking } = tagged::Message::read(body);
        let missing = if v1.is_some() { Missing::Figures } else { Missing::of(body) };
        if let Some(message) = tagged {
            self.ready();
            self.watch.take_tagged(message, &mut self.feed, to)?;
            self.signals.extend(self.watch.notice.take().map(Signal::Warning));
        }
        if let Some(message) = v1.filter(|_| !is_tagged) {
            self.message(message, to)?;
        }
        if is_lacking { self.miss(missing, to) } else { Continue(()) }
    }

    /// The channel's facts are over.
    fn ready(&mut self) {
        if self.stage == Stage::Begun {
            self.stage = Stage::Ready;
            self.signals.push(Signal::Ready);
        }
    }

    fn message(&mut self, message: Message<'_>, to: &mut dyn Consumer) -> Flow {
        // On a slow link, heartbeats fall among the facts.
        let is_aside = matches!(
            message,
            Message::Fact { .. }
                | Message::Warning(_)
                | Message::Log(_)
                | Message::Mark { complete_ns: 0 }
        );
        if self.wall_clock.take(&message, &mut self.feed.catalog.facts.wall_clock_offset_ns) {
            self.warn(CLOCK_SET.into());
        }
        if !is_aside {
            self.ready();
        }
        if let Message::Summary { to_ns, .. } = message {
            (self.rounds, self.events.now_ns) = (self.rounds + 1, self.events.now_ns.max(to_ns));
        }
        let feed = &mut self.feed;
        match message {
            Message::Events { index, sync, block } => {
                self.events.block(index, sync, Block { bytes: block }, feed, to)?;
            }
            Message::Gap { tally, to_ns } => self.events.gap(tally, to_ns, feed, to)?,
            Message::Mark { complete_ns } => {
                self.events.now_ns = self.events.now_ns.max(complete_ns)
            }
            Message::Log(entries) => self.signals.push(Signal::Log(entries.into())),
            Message::Warning(text) => self.warn(text.into()),
            Message::End { tallies, error } => {
                self.stage = Stage::Ended;
                self.events.end(tallies, feed, to)?;
                if let Some(error) = error {
                    self.keep_warning(&format!("the agent stopped early: {error}"));
                }
                self.signals.push(Signal::Ended(error.map(Into::into)));
            }
            message => self.watch.take(message, feed, to)?,
        }
        Continue(())
    }

    fn note(&mut self, note: Note<'_>, to: &mut dyn Consumer) -> Flow {
        match note {
            Note::Console { at_ns, text } => self.feed.item(Item::Console(at_ns, text), to)?,
            Note::Log { at_ns, text } => self.feed.item(Item::Log(at_ns, text), to)?,
            Note::Warning(text) => self.keep_warning(text),
            Note::Closed => self.is_closed = true,
            Note::Unfinished => self.events.lose_uncounted(&mut self.feed, to)?,
        }
        Continue(())
    }
}
