//! What the agent makes of a folder laid out as tracefs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::script::{Script, Thread};
use super::{output, record, recordings};
use crate::link::rig::{Rig, counts};
use crate::program::{agent, json};

const SECOND: u64 = 1_000_000_000;

/// The kinds of event that a file has.
fn kinds(file: &Path) -> BTreeSet<String> {
    let events = counts(file).into_iter().map(|[_, events, _]| events);
    events.flat_map(|events| events.as_object().unwrap().clone()).map(|(name, _)| name).collect()
}

#[test]
fn every_recording_arrives_with_all_its_events_and_its_loss() {
    for name in recordings() {
        let rig = Rig::new(&name);
        let replayed = counts(&output(&rig, "all.dvt", &["--events", "all"]));
        assert_eq!(replayed, counts(&rig.original), "{name}");
        let lost: u64 = replayed.iter().map(|[.., lost]| lost.as_u64().unwrap()).sum();
        assert_eq!(lost, if name == "lost.dat" { 12_234 } else { 0 }, "{name}");
    }
}

#[test]
fn sets_and_globs_choose_as_the_kernel_would_and_what_it_lacks_is_said() {
    let rig = Rig::new("preempt.dat");
    let chosen = |events| kinds(&output(&rig, "some.dvt", &["--events", events]));
    let all = kinds(&rig.original);
    let starting = |start| all.iter().filter(move |name| name.starts_with(start)).cloned();
    assert_eq!(chosen("cobalt_timer_*"), starting("cobalt_timer_").collect());
    assert_eq!(chosen("sched"), starting("sched_").collect());
    assert_eq!(
        chosen("irq:*_pipeline_e?it, sched/sched_switch"),
        ["irq_pipeline_exit", "sched_switch"].map(String::from).into()
    );
    let (default, full) = (chosen("default"), chosen("full"));
    assert!(default.contains("cobalt_switch_context") && !default.contains("cobalt_head_sysexit"));
    assert!(full.is_superset(&default) && starting("cobalt_").all(|name| full.contains(&name)));

    let to_file = |events| rig.agent(&["--output", &rig.path("some.dvt"), "--events", events]);
    assert!(to_file("sched,nosuch*").ends_with(0).contains("has no event nosuch*"));
    let before = fs::read(rig.file("some.dvt")).unwrap();
    assert!(to_file("nosuch").ends_with(2).contains("none of these events: nosuch"));
    assert_eq!(fs::read(rig.file("some.dvt")).unwrap(), before);
}

#[test]
fn the_default_set_follows_the_kernel() {
    let rig = Rig::new("preempt.dat");
    let enabled = || {
        let latency = json("latency", output(&rig, "default.dvt", &[]), &[]);
        latency["recording"]["events"].to_string()
    };
    assert!(!enabled().contains("cobalt_clock_entry"));
    fs::remove_dir_all(rig.file("tracefs/events/irq/irq_pipeline_entry")).unwrap();
    assert!(enabled().contains("cobalt_clock_entry"));
    assert!(!rig.agent(&["--output", &rig.path("ipipe.dvt")]).ends_with(0).contains("no event"));
    fs::remove_dir_all(rig.file("tracefs/events/cobalt_core")).unwrap();
    assert!(enabled().contains("hrtimer_expire_entry"));
}

#[test]
fn stacks_follow_their_events_and_harmful_ones_are_refused() {
    let rig = Rig::new("irqoff-stacks.dat");
    let stacks = |file: &Path| counts(file).into_iter().map(|[_, e, _]| e["kernel_stack"].clone());
    let with = output(&rig, "with.dvt", &["--stacks", "irq_pipeline_entry"]);
    assert!(stacks(&with).eq(stacks(&rig.original)));
    assert!(!kinds(&output(&rig, "without.dvt", &["--events", "sched"])).contains("kernel_stack"));

    let source = format!("exec:{}", rig.agent_script());
    for (flags, words) in [
        (["--stacks", "cobalt_shadow_gorelax"], "are refused"),
        (["--stacks", "cobalt_core"], "are refused"),
        (["--stacks", "*"], "are refused"),
        (["--stacks", "nosuch"], "no such event"),
        (["--sample", "100"], "cannot be sampled"),
    ] {
        assert!(rig.record(&source, &flags).ends_with(2).contains(words), "{flags:?}");
    }
}

#[test]
fn most_of_64_cpus_may_be_silent_and_pages_may_have_any_size() {
    for page_size in [4 << 10, 64 << 10] {
        let mut script = Script::new();
        for (cycle, cpu) in (0..300).flat_map(|cycle| [3, 63].map(|cpu| (cycle, cpu))) {
            let thread = Thread { pid: 100 + u64::from(cpu), name: "servo", cpu };
            script.wakeup(thread, SECOND + cycle * 1_000_000, 1000 + cycle + u64::from(cpu));
        }
        let rig = script.finish(64, page_size);
        for flags in [&[][..], &["--watch"]] {
            assert!(record(&rig, "", flags).contains("64 CPUs"));
            let threads = json("latency", rig.capture(), &[])["threads"].clone();
            let figures = |t: &Value| json!([t["pid"], t["wakeups"], t["latency_ns"]["max"]]);
            let mut found: Vec<_> = threads.as_array().unwrap().iter().map(figures).collect();
            found.sort_by_key(|figures| figures[0].as_u64());
            assert_eq!(found, [json!([103, 300, 1302]), json!([163, 300, 1362])], "{flags:?}");
        }
    }
}

