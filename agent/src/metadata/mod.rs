//! What a host needs beside the events: the board's facts at the start, and the formats, symbols
//! and names that the events refer to, each on its first use.

mod build_id;
pub mod examine;
pub mod facts;
mod files;
mod irqs;
mod symbols;
mod tasks;

use dovetrace_shared::wire::{Message, facts::WALL_CLOCK_OFFSET_NS};

use files::{send_file, send_lines};
use symbols::Search;

use crate::link::{Channel, Closed};
use crate::memory::Arena;
use crate::recording::{Keys, Recording};
use crate::sources::{COPY_BYTES, SLOTS};
use crate::system::clock::{self, MILLISECOND, SECOND};
use crate::system::text::leading_number;
use crate::tracefs::Tracefs;

/// Reading `kallsyms` is slow, so each pass is followed by a pause of this many times its length.
const REST: u64 = 10;
/// The longest that `kallsyms` is read before events are drained again.
const MAX_TURN_NS: u64 = 50 * MILLISECOND;
/// The least pause while stacks are sampled, so that the agent does not dominate the profile.
const SAMPLING_REST_NS: u64 = 60 * SECOND;

/// Sends the host the formats, symbols and names that a recording's events refer to, and sends them
/// again on each new channel.
pub struct Glossary<'a> {
    /// Whether the host has asked for no user stacks, though the watch that it joins takes them.
    pub withholds_stacks: bool,
    formats_sent: usize,
    warnings_sent: usize,
    /// The wall clock's offset, as the host has it.
    wall_clock_ns: i64,
    search: Search<'a>,
    /// While a search runs, when it began; else when the next may.
    search_ns: u64,
    least_rest_ns: u64,
    /// When its last turn ended.
    turn_ns: u64,
}

impl<'a> Glossary<'a> {
    /// The most that it takes of an arena.
    pub const BYTES: usize = Search::BYTES;

    /// A glossary that has sent nothing.
    pub fn new(arena: &mut Arena<'a>, is_sampling: bool) -> crate::fault::Result<Self> {
        let least_rest_ns = if is_sampling { SAMPLING_REST_NS } else { SECOND };
        let search_ns = if is_sampling { clock::now_ns() + least_rest_ns } else { 0 };
        Ok(Self {
            withholds_stacks: false,
            formats_sent: 0,
            warnings_sent: 0,
            wall_clock_ns: clock::wall_clock_offset_ns(),
            search: Search::new(arena)?,
            search_ns,
            least_rest_ns,
            turn_ns: 0,
        })
    }

    /// Everything is to be sent again, on a new channel.
    pub fn forget(&mut self, recording: &Recording<'_>) {
        (self.formats_sent, self.warnings_sent, self.search_ns) = (0, 0, 0);
        self.search.abandon();
        recording.seen().wanted.want_again();
        recording.stack_copies.send_again();
    }

    /// Sends the formats that have come into use.
    pub fn send_formats(
        &mut self,
        channel: &mut Channel<'_>,
        recording: &Recording<'_>,
    ) -> Result<(), Closed> {
        loop {
            let Some(place) = recording.seen().formats.used(self.formats_sent) else {
                return Ok(());
            };
            let (system, event) = recording.setup.selection.name(place);
            let path = format_args!("events/{system}/{event}/format");
            let send =
                &mut |text: &[u8], last| channel.send(&Message::Format { system, text, last });
            match recording.setup.selection.probed_format(place) {
                Some(text) => {
                    let mut parts = text.as_bytes().chunks(Channel::PART);
                    while let Some(part) = parts.next() {
                        send(part, parts.len() == 0)?;
                    }
                }
                None => send_file(&recording.setup.tracefs.root, path, send)?,
            }
            self.formats_sent += 1;
        }
    }

    fn send_warnings(
        &mut self,
        channel: &mut Channel<'_>,
        recording: &Recording<'_>,
    ) -> Result<(), Closed> {
        while let Some(words) = recording.warning(self.warnings_sent) {
            channel.warn(&words)?;
            self.warnings_sent += 1;
        }
        Ok(())
    }

