//! What a recording's page says first.

use maud::{Markup, html};

use super::frame::{Tone, caveats, sentences, tiles, verdict};
use crate::analysis::timing::{Latency, Status, ThreadLatency, Totals, Word};
use crate::text::{grouped, inert, loss, micros, signed_duration};

/// How many of the input's warnings are shown.
const MAX_WARNINGS: usize = 6;

/// The verdict with a `link` to its worst case, and the figures of all threads together. Under a
/// night's verdict, which `is_judged` by limits and history, it is only a paragraph.
pub fn opening(latency: &Latency, warnings: &[String], link: Markup, is_judged: bool) -> Markup {
    let (status, mut said) = (latency.verdict.status, latency.verdict.sentences.iter());
    // Another tool's account comes as several sentences in one.
    let first = said.next().map_or("", String::as_str);
    let (headline, rest) = first.split_at(first.find(". ").map_or(first.len(), |at| at + 1));
    let rest = (!rest.is_empty()).then(|| rest.trim_start().to_owned());
    // A figure stays on one line with its unit.
    let headline = headline.replace(" µs", "\u{a0}µs");
    let worst = latency.verdict.worst.clone().or_else(|| margin(latency));
    let reasons: Vec<_> = rest.into_iter().chain(worst).chain(said.cloned()).collect();
    let grounds = html! { (sentences(&reasons)) (link) (caveats(&doubts(latency, warnings))) };
    html! {
        @if is_judged {
            section #measured { h2 { "What was measured" } p { (inert(&headline)) } (grounds) }
        } @else {
            (verdict((tone(status), status.name()), &headline, grounds))
        }
        (figures(latency))
    }
}

fn tone(status: Status) -> Tone {
    match status {
        Status::Trouble => Tone::Bad,
        Status::Fine => Tone::Good,
        Status::Unknown => Tone::Unsure,
    }
}

/// How near a result with no trouble came to it.
fn margin(latency: &Latency) -> Option<String> {
    let is_exact = latency.sum(|thread| thread.totals.at_least) == 0;
    let worst =
        worst_thread(latency).filter(|_| is_exact && latency.verdict.status != Status::Trouble)?;
    Some(format!(
        "The worst wake-up was {}'s, with {} µs against a threshold of {} µs.",
        worst.name,
        micros(worst.latency_ns.max),
        micros(worst.threshold_ns as i64)
    ))
}

fn doubts(latency: &Latency, warnings: &[String]) -> Vec<String> {
    let warnings = warnings.iter().take(MAX_WARNINGS);
    let mut caveats: Vec<_> = warnings.map(|warning| format!("Warning: {warning}.")).collect();
    if latency.lost != Some(0) {
        caveats.push(format!("Lost: {}.", loss(latency.loss)));
    }
    caveats
        .extend(latency.notes.iter().filter(|it| !latency.verdict.sentences.contains(it)).cloned());
    if !latency.record_next.is_empty() {
        caveats
            .push(format!("To name what is unknown, record {}.", latency.record_next.join(", ")));
    }
    caveats
}

fn figures(latency: &Latency) -> Markup {
    // A zero would be an all-clear.
    let is_measured = latency.threads.iter().any(ThreadLatency::is_measured);
    let faults = |label, count: fn(&Totals) -> u64| {
        let count = latency.sum(|thread| count(&thread.totals));
        (label, if is_measured { grouped(count) } else { "–".into() }, Tone::of_count(count))
    };
    let bound = if latency.sum(|thread| thread.totals.at_least) > 0 { "≥ " } else { "" };
    let worst =
        worst_thread(latency).map(|it| format!("{bound}{}", signed_duration(it.latency_ns.max)));
    let mut figures = vec![
        ("Worst latency", worst.unwrap_or("–".into()), Tone::Plain),
        ("Wake-ups", grouped(latency.sum(|thread| thread.wakeups)), Tone::Plain),
        faults("Late", |totals| totals.late),
        faults("Overruns", |totals| totals.overruns),
    ];
    if latency.threads.iter().any(|thread| thread.deadline_ns.is_some()) {
        figures.push(faults("Deadline misses", |totals| totals.deadline_misses));
    }
    let occasional = [
        (
            "Chains' misses",
            latency.chains.iter().map(|it| it.deadline_misses).fold(0, u64::saturating_add),
        ),
        (
            "Reported late",
            latency.reported_totals.iter().map(|it| it.late).fold(0, u64::saturating_add),
        ),
        ("Stopped threads", latency.sum(|thread| (!thread.stops.is_empty()).into())),
        ("Long preemptions", latency.sum(ThreadLatency::interruptions)),
        ("Late handlers", latency.handlers.iter().map(|it| it.late).fold(0, u64::saturating_add)),
    ];
    let occasional = occasional.into_iter().filter(|&(_, count)| count > 0);
    figures.extend(occasional.map(|(label, count)| (label, grouped(count), Tone::Bad)));
    let lock_waits = latency.sum(|thread| thread.totals.lock_waits);
    if lock_waits > 0 {
        figures.push(("Lock waits", grouped(lock_waits), Tone::Unsure));
    }
    figures.push(faults("Mode switches", |totals| totals.mode_switches));
    let lost_tone = if latency.lost == Some(0) { Tone::Plain } else { Tone::Unsure };
    figures.push(("Events lost", latency.lost.map_or("unknown".into(), grouped), lost_tone));
    tiles(&figures)
}

fn worst_thread(latency: &Latency) -> Option<&ThreadLatency> {
    latency.threads.iter().filter(|t| t.wakeups > 0).max_by_key(|thread| thread.latency_ns.max)
}
