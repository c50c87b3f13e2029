//! An open link: bytes in and out, and never a wait without a limit.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::termios::{self, ControlFlags, SetArg};
use nix::unistd::Pid;
use serialport::SerialPort;

use super::Source;
use super::telnet::Telnet;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// How long a child gets to end by itself, and then after SIGTERM.
const EXIT_LIMIT: Duration = Duration::from_secs(2);
/// More than a terminal's input buffers hold, in bytes.
const MAX_STALE: usize = 1 << 20;
/// How many lines of a child's standard error wait to be taken, and how long each can be.
const MAX_COMPLAINTS: usize = 64;
const MAX_COMPLAINT: u64 = 1024;
/// How many bytes a telnet server is given at a time, and how many may wait for it to read.
const TELNET_PIECE: usize = 1024;
const MAX_UNSENT: usize = 1 << 20;

/// An open link.
pub struct Port {
    input: File,
    output: Option<File>,
    child: Option<(Child, Receiver<String>)>,
    telnet: Option<Box<Telnet>>,
}

impl Port {
    /// Opens a link. Over ssh, that runs `script`.
    pub fn open(source: &Source, script: &str) -> io::Result<Self> {
        match source {
            Source::Serial(device, baud) | Source::Console(device, baud) => {
                Self::serial(device, *baud)
            }
            Source::ServerSerial(port) | Source::ServerConsole(port) => port.open(),
            Source::Tcp(address) => Self::tcp(address),
            Source::Unix(path) => Self::unix(path),
            Source::Ssh(destination) => Self::ssh(destination, script),
            Source::Exec(command) => Self::exec(command),
        }
    }

    /// A serial port, raw, as 8N1 with no flow control.
    fn serial(device: &Path, baud: u32) -> io::Result<Self> {
        let flags = (OFlag::O_NOCTTY | OFlag::O_NONBLOCK).bits();
        let file = File::options().read(true).write(true).custom_flags(flags).open(device)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::new(ErrorKind::ResourceBusy, "another program has it open"));
        }
        // TIOCEXCL would outlast a killed host on a pty, so the lock alone keeps others out.
        file.lock_shared()?;
        let mut settings = termios::tcgetattr(&file).map_err(|errno| match errno {
            Errno::ENOTTY => io::Error::new(ErrorKind::InvalidInput, "it is not a serial port"),
            errno => errno.into(),
        })?;
        // Dropping DTR on close resets some boards, and hangs up a login.
        settings.control_flags.remove(ControlFlags::HUPCL);
        termios::tcsetattr(&file, SetArg::TCSANOW, &settings)?;
        let port =
            serialport::new(device.to_string_lossy(), baud).exclusive(false).open_native()?;
        check_baud(baud, port.baud_rate()?)?;
        Self::both_ways(file.into())
    }

    /// A TCP connection.
    pub fn tcp(address: &str) -> io::Result<Self> {
        let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
        for address in address.to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, CONNECT_LIMIT) {
                Ok(stream) => return stream.set_nodelay(true).and(Self::both_ways(stream.into())),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// A connection to a Unix socket.
    fn unix(path: &Path) -> io::Result<Self> {
        Self::both_ways(UnixStream::connect(path)?.into())
    }

    /// A shell command, in a process group of its own, which Ctrl-C does not reach.
    pub fn exec(command: &str) -> io::Result<Self> {
        Self::spawn(Command::new("sh").args(["-c", command]).process_group(0))
    }

    /// A shell script on a board, through the system's ssh.
    pub fn ssh(destination: &str, script: &str) -> io::Result<Self> {
        // ssh must stay in the foreground to ask for a password. It leaves these signals ignored.
        let mut command = Command::new("sh");
        command.args(["-c", "trap '' INT HUP; exec ssh -T \"$@\"", "ssh"]);
        // With the first in the user's configuration ssh takes no command, and logins side by side
        // would fight over the ports that it forwards.
        command.args(["-oRemoteCommand=none", "-oClearAllForwardings=yes"]);
        match destination.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
            _ if destination.starts_with("//") => command.arg(format!("ssh:{destination}")),
            Some((host, port)) => command.args(["-p", port, host]),
            None => command.arg(destination),
        };
        Self::spawn(command.arg(format!("sh -c {}", quote(script))))
    }

    fn both_ways(fd: OwnedFd) -> io::Result<Self> {
        let output = Some(nonblocking(fd.try_clone()?)?);
        Ok(Self { input: fd.into(), output, child: None, telnet: None })
    }

    fn spawn(command: &mut Command) -> io::Result<Self> {
        let ((input, stdout), (stdin, output), (errors, stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn()?;
        // The command holds the child's ends of the pipes until they are replaced.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let (sender, complaints) = mpsc::sync_channel(MAX_COMPLAINTS);
        std::thread::spawn(move || {
            let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
            while let Ok(1..) = errors.by_ref().take(MAX_COMPLAINT).read_until(b'\n', &mut line) {
                let _ = sender.try_send(String::from_utf8_lossy(line.trim_ascii_end()).into());
                line.clear();
            }
        });
        let (input, output) = (nonblocking(input.into())?, Some(nonblocking(output.into())?));
        Ok(Self { input, output, child: Some((child, complaints)), telnet: None })
    }

    /// From here on, all bytes pass through `telnet`.
    pub fn speak(&mut self, telnet: Telnet) {
        self.telnet = Some(telnet.into());
    }

    pub fn telnet(&self) -> Option<&Telnet> {
        self.telnet.as_deref()
    }

    /// What arrives within `limit`, which can be nothing. The link's end is an error.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8], limit: Duration) -> io::Result<&'b [u8]> {
        let Some(telnet) = &mut self.telnet else {
            return read(&self.input, buffer, limit).map(|length| &buffer[..length]);
        };
        let start = Instant::now();
        loop {
            // What a server said before it closed is still to be read.
            let _ = flush(&self.input, telnet, Duration::ZERO);
            if telnet.outgoing.len() > MAX_UNSENT {
                return Err(io::Error::other("the console server reads nothing"));
            }
            let arrived = read(&self.input, buffer, limit.saturating_sub(start.elapsed()))?;
            let length = telnet.receive(&mut buffer[..arrived]);
            // Telnet's own commands must not pass for a quiet line.
            if length > 0 || arrived == 0 || start.elapsed() >= limit {
                return Ok(&buffer[..length]);
            }
        }
    }

    /// Reads away what came before anyone listened, and gives the last of it. A pty keeps that.
    pub fn stale(&mut self) -> Vec<u8> {
        let (mut buffer, mut last) = ([0; 4096], Vec::new());
        for _ in 0..MAX_STALE / buffer.len() {
            match self.read(&mut buffer, Duration::ZERO) {
                Ok(bytes @ [_, ..]) => last = bytes.into(),
                _ => break,
            }
        }
        last
    }

    /// Writes what the link takes within `limit`, and tells how much that was.
    pub fn write(&mut self, bytes: &[u8], limit: Duration) -> io::Result<usize> {
        let output = self.output.as_ref().ok_or(ErrorKind::BrokenPipe)?;
        let Some(telnet) = &mut self.telnet else { return write(output, bytes, limit) };
        flush(output, telnet, limit)?;
        let taken = if telnet.outgoing.is_empty() { bytes.len().min(TELNET_PIECE) } else { 0 };
        telnet.send(&bytes[..taken]);
        flush(output, telnet, Duration::ZERO).map(|()| taken)
    }

    /// Ends a child's standard input.
    pub fn close_output(&mut self) {
        self.output = None;
    }

    /// The lines that a child has written to standard error since the last call.
    pub fn complaints(&self) -> Vec<String> {
        self.child.iter().flat_map(|(_, lines)| lines.try_iter()).collect()
    }

    /// Ends a child's input, and gives its status and last complaints if it ends soon.
    pub fn wait(&mut self) -> Option<(ExitStatus, Vec<String>)> {
        self.close_output();
        let (child, lines) = self.child.as_mut()?;
        let status = wait(child)?;
        let complaints = std::iter::from_fn(|| lines.recv_timeout(EXIT_LIMIT / 4).ok());
        Some((status, complaints.take(MAX_COMPLAINTS).collect()))
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.close_output();
        let Some((child, _)) = &mut self.child else { return };
        let pid = Pid::from_raw(child.id() as i32);
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if wait(child).is_some() {
                return;
            }
            let _ = killpg(pid, signal).or_else(|_| kill(pid, signal));
        }
        let _ = child.wait();
    }
}

