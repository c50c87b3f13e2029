//! Which tracepoints the tracker reads, and what each means to it. No other file reads a record.

use super::signal::{Base, Blocked, Level, Peer, Signal, Switch, TimerStart};
use super::{LIMIT_NS, Ns, Reason, TICK};
use crate::kernel::{Abi, Field, Format, Reader, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    PipelineEntry,
    IpipeEntry,
    PipelineExit,
    HandlerEntry,
    HandlerExit,
    TickEntry,
    TickExit,
    SoftirqEntry,
    SoftirqExit,
    Idle,
    CoreTimerStart,
    CoreTimerExpire,
    TickShotMicros,
    TickShotNanos,
    HrtimerStart,
    HrtimerExpire,
    HrtimerDone,
    CoreSwitch,
    Suspend,
    Resume,
    CoreBoost,
    Acquire,
    Release,
    Sysentry,
    Sysexit,
    Map,
    Unmap,
    Relax,
    Hardened,
    Fault,
    Syscall,
    UserStack,
    Trigger,
    LinuxSwitch,
    Waking,
    Woken,
    LinuxBoost,
    Exit,
    Rename,
}

/// A tracepoint's meaning, and the fields read. Those marked `?` are missing on some kernels.
fn meaning(name: &str) -> Option<(Kind, &'static [&'static str])> {
    Some(match name {
        "irq_pipeline_entry" => (Kind::PipelineEntry, &["irq"]),
        // The core traces its interrupts itself on the I-pipe, and only there.
        "cobalt_irq_entry" | "cobalt_clock_entry" => (Kind::IpipeEntry, &["irq"]),
        "irq_pipeline_exit" | "cobalt_irq_exit" | "cobalt_clock_exit" => (Kind::PipelineExit, &[]),
        "irq_handler_entry" => (Kind::HandlerEntry, &["irq"]),
        "irq_handler_exit" => (Kind::HandlerExit, &[]),
        "local_timer_entry" => (Kind::TickEntry, &[]),
        "local_timer_exit" => (Kind::TickExit, &[]),
        "softirq_entry" => (Kind::SoftirqEntry, &["vec"]),
        "softirq_exit" => (Kind::SoftirqExit, &[]),
        "cpu_idle" => (Kind::Idle, &["state"]),
        "cobalt_timer_start" => {
            (Kind::CoreTimerStart, &["timer", "value", "interval", "mode", "?name"])
        }
        "cobalt_timer_expire" => (Kind::CoreTimerExpire, &["timer"]),
        "cobalt_tick_shot" => (Kind::TickShotMicros, &["delta"]),
        "hrtimer_start" => (Kind::HrtimerStart, &["hrtimer", "expires", "softexpires"]),
        "hrtimer_expire_entry" => (Kind::HrtimerExpire, &["hrtimer", "now", "?function"]),
        "hrtimer_expire_exit" => (Kind::HrtimerDone, &[]),
        "cobalt_switch_context" => (
            Kind::CoreSwitch,
            &[
                "prev_pid",
                "prev_name",
                "prev_prio",
                "next_pid",
                "next_name",
                "next_prio",
                "prev_state",
            ],
        ),
        "cobalt_thread_suspend" => (Kind::Suspend, &["pid", "mask", "timeout_mode", "wchan"]),
        "cobalt_thread_resume" => (Kind::Resume, &["pid", "name", "mask"]),
        "cobalt_thread_set_current_prio" => (Kind::CoreBoost, &["pid", "cprio"]),
        "cobalt_synch_acquire" => (Kind::Acquire, &["synch"]),
        "cobalt_synch_release" => (Kind::Release, &[]),
        "cobalt_head_sysentry" | "cobalt_root_sysentry" => (Kind::Sysentry, &["?nr"]),
        "cobalt_head_sysexit" | "cobalt_root_sysexit" => (Kind::Sysexit, &[]),
        "cobalt_shadow_map" => (Kind::Map, &["pid"]),
        "cobalt_shadow_unmap" => (Kind::Unmap, &[]),
        "cobalt_shadow_gorelax" => (Kind::Relax, &["?reason"]),
        "cobalt_shadow_hardened" => (Kind::Hardened, &[]),
        "cobalt_thread_fault" => (Kind::Fault, &["ip", "type"]),
        "cobalt_trigger" => (Kind::Trigger, &["?issuer"]),
        "sys_enter" => (Kind::Syscall, &["id"]),
        "user_stack" => (Kind::UserStack, &["caller"]),
        "sched_switch" => (
            Kind::LinuxSwitch,
            &[
                "prev_pid",
                "prev_comm",
                "prev_prio",
                "next_pid",
                "next_comm",
                "next_prio",
                "prev_state",
            ],
        ),
        "sched_waking" => (Kind::Waking, &["pid", "comm", "prio"]),
        "sched_wakeup" => (Kind::Woken, &["pid", "comm", "prio"]),
        "sched_pi_setprio" => (Kind::LinuxBoost, &["pid", "comm", "newprio", "oldprio"]),
        "sched_process_exit" => (Kind::Exit, &["pid"]),
        "task_rename" => (Kind::Rename, &["?pid", "newcomm"]),
        _ if name.starts_with("sys_enter_") => (Kind::Syscall, &["__syscall_nr"]),
        _ => return None,
    })
}

