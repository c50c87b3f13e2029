//! Converts between version 1's findings and today's. Going back, what version 1 has no word for
//! becomes its nearest kin, or `Unknown`.

use super::finding as old;
use super::stats::{Blame, Stats};
use crate::cores::cobalt;
use crate::track::Name;
use crate::track::findings::*;
use crate::track::sums::{self, Blames, Sums};

/// Conversions both ways between two enums whose variants of these names mean the same.
macro_rules! alike {
    ($name:ident: $($variant:ident)+ $(; $($added:pat => $kin:ident),+)?) => {
        impl From<old::$name> for $name {
            fn from(value: old::$name) -> Self {
                match value { $(old::$name::$variant => Self::$variant),+ }
            }
        }

        impl From<$name> for old::$name {
            #[inline]
            fn from(value: $name) -> Self {
                match value {
                    $($name::$variant => Self::$variant,)+
                    $($($added => Self::$kin),+)?
                }
            }
        }
    };
}

alike!(Release: Timer Irq Thread);
alike!(Reason: Undefined Signal Syscall Fault);
alike!(Phase: Running Start Exit Weak; Phase::Fatal => Running);
alike!(Cause: Unknown IrqLate IrqHandler CoreLock Preempted CrossCpu Core;
    Cause::IdleExit => IrqLate, _ => Unknown);

impl From<old::Class> for Class {
    fn from(class: old::Class) -> Self {
        match class {
            old::Class::Linux => Self::Ordinary,
            old::Class::LinuxRealTime => Self::RealTime,
            old::Class::Cobalt => Self::OutOfBand(cobalt::ID),
        }
    }
}

impl From<Class> for old::Class {
    #[inline]
    fn from(class: Class) -> Self {
        match class {
            Class::Ordinary => Self::Linux,
            Class::RealTime => Self::LinuxRealTime,
            Class::OutOfBand(_) => Self::Cobalt,
        }
    }
}

impl From<old::Culprit> for Culprit {
    fn from(culprit: old::Culprit) -> Self {
        match culprit {
            old::Culprit::Nobody => Self::Nobody,
            old::Culprit::Idle { state } => Self::Idle { state },
            old::Culprit::Task { pid, name } => Self::Task { pid, name },
            old::Culprit::Irq { number, .. } => Self::Irq { number },
            old::Culprit::Timer { address, name } => Self::Timer { address, name },
            old::Culprit::Function { address } => Self::Function { address },
            old::Culprit::Softirq { vector } => Self::Softirq { vector },
        }
    }
}

impl From<Culprit> for old::Culprit {
    #[inline]
    fn from(culprit: Culprit) -> Self {
        match culprit {
            Culprit::Nobody => Self::Nobody,
            Culprit::Idle { state } => Self::Idle { state },
            Culprit::Task { pid, name } => Self::Task { pid, name },
            Culprit::Irq { number } => Self::Irq { number, name: Name::default() },
            Culprit::Timer { address, name } => Self::Timer { address, name },
            Culprit::Function { address } => Self::Function { address },
            Culprit::Softirq { vector } => Self::Softirq { vector },
        }
    }
}

/// Copies the fields of these names, and then sets the others.
macro_rules! copy {
    ($from:ident => $to:path { $($field:ident)* $(; $($rest:tt)+)? }) => {{
        use $to as Target;
        Target { $($field: $from.$field.into(),)* $($($rest)+)? }
    }};
}

impl From<&old::Thread> for Thread {
    fn from(it: &old::Thread) -> Self {
        copy!(it => Thread {
            serial pid name class priority exited
            out_of_band_ns in_band_ns waiting_ns sync_waits unmeasured;
            is_weak: it.class == old::Class::Cobalt && it.priority == 0,
            ..Self::default()
        })
    }
}

impl From<&Thread> for old::Thread {
    #[inline]
    fn from(it: &Thread) -> Self {
        copy!(it => old::Thread {
            serial pid name class priority exited
            out_of_band_ns in_band_ns waiting_ns sync_waits unmeasured
        })
    }
}

