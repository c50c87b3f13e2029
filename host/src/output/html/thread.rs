//! One thread's part of a recording's page.

use maud::{Markup, html};

use super::charts::{LATENCY, Series, histogram};
use super::explorer::Explorer;
use super::frame::{bar_cell, key, micros_cell, more, table, text_cell};
use super::over_time::{latency_over_time, response_over_time};
use crate::analysis::timing::{
    Bucket, CulpritCost, Distribution, PhaseTimes, ThreadLatency, Word, class_title,
};
use crate::text::{counted, grouped, inert, micros};

/// How many threads of a page have charts, accounts that read without the script, and their culprits' costs.
pub const MAX_CHARTED_THREADS: usize = 32;
/// How many of a thread's call sites are listed.
const MAX_CALL_SITES: usize = 20;

/// The section of the thread that is `index`th in the page's table.
pub fn section<'a>(explorer: &mut Explorer<'a>, index: usize, thread: &'a ThreadLatency) -> Markup {
    let (run, findings) = (explorer.run, explorer.findings(thread));
    let is_charted = index < MAX_CHARTED_THREADS;
    let cycles = html! {
        @if is_charted && thread.cycles > 0 {
            div.pair { (response_over_time(run, thread, &findings.still)) (cycles(thread)) }
        }
    };
    // The charts that have the faults stand next to their accounts.
    let has_long_cycles = thread.totals.overruns > 0 || thread.totals.deadline_misses > 0;
    html! {
        section.thread id=(format!("thread-{index}")) {
            h2 { (inert(&thread.name)) " " small { (particulars(thread)) } }
            @for stop in &thread.stops { p { b.bad { "Stop. " } (inert(&stop.verdict)) } }
            @if is_charted {
                div.pair { (latency_over_time(run, thread, &findings.still)) (own_histogram(thread)) }
            } @else {
                p.note { "For its charts, make a page with " code { "--thread " (thread.pid) } "." }
            }
            (call_sites(thread))
            @if has_long_cycles { (cycles) (findings.markup) } @else { (findings.markup) (cycles) }
            @if is_charted {
                @if thread.is_usually_late() { (causes("What stands out, by its excess", &thread.outliers)) }
                (causes("What each culprit cost its late wake-ups", &thread.culprits))
                (preemptions(thread))
            }
        }
    }
}

fn particulars(thread: &ThreadLatency) -> String {
    let mut words = vec![
        format!("pid {}", thread.pid),
        format!("{} priority {}", class_title(thread.class), thread.priority),
        counted(thread.wakeups, "wake-up"),
    ];
    let doubts = [
        (thread.totals.estimated, "estimated"),
        (thread.totals.at_least, "only a lower bound"),
        (thread.totals.unmeasured, "not measured"),
    ];
    let doubts = doubts.into_iter().filter(|&(count, _)| count > 0);
    words.extend(doubts.map(|(count, what)| format!("{} {what}", grouped(count))));
    words.push(format!("threshold {} µs", micros(thread.threshold_ns as i64)));
    words.extend(thread.deadline_ns.map(|ns| format!("deadline {} µs", micros(ns as i64))));
    words.join(" · ")
}

fn own_histogram(thread: &ThreadLatency) -> Markup {
    let is_over = |bucket: &Bucket| i128::from(bucket.from_ns) > thread.threshold_ns.into();
    let (over, rest): (Vec<_>, _) = thread.histogram.0.iter().copied().partition(is_over);
    let parts = [("wake-ups", "first", Distribution(rest)), ("late", "late", Distribution(over))];
    let parts = parts.iter().filter(|(.., distribution)| !distribution.0.is_empty());
    let series = parts.map(|(name, class, distribution)| Series { name, class, distribution });
    histogram(LATENCY, &series.collect::<Vec<_>>(), Some(thread.threshold_ns))
}

fn cycles(thread: &ThreadLatency) -> Markup {
    let ranges = [
        ("Response", thread.response_ns),
        ("Execution", thread.execution_ns),
        ("Period", thread.period_ns),
        ("Jitter", thread.jitter_ns),
    ];
    let rows = html! {
        @for (name, range) in ranges {
            @if let Some(range) = range {
                tr { td.l { (name) } @for ns in [range.min, range.mean, range.max] { (micros_cell(ns)) } }
            }
        }
        @for PhaseTimes { name, ns, .. } in &thread.phases {
            tr.phase { (text_cell(&format!("Phase {name}"))) @for ns in [ns.min, ns.mean, ns.max] { (micros_cell(ns)) } }
        }
    };
    html! {
        figure.figures {
            figcaption { (counted(thread.cycles, "cycle")) }
            (table(&["<µs", "Min", "Mean", "Max"], rows))
        }
    }
}

/// The places from which it left the out-of-band stage, if any is known.
fn call_sites(thread: &ThreadLatency) -> Markup {
    let rows = html! {
        @for site in thread.call_sites.iter().take(MAX_CALL_SITES) {
            tr {
                td.l {
                    code { (inert(site.place.as_deref().unwrap_or("not recorded"))) }
                    @if let Some(entry) = site.via.last() { " " small { "through " (inert(entry)) } }
                }
                (text_cell(&site.cause()))
                td { @if site.at_least { "≥ " } (grouped(site.count)) }
            }
        }
    };
    html! {
        @if thread.call_sites.iter().any(|site| site.place.is_some()) {
            h3 { "Call sites of its mode switches" }
            div.sites { (table(&["<Place", "<By", "Times"], rows)) }
            (more(thread.call_sites.len().min(MAX_CALL_SITES), thread.call_sites.len() as u64, "places"))
        }
    }
}

fn preemptions(thread: &ThreadLatency) -> Markup {
    let is_shown = thread.never_sleeps || thread.totals.long_preemptions > 0;
    let costs = thread.preemptions.iter().filter(|_| is_shown).map(|it| CulpritCost {
        cause: it.cause,
        culprit: it.culprit.clone(),
        late: it.count,
        total_ns: it.total_ns,
        max_ns: it.max_ns,
    });
    causes("Who took its CPU", &costs.collect::<Vec<_>>())
}

fn causes(title: &str, culprits: &[CulpritCost]) -> Markup {
    let Some(most) = culprits.iter().map(|cost| cost.total_ns).max() else { return html! {} };
    let rows = html! {
        @for cost in culprits {
            tr {
                td.l { (key(cost.cause.name(), cost.cause.name())) }
                (text_cell(cost.culprit.as_deref().unwrap_or_default()))
                td { (grouped(cost.late)) }
                (micros_cell(cost.max_ns)) (micros_cell(cost.total_ns))
                (bar_cell(&[(cost.cause.name(), cost.total_ns as f64 / most as f64)]))
            }
        }
    };
    let heads = ["<Cause", "<Culprit", "Times", "Longest, µs", "In all, µs", ""];
    html! { details.costs { summary { (title) } (table(&heads, rows)) } }
}
