//! The kernel probe, on the virtual board.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::board::Board;
use crate::cross::agent_for;
use crate::live::{assert_complete, thread};
use crate::program::{agent, data, dovetrace, json, refusal, root, succeed};

fn virtual_board(script: &str) -> Command {
    Command::new(root().join("boards/virtual").join(script))
}

fn headers(arch: &str, series: &str) -> String {
    succeed(virtual_board("kernel-headers").args([arch, series])).trim_end().into()
}

/// Builds the probe, or the tests' driver, with `-Werror` and sparse. Gives the value of `--add`.
fn module(headers: &str, what: &[&str]) -> String {
    format!("{}:/lib/", succeed(virtual_board("build-probe").arg(headers).args(what)).trim_end())
}

fn source(name: &str) -> PathBuf {
    root().join("agent/probe/tests").join(name)
}

/// Runs a script on a new board, and gives what it prints.
fn run_script(script: &Path, agent: &Path, options: &[&str]) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    let mut run = virtual_board("run");
    run.args(["--time-limit", "1200", "--script"]).arg(script).arg("--dir").arg(dir.path());
    let output = run.arg("--agent").arg(agent).args(options).output().unwrap();
    let said = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{}", said.concat());
    output.stdout
}

/// What `record.sh` makes.
fn recordings(arch: &str, agent: &Path) -> TempDir {
    let (headers, folder) = (headers(arch, "6.1"), tempfile::tempdir().unwrap());
    let (probe, planted) = (module(&headers, &[]), module(&headers, &["tests"]));
    let options = ["--arch", arch, "--cpus", "1", "--icount", "--add", &probe, "--add", &planted];
    let archive = folder.path().join("made.tar.gz");
    std::fs::write(&archive, run_script(&source("record.sh"), agent, &options)).unwrap();
    succeed(Command::new("tar").arg("-xf").arg(archive).current_dir(&folder));
    folder
}

fn print(capture: &Path) -> String {
    succeed(dovetrace().arg("print").arg(capture))
}

/// An event as `print` shows it.
struct Line {
    at_us: i64,
    /// Its task, whether it is in an interrupt, its name and its fields.
    what: (String, bool, String, String),
}

fn lines(capture: &Path) -> Vec<Line> {
    let read = |line: &str| {
        let (task, rest) = line.split_once(" [000] ")?;
        let (flags, rest) = rest.split_once(' ')?;
        let [at, name, fields] = *rest.trim().splitn(3, ": ").collect::<Vec<_>>() else {
            return None;
        };
        // The probe gives an expiry's date, and of a timer's mode only whether it is relative.
        let fields = fields.split(" date=").next()?.split(" mode=").next()?;
        let pid = task.rsplit('-').next()?.trim();
        let what = (pid.into(), flags.contains(['h', 'H']), name.into(), fields.into());
        Some(Line { at_us: at.replace('.', "").parse().ok()?, what })
    };
    print(capture).lines().filter_map(read).collect()
}

fn events_are_those_of_tracefs(made: &Path) {
    let [ours, theirs] = ["both-probe.dvt", "both-tracefs.dvt"].map(|name| {
        assert_complete(&made.join(name));
        let mut lines = lines(&made.join(name));
        lines.retain(|line| !matches!(&*line.what.2, "sys_exit" | "late_irq"));
        let is_loop = |line: &Line| line.what.3.contains("comm=servo");
        lines.truncate(lines.iter().rposition(is_loop).unwrap());
        lines.split_off(lines.iter().position(is_loop).unwrap())
    });
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert_eq!(ours.what, theirs.what, "at {} µs", ours.at_us);
        assert!((ours.at_us - theirs.at_us).abs() <= 3, "{} and {}", ours.at_us, theirs.at_us);
    }
    let kinds: BTreeSet<_> = ours.iter().map(|line| &line.what.2).collect();
    assert!(ours.len() == theirs.len() && ours.len() > 300 && kinds.len() >= 6, "{kinds:?}");
}

/// The least, the mean and the worst latency that `rt-loop` saw.
fn own_figures(csv: &Path) -> [i64; 3] {
    let text = std::fs::read_to_string(csv).unwrap();
    let latency = |row: &str| {
        let cells: Vec<i64> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
        cells[2] - cells[1]
    };
    let mut all: Vec<i64> = text.lines().skip(1).map(latency).collect();
    all.sort();
    [all[0], all.iter().sum::<i64>() / all.len() as i64, all[all.len() - 1]]
}

fn latencies_are_the_threads_own_and_the_masked_stretch_is_named(made: &Path, mode: &str) -> Value {
    let capture = made.join(mode).with_extension("dvt");
    let servo = thread(&capture, "servo");
    assert_eq!(servo["wakeups"], 200, "{mode}");
    for (key, own_ns) in
        ["min", "mean", "max"].into_iter().zip(own_figures(&capture.with_extension("csv")))
    {
        let ours_ns = servo["latency_ns"][key].as_i64().unwrap();
        assert!((0..1000).contains(&(own_ns - ours_ns)), "{mode} {key}: {ours_ns}, not {own_ns}");
    }
    let worst = &servo["worst"][0];
    assert_eq!(worst["cause"], "irq-late", "{worst}");
    assert_eq!(worst["landing"]["function"], "planted_masked_stretch", "{worst}");
    let text = succeed(dovetrace().arg("latency").arg(&capture));
    assert!(text.contains("planted_masked_stretch") && text.contains("set_mask_us"), "{text}");
    worst["landing"].clone()
}

