//! Axes, and the frame of a chart.
//!
//! Places are percentages of the chart, and only shapes are stretched: so a chart takes any
//! width, and its text keeps its size.

use std::fmt::Write;

use maud::{Markup, html};

use crate::text::{grouped, inert};

/// Shapes are drawn in a square with sides of this length.
const SIDE: f64 = 1000.0;

/// Maps values to places from 0 to 1.
#[derive(Clone, Debug)]
pub struct Axis {
    from: f64,
    to: f64,
    logarithmic: bool,
    /// The marked values, with their labels.
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis of exactly this range, marked at round multiples of `unit`.
    pub fn linear(from: f64, to: f64, unit: f64) -> Self {
        let to = if to > from { to } else { from + unit };
        let step = round_step((to - from) / unit / 6.0);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let first = (from / unit / step).ceil();
        let values = (0..8).map(|index| (first + f64::from(index)) * step + 0.0);
        let label = |value: f64| match value >= 1000.0 && decimals == 0 {
            true => grouped(value as u64),
            false => format!("{value:.decimals$}"),
        };
        let ticks = values.map(|value| (value * unit, label(value)));
        Self { from, to, logarithmic: false, ticks: ticks.filter(|tick| tick.0 <= to).collect() }
    }

    /// An axis of this positive range, marked at `unit` times the powers of ten.
    pub fn logarithmic(from: f64, to: f64, unit: f64) -> Self {
        let [low, high] = [(from / unit).log10().ceil(), (to / unit).log10().floor()];
        let powers = (low as i32..=high as i32).step_by(((high - low) / 7.0) as usize + 1);
        let label = |power: i32| match power {
            ..0 => format!("{:.*}", power.unsigned_abs() as usize, 10f64.powi(power)),
            0..4 => grouped(10u64.pow(power as u32)),
            _ => {
                let suffix = ["", "k", "M", "G", "T", "P", "E"][power as usize / 3];
                format!("{}{suffix}", 10u64.pow(power as u32 % 3))
            }
        };
        let ticks = powers.map(|power| (10f64.powi(power) * unit, label(power))).collect();
        Self { from, to, logarithmic: true, ticks }
    }

    /// An axis in microseconds for latencies. It is logarithmic where a linear one would press
    /// the typical ones flat.
    pub fn latency(least_ns: i64, typical_ns: i64, most_ns: i64) -> Self {
        let [least, typical, most] = [least_ns, typical_ns, most_ns].map(|ns| ns as f64);
        if least > 0.0 && most > 100.0 * typical {
            return Self::logarithmic(least / 1.5, most * 1.5, 1e3);
        }
        let (from, to) = (least.min(0.0), most.max(0.0));
        Self::linear(from * 1.05, to + 0.1 * (to - from), 1e3)
    }

    /// Where `value` lies, from 0 to 1.
    pub fn at(&self, value: f64) -> f64 {
        let share = match self.logarithmic {
            true => (value.max(self.from) / self.from).ln() / (self.to / self.from).ln(),
            false => (value - self.from) / (self.to - self.from),
        };
        share.clamp(0.0, 1.0)
    }

    /// `title`, with a word on the scale if that is not linear.
    pub fn titled(&self, title: &str) -> String {
        if self.logarithmic { format!("{title} (logarithmic)") } else { title.into() }
    }

    /// Its ends and its scale, for the script.
    fn described(&self) -> String {
        format!("{:.3} {:.3} {}", self.from, self.to, u8::from(self.logarithmic))
    }

    /// Whether `value` lies on it.
    pub fn holds(&self, value: f64) -> bool {
        (self.from..=self.to).contains(&value)
    }
}

/// The least of 1, 2 and 5 times a power of ten that is at least `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|m| m * power).into_iter().find(|&s| s >= least).unwrap_or(10.0 * power)
}

/// A place from the left, as an attribute.
pub fn across(share: f64) -> String {
    format!("{}%", (share * 1e4).round() / 100.0)
}

/// A place from the bottom, as an attribute.
pub fn up(share: f64) -> String {
    across(1.0 - share)
}

/// An outline through places given from the left and from the bottom.
#[derive(Debug, Default)]
pub struct Path(String);

impl Path {
    pub fn start(&mut self, x: f64, y: f64) -> &mut Self {
        self.push('M', x, y)
    }

    pub fn line(&mut self, x: f64, y: f64) -> &mut Self {
        self.push('L', x, y)
    }

    fn push(&mut self, command: char, x: f64, y: f64) -> &mut Self {
        let _ = write!(self.0, "{command}{:.0} {:.0}", x * SIDE, (1.0 - y) * SIDE);
        self
    }

    /// The outline, stretched over the chart.
    pub fn draw(&self, class: &str) -> Markup {
        html! {
            svg viewBox=(format!("0 0 {SIDE} {SIDE}")) preserveAspectRatio="none" {
                path.(class) d=(self.0) {}
            }
        }
    }
}

/// A chart's words and axes.
pub struct Chart<'a> {
    pub title: &'a str,
    /// What the script knows it by, if it has anything to add.
    pub shows: Option<&'a str>,
    pub x: (&'a Axis, &'a str),
    pub y: (&'a Axis, &'a str),
}

impl Chart<'_> {
    /// The chart with its `marks`, and its `legend` beneath.
    pub fn draw(&self, marks: Markup, legend: Markup) -> Markup {
        let ((x, x_title), (y, y_title)) = (self.x, self.y);
        html! {
            figure.chart data-shows=[self.shows] data-x=(x.described()) data-y=(y.described()) {
                figcaption { (inert(self.title)) " " small { (y.titled(y_title)) } }
                div { svg role="img" aria-label=(inert(self.title)) {
                    @for (value, label) in &y.ticks {
                        @let at = up(y.at(*value));
                        line.grid x2="100%" y1=(at) y2=(at) {}
                        text.y x="-6" y=(at) dy="4" { (label) }
                    }
                    (ticks(x))
                    (marks)
                } }
                p.axis.x { (x.titled(x_title)) }
                p.legend { (legend) }
            }
        }
    }
}

/// The line, marks and labels of an axis along the bottom.
fn ticks(axis: &Axis) -> Markup {
    html! {
        line.base x2="100%" y1="100%" y2="100%" {}
        @for (value, label) in &axis.ticks {
            @let at = across(axis.at(*value));
            line.grid x1=(at) x2=(at) y2="100%" {}
            text.x x=(at) y="100%" dy="16" { (inert(label)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> Vec<&str> {
        axis.ticks.iter().map(|(_, label)| label.as_str()).collect()
    }

    #[test]
    fn ticks_are_round_and_never_minus_zero() {
        assert_eq!(labels(&Axis::linear(-900.0, 1400.0, 1e3)), ["-0.5", "0.0", "0.5", "1.0"]);
        assert_eq!(labels(&Axis::linear(-100.0, 3e6, 1e3))[..3], ["0", "1,000", "2,000"]);
        assert_eq!(labels(&Axis::logarithmic(0.5, 2e4, 1.0)), ["1", "10", "100", "1,000", "10k"]);
    }

    #[test]
    fn any_latencies_give_an_axis_that_holds_them() {
        let values = [i64::MIN, -3000, -1, 0, 1, 9000, 1 << 40, i64::MAX];
        for (index, &least) in values.iter().enumerate() {
            for &most in &values[index..] {
                let axis = Axis::latency(least, least, most);
                for value in [least as f64, most as f64] {
                    assert!(axis.holds(value), "{least} to {most}: {axis:?}");
                    assert!((0.0..=1.0).contains(&axis.at(value)), "{least} to {most}");
                }
            }
        }
    }
}
