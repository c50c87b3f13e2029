//! trace-cmd reads the same events from an exported trace.dat.

use std::path::Path;
use std::process::Command;

use dovetrace::output::export::{Export, TraceDat};
use dovetrace::stream::{EventFormat, Feed, Item, Window};
use dovetrace_shared::kernel::{Abi, PageLayout, Record};
use tempfile::TempDir;

use super::export;
use crate::codec::replay;
use crate::link::rig::counts;
use crate::program::{data, dovetrace, succeed};

/// trace-cmd's lines without their padding, and without the names of tasks and of requests to
/// Linux: the export has more of those than the original.
fn report(file: &Path) -> Vec<String> {
    let text = succeed(Command::new("trace-cmd").args(["report", "-t", "-i"]).arg(file));
    let line = |line: &str| {
        line.split_once(" [")
            .map_or(line, |(_, rest)| rest)
            .split_whitespace()
            .filter(|word| !word.starts_with("request="))
            .collect::<Vec<_>>()
            .join(" ")
    };
    text.lines().filter(|line| !line.starts_with("CPU")).map(line).collect()
}

#[test]
fn a_trace_dat_comes_out_as_it_went_in() {
    for name in ["stacks.dat", "armv7-preempt.dat", "lost.dat"] {
        let folder = TempDir::new().unwrap();
        let out = export(&data(name), "trace-dat", &folder);
        let (ours, theirs) = (report(&out), report(&data(name)));
        assert_eq!(ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs), None);
        assert_eq!((ours.len(), counts(&out)), (theirs.len(), counts(&data(name))));
    }
}

#[test]
fn a_capture_gives_trace_cmd_what_the_kernel_recorded() {
    let (folder, original) = (TempDir::new().unwrap(), data("relax-syscalls.dat"));
    let out = export(&replay(&original, &["--events", "all"], &folder), "trace-dat", &folder);
    let (ours, theirs) = (report(&out), report(&original));
    assert_eq!(ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs), None);
    assert_eq!(ours.len(), theirs.len());
}

#[test]
fn text_gives_its_events_to_trace_cmd() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("trace.txt");
    std::fs::write(&file, succeed(dovetrace().arg("print").arg(data("relax.dat")))).unwrap();
    let out = export(&file, "trace-dat", &folder);
    let lines = report(&out);
    assert_eq!(lines.iter().filter(|line| line.starts_with("00")).count(), 14_990);
    assert_eq!(lines.iter().find(|line| line.contains("FAILED") || line.contains("UNKNOWN")), None);
    assert_eq!(counts(&out), counts(&data("relax.dat")));
    // A plugin prints these from their fields, for KernelShark too.
    let from_fields = |lines: Vec<String>| -> Vec<String> {
        let is_wanted = |it: &&str| it.starts_with("switch:") || it.starts_with("wakeup:");
        let texts = lines.iter().filter_map(|line| Some(line.split_once(": sched_")?.1));
        texts.filter(is_wanted).map(String::from).collect()
    };
    let (ours, theirs) = (from_fields(lines), from_fields(report(&data("relax.dat"))));
    assert_eq!(ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs), None);
    assert!(!ours.is_empty() && ours.len() == theirs.len());
}

#[test]
fn windows_are_sorted_and_a_reboot_follows_in_either_byte_order() {
    let text = "name: beat\nID: 300\nformat:\n\
        \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
        \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\
        \tfield:u8 n;\toffset:8;\tsize:1;\tsigned:0;\n\nprint fmt: \"n=%u\", REC->n\n";
    for abi in [Abi::LITTLE_64, Abi { long_size: 4, big_endian: true }] {
        let (mut export, mut feed) = (TraceDat::new().unwrap(), Feed::default());
        feed.catalog.facts.pages = Some(PageLayout { abi, page_size: 4096 });
        feed.catalog.formats.insert(EventFormat::parse("test", text, abi).unwrap());
        for (n, seconds, length) in
            [(3, 90, 12), (4, 95, 400), (1, 10, 4072), (2, 11, 9), (5, 2, 12)]
        {
            let at_ns = seconds * 1_000_000_000;
            let window = Window {
                from_ns: at_ns,
                to_ns: at_ns,
                at_ns,
                wall_clock_ns: None,
                why: String::new(),
            };
            let _ = match n {
                1 | 3 => feed.item(Item::Window(&window), &mut export),
                5 => feed.item(Item::Restart, &mut export),
                _ => dovetrace::stream::Flow::Continue(()),
            };
            let mut bytes = vec![0; length];
            bytes[..2].copy_from_slice(&if abi.big_endian {
                300u16.to_be_bytes()
            } else {
                300u16.to_le_bytes()
            });
            bytes[8] = n;
            let _ = feed.event(0, at_ns, Record { bytes: &bytes, abi }, &mut export);
        }
        let (catalog, mut file) = (feed.finish(), tempfile::NamedTempFile::new().unwrap());
        assert_eq!(export.end(&catalog).unwrap().len(), 2);
        export.write(&catalog, &mut file).unwrap();
        let expected = [(1, 10), (2, 11), (3, 90), (4, 95), (5, 98)]
            .map(|(n, at)| format!("000] {at}.000000000: beat: n={n}"));
        assert_eq!(report(file.path())[1..], expected);
    }
}
