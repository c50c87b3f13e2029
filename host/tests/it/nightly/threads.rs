//! Nights whose threads rename themselves, exit, or stop ever earlier. The board is a stored watch.

use dovetrace_shared::track::Stats;

use super::{Ended, Lab};
use crate::capture::watched::{SECOND, Watched, steady};

const SECONDS: u64 = 20;

fn lab(limits: &str) -> Lab {
    let board = "[board.rig]\nsource = 'exec:cat tonight.dvt'\n";
    Lab::new(&[], &format!("{board}[workload.w]\nduration = '{SECONDS}s'\n{limits}"))
}

/// A night of a healthy loop, and of whatever `round` sends in each of its seconds.
fn night(lab: &Lab, mut round: impl FnMut(&mut Watched, u64)) -> Ended {
    let mut watch = Watched::replayed(0);
    for second in 1..=SECONDS {
        watch.sums(&steady(1, "servo-a", 1000 * second));
        round(&mut watch, second);
        watch.summary(second * SECOND);
    }
    watch.save(&lab.file(""), "tonight.dvt");
    lab.run(&[])
}

fn exited(mut stats: Stats) -> Stats {
    stats.thread.exited = true;
    stats
}

#[test]
fn a_limit_that_was_broken_under_an_earlier_name_fails() {
    for (choice, latency_ns, status, words) in [
        (
            "",
            900_000,
            1,
            "servo-b: a latency of 900.0 µs, over the limit of 100.0 µs, before it was renamed done",
        ),
        ("threads = ['servo-*']", 900_000, 1, "before it was renamed done"),
        ("", 90_000, 0, "PASS"),
    ] {
        let lab = lab(&format!("limits.'servo-*'.max = '100us'\n{choice}"));
        // No round of sums ever has it under that name.
        let mut thread = steady(2, "servo-b", 1000);
        let ended = night(&lab, |watch, second| {
            if second == 1 {
                watch.late(&mut thread, SECOND / 2, latency_ns);
                thread.thread.name = "done".into();
                watch.sums(&thread);
            }
        });
        ended.is(status, words);
    }
}

#[test]
fn a_loop_that_exits_fails_until_that_is_accepted() {
    let lab = lab("");
    let exits_after = |last: u64| {
        night(&lab, |watch, second| match steady(2, "axis", 1000 * second) {
            stats if second < last => watch.sums(&stats),
            stats if second == last => watch.sums(&exited(stats)),
            _ => {}
        })
    };
    exits_after(17).is(1, "axis: it exited about 17.000 s into the run");
    exits_after(SECONDS).is(0, "PASS");
    let failed = exits_after(17);
    failed.is(1, "axis: it exited");
    assert!(failed.text.contains("Measured: ") && !failed.text.contains("fine"), "{}", failed.text);
    lab.run(&["--accept"]).is(0, "run 3");
    exits_after(17).is(0, "PASS");
}

#[test]
fn threads_that_come_and_go_and_those_of_the_start_may_exit() {
    let ended = night(&lab(""), |watch, second| {
        if second == 1 {
            watch.sums(&exited(steady(2, "init", 3)));
        }
        if second < SECONDS - 2 {
            watch.sums(&exited(steady(2 + second, "worker", 500)));
        }
    });
    ended.is(0, "PASS");
}

#[test]
fn a_loop_that_stops_a_little_earlier_each_night_is_held_against_its_best() {
    let lab = lab("");
    // The baseline has ten runs, and each of those is within a quarter of the last.
    for (index, wakeups) in (0..).zip((14_900..=20_000).rev().step_by(425)) {
        let ended = night(&lab, |watch, second| {
            watch.sums(&steady(2, "axis", wakeups.min(1000 * second)));
        });
        match index {
            12 => ended.is(3, "axis: it woke 745 times a second, and 1000 in run 1"),
            _ => ended.is(0, "PASS"),
        }
    }
}

#[test]
fn a_message_that_cannot_be_decoded_allows_no_verdict() {
    let lab = lab("");
    let strange = || night(&lab, |watch, _| watch.send_encoded(&[120, 1]));
    strange().is(3, "20 messages of run 1 could not be decoded");
    night(&lab, |_, _| ()).is(0, "PASS");
    strange().is(3, "20 messages of run 3 could not be decoded");
}
