//! One case's timeline: its causes, what each CPU did meanwhile, and a usual cycle below.
//!
//! Everything on it has its time in a style property, in nanoseconds from the due instant. The
//! figure's `--from` and `--span` say what is in view, so a zoom changes only those two.

use std::cmp::Reverse;

use dovetrace_shared::track::findings::Cause;
use dovetrace_shared::track::{Activity, Name};
use maud::{Markup, html};

use super::account::Account;
use super::axis::Axis;
use super::charts::with_limit;
use super::frame::key;
use super::lanes::{Cast, Holds, Row, since_due};
use crate::analysis::timeline::{Entry, Scene, Subject, Wake, pid_of};
use crate::analysis::timing::{StageTime, ThreadLatency, Word, WorstChainCycle};
use crate::text::{counted, inert, micros};

/// How many CPUs it shows: the thread's own, those that play a part, and the busiest others.
const MAX_CPUS: usize = 8;
/// How many tasks that play no part have a row, on the thread's own CPU and on another.
const EXTRA_ROWS: (usize, usize) = (3, 1);
/// How many wake-ups get an arrow: the last ones.
const MAX_ARROWS: usize = 64;
/// Whoever has less than this part of the time is not marked as a culprit.
const CULPRIT_DIVISOR: i64 = 10;

pub fn timeline(account: Account<'_>, scene: &Scene, usual: Option<&Scene>) -> Markup {
    let Account { thread, case, .. } = account;
    let length_ns = case.length_ns.unwrap_or(0);
    let chain = scene.chain(thread.pid, case.at_ns.saturating_add_signed(length_ns.max(0)));
    let chain = &chain[chain.len().saturating_sub(MAX_ARROWS)..];
    let shares = account.shares();
    let weighty = shares.iter().filter(|it| it.ns >= length_ns / CULPRIT_DIVISOR);
    let culprits = weighty.flat_map(|it| it.culprit.into_iter().chain(it.root));
    let input = if let Entry::Chain(input, _) = &case.entry { Some(input) } else { None };
    let culprits = culprits.chain(input.and_then(|it| it.culprit.as_ref()));
    let culprits: Vec<_> = culprits.filter_map(|who| who.pid()).collect();
    let wakers: Vec<_> = chain.iter().filter_map(|wake| pid_of(wake.waker)).collect();
    let cast = Cast { pid: thread.pid, culprits: &culprits, wakers: &wakers };
    let holder = account.lock_holder();

    let labelled = shares.iter().map(|it| (it.cause, it.culprit.map(|who| &**who), it.ns));
    let mut rows = Vec::from_iter(causes(labelled));
    rows.extend(input.map(|it| stages("stages", "causes", it, |stage| stage.ns)));
    rows.extend(phases(scene, thread));
    let cpus = cpus(scene, &cast, holder.map(|(cpu, _)| cpu));
    for &cpu in &cpus {
        let extras = if cpu == case.cpu { EXTRA_ROWS.0 } else { EXTRA_ROWS.1 };
        rows.extend(cast.rows(scene, cpu, extras));
    }
    if let Some((cpu, who)) = holder {
        let holds = (cpu, who.pid().map_or(Holds::Interrupts, Holds::Task));
        mark_holder(&mut rows, holds, who, length_ns);
    }
    let arrows: Vec<_> = chain.iter().filter_map(|wake| arrow(scene, wake, &mut rows)).collect();
    let marks = html! { (losses(scene, &rows)) @for arrow in &arrows { (arrow) } };
    let own_rows = rows.len();
    rows.extend(input.map(|it| stages("usual stages", "usual", it, |stage| stage.usual_ns)));
    // Only these count from a due instant, as the usual one does.
    let usual = usual.filter(|_| matches!(case.subject, Subject::Wakeup | Subject::Cycle));
    rows.extend(usual.into_iter().flat_map(|usual| usual_rows(usual, thread)));

    let from = since_due(scene, scene.from_ns);
    let limit = account.limit().map(|(name, ns)| (name, ns as i64));
    let beyond_limit = limit.map(|(_, ns)| (ns as u64).saturating_add(from.unsigned_abs()));
    let to = with_limit(since_due(scene, scene.to_ns), beyond_limit);
    let limit = limit.filter(|&(_, ns)| ns <= to);
    let (start, end) = match case.subject {
        Subject::Wakeup => ("due", "ran"),
        Subject::Cycle | Subject::Chain => ("due", "done"),
        Subject::Stop => ("stopped", "last seen"),
        _ => ("start", "end"),
    };
    // A lower bound can lack either end.
    let (start, end) = if account.is_bound() { ("from", "at least") } else { (start, end) };
    let has = |class| rows.iter().flat_map(|row| &row.boxes).any(|it| it.1 == class);
    html! {
        figure.timeline style=(format!("--from:{from};--span:{}", to.saturating_sub(from))) {
            div.names { @for row in &rows { div class=(row.class) { (inert(&row.name)) } } }
            div.plot role="img" aria-label="What each CPU did" {
                div.ticks {
                    @for (ns, label) in Axis::linear(from as f64, to as f64, 1e3).ticks {
                        b style=(format!("--a:{ns:.0}")) { (label) }
                    }
                }
                @for row in &rows { (row.track()) }
                (marks)
                b.line.start style="--a:0" { span { (start) } }
                @if case.length_ns.is_some() {
                    b.line.end style=(format!("--a:{length_ns};--rows:{own_rows}")) { span { (end) } }
                }
                @if let Some((name, ns)) = limit {
                    b.line.limit.right[ns > from.midpoint(to)] style=(format!("--a:{ns}")) {
                        span { (name) " " (micros(ns)) " µs" }
                    }
                }
            }
            p.axis.x { "µs from " (if start == "due" { "the due instant" } else { "its start" }) }
            p.legend {
                @for (class, meaning) in [("oob", "out-of-band"), ("task", "in-band"), ("irq", "interrupt"), ("idle", "idle"), ("runnable", "woken, not yet running")] {
                    @if has(class) { (key(class, meaning)) }
                }
                @if !arrows.is_empty() { span { "↓ wakes" } }
                @if !scene.gaps.is_empty() { (key("lost", "events lost")) }
                span {
                    "The causes are sums, in the order in which they began. Where a CPU has no box, nothing is known."
                    @if scene.lanes.len() > cpus.len() {
                        " Left out: " (counted((scene.lanes.len() - cpus.len()) as u64, "quieter CPU")) "."
                    }
                }
            }
        }
    }
}

