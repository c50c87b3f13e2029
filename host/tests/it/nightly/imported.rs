//! A baseline from what a benchmark printed before there were nights.

use super::{BOARD, Lab};
use crate::compare::benchmarks::latency_h;

#[test]
fn a_benchmarks_output_is_a_baseline_until_nights_take_over() {
    let workload = "[workload.loop]\ncommand = 'sleep 600'\nduration = '5min'\nthreads = 'servo'";
    let lab = Lab::new(&["night-2", "night-3-regressed"], &format!("{BOARD}{workload}"));
    let files =
        [("old.txt", latency_h(&[(9, 29_000), (14, 1000)])), ("brief.txt", latency_h(&[(9, 9)]))];
    let [old, brief] = files.map(|(name, text)| {
        std::fs::write(lab.file(name), text).unwrap();
        lab.file(name).display().to_string()
    });
    lab.run(&["--import", &old, &brief]).is(2, "brief.txt: a baseline needs 250 wake-ups");
    lab.run(&["--import", &old]).is(0, "the baseline is run 1");
    lab.night("night-3-regressed").is(1, "culprit flasher");
    lab.night("night-2").is(0, "baseline run 1");
    lab.night("night-3-regressed").is(1, "baseline runs 1, 3");
}
