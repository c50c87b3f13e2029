//! Xenomai 4's EVL core. Its events give timers and wait channels by address up to about Linux 6.6,
//! and only by name in later trees.

use super::fields::{Field, Fields, TaskFields, nameless_peer};
use super::{Core, Files, Referent};
use crate::kernel::Record;
use crate::track::findings::{CoreId, Reason};
use crate::track::signal::*;

/// Its number.
pub const ID: CoreId = CoreId(2);

/// EVL as a core. Each CPU has its own locks, so a long handler delays no other CPU.
pub static CORE: Core = Core {
    id: ID,
    name: "evl",
    title: "EVL",
    traits: Traits { id: ID, one_lock: false },
    system: "evl",
    event_prefix: "evl_",
    // Only the first six, and the watchdog's `evl_timer_start`, lie on a wake-up's path.
    // `evl_timer_shot` gives the name of a timer that has only an address, and the date that tells
    // apart timers that have only a name.
    default_events: &[
        "irq:irq_pipeline_entry",
        "evl:evl_timer_expire",
        "evl:evl_wakeup_thread",
        "evl:evl_timer_shot",
        "irq:irq_pipeline_exit",
        "evl:evl_switch_context",
        "evl:evl_timer_start",
        "evl:evl_sleep_on",
        "evl:evl_hold_thread",
        "evl:evl_release_thread",
        "evl:evl_thread_set_current_prio",
        "evl:evl_thread_fault",
        "evl:evl_mutex_lock",
        "evl:evl_mutex_unlock",
        "evl:evl_thread_map",
        "evl:evl_thread_unmap",
        "evl:evl_switch_inband",
        "evl:evl_switched_oob",
        "evl:evl_watchdog_signal",
        "evl:evl_trigger",
        "evl:evl_latspot",
        "sched:sched_switch",
        "sched:sched_process_exit",
        "signal:signal_deliver",
        "task:task_rename",
    ],
    everyday_events: &[
        "irq:irq_pipeline_entry",
        "evl:evl_timer_expire",
        "evl:evl_wakeup_thread",
        "evl:evl_timer_shot",
        "irq:irq_pipeline_exit",
        "evl:evl_switch_context",
        "evl:evl_timer_start",
        "evl:evl_sleep_on",
        "sched:sched_switch",
    ],
    timer_expiry_event: "evl_timer_expire",
    wakeup_event: "evl_wakeup_thread",
    switch_event: "evl_switch_context",
    irq_entry_event: "irq_pipeline_entry",
    mode_switch_event: Some("evl_switch_inband"),
    lock_release_event: Some("evl:evl_mutex_unlock"),
    syscall_event: "raw_syscalls:sys_enter",
    in_band_event: Some("evl_switched_inband"),
    trigger_event: Some("evl_trigger"),
    all_events: Some("evl:*"),
    ipipe_events: &[],
    references: &[
        ("evl_thread_fault", "ip", Referent::UserCode),
        ("evl_thread_map", "common_pid", Referent::NewThread),
        // Only the probe has a timer's handler.
        ("evl_timer_expire", "timer", Referent::Symbols),
        ("evl_timer_expire", "handler", Referent::Symbols),
    ],
    files: Some(Files {
        state: "/sys/module/evl/parameters/state",
        version: "/sys/devices/virtual/evl/control/abi",
        version_prefix: "4, ABI ",
        gravity: "/sys/devices/virtual/clock/monotonic/gravity",
        gravity_affixes: ("", "u"),
        cpus: "/sys/devices/virtual/evl/control/cpus",
        cpus_are_a_mask: false,
    }),
};

/// Thread state bits, each `EVL_T_` in the kernel.
const SUSP: u64 = 0x1;
const PEND: u64 = 0x2;
const DELAY: u64 = 0x4;
const WAIT: u64 = 0x8;
const DORMANT: u64 = 0x20;
const ZOMBIE: u64 = 0x40;
const INBAND: u64 = 0x80;
const HALT: u64 = 0x100;
const PTSYNC: u64 = 0x400;
const WEAK: u64 = 0x2000;
/// Among a wake-up's information bits: the wait was broken off, as by a signal.
const BREAK: u64 = 0x4;

/// The fields that identify a timer. The kernel's events have one of them, and the probe's both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TimerFields {
    address: Field,
    name: Field,
}

impl TimerFields {
    fn bind(fields: &Fields<'_>) -> Self {
        let name = if fields.has("timer") { fields.optional("name") } else { fields.get("name") };
        Self { address: fields.optional("timer"), name }
    }

