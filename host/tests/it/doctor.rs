//! `dovetrace doctor`, on made-up boards whose answers are saved frames.

use std::io::Write;

use dovetrace_shared::wire::{Begin, List, Message, Sender, facts};
use serde_json::Value;

use crate::program::dovetrace;

const CPU: &str = "/sys/devices/system/cpu";

/// The exit status, the text and the JSON for a board of two CPUs.
fn doctor(facts: &[(&str, &str)], files: &[(&str, &[u8])]) -> (i32, String, Value) {
    let mut sender: Box<Sender> = Box::default();
    sender.open(1, false);
    let begin =
        Begin { boot: [0; 16], recording: 1, pages: None, cpus: 2, replay: false, watch: None };
    let facts = facts.iter().map(|&(key, value)| Message::Fact { key, value: value.as_bytes() });
    let files = files.iter().map(|&(path, bytes)| Message::File { path, bytes });
    let end = Message::End { tallies: List::default(), error: None };
    for message in [Message::Begin(begin)].into_iter().chain(facts).chain(files).chain([end]) {
        sender.send(&message).unwrap();
    }
    let mut saved = tempfile::NamedTempFile::new().unwrap();
    saved.write_all(sender.pending()).unwrap();
    let source = format!("exec:cat '{}'", saved.path().display());
    let run = |format| dovetrace().args(["doctor", &source, "--format", format]).output().unwrap();
    let (text, json) = (run("text"), serde_json::from_slice(&run("json").stdout).unwrap());
    (text.status.code().unwrap(), String::from_utf8(text.stdout).unwrap(), json)
}

fn with_status<'a>(json: &'a Value, status: &str) -> Vec<&'a str> {
    let checks = json["checks"].as_array().unwrap().iter();
    checks
        .filter(|check| check["status"] == status)
        .flat_map(|check| check["name"].as_str())
        .collect()
}

const HEALTHY: [(&str, &str); 8] = [
    (facts::TRACEFS, "/sys/kernel/tracing"),
    (facts::XENOMAI, "3.3.1"),
    (facts::EVENTS, "cobalt_core:cobalt_switch_context,cobalt_thread_resume"),
    (facts::CLOCK, "mono"),
    (facts::BUFFER_ASKED_KB, "2048"),
    (facts::BUFFER_KB, "2051"),
    (facts::GRAVITY_NS, "3350"),
    (facts::EVENT_COST_NS, "690"),
];

const INTERRUPTS: &[u8] =
    b"  CPU0 CPU1\n 29: 0 45 PCI-MSI 1 -edge eth\x1b0\n4355: 28 46 SIPIC 3 oob timer\n";

#[test]
fn a_healthy_board_has_no_warning() {
    let (status, text, json) = doctor(
        &HEALTHY,
        &[
            (&format!("{CPU}/online"), b"0-1\n"),
            (&format!("{CPU}/isolated"), b"1\n"),
            (&format!("{CPU}/cpu0/cpufreq/scaling_governor"), b"ondemand\n"),
            (&format!("{CPU}/cpu1/cpuidle/state2/latency"), b"133\n"),
            (&format!("{CPU}/cpu1/cpuidle/state2/disable"), b"1\n"),
            ("/proc/interrupts", INTERRUPTS),
            ("/proc/irq/29/effective_affinity_list", b"0\n"),
            ("/proc/irq/29/smp_affinity_list", b"0-1\n"),
            ("/proc/irq/4355/smp_affinity_list", b"0-1\n"),
            (facts::BOOT_CONFIG, b"CONFIG_FTRACE=y\nCONFIG_HIGH_RES_TIMERS=y\nCONFIG_KASAN_X=y\n"),
        ],
    );
    assert_eq!((status, with_status(&json, "ok").len()), (0, 13), "{text}");
    assert_eq!(json["event_cost_ns"], 690);
}

