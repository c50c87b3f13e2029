//! From the kernel's rings to one stream: a fixed ring for each CPU, filled on a timer.
//!
//! The agent never sleeps on a kernel ring. The writer would have to wake it, which costs the
//! real-time CPU deferred work.

mod lane;
mod merge;
mod ring;
mod sampler;
mod stretch;

use core::ops::ControlFlow;

use dovetrace_shared::kernel::PageLayout;
use nix::errno::Errno;
use nix::fcntl::OFlag;

use lane::{Lane, Round, Tap};
pub use merge::Sink;
use merge::{Cursor, LAST_NS, Pass};
pub use ring::{Loss, Ring};
use sampler::Sampler;
pub use sampler::sampled_frames;
use stretch::Sieve;
pub use stretch::{Event, Stretch};

use crate::fault::{Context, Result};
use crate::flags::SPEED_UNIT;
use crate::memory::{Arena, List};
use crate::system::clock::{self, MILLISECOND};
use crate::system::file::Folder;
use crate::tracefs::{Tracefs, selection::Filter};

/// How often the kernel's rings are drained.
pub const DRAIN_MS: u64 = 50;
/// An event has its stamp before it is committed. This long after, it is taken to be there.
const COMMIT_NS: u64 = 20 * MILLISECOND;
/// A CPU has a lane for its events, one for the stacks of mode switches, and one for samples.
const LANES_PER_CPU: usize = 3;

/// How fast pages become available.
#[derive(Clone, Copy)]
pub enum Pace {
    /// As the kernel writes them.
    Live,
    /// At this speed, in [`SPEED_UNIT`]s.
    Replay(u64),
    /// As fast as they are taken, so that none is dropped.
    Unpaced,
}

/// What a call of [`Rings::merge`] left to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Left {
    /// More is there now.
    More,
    /// Nothing until the next drain.
    NothingYet,
    /// The recording is over.
    Nothing,
}

/// All lanes, and the stream's place in them.
pub struct Rings<'a> {
    lanes: List<'a, Lane<'a>>,
    cursors: List<'a, Cursor>,
    /// For reading the history.
    recall: List<'a, Cursor>,
    layout: PageLayout,
    filter: &'a Filter,
    pace: Pace,
    /// How many quarters of each ring may be unread.
    quarters: u64,
    /// When the recording began, on the trace's clock and on the agent's.
    start_ns: u64,
    started_ns: u64,
    end_ns: u64,
    next_drain_ns: u64,
    /// The last round's horizon, and the instant up to which the rings have every event.
    horizon_ns: u64,
    filled_ns: u64,
    /// Whether a ring was too full to reach the horizon.
    behind: bool,
    /// The instant up to which every event has been passed on, and the latest event's stamp.
    merged_ns: u64,
    latest_ns: u64,
}

