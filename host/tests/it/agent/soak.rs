//! A few rounds of `scripts/soak`.

use std::process::Command;

use crate::program::{agent, root};

#[test]
fn every_event_is_delivered_or_counted_and_each_recording_ends() {
    let mut soak = Command::new(root().join("scripts/soak"));
    soak.args(["--seed", "6", "--rounds", "4", "--dovetrace", env!("CARGO_BIN_EXE_dovetrace")]);
    let output = soak.arg("--agent").arg(agent()).output().unwrap();
    let [said, complaints] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(said.contains("In all: 4 rounds, 0 failed"), "{said}{complaints}");
}
