//! Latency as a histogram, and latency and response over time.

use maud::{Markup, html};

use super::axis::{Axis, Chart, Path, across, up};
use super::frame::key;
use crate::analysis::timeline::{Run, Subject};
use crate::analysis::timing::{Distribution, Percentiles, Range, ThreadLatency};
use crate::text::micros;

/// The most bars in a histogram, and the fewest.
const BARS: (usize, usize) = (100, 25);
/// With fewer steps in time, each is drawn as a dot.
const SPARSE_STEPS: usize = 50;

/// One distribution in a histogram.
pub struct Series<'a> {
    pub name: &'a str,
    pub class: &'a str,
    pub distribution: &'a Distribution,
}

/// Distributions laid over each other, with a logarithmic count axis: one late cycle in a
/// billion still shows. Nothing, if all are empty.
pub fn histogram(series: &[Series<'_>], threshold_ns: Option<u64>) -> Markup {
    let buckets = || series.iter().flat_map(|series| &series.distribution.0);
    let Some(least) = buckets().map(|bucket| bucket.from_ns).min() else { return html! {} };
    let most = buckets().map(|bucket| bucket.to_ns).max().unwrap_or(least);
    let largest = series.iter().map(|series| series.distribution).max_by_key(|d| d.count());
    let typical = largest.map_or(least, |distribution| distribution.quantile_ns(0.5));
    let x = Axis::latency(least, typical, with_limit(most, threshold_ns));
    // A bar narrower than a bucket would show gaps that are not in the data.
    let widths = buckets().map(|bucket| x.at(bucket.to_ns as f64) - x.at(bucket.from_ns as f64));
    let bars = ((1.0 / widths.fold(1e-6, f64::max)) as usize).clamp(BARS.1, BARS.0);
    let counts: Vec<_> = series.iter().map(|s| binned(s.distribution, &x, bars)).collect();
    let highest = counts.iter().flatten().copied().fold(10.0, f64::max);
    let y = Axis::logarithmic(0.5, highest * 1.6, 1.0);
    let threshold = threshold_ns.filter(|&ns| x.holds(ns as f64));
    let marks = html! {
        @for (series, counts) in series.iter().zip(&counts) {
            (outline(counts, &y).draw(&format!("area {}", series.class)))
        }
        @if let Some(ns) = threshold {
            @let at = across(x.at(ns as f64));
            line.limit x1=(at) x2=(at) y2="100%" {}
        }
    };
    let legend = html! {
        @for series in series { (key(series.class, series.name)) }
        @if let Some(ns) = threshold { (limit_key("threshold", ns)) }
    };
    let chart = Chart { title: "Latency histogram", x: (&x, "Latency, µs"), y: (&y, "Wake-ups") };
    chart.draw(marks, legend)
}

/// How far an axis must reach: to the limit too, unless that would leave little else to see.
pub fn with_limit(most_ns: i64, limit_ns: Option<u64>) -> i64 {
    let near = limit_ns.map(|ns| ns as i64).filter(|&ns| ns / 3 < most_ns);
    most_ns.max(near.unwrap_or(most_ns))
}

/// A limit's line across a chart.
pub fn level(y: &Axis, ns: u64) -> Markup {
    let at = up(y.at(ns as f64));
    html! { line.limit x2="100%" y1=(at) y2=(at) {} }
}

/// That line's entry in the legend.
pub fn limit_key(name: &str, ns: u64) -> Markup {
    key("limit", &format!("{name}, {} µs", micros(ns as i64)))
}

fn binned(distribution: &Distribution, x: &Axis, bars: usize) -> Vec<f64> {
    let mut counts = vec![0.0; bars];
    for bucket in &distribution.0 {
        let bar = (x.at(bucket.middle_ns() as f64) * bars as f64) as usize;
        counts[bar.min(bars - 1)] += bucket.count as f64;
    }
    counts
}

/// Around each run of bars that are not empty.
fn outline(counts: &[f64], y: &Axis) -> Path {
    let edge = |bar: usize| bar as f64 / counts.len() as f64;
    let mut path = Path::default();
    for (bar, &count) in counts.iter().enumerate().filter(|&(_, &count)| count > 0.0) {
        if bar == 0 || counts[bar - 1] == 0.0 {
            path.start(edge(bar), 0.0);
        }
        path.line(edge(bar), y.at(count)).line(edge(bar + 1), y.at(count));
        if counts.get(bar + 1).is_none_or(|&next| next == 0.0) {
            path.line(edge(bar + 1), 0.0);
        }
    }
    path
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

/// A thread's latency from the recording's start to its end.
pub fn latency_over_time(run: &Run, thread: &ThreadLatency) -> Markup {
    let Percentiles { min, p50, max, .. } = thread.latency_ns;
    let (subject, range_ns) = (Subject::Wakeup, [min, p50, max]);
    let limit = Some(("threshold", thread.threshold_ns));
    over_time(run, thread, Measured { subject, name: "Latency", range_ns, limit, fault: "late" })
}

/// The same for the response of its cycles.
pub fn response_over_time(run: &Run, thread: &ThreadLatency) -> Markup {
    let Range { min, mean, max } = thread.response_ns.unwrap_or_default();
    let (subject, range_ns) = (Subject::Cycle, [min, mean, max]);
    let limit = thread.deadline_ns.map(|ns| ("deadline", ns));
    let fault = if limit.is_some() { "deadline miss or overrun" } else { "overrun" };
    over_time(run, thread, Measured { subject, name: "Response", range_ns, limit, fault })
}

fn over_time(run: &Run, thread: &ThreadLatency, measured: Measured) -> Markup {
    let (steps, watched) =
        (run.trends.of(thread.life, measured.subject), run.latency.watch.is_some());
    if steps.is_empty() {
        return html! {};
    }
    let (x, x_title) = elapsed(run.trends.length_ns());
    let [least, typical, most] = measured.range_ns;
    let y = Axis::latency(least, typical, with_limit(most, measured.limit.map(|(_, ns)| ns)));
    // No line crosses a pause: a stretch much longer than the usual one between two steps.
    let usual_ns = (steps[steps.len() - 1].0 - steps[0].0) / steps.len() as u64;
    let pause_ns = usual_ns.max(run.trends.width_ns()).saturating_mul(3);
    let (mut ranges, mut means, mut faults) = (Path::default(), Path::default(), Path::default());
    let mut last_mean_at = None;
    for &(at_ns, step) in &steps {
        let at = x.at(at_ns as f64);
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
    let limit = measured.limit.filter(|&(_, ns)| y.holds(ns as f64));
    let is_sparse = watched || steps.len() < SPARSE_STEPS;
    let marks = html! {
        (ranges.draw(if is_sparse { "stroke dots range" } else { "stroke range" }))
        (means.draw("stroke first")) (faults.draw("stroke dots late"))
        @if let Some((_, ns)) = limit { (level(&y, ns)) }
    };
    let legend = html! {
        @if watched {
            (key("first", "mean between the agent's reports")) (key("range round", "those that it sent"))
        } @else {
            (key("first", "mean")) (key("range", "least to most"))
        }
        @if steps.iter().any(|(_, step)| step.has_fault) { (key("late round", measured.fault)) }
        @if let Some((name, ns)) = limit { (limit_key(name, ns)) }
    };
    let (title, y_title) =
        (format!("{} over time", measured.name), format!("{}, µs", measured.name));
    Chart { title: &title, x: (&x, &x_title), y: (&y, &y_title) }.draw(marks, legend)
}

/// An axis for the time since a recording's start, and its title.
fn elapsed(length_ns: u64) -> (Axis, String) {
    let (unit, name) = match length_ns / 1_000_000 {
        ..1_000 => (1e6, "Milliseconds"),
        1_000..300_000 => (1e9, "Seconds"),
        300_000..18_000_000 => (60e9, "Minutes"),
        _ => (3600e9, "Hours"),
    };
    (Axis::linear(0.0, length_ns as f64, unit), format!("{name} from the start"))
}
