//! Captures and requests, which every release must read. Never make them anew.

use dovetrace_shared::wire::{Class, Job, Message, Piece, Request, Splitter};
use serde_json::json;

use crate::link::rig::counts;
use crate::program::{data, dovetrace, json};

/// Calls `each` with the class and the message of every frame in a stored file.
fn frames(name: &str, mut each: impl FnMut(Class, &[u8])) {
    let (bytes, mut splitter) = (std::fs::read(data(name)).unwrap(), Box::<Splitter>::default());
    let (mut rest, mut count) = (&bytes[..], 0);
    while let Some(piece) = splitter.next(&mut rest) {
        if let Piece::Frame(frame) = piece {
            each(frame.header.class, frame.body);
            count += 1;
        }
    }
    assert!(count > 3, "{name}");
}

#[test]
fn every_message_is_known_and_still_written_the_same() {
    for name in
        ["stream", "live", "watch-locks", "watch-modes"].map(|name| format!("stored/{name}.dvt"))
    {
        frames(&name, |class, body| {
            if class != Class::Note {
                let message: Message<'_> = postcard::from_bytes(body).unwrap();
                assert_eq!(postcard::to_stdvec(&message).unwrap(), body, "{message:?}");
            }
        });
        assert_eq!(dovetrace().arg("report").arg(data(&name)).output().unwrap().stderr, b"");
    }
}

#[test]
fn an_agent_on_a_board_is_still_asked_the_same() {
    let mut asked = Vec::new();
    frames("stored/requests.bin", |_, body| {
        let request: Request<'_> = postcard::from_bytes(body).unwrap();
        assert_eq!(postcard::to_stdvec(&request).unwrap(), body);
        match request {
            Request::Start(start) => {
                let Job::Record(settings, _) = start.job else { panic!("{start:?}") };
                let watch = settings.watch.unwrap();
                assert_eq!((settings.events, settings.buffer_kb), ("full", Some(512)));
                assert_eq!(watch.rules.deadline.all_ns, Some(300_000));
                assert_eq!(watch.window_ns, Some(3_000_000));
                asked.push("start");
            }
            Request::Window(1) => asked.push("window"),
            Request::Finish { keep_watching: true } => asked.push("finish"),
            _ => {}
        }
    });
    asked.dedup();
    assert_eq!(asked, ["start", "window", "finish"]);
}

#[test]
fn a_stream_opens_whole() {
    let (stored, original) = (data("stored/stream.dvt"), data("irqoff-stacks.dat"));
    assert_eq!(counts(&stored), counts(&original));
    assert_eq!(json("latency", stored, &[])["threads"], json("latency", original, &[])["threads"]);
}

#[test]
fn a_watch_opens_whole() {
    let servo = |name| json("latency", data(name), &["--thread", "servo"])["threads"][0].clone();
    let locks = servo("stored/watch-locks.dvt");
    let totals = &locks["totals"];
    assert_eq!(
        json!([locks["wakeups"], totals["late"], totals["lock_waits"], totals["deadline_misses"]]),
        json!([501, 1, 5, 5])
    );
    assert_eq!(locks["lock_waits"][0]["holder"], "logger");
    let modes = servo("stored/watch-modes.dvt");
    let switches = modes["mode_switches"].as_array().unwrap().iter();
    assert!(switches.map(|switch| &switch["reason"]).any(|reason| reason == "syscall"));
    assert_eq!(modes["totals"]["mode_switches"], 7);
}

#[test]
fn a_tagged_watch_opens_whole_from_a_host_and_from_the_board() {
    for name in ["stored/watch-tagged.dvt", "stored/watch-both.dvt"] {
        let latency = json("latency", data(name), &["--thread", "servo"]);
        let servo = &latency["threads"][0];
        assert_eq!([&servo["wakeups"], &servo["totals"]["late"]], [501, 5], "{name}");
        assert_eq!(servo["worst"][0]["culprit"], "planner");
        let windows = latency["watch"]["windows"].as_array().unwrap();
        assert_eq!(windows.iter().filter(|window| window["why"] == "late wake-up").count(), 5);
        assert_eq!(dovetrace().arg("report").arg(data(name)).output().unwrap().stderr, b"");
    }
}

/// From an emulated Cobalt board, so it has what no replay sends: facts, processes and IRQ names.
#[test]
fn a_live_capture_opens_whole() {
    let latency = json("latency", data("stored/live.dvt"), &["--thread", "servo"]);
    let (facts, servo) = (&latency["recording"], &latency["threads"][0]);
    assert_eq!((&facts["xenomai"], &facts["gravity_ns"]), (&json!("3.3.1"), &json!(3350)));
    assert_eq!([&servo["process"], &servo["wakeups"], &servo["totals"]["overruns"]], [108, 167, 2]);
    assert_eq!(servo["overruns"][0]["culprit"], "logger");
    assert!(latency["irqs"].as_array().unwrap().iter().any(|irq| irq["name"] == "eth0"));
}
