//! Chains of threads: a table of all, and each in detail.

use dovetrace_shared::track::findings::Release;

use super::thread::section;
use super::{Excerpts, histogram};
use crate::analysis::timing::{Chain, StageShare, StageTime, WorstChainCycle};
use crate::output::layout::{headed_table, paragraph};
use crate::text::{counted, duration, grouped, inert, instant, micros, percent};

pub fn overview(chains: &[Chain]) -> String {
    let row = |chain: &Chain| {
        let times = chain.end_to_end_ns;
        let time = |ns| if chain.count > 0 { micros(ns) } else { "-".into() };
        let mut row = vec![chain.title(), grouped(chain.count)];
        row.extend([times.min, times.mean, times.max].map(time));
        row.push(chain.deadline_ns.map_or("-".into(), |_| grouped(chain.deadline_misses)));
        row.push(grouped(chain.unmeasured));
        row
    };
    let head = ["chain, end to end", "inputs", "min", "mean", "max µs", "missed", "unmeasured"];
    headed_table(0, "<>>>>>>", &head, chains.iter().map(row))
}

/// One chain in detail; nothing if no input went through it.
pub fn text(chain: &Chain, excerpts: Excerpts<'_>) -> String {
    if chain.count == 0 && chain.unmeasured == 0 && chain.worst.is_empty() {
        return String::new();
    }
    let from = match chain.released_by {
        Release::Timer => "a timer's date",
        Release::Irq => "an interrupt",
        Release::Thread => "its first thread's wake-up",
    };
    let title = format!("== {} (from {from})\n", inert(&chain.title()));
    let unmeasured = (chain.unmeasured > 0).then(|| {
        let inputs = counted(chain.unmeasured, "input");
        let why = "a backlog or a fan-in left unclear which output each led to";
        paragraph(0, &format!("Not measured: {inputs}, as {why}."))
    });
    let account = |it: &WorstChainCycle| account(2, it) + &excerpts(it.due_ns, it.end_ns());
    let deadline = chain.deadline_ns.map(|ns| format!(" (over {})", duration(ns)));
    let misses = chain.worst.iter().filter(|it| it.missed_deadline).map(account);
    let longest = chain.worst.first().filter(|_| !chain.has_trouble());
    let parts = [
        title + &times(chain),
        histogram::text(2, &chain.histogram),
        unmeasured.unwrap_or_default(),
        section(chain.deadline_misses, "deadline miss", &deadline.unwrap_or_default(), misses),
        longest
            .map(|it| format!("The longest that was measured:\n{}", account(it)))
            .unwrap_or_default(),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn times(chain: &Chain) -> String {
    let all = chain.end_to_end_ns;
    let mut whole = vec!["end to end".into(), String::new()];
    whole.extend([all.min, all.mean, all.p50, all.p99, all.p999, all.max].map(micros));
    let stage = |StageShare { thread, ns, share }: &StageShare| {
        let mut row = vec![thread.clone(), percent(*share, 1.0), micros(ns.min), micros(ns.mean)];
        row.resize(whole.len() - 1, String::new());
        row.push(micros(ns.max));
        row
    };
    let rows = [whole.clone()].into_iter().chain(chain.stages.iter().map(stage));
    let head = ["µs", "share", "min", "mean", "p50", "p99", "p99.9", "max"];
    headed_table(2, "<>>>>>>>", &head, rows.filter(|_| chain.count > 0))
}

/// One input's verdict and stages, each line indented.
pub fn account(indent: usize, cycle: &WorstChainCycle) -> String {
    let row = |it: &StageTime| {
        let share = percent(it.ns as f64, cycle.end_to_end_ns as f64);
        vec![it.thread.clone(), it.cpu.to_string(), micros(it.ns), share, micros(it.usual_ns)]
    };
    let estimated = if cycle.estimated { " (estimated)" } else { "" };
    let head = ["stage", "CPU", "µs", "share", "usual µs"];
    paragraph(indent, &cycle.verdict)
        + &paragraph(indent + 2, &format!("Due at {}{estimated}:", instant(cycle.due_ns)))
        + &headed_table(indent + 2, "<>>>>", &head, cycle.stages.iter().map(row))
}
