//! Sends the board's files, in parts or in lines.

use nix::fcntl::OFlag;

use crate::link::{Channel, Closed};
use crate::system::file::{Folder, Lines, read_up_to};

/// Takes a part of a file, and whether it is the last.
type SendPart<'a> = &'a mut dyn FnMut(&[u8], bool) -> Result<(), Closed>;
/// Takes a line of a file.
type SendLine<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Closed>;

/// Calls `send` with each part of a file, if there is such a file.
pub fn send_file(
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
pub fn send_lines(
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
