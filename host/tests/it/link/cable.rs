//! A serial cable that is slow and damages bytes both ways.

use serde_json::Value;

use super::rig::{Cable, Damage, OOPS, Rig, counts, wait_until};
use crate::program::{dovetrace, json, succeed};

/// Records through a cable, and gives what the host said.
fn record(rig: &Rig, baud: u32, damage: Damage, agent: &[&str], host: &[&str]) -> String {
    let _cable = Cable::new(rig, baud, damage);
    let _agent = rig.agent(&[&["--serial", &rig.path("board")], agent].concat());
    rig.record(&format!("serial:{}", rig.path("host")), host).ends_with(0)
}

/// Checks that each of the original's events was delivered or counted, and gives how many were lost.
pub fn lost(rig: &Rig) -> u64 {
    let sum =
        |events: &Value| events.as_object().unwrap().values().flat_map(Value::as_u64).sum::<u64>();
    let (sent, received) = (counts(&rig.original), counts(&rig.capture()));
    assert_eq!(sent.len(), received.len());
    let each = sent.iter().zip(&received).map(|([_, sent, _], [_, delivered, lost])| {
        assert_eq!(sum(delivered) + lost.as_u64().unwrap(), sum(sent));
        lost.as_u64().unwrap()
    });
    each.sum()
}

#[test]
fn a_damaged_stream_has_no_wrong_event_and_keeps_the_console_text() {
    let rig = Rig::new("preempt.dat");
    let print = |file| succeed(dovetrace().arg("print").arg(file).arg("-t"));
    // Names are learnt from events, and so depend on which arrive.
    let event = |line: &str| Some(line[line.find(" [0")?..].to_owned());
    let original: std::collections::HashSet<_> =
        print(&rig.original).lines().flat_map(event).collect();
    let capture = rig.capture();
    for seed in 1..=3 {
        record(&rig, 921_600, Damage::new(seed, 2000), &[], &["--events", "all"]);
        assert!((1..15_088).contains(&lost(&rig)));
        let printed = print(&capture);
        assert!(printed.contains(OOPS));
        for event in printed.lines().filter(|line| !line.starts_with('#')).flat_map(event) {
            assert!(original.contains(&event), "{event}");
        }
    }
}

#[test]
fn an_adapter_that_is_plugged_in_again_costs_a_known_number_of_events() {
    let (rig, clean) = (Rig::new("night-1.dat"), Damage::new(0, 0));
    let cable = Cable::new(&rig, 2_000_000, clean.clone());
    let _agent = rig.agent(&["--serial", &rig.path("board")]);
    let host = rig.record(&format!("serial:{}", rig.path("host")), &["--events", "all"]);
    wait_until("events", || rig.capture().metadata().is_ok_and(|file| file.len() > 100_000));
    let _cable = cable.replug(&rig, 2_000_000, clean);
    let said = host.ends_with(0);
    assert!(said.contains("trying to reconnect") && !said.contains("started anew"), "{said}");
    assert!(lost(&rig) < 100_000);
}

#[test]
fn a_stream_that_outruns_the_link_is_told_what_would_fit() {
    let rig = Rig::new("night-1.dat");
    let agent = ["--replay-speed", "10", "--ring-kb", "64"];
    let said = record(&rig, 460_800, Damage::new(0, 0), &agent, &["--events", "all"]);
    assert!(said.contains("too slow for stream mode") && said.contains("--watch"), "{said}");
    assert!(lost(&rig) > 0);
}

/// The servo's late wake-ups as counted, and those that came with their accounts.
pub fn late(file: &std::path::Path) -> (Value, Vec<[Value; 2]>) {
    let result =
        json("latency", file, &["--thread", "servo", "--threshold", "50us", "--worst", "20"]);
    let servo = &result["threads"][0];
    let worst = servo["worst"].as_array().unwrap().iter();
    let late = worst.filter(|wakeup| wakeup["latency_ns"].as_i64() > Some(50_000));
    (
        servo["totals"]["late"].clone(),
        late.map(|w| [w["due_ns"].clone(), w["culprit"].clone()]).collect(),
    )
}

#[test]
fn a_watch_at_115200_baud_on_a_bad_cable_delivers_all_late_cycles() {
    let rig = Rig::new("night-3-regressed.dat");
    let host = ["--watch", "--threshold", "50us"];
    rig.record(&format!("exec:{}", rig.agent_script()), &[]).ends_with(0);
    let (count, cycles) = late(&rig.capture());
    assert_eq!((count.as_u64(), cycles.len()), (Some(14), 14));

    record(&rig, 115_200, Damage::new(7, 10_000), &["--replay-speed", "1"], &host);
    assert_eq!(late(&rig.capture()), (count.clone(), cycles.clone()));
    let printed = succeed(dovetrace().arg("print").arg(rig.capture()));
    let windows: Vec<_> = printed.lines().filter(|line| line.ends_with("late wake-up")).collect();
    assert!(windows.len() == 14 && windows.is_sorted(), "{windows:#?}");

    record(&rig, 115_200, Damage::new(8, 10_000), &["--replay-speed", "10"], &host);
    let (counted, worst) = late(&rig.capture());
    assert_eq!((counted, &worst[..3]), (count, &cycles[..3]));
}
