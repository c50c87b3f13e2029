//! Puts names to what the tracker found about one thread.

use dovetrace_shared::cores;
use dovetrace_shared::track::findings::{
    self as track, Cause, Class, Culprit, MeasuredTo, Release, StopKind, Thread,
};
use dovetrace_shared::track::sums::{Blames, HandlerSums};
use dovetrace_shared::track::{Name, Rules, Spread};
use rustc_hash::FxHashMap;

use super::entries::*;
use super::figures::*;
use super::ledger::{Book, mostly_runs};
use super::names::*;
use super::phases::NamedPhases;
use super::result::*;
use super::sites::{self, mode_switch};
use super::stacks::Stacks;
use super::{Programs, sentences};
use crate::stream::Catalog;

/// In an excerpt, a thread that is not seen to wait may only be in a long cycle, unless it goes on
/// through this many preemptions.
const POLLER_PREEMPTIONS: u64 = 8;

/// What findings are looked up in.
pub struct Context<'a> {
    pub catalog: &'a Catalog,
    pub rules: &'a Rules,
    pub programs: &'a Programs,
    pub stacks: &'a Stacks,
    /// For each recording before the last restart, what to add to a stamp to get the date.
    pub wall_clock_offsets_ns: &'a [Option<i64>],
    /// How many entries each list keeps.
    pub wanted: usize,
    pub is_guest: bool,
    pub is_excerpt: bool,
    /// Whether the recording lacks the dates of Linux's timers, so that only their expiry tells
    /// when they were due.
    pub has_no_dates: bool,
}

