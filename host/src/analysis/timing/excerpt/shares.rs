//! Whose doing a stretch of a wake-up was, as far as the lines at both ends of each step prove it.

use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::findings::{Cause, Culprit, Segment, Wakeup};
use dovetrace_shared::track::signal::Stage;

use super::super::kinds::Kind;
use super::lines::{Line, Lines, Ns, Step};
use super::way::Way;

/// The time of a CPU's steps in a stretch, of those that `count`.
pub fn time(
    lines: &Lines<'_>,
    (cpu, from, to): (u32, Ns, Ns),
    counts: impl Fn(&Line<'_>) -> bool,
) -> Ns {
    let steps = lines.steps(cpu, from, to).filter(|line| counts(line));
    steps.map(|line| overlap(lines, line, from, to)).sum()
}

fn overlap(lines: &Lines<'_>, line: &Line<'_>, from: Ns, to: Ns) -> Ns {
    let start = line.previous.map_or(from, |previous| lines.all[previous].at.max(from));
    (line.at.min(to) - start).max(0)
}

/// The task that had the CPU for the step to a line, outside any handler.
pub fn holder(lines: &Lines<'_>, line: &Line<'_>) -> Option<i32> {
    let open = line.previous.map(|previous| lines.all[previous].open).unwrap_or_default();
    let is_outside = !line.inside.is_open() && (!open.is_open() || open.has_woken);
    (line.step == Step::Whole && is_outside).then_some(line.pid)
}

/// As in the tracker: with a reschedule pending, a task has not run between two lines of interrupts.
fn is_in_unnamed_irq(lines: &Lines<'_>, line: &Line<'_>) -> bool {
    let is_flagged = |it: &Line<'_>| {
        it.has_flag(Record::NEED_RESCHED) && it.has_flag(Record::HARDIRQ | Record::SOFTIRQ)
    };
    let before = lines.before(line).next().filter(|it| line.at - it.at <= 8 * lines.long());
    line.step == Step::Whole
        && !line.inside.is_open()
        && !matches!(line.kind, Kind::IrqEntry | Kind::TimerExpiry)
        && is_flagged(line)
        && before.is_some_and(is_flagged)
}

