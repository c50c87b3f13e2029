//! `dovetrace demo`.

use crate::link::rig::counts;
use crate::program::{agent, data, dovetrace, succeed};

#[test]
fn the_demo_replays_its_recording_and_names_the_culprit() {
    agent();
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("demo.dvt");
    let text = succeed(dovetrace().args(["demo", "-o"]).arg(&capture).env("PATH", "/bin"));
    assert!(text.starts_with("Verdict: trouble") && text.lines().count() < 24, "{text}");
    for words in ["This is a replay", "servo ran 612.1 µs late: planner"] {
        assert!(text.contains(words), "{text}");
    }
    assert_eq!(counts(&capture), counts(&data("preempt.dat")));
}
