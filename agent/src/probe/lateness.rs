//! How late a timer's interrupt must be for the probe to spend time on its stack.

/// An interrupt is late at `FAR_OUT` times the usual delay, and never below `LEAST` times.
const FAR_OUT: u64 = 8;
const LEAST: u64 = 2;

/// Learns the usual delay of this board's timer interrupts.
pub struct Lateness {
    /// Tends to the median.
    usual_ns: Option<u64>,
    /// The lowest latency that makes a wake-up late.
    threshold_ns: u64,
}

impl Lateness {
    /// Nothing is learnt yet.
    pub fn new(threshold_ns: u64) -> Self {
        Self { usual_ns: None, threshold_ns }
    }

    /// Takes how long after its date a timer expired. One that had slack may be early.
    pub fn add(&mut self, delay_ns: i64) {
        let Ok(delay_ns @ 1..) = u64::try_from(delay_ns) else { return };
        let usual_ns = self.usual_ns.get_or_insert(delay_ns.min(self.threshold_ns));
        let step_ns = *usual_ns / 32 + 1;
        *usual_ns = delay_ns.max(usual_ns.saturating_sub(step_ns)).min(*usual_ns + step_ns);
    }

    /// The limit: at most half of the threshold, unless the usual delay is so long that most
    /// interrupts would be over that.
    pub fn limit_ns(&self) -> u32 {
        let half_ns = self.threshold_ns / 2;
        let limit = |usual_ns: u64| (FAR_OUT * usual_ns).min(half_ns).max(LEAST * usual_ns);
        self.usual_ns.map_or(half_ns, limit).try_into().unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_the_board_and_not_its_spikes() {
        for (usual_ns, expected_ns) in [(1000, 8000), (10_000, 25_000), (100_000, 200_000)] {
            let mut lateness = Lateness::new(50_000);
            assert_eq!(lateness.limit_ns(), 25_000);
            for _ in 0..100 {
                let delays = [3_000_000, -40_000, usual_ns, usual_ns, usual_ns];
                delays.into_iter().for_each(|ns| lateness.add(ns));
            }
            assert_eq!(lateness.limit_ns(), expected_ns);
        }
    }
}
