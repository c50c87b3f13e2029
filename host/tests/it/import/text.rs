//! Trace text in each of its forms, against the trace.dat that it was printed from.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{Stream, kernel_text, recording, trace_cmd_report};

/// A hundred and fifty lines of the kernel's, from the middle of a recording.
pub static EXCERPT: LazyLock<String> = LazyLock::new(|| {
    kernel_text("relax-syscalls")
        .lines()
        .skip(3000)
        .take(150)
        .flat_map(|line| [line, "\n"])
        .collect()
});

fn each_line(change: impl Fn(&str) -> String) -> String {
    EXCERPT.lines().map(|line| change(line) + "\n").collect()
}

/// Whether a text can have this field's value as the trace.dat has it.
fn is_comparable(event: &str, field: &str) -> bool {
    let addresses = "prev next thread wchan timer hrtimer synch pth function ip parent_ip caller";
    !addresses.split(' ').any(|address| address == field)
        && !matches!((event, field), ("hrtimer_start", "mode") | (_, "nsecs" | "buf"))
}

fn assert_same_events(text: &Stream, dat: &Stream, form: &str) {
    assert_eq!((text.events.len(), text.warnings().as_str()), (dat.events.len(), ""), "{form}");
    let typed: Vec<_> =
        text.catalog.formats.iter().filter(|format| !format.fields.is_empty()).collect();
    assert!(typed.len() > 30, "{form}");
    for (ours, real) in text.events.iter().zip(&dat.events) {
        let heading = |e: &Value| {
            json!([e["cpu"], e["pid"], e["event"], (e["at_ns"].as_u64().unwrap() + 500) / 1000])
        };
        assert_eq!(heading(ours), heading(real), "{form}");
        let Some(format) = typed.iter().find(|format| ours["event"] == format.name) else {
            continue;
        };
        for field in format.fields.iter().filter(|field| is_comparable(&format.name, &field.name)) {
            let (found, expected) = (&ours["fields"][&field.name], &real["fields"][&field.name]);
            // trace-cmd's plugin does not mark a preempted task, and swaps the two dead states.
            let is_plugins = field.name == "prev_state"
                && [json!([0, 256]), json!([32, 16]), json!([16, 32])]
                    .contains(&json!([found, expected]));
            assert!(found == expected || is_plugins, "{form}: {} in\n{ours}\n{real}", field.name);
        }
    }
}

#[test]
fn the_kernels_text_gives_the_trace_dats_events_and_fields() {
    for name in ["relax-syscalls", "stacks"] {
        let (text, dat) = (Stream::of(kernel_text(name)), Stream::of(recording(name)));
        assert_same_events(&text, &dat, name);
        assert!(
            text.events.iter().zip(&dat.events).all(|(ours, real)| ours["stack"] == real["stack"])
        );
        assert!(kernel_text(name).ends_with(&(text.lines.join("\n") + "\n")), "{name}");
    }
}

#[test]
fn each_of_trace_cmds_forms_does_too() {
    let bytes = recording("relax-syscalls");
    let dat = Stream::of(&bytes);
    for flags in [&[][..], &["-t", "-R"], &["-l"], &["-N", "--ts-diff"]] {
        assert_same_events(&Stream::of(trace_cmd_report(&bytes, flags)), &dat, &flags.join(" "));
    }
}

#[test]
fn text_has_every_field_that_the_tracker_reads() {
    let real = Stream::of(recording("lost")).catalog.formats;
    // These are printed without the number that the tracker takes; `sys_enter` has it.
    let has_number = |name: &str| !name.starts_with("sys_enter_");
    for format in real.iter().filter(|format| format.binding.is_some() && has_number(&format.name))
    {
        let raw: Vec<_> = format.fields.iter().map(|field| format!("{}=0", field.name)).collect();
        let stream = Stream::of(format!("sh-1 [000] 1.0: {}: {}", format.name, raw.join(" ")));
        let ours = stream.catalog.formats.iter().next().unwrap();
        assert!(ours.binding.is_some() && stream.warnings().is_empty(), "{}", format.name);
    }
}

