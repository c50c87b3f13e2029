//! Results from findings written to order, as a watch delivers them.

use dovetrace_shared::track::findings::{self as track, *};
use dovetrace_shared::track::sums::Sums;
use dovetrace_shared::track::{Rules, Scale, TICK};

use super::{Latency, LatencyAnalysis, Options, Status};
use crate::stream::{Catalog, Consumer, Item, WatchSums};

fn thread(pid: i32, name: &str, priority: i16) -> Thread {
    let (serial, name, class) = (pid as u64, name.into(), Class::RealTime);
    Thread { serial, pid, name, class, priority, ..Thread::default() }
}

fn task(thread: &Thread) -> Culprit {
    Culprit::Task { pid: thread.pid, name: thread.name }
}

/// A wake-up that is usually 10 µs of the core's, with this much more.
fn wakeup(cause: Cause, culprit: Culprit, ns: i64) -> Finding {
    let core =
        track::Segment { cause: Cause::Core, ns: 10_000, usual_ns: 10_000, ..Default::default() };
    let segments = [core, track::Segment { cause, culprit, ns, usual_ns: 0 }].into_iter().collect();
    let (latency_ns, late) = (10_000 + ns, ns > 0);
    Finding::Wakeup(Wakeup { latency_ns, late, stands_out: late, segments, ..Wakeup::default() })
}

fn on_time() -> Finding {
    wakeup(Cause::Unknown, Culprit::Nobody, 0)
}

fn watch(threads: &[(Thread, Vec<Finding>)], is_version_1: bool) -> Latency {
    let (mut catalog, mut analysis) =
        (Catalog::default(), LatencyAnalysis::new(Options::default()));
    catalog.facts.watch = Some(Rules::default());
    let mut all = WatchSums { is_version_1, ..WatchSums::default() };
    for (thread, findings) in threads {
        let mut sums = Sums { thread: *thread, ..Sums::default() };
        for finding in findings {
            sums.count(finding);
            assert!(analysis.item(Item::Measured(thread, finding), &catalog).is_continue());
        }
        sums.late = sums.blames.0.iter().map(|blame| blame.cost.count).sum();
        let buckets = vec![(Scale::COARSE.bucket(sums.latency.min_ns), sums.latency.count)];
        all.threads.push((sums, buckets));
    }
    assert!(analysis.item(Item::Sums(&all), &catalog).is_continue());
    analysis.finish(&catalog)
}

#[test]
fn a_watch_of_version_1_is_never_fine() {
    let healthy = [(thread(1, "axis", 50), vec![on_time()])];
    assert_eq!(watch(&healthy, false).verdict.status, Status::Fine);
    let verdict = watch(&healthy, true).verdict;
    assert!(verdict.status == Status::Unknown && verdict.text.contains("a loop that stops"));
}

#[test]
fn stops_lead_and_then_the_most_urgent_and_none_is_hidden() {
    let late = || vec![wakeup(Cause::Preempted, Culprit::Nobody, 90_000)];
    let mut threads: Vec<_> =
        (1..=8).map(|pid| (thread(pid, &format!("t{pid}"), pid as i16), late())).collect();
    let (mut hmi, mut axis) = (thread(10, "hmi", 4), thread(11, "axis", 4));
    let stop = track::Stop { at_ns: 1_000_000_000, for_ns: 150_000_000, ..Default::default() };
    let root = track::Root { cause: Cause::Waiting, culprit: task(&hmi), inversion: false };
    axis.stop = Some(track::Stop { cause: Cause::Lock, culprit: task(&hmi), root, ..stop });
    hmi.stop = Some(track::Stop { cause: Cause::Waiting, ..stop });
    threads.extend([(hmi, vec![]), (axis, vec![])]);
    let sentences = watch(&threads, false).verdict.sentences;
    let first_words = sentences.iter().flat_map(|it| it.split([' ', ':']).next());
    assert_eq!(
        Vec::from_iter(first_words),
        ["axis", "hmi", "t8", "t7", "t6", "t5", "t4", "t3", "t2", "t1"]
    );
    assert_eq!(
        sentences[0],
        "axis stopped at 1.000000, and stood still for 150.0 ms: it waited for a mutex that hmi \
         held, while hmi was blocked."
    );
}

