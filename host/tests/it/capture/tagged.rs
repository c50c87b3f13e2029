//! What the host makes of a watch's tagged messages.

use std::path::{Path, PathBuf};

use dovetrace_shared::track::findings::*;
use dovetrace_shared::track::sums::{HandlerSums, Overall, Sums};
use dovetrace_shared::wire::MAX_MESSAGE;
use dovetrace_shared::wire::tagged::{Dialect, Message};
use serde_json::json;

use super::watched::{SECOND, Watched, steady};
use crate::program::{dovetrace, json};

/// A watch in which `servo` missed a deadline and then stopped. Everything is sent twice, the
/// second time with the cycle's last report first, as to a host that has connected again.
fn troubled(dialect: Dialect, folder: &Path) -> PathBuf {
    let logger = Culprit::Task { pid: 7, name: "logger".into() };
    let stop = Stop {
        at_ns: 4 * SECOND,
        for_ns: SECOND,
        cause: Cause::Lock,
        culprit: logger,
        ..Stop::default()
    };
    let mut sums = Sums { deadline_misses: 1, ..Sums::from(&steady(1, "servo", 3000)) };
    sums.thread.stop = Some(stop);
    let broke = Broke { missed_deadline: true, ..Broke::default() };
    let open = Cycle {
        due_ns: 2 * SECOND,
        response_ns: 5000,
        unfinished: true,
        broke,
        ..Cycle::default()
    };
    let ended = Cycle { response_ns: 9000, unfinished: false, amends: Some(broke), ..open.clone() };
    let [open, ended, stop] = [Finding::Cycle(open), Finding::Cycle(ended), Finding::Stop(stop)]
        .map(|finding| Message::Finding((sums.thread, finding)));
    let late = LateInterrupt { irq: 9, due_ns: 3 * SECOND, late_ns: 70_000, ..Default::default() };
    let timer = Culprit::Timer { address: 0x1000, name: "pwm".into() };
    let others = [
        stop,
        Message::LateInterrupt(late),
        Message::Handler(HandlerSums { timer, latency: sums.latency, ..HandlerSums::default() }),
        Message::Overall(Overall { late_interrupts: 1, ..Overall::default() }),
        Message::Sums(sums),
    ];
    let (mut watch, mut bytes) = (Watched::new(1, SECOND), vec![0; MAX_MESSAGE]);
    for cycles in [[&open, &ended], [&ended, &open]] {
        for message in cycles.into_iter().chain(&others) {
            let length = dialect.write(message, &mut bytes).unwrap();
            watch.send_encoded(&bytes[..length]);
        }
        watch.summary(4 * SECOND);
    }
    watch.save(folder, "troubled.dvt")
}

#[test]
fn each_kind_arrives_once_and_a_cycles_last_report_stands() {
    let folder = tempfile::tempdir().unwrap();
    for dialect in [Dialect::Tagged, Dialect::Both] {
        let latency = json("latency", troubled(dialect, folder.path()), &[]);
        let servo = &latency["threads"][0];
        let only = |list: &serde_json::Value, key: &str| {
            assert_eq!(list.as_array().unwrap().len(), 1, "{list}");
            list[0][key].clone()
        };
        let found = [
            only(&servo["deadline_misses"], "response_ns"),
            only(&servo["stops"], "culprit"),
            only(&latency["late_interrupts"], "late_ns"),
            only(&latency["handlers"], "timer"),
            latency["verdict"]["status"].clone(),
        ];
        assert_eq!(json!(found), json!([9000, "logger", 70_000, "pwm", "trouble"]));
    }
}

#[test]
fn record_and_top_tell_of_a_stop_once() {
    let folder = tempfile::tempdir().unwrap();
    let source = format!("exec:cat '{}'", troubled(Dialect::Both, folder.path()).display());
    for command in [&["record", "-o", "copy.dvt"][..], &["top"]] {
        let output = dovetrace().current_dir(&folder).args(command).arg(&source).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        let words =
            "the loop of servo (pid 101) stopped at 4.000000: it waits for a mutex that logger";
        assert!(said.matches(words).count() == 1 && !said.contains("newer"), "{said}");
    }
}
