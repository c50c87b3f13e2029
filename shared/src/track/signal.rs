//! What an event tells the tracker, whichever kernel wrote it.

use super::vocabulary::Leaving;
use super::{Ns, Reason};

/// Which events bracket an interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The pipeline's, where every interrupt arrives first.
    Pipeline,
    /// Those of a handler that runs out-of-band, inside the pipeline's.
    OutOfBandHandler,
    /// Those of a Linux handler.
    Linux,
}

/// The clock that a timer's value is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Relative,
    Monotonic,
    Wall,
}

/// What keeps a thread from running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blocked {
    /// It waits for an object. On Linux, for anything.
    pub resource: bool,
    /// It waits for a timer.
    pub delay: bool,
    /// It was suspended or stopped.
    pub held: bool,
    /// It is relaxed, or has not started.
    pub away: bool,
    pub dead: bool,
}

impl Blocked {
    pub fn is_waiting(self) -> bool {
        self.resource || self.delay || self.held
    }
}

/// A thread that an event names. A name may have stale bytes after its NUL.
#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    pub pid: i32,
    pub name: &'a [u8],
    /// Higher is more urgent, and 0 is not real-time.
    pub priority: i16,
}

#[derive(Clone, Copy, Debug)]
pub struct Switch<'a> {
    pub prev: Peer<'a>,
    pub next: Peer<'a>,
    /// The state that `prev` is left in.
    pub blocked: Blocked,
}

#[derive(Clone, Copy, Debug)]
pub struct TimerStart<'a> {
    pub address: u64,
    pub value: Ns,
    pub interval: Ns,
    pub base: Base,
    pub name: &'a [u8],
}

/// Signals that name no thread are about the current one.
#[derive(Clone, Copy, Debug)]
pub enum Signal<'a> {
    IrqEntry(Level, i32),
    IrqExit(Level),
    /// The soft interrupt that runs from now on.
    Softirq(Option<u8>),
    /// The idle state that is entered, or `None` on leaving it.
    Idle(Option<u8>),
    TimerStart(TimerStart<'a>),
    TimerExpire {
        address: u64,
    },
    /// The core asked the hardware for its next tick.
    TickShot {
        delay: Ns,
    },
    HrtimerStart {
        address: u64,
        earliest: Ns,
        latest: Ns,
    },
    /// `now` is the timer's own clock as the interrupt read it.
    HrtimerExpire {
        address: u64,
        now: Ns,
        function: u64,
        /// Whether it runs after its interrupt is over, if the event tells.
        deferred: Option<bool>,
    },
    HrtimerDone,
    CoreSwitch(Switch<'a>),
    /// The thread means to block. It will not if its `absolute` timeout has passed.
    Suspend {
        pid: i32,
        blocked: Blocked,
        absolute: bool,
        channel: u64,
    },
    Resume {
        pid: i32,
        name: &'a [u8],
        lifted: Blocked,
    },
    /// A Cobalt thread's priority changed, perhaps because the current one wants its mutex.
    Boost(Peer<'a>),
    Acquire {
        lock: u64,
    },
    Unlock,
    /// A Cobalt system call begins: of a 32-bit program on a 64-bit kernel if `compat`.
    Sysentry {
        compat: bool,
    },
    Sysexit,
    Map {
        pid: i32,
    },
    Started {
        pid: i32,
    },
    Relax(Reason),
    Hardened,
    Fault {
        address: u64,
        trap: u32,
    },
    Syscall {
        number: u32,
    },
    UserStack([u64; 4]),
    Trigger {
        freezes: bool,
    },
    LinuxSwitch {
        prev: Leaving<'a>,
        next: Peer<'a>,
    },
    /// Linux tells of a wake-up twice: `first` on the waker's CPU, then wherever it completes.
    Waking {
        task: Peer<'a>,
        first: bool,
    },
    /// A Linux task inherits priority from the current one, which is about to wait for its lock;
    /// or gives it back, with the lock.
    LinuxPriority {
        task: Peer<'a>,
        was: i16,
    },
    Exit {
        pid: i32,
    },
    Rename {
        pid: i32,
        name: &'a [u8],
    },
}
