//! Turns what has ended into findings.

use super::dispatch::Dispatch;
use crate::track::Ns;
use crate::track::account::Shares;
use crate::track::cpu::Cpu;
use crate::track::cycles::{FirstWakeup, Terms};
use crate::track::findings::*;
use crate::track::history::Piece;
use crate::track::table::Table;
use crate::track::timers::{self, Timer};
use crate::track::wakeup::{Readied, Released};
use crate::track::who::{Blamed, Names, Who};

/// Looks up culprits' names in the tables of threads and timers.
pub struct Directory<'a, 't>(pub &'a Table<'t>, pub &'a [Timer]);

impl Names for Directory<'_, '_> {
    fn culprit(&self, who: &Who) -> Culprit {
        match who.culprit() {
            Culprit::Task { pid, name } => {
                let known = self.0.get(pid).map(|thread| &thread.info);
                let is_better = |it: &&Thread| {
                    !it.name.is_empty() && (name.is_empty() || it.class.is_out_of_band())
                };
                Culprit::Task { pid, name: known.filter(is_better).map_or(name, |it| it.name) }
            }
            Culprit::Timer { address, name } => Culprit::Timer {
                address,
                name: timers::find(self.1, address).map_or(name, Timer::name),
            },
            other => other,
        }
    }
}

impl Dispatch<'_> {
    pub fn culprit(&self, who: &Who) -> Culprit {
        Directory(&self.threads, self.timers).culprit(who)
    }

    pub fn report(&mut self, slot: usize, finding: &Finding) {
        let (thread, warm_up_ns) = (&self.threads[slot], self.globals.rules.warm_up_ns);
        let is_warm = || finding.extent_ns().0.saturating_sub(thread.info.first_ns) >= warm_up_ns;
        // A loop that stops while it warms up has stopped all the same.
        if thread.is_muted || !(warm_up_ns == 0 || matches!(finding, Finding::Stop(_)) || is_warm())
        {
            return;
        }
        if thread.is_in_doubt && matches!(finding, Finding::Wakeup(_) | Finding::Cycle(_)) {
            let held = (thread.info.pid, finding.clone());
            if self.globals.in_doubt.push_back(held).is_ok() {
                return;
            }
        }
        self.observer.finding(&thread.info, finding);
    }

    /// Reports the findings that were held back, now that `CLOCK_REALTIME` is known to have been
    /// set back `by` this much, which may be 0.
    pub fn end_doubts(&mut self, by: Ns) {
        self.globals.overall.clock_steps += u64::from(by > 0);
        let had_findings = !self.globals.in_doubt.is_empty();
        while let Some((pid, mut finding)) = self.globals.in_doubt.pop_front() {
            let Some(thread) = self.threads.find(pid).map(|slot| &mut self.threads[slot]) else {
                continue;
            };
            if by > 0 {
                postpone(&mut finding, by, thread.limits(&self.globals.rules));
            }
            self.observer.finding(&thread.info, &finding);
        }
        if had_findings {
            self.each_thread(&mut |dispatch, slot| {
                let thread = &mut dispatch.threads[slot];
                if core::mem::take(&mut thread.is_in_doubt) && by > 0 {
                    thread.cycles.shift(by);
                }
            });
        }
    }

    /// A thread that waited for a CPU runs, or is reported although it does not.
    pub fn end_runnable(&mut self, slot: usize, ran: Ns, measured_to: MeasuredTo) {
        let thread = &mut self.threads[slot];
        let Some(runnable) = &thread.runnable else { return };
        let (why, mut shares) = (runnable.why, Shares::default());
        runnable.account.add_shares_to(&mut shares);
        let unexplained_ns = runnable.account.unexplained() as u64;
        thread.runnable = None;
        let total: Ns = shares.iter().map(|(_, ns)| ns).sum();
        if total > self.globals.speed.stall() && measured_to != MeasuredTo::Starved {
            let mut from = ran - total;
            for &(blamed, ns) in shares.iter() {
                thread.trail.push(from, blamed);
                from += ns;
            }
            thread.trail.push(ran, Blamed::plain(Cause::OwnCode));
        }
        match why {
            Readied::Woken(released) => {
                if !released.is_first {
                    self.charge_shares(slot, &shares, Blamed::plain(Cause::Waiting));
                }
                self.report_wakeup(slot, (&released, &shares), (ran, measured_to), unexplained_ns);
            }
            Readied::Handed(lock, waited, root) => {
                let rest = self.charge_shares(slot, &shares, Blamed::plain(Cause::Lock));
                self.report_lock_wait(slot, &lock, waited + rest, root);
            }
            Readied::AtOnce => _ = self.charge_shares(slot, &shares, Blamed::plain(Cause::Waiting)),
            Readied::Preempted(from) => {
                self.charge_shares(slot, &shares, Blamed::plain(Cause::Preempted));
                let (by, _) = shares.longest();
                if matches!(by.cause, Cause::Preempted | Cause::Throttled | Cause::IrqHandler) {
                    self.report_preemption(slot, by, from, ran);
                }
            }
        }
    }

    /// Charges a wait for the CPU to the open cycle. Preemption and throttling keep their own
    /// parts. The rest goes to `part`, the wait that has just ended, and its length is returned.
    pub fn charge_shares(&mut self, slot: usize, shares: &Shares, part: Blamed) -> Ns {
        let (cycles, mut rest) = (&mut self.threads[slot].cycles, 0);
        for &(blamed, ns) in shares.iter() {
            match (blamed.cause, part.cause) {
                (Cause::Preempted | Cause::Throttled, _) => cycles.charge(blamed, ns),
                (Cause::IrqHandler, Cause::Preempted) => {
                    cycles.charge(Blamed { who: blamed.who, ..part }, ns)
                }
                (_, Cause::Preempted) => cycles.charge(part, ns),
                _ => {
                    cycles.charge(part, ns);
                    cycles.trace(part.cause, blamed, ns);
                    rest += ns;
                }
            }
        }
        rest
    }

    fn report_wakeup(
        &mut self,
        slot: usize,
        (released, shares): (&Released, &Shares),
        (ran, measured_to): (Ns, MeasuredTo),
        unexplained_ns: u64,
    ) {
        let speed = &self.globals.speed;
        let mut finding = Finding::Wakeup(Wakeup::default());
        let Finding::Wakeup(wakeup) = &mut finding else { return };
        released.describe(wakeup, ran, shares, &Directory(&self.threads, self.timers));
        let thread = &mut self.threads[slot];
        thread.latencies.compare(wakeup, speed.unit());
        let (threshold, _) = thread.limits(&self.globals.rules);
        wakeup.late = u64::try_from(wakeup.latency_ns).is_ok_and(|ns| ns > threshold);
        wakeup.cpu = thread.scheduling.cpu().unwrap_or(self.index) as u32;
        (wakeup.measured_to, wakeup.stall.unexplained_ns) = (measured_to, unexplained_ns);
        if released.is_first {
            let (cpu, latency, is_late) = (wakeup.cpu, wakeup.latency_ns, wakeup.late);
            let cause = if latency > 0 { shares.longest().0 } else { Blamed::CORE };
            thread.cycles.awake(FirstWakeup { cpu, latency, is_late, cause });
        }
        if wakeup.latency_ns >= speed.stall() {
            wakeup.stall.all_silent_ns = self.all_silent(wakeup, ran) as u64;
        }
        self.report(slot, &finding);
    }

    /// The longest time in a wake-up for which no CPU had an event, if that points to a stall of
    /// the whole machine, or else 0. Idle CPUs are silent anyway. So where a task may have masked
    /// interrupts, another CPU must have been busy and silent for the same time.
    fn all_silent(&self, wakeup: &Wakeup, ran: Ns) -> Ns {
        let (due, stall, longest) =
            (wakeup.due_ns as Ns, self.globals.speed.stall(), wakeup.longest());
        let within =
            self.globals.silences.iter().map(|&(from, to)| (to.min(ran) - from.max(due), to));
        let Some((ns, end)) = within.max().filter(|&(ns, _)| ns >= stall) else { return 0 };
        let cpus = self.cpus.iter().enumerate().filter(|&(index, _)| index != wakeup.cpu as usize);
        let mut heard = cpus.filter_map(|(_, cpu)| Some((cpu.last_event()?, cpu)));
        let has_others = heard.clone().next().is_some();
        let was_stopped = |(last, cpu): (Ns, &Cpu)| {
            let is_busy = |piece: Piece<'_>| piece.stint.task.pid().is_some_and(|pid| pid != 0);
            last >= end && cpu.history().between(end - ns, end).any(is_busy)
        };
        let is_telling = match (longest.cause, longest.culprit) {
            (Cause::IrqLate, Culprit::Task { .. }) => {
                longest.ns - ns < stall && heard.any(was_stopped)
            }
            // A device that was late itself looks the same.
            (Cause::IrqLate, _) => has_others && wakeup.release != Release::Irq,
            (Cause::Unknown, _) => has_others && wakeup.stall.unexplained_ns > 0,
            _ => false,
        };
        let is_whole = self.cpus.iter().all(|cpu| cpu.whole_from() <= due);
        if is_telling && is_whole && 2 * ns >= longest.ns { ns } else { 0 }
    }

    /// Events are missing from a thread's way to the CPU.
    pub fn drop_wakeup(&mut self, slot: usize) {
        let thread = &mut self.threads[slot];
        let why = thread.runnable.take().map(|runnable| runnable.why);
        thread.info.unmeasured += u64::from(matches!(why, Some(Readied::Woken(_))));
        thread.pacing.skip(self.at);
        self.void_cycle(slot);
    }

    /// Fills in a blank `cycle` with the thread's open one, as it would be if that ended at `at` with
    /// this `period`. Says whether there is one.
    pub fn cycle_as_of(
        &mut self,
        slot: usize,
        at: Ns,
        period: Option<Ns>,
        cycle: &mut Cycle,
    ) -> bool {
        let (_, deadline) = self.threads[slot].limits(&self.globals.rules);
        let (thread, names) = (&self.threads[slot], &Directory(&self.threads, self.timers));
        thread.cycles.as_of(at, Terms { task: thread.task(), period, deadline, names }, cycle)
    }

    pub fn end_cycle(&mut self, slot: usize, at: Ns, period: Option<Ns>) {
        if self.threads[slot].cycles.due().is_none() {
            return;
        }
        let mut finding = Finding::Cycle(Cycle::default());
        let Finding::Cycle(cycle) = &mut finding else { return };
        if !self.cycle_as_of(slot, at, period, cycle) {
            return self.void_cycle(slot);
        }
        let thread = &mut self.threads[slot];
        thread.cycles.end(cycle);
        thread.mode_switches.finished_cycle(cycle.due_ns as Ns);
        thread.standstill.came_back();
        if cycle.broke.overrun {
            thread.pacing.skip(at);
        }
        if thread.is_linked {
            self.end_stage(slot, cycle);
        }
        self.report(slot, &finding);
    }

    /// Drops the open cycle, because it was not a real one or its end will not be seen.
    pub fn void_cycle(&mut self, slot: usize) {
        if let Some(retraction) = self.threads[slot].cycles.void() {
            self.report(slot, &Finding::Cycle(retraction));
        }
    }

    /// Reports the thread's mode switches that came before an instant.
    pub fn report_mode_switches(&mut self, slot: usize, before: Ns) {
        while let Some(switch) = self.threads[slot].mode_switches.take(before) {
            self.report(slot, &Finding::ModeSwitch(switch));
        }
    }
}

