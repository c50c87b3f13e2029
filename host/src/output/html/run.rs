//! The page of one recording.

use maud::{Markup, html};

use super::explorer::Explorer;
use super::frame::{facts, fault_cell, more, scripted_page, table};
use super::{chains, cpus, thread, timers, traces, verdict};
use crate::analysis::timeline::{Kind, Run, Subject};
use crate::analysis::timing::{Latency, ThreadLatency, Word, troubled};
use crate::text::{counted, duration, grouped, inert, loss, micros, wall_clock};

/// How many threads a page lists.
pub const MAX_LISTED_THREADS: usize = 200;
/// How many of those that have no finding get a section.
pub const MAX_HEALTHY_THREADS: usize = 12;

/// The page of the recording called `title`. It opens with a night's `judgement`, if there is one.
pub fn run_page(title: &str, run: &Run, judgement: Option<Markup>) -> String {
    let mut threads = troubled(&run.latency.threads);
    let count = threads.len();
    threads.extend(run.latency.threads.iter().filter(|thread| !thread.has_trouble()));
    let cases = |thread: &ThreadLatency| run.cases.get(&thread.life).into_iter().flatten();
    let is_notable = |thread: &ThreadLatency| {
        thread.is_notable() || cases(thread).any(|case| case.subject == Subject::Chain)
    };
    threads[count..].sort_by_key(|thread| {
        (
            cases(thread).all(|case| case.kind != Kind::ChainMiss),
            !is_notable(thread),
            !thread.is_measured(),
        )
    });
    threads.truncate(MAX_LISTED_THREADS);
    let notable = threads.iter().filter(|thread| is_notable(thread)).count();
    let healthy = threads[notable..].iter().filter(|thread| thread.is_measured());
    let detailed = &threads[..notable + healthy.take(MAX_HEALTHY_THREADS).count()];

    let mut explorer = Explorer::new(run, title, detailed.len());
    let worst = detailed.first().and_then(|thread| explorer.accounts(thread).next());
    let link = html! {
        @if let Some(worst) = worst { p { a href=(format!("#{}", worst.id())) { "Go to the worst case" } } }
    };
    let body = html! {
        @if let Some(judgement) = &judgement { (judgement) }
        (verdict::opening(&run.latency, &run.warnings, link, judgement.is_some()))
        nav {
            @if !threads.is_empty() { a href="#threads" { "Threads" } }
            @if !run.latency.chains.is_empty() { a href="#chains" { "Chains" } }
            @if !run.latency.cpus.is_empty() { a href="#cpus" { "CPUs" } }
            a href="#events" { "Events" } a href="#recording" { "Recording" }
        }
        @if !threads.is_empty() {
            section #threads {
                h2 { "Threads " small { "latency in µs" } }
                (overview(&threads, detailed.len()))
                (more(threads.len(), run.latency.threads.len() as u64, "threads"))
                (harmless(&run.latency))
            }
        }
        (traces::reported(&run.latency))
        (chains::section(&explorer))
        @for (index, thread) in detailed.iter().enumerate() { (thread::section(&mut explorer, index, thread)) }
        (timers::section(&run.latency))
        (traces::silences(&run.latency))
        (traces::ran(&run.latency))
        (cpus::time(&run.latency))
        (cpus::events(&run.counts))
        section #recording { h2 { "Recording" } (recording(run)) }
    };
    let data = explorer.pack(body.0.len());
    scripted_page("latency report", title, body, &data)
}

/// The first `detailed` threads have a section.
fn overview(threads: &[&ThreadLatency], detailed: usize) -> Markup {
    let rows = html! {
        @for (index, thread) in threads.iter().enumerate() {
            @let (latency, totals) = (thread.latency_ns, thread.totals);
            tr.troubled[thread.has_trouble()] {
                td.l {
                    a href=[(index < detailed).then(|| format!("#thread-{index}"))] { (inert(&thread.name)) }
                    @for stop in &thread.stops { " " b.bad { (stop.kind.name()) } }
                    @if thread.never_sleeps { " " small { "never sleeps" } }
                }
                (fault_cell(totals.late)) (fault_cell(totals.overruns))
                @if thread.deadline_ns.is_some() { (fault_cell(totals.deadline_misses)) }
                @else { td.nil { "–" } }
                (fault_cell(totals.mode_switches))
                td.nil[totals.lock_waits == 0] { (grouped(totals.lock_waits)) }
                @for ns in [latency.max, latency.p99, latency.mean, latency.min] {
                    @if thread.wakeups == 0 { td.nil { "–" } }
                    @else { td { @if totals.at_least > 0 { "≥ " } (micros(ns)) } }
                }
                td { (grouped(thread.wakeups)) } td { (thread.pid) }
            }
        }
    };
    let faults = ["<Thread", "Late", "Overruns", "Deadline misses", "Mode switches", "Lock waits"];
    table(&[faults, ["Max", "99%", "Mean", "Min", "Wake-ups", "Pid"]].concat(), rows)
}

fn harmless(latency: &Latency) -> Markup {
    let count = latency.sum(|thread| thread.totals.benign_mode_switches);
    html! {
        @if count > 0 {
            p.note {
                "Harmless, and not counted: " (counted(count, "mode switch"))
                " at a thread's start or exit, or with no real-time priority."
            }
        }
    }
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
        ("Duration", Some(run.counts.duration_ns).filter(|&ns| ns > 0).map(duration)),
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