/// `text` as one word of a POSIX shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A driver that cannot make a rate takes another, and reports no error.
pub fn check_baud(wanted: u32, given: u32) -> io::Result<()> {
    if given.abs_diff(wanted) > wanted / 25 {
        let why = format!("the port cannot do {wanted} baud, and runs at {given}");
        return Err(io::Error::new(ErrorKind::InvalidInput, why));
    }
    Ok(())
}

fn read(mut file: &File, buffer: &mut [u8], limit: Duration) -> io::Result<usize> {
    if !is_ready(file, PollFlags::POLLIN, limit)? {
        return Ok(0);
    }
    match file.read(buffer) {
        Ok(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the other end closed it")),
        Err(error) if is_transient(&error) => Ok(0),
        result => result,
    }
}

fn write(mut file: &File, bytes: &[u8], limit: Duration) -> io::Result<usize> {
    if bytes.is_empty() || !is_ready(file, PollFlags::POLLOUT, limit)? {
        return Ok(0);
    }
    file.write(bytes).or_else(|error| if is_transient(&error) { Ok(0) } else { Err(error) })
}

fn flush(socket: &File, telnet: &mut Telnet, limit: Duration) -> io::Result<()> {
    write(socket, &telnet.outgoing, limit).map(|taken| drop(telnet.outgoing.drain(..taken)))
}

fn wait(child: &mut Child) -> Option<ExitStatus> {
    let start = Instant::now();
    loop {
        match child.try_wait().ok()? {
            None if start.elapsed() < EXIT_LIMIT => std::thread::sleep(Duration::from_millis(5)),
            status => return status,
        }
    }
}

fn nonblocking(fd: OwnedFd) -> io::Result<File> {
    fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(fd.into())
}

fn is_ready(file: &File, events: PollFlags, limit: Duration) -> io::Result<bool> {
    let limit = PollTimeout::try_from(limit).unwrap_or(PollTimeout::MAX);
    match poll(&mut [PollFd::new(file.as_fd(), events)], limit) {
        Err(Errno::EINTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
