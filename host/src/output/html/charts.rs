//! Latency as a histogram, and limits on any chart.

use maud::{Markup, html};

use super::axis::{Axis, Chart, Path, across, up};
use super::frame::key;
use crate::analysis::timing::{Bucket, Distribution};
use crate::text::micros;

/// The most bars in a histogram, and the fewest.
const BARS: (usize, usize) = (100, 25);

/// What a histogram is of: the time, one of the things that it counts, and the limit.
#[derive(Clone, Copy)]
pub struct Words {
    time: &'static str,
    pub noun: &'static str,
    limit: &'static str,
}

pub const LATENCY: Words = Words { time: "Latency", noun: "wake-up", limit: "threshold" };
pub const END_TO_END: Words = Words { time: "End-to-end time", noun: "input", limit: "deadline" };

/// One distribution in a histogram.
pub struct Series<'a> {
    pub name: &'a str,
    pub class: &'a str,
    pub distribution: &'a Distribution,
}

/// Distributions laid over each other, with a logarithmic count axis: one late cycle in a
/// billion still shows. Nothing, if all are empty.
pub fn histogram(words: Words, series: &[Series<'_>], limit_ns: Option<u64>) -> Markup {
    let buckets = || series.iter().flat_map(|series| &series.distribution.0);
    let Some(least) = buckets().map(|bucket| bucket.from_ns).min() else { return html! {} };
    let most = buckets().map(|bucket| bucket.to_ns).max().unwrap_or(least);
    let largest = series.iter().map(|series| series.distribution).max_by_key(|d| d.count());
    let typical = largest.map_or(least, |distribution| distribution.quantile_ns(0.5));
    let x = Axis::latency(least, typical, with_limit(most, limit_ns));
    // A bar narrower than a bucket would show gaps that are not in the data.
    let widths = buckets().map(|bucket| x.at(bucket.to_ns as f64) - x.at(bucket.from_ns as f64));
    let bars = ((1.0 / widths.fold(1e-6, f64::max)) as usize).clamp(BARS.1, BARS.0);
    let counts: Vec<_> = series.iter().map(|s| binned(s.distribution, &x, bars)).collect();
    let highest =
        counts.iter().flatten().flatten().map(|bar| bar.count as f64).fold(10.0, f64::max);
    let y = Axis::logarithmic(0.5, highest * 1.6, 1.0);
    let marks = html! {
        @for (series, counts) in series.iter().zip(&counts) {
            g data-name=(series.name) data-bars=(listed(counts)) {
                (outline(counts, &y).draw(&format!("area {}", series.class)))
            }
        }
        @if let Some(ns) = limit_ns.filter(|&ns| x.holds(ns as f64)) {
            @let at = across(x.at(ns as f64));
            line.limit x1=(at) x2=(at) y2="100%" {}
        }
    };
    let legend = html! {
        @for series in series { (key(series.class, series.name)) }
        @if let Some(ns) = limit_ns { (limit_key(words.limit, &x, ns)) }
    };
    let Words { time, noun, .. } = words;
    let [title, x_title, y_title] =
        [format!("{time} histogram"), format!("{time}, µs"), format!("{noun}s")];
    Chart { title: &title, shows: Some("histogram"), x: (&x, &x_title), y: (&y, &y_title) }
        .draw(marks, legend)
}

/// How far an axis must reach: to the limit too, unless that would leave little else to see.
pub fn with_limit(most_ns: i64, limit_ns: Option<u64>) -> i64 {
    let near = limit_ns.map(|ns| ns as i64).filter(|&ns| ns / 3 < most_ns);
    most_ns.max(near.unwrap_or(most_ns))
}

/// A limit's line across a chart, if the axis reaches it.
pub fn level(y: &Axis, ns: u64) -> Markup {
    let at = up(y.at(ns as f64));
    html! { @if y.holds(ns as f64) { line.limit x2="100%" y1=(at) y2=(at) {} } }
}

/// That line's entry in the legend.
pub fn limit_key(name: &str, axis: &Axis, ns: u64) -> Markup {
    let place = if axis.holds(ns as f64) { "" } else { ", off the scale" };
    key("limit", &format!("{name}, {} µs{place}", micros(ns as i64)))
}

/// Each bar that is not empty, as one bucket.
fn binned(distribution: &Distribution, x: &Axis, bars: usize) -> Vec<Option<Bucket>> {
    let mut binned = vec![None; bars];
    for bucket in &distribution.0 {
        let place = ((x.at(bucket.middle_ns() as f64) * bars as f64) as usize).min(bars - 1);
        let bar = binned[place].get_or_insert(Bucket { count: 0, ..*bucket });
        (bar.to_ns, bar.count) = (bucket.to_ns, bar.count.saturating_add(bucket.count));
    }
    binned
}

/// The bars for the script: each one's least and greatest latency and its count, or 0.
fn listed(bars: &[Option<Bucket>]) -> String {
    let bar = |it: &Option<Bucket>| {
        it.map_or("0".into(), |it| format!("[{},{},{}]", it.from_ns, it.to_ns, it.count))
    };
    format!("[{}]", bars.iter().map(bar).collect::<Vec<_>>().join(","))
}

/// Around each run of bars that are not empty.
fn outline(bars: &[Option<Bucket>], y: &Axis) -> Path {
    let edge = |bar: usize| bar as f64 / bars.len() as f64;
    let mut path = Path::default();
    for (bar, bucket) in bars.iter().enumerate().filter_map(|(bar, it)| Some((bar, (*it)?))) {
        if bar == 0 || bars[bar - 1].is_none() {
            path.start(edge(bar), 0.0);
        }
        let top = y.at(bucket.count as f64);
        path.line(edge(bar), top).line(edge(bar + 1), top);
        if bars.get(bar + 1).is_none_or(Option::is_none) {
            path.line(edge(bar + 1), 0.0);
        }
    }
    path
}
