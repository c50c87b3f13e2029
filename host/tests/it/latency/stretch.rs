//! A recording that is stretched in time, as a slower or a faster board would make it, has the same
//! causes and culprits.

use std::fmt::Write;

use regex::{Captures, Regex};
use tempfile::NamedTempFile;

use super::{analyse, troubles};
use crate::program::{data, dovetrace, succeed};

/// Where the stretched trace begins.
const ORIGIN_NS: i64 = 10_000_000_000_000;

fn stretched(text: &str, factor: f64) -> NamedTempFile {
    let stamp = Regex::new(r" ([0-9]+)\.([0-9]{9}): ").unwrap();
    let field = Regex::new(r" (value|interval|timeout|expires|softexpires|now)=([0-9]+)").unwrap();
    let (mut out, mut first) = (String::new(), None);
    let shot = Regex::new(r"^evl_timer_shot: (.*) at .*delay: ([0-9]+) us.*").unwrap();
    // A tick shot's text has whole microseconds, which do not survive.
    for line in text.lines().filter(|line| !line.contains("cobalt_tick_shot:")) {
        let Some(found) = stamp.captures(line) else { continue };
        let now: i64 = format!("{}{}", &found[1], &found[2]).parse().unwrap();
        let (start, whole) = (*first.get_or_insert(now), found.get(0).unwrap());
        let length = |ns: i64| (ns as f64 * factor).round() as i64;
        let body = &line[whole.end()..];
        let is_relative = body.contains("mode=rel") || body.contains("timeout_mode=0");
        let scale = |it: &Captures<'_>| match (&it[1], it[2].parse().unwrap()) {
            (name @ ("interval" | "value" | "timeout"), ns)
                if is_relative || name == "interval" =>
            {
                format!(" {name}={}", length(ns))
            }
            (name, ns) => format!(" {name}={}", ORIGIN_NS.saturating_add(length(ns - start))),
        };
        let has_times = [
            "cobalt_timer_start",
            "cobalt_thread_suspend",
            "evl_timer_start",
            "evl_sleep_on",
            "hrtimer_",
        ];
        let has_times = has_times.iter().any(|event| body.starts_with(event));
        let body = if has_times { field.replace_all(body, scale) } else { body.into() };
        // EVL's names a timer, so it stays, as the fields that trace-cmd prints.
        let body = shot.replace(&body, |it: &Captures<'_>| {
            let delta = length(1000 * it[2].parse::<i64>().unwrap());
            format!("evl_timer_shot: delta={delta} name={}", &it[1])
        });
        let (head, at) = (&line[..whole.start()], ORIGIN_NS + length(now - start));
        writeln!(out, "{head} {}.{:09}: {body}", at / 1_000_000_000, at % 1_000_000_000).unwrap();
    }
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, out).unwrap();
    file
}

fn assert_alike(seed: u64, recordings: &[&str]) {
    let mut random = fastrand::Rng::with_seed(seed);
    for recording in recordings {
        let text = succeed(dovetrace().args(["print", "-t"]).arg(data(recording)));
        let troubles_at = |factor: f64| {
            let limit = |us: f64| format!("{}ns", (us * 1000.0 * factor).round());
            let limits = ["--threshold", &limit(50.0), "--deadline", &limit(400.0)];
            troubles(&analyse(stretched(&text, factor).path(), &limits))
        };
        let expected = troubles_at(1.0);
        assert!(!expected.is_empty(), "{recording}");
        for factor in [1.0 / 64.0, 16.0, (random.f64() * 10.0 - 6.0).exp2()] {
            assert_eq!(troubles_at(factor), expected, "{recording}, stretched by {factor}");
        }
    }
}

#[test]
fn planted_faults_keep_their_culprits() {
    let recordings = [
        "preempt.dat",
        "irqoff.dat",
        "handler.dat",
        "nklock.dat",
        "mutex.dat",
        "relax.dat",
        "overrun.dat",
        "attached.dat",
        "preempt-local-clock.dat",
        "slow/preempt.dat",
    ];
    assert_alike(1, &recordings);
}

#[test]
fn applications_keep_their_troubles() {
    let recordings = [
        "apps/stuck.dat",
        "apps/watchdog.dat",
        "apps/inversion.dat",
        "apps/quota.dat",
        "apps/dev-masked.dat",
        "apps/mq-backlog.dat",
        "cases/rt-throttled.txt.zst",
        "cases/rt-spin.txt.zst",
        "cases/deadline.txt.zst",
    ];
    assert_alike(2, &recordings);
}

#[test]
fn evls_faults_keep_their_culprits_in_either_layout() {
    assert_alike(3, &["evl/preempt.dat", "evl/named-handler.dat"]);
}
