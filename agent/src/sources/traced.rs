//! Pages from a tracefs instance of the agent's own.
//!
//! Another tracer can switch the instance off, clear it, filter it or change its clock. Whatever it
//! did, the cure is the same: the stretch counts as lost, and a new instance takes its place.

use super::guard::{FileName, Guard};
use super::pipes::Pipes;
use crate::fault::{Fault, Result, fault};
use crate::memory::Arena;
use crate::rings::{Batch, Content, Encoding, Loss, Sieve, Source};
use crate::setup::Setup;
use crate::system::clock::{self, MILLISECOND, SECOND};
use crate::tracefs::instance::{self, Instance};

/// An instance is replaced once the other tracer has left it alone for this long. A tool that walks
/// all of its files would fail if they vanished.
const QUIET_NS: u64 = 250 * MILLISECOND;
/// The time to the next try if no new instance can be made.
const RETRY_NS: u64 = 5 * SECOND;

/// What an instance is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// The chosen events, and the kernel's stacks at them.
    Events,
    /// The user's stack at each mode switch.
    ModeSwitches,
}

/// An instance, and those that replace it.
pub struct Traced<'a> {
    setup: &'a Setup<'a>,
    purpose: Purpose,
    // These two are dropped before the instance.
    pipes: Pipes<'a>,
    guard: Option<Guard>,
    instance: Option<Instance<'a>>,
    is_on: bool,
    /// While the instance is not to be trusted: when to replace it.
    replace_ns: Option<u64>,
    warning: Option<Fault>,
}

impl<'a> Traced<'a> {
    /// Makes the instance, not yet tracing.
    pub fn open(arena: &mut Arena<'a>, setup: &'a Setup<'a>, purpose: Purpose) -> Result<Self> {
        let mut traced = Self {
            setup,
            purpose,
            pipes: Pipes::new(arena, setup.tracefs)?,
            guard: None,
            instance: None,
            is_on: false,
            replace_ns: None,
            warning: None,
        };
        traced.make_instance().map(|()| traced)
    }

    /// The buffer that the kernel gave each CPU, in KiB.
    pub fn buffer_kb(&self) -> Option<u32> {
        self.instance.as_ref()?.buffer_kb()
    }

    fn make_instance(&mut self) -> Result<()> {
        let Setup { tracefs, plan, selection, buffer_kb, .. } = self.setup;
        self.pipes.close();
        (self.guard, self.instance) = (None, None);
        instance::reclaim(tracefs);
        let instance = self.instance.insert(match self.purpose {
            Purpose::Events => {
                let instance = Instance::create(tracefs, "")?;
                instance.resize(*buffer_kb);
                if self.setup.probe.is_some() {
                    // Otherwise tracefs still hooks each switch and wake-up, to save the tasks'
                    // names.
                    for option in ["norecord-cmd", "norecord-tgid"] {
                        let _ = instance.option(option);
                    }
                }
                selection.enable_in(&instance, self.replace_ns.is_none())?;
                selection.record_stacks(&plan.stacks, tracefs, &instance)?;
                if self.setup.places_switches {
                    selection.record_syscalls_after_switches(tracefs, &instance);
                }
                instance
            }
            Purpose::ModeSwitches => Instance::for_mode_switches(tracefs)?,
        });
        self.pipes.open(&instance.folder)?;
        let guard = match self.purpose {
            Purpose::Events => {
                Guard::new(instance, &mut selection.traced_places().map(|at| selection.name(at)))
            }
            Purpose::ModeSwitches => {
                Guard::new(instance, &mut [tracefs.in_band_event()].into_iter())
            }
        };
        self.guard = guard.map_err(|fault| self.warning = Some(fault)).ok();
        Ok(())
    }

    /// Looks whether another program has been at the instance.
    fn inspect(&mut self) {
        let touched = self.guard.as_ref().and_then(Guard::take_touched).or_else(|| {
            // The kernel itself can switch it off, as a trigger does.
            let is_off = self.instance.as_ref().is_some_and(|instance| !instance.is_on());
            let is_new = is_off && self.is_on && self.replace_ns.is_none();
            FileName::try_from("tracing_on").ok().filter(|_| is_new)
        });
        let Some(file) = touched else { return };
        if self.replace_ns.replace(clock::now_ns() + QUIET_NS).is_none() {
            self.warning = Some(fault!(
                "another program interfered with the agent's tracefs instance ({file}): the time \
                 until the agent has made a new one counts as lost"
            ));
        }
    }

    /// The loss to report. A storm of mode switches can overflow their own small buffer, but that
    /// loses only user stacks, and no event that is measured.
    fn counted(&self, loss: Loss) -> Loss {
        if matches!(self.purpose, Purpose::Events) { loss } else { Loss::default() }
    }

    fn set(&mut self, on: bool) -> Result<()> {
        let outcome = self.instance.as_ref().map_or(Ok(()), |instance| instance.switch(on));
        // That write was the agent's own.
        self.guard.as_ref().and_then(Guard::take_touched);
        outcome
    }
}

impl Source for Traced<'_> {
    fn content(&self) -> Content {
        let (sieve, is_bulk) = match self.purpose {
            Purpose::Events => (Sieve::EVENTS, true),
            Purpose::ModeSwitches => (Sieve::STACKS, false),
        };
        Content { encoding: Encoding::TracePage, sieve, is_bulk }
    }

    fn serves(&self, cpu: u32) -> bool {
        self.pipes.has(cpu)
    }

    fn switch(&mut self, on: bool) -> Result<()> {
        self.inspect();
        self.is_on = on;
        self.set(on)
    }

    fn read(&mut self, cpu: u32, room: &mut [u8]) -> Option<Batch> {
        let instance = self.instance.as_ref().filter(|_| self.replace_ns.is_none())?;
        let batch = self.pipes.read(&instance.folder, cpu, room)?;
        Some(Batch { loss: self.counted(batch.loss), ..batch })
    }

    fn outage(&mut self) -> Option<u64> {
        self.inspect();
        if self.is_on && clock::now_ns() >= self.replace_ns? {
            let made = self.make_instance();
            let now_ns = clock::now_ns();
            match made.and_then(|()| self.set(true)) {
                Ok(()) => return self.replace_ns.take().and(Some(now_ns)),
                Err(fault) => self.warning = Some(fault),
            }
            self.replace_ns = Some(now_ns + RETRY_NS);
        }
        self.replace_ns
    }

    fn last_loss(&mut self, cpu: u32) -> Loss {
        let instance = self.instance.as_ref().filter(|_| self.replace_ns.is_none());
        let loss = instance.map(|instance| self.pipes.last_loss(&instance.folder, cpu));
        self.counted(loss.unwrap_or_default())
    }

    fn take_warning(&mut self) -> Option<Fault> {
        self.warning.take()
    }
}
