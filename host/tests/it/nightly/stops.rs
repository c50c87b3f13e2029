//! Nights with a loop that stops, and with limits that cannot be judged. The board is a stored watch.

use dovetrace_shared::track::findings::{Cause, Culprit, Killer, Stop, StopKind};
use dovetrace_shared::track::sums::{Overall, Sums};
use dovetrace_shared::track::{Scale, Spread};
use dovetrace_shared::wire::{self, List, tagged::Message};

use super::{Ended, Lab};
use crate::capture::watched::{SECOND, Watched, steady};

fn lab(limits: &str) -> Lab {
    let board = "[board.rig]\nsource = 'exec:cat tonight.dvt'\n";
    Lab::new(&[], &format!("{board}[workload.w]\nduration = '5s'\n{limits}"))
}

/// A night of a healthy loop, and of `axis`, which is another until `change` has had its way.
fn night(lab: &Lab, change: impl FnOnce(&mut Sums)) -> Ended {
    let mut threads =
        [(1, "servo"), (2, "axis")].map(|(serial, name)| Sums::from(&steady(serial, name, 5000)));
    change(&mut threads[1]);
    let mut watch = Watched::replayed(0);
    let send = |watch: &mut Watched, message: Message| {
        let mut bytes = [0; 2048];
        let length = message.write(&mut bytes).unwrap();
        watch.send_encoded(&bytes[..length]);
    };
    for sums in threads {
        let (serial, bucket) =
            (sums.thread.serial, (Scale::COARSE.bucket(10_000), sums.latency.count));
        send(&mut watch, Message::Sums(sums));
        watch.send(&wire::Message::Buckets { serial, counts: List::of([bucket], &mut [0; 64]) });
    }
    for second in [1, 5] {
        send(&mut watch, Message::Overall(Overall::default()));
        watch.summary(second * SECOND);
    }
    watch.save(&lab.file(""), "tonight.dvt");
    lab.run(&[])
}

#[test]
fn a_stop_fails_a_night_with_no_limits_and_the_first_one_too() {
    let lab = lab("");
    let stops = |axis: &mut Sums| {
        let (cause, culprit) = (Cause::Lock, Culprit::Task { pid: 7, name: "hmi".into() });
        axis.thread.stop =
            Some(Stop { at_ns: 4 * SECOND, for_ns: SECOND, cause, culprit, ..Stop::default() });
    };
    let reason = "axis stopped at 4.000000, and stood still for 1.000 s: it waited for a mutex that hmi held.";
    for _ in ["with no baseline", "with one"] {
        night(&lab, stops).is(1, reason);
        assert_eq!(lab.result(0)["reasons"], serde_json::json!([reason]));
        assert_eq!(lab.result(0)["result"]["status"], "trouble");
        night(&lab, |_| {}).is(0, "Measured: fine.");
    }
}

#[test]
fn a_thread_that_was_killed_is_not_offered_as_an_exit_to_accept() {
    let lab = lab("");
    let exits = |killer: Option<Killer>| {
        night(&lab, |axis| {
            *axis = Sums::from(&steady(2, "axis", 1000));
            axis.thread.exited = true;
            axis.thread.stop = killer.map(|killer| Stop {
                kind: StopKind::Killed,
                at_ns: SECOND,
                killed: Some((SECOND, killer)),
                ..Stop::default()
            });
        })
    };
    let reason = "axis was killed by the watchdog at 1.000000.";
    exits(Some(Killer::Watchdog)).is(1, reason);
    assert_eq!(lab.result(0)["reasons"], serde_json::json!([reason]));
    exits(None).is(1, "if it is meant to, --accept this run");
}

#[test]
fn a_limit_for_all_is_not_kept_by_a_thread_that_cannot_be_judged() {
    let lab = lab("limits.'*'.deadline = '1ms'");
    let ended = night(&lab, |axis| axis.response = Spread::default());
    ended.is(3, "axis has limits, but it has no cycle");
    let kept: Vec<_> = ended.text.lines().filter(|line| line.trim().starts_with("kept")).collect();
    assert!(kept.len() == 1 && kept[0].contains("servo"), "{}", ended.text);
    night(&lab, |_| {}).is(0, "PASS");
}

#[test]
fn the_maximum_of_a_thread_that_never_sleeps_limits_its_preemptions() {
    for (preempted_ns, status, words) in
        [(500_000, 1, "500.0 µs, over the limit"), (20_000, 0, "PASS")]
    {
        let polls = |axis: &mut Sums| {
            *axis = Sums { thread: axis.thread, ..Sums::default() };
            (axis.thread.waiting_ns, axis.thread.in_band_ns, axis.thread.last_ns) =
                (0, 5 * SECOND, 5 * SECOND);
            axis.preemptions.add(Cause::Preempted, Culprit::Nobody, preempted_ns);
        };
        night(&lab("limits.axis.max = '100us'"), polls).is(status, words);
    }
}
