//! A night as JUnit XML: a suite for each board, and a case for each workload.

use std::path::Path;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Property, Report, TestCase, TestCaseStatus, TestSuite};

use crate::lab::{Night, Outcome, Run};
use crate::text::inert;

pub(super) fn junit(night: &Night) -> anyhow::Result<String> {
    let mut report = Report::new("dovetrace nightly");
    for runs in night.runs.chunk_by(|a, b| a.board == b.board) {
        let mut suite = TestSuite::new(&runs[0].board);
        suite.add_test_cases(runs.iter().map(case));
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

fn case(run: &Run) -> TestCase {
    // CI counts a skipped case as fine, so a run with no verdict is an error.
    let mut status = match run.verdict {
        Outcome::Pass => TestCaseStatus::success(),
        Outcome::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Outcome::Error | Outcome::NoVerdict => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let reasons: Vec<_> = run.reasons.iter().map(|reason| inert(reason).into_owned()).collect();
    status.set_type(run.verdict.word()).set_message(reasons.first().cloned().unwrap_or_default());
    status.set_description(reasons.join("\n"));
    let mut case = TestCase::new(&run.workload, status);
    case.set_classname(&run.board).set_time(Duration::from_nanos(run.elapsed_ns));
    case.set_system_out(super::text::run(run, Path::new("")));
    let label = |(key, value): (&String, &String)| Property::new(&*inert(key), &*inert(value));
    case.add_properties(run.labels.iter().map(label));
    case
}
