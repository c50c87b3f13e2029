//! The chosen events in a part of one page.

use core::ops::ControlFlow;

use dovetrace_shared::kernel::{Abi, Page, Record};

use crate::tracefs::selection::{CHOSEN, Filter, PLACE, STACK};

/// One event.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Its stamp.
    pub at_ns: u64,
    /// Its kind's place in the selection.
    pub place: usize,
    /// Its bytes.
    pub record: Record<'a>,
}

/// Which records of a lane pass the filter.
#[derive(Clone, Copy)]
pub struct Sieve {
    /// What passes after a record that did.
    after_kept: u16,
    /// What passes after one that did not.
    pub(super) after_skipped: u16,
}

impl Sieve {
    /// The chosen events, with their stacks.
    pub const EVENTS: Self = Self { after_kept: CHOSEN | STACK, after_skipped: CHOSEN };
    /// Stacks alone.
    pub const STACKS: Self = Self { after_kept: STACK, after_skipped: STACK };

    /// The page's next event that passes, where at first those of the classes in `passing` do.
    #[inline(always)]
    fn next<'a>(self, page: &mut Page<'a>, filter: &Filter, mut passing: u16) -> Option<Event<'a>> {
        let (at_ns, record, class) = page.next_chosen(
            #[inline(always)]
            |id| {
                let class = filter[usize::from(id)];
                (class & core::mem::replace(&mut passing, self.after_skipped) != 0).then_some(class)
            },
        )?;
        Some(Event { at_ns, place: usize::from(class & PLACE), record })
    }

    /// How many of a page's records pass.
    pub fn count(self, page: &mut Page<'_>, filter: &Filter) -> u64 {
        core::iter::from_fn(|| self.next(page, filter, self.after_kept)).count() as u64
    }
}

/// Events that follow each other in one page, with none of another CPU's between them.
pub struct Stretch<'a> {
    /// The page's records after the last event that was taken, and that event's stamp.
    pub(super) rest: &'a [u8],
    pub(super) stamp: u64,
    /// The classes that pass next.
    pub(super) passing: u16,
    pub(super) limit_ns: u64,
    pub(super) sieve: Sieve,
    pub(super) filter: &'a Filter,
    pub(super) long_size: u8,
    pub(super) end: End,
}

/// Why a stretch ended.
pub(super) enum End {
    /// The sink paused.
    Pause,
    /// The next event has this stamp, past the limit.
    Limit(u64),
    /// The page ended, with this stamp.
    Page { stamp: u64, is_damaged: bool },
}

impl Stretch<'_> {
    /// Passes over the events before an instant.
    pub fn skip_before(&mut self, from_ns: u64) {
        let limit_ns = self.limit_ns;
        if self.stamp < from_ns {
            self.limit_ns = limit_ns.min(from_ns - 1);
            self.each(|_| ControlFlow::Continue(()));
        }
        self.limit_ns = limit_ns;
    }

    /// Calls `take` with each event until it breaks. Each sink has its own copy of this loop.
    #[inline(always)]
    pub fn each(&mut self, mut take: impl FnMut(Event<'_>) -> ControlFlow<()>) {
        let Self { sieve, filter, limit_ns, long_size, .. } = *self;
        // A constant byte order keeps the tests of it out of the loop.
        let abi = Abi { long_size, big_endian: cfg!(target_endian = "big") };
        let mut page = Page::resume(self.rest, self.stamp, abi);
        let (mut rest, mut stamp, mut passing) = (self.rest, self.stamp, self.passing);
        self.end = loop {
            let Some(event) = sieve.next(&mut page, filter, passing) else {
                break End::Page { stamp: page.stamp(), is_damaged: page.is_damaged() };
            };
            if event.at_ns > limit_ns {
                break End::Limit(event.at_ns);
            }
            (rest, stamp, passing) = (page.rest(), event.at_ns, sieve.after_kept);
            if let ControlFlow::Break(()) = take(event) {
                break End::Pause;
            }
        };
        (self.rest, self.stamp, self.passing) = (rest, stamp, passing);
    }
}
