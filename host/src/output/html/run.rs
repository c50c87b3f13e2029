//! The page of one recording.

use maud::{Markup, html};

use super::frame::{facts, fault_cell, micros_cell, more, page, table};
use super::{cpus, thread, timers, verdict};
use crate::analysis::timeline::Run;
use crate::analysis::timing::{ThreadLatency, Word, troubled};
use crate::text::{duration, grouped, inert, loss, wall_clock};

/// How many threads the page's table lists.
pub const MAX_LISTED_THREADS: usize = 200;
/// How many of them get a section with charts.
pub const MAX_DETAILED_THREADS: usize = 12;

/// The page of the recording called `title`.
pub fn run_page(title: &str, run: &Run) -> String {
    let mut threads = troubled(&run.latency.threads);
    let count = threads.len();
    threads.extend(run.latency.threads.iter().filter(|thread| !thread.has_trouble()));
    threads[count..].sort_by_key(|thread| !thread.is_notable());
    threads.truncate(MAX_LISTED_THREADS);
    let worth_a_section = |thread: &ThreadLatency| thread.is_measured() || thread.is_notable();
    let detailed: Vec<_> = (0..threads.len())
        .filter(|&index| worth_a_section(threads[index]))
        .take(MAX_DETAILED_THREADS)
        .collect();
    let body = html! {
        (verdict::opening(&run.latency, &run.warnings))
        nav {
            @if !threads.is_empty() { a href="#threads" { "Threads" } }
            @if !run.latency.cpus.is_empty() { a href="#cpus" { "CPUs" } }
            a href="#events" { "Events" } a href="#recording" { "Recording" }
        }
        @if !threads.is_empty() {
            section #threads {
                h2 { "Threads " small { "latency in µs" } }
                (overview(&threads, &detailed))
                (more(threads.len(), run.latency.threads.len() as u64, "threads"))
            }
        }
        @for &index in &detailed { (thread::section(run, index, threads[index])) }
        (timers::section(&run.latency))
        (cpus::time(&run.latency))
        (cpus::events(&run.counts))
        section #recording { h2 { "Recording" } (recording(run)) }
    };
    page("latency report", title, body)
}

fn overview(threads: &[&ThreadLatency], detailed: &[usize]) -> Markup {
    let rows = html! {
        @for (index, thread) in threads.iter().enumerate() {
            @let (latency, totals) = (thread.latency_ns, thread.totals);
            tr {
                td.l {
                    @if detailed.contains(&index) {
                        a href=(format!("#thread-{index}")) { (inert(&thread.name)) }
                    } @else { (inert(&thread.name)) }
                    @for stop in &thread.stops { " " b.bad { (stop.kind.name()) } }
                    @if thread.never_sleeps { " " small { "never sleeps" } }
                }
                td { (thread.pid) } td { (grouped(thread.wakeups)) }
                @for ns in [latency.min, latency.mean, latency.p99, latency.max] {
                    @if thread.wakeups > 0 { (micros_cell(ns)) } @else { td.faint { "–" } }
                }
                (fault_cell(totals.late)) (fault_cell(totals.overruns))
                @if thread.deadline_ns.is_some() { (fault_cell(totals.deadline_misses)) }
                @else { td.faint { "–" } }
                td.faint[totals.lock_waits == 0] { (grouped(totals.lock_waits)) }
                (fault_cell(totals.mode_switches))
            }
        }
    };
    let figures = ["<Thread", "Pid", "Wake-ups", "Min", "Mean", "99%", "Max"];
    let faults = ["Late", "Overruns", "Deadline misses", "Lock waits", "Mode switches"];
    table(&[&figures[..], &faults].concat(), rows)
}

fn recording(run: &Run) -> Markup {
    let (latency, board) = (&run.latency, &run.latency.recording);
    let began = board.wall_clock_offset_ns.and_then(|ns| ns.checked_add_unsigned(latency.start_ns));
    let mode = match (&latency.watch, board.replay) {
        (Some(_), true) => "watch, on a replay",
        (Some(_), false) => "watch",
        (None, true) => "every event, from a replay",
        (None, false) => "every event",
    };
    let known = [
        ("Began", began.and_then(wall_clock)),
        ("Duration", Some(duration(run.counts.duration_ns))),
        ("Mode", Some(mode.into())),
        ("Events", Some(grouped(run.counts.total()))),
        ("Lost", Some(loss(latency.loss))),
        ("Restarts", (run.counts.restarts > 0).then(|| grouped(run.counts.restarts))),
        ("Kernel", board.kernel.clone()),
        ("Xenomai", board.xenomai.clone()),
        ("Machine", board.machine.clone()),
        ("CPUs", Some(board.cpus.to_string())),
        ("Command line", board.cmdline.clone()),
        ("Trace clock", board.clock.clone()),
        ("The core's usual path", latency.usual_path_ns.map(duration)),
        ("Gravity", board.gravity_ns.map(duration)),
    ];
    facts(&known.into_iter().filter_map(|(label, value)| Some((label, value?))).collect::<Vec<_>>())
}
