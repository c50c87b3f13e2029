//! The way to the host: one channel at a time, over a line or a socket, or into a file.

mod channel;
mod key;
mod output;
mod peers;
mod requests;
mod socket;
mod terminal;

use dovetrace_shared::wire::tagged::Dialect;
use dovetrace_shared::wire::{HEARTBEAT_MS, HOST_SILENCE_HEARTBEATS, Key, Message, Sender};

pub use channel::{Channel, Meanwhile};
use output::Output;
use peers::{MAX_PEERS, Peers};
pub use requests::Order;
use socket::Listener;
use terminal::Line;

use crate::fault::{Fault, Result, fault};
use crate::flags::{Flags, Way};
use crate::log;
use crate::system::clock::{self, MILLISECOND, SECOND};
use crate::system::signals;

/// After a signal, how long the host has to take what is left.
const FAREWELL_NS: u64 = 3 * SECOND;
/// A watch on a pipe ends when its host has been silent for this many heartbeats. By then a host
/// has given its ssh connection up, and no other can reach the pipe.
const ORPHAN_HEARTBEATS: u32 = (120_000 / HEARTBEAT_MS) as u32;

/// Why a channel cannot go on.
#[derive(Debug)]
pub enum Closed {
    /// The host left or fell silent, or another channel took its place.
    HostLeft,
    /// The file has reached its bound.
    FileFull,
    /// A signal came, or standard input ended.
    AgentEnds,
    /// The file cannot be written.
    Failed(Fault),
}

impl From<Fault> for Closed {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

/// What has been asked of the open channel.
#[derive(Default)]
pub struct Wishes {
    /// To send what is left and end.
    pub finish: bool,
    /// To go on watching after that.
    pub keep_watching: bool,
    /// A window around the present.
    pub window: bool,
}

/// The agent's end of the link.
pub struct Link {
    /// What has been asked of the open channel.
    pub wishes: Wishes,
    /// What the heartbeat says: every event up to this instant has been sent or summed up.
    pub complete_ns: u64,
    /// Which messages the open channel carries.
    pub dialect: Dialect,
    /// The file, where there is no host.
    pub output: Option<Output>,
    /// What is wrong with the key.
    pub key_weaknesses: key::Weaknesses,
    sender: &'static mut Sender,
    way: Way<'static>,
    baud: u32,
    key: Option<Key>,
    peers: Peers,
    /// The peer that has the open channel.
    host: Option<usize>,
    has_served: bool,
    written: u64,
    order: Option<Order>,
    closed: Option<Closed>,
    window_serial: u32,
    silent_heartbeats: u32,
    next_heartbeat_ns: u64,
    farewell_ns: Option<u64>,
}

impl Link {
    /// The most memory that a link takes.
    pub const BYTES: usize = size_of::<Sender>() + Peers::BYTES;

    /// Opens the port or the socket that the flags name.
    pub fn new(flags: &Flags<'static>, sender: &'static mut Sender) -> Result<Self> {
        let (key, key_weaknesses) = flags.key_file.map(key::read).transpose()?.unzip();
        let key_weaknesses = key_weaknesses.unwrap_or_default();
        let peers = Peers::new(match flags.way {
            Way::Tcp(address) => Some(Listener::tcp(address, key.is_some())?),
            Way::Unix(path) => Some(Listener::unix(path)?),
            _ => None,
        })?;
        key_weaknesses.iter().flatten().for_each(|it| log::say(format_args!("warning: {it}")));
        match flags.way {
            Way::Serial(path) => peers.places[0].attach(Line::serial(path, flags.baud)?),
            Way::Stdio => peers.places[0].attach(Line::standard()?),
            _ => {}
        }
        Ok(Self {
            wishes: Wishes::default(),
            complete_ns: 0,
            // A host's `Start` chooses another.
            dialect: Dialect::Both,
            output: None,
            key_weaknesses,
            sender,
            way: flags.way,
            baud: flags.baud,
            key,
            peers,
            host: None,
            has_served: false,
            written: 0,
            order: None,
            closed: None,
            window_serial: 0,
            silent_heartbeats: 0,
            next_heartbeat_ns: 0,
            farewell_ns: None,
        })
    }

    /// Creates the file of `--output`, and opens a channel into it.
    pub fn open_file(&mut self, path: &'static str, flags: &Flags<'_>) -> Result<()> {
        let keep_previous = flags.plan.watch.is_some() && flags.replay.is_none();
        self.output = Some(Output::create(path, flags.max_size, keep_previous)?);
        self.open(None, 1);
        Ok(())
    }

    /// Opens a new channel into a file that will replace the full one.
    pub fn replace_file(&mut self) -> Result<()> {
        match &mut self.output {
            Some(output) if !output.is_replacing() => output.begin_replacement()?,
            _ => {
                return Err(fault!("--max-size-kb is too small for this watch's formats and sums"));
            }
        }
        self.open(None, 1);
        Ok(())
    }

    /// Waits for a host to open a channel, and says whether one has. An agent on standard input that
    /// is not `watching` has nothing to wait for once its host has been served or is silent.
    pub fn wait_for_order(&mut self, watching: bool, meanwhile: Meanwhile<'_>) -> bool {
        loop {
            if matches!(self.closed, Some(Closed::AgentEnds)) || signals::told_to_end() {
                self.order = None;
                return false;
            }
            self.closed = None;
            if self.order.is_some() {
                return true;
            }
            let is_silent = self.silent_heartbeats > HOST_SILENCE_HEARTBEATS;
            let is_over = is_silent || self.has_served && self.sender.pending().is_empty();
            let is_orphan = !self.is_thin() && self.silent_heartbeats > ORPHAN_HEARTBEATS;
            if self.way == Way::Stdio && (is_orphan || !watching && is_over) {
                return false;
            }
            self.pump(meanwhile());
        }
    }

