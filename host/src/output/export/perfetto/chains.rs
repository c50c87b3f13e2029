//! Each input's way through a chain of threads, as a slice with one inside it for each stage.

use dovetrace_shared::track::chains::{ChainCycle, Stage};
use rustc_hash::FxHashMap;

use super::tracks::{Group, Label, Row, Tracks};
use crate::analysis::timing::{ChainIdentity, Latency, blame_stage, identity_of};
use crate::stream::Catalog;

/// The most inputs that are drawn side by side.
const MAX_LANES: usize = 16;

#[derive(Default)]
pub struct Chains {
    pub restarts: u32,
    /// Each chain's group, and up to when each of its tracks is taken.
    drawn: FxHashMap<(u32, ChainIdentity), (Group, [u64; MAX_LANES])>,
    /// Whether a chain of the result has found no room.
    pub is_crowded: bool,
}

impl Chains {
    pub fn cycle(&mut self, cycle: &ChainCycle, tracks: &mut Tracks, catalog: &Catalog) {
        let life = (self.restarts, identity_of(cycle));
        if !self.drawn.contains_key(&life) {
            self.drawn.extend(tracks.add_chain().map(|group| (life, (group, [0; MAX_LANES]))));
        }
        let Some((group, lanes)) = self.drawn.get_mut(&life) else { return };
        if !cycle.has_times() {
            let label = Label::new("unmeasured").number("inputs", cycle.unmeasured);
            return tracks.instant((*group, Row::Unmeasured), cycle.due_ns, label);
        }
        // In a deep pipeline, the next input starts before this one is through.
        let Some(lane) = lanes.iter().position(|&end_ns| end_ns <= cycle.due_ns) else { return };
        let track = (*group, Row::EndToEnd(lane as u8));
        let end_ns = cycle.due_ns.saturating_add_signed(cycle.end_to_end_ns().max(0));
        lanes[lane] = end_ns;
        let label = Label::new(if cycle.missed_deadline { "deadline miss" } else { "end to end" })
            .number("end_to_end_ns", cycle.end_to_end_ns())
            .flag("estimated", cycle.estimated)
            .flag("at_least", cycle.unmeasured > 0);
        tracks.slice(track, cycle.due_ns, end_ns, label);
        let mut at_ns = cycle.due_ns;
        for stage in &cycle.stages {
            let from_ns = at_ns.max(cycle.due_ns).min(end_ns);
            at_ns = at_ns.saturating_add_signed(stage.ns);
            tracks.slice(track, from_ns, at_ns.min(end_ns), stage_label(stage, catalog));
        }
    }

    /// Keeps the chains that the result tells of. Which those are is known only at the end.
    pub fn finish(&mut self, latency: &Latency, tracks: &mut Tracks) {
        for chain in &latency.chains {
            match self.drawn.remove(&chain.life) {
                Some((group, _)) => tracks.name(group, &chain.title()),
                None => self.is_crowded |= !chain.worst.is_empty(),
            }
        }
        self.drawn.drain().for_each(|(_, (group, _))| tracks.erase_chain(group));
    }
}

/// A stage that took over a tenth more than usual says why.
fn stage_label(stage: &Stage, catalog: &Catalog) -> Label {
    let label = Label::new(&String::from_utf8_lossy(stage.name.as_bytes()))
        .number("pid", stage.pid)
        .number("cpu", stage.cpu);
    let Some(usual_ns) = stage.usual_ns else { return label };
    let (label, (cause, culprit, root)) = (label.number("usual_ns", usual_ns), blame_stage(stage));
    let is_long = stage.ns.saturating_sub(usual_ns) > usual_ns / 10;
    if is_long { label.blame(cause, culprit, catalog).root(root, catalog) } else { label }
}
