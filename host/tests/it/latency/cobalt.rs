//! What Cobalt can do and the recordings do not show.

use dovetrace::analysis::latency::{LatencyAnalysis, Options};
use dovetrace::import;
use dovetrace_shared::track::{Finding, Observer, Thread};
use serde_json::{Value, json};

use super::script::{IDLE, RESUME, SERVO, Script, TIMER, date};
use super::{blame, late, list, micros, thread};

/// What CLOCK_REALTIME is ahead of the monotonic clock.
const WALL_NS: i64 = 1_790_000_000_000_000_000;

/// A 1 ms loop whose interrupt comes 300 µs late in the 7th of every 50 cycles.
fn looping(mut script: Script, mode: &str, is_periodic: bool, cycles: i64) -> Value {
    for cycle in 1..=cycles {
        let (asleep_us, due_us) = (cycle * 1000 - 500, cycle * 1000);
        let value = match mode {
            "rel" => 500_000,
            "abs" => date(due_us),
            _ => date(due_us) + WALL_NS,
        };
        if cycle == 1 || !is_periodic {
            script.start_timer(asleep_us, value, if is_periodic { 1000 } else { 0 }, mode);
        }
        script.wait(asleep_us + 1).wake(due_us + if cycle % 50 == 7 { 300 } else { 0 });
    }
    script.servo()
}

fn assert_late_by_300(servo: &Value, cycles: i64, case: &str) {
    assert_eq!([&servo["wakeups"], &servo["totals"]["late"]], [cycles, cycles / 50], "{case}");
    for wakeup in list(&servo["worst"]) {
        let expected = if wakeup["late"] == true { 304 } else { 4 };
        assert!((micros(&wakeup["latency_ns"]) - expected).abs() <= 3, "{case}: {wakeup}");
    }
}

#[test]
fn the_due_instant_is_found_for_every_kind_of_timer() {
    for (mode, is_periodic) in
        ["rel", "abs", "rt"].into_iter().flat_map(|m| [(m, false), (m, true)])
    {
        let servo = looping(Script::on_mono_clock(), mode, is_periodic, 100);
        assert_late_by_300(&servo, 100, &format!("{mode} {is_periodic}"));
        assert_eq!(servo["worst"][0]["estimated"], mode == "rt", "{mode} {is_periodic}");
        assert_eq!(servo["culprits"][0]["culprit"], "idle");
    }
}

#[test]
fn a_trace_clock_that_drifts_makes_no_wakeup_late() {
    for (gain_ppm, mode, is_periodic) in [(90, "abs", false), (-90, "abs", true), (90, "rel", true)]
    {
        let script = Script { offset_ns: -116_000_000, gain_ppm, ..Script::default() };
        let servo = looping(script, mode, is_periodic, 2000);
        assert_late_by_300(&servo, 2000, &format!("{gain_ppm} {mode} {is_periodic}"));
        assert_eq!(servo["worst"][0]["estimated"], true);
    }
}

#[test]
fn on_the_ipipe_the_cores_clock_is_not_taken_for_linuxs() {
    for (ahead_us, is_periodic) in [(-3_000_000, false), (-200, false), (200, true)] {
        let mut script = Script::on_mono_clock();
        let expire = format!("cobalt_timer_expire: timer={TIMER}");
        let (entry, exit) = ("cobalt_clock_entry: clock_irq=30", "cobalt_clock_exit: clock_irq=30");
        for cycle in 1..=100 {
            let (due_us, period_us) = (cycle * 1000, if is_periodic { 1000 } else { 0 });
            if cycle == 1 || !is_periodic {
                script.start_timer(due_us - 500, date(due_us + ahead_us), period_us, "abs");
            }
            let us = due_us + if cycle % 50 == 7 { 300 } else { 0 };
            script.wait(due_us - 499).events(us, 1, IDLE, &[entry, &expire, RESUME, exit]);
            script.switch(us + 4, IDLE, 0x18008, SERVO);
            script.expire(us + 600, IDLE, "ffff88807d01fd10", "tick_sched_timer", &[]);
        }
        let result = script.analyse(&[]);
        assert!(!result["record_next"].to_string().contains("irq_pipeline"), "{result}");
        let servo = thread(&result, "servo");
        assert_late_by_300(&servo, 100, &format!("{ahead_us} {is_periodic}"));
        assert_eq!(
            [&servo["worst"][0]["cause"], &servo["worst"][0]["culprit"]],
            ["irq-late", "idle"]
        );
        assert_eq!(servo["worst"][0]["estimated"], true);
    }
}

