//! Where a session's frames go: into the capture and to the consumer. It outlasts connections.

use std::time::{Duration, Instant};

use dovetrace_shared::wire::{self, Ack, Class, Frame, Header, MAX_FRAME, facts};

use super::headway::{Headway, Reading, WATCH_STORES};
use super::log::LogTable;
use super::takeover::{Destination, Takeover};
use super::{Ending, Error, Progress, Source, Update, speed};
use crate::capture::{Counts, Note, Reader, Signal, Writer};
use crate::stream::{Catalog, Consumer, Event, Flow, Item};
use crate::text::instant;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// The longest text of a note, in bytes.
const MAX_NOTE: usize = 4096;
/// The most log messages that wait for the facts, which say how to decode them.
const MAX_WAITING_LOGS: usize = 256;

/// Takes a session's frames and notes.
pub struct Recorder<'a> {
    reader: Box<Reader>,
    writer: Option<Writer>,
    pub headway: Headway,
    is_frozen: bool,
    /// Whether a watch that is being saved has sent the windows that it held.
    is_drained: bool,
    /// Why there is no writer any more.
    failure: Option<Error>,
    to: Guarded<'a>,
    updates: &'a mut dyn FnMut(Update<'_>),
    table: Option<LogTable>,
    logs: Vec<Vec<u8>>,
    is_ready: bool,
    has_told_of_log: bool,
    has_told_of_speed: bool,
    progress: Progress,
    reported: Instant,
    /// When the first frame arrived, which the agent sends as it turns tracing on.
    pub first_heard: Option<Instant>,
    /// When the latest did.
    heard: Instant,
    /// When tracing was first on, once the facts have come.
    pub began: Option<Instant>,
    /// How the stream ended, once it has.
    pub ending: Option<Result<Ending, Error>>,
}

/// Spares a consumer that has seen enough, while the capture goes on to a clean end.
struct Guarded<'a> {
    consumer: &'a mut dyn Consumer,
    is_sated: bool,
    /// An earlier watch that is being saved is not for the consumer.
    takeover: &'a mut Takeover,
}

impl Consumer for Guarded<'_> {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        self.is_sated = self.is_sated
            || !self.takeover.is_foreign(catalog) && self.consumer.event(event, catalog).is_break();
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, catalog: &Catalog) -> Flow {
        self.is_sated = self.is_sated
            || !self.takeover.is_foreign(catalog) && self.consumer.item(item, catalog).is_break();
        Flow::Continue(())
    }
}

