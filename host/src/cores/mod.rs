//! What only the host needs to know of each core. The rest is in [`dovetrace_shared::cores`].

mod cobalt;
mod evl;
pub mod forms;
mod linux;
pub mod measurements;
mod tracers;

use dovetrace_shared::cores::Core;

use forms::Tracepoint;

/// An out-of-band core, as the host knows it.
pub struct Description {
    pub core: &'static Core,
    tracepoints: &'static [Tracepoint],
    /// The event with which the core queues a wake-up or a signal for Linux. It gives the request's
    /// type as a pointer to a string.
    pub request_event: Option<&'static str>,
    /// The kernel option that builds it, and those of its own that add latency.
    pub option: &'static str,
    pub costly_options: &'static [&'static str],
    /// What to do if it has not started, and if it lacks a CPU.
    pub how_to_start: &'static str,
    pub how_to_add_cpus: &'static str,
    /// The command that calibrates its gravity.
    pub calibrator: &'static str,
}

pub static DESCRIPTIONS: [&Description; 2] = [&cobalt::DESCRIPTION, &evl::DESCRIPTION];

impl Description {
    pub fn of(core: &Core) -> Option<&'static Self> {
        DESCRIPTIONS.into_iter().find(|it| it.core.id == core.id)
    }
}

/// How to read the text of the event of this name.
pub fn tracepoint(name: &str) -> Option<&'static Tracepoint> {
    let of_cores = DESCRIPTIONS.iter().flat_map(|it| it.tracepoints);
    of_cores
        .chain(linux::TRACEPOINTS)
        .chain(tracers::TRACEPOINTS)
        .find(|known| known.has_name(name))
}
