//! Windows: asked for when something happens, and cut from the rings once their end has passed.

use core::ops::ControlFlow;

use dovetrace_shared::codec::Encoder;
use dovetrace_shared::least::least_by;
use dovetrace_shared::wire::Message;
use dovetrace_shared::wire::tagged::{self, Why, Window};

use super::store::{Parcel, Rank, Store};
use crate::fault::Result;
use crate::link::Channel;
use crate::memory::Arena;
use crate::recording::{Recording, Seen};
use crate::rings::{Loss, Sink, Stretch};
use crate::system::clock::{self, MILLISECOND};

/// A window's length where the user sets none. A quarter of it comes after what it is about.
const DEFAULT_WINDOW_NS: u64 = 2 * MILLISECOND;
/// The most bytes in a window. One that would have more is shortened.
pub const MAX_WINDOW_BYTES: usize = 32 << 10;
/// How many windows can wait for their end.
const MAX_OPEN: usize = 32;
/// Windows that overlap become one, up to this many times the length of the last.
const MAX_MERGED: u64 = 4;
/// A timer fires before its date, so a window starts this long before a cycle is due.
const LEAD_NS: u64 = 20_000;

/// A window to cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// What it must cover.
    pub from_ns: u64,
    pub to_ns: u64,
    /// The instant that it is about, and why.
    pub at_ns: u64,
    pub why: Why,
    /// The instant to cut the window around instead, if the rings no longer hold `at_ns`.
    pub else_ns: Option<u64>,
    /// How much it matters.
    pub rank: Rank,
}

impl Request {
    /// One that must cover only this instant.
    pub fn around(at_ns: u64, why: Why, rank: Rank) -> Self {
        Self { from_ns: at_ns, to_ns: at_ns, at_ns, else_ns: None, why, rank }
    }
}

/// The windows that wait for their end.
pub struct Requests {
    open: heapless::Vec<Request, MAX_OPEN>,
    length_ns: u64,
    dropped: u64,
}

impl Requests {
    /// None yet. Each is to have this length.
    pub fn new(length_ns: Option<u64>) -> Self {
        Self {
            open: heapless::Vec::new(),
            length_ns: length_ns.unwrap_or(DEFAULT_WINDOW_NS),
            dropped: 0,
        }
    }

    /// How much of a window's length comes before what it is about.
    fn before_ns(&self) -> u64 {
        self.length_ns - self.length_ns / 4
    }

    /// Asks for a window that covers at least what the request says.
    pub fn add(&mut self, mut new: Request) {
        let after_ns = self.length_ns - self.before_ns();
        new.from_ns =
            new.from_ns.saturating_sub(LEAD_NS).min(new.at_ns.saturating_sub(self.before_ns()));
        new.to_ns = new.to_ns.saturating_add(after_ns);
        let longest_ns = (new.to_ns - new.from_ns).saturating_mul(MAX_MERGED);
        for open in &mut self.open {
            let (from_ns, to_ns) = (open.from_ns.min(new.from_ns), open.to_ns.max(new.to_ns));
            // A long window may have to be shortened, and would then lose the lesser of the two.
            if new.from_ns <= open.to_ns
                && open.from_ns <= new.to_ns
                && to_ns - from_ns <= longest_ns
            {
                *open =
                    Request { from_ns, to_ns, ..if new.rank > open.rank { new } else { *open } };
                return;
            }
        }
        if self.open.push(new).is_err() {
            self.dropped += 1;
            let least = self.open.iter_mut().min_by_key(|open| open.rank);
            least.filter(|least| least.rank < new.rank).into_iter().for_each(|least| *least = new);
        }
    }

    /// Takes a window that ends by `by_ns`, or one whose instant is before `fading_ns`: its events
    /// would be overwritten before it ends.
    fn take_ended(&mut self, by_ns: u64, fading_ns: impl Fn() -> u64) -> Option<Request> {
        let ended = self.open.iter().position(|open| open.to_ns <= by_ns);
        let index = ended.or_else(|| {
            let (index, oldest) = least_by(self.open.iter().enumerate(), |(_, open)| open.at_ns)?;
            (oldest.at_ns < fading_ns()).then_some(index)
        })?;
        Some(self.open.remove(index))
    }

    /// Whether a window about this instant or an earlier one has yet to end.
    pub fn has_open(&self, by_ns: u64) -> bool {
        self.open.iter().any(|open| open.at_ns <= by_ns)
    }
}

/// Packs one window's events into a parcel, and breaks if they do not fit.
struct Packer<'s, 'a> {
    encoder: &'s mut Encoder,
    seen: &'s mut Seen<'a>,
    parcel: Parcel<'s>,
    from_ns: u64,
    is_refused: bool,
}

