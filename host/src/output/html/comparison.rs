//! The page of a new run beside its base.

use maud::{Markup, html};

use super::chains;
use super::charts::{LATENCY, Series, Words, histogram};
use super::explorer::Explorer;
use super::frame::{
    Tone, caveats, key, micros_cell, more, scripted_page, sentences, table, text_cell, verdict,
};
use super::over_time::{latency_over_time, response_over_time};
use super::run::{MAX_HEALTHY_THREADS, MAX_LISTED_THREADS};
use super::thread::MAX_CHARTED_THREADS;
use crate::analysis::regression::{
    Comparison, Figures, ThreadComparison, Trend, Verdict, without_pids,
};
use crate::analysis::timeline::Run;
use crate::analysis::timing::{Distribution, ThreadLatency, Word};
use crate::text::{counted, duration, grouped, inert, micros};

/// How many changed event rates are listed.
const MAX_RATES: usize = 30;

/// The verdict, each thread's two distributions overlaid, and what changed around them. The
/// accounts and timelines are those of the new `run`.
pub fn comparison_page(comparison: &Comparison, run: &Run) -> String {
    let [base, new] = names(comparison);
    let headline = match comparison.verdict {
        Verdict::Pass => format!("{new} is no worse than {base}"),
        Verdict::NoVerdict => format!("It is unclear whether {new} is worse than {base}"),
        Verdict::Regression => format!("{new} is worse than {base}"),
    };
    let threads = &comparison.threads[..comparison.threads.len().min(MAX_LISTED_THREADS)];
    let regressed = threads.iter().filter(|it| it.verdict == Some(Verdict::Regression)).count();
    let detailed = (regressed + MAX_HEALTHY_THREADS).min(MAX_CHARTED_THREADS).min(threads.len());
    let mut explorer = Explorer::new(run, new, detailed);
    let grounds = html! { (sentences(&comparison.reasons)) (caveats(&comparison.notes)) };
    let body = html! {
        (verdict((tone(comparison.verdict), comparison.verdict.word()), &headline, grounds))
        @if !threads.is_empty() {
            section #threads {
                h2 { "Threads " small { "base → new, latency in µs" } }
                (overview(threads, detailed))
                (more(threads.len(), comparison.threads.len() as u64, "threads"))
            }
        }
        @for (index, thread) in threads[..detailed].iter().enumerate().filter(|(_, it)| has_figures(it)) {
            section.thread id=(format!("thread-{index}")) {
                h2 { (inert(&thread.name)) " " small { (word(thread.verdict)) } }
                (sentences(&unsaid(comparison, thread)))
                (side_by_side(thread))
                @if let Some(own) = in_run(run, &thread.name) { (in_the_new_run(&mut explorer, own)) }
            }
        }
        @if !comparison.chains.is_empty() { section #chains { h2 { "Chains" } (chains::compared(&comparison.chains)) } }
        section #setup {
            h2 { "Set-up" }
            (sides(comparison)) (changes(comparison)) (rates(comparison))
        }
    };
    let data = explorer.pack(body.0.len());
    scripted_page("comparison", &format!("{base} → {new}"), body, &data)
}

/// The worst of the threads that are compared under this name.
fn in_run<'a>(run: &'a Run, name: &str) -> Option<&'a ThreadLatency> {
    let threads = || run.latency.threads.iter();
    let worst = |it: &&ThreadLatency| (it.has_trouble(), it.latency_ns.max);
    let named = threads().filter(|it| it.name == name).max_by_key(worst);
    named
        .or_else(|| threads().filter(|it| without_pids(&it.name, it.pid) == name).max_by_key(worst))
}

fn in_the_new_run<'a>(explorer: &mut Explorer<'a>, thread: &'a ThreadLatency) -> Markup {
    let (run, findings) = (explorer.run, explorer.findings(thread));
    html! {
        h3 { "In the new run " small { "pid " (thread.pid) } }
        div.pair {
            (latency_over_time(run, thread, &findings.still))
            (response_over_time(run, thread, &findings.still))
        }
        (findings.markup)
    }
}

/// The sides' names without the folders that both are in: the page is made to be mailed.
fn names(comparison: &Comparison) -> [&str; 2] {
    let [base, new] = [&comparison.base.name, &comparison.new.name];
    let folders = base.split_inclusive('/').zip(new.split_inclusive('/'));
    let shared = folders.take_while(|(a, b)| a == b && a.ends_with('/')).map(|(a, _)| a.len());
    let from: usize = shared.sum();
    [&base[from..], &new[from..]]
}

