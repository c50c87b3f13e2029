//! Who may talk to a listening agent, and what the others can do to it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::Duration;

use dovetrace_shared::wire::{self, Class, Header, Job, Key, Message, Piece, Request, Start};

use crate::link::rig::{Rig, Running};
use crate::program::dovetrace;

/// An agent with a key on a free port of the loopback, and its address.
fn listening(rig: &Rig, flags: &[&str]) -> (Running, String) {
    std::fs::write(rig.file("key"), "secret").unwrap();
    let own = ["--listen", "127.0.0.1:0", "--key-file", &rig.path("key")];
    let mut agent = rig.agent(&[&own, flags].concat());
    agent.wait_to_say("\n");
    let address = agent.said().lines().next().unwrap().rsplit(' ').next().unwrap().to_owned();
    (agent, address)
}

/// A frame that asks for a recording, with a proof made from another key.
fn wrong_start(channel: u16) -> Vec<u8> {
    let proof = Some(Key::from_file(b"guess").unwrap().prove(&[0; 16]));
    let job = Job::Record(Default::default(), Default::default());
    let request = Request::Start(Start { proof, job });
    wire::encode(Header::plain(Class::Request, channel), &request, &mut [0; 1024]).unwrap().into()
}

#[test]
fn a_peer_without_the_key_hears_only_the_challenge_and_the_refusal() {
    let rig = Rig::new("preempt.dat");
    let (_agent, address) = listening(&rig, &["--watch"]);
    let mut peer = TcpStream::connect(address).unwrap();
    peer.write_all(&wrong_start(1)).unwrap();
    let mut splitter = wire::Splitter::<1024>::default();
    let (mut hellos, mut refusals) = (0, 0);
    while hellos < 3 || refusals == 0 {
        let mut byte = [0];
        peer.read_exact(&mut byte).unwrap();
        if let Some(Piece::Frame(frame)) = splitter.next(&mut &byte[..]) {
            match frame.parse().unwrap() {
                Message::Hello { challenge: Some(_) } => hellos += 1,
                Message::Refused(_) => refusals += 1,
                other => panic!("{other:?}"),
            }
        }
    }
}

#[test]
fn silent_slow_wrong_and_babbling_peers_do_not_keep_the_host_out() {
    let rig = Rig::new("preempt.dat");
    let (_agent, address) = listening(&rig, &["--replay-speed", "0.5"]);
    let connect = || TcpStream::connect(&address).unwrap();
    let _silent: Vec<_> = (0..40).map(|_| connect()).collect();
    let flags = ["--events", "all", "--patience", "3m", "--key-file", &rig.path("key")];
    let host = rig.record(&format!("tcp:{address}"), &flags);
    thread::scope(|scope| {
        let host = scope.spawn(|| host.ends_with(0));
        let mut rng = fastrand::Rng::with_seed(1);
        let mut peers = [(); 3].map(|()| connect());
        while !host.is_finished() {
            let babble = (0..4096).map(|_| rng.u8(..)).collect();
            for (peer, bytes) in peers.iter_mut().zip([vec![1], wrong_start(rng.u16(1..)), babble])
            {
                peer.set_nonblocking(true).unwrap();
                if peer.write(&bytes).is_err() {
                    *peer = connect();
                }
            }
            thread::sleep(Duration::from_millis(10));
        }
        assert!(!host.join().unwrap().contains("reconnect"));
    });
    rig.assert_whole();
}

#[test]
fn a_doctor_leaves_a_running_recording_alone_and_another_recording_takes_over() {
    let rig = Rig::new("preempt.dat");
    let (_agent, address) = listening(&rig, &["--replay-speed", "0.001"]);
    let (source, key) = (format!("tcp:{address}"), ["--key-file", &rig.path("key")]);
    let mut first = rig.record(&source, &key);
    first.wait_to_say("memory:");
    let said = rig.spawn(dovetrace().args(["doctor", &source]).args(key)).ends_with(2);
    assert!(said.contains("serving another host"), "{said}");
    let mut second = dovetrace();
    let _second = rig.spawn(second.args(["record", &source, "-o", &rig.path("second")]).args(key));
    assert!(first.ends_with(2).contains("taken the agent over"));
}

#[test]
fn what_keeps_it_from_listening_is_said_in_words() {
    let rig = Rig::new("lost.dat");
    let (_agent, address) = listening(&rig, &[]);
    std::fs::write(rig.file("empty"), "\n").unwrap();
    for (flags, words) in [
        (&["--listen", "0.0.0.0:0"][..], "needs --key-file"),
        (&["--listen", &address], "another program"),
        (&["--listen", "127.0.0.1:0", "--key-file", &rig.path("empty")], "is empty"),
        (&["--listen", "127.0.0.1:0", "--key-file", &rig.path("absent")], "cannot read the key"),
        (&["--serial", &rig.path("key")], "not a serial port"),
        (&["--unix", &rig.path("key")], "cannot listen"),
    ] {
        let said = rig.agent(flags).ends_with(2);
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(std::fs::read(rig.file("key")).unwrap(), b"secret");
}

#[test]
fn a_short_key_and_a_key_file_open_to_others_are_warned_of() {
    let rig = Rig::new("relax.dat");
    let (long, padded) = ("k".repeat(16), format!("\u{feff}{}  \r\n", "k".repeat(15)));
    for (key, mode, expected) in [
        (&*long, 0o600, [false, false]),
        (&padded, 0o400, [true, false]),
        (&long, 0o640, [false, true]),
        ("k", 0o602, [true, true]),
    ] {
        let file = rig.file(&format!("key-{mode:o}"));
        std::fs::write(&file, key).unwrap();
        std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
        let flags = ["--output", &rig.path("out.dvt"), "--key-file", file.to_str().unwrap()];
        let said = rig.agent(&flags).ends_with(0);
        assert_eq!(["can be guessed", "chmod 600"].map(|it| said.contains(it)), expected, "{said}");
    }
}