/// How the tracker reads one tracepoint's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    kind: Kind,
    fields: [Reader; 7],
    /// That of its format, and so of its records.
    pub(super) abi: Abi,
}

impl Binding {
    /// Whether the tracker reads the tracepoint of this name, which saves reading other formats.
    pub fn reads(name: &str) -> bool {
        meaning(name).is_some()
    }

    /// The binding for a format, if the tracker reads that tracepoint and it has the fields.
    pub fn of(format: &Format<'_>) -> Option<Self> {
        let (mut kind, names) = meaning(format.name)?;
        // Up to Xenomai 3.2.6, and in 3.3.0, the field is divided only as it is printed.
        if kind == Kind::TickShotMicros && format.print_format().contains("div_s64") {
            kind = Kind::TickShotNanos;
        }
        let mut fields = [Field::default(); 7];
        for declared in format.fields().flatten() {
            let wanted =
                names.iter().position(|name| name.trim_start_matches('?') == declared.name);
            if let Some(index) = wanted {
                fields[index] = declared.field;
            }
        }
        let found =
            |(name, field): (&&str, Field)| name.starts_with('?') || field != Field::default();
        let is_whole = names.iter().zip(fields).all(found);
        let abi = format.abi;
        is_whole.then(|| Self { kind, fields: fields.map(|field| Reader::new(field, abi)), abi })
    }

    /// Whether its events show that the core runs on the I-pipe.
    pub fn shows_ipipe(&self) -> bool {
        self.kind == Kind::IpipeEntry
    }

    /// Whether its events come at the end of a handler.
    pub(super) fn ends_handler(&self) -> bool {
        use Kind::{HandlerExit, HrtimerDone, PipelineExit, SoftirqExit, TickExit};
        matches!(self.kind, Kind::TickShotMicros | Kind::TickShotNanos)
            || matches!(
                self.kind,
                PipelineExit | HandlerExit | TickExit | HrtimerDone | SoftirqExit
            )
    }

    /// Whether its events are the expiries of Cobalt's timers.
    pub(super) fn is_core_expiry(&self) -> bool {
        self.kind == Kind::CoreTimerExpire
    }

