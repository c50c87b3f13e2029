//! One worst cycle: its shares, and a timeline of every CPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dovetrace_shared::track::{Activity, Span};
use maud::{Markup, html};

use super::axis::{Axis, Path, across, ticks};
use super::frame::{key, micros_cell, table, text_cell};
use crate::analysis::timeline::Scene;
use crate::text::{inert, micros, percent};

/// How many CPUs a timeline shows: the thread's own, and the busiest others.
const MAX_LANES: usize = 8;
/// How many boxes have a name, on the thread's own CPU and on another. The shorter ones have none.
const NAMED_BOXES: (usize, usize) = (30, 10);
/// The least width of a box, and of the gap between two without names, as a share of the timeline.
const GRAIN: f64 = 0.002;
/// The height of a row, and the space between lanes, in pixels.
const ROW: usize = 18;
const SPACE: usize = 8;

/// A share of a latency or of a response.
pub struct Share<'a> {
    pub cause: &'static str,
    pub culprit: Option<&'a str>,
    pub detail: Option<String>,
    pub ns: i64,
}

/// A wake-up or a cycle.
pub struct Account<'a> {
    pub pid: i32,
    pub culprit: Option<&'a str>,
    pub cpu: u32,
    pub due_ns: u64,
    pub length_ns: i64,
    pub shares: Vec<Share<'a>>,
}

/// One CPU's part of a timeline.
struct Lane<'a> {
    cpu: u32,
    spans: &'a [Span],
    /// Each row's name. A CPU that was idle throughout has one row.
    rows: &'static [&'static str],
    top: usize,
}

impl Account<'_> {
    /// The shares in microseconds and percent.
    pub fn table(&self) -> Markup {
        let rows = html! {
            @for share in &self.shares {
                tr {
                    td.l { (key(share.cause, share.cause)) }
                    (text_cell(&match (share.culprit, share.detail.as_deref()) {
                        (Some(culprit), Some(detail)) => format!("{culprit} ({detail})"),
                        (culprit, detail) => culprit.or(detail).unwrap_or_default().into(),
                    }))
                    (micros_cell(share.ns))
                    td { (percent(share.ns as f64, self.length_ns as f64)) }
                }
            }
        };
        html! { div.shares { (table(&["<Cause", "<Who", "µs", "Share"], rows)) } }
    }

    /// The shares above what each CPU did meanwhile. Plain Linux has one stage.
    pub fn timeline(&self, scene: &Scene, two_stages: bool) -> Markup {
        let x = Axis::linear(self.since_due(scene.from_ns), self.since_due(scene.to_ns), 1e3);
        let lanes = self.lanes(scene, two_stages);
        let height = lanes.last().map_or(ROW, |lane| lane.top + lane.rows.len() * ROW) + SPACE / 2;
        let ends = [0.0, self.length_ns as f64].map(|ns| across(x.at(ns)));
        html! {
            figure.timeline {
                div { svg height=(height) role="img" aria-label="What each CPU did" {
                    @for lane in &lanes {
                        rect.lane y=(lane.top) width="100%" height=(lane.rows.len() * ROW) {}
                        text.cpu.own[lane.cpu == self.cpu] x="-78" y=(lane.top + 13) { "CPU " (lane.cpu) }
                        @for (row, name) in lane.rows.iter().enumerate() {
                            text.y x="-6" y=(lane.top + row * ROW + 13) { (name) }
                        }
                    }
                    (ticks(&x))
                    text.y x="-6" y="13" { "causes" }
                    (self.shares_row(&x))
                    @for lane in &lanes { (self.lane(lane, scene, &x)) }
                    @for at in &ends { line.end x1=(at) x2=(at) y2="100%" {} }
                } }
                p.axis.x {
                    "µs from the due instant"
                    @if scene.lanes.len() > lanes.len() {
                        "; " (scene.lanes.len() - lanes.len()) " quieter CPUs are left out"
                    }
                }
                p.legend {
                    (key("self", "this thread")) @if two_stages { (key("oob", "other out-of-band thread")) }
                    (key("task", "Linux task")) (key("irq", "interrupt")) (key("idle", "idle"))
                    span { "The causes are sums, in the order in which they began. Where a CPU has no box, nothing is known." }
                }
            }
        }
    }

    fn lanes<'s>(&self, scene: &'s Scene, two_stages: bool) -> Vec<Lane<'s>> {
        let mut lanes: Vec<_> = scene.lanes.iter().map(|(&cpu, s)| (cpu, s.as_slice())).collect();
        let busy = |spans: &[Span]| spans.iter().filter(|s| s.activity != Activity::Idle).count();
        lanes.sort_by_key(|&(cpu, spans)| Reverse((cpu == self.cpu, busy(spans))));
        lanes.truncate(MAX_LANES);
        lanes.sort_by_key(|&(cpu, _)| (cpu != self.cpu, cpu));
        let mut next_top = ROW + SPACE;
        let lane = |(cpu, spans)| {
            let rows: &[&str] = match (busy(spans), two_stages) {
                (0, _) => &[""],
                (_, true) => &["IRQ", "out-of-band", "in-band"],
                (_, false) => &["IRQ", "tasks"],
            };
            let top = next_top;
            next_top += rows.len() * ROW + SPACE;
            Lane { cpu, spans, rows, top }
        };
        lanes.into_iter().map(lane).collect()
    }

    fn lane(&self, lane: &Lane<'_>, scene: &Scene, x: &Axis) -> Markup {
        let extent = |span: &Span| (self.since_due(span.from_ns), self.since_due(span.to_ns));
        let top = |span: &Span| lane.top + row(span.activity).min(lane.rows.len() - 1) * ROW;
        let mut named = boxes(lane.spans);
        named.sort_by_key(|span| Reverse(span.to_ns.abs_diff(span.from_ns)));
        let most = if lane.cpu == self.cpu { NAMED_BOXES.0 } else { NAMED_BOXES.1 };
        let mut rest = named.split_off(most.min(named.len()));
        rest.sort_by_key(|span| span.from_ns);
        let mut strips = BTreeMap::<_, Vec<(f64, f64)>>::new();
        for span in &rest {
            let (from, to) = extent(span);
            let (left, right) = (x.at(from), x.at(to).max(x.at(from) + GRAIN));
            let strip = strips.entry((top(span), self.class(span.activity))).or_default();
            match strip.last_mut().filter(|last| left - last.1 < GRAIN) {
                Some(last) => last.1 = right,
                None => strip.push((left, right)),
            }
        }
        html! {
            @for ((top, class), stretches) in &strips { (strip(stretches, *top, class)) }
            @for span in &named {
                @let (class, label) = (self.class(span.activity), scene.label(span.activity));
                @let mark = if self.culprit == Some(&label) { " culprit" } else { "" };
                (block(x, extent(span), top(span), &format!("{class}{mark}"), &label))
            }
        }
    }

    fn since_due(&self, at_ns: u64) -> f64 {
        at_ns.wrapping_sub(self.due_ns) as i64 as f64
    }

    fn class(&self, activity: Activity) -> &'static str {
        match activity {
            Activity::InBand(pid) | Activity::OutOfBand(pid) if pid == self.pid => "self",
            Activity::Irq(_) => "irq",
            Activity::OutOfBand(_) => "oob",
            Activity::InBand(_) => "task",
            Activity::Idle | Activity::Unknown => "idle",
        }
    }

    fn shares_row(&self, x: &Axis) -> Markup {
        let placed = self.shares.iter().scan(0.0, |at, share| {
            let from = std::mem::replace(at, *at + share.ns as f64);
            Some((share, (from.min(*at), from.max(*at))))
        });
        html! {
            @for (share, extent) in placed {
                @let culprit = share.culprit.map_or(String::new(), |name| format!(": {name}"));
                (block(x, extent, 0, share.cause, &format!("{}{culprit}", share.cause)))
            }
        }
    }
}

