//! Keeps a watch's capture under a size. From time to time it is rewritten without its least severe
//! windows and findings, and without the sums that later ones replace.
//!
//! The result is an ordinary capture. Kept messages must be numbered without a gap, so they are put
//! in order here and get numbers of the file's own.

mod copy;
mod survey;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::thread::JoinHandle;

use dovetrace_shared::wire::{Class, Frame, Header, MAGIC};
use indicatif::HumanBytes;
use tempfile::NamedTempFile;

use super::order::{Entry, Order};
use crate::disk;
use crate::text::counted;
use copy::{Copier, Dropped, seal};

/// The least bound, in bytes.
pub const MIN_SIZE: u64 = 64 << 10;

/// The shorter copy of a file's start.
struct Thinned {
    file: NamedTempFile,
    copier: Copier,
    /// How many bytes of the original it stands for.
    length: u64,
}

/// The bound on one capture.
pub struct Bound {
    max_size: u64,
    /// The size at which the next copy is begun.
    due_size: u64,
    channel: u16,
    order: Order,
    /// The next message's number in the file.
    next: u64,
    dropped: Dropped,
    /// The copy is made beside the session, which must go on answering the agent.
    job: Option<JoinHandle<io::Result<Thinned>>>,
    has_overflowed: bool,
}

impl Bound {
    pub fn new(max_size: u64) -> Self {
        Self {
            max_size,
            due_size: max_size / 4 * 3,
            channel: 0,
            order: Order::default(),
            next: 0,
            dropped: Dropped::default(),
            job: None,
            has_overflowed: false,
        }
    }

    /// Takes a frame, and adds to `out` the frames that are now in order.
    pub fn push(&mut self, frame: &Frame<'_>, out: &mut Vec<u8>) {
        if frame.header.class != Class::Note && frame.header.channel != self.channel {
            self.drain(true, out);
            (self.channel, self.order, self.next) = (frame.header.channel, Order::default(), 0);
        }
        self.order.push(frame);
        self.drain(false, out);
    }

    /// Adds what is in order to `out`. When `is_over`, nothing is waited for.
    pub fn drain(&mut self, is_over: bool, out: &mut Vec<u8>) {
        while let Some(entry) = self.order.pop(is_over) {
            let (channel, number) = (self.channel, self.next);
            self.next += u64::from(!matches!(entry, Entry::Note(_)));
            match entry {
                Entry::Message(body) => {
                    let header = Header { class: Class::Kept, channel, sequence: number, number };
                    seal(header, &self.dropped.counted_in(&body), out);
                }
                Entry::Note(body) => seal(Header::plain(Class::Note, 0), &body, out),
                Entry::Hole => {}
            }
        }
    }

    /// Puts a shorter file in the place of `file` at `path` when that is due. All that was given
    /// out must have been written to it.
    pub fn enforce(
        &mut self,
        file: &mut File,
        path: &Path,
        is_last: bool,
        notices: &mut Vec<String>,
    ) -> io::Result<()> {
        let size = file.metadata()?.len();
        if self.job.is_none() && size > if is_last { self.max_size } else { self.due_size } {
            let (old, path, room) = (file.try_clone()?, path.to_owned(), self.max_size / 2);
            self.job = Some(std::thread::spawn(move || thin(&old, size, &path, room)));
        }
        let is_pressing = is_last || size > self.due_size + self.max_size / 8;
        if let Some(job) = self.job.take_if(|job| is_pressing || job.is_finished()) {
            let thinned = job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            let kept_size = self.replace(file, size, path, thinned)?;
            self.due_size = (self.max_size / 4 * 3).max(kept_size + kept_size / 4);
            if is_last && file.metadata()?.len() > self.max_size && kept_size <= self.max_size / 2 {
                return self.enforce(file, path, is_last, notices);
            }
        }
        let bound = HumanBytes(self.max_size);
        if self.due_size > self.max_size && !std::mem::replace(&mut self.has_overflowed, true) {
            notices.push(format!(
                "the sums and the worst windows alone fill {bound}: the capture may grow past that"
            ));
        }
        if is_last && self.dropped.total() > 0 {
            let windows = counted(self.dropped.total(), "lesser window");
            notices.push(format!("to stay within {bound}, the capture leaves out {windows}"));
        }
        Ok(())
    }

    /// Adds what has come meanwhile to the copy, which then becomes the capture. Gives the size
    /// that it had before.
    fn replace(&mut self, old: &mut File, size: u64, path: &Path, new: Thinned) -> io::Result<u64> {
        let Thinned { file, mut copier, length } = new;
        let kept_size = file.as_file().metadata()?.len();
        let mut out = BufWriter::new(file.as_file());
        copier.copy(old, length..size, &[], &mut out)?;
        out.into_inner()?.sync_all()?;
        *old = file.persist(path)?;
        self.next -= copier.removed_from(self.channel);
        self.dropped.add(&copier.dropped);
        Ok(kept_size)
    }
}

/// Copies what matters most of the first `length` bytes into about `room` bytes beside `path`.
fn thin(old: &File, length: u64, path: &Path, room: u64) -> io::Result<Thinned> {
    let (is_left_out, dropped) = survey::choose(old, length, room)?;
    let file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    disk::lock(file.as_file())?;
    let (mut copier, mut out) = (Copier::new(dropped), BufWriter::new(file.as_file()));
    out.write_all(MAGIC)?;
    copier.copy(old, 0..length, &is_left_out, &mut out)?;
    out.into_inner()?.sync_all()?;
    Ok(Thinned { file, copier, length })
}