impl<'a> Recorder<'a> {
    pub fn new(
        Destination { writer, takeover }: &'a mut Destination,
        source: &Source,
        to: &'a mut dyn Consumer,
        updates: &'a mut dyn FnMut(Update<'_>),
    ) -> Self {
        Self {
            reader: Box::new(Reader::live()),
            writer: writer.take().or_else(|| takeover.is_undecided().then(Writer::unnamed)),
            headway: Headway::new(source.line_capacity(), Instant::now()),
            is_frozen: false,
            is_drained: false,
            failure: None,
            to: Guarded { consumer: to, is_sated: false, takeover },
            updates,
            table: None,
            logs: Vec::new(),
            is_ready: false,
            has_told_of_log: false,
            has_told_of_speed: false,
            progress: Progress { capacity: source.capacity(), ..Progress::default() },
            reported: Instant::now(),
            first_heard: None,
            heard: Instant::now(),
            began: None,
            ending: None,
        }
    }

    /// Takes a frame of the session's channel.
    pub fn frame(&mut self, frame: &Frame<'_>) {
        self.heard = Instant::now();
        self.first_heard.get_or_insert(self.heard);
        let before_ns = self.reader.now_ns();
        self.take(frame);
        let (reader, facts) = (&self.reader, &self.reader.catalog().facts);
        let reading = Reading {
            now_ns: reader.now_ns(),
            rounds: reader.rounds(),
            is_watch: facts.watch.is_some(),
            is_replay: facts.replay,
            has_content: frame.header.class == Class::Kept,
        };
        self.headway.note(reading, self.heard);
        let is_frozen = self.headway.is_frozen();
        match (std::mem::replace(&mut self.is_frozen, is_frozen), is_frozen) {
            (false, true) => self.warn(&format!(
                "the agent's progress has frozen at {}: it is heard, but tells of nothing since",
                instant(before_ns)
            )),
            (true, false) => self.warn("the agent makes progress again"),
            _ => {}
        }
    }

    /// The agent is waited for no longer, so there is no count of what it still held.
    pub fn leave_unfinished(&mut self) {
        self.warn("the recording ends without the agent's last word: its end may be missing");
        self.note(Note::Unfinished);
    }

    /// Whether the channel is one that saves an earlier watch.
    pub fn is_saving(&self) -> bool {
        matches!(self.to.takeover, Takeover::Saving { .. })
    }

    /// Whether the watch that is being saved can be asked to finish. The agent then sends for ten
    /// more seconds, in which a serial line carries only a part of its windows, so those are
    /// drained first.
    pub fn has_saved(&self) -> bool {
        let backlog = self.headway.on_the_line(WATCH_STORES);
        self.is_saving()
            && (self.is_drained || self.began.is_some_and(|at| at.elapsed() >= backlog))
    }

    /// Counts bytes that arrived, and whether any of them were a damaged frame.
    pub fn count(&mut self, bytes: usize, damaged_frames: u64) {
        self.progress.bytes += bytes as u64;
        self.progress.damaged_frames += damaged_frames;
    }

    /// Keeps a line from the board's console.
    pub fn console(&mut self, text: &str) {
        self.note(Note::Console { at_ns: self.now_ns(), text: clipped(text) });
        (self.updates)(Update::Console(text));
    }

    /// Tells the user something of passing interest.
    pub fn notice(&mut self, text: &str) {
        (self.updates)(Update::Notice(text.into()));
    }

    /// Tells the user, and whoever reads the capture.
    pub fn warn(&mut self, text: &str) {
        self.note(Note::Warning(clipped(text)));
        self.notice(text);
    }

    /// The stream's time at the latest frame.
    pub fn last_heard_ns(&self) -> u64 {
        self.reader.now_ns()
    }

    /// Whether the agent takes its pages from files, and so comes to an end by itself.
    pub fn is_replay(&self) -> bool {
        self.reader.catalog().facts.replay
    }

    /// Whether the consumer has seen enough.
    pub fn is_sated(&self) -> bool {
        self.to.is_sated
    }

    /// Whether the capture can no longer be written. [`finish`](Self::finish) says why.
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn ack(&self) -> Ack {
        self.reader.ack()
    }

    /// Writes out what has arrived, and reports progress when that is due.
    pub fn tick(&mut self, is_connected: bool) {
        self.write(Writer::flush);
        self.progress.is_connected = is_connected;
        self.is_drained |= self.to.takeover.is_drained(self.reader.counts().windows);
        if self.reported.elapsed() >= PROGRESS_INTERVAL {
            self.report();
        }
    }

    /// No more frames come: hands on all that was held back.
    pub fn drain(&mut self) {
        let _ = self.reader.flush(&mut self.to);
        self.follow_signals();
    }

    /// Closes the capture.
    pub fn finish(mut self) -> Result<(Catalog, Progress), Error> {
        self.drain();
        self.report();
        self.tell_of_speed();
        self.note(Note::Closed);
        self.write(Writer::close);
        self.failure.map_or(Ok((self.reader.into_catalog(), self.progress)), Err)
    }

    fn write(&mut self, action: fn(&mut Writer) -> std::io::Result<()>) {
        if let Some(writer) = &mut self.writer
            && let Err(reason) = action(writer)
        {
            self.failure = Some(Error::Capture { path: writer.path().into(), reason });
            self.writer = None;
        }
        let notices = self.writer.as_mut().map(Writer::take_notices);
        notices.iter().flatten().for_each(|notice| self.notice(notice));
    }

    fn now_ns(&self) -> u64 {
        self.reader.now_ns().saturating_add(self.heard.elapsed().as_nanos() as u64)
    }

    fn note(&mut self, note: Note<'_>) {
        let header = Header::plain(Class::Note, 0);
        let mut buffer = vec![0; 2 * MAX_FRAME];
        let (Ok(sealed), Ok(body)) =
            (wire::encode(header, &note, &mut buffer), postcard::to_stdvec(&note))
        else {
            return;
        };
        self.take(&Frame { header, body: &body, raw: &sealed[1..sealed.len() - 1] });
    }

    fn take(&mut self, frame: &Frame<'_>) {
        if let Some(writer) = &mut self.writer {
            writer.push(frame);
        }
        let _ = self.reader.frame(frame, &mut self.to);
        self.follow_signals();
    }

    fn follow_signals(&mut self) {
        for signal in self.reader.take_signals() {
            match signal {
                Signal::Ready => self.ready(),
                Signal::Rebooted => self.progress.reboots += 1,
                Signal::Log(entries) if self.logs.len() < MAX_WAITING_LOGS => {
                    self.logs.push(entries)
                }
                Signal::Log(_) => {}
                Signal::Warning(text) => self.notice(&text),
                Signal::Ended(error) => {
                    self.ending =
                        Some(error.map_or(Ok(Ending::Finished), |e| Err(Error::Refused(e))));
                }
            }
        }
        if self.is_ready {
            std::mem::take(&mut self.logs).iter().for_each(|entries| self.log(entries));
        }
    }

    fn ready(&mut self) {
        let catalog = self.reader.catalog();
        self.table = catalog.facts.other.get(facts::BUILD_ID).and_then(|id| LogTable::find(id));
        self.is_ready = true;
        self.began = self.first_heard;
        if !self.to.takeover.is_foreign(catalog) {
            *self.to.takeover = Takeover::None;
            self.writer.take_if(|writer| !writer.is_named());
            self.write(Writer::create);
            return (self.updates)(Update::Began(self.reader.catalog()));
        }
        if let Takeover::Undecided { path, .. } = self.to.takeover {
            let path = std::mem::take(path);
            self.writer.iter_mut().for_each(|writer| writer.divert(&path));
            *self.to.takeover = Takeover::Saving { path, windows: (0, Instant::now()) };
            self.notice("the agent is watching: saving what it holds first");
            self.write(Writer::create);
        }
    }

    fn log(&mut self, entries: &[u8]) {
        let Some(lines) = self.table.as_ref().and_then(|table| table.decode(entries)) else {
            if !std::mem::replace(&mut self.has_told_of_log, true) {
                self.notice(
                    "the agent's log cannot be decoded, as this install has no unstripped copy of \
                     that agent; the recording is not affected",
                );
            }
            return;
        };
        for line in lines {
            self.note(Note::Log { at_ns: self.now_ns(), text: clipped(&line) });
            (self.updates)(Update::Log(line));
        }
    }

    fn report(&mut self) {
        self.reported = Instant::now();
        let Counts { events, windows, dropped_windows } = self.reader.counts();
        self.progress = Progress { events, windows, dropped_windows, ..self.progress };
        self.progress.loss = self.reader.catalog().total_loss();
        self.progress.loss.uncounted |= self.is_frozen;
        self.progress.elapsed = self.began.map_or(Duration::ZERO, |began| began.elapsed());
        if !self.is_saving() {
            (self.updates)(Update::Progress(self.progress));
        }
        if self.progress.elapsed > speed::SETTLING {
            self.tell_of_speed();
        }
    }

    /// Says once that a stream outruns the link, and what would not.
    fn tell_of_speed(&mut self) {
        if !self.has_told_of_speed
            && let Some(advice) = speed::advice(&self.progress, self.reader.catalog())
        {
            self.has_told_of_speed = true;
            // A stream that has only fallen behind leaves a whole capture.
            if self.progress.loss.total() != Some(0) {
                self.warn(&advice)
            } else {
                self.notice(&advice)
            }
        }
    }
}

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NOTE)]
}