    /// Every date is absolute and without gravity. No timer's event names its clock.
    fn start<'a>(&self, record: &Record<'a>, date: &Field, interval: &Field) -> TimerStart<'a> {
        let (date, name) = (date.time(record), self.name.bytes(record));
        TimerStart {
            interval: interval.time(record).max(0),
            fires_if_past: true,
            name,
            role: role(name),
            ..TimerStart::at(self.address.unsigned(record), Base::of_date(date), date)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Tracepoint {
    TimerStart { timer: TimerFields, value: Field, interval: Field },
    TimerExpire { timer: TimerFields, date: Field, interval: Field },
    TimerShot { delta: Field, name: Field },
    Switch { prev: TaskFields, next: TaskFields, prev_state: Field },
    Sleep { pid: Field, timeout: Field, timeout_mode: Field, wchan: Field, wchan_name: Field },
    Hold { pid: Field, mask: Field },
    Wake { pid: Field, name: Field, mask: Field, info: Field },
    SetPriority { pid: Field, cprio: Field },
    Lock { mutex: Field },
    Unlock { mutex: Field },
    Sysentry,
    Sysexit,
    Map,
    Unmap,
    SwitchInBand { cause: Field },
    SwitchedOutOfBand,
    Fault { ip: Field, trapnr: Field },
    Watchdog,
    Trigger,
}

impl Tracepoint {
    pub fn bind(name: &str, fields: &Fields<'_>) -> Option<Self> {
        Some(match name.strip_prefix(CORE.event_prefix)? {
            "timer_start" => Self::TimerStart {
                timer: TimerFields::bind(fields),
                value: fields.get("value"),
                interval: fields.get("interval"),
            },
            // Only the probe has the date and the interval.
            "timer_expire" => Self::TimerExpire {
                timer: TimerFields::bind(fields),
                date: fields.optional("date"),
                interval: fields.optional("interval"),
            },
            "timer_shot" => {
                Self::TimerShot { delta: fields.get("delta"), name: fields.optional("name") }
            }
            "switch_context" => Self::Switch {
                prev: fields.task("prev_pid", "prev_name", "prev_prio"),
                next: fields.task("next_pid", "next_name", "next_prio"),
                prev_state: fields.get("prev_state"),
            },
            "sleep_on" => Self::Sleep {
                pid: fields.get("pid"),
                timeout: fields.get("timeout"),
                timeout_mode: fields.get("timeout_mode"),
                wchan: fields.optional("wchan"),
                wchan_name: fields.get("wchan_name"),
            },
            "hold_thread" => Self::Hold { pid: fields.get("pid"), mask: fields.get("mask") },
            "wakeup_thread" | "release_thread" => Self::Wake {
                pid: fields.get("pid"),
                name: fields.get("name"),
                mask: fields.get("mask"),
                info: fields.optional("info"),
            },
            "thread_set_current_prio" => {
                Self::SetPriority { pid: fields.get("pid"), cprio: fields.get("cprio") }
            }
            "mutex_lock" => Self::Lock { mutex: fields.get("mutex") },
            "mutex_unlock" => Self::Unlock { mutex: fields.get("mutex") },
            "oob_sysentry" | "inband_sysentry" => Self::Sysentry,
            // A call that began in-band ends with `inband_sysexit`, even if it has slept
            // out-of-band.
            "oob_sysexit" | "inband_sysexit" => Self::Sysexit,
            "thread_map" => Self::Map,
            "thread_unmap" => Self::Unmap,
            "switch_inband" => Self::SwitchInBand { cause: fields.get("cause") },
            "switched_oob" => Self::SwitchedOutOfBand,
            "thread_fault" => Self::Fault { ip: fields.get("ip"), trapnr: fields.get("trapnr") },
            "watchdog_signal" => Self::Watchdog,
            "trigger" => Self::Trigger,
            _ => return None,
        })
    }

    #[inline(never)]
    pub fn read<'a>(&self, record: &Record<'a>) -> Signal<'a> {
        match self {
            Self::TimerStart { timer, value, interval } => {
                Signal::TimerStart(timer.start(record, value, interval))
            }
            Self::TimerExpire { timer, date, interval } => {
                let start @ TimerStart { address, name, role, .. } =
                    timer.start(record, date, interval);
                let armed = (start.value != 0).then_some(start);
                Signal::TimerExpiry(TimerExpiry {
                    address,
                    name,
                    role,
                    armed,
                    ..TimerExpiry::default()
                })
            }
            Self::TimerShot { delta, name } => {
                let name = name.bytes(record);
                Signal::NextTick { delay: delta.time(record).max(0), name, role: role(name) }
            }
            Self::Switch { prev, next, prev_state } => {
                let state = prev_state.unsigned(record);
                Signal::Switch(Switch {
                    prev: prev.core_peer(record),
                    next: next.core_peer(record),
                    blocked: blocked(state),
                    is_weak: state & WEAK != 0,
                    may_yield_budget: false,
                })
            }
            Self::Sleep { pid, timeout, timeout_mode, wchan, wchan_name } => {
                let channel = channel(wchan.unsigned(record), wchan_name.text(record));
                let timeout = match (timeout_mode.unsigned(record), timeout.time(record)) {
                    (0, 0) => Timeout::None,
                    (0, _) => Timeout::Delay,
                    (_, date) => Timeout::Date(date),
                };
                let (resource, delay) = (channel != Channel::None, timeout != Timeout::None);
                let period = !resource && !delay;
                let blocked = Blocked { resource, delay, period, ..Blocked::default() };
                Signal::Suspend { pid: pid.int(record), blocked, timeout, channel }
            }
            Self::Hold { pid, mask } => Signal::Suspend {
                pid: pid.int(record),
                blocked: blocked(mask.unsigned(record)),
                timeout: Timeout::None,
                channel: Channel::None,
            },
            Self::Wake { pid, name, mask, info } => {
                match (pid.int(record), mask.unsigned(record)) {
                    (pid, DORMANT) => Signal::Start(pid),
                    (pid, mask) => {
                        // An interrupted wait did not time out, so it must not look like a timer's
                        // wake-up.
                        let mask =
                            if info.unsigned(record) & BREAK != 0 { mask & !DELAY } else { mask };
                        Signal::Resume { pid, name: name.bytes(record), lifted: blocked(mask) }
                    }
                }
            }
            Self::SetPriority { pid, cprio } => {
                Signal::Priority { task: nameless_peer(record, pid, cprio), was: None }
            }
            Self::Lock { mutex } => Signal::Lock(mutex.unsigned(record)),
            Self::Unlock { mutex } => Signal::Unlock(mutex.unsigned(record)),
            Self::Sysentry => Signal::CoreCall { compat: false },
            Self::Sysexit => Signal::Sysexit,
            // The event's own `pid` is 0 until the thread has started.
            Self::Map => Signal::Attach(record.pid()),
            Self::Unmap => Signal::Exit(record.pid()),
            Self::SwitchInBand { cause } => Signal::SwitchInBand(match cause.int(record) {
                1 => Reason::Signal,
                2 => Reason::Syscall,
                // An exception, or a breakpoint's trap.
                3 | -1 => Reason::Fault,
                _ => Reason::Undefined,
            }),
            Self::SwitchedOutOfBand => Signal::SwitchedOutOfBand,
            Self::Fault { ip, trapnr } => {
                Signal::Fault { address: ip.unsigned(record), trap: trapnr.unsigned(record) as u32 }
            }
            Self::Watchdog => Signal::Watchdog,
            Self::Trigger => Signal::Trigger,
        }
    }
}

