//! A made-up stream in real frames, and a consumer that checks each event against it.

use std::collections::BTreeMap;

use dovetrace::stream::{Catalog, Consumer, Event, Flow, Item};
use dovetrace_shared::codec::{Encoder, Layout};
use dovetrace_shared::kernel::{Abi, Format, PageLayout, Record};
use dovetrace_shared::wire::{Begin, List, Message, Sender, Tally};

pub const CPUS: u32 = 3;
const FORMAT: &str = "name: tick\nID: 7\nformat:\n\
    \tfield:u64 serial;\toffset:8;\tsize:8;\tsigned:0;\n\
    \tfield:u64 proof;\toffset:16;\tsize:8;\tsigned:0;\n\nprint fmt: \"%llu\", REC->serial\n";

/// Ties an event's CPU, stamp and serial number together, so that no part can change unseen.
fn proof(cpu: u32, stamp: u64, serial: u64) -> u64 {
    (stamp ^ serial.rotate_left(20) ^ u64::from(cpu)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40
}

/// An agent with no peer. Each CPU's events are numbered, the lost ones too.
pub struct Model {
    pub bytes: Vec<u8>,
    pub tallies: Vec<Tally>,
    sender: Box<Sender>,
    encoder: Box<Encoder>,
    layout: Layout,
    at_sync: Vec<Tally>,
    stamp: u64,
}

impl Model {
    /// Opens a channel of its own for the recording with this number, in this boot.
    pub fn new(boot: u8, recording: u16) -> Self {
        let tallies: Vec<_> = (0..CPUS).map(|cpu| Tally { cpu, ..Tally::default() }).collect();
        let mut model = Self {
            bytes: Vec::new(),
            at_sync: tallies.clone(),
            tallies,
            sender: Box::default(),
            encoder: Box::new(Encoder::new()),
            layout: Layout::of(&Format::parse(FORMAT, Abi::LITTLE_64).unwrap()),
            stamp: 1_000_000,
        };
        model.sender.open(recording, false);
        model.send(&Message::Begin(Begin {
            boot: [boot; 16],
            recording: recording.into(),
            pages: Some(PageLayout { abi: Abi::LITTLE_64, page_size: 4096 }),
            cpus: CPUS,
            replay: false,
            watch: None,
        }));
        model.send(&Message::Format { system: "model", text: FORMAT.as_bytes(), last: true });
        model
    }

    pub fn send(&mut self, message: &Message<'_>) {
        self.sender.send(message).unwrap();
        self.write();
    }

    /// Sends a kept message from a later release.
    pub fn send_unknown(&mut self) {
        self.sender.send_encoded(&[120, 1, 2, 3]).unwrap();
        self.write();
    }

    pub fn events(&mut self, count: u64, rng: &mut fastrand::Rng) {
        for _ in 0..count {
            let tally = &mut self.tallies[rng.usize(..CPUS as usize)];
            self.stamp += rng.u64(1..5000);
            let serial = tally.sent + tally.kernel_lost;
            let words = [7 | 100 << 32, serial, proof(tally.cpu, self.stamp, serial)];
            let bytes = words.map(u64::to_le_bytes);
            let record = Record { bytes: bytes.as_flattened(), abi: Abi::LITTLE_64 };
            self.encoder.push(tally.cpu, self.stamp, record, &self.layout).unwrap();
            tally.sent += 1;
            if self.encoder.is_full(self.sender.pace().block_size()) {
                self.drain();
                if self.sender.pace().sync_due() {
                    self.sync();
                }
            }
        }
        self.drain();
    }

    /// As if the link had swallowed this many of a CPU's events.
    pub fn lose_on_link(&mut self, cpu: usize, count: u64) {
        self.tallies[cpu].sent += count;
        self.sync();
    }

    pub fn lose_in_kernel(&mut self, cpu: usize, count: u64) {
        self.tallies[cpu].kernel_lost += count;
        self.send(&Message::Gap { tally: self.tallies[cpu], to_ns: self.stamp });
    }

    pub fn end(&mut self) {
        let mut buffer = [0; 256];
        let tallies = List::of(self.tallies.clone(), &mut buffer);
        self.send(&Message::End { tallies, error: None });
    }

    fn sync(&mut self) {
        self.encoder.restart();
        self.at_sync = self.tallies.clone();
    }

    fn drain(&mut self) {
        while let Some(block) = self.encoder.next_block(self.sender.pace().block_size()) {
            let mut buffer = [0; 256];
            let sync = block.is_sync().then(|| List::of(self.at_sync.clone(), &mut buffer));
            self.sender.send_events(block.bytes, sync).unwrap();
            self.write();
        }
    }

    fn write(&mut self) {
        self.bytes.extend(self.sender.pending());
        self.sender.wrote(self.sender.pending().len());
    }
}

/// Checks that each event is one that the model sent, and that none follows a loss unannounced.
#[derive(Default)]
pub struct Checker {
    pub delivered: BTreeMap<u32, u64>,
    pub restarts: u32,
    /// Whether a gap must also tell exactly how many events are missing at its place.
    pub is_strict: bool,
    next_serial: BTreeMap<u32, u64>,
}

impl Consumer for Checker {
    fn event(&mut self, event: &Event<'_>, _: &Catalog) -> Flow {
        let field = |name| event.record.unsigned(event.format.field(name).unwrap());
        let serial = field("serial");
        assert_eq!(field("proof"), proof(event.cpu, event.at_ns, serial));
        let expected = self.next_serial.insert(event.cpu, serial + 1).unwrap_or(0);
        assert!(serial == expected || !self.is_strict && serial > expected, "{serial} {expected}");
        *self.delivered.entry(event.cpu).or_default() += 1;
        Flow::Continue(())
    }

    fn item(&mut self, item: Item<'_>, _: &Catalog) -> Flow {
        match item {
            Item::Gap(gap) if self.is_strict => {
                *self.next_serial.entry(gap.cpu).or_default() += gap.loss.link + gap.loss.kernel;
            }
            Item::Restart => {
                self.restarts += 1;
                self.next_serial.clear();
            }
            _ => {}
        }
        Flow::Continue(())
    }
}
