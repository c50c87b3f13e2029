//! What the tracker says of an instant: whether a cycle was late, and which stage had the CPU.

use std::collections::{BTreeMap, VecDeque};

use dovetrace_shared::track::findings::{Broke, Class, Finding, Observer, Thread};
use dovetrace_shared::track::{Activity, Span};

/// How many stretches of each kind are remembered.
const MAX_STRETCHES: usize = 1 << 16;

/// The latest stretches of the CPUs' time that have some property.
#[derive(Debug, Default)]
pub struct Stretches {
    /// Each one's end, by its CPU and start. They do not overlap.
    ends: BTreeMap<(u32, u64), u64>,
    /// Their CPUs and starts, in the order in which they came.
    order: VecDeque<(u32, u64)>,
}

impl Stretches {
    fn add(&mut self, cpu: u32, mut from_ns: u64, mut to_ns: u64) {
        while let Some((start, end)) = self.last_from(cpu, to_ns).filter(|&(_, end)| end >= from_ns)
        {
            self.ends.remove(&(cpu, start));
            (from_ns, to_ns) = (from_ns.min(start), to_ns.max(end));
        }
        self.ends.insert((cpu, from_ns), to_ns);
        if self.order.back() != Some(&(cpu, from_ns)) {
            self.order.push_back((cpu, from_ns));
        }
    }

    fn last_from(&self, cpu: u32, at_ns: u64) -> Option<(u64, u64)> {
        self.ends.range((cpu, 0)..=(cpu, at_ns)).next_back().map(|(&(_, start), &end)| (start, end))
    }

    pub fn contain(&self, cpu: u32, at_ns: u64) -> bool {
        self.last_from(cpu, at_ns).is_some_and(|(_, end)| at_ns < end)
    }

    fn surplus(&self) -> usize {
        self.order.len().saturating_sub(MAX_STRETCHES)
    }
}

#[derive(Debug, Default)]
pub struct Moments {
    /// Late wake-ups until the thread ran, and cycles that overran or missed their deadline.
    pub late: Stretches,
    /// An out-of-band thread had the CPU, interrupted or not.
    pub out_of_band: Stretches,
    /// The most urgent class so far. As in `latency`, only its threads can be late.
    class: Class,
}

impl Moments {
    /// The end of what [`forget_oldest`](Self::forget_oldest) would forget.
    pub fn horizon_ns(&self) -> Option<u64> {
        let last_end = |kind: &Stretches| {
            kind.order
                .iter()
                .take(kind.surplus())
                .filter_map(|key| kind.ends.get(key).copied())
                .max()
        };
        last_end(&self.late).max(last_end(&self.out_of_band))
    }

    pub fn forget_oldest(&mut self) {
        for kind in [&mut self.late, &mut self.out_of_band] {
            for key in kind.order.drain(..kind.surplus()) {
                kind.ends.remove(&key);
            }
        }
    }
}

impl Observer for Moments {
    fn finding(&mut self, thread: &Thread, finding: &Finding) {
        if thread.class > self.class {
            (self.class, self.late) = (thread.class, Stretches::default());
        }
        let cpu = match finding {
            Finding::Wakeup(wakeup) if wakeup.late => wakeup.cpu,
            Finding::Cycle(cycle) if cycle.broke != Broke::default() => cycle.cpu,
            _ => return,
        };
        let (from_ns, length_ns) = finding.extent_ns();
        self.late.add(cpu, from_ns, from_ns.saturating_add_signed(length_ns.max(0)));
    }

    fn span(&mut self, span: &Span) {
        if matches!(span.task, Activity::OutOfBand(_)) {
            self.out_of_band.add(span.cpu, span.from_ns, span.to_ns);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn overlapping_stretches_join_on_their_own_cpu_only() {
        let mut stretches = super::Stretches::default();
        for (from_ns, to_ns) in [(20, 22), (30, 32), (10, 31), (12, 14)] {
            stretches.add(1, from_ns, to_ns);
        }
        let inside: Vec<_> = (0..40).filter(|&at_ns| stretches.contain(1, at_ns)).collect();
        assert_eq!(inside, (10..32).collect::<Vec<_>>());
        assert!(!stretches.contain(0, 15) && !stretches.contain(2, 15));
    }
}
