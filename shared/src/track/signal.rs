//! What events tell the tracker, in terms that are the same for every core. [`cores`](crate::cores)
//! makes a [`Signal`] of each record. It has nothing to do with POSIX signals.

use super::Ns;
use super::findings::{CoreId, Reason};

/// What the tracker must know of an out-of-band core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    /// Its number.
    pub id: CoreId,
    /// Whether one lock serialises its ticks and its scheduler on all CPUs.
    pub one_lock: bool,
}

/// The interrupt pipeline's two stages. A kernel with no pipeline has only the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The kernel's own.
    InBand,
    /// The core's, which preempts all of the other.
    OutOfBand,
}

/// What an event's flags say that it ran in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Context {
    /// A task; or the event has no flags.
    #[default]
    Task,
    /// A soft interrupt.
    Softirq,
    /// A hardware interrupt.
    Hardirq,
}

/// Where a signal comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The core whose tracepoint it is; none for the in-band kernel's.
    pub core: Option<&'static Traits>,
    /// The current task. Just after a switch it can still be the previous one.
    pub pid: i32,
    /// What ran.
    pub context: Context,
    /// Whether the in-band scheduler wants to switch tasks.
    pub need_resched: bool,
}

impl Origin {
    /// The stage of the scheduler, the timers and the system calls that it speaks of.
    pub fn stage(&self) -> Stage {
        if self.core.is_some() { Stage::OutOfBand } else { Stage::InBand }
    }
}

/// Which events bracket an interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The pipeline's, where every interrupt arrives first.
    Pipeline,
    /// Those of a handler that runs out-of-band, inside the pipeline's.
    OutOfBandHandler,
    /// Those of an in-band handler.
    InBandHandler,
}

/// The clock that a timer's value is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// None: the value counts from now.
    Relative,
    /// `CLOCK_MONOTONIC`.
    Monotonic,
    /// `CLOCK_REALTIME`.
    Wall,
}

impl Base {
    /// Guesses the clock of a date whose event does not name one. A date beyond ten years is taken
    /// for wall-clock time, as no uptime is that long.
    pub fn of_date(date: Ns) -> Self {
        if date > 315_000_000_000_000_000 { Self::Wall } else { Self::Monotonic }
    }
}

/// What a timer is for, as far as its name tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// A thread's own timer or a driver's, or it has no name.
    #[default]
    Other,
    /// Its handler does no more than wake a thread.
    Waker,
    /// The in-band kernel's tick, for which the core only sets a flag.
    ProxyTick,
    /// It opens or closes a scheduling class's budget or window.
    Budget,
    /// It kills a thread that keeps the in-band stage from running.
    Watchdog,
}

/// A timer is armed.
#[derive(Clone, Copy, Debug)]
pub struct TimerStart<'a> {
    /// Tells it from other timers; 0 if the event has only its name.
    pub address: u64,
    /// Its date, or its delay.
    pub value: Ns,
    /// What `value` counts on.
    pub base: Base,
    /// Whether the caller gave a delay, even if the event has the date.
    pub is_delay: bool,
    /// How much earlier it may fire.
    pub slack: Ns,
    /// Its period, or 0.
    pub interval: Ns,
    /// Whether a periodic one fires at once for a date that has passed, or waits for its next.
    pub fires_if_past: bool,
    /// Its name, or nothing.
    pub name: &'a [u8],
    /// What it is for.
    pub role: Role,
}

impl TimerStart<'_> {
    /// A timer with no name that is to fire once.
    pub fn at(address: u64, base: Base, value: Ns) -> Self {
        let (is_delay, role) = (base == Base::Relative, Role::Other);
        let (slack, interval, fires_if_past) = Default::default();
        Self { address, value, base, is_delay, slack, interval, fires_if_past, name: &[], role }
    }
}

/// A timer's handler begins.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimerExpiry<'a> {
    /// Tells it from other timers; 0 if the event has only its name.
    pub address: u64,
    /// Its name, or nothing.
    pub name: &'a [u8],
    /// What it is for.
    pub role: Role,
    /// Its own clock as the interrupt read it, if the event has that.
    pub now: Option<Ns>,
    /// Its handler's address, or 0.
    pub function: u64,
    /// The timer's date and period, if the event has them, as the probe's does.
    pub armed: Option<TimerStart<'a>>,
}

/// What keeps a thread from running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blocked {
    /// It waits for an object. In-band, for anything.
    pub resource: bool,
    /// No signal ends that wait, as none ends one for a lock of the kernel's.
    pub uninterruptible: bool,
    /// It waits for a timer.
    pub delay: bool,
    /// It waits for its own periodic timer, whose expiry ends no other wait.
    pub period: bool,
    /// It was suspended or stopped.
    pub held: bool,
    /// Its core does not have it: it is in-band, or has not started.
    pub in_band: bool,
    /// It has exited.
    pub dead: bool,
}

impl Blocked {
    /// Whether it waits for something.
    pub fn is_waiting(self) -> bool {
        self.resource || self.delay || self.period || self.held
    }
}

/// Whose work a task does, as far as its name tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duty {
    /// An application's.
    #[default]
    Application,
    /// An interrupt's.
    Interrupt,
    /// It runs the timers that their interrupt has deferred.
    Timers,
    /// The kernel's own chores. Nobody's deadline depends on how soon it wakes.
    Housekeeping,
}

