//! What other tools wrote into a trace. The files named `board-` were saved on the emulated board
//! (Linux 6.12, PREEMPT_RT), where `planner` took the CPU from the measuring thread.

use serde_json::{Value, json};

use super::excerpts::{assert_says, in_every_form, of_text};
use super::{analyse, late, list, micros, thread};
use crate::import::Stream;
use crate::program::{data, dovetrace, succeed};

fn text_of(name: &str) -> String {
    std::fs::read_to_string(data(&format!("tools/{name}.txt"))).unwrap()
}

fn pasted(name: &str) -> Value {
    in_every_form(&text_of(name))
}

fn saved(name: &str) -> Value {
    analyse(&data(&format!("tools/board-{name}.zst")), &[])
}

/// The worst figure, as `tool thread ns cause culprit function`.
fn worst(result: &Value) -> String {
    let keys = ["tool", "thread", "latency_ns", "cause", "culprit", "function"];
    let word = |value: &Value| match value {
        Value::Null => "-".into(),
        value => value.as_str().map_or_else(|| value.to_string(), Into::into),
    };
    keys.map(|key| word(&result["reported"][0][key])).join(" ")
}

#[test]
fn cyclictests_marker_outweighs_a_wake_up_whose_date_is_unseen() {
    let text = std::fs::read_to_string(data("excerpts/false-on-time.txt")).unwrap();
    let result = in_every_form(&text);
    assert_eq!(worst(&result), "cyclictest cyclictest 171000 irq-late kworker/1:2 -");
    assert_says(&result, "trouble", &["171.0 µs", "show only", "silent for 180.0 µs"]);
    let (theirs, ours) = (&result["reported"][0], &thread(&result, "cyclictest")["worst"][0]);
    assert_eq!(json!([theirs["disagrees"], ours["at_least"]]), json!([true, true]));
    assert_eq!(theirs["at_ns"], 340_700_194_000_u64);

    // Its own limit counts unless the user sets another.
    let brief = text.replace("171 > 100", "37 > 23");
    assert_says(&of_text(&brief, &[]), "trouble", &["37.0 µs", "limit of 23.0 µs"]);
    assert_says(&of_text(&brief, &["--threshold", "40us"]), "unknown", &["37.0 µs"]);
    assert_eq!(of_text(&text, &["--thread", "kworker*"])["reported"], json!([]));
}

#[test]
fn an_interrupt_that_came_in_time_is_not_called_late() {
    let result = of_text(
        "hog-9 [000] d.h.. 5.000000: local_timer_entry: vector=236
         hog-9 [000] d.h.. 5.000002: local_timer_exit: vector=236
         hog-9 [000] d.h.. 5.000280: local_timer_entry: vector=236
         hog-9 [000] d.h.. 5.000282: local_timer_exit: vector=236
         hog-9 [000] d.... 5.000298: sched_switch: hog:9 [10] S ==> cyclictest:7 [19]
         cyclictest-7 [000] ..... 5.000320: tracing_mark_write: hit latency threshold (301 > 100)",
        &[],
    );
    assert_eq!(worst(&result), "cyclictest cyclictest 301000 unknown hog -");
}

#[test]
fn a_planted_fault_gets_the_tools_own_figure_and_its_cause() {
    for (name, expected) in [
        ("cyclictest.txt", "cyclictest cyclictest 617000 preempted planner -"),
        ("cyclictest.dat", "cyclictest cyclictest 617000 preempted planner -"),
        ("cyclictest-ptrval.txt", "cyclictest cyclictest 787000 preempted planner -"),
        ("rtla-timerlat.txt", "timerlat timerlat/0 826649 preempted planner -"),
        ("rtla-osnoise.txt", "osnoise - 1209226 preempted planner -"),
    ] {
        let result = saved(name);
        assert_eq!(worst(&result), expected, "{name}");
        assert_says(&result, "trouble", &["planner"]);
        assert_eq!(result["reported"][0]["disagrees"], false, "{name}");
    }
}

