//! The stretches in which events were lost, as finely as a chart can show them.

use std::collections::BTreeMap;

use crate::stream::Gap;

/// Each CPU's stretches in order, by the restarts before them and the CPU.
#[derive(Debug, Default)]
pub struct Losses(BTreeMap<(u32, u32), Vec<(u64, u64)>>);

impl Losses {
    /// Stretches that are less than `grain_ns` apart become one.
    pub(super) fn add(&mut self, restarts: u32, gap: &Gap, grain_ns: u64) {
        let stretches = self.0.entry((restarts, gap.cpu)).or_default();
        let from_ns = gap.from_ns.unwrap_or(0).min(gap.to_ns);
        stretches.insert(stretches.partition_point(|it| it.0 < from_ns), (from_ns, gap.to_ns));
        stretches.dedup_by(|next, last| {
            let is_near = next.0.saturating_sub(last.1) < grain_ns;
            last.1 = if is_near { last.1.max(next.1) } else { last.1 };
            is_near
        });
    }

    /// Each CPU's stretches after this many restarts.
    pub fn of(&self, restarts: u32) -> impl Iterator<Item = (u32, &[(u64, u64)])> {
        let cpus = self.0.range((restarts, 0)..=(restarts, u32::MAX));
        cpus.map(|(&(_, cpu), stretches)| (cpu, stretches.as_slice()))
    }
}
