//! Each measured thread's wake-ups, long cycles, lock waits and stays in-band.

use dovetrace_shared::kernel::Record;
use dovetrace_shared::track::{Class, Cycle, Finding, Thread, Wakeup};
use rustc_hash::FxHashMap;

use super::task_name;
use super::tracks::{Group, Label, Row, Tracks};
use crate::analysis::latency::{Cause, culprit_name, phase_name, reason_name, thread_name};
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
    /// Each thread's latest release.
    releases: FxHashMap<i32, Release>,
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

    pub fn event(&mut self, event: &Event<'_>) {
        let Event { cpu, at_ns, format, record } = *event;
        // `sched_wakeup` would do too, but may be recorded on the woken thread's own CPU.
        if matches!(format.name.as_str(), "cobalt_thread_resume" | "sched_waking")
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

    pub fn finding(
        &mut self,
        thread: &Thread,
        finding: &Finding,
        tracks: &mut Tracks,
        catalog: &Catalog,
    ) {
        if thread.class > self.class {
            self.class = thread.class;
            tracks.erase_threads();
        }
        let group = Group::Thread(self.restarts, thread.serial);
        if !tracks.has_room_for(group) {
            self.is_crowded = true;
            return;
        }
        let (row, label) = match finding {
            Finding::Wakeup(wakeup) => (Row::Wakeups, wakeup_label(wakeup, catalog)),
            Finding::Cycle(cycle) if cycle.overrun || cycle.missed_deadline => {
                (Row::LongCycles, cycle_label(cycle))
            }
            Finding::Cycle(_) => return,
            Finding::LockWait(wait) => {
                let holder = culprit_name(&wait.holder, catalog);
                (
                    Row::LockWaits,
                    Label::new("lock wait").text("holder", holder.as_deref().unwrap_or("unknown")),
                )
            }
            Finding::ModeSwitch(switch) => {
                let label = Label::new("in-band").flag("end_seen", switch.in_band_ns.is_some());
                (
                    Row::InBand,
                    label
                        .text("reason", reason_name(switch.reason))
                        .text("phase", phase_name(switch.phase)),
                )
            }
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

fn wakeup_label(wakeup: &Wakeup, catalog: &Catalog) -> Label {
    let label = Label::new(if wakeup.late { "late wake-up" } else { "wake-up" });
    let label = label
        .number("cpu", wakeup.cpu)
        .number("latency_ns", wakeup.latency_ns)
        .flag("estimated", wakeup.estimated);
    if !wakeup.late {
        return label;
    }
    let longest = wakeup.longest();
    let label = label.text("cause", Cause::from(longest.cause).name());
    culprit_name(&longest.culprit, catalog)
        .iter()
        .fold(label, |label, name| label.text("culprit", name))
}

fn cycle_label(cycle: &Cycle) -> Label {
    Label::new(if cycle.overrun { "overrun" } else { "deadline miss" })
        .number("latency_ns", cycle.latency_ns)
        .number("own_ns", cycle.own_ns)
        .number("preempted_ns", cycle.preempted.ns)
        .number("lock_ns", cycle.lock.ns)
        .number("waiting_ns", cycle.waiting.ns)
        .number("in_band_ns", cycle.in_band_ns)
}