    /// What a record says, in the tracker's terms.
    #[inline(always)]
    pub(super) fn signal<'a>(&'a self, record: Record<'a>) -> Signal<'a> {
        let bits = |index: usize| self.fields[index].unsigned(record);
        let int = |index: usize| bits(index) as i32;
        let time = |index: usize| (bits(index) as Ns).clamp(-LIMIT_NS, LIMIT_NS);
        let text = |index: usize| self.fields[index].bytes(record);
        let peer = |at: usize, priority: fn(i32) -> i16| Peer {
            pid: int(at),
            name: text(at + 1),
            priority: priority(int(at + 2)),
        };
        let level = || handler_level(record.flags());
        match self.kind {
            Kind::PipelineEntry | Kind::IpipeEntry => Signal::IrqEntry(Level::Pipeline, int(0)),
            Kind::PipelineExit => Signal::IrqExit(Level::Pipeline),
            Kind::HandlerEntry => Signal::IrqEntry(level(), int(0)),
            Kind::TickEntry => Signal::IrqEntry(level(), TICK),
            Kind::HandlerExit | Kind::TickExit => Signal::IrqExit(level()),
            Kind::SoftirqEntry => Signal::Softirq(Some(bits(0) as u8)),
            Kind::SoftirqExit => Signal::Softirq(None),
            Kind::Idle => Signal::Idle(u8::try_from(bits(0)).ok()),
            Kind::CoreTimerStart => Signal::TimerStart(match (bits(0), text(4)) {
                // Most starts are those of Linux's tick, whose dates release no one.
                (address, name) if is_host_timer(name) => {
                    TimerStart { address, value: 0, interval: 0, base: Base::Relative, name }
                }
                (address, name) => TimerStart {
                    address,
                    value: time(1),
                    interval: time(2).max(0),
                    base: [Base::Relative, Base::Monotonic, Base::Wall][bits(3).min(2) as usize],
                    name,
                },
            }),
            Kind::CoreTimerExpire => Signal::TimerExpire { address: bits(0) },
            Kind::TickShotMicros => {
                Signal::TickShot { delay: time(0).clamp(0, LIMIT_NS / 1000) * 1000 }
            }
            Kind::TickShotNanos => Signal::TickShot { delay: time(0).max(0) },
            Kind::HrtimerStart => {
                Signal::HrtimerStart { address: bits(0), latest: time(1), earliest: time(2) }
            }
            Kind::HrtimerExpire => Signal::HrtimerExpire {
                address: bits(0),
                now: time(1),
                function: bits(2),
                deferred: (record.flags() & (Record::HARDIRQ | Record::SOFTIRQ) != 0)
                    .then_some(record.flags() & Record::HARDIRQ == 0),
            },
            Kind::HrtimerDone => Signal::HrtimerDone,
            Kind::CoreSwitch => Signal::CoreSwitch(Switch {
                prev: peer(0, core_priority),
                next: peer(3, core_priority),
                blocked: core_blocked(bits(6)),
            }),
            Kind::Suspend => Signal::Suspend {
                pid: int(0),
                blocked: core_blocked(bits(1)),
                absolute: bits(2) != 0,
                channel: bits(3),
            },
            Kind::Resume => match bits(2) {
                DORMANT => Signal::Started { pid: int(0) },
                mask => Signal::Resume { pid: int(0), name: text(1), lifted: core_blocked(mask) },
            },
            Kind::CoreBoost => {
                Signal::Boost(Peer { pid: int(0), name: &[], priority: core_priority(int(1)) })
            }
            Kind::Acquire => Signal::Acquire { lock: bits(0) },
            Kind::Release => Signal::Unlock,
            Kind::Sysentry => Signal::Sysentry { compat: bits(0) & COMPAT_CALLS != 0 },
            Kind::Sysexit => Signal::Sysexit,
            Kind::Map => Signal::Map { pid: int(0) },
            Kind::Unmap => Signal::Exit { pid: record.pid() },
            Kind::Relax => Signal::Relax(match bits(0) {
                1 => Reason::Signal,
                2 => Reason::Syscall,
                3 => Reason::Fault,
                _ => Reason::Undefined,
            }),
            Kind::Hardened => Signal::Hardened,
            Kind::Fault => Signal::Fault { address: bits(0), trap: bits(1) as u32 },
            Kind::Syscall => Signal::Syscall { number: bits(0) as u32 },
            Kind::UserStack => {
                let mut callers = record.array(self.fields[0].field());
                Signal::UserStack(core::array::from_fn(|_| callers.next().unwrap_or(0)))
            }
            // `xntrace_user_start()` and `xntrace_user_stop()` emit it too, and mark no trouble.
            Kind::Trigger => Signal::Trigger { freezes: !text(0).starts_with(b"user-st") },
            // A Linux task's priority is taken when it wakes.
            Kind::LinuxSwitch => Signal::LinuxSwitch {
                prev: Leaving { pid: int(0), binding: self, record },
                next: Peer { pid: int(3), name: text(4), priority: 0 },
            },
            Kind::Waking => Signal::Waking { task: peer(0, linux_priority), first: true },
            Kind::Woken => Signal::Waking { task: peer(0, linux_priority), first: false },
            Kind::LinuxBoost => {
                Signal::LinuxPriority { task: peer(0, linux_priority), was: linux_priority(int(3)) }
            }
            Kind::Exit => Signal::Exit { pid: int(0) },
            // Since Linux 6.14 the event has no pid, and tells only of the current task.
            Kind::Rename if self.fields[0].field().size == 0 => {
                Signal::Rename { pid: record.pid(), name: text(1) }
            }
            Kind::Rename => Signal::Rename { pid: int(0), name: text(1) },
        }
    }
}