/// The thread's own first.
fn cpus(scene: &Scene, cast: &Cast<'_>, holder: Option<u32>) -> Vec<u32> {
    let own = scene.measure.cpu;
    let lost = scene.gaps.iter().map(|gap| gap.cpu);
    let mut cpus: Vec<_> = scene.lanes.keys().copied().chain(lost).chain([own]).collect();
    cpus.sort_unstable();
    cpus.dedup();
    cpus.sort_by_cached_key(|&cpu| {
        let spans = || scene.lanes.get(&cpu).into_iter().flatten();
        let plays = spans().filter_map(|span| pid_of(span.task)).any(|pid| cast.has(pid));
        let busy = spans().filter(|span| span.activity != Activity::Idle).count();
        Reverse((cpu == own, Some(cpu) == holder, plays, busy))
    });
    cpus.truncate(MAX_CPUS);
    cpus.sort_by_key(|&cpu| (cpu != own, cpu));
    cpus
}

/// Shares laid end to end from the due instant, if there are any.
fn causes<'a>(shares: impl Iterator<Item = (Cause, Option<&'a str>, i64)>) -> Option<Row> {
    let boxes = shares.map(|(cause, culprit, ns)| {
        let label = culprit.iter().fold(cause.name().into(), |all, who| format!("{all}: {who}"));
        (ns, cause.name(), label)
    });
    Some(Row::new("causes", "causes").end_to_end(boxes)).filter(|row| !row.boxes.is_empty())
}

fn stages(
    name: &str,
    class: &'static str,
    input: &WorstChainCycle,
    ns: fn(&StageTime) -> i64,
) -> Row {
    Row::new(name, class)
        .end_to_end(input.stages.iter().map(|it| (ns(it), "phase", it.thread.clone())))
}

