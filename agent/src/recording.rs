//! One recording: its tracefs instances, its events and its rings, from start to end.

use core::cell::{RefCell, RefMut};

use dovetrace_shared::wire::Tally;
use nix::sched::CpuSet;

use crate::fault::{Result, Words, fault};
use crate::flags::Flags;
use crate::memory::Arena;
use crate::metadata::Wanted;
use crate::plan::Plan;
use crate::rings::{Left, Pace, Ring, Rings, Sink};
use crate::seen::Seen;
use crate::system::{clock, cpus};
use crate::tracefs::formats::Formats;
use crate::tracefs::instance::{self, Instance};
use crate::tracefs::{Tracefs, selection::Selection};

/// The default sizes for each CPU, in KiB.
const BUFFER_KB: u32 = 2048;
const RING_KB: usize = 128;
/// With more CPUs than this, each gets a smaller buffer by default.
const FULL_BUFFER_CPUS: usize = 16;

/// What the kernel has been set up to record. It is not tracing yet.
pub struct Setup<'a> {
    /// Where the files are.
    pub tracefs: &'a Tracefs<'a>,
    /// What was asked for.
    pub plan: &'a Plan,
    /// The events.
    pub selection: Selection<'a>,
    /// The kernel's buffer for each CPU in KiB: what was asked, and what it gave.
    pub buffer_kb: (u32, Option<u32>),
    /// The CPUs that the user has named as real-time ones.
    pub real_time_cpus: Option<CpuSet>,
    /// What could not be set up, and did not stop the recording.
    pub warning: Option<Words>,
    /// The instance of the events, and that of the stacks of mode switches.
    instances: [Option<Instance<'a>>; 2],
}

impl<'a> Setup<'a> {
    /// Makes the instances and enables the events. Both interrupt every CPU, so it is all done
    /// before anything is measured. For a `survey` no event is enabled.
    pub fn new(
        arena: &mut Arena<'a>,
        tracefs: &'a Tracefs<'a>,
        (plan, flags): (&'a Plan, &Flags<'_>),
        survey: bool,
    ) -> Result<Self> {
        let default_kb = (BUFFER_KB / tracefs.cpus.div_ceil(FULL_BUFFER_CPUS) as u32).max(256);
        let asked_kb = plan.buffer_kb.or(flags.plan.buffer_kb).unwrap_or(default_kb);
        if !tracefs.live && plan.sample_hz.is_some() {
            return Err(fault!("a replay cannot be sampled: it has no running kernel"));
        }
        if tracefs.live {
            instance::reclaim(tracefs);
        }
        let suffix = if survey { "-survey" } else { "" };
        let main = tracefs.live.then(|| Instance::create(tracefs, suffix)).transpose()?;
        let given_kb = main.as_ref().and_then(|instance| instance.resize(asked_kb));
        let enabling = main.as_ref().filter(|_| !survey);
        let selection = Selection::new(arena, tracefs, plan, enabling)?;
        let real_time_cpus = plan.real_time_cpus.or(flags.plan.real_time_cpus);
        let (mut relax, mut warning) = (None, None);
        if let Some(instance) = enabling {
            cpus::leave_real_time(real_time_cpus.as_ref());
            selection.record_stacks(&plan.stacks, tracefs, instance)?;
            if plan.user_stacks
                && selection.chosen().any(|(_, name)| name == "cobalt_shadow_gorelax")
            {
                relax = Instance::for_mode_switches(tracefs)
                    .map_err(|why| warning = Some(why.words()))
                    .ok();
            }
        }
        let (buffer_kb, instances) = ((asked_kb, given_kb), [main, relax]);
        Ok(Self { tracefs, plan, selection, buffer_kb, real_time_cpus, warning, instances })
    }

