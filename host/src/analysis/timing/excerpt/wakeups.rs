//! Each wake-up as the tracker has it where the lines prove that, and else as a lower bound.

use dovetrace_shared::track::Rules;
use dovetrace_shared::track::findings::*;
use dovetrace_shared::track::signal::Signal;
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::kinds::Kind;
use super::dates::Dates;
use super::lines::{Line, Lines, Ns};
use super::way::{Way, arrival};
use super::{Findings, Reading};

/// After this many wake-ups by a device, the tracker would have found its beat.
const BEATLESS: usize = 32;

pub struct Checked<'s, 'a> {
    pub thread: Thread,
    pub wakeup: Wakeup,
    /// Whether its figure is the tracker's, and whether that has also seen all that its cause rests on.
    pub is_trackers: bool,
    pub is_whole: bool,
    pub at_least: bool,
    /// The switch to the thread.
    pub switch: Option<&'s Line<'a>>,
}

impl Checked<'_, '_> {
    pub fn is_exact(&self) -> bool {
        self.is_trackers && !self.at_least
    }
}

/// Gives them in the order of time, and adds them to the reading.
pub fn check<'s, 'a>(
    lines: &'s Lines<'a>,
    dates: &'s Dates<'s, 'a>,
    found: &Findings,
    rules: &Rules,
    reading: &mut Reading,
) -> Vec<Checked<'s, 'a>> {
    let tracked = found.of_threads.iter().filter_map(|(thread, finding)| match finding {
        Finding::Wakeup(wakeup) => Some((thread, wakeup)),
        _ => None,
    });
    let mut unmatched: Vec<_> = tracked.collect();
    let mut all = Vec::new();
    for release in &lines.all {
        let Some(way) = Way::of(lines, dates, release) else { continue };
        let is_its = |(thread, wakeup): &(&Thread, &Wakeup)| {
            let end = wakeup.due_ns as Ns + wakeup.latency_ns;
            let is_next = || way.next_sighting().is_none_or(|(line, _)| end <= line.at);
            thread.pid == way.pid
                && end >= release.at
                && (wakeup.due_ns <= release.at_ns()
                    || is_next()
                    || way.switch().is_some_and(|switch| way.arrival(switch).at >= end))
        };
        let tracked = unmatched.iter().position(is_its).map(|place| unmatched.remove(place));
        let checked = match tracked {
            Some((thread, wakeup)) if way.proves(wakeup) => Some(way.keep(thread, wakeup)),
            // The tracker has seen all of it, and found it to be no wake-up.
            None if way.is_whole() || way.hands_over_a_lock() => None,
            _ => way.bound(tracked.is_some(), rules, reading),
        };
        all.extend(checked);
    }
    // No event tells of a release from a yield.
    all.extend(unmatched.into_iter().map(|(&thread, wakeup)| Checked {
        thread,
        wakeup: wakeup.clone(),
        is_trackers: true,
        is_whole: true,
        at_least: false,
        switch: None,
    }));
    all.extend(lines.all.iter().filter_map(|line| without_release(lines, line, rules, reading)));
    all.sort_by_key(|it| it.wakeup.due_ns);
    doubt_estimates(lines, &mut all);
    for it in &mut all {
        // A handler whose lines are missing looks like a stall.
        if reading.damage_ns.is_some() || it.at_least {
            it.wakeup.stall = Stall::default();
        }
        reading.bounds.extend(it.at_least.then_some((it.thread.pid, it.wakeup.due_ns)));
        reading.findings.of_threads.push((it.thread, Finding::Wakeup(it.wakeup.clone())));
    }
    all
}