fn an_overflow_is_counted_exactly(made: &Path) {
    let (ours, theirs) =
        (lines(&made.join("full-probe.dvt")), lines(&made.join("full-tracefs.dvt")));
    let place = |line: &Line| {
        theirs.iter().position(|it| it.what == line.what && (it.at_us - line.at_us).abs() <= 3)
    };
    let happened = place(ours.last().unwrap()).unwrap() - place(&ours[0]).unwrap() + 1;
    let cpu = &json("report", made.join("full-probe.dvt"), &[])["cpus"][0];
    let [total, lost] = ["total", "lost"].map(|key| cpu[key].as_u64().unwrap() as usize);
    assert!(lost > 500 && total + lost == happened, "{total} and {lost} of {happened}");
}

/// Gives the count of system management interrupts with none planted, and with one.
fn records_like_tracefs(arch: &str, agent: &Path) -> [Value; 2] {
    let made = recordings(arch, agent);
    let made = made.path();
    let kernel_log = std::fs::read_to_string(made.join("dmesg.txt")).unwrap();
    assert!(!kernel_log.contains("WARNING:") && !kernel_log.contains("BUG:"), "{kernel_log}");
    events_are_those_of_tracefs(made);
    an_overflow_is_counted_exactly(made);
    ["stream", "watch"].map(|mode| {
        latencies_are_the_threads_own_and_the_masked_stretch_is_named(made, mode)["smis"].clone()
    })
}

#[test]
fn on_x86_64_it_records_like_tracefs() {
    assert_eq!(records_like_tracefs("x86_64", agent()), [0, 1]);
}

#[test]
fn on_armv7_it_records_like_tracefs() {
    assert_eq!(records_like_tracefs("armv7", &agent_for("armv7")), [Value::Null, Value::Null]);
}

#[test]
fn it_endures_killed_agents_a_bad_reader_and_cpu_hotplug() {
    let folder = tempfile::tempdir().unwrap();
    let (reader, script) = (folder.path().join("reader"), folder.path().join("script"));
    let mut gcc = Command::new("gcc");
    succeed(gcc.args(["-Wall", "-Wextra", "-Werror", "-o"]).arg(&reader).arg(source("reader.c")));
    std::fs::write(&script, "rt-loop -c 0 -l 0 &\nendure.sh 12 3\n").unwrap();
    let (probe, endure) = (module(&headers("x86_64", "6.12"), &[]), source("endure.sh"));
    let files = [&probe, reader.to_str().unwrap(), endure.to_str().unwrap()];
    let options = files.map(|file| ["--add", file]);
    let said = run_script(
        &script,
        agent(),
        &[&["--debian", "6.12", "--icount"], options.as_flattened()].concat(),
    );
    assert!(String::from_utf8_lossy(&said).contains("The probe endured 12 rounds."));
}

#[test]
fn deploy_loads_it_and_refuses_another_kernels() {
    let (right, wrong) = (headers("x86_64", "6.1"), headers("x86_64", "6.12"));
    let board = Board::boot(&["--ssh", "--cpus", "1", "--icount-paced", "--uart", "none"]);
    let (ssh, capture) = (board.ssh(), board.file("probe.dvt"));
    let command = |args: &[&str]| {
        let mut command = board.dovetrace();
        command.arg(args[0]).arg(&ssh).args(&args[1..]);
        command
    };
    let record = |probe| {
        let mut record = command(&["record", "--probe", probe, "--duration", "200ms"]);
        record.args(["--force", "--patience", "3min", "-o"]).arg(&capture);
        record
    };
    assert!(refusal(&mut record("on")).contains("the probe is not loaded"));
    let message = refusal(&mut command(&["deploy", "--kernel", &wrong]));
    assert!(message.contains("it is Linux 6.12") && message.contains("runs 6.1."), "{message}");
    assert!(refusal(&mut command(&["deploy", "--kernel", "/"])).contains("not the build folder"));

    assert!(succeed(&mut command(&["deploy", "--kernel", &right])).contains("probe is loaded"));
    assert_eq!(board.sh("stat -c '%a %u' /dev/dovetrace-probe"), "600 0\n");
    let diagnosis = command(&["doctor"]).output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&diagnosis).contains("loaded: it saves each wake-up"));
    for (probe, is_used) in [("auto", true), ("off", false)] {
        succeed(&mut record(probe));
        assert_eq!(print(&capture).contains(" sys_exit: "), is_used, "{probe}");
    }
}

/// Tracing began after `latency`, whose own worst was 1,407,806 ns. A driver masked interrupts four
/// times, and entered the firmware in one of them.
#[test]
fn a_late_start_on_cobalt_leaves_nothing_estimated() {
    let sampling = thread(&data("probe-cobalt.dvt"), "sampling-50");
    assert_eq!([&sampling["totals"]["late"], &sampling["totals"]["estimated"]], [4, 0]);
    assert!((1_407_806 - sampling["latency_ns"]["max"].as_i64().unwrap()).abs() < 1000);
    let landings = || sampling["worst"].as_array().unwrap()[..4].iter().map(|it| &it["landing"]);
    assert!(landings().all(|it| it["function"] == "planted_masked_stretch"));
    assert_eq!(landings().filter(|it| it["smis"] == 1).count(), 1);
}