    /// The instance of the events, unless this is a replay.
    pub fn instance(&self) -> Option<&Instance<'a>> {
        self.instances[0].as_ref()
    }

    fn switch(&self, on: bool) -> Result<()> {
        self.instances.iter().flatten().try_for_each(|instance| instance.switch(on))
    }

    fn rings(&'a self, arena: &mut Arena<'a>, flags: &Flags<'_>) -> Result<Rings<'a>> {
        let Tracefs { cpus, layout, live, ref root, .. } = *self.tracefs;
        let replay = flags.replay_speed.map_or(Pace::Unpaced, Pace::Replay);
        let pace = if live { Pace::Live } else { replay };
        let (filter, keep_history) = (self.selection.filter(), self.plan.watch.is_some());
        let mut rings = Rings::new(arena, (cpus, layout), filter, pace, keep_history)?;
        let [main, relax] = self.instances.each_ref().map(|made| Some(&made.as_ref()?.folder));
        for cpu in 0..cpus as u32 {
            rings.add_pipe(
                arena,
                main.unwrap_or(root),
                cpu,
                Some(Recording::ring_bytes(self.tracefs, flags)),
            )?;
            relax.map_or(Ok(()), |folder| rings.add_pipe(arena, folder, cpu, None))?;
            self.plan.sample_hz.map_or(Ok(()), |hz| rings.add_samples(arena, cpu, hz))?;
        }
        Ok(rings)
    }
}

/// A recording that is under way.
pub struct Recording<'a> {
    /// What it records.
    pub setup: &'a Setup<'a>,
    /// Tells it from other recordings of this boot.
    pub id: u64,
    rings: RefCell<Rings<'a>>,
    seen: RefCell<Seen<'a>>,
}

impl<'a> Recording<'a> {
    /// The bytes in each CPU's ring.
    pub fn ring_bytes(tracefs: &Tracefs<'_>, flags: &Flags<'_>) -> usize {
        Ring::size(flags.ring_kb.unwrap_or(RING_KB) << 10, tracefs.layout)
    }

    /// The most that it and its setup take of an arena.
    pub fn bytes(tracefs: &Tracefs<'_>, flags: &Flags<'_>) -> usize {
        let tables = Selection::BYTES + Formats::BYTES + Wanted::BYTES;
        let tallies = tracefs.cpus * size_of::<Tally>();
        Rings::bytes(tracefs, Self::ring_bytes(tracefs, flags)).saturating_add(tables + tallies)
    }

    /// Starts tracing.
    #[inline(never)]
    pub fn start(arena: &mut Arena<'a>, setup: &'a Setup<'a>, flags: &Flags<'_>) -> Result<Self> {
        let seen = Seen::new(arena, setup.tracefs, &setup.selection)?;
        let mut rings = setup.rings(arena, flags)?;
        rings.start(setup.plan.duration_ns);
        setup.switch(true)?;
        let (kinds, cpus) =
            (setup.selection.chosen_places().count() as u32, setup.tracefs.cpus as u32);
        defmt::info!("recording {=u32} kinds of event on {=u32} CPUs", kinds, cpus);
        let id = clock::now_ns().wrapping_add_signed(clock::wall_clock_offset_ns());
        Ok(Self { setup, id, rings: RefCell::new(rings), seen: RefCell::new(seen) })
    }

    /// Its pages, for one user at a time.
    #[inline(never)]
    pub fn rings(&self) -> RefMut<'_, Rings<'a>> {
        self.rings.borrow_mut()
    }

    /// What it has learnt, likewise.
    #[inline(never)]
    pub fn seen(&self) -> RefMut<'_, Seen<'a>> {
        self.seen.borrow_mut()
    }

    /// Ends the recording at the present. The events up to then are still to be taken.
    pub fn stop(&self) {
        let _ = self.setup.switch(false);
        self.rings().stop();
    }

    /// Passes on the next events and losses.
    pub fn merge(&self, sink: &mut dyn Sink) -> Left {
        let mut rings = self.rings();
        let was_past_end = rings.is_past_end();
        let left = rings.merge(sink);
        if rings.is_past_end() && !was_past_end {
            let _ = self.setup.switch(false);
        }
        if left == Left::Nothing && rings.last_gaps(sink).is_break() { Left::More } else { left }
    }
}