/// A cause and its culprit. Version 1's `Unknown` has none.
fn old_blame(cause: Cause, culprit: Culprit) -> (old::Cause, old::Culprit) {
    match cause.into() {
        old::Cause::Unknown => Default::default(),
        cause => (cause, culprit.into()),
    }
}

impl From<&old::Wakeup> for Wakeup {
    fn from(it: &old::Wakeup) -> Self {
        let (segments, stall) = (it.segments.iter(), it.stall);
        copy!(it => Wakeup {
            cpu due_ns latency_ns estimated late release interrupt_ns;
            stands_out: false,
            measured_to: match (it.starved, it.to_sysexit) {
                (true, _) => MeasuredTo::Starved,
                (_, true) => MeasuredTo::Sysexit,
                _ => MeasuredTo::Switch,
            },
            segments: segments.map(|it| copy!(it => Segment { cause culprit ns; usual_ns: 0 })).collect(),
            stall: copy!(stall => Stall { unexplained_ns all_silent_ns }),
        })
    }
}

impl From<&Wakeup> for old::Wakeup {
    #[inline]
    fn from(it: &Wakeup) -> Self {
        let segment = |segment: &Segment| {
            let (cause, culprit) = old_blame(segment.cause, segment.culprit);
            old::Segment { cause, culprit, ns: segment.ns }
        };
        let stall = it.stall;
        copy!(it => old::Wakeup {
            cpu due_ns latency_ns estimated late release interrupt_ns;
            to_sysexit: it.measured_to == MeasuredTo::Sysexit,
            starved: it.measured_to == MeasuredTo::Starved,
            segments: it.segments.iter().map(segment).collect(),
            stall: copy!(stall => old::Stall { unexplained_ns all_silent_ns }),
        })
    }
}

impl From<&old::Cycle> for Cycle {
    /// Version 1 did not follow waits, so their roots are unknown.
    fn from(it: &old::Cycle) -> Self {
        let part = |cause, ns, culprit: old::Culprit| {
            let is_followed = !matches!(cause, Cause::Latency | Cause::Lock | Cause::Waiting);
            let root = Root { cause, culprit: culprit.into(), inversion: false };
            let root = if is_followed { root } else { Root::default() };
            Part { cause, culprit: culprit.into(), ns, usual_ns: 0, root }
        };
        let share = |cause, share: old::Share| part(cause, share.ns as i64, share.culprit);
        let parts = [
            part(Cause::Latency, it.latency_ns, old::Culprit::Nobody),
            part(Cause::OwnCode, it.own_ns as i64, old::Culprit::Nobody),
            share(Cause::Preempted, it.preempted),
            share(Cause::Lock, it.lock),
            share(Cause::Waiting, it.waiting),
            part(Cause::InBand, it.in_band_ns as i64, old::Culprit::Nobody),
        ];
        copy!(it => Cycle {
            cpu due_ns response_ns estimated swallowed period_ns jitter_ns;
            broke: copy!(it => Broke { overrun missed_deadline }),
            parts: parts.into_iter().filter(|part| part.ns != 0).collect(),
            ..Self::default()
        })
    }
}

impl From<&Cycle> for old::Cycle {
    #[inline]
    fn from(it: &Cycle) -> Self {
        let share = |part: Part| old::Share { ns: part.ns as u64, culprit: part.culprit.into() };
        let (preempted, throttled) = (it.part(Cause::Preempted), it.part(Cause::Throttled));
        let most = if throttled.ns > preempted.ns { throttled } else { preempted };
        copy!(it => old::Cycle {
            cpu due_ns response_ns estimated swallowed period_ns jitter_ns;
            overrun: it.broke.overrun,
            missed_deadline: it.broke.missed_deadline,
            latency_ns: it.part(Cause::Latency).ns,
            own_ns: it.part(Cause::OwnCode).ns as u64,
            preempted: share(Part { ns: preempted.ns.saturating_add(throttled.ns), ..most }),
            lock: share(it.part(Cause::Lock)),
            waiting: share(it.part(Cause::Waiting)),
            in_band_ns: it.part(Cause::InBand).ns as u64,
        })
    }
}

