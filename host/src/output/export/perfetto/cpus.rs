//! What had each CPU: an out-of-band thread or a Linux task, and the interrupts on top of it.

use std::collections::BTreeMap;

use dovetrace_shared::track::{Activity, Span};

use super::task_name;
use super::tracks::{Group, Label, Row, Tracks};
use crate::analysis::timing::irq_name;
use crate::stream::Catalog;

/// Each CPU's current task, with all its time so far: an interrupt does not end its slice.
#[derive(Default)]
pub struct Cpus(BTreeMap<u32, Span>);

impl Cpus {
    pub fn span(&mut self, span: Span, tracks: &mut Tracks, catalog: &Catalog) {
        if let Activity::Irq(number) = span.activity {
            let name =
                irq_name(number, catalog).map_or_else(|| format!("irq {number}"), Into::into);
            let track = (Group::Cpu(span.cpu), Row::Interrupts);
            tracks.slice(track, span.from_ns, span.to_ns, Label::new(&name).number("irq", number));
        }
        match self.0.get_mut(&span.cpu) {
            Some(open) if (open.task, open.to_ns) == (span.task, span.from_ns) => {
                open.to_ns = span.to_ns
            }
            _ => self
                .0
                .insert(span.cpu, span)
                .into_iter()
                .for_each(|ended| draw_task(ended, tracks, catalog)),
        }
    }

    pub fn finish(&mut self, tracks: &mut Tracks, catalog: &Catalog) {
        std::mem::take(&mut self.0).into_values().for_each(|span| draw_task(span, tracks, catalog));
    }
}

fn draw_task(span: Span, tracks: &mut Tracks, catalog: &Catalog) {
    let (row, pid) = match span.task {
        Activity::OutOfBand(pid) => (Row::OutOfBand, pid),
        Activity::InBand(pid) => (Row::Linux, pid),
        _ => return,
    };
    let label = Label::new(&task_name(pid, catalog)).number("pid", pid);
    tracks.slice((Group::Cpu(span.cpu), row), span.from_ns, span.to_ns, label);
}
