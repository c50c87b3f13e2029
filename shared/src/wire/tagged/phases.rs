//! The tags of a thread's phases.

use super::field::{Key, Raw, Skipped, Unread, Writer};
use super::value::*;
use crate::track::phases::{PhaseShare, PhaseSums};

/// Some of the counts of a phase's lengths, on the coarse scale.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PhaseBuckets {
    /// The thread's serial number.
    pub serial: u64,
    /// The phase's number.
    pub number: u8,
    /// Buckets with their counts.
    pub counts: heapless::Vec<(i32, u64), MAX_BUCKETS>,
}

section!(PhaseBuckets { 1 serial, 2 number, 3 counts });
section!(PhaseSums { 1 serial, 2 number, 3 name, 4 ns, 5 losses });
section!(PhaseShare { 1 number, 2 times, 3 after_ns, 4 ns });

impl Pooled for PhaseShare {
    /// The time of one that there is no room for counts as unmarked.
    fn pool(&mut self, _: Self) {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::track::Spread;
    use crate::track::findings::{Cycle, Finding, Thread};
    use crate::wire::tagged::Message;

    #[test]
    fn the_first_samples_of_phases_read_as_they_were_written() {
        let ns = Spread { count: 3, min_ns: 4, max_ns: 5, sum_ns: 6 };
        let phases = [PhaseShare { number: 1, times: 2, after_ns: 3, ns: 4 }].into();
        let cycle = Finding::Cycle(Cycle { phases, ..Cycle::default() });
        let sums = PhaseSums { serial: 1, number: 2, name: "read".into(), ns, losses: 7 };
        let buckets = PhaseBuckets { serial: 1, number: 2, counts: [(3, 4), (5, 6)].into() };
        let samples = [
            (Message::Phase(sums), "7f023d1602010402070472656164090802030408060a080c0a07"),
            (Message::PhaseBuckets(buckets), "7f023f10020104020704020604040704020a0406"),
            (Message::Finding((Thread::default(), cycle)), "7f020b0e050c050a29080201040206030804"),
        ];
        for (message, stored) in samples {
            let mut bytes = [0; 64];
            let length = message.write(&mut bytes).unwrap();
            let hex: String = bytes[..length].iter().map(|byte| format!("{byte:02x}")).collect();
            assert_eq!(hex, stored);
            assert_eq!(Message::read(&bytes[..length]).tagged, Some(message));
        }
    }
}