impl From<&old::Finding> for Finding {
    fn from(finding: &old::Finding) -> Self {
        match finding {
            old::Finding::Wakeup(it) => Self::Wakeup(it.into()),
            old::Finding::Cycle(it) => Self::Cycle(it.into()),
            old::Finding::LockWait(it) => Self::LockWait(copy!(it => LockWait {
                cpu at_ns wait_ns lock holder boosted_to; root: Root::default()
            })),
            old::Finding::ModeSwitch(it) => Self::ModeSwitch(copy!(it => ModeSwitch {
                cpu at_ns reason phase in_band_ns fault user_stack;
                stack_copy: 0,
                syscall: it.syscall.map(|number| number & !old::COMPAT_SYSCALL),
                is_compat: it.syscall.is_some_and(|number| number & old::COMPAT_SYSCALL != 0),
            })),
        }
    }
}

impl Finding {
    /// One that version 1 made about `thread`. That held some switches against a weak thread.
    pub fn from_v1(thread: &Thread, finding: &old::Finding) -> Self {
        match finding.into() {
            Self::ModeSwitch(switch) if thread.is_weak => {
                Self::ModeSwitch(ModeSwitch { phase: Phase::Weak, ..switch })
            }
            finding => finding,
        }
    }

    /// The same in version 1, if that has such a finding. It has one report for each cycle.
    #[inline]
    pub fn to_v1(&self) -> Option<old::Finding> {
        Some(match self {
            Self::Wakeup(it) => old::Finding::Wakeup(it.into()),
            Self::Cycle(it) if it.amends.is_none() => old::Finding::Cycle(it.into()),
            Self::LockWait(it) => old::Finding::LockWait(copy!(it => old::LockWait {
                cpu at_ns wait_ns lock holder boosted_to
            })),
            Self::ModeSwitch(it) => old::Finding::ModeSwitch(copy!(it => old::ModeSwitch {
                cpu at_ns reason phase in_band_ns fault user_stack;
                syscall: it.syscall.map(|n| if it.is_compat { n | old::COMPAT_SYSCALL } else { n }),
            })),
            Self::Cycle(_) | Self::Preemption(_) | Self::Stop(_) => return None,
        })
    }
}

impl From<&Stats> for Sums {
    fn from(it: &Stats) -> Self {
        let blames = it.blames.iter().map(|it| copy!(it => sums::Blame { cause culprit cost }));
        // Version 1 had cycles only for threads that a timer paces.
        let pace = if it.response.count > 0 { Pace::Timer } else { Pace::Unknown };
        let thread = Thread { pace, ..Thread::from(&it.thread) };
        let harmless = if thread.is_weak { it.mode_switches } else { 0 };
        copy!(it => Sums {
            latency last_latency_ns late estimated response execution period jitter overruns
            deadline_misses lock_waits;
            thread,
            mode_switches: it.mode_switches - harmless,
            benign_switches: it.benign_switches.saturating_add(harmless),
            blames: Blames(blames.collect()),
            ..Self::default()
        })
    }
}

impl From<&Sums> for Stats {
    #[inline]
    fn from(it: &Sums) -> Self {
        let blame = |blame: &sums::Blame| {
            let (cause, culprit) = old_blame(blame.cause, blame.culprit);
            Blame { cause, culprit, cost: blame.cost }
        };
        copy!(it => Stats {
            latency last_latency_ns late estimated response execution period jitter overruns
            deadline_misses lock_waits mode_switches benign_switches;
            thread: (&it.thread).into(),
            blames: it.blames.0.iter().map(blame).collect(),
        })
    }
}

/// Hands today's findings to an observer of version 1.
#[doc(hidden)]
pub struct ToV1<'a>(pub &'a mut dyn old::Observer);

impl Observer for ToV1<'_> {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        if let Some(finding) = finding.to_v1() {
            self.0.finding(&thread.into(), &finding);
        }
    }

    fn retired(&mut self, thread: &Thread) {
        self.0.retired(&thread.into());
    }

    fn span(&mut self, span: &crate::track::Span) {
        self.0.span(span);
    }

    fn trigger(&mut self, cpu: u32, at_ns: u64) {
        self.0.trigger(cpu, at_ns);
    }
}
