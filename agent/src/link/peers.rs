//! Whoever is at the other end: the one peer on a line, or those that have connected to a socket.
//!
//! A peer that has not opened a channel costs one of a few fixed places, and only briefly.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use dovetrace_shared::wire::{Challenge, MAX_REQUEST_FRAME, Splitter};
use nix::errno::Errno;
use nix::unistd;

use super::socket::Listener;
use super::terminal::Line;
use crate::fault::Result;
use crate::memory::Arena;
use crate::system::clock::{self, MILLISECOND, SECOND};

/// How many peers can be connected to a socket at once.
pub const MAX_PEERS: usize = 8;
/// A peer has this long to open a channel before a newcomer can take its place,
const GRACE_NS: u64 = 100 * MILLISECOND;
/// and this long if none comes.
const PATIENCE_NS: u64 = 20 * SECOND;
/// A peer on a socket that has sent this much and opened no channel is dropped.
const MAX_BABBLE: usize = 8 * MAX_REQUEST_FRAME;

enum Connection {
    Line(Line),
    Socket(OwnedFd),
}

/// One place for a peer.
#[derive(Default)]
pub struct Peer {
    connection: Option<Connection>,
    /// Finds its frames.
    pub splitter: Splitter<MAX_REQUEST_FRAME>,
    /// The channel of its last `Start` that was taken. A host repeats one until it is answered.
    pub last_channel: u16,
    challenge: Option<Challenge>,
    /// When it came or last had a channel, and the bytes that it has sent since.
    since_ns: u64,
    bytes: usize,
}

impl Peer {
    /// The descriptors to read from and to write to, if it is connected.
    pub fn ends(&self) -> Option<[BorrowedFd<'_>; 2]> {
        self.connection.as_ref().map(|connection| match connection {
            Connection::Line(line) => line.ends.each_ref().map(AsFd::as_fd),
            Connection::Socket(socket) => [socket.as_fd(); 2],
        })
    }

    /// Whether it is at a terminal.
    pub fn is_terminal(&self) -> bool {
        matches!(&self.connection, Some(Connection::Line(line)) if line.is_terminal())
    }

    fn connect(&mut self, connection: Option<Connection>) {
        (self.connection, self.last_channel, self.challenge) = (connection, 0, None);
        self.splitter.clear();
        self.renew();
    }

    /// Takes a line.
    pub fn attach(&mut self, line: Line) {
        self.connect(Some(Connection::Line(line)));
    }

    /// Closes its connection.
    pub fn disconnect(&mut self) {
        self.connect(None);
    }

    /// Gives it a newcomer's time.
    pub fn renew(&mut self) {
        (self.since_ns, self.bytes) = (clock::now_ns(), 0);
    }

    /// It has opened a channel: the proof that it gave is never good again.
    pub fn has_opened(&mut self, channel: u16) {
        (self.last_channel, self.challenge) = (channel, None);
    }

    /// The challenge that it has to answer, if the kernel has random bytes to give.
    pub fn challenge(&mut self) -> Option<Challenge> {
        if self.challenge.is_none() {
            let mut bytes = Challenge::default();
            // A board with little entropy would block here for a long time after boot, and its watch
            // with it. A challenge has only to be new.
            let is_drawn = [libc::GRND_NONBLOCK, libc::GRND_INSECURE].into_iter().any(|flags| {
                // SAFETY: the kernel writes at most the buffer's length.
                let got = unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), flags) };
                got == bytes.len() as isize
            });
            self.challenge = is_drawn.then_some(bytes);
        }
        self.challenge
    }

    /// Reads what has come. An error means that the peer is gone.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8]) -> nix::Result<&'b [u8]> {
        let count = match unistd::read(self.ends().ok_or(Errno::EBADF)?[0], buffer) {
            Ok(0) => Err(Errno::EPIPE),
            Err(Errno::EAGAIN | Errno::EINTR) => Ok(0),
            outcome => outcome,
        }?;
        self.bytes = self.bytes.saturating_add(count);
        Ok(&buffer[..count])
    }

    /// Writes what the link takes now. An error means that the peer is gone.
    pub fn write(&self, bytes: &[u8]) -> nix::Result<usize> {
        match unistd::write(self.ends().ok_or(Errno::EBADF)?[1], bytes) {
            Err(Errno::EAGAIN | Errno::EINTR) => Ok(0),
            outcome => outcome,
        }
    }

    /// Whether it is on a socket, and has been silent or has babbled for too long. Ask only of a
    /// peer that has no channel.
    pub fn has_overstayed(&self) -> bool {
        matches!(self.connection, Some(Connection::Socket(_)))
            && (self.bytes > MAX_BABBLE || clock::now_ns() - self.since_ns > PATIENCE_NS)
    }
}

