//! The page of a night in the lab: each run's verdict, and its trend over the nights.

use maud::{Markup, html};

use crate::analysis::regression::Fault;
use crate::analysis::timing::Percentiles;
use crate::lab::{LimitCheck, Night, Outcome, PastRun, Run};
use crate::output::html::axis::{Axis, Chart, Path, across, up};
use crate::output::html::chains;
use crate::output::html::charts::{level, limit_key, with_limit};
use crate::output::html::comparison::{changes, culprits, overlaid, phases};
use crate::output::html::frame::{
    Tone, key, micros_cell, page, sentences, table, text_cell, verdict,
};
use crate::text::{counted, duration, grouped, inert, micros};

/// How many of a run's threads get charts.
const MAX_CHARTED_THREADS: usize = 4;
/// How many runs that did not pass the verdict names.
const MAX_NAMED_RUNS: usize = 8;
/// How many nights have a mark on a board's card.
const MAX_MARKED_NIGHTS: usize = 14;
/// The way from this page to the results folder.
const HERE: &str = "./";

/// The page that stands in the results folder, and links to the runs' own.
pub(super) fn night_page(night: &Night) -> String {
    let mut runs: Vec<_> = night.runs.iter().collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.verdict));
    let reasons = (runs.iter().filter(|run| run.verdict != Outcome::Pass))
        .take(MAX_NAMED_RUNS)
        .map(|run| format!("{}: {}", title(run), run.reasons.first().map_or("", String::as_str)));
    let body = html! {
        (verdict((tone(night.verdict), night.verdict.word()), &headline(night), sentences(&reasons.collect::<Vec<_>>())))
        section #runs { h2 { "Boards " small { "a mark for each night, the latest last" } } (boards(&runs)) }
        @for run in &runs { (section(run)) }
    };
    page("nightly run", &night.started, body)
}

fn headline(night: &Night) -> String {
    let count = night.runs.iter().filter(|run| run.verdict == night.verdict).count();
    let share = format!("{count} of {}", counted(night.runs.len() as u64, "run"));
    match night.verdict {
        Outcome::Pass => format!("{share} passed"),
        Outcome::NoVerdict => format!("No verdict on {share}"),
        Outcome::Error => format!("{share} could not be made"),
        Outcome::Fail => format!("{share} failed"),
    }
}

pub(super) fn title(run: &Run) -> String {
    format!("{} / {}", run.board, run.workload)
}

pub(super) fn tone(outcome: Outcome) -> Tone {
    match outcome {
        Outcome::Pass => Tone::Good,
        Outcome::NoVerdict | Outcome::Error => Tone::Unsure,
        Outcome::Fail => Tone::Bad,
    }
}

pub(super) fn word(outcome: Outcome) -> Markup {
    html! { b.(tone(outcome).class()) { (outcome.word()) } }
}

/// A path from the results folder as a link that no name can turn into another scheme.
fn relative(path: &str) -> String {
    format!("{HERE}{path}")
}

/// The id of a run's section. It is the same from night to night.
pub(super) fn anchor(run: &Run) -> String {
    format!("{}.{}", run.board, run.workload)
}

/// A card for each board. Of `runs`, the weightiest verdict comes first.
fn boards(runs: &[&Run]) -> Markup {
    let is_first = |place: usize| runs[..place].iter().all(|it| it.board != runs[place].board);
    html! {
        div.boards {
            @for worst in (0..runs.len()).filter(|&place| is_first(place)).map(|place| runs[place]) {
                div.board.(tone(worst.verdict).class()) {
                    h3 { (inert(&worst.board)) (word(worst.verdict)) }
                    @for run in runs.iter().filter(|run| run.board == worst.board) { (workload(run)) }
                }
            }
        }
    }
}

