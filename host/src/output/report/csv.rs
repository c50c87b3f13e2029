//! The report as CSV: one count a row, with no separators in numbers.

use serde::Serialize;

use crate::analysis::counts::{Counts, CpuCounts};
use crate::text::inert;

#[derive(Debug, Default, Serialize)]
struct Row {
    cpu: Option<u32>,
    kind: &'static str,
    name: String,
    pid: Option<i32>,
    count: Option<u64>,
    per_second: Option<String>,
}

/// The report for a spreadsheet or a script.
pub fn csv(counts: &Counts) -> Result<Vec<u8>, ::csv::Error> {
    let mut facts = vec![("duration_ns", counts.duration_ns), ("restarts", counts.restarts)];
    if let Some(windows) = &counts.watch {
        facts.extend([("windows", windows.count), ("dropped_windows", windows.dropped)]);
    }
    let facts = facts.into_iter().map(|(name, count)| Row {
        kind: "recording",
        name: name.into(),
        count: Some(count),
        ..Row::default()
    });
    let mut out = Vec::new();
    let mut writer = ::csv::Writer::from_writer(&mut out);
    for row in facts.chain(counts.cpus.iter().flat_map(|cpu| rows(counts, cpu))) {
        writer.serialize(row)?;
    }
    writer.flush()?;
    drop(writer);
    Ok(out)
}

fn rows(counts: &Counts, cpu: &CpuCounts) -> Vec<Row> {
    let row = |kind, name: &str, count: Option<u64>| Row {
        cpu: Some(cpu.cpu),
        kind,
        name: cell(name),
        pid: None,
        count,
        per_second: count.and_then(|n| counts.per_second(n)).map(|rate| format!("{rate:.3}")),
    };
    let mut rows = vec![
        row("total", "events", Some(cpu.total)),
        row("total", "mode_switches", Some(cpu.mode_switches)),
        row("total", "lost", cpu.lost),
        row("lost", "kernel", Some(cpu.loss.kernel)),
        row("lost", "agent", Some(cpu.loss.agent)),
        row("lost", "link", Some(cpu.loss.link)),
    ];
    rows.extend(cpu.events.iter().map(|event| row("event", &event.name, Some(event.count))));
    rows.extend(cpu.tasks.iter().map(|task| {
        let row = Row { pid: Some(task.pid), ..row("task", &task.name, Some(task.count)) };
        match counts.watch {
            Some(_) => Row { kind: "task_in_windows", per_second: None, ..row },
            None => row,
        }
    }));
    rows
}

/// `name` so that no spreadsheet takes it for a formula.
fn cell(name: &str) -> String {
    let name = inert(name);
    let formula = name.trim_start().starts_with(['=', '+', '-', '@']);
    if formula { format!("'{name}") } else { name.into() }
}