    /// Sends one stack, as events may be waiting.
    fn send_stack_copy(
        &self,
        channel: &mut Channel<'_>,
        recording: &Recording<'_>,
    ) -> Result<(), Closed> {
        if !recording.stack_copies.has_unsent() {
            return Ok(());
        }
        let body = &mut [0; COPY_BYTES];
        let Some(copy) = recording.stack_copies.take(body).filter(|_| !self.withholds_stacks)
        else {
            return Ok(());
        };
        // The host gets the thread's mappings again whenever they have changed.
        recording
            .seen()
            .wanted
            .user_code
            .note(u64::from(copy.mappings) << 32 | u64::from(copy.thread));
        channel.make_room()?;
        channel.put_encoded(&body[..copy.length.into()]);
        Ok(())
    }

    /// Does a little of the looking up, and says whether there is more to do at once.
    pub fn advance(
        &mut self,
        channel: &mut Channel<'_>,
        recording: &Recording<'_>,
    ) -> Result<bool, Closed> {
        let tracefs = recording.setup.tracefs;
        self.send_warnings(channel, recording)?;
        let offset_ns = clock::wall_clock_offset_ns();
        if tracefs.live && offset_ns.abs_diff(self.wall_clock_ns) > SECOND {
            self.wall_clock_ns = offset_ns;
            channel.fact(WALL_CLOCK_OFFSET_NS, format_args!("{offset_ns}"))?;
        }
        self.send_stack_copy(channel, recording)?;
        let batch = &mut Keys::new();
        recording.seen().wanted.tasks.take(batch);
        tasks::send_tasks(channel, tracefs, batch)?;
        recording.seen().wanted.user_code.take(batch);
        tasks::send_mappings(channel, tracefs, batch)?;
        recording.seen().wanted.strings.take(batch);
        send_strings(channel, tracefs, batch)?;
        recording.seen().wanted.irqs.take(batch);
        if tracefs.live {
            irqs::send_irqs(channel, batch)?;
        }
        let is_crowded = || recording.seen().wanted.symbols.is_crowded();
        // Behind a slow link this is called less often, so each call reads for longer.
        let began_ns = clock::now_ns();
        let until_ns = began_ns + ((began_ns - self.turn_ns) / 4).min(MAX_TURN_NS);
        loop {
            if !self.search.is_running() && (is_crowded() || clock::now_ns() >= self.search_ns) {
                self.search.begin(tracefs, &mut recording.seen().wanted.symbols);
                self.search_ns = clock::now_ns();
            }
            if self.search.is_running() && self.search.advance().is_break() {
                let now_ns = clock::now_ns();
                let rest_ns = (REST * (now_ns - self.search_ns)).min(10 * SECOND);
                self.search_ns = now_ns + rest_ns.max(self.least_rest_ns);
                self.search.found().try_for_each(|symbol| channel.send(&symbol))?;
            }
            // A replay that waits for the link waits for its symbols too.
            let must_go_on = recording.rings().can_wait() && is_crowded();
            self.turn_ns = clock::now_ns();
            if !(must_go_on || self.search.is_running() && self.turn_ns < until_ns) {
                return Ok(self.search.is_running());
            }
        }
    }

    /// Sends all that has been referred to so far. The passes are counted, as a watch that goes on
    /// keeps adding more.
    pub fn complete(
        &mut self,
        channel: &mut Channel<'_>,
        recording: &Recording<'_>,
    ) -> Result<(), Closed> {
        self.send_formats(channel, recording)?;
        self.send_warnings(channel, recording)?;
        (0..SLOTS).try_for_each(|_| self.send_stack_copy(channel, recording))?;
        // A search that is running takes none of the keys that wait.
        let passes = recording.seen().wanted.batches() + usize::from(self.search.is_running());
        for _ in 0..passes {
            if !self.search.is_running() {
                self.search_ns = 0;
            }
            while self.advance(channel, recording)? {
                (channel.meanwhile)();
                channel.pump(0)?;
            }
        }
        Ok(())
    }
}

/// Sends the lines of `printk_formats` that have these addresses.
fn send_strings(
    channel: &mut Channel<'_>,
    tracefs: &Tracefs<'_>,
    addresses: &Keys,
) -> Result<(), Closed> {
    if addresses.is_empty() {
        return Ok(());
    }
    send_lines(&tracefs.root, format_args!("printk_formats"), &mut |line| {
        let (address, _) = leading_number(line.strip_prefix(b"0x").unwrap_or(line), 16);
        if addresses.contains(&address) { channel.send(&Message::Strings(line)) } else { Ok(()) }
    })
}
