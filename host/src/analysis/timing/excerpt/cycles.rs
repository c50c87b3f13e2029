//! Cycles, waits and stops as far as the lines prove them, and lower bounds for the cycles that are cut.

use dovetrace_shared::track::findings::*;
use dovetrace_shared::track::signal::Signal;
use dovetrace_shared::track::{CpuUsage, Rules};

use super::super::kinds::Kind;
use super::lines::{Line, Lines, Ns, Step};
use super::shares::{holder, time};
use super::wakeups::Checked;
use super::{Findings, Reading};

/// A CPU's time before its first context switch, during which the tracker did not know the running
/// task.
#[derive(Debug)]
pub struct Opening {
    pub cpu: u32,
    is_out_of_band: bool,
    is_idle: bool,
    /// What the tracker has counted as unknown, and then as in-band.
    unknown_ns: u64,
    in_band_ns: u64,
}

impl Opening {
    pub fn correct(&self, usage: &mut CpuUsage) {
        let take = |from: &mut u64, ns: u64| {
            let taken = ns.min(*from);
            *from -= taken;
            taken
        };
        let ns = take(&mut usage.unknown_ns, self.unknown_ns);
        if self.is_out_of_band {
            usage.out_of_band_ns += ns + take(&mut usage.in_band_ns, self.in_band_ns);
        } else if self.is_idle {
            usage.idle_ns += ns;
        } else {
            usage.in_band_ns += ns;
        }
    }
}

/// Adds to `reading` the cycles, lock waits, preemptions, mode switches and stops that the lines
/// confirm.
pub fn check(
    lines: &Lines<'_>,
    wakeups: &[Checked<'_, '_>],
    found: &Findings,
    rules: &Rules,
    reading: &mut Reading,
) {
    let stands = |(thread, finding): &&(Thread, Finding)| {
        let latest = reading.threads.iter().find(|it| it.serial == thread.serial);
        stands(lines, wakeups, &Thread { stop: latest.and_then(|it| it.stop), ..*thread }, finding)
    };
    let mut standing: Vec<_> = found.of_threads.iter().filter(stands).cloned().collect();
    // A cycle that was reported more than once is checked as it was reported last.
    let is_of = |(thread, finding): &(Thread, Finding), pid, due_ns| {
        thread.pid == pid && matches!(finding, Finding::Cycle(it) if it.due_ns == due_ns)
    };
    standing.retain(|it| match &it.1 {
        Finding::Cycle(cycle) => {
            found.of_threads.iter().rfind(|other| is_of(other, it.0.pid, cycle.due_ns)) == Some(it)
        }
        _ => true,
    });
    for (_, finding) in &mut standing {
        if let Finding::Cycle(cycle) = finding {
            cycle.amends = None;
        }
    }
    for thread in &mut reading.threads {
        thread.stop.take_if(|stop| !lines.is_whole(stop.cpu, stop.at_ns as Ns, Ns::MAX));
    }
    let firsts = lines.all.iter().filter(|line| line.previous.is_none());
    let mut cut: Vec<_> = firsts.filter_map(|first| open(lines, first, reading)).collect();
    cut.extend(wakeups.iter().filter_map(|it| after(lines, it)));
    for (thread, mut cycle) in cut {
        let cycles = standing.iter().filter_map(|(other, finding)| match finding {
            Finding::Cycle(it) if other.pid == thread.pid => Some(it),
            _ => None,
        });
        let covers = |it: &Cycle| {
            (it.due_ns..=it.due_ns.saturating_add(it.response_ns)).contains(&cycle.due_ns)
        };
        if thread.class == Class::Ordinary || cycles.clone().any(covers) {
            continue;
        }
        let deadline_ns = rules.deadline.of(&thread.name);
        cycle.broke.missed_deadline = deadline_ns.is_some_and(|ns| cycle.response_ns > ns);
        let is_longest = cycles.clone().all(|it| it.response_ns < cycle.response_ns);
        if is_longest || cycle.broke.missed_deadline {
            reading.cut_cycles.push((thread, cycle));
        }
    }
    reading.findings.of_threads.extend(standing);
}

