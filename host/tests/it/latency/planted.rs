//! Each fault that was planted in a recording is found, with its cause and culprit.

use serde_json::{Value, json};

use super::{analyse, blame, late, list, micros, number, servo, thread};
use crate::program::data;

/// Each of a thread's culprits as `count cause culprit`.
fn culprits(thread: &Value) -> Vec<String> {
    let cost = |cost: &Value| blame(&json!(number(&cost["late"]) * 1000), cost);
    list(&thread["culprits"]).iter().map(cost).collect()
}

#[test]
fn late_wakeups_are_charged_to_whoever_was_planted() {
    for (recording, worst_us, expected) in [
        ("preempt", 612, &["5 preempted planner"][..]),
        ("armv7-preempt", 613, &["5 preempted planner"]),
        ("preempt-local-clock", 611, &["3 preempted planner"]),
        ("lost", 610, &["1 preempted planner"]),
        ("irqoff", 416, &["5 irq-late flasher"]),
        ("night-3-regressed", 86, &["14 irq-late flasher"]),
        ("handler", 261, &["3 irq-handler adc-poll"]),
        ("nklock", 261, &["3 core-lock 0xffffffff81cb9360"]),
        // The rest are stalls of the emulator, which are nobody's doing.
        ("attached", 501, &["2 irq-late sh", "1 unknown -"]),
        ("irqoff-stacks", 421, &["2 irq-late flasher", "2 unknown -"]),
        ("mutex", 75, &["1 unknown -"]),
        ("night-1", 16, &[]),
        ("night-2", 16, &[]),
        ("relax", 10, &[]),
        ("overrun", 13, &[]),
    ] {
        let servo = servo(recording);
        assert_eq!(culprits(&servo), expected, "{recording}");
        assert_eq!(micros(&servo["latency_ns"]["max"]), worst_us, "{recording}");
    }
}

#[test]
fn a_stack_names_the_function_that_masked_interrupts() {
    let worst = &servo("irqoff-stacks")["worst"][0];
    assert_eq!(list(&worst["stack"])[..3], ["plant_write", "proc_reg_write", "vfs_write"]);
    assert!(worst["verdict"].as_str().unwrap().ends_with("landed in plant_write."));
}

#[test]
fn a_stall_inside_an_interrupt_points_below_the_operating_system() {
    let worst = &servo("mutex")["worst"][0];
    assert!((55..65).contains(&micros(&worst["unexplained_ns"])), "{worst}");
    assert!(worst["verdict"].as_str().unwrap().contains("below the operating system"));
}

#[test]
fn lock_waits_name_the_boosted_holder_and_are_no_wakeups() {
    let servo = servo("mutex");
    assert_eq!([&servo["totals"]["lock_waits"], &servo["wakeups"]], [5, 501]);
    for wait in list(&servo["lock_waits"]) {
        assert_eq!((&wait["holder"], &wait["boosted_to"]), (&json!("logger"), &json!(50)));
        assert!((340..350).contains(&micros(&wait["wait_ns"])), "{wait}");
    }
    let longest = &servo["longest_cycles"][0];
    assert_eq!(blame(&longest["response_ns"], longest), "459 lock logger");
}

#[test]
fn mode_switches_have_their_reason_and_those_of_start_and_exit_are_apart() {
    let reasons = |servo: &Value, reason: &str| -> Vec<Value> {
        list(&servo["mode_switches"]).iter().filter(|it| it["reason"] == reason).cloned().collect()
    };
    let relax = servo("relax");
    assert_eq!([reasons(&relax, "syscall").len(), reasons(&relax, "fault").len()], [5, 2]);
    assert_eq!(
        [&relax["totals"]["mode_switches"], &relax["totals"]["benign_mode_switches"]],
        [7, 3]
    );

    let with_calls = servo("relax-syscalls");
    let calls = reasons(&with_calls, "syscall");
    assert_eq!(calls.iter().map(|it| &it["syscall"]).collect::<Vec<_>>(), ["getppid"; 2]);
    // It does its 100 µs of work before a Cobalt call takes it back.
    assert!(calls.iter().all(|it| (110..140).contains(&micros(&it["in_band_ns"]))), "{calls:?}");
    let [fault] = &reasons(&with_calls, "fault")[..] else { panic!("{with_calls}") };
    assert_eq!((&fault["trap"], &fault["place"][0]), (&json!(14), &fault["fault_address"]));
}

