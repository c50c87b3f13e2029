//! Xenomai 3's Cobalt core: its events' text, and how it is set up.

use super::Description;
use super::forms::Kind::*;
use super::forms::*;

pub static DESCRIPTION: Description = Description {
    core: &dovetrace_shared::cores::cobalt::CORE,
    tracepoints: TRACEPOINTS,
    request_event: Some("cobalt_lostage_request"),
    option: "XENOMAI",
    costly_options: &["XENO_OPT_DEBUG_COBALT", "XENO_OPT_DEBUG_LOCKING", "XENO_OPT_DEBUG_MEMORY"],
    how_to_start: "look for [Xenomai] in dmesg, and for xenomai.state on the kernel's command line",
    how_to_add_cpus: "widen /proc/xenomai/affinity, and xenomai.supported_cpus on the kernel's command line",
    calibrator: "autotune",
};

const CORE: &str = "cobalt_core";
const POSIX: &str = "cobalt_posix";
const TIMER: Field = field("timer", Hex);
/// Cobalt's system calls by number, which is the same from Xenomai 3.1 on.
const CALLS: Kind = Named(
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
    of(CORE, "cobalt_trace_longval", &[field("id", Hex), labelled("val", "v", Unsigned)]),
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
        &[labelled("nr", "syscall", CALLS)]),
    of(POSIX, "cobalt_head_sysexit cobalt_root_sysexit", &[field("result", Long)]),
    of(POSIX, "cobalt_pthread_setname", &[field("pth", Hex), field("name", Text)]),
    of("cobalt_rtdm", "cobalt_driver_event_signal cobalt_driver_event_pulse",
        &[labelled("ev", "event", Hex)]),
];
