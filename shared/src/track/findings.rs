//! What the tracker reports. These types change with the tracker: the wire has its own.

use super::chains::ChainCycle;
use super::phases::{MAX_PHASES, Marked, PhaseShare};
use super::{Name, Span};

/// How many segments a wake-up keeps. Beyond that the shortest are pooled as `Unknown`.
pub const MAX_SEGMENTS: usize = 8;
/// A cycle has at most one part for each of [`Cause::PARTS`].
pub const MAX_PARTS: usize = Cause::PARTS.len();

/// An out-of-band core, by its number in [`cores`](crate::cores).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CoreId(pub u8);

/// Which scheduler a thread is measured under. A later class preempts an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// An in-band task with no real-time policy, or one that does the kernel's own chores.
    #[default]
    Ordinary,
    /// An in-band task with a real-time or deadline policy.
    RealTime,
    /// A thread of this core.
    OutOfBand(CoreId),
}

impl Class {
    /// Whether an out-of-band core schedules it.
    pub fn is_out_of_band(self) -> bool {
        matches!(self, Self::OutOfBand(_))
    }
}

/// What begins a thread's cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// It has not come back to any wait.
    #[default]
    Unknown,
    /// A periodic timer, or a sleep until a date.
    Timer,
    /// A sleep or a timeout of a given length. Such a loop cannot overrun.
    Delay,
    /// A device's interrupt.
    Interrupt,
    /// Another thread, through a queue, a semaphore or the like.
    Thread,
}

/// A thread, and its times so far. A task that becomes real-time, or attaches to a core, starts
/// anew under another serial number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    /// Tells apart threads that had the same pid. Never reused by one tracker.
    pub serial: u64,
    /// Its thread id.
    pub pid: i32,
    /// Its latest name.
    pub name: Name,
    /// Its scheduler.
    pub class: Class,
    /// Its own real-time priority, without any that it inherits; higher is more urgent, 0 is none.
    pub priority: i16,
    /// Whether it is one of the kernel's own, such as an interrupt's thread.
    pub is_kernel: bool,
    /// Whether it is attached to a core but not real-time, so that it runs in-band by design.
    pub is_weak: bool,
    /// What begins its cycles.
    pub pace: Pace,
    /// When it was first seen.
    pub first_ns: u64,
    /// When it exited; else the instant that its times count up to.
    pub last_ns: u64,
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
    /// Set while its loop is stopped. It is cleared if the loop resumes, and stays if the thread
    /// exits while stopped.
    pub stop: Option<Stop>,
}

/// Why a stretch of time passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// The events that would tell were not recorded.
    #[default]
    Unknown,
    /// The interrupt arrived after it was due.
    IrqLate,
    /// An interrupt's or another timer's handler ran.
    IrqHandler,
    /// The core's lock was held on another CPU.
    CoreLock,
    /// Another thread held the CPU. In a cycle, also a handler.
    Preempted,
    /// The wake-up was on its way from another CPU.
    CrossCpu,
    /// The core's own path: tick, scheduler, switch.
    Core,
    /// The thread was runnable, and its budget or its time window kept it off the CPU. The culprit
    /// is the timer that let it go on.
    Throttled,
    /// The CPU was leaving an idle state.
    IdleExit,
    /// In a cycle: the wake-up that began it.
    Latency,
    /// In a cycle: a thread's own code, system calls included.
    OwnCode,
    /// In a cycle: a wait for a mutex.
    Lock,
    /// In a cycle: any other wait.
    Waiting,
    /// In a cycle: an out-of-band thread's stay in-band.
    InBand,
}

impl Cause {
    /// What a cycle is made of, in the order of its parts.
    pub const PARTS: [Self; 7] = [
        Self::Latency,
        Self::OwnCode,
        Self::Preempted,
        Self::Throttled,
        Self::Lock,
        Self::Waiting,
        Self::InBand,
    ];
}