/// Whether the lines bear a finding out. Wake-ups are checked elsewhere.
fn stands(
    lines: &Lines<'_>,
    wakeups: &[Checked<'_, '_>],
    thread: &Thread,
    finding: &Finding,
) -> bool {
    let (from_ns, ns) = finding.extent_ns();
    let (from, to) = (from_ns as Ns, (from_ns as Ns).saturating_add(ns));
    let was_preempted = |cpu, culprit, ns: Ns| {
        let counts = |line: &Line<'_>| match culprit {
            Culprit::Task { pid, .. } => line.pid == pid && line.step == Step::Whole,
            Culprit::Irq { .. } | Culprit::Timer { .. } => line.inside.is_open(),
            _ => true,
        };
        ns <= lines.long() || time(lines, (cpu, from, to), counts) > lines.long().min(ns / 4)
    };
    match finding {
        Finding::Wakeup(_) => false,
        Finding::Cycle(cycle) => {
            let preempted = cycle.part(Cause::Preempted);
            lines.is_whole(cycle.cpu, from, to)
                && has_its_bounds(lines, wakeups, thread, cycle)
                && was_preempted(cycle.cpu, preempted.culprit, preempted.ns)
        }
        Finding::LockWait(wait) => lines.is_whole(wait.cpu, from, to),
        Finding::Preemption(it) => {
            lines.is_whole(it.cpu, from, to) && was_preempted(it.cpu, it.culprit, ns)
        }
        Finding::Stop(stop) => lines.is_whole(stop.cpu, from, Ns::MAX),
        _ => true,
    }
}

/// Whether a cycle is known to begin and end at the wait that paces its thread, and to have no
/// such wait inside it.
fn has_its_bounds(
    lines: &Lines<'_>,
    wakeups: &[Checked<'_, '_>],
    thread: &Thread,
    cycle: &Cycle,
) -> bool {
    let (from, to) = (cycle.due_ns as Ns, cycle.due_ns.wrapping_add(cycle.response_ns) as Ns);
    let own = wakeups.iter().filter(|it| it.thread.pid == thread.pid);
    let due = |it: &Checked<'_, '_>| it.wakeup.due_ns as Ns;
    let Some(first) = own.clone().find(|it| due(it) == from && it.is_whole) else { return false };
    let previous = own.clone().rfind(|it| due(it) < from).map(due);
    let is_inner = |it: &Checked<'_, '_>| {
        let next = own.clone().map(due).find(|&at| at > due(it));
        let is_on_beat =
            next.is_some_and(|at| (at - due(it)).abs_diff(due(it) - from) <= lines.unit as u64);
        // In-band, only the series of their timers' dates tells one sleep from another.
        let is_told = !it.wakeup.estimated
            && (it.wakeup.release != Release::Timer || lines.first_damage().is_none());
        it.is_whole && !is_on_beat && (thread.class.is_out_of_band() || is_told)
    };
    // The first wait that is seen is taken for the pace, until a periodic one shows.
    let has_pace = !first.at_least
        && (thread.pace != Pace::Delay
            || previous.is_some_and(|at| lines.is_whole(cycle.cpu, at, from)));
    let are_told = || lines.steps(cycle.cpu, from, to).all(|it| tells_why(lines, it, thread.pid));
    let is_long = |cause| cycle.part(cause).ns > lines.long();
    own.clone().filter(|it| due(it) > from && due(it) < to).all(is_inner)
        && match (is_long(Cause::Waiting), cycle.unfinished) {
            (true, true) => thread.stop.is_some(),
            (true, false) => has_pace && are_told(),
            // A lower bound must end where the wait begins, and not only at the switch.
            (false, _) => !(first.at_least || is_long(Cause::Throttled)) || are_told(),
        }
}

/// False for a switch at which a thread leaves its CPU, if the event that tells why is missing:
/// the suspension of a core's thread, or the start of a deadline task's timer.
fn tells_why(lines: &Lines<'_>, line: &Line<'_>, pid: i32) -> bool {
    let Some(switch) = line.switch().filter(|it| it.prev.pid == pid) else { return true };
    let mut own = lines.before(line).take_while(|it| it.pid == pid && it.switch().is_none());
    match (line.core.is_some(), switch.blocked.is_waiting()) {
        (true, true) => own.any(|it| matches!(it.signal, Signal::Suspend { .. })),
        (false, false) if switch.may_yield_budget && switch.next.priority == 0 => {
            own.any(|it| matches!(it.signal, Signal::TimerStart(_)))
        }
        _ => true,
    }
}

