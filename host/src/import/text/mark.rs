//! Lines that are no events and say something about the trace.

use super::lines::without_end;
use super::{graph, ipipe};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Lost {
        cpu: u32,
        count: Option<u64>,
    },
    /// tracefs's header, with how many events the rings had lost in all.
    Header {
        overwritten: u64,
        cpus: Option<u64>,
    },
    Cpus(u64),
    /// Someone left lines out here.
    Omission,
    /// The rest of a header.
    Comment,
}

impl Mark {
    pub fn parse(line: &str) -> Option<Self> {
        let line = without_end(line);
        let cpus = || line.strip_prefix("cpus=")?.parse().ok().map(Self::Cpus);
        let is_comment = line == "#"
            || line.starts_with("# ")
            || line.starts_with("#####")
            || line.starts_with("version = ")
            || graph::is_decoration(line)
            || ipipe::is_legend(line)
            || (line.starts_with("CPU ") && line.ends_with(" is empty"));
        let is_omission = line == "--"
            || matches!(
                line.trim_matches(['[', ']', '(', ')', '<', '>', '-', ' ']),
                "..." | "...." | "....." | "…" | "snip" | "SNIP"
            );
        lost(line)
            .or_else(|| header(line))
            .or_else(cpus)
            .or(is_comment.then_some(Self::Comment))
            .or(is_omission.then_some(Self::Omission))
    }
}

/// The kernel's `CPU:1 [LOST 12 EVENTS]` or trace-cmd's `CPU:1 [12 EVENTS DROPPED]`.
fn lost(line: &str) -> Option<Mark> {
    let (before, rest) = line.split_once("CPU:")?;
    let (cpu, rest) = rest.split_once(" [")?;
    let (inside, _) = rest.split_once(']')?;
    let count = inside
        .strip_suffix("EVENTS DROPPED")
        .or_else(|| inside.strip_prefix("LOST")?.strip_suffix("EVENTS"))?;
    let is_console_text = before.starts_with("# ") && before != "# ";
    (!is_console_text)
        .then_some(Mark::Lost { cpu: cpu.parse().ok()?, count: count.trim().parse().ok() })
}

fn header(line: &str) -> Option<Mark> {
    let latency_format = || Some(line.strip_prefix("# latency: ")?.split_once(" us, #")?.1);
    let figures =
        line.strip_prefix("# entries-in-buffer/entries-written:").or_else(latency_format)?;
    let mut words = figures.split([' ', ',', ')']).filter(|word| !word.is_empty());
    let (kept, written) = words.next()?.split_once('/')?;
    let overwritten = written.parse::<u64>().ok()?.saturating_sub(kept.parse().ok()?);
    let cpus = words.find_map(|word| word.strip_prefix("#P:")?.parse().ok());
    Some(Mark::Header { overwritten, cpus })
}
