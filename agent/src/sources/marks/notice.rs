//! The empty files by which threads say that they have a ring of marks.

use core::fmt::{Arguments, Write};
use std::os::fd::{AsRawFd, OwnedFd};

use nix::fcntl::OFlag;
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::system::file::{Folder, with_path};
use crate::system::text::number;

const FOLDER: &str = "/dev/shm";
const PREFIX: &str = "dovetrace-marks.";

/// What a file's name says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Notice {
    /// The thread.
    pub tid: u64,
    /// Its descriptor of the ring.
    fd: u64,
    /// Tells the ring from the thread's earlier ones.
    stamp: u64,
}

impl Notice {
    /// Calls `visit` with each, and removes the file of one for which that gives `false`.
    pub fn each(visit: &mut dyn FnMut(Self) -> bool) {
        let _ = Folder::CURRENT.list(format_args!("{FOLDER}"), &mut |name| {
            if Self::parse(name).is_some_and(|notice| !visit(notice)) {
                let remove = |path: &_| unlinkat(Folder::CURRENT, path, UnlinkatFlags::NoRemoveDir);
                let _ = with_path(format_args!("{FOLDER}/{name}"), remove);
            }
        });
    }

    fn parse(name: &str) -> Option<Self> {
        let mut numbers = name.strip_prefix(PREFIX)?.split('.').map(number);
        Some(Self { tid: numbers.next()??, fd: numbers.next()??, stamp: numbers.next()?? })
    }

    /// Whether the thread lives, and still has that ring.
    pub fn holds(self) -> bool {
        self.is_target_of(format_args!("/proc/{}/fd/{}", self.tid, self.fd))
    }

    /// Opens the ring. Any user can create a notice, so the descriptor is first opened with
    /// `O_PATH`, and checked to be the named memfd.
    pub fn open(self) -> Option<OwnedFd> {
        let Self { tid, fd, .. } = self;
        let held = Folder::CURRENT.open(format_args!("/proc/{tid}/fd/{fd}"), OFlag::O_PATH).ok()?;
        let own = held.as_raw_fd();
        let path = format_args!("/proc/self/fd/{own}");
        self.is_target_of(path).then(|| Folder::CURRENT.open(path, OFlag::O_NONBLOCK).ok())?
    }

    fn is_target_of(self, link: Arguments<'_>) -> bool {
        let (mut wanted, mut target) = (heapless::String::<64>::new(), [0_u8; 64]);
        let _ = write!(wanted.as_mut_view(), "/memfd:{PREFIX}{} (deleted)", self.stamp);
        let length = with_path(link, |link| {
            // SAFETY: the kernel reads the path, and writes at most the buffer's length.
            Ok(unsafe { libc::readlink(link.as_ptr(), target.as_mut_ptr().cast(), target.len()) })
        });
        length == Ok(wanted.len() as isize) && target.starts_with(wanted.as_bytes())
    }
}
