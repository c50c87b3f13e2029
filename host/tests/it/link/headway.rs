//! Agents that are heard, and never end.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use dovetrace_shared::wire::Message;

use super::faults::greet;
use super::rig::Rig;
use crate::capture::model::Model;
use crate::capture::watched::{SECOND, Watched, steady};
use crate::program::json;

/// Records for a second from an agent that ignores all requests, and gives what the host said.
/// `open` makes the agent for a channel, which gives the bytes of one heartbeat after another.
fn record<A: FnMut() -> Vec<u8>>(flags: &[&str], open: impl FnOnce(u16) -> A + Send) -> String {
    let rig = Rig::new("lost.dat");
    let listener = UnixListener::bind(rig.file("socket")).unwrap();
    let flags = [flags, &["--duration", "1s"]].concat();
    let host = rig.record(&format!("unix:{}", rig.path("socket")), &flags);
    let said = std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut socket, _) = listener.accept().unwrap();
            let mut agent = open(greet(&mut socket));
            while socket.write_all(&agent()).is_ok() {
                std::thread::sleep(Duration::from_millis(300));
                let _ = socket.read(&mut [0; 4096]);
            }
        });
        host.ends_with(2)
    });
    assert!(said.contains("lost: an unknown number") && !said.contains("\nlost: none"), "{said}");
    assert!(json("latency", rig.capture(), &[])["lost"].is_null());
    said
}

#[test]
fn a_frozen_watch_is_told_of_and_the_duration_holds() {
    let said = record(&["--watch"], |channel| {
        let mut watch = Watched::in_channel(channel, 1, SECOND, false);
        watch.sums(&steady(1, "servo", 100));
        move || {
            watch.summary(SECOND);
            std::mem::take(&mut watch.bytes)
        }
    });
    assert!(said.contains("progress has frozen at 2.0"), "{said}");
}

#[test]
fn so_is_a_frozen_stream() {
    let said = record(&[], |channel| {
        let mut model = Model::new(1, channel);
        model.events(100, &mut fastrand::Rng::with_seed(1));
        move || {
            model.send(&Message::Mark { complete_ns: SECOND });
            std::mem::take(&mut model.bytes)
        }
    });
    assert!(said.contains("progress has frozen at 1.0"), "{said}");
}

#[test]
fn a_stream_that_does_not_stop_is_left() {
    let said = record(&[], |channel| {
        let (mut model, mut complete_ns) = (Model::new(1, channel), 0);
        move || {
            complete_ns += SECOND;
            model.send(&Message::Mark { complete_ns });
            std::mem::take(&mut model.bytes)
        }
    });
    assert!(said.contains("it does not stop tracing"), "{said}");
}
