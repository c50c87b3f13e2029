//! The text of the kernel's own tracers, as the kernel and as trace-cmd print it.

use super::forms::Kind::*;
use super::forms::*;

const DURATION: Field = field("duration", Unsigned);

#[rustfmt::skip]
pub static TRACEPOINTS: &[Tracepoint] = &[
    of("ftrace", "wakeup context_switch", &[
        field("prev_pid", Int), field("prev_prio", Int),
        field("prev_state", Named("R S D T t X Z P I")),
        field("next_pid", Int), field("next_prio", Int), field("next_cpu", Int),
        maybe("next_comm", Text),
    ]).or(concat!(
        r"^(?<prev_pid>[0-9]+): *(?<prev_prio>[0-9]+):(?<prev_state>\S) +(\+|==>) ",
        r"\[(?<next_cpu>[0-9]+)\] +(?<next_pid>[0-9]+): *(?<next_prio>[0-9]+):\S (?<next_comm>.+)",
        "\n",
        r"^(?<prev_pid>[0-9]+):(?<prev_prio>[0-9]+):(?<prev_state>[0-9]+) +==[+>] ",
        r"(?<next_pid>[0-9]+):(?<next_prio>[0-9]+):[0-9]+ \[(?<next_cpu>[0-9]+)\]",
    )),
    of("ftrace", "timerlat timerlat_sample", &[
        field("seqnum", Int), field("context", Named("irq thread user-ret")),
        field("timer_latency", Unsigned),
    ]).or(concat!(
        r"^#(?<seqnum>[0-9]+) +context +(?<context>\S+) +timer_latency +(?<timer_latency>[0-9]+) ns",
        "\n",
        r"^seq:(?<seqnum>[0-9]+)\s+context:(?<context>\S+)\s+timer_latency:(?<timer_latency>[0-9]+)",
    )),
    of("ftrace", "osnoise osnoise_sample", &[
        field("noise", Unsigned), field("max_sample", Unsigned), field("hw_count", Int),
        field("nmi_count", Int), field("irq_count", Int), field("softirq_count", Int),
        field("thread_count", Int),
    ]).or(concat!(
        r"^[0-9]+ +(?<noise>[0-9]+) +[0-9.]+ +(?<max_sample>[0-9]+) +(?<hw_count>[0-9]+) +",
        r"(?<nmi_count>[0-9]+) +(?<irq_count>[0-9]+) +(?<softirq_count>[0-9]+) +",
        r"(?<thread_count>[0-9]+)",
        "\n",
        r"^noise:(?<noise>[0-9]+)\s+max_sample:(?<max_sample>[0-9]+)\s+hw:(?<hw_count>[0-9]+)\s+",
        r"nmi:(?<nmi_count>[0-9]+)\s+irq:(?<irq_count>[0-9]+)\s+",
        r"softirq:(?<softirq_count>[0-9]+)\s+thread:(?<thread_count>[0-9]+)",
    )),
    of("ftrace", "hwlat",
        &[DURATION, field("outer_duration", Unsigned), maybe("nmi_total_ts", Unsigned)])
        .or(concat!(
            r"^#[0-9]+ +inner/outer\(us\): +(?<duration>[0-9]+)/(?<outer_duration>[0-9]+)",
            r"(.* nmi-total:(?<nmi_total_ts>[0-9]+))?",
            "\n",
            r"\sinner:(?<duration>[0-9]+)\s+outer:(?<outer_duration>[0-9]+)",
            r"(.*\snmi-ts:(?<nmi_total_ts>[0-9]+))?",
        )),
    of("osnoise", "thread_noise", &[COMM, PID, DURATION])
        .or(r"^(?<comm>.*):(?<pid>[0-9]+) start [0-9.]+ duration (?<duration>[0-9]+) ns"),
    of("osnoise", "irq_noise softirq_noise", &[maybe("desc", Text), field("vector", Int), DURATION])
        .or(r"^(?<desc>.*):(?<vector>-?[0-9]+) start [0-9.]+ duration (?<duration>[0-9]+) ns"),
    of("osnoise", "nmi_noise", &[DURATION]).or(r"^start [0-9.]+ duration (?<duration>[0-9]+) ns"),
    of("osnoise", "sample_threshold", &[DURATION, field("interference", Unsigned)])
        .or(r"^start [0-9.]+ duration (?<duration>[0-9]+) ns interference (?<interference>[0-9]+)"),

    // A call with no traced call inside it is printed as one line, with its duration.
    of("ftrace", "funcgraph_entry funcgraph_exit", &[
        maybe("func", Function), field("depth", Indent), maybe("duration", Micros),
        maybe("leaf", Named("{ ;")), maybe("calltime", Unsigned), maybe("rettime", Unsigned),
    ]).or(concat!(
        r"^([+!#*@$] *)?((?<duration>[0-9.]+) us *)?(\| {0,2})?(?<depth> *)",
        r"(?<func>[^ (|]+( \[\w+\])?)\(.*\) ?(?<leaf>[{;])",
        "\n",
        r"^([+!#*@$] *)?((?<duration>[0-9.]+) us *)?(\| {0,2})?(?<depth> *)",
        r"\}( /\* (?<func>[^ =]+( \[\w+\])?) )?",
    )),
    of("ftrace", "funcgraph_comment", &[field("buf", Text)]).or(r"^/\* ?(?<buf>.*?) ?\*/$"),
    of("ipipe", "ipipe_point", &[
        maybe("masked", Text), field("type", Text), maybe("value", Text), maybe("delay", Micros),
        field("ip", Function), field("parent_ip", Function),
    ]).or(concat!(
        r"^[:<]? *(?<masked>\|)?[ #+*]*(?<type>[a-z]+|\(\w+\)|\[ *-?[0-9]+\])\s+",
        r"((?<value>.*?)\s+)??-?[0-9]+[+!]?\s+((?<delay>[0-9]+\.[0-9]{3})N?\s+)?",
        r"(?<ip>[A-Za-z_<]\S*( \[\w+\])?) \((?<parent_ip>[^()]+)\)$",
    )),
];
