//! Xenomai 4's EVL core: its events' text, and how it is set up.

use super::Description;
use super::forms::Kind::*;
use super::forms::*;

pub static DESCRIPTION: Description = Description {
    core: &dovetrace_shared::cores::evl::CORE,
    tracepoints: TRACEPOINTS,
    request_event: None,
    option: "EVL",
    costly_options: &["EVL_DEBUG_CORE", "EVL_DEBUG_MEMORY", "EVL_DEBUG_NET"],
    how_to_start: "look for EVL in dmesg, and for evl.state on the kernel's command line",
    how_to_add_cpus: "widen evl.oobcpus on the kernel's command line",
    calibrator: "latmus -t",
};

const CORE: &str = "evl";
const NAME: Field = field("name", Text);
const MASK: Field = field("mask", Hex);
/// The kernel's text always has a timer's name. trace-cmd's has what the event recorded.
const TIMER: Field = maybe("timer", Hex);
const TIMER_NAME: Field = maybe("name", Text);
/// Each cause by its last word.
const CAUSES: Kind = Names(&[
    ("trap", u64::MAX),
    ("undefined", 0),
    ("signal", 1),
    ("syscall", 2),
    ("exception", 3),
    ("watchdog", 4),
]);

#[rustfmt::skip]
static TRACEPOINTS: &[Tracepoint] = &[
    of(CORE, "evl_switch_context", &[
        field("prev_name", Text), field("prev_pid", Int), field("prev_prio", Int),
        field("prev_state", Hex),
        field("next_name", Text), field("next_pid", Int), field("next_prio", Int),
    ]).or(concat!(
        r"^\{ (?<prev_name>.*)\[(?<prev_pid>-?[0-9]+)\] prio=(?<prev_prio>\S+), ",
        r"state=(?<prev_state>\S+) \} => ",
        r"\{ (?<next_name>.*)\[(?<next_pid>-?[0-9]+)\] prio=(?<next_prio>\S+) \}",
    )),
    of(CORE, "evl_timer_start",
        &[TIMER, TIMER_NAME, field("value", Unsigned), field("interval", Unsigned)])
        .or(concat!(
            r"^(timer=(?<timer>0x[0-9a-f]+)|(timer|name)=(?<name>.+)) ",
            r"value=(?<value>\S+) interval=(?<interval>\S+)$",
        )),
    of(CORE, "evl_timer_expire evl_timer_stop", &[TIMER, TIMER_NAME])
        .or(r"^(timer=(?<timer>0x[0-9a-f]+)|(timer|name)=(?<name>[^=]+))$"),
    of(CORE, "evl_timer_shot", &[NAME, field("delta", Nanos)])
        .or(r"^(?<name>.*) at [0-9.]+ \(delay: (?<delta>\S+ us), "),
    of(CORE, "evl_sleep_on", &[
        PID, field("timeout", Unsigned), field("timeout_mode", Int), maybe("wchan", Hex),
        field("wchan_name", Text), field("clock_name", Text),
    ]).or(concat!(
        r"^pid=(?<pid>\S+) timeout=(?<timeout>\S+) timeout_mode=(?<timeout_mode>\S+) ",
        r"clock=(?<clock_name>.*) wchan=(?<wchan_name>.*?)",
        r"(\((?<wchan>(0x)?[0-9a-f]+)\)|\( *\((null|nil|_*ptrval_*)\)\))?$",
    )),
    of(CORE, "evl_wakeup_thread evl_release_thread", &[NAME, PID, MASK, maybe("info", Hex)]),
    of(CORE, "evl_hold_thread", &[NAME, PID, MASK]),
    of(CORE, "evl_thread_set_current_prio", &[PID, labelled("cprio", "prio", Int)]),
    of(CORE, "evl_thread_map", &[PID, field("prio", Int)]),
    of(CORE, "evl_thread_fault", &[field("ip", Hex), field("trapnr", Trap)]),
    of(CORE, "evl_switch_inband", &[field("cause", CAUSES)])
        .or(r"^cause=(in-band |processor |breakpoint )(?<cause>\w+)$"),
    of(CORE, "evl_switch_oob evl_switched_* evl_thread_unmap evl_watchdog_signal", &[STATE, INFO]),
    of(CORE, "evl_mutex_*", &[field("mutex", Hex)]),
    of(CORE, "evl_oob_sysentry evl_inband_sysentry",
        &[labelled("nr", "syscall", Named("oob_read oob_write oob_ioctl"))]),
    of(CORE, "evl_oob_sysexit evl_inband_sysexit", &[field("result", Long)]),
    of(CORE, "evl_inband_wakeup", &[PID, COMM]),
    of(CORE, "evl_latspot", &[field("latmax_ns", Scaled(3))])
        .or(r"latency peak: (?<latmax_ns>\S+) us \*\*"),
    of(CORE, "evl_trace", &[field("msg", Text)]).or(r"^(msg=)?(?<msg>.*)"),
    of(CORE, "evl_trigger", &[field("issuer", Text)]).or(r"^(issuer=)?(?<issuer>.+)"),
];
