//! A thread's latency and response from the recording's start to its end.

use maud::{Markup, html};

use super::account::Account;
use super::axis::{Axis, Chart, Path, across, up};
use super::charts::{level, limit_key, with_limit};
use super::frame::key;
use crate::analysis::timeline::{Run, Subject};
use crate::analysis::timing::{Percentiles, Range, ThreadLatency};
use crate::text::{inert, instant, some_of};

/// With fewer steps in time, each is drawn as a dot.
const SPARSE_STEPS: usize = 50;
/// The most characters in a label that gives the trace's own time.
const MAX_LABEL: usize = 8;

/// The chart on which cases of this subject have their length.
pub fn chart_of(subject: Subject) -> Option<&'static str> {
    match subject {
        Subject::Wakeup => Some("latency"),
        Subject::Cycle => Some("response"),
        _ => None,
    }
}

/// What a chart over time shows.
struct Measured {
    subject: Subject,
    name: &'static str,
    /// The least, the typical and the most.
    range_ns: [i64; 3],
    /// What the limit is called, and where it lies.
    limit: Option<(&'static str, u64)>,
    /// What to call one that broke a limit.
    fault: &'static str,
}

/// Each of the `still` accounts, which are in the HTML itself, has a dot that links to it.
pub fn latency_over_time(run: &Run, thread: &ThreadLatency, still: &[Account<'_>]) -> Markup {
    let Percentiles { min, p50, max, .. } = thread.latency_ns;
    let (subject, range_ns) = (Subject::Wakeup, [min, p50, max]);
    let limit = Some(("threshold", thread.threshold_ns));
    over_time(
        run,
        thread,
        still,
        Measured { subject, name: "Latency", range_ns, limit, fault: "late" },
    )
}

/// The same for the response of its cycles.
pub fn response_over_time(run: &Run, thread: &ThreadLatency, still: &[Account<'_>]) -> Markup {
    let Range { min, mean, max } = thread.response_ns.unwrap_or_default();
    let (subject, range_ns) = (Subject::Cycle, [min, mean, max]);
    let limit = thread.deadline_ns.map(|ns| ("deadline", ns));
    let fault = if limit.is_some() { "deadline miss or overrun" } else { "overrun" };
    over_time(run, thread, still, Measured { subject, name: "Response", range_ns, limit, fault })
}

fn over_time(
    run: &Run,
    thread: &ThreadLatency,
    still: &[Account<'_>],
    measured: Measured,
) -> Markup {
    let (steps, watched) =
        (run.trends.of(thread.life, measured.subject), run.latency.watch.is_some());
    if steps.is_empty() {
        return html! {};
    }
    let (x, start, x_title) = clock(run);
    let across_at = |place_ns: u64| x.at(start + place_ns as f64);
    let [least, typical, most] = measured.range_ns;
    // A cycle that has not ended is in no sum.
    let cases = run.cases.get(&thread.life).into_iter().flatten();
    let most = cases
        .filter(|it| it.subject == measured.subject)
        .filter_map(|it| it.length_ns)
        .fold(most, i64::max);
    let y = Axis::latency(least, typical, with_limit(most, measured.limit.map(|(_, ns)| ns)));
    // No line crosses a pause: a stretch much longer than the usual one between two steps.
    let usual_ns = (steps[steps.len() - 1].0 - steps[0].0) / steps.len() as u64;
    let pause_ns = usual_ns.max(run.trends.width_ns()).saturating_mul(3);
    let (mut ranges, mut means, mut faults) = (Path::default(), Path::default(), Path::default());
    let mut last_mean_at = None;
    for &(at_ns, step) in &steps {
        let at = across_at(at_ns);
        let [low, high] = [step.seen.min_ns, step.seen.max_ns].map(|ns| y.at(ns as f64));
        if step.seen.count > 0 {
            ranges.start(at, if watched { high } else { low }).line(at, high);
        }
        if step.has_fault {
            faults.start(at, high).line(at, high);
        }
        if let Some(mean) = step.mean_ns(watched).map(|ns| y.at(ns as f64)) {
            if last_mean_at.replace(at_ns).is_none_or(|last| at_ns - last > pause_ns) {
                means.start(at, mean);
            }
            means.line(at, mean);
        }
    }
    let (bands, bands_key) = losses(run, thread, across_at);
    let is_sparse = watched || steps.len() < SPARSE_STEPS;
    let marks = html! {
        (bands)
        (ranges.draw(if is_sparse { "stroke dots range" } else { "stroke range" }))
        (means.draw("stroke first"))
        @if let Some((_, ns)) = measured.limit { (level(&y, ns)) }
        g.still {
            (faults.draw("stroke dots late"))
            @for it in still.iter().filter(|it| it.case.subject == measured.subject && it.case.kind.is_trouble()) {
                @let (cause, culprit) = it.blame();
                a href=(format!("#{}", it.id())) {
                    circle.late r="5" cx=(across(across_at(run.trends.place_ns(thread.life, it.case.at_ns))))
                        cy=(up(y.at(it.case.length_ns.unwrap_or(0) as f64))) {
                        title {
                            (it.figure()) " at " (instant(it.case.at_ns)) " s, " (cause)
                            @if let Some(culprit) = culprit { ": " (inert(&culprit)) }
                        }
                    }
                }
            }
        }
    };
    let legend = html! {
        @if watched {
            (key("first", "mean between the agent's reports")) (key("range round", "those that it sent"))
        } @else {
            (key("first", "mean")) (key("range", "least to most"))
        }
        @if steps.iter().any(|(_, step)| step.has_fault) { (key("late round", measured.fault)) }
        @if let Some((name, ns)) = measured.limit { (limit_key(name, &y, ns)) }
        (bands_key)
    };
    let title = format!("{} over time", measured.name);
    let shows = chart_of(measured.subject);
    Chart { title: &title, shows, x: (&x, &x_title), y: (&y, "µs") }.draw(marks, legend)
}

/// A band for each stretch in which a CPU's events were lost, and their entry in the legend.
fn losses(run: &Run, thread: &ThreadLatency, across_at: impl Fn(u64) -> f64) -> (Markup, Markup) {
    let (mut bands, mut cpus) = (Path::default(), Vec::new());
    for (cpu, stretches) in run.losses.of(thread.life.0) {
        cpus.push(cpu.to_string());
        for &(from_ns, to_ns) in stretches {
            let [left, right] =
                [from_ns, to_ns].map(|ns| across_at(run.trends.place_ns(thread.life, ns)));
            bands.start(left, 0.0).line(left, 1.0).line(right, 1.0).line(right, 0.0);
        }
    }
    match cpus.is_empty() {
        true => Default::default(),
        false => {
            (bands.draw("band"), key("lost", &format!("events lost on CPU {}", some_of(&cpus))))
        }
    }
}

/// An axis for the recording's time, the value at its start, and its title. It has the trace's own
/// seconds, as the accounts do, unless they would be too long to read.
fn clock(run: &Run) -> (Axis, f64, String) {
    let (start_ns, length_ns) = (run.trends.start_ns(), run.trends.length_ns());
    let own = Axis::linear(start_ns as f64, start_ns as f64 + length_ns as f64, 1e9);
    let is_legible = own.ticks.iter().all(|(_, label)| label.len() <= MAX_LABEL);
    if run.counts.restarts == 0 && is_legible && length_ns > 0 {
        return (own, start_ns as f64, "Seconds on the trace's clock".into());
    }
    let (unit, name) = match length_ns / 1_000_000 {
        ..1_000 => (1e6, "Milliseconds"),
        1_000..300_000 => (1e9, "Seconds"),
        300_000..18_000_000 => (60e9, "Minutes"),
        _ => (3600e9, "Hours"),
    };
    let title = match run.counts.restarts {
        0 => format!("{name} from {} s", instant(start_ns)),
        _ => format!("{name} from the start, without the pauses at restarts"),
    };
    (Axis::linear(0.0, length_ns as f64, unit), 0.0, title)
}
