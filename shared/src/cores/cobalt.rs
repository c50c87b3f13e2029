//! Xenomai 3's Cobalt core, on Dovetail or on the I-pipe.

use super::fields::{Field, Fields, TaskFields, nameless_peer};
use super::{Core, Files, Referent};
use crate::kernel::Record;
use crate::track::findings::{CoreId, Reason};
use crate::track::signal::*;
use crate::track::{LIMIT_NS, Ns};

/// Its number.
pub const ID: CoreId = CoreId(1);

/// Cobalt as a core. It holds `nklock` across each tick and its handlers.
pub static CORE: Core = Core {
    id: ID,
    name: "cobalt",
    title: "Cobalt",
    traits: Traits { id: ID, one_lock: true },
    system: "cobalt_core",
    event_prefix: "cobalt_",
    // Only the first five, and the watchdog's `cobalt_timer_start`, lie on a wake-up's path.
    default_events: &[
        "irq:irq_pipeline_entry",
        "cobalt_core:cobalt_timer_expire",
        "cobalt_core:cobalt_thread_resume",
        "irq:irq_pipeline_exit",
        "cobalt_core:cobalt_switch_context",
        "cobalt_core:cobalt_timer_start",
        "cobalt_core:cobalt_thread_suspend",
        "cobalt_core:cobalt_thread_set_current_prio",
        "cobalt_core:cobalt_thread_fault",
        "cobalt_core:cobalt_synch_acquire",
        "cobalt_core:cobalt_synch_release",
        "cobalt_core:cobalt_shadow_map",
        "cobalt_core:cobalt_shadow_unmap",
        "cobalt_core:cobalt_shadow_gorelax",
        "cobalt_core:cobalt_shadow_hardened",
        "cobalt_core:cobalt_watchdog_signal",
        "cobalt_core:cobalt_trigger",
        "cobalt_core:cobalt_latpeak",
        "sched:sched_switch",
        "sched:sched_process_exit",
        "signal:signal_deliver",
        "task:task_rename",
    ],
    everyday_events: &[
        "irq:irq_pipeline_entry",
        "cobalt_core:cobalt_timer_expire",
        "cobalt_core:cobalt_thread_resume",
        "irq:irq_pipeline_exit",
        "cobalt_core:cobalt_switch_context",
        "cobalt_core:cobalt_timer_start",
        "cobalt_core:cobalt_thread_suspend",
        "sched:sched_switch",
    ],
    timer_expiry_event: "cobalt_timer_expire",
    wakeup_event: "cobalt_thread_resume",
    switch_event: "cobalt_switch_context",
    irq_entry_event: "irq_pipeline_entry",
    mode_switch_event: Some("cobalt_shadow_gorelax"),
    lock_release_event: Some("cobalt_core:cobalt_synch_release"),
    syscall_event: "raw_syscalls:sys_enter",
    in_band_event: Some("cobalt_shadow_relaxed"),
    trigger_event: Some("cobalt_trigger"),
    all_events: Some("cobalt*:*"),
    // Cobalt 3.1 runs on the I-pipe, which has no events: there the core traces its own interrupts.
    ipipe_events: &["cobalt_core:cobalt_irq_e*", "cobalt_core:cobalt_clock_e*"],
    references: &[
        ("cobalt_thread_fault", "ip", Referent::UserCode),
        ("cobalt_shadow_map", "pid", Referent::NewThread),
        ("cobalt_irq_entry", "irq", Referent::Irq),
        // A static timer's symbol is the only name that it may have. Only the probe has its handler.
        ("cobalt_timer_expire", "timer", Referent::Symbols),
        ("cobalt_timer_expire", "handler", Referent::Symbols),
    ],
    files: Some(Files {
        state: "/sys/module/xenomai/parameters/state",
        version: "/proc/xenomai/version",
        version_prefix: "",
        // This file, unlike its neighbours, takes no lock.
        gravity: "/proc/xenomai/clock/coreclk",
        gravity_affixes: ("user=", ""),
        cpus: "/proc/xenomai/affinity",
        cpus_are_a_mask: true,
    }),
};

