//! What trends and scenes need of a wake-up or a cycle.

use dovetrace_shared::track::{Class, Finding, Thread};

/// Tells a thread from all others: the restarts of the stream before it, and its serial number.
pub type Life = (u32, u64);

/// A thread's class, whether it broke a limit, and how long it took. Where there is no room for
/// all, the lowest gives way.
pub type Rank = (u8, bool, i64);

/// What is measured from a due instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// A wake-up, until the thread ran.
    Wakeup,
    /// A cycle, until the thread next waited for its timer.
    Cycle,
}

/// One wake-up or cycle.
#[derive(Clone, Copy, Debug)]
pub struct Measure {
    pub owner: (Life, Subject),
    pub class: Class,
    pub cpu: u32,
    pub due_ns: u64,
    pub length_ns: i64,
    /// Whether it was late, overran or missed its deadline.
    pub is_fault: bool,
}

impl Measure {
    pub fn of(restarts: u32, thread: &Thread, finding: &Finding) -> Option<Self> {
        let (subject, cpu, is_fault) = match finding {
            Finding::Wakeup(wakeup) => (Subject::Wakeup, wakeup.cpu, wakeup.late),
            Finding::Cycle(cycle) => {
                (Subject::Cycle, cycle.cpu, cycle.overrun || cycle.missed_deadline)
            }
            Finding::LockWait(_) | Finding::ModeSwitch(_) => return None,
        };
        let (due_ns, length_ns) = finding.extent_ns();
        let owner = ((restarts, thread.serial), subject);
        Some(Self { owner, class: thread.class, cpu, due_ns, length_ns, is_fault })
    }

    pub fn rank(&self) -> Rank {
        (self.class as u8, self.is_fault, self.length_ns)
    }
}
