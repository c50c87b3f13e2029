//! Version 1's findings, which its wire carries as they are.

use serde::{Deserialize, Serialize};

use crate::track::{Name, Span};

/// How many segments a wake-up keeps. Beyond that the shortest are pooled as `Unknown`.
pub const MAX_SEGMENTS: usize = 8;

/// Set in a system call's number if a 32-bit program made it on a 64-bit kernel.
pub const COMPAT_SYSCALL: u32 = 1 << 31;

/// Which scheduler a thread is measured under. A later class preempts an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Class {
    /// An ordinary Linux task, or one that does the kernel's own chores.
    #[default]
    Linux,
    /// A Linux task with a real-time or deadline policy.
    LinuxRealTime,
    /// A Cobalt thread.
    Cobalt,
}

/// One life of a thread, and its times so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// Tells apart threads that had the same pid. Never reused by one tracker.
    pub serial: u64,
    /// Its Linux thread id.
    pub pid: i32,
    /// Its latest name.
    pub name: Name,
    /// Its scheduler.
    pub class: Class,
    /// Its real-time priority when it last woke, higher being more urgent; 0 for none.
    pub priority: i16,
    /// Whether it has exited.
    pub exited: bool,
    /// Time on a CPU out-of-band.
    pub out_of_band_ns: u64,
    /// Time on a CPU in-band.
    pub in_band_ns: u64,
    /// Time blocked.
    pub waiting_ns: u64,
    /// Waits on a synchronisation object.
    pub sync_waits: u64,
    /// Wake-ups that the events do not allow to measure.
    pub unmeasured: u64,
}

/// Why a stretch of a wake-up's latency passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    /// The events that would tell were not recorded.
    #[default]
    Unknown,
    /// The timer interrupt arrived after it was due.
    IrqLate,
    /// An interrupt's or another timer's handler ran.
    IrqHandler,
    /// The core's lock was held on another CPU.
    CoreLock,
    /// Another thread held the CPU.
    Preempted,
    /// The wake-up was on its way from another CPU.
    CrossCpu,
    /// The core's own path: tick, scheduler, switch.
    Core,
}

/// Whose doing something was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Culprit {
    /// No one's, or not known.
    #[default]
    Nobody,
    /// The CPU was idle.
    Idle {
        /// Its idle state, where `cpu_idle` was recorded.
        state: Option<u8>,
    },
    /// A thread of either stage.
    Task {
        /// Its thread id.
        pid: i32,
        /// Its name, if an event gave it.
        name: Name,
    },
    /// An interrupt's handler.
    Irq {
        /// The interrupt's number.
        number: i32,
        /// Its name, if an event gave it.
        name: Name,
    },
    /// A Cobalt timer's handler.
    Timer {
        /// The timer's address.
        address: u64,
        /// Its name, if its start was recorded with one.
        name: Name,
    },
    /// A kernel function, such as an hrtimer's handler.
    Function {
        /// Its address.
        address: u64,
    },
    /// A Linux soft interrupt.
    Softirq {
        /// Its vector.
        vector: u8,
    },
}

/// A share of a wake-up's latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// Why it passed.
    pub cause: Cause,
    /// Whose doing it was.
    pub culprit: Culprit,
    /// How long it was. Only the core's can be negative, when the thread ran early.
    pub ns: i64,
}

/// What released a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Release {
    /// A timer: latency counts from its date.
    #[default]
    Timer,
    /// An interrupt: latency counts from its entry.
    Irq,
    /// Another thread: latency counts from the wake-up.
    Thread,
}

/// Signs that time was lost below the operating system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    /// Time that passed between events with nothing that could run between them, or 0.
    pub unexplained_ns: u64,
    /// The longest stretch in which none of several CPUs recorded an event, or 0 if it was short.
    pub all_silent_ns: u64,
}

/// A waiting thread's release, up to when it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wakeup {
    /// Where it ran.
    pub cpu: u32,
    /// When it was due, on the trace's clock.
    pub due_ns: u64,
    /// From then until it ran.
    pub latency_ns: i64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// Whether the latency is over the thread's threshold.
    pub late: bool,
    /// What released it.
    pub release: Release,
    /// Whether it ends at the exit from the system call, rather than at the switch.
    pub to_sysexit: bool,
    /// Whether the thread had still not run, so that the latency is a lower bound.
    pub starved: bool,
    /// Shares that add up to the latency, in the order in which they began.
    pub segments: heapless::Vec<Segment, MAX_SEGMENTS>,
    /// Signs of a stall.
    pub stall: Stall,
    /// When the interrupt that released it was entered, if that was recorded.
    pub interrupt_ns: Option<u64>,
}

