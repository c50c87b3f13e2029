//! Appends frames to a capture file. The file is locked, and an existing one is kept as `.old`
//! unless the user forces its replacement.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use dovetrace_shared::wire::{Class, Frame, MAGIC};

use super::bound::Bound;
use crate::disk;

/// The most bytes of notes, and of all frames, that wait for the file to be made.
const MAX_WAITING_NOTES: usize = 1 << 20;
const MAX_WAITING: usize = 64 << 20;
/// A capture has kernel addresses, and the name of every task.
const MODE: u32 = 0o600;

/// How a capture is kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keeping {
    /// Whether a file of its name is replaced, and not kept as [`old_path`].
    pub force: bool,
    /// The most bytes that a watch's capture may have.
    pub max_size: Option<u64>,
}

/// Where the file at `path` is kept when a capture takes its place. A symbolic link is followed
/// first.
pub fn old_path(path: &Path) -> PathBuf {
    followed(path).with_added_extension("old")
}

fn followed(path: &Path) -> PathBuf {
    path.is_symlink().then(|| path.canonicalize().ok()).flatten().unwrap_or_else(|| path.into())
}

/// A capture that is being written. The file is made only once an agent answers, so that a failed
/// attempt leaves an older capture of that name alone.
pub struct Writer {
    path: PathBuf,
    force: bool,
    bound: Option<Bound>,
    file: Option<File>,
    unwritten: Vec<u8>,
    notices: Vec<String>,
}

impl Writer {
    /// Fails if another process is writing the file, before that one's agent is taken from it.
    pub fn new(path: &Path, Keeping { force, max_size }: Keeping) -> io::Result<Self> {
        disk::ensure_unlocked(path)?;
        if max_size.is_some() && path.metadata().is_ok_and(|old| !old.is_file()) {
            return Err(io::Error::new(
                ErrorKind::InvalidInput,
                "only a plain file can be bounded",
            ));
        }
        Ok(Self { path: path.into(), force, bound: max_size.map(Bound::new), ..Self::unnamed() })
    }

    /// Holds a channel's first frames, in case it is [diverted](Self::divert) to a file.
    pub fn unnamed() -> Self {
        let (path, force, bound, file, notices) = Default::default();
        Self { path, force, bound, file, unwritten: MAGIC.into(), notices }
    }

    pub fn is_named(&self) -> bool {
        !self.path.as_os_str().is_empty()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives another name to a capture whose file has yet to be made.
    pub fn divert(&mut self, path: &Path) {
        (self.path, self.force) = (path.into(), false);
    }

    /// Makes the file, unless that is done.
    pub fn create(&mut self) -> io::Result<()> {
        if self.file.is_some() {
            return Ok(());
        }
        if self.path.metadata().is_ok_and(|old| !old.is_file()) {
            self.file = Some(File::create(&self.path)?);
            return Ok(());
        }
        let path = followed(&self.path);
        let mut file = open_locked(&path)?;
        if !self.force && file.metadata()?.len() > 0 {
            let old = old_path(&self.path);
            let kept = disk::ensure_unlocked(&old).and_then(|()| std::fs::rename(&path, &old));
            kept.map_err(|why| {
                let old = old.display();
                io::Error::new(why.kind(), format!("the old file cannot be kept as {old}: {why}"))
            })?;
            self.notices.push(format!("the old {} is kept as {}", path.display(), old.display()));
            file = open_locked(&path)?;
        }
        // A memory stick's file system has no modes.
        let _ = file.set_permissions(Permissions::from_mode(MODE));
        file.set_len(0)?;
        self.file = Some(file);
        Ok(())
    }

    /// Adds a frame.
    pub fn push(&mut self, frame: &Frame<'_>) {
        let is_note = frame.header.class == Class::Note;
        let room = if is_note { MAX_WAITING_NOTES } else { MAX_WAITING };
        if self.file.is_none() && self.unwritten.len() >= room {
            return;
        }
        match &mut self.bound {
            Some(bound) => bound.push(frame, &mut self.unwritten),
            None => self.unwritten.extend(frame.raw.iter().chain(&[0])),
        }
    }

    /// Hands all frames to the system, where they outlive this process.
    pub fn flush(&mut self) -> io::Result<()> {
        self.write(false)
    }

    /// The same when no more frames come.
    pub fn close(&mut self) -> io::Result<()> {
        self.bound.iter_mut().for_each(|bound| bound.drain(true, &mut self.unwritten));
        self.write(true)
    }

    /// What the user should know, since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    fn write(&mut self, is_last: bool) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let written = file.write_all(&self.unwritten);
        self.unwritten.clear();
        written?;
        let Some(bound) = &mut self.bound else { return Ok(()) };
        bound.enforce(file, &followed(&self.path), is_last, &mut self.notices)
    }
}

fn open_locked(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    let file = options.read(true).write(true).create(true).truncate(false).mode(MODE).open(path)?;
    disk::lock(&file)?;
    Ok(file)
}