/// The task that a Linux switch leaves. More than its pid is seldom needed, and read only then.
#[derive(Clone, Copy, Debug)]
pub struct Leaving<'a> {
    pub pid: i32,
    binding: &'a Binding,
    record: Record<'a>,
}

impl<'a> Leaving<'a> {
    #[inline(always)]
    pub fn name(self) -> &'a [u8] {
        self.binding.fields[1].bytes(self.record)
    }

    #[inline(always)]
    pub fn blocked(self) -> Blocked {
        linux_blocked(self.binding.fields[6].unsigned(self.record))
    }
}

/// An out-of-band handler's own events tell of the interrupt if the pipeline's do not.
#[inline]
fn handler_level(flags: u8) -> Level {
    // The old flag's bit has other meanings now, but Linux's own handlers all count as `HARDIRQ`.
    const OLD: u8 = Record::OLD_OUT_OF_BAND | Record::HARD_IRQS_OFF;
    let is_old = flags & (OLD | Record::HARDIRQ) == OLD;
    if is_old || flags & Record::OUT_OF_BAND != 0 { Level::OutOfBandHandler } else { Level::Linux }
}

fn core_priority(priority: i32) -> i16 {
    priority.clamp(0, i16::MAX.into()) as i16
}

/// Linux counts down from 99, and gives deadline tasks -1.
fn linux_priority(priority: i32) -> i16 {
    (99 - priority.clamp(-1, 99)) as i16
}

/// What Cobalt adds to a call's number for a 32-bit program on a 64-bit kernel.
const COMPAT_CALLS: u64 = 256;
/// `XNDORMANT`: the thread has not been started.
const DORMANT: u64 = 0x10;

/// Reads Cobalt's thread state bits, `XNSUSP` and its kin.
#[inline]
fn core_blocked(state: u64) -> Blocked {
    let any = |mask: u64| state & mask != 0;
    Blocked {
        resource: any(0x2),
        delay: any(0x4),
        held: any(0x1 | 0x200 | 0x40_0000),
        away: any(DORMANT | 0x80),
        dead: any(0x20),
    }
}

/// Reads a Linux task's state. The bits above the low eight say only that it was preempted.
#[inline]
fn linux_blocked(state: u64) -> Blocked {
    Blocked { resource: state & 0xff != 0, dead: state & 0x30 != 0, ..Blocked::default() }
}

/// Whether a Cobalt timer of this name is Linux's tick, for which the core only sets a flag.
#[inline]
pub(super) fn is_host_timer(name: &[u8]) -> bool {
    name.starts_with(b"[host-timer")
}

/// Whether a Cobalt timer of this name only wakes a thread.
pub(super) fn only_wakes(name: &[u8]) -> bool {
    matches!(name, b"timerfd_handler" | b"cobalt_timer_handler")
}

/// Whether a Linux task of this name runs timers that their interrupt has deferred.
pub(super) fn runs_deferred_timers(name: &[u8]) -> bool {
    name.starts_with(b"ktimer") || name.starts_with(b"ksoftirqd")
}

/// Whether a Linux task of this name does the kernel's own chores, for which it may have a
/// real-time priority. Nobody's deadline depends on how soon it wakes.
#[inline(never)]
pub(super) fn is_housekeeping(name: &[u8]) -> bool {
    const PREFIXES: &str = "ktimers/ ktimersoftd/ ksoftirqd/ kworker/ rcuc/ rcub/ rcuog/ rcuop/ \
        rcu_preempt rcu_sched rcu_exp_ irq_work/ migration/ idle_inject/ posixcputmr/ watchdog/ watchdogd";
    PREFIXES.as_bytes().split(|&byte| byte == b' ').any(|prefix| name.starts_with(prefix))
}
