//! From the sources to one stream: a fixed ring for each CPU of each [`Source`], filled on a timer
//! and merged into a [`Sink`].
//!
//! The agent never sleeps on a source. The writer would have to wake it, which costs the real-time
//! CPU deferred work.

mod history;
mod lane;
mod merge;
#[cfg(test)]
mod progress;
mod records;
mod ring;
mod source;
mod stretch;

use core::ops::ControlFlow;

use dovetrace_shared::kernel::PageLayout;

use lane::{Lane, Round};
pub use merge::Sink;
use merge::{Cursor, LAST_NS, Pass};
pub use records::{CHOSEN, Encoding, Event, Filter, PlainWriter, STACK, Sieve, common_fields};
pub use ring::Ring;
pub use source::{Batch, Content, Loss, Source};
pub use stretch::Stretch;

use crate::fault::{Fault, Result};
use crate::flags::SPEED_UNIT;
use crate::memory::{Arena, List};
use crate::system::clock::MILLISECOND;

/// How often the sources are drained.
pub const DRAIN_MS: u64 = 50;
/// An event has its stamp before it is committed. This long after, it is taken to be there.
pub const COMMIT_NS: u64 = 20 * MILLISECOND;
/// The most sources in a recording.
const MAX_SOURCES: usize = 8;

/// The sources of a recording. Of equal stamps, the first one's go first.
pub type Feed<'a> = heapless::Vec<&'a mut dyn Source, MAX_SOURCES>;

/// How fast events become available.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// As they happen.
    Live,
    /// At this speed, in [`SPEED_UNIT`]s.
    Replay(u64),
    /// As fast as they are taken, so that none is dropped.
    Unpaced,
}

/// What the rings are made for.
#[derive(Clone, Copy)]
pub struct Design<'a> {
    /// One more than the highest CPU number.
    pub cpus: usize,
    /// The shape of the kernel's pages. No batch is larger than one.
    pub layout: PageLayout,
    /// The bytes asked for each ring of a source that [is bulk](Content::is_bulk).
    pub ring_bytes: usize,
    /// Which events pass.
    pub filter: &'a Filter,
    /// How fast they come.
    pub pace: Pace,
    /// Whether most of each ring is kept for history, as a watch needs.
    pub keeps_history: bool,
    /// The monotonic clock.
    pub clock: &'a dyn Fn() -> u64,
}

/// What a call of [`Rings::merge`] left to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    design: Design<'a>,
    sources: Feed<'a>,
    is_on: bool,
    lanes: List<'a, Lane<'a>>,
    cursors: List<'a, Cursor>,
    /// For reading the history.
    recall: List<'a, Cursor>,
    /// When the recording began, on the trace's clock and on the agent's.
    start_ns: u64,
    started_ns: u64,
    end_ns: u64,
    next_drain_ns: u64,
    /// The last round's horizon, and the instant up to which the rings have every event.
    horizon_ns: u64,
    filled_ns: u64,
    /// The latest stamp that the rings can hold.
    possible_ns: u64,
    /// The instant up to which every event has been passed on, and the latest event's stamp.
    merged_ns: u64,
    latest_ns: u64,
}

impl<'a> Rings<'a> {
    /// The most that one CPU of one source takes of an arena, with `ring_bytes` asked for its ring.
    pub fn lane_bytes(ring_bytes: usize, layout: PageLayout) -> usize {
        let tables = size_of::<Lane<'_>>() + 2 * size_of::<Cursor>();
        Ring::size(ring_bytes, layout.page_size as usize) + tables
    }

