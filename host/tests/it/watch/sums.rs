//! The figures of a watch are those of a stream.

use std::path::Path;

use dovetrace_shared::track::{Scale, Spread, Stats};
use dovetrace_shared::wire::{self, Begin, List, Message, Sender};
use serde_json::Value;

use super::{MILLISECOND, SECOND, list, number, threads};
use crate::agent::script::{Script, Thread};
use crate::agent::{output, record, recordings};
use crate::link::rig::{Rig, counts};
use crate::program::dovetrace;

const DEADLINE: [&str; 2] = ["--deadline", "150us"];

/// The lists of a thread's worst, each with what must be the same of its entries.
const LISTS: [(&str, &[&str]); 6] = [
    ("worst", &["cpu", "due_ns", "latency_ns", "estimated", "cause", "culprit", "segments"]),
    ("culprits", &["cause", "culprit", "late", "total_ns"]),
    ("overruns", &["due_ns", "response_ns", "cause"]),
    ("deadline_misses", &["due_ns", "response_ns", "cause"]),
    ("lock_waits", &["at_ns", "wait_ns", "holder"]),
    ("mode_switches", &["at_ns", "reason", "in_band_ns"]),
];

fn assert_alike(watched: &Path, streamed: &Path, what: &str) {
    let [watched, streamed] = [watched, streamed].map(|file| threads(file, &DEADLINE));
    assert_eq!(watched.len(), streamed.len(), "{what}");
    for (watched, streamed) in watched.iter().zip(&streamed) {
        let what = format!("{what}, {}", streamed["name"]);
        let figures = ["/latency_ns/min", "/latency_ns/mean", "/latency_ns/max", "/response_ns"];
        for path in ["/name", "/pid", "/wakeups", "/totals"].into_iter().chain(figures) {
            assert_eq!(watched.pointer(path), streamed.pointer(path), "{what}: {path}");
        }
        for percentile in ["p50", "p90", "p99", "p999"] {
            let [ours, exact] = [watched, streamed].map(|t| number(&t["latency_ns"][percentile]));
            let precision = (exact.abs() / 32).max(32);
            assert!((ours - exact).abs() <= precision, "{what}: {percentile} {ours}, not {exact}");
        }
        for (name, keys) in LISTS {
            let entries = |thread: &Value| -> Vec<Vec<Value>> {
                let entries = list(&thread[name]).iter();
                entries.map(|entry| keys.iter().map(|key| entry[key].clone()).collect()).collect()
            };
            assert_eq!(entries(watched), entries(streamed), "{what}: {name}");
        }
    }
}

#[test]
fn on_every_recording_a_watch_gives_what_a_stream_does() {
    for name in recordings() {
        let rig = Rig::new(&name);
        let sets = if name.starts_with("night") { &["default"][..] } else { &["default", "all"] };
        for set in sets {
            let streamed = output(&rig, "stream.dvt", &["--events", set]);
            record(&rig, "", &[&["--watch", "--events", set][..], &DEADLINE].concat());
            assert_alike(&rig.capture(), &streamed, &format!("{name}, {set}"));
            assert_eq!(counts(&rig.capture()), counts(&streamed), "{name}, {set}");
        }
    }
}

#[test]
fn threads_come_and_go_with_reused_pids() {
    for seed in 0..4 {
        let (mut script, mut rng) = (Script::new(), fastrand::Rng::with_seed(seed));
        let (mut due_ns, mut lives) = (SECOND, Vec::new());
        for life in 0..40 {
            let name = format!("job-{life}");
            let thread = Thread { pid: rng.u64(100..103), name: &name, cpu: rng.u32(..2) };
            let latencies: Vec<_> = (0..rng.u8(1..30)).map(|_| rng.u64(1000..60_000)).collect();
            for &latency_ns in &latencies {
                due_ns += MILLISECOND;
                script.wakeup(thread, due_ns, latency_ns);
            }
            script.exit(thread, due_ns + MILLISECOND / 2);
            lives.push((name, latencies.len() as i64, *latencies.iter().max().unwrap() as i64));
        }
        let rig = script.finish(2, 4096);
        record(&rig, "--threads 2", &[&["--watch"][..], &DEADLINE].concat());
        let life = |thread: &Value| {
            let name = thread["name"].as_str().unwrap().to_owned();
            (name, number(&thread["wakeups"]), number(&thread["latency_ns"]["max"]))
        };
        let mut found: Vec<_> = threads(&rig.capture(), &[]).iter().map(life).collect();
        found.sort();
        lives.sort();
        assert_eq!(found, lives, "seed {seed}");
    }
}

#[test]
fn threads_that_the_tables_do_not_hold_are_counted_and_said() {
    let mut script = Script::new();
    for turn in 0..100 {
        let thread = Thread { pid: 100 + turn % 20, name: "worker", cpu: 0 };
        script.wakeup(thread, SECOND + turn * MILLISECOND, 2000);
    }
    let rig = script.finish(1, 4096);
    for (places, is_said) in [(4, true), (20, false)] {
        let capture = output(&rig, "watch.dvt", &["--watch", "--threads", &places.to_string()]);
        let wakeups: Vec<_> = threads(&capture, &[]).iter().map(|t| t["wakeups"].clone()).collect();
        assert_eq!(wakeups, vec![5; places]);
        let output = dovetrace().arg("latency").arg(capture).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(text.contains("more threads than"), is_said, "{text}");
    }
}

#[test]
fn counts_past_32_bits_arrive_whole() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (late, count) = (rng.u64(1 << 32..1 << 33), rng.u64(1 << 35..1 << 37));
        let sum_ns = ((count - late) * 2000 + late * 90_000) as i64;
        let latency = Spread { count, min_ns: 2000, max_ns: 90_000, sum_ns };
        let mut stats = Stats { latency, late, ..Stats::default() };
        (stats.thread.serial, stats.thread.pid) = (1, 100);
        stats.thread.class = dovetrace_shared::track::Class::Cobalt;
        let buckets = [(2000, count - late), (90_000, late)];
        let buckets = buckets.map(|(ns, count)| (Scale::COARSE.bucket(ns), count));
        let watch = Some(Default::default());
        let mut sender = Box::<Sender>::default();
        sender.open(1, false);
        for message in [
            Message::Begin(Begin {
                boot: [0; 16],
                recording: 1,
                pages: None,
                cpus: 1,
                replay: false,
                watch,
            }),
            Message::ThreadSums(stats),
            Message::Buckets { serial: 1, counts: List::of(buckets, &mut [0; 64]) },
            Message::Summary {
                from_ns: 0,
                to_ns: count * 100_000,
                dropped_windows: 0,
                untracked: 0,
            },
            Message::End { tallies: List::default(), error: None },
        ] {
            sender.send(&message).unwrap();
        }
        std::fs::write(&file, [wire::MAGIC, sender.pending()].concat()).unwrap();
        let thread = &threads(file.path(), &[])[0];
        assert_eq!([&thread["wakeups"], &thread["totals"]["late"]], [count, late]);
        let [p50, p99] = ["p50", "p99"].map(|key| number(&thread["latency_ns"][key]));
        assert!((p50 - 2000).abs() <= 32 && (p99 - 90_000).abs() <= 1440, "{p50}, {p99}");
    }
}
