//! `profile`, on recordings with known stacks.

use std::path::{Path, PathBuf};

use dovetrace::analysis::profile::{Options, ProfileAnalysis};
use dovetrace::stream::{Feed, Item, Sample, Symbol};
use tempfile::TempDir;

use crate::board::Board;
use crate::live::Recording;
use crate::program::{data, dovetrace, json, refusal, succeed};

/// `irqoff-stacks`, with the task `flasher` under a name of at most eight bytes.
pub fn with_name(name: &str, folder: &TempDir) -> PathBuf {
    let path = folder.path().join("<b>.dat");
    succeed(
        dovetrace()
            .arg("export")
            .arg(data("irqoff-stacks.dat"))
            .args(["--to", "trace-dat", "-o"])
            .arg(&path),
    );
    let (bytes, padded) = (std::fs::read(&path).unwrap(), format!("{name:\0<9}"));
    let old = regex::bytes::Regex::new("flasher\0\0").unwrap();
    std::fs::write(&path, old.replace_all(&bytes, regex::bytes::NoExpand(padded.as_bytes())))
        .unwrap();
    path
}

fn profile(file: &Path, flags: &[&str]) -> String {
    succeed(dovetrace().arg("profile").arg(file).args(flags))
}

/// The samples of the folded lines that `is_wanted`.
fn samples(folded: &str, is_wanted: impl Fn(&str) -> bool) -> u64 {
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines
        .filter(|(stack, _)| is_wanted(stack))
        .map(|(_, count)| count.parse::<u64>().unwrap())
        .sum()
}

/// Writes trace text with a stack for each thread and list of frames.
fn text_with(stacks: &[(&str, &str)], folder: &TempDir, name: &str) -> PathBuf {
    let mut text = String::new();
    for (at, (thread, frames)) in stacks.iter().enumerate() {
        let head = format!("{thread:>16}-{} [000] d..2. 1.00{at}000:", 100 + at);
        text += &format!("{head} cpu_idle: state=1 cpu_id=0\n{head} <stack trace>\n");
        text.extend(frames.split(' ').map(|frame| format!(" => {frame}\n")));
    }
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    path
}

#[test]
fn every_stack_counts_once_and_the_way_into_the_tracer_is_cut() {
    let file = data("futex-stacks.dat");
    let folded = profile(&file, &["--style", "folded"]);
    assert_eq!(samples(&folded, |_| true), 7638);
    assert_eq!(samples(&folded, |stack| stack.split(';').any(|frame| frame == "do_futex")), 3247);
    assert!(!folded.contains("trace_event_raw") && !folded.contains("generic_pipeline_irq"));

    let flat = json("profile", &file, &[]);
    let symbols = flat["symbols"].as_array().unwrap();
    let of = |name: &str| symbols.iter().find(|symbol| symbol["symbol"] == name).unwrap();
    assert_eq!((&flat["samples"], &of("do_futex")["with_callees"]), (&7638.into(), &3247.into()));
    assert_eq!(symbols[0]["symbol"], "[user]");
    let [count, size, per_byte] =
        ["samples", "size", "per_byte"].map(|key| of("get_futex_key")[key].as_f64().unwrap());
    assert_eq!(count as u64, samples(&folded, |stack| stack.ends_with(";get_futex_key")));
    assert!((per_byte - count / size).abs() < 1e-9);
}

#[test]
fn inside_late_cycles_the_function_that_masked_interrupts_is_named() {
    let folded = profile(
        &data("irqoff-stacks.dat"),
        &["--style", "folded", "--late", "--threshold", "300us"],
    );
    assert_eq!(
        samples(&folded, |stack| stack.starts_with("flasher;") && stack.ends_with(";plant_write")),
        2
    );
    assert!(samples(&folded, |_| true) < 10, "{folded}");
}

#[test]
fn filters_divide_the_samples() {
    let count =
        |file, flags: &[&str]| json("profile", data(file), flags)["samples"].as_u64().unwrap();
    let by_cpu = ["0", "1"].map(|cpu| count("irqoff-stacks.dat", &["--cpu", cpu]));
    assert!(by_cpu[0] + by_cpu[1] == 247 && !by_cpu.contains(&0), "{by_cpu:?}");
    let folded = profile(&data("irqoff-stacks.dat"), &["--style", "folded"]);
    assert_eq!(
        count("irqoff-stacks.dat", &["--thread", "flash*"]),
        samples(&folded, |stack| stack.starts_with("flasher;"))
    );
    // Every interrupt enters by the out-of-band stage, but those here interrupted Linux.
    assert_eq!(
        count("irqoff-stacks.dat", &["--stage", "in-band", "--thread", "0"]),
        count("irqoff-stacks.dat", &["--thread", "0"])
    );
    let relaxes = count("stacks.dat", &["--event", "cobalt_*"]);
    assert!(relaxes > 0 && count("stacks.dat", &["--stage", "out-of-band"]) == relaxes);
}

#[test]
fn callers_branch_with_their_shares() {
    let folder = TempDir::new().unwrap();
    let stacks = [
        ("app", "copy read enter"),
        ("app", "copy read enter"),
        ("app", "copy write"),
        ("app", "spin"),
    ];
    let expected = "\
# 4 samples, at cpu_idle; lost: none
#
# Overhead  Command  Object    Symbol

    75.00%  app      [kernel]  copy
            |
            ---copy
               |
               |--50.00%--read
               |          enter
               |
                --25.00%--write

    25.00%  app      [kernel]  spin
";
    assert_eq!(profile(&text_with(&stacks, &folder, "a"), &["--style", "callgraph"]), expected);
}

