//! Files and folders, through buffers that the caller owns.

use core::ffi::CStr;
use core::fmt::{Arguments, Write};
use core::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd;

use super::text::valid_text;

/// The longest path, with its NUL.
const MAX_PATH: usize = 1024;

/// Calls `act` with a formatted path.
pub fn with_path<T>(
    path: Arguments<'_>,
    act: impl FnOnce(&CStr) -> nix::Result<T>,
) -> nix::Result<T> {
    act(terminated(path, &mut heapless::String::new())?)
}

fn terminated<'t>(
    path: Arguments<'_>,
    text: &'t mut heapless::String<MAX_PATH>,
) -> nix::Result<&'t CStr> {
    write!(text.as_mut_view(), "{path}\0").map_err(|_| Errno::ENAMETOOLONG)?;
    CStr::from_bytes_with_nul(text.as_bytes()).map_err(|_| Errno::EINVAL)
}

/// One of the three standard streams. The standard library's handles allocate their buffers.
pub fn standard(number: libc::c_int) -> BorrowedFd<'static> {
    assert!((0..3).contains(&number));
    // SAFETY: the agent never closes its standard streams.
    unsafe { BorrowedFd::borrow_raw(number) }
}

/// Reads until `buffer` is full or the file ends, and says how much came.
pub fn read_up_to(file: &OwnedFd, buffer: &mut [u8]) -> nix::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match unistd::read(file, &mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(filled)
}

/// Writes all of `bytes` to a file that blocks.
pub fn write_all(file: impl AsFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match unistd::write(&file, bytes) {
            Ok(0) => return Err(Errno::EIO),
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

/// A folder that paths are relative to.
pub struct Folder(Option<OwnedFd>);

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().map_or(AT_FDCWD, AsFd::as_fd)
    }
}

impl Folder {
    /// The working directory, and the way to absolute paths.
    pub const CURRENT: Self = Self(None);

    /// Opens a file. One that `flags` creates is its owner's alone: it holds kernel addresses.
    pub fn open(&self, path: Arguments<'_>, flags: OFlag) -> nix::Result<OwnedFd> {
        let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY | OFlag::O_LARGEFILE;
        with_path(path, |path| openat(self, path, flags, Mode::S_IRUSR | Mode::S_IWUSR))
    }

    /// Opens a folder.
    pub fn folder(&self, path: Arguments<'_>) -> nix::Result<Self> {
        self.open(path, OFlag::O_DIRECTORY).map(|folder| Self(Some(folder)))
    }

    /// Whether a file or folder exists.
    pub fn has(&self, path: Arguments<'_>) -> bool {
        self.open(path, OFlag::O_PATH).is_ok()
    }

    /// As much of a file as fits `buffer`.
    pub fn read<'b>(&self, path: Arguments<'_>, buffer: &'b mut [u8]) -> nix::Result<&'b [u8]> {
        let length = read_up_to(&self.open(path, OFlag::O_RDONLY)?, buffer)?;
        Ok(&buffer[..length])
    }

    /// As much of a text file as fits `buffer`, if it can be read.
    pub fn text<'b>(&self, path: Arguments<'_>, buffer: &'b mut [u8]) -> Option<&'b str> {
        self.read(path, buffer).ok().map(valid_text)
    }

    /// Writes a setting to one of the kernel's files.
    pub fn set(&self, path: Arguments<'_>, value: Arguments<'_>) -> nix::Result<()> {
        let file = self.open(path, OFlag::O_WRONLY)?;
        with_path(value, |value| write_all(&file, value.to_bytes()))
    }

    /// Calls `visit` with each name in a folder, hidden ones aside. `opendir` would allocate.
    pub fn list(&self, path: Arguments<'_>, visit: &mut dyn FnMut(&str)) -> nix::Result<()> {
        /// Where a `linux_dirent64` has its length, and its name.
        const LENGTH: usize = 16;
        const NAME: usize = 19;
        let folder = self.open(path, OFlag::O_DIRECTORY)?;
        let mut buffer = [0_u8; 2048];
        loop {
            let (at, room) = (buffer.as_mut_ptr(), buffer.len());
            // SAFETY: the kernel writes at most `room` bytes at `at`.
            let got = unsafe { libc::syscall(libc::SYS_getdents64, folder.as_raw_fd(), at, room) };
            let mut rest = &buffer[..Errno::result(got)? as usize];
            if rest.is_empty() {
                return Ok(());
            }
            while rest.len() > NAME {
                let name = CStr::from_bytes_until_nul(&rest[NAME..]).unwrap_or_default();
                if let Some(name) = name.to_str().ok().filter(|name| !name.starts_with('.')) {
                    visit(name);
                }
                rest = &rest[u16::from_ne_bytes([rest[LENGTH], rest[LENGTH + 1]]).into()..];
            }
        }
    }
}

/// Reads a long file a buffer at a time, in whole lines. A line too long for the buffer is cut.
pub struct Lines {
    file: OwnedFd,
    /// Where the buffer holds the start of the next line.
    begun: Range<usize>,
    /// Whether the rest of a line that was cut is still to be passed over.
    skipping: bool,
}

impl Lines {
    /// Opens a file.
    pub fn open(folder: &Folder, path: Arguments<'_>) -> nix::Result<Self> {
        Ok(Self { file: folder.open(path, OFlag::O_RDONLY)?, begun: 0..0, skipping: false })
    }

    /// The next lines, without the last one's newline. Pass the same buffer, untouched, each time.
    pub fn next<'b>(&mut self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let kept = self.begun.len();
        buffer.copy_within(self.begun.clone(), 0);
        let filled = kept + read_up_to(&self.file, &mut buffer[kept..]).ok()?;
        let text = &buffer[..filled];
        let last = text.iter().rposition(|&byte| byte == b'\n');
        let end = last.unwrap_or(filled);
        let first = || text.iter().position(|&byte| byte == b'\n').unwrap_or(filled);
        let start = if self.skipping { first() } else { 0 };
        self.begun = (end + 1).min(filled)..filled;
        self.skipping = last.is_none();
        (filled > 0).then(|| &text[start..end])
    }

    /// Calls `visit` with each line that is left.
    pub fn for_each(mut self, buffer: &mut [u8], visit: &mut dyn FnMut(&[u8])) {
        while let Some(lines) = self.next(buffer) {
            lines
                .split(|&byte| byte == b'\n')
                .filter(|line| !line.is_empty())
                .for_each(&mut *visit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_whole_and_a_long_one_is_cut() {
        let (file, writer) = unistd::pipe().unwrap();
        write_all(writer, b"one\ntwo\nmuch too long a line\nthree\nlast").unwrap();
        let mut found = Vec::new();
        let lines = Lines { file, begun: 0..0, skipping: false };
        lines.for_each(&mut [0; 8], &mut |line| found.push(valid_text(line).to_owned()));
        assert_eq!(found, ["one", "two", "much too", "three", "last"]);
    }
}
