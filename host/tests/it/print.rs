//! `dovetrace print`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use dovetrace::output::events::Printer;
use dovetrace::stream::{Catalog, Event, EventFormat};
use dovetrace_shared::kernel::{Abi, Record};
use regex::Regex;
use serde_json::{Value, json};

use crate::import::{Stream, kernel_text};
use crate::program::{data, dovetrace, succeed};

fn print(name: &str, flags: &[&str]) -> String {
    succeed(dovetrace().arg("print").arg(data(name)).args(flags))
}

#[test]
fn every_line_is_the_kernels_own_but_for_hashed_pointers() {
    let pointer = Regex::new("=[0-9a-f]{8}([0-9a-f]{8})?").unwrap();
    for name in ["relax-syscalls", "stacks", "armv7-preempt"] {
        let (ours, kernel) = (print(&format!("{name}.dat"), &[]), kernel_text(name));
        let kernel: Vec<_> = kernel.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(ours.lines().count(), kernel.len());
        for (ours, kernel) in ours.lines().zip(kernel).filter(|(ours, kernel)| ours != kernel) {
            let from = if kernel.trim_start().starts_with("<...>") { 16 } else { 0 };
            assert_eq!(
                pointer.replace_all(&ours[from..], "="),
                pointer.replace_all(&kernel[from..], "=")
            );
        }
        assert!(!ours.contains("<...>"));
    }
}

#[test]
fn the_top_flag_means_what_it_did_in_that_kernel() {
    let lazy = "\tfield:unsigned char common_migrate_disable;\toffset:8;\tsize:1;\n\
                \tfield:unsigned char common_preempt_lazy_count;\toffset:9;\tsize:1;\n";
    for (kernel, fields, flags, is_out_of_band) in [
        ("5.15.94", "", "d.~1.", true),
        ("6.1.0-59-amd64 #1", "", "D..1.", false),
        ("5.4.84-rt47", lazy, "d.L.132", false),
    ] {
        let (abi, mut catalog) = (Abi::LITTLE_64, Catalog::default());
        let format = format!("name: cobalt_trace\nID: 1\n{fields}");
        catalog.formats.insert(EventFormat::parse("", &format, abi).unwrap());
        catalog.facts.kernel = Some(kernel.into());
        let record = Record { bytes: b"\x01\0\x81\x01\0\0\0\0\x02\x03", abi };
        let event = Event { cpu: 0, at_ns: 0, format: catalog.formats.get(1).unwrap(), record };
        assert_eq!(Printer::default().json(&event, &catalog)["flags"], flags);
        assert_eq!(event.is_out_of_band(&catalog.facts), is_out_of_band, "{kernel}");
    }
}

#[test]
fn filters_choose_by_cpu_thread_event_and_time() {
    let all = print("lost.dat", &[]);
    let stamp = |line: &str| line[36..49].trim().parse::<f64>().unwrap();
    type Test<'a> = &'a dyn Fn(&str) -> bool;
    let cases: [(&[&str], Test<'_>); 5] = [
        (&["--cpu", "0"], &|line| line.contains(" [000] ")),
        (&["--thread", "se*o", "--thread", "45"], &|line| {
            line.contains("servo-271 ") || line.contains("sh-45 ")
        }),
        (&["--event", "cobalt_timer_*,irq:soft*"], &|line| {
            line.contains(": cobalt_timer_") || line.contains(": softirq_")
        }),
        (&["--from", "2431.946117", "--to", "2432"], &|line| {
            (2431.946117..=2432.0).contains(&stamp(line))
        }),
        (&["--cpu", "0", "--event", "cpu_idle"], &|line| line.ends_with("cpu_id=0")),
    ];
    for (flags, is_chosen) in cases {
        let events = |text: &str| {
            text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect::<Vec<_>>()
        };
        let expected: Vec<_> = events(&all).into_iter().filter(|line| is_chosen(line)).collect();
        assert!(expected.len() > 10 && events(&print("lost.dat", flags)) == expected, "{flags:?}");
    }
}

#[test]
fn loss_is_shown_and_survives_being_read_again() {
    let text = print("lost.dat", &["--nanoseconds"]);
    assert!(text.starts_with("# CPU:1 [LOST 12234 EVENTS] in the kernel before 2431.946117\n"));
    let (again, first) = (Stream::of(text), Stream::of(crate::import::recording("lost")));
    assert!(again.outline() == first.outline());
    assert_eq!(again.catalog.loss, first.catalog.loss);
}

#[test]
fn json_has_one_object_to_a_line() {
    let text = print("lost.dat", &["--format", "json", "--cpu", "1"]);
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((lines.len(), &lines[0]["gap"]["lost"]), (2198, &json!(12_234)));
    let event = &lines[1];
    let found = ["schema", "cpu", "at_ns", "pid", "task", "flags", "event"].map(|key| &event[key]);
    assert_eq!(
        json!(found),
        json!([1, 1, 2_431_946_116_843_u64, 271, "servo", "*.~2.", "cobalt_switch_context"])
    );
    assert_eq!(
        json!([event["fields"]["next_name"], event["fields"]["next_prio"]]),
        json!(["ROOT/1", -1])
    );
    assert!(event["text"].as_str().unwrap().starts_with("prev_name=servo prev_pid=271 "));
}

#[test]
fn a_trace_dat_comes_from_a_pipe_and_a_reader_may_leave_early() {
    let mut print = dovetrace();
    print.args(["print", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = print.spawn().unwrap();
    let mut file = std::fs::File::open(data("preempt.dat")).unwrap();
    std::io::copy(&mut file, &mut child.stdin.take().unwrap()).unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.contains("sh-45 "), "{first}");
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
fn text_from_a_file_cannot_act_on_the_terminal() {
    let stream = Stream::of("a\x07b-1 [000] 1.0: note: \u{9b}2J\u{202e}x");
    assert!(
        stream.lines[0]
            .ends_with(r"a\u{7}b-1       [000]           1.000000: note: \u{9b}2J\u{202e}x")
    );
}
