//! What a recording's events have needed so far, and how many there were.

use core::ops::ControlFlow;

use dovetrace_shared::codec::Encoder;
use dovetrace_shared::wire::Tally;

use super::wanted::Wanted;
use crate::fault::Result;
use crate::memory::Arena;
use crate::rings::{Event, Loss, Stretch};
use crate::tracefs::formats::{Formats, Packing};
use crate::tracefs::{Tracefs, selection::Selection};

/// What has been learnt from the events so far.
pub struct Seen<'a> {
    /// Where the formats are read.
    source: (&'a Tracefs<'a>, &'a Selection<'a>),
    /// The kinds of event.
    pub formats: Formats<'a>,
    /// What they refer to.
    pub wanted: Wanted<'a>,
    /// Each CPU's counts.
    pub tallies: &'a mut [Tally],
}

/// How far [`Seen::pack`] came.
pub struct Packed {
    /// The events that the encoder took.
    pub events: u64,
    /// The stamp of the one that it refused.
    pub refused_ns: Option<u64>,
}

impl<'a> Seen<'a> {
    /// Nothing has been seen yet.
    pub fn new(
        arena: &mut Arena<'a>,
        tracefs: &'a Tracefs<'a>,
        selection: &'a Selection<'a>,
    ) -> Result<Self> {
        let tallies: &mut [Tally] = arena.defaults(tracefs.cpus)?;
        (0..).zip(&mut *tallies).for_each(|(cpu, tally)| tally.cpu = cpu);
        let (formats, wanted) = (Formats::new(arena, selection)?, Wanted::new(arena)?);
        Ok(Self { source: (tracefs, selection), formats, wanted, tallies })
    }

    /// Gives the encoder a CPU's events until it has a block of this size or refuses one, and notes
    /// what the host needs to read them.
    pub fn pack(
        &mut self,
        cpu: u32,
        events: &mut Stretch<'_>,
        encoder: &mut Encoder,
        block_size: usize,
    ) -> Packed {
        let mut packed = Packed { events: 0, refused_ns: None };
        events.each(|Event { at_ns, place, record }| {
            let Packing { layout, references } = self.formats.packing(place, self.source);
            self.wanted.note_event(record, references);
            if encoder.push(cpu, at_ns, record, layout).is_err() {
                packed.refused_ns = Some(at_ns);
                return ControlFlow::Break(());
            }
            packed.events += 1;
            if encoder.is_full(block_size) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        packed
    }

    /// Notes that the host needs the format at a place.
    pub fn use_format(&mut self, place: usize) {
        self.formats.packing(place, self.source);
    }

    /// Counts a loss, and gives the CPU's counts.
    pub fn lose(&mut self, cpu: u32, loss: Loss) -> Tally {
        let tally = &mut self.tallies[cpu as usize];
        tally.kernel_lost = tally.kernel_lost.saturating_add(loss.kernel);
        tally.agent_lost += loss.agent;
        // A gap with no count of its own would not reach the host's analyses.
        let is_unknown = loss.uncounted || loss.kernel == 0 && loss.agent == 0;
        tally.uncounted += u64::from(is_unknown);
        *tally
    }
}
