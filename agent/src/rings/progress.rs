//! Progress as a property: whatever the rates of the sources, the sink and the link, each event is
//! passed on or counted, in order, and the recording ends on time. The clock is simulated.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use dovetrace_shared::kernel::{Abi, PageLayout};
use fastrand::Rng;

use super::*;

const START_NS: u64 = 1000 * MILLISECOND;
const DURATION_NS: u64 = 600 * MILLISECOND;
const END_NS: u64 = START_NS + DURATION_NS;
const PAGE: usize = 512;
const CPUS: usize = 3;
/// The most records that a source holds for one CPU, and the longest that the sink takes for one.
const MOST_HELD: usize = 2000;
const SLOWEST_NS: u64 = 200_000;
/// The longest that the link holds the sink up.
const LONGEST_WAIT_NS: u64 = 300 * MILLISECOND;

/// A number in a range, with each order of magnitude as likely as the next.
fn any_scale(rng: &mut Rng, least: u64, most: u64) -> u64 {
    (least as f64 * (most as f64 / least as f64).powf(rng.f64())) as u64
}

/// One CPU's buffer in a source. It overwrites its oldest records, as the kernel's does.
struct Buffer {
    held: VecDeque<u64>,
    capacity: usize,
    overwritten: u64,
    next_ns: u64,
    /// The mean time between records, in the present burst.
    period_ns: u64,
    burst_end_ns: u64,
}

struct Simulated<'a> {
    now_ns: &'a Cell<u64>,
    /// For each CPU, the records that there were up to the end.
    produced: &'a RefCell<[u64; CPUS]>,
    rng: Rng,
    buffers: [Buffer; CPUS],
    is_bulk: bool,
    longest: u16,
    least_period_ns: u64,
    /// When its records are not to be trusted.
    outage_ns: Range<u64>,
    has_told_of_outage: bool,
    off_ns: Option<u64>,
}

impl Simulated<'_> {
    fn produce(&mut self, cpu: usize) {
        let (buffer, rng) = (&mut self.buffers[cpu], &mut self.rng);
        while buffer.next_ns <= self.now_ns.get().min(END_NS) {
            if buffer.held.len() == buffer.capacity {
                buffer.held.pop_front();
                buffer.overwritten += 1;
            }
            buffer.held.push_back(buffer.next_ns);
            self.produced.borrow_mut()[cpu] += 1;
            if buffer.next_ns >= buffer.burst_end_ns {
                buffer.period_ns = any_scale(rng, self.least_period_ns, DURATION_NS);
                buffer.burst_end_ns = buffer.next_ns + rng.u64(..DURATION_NS / 2);
            }
            // Some have equal stamps.
            buffer.next_ns += rng.u64(..4) * rng.u64(..=buffer.period_ns);
        }
    }
}

impl Source for Simulated<'_> {
    fn content(&self) -> Content {
        Content { encoding: Encoding::Plain, sieve: Sieve::EVENTS, is_bulk: self.is_bulk }
    }

    fn serves(&self, _: u32) -> bool {
        true
    }

    fn switch(&mut self, on: bool) -> Result<()> {
        self.off_ns = (!on).then(|| self.now_ns.get());
        Ok(())
    }

    fn read(&mut self, cpu: u32, room: &mut [u8]) -> Option<Batch> {
        self.now_ns.set(self.now_ns.get() + 2000);
        self.produce(cpu as usize);
        let (buffer, mut writer) = (&mut self.buffers[cpu as usize], PlainWriter::new(room));
        while let Some(&at_ns) = buffer.held.front() {
            // In an outage the clock is another, and the records are marked to be told from others.
            let is_false = self.outage_ns.contains(&at_ns);
            let at_ns = if is_false { self.rng.u64(..2 * END_NS) } else { at_ns };
            let Some(record) = writer.push(at_ns, self.rng.u16(8..=self.longest)) else { break };
            record.fill(u8::from(is_false));
            buffer.held.pop_front();
        }
        let (stamp, length) = writer.written()?;
        let loss = Loss { kernel: std::mem::take(&mut buffer.overwritten), ..Loss::default() };
        Some(Batch { stamp, records: 0..length, loss })
    }

    fn outage(&mut self) -> Option<u64> {
        let now_ns = self.now_ns.get();
        if self.outage_ns.is_empty() || now_ns < self.outage_ns.start || self.has_told_of_outage {
            return None;
        }
        self.has_told_of_outage = now_ns >= self.outage_ns.end;
        for cpu in 0..CPUS {
            self.produce(cpu);
            self.buffers[cpu].held.clear();
        }
        Some(now_ns.max(self.outage_ns.end))
    }
}

/// Takes its time over each event, and checks it.
struct Checker<'a> {
    now_ns: &'a Cell<u64>,
    cost_ns: u64,
    /// It pauses after this many events.
    block: u64,
    taken: u64,
    latest_ns: u64,
    accounted: [u64; CPUS],
    /// For each CPU, the end of the last loss of unknown size.
    unknown_ns: [u64; CPUS],
}

