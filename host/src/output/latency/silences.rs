//! Silences, each between the two events that frame it.

use super::Excerpts;
use crate::analysis::timing::{Side, Silence};
use crate::output::layout::paragraph;
use crate::text::{counted, inert, instant};

pub fn text(silences: &[Silence], excerpts: Excerpts<'_>) -> String {
    if silences.is_empty() {
        return String::new();
    }
    let account = |silence: &Silence| {
        let around = excerpts(silence.from_ns, silence.end_ns());
        let sides = || format!("    {}\n    {}\n", line(&silence.before), line(&silence.after));
        paragraph(2, &silence.verdict) + &if around.is_empty() { sides() } else { around }
    };
    let accounts: Vec<_> = silences.iter().map(account).collect();
    format!("{}:\n{}", counted(silences.len() as u64, "silence"), accounts.join("\n"))
}

/// The event on one side of a silence, as the kernel would print it, and made inert.
pub fn line(side: &Side) -> String {
    let Side { cpu, pid, event, flags, details, .. } = side;
    let task = side.task.as_deref().unwrap_or_default();
    let start = format!("{task}-{pid} [{cpu:03}] {flags}");
    let line = format!("{} {}: {event}: {details}", start.trim_end(), instant(side.at_ns));
    inert(line.trim_end_matches([':', ' '])).into_owned()
}