/// Whose doing something was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Culprit {
    /// No one's, or not known.
    #[default]
    Nobody,
    /// The CPU was idle.
    Idle {
        /// Its idle state, where that was recorded.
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
    },
    /// The handler of a core's timer.
    Timer {
        /// The timer's address.
        address: u64,
        /// Its name, if an event gave it.
        name: Name,
    },
    /// A kernel function, such as an hrtimer's handler.
    Function {
        /// Its address.
        address: u64,
    },
    /// A soft interrupt.
    Softirq {
        /// Its vector.
        vector: u8,
    },
}

/// A share of a wake-up's latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    /// Why it passed.
    pub cause: Cause,
    /// Whose doing it was.
    pub culprit: Culprit,
    /// How long it was. Only the core's can be negative, when the thread ran early.
    pub ns: i64,
    /// How much of that this thread's wake-ups usually spend on this cause.
    pub usual_ns: i64,
}

/// What released a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Release {
    /// A timer: latency counts from its date.
    #[default]
    Timer,
    /// A device's interrupt. If the wake-up is `estimated`, latency counts from the interrupt's
    /// steady beat; else from its entry, and any delay before that is unseen.
    Irq,
    /// Another thread: latency counts from the wake-up.
    Thread,
}

/// Where a wake-up's latency ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MeasuredTo {
    /// At the switch to the thread.
    #[default]
    Switch,
    /// At its exit from the system call.
    Sysexit,
    /// It had still not run, so the latency is a lower bound.
    Starved,
}

/// Signs that firmware, a hypervisor or the hardware stalled the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stall {
    /// Time that passed between events with nothing that could run between them, or 0.
    pub unexplained_ns: u64,
    /// The longest stretch in which none of several CPUs recorded an event, or 0 if it was short.
    pub all_silent_ns: u64,
}

/// One wake-up: from when a waiting thread was due until it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
    /// Whether it is well over what is usual for this thread, whatever the threshold.
    pub stands_out: bool,
    /// What released it.
    pub release: Release,
    /// Where the latency ends.
    pub measured_to: MeasuredTo,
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

    /// The segment that is furthest over its usual length.
    pub fn most_excess(&self) -> Segment {
        let segments = self.segments.iter().rev();
        segments.max_by_key(|it| it.ns.saturating_sub(it.usual_ns)).copied().unwrap_or_default()
    }
}

/// A root cause: what is found by following a wait to the thread that was waited for, and on
/// through that thread's own waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Root {
    /// What took most of the time there.
    pub cause: Cause,
    /// Whose doing that was. For `OwnCode` and `InBand`, the thread that ran; for `Waiting`, the
    /// one that slept, or the interrupt that it waited for.
    pub culprit: Culprit,
    /// Whether the culprit has a lower priority than the waiter, and kept the thread that was
    /// waited for from running.
    pub inversion: bool,
}

/// A share of a cycle's response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// One of [`Cause::PARTS`].
    pub cause: Cause,
    /// Who had most of it directly: the preemptor, the holder, the waker, a late wake-up's culprit.
    pub culprit: Culprit,
    /// All such time in the cycle. Only the latency can be negative.
    pub ns: i64,
    /// How much of that is usual for this thread.
    pub usual_ns: i64,
    /// Its root cause.
    pub root: Root,
}

/// The limits that a cycle broke.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Broke {
    /// It was still busy at its next release.
    pub overrun: bool,
    /// Its response is over the thread's deadline.
    pub missed_deadline: bool,
}

