//! What to ask of an agent.

use std::time::Duration;

use dovetrace_shared::wire::{self, IfWatching, Job, Watch};

use super::Target;

/// What to trace. Empty text and `None` leave the choice to the board's profile, then to the agent.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `default`, `full`, `all` and globs, between commas.
    pub events: String,
    /// The kernel's buffer for each CPU, in KiB.
    pub buffer_kb: Option<u32>,
    /// The CPUs that the agent keeps off, as in `1,4-7`.
    pub real_time_cpus: String,
    /// For how long to record, by the host's clock, from when tracing is on.
    pub duration: Option<Duration>,
    /// Watch instead of streaming.
    pub watch: Option<Watch>,
    /// What to do where the agent is watching already.
    pub if_watching: IfWatching,
    /// Whether a watch goes on when the session ends.
    pub keep_watching: bool,
    /// The events at which to record the kernel's stack, between commas.
    pub stacks: String,
    /// Whether to do without the user's stack at mode switches.
    pub no_user_stacks: bool,
    /// How often to sample each CPU's stack, per second.
    pub sample_hz: Option<u32>,
}

impl Settings {
    /// These settings, with the profile's where they say nothing.
    pub(super) fn over(&self, target: &Target) -> Self {
        let profile = &target.profile;
        let mut all = self.clone();
        all.buffer_kb = all.buffer_kb.or(profile.trace.buffer_kb);
        if all.real_time_cpus.is_empty() {
            all.real_time_cpus = target.real_time_cpus();
        }
        if let Some(Watch { rules, .. }) = &mut all.watch {
            let ns = |limit: Option<Duration>| limit.map(|time| time.as_nanos() as u64);
            rules.threshold.all_ns = rules.threshold.all_ns.or(ns(profile.limits.threshold));
            rules.deadline.all_ns = rules.deadline.all_ns.or(ns(profile.limits.deadline));
        }
        all
    }

    pub(super) fn job(&self) -> Job<'_> {
        let settings = wire::Settings {
            events: &self.events,
            buffer_kb: self.buffer_kb,
            real_time_cpus: &self.real_time_cpus,
            // The host ends the recording itself: it may span several of the agent's.
            duration_ns: None,
            watch: self.watch.clone(),
            stacks: &self.stacks,
            user_stacks: !self.no_user_stacks,
            sample_hz: self.sample_hz,
        };
        Job::Record(settings, self.if_watching)
    }
}