/// An estimated due instant assumes that the first expiries were on time. It counts as a lower
/// bound unless three evenly spaced wake-ups confirm it.
fn doubt_estimates(lines: &Lines<'_>, all: &mut [Checked<'_, '_>]) {
    let mut series = FxHashMap::<_, Vec<&mut Checked<'_, '_>>>::default();
    all.iter_mut().for_each(|it| {
        series.entry((it.thread.pid, it.wakeup.release as u8)).or_default().push(it)
    });
    let on_beat = |dues: Vec<u64>| -> FxHashSet<u64> {
        let is_beat = |it: &&[u64]| (it[2] - it[1]).abs_diff(it[1] - it[0]) <= lines.unit as u64;
        dues.windows(3).filter(is_beat).flatten().copied().collect()
    };
    for series in series.into_values() {
        let wakeups = series.iter().map(|it| &it.wakeup);
        let mut steady = on_beat(wakeups.clone().map(|it| it.due_ns).collect());
        // Naps, whose dates are known, may lie between the releases of a periodic timer.
        steady.extend(on_beat(wakeups.filter(|it| it.estimated).map(|it| it.due_ns).collect()));
        let is_beatless = series.len() >= BEATLESS && steady.is_empty();
        for Checked { wakeup, at_least, .. } in series {
            let is_undated = wakeup.estimated || wakeup.release == Release::Irq && !is_beatless;
            *at_least |= is_undated && !steady.contains(&wakeup.due_ns);
        }
    }
}

/// A switch to a thread whose release is not in the excerpt. If its next line is its return from a
/// system call, all up to that is latency.
fn without_release<'s, 'a>(
    lines: &'s Lines<'a>,
    switch: &'s Line<'a>,
    rules: &Rules,
    reading: &mut Reading,
) -> Option<Checked<'s, 'a>> {
    let peer = switch.switch()?.next;
    let is_real_time = peer.pid > 0 && (switch.core.is_some() || peer.priority > 0);
    let names_it = |line: &Line<'_>| {
        line.shows(peer.pid).is_some()
            || matches!(line.signal, Signal::Resume { pid, .. } if pid == peer.pid)
    };
    if !is_real_time || lines.all[..switch.index].iter().any(names_it) {
        return None;
    }
    let class = switch.core.unwrap_or(Class::RealTime);
    let known = reading.threads.iter_mut().find(|it| it.pid == peer.pid && it.class == class)?;
    let (due_ns, cpu) = (switch.at_ns(), switch.event.cpu);
    let latency_ns = arrival(lines, switch, peer.pid).at - switch.at;
    if latency_ns as u64 <= rules.threshold_ns(&known.name) {
        known.unmeasured += u64::from(lines.has(Kind::Wakeup));
        return None;
    }
    let segments = [Segment { ns: latency_ns, ..Segment::default() }].into_iter().collect();
    let (measured_to, late) = (MeasuredTo::Sysexit, true);
    Some(Checked {
        thread: *known,
        wakeup: Wakeup {
            cpu,
            due_ns,
            latency_ns,
            late,
            measured_to,
            segments,
            ..Wakeup::default()
        },
        is_trackers: false,
        is_whole: false,
        at_least: true,
        switch: Some(switch),
    })
}

impl<'s, 'a> Way<'s, 'a> {
    /// Whether the tracker's figure is right, or at least no more than the true one.
    fn proves(&self, wakeup: &Wakeup) -> bool {
        let (lines, due) = (self.lines, wakeup.due_ns as Ns);
        let end = due + wakeup.latency_ns;
        let has_due = due >= self.undated_due() - lines.unit - self.dates.gravity(self.release)
            || self.expiry.is_some()
            || wakeup.release == Release::Irq
                && wakeup.estimated
                && self.entry.is_some()
                && !self.is_tick();
        let is_too_low =
            wakeup.estimated && self.dated_due().is_some_and(|it| it < due - lines.unit);
        let has_end = match self.switch() {
            Some(switch) => {
                let mut later = lines.from(switch).skip(1).take_while(|line| line.at < end);
                let has_run =
                    later.any(|it| it.pid == self.pid && it.is_a_tasks() && it.switch().is_none());
                self.is_whole() && !has_run && lines.is_whole(wakeup.cpu, switch.at, end)
            }
            None => self.next_sighting().is_none() && end <= self.waits_until(wakeup.cpu),
        };
        has_due
            && has_end
            && !is_too_low
            && !self.is_stale(due, wakeup.estimated)
            && lines.is_whole(self.release.event.cpu, due, self.release.at)
    }