/// From a release until the thread returns to the wait that paces it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cycle {
    /// Where it began.
    pub cpu: u32,
    /// When it was due.
    pub due_ns: u64,
    /// From then until its end.
    pub response_ns: u64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// Whether it had not ended, so that its times are lower bounds. Only a cycle that has broken a
    /// limit is reported so.
    pub unfinished: bool,
    /// The limits that it broke.
    pub broke: Broke,
    /// Set if it was reported before, while unfinished: the limits that it had broken by then. This
    /// report replaces that one. If `broke` is empty, it only retracts that one.
    pub amends: Option<Broke>,
    /// How many releases passed while it was still busy.
    pub swallowed: u32,
    /// From the previous release to this one, unless that cycle overran or is unknown.
    pub period_ns: Option<u64>,
    /// Its latency less the previous cycle's, where there is a period.
    pub jitter_ns: Option<i64>,
    /// Shares that add up to the response, in the order of [`Cause::PARTS`]. Empty ones are left out.
    pub parts: heapless::Vec<Part, MAX_PARTS>,
    /// The phases that its thread marked, in the order in which they began. An observer's
    /// [`Phases`](super::phases::Phases) adds them.
    pub phases: heapless::Vec<PhaseShare, MAX_PHASES>,
}

impl Cycle {
    /// Its part for a cause; an empty one if it has none.
    pub fn part(&self, cause: Cause) -> Part {
        let found = self.parts.iter().find(|part| part.cause == cause);
        found.copied().unwrap_or(Part { cause, ..Part::default() })
    }

    /// The part that names the cause.
    pub fn longest(&self) -> Part {
        self.parts.iter().max_by_key(|part| part.ns).copied().unwrap_or_default()
    }

    /// The part that is furthest over its usual length.
    pub fn most_excess(&self) -> Part {
        let parts = self.parts.iter();
        parts.max_by_key(|it| it.ns.saturating_sub(it.usual_ns)).copied().unwrap_or_default()
    }
}

/// A wait for a mutex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    /// The wait's root cause.
    pub root: Root,
}

/// A stretch for which a thread that was at work lost its CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preemption {
    /// Where.
    pub cpu: u32,
    /// When it began.
    pub at_ns: u64,
    /// Until the thread ran again.
    pub ns: u64,
    /// `Preempted`, `Throttled`, or `IrqHandler` for a handler far longer than the core's own path.
    pub cause: Cause,
    /// Who had most of it.
    pub culprit: Culprit,
    /// Whether it is over the thread's threshold.
    pub is_long: bool,
}

/// Why a thread left the out-of-band stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Reason {
    /// The core gave none.
    #[default]
    Undefined,
    /// A signal arrived.
    Signal,
    /// It made a system call that only the in-band kernel serves.
    Syscall,
    /// It took a fault.
    Fault,
}

/// When in a thread's life a mode switch came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// While it did its work: the application's fault.
    #[default]
    Running,
    /// Between its creation and its first cycle.
    Start,
    /// On its way out.
    Exit,
    /// It is not real-time, and the core sends it in-band after each service.
    Weak,
    /// It led to the thread's being killed.
    Fatal,
}

impl Phase {
    /// Whether a switch in this phase is no fault, and is set apart.
    pub fn is_harmless(self) -> bool {
        !matches!(self, Self::Running | Self::Fatal)
    }
}

/// An out-of-band thread's move to the in-band stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ModeSwitch {
    /// Where.
    pub cpu: u32,
    /// When.
    pub at_ns: u64,
    /// Why.
    pub reason: Reason,
    /// When in its life.
    pub phase: Phase,
    /// Until it was out-of-band again, if that was seen.
    pub in_band_ns: Option<u64>,
    /// The in-band system call's number, where its entry was recorded.
    pub syscall: Option<u32>,
    /// Whether that number is a 32-bit program's on a 64-bit kernel.
    pub is_compat: bool,
    /// The faulting instruction's address and the trap's number.
    pub fault: Option<(u64, u32)>,
    /// The user's instruction pointer and its callers, where a user stack was recorded.
    pub user_stack: [u64; 4],
    /// The id of the copy of its registers and stack, or 0.
    pub stack_copy: u64,
}

/// How a loop stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StopKind {
    /// It waits, or is kept from its CPU.
    #[default]
    Blocked,
    /// It runs, and does not come back to its wait.
    Runaway,
    /// It was killed, with no standstill before that.
    Killed,
    /// It goes on, but has lost its real-time priority.
    Demoted,
}

