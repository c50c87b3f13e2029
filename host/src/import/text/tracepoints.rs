//! The tracepoints whose fields are read back from their text, and the forms that it takes.

use Kind::{Array, Function, Hex, Int, Long, Named, Names, Scaled, Stack, Text, Trap, Unsigned};

/// A field's type, and how its value is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    Long,
    Unsigned,
    /// A pointer or a mask, which can lack its `0x`.
    Hex,
    /// A trap's number, which Xenomai 3.1 prints in hex without `0x`.
    Trap,
    Text,
    /// A function's name or address.
    Function,
    /// A number, or the word at that place in this list.
    Named(&'static str),
    /// A number, or these words joined by `|`.
    Names(&'static [(&'static str, u64)]),
    /// A number, or a decimal fraction of a unit that is this many digits larger.
    Scaled(u32),
    /// This many longs.
    Array(usize),
    /// Addresses up to the record's end.
    Stack,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Its name in the kernel's format.
    pub name: &'static str,
    /// Its name in the kernel's text.
    pub label: &'static str,
    pub kind: Kind,
    /// Whether some printers or kernels leave it out. It is then 0.
    pub is_optional: bool,
}

const fn field(name: &'static str, kind: Kind) -> Field {
    Field { name, label: name, kind, is_optional: false }
}

const fn maybe(name: &'static str, kind: Kind) -> Field {
    Field { is_optional: true, ..field(name, kind) }
}

const fn labelled(name: &'static str, label: &'static str, kind: Kind) -> Field {
    Field { label, ..field(name, kind) }
}

#[derive(Clone, Copy, Debug)]
pub struct Tracepoint {
    pub system: &'static str,
    /// Patterns for the names of the events that are alike.
    names: &'static str,
    pub fields: &'static [Field],
    /// A regular expression, with a group for each field, for a form that is not `key=value`.
    pub form: Option<&'static str>,
    /// The part of the print format that trace-cmd fails on, where that tells a field's unit.
    pub unparsed: &'static str,
}

impl Tracepoint {
    pub fn named(name: &str) -> Option<&'static Self> {
        let matches =
            |pattern: &str| dovetrace_shared::glob::matches(pattern.as_bytes(), name.as_bytes());
        TRACEPOINTS.iter().find(|known| known.names.split_whitespace().any(matches))
    }

    const fn or(self, form: &'static str) -> Self {
        Self { form: Some(form), ..self }
    }

    const fn unparsed_for(self, unparsed: &'static str) -> Self {
        Self { unparsed, ..self }
    }
}

const fn of(system: &'static str, names: &'static str, fields: &'static [Field]) -> Tracepoint {
    Tracepoint { system, names, fields, form: None, unparsed: "" }
}

const CORE: &str = "cobalt_core";
const POSIX: &str = "cobalt_posix";
const PID: Field = field("pid", Int);
const COMM: Field = field("comm", Text);
const THREAD: Field = maybe("thread", Hex);
const STATE: Field = field("state", Hex);
const INFO: Field = field("info", Hex);
const TIMER: Field = field("timer", Hex);
const HRTIMER: Field = field("hrtimer", Hex);

/// trace-cmd's plugin has `x` and `W` for the bits that the kernel calls `P` and `I`.
const TASK_STATES: Kind = Names(&[
    ("R", 0),
    ("S", 1),
    ("D", 2),
    ("T", 4),
    ("t", 8),
    ("X", 0x10),
    ("Z", 0x20),
    ("P", 0x40),
    ("x", 0x40),
    ("I", 0x80),
    ("W", 0x80),
    ("K", 0),
    ("N", 0),
    ("R+", 0x100),
]);
const HRTIMER_MODES: Kind =
    Names(&[("ABS", 0), ("REL", 1), ("PINNED", 2), ("SOFT", 4), ("HARD", 8)]);
