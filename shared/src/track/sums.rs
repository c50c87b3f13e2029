//! Findings, summed up in fixed memory. The host and a watching agent count alike.

use super::Spread;
use super::findings::{
    Cause, Culprit, Cycle, Finding, ModeSwitch, Reason, Release, Thread, Wakeup,
};

/// How many culprits one list names. Later ones are pooled as `Unknown`.
pub const MAX_BLAMES: usize = 16;

/// The stretches of time that had one cause and culprit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blame {
    /// The cause.
    pub cause: Cause,
    /// The culprit.
    pub culprit: Culprit,
    /// Their lengths.
    pub cost: Spread,
}

/// Stretches of time by cause and culprit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blames(pub heapless::Vec<Blame, MAX_BLAMES>);

impl Blames {
    /// Counts one stretch.
    pub fn add(&mut self, cause: Cause, culprit: Culprit, ns: i64) {
        let mut blames = self.0.iter_mut();
        if let Some(known) = blames.find(|it| it.cause == cause && it.culprit.is_like(&culprit)) {
            return known.cost.add(ns);
        }
        // The last place is kept for the pool.
        if self.0.len() + 1 >= MAX_BLAMES && (cause, culprit) != Default::default() {
            return self.add(Cause::Unknown, Culprit::Nobody, ns);
        }
        let cost = Spread { count: 1, min_ns: ns, max_ns: ns, sum_ns: ns };
        let _ = self.0.push(Blame { cause, culprit, cost });
    }
}

impl Culprit {
    /// Whether both are the same. Tasks are compared by name, as a command that is run repeatedly
    /// has a new pid each time.
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Task { name: a, .. }, Self::Task { name: b, .. }) if !a.is_empty() => a == b,
            _ => self == other,
        }
    }
}

/// How many distinct stacks of one thread's mode switches are counted. Later ones are left out.
pub const MAX_SITES: usize = 32;

/// A thread's mode switches at work that had one stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SiteSums {
    /// The id of the stack's copy.
    pub stack_copy: u64,
    /// Why it left.
    pub reason: Reason,
    /// The in-band system call's number, where its entry was recorded.
    pub syscall: Option<u32>,
    /// How many there were.
    pub count: u64,
}

/// Everything counted about one thread since the tracker started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sums {
    /// The thread, as last seen.
    pub thread: Thread,
    /// Its wake-ups' latencies.
    pub latency: Spread,
    /// The latest of them.
    pub last_latency_ns: i64,
    /// How many were late.
    pub late: u64,
    /// How many had an inferred due instant.
    pub estimated: u64,
    /// How many are measured from the entry of an aperiodic interrupt, so that a delay before that
    /// is unseen.
    pub from_irq_entry: u64,
    /// The longest segment of each late wake-up.
    pub blames: Blames,
    /// Of each late wake-up that stands out, the greatest excess over a segment's usual length.
    pub outliers: Blames,
    /// Its finished cycles' response times.
    pub response: Spread,
    /// Their execution times.
    pub execution: Spread,
    /// Their periods.
    pub period: Spread,
    /// How far the latency moved from one cycle to the next, without sign.
    pub jitter: Spread,
    /// Cycles that overran, finished or not.
    pub overruns: u64,
    /// Cycles that missed the deadline, finished or not.
    pub deadline_misses: u64,
    /// Cycles with a priority inversion.
    pub inversions: u64,
    /// Its waits for mutexes.
    pub lock_waits: Spread,
    /// Who took its CPU while it was at work.
    pub preemptions: Blames,
    /// How many of those were over its threshold.
    pub long_preemptions: u64,
    /// Its mode switches while at work.
    pub mode_switches: u64,
    /// The harmless ones.
    pub benign_switches: u64,
    /// Its mode switches while at work, by their stacks, where those were copied.
    pub sites: heapless::Vec<SiteSums, MAX_SITES>,
}