/// What killed a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Killer {
    /// The core's watchdog.
    Watchdog,
    /// The signal with this number, which a fault or `abort()` raises.
    Signal(u8),
}

/// A loop that stands still.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stop {
    /// How.
    pub kind: StopKind,
    /// Where it last ran.
    pub cpu: u32,
    /// Since when.
    pub at_ns: u64,
    /// For how long: until the thread's exit, else so far.
    pub for_ns: u64,
    /// What it does instead: `Lock`, `Waiting`, `Preempted`, `Throttled`, `InBand` or `OwnCode`.
    pub cause: Cause,
    /// The mutex's holder, the thread that has its CPU, or the interrupt or thread that used to
    /// wake it.
    pub culprit: Culprit,
    /// The address of the object that it waits for, or 0.
    pub channel: u64,
    /// Where the chain of holders ends, and what that thread does.
    pub root: Root,
    /// Whether that chain leads back into itself.
    pub is_deadlock: bool,
    /// When it was killed, and by what.
    pub killed: Option<(u64, Killer)>,
}

/// Something measured about a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "there is no heap to box on")]
#[repr(u64)]
pub enum Finding {
    /// It woke up. Every wake-up is reported.
    Wakeup(Wakeup),
    /// It finished a cycle, or an open one broke a limit. Every cycle is reported.
    Cycle(Cycle),
    /// It waited for a mutex.
    LockWait(LockWait),
    /// It went in-band. This is reported once the switch's phase is known.
    ModeSwitch(ModeSwitch),
    /// It lost its CPU while at work.
    Preemption(Preemption),
    /// Its loop has just been found to stand still. [`Thread::stop`] tells what becomes of that.
    Stop(Stop),
}

impl Finding {
    /// When it began, and how long it lasted: the longer, the worse.
    pub fn extent_ns(&self) -> (u64, i64) {
        match self {
            Self::Wakeup(wakeup) => (wakeup.due_ns, wakeup.latency_ns),
            Self::Cycle(cycle) => (cycle.due_ns, cycle.response_ns as i64),
            Self::LockWait(wait) => (wait.at_ns, wait.wait_ns as i64),
            Self::ModeSwitch(switch) => (switch.at_ns, switch.in_band_ns.unwrap_or(0) as i64),
            Self::Preemption(preemption) => (preemption.at_ns, preemption.ns as i64),
            Self::Stop(stop) => (stop.at_ns, stop.for_ns as i64),
        }
    }
}

/// A timer's or a steady device's interrupt that came later than the threshold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LateInterrupt {
    /// Where.
    pub cpu: u32,
    /// The interrupt's number.
    pub irq: i32,
    /// The timer or the device that it was for.
    pub source: Culprit,
    /// When it was due.
    pub due_ns: u64,
    /// From then until its entry; for a timer with no thread, until its handler ran.
    pub late_ns: u64,
    /// Whether the due instant was inferred.
    pub estimated: bool,
    /// The task that had the CPU when it was due.
    pub task: Culprit,
    /// Whether it released a thread, whose wake-up then tells of it too.
    pub has_thread: bool,
}

/// Receives the tracker's results.
pub trait Observer {
    /// Something was measured about `thread`. Its times may lag behind.
    fn finding(&mut self, thread: &Thread, finding: &Finding);

    /// `thread` exited, or the tracker forgot it: these are its final times.
    fn retired(&mut self, _thread: &Thread) {}

    /// `thread` made a mark.
    fn mark(&mut self, _thread: &Thread, _marked: &Marked) {}

    /// An interrupt came late.
    fn late_interrupt(&mut self, _late: &LateInterrupt) {}

    /// An input has gone through a chain of threads. For A, B and C this is called for A-B and for
    /// A-B-C.
    fn chain_cycle(&mut self, _cycle: &ChainCycle) {}

    /// A CPU's activity changed.
    fn span(&mut self, _span: &Span) {}

    /// An application asked for the trace around this instant to be kept.
    fn trigger(&mut self, _cpu: u32, _at_ns: u64) {}
}