#[test]
fn each_fault_is_named_with_its_remedy() {
    let mut config = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    config
        .write_all(b"CONFIG_FTRACE=y\nCONFIG_HIGH_RES_TIMERS=y\nCONFIG_PROVE_LOCKING=y\n")
        .unwrap();
    let faults = [
        (facts::MISSING_EVENT, "irq:irq_pipeline_entry"),
        (facts::BUFFER_KB, "7"),
        (facts::GRAVITY_NS, "0"),
        (facts::EVENT_COST_NS, "9000"),
    ];
    let (status, text, json) = doctor(
        &[&HEALTHY[..], &faults].concat(),
        &[
            (&format!("{CPU}/isolated"), b"\n"),
            ("/proc/xenomai/affinity", b"00000002\n"),
            (&format!("{CPU}/cpu1/cpufreq/scaling_governor"), b"ondemand\n"),
            (&format!("{CPU}/cpu1/cpuidle/state2/latency"), b"133\n"),
            (&format!("{CPU}/cpu1/cpuidle/state2/name"), b"C6\n"),
            ("/sys/devices/system/clocksource/clocksource0/current_clocksource", b"hpet\n"),
            ("/proc/interrupts", INTERRUPTS),
            ("/proc/irq/29/smp_affinity_list", b"0-1\n"),
            ("/proc/config.gz", &config.finish().unwrap()),
        ],
    );
    assert_eq!(
        (status, with_status(&json, "ok")),
        (0, vec!["tracefs", "real-time core", "throttling"])
    );
    assert_eq!((with_status(&json, "warning").len(), text.matches("Remedy: ").count()), (10, 10));
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in ["isolcpus=1", "29 (eth\\u{1b}0)", "irqaffinity=0", "C6 (133 µs)", "PROVE_LOCKING"]
    {
        assert!(text.contains(words), "{words}: {text}");
    }
}

#[test]
fn a_board_without_tracefs_fails_and_the_rest_is_not_guessed() {
    let (status, _, json) = doctor(&[(facts::TRACEFS_ERROR, "cannot mount tracefs")], &[]);
    assert_eq!((status, with_status(&json, "failure")), (1, vec!["tracefs"]));
    assert_eq!(with_status(&json, "ok"), ["gravity"]);
}