#[test]
fn an_out_of_band_handler_is_known_by_the_flag_of_either_generation() {
    for flags in ["-0x43", "-0x83"] {
        let (mut script, expire) = (asleep(), format!("cobalt_timer_expire: timer={TIMER}"));
        let (entry, exit) = ("local_timer_entry: vector=236", "local_timer_exit: vector=236");
        script.events(1300, 1, "flasher-7", &[entry, &expire, RESUME, exit]).with_flags(4, flags);
        let servo = script.switch(1304, IDLE, 0x18008, SERVO).servo();
        assert_eq!(late(&servo), ["304 irq-late flasher"], "{flags}");
    }
}

#[test]
fn only_a_freeze_is_a_trigger() {
    struct Triggers(Vec<u64>);
    impl Observer for Triggers {
        fn finding(&mut self, _: &Thread, _: &Finding) {}
        fn trigger(&mut self, _: u32, at_ns: u64) {
            self.0.push(at_ns);
        }
    }
    let mut script = Script::default();
    for (us, issuer) in (0..).zip(["user-start", "user-freeze", "user-stop", "latency-freeze"]) {
        script.events(us, 1, SERVO, &[&format!("cobalt_trigger: {issuer}")]);
    }
    let mut analysis = LatencyAnalysis::observed(Options::default(), Triggers(Vec::new()));
    import::read(script.file().path(), &mut analysis).unwrap();
    assert_eq!(analysis.observer.0, [date(1) as u64, date(3) as u64]);
}

/// `servo` has slept until 1,000 µs.
fn asleep() -> Script {
    let mut script = Script::default();
    script.start_timer(0, 1_000_000, 0, "rel").wait(1);
    script
}

#[test]
fn a_thread_that_a_device_wakes_is_measured_from_the_interrupts_entry() {
    let mut script = Script::default();
    let entry = ["irq_pipeline_entry: irq=31", "irq_handler_entry: irq=31 name=rtcan0"];
    let exit = [RESUME, "irq_handler_exit: irq=31 ret=handled", "irq_pipeline_exit: irq=31"];
    script.wait(0).events(500, 1, IDLE, &entry).events(570, 1, IDLE, &exit);
    let servo = script.switch(574, IDLE, 0x18008, SERVO).servo();
    assert_eq!(late(&servo), ["74 irq-handler rtcan0"]);
    let worst = &servo["worst"][0];
    assert_eq!((&worst["due_ns"], &worst["released_by"]), (&json!(date(500)), &json!("irq")));
}

#[test]
fn a_late_interrupt_names_the_idle_state() {
    let servo = asleep().events(10, 1, IDLE, &["cpu_idle: state=3 cpu_id=1"]).wake(1120).servo();
    assert_eq!(late(&servo), ["124 irq-late idle"]);
    assert_eq!(servo["worst"][0]["segments"][0]["detail"], "state 3");
}

#[test]
fn silence_on_every_cpu_points_below_the_operating_system() {
    let verdict = |other_task: &str, other_cpu_us: &[i64]| {
        let mut script = asleep();
        for &us in other_cpu_us {
            script.events(
                us,
                0,
                other_task,
                &["irq_pipeline_entry: irq=9", "irq_pipeline_exit: irq=9"],
            );
        }
        let servo = script.tick(1400, "make-8").switch(1404, IDLE, 0x18008, SERVO).servo();
        assert_eq!(late(&servo), ["404 irq-late make"]);
        servo["worst"][0]["verdict"].as_str().unwrap().to_owned()
    };
    assert!(verdict("dd-7", &[990, 1401]).contains("every CPU was silent for 400.0 µs"));
    assert!(verdict("dd-7", &[990, 1100, 1401]).ends_with("while make had the CPU."));
    assert!(verdict(IDLE, &[990, 1401]).ends_with("while make had the CPU."));
}

