//! What the agent does about a peer's requests.

use dovetrace_shared::wire::{
    self, Class, Header, IfWatching, Job, Message, Piece, Request, Start,
};

use super::{Closed, Link};
use crate::fault::Result;
use crate::flags::Way;
use crate::plan::Plan;

/// What a host has opened a channel for.
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
pub enum Order {
    /// The facts of the board.
    Identify,
    /// Those, and what `doctor` needs.
    Examine,
    /// A recording, unless its settings are wrong.
    Record(Result<Plan>, IfWatching),
}

/// A request, with nothing borrowed from the peer's buffer.
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
enum Heard {
    Start(Option<wire::Proof>, Order),
    Other(Request<'static>),
}

fn own(request: Request<'_>) -> Heard {
    Heard::Other(match request {
        Request::Start(Start { proof, job }) => {
            let order = match job {
                Job::Identify => Order::Identify,
                Job::Examine => Order::Examine,
                Job::Record(settings, if_watching) => {
                    Order::Record(Plan::new(&settings), if_watching)
                }
            };
            return Heard::Start(proof, order);
        }
        Request::Hail => Request::Hail,
        Request::Ack(ack) => Request::Ack(ack),
        Request::Window(serial) => Request::Window(serial),
        Request::Finish { keep_watching } => Request::Finish { keep_watching },
    })
}

impl Link {
    /// Reads what a peer has sent, and acts on it.
    pub(super) fn hear(&mut self, peer: usize) {
        let mut buffer = [0; 1024];
        let Ok(mut bytes) = self.peers.places[peer].read(&mut buffer) else {
            return self.lose(peer);
        };
        while let Some(piece) = self.peers.places[peer].splitter.next(&mut bytes) {
            let Piece::Frame(frame) = piece else { continue };
            let channel = frame.header.channel;
            match frame.request().map(own) {
                Some(Heard::Start(proof, order)) => self.start(peer, channel, proof, order),
                Some(Heard::Other(request)) => self.obey(peer, channel, &request),
                None => {}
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

    fn obey(&mut self, peer: usize, channel: u16, request: &Request<'_>) {
        if *request == Request::Hail {
            return self.greet(peer);
        }
        if self.host != Some(peer) || channel != self.sender.channel() {
            return;
        }
        self.silent_heartbeats = 0;
        match *request {
            Request::Ack(ack) => self.sender.acknowledge(&ack),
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

    fn start(&mut self, peer: usize, channel: u16, proof: Option<wire::Proof>, order: Order) {
        let place = &mut self.peers.places[peer];
        if channel == 0 || channel == place.last_channel || place.ends().is_none() {
            return;
        }
        if let Some(key) = &self.key {
            let answer = place.challenge().zip(proof);
            if !answer.is_some_and(|(challenge, proof)| key.accepts(&challenge, &proof)) {
                return self.tell(peer, &Message::Refused("the key is not the agent's"));
            }
        }
        place.has_opened(channel);
        if let Some(before) = self.host.filter(|&before| before != peer) {
            // Told so, it does not connect again and take the agent back.
            self.close();
            self.tell(before, &Message::Refused("another host has taken the agent over"));
            self.peers.places[before].disconnect();
        }
        self.open(Some(peer), channel);
        (self.order, self.closed, self.has_served) = (Some(order), Some(Closed::HostLeft), true);
    }

    /// Says `Hello` to a peer.
    pub(super) fn greet(&mut self, peer: usize) {
        let challenge = self.key.as_ref().map(|_| self.peers.places[peer].challenge());
        if challenge != Some(None) {
            self.tell(peer, &Message::Hello { challenge: challenge.flatten() });
        }
    }

    /// Sends a message on channel 0, unless the peer is not reading.
    pub(super) fn tell(&mut self, peer: usize, message: &Message<'_>) {
        if self.writer() == Some(peer) {
            let _ = self.sender.send(message);
            return;
        }
        let mut buffer = [0; 1024];
        let frame =
            wire::encode(Header::plain(Class::Loose, 0), message, &mut buffer).unwrap_or_default();
        if self.peers.places[peer].write(frame) != Ok(frame.len()) {
            self.lose(peer);
        }
    }
}