/// Cobalt's system calls by number, which is the same from Xenomai 3.1 on.
const COBALT_CALLS: Kind = Named(
    "bind thread_create thread_getpid thread_setmode thread_setname thread_join thread_kill \
     thread_setschedparam_ex thread_getschedparam_ex thread_getstat sem_init sem_destroy sem_post \
     sem_wait sem_trywait sem_getvalue sem_open sem_close sem_unlink sem_timedwait sem_inquire \
     sem_broadcast_np clock_getres clock_gettime clock_settime clock_nanosleep mutex_init \
     mutex_check_init mutex_destroy mutex_lock mutex_timedlock mutex_trylock mutex_unlock \
     cond_init cond_destroy cond_wait_prologue cond_wait_epilogue mq_open mq_close mq_unlink \
     mq_getattr mq_timedsend mq_timedreceive mq_notify sched_minprio sched_maxprio \
     sched_weightprio sched_yield sched_setscheduler_ex sched_getscheduler_ex sched_setconfig_np \
     sched_getconfig_np timer_create timer_delete timer_settime timer_gettime timer_getoverrun \
     timerfd_create timerfd_settime timerfd_gettime sigwait sigwaitinfo sigtimedwait sigpending \
     kill sigqueue monitor_init monitor_destroy monitor_enter monitor_wait monitor_sync \
     monitor_exit event_init event_wait event_sync event_destroy event_inquire open socket close \
     ioctl read write recvmsg sendmsg mmap select fcntl migrate archcall trace corectl \
     get_current mayday backtrace serialdbg extend ftrace_puts recvmmsg sendmmsg clock_adjtime \
     thread_setschedprio sem_timedwait64 clock_gettime64 clock_settime64 clock_nanosleep64 \
     clock_getres64 clock_adjtime64 mutex_timedlock64 mq_timedsend64 mq_timedreceive64 \
     sigtimedwait64 monitor_wait64 event_wait64 recvmmsg64 cond_wait_prologue64 timer_settime64 \
     timer_gettime64 timerfd_settime64 timerfd_gettime64 pselect64",
);

