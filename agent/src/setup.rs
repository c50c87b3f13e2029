//! What a recording is to hold: a plan, resolved against this kernel.

use nix::sched::CpuSet;

use crate::fault::{Fault, Result, fault};
use crate::flags::Flags;
use crate::memory::Arena;
use crate::plan::Plan;
use crate::probe::Device;
use crate::tracefs::{Tracefs, selection::Selection};

/// The kernel's default buffer for each CPU, in KiB.
const BUFFER_KB: u32 = 2048;
/// With more CPUs than this, each gets a smaller buffer by default.
const FULL_BUFFER_CPUS: usize = 16;

/// What is to be recorded. Making it changes nothing in the kernel.
pub struct Setup<'a> {
    /// Where the files are.
    pub tracefs: &'a Tracefs<'a>,
    /// What was asked for.
    pub plan: &'a Plan,
    /// The events.
    pub selection: Selection<'a>,
    /// The buffer to ask of the kernel for each CPU, in KiB.
    pub buffer_kb: u32,
    /// The CPUs that the user has named as real-time ones.
    pub real_time_cpus: Option<CpuSet>,
    /// Whether to record the user's stack at each mode switch.
    pub places_switches: bool,
    /// The probe, if any of the events come from it.
    pub probe: Option<Device>,
    /// Why a probe that is loaded cannot be used.
    pub probe_fault: Option<Fault>,
}

impl<'a> Setup<'a> {
    /// Finds the plan's events. The flags give what the plan leaves open.
    pub fn new(
        arena: &mut Arena<'a>,
        tracefs: &'a Tracefs<'a>,
        plan: &'a Plan,
        flags: &Flags<'_>,
    ) -> Result<Self> {
        if !tracefs.live && plan.sample_hz.is_some() {
            return Err(fault!("a replay cannot be sampled: it has no running kernel"));
        }
        let default_kb = (BUFFER_KB / tracefs.cpus.div_ceil(FULL_BUFFER_CPUS) as u32).max(256);
        let wish = plan.extras.probe.or(flags.probe);
        let (probe, probe_fault) = match open_probe(wish, tracefs) {
            Err(fault) if wish.is_none() => (None, Some(fault)),
            opened => (opened?, None),
        };
        let kinds = probe.as_ref().map_or(0, Device::kinds);
        let mut selection = Selection::new(arena, tracefs, plan, kinds)?;
        selection.check_stacks(&plan.stacks)?;
        let event = tracefs.core().mode_switch_event;
        let places_switches = (tracefs.live && plan.user_stacks && flags.plan.user_stacks)
            && selection.chosen().any(|(_, name)| Some(name) == event);
        if places_switches {
            selection.add_for_switches(tracefs)?;
        }
        Ok(Self {
            places_switches,
            tracefs,
            plan,
            probe: probe.filter(|_| selection.probed_events().next().is_some()),
            probe_fault,
            selection,
            buffer_kb: plan.buffer_kb.or(flags.plan.buffer_kb).unwrap_or(default_kb),
            real_time_cpus: plan.real_time_cpus.or(flags.plan.real_time_cpus),
        })
    }
}

fn open_probe(wish: Option<bool>, tracefs: &Tracefs<'_>) -> Result<Option<Device>> {
    let device = if tracefs.live && wish != Some(false) { Device::open()? } else { None };
    match (device, wish) {
        (None, Some(true)) if !tracefs.live => Err(fault!("a replay has no probe")),
        (None, Some(true)) => Err(fault!(
            "the probe is not loaded: `dovetrace deploy BOARD --kernel FOLDER` builds and loads it"
        )),
        (device, _) => Ok(device),
    }
}