fn workload(run: &Run) -> Markup {
    let measured = run.threads.iter().filter(|thread| thread.wakeups > 0);
    let worst = measured.map(|thread| thread.latency_ns.max).max();
    html! {
        div {
            p.workload {
                span {
                    a href=(format!("#{}", anchor(run))) { (inert(&run.workload)) }
                    @if let Some(ns) = worst { " " small { "worst " (micros(ns)) " µs" } }
                }
                (word(run.verdict))
            }
            @if let Some(reason) = run.reasons.first().filter(|_| run.verdict != Outcome::Pass) {
                p.note { (inert(reason)) }
            }
            p.nights {
                @for past in &run.trend[run.trend.len().saturating_sub(MAX_MARKED_NIGHTS)..] {
                    a.(tone(past.verdict).class()) href=[past.page.as_deref().map(relative)]
                        title=(tip(past)) { (mark(past.verdict)) }
                }
            }
        }
    }
}

fn mark(outcome: Outcome) -> char {
    match outcome {
        Outcome::Pass => '✓',
        Outcome::NoVerdict => '?',
        Outcome::Error => '!',
        Outcome::Fail => '✗',
    }
}

fn tip(past: &PastRun) -> String {
    let verdict = format!("Run {}, {}: {}", past.number, past.started, past.verdict.word());
    inert(&past.reasons.iter().take(1).fold(verdict, |tip, reason| format!("{tip}; {reason}")))
        .into()
}

pub(super) fn labels(labels: &std::collections::BTreeMap<String, String>) -> String {
    labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", ")
}

fn section(run: &Run) -> Markup {
    let worst = run.threads.iter().filter_map(|thread| thread.worst.first().filter(|w| w.late));
    let worst = worst.filter(|wakeup| !run.reasons.iter().any(|r| r.contains(&wakeup.verdict)));
    html! {
        section.run id=(anchor(run)) {
            h2 {
                (inert(&title(run))) " "
                small { (word(run.verdict)) " · run " (run.number) " · " (duration(run.elapsed_ns)) }
            }
            (sentences(&run.reasons))
            @if let Some(line) = super::result_line(run) { p { (inert(&line)) } }
            @for wakeup in worst.take(MAX_CHARTED_THREADS) { p { (inert(&wakeup.verdict)) } }
            nav {
                @if let Some(page) = &run.page { a href=(relative(page)) { "This run's report" } }
                @if let Some(file) = &run.capture { a href=(relative(file)) { "Its capture" } }
                span.faint { (inert(&labels(&run.labels))) }
            }
            @for name in charted(run) { (thread(run, name, HERE)) }
            (limits(&run.limits))
            @if let Some(comparison) = &run.comparison { (chains::compared(&comparison.chains)) (changes(comparison)) }
            (history(&run.trend))
        }
    }
}

/// The threads of the latest run that measured any: those that regressed first, then the worst.
fn charted(run: &Run) -> Vec<&str> {
    let latest = run.trend.iter().rfind(|past| !past.latency_ns.is_empty());
    let mut threads: Vec<_> = latest.iter().flat_map(|past| &past.latency_ns).collect();
    let verdict = |name: &str| {
        run.comparison.as_ref()?.threads.iter().find(|thread| thread.name == name)?.verdict
    };
    threads.sort_by_key(|(name, latency)| std::cmp::Reverse((verdict(name), latency.max)));
    threads.into_iter().take(MAX_CHARTED_THREADS).map(|(name, _)| name.as_str()).collect()
}

/// A thread over the nights and beside its baseline, for a page that has this way to the `results`.
pub(super) fn thread(run: &Run, name: &str, results: &str) -> Markup {
    let compared = run.comparison.iter().flat_map(|c| &c.threads).find(|t| t.name == name);
    let limit =
        run.limits.iter().find(|check| check.thread == name && check.what == Some(Fault::Late));
    let limit_ns = limit.and_then(|check| check.limit.try_into().ok());
    html! {
        h3 { (inert(name)) }
        div.pair { (trend(&run.trend, name, limit_ns, results)) @if let Some(thread) = compared { (overlaid(thread)) } }
        @if let Some(thread) = compared { (culprits(thread)) (phases(thread)) }
    }
}

