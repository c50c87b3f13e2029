//! No window that is cut from a recording's text contradicts the whole recording.
//!
//! For a longer search, `DOVETRACE_WINDOWS` sets the number of windows of each recording,
//! `DOVETRACE_SEED` the first seed, and `DOVETRACE_RECORDINGS` a list of other files, as `PATH` has it.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::Value;

use super::{analyse, list, number};
use crate::program::{data, dovetrace, succeed};

const RECORDINGS: [&str; 10] = [
    "irqoff.dat",
    "preempt.dat",
    "handler.dat",
    "nklock.dat",
    "overrun.dat",
    "preempt-local-clock.dat",
    "evl/preempt.dat",
    "apps/dev-masked.dat",
    "cases/rt-spin.txt.zst",
    "cases/two-queues.txt.zst",
];
const DEADLINE: [&str; 2] = ["--deadline", "600us"];

struct Line<'a> {
    text: &'a str,
    at_ns: i64,
    event: &'a str,
}

impl<'a> Line<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (heading, rest) = text.split_once("] ")?.1.split_once(": ")?;
        let (seconds, micros) = heading.rsplit(' ').next()?.split_once('.')?;
        let at_ns = format!("{seconds}{micros}000").parse().ok()?;
        Some(Self { text, at_ns, event: rest.split([':', ' ']).next()? })
    }
}

/// What is done to a window's lines.
#[derive(Clone, Copy, Debug)]
enum Edit {
    Nothing,
    /// Runs of lines give way to `...`.
    Omit,
    /// Single lines vanish.
    Drop,
    /// Some kinds of event do.
    FilterEvents,
    /// Only the lines that have one word stay, as with grep.
    Grep,
}

fn edited(lines: &[Line<'_>], edit: Edit, rng: &mut Rng) -> String {
    let mut kinds: Vec<_> = lines.iter().map(|line| line.event).collect();
    kinds.sort_unstable();
    kinds.dedup();
    kinds.retain(|_| rng.u8(..3) == 0);
    let sample = lines[rng.usize(..lines.len())].text;
    let cpu = &sample[sample.find(" [").unwrap()..][..6];
    let task = sample.trim_start().split('-').next().unwrap();
    let word =
        [cpu, task, "cobalt_", "evl_"][rng.usize(..3) + usize::from(sample.contains("evl_"))];
    let (odds, mut omitted) = (rng.u8(5..30), 0);
    let line = |line: &Line<'_>| match edit {
        Edit::Omit if omitted > 0 => {
            omitted -= 1;
            String::new()
        }
        Edit::Omit if rng.u8(..odds * 2) == 0 => {
            omitted = rng.usize(..40);
            "...\n".into()
        }
        Edit::Drop if rng.u8(..odds) == 0 => String::new(),
        Edit::FilterEvents if kinds.contains(&line.event) => String::new(),
        Edit::Grep if !line.text.contains(word) => String::new(),
        _ => format!("{}\n", line.text),
    };
    lines.iter().map(line).collect()
}

/// When a wake-up or a cycle began, and how long it lasted.
fn extent(entry: &Value) -> (i64, i64) {
    let ns = entry.get("latency_ns").unwrap_or(&entry["response_ns"]);
    (number(&entry["due_ns"]), number(ns))
}

struct Whole {
    result: Value,
    /// Stamps are rounded, and how early the core fires its timers is unknown.
    margin_ns: i64,
}

