//! Linux's own scheduler, with or without PREEMPT_RT, and Dovetail's interrupt pipeline.

use super::fields::{Field, Fields, TaskFields};
use super::{Core, Referent};
use crate::kernel::Record;
use crate::track::TICK;
use crate::track::findings::CoreId;
use crate::track::signal::*;

/// Linux as a core.
pub static CORE: Core = Core {
    id: CoreId(0),
    name: "linux",
    title: "Linux",
    traits: Traits { id: CoreId(0), one_lock: false },
    system: "sched",
    event_prefix: "sched_",
    default_events: &[
        "timer:hrtimer_expire_entry",
        "sched:sched_waking",
        "timer:hrtimer_expire_exit",
        "sched:sched_switch",
        "irq:irq_handler_entry",
        "irq:irq_handler_exit",
        "timer:hrtimer_start",
        "sched:sched_pi_setprio",
        "sched:sched_wakeup_new",
        "sched:sched_process_exit",
        "signal:signal_deliver",
        "task:task_rename",
    ],
    everyday_events: &[
        "timer:hrtimer_expire_entry",
        "sched:sched_waking",
        "sched:sched_switch",
        "irq:irq_handler_entry",
        "timer:hrtimer_start",
    ],
    timer_expiry_event: "hrtimer_expire_entry",
    wakeup_event: "sched_waking",
    switch_event: "sched_switch",
    irq_entry_event: "irq_handler_entry",
    mode_switch_event: None,
    lock_release_event: None,
    syscall_event: "raw_syscalls:sys_enter",
    in_band_event: None,
    trigger_event: None,
    all_events: None,
    ipipe_events: &[],
    references: &[
        ("kernel_stack", "caller", Referent::Symbols),
        ("user_stack", "caller", Referent::UserCode),
        ("irq_pipeline_entry", "irq", Referent::Irq),
        ("irq_handler_entry", "irq", Referent::Irq),
    ],
    files: None,
};

const TASK_UNINTERRUPTIBLE: u64 = 2;
/// `HRTIMER_MODE_REL`.
const RELATIVE: u64 = 1;
/// The signals that a thread brings on itself: ILL, TRAP, ABRT, BUS, FPE, SEGV, XCPU and SYS.
const FAULTS: [u8; 8] = [4, 5, 6, 7, 8, 11, 24, 31];
/// What [`priority`] gives for `SCHED_DEADLINE`.
const DEADLINE: i16 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Tracepoint {
    PipelineEntry { irq: Field },
    PipelineExit,
    HandlerEntry { irq: Field },
    TickEntry,
    HandlerExit,
    SoftirqEntry { vec: Field },
    SoftirqExit,
    Idle { state: Field },
    HrtimerStart { hrtimer: Field, expires: Field, softexpires: Field, mode: Field },
    HrtimerExpiry { hrtimer: Field, now: Field, function: Field, date: Field },
    HrtimerDone,
    Switch { prev: TaskFields, next: TaskFields, prev_state: Field },
    Wake { task: TaskFields, first: bool },
    Boost { task: TaskFields, oldprio: Field },
    Fork { pid: Field },
    Exit { pid: Field },
    Rename { pid: Field, newcomm: Field },
    Syscall { number: Field },
    Sysexit,
    UserStack { caller: Field },
    StackCopy { id: Field },
    Deliver { sig: Field, sa_handler: Field },
}