/// A thread's timers have its name. Others have their handler's, unless their owner names them.
fn role(name: &[u8]) -> Role {
    match name.first() {
        Some(b'[') if name.starts_with(b"[proxy-timer") => Role::ProxyTick,
        Some(b'[') if name.starts_with(b"[watchdog]") => Role::Watchdog,
        Some(b'[') if name.starts_with(b"[quota-") || name.starts_with(b"[tp-tick") => Role::Budget,
        Some(b't') if name.starts_with(b"timerfd_handler") => Role::Waker,
        Some(b'l') if name.starts_with(b"latmus_pulse_handler") => Role::Waker,
        _ => Role::Other,
    }
}

/// A wait channel's name is the C expression that it was set up with, so it tells only the kind.
fn channel(address: u64, name: &[u8]) -> Channel {
    match (address, name) {
        // A mutex's channel lies inside it, at an offset that the events do not tell.
        _ if name.ends_with(b"mutex") => Channel::Mutex,
        (1.., _) => Channel::At(address),
        (_, b"none") => Channel::None,
        // All of an application's semaphores, events and flags.
        (_, b"&mon->wait_queue") => Channel::Unnamed,
        _ => Channel::Kind(number_of(name)),
    }
}

fn blocked(state: u64) -> Blocked {
    let any = |mask: u64| state & mask != 0;
    Blocked {
        resource: any(PEND),
        delay: any(DELAY),
        period: any(WAIT),
        held: any(SUSP | HALT | PTSYNC),
        in_band: any(DORMANT | INBAND),
        uninterruptible: false,
        dead: any(ZOMBIE),
    }
}
