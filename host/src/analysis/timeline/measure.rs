//! What trends and scenes need of a wake-up or a cycle.

use dovetrace_shared::track::findings::{Broke, Class, Finding, Thread};

/// Tells a thread from all others: the restarts of the stream before it, and its serial number.
pub type Life = (u32, u64);

/// A thread's class, whether it broke a limit, and how long it took. Where there is no room for
/// all, the lowest gives way.
pub type Rank = (Class, bool, i64);

/// What is measured from a due instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// A wake-up, until the thread ran.
    Wakeup,
    /// A cycle, until the thread returned to the wait that paces it.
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
    /// How long before the due instant its interrupt came.
    pub lead_ns: u64,
}

impl Measure {
    pub fn of(restarts: u32, thread: &Thread, finding: &Finding) -> Option<Self> {
        let (subject, cpu, is_fault) = match finding {
            Finding::Wakeup(wakeup) => (Subject::Wakeup, wakeup.cpu, wakeup.late),
            Finding::Cycle(cycle) => (Subject::Cycle, cycle.cpu, cycle.broke != Broke::default()),
            _ => return None,
        };
        let (due_ns, length_ns) = finding.extent_ns();
        let owner = ((restarts, thread.serial), subject);
        let lead_ns = match finding {
            Finding::Wakeup(wakeup) => due_ns.saturating_sub(wakeup.interrupt_ns.unwrap_or(due_ns)),
            _ => 0,
        };
        Some(Self { owner, class: thread.class, cpu, due_ns, length_ns, is_fault, lead_ns })
    }

    pub fn rank(&self) -> Rank {
        (self.class, self.is_fault, self.length_ns)
    }
}