/// A finding was due `by` this much later than it seemed.
fn postpone(finding: &mut Finding, by: Ns, (threshold, deadline): (u64, Option<u64>)) {
    match finding {
        Finding::Wakeup(wakeup) => {
            let ns = wakeup.latency_ns - by;
            (wakeup.due_ns, wakeup.latency_ns) = (wakeup.due_ns + by as u64, ns);
            wakeup.late = u64::try_from(ns).is_ok_and(|ns| ns > threshold);
            // Which of its segments were before it was due is no longer known.
            let cause = if wakeup.late { Cause::Unknown } else { Cause::Core };
            wakeup.segments =
                heapless::Vec::from_array([Segment { cause, ns, ..Segment::default() }]);
            (wakeup.stands_out, wakeup.stall) = (wakeup.late, Stall::default());
        }
        Finding::Cycle(cycle) => {
            let by = by.min(cycle.response_ns as Ns);
            let Some(part) = cycle.parts.first_mut().filter(|it| it.cause == Cause::Latency) else {
                return;
            };
            *part = Part { cause: part.cause, ns: part.ns - by, ..Part::default() };
            (cycle.due_ns, cycle.response_ns) =
                (cycle.due_ns + by as u64, cycle.response_ns - by as u64);
            cycle.broke.missed_deadline = deadline.is_some_and(|ns| cycle.response_ns > ns);
            cycle.broke.overrun &= cycle.period_ns.is_none_or(|ns| cycle.response_ns > ns);
            (cycle.period_ns, cycle.jitter_ns) = (None, None);
        }
        _ => {}
    }
}
