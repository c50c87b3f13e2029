//! What a person reads.

use std::fs::File;

use super::script::{IDLE, SERVO, Script};
use crate::program::{data, dovetrace, succeed};

fn text(recording: &str, flags: &[&str]) -> String {
    succeed(dovetrace().arg("latency").arg(data(recording)).args(flags))
}

#[test]
fn the_verdict_comes_first_and_all_fits_eighty_columns() {
    for (recording, verdict) in [
        ("preempt.dat", "servo: 5 of 501 wake-ups late, by up to 612.1 µs"),
        ("relax-syscalls.dat", "servo: 3 mode switches."),
        ("overrun.dat", "servo: 5 overruns (the worst: own-code)."),
        ("night-1.dat", "None of 1,501 wake-ups was late."),
        ("futex-stacks.dat", "No wake-up could be measured."),
    ] {
        let text = text(recording, &[]);
        assert!(text.lines().nth(2).unwrap().starts_with(verdict), "{text}");
        assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    }
}

#[test]
fn around_prints_the_events_of_a_worst_cycle_from_standard_input_too() {
    let flags = ["--worst", "1", "--thread", "servo", "--around", "5us"];
    let text = text("nklock.dat", &flags);
    let excerpt = text.split("---- due ----").nth(1).unwrap();
    assert!(excerpt.contains("[000]") && excerpt.contains("next_name=servo"), "{text}");
    let input = File::open(data("nklock.dat")).unwrap();
    assert_eq!(succeed(dovetrace().args(["latency", "-"]).args(flags).stdin(input)), text);
}

#[test]
fn a_culprits_escape_character_stays_text() {
    let (mut script, hostile) = (Script::default(), "a\x07\u{202e}b-101");
    script.start_timer(0, 1_000_000, 0, "rel").wait(1).switch(900, IDLE, 0x18008, hostile);
    script.tick(1000, hostile).switch(1500, hostile, 0x48044, SERVO);
    let file = script.file();
    let text = succeed(dovetrace().arg("latency").arg(file.path()).args(["--around", "1ms"]));
    assert!(text.contains(r"\u{202e}b held the CPU"), "{text}");
    assert!(!text.contains(['\x07', '\u{202e}']), "{text}");
}

#[test]
fn a_thread_that_is_not_there_is_said_so() {
    let output =
        dovetrace().arg("latency").arg(data("irqoff.dat")).args(["--thread", "sevro"]).output();
    assert!(String::from_utf8_lossy(&output.unwrap().stderr).contains("matches sevro"));
}
