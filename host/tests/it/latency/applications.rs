//! Recordings of whole applications, and of a slow board: each gives its right answer as a file,
//! and with the default events as a stream and as a watch.

use serde_json::Value;

use super::{analyse, list, micros, thread, troubles};
use crate::link::rig::Rig;
use crate::program::{data, dovetrace, succeed};

/// The results of a recording as a file, a stream and a watch.
pub fn three_ways(recording: &str, limits: &[&str]) -> [Value; 3] {
    let file = format!("{recording}.dat");
    let rig = Rig::new(&file);
    let record = |flags: &[&str]| {
        let source = format!("exec:{}", rig.agent_script());
        succeed(
            dovetrace()
                .args(["record", &source, "--force"])
                .args(flags)
                .arg("-o")
                .arg(rig.capture()),
        );
        analyse(&rig.capture(), limits)
    };
    [analyse(&data(&file), limits), record(&[]), record(&[&["--watch"], limits].concat())]
}

/// Checks all that is held against the thread that the first of `expected` names.
#[track_caller]
pub fn assert_troubles(recording: &str, limits: &[&str], expected: &[&str]) -> [Value; 3] {
    let results = three_ways(recording, limits);
    let (victim, _) = expected[0].split_once(' ').unwrap();
    for (way, result) in ["file", "stream", "watch"].iter().zip(&results) {
        let found: Vec<_> =
            troubles(result).into_iter().filter(|it| it.starts_with(victim)).collect();
        assert_eq!(found, expected, "{recording} as a {way}");
        assert_eq!(result["verdict"]["status"], "trouble", "{recording} as a {way}");
    }
    results
}

#[test]
fn a_loop_that_blocks_or_runs_away_has_stopped() {
    let stuck = ["axis: 1 overrun waiting hmi", "axis: 1 stop blocked hmi"];
    for result in assert_troubles("apps/stuck", &[], &stuck) {
        assert_eq!(thread(&result, "hmi")["stops"][0]["kind"], "blocked");
    }
    let killed = [
        "axis: 1 overrun own-code axis",
        "axis: 1 stop killed watchdog",
        "axis: 1 stop runaway",
        "axis: 1 switch undefined",
    ];
    assert_troubles("apps/watchdog", &[], &killed);
}

#[test]
fn a_thread_has_cycles_whatever_releases_it() {
    assert_troubles("apps/dev-overrun", &[], &["enc-reader: 3 overrun own-code enc-reader"]);
    assert_troubles("apps/mq-backlog", &[], &["axis: 5 overrun own-code axis"]);
    let naps = ["axis: 5 miss own-code axis"];
    for result in assert_troubles("apps/ecat-nap", &["--deadline", "600us"], &naps) {
        assert_eq!(micros(&thread(&result, "axis")["period_ns"]["mean"]), 1000);
    }
}

#[test]
fn blame_follows_waits_to_their_root() {
    let limits = ["--deadline", "axis=200us"];
    assert_troubles("apps/chain", &limits, &["axis: 5 miss own-code recipe"]);
    let inverted = ["axis: 5 miss preempted hmi inversion"];
    for result in assert_troubles("apps/inversion", &limits, &inverted) {
        assert_eq!(thread(&result, "axis")["deadline_misses"][0]["culprit"], "recipe");
    }
}

#[test]
fn a_budget_or_a_time_window_is_named_by_the_timer_that_ends_it() {
    for (recording, expected) in [("apps/quota", "[quota-refill/0]"), ("apps/tp", "[tp-tick/0]")] {
        for result in three_ways(recording, &[]) {
            let axis = thread(&result, "axis");
            let [cost] = list(&axis["culprits"]) else { panic!("{recording}: {axis}") };
            assert_eq!([&cost["cause"], &cost["culprit"]], ["throttled", expected]);
        }
    }
}

#[test]
fn an_interrupt_that_leaves_its_beat_is_late_by_estimate() {
    let masked = ["enc-reader: 3 late irq-late fw-update"];
    for result in assert_troubles("apps/dev-masked", &[], &masked) {
        let late = &result["late_interrupts"][0];
        assert!((400..420).contains(&micros(&late["late_ns"])), "{late}");
        assert_eq!(thread(&result, "enc-reader")["worst"][0]["estimated"], true);
    }
}

#[test]
fn a_timers_handler_can_be_late_and_a_poller_preempted() {
    for result in three_ways("apps/latency-t2", &[]) {
        let handler = &result["handlers"][0];
        assert!((1160..1170).contains(&micros(&handler["latency_ns"]["max"])), "{handler}");
        assert_eq!(handler["overruns"], 2);
    }
    for result in three_ways("apps/poll", &[]) {
        let worst = &thread(&result, "axis")["preemptions"][0];
        assert!(worst["culprit"] == "hmi" && micros(&worst["max_ns"]) > 500, "{worst}");
    }
}

#[test]
fn starting_and_pinning_alchemy_tasks_is_harmless() {
    for result in three_ways("apps/pipeline-1cpu", &[]) {
        assert!(
            !troubles(&result).iter().any(|it| it.contains("switch")),
            "{:?}",
            troubles(&result)
        );
    }
}

#[test]
fn a_slow_boards_usual_cost_is_the_cores_and_hides_no_fault() {
    for (recording, planted) in [("slow/quiet", 0), ("slow/preempt", 3)] {
        for result in three_ways(recording, &[]) {
            let servo = thread(&result, "servo");
            let by_planner = list(&servo["outliers"]).iter().find(|it| it["culprit"] == "planner");
            assert_eq!(by_planner.map_or(0, |it| it["late"].as_u64().unwrap()), planted);
            assert!(!result.to_string().contains("firmware"), "{recording}: {}", result["verdict"]);
            let is_known = |cost: &Value| cost["cause"] != "unknown" && cost["cause"] != "irq-late";
            assert!(
                list(&servo["culprits"]).iter().all(is_known),
                "{recording}: {}",
                servo["culprits"]
            );
        }
    }
}

#[test]
fn a_weak_threads_switches_are_harmless_in_a_released_agents_watch_too() {
    let result = analyse(&data("stored/watch-alchemy.dvt"), &[]);
    assert_eq!(troubles(&result), [""; 0]);
    assert!(thread(&result, "pipeline")["totals"]["benign_mode_switches"].as_u64() > Some(3));
}