/// Thread state bits.
const XNSUSP: u64 = 0x1;
const XNPEND: u64 = 0x2;
const XNDELAY: u64 = 0x4;
const XNDORMANT: u64 = 0x10;
const XNZOMBIE: u64 = 0x20;
const XNRELAX: u64 = 0x80;
const XNHELD: u64 = 0x200;
const XNWEAK: u64 = 0x2_0000;
const XNDBGSTOP: u64 = 0x40_0000;
/// What is added to a call's number for a 32-bit program on a 64-bit kernel.
const COMPAT_CALLS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Tracepoint {
    IpipeEntry { irq: Field },
    IpipeExit,
    TimerStart { timer: TimerFields, value: Field, mode: Field },
    TimerExpire { timer: TimerFields, date: Option<Field> },
    TickShot { delta: Field, unit_ns: i64 },
    Switch { prev: TaskFields, next: TaskFields, prev_state: Field },
    Suspend { pid: Field, mask: Field, timeout: Field, timeout_mode: Field, wchan: Field },
    Resume { pid: Field, name: Field, mask: Field },
    SetPriority { pid: Field, cprio: Field },
    Acquire { synch: Field },
    Release { synch: Field },
    Sysentry { nr: Field },
    Sysexit,
    Map { pid: Field },
    Unmap,
    Relax { reason: Field },
    Hardened,
    Fault { ip: Field, trap: Field },
    Watchdog,
    Trigger { issuer: Field },
}

impl Tracepoint {
    #[inline]
    pub fn bind(name: &str, fields: &Fields<'_>) -> Option<Self> {
        Some(match name.strip_prefix(CORE.event_prefix)? {
            // The core traces its interrupts itself on the I-pipe, and only there.
            "irq_entry" | "clock_entry" => Self::IpipeEntry { irq: fields.get("irq") },
            "irq_exit" | "clock_exit" => Self::IpipeExit,
            "timer_start" => Self::TimerStart {
                timer: TimerFields {
                    timer: fields.get("timer"),
                    interval: fields.get("interval"),
                    name: fields.optional("name"),
                },
                value: fields.get("value"),
                mode: fields.get("mode"),
            },
            // Only the probe has more than the address.
            "timer_expire" => Self::TimerExpire {
                timer: TimerFields {
                    timer: fields.get("timer"),
                    interval: fields.optional("interval"),
                    name: fields.optional("name"),
                },
                date: fields.has("date").then(|| fields.get("date")),
            },
            // Up to Xenomai 3.2.6, and in 3.3.0, the field is divided only as it is printed.
            "tick_shot" => Self::TickShot {
                delta: fields.get("delta"),
                unit_ns: if fields.prints_with("div_s64") { 1 } else { 1000 },
            },
            "switch_context" => Self::Switch {
                prev: fields.task("prev_pid", "prev_name", "prev_prio"),
                next: fields.task("next_pid", "next_name", "next_prio"),
                prev_state: fields.get("prev_state"),
            },
            "thread_suspend" => Self::Suspend {
                pid: fields.get("pid"),
                mask: fields.get("mask"),
                timeout: fields.get("timeout"),
                timeout_mode: fields.get("timeout_mode"),
                wchan: fields.get("wchan"),
            },
            "thread_resume" => Self::Resume {
                pid: fields.get("pid"),
                name: fields.get("name"),
                mask: fields.get("mask"),
            },
            "thread_set_current_prio" => {
                Self::SetPriority { pid: fields.get("pid"), cprio: fields.get("cprio") }
            }
            "synch_acquire" => Self::Acquire { synch: fields.get("synch") },
            "synch_release" => Self::Release { synch: fields.optional("synch") },
            "head_sysentry" | "root_sysentry" => Self::Sysentry { nr: fields.optional("nr") },
            "head_sysexit" | "root_sysexit" => Self::Sysexit,
            "shadow_map" => Self::Map { pid: fields.get("pid") },
            "shadow_unmap" => Self::Unmap,
            "shadow_gorelax" => Self::Relax { reason: fields.optional("reason") },
            "shadow_hardened" => Self::Hardened,
            "thread_fault" => Self::Fault { ip: fields.get("ip"), trap: fields.get("type") },
            "watchdog_signal" => Self::Watchdog,
            "trigger" => Self::Trigger { issuer: fields.optional("issuer") },
            _ => return None,
        })
    }