#[test]
fn a_marker_is_in_nanoseconds_only_where_microseconds_cannot_be() {
    let text = crate::import::kernel_text("tools/board-cyclictest")
        .replace("(617 > 300)", "(617321 > 300000)");
    assert_eq!(worst(&of_text(&text, &[])), "cyclictest cyclictest 617321 preempted planner -");
    assert_says(&of_text(text.lines().last().unwrap(), &[]), "trouble", &["617.3 ms", "--nsecs"]);
}

#[test]
fn a_trace_dat_gives_the_same_figures_as_its_text() {
    let figures = |name| {
        let result = saved(name);
        list(&result["reported"]).iter().map(|it| it["latency_ns"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(figures("timerlat.dat").len(), 10);
    assert_eq!(figures("timerlat.dat"), figures("timerlat.txt"));
    assert_eq!(figures("graph.txt"), figures("graph-options.txt"));
    assert_eq!(saved("wakeup.dat")["reported_totals"][0]["count"], 2);
}

#[test]
fn timerlat_says_who_took_the_time() {
    let result = pasted("timerlat");
    assert_eq!(worst(&result), "timerlat timerlat/1 242800 preempted gzip -");
    assert_eq!(result["reported"][0]["culprit_ns"], 230_400);
    assert_says(&result, "trouble", &["242.8 µs", "gzip held the CPU for 230.4 µs", "stopped"]);

    let cut = text_of("timerlat").lines().take(3).collect::<Vec<_>>().join("\n");
    assert_says(&of_text(&cut, &[]), "trouble", &["at least 240.0 µs", "gzip held"]);
    let stopped_in_handler = of_text(
        "dd-5 [000] d.h.. 1.000400: #7 context irq timer_latency 400000 ns
         dd-5 [000] d.h.. 1.000401: <stack trace>
          => timerlat_irq
          => asm_sysvec_apic_timer_interrupt
          => flash_wait",
        &[],
    );
    assert_eq!(worst(&stopped_in_handler), "timerlat - 400000 irq-late dd flash_wait");
    let behind_a_handler = of_text(
        "dd-5 [000] d.h.. 1.000398: irq_noise: eth0:31 start 1.000000000 duration 397000 ns
         dd-5 [000] d.h.. 1.000400: timerlat: seq:7\tcontext:0\ttimer_latency:300000
         timerlatu/0-9 [000] ..... 1.000410: #7 context thread timer_latency 310000 ns
         timerlatu/0-9 [000] ..... 1.000415: #7 context user-ret timer_latency 315000 ns",
        &[],
    );
    assert_eq!(worst(&behind_a_handler), "timerlat timerlatu/0 315000 irq-handler eth0 -");
    assert_eq!(list(&behind_a_handler["reported"]).len(), 1);
}

#[test]
fn hwlat_and_osnoise_tell_of_the_hardware() {
    let result = pasted("hwlat");
    let totals = json!([{"tool": "hwlat", "count": 2, "late": 1, "max_ns": 340_000}]);
    assert_eq!(
        (&result["reported_totals"], worst(&result).as_str()),
        (&totals, "hwlat - 340000 unknown - -")
    );
    assert_says(&result, "trouble", &["a stall of 340.0 µs", "hardware"]);
    for (line, ns) in [
        ("#3 inner/outer(us): 9/77 ts:1.2 nmi-count:1", 77_000),
        ("hwlat: cnt:3\tts:1.2\tinner:88\touter:7\tcount:1\tnmi-ts:0\tnmi-count:0", 88_000),
        ("1000000 190 99.98100 66 3 0 0 0 0", 66_000),
        ("osnoise: noise:190\tmax_sample:66\thw:3\tnmi:0\tirq:0\tsoftirq:0\tthread:0", 66_000),
        ("sample_threshold: start 1.0 duration 55123 ns interference 0", 55_123),
    ] {
        let result = of_text(&format!("tracer-6 [001] ..... 2.000000: {line}"), &[]);
        assert_eq!(result["reported"][0]["latency_ns"], ns, "{line}");
        assert_says(&result, "trouble", &["hardware"]);
    }
}

#[test]
fn a_wakeup_tracers_case_is_a_wake_up_with_the_stack_of_who_held_the_cpu() {
    let result = pasted("wakeup-tracer");
    assert_eq!(late(&thread(&result, "spindle")), ["905 preempted archiver"]);
    assert_eq!(worst(&result), "wakeup_rt spindle 912000 preempted archiver shrink_folio_list");
    assert_says(&result, "trouble", &["archiver was in shrink_folio_list"]);
    let headless = text_of("wakeup-tracer").lines().skip(6).collect::<Vec<_>>().join("\n");
    assert_eq!(
        worst(&of_text(&headless, &[])),
        "wakeup spindle 905000 preempted archiver shrink_folio_list"
    );
    assert_eq!(list(&of_text(&text_of("wakeup-tracer").repeat(2), &[])["reported"]).len(), 2);

    let real = &saved("wakeup.txt")["reported"][0];
    assert_eq!(
        json!([real["latency_ns"], real["function"]]),
        json!([25_000, "__mod_memcg_lruvec_state"])
    );
    assert!(worst(&saved("wakeup-graph.txt")).starts_with("wakeup_rt rcuc/0 255000"));
}

#[test]
fn a_critical_section_is_traced_to_the_function_that_took_the_time() {
    let (result, text) = (pasted("irqsoff"), text_of("irqsoff"));
    assert_eq!(worst(&result), "irqsoff flash-updater 312000 unknown - nor_wait_ready");
    assert_says(&result, "trouble", &["312.0 µs with interrupts off", "in nor_program"]);
    assert_says(
        &of_text(&text.replace("irqsoff", "preemptoff"), &[]),
        "trouble",
        &["preemption off"],
    );
    let cut = text.lines().skip(13).collect::<Vec<_>>().join("\n");
    assert_says(&of_text(&cut, &[]), "trouble", &["at least 309.0 µs", "nor_wait_ready"]);
    // Any tracer prints that header with `latency-format`.
    let other = text.replace("irqsoff", "function").replace("tracer_hardirqs_on", "kfree");
    assert_eq!(of_text(&other, &[])["reported"], json!([]));
}

#[test]
fn function_graph_names_the_function_that_took_the_time() {
    let result = pasted("function-graph");
    assert_eq!(worst(&result), "function_graph - 180400 unknown - sensor_poll_work");
    assert_says(&result, "unknown", &["180.4 µs in sensor_poll_work"]);
    for (text, expected) in [
        // Neither a sleep nor a call whose start is cut off.
        (
            " 1) # 9000.0 us | }\n 1) | a() {\n 1) # 3000.1 us |  schedule();\n 1) # 3070.1 us | }",
            "- 70000 unknown - a",
        ),
        (
            " 1) ! 120.0 us |    } /* inner */\n 1) ! 190.0 us |  } /* outer */",
            "- 120000 unknown - inner",
        ),
        ("$ 2000000 us |  slow [mod](); /* = 0x0 */", "- 2000000000 unknown - slow"),
        ("7.000001 |  0)  dd-5  |  d..1. | + 60.5 us  |  poll(n=3);", "dd 60500 unknown - poll"),
        (
            "dd-5 [000] 7.000001: funcgraph_entry:      + 60.5 us  |  poll();",
            "dd 60500 unknown - poll",
        ),
    ] {
        assert_eq!(worst(&of_text(text, &[])), format!("function_graph {expected}"), "{text}");
    }
    // Without stamps, events in comments must not make a wake-up of no length.
    assert_eq!(saved("graph.txt")["threads"], json!([]));
}

#[test]
fn the_ipipe_tracer_names_the_function_that_took_the_time() {
    let result = pasted("ipipe-frozen");
    assert_eq!(worst(&result), "ipipe - 201250 unknown - flash_wait");
    assert_eq!(result["reported"][0]["cpu"], 1);
    assert_says(&result, "trouble", &["201.3 µs in flash_wait", "masked"]);
    let terse = of_text(
        ":|func      -990! default_idle (arch_cpu_idle)
         :|func      -110! dma_wait (dma_irq)
         :|[  753]    -12+ xnsched_run (xnintr_irq_handler)
         < freeze       0  xntrace_user_freeze (handle_head_syscall)",
        &[],
    );
    assert_eq!(worst(&terse), "ipipe - 98000 unknown - dma_wait");
    let frozen = of_text(
        ":|  # func                 -90!  80.000  dma_wait+0x10 (dma_irq+0x20)
         :|  # [  753] samplin 99   -10+  10.000N xnsched_run+0x84 (xnintr_irq_handler+0x34)
         <   + freeze  0x00015f90     0    2.500  sys_trace+0xa4 (handle_head_syscall+0x150)",
        &[],
    );
    assert_eq!(worst(&frozen), "ipipe - 90000 unknown - dma_wait");
}

#[test]
fn the_peaks_of_latency_and_latmus_agree_with_the_events() {
    for (name, tool) in [("armv7-latency.dat", "latency"), ("evl/latmus.dat", "latmus")] {
        let result = analyse(&data(name), &[]);
        assert!(!list(&result["reported"]).is_empty(), "{name}");
        for peak in list(&result["reported"]) {
            let off_us = micros(&peak["latency_ns"]) - micros(&peak["measured_ns"]);
            assert!(
                peak["tool"] == tool && peak["disagrees"] == false && off_us.abs() <= 2,
                "{peak}"
            );
        }
    }
    let in_handler = of_text(
        "dd-5 [000] *.~1. 1.000000: cobalt_timer_expire: timer=ab
         dd-5 [000] *.~1. 1.000001: cobalt_latpeak: ** latency peak: 70.500 us **",
        &[],
    );
    assert_eq!(worst(&in_handler), "latency - 70500 unknown - -");
}

#[test]
fn no_line_that_is_an_event_is_dropped() {
    let names = |text: &str| {
        let stream = Stream::of(text);
        assert_eq!(stream.warnings(), "", "{text}");
        stream.outline().iter().map(|event| event.2).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names(&text_of("lines-dropped")), "sys_enter_read sys_exit_read print sched_switch");
    for (body, name) in [
        ("poll+0x1c/0x80 [adc] <ffffffffc0001234>: ready", "print"),
        ("0xffffffffc0001234: ready", "0xffffffffc0001234"),
        ("CoBaLt_ftrace_puts: filter", "print"),
        ("__schedule", "function"),
        ("poll <ffff1000> <-schedule <ffff2000>", "function"),
        ("# 1f buf: 00 01", "raw_data"),
        ("[  ok  ] poll:adc.c:12", "unnamed"),
        ("Unknown type 1234", "unnamed"),
    ] {
        assert_eq!(names(&format!("sh-1 [000] ..... 1.000000: {body}")), name);
    }
    assert_eq!(late(&thread(&pasted("systrace-backslash"), "mixer")), ["130 preempted poller"]);
}

#[test]
fn the_text_lists_each_figure_with_its_stack() {
    let text = succeed(dovetrace().arg("latency").arg(data("tools/wakeup-tracer.txt")));
    for words in [
        "reported by  samples  max µs  late",
        "wakeup_rt          1   912.0     1",
        "Its stack: __schedule <",
    ] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn timer_events_are_suggested_only_where_they_would_explain_the_figure() {
    let advice = |name| list(&of_text(&text_of(name), &[])["record_next"]).len();
    assert_eq!(["hwlat", "ipipe-frozen", "irqsoff", "function-graph"].map(advice), [0; 4]);
    assert!(advice("timerlat") > 0 && advice("wakeup-tracer") > 0);
}

#[test]
fn a_text_without_stamps_is_given_no_duration() {
    let text = succeed(dovetrace().arg("latency").arg(data("tools/function-graph.txt")));
    assert!(text.starts_with("Verdict: unknown. 3 CPUs;"), "{text}");
}
