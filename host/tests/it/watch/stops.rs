//! A watch tells of a loop that stands still, and of a cycle that has not ended, as they happen.

use std::ops::ControlFlow::Continue;
use std::path::Path;

use dovetrace::stream::{Catalog, Consumer, Event, Flow, Item, WatchSums, Window};
use dovetrace_shared::track::findings::{Cycle, Finding};
use nix::sys::signal::Signal;

use super::{MILLISECOND, SECOND};
use crate::agent::script::{Script, Thread};
use crate::agent::{output, record};
use crate::link::rig::{Rig, wait_until};

const SERVO: Thread = Thread { pid: 100, name: "servo", cpu: 0 };
const OTHER: Thread = Thread { pid: 101, name: "other", cpu: 1 };
const PERIOD_NS: u64 = 2 * MILLISECOND;
/// When the cycle is due in which `servo` blocks.
const LAST_NS: u64 = SECOND + 99 * PERIOD_NS;

/// A healthy loop that blocks in its hundredth cycle, and another that goes on for `seconds`.
fn blocking(seconds: u64) -> Script {
    let mut script = Script::new();
    (0..100).for_each(|cycle| script.wakeup(SERVO, SECOND + cycle * PERIOD_NS, 2000));
    let (pid, pending) = (SERVO.pid, 2);
    let leave = [("prev_pid", pid), ("prev_prio", 50), ("prev_state", pending), ("next_pid", 0)];
    let suspend = [("pid", pid), ("mask", pending), ("wchan", 0x5000)];
    script.event(SERVO, LAST_NS + 9000, "cobalt_thread_suspend", &suspend);
    script.event(SERVO, LAST_NS + 9200, "cobalt_switch_context", &leave);
    (0..seconds * 50).for_each(|cycle| script.wakeup(OTHER, SECOND + cycle * SECOND / 50, 2000));
    script
}

pub fn stopping_loop() -> Rig {
    blocking(5).finish(2, 4096)
}

#[derive(Default)]
struct Told {
    /// Those of `servo`.
    findings: Vec<Finding>,
    windows: Vec<Window>,
    sums: WatchSums,
}

impl Told {
    fn of(file: &Path) -> Self {
        let mut told = Self::default();
        // A capture that is being written may have nothing yet.
        let _ = dovetrace::import::read(file, &mut told);
        told
    }

    fn missed(&self) -> Vec<&Cycle> {
        let cycles = self.findings.iter().filter_map(|finding| match finding {
            Finding::Cycle(cycle) => Some(cycle),
            _ => None,
        });
        cycles.filter(|cycle| cycle.broke.missed_deadline).collect()
    }

    fn has_window(&self, why: &str, at_ns: u64) -> bool {
        self.windows.iter().any(|it| it.why == why && (it.from_ns..it.to_ns).contains(&at_ns))
    }
}

impl Consumer for Told {
    fn event(&mut self, _: &Event<'_>, _: &Catalog) -> Flow {
        Continue(())
    }

    fn item(&mut self, item: Item<'_>, _: &Catalog) -> Flow {
        match item {
            Item::Measured(thread, finding) if thread.pid == SERVO.pid as i32 => {
                self.findings.push(finding.clone());
            }
            Item::Window(window) => self.windows.push(window.clone()),
            Item::Sums(sums) => self.sums = sums.clone(),
            _ => {}
        }
        Continue(())
    }
}

#[test]
fn a_stop_and_its_missed_deadline_arrive_with_windows_while_the_watch_goes_on() {
    let rig = blocking(400).finish(2, 4096);
    let source = format!("exec:{} --replay-speed 1", rig.agent_script());
    let mut host = rig.record(&source, &["--watch", "--deadline", "3ms"]);
    host.wait_to_say("the loop of servo (pid 100) stopped");
    wait_until("the stop's window and sums", || {
        let told = Told::of(&rig.capture());
        let has_stop = told.sums.threads.iter().any(|(sums, _)| sums.thread.stop.is_some());
        has_stop && told.has_window("stop", LAST_NS + 9000)
    });
    let told = Told::of(&rig.capture());
    assert!(told.missed().iter().all(|cycle| cycle.unfinished && cycle.due_ns == LAST_NS));
    assert!(!told.missed().is_empty() && !told.sums.is_version_1);
    host.signal(Signal::SIGINT);
    host.ends_with(0);
}

#[test]
fn a_cycle_that_ends_after_its_report_is_counted_once_and_told_whole() {
    let mut script = blocking(3);
    let (pid, linux, resumed_ns) = (SERVO.pid, ("common_pid", 0), LAST_NS + 300 * MILLISECOND);
    script.event(SERVO, resumed_ns, "cobalt_thread_resume", &[linux, ("pid", pid), ("mask", 2)]);
    let arrive = [linux, ("prev_pid", 0), ("next_pid", pid), ("next_prio", 50)];
    script.event(SERVO, resumed_ns + 500, "cobalt_switch_context", &arrive);
    (1..1000).for_each(|cycle| script.wakeup(SERVO, resumed_ns + cycle * PERIOD_NS, 2000));
    script.exit(SERVO, resumed_ns + 1000 * PERIOD_NS - MILLISECOND);
    let (rig, flags) = (script.finish(2, 4096), ["--watch", "--deadline", "100ms"]);
    record(&rig, "--replay-speed 1", &flags);
    for file in [rig.capture(), output(&rig, "watch.dvt", &flags)] {
        let told = Told::of(&file);
        let last = *told.missed().last().unwrap();
        assert!(!last.unfinished && last.response_ns > 300 * MILLISECOND, "{last:?}");
        assert_eq!(told.sums.threads.iter().map(|it| it.0.deadline_misses).sum::<u64>(), 1);
    }
}
