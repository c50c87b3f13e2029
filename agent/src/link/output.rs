//! A capture file on the board. A watch's never passes its bound: when it is full, a new one with
//! the sums and the worst so far takes its place in one step.

use core::fmt::Arguments;
use std::os::fd::OwnedFd;

use dovetrace_shared::wire::MAGIC;
use nix::fcntl::{AT_FDCWD, OFlag, renameat};
use nix::sys::stat::{SFlag, lstat};
use nix::unistd;

use crate::fault::{Context, Result};
use crate::system::file::{self, Folder, with_path};

/// The file.
pub struct Output {
    path: &'static str,
    file: OwnedFd,
    size: u64,
    /// Its bound in bytes. Only a plain file has one.
    bound: Option<u64>,
    /// Whether `file` is a replacement that has not taken the path yet.
    replacing: bool,
}

fn create(path: Arguments<'_>) -> Result<OwnedFd> {
    let file = Folder::CURRENT.open(path, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC);
    let file = file.and_then(|file| file::write_all(&file, MAGIC).map(|()| file));
    file.cannot(format_args!("write {path}"))
}

fn rename(from: Arguments<'_>, to: Arguments<'_>) -> Result<()> {
    with_path(from, |from| with_path(to, |to| renameat(AT_FDCWD, from, AT_FDCWD, to)))
        .cannot(format_args!("rename {from} to {to}"))
}

/// Has a file's name reach the disk, which syncing the file need not do.
fn sync_folder(path: &str) {
    let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let _ = Folder::CURRENT.folder(format_args!("{folder}/")).and_then(unistd::fsync);
}

impl Output {
    /// Creates the file. With `keep_previous`, one that is there becomes `PATH.old`: after a crash
    /// it holds what the user is looking for.
    pub fn create(path: &'static str, bound: Option<u64>, keep_previous: bool) -> Result<Self> {
        let kind = lstat(path).map(|status| status.st_mode & SFlag::S_IFMT.bits());
        let is_plain = kind == Ok(SFlag::S_IFREG.bits());
        if is_plain && keep_previous {
            rename(format_args!("{path}"), format_args!("{path}.old"))?;
        }
        let (file, size) = (create(format_args!("{path}"))?, MAGIC.len() as u64);
        let bound = bound.filter(|_| is_plain || kind.is_err());
        sync_folder(path);
        Ok(Self { path, file, size, bound, replacing: false })
    }

    /// How many more bytes it may take.
    pub fn room(&self) -> u64 {
        self.bound.map_or(u64::MAX, |bound| bound.saturating_sub(self.size))
    }

    /// Appends frames.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        file::write_all(&self.file, bytes).cannot(format_args!("write {}", self.path))
    }

    /// Has the data reach the disk.
    pub fn sync(&self) {
        // A pipe cannot be synced, and a failing disk shows at the next write.
        let _ = unistd::fdatasync(&self.file);
    }

    /// Whether a replacement is being written.
    pub fn is_replacing(&self) -> bool {
        self.replacing
    }

    /// Goes on in `PATH.new`.
    pub fn begin_replacement(&mut self) -> Result<()> {
        self.file = create(format_args!("{}.new", self.path))?;
        (self.size, self.replacing) = (MAGIC.len() as u64, true);
        Ok(())
    }

    /// Gives the replacement the path, if there is one.
    pub fn end_replacement(&mut self) -> Result<()> {
        if core::mem::take(&mut self.replacing) {
            self.sync();
            rename(format_args!("{}.new", self.path), format_args!("{}", self.path))?;
            sync_folder(self.path);
        }
        Ok(())
    }
}