    /// Starts the sources. The recording begins now, or for a replay at its first batch.
    pub fn start(
        arena: &mut Arena<'a>,
        design: Design<'a>,
        sources: Feed<'a>,
        duration_ns: Option<u64>,
    ) -> Result<Self> {
        let (most, page_size) = (sources.len() * design.cpus, design.layout.page_size as usize);
        let (mut lanes, mut cursors) = (arena.list(most)?, arena.list(most)?);
        for (index, source) in sources.iter().enumerate() {
            let content = source.content();
            let size = Ring::size(if content.is_bulk { design.ring_bytes } else { 0 }, page_size);
            for cpu in (0..design.cpus as u32).filter(|&cpu| source.serves(cpu)) {
                lanes.push(Lane::new(
                    cpu,
                    index,
                    content,
                    Ring::new(arena.bytes(size)?, page_size),
                ));
                cursors.push(Cursor::before(0, content.sieve));
            }
        }
        let (recall, now_ns) = (arena.list(most)?, (design.clock)());
        let mut rings = Self {
            design,
            sources,
            is_on: true,
            lanes,
            cursors,
            recall,
            start_ns: now_ns,
            started_ns: now_ns,
            end_ns: LAST_NS,
            next_drain_ns: 0,
            horizon_ns: 0,
            filled_ns: 0,
            possible_ns: u64::MAX,
            merged_ns: 0,
            latest_ns: 0,
        };
        rings.sources.iter_mut().try_for_each(|source| source.switch(true))?;
        if design.pace != Pace::Live {
            rings.start_ns = rings.first_stamp().unwrap_or(0);
        }
        rings.end_ns = rings.start_ns.saturating_add(duration_ns.unwrap_or(LAST_NS)).min(LAST_NS);
        Ok(rings)
    }

    fn first_stamp(&mut self) -> Option<u64> {
        let round = self.round();
        let firsts = self.lanes.iter_mut().filter_map(|lane| {
            while lane.ring.end() == 0 && lane.dry_ns.is_none() {
                lane.read(self.sources[lane.source], &round);
            }
            lane.ring.batch(0).map(|batch| batch.stamp)
        });
        firsts.min()
    }

    /// When the recording began.
    pub fn start_ns(&self) -> u64 {
        self.start_ns
    }

    /// The present, on the trace's clock.
    pub fn now_ns(&self) -> u64 {
        match self.design.pace {
            Pace::Live => (self.design.clock)(),
            Pace::Replay(speed) => {
                let elapsed_us = ((self.design.clock)() - self.started_ns) / 1000;
                self.start_ns.saturating_add(elapsed_us.saturating_mul(speed) / (SPEED_UNIT / 1000))
            }
            Pace::Unpaced => self.latest_ns,
        }
    }

    /// Ends the recording at the present. The events up to then are still to be taken.
    pub fn stop(&mut self) {
        self.switch_off();
        self.end_ns = self.end_ns.min(self.now_ns());
    }

    fn switch_off(&mut self) {
        if core::mem::take(&mut self.is_on) {
            self.sources.iter_mut().for_each(|source| _ = source.switch(false));
        }
    }

    /// Whether it is a replay that waits for the link.
    pub fn can_wait(&self) -> bool {
        self.design.pace == Pace::Unpaced
    }

    /// The instant up to which every event has been passed on.
    pub fn merged_ns(&self) -> u64 {
        self.merged_ns
    }

    /// The same, but for a replay no later than its latest event.
    pub fn covered_ns(&self) -> u64 {
        match self.design.pace {
            Pace::Live => self.merged_ns,
            _ => self.merged_ns.min(self.latest_ns),
        }
    }

    /// What a source has to tell the user.
    pub fn take_warning(&mut self) -> Option<Fault> {
        self.sources.iter_mut().find_map(|source| source.take_warning())
    }

    /// Whether a ring was too full to reach the horizon.
    fn is_behind(&self) -> bool {
        self.filled_ns < self.horizon_ns
    }

