//! What is said of a capture that has strange messages, a reboot, or a clock that was set.

use std::path::Path;

use dovetrace_shared::wire::Message;
use serde_json::{Value, json};

use super::watched::{SECOND, Watched, steady};
use crate::program::{dovetrace, json};

/// The exit status, and both outputs with each run of white space as one space.
fn said(command: &str, files: &[&Path]) -> (i32, String) {
    let output = dovetrace().arg(command).args(files).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// A healthy watch of one thread, with a further message.
fn healthy_with(message: Option<&[u8]>) -> Watched {
    let mut watch = Watched::new(1, SECOND);
    watch.sums(&steady(1, "servo", 5000));
    message.inspect(|message| watch.send_encoded(message));
    watch.summary(5 * SECOND);
    watch
}

#[test]
fn what_cannot_be_decoded_is_counted_and_allows_no_verdict() {
    let folder = tempfile::tempdir().unwrap();
    let good = healthy_with(None).save(folder.path(), "good.dvt");
    assert_eq!(said("compare", &[&good, &good]).0, 0);

    let mut late = steady(2, "axis", 5000);
    Watched::new(1, 0).late(&mut late, SECOND, 900_000);
    let encoded = |stats| postcard::to_stdvec(&Message::ThreadSums(stats)).unwrap();
    let mut strange_cause = encoded(late.clone());
    late.blames[0].cause = dovetrace_shared::track::Cause::Core;
    let tag = strange_cause.iter().zip(encoded(late)).position(|(a, b)| *a != b).unwrap();
    strange_cause[tag] = 99;
    for message in [&strange_cause[..], &[120, 1, 2, 3]] {
        let bad = healthy_with(Some(message)).save(folder.path(), "bad.dvt");
        let (_, text) = said("latency", &[&bad]);
        for words in ["lost: an unknown number", "1 message could not be decoded", "no verdict"] {
            assert!(text.contains(words) && !text.contains("every cycle"), "{text}");
        }
        assert_eq!(json("report", &bad, &[])["lost"], Value::Null);
        for pair in [[&*good, &bad], [&bad, &good]] {
            let (status, text) = said("compare", &pair);
            assert!(status == 3 && text.contains("bad.dvt could not be decoded"), "{text}");
        }
    }

    // A window cannot change a figure.
    let harmless = healthy_with(Some(&[21, 1, 2, 1, 0, 99])).save(folder.path(), "window.dvt");
    let (status, text) = said("compare", &[&good, &harmless]);
    assert!(status == 0 && text.contains("1 message could not be decoded"), "{text}");
}

#[test]
fn sums_that_damage_took_from_a_watch_allow_no_verdict() {
    let folder = tempfile::tempdir().unwrap();
    let good = healthy_with(None).save(folder.path(), "good.dvt");
    let mut watch = healthy_with(None);
    let at = watch.bytes.len() + 20;
    watch.sums(&steady(2, "axis", 5000));
    watch.summary(6 * SECOND);
    watch.bytes[at] ^= 0x10;
    assert_eq!(said("compare", &[&good, &watch.save(folder.path(), "bad.dvt")]).0, 3);
}

#[test]
fn a_reboot_adds_no_time_and_each_boot_has_its_own_dates() {
    let mut boots = [(1, 470, 20), (2, 3, 17)].map(|(boot, from_s, length_s)| {
        let (mut watch, mut servo) = (Watched::new(boot, from_s * SECOND), steady(1, "servo", 99));
        watch.wall_clock_offset(u64::from(boot) * 1000 * SECOND);
        watch.late(&mut servo, (from_s + 1) * SECOND, 900_000 / i64::from(boot));
        watch.sums(&servo);
        watch.summary(length_s * SECOND);
        watch
    });
    boots[1].bytes.splice(..0, boots[0].bytes.clone());
    let ([_, both], folder) = (boots, tempfile::tempdir().unwrap());
    let capture = both.save(folder.path(), "both.dvt");
    let (latency, report) = (json("latency", &capture, &[]), json("report", &capture, &[]));
    assert_eq!([&latency["duration_ns"], &report["duration_ns"]], [37 * SECOND; 2]);
    assert_eq!(latency["start_ns"], 470 * SECOND);
    let dates = [0, 1].map(|life| &latency["threads"][life]["worst"][0]["wall_clock_ns"]);
    assert_eq!(dates, [1471 * SECOND, 2004 * SECOND]);
    for command in ["latency", "report"] {
        let (_, text) = said(command, &[&capture]);
        assert!(text.contains("an unknown number") && !text.contains("ed every"), "{text}");
    }
}

#[test]
fn all_dates_follow_the_clocks_latest_setting() {
    let (old, new) = (5 * SECOND, 1_700_000_000 * SECOND);
    let (mut watch, mut servo) = (Watched::new(1, SECOND), steady(1, "servo", 99));
    watch.wall_clock_offset(old);
    watch.summary(0);
    // The worse comes first, and the last has no window.
    for (at_s, latency_ns, offset) in
        [(8, 900_000, Some(new)), (2, 800_000, Some(old)), (9, 700_000, None)]
    {
        watch.late(&mut servo, at_s * SECOND, latency_ns);
        offset.inspect(|ns| watch.window(at_s * SECOND, Some(ns + at_s * SECOND)));
    }
    watch.sums(&servo);
    watch.summary(10 * SECOND);
    let folder = tempfile::tempdir().unwrap();
    let capture = watch.save(folder.path(), "set.dvt");
    let dates = |list: &Value| -> Value {
        list.as_array().unwrap().iter().map(|it| it["wall_clock_ns"].clone()).collect()
    };
    let (latency, date) = (json("latency", &capture, &[]), |at_s| new + at_s * SECOND);
    assert_eq!(dates(&latency["threads"][0]["worst"]), json!([8, 2, 9].map(date)));
    for result in [latency, json("report", &capture, &[])] {
        assert_eq!(dates(&result["watch"]["windows"]), json!([2, 8].map(date)));
    }
    assert!(said("latency", &[&capture]).1.contains("the board's clock was set"));
}

#[test]
fn windows_are_counted_beyond_those_that_are_listed() {
    let mut watch = healthy_with(None);
    (0..66_000).for_each(|index| watch.window(SECOND + 2 * index, None));
    let folder = tempfile::tempdir().unwrap();
    let capture = watch.save(folder.path(), "many.dvt");
    for command in ["latency", "top"] {
        let (_, text) = said(command, &[&capture]);
        assert!(text.contains("66,000 windows") && !text.contains("65,536 windows"), "{text}");
    }
}

#[test]
fn a_thread_is_found_by_a_name_under_which_it_was_late() {
    let (mut watch, mut thread) = (Watched::new(1, SECOND), steady(1, "servo", 99));
    watch.late(&mut thread, 2 * SECOND, 900_000);
    thread.thread.name = "done".into();
    watch.sums(&thread);
    watch.summary(5 * SECOND);
    let folder = tempfile::tempdir().unwrap();
    let found = json("latency", watch.save(folder.path(), "renamed.dvt"), &["--thread", "servo"]);
    assert_eq!(found["threads"][0]["latency_ns"]["max"], 900_000);
}