impl<'a> Rings<'a> {
    /// The most that they take of an arena, with `ring_bytes` asked for each CPU's events.
    pub fn bytes(tracefs: &Tracefs<'_>, ring_bytes: usize) -> usize {
        let tables = LANES_PER_CPU * (size_of::<Lane<'_>>() + 2 * size_of::<Cursor>());
        let others = if tracefs.live { 2 * Ring::size(0, tracefs.layout) } else { 0 };
        tracefs.cpus.saturating_mul(Ring::size(ring_bytes, tracefs.layout) + others + tables)
    }

    /// Rings with no lanes yet. Those of a watch keep most of their room for history.
    pub fn new(
        arena: &mut Arena<'a>,
        (cpus, layout): (usize, PageLayout),
        filter: &'a Filter,
        pace: Pace,
        keep_history: bool,
    ) -> Result<Self> {
        Ok(Self {
            lanes: arena.list(LANES_PER_CPU * cpus)?,
            cursors: arena.list(LANES_PER_CPU * cpus)?,
            recall: arena.list(LANES_PER_CPU * cpus)?,
            layout,
            filter,
            pace,
            quarters: if keep_history { 1 } else { 4 },
            start_ns: 0,
            started_ns: 0,
            end_ns: LAST_NS,
            next_drain_ns: 0,
            horizon_ns: 0,
            filled_ns: 0,
            behind: false,
            merged_ns: 0,
            latest_ns: 0,
        })
    }

    fn add(&mut self, cpu: u32, tap: Tap<'a>, sieve: Sieve, bytes: &'a mut [u8]) {
        self.lanes.push(Lane::new(cpu, tap, sieve, Ring::new(bytes, self.layout)));
        self.cursors.push(Cursor::before(0, sieve));
    }

    /// Adds a CPU's `trace_pipe_raw` under `folder`, if it has one. With no `ring_bytes`, only its
    /// stacks are taken.
    pub fn add_pipe(
        &mut self,
        arena: &mut Arena<'a>,
        folder: &'a Folder,
        cpu: u32,
        ring_bytes: Option<usize>,
    ) -> Result<()> {
        let path = format_args!("per_cpu/cpu{cpu}/trace_pipe_raw");
        // A replay waits for its pages, which may come through a named pipe.
        let is_live = matches!(self.pace, Pace::Live);
        let flags = if is_live { OFlag::O_NONBLOCK } else { OFlag::O_RDONLY };
        let pipe = match folder.open(path, flags) {
            Err(Errno::ENOENT | Errno::ENODEV) => return Ok(()),
            opened => opened.cannot(format_args!("open {path}"))?,
        };
        let bytes = arena.bytes(Ring::size(ring_bytes.unwrap_or(0), self.layout))?;
        let sieve = if ring_bytes.is_some() { Sieve::EVENTS } else { Sieve::STACKS };
        self.add(cpu, Tap::Pipe(pipe, folder), sieve, bytes);
        Ok(())
    }

    /// Samples a CPU's stack, if it is online.
    pub fn add_samples(&mut self, arena: &mut Arena<'a>, cpu: u32, hz: u32) -> Result<()> {
        if let Some(sampler) = Sampler::open(cpu, hz)? {
            let bytes = arena.bytes(Ring::size(0, self.layout))?;
            self.add(cpu, Tap::Samples(sampler), Sieve::EVENTS, bytes);
        }
        Ok(())
    }

    /// Begins the recording: now, or for a replay at its first page.
    pub fn start(&mut self, duration_ns: Option<u64>) {
        self.started_ns = clock::now_ns();
        self.start_ns = self.started_ns;
        if !matches!(self.pace, Pace::Live) {
            let round = self.round(0, None);
            let firsts = self.lanes.iter_mut().filter_map(|lane| {
                while lane.ring.end() == 0 && lane.read(&round) {}
                lane.ring.page(0).map(|page| page.stamp)
            });
            self.start_ns = firsts.min().unwrap_or(0);
        }
        self.end_ns = self.start_ns.saturating_add(duration_ns.unwrap_or(LAST_NS)).min(LAST_NS);
    }

    /// When the recording began.
    pub fn start_ns(&self) -> u64 {
        self.start_ns
    }

    /// The present, on the trace's clock.
    pub fn now_ns(&self) -> u64 {
        match self.pace {
            Pace::Live => clock::now_ns(),
            Pace::Replay(speed) => {
                let elapsed_us = (clock::now_ns() - self.started_ns) / 1000;
                self.start_ns.saturating_add(elapsed_us.saturating_mul(speed) / (SPEED_UNIT / 1000))
            }
            Pace::Unpaced => self.latest_ns,
        }
    }

    /// Ends the recording at the present.
    pub fn stop(&mut self) {
        self.end_ns = self.end_ns.min(self.now_ns());
    }

    /// Whether the recording's end has come, though events may be left.
    pub fn is_past_end(&self) -> bool {
        self.horizon_ns == self.end_ns
    }

    /// Whether it is a replay that waits for the link.
    pub fn can_wait(&self) -> bool {
        matches!(self.pace, Pace::Unpaced)
    }

    /// The instant up to which every event has been passed on.
    pub fn merged_ns(&self) -> u64 {
        self.merged_ns
    }

    /// The same, but for a replay no later than its latest event.
    pub fn covered_ns(&self) -> u64 {
        match self.pace {
            Pace::Live => self.merged_ns,
            _ => self.merged_ns.min(self.latest_ns),
        }
    }

    fn round(&self, horizon_ns: u64, shed_above: Option<u64>) -> Round<'a> {
        let Self { layout, filter, quarters, .. } = *self;
        Round { layout, filter, horizon_ns, quarters, shed_above }
    }

    fn fill(&mut self, shed_above: Option<u64>) {
        let horizon_ns = match self.pace {
            Pace::Live => self.now_ns().saturating_sub(COMMIT_NS),
            Pace::Replay(_) => self.now_ns(),
            Pace::Unpaced => LAST_NS,
        };
        // A round that is behind keeps its horizon, so that it ends even if reading causes events.
        if !self.behind || shed_above.is_some() {
            self.horizon_ns = horizon_ns;
        }
        self.horizon_ns = self.horizon_ns.min(self.end_ns);
        let round = self.round(self.horizon_ns, shed_above);
        let lanes = self.lanes.iter_mut().zip(self.cursors.iter());
        let short_ns = lanes.filter_map(|(lane, cursor)| lane.fill(cursor, &round)).min();
        self.behind = short_ns.is_some();
        self.filled_ns = short_ns.unwrap_or(LAST_NS).min(self.horizon_ns);
        self.next_drain_ns = clock::now_ns() + DRAIN_MS * MILLISECOND;
    }