    #[inline(always)]
    pub fn read<'a>(&self, record: &Record<'a>) -> Signal<'a> {
        match self {
            Self::IpipeEntry { irq } => {
                Signal::IrqEntry { level: Level::Pipeline, number: irq.int(record) }
            }
            Self::IpipeExit => Signal::IrqExit(Level::Pipeline),
            Self::TimerStart { timer, value, mode } => {
                let base = match mode.unsigned(record) {
                    0 => Base::Relative,
                    1 => Base::Monotonic,
                    _ => Base::Wall,
                };
                Signal::TimerStart(timer.start(record, base, value.time(record)))
            }
            Self::TimerExpire { timer, date } => {
                let (address, date) =
                    (timer.timer.unsigned(record), date.as_ref().map(|it| it.time(record)));
                let date = date.filter(|&date| date != 0);
                let armed = date.map(|date| timer.start(record, Base::Monotonic, date));
                Signal::TimerExpiry(TimerExpiry { address, armed, ..TimerExpiry::default() })
            }
            Self::TickShot { delta, unit_ns } => {
                let delay = delta.time(record).max(0).min(LIMIT_NS / unit_ns) * unit_ns;
                Signal::NextTick { delay, name: &[], role: Role::Other }
            }
            Self::Switch { prev, next, prev_state } => {
                let state = prev_state.unsigned(record);
                Signal::Switch(Switch {
                    prev: prev.core_peer(record),
                    next: next.core_peer(record),
                    blocked: blocked(state),
                    is_weak: state & XNWEAK != 0,
                    may_yield_budget: false,
                })
            }
            Self::Suspend { pid, mask, timeout, timeout_mode, wchan } => Signal::Suspend {
                pid: pid.int(record),
                blocked: blocked(mask.unsigned(record)),
                timeout: match (timeout_mode.unsigned(record), timeout.time(record)) {
                    (0, 0) => Timeout::None,
                    (0, _) => Timeout::Delay,
                    (_, date) => Timeout::Date(date),
                },
                channel: match wchan.unsigned(record) {
                    0 => Channel::None,
                    address => Channel::At(address),
                },
            },
            Self::Resume { pid, name, mask } => match (pid.int(record), mask.unsigned(record)) {
                (pid, XNDORMANT) => Signal::Start(pid),
                (pid, mask) => {
                    Signal::Resume { pid, name: name.bytes(record), lifted: blocked(mask) }
                }
            },
            Self::SetPriority { pid, cprio } => {
                Signal::Priority { task: nameless_peer(record, pid, cprio), was: None }
            }
            Self::Acquire { synch } => Signal::Lock(synch.unsigned(record)),
            Self::Release { synch } => Signal::Unlock(synch.unsigned(record)),
            Self::Sysentry { nr } => {
                Signal::CoreCall { compat: nr.unsigned(record) & COMPAT_CALLS != 0 }
            }
            Self::Sysexit => Signal::Sysexit,
            Self::Map { pid } => Signal::Attach(pid.int(record)),
            Self::Unmap => Signal::Exit(record.pid()),
            Self::Relax { reason } => Signal::SwitchInBand(match reason.unsigned(record) {
                1 => Reason::Signal,
                2 => Reason::Syscall,
                3 => Reason::Fault,
                _ => Reason::Undefined,
            }),
            Self::Hardened => Signal::SwitchedOutOfBand,
            Self::Fault { ip, trap } => {
                Signal::Fault { address: ip.unsigned(record), trap: trap.unsigned(record) as u32 }
            }
            Self::Watchdog => Signal::Watchdog,
            // `xntrace_user_start()` and `xntrace_user_stop()` emit it too, and mark no trouble.
            Self::Trigger { issuer } if issuer.bytes(record).starts_with(b"user-st") => {
                Signal::Other
            }
            Self::Trigger { .. } => Signal::Trigger,
        }
    }
}

/// The fields that tell of a timer. The kernel has its name only with `CONFIG_XENO_OPT_STATS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TimerFields {
    timer: Field,
    interval: Field,
    name: Field,
}

impl TimerFields {
    #[inline(always)]
    fn start<'a>(&self, record: &Record<'a>, base: Base, value: Ns) -> TimerStart<'a> {
        let (name, interval) = (self.name.bytes(record), self.interval.time(record).max(0));
        let start = TimerStart::at(self.timer.unsigned(record), base, value);
        TimerStart { interval, name, role: role(name), ..start }
    }
}

fn role(name: &[u8]) -> Role {
    match name.first() {
        Some(b'[') if name.starts_with(b"[host-timer") => Role::ProxyTick,
        Some(b'[') if name.starts_with(b"[watchdog]") => Role::Watchdog,
        Some(b'[') if name.starts_with(b"[quota-") || name.starts_with(b"[tp-tick") => Role::Budget,
        Some(b'p') if name.starts_with(b"pss-replenish") => Role::Budget,
        Some(b'p') if name.starts_with(b"pss-drop") => Role::Budget,
        Some(b't') if name.starts_with(b"timerfd_handler") => Role::Waker,
        Some(b'c') if name.starts_with(b"cobalt_timer_handler") => Role::Waker,
        _ => Role::Other,
    }
}

fn blocked(state: u64) -> Blocked {
    let any = |mask: u64| state & mask != 0;
    Blocked {
        resource: any(XNPEND),
        delay: any(XNDELAY),
        period: false,
        held: any(XNSUSP | XNHELD | XNDBGSTOP),
        in_band: any(XNDORMANT | XNRELAX),
        uninterruptible: false,
        dead: any(XNZOMBIE),
    }
}