/// Follows the task that has a CPU at its first line. Gives what is seen of its cycle, if it has one.
fn open(lines: &Lines<'_>, first: &Line<'_>, reading: &mut Reading) -> Option<(Thread, Cycle)> {
    let whole =
        lines.from(first).take_while(|it| it.index == first.index || it.step == Step::Whole);
    let last = whole.clone().find(|line| line.switch().is_some()).or(whole.clone().last())?;
    let is_cores = |it: &Line<'_>| {
        it.core.is_some()
            && matches!(
                it.signal,
                Signal::Suspend { .. } | Signal::Sysexit | Signal::CoreCall { .. }
            )
    };
    let core = lines.core_of(first.pid).filter(|_| match last.switch() {
        Some(switch) => last.core.is_some() && switch.prev.pid == first.pid,
        None => whole.clone().any(is_cores),
    });
    // The tracker takes an interrupt's task for an in-band one.
    let is_found =
        |it: &&Line<'_>| matches!(it.signal, Signal::IrqEntry { .. } | Signal::TimerExpiry(_));
    let found = whole.take_while(|it| it.index <= last.index).find(is_found).unwrap_or(last);
    reading.openings.push(Opening {
        cpu: first.event.cpu,
        is_out_of_band: core.is_some(),
        is_idle: first.pid == 0,
        unknown_ns: (found.at - first.at).max(0) as u64,
        in_band_ns: (last.at - found.at).max(0) as u64,
    });
    let (name, priority) = lines.peer(first.pid).unwrap_or_default();
    let is_known = |it: &Thread| it.pid == first.pid && it.class == Class::RealTime;
    let class = core.or(reading.threads.iter().any(is_known).then_some(Class::RealTime))?;
    let thread = reading.thread((first.pid, class), first.at_ns());
    thread.first_ns = thread.first_ns.min(first.at_ns());
    thread.last_ns = thread.last_ns.max(last.at_ns());
    if thread.name.is_empty() {
        (thread.name, thread.priority) = (name, priority);
    }
    match core {
        Some(_) => thread.out_of_band_ns += (last.at - first.at).max(0) as u64,
        None => thread.in_band_ns += (found.at - first.at).max(0) as u64,
    }
    // After a preemption, a filter may hide that it has slept.
    let cycle = run(lines, first, first.pid, first.at, last.index)?;
    Some((*thread, cycle))
}

/// What is seen of the cycle that a wake-up begins or is in.
fn after(lines: &Lines<'_>, checked: &Checked<'_, '_>) -> Option<(Thread, Cycle)> {
    let Checked { thread, wakeup, .. } = checked;
    let ran = wakeup.due_ns as Ns + wakeup.latency_ns.max(0);
    let mut cycle = run(lines, checked.switch?, thread.pid, ran, usize::MAX)?;
    let ns = ran - wakeup.due_ns as Ns;
    let Segment { cause, culprit, .. } = wakeup.longest();
    let culprit = if wakeup.late { culprit } else { Culprit::Nobody };
    let root = Root { cause, culprit, inversion: false };
    cycle.parts.insert(0, Part { cause: Cause::Latency, culprit, ns, usual_ns: 0, root }).ok()?;
    (cycle.due_ns, cycle.estimated) = (wakeup.due_ns, wakeup.estimated);
    cycle.response_ns += ns as u64;
    Some((*thread, cycle))
}

/// Whether a line of a thread's shows it still at work. In a core, any other may be part of its wait.
fn shows_work(lines: &Lines<'_>, line: &Line<'_>) -> bool {
    lines.core_of(line.pid).is_none()
        || line.open.is_open()
        || line.switch().map_or(line.is_a_tasks(), |switch| !switch.blocked.is_waiting())
}

/// A thread's work from an instant until it waits, or is last seen by the line with the index `last`.
fn run(lines: &Lines<'_>, first: &Line<'_>, pid: i32, from: Ns, last: usize) -> Option<Cycle> {
    let ends = |line: &Line<'_>| match line.signal {
        Signal::Switch(it) => {
            it.prev.pid == pid
                && (it.blocked.is_waiting() || it.blocked.in_band || it.may_yield_budget)
        }
        Signal::Suspend { pid: its, .. } | Signal::Exit(its) => its == pid,
        Signal::SwitchInBand(_) | Signal::Delivered { .. } => line.pid == pid,
        _ => false,
    };
    let (mut end, mut unfinished) = (first, true);
    for line in lines.from(first).skip(1).take_while(|line| line.index <= last) {
        if line.step != Step::Whole || line.woken() == Some(pid) || ends(first) {
            break;
        }
        if line.pid == pid && shows_work(lines, line) {
            end = line;
        }
        if ends(line) {
            unfinished = false;
            break;
        }
    }
    // The call in which it waits is no part of its cycle.
    let call =
        lines.before(end).take_while(|it| it.index > first.index && end.at - it.at <= lines.long());
    let call =
        call.filter(|_| !unfinished).find(|it| it.kind == Kind::SyscallEntry && it.pid == pid);
    let (cpu, to) = (first.event.cpu, call.unwrap_or(end).at);
    let own = time(lines, (cpu, from, to), |line| holder(lines, line) == Some(pid));
    let root = Root { cause: Cause::OwnCode, culprit: lines.task(pid), inversion: false };
    let parts = [
        Part { cause: Cause::OwnCode, ns: own, root, ..Part::default() },
        Part { cause: Cause::Preempted, ns: to - from - own, ..Part::default() },
    ];
    (to > from).then(|| Cycle {
        cpu,
        due_ns: from as u64,
        response_ns: (to - from) as u64,
        unfinished,
        parts: parts.into_iter().filter(|part| part.ns != 0).collect(),
        ..Cycle::default()
    })
}
