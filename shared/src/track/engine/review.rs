//! Reports what has not ended: open cycles, loops that have stopped, and all that is open at a
//! recording's end.

use super::dispatch::Dispatch;
use super::report::Directory;
use crate::track::Ns;
use crate::track::account::Leg;
use crate::track::cycles::{self, FirstWakeup};
use crate::track::findings::*;
use crate::track::signal::{Stage, Timeout};
use crate::track::standstill::{IDLE_PERIODS, STUCK_PERIODS};
use crate::track::state::{State, Wait};
use crate::track::thread::Tracked;
use crate::track::trail;
use crate::track::wakeup::{Readied, Runnable};
use crate::track::who::{Blamed, Who};

/// While live, a finding that waits for a further event is reported anyway after this many times
/// `Speed::long`. That is 0.8 s on a board whose usual path takes 3 µs.
const PATIENCE: Ns = 256;

impl Dispatch<'_> {
    pub fn review_loops(&mut self, now: Ns) {
        self.each_thread(&mut |dispatch, slot| {
            dispatch.check_stop(slot, now);
            dispatch.report_unfinished(slot, now, false);
        });
    }

    pub fn review_latecomers(&mut self, now: Ns) {
        let long = self.globals.speed.long();
        let oldest = self.globals.in_doubt.front().map(|(_, finding)| finding.extent_ns().0 as Ns);
        if oldest.is_some_and(|due| now - due > PATIENCE * long) {
            self.end_doubts(0);
        }
        self.each_thread(&mut |dispatch, slot| {
            let thread = &dispatch.threads[slot];
            let patience = thread.pacing.span().unwrap_or(0).saturating_mul(IDLE_PERIODS);
            let long_ago = now.saturating_sub(patience.max(PATIENCE * long));
            match thread.runnable.as_ref().map(|it| it.switched_at) {
                Some(Some(at)) if now - at > long => dispatch.end_at_switch(slot),
                Some(None) if thread.scheduling.since() < long_ago => {
                    dispatch.report_starved(slot, now)
                }
                _ => {}
            }
            dispatch.report_mode_switches(slot, long_ago);
        });
    }

    pub fn finish(&mut self, now: Ns) {
        self.end_doubts(0);
        self.each_thread(&mut |dispatch, slot| {
            dispatch.end_at_switch(slot);
            dispatch.check_stop(slot, now);
            let thread = &dispatch.threads[slot];
            // An excerpt may end earlier for one CPU than for the others.
            let last = thread.scheduling.cpu().and_then(|cpu| dispatch.cpus[cpu].last_event());
            let is_stopped = thread.standstill.has_stopped();
            let end =
                last.filter(|_| !is_stopped && dispatch.globals.reviewed < now).unwrap_or(now);
            dispatch.end_if_at_pace(slot, end);
            dispatch.report_unfinished(slot, end, true);
            dispatch.close(slot, end, true);
        });
        for index in 0..self.cpus.len() {
            if self.cpus[index].last_event().is_some() {
                self.cpus[index].spans_mut().into_iter().for_each(|it| it.end(self.at));
                self.tell_spans(index);
            }
        }
    }

    /// The CPU's events are missing from here until `until`.
    pub fn gap(&mut self, until: Ns) {
        self.each_thread(&mut |dispatch, slot| {
            if dispatch.threads[slot].scheduling.cpu().is_some_and(|cpu| cpu != dispatch.index) {
                return;
            }
            dispatch.end_at_switch(slot);
            dispatch.end_if_at_pace(slot, dispatch.at);
            dispatch.threads[slot].cycles.keep_report();
            dispatch.drop_wakeup(slot);
            dispatch.report_mode_switches(slot, Ns::MAX);
            let thread = &mut dispatch.threads[slot];
            thread.mode_switches.come_back(dispatch.at);
            thread.scheduling.lose(dispatch.at);
            thread.pacing.skip(until);
            thread.trail.push(dispatch.at, Blamed::UNKNOWN);
        });
        self.cpu().lose(until);
        self.tell_spans(self.index);
    }

    /// The thread exits, or is forgotten.
    pub fn retire(&mut self, slot: usize) {
        let at = self.at;
        if self.threads[slot].is_in_doubt {
            self.end_doubts(0);
        }
        self.end_at_switch(slot);
        let thread = &mut self.threads[slot];
        // Where signals are not recorded, only its length tells a runaway from a slow shutdown.
        let is_blind = thread.stage() == Stage::InBand && !self.globals.seen.delivery;
        let idle = thread.pacing.span().map_or(Ns::MAX, |span| span.saturating_mul(IDLE_PERIODS));
        let is_blocked = thread.standstill.stop(at).is_some_and(|it| it.kind == StopKind::Blocked);
        let may_be_signalled = is_blind && (is_blocked || at - thread.pacing.alive_at() > idle);
        let cpu = thread.scheduling.cpu().unwrap_or(0) as u32;
        let killed = thread.standstill.exit(at, cpu, may_be_signalled);
        thread
            .mode_switches
            .exit(thread.pacing.pace() != Pace::Unknown, thread.standstill.is_killed());
        let has_stopped = thread.standstill.has_stopped();
        if let Some(stop) = killed {
            self.report_stop(slot, stop);
        }
        // Its last cycle is part of its exit, unless it was reported with a stop.
        self.close(slot, at, has_stopped);
        let thread = &self.threads[slot];
        if !thread.is_muted {
            self.observer.retired(&Thread { exited: true, ..thread.as_of(at) });
        }
        self.unlink(slot);
        self.threads.remove(slot);
    }

    /// Reports what a thread has open. A report of its last cycle is retracted unless it `stands`.
    fn close(&mut self, slot: usize, now: Ns, stands: bool) {
        self.end_if_at_pace(slot, now);
        if stands {
            self.report_starved(slot, now);
            self.threads[slot].cycles.keep_report();
        }
        self.drop_wakeup(slot);
        self.report_mode_switches(slot, Ns::MAX);
    }

    /// The end of the thread's wait will not be seen. Ends its cycle if that wait looks like the
    /// one that paces it.
    fn end_if_at_pace(&mut self, slot: usize, now: Ns) {
        let thread = &self.threads[slot];
        if let State::Waiting(wait) = thread.scheduling.state()
            && thread.pacing.pace() != Pace::Unknown
            && thread.seems_at_pace(wait, now)
        {
            self.end_cycle(slot, wait.from, thread.pacing.period());
        }
    }

    /// Reports a wake-up that is still kept from running: it may never end.
    fn report_starved(&mut self, slot: usize, now: Ns) {
        let thread = &mut self.threads[slot];
        let (threshold, _) = thread.limits(&self.globals.rules);
        let (Some(runnable), Some(cpu)) = (&mut thread.runnable, thread.scheduling.own_cpu())
        else {
            return;
        };
        runnable.account.charge(self.globals.machine(&self.cpus, cpu), now, Leg::Runnable);
        let ((longest, ns), until) =
            (runnable.account.shares().longest(), runnable.account.until());
        if matches!(longest.cause, Cause::Preempted | Cause::Throttled) && ns as u64 > threshold {
            self.end_runnable(slot, until, MeasuredTo::Starved);
        }
    }

    /// The open cycle as it stands, with what the thread is doing now.
    pub fn open_cycle(&mut self, slot: usize, now: Ns) -> Option<Cycle> {
        let thread = &mut self.threads[slot];
        let (due, since) = (thread.cycles.due()?, thread.scheduling.since());
        let (cycles, mut end) = (thread.cycles.clone(), now);
        match *thread.scheduling.state() {
            State::Waiting(wait) if thread.seems_at_pace(&wait, now) => end = wait.from,
            State::Waiting(_) => {
                let lock = thread.scheduling.lock();
                let wait = lock.map(|lock| Blamed { cause: Cause::Lock, who: lock.holder });
                self.charge_wait(slot, wait.unwrap_or(Blamed::plain(Cause::Waiting)), since, now);
            }
            State::InBand { .. } => {
                let from = thread.mode_switches.left_at().unwrap_or(since);
                thread.cycles.charge(Blamed::plain(Cause::InBand), now - from);
            }
            State::Runnable => {
                let cpu = thread.scheduling.cpu()?;
                let mut runnable = thread.runnable.clone()?;
                runnable.account.charge(self.globals.machine(&self.cpus, cpu), now, Leg::Runnable);
                let shares = runnable.account.shares();
                if matches!(runnable.why, Readied::Woken(released) if released.is_first) {
                    let (cpu, cause) = (cpu as u32, shares.longest().0);
                    thread.cycles.awake(FirstWakeup {
                        cpu,
                        latency: now - due,
                        is_late: true,
                        cause,
                    });
                } else {
                    self.charge_shares(slot, &shares, Blamed::plain(Cause::Preempted));
                }
            }
            State::Running | State::Unknown => {}
        }
        let mut cycle = Cycle { unfinished: true, ..Cycle::default() };
        let is_open = self.cycle_as_of(slot, end, self.threads[slot].pacing.period(), &mut cycle);
        self.threads[slot].cycles = cycles;
        is_open.then_some(cycle)
    }

    /// Reports the open cycle when it breaks a limit, once for each limit. With `last`, it is
    /// reported even if that was done before.
    fn report_unfinished(&mut self, slot: usize, now: Ns, last: bool) {
        let thread = &mut self.threads[slot];
        let (_, deadline) = thread.limits(&self.globals.rules);
        let limits = [thread.pacing.period(), deadline.map(|ns| ns.min(Ns::MAX as u64) as Ns)];
        let elapsed = thread.cycles.due().map(|due| now - due);
        // A thread that is in-band may be on its way out, until it is found to have stopped.
        let may_be_leaving = matches!(thread.scheduling.state(), State::InBand { .. })
            && !thread.standstill.has_stopped();
        if thread.pacing.pace() == Pace::Unknown
            || may_be_leaving
            || !limits.iter().flatten().any(|&limit| elapsed > Some(limit))
        {
            return;
        }
        let Some(cycle) = self.open_cycle(slot, now) else { return };
        if self.threads[slot].cycles.is_news(&cycle) || (last && cycle.broke != Broke::default()) {
            self.report(slot, &Finding::Cycle(cycle));
        }
    }

    /// The thread leaves its core, or is killed. If its own code has overrun by now, that is
    /// reported and is not retracted at its exit.
    pub fn report_overrun_so_far(&mut self, slot: usize) {
        let (at, Some(period)) = (self.at, self.threads[slot].pacing.period()) else { return };
        let cycle = &mut Cycle::default();
        if self.cycle_as_of(slot, at, Some(period), cycle) && cycle.part(Cause::OwnCode).ns > period
        {
            self.report_unfinished(slot, at, false);
            self.threads[slot].cycles.keep_report();
        }
    }

    /// The thread takes a signal, which may be one that kills it.
    pub fn signalled(&mut self, slot: usize, killer: Option<Killer>) {
        let at = self.at;
        // It was woken to take the signal.
        let is_by_thread =
            |it: &mut Runnable| matches!(it.why, Readied::Woken(it) if it.by == Release::Thread);
        self.threads[slot].runnable.take_if(is_by_thread);
        self.end_at_switch(slot);
        self.check_stop(slot, at);
        let thread = &mut self.threads[slot];
        if killer == Some(Killer::Watchdog) && !thread.standstill.has_stopped() {
            let at_ns = thread.cycles.due().unwrap_or(thread.scheduling.since()) as u64;
            let (kind, cpu, cause) = (StopKind::Runaway, self.index as u32, Cause::OwnCode);
            let task = thread.task();
            let root = Root { cause, culprit: self.culprit(&Who::Task(task)), inversion: false };
            self.stop(slot, Stop { kind, cpu, at_ns, cause, root, ..Stop::default() }, at);
        }
        let thread = &mut self.threads[slot];
        thread.standstill.takes_signal();
        if let Some(killer) = killer.filter(|_| thread.info.class != Class::Ordinary) {
            thread.standstill.note_killer(at, killer);
        }
    }

    /// The thread's loop has come round.
    pub fn goes_round(&mut self, slot: usize) {
        let thread = &mut self.threads[slot];
        let is_demoted = thread.is_demoted() && thread.can_stop();
        if let Some(stop) = thread.standstill.goes_round(self.at, self.index as u32, is_demoted) {
            self.report_stop(slot, stop);
        }
    }

    /// Checks for a stop just before the thread is woken, perhaps by its process's exit. Afterwards
    /// it is no longer known what it waited for, or why other threads wait for it.
    pub fn check_before_release(&mut self, slot: usize) {
        let (at, had_stopped) = (self.at, self.threads[slot].standstill.has_stopped());
        self.check_stop(slot, at);
        self.threads[slot].released_at = at;
        if !had_stopped && self.threads[slot].standstill.has_stopped() {
            self.each_thread(&mut |dispatch, other| dispatch.check_stop(other, at));
        }
    }

    /// Notes a stop if the thread's loop has stood still for long by `now`.
    pub fn check_stop(&mut self, slot: usize, now: Ns) {
        let thread = &self.threads[slot];
        let idle = now - thread.pacing.alive_at();
        let is_over =
            |periods| thread.pacing.span().is_some_and(|span| idle > span.saturating_mul(periods));
        let may_have = is_over(STUCK_PERIODS) || thread.scheduling.lock().is_some();
        if !may_have || !thread.can_stop() || thread.is_dying || thread.standstill.has_stopped() {
            return;
        }
        let (is_deadlock, since) = (self.is_deadlocked(slot), thread.scheduling.since());
        let (patience, wait) = match *thread.scheduling.state() {
            State::Unknown => return,
            // It was checked when it was woken, less than a period ago. That may only have been to
            // take a signal.
            State::Running | State::Runnable
                if Some(now - thread.released_at) < thread.pacing.span() =>
            {
                return;
            }
            State::InBand { .. } => (Some(IDLE_PERIODS), None),
            State::Waiting(wait) if thread.seems_at_pace(&wait, now) => {
                (self.patience_at_pace(slot, &wait), Some((wait, true)))
            }
            State::Waiting(wait) => (Some(STUCK_PERIODS), Some((wait, false))),
            State::Running | State::Runnable => (Some(STUCK_PERIODS), None),
        };
        if !is_deadlock && !patience.is_some_and(is_over) {
            return;
        }
        let cpu = thread.scheduling.cpu().unwrap_or(0) as u32;
        let channel = wait.map_or(0, |(wait, _)| wait.channel.address());
        let mut stop = Stop { cpu, at_ns: since as u64, channel, is_deadlock, ..Stop::default() };
        match (wait, thread.scheduling.lock()) {
            (Some(_), Some(lock)) if is_deadlock || now - since > idle / 2 => {
                let mut roots = cycles::Roots::default();
                if let Who::Task(holder) = lock.holder {
                    trail::follow(&self.threads, holder, (since, now), &mut |it, ns| {
                        roots.add(it, ns)
                    });
                }
                let names = Directory(&self.threads, self.timers);
                stop.root = cycles::root(roots.longest().0, thread.task().rank(), &names);
                (stop.cause, stop.culprit) = (Cause::Lock, self.culprit(&lock.holder));
            }
            (Some((_, is_at_pace)), None) if is_at_pace || now - since > idle / 2 => {
                let source = Some(thread.pacing.source()).filter(|it| !matches!(it, Who::Timer(_)));
                stop.culprit = self.culprit(&source.filter(|_| is_at_pace).unwrap_or_default());
                stop.cause = Cause::Waiting;
            }
            _ => {
                let Some(cycle) = self.open_cycle(slot, now) else { return };
                let Part { cause, culprit, root, .. } = cycle.longest();
                // A runaway is still a runaway while it is throttled.
                let span = self.threads[slot].pacing.span().unwrap_or(0);
                let is_held_back =
                    cause == Cause::Throttled && cycle.part(Cause::OwnCode).ns > span;
                (stop.at_ns, stop.root) = (cycle.due_ns, root);
                (stop.kind, stop.cause, stop.culprit) = match cause {
                    _ if cause == Cause::OwnCode || is_held_back => {
                        stop.root = cycle.part(Cause::OwnCode).root;
                        (StopKind::Runaway, Cause::OwnCode, Culprit::Nobody)
                    }
                    Cause::Latency => (StopKind::Blocked, root.cause, root.culprit),
                    _ => (StopKind::Blocked, cause, culprit),
                };
            }
        }
        self.stop(slot, stop, now);
    }

    /// For how many periods a loop may stay in the wait that paces it, if that can be a stop at all.
    fn patience_at_pace(&self, slot: usize, wait: &Wait) -> Option<Ns> {
        let (thread, pacing) = (&self.threads[slot], &self.threads[slot].pacing);
        let (span, alive_at) = (pacing.span()?, pacing.alive_at());
        match pacing.pace() {
            Pace::Timer | Pace::Delay => {
                let ahead = match (wait.timeout, thread.scheduling.armed().and_then(|it| it.due)) {
                    (Timeout::Date(date), _) => pacing.dates().periods_until(date),
                    (_, due) => due.map_or(0, |due| (due - alive_at) / span),
                };
                Some(if ahead > IDLE_PERIODS { STUCK_PERIODS } else { IDLE_PERIODS })
            }
            Pace::Interrupt => pacing.period().map(|_| IDLE_PERIODS),
            // A consumer with no input has not stopped. But in-band all waits look alike: if the
            // producer keeps running without waking it, it is stuck in some other wait.
            Pace::Thread if thread.stage() == Stage::InBand => {
                let producer = &self.threads.get(pacing.source().thread()?)?.pacing;
                let goes_on =
                    producer.alive_at() - alive_at > pacing.period()?.saturating_mul(STUCK_PERIODS);
                goes_on.then_some(STUCK_PERIODS)
            }
            Pace::Thread | Pace::Unknown => None,
        }
    }

    /// Whether going from each waiter to its mutex's holder leads round in a circle.
    fn is_deadlocked(&self, slot: usize) -> bool {
        let holder = |thread: &&Tracked| {
            let State::Waiting(Wait { timeout: Timeout::None, .. }) = thread.scheduling.state()
            else {
                return None;
            };
            self.threads.get(thread.scheduling.lock()?.holder.thread()?)
        };
        core::iter::successors(Some(&self.threads[slot]), holder).nth(trail::MAX_DEPTH).is_some()
    }

    fn stop(&mut self, slot: usize, stop: Stop, now: Ns) {
        let standstill = &mut self.threads[slot].standstill;
        standstill.stops(stop);
        if let Some(stop) = standstill.stop(now) {
            self.report_stop(slot, stop);
        }
        self.report_unfinished(slot, now, true);
    }

    fn report_stop(&mut self, slot: usize, stop: Stop) {
        self.threads[slot].info.stop = Some(stop);
        self.report(slot, &Finding::Stop(stop));
        self.threads[slot].info.stop = None;
    }
}
