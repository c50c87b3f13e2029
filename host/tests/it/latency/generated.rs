//! Captures of `scripts/bench-generator`, each with its victim's limits from the key.

use serde_json::Value;

use super::{analyse, list, number, thread, troubles};
use crate::program::data;

fn troubles_of(capture: &str, thread: &str, threshold: &str, deadline: &str) -> Vec<String> {
    let limits = [format!("--threshold={threshold}"), format!("--deadline={deadline}")];
    let flags = ["--thread", thread, &limits[0], &limits[1]];
    troubles(&analyse(&data(&format!("generated/{capture}.dvt")), &flags))
}

#[test]
fn a_spin_for_a_holder_on_another_cpu_is_not_the_waiters_own_code() {
    let found = troubles_of("spin", "valve", "3470us", "3881us");
    assert!(found.iter().any(|it| it.ends_with("miss own-code axis")), "{found:?}");
    assert!(!found.iter().any(|it| it.ends_with("own-code valve")), "{found:?}");
}

#[test]
fn a_tick_during_a_spin_does_not_hide_the_holder_in_a_deadlock() {
    let found = troubles_of("spin-deadlock", "encoder", "720us", "992us");
    assert!(found.contains(&"encoder: 1 stop blocked axis".to_owned()), "{found:?}");
}

#[test]
fn a_deadline_task_that_is_throttled_in_its_exit_was_not_late() {
    assert_eq!(troubles_of("throttled-exit", "conveyor", "1664us", "1684us"), [""; 0]);
}

#[test]
fn a_loop_that_is_still_behind_when_it_is_killed_has_overrun() {
    let found = troubles_of("behind", "gripper", "105us", "143us");
    assert!(found.iter().any(|it| it.contains("overrun throttled")), "{found:?}");
}

#[test]
fn a_timed_wait_at_a_steady_beat_does_not_become_a_consumers_pace() {
    assert_eq!(troubles_of("timed-wait", "servo", "271us", "515us"), [""; 0]);
}

#[test]
fn nor_does_a_nap_on_evl_whose_dates_are_exactly_a_period_apart() {
    assert_eq!(troubles_of("evl-nap", "conveyor", "484us", "664us"), [""; 0]);
}

#[test]
fn an_idle_consumer_did_not_wait_for_the_thread_that_ends_its_process() {
    let found = troubles_of("spin-deadlock", "odometry", "1ms", "2ms");
    assert_eq!(found, [""; 0]);
}

#[test]
fn a_tick_between_a_yield_and_its_switch_is_no_overrun() {
    assert_eq!(troubles_of("yield", "conveyor", "1680us", "2831us"), [""; 0]);
}

#[test]
fn a_timed_wait_on_the_real_time_clock_splits_no_cycle_even_after_an_overrun() {
    let result = analyse(&data("generated/wall-clock-wait.dvt"), &[]);
    let cycles = list(&thread(&result, "odometry")["longest_cycles"]).to_vec();
    // The dates of the first cycles have yet to show a period.
    let is_split =
        |it: &&Value| number(&it["due_ns"]) > 28e9 as i64 && number(&it["response_ns"]) < 200_000;
    assert_eq!((cycles.len() > 40, cycles.iter().find(is_split)), (true, None));
}

#[test]
fn a_runaway_that_ends_with_its_process_before_the_watchdog_strikes_has_stopped() {
    let found = troubles_of("runaway-exit", "odometry", "1ms", "1ms");
    assert!(found.contains(&"odometry: 1 stop runaway".to_owned()), "{found:?}");
}

#[test]
fn the_timed_waits_of_a_loop_that_catches_up_do_not_void_its_long_cycle() {
    let found = troubles_of("catching-up", "conveyor", "1ms", "2ms");
    assert!(found.iter().any(|it| it.contains("miss throttled")), "{found:?}");
}

#[test]
fn a_consumer_that_also_waits_for_its_producers_mutex_is_still_paced_by_that_producer() {
    let result = analyse(&data("generated/producers-mutex.dvt"), &[]);
    assert_eq!(thread(&result, "valve")["pace"], "thread");
}

#[test]
fn a_wait_for_a_lock_of_the_kernels_that_its_producer_holds_ends_no_cycle() {
    let latency = analyse(&data("generated/kernel-lock.dvt"), &["--threshold", "2ms"]);
    assert_eq!(number(&thread(&latency, "filter")["totals"]["overruns"]), 0);
    let longest_ns = number(&list(&latency["chains"])[0]["end_to_end_ns"]["max"]);
    assert!((1_000_000..2_000_000).contains(&longest_ns), "{longest_ns}");
}

#[test]
fn a_locks_holder_that_woke_a_consumer_at_its_start_does_not_stay_its_producer() {
    assert_eq!(troubles_of("first-holder", "gateway", "635us", "759us"), [""; 0]);
}
