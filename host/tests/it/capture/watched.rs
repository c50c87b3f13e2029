//! A made-up watch in real frames.

use std::path::{Path, PathBuf};

use dovetrace_shared::kernel::{Abi, PageLayout};
use dovetrace_shared::track::{Class, Finding, Scale, Segment, Stats, Thread, Wakeup};
use dovetrace_shared::wire::{Begin, List, MAGIC, Message, Sender, Watch, Why, Window, facts};

pub const SECOND: u64 = 1_000_000_000;

/// A watching agent with no peer.
pub struct Watched {
    pub bytes: Vec<u8>,
    sender: Box<Sender>,
    from_ns: u64,
}

impl Watched {
    /// Opens a channel to the watch of this boot, which began at `from_ns`.
    pub fn new(boot: u8, from_ns: u64) -> Self {
        Self::in_channel(boot.into(), boot, from_ns, false)
    }

    /// The same for a replay, which alone may come to an end by itself.
    pub fn replayed(from_ns: u64) -> Self {
        Self::in_channel(1, 1, from_ns, true)
    }

    pub fn in_channel(channel: u16, boot: u8, from_ns: u64, replay: bool) -> Self {
        let mut watched = Self { bytes: Vec::new(), sender: Box::default(), from_ns };
        watched.sender.open(channel, false);
        watched.send(&Message::Begin(Begin {
            boot: [boot; 16],
            recording: boot.into(),
            pages: Some(PageLayout { abi: Abi::LITTLE_64, page_size: 4096 }),
            cpus: 1,
            replay,
            watch: Some(Watch::default()),
        }));
        watched
    }

    pub fn send(&mut self, message: &Message<'_>) {
        self.send_encoded(&postcard::to_stdvec(message).unwrap());
    }

    pub fn send_encoded(&mut self, message: &[u8]) {
        self.sender.send_encoded(message).unwrap();
        self.bytes.extend(self.sender.pending());
        self.sender.wrote(self.sender.pending().len());
    }

    pub fn wall_clock_offset(&mut self, ns: u64) {
        let value = ns.to_string();
        self.send(&Message::Fact { key: facts::WALL_CLOCK_OFFSET_NS, value: value.as_bytes() });
    }

    /// Sends a thread's sums, with all its wake-ups in the bucket of the least.
    pub fn sums(&mut self, stats: &Stats) {
        self.send(&Message::ThreadSums(stats.clone()));
        let bucket = (Scale::COARSE.bucket(stats.latency.min_ns), stats.latency.count);
        let serial = stats.thread.serial;
        self.send(&Message::Buckets { serial, counts: List::of([bucket], &mut [0; 64]) });
    }

    /// Closes a round of sums, this long after the watch began.
    pub fn summary(&mut self, after_ns: u64) {
        let (from_ns, to_ns) = (self.from_ns, self.from_ns + after_ns);
        self.send(&Message::Summary { from_ns, to_ns, dropped_windows: 0, untracked: 0 });
    }

    /// Sends a late wake-up, and counts it in `stats`.
    pub fn late(&mut self, stats: &mut Stats, due_ns: u64, latency_ns: i64) {
        let segments = [Segment { ns: latency_ns, ..Segment::default() }].into_iter().collect();
        let wakeup = Wakeup { due_ns, latency_ns, late: true, segments, ..Wakeup::default() };
        let finding = Finding::Wakeup(wakeup);
        stats.count(&finding);
        self.send(&Message::Finding(stats.thread, finding));
    }

    /// Sends a window that has no events.
    pub fn window(&mut self, at_ns: u64, wall_clock_ns: Option<u64>) {
        let (wall_clock_ns, why) = (wall_clock_ns.map(|ns| ns as i64), Why::Late);
        let window = Window { from_ns: at_ns, to_ns: at_ns + 1, at_ns, wall_clock_ns, why };
        self.send(&Message::Window(window));
        self.send(&Message::WindowEnd);
    }

    pub fn end(&mut self) {
        self.send(&Message::End { tallies: List::default(), error: None });
    }

    /// Ends the channel, and stores it as a capture in `folder`.
    pub fn save(mut self, folder: &Path, name: &str) -> PathBuf {
        self.end();
        std::fs::write(folder.join(name), [MAGIC, &self.bytes].concat()).unwrap();
        folder.join(name)
    }
}

/// The sums of a 1 kHz loop whose every wake-up took 10 µs.
pub fn steady(serial: u64, name: &str, wakeups: u64) -> Stats {
    let (pid, name, class) = (100 + serial as i32, name.into(), Class::LinuxRealTime);
    let mut stats = Stats {
        thread: Thread { serial, pid, name, class, priority: 80, ..Thread::default() },
        ..Stats::default()
    };
    for _ in 0..wakeups {
        stats.latency.add(10_000);
        stats.response.add(20_000);
        stats.period.add(1_000_000);
    }
    stats.thread.waiting_ns = wakeups * 1_000_000;
    stats
}