/// The phases that the thread marked in a cycle, if there are any.
fn phases(scene: &Scene, thread: &ThreadLatency) -> Option<Row> {
    let is_cycle = matches!(scene.measure.owner.1, Subject::Cycle | Subject::UsualCycle);
    let marked = if is_cycle { scene.phases(thread.pid) } else { Vec::new() };
    let boxes = marked.into_iter().filter_map(|(from_ns, to_ns, label)| {
        let is_named = |name: Name| {
            thread.phases.iter().find(|it| it.name == String::from_utf8_lossy(name.as_bytes()))
        };
        let phase = is_named(label.text).or_else(|| is_named(label.stem))?;
        Some(((since_due(scene, from_ns), since_due(scene, to_ns)), "phase", phase.name.clone()))
    });
    Some(Row { boxes: boxes.collect(), ..Row::new("phases", "causes") })
        .filter(|it| !it.boxes.is_empty())
}

/// Marks the holder's row, and its longest box during the wait.
fn mark_holder(rows: &mut [Row], holds: (u32, Holds), who: &str, length_ns: i64) {
    for row in rows {
        if row.holds == Some((holds.0, Holds::Cpu)) {
            row.class = "cpu culprit";
        } else if row.holds == Some(holds) {
            row.class = "culprit";
            let boxes = row.boxes.iter_mut();
            if let Some(it) = boxes.max_by_key(|((from, to), ..)| length_ns.min(*to) - 0.max(*from))
            {
                (it.1, it.2) = (Cause::CoreLock.name(), format!("{who} holds the core's lock"));
            }
        }
    }
}

/// From the waker's row to that in which the thread runs next, where its wait for the CPU is added.
fn arrow(scene: &Scene, wake: &Wake, rows: &mut [Row]) -> Option<Markup> {
    let at = since_due(scene, wake.at_ns);
    let waker = pid_of(wake.waker).map_or(Holds::Interrupts, Holds::Task);
    let from = rows.iter().position(|row| row.holds == Some((wake.cpu, waker)))?;
    let own = rows.iter().enumerate().filter_map(|(place, row)| {
        let stays = row.boxes.iter().filter(|it| it.1 != "runnable" && it.0.1 > at);
        let next = stays.map(|it| it.0.0).min()?;
        (row.holds?.1 == Holds::Task(wake.pid)).then_some((next, place))
    });
    let (runs, to) = own.min()?;
    if runs > at {
        rows[to].boxes.push(((at, runs), "runnable", String::new()));
    }
    let words = format!("{} wakes {}", scene.label(wake.waker), rows[to].name);
    let style = format!("--a:{at};--row:{};--rows:{}", from.min(to), from.abs_diff(to));
    Some(html! { b.arrow.up[to < from] style=(style) aria-label=(inert(&words)) {} })
}

/// A band over a CPU's rows for each stretch in which its events were lost.
fn losses(scene: &Scene, rows: &[Row]) -> Markup {
    html! {
        @for gap in &scene.gaps {
            @let is_its = |row: &Row| row.holds.is_some_and(|(cpu, _)| cpu == gap.cpu);
            @if let Some(first) = rows.iter().position(is_its) {
                @let ends = [gap.from_ns.unwrap_or(0).max(scene.from_ns), gap.to_ns.min(scene.to_ns)];
                @let [from, to] = ends.map(|at_ns| since_due(scene, at_ns));
                @let count = rows.iter().filter(|row| is_its(row)).count();
                i.lost style=(format!("--a:{from};--b:{to};--row:{first};--rows:{count}")) { span { "events lost" } }
            }
        }
    }
}

/// On the same axis, counted from its own due instant.
fn usual_rows(usual: &Scene, thread: &ThreadLatency) -> Vec<Row> {
    let title = match usual.measure.owner.1 {
        Subject::UsualWakeup => "usual wake-up",
        _ => "usual cycle",
    };
    let shares = usual.shares.iter().map(|&(cause, ns)| (cause, None, ns));
    let boxes = causes(shares).map(|row| row.boxes).unwrap_or_default();
    let rows =
        Cast { pid: thread.pid, culprits: &[], wakers: &[] }.rows(usual, usual.measure.cpu, 1);
    let (from, to) = (since_due(usual, usual.from_ns), since_due(usual, usual.to_ns));
    let cropped = rows.into_iter().skip(1).map(|mut row| {
        row.boxes.iter_mut().for_each(|it| it.0 = (it.0.0.max(from), it.0.1.min(to)));
        Row { holds: None, ..row }
    });
    [Row { boxes, ..Row::new(title, "usual") }]
        .into_iter()
        .chain(phases(usual, thread))
        .chain(cropped)
        .collect()
}