impl<'a> Way<'_, 'a> {
    /// The cause of the step to a line.
    pub fn blame(&self, line: &Line<'a>) -> (Cause, Culprit) {
        let lines = self.lines;
        let is_short = line.previous.is_some_and(|it| line.at - lines.all[it].at <= lines.long());
        let is_overdue = self.entry.is_some_and(|entry| line.index <= entry.index);
        let expiry = line.inside.expiry.filter(|&it| Some(it) != self.expiry.map(|own| own.index));
        let irq = lines.entry(&line.inside).filter(|_| line.inside.first_expiry.is_none());
        match (holder(lines, line).filter(|_| !is_in_unnamed_irq(lines, line)), expiry, irq) {
            (Some(pid), ..) if is_overdue => (Cause::IrqLate, lines.task(pid)),
            (Some(pid), ..) if line.index > self.release.index && self.is_rival(pid) => {
                (Cause::Preempted, lines.task(pid))
            }
            (Some(pid), ..) if self.is_late_ipi(line) => (Cause::IrqLate, lines.task(pid)),
            _ if is_in_unnamed_irq(lines, line) => (Cause::IrqHandler, Culprit::Nobody),
            _ if is_short && !line.is_after_missing_lines() => (Cause::Core, Culprit::Nobody),
            (_, Some(expiry), _) => (Cause::IrqHandler, self.dates.timer(&lines.all[expiry])),
            (.., Some((_, number))) if !self.dates.is_tick(number) => {
                (Cause::IrqHandler, Culprit::Irq { number })
            }
            _ => (Cause::Unknown, Culprit::Nobody),
        }
    }

    /// Whether a line is the first interrupt on a busy CPU, long after a release on another.
    fn is_late_ipi(&self, line: &Line<'a>) -> bool {
        let release = self.release;
        line.kind == Kind::IrqEntry
            && line.pid != 0
            && line.event.cpu != release.event.cpu
            && line.at - release.at > self.lines.long()
            && line.previous.is_none_or(|previous| previous < release.index)
    }

    /// Whether a task can keep the thread from its CPU.
    fn is_rival(&self, pid: i32) -> bool {
        let (lines, stage) = (self.lines, self.release.stage());
        let priority = |pid| lines.peer(pid).map(|(_, priority)| priority);
        let is_lower = priority(pid).zip(priority(self.pid)).is_some_and(|(its, own)| its < own);
        let can = match lines.core_of(pid) {
            Some(_) => stage == Stage::InBand || !is_lower,
            None => stage == Stage::InBand && pid > 0 && !is_lower,
        };
        can && pid != self.pid && lines.has_switches(stage)
    }

    /// Makes a wake-up's segments. Up to the release they are those of the waker's CPU.
    pub fn split(&self, wakeup: &mut Wakeup) {
        let (due, release) = (wakeup.due_ns as Ns, self.release);
        let end = due + wakeup.latency_ns;
        let legs = [(release.event.cpu, due, release.at), (wakeup.cpu, release.at.max(due), end)];
        let mut segments: Vec<Segment> = Vec::new();
        for (cpu, from, to) in legs {
            for line in self.lines.steps(cpu, from, to) {
                let ((cause, culprit), ns) =
                    (self.blame(line), overlap(self.lines, line, from, to));
                match segments.iter_mut().find(|it| (it.cause, it.culprit) == (cause, culprit)) {
                    Some(segment) => segment.ns += ns,
                    None => segments.push(Segment { cause, culprit, ns, usual_ns: 0 }),
                }
            }
        }
        segments.retain(|it| it.ns > 0 && it.cause != Cause::Unknown);
        segments.truncate(wakeup.segments.capacity() - 1);
        let ns = wakeup.latency_ns - segments.iter().map(|it| it.ns).sum::<Ns>();
        segments.extend((ns != 0).then_some(Segment { ns, ..Segment::default() }));
        wakeup.segments = segments.into_iter().collect();
        (wakeup.stands_out, wakeup.stall) = Default::default();
    }

    /// Whether the lines bear out most of the longest segment that the tracker has found.
    pub fn bears_out(&self, wakeup: &Wakeup, is_by_thread: bool) -> bool {
        let (lines, Segment { cause, culprit, ns, .. }) = (self.lines, wakeup.longest());
        let (from, to) = (wakeup.due_ns as Ns, wakeup.due_ns as Ns + wakeup.latency_ns);
        let cpus = [wakeup.cpu, self.release.event.cpu];
        let is_most = |cpus: &[u32], counts: &dyn Fn(&Line<'_>) -> bool| {
            cpus.iter().any(|&cpu| time(lines, (cpu, from, to), counts) >= ns / 2)
        };
        let is_held_by = |pid| is_most(&cpus, &|line| holder(lines, line) == Some(pid));
        match (cause, culprit) {
            (Cause::IrqLate | Cause::Preempted, Culprit::Task { pid, .. }) => is_held_by(pid),
            (Cause::IrqLate, Culprit::Idle { .. }) => is_held_by(0),
            (Cause::IrqHandler, Culprit::Irq { number }) if self.dates.is_tick(number) => false,
            (Cause::IrqHandler, Culprit::Irq { .. } | Culprit::Timer { .. }) => {
                is_most(&cpus, &|line| line.inside.is_open())
            }
            (Cause::CoreLock, Culprit::Timer { .. }) => {
                let mut others: Vec<_> = lines.all.iter().map(|line| line.event.cpu).collect();
                others.sort_unstable();
                others.dedup();
                is_most(&others, &|line| line.inside.expiry.is_some())
            }
            (Cause::CrossCpu, Culprit::Task { .. } | Culprit::Idle { .. }) => {
                is_by_thread && !is_most(&[wakeup.cpu], &|line| self.is_late_ipi(line))
            }
            // The tracker's idea of the usual path can come from the very step that is too long.
            (Cause::Core, _) => lines
                .steps(wakeup.cpu, from, to)
                .all(|line| overlap(lines, line, from, to) < ns / 2),
            _ => true,
        }
    }
}
