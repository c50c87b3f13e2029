//! Stream mode: every event goes to the host.

use core::ops::ControlFlow;

use dovetrace_shared::codec::Encoder;
use dovetrace_shared::wire::{List, Message, Tally};

use crate::link::{Channel, Closed};
use crate::metadata::{Glossary, facts};
use crate::mode::Means;
use crate::recording::{Packed, Recording, Seen, TALLY_BYTES};
use crate::rings::{DRAIN_MS, Left, Loss, Sink, Stretch};
use crate::system::clock::{self, MILLISECOND};

/// How long events wait for their block to fill. A frame costs about 20 bytes.
const FLUSH_NS: u64 = 200 * MILLISECOND;
/// A stream into a bounded file ends when this many bytes are left for its symbols and its end.
const LAST_BYTES: u64 = 96 << 10;

/// Packs events until a block is full or there is a loss to tell.
struct Packer<'s, 'a> {
    encoder: &'s mut Encoder,
    seen: &'s mut Seen<'a>,
    block_size: usize,
    gap: Option<(Tally, u64)>,
}

impl Sink for Packer<'_, '_> {
    fn events(&mut self, cpu: u32, events: &mut Stretch<'_>) {
        let Packed { events, refused_ns } =
            self.seen.pack(cpu, events, self.encoder, self.block_size);
        self.seen.tallies[cpu as usize].sent += events;
        if let Some(at_ns) = refused_ns {
            let _ = self.gap(cpu, Loss { agent: 1, ..Loss::default() }, at_ns);
        }
    }

    fn gap(&mut self, cpu: u32, loss: Loss, to_ns: u64) -> ControlFlow<()> {
        self.gap = Some((self.seen.lose(cpu, loss), to_ns));
        ControlFlow::Break(())
    }
}

struct Stream<'s, 'a> {
    recording: &'s Recording<'a>,
    glossary: &'s mut Glossary<'a>,
    encoder: &'s mut Encoder,
    channel: Channel<'s>,
    flushed_ns: u64,
}

/// Sends the recording on the open channel, up to its end.
pub fn run<'a>(
    recording: &Recording<'a>,
    glossary: &mut Glossary<'a>,
    Means { link, encoder, memory, .. }: Means<'_>,
) -> Result<(), Closed> {
    let meanwhile = || {
        recording.rings().shed(recording.buffer_kb.unwrap_or(recording.setup.buffer_kb));
        DRAIN_MS
    };
    let mut channel = Channel { link, meanwhile: &meanwhile };
    facts::of_recording(&mut channel, recording, memory)?;
    let mut stream = Stream { recording, glossary, encoder, channel, flushed_ns: 0 };
    let mut buffer = [0; TALLY_BYTES];
    while stream.up_to_sync_point(recording.tallies(&mut buffer))?.is_continue() {}
    stream.glossary.complete(&mut stream.channel, recording)?;
    stream.channel.end(recording.tallies(&mut buffer))
}

impl Stream<'_, '_> {
    /// Starts at a sync point with these counts, and sends until the next is due or all is sent.
    fn up_to_sync_point(&mut self, counts: List<'_, Tally>) -> Result<ControlFlow<()>, Closed> {
        self.encoder.restart();
        let mut is_first = true;
        loop {
            if self.channel.link.wishes.finish {
                self.recording.stop();
            }
            let block_size = self.channel.pace().block_size();
            let (left, gap) = {
                let seen = &mut self.recording.seen();
                let mut packer = Packer { encoder: self.encoder, seen, block_size, gap: None };
                (self.recording.merge(&mut packer), packer.gap)
            };
            let is_due = gap.is_some()
                || left == Left::Nothing
                || self.encoder.is_full(block_size)
                || left == Left::NothingYet && clock::now_ns() - self.flushed_ns > FLUSH_NS;
            if is_due {
                is_first &= self.encoder.pending_events() == 0;
                self.flush(block_size, counts)?;
            }
            if let Some((tally, to_ns)) = gap {
                self.channel.send(&Message::Gap { tally, to_ns })?;
            }
            let is_full =
                self.channel.link.output.as_ref().is_some_and(|file| file.room() < LAST_BYTES);
            if is_due && is_full && left != Left::Nothing {
                self.channel.warn("the recording ends where the file reached --max-size-kb")?;
                return Ok(ControlFlow::Break(()));
            }
            if left == Left::Nothing {
                return Ok(ControlFlow::Break(()));
            }
            if is_due || left == Left::NothingYet {
                let is_busy = self.glossary.advance(&mut self.channel, self.recording)?;
                self.channel.pump(if is_busy || left == Left::More { 0 } else { DRAIN_MS })?;
            }
            if is_due && !is_first && self.channel.pace().sync_due() {
                return Ok(ControlFlow::Continue(()));
            }
        }
    }

    fn flush(&mut self, block_size: usize, counts: List<'_, Tally>) -> Result<(), Closed> {
        self.glossary.send_formats(&mut self.channel, self.recording)?;
        while let Some(block) = self.encoder.next_block(block_size) {
            self.channel.events(block.bytes, block.is_sync().then_some(counts))?;
        }
        self.channel.link.complete_ns = self.recording.rings().covered_ns();
        self.flushed_ns = clock::now_ns();
        self.channel.log()
    }
}
