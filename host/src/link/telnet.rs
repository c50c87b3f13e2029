//! The client's side of telnet (RFC 854, 856) and of its serial port option (RFC 2217), without I/O.
//!
//! The telnet crates are made for text: they drop or keep the doubled 0xff that frames are full of.

const IAC: u8 = 255;
const DONT: u8 = 254;
const DO: u8 = 253;
const WONT: u8 = 252;
const WILL: u8 = 251;
const SB: u8 = 250;
const SE: u8 = 240;

const BINARY: u8 = 0;
const ECHO: u8 = 1;
const SUPPRESS_GO_AHEAD: u8 = 3;
const COM_PORT: u8 = 44;

const SET_BAUDRATE: u8 = 1;
/// A server answers a command with its number plus 100.
const BAUDRATE_IS: u8 = SET_BAUDRATE + 100;
/// SET-DATASIZE, SET-PARITY, SET-STOPSIZE and SET-CONTROL, for 8N1 with no flow control.
const PLAIN_LINE: [[u8; 2]; 4] = [[2, 8], [3, 1], [4, 1], [5, 1]];
/// How much of a subnegotiation is kept: more than any that is read here.
const MAX_SUBNEGOTIATION: usize = 16;

/// Where an option stands, in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stance {
    Off,
    Asked,
    On,
}

#[derive(Clone, Copy)]
enum State {
    Data,
    AfterReturn,
    Command,
    Option(u8),
    Subnegotiation,
    SubnegotiationCommand,
}

/// How far a server has answered what it was asked at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Not yet.
    Awaited,
    /// It speaks telnet, but not RFC 2217, which was asked for.
    NoPortControl,
    /// Wholly, with the port's baud rate if one was asked for.
    Given(Option<u32>),
}

/// One connection's state.
pub struct Telnet {
    state: State,
    subnegotiation: Vec<u8>,
    /// The options that we perform, and those that the server does.
    ours: [Stance; 256],
    theirs: [Stance; 256],
    wanted_baud: Option<u32>,
    given_baud: Option<u32>,
    /// Bytes to write to the server.
    pub outgoing: Vec<u8>,
}

impl Telnet {
    /// Asks for all eight bits both ways and, with a `baud` rate, for control of the port.
    pub fn new(baud: Option<u32>) -> Self {
        let mut telnet = Self {
            state: State::Data,
            subnegotiation: Vec::new(),
            ours: [Stance::Off; 256],
            theirs: [Stance::Off; 256],
            wanted_baud: baud,
            given_baud: None,
            outgoing: vec![IAC, DO, BINARY],
        };
        telnet.theirs[usize::from(BINARY)] = Stance::Asked;
        for option in [BINARY].into_iter().chain(baud.map(|_| COM_PORT)) {
            telnet.ours[usize::from(option)] = Stance::Asked;
            telnet.outgoing.extend([IAC, WILL, option]);
        }
        telnet
    }

    pub fn answer(&self) -> Answer {
        let binary = [self.ours[usize::from(BINARY)], self.theirs[usize::from(BINARY)]];
        match self.wanted_baud {
            Some(_) if self.ours[usize::from(COM_PORT)] == Stance::Off => Answer::NoPortControl,
            Some(_) if self.given_baud.is_none() => Answer::Awaited,
            _ if binary.contains(&Stance::Asked) => Answer::Awaited,
            _ => Answer::Given(self.given_baud),
        }
    }

    /// Queues bytes for the serial port.
    pub fn send(&mut self, bytes: &[u8]) {
        let is_binary = self.ours[usize::from(BINARY)] == Stance::On;
        for &byte in bytes {
            match byte {
                IAC => self.outgoing.extend([IAC, IAC]),
                b'\r' if !is_binary => self.outgoing.extend(b"\r\0"),
                _ => self.outgoing.push(byte),
            }
        }
    }

    /// Takes bytes from the server. Moves the serial port's to the front, and gives their number.
    pub fn receive(&mut self, bytes: &mut [u8]) -> usize {
        let mut length = 0;
        for at in 0..bytes.len() {
            if self.is_data(bytes[at]) {
                bytes[length] = bytes[at];
                length += 1;
            }
        }
        length
    }

    fn is_data(&mut self, byte: u8) -> bool {
        let is_binary = self.theirs[usize::from(BINARY)] == Stance::On;
        let is_data;
        (self.state, is_data) = match (self.state, byte) {
            (State::AfterReturn, 0) => (State::Data, false),
            (State::Data | State::AfterReturn, IAC) => (State::Command, false),
            (State::Data | State::AfterReturn, b'\r') if !is_binary => (State::AfterReturn, true),
            (State::Data | State::AfterReturn, _) | (State::Command, IAC) => (State::Data, true),
            (State::Command, WILL..=DONT) => (State::Option(byte), false),
            (State::Command, SB) => {
                self.subnegotiation.clear();
                (State::Subnegotiation, false)
            }
            (State::Command, _) => (State::Data, false),
            (State::Option(verb), _) => {
                self.negotiate(verb, byte);
                (State::Data, false)
            }
            (State::Subnegotiation, IAC) => (State::SubnegotiationCommand, false),
            (State::Subnegotiation, _) | (State::SubnegotiationCommand, IAC) => {
                self.subnegotiation.push(byte);
                self.subnegotiation.truncate(MAX_SUBNEGOTIATION);
                (State::Subnegotiation, false)
            }
            (State::SubnegotiationCommand, _) => {
                if let [COM_PORT, BAUDRATE_IS, a, b, c, d] = self.subnegotiation[..] {
                    self.given_baud = Some(u32::from_be_bytes([a, b, c, d]));
                }
                (State::Data, false)
            }
        };
        is_data
    }