#[test]
fn the_usual_cost_of_a_slow_board_does_not_lead() {
    let usual = || {
        let Finding::Wakeup(slow) = wakeup(Cause::Core, Culprit::Nobody, 200_000) else { panic!() };
        Finding::Wakeup(Wakeup { stands_out: false, ..slow })
    };
    let planner = thread(1, "planner", 90);
    let findings = vec![usual(), usual(), wakeup(Cause::Preempted, task(&planner), 600_000)];
    let text =
        watch(&[(planner, vec![usual()]), (thread(2, "servo", 50), findings)], false).verdict.text;
    assert!(text.starts_with("servo: 1 of 3 wake-ups stood out from its usual 21"), "{text}");
    assert!(text.contains("(costliest: preempted, planner)"), "{text}");
}

#[test]
fn a_runaway_that_is_killed_is_two_stops() {
    let (kind, killed) = (StopKind::Runaway, Some((9, Killer::Watchdog)));
    let stop = Some(track::Stop { kind, at_ns: 2, for_ns: 7, killed, ..Default::default() });
    let latency = watch(&[(Thread { stop, ..thread(1, "axis", 50) }, vec![])], false);
    let stops =
        latency.threads[0].stops.iter().map(|it| (it.kind, it.at_ns, it.culprit.as_deref()));
    assert_eq!(Vec::from_iter(stops), [(kind, 2, None), (StopKind::Killed, 9, Some("watchdog"))]);
}

#[test]
fn a_cycle_that_ends_replaces_its_report_and_is_followed_to_its_root() {
    let (recipe, hmi) = (task(&thread(2, "recipe", 10)), task(&thread(3, "hmi", 30)));
    let cycle = |ns: i64, amends: Option<Broke>| {
        let root = track::Root { cause: Cause::Preempted, culprit: hmi, inversion: true };
        let part = track::Part { cause: Cause::Lock, culprit: recipe, ns, usual_ns: 0, root };
        Finding::Cycle(Cycle {
            response_ns: ns as u64,
            unfinished: amends.is_none(),
            broke: Broke { missed_deadline: true, overrun: false },
            amends,
            parts: [part].into_iter().collect(),
            ..Cycle::default()
        })
    };
    let findings = vec![
        cycle(300_000, None),
        cycle(430_000, Some(Broke { missed_deadline: true, overrun: false })),
    ];
    let latency = watch(&[(thread(1, "axis", 50), findings)], false);
    assert_eq!(
        Vec::from_iter(latency.threads[0].deadline_misses.iter().map(|it| &it.verdict)),
        [
            "A cycle of axis took 430.0 µs and missed its deadline: it waited 430.0 µs (100.0%) for a \
          mutex that recipe held, while hmi kept recipe from going on: a priority inversion."
        ]
    );
    assert!(
        latency.verdict.text.starts_with("axis: 1 deadline miss ("),
        "{}",
        latency.verdict.text
    );
}

#[test]
fn throttling_names_the_timer_that_ended_it_unless_that_is_the_tick() {
    let refill = Culprit::Timer { address: 8, name: "[quota-refill/0]".into() };
    for (culprit, name) in
        [(refill, Some("[quota-refill/0]")), (Culprit::Irq { number: TICK }, None)]
    {
        let findings = vec![wakeup(Cause::Throttled, culprit, 800_000)];
        let latency = watch(&[(thread(1, "axis", 50), findings)], false);
        let worst = &latency.threads[0].worst[0];
        assert_eq!((worst.cause, worst.culprit.as_deref()), (Cause::Throttled, name));
    }
}

#[test]
fn only_a_thread_that_never_sleeps_is_in_trouble_for_a_preemption() {
    let (cause, culprit) = (Cause::Preempted, task(&thread(2, "hmi", 60)));
    let long =
        track::Preemption { ns: 500_000, cause, culprit, is_long: true, ..Default::default() };
    for (waiting_ns, status) in [(0, Status::Trouble), (900_000_000, Status::Fine)] {
        let (last_ns, axis) = (1_000_000_000, thread(1, "axis", 50));
        let axis = Thread { last_ns, in_band_ns: last_ns - waiting_ns, waiting_ns, ..axis };
        let findings = vec![on_time(), Finding::Preemption(long)];
        assert_eq!(watch(&[(axis, findings)], false).verdict.status, status);
    }
}