impl Wakeup {
    /// The segment that names the cause.
    pub fn longest(&self) -> Segment {
        self.segments.iter().rev().max_by_key(|segment| segment.ns).copied().unwrap_or_default()
    }
}

/// A part of a cycle that was someone else's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// All such time in the cycle.
    pub ns: u64,
    /// Who had the longest stretch of it.
    pub culprit: Culprit,
}

/// From a timer release until the thread next waits for its timer. The parts, from `latency_ns`
/// on, add up to the response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cycle {
    /// Where it began.
    pub cpu: u32,
    /// When it was due.
    pub due_ns: u64,
    /// From then until its end.
    pub response_ns: u64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// Whether it was still busy at its next release.
    pub overrun: bool,
    /// How many releases it swallowed.
    pub swallowed: u32,
    /// Whether its response is over the thread's deadline.
    pub missed_deadline: bool,
    /// From the previous release to this one, unless that cycle overran or is unknown.
    pub period_ns: Option<u64>,
    /// Its latency less the previous cycle's, where there is a period.
    pub jitter_ns: Option<i64>,
    /// Until it first ran.
    pub latency_ns: i64,
    /// Its execution time: its own code, system calls included.
    pub own_ns: u64,
    /// Runnable while another thread or a handler had the CPU.
    pub preempted: Share,
    /// Waiting for a mutex.
    pub lock: Share,
    /// Waiting for anything else.
    pub waiting: Share,
    /// Relaxed.
    pub in_band_ns: u64,
}

/// A wait for a mutex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockWait {
    /// Where it began.
    pub cpu: u32,
    /// When it began.
    pub at_ns: u64,
    /// Until the wait ended.
    pub wait_ns: u64,
    /// The mutex's address, or 0.
    pub lock: u64,
    /// Who held it.
    pub holder: Culprit,
    /// The priority that the holder was boosted to.
    pub boosted_to: Option<i16>,
}

/// Why a thread relaxed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// The core gave none.
    #[default]
    Undefined,
    /// A Linux signal arrived.
    Signal,
    /// It made a system call that only Linux serves.
    Syscall,
    /// It took a fault.
    Fault,
}

/// When in a thread's life a mode switch came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// While it did its work: the application's fault.
    #[default]
    Running,
    /// Between its creation and its first wait.
    Start,
    /// On its way out.
    Exit,
    /// It has no real-time priority, and the core relaxes it after each service.
    Weak,
}

/// A Cobalt thread's move to the in-band stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModeSwitch {
    /// Where it relaxed.
    pub cpu: u32,
    /// When it relaxed.
    pub at_ns: u64,
    /// Why.
    pub reason: Reason,
    /// When in its life.
    pub phase: Phase,
    /// Until it was out-of-band again, if that was seen.
    pub in_band_ns: Option<u64>,
    /// The Linux system call's number, where `sys_enter` was recorded. See [`COMPAT_SYSCALL`].
    pub syscall: Option<u32>,
    /// The faulting instruction's address and the trap's number.
    pub fault: Option<(u64, u32)>,
    /// The user's instruction pointer and its callers, where a user stack was recorded.
    pub user_stack: [u64; 4],
}

/// Something measured about a thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
pub enum Finding {
    /// It woke up. Every wake-up is reported.
    Wakeup(Wakeup),
    /// It finished a cycle. Every cycle is reported.
    Cycle(Cycle),
    /// It waited for a mutex.
    LockWait(LockWait),
    /// It relaxed. This is reported when the stay in-band is over.
    ModeSwitch(ModeSwitch),
}

impl Finding {
    /// When it began, and how long it lasted: the longer, the worse.
    #[inline]
    pub fn extent_ns(&self) -> (u64, i64) {
        match self {
            Self::Wakeup(wakeup) => (wakeup.due_ns, wakeup.latency_ns),
            Self::Cycle(cycle) => (cycle.due_ns, cycle.response_ns as i64),
            Self::LockWait(wait) => (wait.at_ns, wait.wait_ns as i64),
            Self::ModeSwitch(switch) => (switch.at_ns, switch.in_band_ns.unwrap_or(0) as i64),
        }
    }
}

/// Takes the tracker's results.
pub trait Observer {
    /// Something was measured about `thread`.
    fn finding(&mut self, thread: &Thread, finding: &Finding);

    /// `thread` exited, or the tracker forgot it: these are its final times.
    fn retired(&mut self, _thread: &Thread) {}

    /// A CPU's activity changed.
    fn span(&mut self, _span: &Span) {}

    /// An application called `xntrace_user_freeze()`.
    fn trigger(&mut self, _cpu: u32, _at_ns: u64) {}
}
