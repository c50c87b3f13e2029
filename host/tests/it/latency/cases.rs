//! Short traces, written event for event as the kernel's and Cobalt's sources would emit them.

use serde_json::Value;

use super::{analyse, micros, thread, troubles};
use crate::program::data;

fn case(name: &str) -> Value {
    analyse(&data(&format!("cases/{name}.txt.zst")), &["--deadline", "600us"])
}

#[test]
fn each_case_has_just_its_own_troubles() {
    let cases: [(&str, &[&str]); 13] = [
        ("two-queues", &["logger: 20 late preempted servo", "motor: 1 late irq-late flasher"]),
        (
            "watchdog",
            &[
                "servo: 1 miss own-code servo",
                "servo: 1 overrun own-code servo",
                "servo: 1 stop killed watchdog",
                "servo: 1 stop runaway",
                "servo: 1 switch undefined",
            ],
        ),
        (
            "deadlock",
            &["servo: 1 miss unknown", "servo: 1 overrun unknown", "servo: 1 stop blocked pid 101"],
        ),
        ("rt-spin", &["ctl: 1 late irq-late idle"]),
        ("nap", &["servo: 29 miss own-code servo", "servo: 1 overrun own-code servo"]),
        ("weak-boosted", &[]),
        ("weak-prio10", &[]),
        ("timedwait", &["servo: 1 miss own-code servo"]),
        ("clock-step", &[]),
        ("rt-clock-step", &[]),
        (
            "sched-tp",
            &["servo: 1 late throttled [tp-tick/1]", "servo: 1 miss throttled [tp-tick/1]"],
        ),
        ("deadline", &["ctl: 1 late irq-late idle"]),
        ("rename", &[]),
    ];
    for (name, expected) in cases {
        assert_eq!(troubles(&case(name)), expected, "{name}");
    }
}

#[test]
fn their_figures_are_right() {
    let figure = |name, of, path| thread(&case(name), of).pointer(path).unwrap().clone();
    assert_eq!(figure("two-queues", "motor", "/wakeups"), 20);
    assert_eq!(figure("rt-spin", "ctl", "/totals/lock_waits"), 0);
    assert_eq!(figure("clock-step", "servo", "/wakeups"), 80);
    assert_eq!(figure("rename", "ctl", "/pid"), 200);
    assert_eq!(figure("deadlock", "servo", "/deadline_misses/0/unfinished"), true);
    assert_eq!(figure("rt-throttled", "ctl", "/worst/0/cause"), "throttled");
    assert_eq!(figure("rt-throttled", "ctl", "/worst/0/culprit"), "sched_rt_period_timer");
    assert_eq!(micros(&figure("nap", "servo", "/period_ns/max")), 1000);
    assert_eq!(micros(&figure("deadline", "ctl", "/latency_ns/max")), 504);
}