/// A check's status and finding.
fn check(name: &str, facts: &[(&str, &str)], files: &[(&str, &[u8])]) -> (String, String) {
    let (_, text, json) = doctor(facts, files);
    let found = json["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    let found = found.unwrap_or_else(|| panic!("no {name}: {text}"));
    let [status, finding] = ["status", "finding"].map(|key| found[key].as_str().unwrap().into());
    (status, finding)
}

#[test]
fn throttling_is_judged_by_the_mechanism_that_the_kernel_has() {
    let file = |path: &str, text: &'static str| (path.to_owned(), text);
    let rt = |runtime| {
        let sysctl = |name, text| file(&format!("/proc/sys/kernel/sched_rt_{name}_us"), text);
        vec![sysctl("runtime", runtime), sysctl("period", "1000000\n")]
    };
    let fair = |runtimes: [&'static str; 2]| {
        let debugfs = |cpu, name, text| {
            file(&format!("/sys/kernel/debug/sched/fair_server/cpu{cpu}/{name}"), text)
        };
        let cpus = [0, 1].map(|cpu| {
            [debugfs(cpu, "runtime", runtimes[cpu]), debugfs(cpu, "period", "1000000000\n")]
        });
        [rt("950000\n"), cpus.concat()].concat()
    };
    let isolated = vec![file(&format!("{CPU}/isolated"), "1\n")];
    let groups = vec![file(facts::BOOT_CONFIG, "CONFIG_RT_GROUP_SCHED=y\n")];
    for (release, files, status, words) in [
        ("6.1.0-rt", rt("950000\n"), "warning", "for 50 ms once they have run 950 ms of 1000"),
        ("6.1.0-rt", rt("-1\n"), "ok", "off"),
        ("6.1.0-rt", rt("1000000\n"), "ok", "off"),
        ("6.1.0-rt", vec![], "unknown", "does not tell"),
        ("6.12.9+bpo", fair(["0\n", "50000000\n"]), "warning", "on CPU 1, for 50 ms of 1000"),
        ("6.6.0-backport", fair(["50000000\n"; 2]), "warning", "fair server"),
        ("6.12.9+bpo", fair(["0\n"; 2]), "ok", "off"),
        ("6.12.9+bpo", [fair(["50000000\n", "0\n"]), isolated].concat(), "ok", "off"),
        ("6.12.9+bpo", [fair(["0\n"; 2]), groups].concat(), "warning", "RT throttling stops"),
        ("7.0.1", rt("-1\n"), "warning", "could not be read"),
    ] {
        let files: Vec<_> = files.iter().map(|(path, text)| (&**path, text.as_bytes())).collect();
        let found = check("throttling", &[(facts::KERNEL, release)], &files);
        assert!(found.0 == status && found.1.contains(words), "{release}, {files:?}: {found:?}");
    }
}

#[test]
fn a_cpu_that_is_only_possible_is_not_counted() {
    let (online, isolated) = (format!("{CPU}/online"), format!("{CPU}/isolated"));
    let files: [(&str, &[u8]); 4] = [
        (&online, b"0\n"),
        (&isolated, b"1\n"),
        ("/proc/xenomai/affinity", b"00000001\n"),
        ("/proc/interrupts", INTERRUPTS),
    ];
    for name in ["CPU isolation", "IRQ affinity"] {
        let (status, finding) = check(name, &HEALTHY, &files);
        assert!(status == "ok" && finding.contains("one CPU"), "{name}: {finding}");
    }
    let named = check("CPU isolation", &[(facts::REAL_TIME_CPUS, "1")], &files);
    assert_eq!(named, ("warning".into(), "the board has no CPU 1 online".into()));
}

#[test]
fn each_weakness_of_the_key_is_said() {
    let weaknesses = [(facts::KEY_WARNING, "it is short"), (facts::KEY_WARNING, "all can read it")];
    let found = check("key", &weaknesses, &[]);
    assert_eq!(found, ("warning".into(), "it is short; all can read it".into()));
}

#[test]
fn the_probe_is_told_of_with_what_it_saves() {
    let probe = |more: &[(&str, &str)]| check("probe", &[&HEALTHY, more].concat(), &[]);
    let (status, finding) = probe(&[(facts::PROBE_LOADED, "no"), (facts::PROBE_EVENTS, "0")]);
    assert_eq!(status, "ok");
    assert!(finding.starts_with("not loaded: it would save each wake-up an estimated 2.9 µs"));
    let used = probe(&[(facts::PROBE_LOADED, "yes"), (facts::PROBE_EVENTS, "9")]).1;
    assert_eq!(used, "loaded: it saves each wake-up an estimated 2.9 µs");
    let refused = probe(&[(facts::PROBE_LOADED, "yes"), (facts::PROBE_ERROR, "it is too new")]);
    assert_eq!(refused, ("warning".into(), "loaded, but it is too new".into()));
}

#[test]
fn evl_is_known_by_its_version_and_has_its_own_remedies() {
    let facts = [
        (facts::XENOMAI, "4, ABI 36"),
        (facts::EVENTS, "evl:evl_switch_context,evl_wakeup_thread"),
        (facts::GRAVITY_NS, "0"),
    ];
    let (_, text, _) = doctor(
        &facts,
        &[
            (&format!("{CPU}/isolated"), b"1\n"),
            ("/sys/devices/virtual/evl/control/cpus", b"0\n"),
            (facts::BOOT_CONFIG, b"CONFIG_FTRACE=y\nCONFIG_EVL=y\nCONFIG_EVL_DEBUG_CORE=y\n"),
        ],
    );
    for words in ["EVL, of Xenomai 4, ABI 36", "`latmus", "evl.oobcpus", "CONFIG_EVL_DEBUG_CORE"] {
        assert!(text.contains(words) && !text.contains("Cobalt"), "{words}: {text}");
    }
}