fn has_figures(thread: &ThreadComparison) -> bool {
    thread.base.iter().chain(&thread.new).any(|side| side.wakeups > 0 || side.totals.has_trouble())
}

/// A thread's reasons, without those that the verdict has given.
fn unsaid(comparison: &Comparison, thread: &ThreadComparison) -> Vec<String> {
    let is_said =
        |reason: &&String| comparison.reasons.contains(&format!("{}: {reason}", thread.name));
    thread.reasons.iter().filter(|reason| !is_said(reason)).cloned().collect()
}

fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Pass => Tone::Good,
        Verdict::NoVerdict => Tone::Unsure,
        Verdict::Regression => Tone::Bad,
    }
}

pub(super) fn word(verdict: Option<Verdict>) -> Markup {
    html! {
        @match verdict {
            Some(verdict) => b.(tone(verdict).class()) { (verdict.word()) },
            None => span.faint { "not judged" },
        }
    }
}

/// One figure of a thread, as a page shows it.
type Figure = (&'static str, fn(&Figures) -> String);

const WAKEUPS: Figure = ("Wake-ups", |side| grouped(side.wakeups));
const P99: Figure = ("99%", |side| percentile(side, side.latency_ns.p99));
const MAX: Figure = ("Max", |side| latency(side, side.latency_ns.max));
const LATE: Figure = ("Late", |side| grouped(side.totals.late));
const OVERRUNS: Figure = ("Overruns", |side| grouped(side.totals.overruns));
const SWITCHES: Figure = ("Mode switches", |side| grouped(side.totals.mode_switches));

fn latency(side: &Figures, ns: i64) -> String {
    if side.wakeups > 0 { micros(ns) } else { "–".into() }
}

/// Another tool's output can lack a histogram.
fn percentile(side: &Figures, ns: i64) -> String {
    if side.histogram.0.is_empty() { "–".into() } else { micros(ns) }
}

fn both(thread: &ThreadComparison, (_, figure): Figure) -> [String; 2] {
    [&thread.base, &thread.new].map(|side| side.as_ref().map_or("–".into(), figure))
}

/// Of the first `detailed` threads, those with figures have a section.
fn overview(threads: &[ThreadComparison], detailed: usize) -> Markup {
    let figures = [LATE, OVERRUNS, SWITCHES, MAX, P99, WAKEUPS];
    let rows = html! {
        @for (index, thread) in threads.iter().enumerate() {
            @let link = (index < detailed && has_figures(thread)).then(|| format!("#thread-{index}"));
            tr.troubled[thread.verdict > Some(Verdict::Pass)] {
                td.l { a href=[link] { (inert(&thread.name)) } } td.l { (word(thread.verdict)) }
                @for [base, new] in figures.map(|figure| both(thread, figure)) {
                    @if base == new { td.faint { (new) } }
                    @else { td { span.faint { (base) " → " } (new) } }
                }
            }
        }
    };
    table(&[&["<Thread", "<Verdict"][..], &figures.map(|(name, _)| name)].concat(), rows)
}

/// Both distributions overlaid, both sides' figures, and the culprits.
fn side_by_side(thread: &ThreadComparison) -> Markup {
    let figures: [Figure; 11] = [
        WAKEUPS,
        ("Min, µs", |side| latency(side, side.latency_ns.min)),
        ("Median, µs", |side| percentile(side, side.latency_ns.p50)),
        ("99%, µs", P99.1),
        ("99.9%, µs", |side| percentile(side, side.latency_ns.p999)),
        ("Max, µs", MAX.1),
        ("Longest response, µs", |side| {
            side.response_ns.map_or("–".into(), |ns| micros(ns.max))
        }),
        LATE,
        OVERRUNS,
        ("Deadline misses", |side| grouped(side.totals.deadline_misses)),
        SWITCHES,
    ];
    let rows = html! {
        @for figure in figures {
            tr { td.l { (figure.0) } @for value in both(thread, figure) { td { (value) } } }
        }
    };
    html! {
        div.pair { (overlaid(thread)) div.figures { (table(&["<", "Base", "New"], rows)) } }
        (culprits(thread)) (phases(thread))
    }
}

/// A thread's distribution in the new run, over that in the base.
pub fn overlaid(thread: &ThreadComparison) -> Markup {
    let sides = [&thread.base, &thread.new].map(Option::as_ref);
    let threshold_ns = sides.iter().flatten().last().map(|side| side.threshold_ns);
    overlay(LATENCY, sides.map(|side| side.map(|it| &it.histogram)), threshold_ns)
}

pub(super) fn overlay(
    words: Words,
    [base, new]: [Option<&Distribution>; 2],
    limit_ns: Option<u64>,
) -> Markup {
    let named = [("base", "former", base), ("new", "second", new)].map(|(role, class, side)| {
        side.map(|it| (format!("{role}, {}", counted(it.count(), words.noun)), class, it))
    });
    let series = named.iter().flatten().map(|(name, class, distribution)| Series {
        name,
        class,
        distribution,
    });
    histogram(words, &series.collect::<Vec<_>>(), limit_ns)
}

/// Who made a thread late, on either side.
pub fn culprits(thread: &ThreadComparison) -> Markup {
    let rows = html! {
        @for change in &thread.culprits {
            tr {
                td.l { (key(change.cause.name(), change.cause.name())) }
                (text_cell(change.culprit.as_deref().unwrap_or_default()))
                td.l.bad[matches!(change.trend, Trend::New | Trend::Grown)] { (change.trend.word()) }
                @for cost in [change.base, change.new] {
                    td { (grouped(cost.late)) }
                    @if cost.late > 0 { (micros_cell(cost.max_ns)) } @else { td.faint { "–" } }
                }
            }
        }
    };
    let costs = ["Late in base", "Longest, µs", "Late in new", "Longest, µs"];
    html! {
        @if !thread.culprits.is_empty() {
            h3 { "Causes of late wake-ups" }
            div.causes { (table(&[&["<Cause", "<Culprit", "<"][..], &costs].concat(), rows)) }
        }
    }
}

/// The phases that a thread marks, on either side.
pub fn phases(thread: &ThreadComparison) -> Markup {
    let rows = html! {
        @for phase in &thread.phases {
            tr {
                (text_cell(&phase.name)) td.l { (word(phase.verdict)) }
                @for side in [phase.base, phase.new] {
                    @match side {
                        Some(it) => { (micros_cell(it.ns.p50)) (micros_cell(it.ns.max)) }
                        None => { td.nil { "–" } td.nil { "–" } }
                    }
                }
            }
        }
    };
    let heads =
        ["<Phase", "<Verdict", "Median in base", "Max in base", "Median in new", "Max in new"];
    html! { @if !thread.phases.is_empty() { h3 { "Phases " small { "µs" } } (table(&heads, rows)) } }
}

fn sides(comparison: &Comparison) -> Markup {
    let [base, new] = names(comparison);
    let rows = html! {
        @for (role, name, side) in [("Base", base, &comparison.base), ("New", new, &comparison.new)] {
            tr {
                td.l { (role) } (text_cell(name))
                td { @if side.duration_ns > 0 { (duration(side.duration_ns)) } @else { "unknown" } }
                @if side.is_benchmark() { td.nil { "–" } }
                @else { td.unsure[side.lost != Some(0)] { (side.lost.map_or("unknown".into(), grouped)) } }
                (text_cell(side.recording.kernel.as_deref().unwrap_or("unknown")))
            }
        }
    };
    table(&["<", "<Recording", "Duration", "Events lost", "<Kernel"], rows)
}

/// What changed in the kernel, its command line and the event set.
pub fn changes(comparison: &Comparison) -> Markup {
    let rows = html! {
        @for change in &comparison.changes {
            tr { td.l { (change.what) } (text_cell(&change.base)) (text_cell(&change.new)) }
        }
    };
    html! {
        @if !comparison.changes.is_empty() {
            h3 { "What changed" }
            div.prose { (table(&["<", "<Only in the base", "<Only in the new run"], rows)) }
        }
    }
}

fn rates(comparison: &Comparison) -> Markup {
    let all = &comparison.event_rates;
    let shown = &all[..all.len().min(MAX_RATES)];
    let rows = html! {
        @for rate in shown {
            tr {
                (text_cell(&rate.event)) td { (rate.cpu) }
                @for value in [rate.base_per_second, rate.new_per_second] { td { (format!("{value:.1}")) } }
            }
        }
    };
    html! {
        @if !shown.is_empty() {
            h3 { "Event rates that changed" }
            div.shares { (table(&["<Event", "CPU", "Base, per second", "New, per second"], rows)) }
            (more(shown.len(), all.len() as u64, "changes"))
        }
    }
}
