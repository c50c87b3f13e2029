//! Serial ports and standard streams: raw and non-blocking while in use, and as they were afterwards.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{self, BaudRate, ControlFlags, FlushArg, InputFlags, SetArg, Termios};
use nix::unistd;

use crate::fault::{Context, Result, fault};
use crate::system::file::{self, Folder};

const RATES: [(u32, BaudRate); 18] = [
    (9600, BaudRate::B9600),
    (19_200, BaudRate::B19200),
    (38_400, BaudRate::B38400),
    (57_600, BaudRate::B57600),
    (115_200, BaudRate::B115200),
    (230_400, BaudRate::B230400),
    (460_800, BaudRate::B460800),
    (500_000, BaudRate::B500000),
    (576_000, BaudRate::B576000),
    (921_600, BaudRate::B921600),
    (1_000_000, BaudRate::B1000000),
    (1_152_000, BaudRate::B1152000),
    (1_500_000, BaudRate::B1500000),
    (2_000_000, BaudRate::B2000000),
    (2_500_000, BaudRate::B2500000),
    (3_000_000, BaudRate::B3000000),
    (3_500_000, BaudRate::B3500000),
    (4_000_000, BaudRate::B4000000),
];

/// How long a terminal must be quiet before the shell gets it back, and how often that is tried.
const QUIET_MS: u16 = 200;
const QUIET_TRIES: usize = 100;

/// The two directions of a line.
pub struct Line {
    /// For reading, and for writing.
    pub ends: [OwnedFd; 2],
    flags: [OFlag; 2],
    settings: Option<Termios>,
}

impl Line {
    /// Opens a serial port, which no other agent may have.
    pub fn serial(path: &str, baud: u32) -> Result<Self> {
        let rate = RATES.iter().find(|&&(number, _)| number == baud).map(|&(_, rate)| rate);
        let rate = rate.ok_or_else(|| fault!("{baud} is not a standard rate from 9600 baud up"))?;
        let port = Folder::CURRENT.open(format_args!("{path}"), OFlag::O_RDWR | OFlag::O_NONBLOCK);
        let port = port.cannot(format_args!("open the serial port {path}"))?;
        if unistd::isatty(&port) != Ok(true) {
            return Err(fault!("{path} is not a serial port"));
        }
        // SAFETY: locking touches no memory. The lock goes when the port is closed.
        let locked = unsafe { libc::flock(port.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
        if Errno::result(locked) == Err(Errno::EWOULDBLOCK) {
            return Err(fault!("the serial port {path} is busy: another program has locked it"));
        }
        let line = Self::new([port.as_fd(); 2], Some(rate));
        let line = line.cannot(format_args!("set up the serial port {path}"))?;
        // A driver that cannot make a rate takes another, and reports no error. One that comes
        // near says `BOTHER`.
        let given = termios::tcgetattr(&port).map(|given| given.control_flags.bits() & libc::CBAUD);
        if given.is_ok_and(|given| given != rate as libc::tcflag_t && given != libc::BOTHER) {
            return Err(fault!("the serial port {path} cannot do {baud} baud"));
        }
        Ok(line)
    }

    /// Standard input and output.
    pub fn standard() -> Result<Self> {
        let ends = [libc::STDIN_FILENO, libc::STDOUT_FILENO].map(file::standard);
        Self::new(ends, None).cannot(format_args!("use standard input and output"))
    }

    fn new([input, output]: [BorrowedFd<'_>; 2], rate: Option<BaudRate>) -> nix::Result<Self> {
        let flags = |end| fcntl(end, FcntlArg::F_GETFL).map(OFlag::from_bits_retain);
        let line = Self {
            flags: [flags(input)?, flags(output)?],
            ends: [unistd::dup(input)?, unistd::dup(output)?],
            settings: termios::tcgetattr(input).ok(),
        };
        for (end, flags) in line.ends.iter().zip(line.flags) {
            fcntl(end, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        }
        if let Some(mut raw) = line.settings.clone() {
            termios::cfmakeraw(&mut raw);
            // cfmakeraw leaves these: the port would put XOFF into frames, or take a byte for one.
            raw.input_flags &= !(InputFlags::IXOFF | InputFlags::IXANY | InputFlags::INPCK);
            raw.input_flags |= InputFlags::IGNBRK;
            if let Some(rate) = rate {
                raw.control_flags |= ControlFlags::CLOCAL | ControlFlags::CREAD;
                raw.control_flags &= !(ControlFlags::CRTSCTS | ControlFlags::CSTOPB);
                // The rates are the kernel's own flags. `cfsetspeed` cannot be linked statically.
                raw.control_flags &= !(ControlFlags::CBAUD | ControlFlags::CIBAUD);
                raw.control_flags |= ControlFlags::from_bits_retain(rate as _);
            }
            termios::tcsetattr(input, SetArg::TCSANOW, &raw)?;
        }
        Ok(line)
    }

    /// Whether it is a terminal.
    pub fn is_terminal(&self) -> bool {
        self.settings.is_some()
    }

    /// Takes the requests that are still on their way, which a shell would take for commands.
    fn wait_for_quiet(&self) {
        let input = self.ends[0].as_fd();
        for _ in 0..QUIET_TRIES {
            let heard = poll(&mut [PollFd::new(input, PollFlags::POLLIN)], QUIET_MS) == Ok(1);
            if !heard || !matches!(unistd::read(input, &mut [0; 1024]), Ok(1..)) {
                break;
            }
        }
        let _ = termios::tcflush(input, FlushArg::TCIFLUSH);
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if let Some(settings) = &self.settings {
            self.wait_for_quiet();
            // Not TCSADRAIN, which waits for ever on a port that flow control has stopped.
            let _ = termios::tcsetattr(&self.ends[0], SetArg::TCSANOW, settings);
        }
        for (end, flags) in self.ends.iter().zip(self.flags) {
            let _ = fcntl(end, FcntlArg::F_SETFL(flags));
        }
    }
}
