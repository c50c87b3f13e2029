//! Xenomai 3's Cobalt core, on Dovetail or on the I-pipe.

use super::fields::{Fields, TaskFields, core_peer, int, starts_with_any, time};
use super::{Core, Files, Referent};
use crate::kernel::{Field, Record};
use crate::track::LIMIT_NS;
use crate::track::findings::{CoreId, Reason};
use crate::track::signal::*;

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
    TimerStart { timer: Field, value: Field, interval: Field, mode: Field, name: Field },
    TimerExpire { timer: Field, date: Field, interval: Field, name: Field },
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
    pub fn bind(name: &str, fields: Fields<'_>) -> Option<Self> {
        Some(match name.strip_prefix(CORE.event_prefix)? {
            // The core traces its interrupts itself on the I-pipe, and only there.
            "irq_entry" | "clock_entry" => Self::IpipeEntry { irq: fields.get("irq")? },
            "irq_exit" | "clock_exit" => Self::IpipeExit,
            "timer_start" => Self::TimerStart {
                timer: fields.get("timer")?,
                value: fields.get("value")?,
                interval: fields.get("interval")?,
                mode: fields.get("mode")?,
                name: fields.optional("name"),
            },
            // Only the probe has more than the address.
            "timer_expire" => Self::TimerExpire {
                timer: fields.get("timer")?,
                date: fields.optional("date"),
                interval: fields.optional("interval"),
                name: fields.optional("name"),
            },
            // Up to Xenomai 3.2.6, and in 3.3.0, the field is divided only as it is printed.
            "tick_shot" => Self::TickShot {
                delta: fields.get("delta")?,
                unit_ns: if fields.prints_with("div_s64") { 1 } else { 1000 },
            },
            "switch_context" => Self::Switch {
                prev: fields.task("prev_pid", "prev_name", "prev_prio")?,
                next: fields.task("next_pid", "next_name", "next_prio")?,
                prev_state: fields.get("prev_state")?,
            },
            "thread_suspend" => Self::Suspend {
                pid: fields.get("pid")?,
                mask: fields.get("mask")?,
                timeout: fields.get("timeout")?,
                timeout_mode: fields.get("timeout_mode")?,
                wchan: fields.get("wchan")?,
            },
            "thread_resume" => Self::Resume {
                pid: fields.get("pid")?,
                name: fields.get("name")?,
                mask: fields.get("mask")?,
            },
            "thread_set_current_prio" => {
                Self::SetPriority { pid: fields.get("pid")?, cprio: fields.get("cprio")? }
            }
            "synch_acquire" => Self::Acquire { synch: fields.get("synch")? },
            "synch_release" => Self::Release { synch: fields.optional("synch") },
            "head_sysentry" | "root_sysentry" => Self::Sysentry { nr: fields.optional("nr") },
            "head_sysexit" | "root_sysexit" => Self::Sysexit,
            "shadow_map" => Self::Map { pid: fields.get("pid")? },
            "shadow_unmap" => Self::Unmap,
            "shadow_gorelax" => Self::Relax { reason: fields.optional("reason") },
            "shadow_hardened" => Self::Hardened,
            "thread_fault" => Self::Fault { ip: fields.get("ip")?, trap: fields.get("type")? },
            "watchdog_signal" => Self::Watchdog,
            "trigger" => Self::Trigger { issuer: fields.optional("issuer") },
            _ => return None,
        })
    }

    #[inline(never)]
    pub fn read<'a>(&self, record: Record<'a>) -> Signal<'a> {
        match *self {
            Self::IpipeEntry { irq } => {
                Signal::IrqEntry { level: Level::Pipeline, number: int(record, irq) }
            }
            Self::IpipeExit => Signal::IrqExit(Level::Pipeline),
            Self::TimerStart { timer, value, interval, mode, name } => {
                let base = match record.unsigned(mode) {
                    0 => Base::Relative,
                    1 => Base::Monotonic,
                    _ => Base::Wall,
                };
                let start = TimerStart::at(record.unsigned(timer), base, time(record, value));
                Signal::TimerStart(described(start, record, interval, name))
            }
            Self::TimerExpire { timer, date, interval, name } => {
                let (address, date) = (record.unsigned(timer), time(record, date));
                let start = (date != 0).then(|| TimerStart::at(address, Base::Monotonic, date));
                let armed = start.map(|start| described(start, record, interval, name));
                Signal::TimerExpiry(TimerExpiry { address, armed, ..TimerExpiry::default() })
            }
            Self::TickShot { delta, unit_ns } => {
                let delay = time(record, delta).clamp(0, LIMIT_NS / unit_ns) * unit_ns;
                Signal::NextTick { delay, name: &[], role: Role::Other }
            }
            Self::Switch { ref prev, ref next, prev_state } => {
                let state = record.unsigned(prev_state);
                Signal::Switch(Switch {
                    prev: core_peer(record, prev),
                    next: core_peer(record, next),
                    blocked: blocked(state),
                    is_weak: state & XNWEAK != 0,
                    may_yield_budget: false,
                })
            }
            Self::Suspend { pid, mask, timeout, timeout_mode, wchan } => Signal::Suspend {
                pid: int(record, pid),
                blocked: blocked(record.unsigned(mask)),
                timeout: match (record.unsigned(timeout_mode), time(record, timeout)) {
                    (0, 0) => Timeout::None,
                    (0, _) => Timeout::Delay,
                    (_, date) => Timeout::Date(date),
                },
                channel: match record.unsigned(wchan) {
                    0 => Channel::None,
                    address => Channel::At(address),
                },
            },
            Self::Resume { pid, name, mask } => match (int(record, pid), record.unsigned(mask)) {
                (pid, XNDORMANT) => Signal::Start(pid),
                (pid, mask) => {
                    Signal::Resume { pid, name: record.field(name), lifted: blocked(mask) }
                }
            },
            Self::SetPriority { pid, cprio } => {
                let task = TaskFields { pid, name: Field::default(), priority: cprio };
                Signal::Priority { task: core_peer(record, &task), was: None }
            }
            Self::Acquire { synch } => Signal::Lock(record.unsigned(synch)),
            Self::Release { synch } => Signal::Unlock(record.unsigned(synch)),
            Self::Sysentry { nr } => {
                Signal::CoreCall { compat: record.unsigned(nr) & COMPAT_CALLS != 0 }
            }
            Self::Sysexit => Signal::Sysexit,
            Self::Map { pid } => Signal::Attach(int(record, pid)),
            Self::Unmap => Signal::Exit(record.pid()),
            Self::Relax { reason } => Signal::SwitchInBand(match record.unsigned(reason) {
                1 => Reason::Signal,
                2 => Reason::Syscall,
                3 => Reason::Fault,
                _ => Reason::Undefined,
            }),
            Self::Hardened => Signal::SwitchedOutOfBand,
            Self::Fault { ip, trap } => {
                Signal::Fault { address: record.unsigned(ip), trap: record.unsigned(trap) as u32 }
            }
            Self::Watchdog => Signal::Watchdog,
            // `xntrace_user_start()` and `xntrace_user_stop()` emit it too, and mark no trouble.
            Self::Trigger { issuer } if record.field(issuer).starts_with(b"user-st") => {
                Signal::Other
            }
            Self::Trigger { .. } => Signal::Trigger,
        }
    }
}

/// Adds a timer's period, and its name, which the kernel has only with `CONFIG_XENO_OPT_STATS`.
fn described<'a>(
    start: TimerStart<'a>,
    record: Record<'a>,
    interval: Field,
    name: Field,
) -> TimerStart<'a> {
    let name = record.field(name);
    let is_any = |prefixes: &[&str]| starts_with_any(name, prefixes);
    let role = match name.first() {
        Some(b'[') if is_any(&["[host-timer"]) => Role::ProxyTick,
        Some(b'[') if is_any(&["[watchdog]"]) => Role::Watchdog,
        Some(b'[' | b'p') if is_any(&["[quota-", "[tp-tick", "pss-replenish", "pss-drop"]) => {
            Role::Budget
        }
        Some(b't' | b'c') if is_any(&["timerfd_handler", "cobalt_timer_handler"]) => Role::Waker,
        _ => Role::Other,
    };
    TimerStart { interval: time(record, interval).max(0), name, role, ..start }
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
