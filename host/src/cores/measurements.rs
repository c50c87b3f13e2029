//! The events in which another tool writes what it has measured, and their fields.

use dovetrace_shared::kernel::{Abi, Field, Format};
use dovetrace_shared::track::Binding;

/// A field that only some kernels or printers have reads as 0 where it is missing.
#[derive(Clone, Copy, Debug)]
pub enum Measurement {
    /// A line of text from a program or from a tracer.
    Message(Field),
    /// A new maximum of this benchmark's, in nanoseconds.
    Peak(&'static str, Field),
    Timerlat {
        seqnum: Field,
        context: Field,
        latency_ns: Field,
    },
    /// What took the CPU from osnoise's or timerlat's thread.
    Noise {
        source: Source,
        name: Field,
        number: Field,
        ns: Field,
    },
    /// One gap in osnoise's loop, and how many interferences it saw in it.
    Gap {
        ns: Field,
        interference: Field,
    },
    /// One period of that loop. The counts are of the gaps with no interference, then of the NMIs,
    /// interrupts, soft interrupts and threads.
    Period {
        longest_us: Field,
        counts: [Field; 5],
    },
    Hwlat {
        inner_us: Field,
        outer_us: Field,
        nmi_ns: Field,
    },
    /// The wakeup tracers' own record of the wake-up, and of the switch that ends it.
    Wakeup(Field),
    Switch(Field),
    Stack,
    Function(Field),
    Call(Call),
    Return(Call),
    IpipePoint(IpipePoint),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Nmi,
    Irq,
    Softirq,
    Thread,
}

/// function_graph's. Text has a duration, and a trace.dat the two instants.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub function: Field,
    pub depth: Field,
    pub is_leaf: Field,
    pub duration_ns: Field,
    pub called_ns: Field,
    pub returned_ns: Field,
}

#[derive(Clone, Copy, Debug)]
pub struct IpipePoint {
    pub masked: Field,
    pub kind: Field,
    pub value: Field,
    pub delay_ns: Field,
    pub function: Field,
    pub caller: Field,
}

impl Measurement {
    pub fn of(format: &Format<'_>) -> Option<Self> {
        let field = |name| format.field(name);
        let maybe = |name| field(name).unwrap_or_default();
        let noise = |source, name, number| {
            let (name, number) = (maybe(name), maybe(number));
            Some(Self::Noise { source, name, number, ns: field("duration")? })
        };
        let call = || {
            Some(Call {
                function: field("func")?,
                depth: field("depth")?,
                is_leaf: maybe("leaf"),
                duration_ns: maybe("duration"),
                called_ns: maybe("calltime"),
                returned_ns: maybe("rettime"),
            })
        };
        Some(match format.name {
            "print" | "funcgraph_comment" => Self::Message(field("buf")?),
            // In text, a kernel message goes by the name of the function that wrote it.
            "timerlat_main"
            | "timerlat_irq"
            | "timerlat_fd_read"
            | "osnoise_main"
            | "run_osnoise"
            | "osnoise_stop_tracing" => Self::Message(field("common_text")?),
            "cobalt_latpeak" => Self::Peak("latency", field("latmax_ns")?),
            "evl_latspot" => Self::Peak("latmus", field("latmax_ns")?),
            "timerlat" | "timerlat_sample" => Self::Timerlat {
                seqnum: field("seqnum")?,
                context: field("context")?,
                latency_ns: field("timer_latency")?,
            },
            "nmi_noise" => noise(Source::Nmi, "", "")?,
            "irq_noise" => noise(Source::Irq, "desc", "vector")?,
            "softirq_noise" => noise(Source::Softirq, "", "vector")?,
            "thread_noise" => noise(Source::Thread, "comm", "pid")?,
            "sample_threshold" => {
                Self::Gap { ns: field("duration")?, interference: field("interference")? }
            }
            "osnoise" | "osnoise_sample" => Self::Period {
                longest_us: field("max_sample")?,
                counts: ["hw_count", "nmi_count", "irq_count", "softirq_count", "thread_count"]
                    .map(maybe),
            },
            "hwlat" => Self::Hwlat {
                inner_us: field("duration")?,
                outer_us: field("outer_duration")?,
                nmi_ns: maybe("nmi_total_ts"),
            },
            "wakeup" => Self::Wakeup(field("next_pid")?),
            "context_switch" => Self::Switch(field("next_pid")?),
            "kernel_stack" => Self::Stack,
            "function" => Self::Function(field("ip")?),
            "funcgraph_entry" => Self::Call(call()?),
            "funcgraph_exit" => Self::Return(call()?),
            "ipipe_point" => Self::IpipePoint(IpipePoint {
                masked: field("masked")?,
                kind: field("type")?,
                value: field("value")?,
                delay_ns: field("delay")?,
                function: field("ip")?,
                caller: field("parent_ip")?,
            }),
            _ => return None,
        })
    }

    /// The tracker reads the wakeup tracers' events as the scheduler's own, under its field names.
    /// They lack tasks' names, which get fields past the record's end.
    pub fn binding(self, text: &str, abi: Abi) -> Option<Binding> {
        let (renamed, names) = match self {
            Self::Wakeup(_) => {
                let text = text.replacen("name: wakeup", "name: sched_wakeup", 1);
                (text.replace(" next_", " "), ["comm"].as_slice())
            }
            Self::Switch(_) => {
                let text = text.replacen("name: context_switch", "name: sched_switch", 1);
                (text, ["prev_comm", "next_comm"].as_slice())
            }
            _ => return None,
        };
        let (fields, print_format) = renamed.split_once("\nprint fmt:")?;
        let empty = |name| format!("\tfield:char {name}[1];\toffset:65535;\tsize:1;\tsigned:0;\n");
        let missing = names.iter().filter(|name| !fields.contains(*name)).map(empty);
        let text = format!("{fields}{}\nprint fmt:{print_format}", missing.collect::<String>());
        Binding::of(&Format::parse(&text, abi).ok()?)
    }
}