#[test]
fn overruns_went_to_the_threads_own_code() {
    let servo = servo("overrun");
    assert_eq!(servo["totals"]["overruns"], 5);
    for cycle in list(&servo["overruns"]) {
        assert_eq!((&cycle["cause"], &cycle["swallowed"]), (&json!("own-code"), &json!(2)));
        assert!((2600..2630).contains(&micros(&cycle["response_ns"])), "{cycle}");
    }
    assert_eq!(micros(&servo["period_ns"]["mean"]), 1000);
}

#[test]
fn deadline_misses_name_the_thread_that_was_waited_for() {
    let result = analyse(&data("arm64-bus.dat"), &["--deadline", "motion=150us"]);
    let motion = thread(&result, "motion");
    assert_eq!([&motion["cycles"], &motion["totals"]["overruns"]], [2000, 0]);
    assert_eq!(motion["totals"]["deadline_misses"], 20);
    for miss in list(&motion["deadline_misses"]) {
        assert_eq!([&miss["cause"], &miss["culprit"]], ["waiting", "nic"]);
        // By its own clock it is done after 193 µs, and then makes the call that ends the cycle.
        assert!((193..=195).contains(&micros(&miss["response_ns"])), "{miss}");
    }
    let nic = thread(&result, "nic");
    assert!(nic["deadline_ns"].is_null());
    // Its loop ends with a sleep, which is part of its exit.
    assert_eq!([&nic["cycles"], &nic["totals"]["overruns"]], [1999, 0]);
}

#[test]
fn a_wakeup_from_another_cpu_is_charged_to_its_waker_only_when_late() {
    let file = data("crosscpu.dat");
    let consumer = thread(&analyse(&file, &[]), "consumer");
    assert_eq!((&consumer["wakeups"], late(&consumer).len()), (&json!(301), 0));
    let strict = thread(&analyse(&file, &["--threshold", "consumer=15us"]), "consumer");
    assert_eq!(late(&strict)[0], "21 cross-cpu producer");
}

#[test]
fn cpu_time_adds_up_and_interrupts_are_counted() {
    let result = analyse(&data("irqoff.dat"), &[]);
    let cpu = &result["cpus"][1];
    let parts = ["out_of_band_ns", "in_band_ns", "idle_ns"].map(|part| number(&cpu[part]));
    // 500 cycles of about 110 µs.
    assert!((54_000_000..56_000_000).contains(&parts[0]), "{cpu}");
    assert!((parts.iter().sum::<i64>() - number(&result["duration_ns"])).abs() < 20_000_000);
    let timer =
        list(&result["irqs"]).iter().find(|it| it["cpu"] == 1 && it["irq"] == 4355).unwrap();
    assert_eq!(
        (&timer["count"], &timer["name"]),
        (&json!(521), &json!("Out-of-band LAPIC timer interrupt"))
    );
}

#[test]
fn a_relaxed_thread_that_blocks_in_linux_is_waiting() {
    // The main thread joins a loop of one second.
    let main = thread(&analyse(&data("preempt.dat"), &[]), "workload");
    assert!((1000..1200).contains(&(micros(&main["time"]["waiting_ns"]) / 1000)), "{main}");
}

#[test]
fn loss_is_shown() {
    let result = analyse(&data("lost.dat"), &[]);
    assert_eq!([&result["lost"], &result["loss"]["kernel"]], [12_234, 12_234]);
}