/// A thread that an event names.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peer<'a> {
    /// Its thread id; 0 for the idle task, and for all of the in-band stage in a core's events.
    pub pid: i32,
    /// Its name, which may have stale bytes after a NUL.
    pub name: &'a [u8],
    /// Higher is more urgent, and 0 is not real-time.
    pub priority: i16,
    /// Whose work it does.
    pub duty: Duty,
}

/// A scheduler gives the CPU to another thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Switch<'a> {
    /// Who had it.
    pub prev: Peer<'a>,
    /// Who gets it.
    pub next: Peer<'a>,
    /// The state that `prev` is left in.
    pub blocked: Blocked,
    /// Whether `prev` is attached to the core without being real-time.
    pub is_weak: bool,
    /// Whether `prev` may be a deadline task in `sched_yield()`. Such a task stays runnable, but
    /// arms a timer and sleeps until its budget is renewed.
    pub may_yield_budget: bool,
}

/// When a wait ends by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timeout {
    /// Never, or the event does not tell.
    #[default]
    None,
    /// After a delay.
    Delay,
    /// At this date, on whichever clock.
    Date(Ns),
}

/// The object that a core's thread waits on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Channel {
    /// There is none.
    #[default]
    None,
    /// The one at this address.
    At(u64),
    /// The mutex that the thread asked for last.
    Mutex,
    /// One that the event gives only the kind of, as this number. A thread is taken to wait on only
    /// one of each kind.
    Kind(u64),
    /// One that cannot be told from the other objects that the thread waits on.
    Unnamed,
}

impl Channel {
    /// Its address, or 0.
    pub fn address(self) -> u64 {
        if let Self::At(address) = self { address } else { 0 }
    }
}

/// A number that stands for a name, which ends at a NUL. This is FNV-1a.
pub fn number_of(name: &[u8]) -> u64 {
    let bytes = name.iter().take_while(|&&byte| byte != 0);
    bytes.fold(0xcbf2_9ce4_8422_2325, |sum, &byte| {
        (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// What an event says.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant's comment tells of its fields")]
#[repr(u8)]
pub enum Signal<'a> {
    /// An interrupt is entered.
    IrqEntry { level: Level, number: i32 },
    /// It is left.
    IrqExit(Level),
    /// The soft interrupt with this vector begins, or none runs any more.
    Softirq(Option<u8>),
    /// The CPU enters this idle state, or leaves one.
    Idle(Option<u8>),
    /// A timer is armed.
    TimerStart(TimerStart<'a>),
    /// A timer's handler begins.
    TimerExpiry(TimerExpiry<'a>),
    /// It ends.
    TimerDone,
    /// The core sets the hardware to interrupt after this delay, for the timer of this name if it
    /// has one.
    NextTick { delay: Ns, name: &'a [u8], role: Role },
    /// A scheduler gives the CPU to another thread.
    Switch(Switch<'a>),
    /// A core's thread is about to block.
    Suspend { pid: i32, blocked: Blocked, timeout: Timeout, channel: Channel },
    /// What is `lifted` no longer blocks a core's thread.
    Resume { pid: i32, name: &'a [u8], lifted: Blocked },
    /// An in-band task is woken. There are two events for that, of which the `first` is on the
    /// waker's CPU.
    Wake { task: Peer<'a>, first: bool },
    /// A thread's effective priority changes. Only events of priority inheritance say what it
    /// `was`.
    Priority { task: Peer<'a>, was: Option<i16> },
    /// The current thread asks the core for the mutex at this address.
    Lock(u64),
    /// It gives up the mutex at this address.
    Unlock(u64),
    /// It calls the core; as a 32-bit program on a 64-bit kernel if `compat`.
    CoreCall { compat: bool },
    /// It makes the in-band system call with this number.
    Syscall(u32),
    /// It returns from a system call.
    Sysexit,
    /// A task is created.
    Fork(i32),
    /// A thread attaches to the core.
    Attach(i32),
    /// The core starts it.
    Start(i32),
    /// A thread exits, or leaves the core.
    Exit(i32),
    /// A task gets another name.
    Rename { pid: i32, name: &'a [u8] },
    /// The current thread leaves the out-of-band stage.
    SwitchInBand(Reason),
    /// It is back.
    SwitchedOutOfBand,
    /// It takes a fault out-of-band.
    Fault { address: u64, trap: u32 },
    /// Its user stack, innermost first.
    UserStack([u64; 4]),
    /// Its registers and stack were copied, under this id.
    StackCopy(u64),
    /// It takes a POSIX signal, which is `fatal` if a fault or a limit raised it and it has no
    /// handler.
    Delivered { number: u8, fatal: bool },
    /// The core's watchdog fires on it.
    Watchdog,
    /// An application asks for the trace around this instant to be kept.
    Trigger,
    /// Nothing that concerns the tracker.
    Other,
}

impl Signal<'_> {
    /// Whether it comes at the end of a handler.
    pub(super) fn ends_handler(&self) -> bool {
        matches!(
            self,
            Self::IrqExit(_) | Self::Softirq(None) | Self::TimerDone | Self::NextTick { .. }
        )
    }
}
