//! Where events come from. Each kind is a [`Source`] in a file of its own.

mod guard;
mod marks;
mod perf;
mod pipes;
mod probed;
mod replay;
mod sampler;
mod stack_copies;
mod top_level;
mod traced;

use dovetrace_shared::cores::marks::{PRINT, STORED};

use marks::Marks;
use probed::Probed;
use replay::Replay;
use sampler::Sampler;
pub use sampler::sampled_frames;
use stack_copies::StackCopier;
pub use stack_copies::{COPY_BYTES, SLOTS, StackCopies};
use top_level::TopLevel;
use traced::{Purpose, Traced};

use crate::fault::{Fault, Result, fault};
use crate::memory::Arena;
use crate::rings::{Feed, Rings, Source};
use crate::setup::Setup;
use crate::system::cpus;
use crate::tracefs::Tracefs;

/// A recording's different warnings. Later ones are left out; their losses still count.
pub type Warnings = heapless::Vec<Fault, 8>;

/// The sources that a setup needs.
#[derive(Default)]
pub struct Sources<'a> {
    /// What could not be set up, and did not stop the recording.
    pub warnings: Warnings,
    replay: Option<Replay<'a>>,
    events: Option<Traced<'a>>,
    probed: Option<Probed<'a>>,
    mode_switches: Option<Traced<'a>>,
    top_level: Option<TopLevel<'a>>,
    marks: Option<Marks<'a>>,
    stack_copier: Option<StackCopier<'a>>,
    sampler: Option<Sampler<'a>>,
}

impl<'a> Sources<'a> {
    /// The most that they and their rings take of an arena.
    pub fn bytes(tracefs: &Tracefs<'_>, ring_bytes: usize) -> usize {
        let lane = |ring_bytes| Rings::lane_bytes(ring_bytes, tracefs.layout);
        let (bulk, small) = (lane(ring_bytes), lane(0));
        let others = (bulk + probed::BYTES_PER_CPU)
            + (small + pipes::BYTES_PER_CPU) // mode switches
            + bulk // the top-level buffer
            + (bulk + marks::BYTES_PER_CPU)
            + (small + stack_copies::BYTES_PER_CPU)
            + (small + sampler::BYTES_PER_CPU);
        let others = if tracefs.live { others } else { 0 };
        tracefs
            .cpus
            .saturating_mul(bulk + pipes::BYTES_PER_CPU + others)
            .saturating_add(marks::BYTES + stack_copies::BYTES)
    }

    /// Sets them up, switched off. That interrupts every CPU, so it is all done before anything is
    /// measured.
    pub fn open(arena: &mut Arena<'a>, setup: &'a Setup<'a>) -> Result<Self> {
        let mut sources = Self::default();
        if !setup.tracefs.live {
            sources.replay = Some(Replay::open(arena, setup.tracefs)?);
            return Ok(sources);
        }
        cpus::leave_real_time(setup.real_time_cpus.as_ref());
        // Up to Linux 6.6, resizing an instance hides the size that the top level is meant to have.
        sources.top_level =
            setup.selection.id_of(PRINT).map(|id| TopLevel::open(setup.tracefs, id));
        sources.marks =
            setup.selection.id_of(STORED).map(|_| Marks::new(arena, setup)).transpose()?;
        sources.events = Some(Traced::open(arena, setup, Purpose::Events)?);
        sources.probed =
            setup.probe.as_ref().map(|it| Probed::open(arena, setup, it)).transpose()?;
        if let Some(why) = &setup.probe_fault {
            let _ = sources.warnings.push(fault!("tracing without the probe: {why}"));
        }
        if setup.places_switches {
            // Arm kernels may lack `userstacktrace`. perf's copies of the stack are enough there.
            sources.mode_switches = Traced::open(arena, setup, Purpose::ModeSwitches).ok();
            match StackCopier::open(arena, setup) {
                Ok(copier) => sources.stack_copier = Some(copier),
                Err(fault) => _ = sources.warnings.push(fault),
            }
        }
        if let Some(hz) = setup.plan.sample_hz {
            sources.sampler = Some(Sampler::open(arena, setup.tracefs.cpus, hz)?);
        }
        Ok(sources)
    }

    /// The buffer that the kernel gave each CPU's events, in KiB.
    pub fn buffer_kb(&self) -> Option<u32> {
        self.events.as_ref()?.buffer_kb()
    }

    /// The stacks that mode switches have had.
    pub fn stack_copies(&self) -> StackCopies<'a> {
        self.stack_copier.as_ref().map(|it| it.copies).unwrap_or_default()
    }

    /// All of them, for the rings.
    pub fn feed(&mut self) -> Feed<'_> {
        fn source(it: &mut Option<impl Source>) -> Option<&mut dyn Source> {
            Some(it.as_mut()?)
        }
        let Self {
            replay,
            events,
            probed,
            mode_switches,
            top_level,
            marks,
            stack_copier,
            sampler,
            ..
        } = self;
        let all = [
            source(replay),
            source(events),
            source(probed),
            source(mode_switches),
            source(top_level),
            source(marks),
            source(stack_copier),
            source(sampler),
        ];
        all.into_iter().flatten().collect()
    }
}