#[test]
fn a_difference_compares_shares() {
    let folder = TempDir::new().unwrap();
    let base = text_with(&[("app", "copy"), ("app", "spin")], &folder, "base");
    let new = text_with(
        &[("app", "copy"), ("app", "spin"), ("app", "spin"), ("app", "spin")],
        &folder,
        "new",
    );
    let style = |style| profile(&new, &["--base", base.to_str().unwrap(), "--style", style]);
    assert_eq!(style("folded"), "app;copy 2 1\napp;spin 2 3\n");
    assert!(style("flat").contains("50.00%  75.00%  +25.00  [kernel]  spin"));
    assert!(style("flamegraph").contains("spin (3 samples, 75.00%; +25.00%)"));
}

#[test]
fn perf_script_names_its_own_user_frames() {
    let folder = TempDir::new().unwrap();
    let sample = "app   150   162.470803:    5000000 cpu-clock: \n\
        \t          401b2c spin+0x1c (/usr/bin/app)\n\
        \t          401c00 main+0x20 (/usr/bin/app)\n\n";
    let file = folder.path().join("perf.txt");
    std::fs::write(&file, sample).unwrap();
    assert_eq!(profile(&file, &["--style", "folded"]), "app;main;spin 1\n");
}

#[test]
fn hostile_names_stay_text() {
    let folder = TempDir::new().unwrap();
    for (name, in_folded, in_svg) in [
        ("<script>", "<script>", "&lt;script&gt;"),
        ("\x1b[2J", "\\u{1b}[2J", "\\u{1b}[2J"),
        ("# a;b 1", "#_a:b_1", "#_a:b_1"),
        ("=1+1", "=1+1", "=1+1"),
    ] {
        let file = with_name(name, &folder);
        let [graph, folded, svg] =
            ["callgraph", "folded", "flamegraph"].map(|style| profile(&file, &["--style", style]));
        assert!(samples(&folded, |stack| stack.split(';').next() == Some(in_folded)) >= 2);
        assert!(graph.contains(&name.replace('\x1b', "\\u{1b}")));
        assert!(svg.contains(&format!("<title>{in_svg} (")) && svg.contains("all (247 samples"));
        assert!(!svg.contains("<script>") && !svg.contains("<b>"));
        assert!(![graph, folded, svg].concat().contains('\x1b'));
    }
}

#[test]
fn a_recording_without_stacks_says_how_to_get_some() {
    assert!(refusal(dovetrace().arg("profile").arg(data("lost.dat"))).contains("--sample"));
}

#[test]
fn past_the_limit_the_rarest_stacks_are_pooled_and_still_counted() {
    let (mut feed, mut analysis) = (Feed::default(), ProfileAnalysis::new(Options::default()));
    // Each stack takes 4 MiB.
    let name = "f.".repeat(8 << 10);
    feed.catalog.symbols.insert(Symbol { name: &name, module: None, address: 16, size: 16 });
    for pid in (1..=40).chain([40]) {
        let sample = Sample { cpu: 0, at_ns: 1, pid, kernel: vec![16; 256], user: Vec::new() };
        assert!(feed.item(Item::Sample(&sample), &mut analysis).is_continue());
    }
    let profile = analysis.finish(&feed.finish());
    let of = |command| profile.stacks.iter().find(|it| it.command == command).unwrap().samples;
    assert_eq!((profile.samples, of(":40"), of("[other]")), (41, 2, 16));
}

#[test]
fn sampling_the_virtual_board_ranks_a_busy_function_first() {
    let board = Board::boot(&["--cpus", "1", "--icount-paced"]);
    let program = board.file("rt-loop");
    std::fs::write(&program, board.try_sh("cat /usr/bin/rt-loop").stdout).unwrap();
    let recording =
        Recording::start_with(&board, &board.serial(), "busy.dvt", &["--sample", "997"]);
    // It runs for 150 ms of CPU time, however long that takes. Then it stays for the agent to read
    // its mappings, but stops taking the emulator's time.
    board.sh("rt-loop -l 0 -p 4000 -w 2400 > /dev/null 2>&1 & \
         until awk '{ exit $14 + $15 < 15 }' /proc/$!/stat; do kill -0 $! || exit; sleep 0.1; done; \
         kill -STOP $!");
    let capture = recording.finish();

    let first = |flags: &[&str]| json("profile", &capture, flags)["symbols"][0].take();
    // The board idles for as long as the host takes to stop it.
    let named = ["--thread", "servo", "--elf", program.to_str().unwrap()];
    let busy = first(&named);
    assert!(busy["symbol"] == "busy_work" && busy["object"] == "rt-loop", "{busy}");
    assert!(busy["samples"].as_u64() > Some(40) && busy["size"].as_u64() > Some(0), "{busy}");
    assert_eq!(first(&named[..2])["symbol"], "[rt-loop]");
    let folded = profile(&capture, &[&named[..], &["--style", "folded"]].concat());
    let has_caller =
        |stack: &str| stack.starts_with("servo;") && stack.ends_with(";loop;busy_work");
    assert!(samples(&folded, has_caller) > 40, "{folded}");
}
