//! Names from a board stay text in every output of every command.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::html::browser::Seen;
use crate::program::{data, dovetrace, json, replay, succeed};
use crate::top::tmux::Terminal;

/// Names for the late thread and for its culprit. They take the places of `servo` and `planner`
/// in the kernel's pages, so they have those lengths.
const NAMES: [(&str, &str); 2] = [("\x1b[2Jx", "<script>"), ("=1+1\0", "a|\x1b]0;\x07\0")];

/// A recording in which the threads have such names, and a capture of it.
struct Renamed {
    dir: TempDir,
    source: String,
    capture: PathBuf,
}

impl Renamed {
    fn new(recording: &str, names: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (source, capture) = (replay(dir.path(), recording), dir.path().join("renamed.dvt"));
        let tracefs = dir.path().join("tracefs");
        for cpu in std::fs::read_dir(tracefs.join("per_cpu")).unwrap() {
            rename(&cpu.unwrap().path().join("trace_pipe_raw"), names);
        }
        std::fs::write(tracefs.join("saved_cmdlines"), "").unwrap();
        let mut record = dovetrace();
        succeed(record.args(["record", &source, "--events", "all", "-o"]).arg(&capture));
        Self { dir, source, capture }
    }

    fn preempt((thread, culprit): (&str, &str)) -> Self {
        Self::new("preempt.dat", &[("servo", thread), ("planner\0", culprit)])
    }

    /// Both outputs of a command, in which `FILE` stands for the capture.
    fn run(&self, command: &str) -> String {
        let capture = self.capture.to_str().unwrap();
        let args = command.split(' ').map(|arg| match arg {
            "FILE" => capture.into(),
            "SOURCE" => self.source.clone(),
            "BASE" => data("preempt.dat").display().to_string(),
            _ => arg.to_string(),
        });
        let output = dovetrace().args(args).current_dir(self.dir.path()).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1 | 3)), "{command}: {text}");
        text
    }
}

fn rename(pages: &Path, names: &[(&str, &str)]) {
    let mut bytes = std::fs::read(pages).unwrap();
    for (old, new) in names {
        for at in memchr::memmem::find_iter(&bytes, old).collect::<Vec<_>>() {
            bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
        }
    }
    std::fs::write(pages, bytes).unwrap();
}

#[track_caller]
fn assert_escaped(command: &str, text: &str) {
    let control = text.chars().find(|&c| c.is_control() && !matches!(c, '\n' | '\t'));
    assert_eq!(control, None, "{command}");
    assert!(text.contains("u{1b}") || text.contains("u001b"), "{command} shows no such name");
}

#[test]
fn no_command_writes_a_names_control_characters() {
    for renamed in NAMES.map(Renamed::preempt) {
        let formats = ["text", "markdown", "csv", "json"];
        let reports = formats.map(|format| format!("report FILE --format {format}"));
        let others = [
            "latency FILE",
            "latency FILE --format json",
            "print FILE",
            "print FILE --format json",
            "top FILE",
            "top SOURCE",
            "top SOURCE --watch",
            "html FILE",
            "compare BASE FILE",
            "compare BASE FILE --format json",
        ];
        for command in reports.iter().map(String::as_str).chain(others) {
            assert_escaped(command, &renamed.run(command));
        }
    }
}

#[test]
fn a_profile_keeps_names_as_text() {
    let renamed = Renamed::new("irqoff-stacks.dat", &[("flasher\0", "<s>\x1b[2J\0")]);
    for style in ["callgraph", "folded", "flamegraph"] {
        let text = renamed.run(&format!("profile FILE --style {style}"));
        assert_escaped(style, &text);
        assert_eq!(text.contains("<s>"), style != "flamegraph", "{style}");
    }
}

#[test]
fn csv_markdown_and_json_keep_names_whole_and_harmless() {
    let [markup, formula] = NAMES.map(Renamed::preempt);
    let csv = formula.run("report FILE --format csv");
    assert!(csv.contains(",task,'=1+1,") && !csv.contains(",=1+1"), "{csv}");
    assert!(formula.run("report FILE --format markdown").contains(r"| a\|\\u{1b}\]0;\\u{7} |"));
    assert!(markup.run("report FILE --format markdown").contains("| &lt;script&gt; |"));
    let thread = &json("latency", &markup.capture, &[])["threads"][0];
    assert_eq!([&thread["name"], &thread["worst"][0]["culprit"]], ["\x1b[2Jx", "<script>"]);
}

#[test]
fn a_browser_and_a_terminal_show_names_as_they_are() {
    let renamed = Renamed::preempt(NAMES[0]);
    renamed.run("html FILE -o run.html");
    renamed.run("compare FILE FILE --html compare.html");
    for page in ["run.html", "compare.html"] {
        let seen = Seen::open(&renamed.dir.path().join(page), 800, &[]);
        assert!(seen.text().contains("<script>") && seen.text().contains(r"\u{1b}[2Jx"), "{page}");
    }
    let terminal = Terminal::top(&[], &[renamed.capture.to_str().unwrap()]);
    terminal.wait_for(&["dovetrace top", r"\u{1b}[2Jx", "preempted (<script>)"]);
    terminal.press(&["Enter"]);
    terminal.wait_for(&["dovetrace top", r"\u{1b}[2Jx", "<script>", "Esc back"]);
}

#[test]
fn an_export_keeps_names_as_they_are() {
    let renamed = Renamed::preempt(NAMES[0]);
    renamed.run("export FILE --to perfetto -o out.pftrace");
    let perfetto = std::fs::read(renamed.dir.path().join("out.pftrace")).unwrap();
    assert!(memchr::memmem::find(&perfetto, b"<script>").is_some());
    renamed.run("export FILE --to trace-dat -o out.dat");
    let report = succeed(dovetrace().arg("report").arg(renamed.dir.path().join("out.dat")));
    assert!(report.contains("<script>") && report.contains(r"\u{1b}[2Jx"), "{report}");
}