impl Sums {
    /// Counts a finding, and leaves [`thread`](Self::thread) as it is.
    pub fn count(&mut self, finding: &Finding) {
        match finding {
            Finding::Wakeup(wakeup) => self.count_wakeup(wakeup),
            Finding::Cycle(cycle) => self.count_cycle(cycle),
            Finding::LockWait(wait) => self.lock_waits.add(wait.wait_ns as i64),
            Finding::ModeSwitch(switch) if switch.phase.is_harmless() => self.benign_switches += 1,
            Finding::ModeSwitch(switch) => self.count_switch(switch),
            Finding::Preemption(it) => {
                self.preemptions.add(it.cause, it.culprit, it.ns as i64);
                self.long_preemptions += u64::from(it.is_long);
            }
            Finding::Stop(_) => {}
        }
    }

    fn count_wakeup(&mut self, wakeup: &Wakeup) {
        self.latency.add(wakeup.latency_ns);
        self.last_latency_ns = wakeup.latency_ns;
        self.late += u64::from(wakeup.late);
        self.estimated += u64::from(wakeup.estimated);
        self.from_irq_entry += u64::from(wakeup.release == Release::Irq && !wakeup.estimated);
        if wakeup.late {
            let longest = wakeup.longest();
            self.blames.add(longest.cause, longest.culprit, longest.ns);
        }
        if wakeup.late && wakeup.stands_out {
            let most = wakeup.most_excess();
            self.outliers.add(most.cause, most.culprit, most.ns.saturating_sub(most.usual_ns));
        }
    }

    fn count_switch(&mut self, &ModeSwitch { stack_copy, reason, syscall, .. }: &ModeSwitch) {
        self.mode_switches += 1;
        let site = SiteSums { stack_copy, reason, syscall, count: 1 };
        if let Some(known) = self.sites.iter_mut().find(|it| SiteSums { count: 1, ..**it } == site)
        {
            known.count += 1;
        } else if stack_copy != 0 {
            let _ = self.sites.push(site);
        }
    }

    fn count_cycle(&mut self, cycle: &Cycle) {
        let counted = cycle.amends.unwrap_or_default();
        let recount =
            |count: u64, was: bool, is: bool| (count + is as u64).saturating_sub(was as u64);
        self.overruns = recount(self.overruns, counted.overrun, cycle.broke.overrun);
        self.deadline_misses =
            recount(self.deadline_misses, counted.missed_deadline, cycle.broke.missed_deadline);
        if cycle.unfinished {
            return;
        }
        self.response.add(cycle.response_ns as i64);
        let own = cycle.parts.iter().find(|part| part.cause == Cause::OwnCode);
        self.execution.add(own.map_or(0, |part| part.ns));
        if let Some((period_ns, jitter_ns)) = cycle.period_ns.zip(cycle.jitter_ns) {
            self.period.add(period_ns as i64);
            self.jitter.add(jitter_ns.saturating_abs());
        }
        self.inversions += u64::from(cycle.parts.iter().any(|part| part.root.inversion));
    }
}

/// The handler of a periodic out-of-band timer that releases no thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HandlerSums {
    /// Where it last ran.
    pub cpu: u32,
    /// The timer.
    pub timer: Culprit,
    /// The times from its dates until it ran.
    pub latency: Spread,
    /// How many of them are over the threshold for the timer's name.
    pub late: u64,
    /// How many are over its period.
    pub overruns: u64,
    /// How many of its dates were inferred.
    pub estimated: u64,
}

/// What the tracker knows of the recording as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overall {
    /// What the core's own path usually takes on this board, from an interrupt's entry to the
    /// switch; once enough wake-ups have shown it.
    pub usual_path_ns: Option<u64>,
    /// How often the real-time clock was evidently set, by the dates of timers on it.
    pub clock_steps: u64,
    /// How many interrupts came late.
    pub late_interrupts: u64,
    /// How often there was no room to follow a thread, a named chain's hop or a late timer handler.
    pub untracked: u64,
    /// How many expiries may have been later than they seem, because their timers share a name.
    pub ambiguous_expiries: u64,
}