impl Tracepoint {
    #[inline]
    pub fn bind(name: &str, fields: &Fields<'_>) -> Option<Self> {
        Some(match name {
            "irq_pipeline_entry" => Self::PipelineEntry { irq: fields.get("irq") },
            "irq_pipeline_exit" => Self::PipelineExit,
            "irq_handler_entry" => Self::HandlerEntry { irq: fields.get("irq") },
            "local_timer_entry" => Self::TickEntry,
            "irq_handler_exit" | "local_timer_exit" => Self::HandlerExit,
            "softirq_entry" => Self::SoftirqEntry { vec: fields.get("vec") },
            "softirq_exit" => Self::SoftirqExit,
            "cpu_idle" => Self::Idle { state: fields.get("state") },
            "hrtimer_start" => Self::HrtimerStart {
                hrtimer: fields.get("hrtimer"),
                expires: fields.get("expires"),
                softexpires: fields.get("softexpires"),
                mode: fields.optional("mode"),
            },
            "hrtimer_expire_entry" => Self::HrtimerExpiry {
                hrtimer: fields.get("hrtimer"),
                now: fields.get("now"),
                function: fields.optional("function"),
                // Only the probe has this.
                date: fields.optional("date"),
            },
            "hrtimer_expire_exit" => Self::HrtimerDone,
            "sched_switch" => Self::Switch {
                prev: fields.task("prev_pid", "prev_comm", "prev_prio"),
                next: fields.task("next_pid", "next_comm", "next_prio"),
                prev_state: fields.get("prev_state"),
            },
            "sched_waking" | "sched_wakeup" => Self::Wake {
                task: fields.task("pid", "comm", "prio"),
                first: name == "sched_waking",
            },
            "sched_pi_setprio" => Self::Boost {
                task: fields.task("pid", "comm", "newprio"),
                oldprio: fields.get("oldprio"),
            },
            "sched_wakeup_new" => Self::Fork { pid: fields.get("pid") },
            "sched_process_exit" => Self::Exit { pid: fields.get("pid") },
            "task_rename" => {
                Self::Rename { pid: fields.optional("pid"), newcomm: fields.get("newcomm") }
            }
            "sys_enter" => Self::Syscall { number: fields.get("id") },
            _ if name.starts_with("sys_enter_") => {
                Self::Syscall { number: fields.get("__syscall_nr") }
            }
            _ if name == "sys_exit" || name.starts_with("sys_exit_") => Self::Sysexit,
            "user_stack" => Self::UserStack { caller: fields.get("caller") },
            // The agent makes this one from perf's samples.
            "stack_copy" => Self::StackCopy { id: fields.get("id") },
            "signal_deliver" => {
                Self::Deliver { sig: fields.get("sig"), sa_handler: fields.get("sa_handler") }
            }
            _ => return None,
        })
    }

    #[inline(always)]
    pub fn read<'a>(&self, record: &Record<'a>) -> Signal<'a> {
        match self {
            Self::PipelineEntry { irq } => {
                Signal::IrqEntry { level: Level::Pipeline, number: irq.int(record) }
            }
            Self::PipelineExit => Signal::IrqExit(Level::Pipeline),
            Self::HandlerEntry { irq } => {
                Signal::IrqEntry { level: level(record), number: irq.int(record) }
            }
            Self::TickEntry => Signal::IrqEntry { level: level(record), number: TICK },
            Self::HandlerExit => Signal::IrqExit(level(record)),
            Self::SoftirqEntry { vec } => Signal::Softirq(Some(vec.unsigned(record) as u8)),
            Self::SoftirqExit => Signal::Softirq(None),
            Self::Idle { state } => Signal::Idle(state.unsigned(record).try_into().ok()),
            Self::HrtimerStart { hrtimer, expires, softexpires, mode } => {
                let date = expires.time(record);
                Signal::TimerStart(TimerStart {
                    is_delay: mode.unsigned(record) & RELATIVE != 0,
                    slack: (date - softexpires.time(record)).max(0),
                    ..TimerStart::at(hrtimer.unsigned(record), Base::of_date(date), date)
                })
            }
            Self::HrtimerExpiry { hrtimer, now, function, date } => {
                let (address, now, date) =
                    (hrtimer.unsigned(record), now.time(record), date.time(record));
                Signal::TimerExpiry(TimerExpiry {
                    address,
                    now: Some(now),
                    function: function.unsigned(record),
                    armed: (date != 0).then(|| TimerStart {
                        slack: (date - now).max(0),
                        ..TimerStart::at(address, Base::of_date(date), date)
                    }),
                    ..TimerExpiry::default()
                })
            }
            Self::HrtimerDone => Signal::TimerDone,
            Self::Switch { prev, next, prev_state } => {
                // The bits above the low eight say only that it was preempted.
                let (prev, state) = (peer(record, prev), prev_state.unsigned(record));
                let (resource, dead) = (state & 0xff != 0, state & 0x30 != 0);
                let uninterruptible = state & 0xff == TASK_UNINTERRUPTIBLE;
                Signal::Switch(Switch {
                    prev,
                    next: peer(record, next),
                    blocked: Blocked { resource, uninterruptible, dead, ..Blocked::default() },
                    is_weak: false,
                    may_yield_budget: prev.priority == DEADLINE,
                })
            }
            Self::Wake { task, first } => Signal::Wake { task: peer(record, task), first: *first },
            Self::Boost { task, oldprio } => {
                Signal::Priority { task: peer(record, task), was: Some(priority(record, oldprio)) }
            }
            Self::Fork { pid } => Signal::Fork(pid.int(record)),
            Self::Exit { pid } => Signal::Exit(pid.int(record)),
            // From Linux 6.14 on the event may have no pid, and can still be another thread's.
            Self::Rename { pid, newcomm } => match pid.int(record) {
                0 => Signal::Other,
                pid => Signal::Rename { pid, name: newcomm.bytes(record) },
            },
            Self::Syscall { number } => Signal::Syscall(number.unsigned(record) as u32),
            Self::Sysexit => Signal::Sysexit,
            Self::UserStack { caller } => {
                let mut callers = caller.array(record);
                Signal::UserStack(core::array::from_fn(|_| callers.next().unwrap_or(0)))
            }
            Self::StackCopy { id } => Signal::StackCopy(id.unsigned(record)),
            Self::Deliver { sig, sa_handler } => {
                let (number, is_default) =
                    (sig.unsigned(record) as u8, sa_handler.unsigned(record) == 0);
                Signal::Delivered { number, fatal: is_default && FAULTS.contains(&number) }
            }
        }
    }
}

