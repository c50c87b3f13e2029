//! The events of chosen stretches of a recording.

use std::collections::BTreeMap;

use super::Printer;
use crate::stream::{Catalog, Consumer, Event, Flow};

/// The most lines of one excerpt.
const MAX_LINES: usize = 500;

#[derive(Debug, Default)]
struct Excerpt {
    lines: Vec<(u64, String)>,
    left_out: u64,
}

/// Consumes a stream, and keeps the lines of all CPUs' events in and around some stretches.
#[derive(Debug)]
pub struct Excerpts {
    printer: Printer,
    margin_ns: u64,
    longest_ns: u64,
    /// By each stretch's first and last instant.
    stretches: BTreeMap<(u64, u64), Excerpt>,
}

impl Excerpts {
    /// For stretches from one instant to another, each with a margin on both sides.
    pub fn new(stretches: impl IntoIterator<Item = (u64, u64)>, margin_ns: u64) -> Self {
        let stretches: BTreeMap<_, _> =
            stretches.into_iter().map(|it| (it, Excerpt::default())).collect();
        let longest_ns = stretches.keys().map(|(from, to)| to.saturating_sub(*from)).max();
        Self {
            printer: Printer::default(),
            margin_ns,
            longest_ns: longest_ns.unwrap_or(0),
            stretches,
        }
    }

    /// A stretch's lines, with a mark where it begins.
    pub fn text(&self, from_ns: u64, to_ns: u64) -> String {
        let Some(Excerpt { lines, left_out }) = self.stretches.get(&(from_ns, to_ns)) else {
            return String::new();
        };
        if lines.is_empty() {
            return "    No events were kept from around it.\n".into();
        }
        // A watch's windows come in any order.
        let mut lines: Vec<_> = lines.iter().map(|(at_ns, line)| (*at_ns, line.as_str())).collect();
        lines.insert(0, (from_ns, "    ---- due ----"));
        lines.sort_by_key(|&(at_ns, _)| at_ns);
        let rest =
            (*left_out > 0).then(|| format!("    ... and {left_out} more; `print` shows all\n"));
        lines.iter().map(|(_, line)| format!("{line}\n")).chain(rest).collect()
    }
}

impl Consumer for Excerpts {
    fn event(&mut self, event: &Event<'_>, catalog: &Catalog) -> Flow {
        let earliest_end_ns = event.at_ns.saturating_sub(self.margin_ns);
        let starts = (earliest_end_ns.saturating_sub(self.longest_ns), 0)
            ..=(event.at_ns.saturating_add(self.margin_ns), u64::MAX);
        for (_, excerpt) in
            self.stretches.range_mut(starts).filter(|((_, to), _)| *to >= earliest_end_ns)
        {
            match excerpt.lines.len() {
                MAX_LINES.. => excerpt.left_out += 1,
                _ => excerpt.lines.push((event.at_ns, self.printer.line(event, catalog))),
            }
        }
        Flow::Continue(())
    }
}