#[test]
fn nothing_is_measured_across_lost_events() {
    let mut script = asleep();
    script.tick(1000, IDLE).lines.push((1010, "CPU:1 [LOST 40 EVENTS]\n".into()));
    script.switch(9000, IDLE, 0x18008, SERVO);
    script.start_timer(9500, 500_000, 0, "rel").wait(9501).wake(10_000);
    let result = script.analyse(&[]);
    let servo = thread(&result, "servo");
    assert_eq!([&result["lost"], &servo["wakeups"], &servo["totals"]["unmeasured"]], [40, 1, 1]);
    assert_eq!(micros(&servo["latency_ns"]["max"]), 4);
}

#[test]
fn a_thread_that_never_runs_is_reported_with_who_kept_it_waiting() {
    let mut script = asleep();
    script.switch(900, IDLE, 0x18008, "runaway-101").tick(1000, "runaway-101");
    let servo = script.events(50_000, 1, "runaway-101", &["cobalt_head_sysexit: result=0"]).servo();
    assert_eq!(late(&servo), ["49000 preempted runaway"]);
    assert!(servo["worst"][0]["verdict"].as_str().unwrap().contains("had still not run"));
}

#[test]
fn an_overrun_says_where_its_time_went() {
    let overrun = |busy: &dyn Fn(&mut Script)| {
        let mut script = Script::on_mono_clock();
        busy(script.start_timer(0, date(1000), 1000, "abs").wait(1).wake(1000));
        let expire = format!("cobalt_timer_expire: timer={TIMER}");
        let tick = ["irq_pipeline_entry: irq=4355", &expire, "irq_pipeline_exit: irq=4355"];
        let servo = script.events(2000, 1, SERVO, &tick).wait(2400).wake(3000).wait(3100).servo();
        assert_eq!([&servo["wakeups"], &servo["totals"]["overruns"]], [2, 1]);
        blame(&servo["overruns"][0]["response_ns"], &servo["overruns"][0])
    };
    assert_eq!(overrun(&|_| {}), "1400 own-code -");
    let preempt = |script: &mut Script| {
        script.switch(1050, SERVO, 0x48048, "vision-101").switch(
            1950,
            "vision-101",
            0x48044,
            SERVO,
        );
    };
    assert_eq!(overrun(&preempt), "1400 preempted vision");
    let relax = |script: &mut Script| {
        script.events(1050, 1, SERVO, &["cobalt_shadow_gorelax: reason=syscall"]);
        script.switch(1052, SERVO, 0x480c0, IDLE).switch(1950, IDLE, 0x18008, SERVO);
        script.events(1951, 1, SERVO, &["cobalt_shadow_hardened: state=0x48040 info=0x0"]);
    };
    assert_eq!(overrun(&relax), "1400 in-band -");
}

#[test]
fn a_thread_that_stalls_on_its_way_to_sleep_is_not_its_own_culprit() {
    let mut script = asleep();
    let suspend = "cobalt_thread_suspend: pid=100 mask=0x4 timeout=0 timeout_mode=0 wchan=0";
    script.wake(1000).events(1100, 1, SERVO, &[suspend]).start_timer(1101, 899_000, 0, "rel");
    let servo = script.switch(2500, SERVO, 0x48044, IDLE).wake(2501).servo();
    assert_eq!(late(&servo), ["505 unknown -"]);
}

#[test]
fn an_overrun_that_a_late_wakeup_caused_names_its_culprit() {
    let mut script = Script::on_mono_clock();
    script.start_timer(0, date(1000), 1000, "abs").wait(1).wake(1000).wait(1100);
    let servo =
        script.tick(4500, "flasher-7").switch(4504, IDLE, 0x18008, SERVO).wait(4600).servo();
    assert_eq!(
        blame(&servo["overruns"][0]["response_ns"], &servo["overruns"][0]),
        "2600 latency flasher"
    );
}

