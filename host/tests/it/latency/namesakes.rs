//! Two timerfds, on a kernel whose events give both by the same name.

use serde_json::Value;

use super::script::{IDLE, Script, date};
use super::{micros, thread, troubles};

/// Each loop's name, pid, phase and period, in microseconds.
const LOOPS: [(&str, i32, i64, i64); 2] = [("fast", 100, 1000, 1000), ("slow", 101, 1400, 3000)];
const END_US: i64 = 60_000;

/// The loops' events. In the tick at `slow_us`, a driver's handler runs 200 µs before the timerfd's.
fn two_loops(has_starts: bool, masked_us: i64, slow_us: i64) -> Value {
    let mut script = Script::on_mono_clock();
    let mut ticks = Vec::new();
    for (name, pid, phase, period) in LOOPS {
        ticks.extend((phase..END_US).step_by(period as usize).map(|us| (us, name, pid)));
        let (value, interval) = (date(phase), period * 1000);
        let start =
            format!("evl_timer_start: name=timerfd_handler value={value} interval={interval}");
        if has_starts {
            script.events(pid.into(), 1, "main-99", &[&start]);
        }
    }
    ticks.sort();
    let mut last_us = 200;
    for (due_us, name, pid) in ticks {
        let timer = if due_us == slow_us { "adc-poll" } else { "timerfd_handler" };
        let delay = due_us - last_us;
        let shot = format!("evl_timer_shot: {timer} at 1.000000 (delay: {delay} us, 1 cycles)");
        script.events(last_us, 1, IDLE, &[&shot]);
        let mut us = due_us + if due_us == masked_us { 150 } else { 0 };
        script.events(us, 1, IDLE, &["irq_pipeline_entry: irq=4355"]);
        if due_us == slow_us {
            script.events(us + 1, 1, IDLE, &["evl_timer_expire: timer=adc-poll"]);
            us += 200;
        }
        let wakeup = format!("evl_wakeup_thread: name={name} pid={pid} mask=0x2 info=0");
        script.events(us + 1, 1, IDLE, &["evl_timer_expire: timer=timerfd_handler", &wakeup]);
        last_us = us + 3;
        let (root, own) = ("ROOT/1[0] prio=-1", format!("{name}[{pid}] prio=50"));
        let arrive = format!("evl_switch_context: {{ {root}, state=0x1010 }} => {{ {own} }}");
        script.events(us + 4, 1, IDLE, &["irq_pipeline_exit: irq=4355", &arrive]);
        let sleep = format!(
            "evl_sleep_on: pid={pid} timeout=0 timeout_mode=0 clock=monotonic wchan=&timerfd->readers"
        );
        let leave = format!("evl_switch_context: {{ {own}, state=0x4002 }} => {{ {root} }}");
        script.events(us + 50, 1, &format!("{name}-{pid}"), &[&sleep, &leave]);
    }
    script.analyse(&[])
}

#[test]
fn they_are_told_apart_by_their_dates() {
    let result = two_loops(true, 31_400, 40_000);
    let expected = ["fast: 1 late irq-handler adc-poll", "slow: 1 late irq-late idle"];
    assert_eq!(troubles(&result), expected);
    for (name, .., period) in LOOPS {
        let thread = thread(&result, name);
        assert_eq!(micros(&thread["period_ns"]["mean"]), period);
        assert_eq!(thread["totals"]["estimated"], 0);
    }
}

#[test]
fn without_their_starts_the_shot_shows_a_late_interrupt() {
    assert_eq!(two_loops(false, 0, 0)["verdict"]["status"], "fine");
    assert_eq!(troubles(&two_loops(false, 31_400, 0)), ["slow: 1 late irq-late idle"]);
}

#[test]
fn where_nothing_tells_them_apart_the_result_says_so() {
    let result = two_loops(false, 0, 40_000);
    assert_eq!(result["verdict"]["status"], "unknown");
    assert!(
        result["notes"].to_string().contains("could not be told apart 1 time"),
        "{}",
        result["notes"]
    );
}