    fn round(&self) -> Round<'a> {
        Round {
            filter: self.design.filter,
            long_size: self.design.layout.abi.long_size,
            horizon_ns: self.horizon_ns,
            possible_ns: None,
            quarters: if self.design.keeps_history { 1 } else { 4 },
            shed_above: None,
        }
    }

    fn fill(&mut self, shed_above: Option<u64>) {
        let (Design { pace, clock, .. }, now_ns) = (self.design, self.now_ns());
        if now_ns > self.end_ns {
            self.switch_off();
        }
        // A round that is behind keeps its horizon, so that it ends even if reading causes events.
        if !self.is_behind() || shed_above.is_some() {
            self.horizon_ns = match pace {
                Pace::Live => now_ns.saturating_sub(COMMIT_NS),
                Pace::Replay(_) => now_ns,
                Pace::Unpaced => LAST_NS,
            };
        }
        self.horizon_ns = self.horizon_ns.min(self.end_ns);
        let possible_ns = (pace == Pace::Live).then_some(|| clock() + COMMIT_NS);
        let possible_ns = possible_ns.as_ref().map(|it| it as &dyn Fn() -> u64);
        let round = Round { possible_ns, shed_above, ..self.round() };
        for (lane, cursor) in self.lanes.iter_mut().zip(self.cursors.iter()) {
            lane.fill(self.sources[lane.source], cursor.reader(), &round);
        }
        for (index, source) in self.sources.iter_mut().enumerate() {
            source.end_round();
            let Some(until_ns) = source.outage() else { continue };
            let lanes = self.lanes.iter_mut().zip(self.cursors.iter());
            for (lane, cursor) in lanes.filter(|(lane, _)| lane.source == index) {
                lane.void(until_ns.min(self.end_ns), cursor.reader(), &round);
            }
        }
        let lanes = self.lanes.iter().zip(self.cursors.iter());
        let complete =
            lanes.map(|(lane, cursor)| lane.complete_ns(cursor.reader(), self.horizon_ns));
        self.filled_ns = complete.fold(self.horizon_ns, u64::min);
        self.possible_ns = possible_ns.map_or(u64::MAX, |possible_ns| possible_ns());
        self.next_drain_ns = clock() + DRAIN_MS * MILLISECOND;
    }

    /// For when the link is behind: drops batches, and counts them, before the kernel's buffer of
    /// `buffer_kb` overflows.
    pub fn shed(&mut self, buffer_kb: u32) {
        if !self.can_wait() && (self.design.clock)() >= self.next_drain_ns {
            self.fill(Some(u64::from(buffer_kb) * 1024 / 2));
        }
    }

    /// Passes on the next events and losses: at most a ring's worth of each lane.
    pub fn merge(&mut self, sink: &mut dyn Sink) -> Left {
        let is_due = self.can_wait() || (self.design.clock)() >= self.next_drain_ns;
        if self.merged_ns >= self.filled_ns && (is_due || self.is_behind()) {
            self.fill(None);
        }
        let mut pass = Pass { latest_ns: self.latest_ns, ..self.pass(sink) };
        let flow = pass.merge(&self.lanes, &mut self.cursors, self.filled_ns);
        self.latest_ns = pass.latest_ns;
        if flow.is_break() {
            return Left::More;
        }
        self.merged_ns = self.merged_ns.max(self.filled_ns);
        if self.is_behind() {
            Left::More
        } else if self.horizon_ns < self.end_ns && !self.replay_is_over() {
            Left::NothingYet
        } else if self.last_gaps(sink).is_break() {
            Left::More
        } else {
            Left::Nothing
        }
    }

    fn pass<'p>(&self, sink: &'p mut dyn Sink) -> Pass<'p>
    where
        'a: 'p,
    {
        let (Design { filter, layout, .. }, possible_ns) = (self.design, self.possible_ns);
        Pass { filter, long_size: layout.abi.long_size, sink, possible_ns, latest_ns: 0 }
    }

    fn replay_is_over(&self) -> bool {
        self.design.pace != Pace::Live
            && self.lanes.iter().all(|lane| lane.dry_ns.is_some())
            && self.cursors.iter().all(Cursor::is_at_end)
    }

    /// Passes on the losses that no batch has carried. Those of a replay that was cut short may lie
    /// in its rest.
    fn last_gaps(&mut self, sink: &mut dyn Sink) -> ControlFlow<()> {
        let is_whole = self.design.pace == Pace::Live || self.replay_is_over();
        let end_ns = self.covered_ns();
        self.lanes.iter_mut().try_for_each(|lane| {
            let mut loss = lane.take_loss();
            if is_whole {
                loss.add(self.sources[lane.source].last_loss(lane.cpu));
            }
            if loss.is_none() {
                ControlFlow::Continue(())
            } else {
                sink.gap(lane.cpu, loss, end_ns)
            }
        })
    }
}
