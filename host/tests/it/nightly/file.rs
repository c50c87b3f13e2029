//! The lab's file.

use super::{Ended, Lab};
use crate::program::{dovetrace, root};

const START: &str = "[board.rig]\nsource = 'exec:true'\nprepare = 'touch ran'\n";

#[test]
fn each_mistake_is_reported_with_its_line_before_anything_runs() {
    let lab = Lab::new(&[], "");
    for (rest, line, words) in [
        ("[workload.w]\nduration = 10", 6, "with its unit"),
        ("[workload.w]\nduration = '10'", 6, "with its unit"),
        ("[workload.w]\nduration = '0s'", 6, "under a second"),
        ("[workload.w]\nduration = '900y'", 6, "over a year"),
        ("[workload.w]\nduration = '1h'\ncomand = 'x'", 7, "unknown field `comand`"),
        ("[workload.w]\nwarm_up = '1s'", 5, "missing field `duration`"),
        ("[workload.w]\nduration = '1h'\nwarm_up = '1h'", 7, "must be shorter"),
        ("[workload.w]\nduration = '1h'\nboards = ['gig']", 7, "no [board.gig]"),
        ("[workload.w]\nduration = '1h'\ncommand = 'x'", 5, "needs a `login`"),
        ("[workload.w]\nduration = '1h'\nlimits.a.deadline_misses = 1", 7, "needs a `deadline`"),
        ("[workload.w]\nduration = '1h'\nlimits.a.overruns = -1", 7, "invalid value"),
        ("[workload.'../w']\nduration = '1h'", 5, "a name is"),
        ("[workload.w]\nduration = '1h'\n[board.b]\nsource = 'rig:22'", 8, "is none of"),
        ("[workload.w]\nduration = '1h'\n[board.b]\nprofile = 'pi'", 8, "raspberry-pi-4"),
        ("[workload.w]\nduration = '1h'\n[board.b]", 7, "needs a `source`"),
        ("login = 'tcp:rig:1'\n[workload.w]\nduration = '1h'", 5, "a login starts with"),
        ("[workload.w]\nduration = '1h'\nlimits.a.max = '5m'", 7, "a minute or more"),
        ("[workload.w]\nduration = '1h'\nlimits.max = '5us'", 7, "limits.THREAD.max"),
        ("[workload.w]\nduration = '1h'\n[workload.w.limits.a]", 7, "sets no limit"),
        ("[workload.w]\nduration =\u{a0}'1h'", 6, "U+00A0"),
        ("[workload.w]\nduration = “1h”", 6, "U+201C"),
        ("[workload]\nduration = '1h'", 6, "[workload.NAME]"),
        (
            "[workload.w]\nduration = '1h'\n[board]\na.source = 'ssh:a'\nb.source = 'ssh:a'",
            9,
            "same link",
        ),
        (
            "[workload.w]\nduration = '1h'\n[board]\na.source = 'serial:a'\nb.source = 'serial:a@115200'",
            9,
            "same link",
        ),
        ("[workload.w]\nduration = '1h'\n[board]\na.place = 'p'\nb.place = 'p'", 9, "or place"),
        ("power = false\n[workload.w]\nduration = '1h'", 5, "needs a labgrid `place`"),
        ("place = ''\n[workload.w]\nduration = '1h'", 5, "names no place"),
        ("[board.rig]", 5, "duplicate"),
        ("labels = {", 5, ""),
        ("", 1, "no [workload.NAME]"),
    ] {
        lab.set(&format!("{START}{rest}"));
        let ended = lab.run(&[]);
        ended.is(2, &format!("lab.toml, line {line}: "));
        ended.is(2, words);
    }
    assert!(!lab.file("ran").exists() && !lab.file("results").exists());
}

#[test]
fn the_file_is_versioned_and_may_be_saved_on_windows() {
    let (lab, tables) = (Lab::new(&[], ""), format!("{START}[workload.w]\nduration = '1.5h'\n"));
    let check = |bytes: Vec<u8>| {
        std::fs::write(lab.file("lab.toml"), bytes).unwrap();
        lab.run(&["--check"])
    };
    check(tables.clone().into()).is(2, "must start with `schema = 1`");
    check(format!("schema = 2\nfuture = true\n{tables}").into()).is(2, "newer dovetrace");
    check(b"schema = 1\n# 50 \xb5s".into()).is(2, "line 2: this is not UTF-8");
    let windows = format!("\u{feff}schema = 1\n{tables}").replace('\n', "\r\n");
    check(windows.encode_utf16().flat_map(u16::to_le_bytes).collect())
        .is(0, "w on rig, for 1h 30m");
    check(windows.into()).is(0, "w on rig, for 1h 30m");
    lab.run(&["--check", "--board", "gig"]).is(2, "no board gig");
}

#[test]
fn a_lab_has_limits() {
    let workloads = |count| {
        let tables = (0..count).map(|n| format!("[workload.w{n}]\nduration = '1h'\n"));
        Lab::new(&[], &(START.to_owned() + &tables.collect::<String>())).run(&["--check"])
    };
    workloads(100).is(0, "w99 on rig");
    workloads(101).is(2, "line 205: too many workloads: the limit is 100");
    Ended::of(dovetrace().args(["nightly", "/dev/zero"])).is(2, "the limit is 256 KiB");
}

#[test]
fn the_examples_are_valid() {
    for (name, words) in [("lab", "machine on pi, for 1h"), ("virtual", "loop on virtual")] {
        let file = root().join(format!("examples/nightly/{name}.toml"));
        Ended::of(dovetrace().arg("nightly").arg(file).arg("--check")).is(0, words);
    }
}
