//! One recording from start to end: the rings that its sources feed, and what it has learnt from
//! their events.

mod seen;
mod wanted;

use core::cell::{RefCell, RefMut};

use dovetrace_shared::wire::{List, MAX_MESSAGE, Tally};

pub use seen::{Packed, Seen};
pub use wanted::{Keys, Set};

use crate::fault::{Fault, Result, Words};
use crate::flags::Flags;
use crate::memory::Arena;
use crate::rings::{Design, Left, Pace, Ring, Rings, Sink};
use crate::setup::Setup;
use crate::sources::{Sources, StackCopies, Warnings};
use crate::system::clock;
use crate::tracefs::formats::Formats;
use crate::tracefs::{Tracefs, selection::Selection};

/// The default ring for each CPU, in KiB.
const RING_KB: usize = 128;
/// Room for the counts of all CPUs in one message.
pub const TALLY_BYTES: usize = MAX_MESSAGE - (3 << 10);

/// A recording that is under way.
pub struct Recording<'a> {
    /// What it records.
    pub setup: &'a Setup<'a>,
    /// Tells it from other recordings of this boot.
    pub id: u64,
    /// The buffer that the kernel gave each CPU, in KiB.
    pub buffer_kb: Option<u32>,
    /// The stacks that its mode switches have had.
    pub stack_copies: StackCopies<'a>,
    rings: RefCell<Rings<'a>>,
    seen: RefCell<Seen<'a>>,
    warnings: RefCell<Warnings>,
}

impl<'a> Recording<'a> {
    /// The bytes in each CPU's ring.
    pub fn ring_bytes(tracefs: &Tracefs<'_>, flags: &Flags<'_>) -> usize {
        Ring::size(flags.ring_kb.unwrap_or(RING_KB) << 10, tracefs.layout.page_size as usize)
    }

    /// The most that it, its setup and its sources take of an arena.
    pub fn bytes(tracefs: &Tracefs<'_>, flags: &Flags<'_>) -> usize {
        let tables = Selection::BYTES + Formats::BYTES + wanted::Wanted::BYTES;
        let tallies = tracefs.cpus * size_of::<Tally>();
        Sources::bytes(tracefs, Self::ring_bytes(tracefs, flags)).saturating_add(tables + tallies)
    }

    /// Starts tracing.
    pub fn start(
        arena: &mut Arena<'a>,
        setup: &'a Setup<'a>,
        sources: &'a mut Sources<'_>,
        flags: &Flags<'_>,
    ) -> Result<Self> {
        let Setup { tracefs, plan, selection, .. } = setup;
        let seen = RefCell::new(Seen::new(arena, tracefs, selection)?);
        let replay = flags.replay_speed.map_or(Pace::Unpaced, Pace::Replay);
        let design = Design {
            cpus: tracefs.cpus,
            layout: tracefs.layout,
            ring_bytes: Self::ring_bytes(tracefs, flags),
            filter: selection.filter(),
            pace: if tracefs.live { Pace::Live } else { replay },
            keeps_history: plan.watch.is_some(),
            clock: &clock::now_ns,
        };
        let (buffer_kb, stack_copies) = (sources.buffer_kb(), sources.stack_copies());
        let warnings = RefCell::new(core::mem::take(&mut sources.warnings));
        let rings = RefCell::new(Rings::start(arena, design, sources.feed(), plan.duration_ns)?);
        let (kinds, cpus) = (selection.chosen_places().count() as u32, tracefs.cpus as u32);
        defmt::info!("recording {=u32} kinds of event on {=u32} CPUs", kinds, cpus);
        let id = clock::now_ns().wrapping_add_signed(clock::wall_clock_offset_ns());
        Ok(Self { setup, id, buffer_kb, stack_copies, rings, seen, warnings })
    }

    /// Borrows its rings.
    pub fn rings(&self) -> RefMut<'_, Rings<'a>> {
        self.rings.borrow_mut()
    }

    /// Borrows what it has learnt from the events.
    pub fn seen(&self) -> RefMut<'_, Seen<'a>> {
        self.seen.borrow_mut()
    }

    /// Ends the recording at the present. The events up to then are still to be taken.
    pub fn stop(&self) {
        self.rings().stop();
    }

    /// Passes on the next events and losses.
    pub fn merge(&self, sink: &mut dyn Sink) -> Left {
        self.rings().merge(sink)
    }

    /// The warning with this index, if there have been so many.
    pub fn warning(&self, earlier: usize) -> Option<Words> {
        let mut warnings = self.warnings.borrow_mut();
        while let Some(new) = self.rings().take_warning() {
            if warnings.iter().all(|known| known.words() != new.words()) {
                let _ = warnings.push(new);
            }
        }
        warnings.get(earlier).map(Fault::words)
    }

    /// The counts of each CPU that has any.
    pub fn tallies<'b>(&self, buffer: &'b mut [u8]) -> List<'b, Tally> {
        let is_counted = |tally: &Tally| *tally != Tally { cpu: tally.cpu, ..Tally::default() };
        List::of(self.seen().tallies.iter().copied().filter(is_counted), buffer)
    }
}
