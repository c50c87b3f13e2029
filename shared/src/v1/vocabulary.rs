//! Which tracepoints the tracker reads, and what the kernel calls its timers and its own tasks.

use crate::kernel::{Field, Format, Reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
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

/// Each tracepoint's meaning, and the fields read. Those marked `?` are missing on some kernels.
const MEANINGS: &[(&str, Kind, &str)] = &[
    ("irq_pipeline_entry", Kind::PipelineEntry, "irq"),
    // The core traces its interrupts itself on the I-pipe, and only there.
    ("cobalt_irq_entry", Kind::IpipeEntry, "irq"),
    ("cobalt_clock_entry", Kind::IpipeEntry, "irq"),
    ("irq_pipeline_exit", Kind::PipelineExit, ""),
    ("cobalt_irq_exit", Kind::PipelineExit, ""),
    ("cobalt_clock_exit", Kind::PipelineExit, ""),
    ("irq_handler_entry", Kind::HandlerEntry, "irq"),
    ("irq_handler_exit", Kind::HandlerExit, ""),
    ("local_timer_entry", Kind::TickEntry, ""),
    ("local_timer_exit", Kind::TickExit, ""),
    ("softirq_entry", Kind::SoftirqEntry, "vec"),
    ("softirq_exit", Kind::SoftirqExit, ""),
    ("cpu_idle", Kind::Idle, "state"),
    ("cobalt_timer_start", Kind::CoreTimerStart, "timer value interval mode ?name"),
    ("cobalt_timer_expire", Kind::CoreTimerExpire, "timer"),
    ("cobalt_tick_shot", Kind::TickShotMicros, "delta"),
    ("hrtimer_start", Kind::HrtimerStart, "hrtimer expires softexpires"),
    ("hrtimer_expire_entry", Kind::HrtimerExpire, "hrtimer now ?function"),
    ("hrtimer_expire_exit", Kind::HrtimerDone, ""),
    (
        "cobalt_switch_context",
        Kind::CoreSwitch,
        "prev_pid prev_name prev_prio next_pid next_name next_prio prev_state",
    ),
    ("cobalt_thread_suspend", Kind::Suspend, "pid mask timeout_mode wchan"),
    ("cobalt_thread_resume", Kind::Resume, "pid name mask"),
    ("cobalt_thread_set_current_prio", Kind::CoreBoost, "pid cprio"),
    ("cobalt_synch_acquire", Kind::Acquire, "synch"),
    ("cobalt_synch_release", Kind::Release, ""),
    ("cobalt_head_sysentry", Kind::Sysentry, "?nr"),
    ("cobalt_root_sysentry", Kind::Sysentry, "?nr"),
    ("cobalt_head_sysexit", Kind::Sysexit, ""),
    ("cobalt_root_sysexit", Kind::Sysexit, ""),
    ("cobalt_shadow_map", Kind::Map, "pid"),
    ("cobalt_shadow_unmap", Kind::Unmap, ""),
    ("cobalt_shadow_gorelax", Kind::Relax, "?reason"),
    ("cobalt_shadow_hardened", Kind::Hardened, ""),
    ("cobalt_thread_fault", Kind::Fault, "ip type"),
    ("cobalt_trigger", Kind::Trigger, "?issuer"),
    ("sys_enter", Kind::Syscall, "id"),
    ("user_stack", Kind::UserStack, "caller"),
    (
        "sched_switch",
        Kind::LinuxSwitch,
        "prev_pid prev_comm prev_prio next_pid next_comm next_prio prev_state",
    ),
    ("sched_waking", Kind::Waking, "pid comm prio"),
    ("sched_wakeup", Kind::Woken, "pid comm prio"),
    ("sched_pi_setprio", Kind::LinuxBoost, "pid comm newprio oldprio"),
    ("sched_process_exit", Kind::Exit, "pid"),
    ("task_rename", Kind::Rename, "?pid newcomm"),
];

fn meaning(name: &str) -> Option<(Kind, &'static str)> {
    if name.starts_with("sys_enter_") {
        return Some((Kind::Syscall, "__syscall_nr"));
    }
    MEANINGS.iter().find(|(known, ..)| *known == name).map(|&(_, kind, fields)| (kind, fields))
}

/// How the tracker reads one tracepoint's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    pub(super) kind: Kind,
    /// In the order of [`MEANINGS`].
    pub(super) fields: [Reader; 7],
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
        if kind == Kind::TickShotMicros
            && format.print_format().as_bytes().windows(7).any(|word| word == b"div_s64")
        {
            kind = Kind::TickShotNanos;
        }
        let names = || names.as_bytes().split(|&byte| byte == b' ').filter(|name| !name.is_empty());
        let absent = Reader::new(Field::default(), format.abi);
        let mut fields = [absent; 7];
        for declared in format.fields().flatten() {
            let is_it =
                |name: &[u8]| name.strip_prefix(b"?").unwrap_or(name) == declared.name.as_bytes();
            if let Some((_, field)) = names().zip(&mut fields).find(|(name, _)| is_it(name)) {
                *field = Reader::new(declared.field, format.abi);
            }
        }
        let is_whole =
            names().zip(&fields).all(|(name, field)| name[0] == b'?' || *field != absent);
        is_whole.then_some(Self { kind, fields })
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
}

/// Whether a Cobalt timer of this name is Linux's tick, for which the core only sets a flag.
#[inline(always)]
pub(super) fn is_host_timer(name: &[u8]) -> bool {
    name.first_chunk() == Some(b"[host-timer")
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