/// A thread's latency night by night. Each night's mark links to its page.
fn trend(nights: &[PastRun], name: &str, limit_ns: Option<u64>, results: &str) -> Markup {
    let points: Vec<_> = (nights.iter().enumerate())
        .filter_map(|(index, past)| Some((index as f64, past, past.latency_ns.get(name)?)))
        .collect();
    let medians = points.iter().map(|(_, _, latency)| latency.p50);
    let most = points.iter().map(|(_, _, latency)| latency.max).max().unwrap_or(0);
    let most = with_limit(most, limit_ns);
    let y = Axis::latency(medians.clone().min().unwrap_or(0), medians.max().unwrap_or(0), most);
    let mut x = Axis::linear(-0.5, nights.len() as f64 - 0.5, 1.0);
    let marked = nights.iter().enumerate().rev().step_by(nights.len().div_ceil(8).max(1));
    x.ticks = marked.map(|(index, past)| (index as f64, past.number.to_string())).collect();
    let line = |class: &str, figure: fn(&Percentiles) -> i64| {
        let mut path = Path::default();
        for (count, (index, _, latency)) in points.iter().enumerate() {
            let (x, y) = (x.at(*index), y.at(figure(latency) as f64));
            if count == 0 {
                path.start(x, y);
            }
            path.line(x, y);
        }
        path.draw(&format!("stroke {class}"))
    };
    let marks = html! {
        @if let Some(ns) = limit_ns { (level(&y, ns)) }
        (line("range", |latency| latency.p50)) (line("first", |latency| latency.p99))
        (line("former", |latency| latency.max))
        @for (index, past, latency) in &points {
            a href=[past.page.as_ref().map(|page| format!("{results}{page}"))] {
                circle.(tone(past.verdict).class()) r="5"
                    cx=(across(x.at(*index))) cy=(up(y.at(latency.max as f64))) {
                    title { (tip(past)) "; worst " (micros(latency.max)) " µs" }
                }
            }
        }
    };
    let legend = html! {
        (key("former", "max")) (key("first", "99%")) (key("range", "median"))
        (key("good round", "pass")) (key("bad round", "fail"))
        @if let Some(ns) = limit_ns { (limit_key("limit", &y, ns)) }
    };
    Chart { title: "Over the nights", shows: None, x: (&x, "Run"), y: (&y, "Latency, µs") }
        .draw(marks, legend)
}

pub(super) fn limits(checks: &[LimitCheck]) -> Markup {
    let rows = html! {
        @for check in checks {
            tr {
                (text_cell(&check.thread))
                @if let Some(phase) = &check.phase {
                    (text_cell(&format!("phase {phase}, µs"))) (micros_cell(check.limit)) (micros_cell(check.measured))
                } @else if check.what == Some(Fault::Late) {
                    td.l { "latency, µs" } (micros_cell(check.limit)) (micros_cell(check.measured))
                } @else {
                    td.l { (check.key().replace('_', " ")) }
                    @for count in [check.limit, check.measured] { td { (grouped(count as u64)) } }
                }
                td { (word(check.verdict)) }
            }
        }
    };
    html! {
        @if !checks.is_empty() {
            h3 { "Limits" }
            div.shares { (table(&["<Thread", "<Limit on", "At most", "Measured", ""], rows)) }
        }
    }
}

fn history(nights: &[PastRun]) -> Markup {
    let rows = html! {
        @for past in nights.iter().rev() {
            tr {
                td.l { a href=[past.page.as_deref().map(relative)] { (past.number) } }
                (text_cell(&past.started))
                td.l { (word(past.verdict)) @if past.baseline { ", in the baseline" } }
                @match past.latency_ns.values().map(|latency| latency.max).max() {
                    Some(ns) => (micros_cell(ns)),
                    None => td.faint { "–" },
                }
                (text_cell(&labels(&past.labels))) (text_cell(&past.reasons.join("; ")))
            }
        }
    };
    html! {
        @if nights.len() > 1 {
            details.cycle.history {
                summary { "The last " (counted(nights.len() as u64, "run")) }
                (table(&["<Run", "<Began", "<Verdict", "Worst, µs", "<Labels", "<Why"], rows))
            }
        }
    }
}