pub fn word_wrapped(line: &str, width: usize, quote: &str) -> String {
    let mut lines = vec![String::new()];
    for word in line.split_inclusive(' ') {
        if lines.last().unwrap().len() + word.trim_end().len() > width {
            lines.push(String::new());
        }
        lines.last_mut().unwrap().push_str(word);
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join(&format!("\n{quote}"))
}

fn rows(line: &str, width: usize, quote: &str) -> String {
    let row = |row| format!("{quote}{}", str::from_utf8(row).unwrap().trim_end());
    line.as_bytes().chunks(width).map(row).collect::<Vec<_>>().join("\n")
}

#[test]
fn pasted_text_gives_the_same_lines_as_the_original() {
    let utf16 = format!("\u{feff}{}", EXCERPT.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let forms: [(&str, Vec<u8>); 19] = [
        ("quoted", each_line(|line| format!("> > {line}")).into()),
        ("wrapped", each_line(|line| format!("> {}", word_wrapped(line, 72, "> "))).into()),
        (
            "wrapped after quoting",
            each_line(|line| word_wrapped(&format!("> {line}"), 68, "")).into(),
        ),
        ("80 columns", each_line(|line| rows(line, 80, "")).into()),
        ("72 columns", each_line(|line| rows(line, 72, "")).into()),
        ("80 columns, quoted", each_line(|line| rows(line, 80, "> ")).into()),
        ("wrapped narrowly", each_line(|line| word_wrapped(line, 56, "")).into()),
        ("wrapped at hyphens", EXCERPT.replace("[host-timer", "[host-\ntimer").into()),
        (
            "double-spaced",
            each_line(|line| word_wrapped(line, 72, "")).replace('\n', "\n\n").into(),
        ),
        ("HTML", EXCERPT.replace('<', "&lt;").replace('>', "&gt;").into()),
        (
            "syslog",
            each_line(|line| format!("May  1 10:00:00 kernel: [ 1.5] {}", line.trim())).into(),
        ),
        ("stamped", each_line(|line| format!("[2024-05-01 10:00:00.123] {line}\r\r")).into()),
        (
            "coloured",
            each_line(|line| format!("\x1b[32m{}\x1b[0m", line.replace("] ", "]\x1b[K "))).into(),
        ),
        ("numbered", each_line(|line| format!("17: {line}")).into()),
        ("no-break spaces", EXCERPT.replace("  ", "\u{a0} ").into()),
        ("tgid", EXCERPT.replace(" [00", " (     73) [00").into()),
        ("returns", EXCERPT.replace('\n', "\r").into()),
        ("byte order mark", format!("\u{feff}{}", *EXCERPT).into()),
        ("UTF-16", utf16),
    ];
    for (form, bytes) in forms {
        let stream = Stream::of(bytes);
        assert_eq!(
            (stream.lines.join("\n") + "\n", stream.warnings()),
            (EXCERPT.clone(), String::new()),
            "{form}"
        );
    }
}

#[test]
fn a_saved_mail_is_decoded_as_its_header_says() {
    let body = quoted_printable::encode_to_str(EXCERPT.replace('\n', "\r\n"));
    let stream = Stream::of(format!("Content-Transfer-Encoding: quoted-printable\r\n\r\n{body}"));
    assert!(body.contains("=\r\n"));
    assert_eq!(stream.lines.join("\n") + "\n", *EXCERPT);
}

#[test]
fn lines_of_one_length_wrapped_between_words_are_not_taken_for_a_terminals_rows() {
    let line = "sh-1 [000] 1.0: sched_waking: comm=a-name-that-fills-the-line-up-to-its-eightieth-column\n\
                pid=7 prio=120 target_cpu=001\n";
    let stream = Stream::of(line.repeat(5));
    assert_eq!((&stream.events[4]["fields"]["pid"], stream.warnings()), (&json!(7), String::new()));
}

#[test]
fn raw_flags_are_kept_and_can_be_read_again() {
    let first = Stream::of("servo-7 [001]-0x43  1.000000: irq_pipeline_entry:    irq=3");
    assert!(first.lines[0].ends_with("[001] -0x43     1.000000: irq_pipeline_entry: irq=3"));
    assert_eq!(Stream::of(&first.lines[0]).events, first.events);
}

#[test]
fn perfs_samples_of_one_program_have_no_cpu_and_one_frame() {
    let stream = Stream::of(
        "  loop  98   5.000001:   250000 cpu-clock:pppH:    401000 spin+0x1 (/bin/loop)",
    );
    assert_eq!(
        stream.outline(),
        [(0, 5_000_001_000, "cpu-clock"), (0, 5_000_001_000, "user_stack")]
    );
    assert_eq!(stream.events[1]["stack"], json!(["spin"]));
    assert!(stream.warnings().contains("name no CPU"));
}

#[test]
fn perf_script_gives_the_same_fields_and_its_stacks() {
    let heading = Regex::new(r"-(\d+) +(\[\d+\]) \S+ +(\S+) ").unwrap();
    let perf = Stream::of(each_line(|line| heading.replace(line, " $1 $2 $3    any:").into()));
    let essence = |stream: &Stream| {
        stream.events.iter().map(|e| json!([e["pid"], e["at_ns"], e["fields"]])).collect::<Vec<_>>()
    };
    assert_eq!(essence(&perf), essence(&Stream::of(&*EXCERPT)));
    let stacked = Stream::of(
        "my loop 98/100 [001] 5.000001: irq:irq_pipeline_entry: irq=3\n\
         \tffffffff81000010 plant_write+0x10 ([kernel.kallsyms])\n\
         \t          401000 main+0x1 (/bin/loop)\n\n",
    );
    let stacks: Vec<_> =
        stacked.events.iter().map(|e| json!([e["event"], e["stack"][0]])).collect();
    assert_eq!(
        json!(stacks),
        json!([
            ["irq_pipeline_entry", null],
            ["kernel_stack", "plant_write"],
            ["user_stack", "main"]
        ])
    );
    assert_eq!(
        (stacked.catalog.names.task(100), stacked.catalog.processes[&100]),
        (Some("my loop"), 98)
    );
}

#[test]
fn special_forms_give_their_fields() {
    for (body, event, fields) in [
        (
            "cobalt_latpeak: ** latency peak: -1.-500 us **",
            "cobalt_latpeak",
            json!({"latmax_ns": -1500}),
        ),
        ("cobalt_trigger: latency-freeze", "cobalt_trigger", json!({"issuer": "latency-freeze"})),
        (
            "cobalt_tick_shot: next tick at 8.000318 (delay: -2 us)",
            "cobalt_tick_shot",
            json!({"secs": 8, "nsecs": 318_000, "delta": -2}),
        ),
        (
            "cobalt_tick_shot: [FAILED TO PARSE] secs=8 nsecs=318 delta=5",
            "cobalt_tick_shot",
            json!({"secs": 8, "nsecs": 318, "delta": 5}),
        ),
        (
            "adc_read: [FAILED TO PARSE] dev=adc 0 mask=0x10 n=-4",
            "adc_read",
            json!({"dev": "adc 0", "mask": 16, "n": -4}),
        ),
        (
            "sched_wakeup: irq/9:acpi:41 [49] success=1 CPU:002",
            "sched_wakeup",
            json!({"comm": "irq/9:acpi", "pid": 41, "prio": 49, "target_cpu": 2}),
        ),
        (
            "cobalt_thread_fault: ip=0000000000401a2c type=e",
            "cobalt_thread_fault",
            json!({"ip": 0x40_1a2c, "type": 14}),
        ),
        (
            "tracing_mark_write <ffff1000>: a=1",
            "print",
            json!({"ip": 0xfffe_u64 << 48, "buf": "a=1"}),
        ),
        (
            "cobalt_head_sysentry: syscall=compat-sem_post",
            "cobalt_head_sysentry",
            json!({"nr": 268}),
        ),
        ("cobalt_head_sysentry: syscall=of_the_future", "cobalt_head_sysentry", json!({"nr": 121})),
        (
            "hrtimer_start: hrtimer=1 function=0x2 expires=4 softexpires=3 mode=0x8 was_armed=1",
            "hrtimer_start",
            json!({"hrtimer": 1, "function": 2, "expires": 4, "softexpires": 3, "mode": 8}),
        ),
        ("sys_getppid -> 0x1", "sys_exit_getppid", json!({})),
    ] {
        let stream = Stream::of(format!("sh-1 [000] 1.0: {body}"));
        assert_eq!(
            (&stream.events[0]["event"], &stream.events[0]["fields"]),
            (&json!(event), &fields)
        );
    }
    let Stream { events, catalog, .. } =
        Stream::of("sh-1 [000] .... 1.0: poll [adc] <-schedule+0x1/0x20");
    let name = |field: &str| {
        catalog.symbols.find(events[0]["fields"][field].as_u64().unwrap()).unwrap().name
    };
    assert_eq!([name("ip"), name("parent_ip")], ["poll", "schedule"]);
}

#[test]
fn other_lines_are_counted_and_the_first_is_shown() {
    let stream = Stream::of(format!(
        "# tracer: nop\n\nroot@board:~# cat trace\n{}Any idea?\nroot@board:~# \n",
        *EXCERPT
    ));
    assert_eq!(stream.lines.join("\n") + "\n", *EXCERPT);
    assert_eq!(
        stream.warnings(),
        "lines that are not events: 3; the first is line 3: root@board:~# cat trace"
    );
}

#[test]
fn lost_omitted_and_unreadable_events_are_gaps() {
    let gaps = |header: &str, between: &str| {
        let stream = Stream::of(format!(
            "{header}\nsh-1 [000] 1.0: a: x\n{between}\nsh-1 [000] 2.0: a: x\n...\n"
        ));
        stream.gaps.iter().map(|(after, gap)| (*after, gap.loss.total())).collect::<Vec<_>>()
    };
    for line in [
        "CPU:0 [LOST 12 EVENTS]",
        "CPU:0 [12 EVENTS DROPPED]",
        "# CPU:0 [LOST 12 EVENTS] after 1.0",
    ] {
        assert_eq!(gaps("", line), [(1, Some(12))]);
    }
    for line in ["CPU:0 [LOST EVENTS]", "CPU:0 [EVENTS DROPPED]", "> [...]"] {
        assert_eq!(gaps("", line), [(1, None)]);
    }
    assert_eq!(gaps("", "sh-1 [000] 1.5: cobalt_thread_resume: name=ser"), [(1, Some(0))]);
    assert_eq!(gaps("", "sh-1 [000] 1.5: irq_pipeline_entry: irq=43 55"), [(1, Some(0))]);
    assert_eq!(gaps("# latency: 0 us, #2/9, CPU#0 | (M:preempt VP:0 #P:1)", ""), [(0, Some(7))]);
    assert_eq!(gaps("# entries-in-buffer/entries-written: 2/9   #P:1", ""), [(0, Some(7))]);
    assert_eq!(gaps("# entries-in-buffer/entries-written: 2/9   #P:2", ""), [(0, None)]);
}

#[test]
fn a_second_excerpt_starts_anew() {
    let stream = Stream::of(EXCERPT.repeat(2));
    assert_eq!((stream.events.len(), stream.restarts), (300, 1));
    assert!(stream.warnings().contains("time goes back"));
}
