//! Copies a capture's frames, leaves some out, and renumbers the rest so that a reader sees no
//! loss.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use dovetrace_shared::wire::tagged::Verbatim;
use dovetrace_shared::wire::{self, Class, Frame, Header, Message, Piece, Splitter};

/// The windows that were left out of each recording.
#[derive(Default)]
pub struct Dropped {
    windows: BTreeMap<u64, u64>,
    /// The recording of the latest message.
    recording: u64,
}

impl Dropped {
    pub fn count(&mut self, recording: u64, windows: u64) {
        *self.windows.entry(recording).or_default() += windows;
    }

    pub fn add(&mut self, more: &Self) {
        more.windows.iter().for_each(|(&recording, &windows)| self.count(recording, windows));
    }

    pub fn total(&self) -> u64 {
        self.windows.values().sum()
    }

    /// Must see every message in order. Returns its body; in a summary, with the windows left out
    /// here added to `dropped_windows`.
    pub fn counted_in<'a>(&mut self, body: &'a [u8]) -> Cow<'a, [u8]> {
        match postcard::take_from_bytes(body) {
            Ok((Message::Begin(begin), _)) => self.recording = begin.recording,
            Ok((Message::Summary { from_ns, to_ns, dropped_windows, untracked }, rest)) => {
                let more = self.windows.get(&self.recording).copied().unwrap_or(0);
                let dropped_windows = dropped_windows.saturating_add(more);
                let summary = Message::Summary { from_ns, to_ns, dropped_windows, untracked };
                if let Ok(summary) = postcard::to_stdvec(&summary) {
                    return [&summary, rest].concat().into();
                }
            }
            _ => {}
        }
        body.into()
    }
}

/// A copy under way.
pub struct Copier {
    /// The windows that it leaves out.
    pub dropped: Dropped,
    /// The latest channel, and how many of its messages were left out.
    channel: u16,
    removed: u64,
}

impl Copier {
    pub fn new(dropped: Dropped) -> Self {
        Self { dropped, channel: 0, removed: 0 }
    }

    /// By how much the numbers of a channel's further messages must be lowered.
    pub fn removed_from(&self, channel: u16) -> u64 {
        if channel == self.channel { self.removed } else { 0 }
    }

    /// Copies the frames in `bytes`. `is_left_out` has a flag for each frame, and frames past its
    /// end are kept.
    pub fn copy(
        &mut self,
        from: &File,
        bytes: Range<u64>,
        is_left_out: &[bool],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (mut is_left_out, mut sealed) = (is_left_out.iter().copied(), Vec::new());
        each_frame(from, bytes, |Frame { mut header, body, .. }| {
            let mut body = Cow::from(body);
            let is_left_out = is_left_out.next().unwrap_or(false);
            if header.class != Class::Note {
                (self.removed, self.channel) = (self.removed_from(header.channel), header.channel);
                self.removed += u64::from(is_left_out);
                header.number = header.number.saturating_sub(self.removed);
                header.sequence = header.number;
                body = self.dropped.counted_in(&body).into_owned().into();
            }
            sealed.clear();
            if !is_left_out {
                seal(header, &body, &mut sealed);
            }
            out.write_all(&sealed)
        })
    }
}

/// Calls `each` with the frames in these bytes of a file, whose own position stays as it is.
pub fn each_frame(
    file: &File,
    mut bytes: Range<u64>,
    mut each: impl FnMut(Frame<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let (mut splitter, mut buffer) = (Box::<Splitter>::default(), vec![0; 64 << 10]);
    while !bytes.is_empty() {
        let length = (bytes.end - bytes.start).min(buffer.len() as u64) as usize;
        file.read_exact_at(&mut buffer[..length], bytes.start)?;
        bytes.start += length as u64;
        let mut rest = &buffer[..length];
        while let Some(piece) = splitter.next(&mut rest) {
            if let Piece::Frame(frame) = piece {
                each(frame)?;
            }
        }
    }
    Ok(())
}

/// Adds a frame to `out`, which ends in a zero.
pub fn seal(header: Header, body: &[u8], out: &mut Vec<u8>) {
    let mut buffer = vec![0; 4 * body.len() + 128];
    // One that is too long leaves a gap in the numbers, of which a reader tells.
    if let Ok(frame) = wire::encode(header, &Verbatim(body), &mut buffer) {
        out.extend(&frame[1..]);
    }
}