    /// For when the link is behind: drops pages, and counts them, before the kernel's buffer of
    /// `buffer_kb` overflows.
    pub fn shed(&mut self, buffer_kb: u32) {
        if !self.can_wait() && clock::now_ns() >= self.next_drain_ns {
            self.fill(Some(u64::from(buffer_kb) * 1024 / 2));
        }
    }

    /// Passes on the next events: at most a ring's worth of each CPU.
    pub fn merge(&mut self, sink: &mut dyn Sink) -> Left {
        if self.merged_ns >= self.filled_ns {
            if !self.behind && !self.can_wait() && clock::now_ns() < self.next_drain_ns {
                return Left::NothingYet;
            }
            self.fill(None);
        }
        let (filter, long_size, latest_ns) =
            (self.filter, self.layout.abi.long_size, self.latest_ns);
        let mut pass = Pass { filter, long_size, sink, latest_ns };
        let flow = pass.merge(&self.lanes, &mut self.cursors, self.filled_ns);
        self.latest_ns = pass.latest_ns;
        if flow.is_break() {
            return Left::More;
        }
        self.merged_ns = self.merged_ns.max(self.filled_ns);
        if self.behind {
            Left::More
        } else if self.is_past_end() || self.replay_is_over() {
            Left::Nothing
        } else {
            Left::NothingYet
        }
    }

    fn replay_is_over(&self) -> bool {
        !matches!(self.pace, Pace::Live)
            && self.lanes.iter().all(|lane| lane.dry)
            && self.cursors.iter().all(|cursor| cursor.next_ns().is_none())
    }

    /// At the end: passes on the losses that no page has carried.
    pub fn last_gaps(&mut self, sink: &mut dyn Sink) -> ControlFlow<()> {
        let whole = matches!(self.pace, Pace::Live) || self.replay_is_over();
        let end_ns = self.covered_ns();
        self.lanes.iter_mut().try_for_each(|lane| match lane.last_loss(whole) {
            loss if loss.is_none() => ControlFlow::Continue(()),
            loss => sink.gap(lane.cpu, loss, end_ns),
        })
    }

    /// The instant from which on no ring has forgotten an event.
    pub fn held_since(&self) -> u64 {
        let lapped = self.lanes.iter().map(|lane| &lane.ring).filter(|ring| ring.oldest() > 0);
        let oldest = lapped.filter_map(|ring| ring.page(ring.oldest()));
        oldest.map(|page| page.stamp.saturating_add(1)).max().unwrap_or(0)
    }

    /// The instant before which the next drain but one may make a ring forget events.
    pub fn fading_until(&self) -> u64 {
        let fading = self.lanes.iter().filter_map(|Lane { ring, .. }| {
            let pages = ring.pages(ring.oldest());
            pages.take_while(|page| ring.end() - page.position > ring.reach() / 2).last()
        });
        fading.map(|page| page.stamp).max().unwrap_or(0)
    }

    /// The earliest instant, from `from_ns` on, since which no event was lost up to `to_ns`.
    pub fn whole_since(&self, from_ns: u64, to_ns: u64) -> u64 {
        let lossy = self.lanes.iter().filter(|lane| lane.whole_ns > from_ns);
        let since = lossy.flat_map(|Lane { ring, .. }| {
            ring.pages(ring.oldest()).scan(0, |before, page| {
                let began = core::mem::replace(before, page.stamp);
                (began <= to_ns).then_some(if page.loss.is_none() { 0 } else { page.stamp })
            })
        });
        since.fold(from_ns.max(self.start_ns), u64::max)
    }

    /// Has [`recall`](Self::recall) begin at the page that holds `from_ns`.
    pub fn rewind(&mut self, from_ns: u64) {
        self.recall.clear();
        for Lane { ring, sieve, .. } in self.lanes.iter() {
            let earlier = ring.pages(ring.oldest()).take_while(|page| page.stamp < from_ns);
            let start = earlier.last().map_or(ring.oldest(), |page| page.position);
            self.recall.push(Cursor::before(start, *sieve));
        }
    }

    /// Passes on again the next events up to `to_ns`.
    pub fn recall(&mut self, to_ns: u64, sink: &mut dyn Sink) -> ControlFlow<()> {
        let (filter, long_size) = (self.filter, self.layout.abi.long_size);
        Pass { filter, long_size, sink, latest_ns: 0 }.merge(&self.lanes, &mut self.recall, to_ns)
    }
}