    fn keep(&self, &thread: &Thread, wakeup: &Wakeup) -> Checked<'s, 'a> {
        let (mut wakeup, switch, is_by_thread) =
            (wakeup.clone(), self.switch(), self.is_by_thread());
        let has_cause = !wakeup.late || self.bears_out(&wakeup, is_by_thread);
        if !has_cause {
            self.split(&mut wakeup);
        }
        // The excerpt ends between the switch and the return from the call.
        let is_cut = wakeup.measured_to == MeasuredTo::Switch
            && switch.is_some_and(|switch| {
                let is_call =
                    |it: &Line<'_>| matches!(it.kind, Kind::SyscallEntry | Kind::SyscallExit);
                !self.lines.from(switch).skip(1).any(Line::is_a_tasks)
                    && self.lines.all.iter().any(|it| is_call(it) && it.core == switch.core)
            });
        let lacks_source = match wakeup.release {
            Release::Thread => !is_by_thread,
            Release::Irq => self.entry.is_none() || self.is_tick(),
            Release::Timer => self.expiry.is_none(),
        };
        // Where timers are recorded, its own may be among the lines that are missing.
        let is_whole = has_cause && !(lacks_source && self.lines.has(Kind::TimerExpiry));
        let at_least = switch.is_none() || is_cut || lacks_source;
        Checked { thread, wakeup, is_trackers: true, is_whole, at_least, switch }
    }

    /// What the lines prove of a wake-up that the tracker has not measured, or not rightly.
    fn bound(
        &self,
        was_counted: bool,
        rules: &Rules,
        reading: &mut Reading,
    ) -> Option<Checked<'s, 'a>> {
        let release = self.release;
        let class = release.core.unwrap_or(Class::Ordinary);
        let thread = reading.thread((self.pid, class), release.at_ns());
        let switch = self.switch().filter(|_| self.is_whole());
        let cpu = self.target_cpu();
        let (end, measured_to) = match switch.map(|switch| self.arrival(switch)) {
            Some(line) if line.kind == Kind::Switch => (line.at, MeasuredTo::Switch),
            Some(line) => (line.at, MeasuredTo::Sysexit),
            None => (cpu.map_or(release.at, |cpu| self.waits_until(cpu)), MeasuredTo::Starved),
        };
        let due = self.dated_due().into_iter().fold(self.undated_due(), Ns::min).max(0);
        let late = (end - due) as u64 > rules.threshold_ns(&thread.name);
        // The tracker has counted it as unmeasured, unless it has measured it.
        if !late && (end == due || self.next_sighting().is_some() && switch.is_none()) {
            thread.unmeasured = (thread.unmeasured + u64::from(was_counted)).max(1);
            return None;
        }
        thread.unmeasured = thread.unmeasured.saturating_sub(u64::from(!was_counted));
        let is_timeout = matches!(release.signal, Signal::Resume { lifted, .. } if lifted.delay);
        let mut wakeup = Wakeup {
            cpu: cpu.unwrap_or(release.event.cpu),
            due_ns: due as u64,
            latency_ns: end - due,
            late,
            release: match self.entry {
                _ if self.expiry.is_some() || is_timeout || self.is_tick() => Release::Timer,
                None if self.is_by_thread() => Release::Thread,
                _ => Release::Irq,
            },
            measured_to,
            interrupt_ns: self.entry.map(Line::at_ns),
            ..Wakeup::default()
        };
        self.split(&mut wakeup);
        Some(Checked {
            thread: *thread,
            wakeup,
            is_trackers: false,
            is_whole: false,
            at_least: true,
            switch,
        })
    }
}