/// Counted from the top. A lane with fewer rows has the lower ones in its last.
fn row(activity: Activity) -> usize {
    match activity {
        Activity::Irq(_) => 0,
        Activity::OutOfBand(_) => 1,
        Activity::InBand(_) | Activity::Idle | Activity::Unknown => 2,
    }
}

/// A lane's interrupts, and its tasks' stays, which go on under their interrupts.
fn boxes(spans: &[Span]) -> Vec<Span> {
    let irqs = spans.iter().filter(|span| matches!(span.activity, Activity::Irq(_)));
    let stays = spans.chunk_by(|a, b| a.task == b.task && a.to_ns == b.from_ns);
    let stays = stays.filter(|stay| stay[0].task != Activity::Unknown);
    let whole = |stay: &[Span]| Span {
        to_ns: stay[stay.len() - 1].to_ns,
        activity: stay[0].task,
        ..stay[0]
    };
    irqs.copied().chain(stays.map(whole)).collect()
}

/// Boxes without names, as one shape.
fn strip(stretches: &[(f64, f64)], top: usize, class: &str) -> Markup {
    let mut path = Path::default();
    for &(left, right) in stretches {
        path.start(left, 0.5).line(right, 0.5);
    }
    html! { svg y=(top + 1) height=(ROW - 2) { (path.draw(&format!("strip {class}"))) } }
}

/// A box, with its label inside as far as that fits, and whole where the pointer rests.
fn block(x: &Axis, (from, to): (f64, f64), top: usize, class: &str, label: &str) -> Markup {
    let (left, label) = (x.at(from), inert(label));
    let width = (x.at(to) - left).max(GRAIN);
    let room = width / label.chars().count().clamp(3, 12) as f64;
    html! {
        svg.(class) x=(across(left)) y=(top + 1) width=(across(width)) height=(ROW - 2) {
            title { (label) ", " (micros((to - from) as i64)) " µs" }
            rect {}
            @if room > 0.002 { line y2="100%" {} }
            @if room > 0.008 { text.roomy[room < 0.03] x="4" y="12" { (label) } }
        }
    }
}
