//! Nights with deadlines on chains of threads.

use super::{BOARD, Lab};
use crate::program::{agent, data, unpack};

#[test]
fn a_chain_is_judged_by_its_deadline() {
    let lab = Lab::new(&[], "");
    std::os::unix::fs::symlink(agent(), lab.file("agent")).unwrap();
    unpack(&data("apps/pipeline-1cpu.dat"), &lab.file("pipeline"));
    for (chain, status, words) in [
        ("sensor,actuator=300us", 1, "5 inputs over the deadline of 300.0 µs. The worst: An input"),
        ("sensor,valve=1ms", 3, "No input went through the chain sensor → valve"),
        ("sensor,actuator=600us", 0, "sensor,controller,actuator: deadline misses 0 of 0"),
        ("sensor,actuator=600us", 0, "no regression"),
        ("sensor=1ms", 2, "name 2 to 8 threads"),
    ] {
        lab.set(&format!("{BOARD}[workload.w]\nduration = '5min'\nchains = ['{chain}']"));
        lab.night("pipeline").is(status, words);
    }
    assert_eq!(lab.result(0)["comparison"]["chains"][0]["verdict"], "pass");
}