impl Sink for Checker<'_> {
    fn events(&mut self, cpu: u32, events: &mut Stretch<'_>) {
        events.each(|Event { at_ns, record, .. }| {
            assert!(at_ns >= self.latest_ns, "an event is out of order");
            assert_eq!(record.id(), 0, "an event of an outage was passed on");
            (self.latest_ns, self.taken) = (at_ns, self.taken + 1);
            self.accounted[cpu as usize] += 1;
            self.now_ns.set(self.now_ns.get() + self.cost_ns);
            match self.taken % self.block {
                0 => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        });
    }

    fn gap(&mut self, cpu: u32, loss: Loss, to_ns: u64) -> ControlFlow<()> {
        self.accounted[cpu as usize] += loss.kernel + loss.agent;
        if loss.uncounted {
            self.unknown_ns[cpu as usize] = to_ns.max(self.unknown_ns[cpu as usize]);
        }
        ControlFlow::Break(())
    }
}

/// Runs one recording, and gives the share of its events that were passed on.
fn record(seed: u64) -> f64 {
    let rng = &mut Rng::with_seed(seed);
    let (now_ns, produced) = (&Cell::new(START_NS), &RefCell::new([0; CPUS]));
    let from_ns = rng.u64(START_NS..END_NS);
    let outage_ns = from_ns..if seed.is_multiple_of(4) { rng.u64(from_ns..END_NS) + 1 } else { 0 };
    let mut sources = Vec::from_iter((0..rng.usize(1..=3)).map(|index| Simulated {
        now_ns,
        produced,
        buffers: [(); CPUS].map(|()| Buffer {
            held: VecDeque::new(),
            capacity: any_scale(rng, 10, MOST_HELD as u64) as usize,
            overwritten: 0,
            next_ns: START_NS + any_scale(rng, 1, DURATION_NS),
            period_ns: 0,
            burst_end_ns: 0,
        }),
        is_bulk: index == 0,
        least_period_ns: if seed.is_multiple_of(5) { 10 * MILLISECOND } else { 20_000 },
        longest: any_scale(rng, 8, PAGE as u64 - 10) as u16,
        outage_ns: if index == 0 { outage_ns.clone() } else { 0..0 },
        has_told_of_outage: false,
        off_ns: None,
        rng: rng.fork(),
    }));
    let mut sink = Checker {
        now_ns,
        cost_ns: any_scale(rng, 100, SLOWEST_NS),
        block: any_scale(rng, 10, 10_000),
        taken: 0,
        latest_ns: 0,
        accounted: [0; CPUS],
        unknown_ns: [0; CPUS],
    };
    let design = Design {
        cpus: CPUS,
        layout: PageLayout { abi: Abi::LITTLE_64, page_size: PAGE as u32 },
        ring_bytes: rng.usize(..32 * PAGE),
        filter: &[CHOSEN; _],
        pace: Pace::Live,
        keeps_history: rng.bool(),
        clock: &|| now_ns.get(),
    };
    let bytes = sources.len() * CPUS * Rings::lane_bytes(design.ring_bytes, design.layout);
    let mut arena = Arena::map(bytes + 64).unwrap();
    let feed = sources.iter_mut().map(|source| source as _).collect();
    let mut rings = Rings::start(&mut arena.lend(), design, feed, Some(DURATION_NS)).unwrap();

    // At the end, no more can be left to do than the sources and the rings hold.
    let held = (3 * CPUS * (MOST_HELD + 32 * PAGE / 18)) as u64;
    let deadline_ns = END_NS + 2 * LONGEST_WAIT_NS + held * (sink.cost_ns + 4000);
    let (has_slow_link, shed_kb) = (rng.bool(), rng.u32(1..64));
    let (mut idle_calls, mut state) = (0, (0, 0));
    loop {
        match rings.merge(&mut sink) {
            Left::Nothing => break,
            Left::NothingYet => now_ns.set(now_ns.get() + DRAIN_MS * MILLISECOND),
            Left::More => {}
        }
        let before = std::mem::replace(&mut state, (sink.taken, rings.merged_ns()));
        idle_calls = if before == state { idle_calls + 1 } else { 0 };
        assert!(idle_calls < 1000, "it spins");
        assert!(now_ns.get() < deadline_ns, "it is late");
        if has_slow_link && now_ns.get() < END_NS && rng.u8(..8) == 0 {
            for _ in 0..rng.u64(..LONGEST_WAIT_NS / MILLISECOND / DRAIN_MS) {
                now_ns.set(now_ns.get() + DRAIN_MS * MILLISECOND);
                rings.shed(shed_kb);
            }
        }
    }
    assert_eq!(rings.merged_ns(), END_NS);
    drop(rings);
    for source in &mut sources {
        assert!(source.off_ns >= Some(END_NS));
        (0..CPUS).for_each(|cpu| source.produce(cpu));
    }
    if outage_ns.is_empty() {
        assert_eq!((sink.accounted, sink.unknown_ns), (*produced.borrow(), [0; CPUS]));
    } else {
        assert!(sink.unknown_ns.iter().all(|&ns| ns >= outage_ns.end), "an outage is no loss");
    }
    sink.taken as f64 / produced.borrow().iter().sum::<u64>().max(1) as f64
}

#[test]
fn under_any_mix_of_rates_each_event_is_passed_on_or_counted_and_the_end_comes() {
    let shares = Vec::from_iter((0..2000).map(|seed| {
        std::panic::catch_unwind(|| record(seed)).unwrap_or_else(|_| panic!("with seed {seed}"))
    }));
    // The mixes reach from no loss to mostly loss.
    assert!(shares.iter().filter(|&&share| share == 1.0).count() > 20);
    assert!(shares.iter().filter(|&&share| share < 0.5).count() > 200);
}