impl Context<'_> {
    /// A thread's result, from its book and its latest times.
    pub fn thread(&self, book: &Book, thread: &Thread) -> ThreadLatency {
        let (sums, wanted) = (&book.sums, self.wanted);
        let name = thread_name(thread.pid, &thread.name, self.catalog);
        let histogram = book.distribution();
        let range = |spread: Spread| (spread.count > 0).then(|| spread.into());
        let late = book.wakeups.worst(wanted).filter(|wakeup| wakeup.late);
        let late: FxHashMap<_, _> = late.map(|it| (it.due_ns, it.longest())).collect();
        let phases = book.phases.named();
        let cycle =
            |cycle: &track::Cycle| self.cycle(&name, book, cycle, &phases, late.get(&cycle.due_ns));
        let switch = |switch| mode_switch(thread.pid, switch, self.programs, self.catalog);
        let wakeup = |wakeup| self.wakeup(&name, book, wakeup);
        let preemptions = self.preemptors(&sums.preemptions);
        let preempted_ns =
            preemptions.iter().map(|it| it.total_ns as u64).fold(0, u64::saturating_add);
        let long_preemptions = book.long_preemptions.worst(wanted);
        ThreadLatency {
            pid: thread.pid,
            life: (book.epoch, thread.serial),
            process: self.catalog.processes.get(&thread.pid).copied(),
            class: thread.class,
            priority: thread.priority,
            pace: thread.pace,
            never_sleeps: sums.response.count == 0
                && mostly_runs(thread, preempted_ns)
                && (!self.is_excerpt
                    || preemptions.iter().map(|it| it.count).sum::<u64>() >= POLLER_PREEMPTIONS),
            exited_early_ns: None,
            is_auxiliary: thread.is_kernel || thread.is_weak || is_kernel_thread(&name),
            threshold_ns: self.rules.threshold_ns(&thread.name),
            deadline_ns: self.rules.deadline.of(&thread.name),
            wakeups: sums.latency.count,
            latency_ns: histogram.percentiles(sums.latency),
            last_latency_ns: sums.last_latency_ns,
            histogram,
            worst: book.wakeups.worst(wanted).map(wakeup).collect(),
            culprits: self.culprits(&sums.blames),
            outliers: self.culprits(&sums.outliers),
            cycles: sums.response.count,
            response_ns: range(sums.response),
            execution_ns: range(sums.execution),
            period_ns: range(sums.period),
            jitter_ns: range(sums.jitter),
            phases: phases.in_order_of(book.cycles.worst(wanted).find(|it| !it.unfinished)),
            mark_losses: phases.losses,
            longest_cycles: book.cycles.worst(wanted).map(cycle).collect(),
            overruns: book.overruns.worst(wanted).map(cycle).collect(),
            deadline_misses: book.deadline_misses.worst(wanted).map(cycle).collect(),
            lock_waits: book.lock_waits.worst(wanted).map(|wait| self.lock_wait(wait)).collect(),
            mode_switches: book.mode_switches.worst(wanted).map(switch).collect(),
            benign_mode_switches: book.benign_switches.worst(wanted).map(switch).collect(),
            call_sites: sites::of_thread(thread.pid, book, self.programs, self.catalog),
            stops: thread.stop.map(|stop| self.stops(&name, stop)).unwrap_or_default(),
            preemptions,
            longest_preemptions: long_preemptions.map(|it| self.preemption(&name, it)).collect(),
            totals: ThreadTotals {
                basic: Totals {
                    late: sums.late,
                    overruns: sums.overruns,
                    deadline_misses: sums.deadline_misses,
                    lock_waits: sums.lock_waits.count,
                    mode_switches: sums.mode_switches,
                    benign_mode_switches: sums.benign_switches,
                    estimated: sums.estimated,
                    unmeasured: thread.unmeasured,
                },
                inversions: sums.inversions,
                long_preemptions: sums.long_preemptions,
                from_irq_entry: sums.from_irq_entry,
                at_least: (book.cut_wakeups.len() as u64).max(if self.is_undated(book) {
                    sums.estimated
                } else {
                    0
                }),
            },
            time: ThreadTime {
                out_of_band_ns: thread.out_of_band_ns,
                in_band_ns: thread.in_band_ns,
                waiting_ns: thread.waiting_ns,
                sync_waits: thread.sync_waits,
            },
            name,
        }
    }

    pub fn handler(&self, sums: &HandlerSums) -> Handler {
        let name = match sums.timer {
            Culprit::Timer { name, .. } => name,
            _ => Name::default(),
        };
        Handler {
            timer: culprit_name(&sums.timer, self.catalog).unwrap_or("unknown".into()),
            cpu: sums.cpu,
            threshold_ns: self.rules.threshold_ns(&name),
            count: sums.latency.count,
            latency_ns: sums.latency.into(),
            late: sums.late,
            overruns: sums.overruns,
            estimated: sums.estimated,
        }
    }

    pub fn late_interrupt(&self, late: &track::LateInterrupt) -> LateInterrupt {
        let track::LateInterrupt { cpu, irq, due_ns, late_ns, estimated, has_thread, .. } = *late;
        let [source, task] = [late.source, late.task].map(|it| Who::of(it, self.catalog));
        let landing = self.stacks.of_interrupt(late).and_then(|it| it.landing(self.catalog));
        LateInterrupt { cpu, irq, source, due_ns, late_ns, estimated, task, has_thread, landing }
    }

    pub fn who(&self, cause: Cause, culprit: Culprit) -> Option<Who> {
        Who::behind(cause, culprit, self.catalog)
    }

    pub fn root(&self, track::Root { cause, culprit, inversion }: track::Root) -> Root {
        Root { cause, culprit: self.who(cause, culprit), inversion }
    }

    fn segment(&self, segment: &track::Segment) -> Segment {
        let track::Segment { cause, ns, usual_ns, .. } = *segment;
        let culprit = self.who(cause, segment.culprit);
        let detail = culprit_detail(&segment.culprit).filter(|detail| {
            culprit
                .as_deref()
                .is_some_and(|name| *detail != format!("IRQ {name}") && detail != name)
        });
        Segment { cause, culprit, detail, ns, usual_ns }
    }

    /// Whether a thread's estimates rest on no date, and take every timer interrupt to be on time.
    fn is_undated(&self, book: &Book) -> bool {
        let Thread { class, pace, .. } = book.sums.thread;
        self.has_no_dates && !class.is_out_of_band() && pace != track::Pace::Interrupt
    }

    fn wakeup(&self, thread: &str, book: &Book, wakeup: &track::Wakeup) -> WorstWakeup {
        let longest = self.segment(&wakeup.longest());
        let was_held_up = matches!(longest.cause, Cause::IrqLate | Cause::IdleExit);
        let taken = self.stacks.of(book.epoch, wakeup).filter(|_| was_held_up);
        let earlier = self.wall_clock_offsets_ns.get(book.epoch as usize).copied();
        let offset_ns = earlier.unwrap_or(self.catalog.facts.wall_clock_offset_ns);
        let mut worst = WorstWakeup {
            cpu: wakeup.cpu,
            due_ns: wakeup.due_ns,
            wall_clock_ns: offset_ns
                .and_then(|offset_ns| offset_ns.checked_add_unsigned(wakeup.due_ns)),
            latency_ns: wakeup.latency_ns,
            estimated: wakeup.estimated,
            late: wakeup.late,
            stands_out: wakeup.stands_out,
            at_least: wakeup.measured_to == MeasuredTo::Starved
                || book.cut_wakeups.contains(&wakeup.due_ns)
                || self.is_undated(book) && wakeup.estimated && wakeup.release == Release::Timer,
            released_by: wakeup.release,
            measured_to: wakeup.measured_to,
            cause: longest.cause,
            culprit: longest.culprit.filter(|_| wakeup.late),
            segments: wakeup.segments.iter().map(|segment| self.segment(segment)).collect(),
            stack: taken.map(|it| it.stack(self.catalog)).unwrap_or_default(),
            landing: taken.and_then(|it| it.landing(self.catalog)),
            unexplained_ns: wakeup.stall.unexplained_ns,
            all_cpus_silent_ns: wakeup.stall.all_silent_ns,
            verdict: String::new(),
        };
        let has_one_lock = matches!(book.sums.thread.class, Class::OutOfBand(id)
            if cores::by_id(id).is_some_and(|core| core.traits.one_lock));
        let shares_lock = has_one_lock && self.catalog.facts.cpus > 1;
        worst.verdict = sentences::wakeup(thread, &worst, shares_lock, self.is_guest);
        worst
    }

    /// The costliest first. Culprits that the tracker kept apart may go by one name.
    fn named(&self, blames: &Blames) -> impl Iterator<Item = (Cause, Option<Who>, Spread)> {
        let mut named: Vec<(Cause, Option<Who>, Spread)> = Vec::new();
        for blame in &blames.0 {
            let who = self.who(blame.cause, blame.culprit);
            match named
                .iter_mut()
                .find(|it| it.0 == blame.cause && it.1.as_deref() == who.as_deref())
            {
                Some((.., cost)) => cost.merge(blame.cost),
                None => named.push((blame.cause, who, blame.cost)),
            }
        }
        named.sort_by_key(|(.., cost)| std::cmp::Reverse(cost.sum_ns));
        named.into_iter()
    }

    fn culprits(&self, blames: &Blames) -> Vec<CulpritCost> {
        let cost = |(cause, culprit, Spread { count: late, sum_ns: total_ns, max_ns, .. })| {
            CulpritCost { cause, culprit, late, total_ns, max_ns }
        };
        self.named(blames).map(cost).collect()
    }

    pub fn preemptors(&self, blames: &Blames) -> Vec<Preemptor> {
        let cost = |(cause, culprit, Spread { count, sum_ns: total_ns, max_ns, .. })| Preemptor {
            cause,
            culprit,
            count,
            total_ns,
            max_ns,
        };
        self.named(blames).map(cost).collect()
    }

    /// `delay` is the longest segment of the cycle's wake-up, if that was late. An agent of the
    /// first release leaves it out of the cycle.
    fn cycle(
        &self,
        thread: &str,
        book: &Book,
        cycle: &track::Cycle,
        phases: &NamedPhases,
        delay: Option<&track::Segment>,
    ) -> LongCycle {
        let part = |&(mut part): &track::Part| {
            if (part.cause, part.root.cause) == (Cause::Latency, Cause::Unknown)
                && let Some(&track::Segment { cause, culprit, .. }) = delay
            {
                (part.culprit, part.root) =
                    (culprit, track::Root { cause, culprit, inversion: false });
            }
            let behind = if part.cause == Cause::Latency { part.root.cause } else { part.cause };
            let track::Part { cause, ns, usual_ns, .. } = part;
            Part {
                cause,
                culprit: self.who(behind, part.culprit),
                ns,
                usual_ns,
                root: self.root(part.root),
            }
        };
        let longest = part(&cycle.longest());
        let inversion = cycle.parts.iter().any(|part| part.root.inversion);
        let (phases, phase) = phases.of_cycle(cycle);
        let mut long = LongCycle {
            cpu: cycle.cpu,
            due_ns: cycle.due_ns,
            response_ns: cycle.response_ns,
            estimated: cycle.estimated,
            unfinished: cycle.unfinished,
            at_least: cycle.unfinished
                || [&book.cut_wakeups, &book.cut_cycles]
                    .iter()
                    .any(|it| it.contains(&cycle.due_ns)),
            swallowed: cycle.swallowed,
            cause: longest.cause,
            culprit: longest.culprit,
            root: Root { inversion, ..longest.root },
            parts: cycle.parts.iter().map(part).collect(),
            phase,
            phases,
            verdict: String::new(),
        };
        long.verdict = sentences::cycle(thread, &long, cycle.broke);
        long.verdict.extend(long.slow_phase().map(|phase| phase.sentence(cycle.unfinished)));
        long
    }

    fn lock_wait(&self, wait: &track::LockWait) -> LockWait {
        let mut named = LockWait {
            cpu: wait.cpu,
            at_ns: wait.at_ns,
            wait_ns: wait.wait_ns,
            holder: Who::of(wait.holder, self.catalog),
            boosted_to: wait.boosted_to,
            lock: address(wait.lock),
            root: self.root(wait.root),
            verdict: String::new(),
        };
        named.verdict = sentences::lock_wait(&named);
        named
    }

    fn preemption(&self, thread: &str, preemption: &track::Preemption) -> Preemption {
        let track::Preemption { cpu, at_ns, ns, cause, culprit, .. } = *preemption;
        let (culprit, verdict) = (self.who(cause, culprit), String::new());
        let named = Preemption { cpu, at_ns, ns, cause, culprit, verdict };
        Preemption { verdict: sentences::preemption(thread, &named), ..named }
    }

    /// The stop, and a second entry if the thread was killed afterwards.
    fn stops(&self, thread: &str, stop: track::Stop) -> Vec<Stop> {
        let track::Stop { kind, cpu, at_ns, for_ns, cause, .. } = stop;
        let mut named = Stop {
            kind,
            cpu,
            at_ns,
            for_ns,
            cause,
            culprit: self.who(cause, stop.culprit),
            waits_on: address(stop.channel),
            root: self.root(stop.root),
            deadlock: stop.is_deadlock,
            verdict: String::new(),
        };
        named.verdict = sentences::stop(thread, &named);
        let Some((at_ns, killer)) = stop.killed else { return vec![named] };
        let killed = Stop {
            kind: StopKind::Killed,
            at_ns,
            for_ns: 0,
            culprit: Some(Who { culprit: Culprit::Nobody, name: sentences::killer(killer) }),
            verdict: sentences::killed(thread, at_ns, Some(killer)),
            ..named.clone()
        };
        if kind == StopKind::Killed { vec![killed] } else { vec![named, killed] }
    }
}

fn address(address: u64) -> Option<String> {
    (address != 0).then(|| format!("{address:#x}"))
}
