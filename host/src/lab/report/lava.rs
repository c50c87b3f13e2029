//! A night as the signals that LAVA reads from a test's output.

use std::fmt::Write;

use crate::analysis::regression::Fault;
use crate::lab::{Night, Outcome, Run};
use crate::text::inert;

/// A test set for each run: its verdict, and each thread's checks and measurements.
pub fn lava(night: &Night) -> String {
    let mut out = String::new();
    for run in &night.runs {
        let _ = writeln!(out, "<LAVA_SIGNAL_TESTSET START {}.{}>", run.board, run.workload);
        for reason in &run.reasons {
            let _ = writeln!(out, "{}", inert(reason).replace('<', "\\u{3c}"));
        }
        for (name, outcome, measurement) in cases(run) {
            let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            let name = name.replace(|c| !plain(c), "_");
            let result = match outcome {
                Outcome::Pass => "pass",
                Outcome::NoVerdict => "unknown",
                Outcome::Error | Outcome::Fail => "fail",
            };
            let id = format!("{}.{}.{name}", run.board, run.workload);
            let _ = writeln!(
                out,
                "<LAVA_SIGNAL_TESTCASE TEST_CASE_ID={id} RESULT={result}{measurement}>"
            );
        }
        out += "<LAVA_SIGNAL_TESTSET STOP>\n";
    }
    out
}

fn cases(run: &Run) -> Vec<(String, Outcome, String)> {
    let time = |ns: i64| format!(" MEASUREMENT={:.3} UNITS=us", ns as f64 / 1e3);
    let mut cases = vec![("verdict".into(), run.verdict, String::new())];
    for check in &run.limits {
        let (what, measurement) = match (check.what, &check.phase) {
            (_, Some(phase)) => (format!("phase.{phase}"), time(check.measured)),
            (Some(Fault::Late), _) => ("max".into(), time(check.measured)),
            _ => (check.key().into(), format!(" MEASUREMENT={} UNITS=count", check.measured)),
        };
        cases.push((format!("{}.{what}", check.thread), check.verdict, measurement));
    }
    let own = run.trend.last().into_iter().flat_map(|run| &run.latency_ns);
    for (thread, ns) in own {
        let limited =
            run.limits.iter().any(|it| it.what == Some(Fault::Late) && it.thread == *thread);
        let figures = [("mean", ns.mean), ("p99", ns.p99), ("max", ns.max)];
        for (what, ns) in figures.into_iter().filter(|(what, _)| *what != "max" || !limited) {
            cases.push((format!("{thread}.{what}"), Outcome::Pass, time(ns)));
        }
    }
    let baseline = run.comparison.as_ref().map(|comparison| Outcome::from(comparison.verdict));
    cases.extend(baseline.map(|outcome| ("baseline".into(), outcome, String::new())));
    cases
}
