//! The tags of the tracker's findings and sums. A tag is never changed or used again.

use super::field::{Key, Raw, Skipped, Unread, Writer};
use super::value::*;
use crate::track::Spread;
use crate::track::findings::*;
use crate::track::sums::{Blame, Blames, HandlerSums, Overall, SiteSums, Sums};

tags!(Cause {
    0 Unknown, 1 IrqLate, 2 IrqHandler, 3 CoreLock, 4 Preempted, 5 CrossCpu, 6 Core, 7 Throttled,
    8 IdleExit, 9 Latency, 10 OwnCode, 11 Lock, 12 Waiting, 13 InBand,
});
tags!(Pace { 0 Unknown, 1 Timer, 2 Delay, 3 Interrupt, 4 Thread });
tags!(Release { 0 Timer, 1 Irq, 2 Thread });
tags!(MeasuredTo { 0 Switch, 1 Sysexit, 2 Starved });
tags!(Reason { 0 Undefined, 1 Signal, 2 Syscall, 3 Fault });
tags!(Phase { 0 Running, 1 Start, 2 Exit, 3 Weak, 4 Fatal });
tags!(StopKind { 0 Blocked, 1 Runaway, 2 Killed, 3 Demoted });

number!(Class:
    |class| match class {
        Class::Ordinary => 0,
        Class::RealTime => 1,
        Class::OutOfBand(CoreId(id)) => 2 + u64::from(id),
    },
    |number| Some(match number {
        0 => Class::Ordinary,
        1 => Class::RealTime,
        _ => Class::OutOfBand(CoreId(u8::try_from(number - 2).unwrap_or(u8::MAX))),
    })
);

variants!(Culprit {
    0 Nobody,
    1 Idle { 1 state },
    2 Task { 1 pid, 2 name },
    3 Irq { 1 number },
    4 Timer { 1 address, 2 name },
    5 Function { 1 address },
    6 Softirq { 1 vector },
});

section!(Thread {
    1 serial, 2 pid, 3 name, 4 class, 5 priority, 6 is_kernel, 7 is_weak, 8 pace, 9 first_ns,
    10 last_ns, 11 exited, 12 out_of_band_ns, 13 in_band_ns, 14 waiting_ns, 15 sync_waits,
    16 unmeasured, 17 stop,
});

kinds!(Finding { 1 Wakeup, 2 Cycle, 3 LockWait, 4 ModeSwitch, 5 Preemption, 6 Stop });

section!(Wakeup {
    1 cpu, 2 due_ns, 3 latency_ns, 4 estimated, 5 late, 6 stands_out, 7 release, 8 measured_to,
    9 segments, 10 stall, 11 interrupt_ns,
});
section!(Segment { 1 cause, 2 culprit, 3 ns, 4 usual_ns });
section!(Stall { 1 unexplained_ns, 2 all_silent_ns });

section!(Cycle {
    1 cpu, 2 due_ns, 3 response_ns, 4 estimated, 5 unfinished, 6 broke, 7 amends, 8 swallowed,
    9 period_ns, 10 jitter_ns, 11 parts, 20 phases,
});
section!(Broke { 1 overrun, 2 missed_deadline });
section!(Part { 1 cause, 2 culprit, 3 ns, 4 usual_ns, 5 root });
section!(Root { 1 cause, 2 culprit, 3 inversion });

section!(LockWait { 1 cpu, 2 at_ns, 3 wait_ns, 4 lock, 5 holder, 6 boosted_to, 7 root });
section!(ModeSwitch {
    1 cpu, 2 at_ns, 3 reason, 4 phase, 5 in_band_ns, 6 syscall, 7 is_compat, 8 fault, 9 user_stack,
    10 stack_copy,
});
section!(Preemption { 1 cpu, 2 at_ns, 3 ns, 4 cause, 5 culprit, 6 is_long });
section!(Stop {
    1 kind, 2 cpu, 3 at_ns, 4 for_ns, 5 cause, 6 culprit, 7 channel, 8 root, 9 is_deadlock,
    10 killed,
});
section!(LateInterrupt {
    1 cpu, 2 irq, 3 source, 4 due_ns, 5 late_ns, 6 estimated, 7 task, 8 has_thread,
});

section!(Sums {
    1 thread, 2 latency, 3 last_latency_ns, 4 late, 5 estimated, 6 from_irq_entry, 7 blames,
    8 outliers, 9 response, 10 execution, 11 period, 12 jitter, 13 overruns, 14 deadline_misses,
    15 inversions, 16 lock_waits, 17 preemptions, 18 long_preemptions, 19 mode_switches,
    20 benign_switches, 30 sites,
});
section!(SiteSums { 1 stack_copy, 2 reason, 3 syscall, 4 count });
section!(Blame { 1 cause, 2 culprit, 3 cost });
section!(Spread { 1 count, 2 min_ns, 3 max_ns, 4 sum_ns });
section!(HandlerSums { 1 cpu, 2 timer, 3 latency, 4 late, 5 overruns, 6 estimated });
section!(Overall { 1 usual_path_ns, 2 clock_steps, 3 late_interrupts, 4 untracked, 5 ambiguous_expiries });

/// The signal's number, or 0 for the watchdog.
impl Value for Killer {
    fn blank() -> Self {
        Self::Watchdog
    }

    #[inline]
    fn write(&self, key: Key, out: &mut Writer<'_>) {
        match *self {
            Self::Watchdog => 0,
            Self::Signal(number) => number,
        }
        .write(key, out);
    }

    fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
        *self = match u8::of(raw, skipped)? {
            0 => Self::Watchdog,
            number => Self::Signal(number),
        };
        Ok(())
    }
}

impl Value for Finding {
    fn blank() -> Self {
        Self::Wakeup(Wakeup::blank())
    }

    #[inline]
    fn write(&self, key: Key, out: &mut Writer<'_>) {
        out.section(key, |out| self.write_kind(out));
    }

    fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
        Self::read_kind(raw, skipped).map(|finding| *self = finding)
    }
}

impl Value for Blames {
    fn blank() -> Self {
        Self::default()
    }

    #[inline]
    fn write(&self, key: Key, out: &mut Writer<'_>) {
        self.0.write(key, out);
    }

    fn read(&mut self, raw: Raw<'_>, skipped: &mut Skipped) -> Result<(), Unread> {
        self.0.read(raw, skipped)
    }
}

impl Pooled for Segment {
    fn pool(&mut self, other: Self) {
        let usual_ns = self.usual_ns.saturating_add(other.usual_ns);
        *self = Self { ns: self.ns.saturating_add(other.ns), usual_ns, ..Self::blank() };
    }
}

impl Pooled for Part {
    fn pool(&mut self, other: Self) {
        let usual_ns = self.usual_ns.saturating_add(other.usual_ns);
        *self = Self { ns: self.ns.saturating_add(other.ns), usual_ns, ..Self::blank() };
    }
}

/// A thread's total counts the mode switches of the sites that are left out.
impl Pooled for SiteSums {
    fn pool(&mut self, _: Self) {}
}

impl Pooled for Blame {
    fn pool(&mut self, mut other: Self) {
        other.cost.merge(self.cost);
        *self = Self { cost: other.cost, ..Self::blank() };
    }
}
