//! The page of one run, which keeps its verdict after the night's own page is replaced.

use maud::{Markup, html};

use super::page::{anchor, labels, limits, thread, title, tone, word};
use crate::analysis::regression::Verdict;
use crate::analysis::timeline;
use crate::lab::{Outcome, Run};
use crate::output::html::comparison::changes;
use crate::output::html::frame::{sentences, verdict};
use crate::output::html::{chains, run_page};
use crate::text::inert;

/// The way from a run's folder to the results folder.
const RESULTS: &str = "../../../";
/// How many threads that regressed are shown beside their baseline.
const MAX_REGRESSED: usize = 4;

/// `run`'s verdict and its grounds, above what was `measured`.
pub fn judged_page(run: &Run, measured: &timeline::Run) -> String {
    let name = format!("{} on {}, run {}", run.workload, run.board, run.number);
    run_page(&name, measured, Some(judgement(run)))
}

fn judgement(run: &Run) -> Markup {
    let ending = match run.verdict {
        Outcome::Pass => "passed",
        Outcome::NoVerdict => "has no verdict",
        Outcome::Error => "met an error",
        Outcome::Fail => "failed",
    };
    let headline = format!("Run {} of {} {ending}", run.number, title(run));
    let earlier = run.trend.iter().filter(|past| past.number != run.number);
    let previous = earlier.clone().rfind(|past| past.page.is_some());
    let link = |page: &Option<String>| page.as_ref().map(|page| format!("{RESULTS}{page}"));
    let grounds = html! {
        (sentences(&run.reasons))
        p.note { "Began " (inert(&run.started)) @if !run.labels.is_empty() { " · " (inert(&labels(&run.labels))) } }
        nav {
            a href=(format!("{RESULTS}index.html#{}", anchor(run))) { "The latest night" }
            @if let Some(past) = previous {
                span { "Before: " a href=[link(&past.page)] { "run " (past.number) } ", " (word(past.verdict)) }
            }
            @if run.comparison.is_some() {
                span {
                    "Baseline:"
                    @for past in earlier.filter(|past| past.baseline) { " " a href=[link(&past.page)] { "run " (past.number) } }
                }
            }
        }
    };
    let threads = run.comparison.iter().flat_map(|comparison| &comparison.threads);
    let regressed = threads.filter(|it| it.verdict == Some(Verdict::Regression));
    html! {
        (verdict((tone(run.verdict), run.verdict.word()), &headline, grounds))
        (limits(&run.limits))
        @for it in regressed.take(MAX_REGRESSED) { (thread(run, &it.name, RESULTS)) }
        @if let Some(comparison) = &run.comparison { (chains::compared(&comparison.chains)) (changes(comparison)) }
    }
}
