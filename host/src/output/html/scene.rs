//! One worst cycle: its shares, and a timeline of every CPU.

use dovetrace_shared::track::{Activity, Span};
use maud::{Markup, html};

use super::axis::{Axis, across, ticks};
use super::frame::{key, micros_cell, table, text_cell};
use crate::analysis::timeline::Scene;
use crate::output::text::{inert, micros, percent};

/// How many CPUs a timeline shows: the thread's own, and the busiest others.
const MAX_LANES: usize = 8;
/// The most boxes in a row. Past it, the shortest are left out.
const MAX_BOXES: usize = 60;
/// The height of a row, and the space between lanes, in pixels.
const ROW: usize = 18;
const SPACE: usize = 8;

/// A share of a latency or of a response.
pub struct Share<'a> {
    pub cause: &'static str,
    pub culprit: Option<&'a str>,
    pub detail: Option<&'a str>,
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
                    (text_cell(&match (share.culprit, share.detail) {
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

    /// The shares above what each CPU did meanwhile. Without Cobalt there is one stage.
    pub fn timeline(&self, scene: &Scene, cobalt: bool) -> Markup {
        let since_due = |ns: u64| ns.wrapping_sub(self.due_ns) as i64 as f64;
        let x = Axis::linear(since_due(scene.from_ns), since_due(scene.to_ns), 1e3);
        let lanes = self.lanes(scene, cobalt);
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
                    @for lane in &lanes {
                        @for (row, from_ns, to_ns, activity) in boxes(lane.spans, cobalt) {
                            @let (extent, label) = ((since_due(from_ns), since_due(to_ns)), scene.label(activity));
                            @let top = lane.top + row.min(lane.rows.len() - 1) * ROW;
                            (block(&x, extent, top, &self.class(activity, &label), &label))
                        }
                    }
                    @for at in &ends { line.end x1=(at) x2=(at) y2="100%" {} }
                } }
                p.axis.x {
                    "µs from the due instant"
                    @if scene.lanes.len() > lanes.len() {
                        "; " (scene.lanes.len() - lanes.len()) " quieter CPUs are left out"
                    }
                }
                p.legend {
                    (key("self", "this thread")) @if cobalt { (key("oob", "other Cobalt thread")) }
                    (key("task", "Linux task")) (key("irq", "interrupt")) (key("idle", "idle"))
                    span { "The causes are sums, in the order in which they began. Where a CPU has no box, nothing is known." }
                }
            }
        }
    }

    fn lanes<'s>(&self, scene: &'s Scene, cobalt: bool) -> Vec<Lane<'s>> {
        let mut lanes: Vec<_> = scene.lanes.iter().map(|(&cpu, s)| (cpu, s.as_slice())).collect();
        let busy = |spans: &[Span]| spans.iter().filter(|s| s.activity != Activity::Idle).count();
        lanes.sort_by_key(|&(cpu, spans)| std::cmp::Reverse((cpu == self.cpu, busy(spans))));
        lanes.truncate(MAX_LANES);
        lanes.sort_by_key(|&(cpu, _)| (cpu != self.cpu, cpu));
        let mut next_top = ROW + SPACE;
        let lane = |(cpu, spans)| {
            let rows: &[&str] = match (busy(spans), cobalt) {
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

    fn class(&self, activity: Activity, label: &str) -> String {
        let kind = match activity {
            Activity::InBand(pid) | Activity::OutOfBand(pid) if pid == self.pid => "self",
            Activity::Irq(_) => "irq",
            Activity::OutOfBand(_) => "oob",
            Activity::InBand(_) => "task",
            Activity::Idle | Activity::Unknown => return "idle".into(),
        };
        if self.culprit == Some(label) { format!("{kind} culprit") } else { kind.into() }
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

/// A lane's boxes as row, start, end and activity. A task's box goes on under its interrupts.
fn boxes(spans: &[Span], cobalt: bool) -> Vec<(usize, u64, u64, Activity)> {
    let irqs = spans.iter().filter(|span| matches!(span.activity, Activity::Irq(_)));
    let irqs = irqs.map(|span| (0, span.from_ns, span.to_ns, span.activity)).collect();
    let stays = spans.chunk_by(|a, b| a.task == b.task && a.to_ns == b.from_ns);
    let tasks = stays.filter(|stay| stay[0].task != Activity::Unknown).map(|stay| {
        let (task, to_ns) = (stay[0].task, stay[stay.len() - 1].to_ns);
        let in_band = !matches!(task, Activity::OutOfBand(_));
        (1 + usize::from(cobalt && in_band), stay[0].from_ns, to_ns, task)
    });
    let longest = |mut boxes: Vec<(usize, u64, u64, Activity)>| {
        boxes.sort_by_key(|&(_, from_ns, to_ns, _)| std::cmp::Reverse(to_ns.abs_diff(from_ns)));
        boxes.into_iter().take(MAX_BOXES)
    };
    longest(irqs).chain(longest(tasks.collect())).collect()
}

/// A box, with its label inside as far as that fits, and whole where the pointer rests.
fn block(x: &Axis, (from, to): (f64, f64), top: usize, class: &str, label: &str) -> Markup {
    let (left, label) = (x.at(from), inert(label));
    let width = (x.at(to) - left).max(0.002);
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