#[test]
fn a_short_stall_is_no_verdict_on_a_long_unknown_delay() {
    let (mut script, expire) = (asleep(), format!("cobalt_timer_expire: timer={TIMER}"));
    script.events(500, 1, IDLE, &["irq_pipeline_entry: irq=9", "irq_pipeline_exit: irq=9"]);
    let servo =
        script.events(2000, 1, IDLE, &[&expire, RESUME]).switch(2031, IDLE, 0x18008, SERVO).servo();
    let worst = &servo["worst"][0];
    assert_eq!((micros(&worst["unexplained_ns"]), &worst["cause"]), (30, &json!("unknown")));
    assert!(worst["verdict"].as_str().unwrap().contains("events do not tell"), "{worst}");
}

#[test]
fn a_reused_pid_is_another_thread() {
    let mut script = asleep();
    script.wake(1100).events(1200, 1, SERVO, &["cobalt_shadow_unmap: state=0x480c0 info=0x0"]);
    script.events(5000, 1, SERVO, &["cobalt_shadow_map: thread=ffffc90000409608 pid=100 prio=50"]);
    script.start_timer(5500, 500_000, 0, "rel").wait(5501).wake(6000);
    let result = script.analyse(&[]);
    let maxima: Vec<_> =
        list(&result["threads"]).iter().map(|it| micros(&it["latency_ns"]["max"])).collect();
    assert_eq!(maxima, [104, 4]);
}

#[test]
fn events_dropped_and_swapped_at_random_still_give_segments_that_add_up() {
    let text = crate::import::kernel_text("relax-syscalls");
    let events: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).take(2500).collect();
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut script = Script::default();
        for line in &events {
            let body = |line: &str| {
                line.split_once(": ").map(|(head, body)| (head.to_owned(), body.to_owned()))
            };
            let (Some((head, own)), Some((_, other))) =
                (body(line), body(events[random.usize(..2500)]))
            else {
                continue;
            };
            match random.u64(..8 + 4 * seed) {
                0 => {}
                1 => script.lines.push((0, format!("{head}: {other}\n"))),
                _ => script.lines.push((0, format!("{head}: {own}\n"))),
            }
        }
        let result = script.analyse(&["--thread", "*", "--threshold", "1us"]);
        assert!(list(&result["threads"]).iter().any(|it| it["totals"]["late"] != 0), "seed {seed}");
    }
}

#[test]
fn a_loop_that_exits_while_another_goes_on_leaves_no_verdict() {
    let verdict = |logger_cycles: i64| {
        let (mut script, logger) = (Script::on_mono_clock(), "logger-101");
        for cycle in 1..=60 {
            let us = cycle * 1000;
            script.start_timer(us - 200, date(us), 0, "abs").wait(us - 199).wake(us);
            if cycle <= logger_cycles {
                let resume = "cobalt_thread_resume: name=logger pid=101 mask=0x2";
                let pend =
                    "cobalt_thread_suspend: pid=101 mask=0x2 timeout=0 timeout_mode=0 wchan=50";
                script.events(us + 10, 1, SERVO, &[resume]).switch(us + 12, SERVO, 0x48048, logger);
                if cycle == logger_cycles {
                    script.events(
                        us + 15,
                        1,
                        logger,
                        &["cobalt_shadow_unmap: state=0x480c0 info=0x0"],
                    );
                    script.switch(us + 21, IDLE, 0x18008, SERVO);
                } else {
                    script.events(us + 20, 1, logger, &[pend]).switch(
                        us + 21,
                        logger,
                        0x48042,
                        SERVO,
                    );
                }
            }
        }
        let result = script.analyse(&[]);
        (result["verdict"]["status"].clone(), thread(&result, "logger")["exited_early_ns"].clone())
    };
    assert_eq!(verdict(20), (json!("unknown"), json!(date(20_015))));
    assert_eq!(verdict(58), (json!("fine"), Value::Null));
}