impl Whole {
    /// The entry of one of a thread's lists that is nearest to `entry`, if they overlap.
    fn same<'a>(&'a self, thread: &'a Value, key: &'a str, entry: &Value) -> Option<&'a Value> {
        let lives = list(&self.result["threads"]).iter().filter(|it| it["pid"] == thread["pid"]);
        let (from, ns) = extent(entry);
        let overlap = |it: &&Value| {
            let (its_from, its_ns) = extent(it);
            (its_from + its_ns).min(from + ns) - its_from.max(from)
        };
        let nearest = lives.flat_map(|it| list(&it[key])).max_by_key(overlap);
        nearest.filter(|it| overlap(it) >= -self.margin_ns)
    }

    fn against_wakeup(&self, thread: &Value, wakeup: &Value) -> Option<&'static str> {
        let (ns, is_late) = (extent(wakeup).1, wakeup["late"] == true);
        let Some(truth) = self.same(thread, "worst", wakeup) else {
            return is_late.then_some("an invented late wake-up");
        };
        let segments = list(&wakeup["segments"]).iter();
        let longest = segments.rev().max_by_key(|it| number(&it["ns"])).unwrap_or(&Value::Null);
        // A task is told by its pid. A timer's or an interrupt's name may not be in the window.
        let is_task = |it: &Value| it["detail"].as_str().is_some_and(|it| it.starts_with("pid"));
        let is_it = |it: &&Value| {
            it["cause"] == longest["cause"]
                && (!is_task(it) && !is_task(longest) || it["detail"] == longest["detail"])
        };
        let true_ns: i64 =
            list(&truth["segments"]).iter().filter(is_it).map(|it| number(&it["ns"])).sum();
        let is_clear = wakeup["at_least"] == false && !is_late;
        // Without the exit from the system call, latency ends at the switch by definition.
        let ends_alike = wakeup["measured_to"] == truth["measured_to"];
        let unseen_ns =
            if ends_alike { extent(truth).1 - ns } else { extent(wakeup).0 - extent(truth).0 };
        if ns > extent(truth).1 + self.margin_ns {
            Some("a figure over the true one")
        } else if is_clear && truth["late"] == true && unseen_ns > self.margin_ns {
            Some("late, and called on time")
        } else if is_late && wakeup["cause"] != "unknown" && 3 * true_ns < number(&longest["ns"]) {
            Some("a wrong cause or culprit")
        } else {
            None
        }
    }

    fn against(&self, window: &Value, (from_ns, to_ns): (i64, i64)) -> Vec<String> {
        let mut found = Vec::new();
        for thread in list(&window["threads"]).iter().filter(|it| it["class"] != "linux") {
            for wakeup in list(&thread["worst"]) {
                let what = self.against_wakeup(thread, wakeup);
                found.extend(what.map(|what| format!("{what}: {}", wakeup["verdict"])));
            }
            for key in ["overruns", "deadline_misses", "longest_cycles"] {
                let counts = |it: &&Value| key != "longest_cycles" || it["at_least"] == true;
                for cycle in list(&thread[key]).iter().filter(counts) {
                    let is_wrong = match self.same(thread, key, cycle) {
                        Some(truth) => {
                            // Where a cycle ends depends a little on the events that are recorded.
                            extent(cycle).1 > extent(truth).1 * 101 / 100 + 2 * self.margin_ns
                        }
                        // What a thread does before its first cycle and after its last is none.
                        None => {
                            key != "longest_cycles"
                                && self.same(thread, "longest_cycles", cycle).is_some()
                        }
                    };
                    found.extend(is_wrong.then(|| format!("wrong {key}: {}", cycle["verdict"])));
                }
            }
            let mut lives =
                list(&self.result["threads"]).iter().filter(|it| it["pid"] == thread["pid"]);
            if !list(&thread["stops"]).is_empty() && lives.all(|it| list(&it["stops"]).is_empty()) {
                found.push(format!("an invented stop: {}", thread["stops"][0]["verdict"]));
            }
            let lives =
                list(&self.result["threads"]).iter().filter(|it| it["pid"] == thread["pid"]);
            let is_inside = |it: &&Value| {
                let (due_ns, ns) = extent(it);
                ns > number(&thread["threshold_ns"]) + self.margin_ns
                    && due_ns >= from_ns
                    && due_ns + ns <= to_ns
            };
            let late = lives.flat_map(|it| list(&it["worst"])).find(is_inside);
            if let Some(late) = late.filter(|_| window["verdict"]["status"] == "fine") {
                found.push(format!("fine, although {}", late["verdict"]));
            }
        }
        found
    }
}

fn contradictions(recording: &Path, seeds: std::ops::Range<u64>) -> Vec<String> {
    let result = analyse(recording, &DEADLINE);
    let margin_ns = result["usual_path_ns"].as_i64().unwrap_or(0).max(6000);
    let text = succeed(dovetrace().arg("print").arg(recording));
    let lines: Vec<_> = text.lines().filter_map(Line::parse).collect();
    let wakeups = list(&result["threads"]).iter().flat_map(|thread| list(&thread["worst"]));
    let cycles =
        list(&result["threads"]).iter().flat_map(|thread| list(&thread["deadline_misses"]));
    let faults: Vec<_> =
        wakeups.filter(|it| it["late"] == true).chain(cycles).map(|it| extent(it).0).collect();
    let (whole, mut found) = (Whole { result, margin_ns }, Vec::new());
    for seed in seeds {
        let rng = &mut Rng::with_seed(seed);
        let length = rng.usize(10..=200).min(lines.len());
        // People paste what is around a fault.
        let start = match rng.choice(&faults).filter(|_| rng.u8(..4) > 0) {
            Some(&at_ns) => (lines.partition_point(|it| it.at_ns < at_ns) + 10)
                .saturating_sub(rng.usize(..length + 10)),
            None => rng.usize(..lines.len()),
        };
        let window = &lines[start.min(lines.len() - length)..][..length];
        let edits = [Edit::Nothing, Edit::Omit, Edit::Drop, Edit::FilterEvents, Edit::Grep];
        let edit = edits[seed as usize % edits.len()];
        let text = edited(window, edit, rng);
        let kept: Vec<_> = text.lines().filter_map(Line::parse).collect();
        let (Some(first), Some(last)) = (kept.first(), kept.last()) else { continue };
        let file = tempfile::Builder::new().prefix("window").tempfile().unwrap();
        std::fs::write(&file, &text).unwrap();
        let wrong = whole.against(&analyse(file.path(), &DEADLINE), (first.at_ns, last.at_ns));
        if let Some(what) = wrong.first() {
            let path = file.keep().unwrap().1;
            found.push(format!(
                "{}, seed {seed}, {edit:?}, {}: {what}",
                recording.display(),
                path.display()
            ));
        }
    }
    found
}

#[test]
fn no_window_contradicts_its_recording() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (count, first) = (setting("DOVETRACE_WINDOWS", 25), setting("DOVETRACE_SEED", 0));
    let recordings: Vec<PathBuf> = match std::env::var_os("DOVETRACE_RECORDINGS") {
        Some(paths) => std::env::split_paths(&paths).collect(),
        None => RECORDINGS.iter().map(|name| data(name)).collect(),
    };
    let of = |(nth, recording): (u64, &PathBuf)| {
        contradictions(recording, first + nth * count..first + (nth + 1) * count)
    };
    let found: Vec<_> = (0..).zip(&recordings).flat_map(of).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}