    /// What a host has opened the channel for, until that is taken.
    pub fn order(&self) -> Option<&Order> {
        self.order.as_ref()
    }

    /// Takes the order.
    pub fn take_order(&mut self) -> Option<Order> {
        self.order.take()
    }

    /// Whether it is a serial line.
    pub fn is_thin(&self) -> bool {
        self.peers.places[0].is_terminal()
    }

    /// How many bytes have been written or wait to be.
    pub fn bytes(&self) -> u64 {
        self.written + self.sender.pending().len() as u64
    }

    /// Turns down the order, in words for the user at both ends.
    pub fn refuse(&mut self, fault: Fault) {
        let words = fault.words();
        if let Some(peer) = self.host {
            self.close();
            self.turn_down(peer, &words);
            // The host may not have heard, and will ask again.
            self.peers.places[peer].last_channel = 0;
        }
        if !(self.way == Way::Stdio && self.is_thin()) {
            log::say(format_args!("{words}"));
        }
    }

    fn open(&mut self, host: Option<usize>, channel: u16) {
        self.sender.open(channel, host.is_some());
        (self.host, self.wishes, self.complete_ns) = (host, Wishes::default(), 0);
        (self.window_serial, self.silent_heartbeats) = (0, 0);
    }

    fn close(&mut self) {
        if let Some(peer) = self.host {
            self.peers.places[peer].renew();
        }
        self.open(None, 0);
        self.next_heartbeat_ns = clock::now_ns() + HEARTBEAT_MS * MILLISECOND;
    }

    /// The peer that the sender's bytes go to.
    fn writer(&self) -> Option<usize> {
        if self.peers.listens() { self.host } else { Some(0) }
    }

    fn lose(&mut self, peer: usize) {
        if self.writer() == Some(peer) {
            self.close();
            self.order = None;
            self.closed =
                Some(if self.way == Way::Stdio { Closed::AgentEnds } else { Closed::HostLeft });
        }
        self.peers.places[peer].disconnect();
    }

    /// Writes what it can, then waits up to `timeout_ms` for the link, and hears it.
    fn pump(&mut self, timeout_ms: u64) {
        let now_ns = clock::now_ns();
        if signals::told_to_end() {
            (self.wishes.finish, self.wishes.keep_watching) = (true, false);
            if now_ns > *self.farewell_ns.get_or_insert(now_ns + FAREWELL_NS)
                && self.output.is_none()
            {
                self.closed = Some(Closed::AgentEnds);
            }
        }
        if now_ns >= self.next_heartbeat_ns {
            self.next_heartbeat_ns = now_ns + HEARTBEAT_MS * MILLISECOND;
            self.heartbeat();
        }
        let wrote = self.write();
        let until_heartbeat_ms =
            self.next_heartbeat_ns.saturating_sub(now_ns).div_ceil(MILLISECOND);
        let timeout_ms =
            if wrote || self.closed.is_some() { 0 } else { timeout_ms.min(until_heartbeat_ms) };
        let writer = self.writer().filter(|_| !self.sender.pending().is_empty());
        let ready = self.peers.wait(self.host, writer, timeout_ms);
        (0..self.peers.places.len()).filter(|&peer| ready[peer]).for_each(|peer| self.hear(peer));
        if let Some(peer) = ready[MAX_PEERS].then(|| self.peers.admit(self.host)).flatten() {
            self.greet(peer);
        }
    }

    /// Says whether anything was written.
    fn write(&mut self) -> bool {
        let pending = self.sender.pending();
        let count = match (self.writer(), &mut self.output) {
            _ if pending.is_empty() => return false,
            (_, Some(output)) if output.room() < pending.len() as u64 => Err(Closed::FileFull),
            (_, Some(output)) => {
                output.write(pending).map(|()| pending.len()).map_err(Closed::Failed)
            }
            (None, None) => Ok(pending.len()),
            (Some(peer), None) => match self.peers.places[peer].write(pending) {
                Ok(count) => Ok(count),
                Err(_) => {
                    self.lose(peer);
                    return false;
                }
            },
        };
        match count {
            Ok(count) => {
                self.sender.wrote(count);
                self.written += count as u64;
                count > 0
            }
            Err(closed) => {
                self.close();
                self.closed = Some(closed);
                false
            }
        }
    }

    fn heartbeat(&mut self) {
        if self.output.is_some() {
            return;
        }
        self.silent_heartbeats = self.silent_heartbeats.saturating_add(1);
        if self.host.is_some() && self.silent_heartbeats > HOST_SILENCE_HEARTBEATS {
            defmt::warn!("the host fell silent");
            self.close();
            self.order = None;
            self.closed = Some(Closed::HostLeft);
        }
        if let (Way::Serial(path), None) = (self.way, self.peers.places[0].ends()) {
            // A USB port goes away when its cable is pulled, and comes back.
            let _ = Line::serial(path, self.baud).map(|line| self.peers.places[0].attach(line));
        }
        for peer in 0..self.peers.places.len() {
            let is_backed_up = self.writer() == Some(peer) && !self.sender.pending().is_empty();
            if self.host == Some(peer) {
                let _ = self.sender.send(&Message::Mark { complete_ns: self.complete_ns });
            } else if self.peers.places[peer].has_overstayed() {
                self.lose(peer);
            } else if self.peers.places[peer].ends().is_some() && !is_backed_up {
                self.greet(peer);
            }
        }
    }
}
