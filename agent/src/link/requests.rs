//! What the agent does about a peer's requests.

use dovetrace_shared::wire::tagged::{self, Body, Capabilities, Dialect, Hello, Verbatim};
use dovetrace_shared::wire::{
    self, Class, Header, IfWatching, Job, MAX_REQUEST_FRAME, Message, Piece, Request, Start,
};

use super::{Closed, Link};
use crate::flags::Way;
use crate::plan::Plan;

const NOT_UNDERSTOOD: &str =
    "it does not understand this request, as it is older than the host: run `dovetrace deploy`";
/// Room for a greeting or a refusal.
const TOLD_BYTES: usize = 512;

/// What a host has opened a channel for.
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
pub enum Order {
    /// The facts of the board.
    Identify,
    /// Those, and what `doctor` needs.
    Examine,
    /// A recording.
    Record(Plan, IfWatching),
}

impl Link {
    /// Reads what a peer has sent, and acts on it.
    #[inline(never)]
    pub(super) fn hear(&mut self, peer: usize) {
        let (mut buffer, mut body) = ([0; 1024], heapless::Vec::<u8, MAX_REQUEST_FRAME>::new());
        let Ok(mut bytes) = self.peers.places[peer].read(&mut buffer) else {
            return self.lose(peer);
        };
        while let Some(piece) = self.peers.places[peer].splitter.next(&mut bytes) {
            let frame = match piece {
                Piece::Frame(frame) if frame.header.class == Class::Request => frame,
                Piece::OtherVersion(_) => {
                    self.turn_down(peer, NOT_UNDERSTOOD);
                    continue;
                }
                // A terminal with echo on returns the agent's own frames.
                _ => continue,
            };
            // The frame borrows from the peer, whom a request may change.
            let channel = frame.header.channel;
            body.clear();
            let _ = body.extend_from_slice(frame.body);
            match tagged::Request::read(&body) {
                Body { is_lacking: true, .. } => self.turn_down(peer, NOT_UNDERSTOOD),
                Body { v1: Some(request), tagged, .. } => {
                    self.obey(peer, channel, &request, tagged)
                }
                Body { v1: None, .. } => {}
            }
        }
        // A person who finds the agent on a terminal has no other way to end it.
        let interrupted = self.peers.places[peer].splitter.unfinished().ends_with(b"\x03\x03\x03");
        if interrupted && self.way == Way::Stdio && self.host.is_none() {
            self.closed = Some(Closed::AgentEnds);
        } else if self.host != Some(peer) && self.peers.places[peer].has_overstayed() {
            self.lose(peer);
        }
    }

    fn obey(
        &mut self,
        peer: usize,
        channel: u16,
        request: &Request<'_>,
        more: Option<tagged::Request>,
    ) {
        match request {
            Request::Hail => return self.greet(peer),
            Request::Start(start) => {
                let more = more.map(|tagged::Request::Start(more)| more).unwrap_or_default();
                return self.start(peer, channel, start, more);
            }
            _ if self.host != Some(peer) || channel != self.sender.channel() => return,
            _ => {}
        }
        self.silent_heartbeats = 0;
        match *request {
            Request::Ack(ref ack) => self.sender.acknowledge(ack),
            Request::Window(serial) if serial != self.window_serial => {
                self.window_serial = serial;
                self.wishes.window = true;
            }
            Request::Finish { keep_watching } => {
                (self.wishes.finish, self.wishes.keep_watching) = (true, keep_watching);
            }
            _ => {}
        }
    }

    fn start(&mut self, peer: usize, channel: u16, start: &Start<'_>, more: tagged::Start) {
        let place = &mut self.peers.places[peer];
        if channel == 0 || channel == place.last_channel || place.ends().is_none() {
            return;
        }
        if let Some(key) = &self.key {
            let answer = place.challenge().zip(start.proof.as_ref());
            if !answer.is_some_and(|(challenge, proof)| key.accepts(&challenge, proof)) {
                return self.turn_down(peer, "the key is not the agent's");
            }
        }
        place.has_opened(channel);
        // A request to record takes over from the current host, whose socket may be dead. Other
        // requests are refused while that host is alive.
        let is_busy = self.host.is_some_and(|host| host != peer) && self.silent_heartbeats < 4;
        if is_busy && !matches!(start.job, Job::Record(..)) {
            return self.turn_down(peer, "it is serving another host; try again later");
        }
        if let Some(before) = self.host.filter(|&before| before != peer) {
            // Without this refusal, the old host would reconnect and take the agent back.
            self.close();
            self.turn_down(before, "another host has taken the agent over");
            self.peers.places[before].disconnect();
        }
        self.open(Some(peer), channel);
        self.dialect = Dialect::of(more.capabilities);
        (self.closed, self.has_served) = (Some(Closed::HostLeft), true);
        self.order = None;
        self.order = Some(match &start.job {
            Job::Identify => Order::Identify,
            Job::Examine => Order::Examine,
            Job::Record(settings, if_watching) => match Plan::new(settings) {
                Ok(plan) => Order::Record(plan.with(more.settings), *if_watching),
                Err(fault) => return self.refuse(fault),
            },
        });
    }

    /// Says `Hello` to a peer.
    pub(super) fn greet(&mut self, peer: usize) {
        let challenge = self.key.as_ref().map(|_| self.peers.places[peer].challenge());
        if challenge != Some(None) {
            let more = tagged::Message::Hello(Hello { capabilities: Capabilities::ours() });
            self.tell(peer, &Message::Hello { challenge: challenge.flatten() }, Some(&more));
        }
    }

    /// Tells a peer why it has no channel.
    pub(super) fn turn_down(&mut self, peer: usize, why: &str) {
        self.tell(peer, &Message::Refused(why), None);
    }

    /// Sends a message on channel 0, unless the peer is not reading.
    fn tell(&mut self, peer: usize, message: &Message<'_>, more: Option<&tagged::Message>) {
        let (mut body, mut buffer) = ([0; TOLD_BYTES], [0; 3 * TOLD_BYTES]);
        let mut length = message.write(&mut body).unwrap_or(0);
        length += more.and_then(|more| more.write(&mut body[length..]).ok()).unwrap_or(0);
        let body = &body[..length];
        if self.writer() == Some(peer) {
            let _ = self.sender.send_outside(body);
            return;
        }
        let header = Header::plain(Class::Loose, 0);
        let frame = wire::encode(header, &Verbatim(body), &mut buffer).unwrap_or_default();
        if self.peers.places[peer].write(frame) != Ok(frame.len()) {
            self.lose(peer);
        }
    }
}