/// The stage that a handler's event is from.
fn level(record: &Record<'_>) -> Level {
    let flags = record.flags();
    // Newer kernels use the old out-of-band flag's bit for other things. But their in-band handlers
    // all have `HARDIRQ` set, which tells the two apart.
    const OLD: u8 = Record::OLD_OUT_OF_BAND | Record::HARD_IRQS_OFF;
    let is_old = flags & (OLD | Record::HARDIRQ) == OLD;
    if is_old || flags & Record::OUT_OF_BAND != 0 {
        Level::OutOfBandHandler
    } else {
        Level::InBandHandler
    }
}

/// Linux counts down from 99, and gives deadline tasks -1.
#[inline(always)]
fn priority(record: &Record<'_>, field: &Field) -> i16 {
    99_i32.wrapping_sub(field.int(record)).clamp(0, DEADLINE.into()) as i16
}

#[inline(always)]
fn peer<'a>(record: &Record<'a>, task: &TaskFields) -> Peer<'a> {
    let name = task.name.bytes(record);
    Peer {
        pid: task.pid.int(record),
        name,
        priority: priority(record, &task.priority),
        duty: duty(name),
    }
}

/// Whose work a task of this name does.
#[inline(always)]
fn duty(name: &[u8]) -> Duty {
    match name.first() {
        Some(b'i' | b'k' | b'm' | b'p' | b'r' | b'w') => duty_in_kernel(name),
        _ => Duty::Application,
    }
}

/// The same for a name that begins as a kernel thread's does.
#[inline(never)]
fn duty_in_kernel(name: &[u8]) -> Duty {
    let is = |prefix: &str| name.starts_with(prefix.as_bytes());
    let is_chore = match name.first() {
        Some(b'k') if is("ktimers/") || is("ktimersoftd/") || is("ksoftirqd/") => {
            return Duty::Timers;
        }
        Some(b'i') if is("irq/") => return Duty::Interrupt,
        Some(b'k') => is("kworker/"),
        Some(b'r') if is("rcu_") => is("rcu_preempt") || is("rcu_sched") || is("rcu_exp_"),
        Some(b'r') => is("rcuc/") || is("rcub/") || is("rcuog/") || is("rcuop/"),
        Some(b'i') => is("irq_work/") || is("idle_inject/"),
        Some(b'm') => is("migration/"),
        Some(b'p') => is("posixcputmr/"),
        Some(b'w') => is("watchdog/") || is("watchdogd"),
        _ => false,
    };
    if is_chore { Duty::Housekeeping } else { Duty::Application }
}