fn fitted(has_fitted: bool) -> ControlFlow<()> {
    if has_fitted { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

impl Packer<'_, '_> {
    fn flush(&mut self) -> ControlFlow<()> {
        while let Some(block) = self.encoder.next_block(Channel::PART) {
            fitted(self.parcel.add(&Message::WindowEvents(block.bytes)))?;
        }
        ControlFlow::Continue(())
    }

    fn pack(&mut self, recording: &Recording<'_>, window: Window) -> ControlFlow<()> {
        self.encoder.restart();
        fitted(self.parcel.add_tagged(&tagged::Message::Window(window)))?;
        let rings = &mut recording.rings();
        rings.rewind(window.from_ns);
        while rings.recall(window.to_ns, self).is_break() {
            if self.is_refused {
                return ControlFlow::Break(());
            }
            self.flush()?;
        }
        self.flush()?;
        fitted(self.parcel.add(&Message::WindowEnd))
    }
}

impl Sink for Packer<'_, '_> {
    fn events(&mut self, cpu: u32, events: &mut Stretch<'_>) {
        events.skip_before(self.from_ns);
        let packed = self.seen.pack(cpu, events, self.encoder, Channel::PART);
        self.is_refused |= packed.refused_ns.is_some();
    }

    /// A window starts after the last loss, and the host hears of that in the sums.
    fn gap(&mut self, _: u32, _: Loss, _: u64) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// Cuts windows, and keeps them for the host.
pub struct Windows<'a> {
    /// The windows.
    pub store: Store<'a>,
    /// Whether any window had to start later than asked, for want of room.
    pub are_short: bool,
    encoder: &'a mut Encoder,
    bytes: &'a mut [u8],
}

impl<'a> Windows<'a> {
    /// No window has been cut yet. One has at most `longest` bytes.
    pub fn new(
        arena: &mut Arena<'a>,
        store: Store<'a>,
        longest: usize,
        encoder: &'a mut Encoder,
    ) -> Result<Self> {
        Ok(Self {
            store,
            are_short: false,
            encoder,
            bytes: arena.bytes(longest.min(MAX_WINDOW_BYTES))?,
        })
    }

    /// Cuts the windows that end by this instant.
    pub fn cut_ended(&mut self, recording: &Recording<'_>, requests: &mut Requests, by_ns: u64) {
        self.store.dropped += core::mem::take(&mut requests.dropped);
        let fading_ns = || recording.rings().fading_until();
        while let Some(request) = requests.take_ended(by_ns, fading_ns) {
            let is_forgotten = || request.at_ns < recording.rings().held_since();
            if let Some(at_ns) = request.else_ns.filter(|_| is_forgotten()) {
                requests.add(Request::around(at_ns, request.why, request.rank));
            } else if self.store.wants(request.rank)
                && !self.cut(recording, request, requests.before_ns())
            {
                self.store.dropped += 1;
            }
        }
    }

    /// Cuts one window, and returns whether the rings had any of it.
    fn cut(
        &mut self,
        recording: &Recording<'_>,
        Request { from_ns, to_ns, at_ns, why, rank, .. }: Request,
        before_ns: u64,
    ) -> bool {
        let to_ns = to_ns.min(recording.rings().covered_ns());
        let whole_ns = recording.rings().whole_since(from_ns, to_ns);
        let from_ns = whole_ns.max(recording.rings().held_since());
        let wall_clock_ns = recording
            .setup
            .tracefs
            .live
            .then(|| (at_ns as i64).saturating_add(clock::wall_clock_offset_ns()));
        let mut window = Window { from_ns, to_ns, at_ns, wall_clock_ns, why };
        while window.from_ns < window.to_ns {
            let (encoder, seen) = (&mut *self.encoder, &mut *recording.seen());
            let mut packer = Packer {
                encoder,
                seen,
                parcel: Parcel::new(self.bytes),
                from_ns: window.from_ns,
                is_refused: false,
            };
            if packer.pack(recording, window).is_continue() {
                self.store.keep(rank, &packer.parcel);
                self.are_short |= window.from_ns > whole_ns.max(at_ns.saturating_sub(before_ns));
                return true;
            }
            // The longer side is halved.
            let middle_ns = at_ns.max(window.from_ns).min(window.to_ns);
            match (middle_ns - window.from_ns, window.to_ns - middle_ns) {
                (before, after) if before > after => window.from_ns += before.div_ceil(2),
                (_, after) => window.to_ns -= after.div_ceil(2),
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::super::store::Tier;
    use super::*;

    fn late(at_us: u64, by_us: u64) -> Request {
        let (at_ns, rank) = (at_us * 1000, Rank(Tier::Notable, by_us as i64));
        Request { to_ns: at_ns + by_us * 1000, ..Request::around(at_ns, Why::Late, rank) }
    }

    #[test]
    fn windows_that_overlap_become_one_about_the_worse() {
        let mut requests = Requests::new(None);
        [late(10_000, 60), late(11_000, 90), late(20_000, 70)]
            .into_iter()
            .for_each(|r| requests.add(r));
        assert_eq!(requests.take_ended(11_589_999, || 0), None);
        let first = Request { from_ns: 8_500_000, to_ns: 11_590_000, ..late(11_000, 90) };
        assert_eq!(requests.take_ended(first.to_ns, || 0), Some(first));
        assert_eq!(
            requests.take_ended(0, || 20_000_001).map(|second| second.at_ns),
            Some(20_000_000)
        );
    }

    #[test]
    fn past_the_limit_the_least_are_counted() {
        let mut requests = Requests::new(None);
        (1..=40).for_each(|n| requests.add(late(n * 10_000, n)));
        assert_eq!(
            (requests.dropped, requests.open.iter().map(|open| open.rank.1).min()),
            (8, Some(9))
        );
    }
}
