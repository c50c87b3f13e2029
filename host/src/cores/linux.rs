//! The text of Linux's and Dovetail's own events.

use super::forms::Kind::*;
use super::forms::*;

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

#[rustfmt::skip]
pub static TRACEPOINTS: &[Tracepoint] = &[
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
        field("prev_comm", Comm), field("prev_pid", Int), field("prev_prio", Int),
        field("prev_state", TASK_STATES),
        field("next_comm", Comm), field("next_pid", Int), field("next_prio", Int),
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
    of("signal", "signal_deliver", &[
        field("sig", Int), field("errno", Int), field("code", Int), field("sa_handler", Hex),
        field("sa_flags", Hex),
    ]),
    of("power", "cpu_idle", &[field("state", Unsigned), field("cpu_id", Int)]),
    of("raw_syscalls", "sys_enter", &[field("id", Long), maybe("args", Array(6))])
        .or(r"^NR (?<id>\S+) \((?<args>.*)\)"),
    of("raw_syscalls", "sys_exit", &[field("id", Long), field("ret", Long)])
        .or(r"^NR (?<id>\S+) = (?<ret>\S+)"),

    of("ftrace", "function", &[field("ip", Function), maybe("parent_ip", Function)])
        .or(r"^(?<ip>[^ =]+( \[\w+\])?)( <\w+>)?( <-+ ?(?<parent_ip>.+))?$"),
    of("ftrace", "print", &[field("ip", Function), field("buf", Text)])
        .or(r"^(?<ip>[^ =]+( \[\w+\])?)( <\w+>)?: ?(?<buf>.*)"),
    of("dovetrace", "dovetrace_mark", &[field("kind", Text), maybe("name", Text)]),
    of("ftrace", "kernel_stack", &[maybe("size", Int), maybe("caller", Stack)]),
    of("ftrace", "user_stack", &[maybe("tgid", Int), maybe("caller", Stack)]),
];