#[rustfmt::skip]
static TRACEPOINTS: &[Tracepoint] = &[
    of(CORE, "cobalt_switch_context", &[
        maybe("prev", Hex), field("prev_name", Text), field("prev_pid", Int),
        field("prev_prio", Int), field("prev_state", Hex),
        maybe("next", Hex), field("next_name", Text), field("next_pid", Int),
        field("next_prio", Int),
    ]),
    of(CORE, "cobalt_schedule cobalt_schedule_remote", &[field("status", Hex)]),
    of(CORE, "cobalt_irq_*", &[field("irq", Int)]),
    of(CORE, "cobalt_clock_entry cobalt_clock_exit", &[labelled("irq", "clock_irq", Int)]),
    of(CORE, "cobalt_trace_pid", &[PID, field("prio", Int)]),
    of(CORE, "cobalt_thread_init", &[
        THREAD, labelled("thread_name", "name", Text), labelled("class_name", "class", Text),
        field("flags", Hex), labelled("cprio", "prio", Int),
    ]),
    of(CORE, "cobalt_thread_resume", &[field("name", Text), PID, field("mask", Hex)]),
    of(CORE, "cobalt_thread_suspend", &[
        PID, field("mask", Hex), field("timeout", Unsigned), field("timeout_mode", Int),
        field("wchan", Hex),
    ]),
    of(CORE, "cobalt_thread_start cobalt_thread_cancel cobalt_thread_join cobalt_thread_unblock",
        &[PID, STATE, INFO]),
    of(CORE, "cobalt_thread_set_current_prio", &[THREAD, PID, labelled("cprio", "prio", Int)]),
    of(CORE, "cobalt_thread_fault", &[field("ip", Function), field("type", Trap)]),
    of(CORE, "cobalt_thread_migrate", &[field("cpu", Int)]),
    of(CORE, "cobalt_thread_migrate_passive", &[THREAD, PID, field("cpu", Int)]),
    of(CORE, "cobalt_shadow_map", &[THREAD, PID, field("prio", Int)]),
    of(CORE, "cobalt_shadow_gorelax", &[field("reason", Named("undefined signal syscall fault"))]),
    of(CORE, "cobalt_shadow_* cobalt_thread_*_period cobalt_thread_set_mode cobalt_watchdog_signal",
        &[THREAD, STATE, INFO]),
    of(CORE, "cobalt_lostage_wakeup", &[PID, COMM]),
    of(CORE, "cobalt_synch_*", &[field("synch", Hex)]),
    of(CORE, "cobalt_timer_start", &[
        TIMER, maybe("name", Text), field("value", Unsigned), field("interval", Unsigned),
        field("mode", Named("rel abs rt")),
    ]).or(concat!(
        r"^timer=(?<timer>\w+)\((?<name>.*)\) ",
        r"value=(?<value>\S+) interval=(?<interval>\S+) mode=(?<mode>\S+)",
    )),
    of(CORE, "cobalt_timer_expire cobalt_timer_stop", &[TIMER]),
    of(CORE, "cobalt_timer_migrate", &[TIMER, field("cpu", Int)]),
    of(CORE, "cobalt_tick_shot",
        &[field("secs", Unsigned), field("nsecs", Scaled(9)), field("delta", Long)])
        .or(r"^next tick at (?<secs>[0-9]+)(?<nsecs>\.[0-9]+) \(delay: (?<delta>\S+) us\)")
        .unparsed_for(", div_s64(REC->delta, 1000)"),
    of(CORE, "cobalt_latpeak", &[field("latmax_ns", Scaled(3))])
        .or(r"latency peak: (?<latmax_ns>\S+) us \*\*"),
    of(CORE, "cobalt_trigger", &[field("issuer", Text)]).or(r"^(issuer=)?(?<issuer>.+)"),
    of(POSIX, "cobalt_head_sysentry cobalt_root_sysentry",
        &[labelled("nr", "syscall", COBALT_CALLS)]),
    of(POSIX, "cobalt_head_sysexit cobalt_root_sysexit", &[field("result", Long)]),
    of(POSIX, "cobalt_pthread_setname", &[field("pth", Hex), field("name", Text)]),
    of("cobalt_rtdm", "cobalt_driver_event_signal cobalt_driver_event_pulse",
        &[labelled("ev", "event", Hex)]),

    of("irq", "irq_pipeline_entry irq_pipeline_exit", &[field("irq", Int)]),
    of("irq", "irq_handler_entry", &[field("irq", Int), field("name", Text)]),
    of("irq", "irq_handler_exit", &[field("irq", Int), field("ret", Named("unhandled handled"))]),
    of("irq", "softirq_entry softirq_exit softirq_raise", &[field("vec", Int)]),
    of("irq_vectors", "local_timer_* reschedule_* call_function_* irq_work_e*",
        &[field("vector", Int)]),
    of("timer", "hrtimer_start", &[
        HRTIMER, field("function", Function), field("expires", Long), field("softexpires", Long),
        maybe("mode", HRTIMER_MODES),
    ]),
    of("timer", "hrtimer_expire_entry",
        &[HRTIMER, field("now", Long), field("function", Function)]),
    of("timer", "hrtimer_expire_exit hrtimer_cancel", &[HRTIMER]),
    of("sched", "sched_switch", &[
        field("prev_comm", Text), field("prev_pid", Int), field("prev_prio", Int),
        field("prev_state", TASK_STATES),
        field("next_comm", Text), field("next_pid", Int), field("next_prio", Int),
    ]).or(concat!(
        r"^(?<prev_comm>.*):(?<prev_pid>[0-9]+) \[(?<prev_prio>\S+)\] (?<prev_state>\S+) ==> ",
        r"(?<next_comm>.*):(?<next_pid>[0-9]+) \[(?<next_prio>\S+)\]",
    )),
    of("sched", "sched_waking sched_wakeup sched_wakeup_new",
        &[COMM, PID, field("prio", Int), field("target_cpu", Int)])
        .or(r"^(?<comm>.*):(?<pid>[0-9]+) \[(?<prio>-?[0-9]+)\].* CPU:(?<target_cpu>[0-9]+)"),
    of("sched", "sched_pi_setprio", &[COMM, PID, field("oldprio", Int), field("newprio", Int)]),
    of("sched", "sched_process_exit sched_process_free", &[COMM, PID, field("prio", Int)]),
    of("sched", "sched_process_fork", &[
        labelled("parent_comm", "comm", Text), labelled("parent_pid", "pid", Int),
        field("child_comm", Text), field("child_pid", Int),
    ]),
    of("task", "task_newtask",
        &[PID, COMM, field("clone_flags", Hex), field("oom_score_adj", Int)]),
    of("task", "task_rename", &[
        maybe("pid", Int), field("oldcomm", Text), field("newcomm", Text),
        field("oom_score_adj", Int),
    ]),
    of("power", "cpu_idle", &[field("state", Unsigned), field("cpu_id", Int)]),
    of("raw_syscalls", "sys_enter", &[field("id", Long), maybe("args", Array(6))])
        .or(r"^NR (?<id>\S+) \((?<args>.*)\)"),
    of("raw_syscalls", "sys_exit", &[field("id", Long), field("ret", Long)])
        .or(r"^NR (?<id>\S+) = (?<ret>\S+)"),

    of("ftrace", "function", &[field("ip", Function), maybe("parent_ip", Function)])
        .or(r"^(?<ip>[^ =]+( \[\w+\])?)( <-+ ?(?<parent_ip>.+))?$"),
    of("ftrace", "print", &[field("ip", Function), field("buf", Text)])
        .or(r"^(?<ip>[^ =]+)( <\w+>)?: ?(?<buf>.*)"),
    of("ftrace", "kernel_stack", &[maybe("size", Int), maybe("caller", Stack)]),
    of("ftrace", "user_stack", &[maybe("tgid", Int), maybe("caller", Stack)]),
];
