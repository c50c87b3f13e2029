//! What a host needs beside the events: the board's facts at the start, and the formats, symbols
//! and names that the events refer to, each on its first use.

pub mod examine;
pub mod facts;
mod symbols;
mod tasks;
mod wanted;

use dovetrace_shared::wire::Message;
use nix::fcntl::OFlag;

use symbols::Search;
pub use wanted::Wanted;

use crate::link::{Channel, Closed};
use crate::memory::Arena;
use crate::recording::Recording;
use crate::system::clock::{self, MILLISECOND, SECOND};
use crate::system::file::{Folder, Lines, read_up_to};
use crate::system::text::leading_number;
use crate::tracefs::Tracefs;

/// The most keys that are looked up in one pass over a file.
const BATCH: usize = 256;
/// Reading `kallsyms` takes the kernel long: after each pass it rests this many times as long.
const REST: u64 = 10;
/// The longest that it reads on before the events get a turn.
const MAX_TURN_NS: u64 = 50 * MILLISECOND;
/// While stacks are sampled it rests this long, so that a profile is not one of the agent.
const SAMPLING_REST_NS: u64 = 60 * SECOND;

type Batch = heapless::Vec<u64, BATCH>;
/// Sends something of a part of a file, which may be its last.
type SendPart<'a> = &'a mut dyn FnMut(&[u8], bool) -> Result<(), Closed>;
/// Sends something of a line of a file.
type SendLine<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Closed>;

/// Calls `send` with each part of a file, if there is such a file.
fn send_file(
    folder: &Folder,
    path: core::fmt::Arguments<'_>,
    send: SendPart<'_>,
) -> Result<(), Closed> {
    let Ok(file) = folder.open(path, OFlag::O_RDONLY) else { return Ok(()) };
    let mut part = [0; Channel::PART];
    loop {
        let length = read_up_to(&file, &mut part).unwrap_or(0);
        send(&part[..length], length < part.len())?;
        if length < part.len() {
            return Ok(());
        }
    }
}

/// Calls `send` with each line of a file, if there is such a file.
fn send_lines(
    folder: &Folder,
    path: core::fmt::Arguments<'_>,
    send: SendLine<'_>,
) -> Result<(), Closed> {
    let Ok(lines) = Lines::open(folder, path) else { return Ok(()) };
    let mut outcome = Ok(());
    lines.for_each(&mut [0; 12 << 10], &mut |line| {
        if outcome.is_ok() {
            outcome = send(line);
        }
    });
    outcome
}

/// Looks up what is [`Wanted`], and sends it on one channel after another.
pub struct Glossary<'a> {
    formats_sent: usize,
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
            formats_sent: 0,
            search: Search::new(arena)?,
            search_ns,
            least_rest_ns,
            turn_ns: 0,
        })
    }

    /// Everything is to be sent again, on a new channel.
    pub fn forget(&mut self, recording: &Recording<'_>) {
        (self.formats_sent, self.search_ns) = (0, 0);
        self.search.abandon();
        recording.seen().wanted.want_again();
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
            send_file(&recording.setup.tracefs.root, path, &mut |text, last| {
                channel.send(&Message::Format { system, text, last })
            })?;
            self.formats_sent += 1;
        }
    }

    /// Does a little of the looking up, and says whether there is more to do at once.
    pub fn advance(
        &mut self,
        channel: &mut Channel<'_>,
        recording: &Recording<'_>,
    ) -> Result<bool, Closed> {
        let tracefs = recording.setup.tracefs;
        let batch = &mut Batch::new();
        recording.seen().wanted.tasks.take(batch);
        tasks::send_tasks(channel, tracefs, batch)?;
        recording.seen().wanted.user_code.take(batch);
        tasks::send_mappings(channel, tracefs, batch)?;
        recording.seen().wanted.strings.take(batch);
        send_strings(channel, tracefs, batch)?;
        let is_crowded = || recording.seen().wanted.symbols.is_crowded();
        // Behind a slow link the turns are far apart, and each must get further.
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

    /// Sends all that is still wanted.
    pub fn complete(
        &mut self,
        channel: &mut Channel<'_>,
        recording: &Recording<'_>,
    ) -> Result<(), Closed> {
        self.send_formats(channel, recording)?;
        while self.search.is_running() || !recording.seen().wanted.is_met() {
            if !self.search.is_running() {
                self.search_ns = 0;
            }
            self.advance(channel, recording)?;
            (channel.meanwhile)();
            channel.pump(0)?;
        }
        Ok(())
    }
}

/// Sends the lines of `printk_formats` that have these addresses.
fn send_strings(
    channel: &mut Channel<'_>,
    tracefs: &Tracefs<'_>,
    addresses: &Batch,
) -> Result<(), Closed> {
    if addresses.is_empty() {
        return Ok(());
    }
    send_lines(&tracefs.root, format_args!("printk_formats"), &mut |line| {
        let (address, _) = leading_number(line.strip_prefix(b"0x").unwrap_or(line), 16);
        if addresses.contains(&address) { channel.send(&Message::Strings(line)) } else { Ok(()) }
    })
}