/// All places for peers.
pub struct Peers {
    /// The places. A line has one.
    pub places: &'static mut [Peer],
    listener: Option<Listener>,
}

impl Peers {
    /// The most memory that they take.
    pub const BYTES: usize = MAX_PEERS * size_of::<Peer>();

    /// Empty places for the peers of a listener, or for one on a line.
    pub fn new(listener: Option<Listener>) -> Result<Self> {
        let count = if listener.is_some() { MAX_PEERS } else { 1 };
        Ok(Self { places: Arena::map(Self::BYTES)?.defaults(count)?, listener })
    }

    /// Whether they come through a socket.
    pub fn listens(&self) -> bool {
        self.listener.is_some()
    }

    /// The place that a newcomer would get: never that of the `host`.
    fn vacancy(&self, host: Option<usize>) -> Option<usize> {
        let others = self.places.iter().enumerate().filter(|&(index, _)| Some(index) != host);
        let since = |peer: &Peer| peer.connection.as_ref().map(|_| peer.since_ns);
        let (index, oldest) = others.min_by_key(|(_, peer)| since(peer))?;
        since(oldest).is_none_or(|ns| clock::now_ns() - ns > GRACE_NS).then_some(index)
    }

    /// Takes in one newcomer, if one waits and there is a place, and gives that place.
    pub fn admit(&mut self, host: Option<usize>) -> Option<usize> {
        let index = self.vacancy(host)?;
        let socket = self.listener.as_ref()?.accept()?;
        self.places[index].connect(Some(Connection::Socket(socket)));
        Some(index)
    }

    /// Sleeps until something happens, and says for each place, and then for the listener, whether
    /// there is something to read. Room to write to `writer` ends the sleep too.
    pub fn wait(
        &self,
        host: Option<usize>,
        writer: Option<usize>,
        timeout_ms: u64,
    ) -> [bool; MAX_PEERS + 1] {
        let entry = |end: Option<BorrowedFd<'_>>, events| libc::pollfd {
            fd: end.map_or(-1, |end| end.as_raw_fd()),
            events,
            revents: 0,
        };
        let mut polled = [entry(None, 0); MAX_PEERS + 2];
        for (polled, peer) in polled.iter_mut().zip(self.places.iter()) {
            *polled = entry(peer.ends().map(|[input, _]| input), libc::POLLIN);
        }
        let listener = self.listener.as_ref().filter(|_| self.vacancy(host).is_some());
        polled[MAX_PEERS] = entry(listener.map(|listener| listener.socket.as_fd()), libc::POLLIN);
        let output = writer.and_then(|index| self.places[index].ends()).map(|[_, output]| output);
        polled[MAX_PEERS + 1] = entry(output, libc::POLLOUT);
        let is_crowded = self.listens() && listener.is_none();
        let timeout_ms =
            if is_crowded { timeout_ms.min(GRACE_NS / MILLISECOND / 4) } else { timeout_ms };
        // SAFETY: the kernel touches only these entries. An interruption leaves them all unready.
        unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as _, timeout_ms as _) };
        core::array::from_fn(|index| polled[index].revents != 0)
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        self.places.iter_mut().for_each(Peer::disconnect);
    }
}
