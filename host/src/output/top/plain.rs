//! A pulse as plain lines, for a pipe or a log.

use super::Origin;
use super::cells::{self, CHAIN_COLUMNS, CPU_COLUMNS, Cell, THREAD_COLUMNS, WORST_HEADS};
use crate::analysis::timeline::Pulse;
use crate::analysis::timing::Chain;
use crate::output::latency;
use crate::output::layout::{headed_table, paragraph, table};
use crate::text::inert;

/// How many of the worst cycles are listed.
const WORST: usize = 5;

/// The same figures as the screen's, in full.
pub fn plain(pulse: &Pulse, origin: &Origin) -> String {
    let rates = if pulse.whole { "; rates are of all of it" } else { "" };
    let title = format!("{}: {}{rates}", inert(&origin.name), cells::state(pulse, origin));
    let link = cells::link(origin).map_or(String::new(), |link| link + "  ");
    let verdict = paragraph(0, &(cells::status(pulse) + &pulse.verdict.text));
    let mut parts =
        vec![verdict, cpus(pulse), threads(pulse), chains(pulse), phases(pulse), worst(pulse)];
    parts.retain(|part| !part.is_empty());
    format!("{title}\n{link}{}\n\n{}\n", cells::loss(pulse), parts.join("\n").trim_end())
}

/// Every CPU's figures.
pub fn cpus(pulse: &Pulse) -> String {
    let mut rows = vec![CPU_COLUMNS.map(|(head, _)| head.into()).to_vec()];
    rows.extend(pulse.cpus.iter().map(|cpu| cells::cpu(cpu).map(Cell::full).to_vec()));
    table(0, ">>>>>", &rows)
}

fn threads(pulse: &Pulse) -> String {
    if pulse.processes.is_empty() {
        return "No real-time thread has been seen.\n".into();
    }
    let heads = ["THREAD", "PID"].into_iter().chain(THREAD_COLUMNS.map(|(head, _)| head));
    let mut rows = vec![heads.map(Into::into).collect()];
    for thread in pulse.processes.iter().flat_map(|process| &process.threads) {
        let figures = cells::thread(thread).map(Cell::full);
        rows.push([&[thread.name.clone(), thread.pid.to_string()][..], &figures].concat());
    }
    table(0, "<>>>>>>>>>>>", &rows)
}

fn chains(pulse: &Pulse) -> String {
    let heads = [&["CHAIN"][..], &CHAIN_COLUMNS.map(|(head, _)| head)].concat();
    let row = |chain: &Chain| [&[chain.title()][..], &cells::chain(chain).map(Cell::full)].concat();
    headed_table(0, "<>>>>>", &heads, pulse.chains.iter().map(row))
}

/// The phases of each thread that marks any.
pub fn phases(pulse: &Pulse) -> String {
    let threads = pulse.processes.iter().flat_map(|process| &process.threads);
    let tables = threads.filter(|thread| !thread.phases.is_empty()).map(|thread| {
        let table = latency::phases::of_thread(2, &thread.phases);
        format!("{} (pid {})\n{table}", inert(&thread.name), thread.pid)
    });
    tables.collect::<Vec<_>>().join("\n")
}

fn worst(pulse: &Pulse) -> String {
    if pulse.worst.is_empty() {
        return String::new();
    }
    let mut rows = vec![WORST_HEADS.map(Into::into).to_vec()];
    rows.extend(pulse.worst.iter().take(WORST).map(|worst| cells::worst(worst).to_vec()));
    table(0, "><><", &rows)
}
