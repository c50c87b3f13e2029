//! Messages and requests as a later release might send them.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use dovetrace_shared::wire::tagged::{self, FIRST_CRITICAL_TAG, HEAD, Verbatim};
use dovetrace_shared::wire::{
    self, Class, Header, Job, MAGIC, Message, Piece, Request, Sender, Splitter, Start,
};
use serde_json::Value;

use crate::agent::record;
use crate::link::rig::{Rig, wait_until};
use crate::program::json;

/// A field with this tag and the value 1.
fn field(tag: u64) -> Vec<u8> {
    postcard::to_stdvec(&(tag << 1, 1u8)).unwrap()
}

/// Copies a watch's kept messages, each with a field of this tag added, and after each a message
/// of that kind. Gives what `latency` makes of the copy.
fn latency_with(tag: u64, capture: &Path) -> Value {
    let (bytes, mut splitter) = (std::fs::read(capture).unwrap(), Box::<Splitter>::default());
    let (mut rest, mut copy, mut sender) = (&bytes[..], MAGIC.to_vec(), Box::<Sender>::default());
    sender.open(1, false);
    while let Some(piece) = splitter.next(&mut rest) {
        let Piece::Frame(frame) = piece else { continue };
        if frame.header.class != Class::Kept || frame.header.number != sender.kept() / 2 {
            continue;
        }
        let (alone, body) = ([&HEAD[..], &field(tag)].concat(), tagged::Message::read(frame.body));
        let longer = match (body.is_tagged, body.tagged) {
            (true, Some(_)) => [frame.body, &field(tag)].concat(),
            (true, None) => frame.body.to_vec(),
            (false, _) => [frame.body, &alone].concat(),
        };
        for body in [longer, alone] {
            sender.send_encoded(&body).unwrap();
            copy.extend(sender.pending());
            sender.wrote(sender.pending().len());
        }
    }
    let file = capture.with_extension("future");
    std::fs::write(&file, copy).unwrap();
    json("latency", file, &[])
}

#[test]
fn what_is_unknown_costs_nothing_known_and_no_verdict_unless_it_is_critical() {
    let rig = Rig::new("preempt.dat");
    record(&rig, "", &["--watch", "--threshold", "1ms"]);
    let today = json("latency", rig.capture(), &[]);
    assert!(today["threads"][0]["wakeups"].as_u64().unwrap() > 400);

    assert_eq!(latency_with(FIRST_CRITICAL_TAG - 1, &rig.capture()), today);
    let doubted = latency_with(FIRST_CRITICAL_TAG + 999, &rig.capture());
    for key in ["wakeups", "latency_ns", "totals"] {
        assert_eq!(doubted["threads"][0][key], today["threads"][0][key]);
    }
    assert!(doubted.to_string().contains("could not be decoded"), "{doubted}");
    assert_ne!(doubted["verdict"]["status"], "fine");
}

/// Whether the agent opens a channel for a request's body, and not refuses it.
fn is_obeyed(rig: &Rig, body: &[u8]) -> bool {
    let mut peer = UnixStream::connect(rig.file("socket")).unwrap();
    let (header, mut buffer) = (Header::plain(Class::Request, 7), [0; 1024]);
    peer.write_all(wire::encode(header, &Verbatim(body), &mut buffer).unwrap()).unwrap();
    let mut splitter = Box::<Splitter>::default();
    for _ in 0..1000 {
        let mut byte = [0];
        peer.read_exact(&mut byte).unwrap();
        if let Some(Piece::Frame(frame)) = splitter.next(&mut &byte[..]) {
            match frame.parse().unwrap() {
                Message::Begin(_) => return true,
                Message::Refused(why) => return !why.contains("does not understand"),
                _ => {}
            }
        }
    }
    panic!("the request got no answer");
}

#[test]
fn a_request_that_is_not_understood_is_refused() {
    let rig = Rig::new("preempt.dat");
    let _agent = rig.agent(&["--unix", &rig.path("socket")]);
    wait_until("the agent", || UnixStream::connect(rig.file("socket")).is_ok());
    let start = Request::Start(Start { proof: None, job: Job::Identify });
    let start = postcard::to_stdvec(&start).unwrap();
    let with_setting = |tag| {
        // Tag 1 is the `Start`, and tag 2 in it the settings.
        let (setting, length) = (field(tag), field(tag).len() as u8);
        [&start[..], &HEAD, &[1 << 1 | 1, length + 2, 2 << 1 | 1, length], &setting].concat()
    };
    assert!(!is_obeyed(&rig, &[99]));
    assert!(!is_obeyed(&rig, &[0x01, 0x00, 99]));
    assert!(!is_obeyed(&rig, &with_setting(FIRST_CRITICAL_TAG + 999)));
    assert!(is_obeyed(&rig, &with_setting(FIRST_CRITICAL_TAG - 1)));
}