#[test]
fn a_loss_past_32_bits_is_counted_and_not_measured_across() {
    let (mut script, servo) = (Script::new(), Thread { pid: 100, name: "servo", cpu: 0 });
    script.wakeup(servo, SECOND, 1000);
    script.wakeup(servo, 2 * SECOND, SECOND);
    script.overwritten(0, 2 * SECOND + 1, 5 << 32);
    script.wakeup(servo, 4 * SECOND, 2000);
    let rig = script.finish(1, 4096);
    for flags in [&[][..], &["--watch"]] {
        let capture = output(&rig, "lost.dvt", flags);
        assert_eq!(counts(&capture)[0][2], 5_u64 << 32, "{flags:?}");
        let worst = json("latency", &capture, &[])["threads"][0]["latency_ns"]["max"].clone();
        assert!(worst.as_i64().unwrap() < 10_000, "{flags:?}: {worst}");
    }
}

#[test]
fn damaged_pages_are_a_loss_and_never_end_the_agent() {
    let rig = Rig::new("preempt.dat");
    let pipe = rig.file("tracefs/per_cpu/cpu1/trace_pipe_raw");
    let whole = fs::read(&pipe).unwrap();
    fs::write(&pipe, &whole[..5000]).unwrap();
    assert_eq!(counts(&output(&rig, "cut.dvt", &[]))[1][2], Value::Null);
    for seed in 0..20 {
        let (mut bytes, mut rng) = (whole.clone(), fastrand::Rng::with_seed(seed));
        (0..2000).for_each(|_| bytes[rng.usize(..whole.len())] = rng.u8(..));
        fs::write(&pipe, bytes).unwrap();
        let flags = if seed % 2 == 0 { ["--events=all"] } else { ["--watch"] };
        assert_eq!(counts(&output(&rig, "damaged.dvt", &flags)).len(), 2, "seed {seed}");
    }
}

#[test]
fn a_stream_ends_at_its_duration_or_its_files_bound() {
    let rig = Rig::new("night-1.dat");
    let duration_ns = |file| json("latency", file, &[])["duration_ns"].as_u64().unwrap();
    let short = duration_ns(output(&rig, "short.dvt", &["--duration", "100ms"]));
    assert!((90_000_000..=100_000_000).contains(&short), "{short}");

    let bounded = output(&rig, "bounded.dvt", &["--events", "all", "--max-size-kb", "256"]);
    assert!(fs::metadata(&bounded).unwrap().len() <= 256 << 10);
    assert!(duration_ns(bounded) < duration_ns(rig.original.clone()));
}

#[test]
fn settings_past_a_limit_are_refused() {
    let rig = Rig::new("relax.dat");
    fs::write(rig.file("key"), [b'k'; 4097]).unwrap();
    let (file, socket, key) = (rig.path("out.dvt"), rig.path("socket"), rig.path("key"));
    for (flags, words) in [
        (["--output", &file, "--events", &"x".repeat(4097)], "list of events is too long"),
        (["--output", &file, "--events", &vec!["sched*"; 257].join(",")], "at most 256"),
        (["--output", &file, "--buffer-kb", "1048577"], "1048576"),
        (["--output", &file, "--sample", "20001"], "20000"),
        (["--unix", &socket, "--key-file", &key], "more than 4096 bytes"),
    ] {
        let said = rig.agent(&flags).ends_with(2);
        assert!(said.contains(words), "{words}: {said}");
    }
}

#[test]
fn valgrind_counts_no_allocation() {
    let rig = Rig::new("relax.dat");
    fs::write(rig.file("key"), "secret").unwrap();
    let (key, socket) = (rig.path("key"), rig.path("socket"));
    let under_valgrind = |flags: &[&str]| {
        let mut command = Command::new("valgrind");
        command.arg("--undef-value-errors=no").arg(agent());
        rig.spawn(command.args(["--replay", &rig.path("tracefs")]).args(flags))
    };
    let serving = under_valgrind(&["--unix", &socket, "--key-file", &key]);
    for flags in [["--events=all"], ["--watch"]] {
        let flags = [&flags[..], &["--key-file", &key, "--patience", "3m"]].concat();
        rig.record(&format!("unix:{socket}"), &flags).ends_with(0);
    }
    serving.signal(nix::sys::signal::Signal::SIGTERM);
    let to_file = under_valgrind(&["--watch", "--output", &rig.path("watch.dvt")]);
    let failing = under_valgrind(&["--serial", &rig.path("absent")]);
    for said in [serving.ends_with(0), to_file.ends_with(0), failing.ends_with(2)] {
        assert!(said.contains("total heap usage: 0 allocs"), "{said}");
        assert!(said.contains("ERROR SUMMARY: 0 errors"), "{said}");
    }
    assert!(!rig.file("socket").exists());
}