    /// Answers only what changes an option unasked, or the two ends would never stop.
    fn negotiate(&mut self, verb: u8, option: u8) {
        let is_ours = matches!(verb, DO | DONT);
        let is_welcome = match option {
            BINARY | SUPPRESS_GO_AHEAD => true,
            // A console server offers it on behalf of the board's terminal.
            ECHO => !is_ours,
            COM_PORT => self.wanted_baud.is_some(),
            _ => false,
        };
        let (stances, yes, no) =
            if is_ours { (&mut self.ours, WILL, WONT) } else { (&mut self.theirs, DO, DONT) };
        let is_offer = matches!(verb, DO | WILL);
        let now = if is_offer && is_welcome { Stance::On } else { Stance::Off };
        let before = std::mem::replace(&mut stances[usize::from(option)], now);
        if before == if is_offer { Stance::Off } else { Stance::On } {
            self.outgoing.extend([IAC, if now == Stance::On { yes } else { no }, option]);
        }
        if let (DO, COM_PORT, Some(baud)) = (verb, option, self.wanted_baud)
            && before != Stance::On
        {
            PLAIN_LINE.iter().for_each(|[command, value]| self.set(*command, &[*value]));
            self.set(SET_BAUDRATE, &baud.to_be_bytes());
        }
    }

    fn set(&mut self, command: u8, value: &[u8]) {
        self.outgoing.extend([IAC, SB, COM_PORT, command]);
        for &byte in value {
            self.outgoing.extend(std::iter::repeat_n(byte, if byte == IAC { 2 } else { 1 }));
        }
        self.outgoing.extend([IAC, SE]);
    }
}

/// Whether `bytes` begin as a telnet server greets: with one option after another.
pub fn is_greeting(bytes: &[u8]) -> bool {
    matches!(bytes, [IAC, WILL..=DONT, _, IAC, WILL..=DONT, ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The data in `bytes`, which arrive in pieces of `size`, and what is said in return.
    fn hear(telnet: &mut Telnet, bytes: &[u8], size: usize) -> (Vec<u8>, Vec<u8>) {
        telnet.outgoing.clear();
        let mut data = Vec::new();
        for mut piece in bytes.chunks(size).map(Vec::from) {
            let length = telnet.receive(&mut piece);
            data.extend(&piece[..length]);
        }
        (data, std::mem::take(&mut telnet.outgoing))
    }

    #[test]
    fn every_pair_of_bytes_passes_however_it_is_cut_and_whether_or_not_in_binary_mode() {
        let data: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_be_bytes).collect();
        for (theirs, ours, added) in [(WILL, DO, 512), (WONT, DONT, 1024)] {
            let mut telnet = Telnet::new(None);
            assert_eq!(telnet.answer(), Answer::Awaited);
            let said = hear(&mut telnet, &[IAC, theirs, BINARY, IAC, ours, BINARY], 1);
            assert_eq!((said, telnet.answer()), (Default::default(), Answer::Given(None)));
            telnet.send(&data);
            let sent = telnet.outgoing.clone();
            assert_eq!(sent.len(), data.len() + added);
            for size in [1, 7, 4096] {
                assert!(hear(&mut telnet, &sent, size).0 == data, "in pieces of {size}");
            }
        }
    }

    #[test]
    fn an_option_is_answered_once_and_commands_are_no_data() {
        let offers = b"a\xff\xfb\x01\xff\xfb\x01\xff\xfd\x18\xff\xfe\x01b\xff\xf1\
            \xff\xfa\x2c\x6b\xff\xff\xff\xf0c";
        let (data, said) = hear(&mut Telnet::new(None), offers, 2);
        assert_eq!((&*data, &*said), (&b"abc"[..], &[IAC, DO, ECHO, IAC, WONT, 0x18][..]));
    }

    #[test]
    fn a_baud_rate_is_set_and_read_back_even_with_0xff_in_it() {
        let mut telnet = Telnet::new(Some(0xff00));
        let (_, said) = hear(&mut telnet, b"\xff\xfb\x00\xff\xfd\x00\xff\xfd\x2c", 3);
        assert!(said.ends_with(b"\xff\xfa\x2c\x01\x00\x00\xff\xff\x00\xff\xf0"), "{said:x?}");
        assert_eq!(telnet.answer(), Answer::Awaited);
        hear(&mut telnet, b"\xff\xfa\x2c\x65\x00\x00\xff\xff\x01\xff\xf0", 1);
        assert_eq!(telnet.answer(), Answer::Given(Some(0xff01)));

        let mut telnet = Telnet::new(Some(9600));
        hear(&mut telnet, &[IAC, DONT, COM_PORT], 3);
        assert_eq!(telnet.answer(), Answer::NoPortControl);
    }
}
