//! The agent's side of the link: its own code listens on a Unix socket, and peers say anything.
//!
//! The agent is a program and not a library, so its modules are compiled in here, with stand-ins
//! for its log and for its memory, which would refuse the fuzzer a heap.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the rest of the agent is not here")]

extern crate self as defmt;

#[path = "../../agent/src/fault.rs"]
mod fault;
#[path = "../../agent/src/flags.rs"]
mod flags;
#[path = "../../agent/src/link/mod.rs"]
mod link;
#[path = "../../agent/src/plan.rs"]
mod plan;
#[path = "../../agent/src/system/mod.rs"]
mod system;

use std::cell::RefCell;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use dovetrace_fuzz::{frame, pieces};
use dovetrace_shared::wire::{Class, Header, Message, Sender};
use link::{Channel, Link};
use tempfile::TempDir;

/// The agent logs an error only where it has a fault of its own.
macro_rules! error {
    ($text:literal $($rest:tt)*) => {
        panic!($text)
    };
}
macro_rules! remark {
    ($($text:tt)*) => {};
}
use {error, remark as info, remark as warn};

mod log {
    pub fn say(_: std::fmt::Arguments<'_>) {}

    pub fn take() -> Vec<u8> {
        Vec::new()
    }
}

mod memory {
    pub struct Arena;

    impl Arena {
        pub fn map(_: usize) -> crate::fault::Result<Self> {
            Ok(Self)
        }

        pub fn defaults<T: Default>(self, len: usize) -> crate::fault::Result<&'static mut [T]> {
            Ok(Vec::from_iter((0..len).map(|_| T::default())).leak())
        }
    }
}

mod watch {
    pub const DEFAULT_THREADS: usize = 0;
}

struct Agent {
    link: Link,
    folder: TempDir,
    has_key: bool,
}

impl Agent {
    fn new(has_key: bool) -> Self {
        // SAFETY: this installs no handler. The agent ignores the signal too.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("key"), "a key that no peer has").unwrap();
        let flag = |flag, name| &*format!("{flag}={}", folder.path().join(name).display()).leak();
        let flags = [Some(flag("--unix", "socket")), has_key.then(|| flag("--key-file", "key"))];
        let Ok(flags::Command::Run(flags)) = flags::parse(flags.into_iter().flatten()) else {
            panic!("the agent refuses its flags");
        };
        let link = Link::new(&flags, Box::leak(Box::new(Sender::new()))).unwrap();
        Self { link, folder, has_key }
    }

    fn connect(&self) -> UnixStream {
        let peer = UnixStream::connect(self.folder.path().join("socket")).unwrap();
        peer.set_nonblocking(true).unwrap();
        peer
    }

    /// Hears `bytes` from its peers, and sends `load` messages.
    fn run(&mut self, bytes: usize, load: u8) {
        let mut channel = Channel { link: &mut self.link, meanwhile: &|| 0 };
        for _ in 0..=bytes / 1024 {
            // A channel that opens or closes interrupts the agent.
            assert!(channel.pump(0).is_ok() || !self.has_key, "a peer got in without the key");
        }
        for _ in 0..load {
            if channel.has_room() {
                channel.put(&Message::Strings(&[load; Channel::PART]));
            }
        }
        let (kept, acknowledged) = channel.progress();
        assert!(acknowledged <= kept);
    }

    /// Each piece's tag tells which of two peers sends it, and whether in a frame, on which channel.
    fn serve(&mut self, input: &[u8]) {
        let mut peers = [self.connect(), self.connect()];
        self.run(2048, 0);
        for (tag, body) in pieces(input) {
            let framed = frame(Header::plain(Class::Request, (tag >> 1 & 3).into()), body);
            let (peer, bytes) = (&mut peers[usize::from(tag & 1)], [&framed, body]);
            let sent = peer.write(bytes[usize::from(tag >> 3 & 1)]).unwrap_or(0);
            self.run(sent, tag >> 4);
            let _ = peer.read(&mut [0; 4096]);
        }
        drop(peers);
        self.run(2048, 0);
    }
}

thread_local!(static AGENTS: RefCell<[Agent; 2]> = RefCell::new([false, true].map(Agent::new)));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    AGENTS.with_borrow_mut(|agents| agents.iter_mut().for_each(|agent| agent.serve(input)));
});
