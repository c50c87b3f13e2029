//! Each measured thread's wake-ups, long cycles, lock waits, stays in-band and stops.

use std::collections::BTreeMap;

use dovetrace_shared::cores;
use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::findings::{Broke, Class, Cycle, Finding, Thread};
use dovetrace_shared::track::phases::Stretch;
use rustc_hash::FxHashMap;

use super::tracks::{Group, Label, Row, Tracks};
use super::{labels, phases, task_name};
use crate::analysis::timing::{self, Latency, Programs, thread_name};
use crate::stream::{Catalog, Event, MAX_TASKS};

/// The event that made a thread runnable.
#[derive(Clone, Copy)]
struct Release {
    cpu: u32,
    at_ns: u64,
    /// The current task, unless an interrupt did it.
    waker: Option<i32>,
}

#[derive(Default)]
pub struct Threads {
    /// Where the places of mode switches are found.
    pub programs: Programs,
    /// Each thread's latest release.
    releases: FxHashMap<i32, Release>,
    /// Each thread's long cycle that has not ended, by its serial number: a later report replaces it.
    unfinished: BTreeMap<u64, (Thread, Cycle)>,
    restarts: u32,
    /// The most urgent class so far. As in `latency`, only its threads are shown.
    class: Class,
    /// Whether there were more threads than get tracks.
    pub is_crowded: bool,
}

impl Threads {
    pub fn restart(&mut self) {
        self.releases.clear();
        self.restarts += 1;
    }

    /// Draws what was still open at the end of a recording.
    pub fn finish(&mut self, latency: &Latency, tracks: &mut Tracks, catalog: &Catalog) {
        for (thread, cycle) in std::mem::take(&mut self.unfinished).into_values() {
            let group = Group::Thread(self.restarts, thread.serial);
            let name = thread_name(thread.pid, &thread.name, catalog);
            tracks.name(group, &format!("{name} {}", thread.pid));
            draw_cycle(group, &cycle, tracks, catalog);
        }
        for thread in latency.threads.iter().filter(|thread| thread.life.0 == self.restarts) {
            let group = Group::Thread(self.restarts, thread.life.1);
            phases::draw_listed(group, thread, latency.watch.is_some(), tracks);
            for stop in &thread.stops {
                tracks.name(group, &format!("{} {}", thread.name, thread.pid));
                let to_ns = stop.at_ns.saturating_add(stop.for_ns);
                tracks.slice((group, Row::Stops), stop.at_ns, to_ns, labels::stop(stop));
            }
        }
    }

    pub fn event(&mut self, event: &Event<'_>) {
        let Event { cpu, at_ns, format, record } = *event;
        if cores::all().any(|core| core.wakeup_event == format.name)
            && let Some(pid) = format.field("pid")
        {
            if self.releases.len() >= MAX_TASKS {
                self.releases.clear();
            }
            let waker =
                (record.flags() & (Record::HARDIRQ | Record::SOFTIRQ) == 0).then(|| record.pid());
            self.releases.insert(record.signed(pid) as i32, Release { cpu, at_ns, waker });
        }
    }

    /// A thread's group, if there is room for it.
    fn group_of(&mut self, thread: &Thread, tracks: &mut Tracks) -> Option<Group> {
        if thread.class > self.class {
            self.class = thread.class;
            self.unfinished.clear();
            tracks.erase_threads();
        }
        let group = Group::Thread(self.restarts, thread.serial);
        self.is_crowded |= !tracks.has_room_for(group);
        tracks.has_room_for(group).then_some(group)
    }

    pub fn stretch(
        &mut self,
        thread: &Thread,
        it: Stretch,
        tracks: &mut Tracks,
        catalog: &Catalog,
    ) {
        let Some(group) = self.group_of(thread, tracks) else { return };
        let label = Label::new(&String::from_utf8_lossy(it.name.as_bytes()));
        tracks.slice((group, Row::Phases), it.from_ns, it.to_ns, label);
        let name = thread_name(thread.pid, &thread.name, catalog);
        tracks.name(group, &format!("{name} {}", thread.pid));
    }

    pub fn finding(
        &mut self,
        thread: &Thread,
        finding: &Finding,
        tracks: &mut Tracks,
        catalog: &Catalog,
    ) {
        let Some(group) = self.group_of(thread, tracks) else { return };
        let (row, label) = match finding {
            Finding::Wakeup(wakeup) => (Row::Wakeups, labels::wakeup(wakeup, catalog)),
            Finding::Cycle(cycle) if cycle.broke != Broke::default() => {
                let earlier = self.unfinished.remove(&thread.serial);
                if let Some((_, earlier)) = earlier.filter(|(_, it)| it.due_ns != cycle.due_ns) {
                    draw_cycle(group, &earlier, tracks, catalog);
                }
                if cycle.unfinished {
                    self.unfinished.insert(thread.serial, (*thread, cycle.clone()));
                    return;
                }
                (Row::LongCycles, labels::cycle(cycle, catalog))
            }
            Finding::LockWait(wait) => (Row::LockWaits, labels::lock_wait(wait, catalog)),
            Finding::ModeSwitch(switch) => {
                let switch = timing::mode_switch(thread.pid, switch, &self.programs, catalog);
                (Row::InBand, labels::mode_switch(&switch))
            }
            Finding::Preemption(it) if it.is_long => {
                (Row::Preemptions, labels::preemption(it, catalog))
            }
            // Only the result tells what became of a stop.
            Finding::Cycle(_) | Finding::Preemption(_) | Finding::Stop(_) => return,
        };
        let (from_ns, length_ns) = finding.extent_ns();
        let to_ns = from_ns.saturating_add_signed(length_ns);
        // A thread that ran before it was due has an empty slice, where it ran.
        tracks.slice((group, row), from_ns.min(to_ns), to_ns, label);
        let name = thread_name(thread.pid, &thread.name, catalog);
        tracks.name(group, &format!("{name} {}", thread.pid));
        if row == Row::Wakeups
            && let Some(release) =
                self.releases.remove(&thread.pid).filter(|release| release.at_ns <= to_ns)
        {
            let waker = release.waker.map_or("an interrupt".into(), |pid| task_name(pid, catalog));
            let (mut from, mut to) =
                (Label::new(&format!("{waker} wakes {name}")), Label::new("runs"));
            tracks.join(&mut from, &mut to);
            tracks.instant((Group::Cpu(release.cpu), Row::Releases), release.at_ns, from);
            tracks.instant((group, Row::Runs), to_ns, to);
        }
    }
}

fn draw_cycle(thread: Group, cycle: &Cycle, tracks: &mut Tracks, catalog: &Catalog) {
    let to_ns = cycle.due_ns.saturating_add(cycle.response_ns);
    tracks.slice((thread, Row::LongCycles), cycle.due_ns, to_ns, labels::cycle(cycle, catalog));
}
