//! The kinds of thing that go wrong in a thread, and the worst case of each.

use crate::analysis::timing::{LongCycle, ThreadLatency, Totals, Word};

/// A kind of fault. It is public as it was released, and can take no new variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A wake-up over the threshold.
    Late,
    /// A cycle still busy at its next release.
    Overrun,
    /// A cycle over the deadline.
    DeadlineMiss,
    /// A mode switch while at work.
    ModeSwitch,
}

/// One fault. A longer one is the greater.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instance {
    /// Its latency, its response or its time in-band.
    pub ns: u64,
    /// One sentence that explains it.
    pub account: String,
}

impl Fault {
    pub(super) const ALL: [Self; 4] =
        [Self::Late, Self::Overrun, Self::DeadlineMiss, Self::ModeSwitch];

    /// The word for one of them.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Late => "late wake-up",
            Self::Overrun => "overrun",
            Self::DeadlineMiss => "deadline miss",
            Self::ModeSwitch => "mode switch",
        }
    }

    /// How many of them there were.
    pub fn count(self, totals: &Totals) -> u64 {
        match self {
            Self::Late => totals.late,
            Self::Overrun => totals.overruns,
            Self::DeadlineMiss => totals.deadline_misses,
            Self::ModeSwitch => totals.mode_switches,
        }
    }

    pub(super) fn worst_of(self, thread: &ThreadLatency) -> Option<Instance> {
        let cycle = |it: &LongCycle| (it.response_ns, it.verdict.clone());
        let (ns, account) = match self {
            Self::Late if thread.interruptions() > 0 && thread.totals.late == 0 => {
                let preemption = thread.longest_preemptions.first()?;
                (preemption.ns, preemption.verdict.clone())
            }
            Self::Late => {
                let wakeup = thread.worst.first().filter(|wakeup| wakeup.late)?;
                (wakeup.latency_ns.unsigned_abs(), wakeup.verdict.clone())
            }
            Self::Overrun => cycle(thread.overruns.first()?),
            Self::DeadlineMiss => cycle(thread.deadline_misses.first()?),
            Self::ModeSwitch => {
                let it = thread.mode_switches.first()?;
                (
                    it.in_band_ns.unwrap_or(0),
                    relax_account(it.reason.name(), &it.syscall, &it.place),
                )
            }
        };
        Some(Instance { ns, account })
    }
}

/// A mode switch in one sentence.
pub fn relax_account(reason: &str, syscall: &Option<String>, place: &[String]) -> String {
    let call = syscall.as_ref().map(|call| format!(" {call}")).unwrap_or_default();
    let place = place.first().map(|place| format!(" at {place}")).unwrap_or_default();
    match reason {
        "undefined" => format!("relaxed{place} for a reason that the core does not give."),
        _ => format!("relaxed by {reason}{call}{place}."),
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::track::findings::Reason;

    use super::*;

    #[test]
    fn a_mode_switch_with_no_reason_says_so() {
        assert_eq!(
            relax_account(Reason::Undefined.name(), &None, &["axis+0x2c".into()]),
            "relaxed at axis+0x2c for a reason that the core does not give."
        );
    }
}
