//! Puts names to what the tracker found about one thread.

use dovetrace_shared::track::{self, Class, Culprit, Release, Rules, Spread, Thread};
use rustc_hash::FxHashMap;

use super::ledger::Book;
use super::names::*;
use super::programs::may_be_code;
use super::result::*;
use super::stacks::Stacks;
use super::{Programs, verdict};
use crate::analysis::profile::interrupted;
use crate::stream::Catalog;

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
}

impl Context<'_> {
    /// A thread's result, from its book and its latest times.
    pub fn thread(&self, book: &Book, thread: &Thread) -> ThreadLatency {
        let (stats, wanted) = (&book.stats, self.wanted);
        let name = thread_name(thread.pid, &thread.name, self.catalog);
        let histogram = book.distribution();
        let Spread { count, min_ns: min, max_ns: max, .. } = stats.latency;
        let [p50, p90, p99, p999] =
            [0.5, 0.9, 0.99, 0.999].map(|share| histogram.quantile_ns(share).min(max).max(min));
        let range = |spread: Spread| (spread.count > 0).then(|| spread.into());
        let late = book.wakeups.worst(wanted).filter(|wakeup| wakeup.late);
        let late: FxHashMap<_, _> = late.map(|it| (it.due_ns, it.longest().culprit)).collect();
        let cycle = |cycle: &track::Cycle| self.cycle(&name, cycle, late.get(&cycle.due_ns));
        let switch = |switch| self.mode_switch(thread.pid, switch);
        let wakeup = |wakeup| self.wakeup(&name, book, wakeup);
        ThreadLatency {
            pid: thread.pid,
            life: (book.epoch, thread.serial),
            process: self.catalog.processes.get(&thread.pid).copied(),
            class: match thread.class {
                Class::Cobalt => "cobalt",
                Class::LinuxRealTime => "linux-rt",
                Class::Linux => "linux",
            },
            priority: thread.priority,
            threshold_ns: self.rules.threshold_ns(&thread.name),
            deadline_ns: self.rules.deadline.of(&thread.name),
            wakeups: count,
            latency_ns: Percentiles {
                min,
                mean: stats.latency.mean_ns(),
                p50,
                p90,
                p99,
                p999,
                max,
            },
            last_latency_ns: stats.last_latency_ns,
            histogram,
            worst: book.wakeups.worst(wanted).map(wakeup).collect(),
            culprits: self.culprits(&stats.blames),
            cycles: stats.response.count,
            response_ns: range(stats.response),
            execution_ns: range(stats.execution),
            period_ns: range(stats.period),
            jitter_ns: range(stats.jitter),
            longest_cycles: book.cycles.worst(wanted).map(cycle).collect(),
            overruns: book.overruns.worst(wanted).map(cycle).collect(),
            deadline_misses: book.deadline_misses.worst(wanted).map(cycle).collect(),
            lock_waits: book.lock_waits.worst(wanted).map(|wait| self.lock_wait(wait)).collect(),
            mode_switches: book.mode_switches.worst(wanted).map(switch).collect(),
            benign_mode_switches: book.benign_switches.worst(wanted).map(switch).collect(),
            totals: Totals {
                late: stats.late,
                overruns: stats.overruns,
                deadline_misses: stats.deadline_misses,
                lock_waits: stats.lock_waits.count,
                mode_switches: stats.mode_switches,
                benign_mode_switches: stats.benign_switches,
                estimated: stats.estimated,
                unmeasured: thread.unmeasured,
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

    fn name(&self, culprit: &Culprit) -> Option<String> {
        culprit_name(culprit, self.catalog)
    }

    fn segment(&self, segment: &track::Segment) -> Segment {
        let (cause, culprit) = (segment.cause.into(), self.name(&segment.culprit));
        let detail = culprit_detail(&segment.culprit).filter(|detail| {
            culprit.as_ref().is_some_and(|name| *detail != format!("IRQ {name}") && detail != name)
        });
        Segment { cause, culprit, detail, ns: segment.ns }
    }

    fn wakeup(&self, thread: &str, book: &Book, wakeup: &track::Wakeup) -> WorstWakeup {
        let longest = self.segment(&wakeup.longest());
        let stack = self.stacks.of(book.epoch, wakeup).filter(|_| longest.cause == Cause::IrqLate);
        let stack: Vec<_> =
            stack.into_iter().flatten().map(|&at| function_name(at, self.catalog)).collect();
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
            released_by: match wakeup.release {
                Release::Timer => "timer",
                Release::Irq => "irq",
                Release::Thread => "thread",
            },
            measured_to: match wakeup {
                track::Wakeup { starved: true, .. } => "starved",
                track::Wakeup { to_sysexit: true, .. } => "sysexit",
                _ => "switch",
            },
            cause: longest.cause,
            culprit: longest.culprit.filter(|_| wakeup.late),
            segments: wakeup.segments.iter().map(|segment| self.segment(segment)).collect(),
            stack: interrupted(&stack).to_vec(),
            unexplained_ns: wakeup.stall.unexplained_ns,
            all_cpus_silent_ns: wakeup.stall.all_silent_ns,
            verdict: String::new(),
        };
        let shares_lock = book.stats.thread.class == Class::Cobalt && self.catalog.facts.cpus > 1;
        worst.verdict = verdict::wakeup(thread, &worst, &wakeup.longest(), shares_lock);
        worst
    }

    /// Culprits that the tracker kept apart may go by one name.
    fn culprits(&self, blames: &[track::Blame]) -> Vec<CulpritCost> {
        let mut named: Vec<((Cause, Option<String>), Spread)> = Vec::new();
        for blame in blames {
            let key = (blame.cause.into(), self.name(&blame.culprit));
            match named.iter_mut().find(|(known, _)| *known == key) {
                Some((_, cost)) => cost.merge(blame.cost),
                None => named.push((key, blame.cost)),
            }
        }
        named.sort_by_key(|(_, cost)| std::cmp::Reverse(cost.sum_ns));
        let cost = |((cause, culprit), Spread { count, sum_ns, max_ns, .. })| CulpritCost {
            cause,
            culprit,
            late: count,
            total_ns: sum_ns,
            max_ns,
        };
        named.into_iter().map(cost).collect()
    }

    /// `delayer` made the cycle's wake-up late.
    fn cycle(&self, thread: &str, cycle: &track::Cycle, delayer: Option<&Culprit>) -> LongCycle {
        let own = |cause, ns| Part { cause, culprit: None, ns };
        let share = |cause, share: &track::Share| Part {
            cause,
            culprit: self.name(&share.culprit),
            ns: share.ns as i64,
        };
        let mut parts = vec![
            Part {
                cause: "latency",
                culprit: delayer.and_then(|it| self.name(it)),
                ns: cycle.latency_ns,
            },
            own("own-code", cycle.own_ns as i64),
            share("preempted", &cycle.preempted),
            share("lock", &cycle.lock),
            share("waiting", &cycle.waiting),
            own("in-band", cycle.in_band_ns as i64),
        ];
        let longest = parts.iter().max_by_key(|part| part.ns).unwrap_or(&parts[0]).clone();
        parts.retain(|part| part.ns != 0);
        LongCycle {
            cpu: cycle.cpu,
            due_ns: cycle.due_ns,
            response_ns: cycle.response_ns,
            estimated: cycle.estimated,
            swallowed: cycle.swallowed,
            verdict: verdict::cycle(thread, cycle, &longest),
            cause: longest.cause,
            culprit: longest.culprit,
            parts,
        }
    }

    fn lock_wait(&self, wait: &track::LockWait) -> LockWait {
        LockWait {
            cpu: wait.cpu,
            at_ns: wait.at_ns,
            wait_ns: wait.wait_ns,
            holder: self.name(&wait.holder),
            boosted_to: wait.boosted_to,
            lock: (wait.lock != 0).then(|| format!("{:#x}", wait.lock)),
        }
    }

    fn mode_switch(&self, pid: i32, switch: &track::ModeSwitch) -> ModeSwitch {
        let syscall_number = switch.syscall.map(|number| number & !track::COMPAT_SYSCALL);
        let syscall = switch.syscall.and_then(|number| syscall_name(number, self.catalog));
        let faulted = switch.fault.map(|(address, _)| address);
        let mut addresses = switch.user_stack;
        addresses[0] = faulted.unwrap_or(addresses[0]);
        let frames = addresses.into_iter().enumerate().take_while(|&(depth, address)| {
            address != 0 && (depth == 0 || may_be_code(pid, address, self.catalog))
        });
        let place =
            |(depth, address)| self.programs.describe(pid, address, depth > 0, self.catalog);
        ModeSwitch {
            cpu: switch.cpu,
            at_ns: switch.at_ns,
            reason: reason_name(switch.reason),
            phase: phase_name(switch.phase),
            in_band_ns: switch.in_band_ns,
            syscall: syscall.map(Into::into).or(syscall_number.map(|number| number.to_string())),
            syscall_number,
            fault_address: faulted.map(|address| format!("{address:#x}")),
            trap: switch.fault.map(|(_, trap)| trap),
            place: frames.map(place).collect(),
        }
    }
}

impl From<Spread> for Range {
    fn from(spread: Spread) -> Self {
        Self { min: spread.min_ns, mean: spread.mean_ns(), max: spread.max_ns }
    }
}

impl From<track::Cause> for Cause {
    fn from(cause: track::Cause) -> Self {
        match cause {
            track::Cause::Unknown => Self::Unknown,
            track::Cause::IrqLate => Self::IrqLate,
            track::Cause::IrqHandler => Self::IrqHandler,
            track::Cause::CoreLock => Self::CoreLock,
            track::Cause::Preempted => Self::Preempted,
            track::Cause::CrossCpu => Self::CrossCpu,
            track::Cause::Core => Self::Core,
        }
    }
}
