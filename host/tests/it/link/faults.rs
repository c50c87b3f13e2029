//! Ends that vanish, and links with no agent on them.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;

use dovetrace_shared::wire::{self, Class, Header, Message, Piece, Request, Splitter};
use nix::sys::signal::Signal;

use super::rig::{Cable, Damage, OOPS, Pty, Rig, counts, wait_until};
use super::sources::free_address;
use crate::capture::model::Model;
use crate::program::{dovetrace, succeed};

/// Makes a second of recording last longer than any test.
const SLOW: [&str; 2] = ["--replay-speed", "0.003"];

/// Checks that the capture opens and has events, and gives its warnings.
fn warnings(rig: &Rig) -> String {
    assert!(counts(&rig.capture()).iter().any(|[_, events, _]| events != &serde_json::json!({})));
    let output = dovetrace().arg("report").arg(rig.capture()).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

fn wait_for_events(rig: &Rig) {
    let print = || dovetrace().arg("print").arg(rig.capture()).output().unwrap().stdout;
    wait_until("events", || String::from_utf8_lossy(&print()).contains(" [00"));
}

#[test]
fn ctrl_c_and_the_duration_end_it_cleanly() {
    let rig = Rig::new("night-1.dat");
    let source = format!("exec:{} {}", rig.agent_script(), SLOW.join(" "));
    let host = rig.record(&source, &["--events", "all"]);
    wait_for_events(&rig);
    host.signal(Signal::SIGINT);
    assert!(host.ends_with(0).contains("lost: none"));
    assert_eq!(warnings(&rig), "");
    assert!(rig.record(&source, &["--duration", "300ms"]).ends_with(0).contains("lost: none"));
}

#[test]
fn a_killed_host_leaves_a_capture_and_the_next_joins_mid_stream() {
    let rig = Rig::new("night-1.dat");
    let _cable = Cable::new(&rig, 921_600, Damage::new(0, 0));
    let _agent = rig.agent(&[&["--serial", &rig.path("board")][..], &SLOW].concat());
    for _ in 0..2 {
        let host = rig.record(&format!("serial:{}", rig.path("host")), &["--events", "all"]);
        wait_for_events(&rig);
        drop(host);
        assert!(warnings(&rig).contains("cut short"));
        std::fs::remove_file(rig.capture()).unwrap();
    }
}

#[test]
fn a_full_disk_leaves_a_capture() {
    let rig = Rig::new("night-1.dat");
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 200; exec \"$0\" \"$@\""]).arg(dovetrace().get_program());
    limited.args(["record", &format!("exec:{}", rig.agent_script()), "--events", "all", "-o"]);
    assert!(rig.spawn(limited.arg(rig.capture())).ends_with(2).contains("cannot write"));
    assert!(warnings(&rig).contains("cut short"));
}

#[test]
fn a_dropped_socket_is_reconnected_within_one_capture() {
    let (rig, address) = (Rig::new("night-1.dat"), free_address());
    let agent = rig.agent(&[&["--listen", &address][..], &SLOW].concat());
    let mut host = rig.record(&format!("tcp:{address}"), &["--events", "all"]);
    wait_for_events(&rig);
    drop(agent);
    host.wait_to_say("trying to reconnect");
    let _agent = rig.agent(&["--listen", &address]);
    assert!(host.ends_with(0).contains("started anew"));
    assert!(counts(&rig.capture()).iter().all(|[.., lost]| lost.is_null()));
}

/// Greets a host as an agent does, and gives the channel that it opens.
pub fn greet(socket: &mut UnixStream) -> u16 {
    let (hello, mut buffer) = (Message::Hello { challenge: None }, [0; 256]);
    let hello = wire::encode(Header::plain(Class::Loose, 0), &hello, &mut buffer).unwrap();
    let (mut splitter, mut heard) = (Box::<Splitter>::default(), [0; 4096]);
    socket.set_read_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
    loop {
        socket.write_all(hello).unwrap();
        let length = socket.read(&mut heard).unwrap_or(0);
        let mut bytes = &heard[..length];
        while let Some(Piece::Frame(frame)) = splitter.next(&mut bytes) {
            if let Some(Request::Start(_)) = frame.request() {
                return frame.header.channel;
            }
        }
    }
}

#[test]
fn an_orderly_reboot_does_not_end_the_recording() {
    let rig = Rig::new("lost.dat");
    let listener = UnixListener::bind(rig.file("socket")).unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut host = rig.record(&format!("unix:{}", rig.path("socket")), &[]);
    for (boot, words) in [(1, "the agent was ended"), (2, "the board rebooted")] {
        let mut accepted = None;
        wait_until("the host", || {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        let (mut socket, _) = accepted.unwrap();
        let mut model = Model::new(boot, greet(&mut socket));
        model.events(500, &mut fastrand::Rng::with_seed(1));
        model.end();
        socket.write_all(&model.bytes).unwrap();
        host.wait_to_say(words);
    }
    drop(listener);
    host.signal(Signal::SIGINT);
    assert!(host.ends_with(0).contains("recorded: 1,000 events"));
    assert!(counts(&rig.capture()).iter().all(|[.., lost]| lost.is_null()));
}

#[test]
fn a_silent_agent_is_not_spoken_to_and_an_unplugged_adapter_is_found_again() {
    let rig = Rig::new("night-1.dat");
    let cable = Cable::new(&rig, 2_000_000, Damage::new(0, 0));
    let agent = rig.agent(&[&["--serial", &rig.path("board")][..], &SLOW].concat());
    let mut host = rig.record(&format!("serial:{}", rig.path("host")), &["--events", "all"]);
    wait_for_events(&rig);
    drop(agent);
    host.wait_to_say("fell silent");
    let sent = cable.upstream.lock().unwrap().len();
    cable.host.give(format!("{OOPS}\r\nHit any key to stop autoboot\r\n=> ").as_bytes());
    host.wait_to_say("stop autoboot");
    assert_eq!(cable.upstream.lock().unwrap().len(), sent);

    drop(cable);
    let _cable = Cable::new(&rig, 2_000_000, Damage::new(0, 0));
    let _agent = rig.agent(&["--serial", &rig.path("board")]);
    assert!(host.ends_with(0).contains("the agent is back"));
    assert!(warnings(&rig).contains("fell silent"));
    assert!(succeed(dovetrace().arg("print").arg(rig.capture())).contains(OOPS));
}

#[test]
fn what_is_on_a_port_in_place_of_an_agent_is_named() {
    let rig = Rig::new("lost.dat");
    let cases: [(&[u8], &str); 4] = [
        (b"\r\nrig login: ", "login prompt"),
        (b"\r\n=> ", "boot loader"),
        (b"\xf8\x80\0\x78\xfe\x80\xf8\0\x80\x78\xf8", "baud rate is probably wrong"),
        (b"", "nothing arrives"),
    ];
    let started = cases.map(|(answer, words)| {
        let device = rig.file(&words.replace(' ', "-"));
        let (pty, host) = (Pty::new(&device), format!("serial:{}", device.display()));
        (pty, rig.record(&host, &[]), answer, words)
    });
    for (pty, _, answer, _) in &started {
        let mut typed = Vec::new();
        wait_until("Enter", || {
            typed.extend(pty.take(100));
            !typed.is_empty()
        });
        assert_eq!(typed, b"\r");
        pty.give(answer);
    }
    for (pty, host, _, words) in started {
        assert!(host.ends_with(2).contains(words), "{words}");
        assert_eq!(pty.take(100), b"");
    }
}

#[test]
fn a_source_that_cannot_work_is_explained_and_spares_an_older_capture() {
    let rig = Rig::new("lost.dat");
    std::fs::write(rig.capture(), "older").unwrap();
    let hosts = [
        ("tcp:nowhere".into(), "is none of"),
        ("no-such-board".into(), "no board is called"),
        (format!("serial:{}", rig.capture().display()), "not a serial port"),
        (format!("unix:{}", rig.path("absent")), "no agent is listening"),
        ("exec:echo sorry >&2; exit 9".into(), "sorry"),
    ];
    for (host, words) in hosts.map(|(source, words)| (rig.record(&source, &[]), words)) {
        assert!(host.ends_with(2).contains(words), "{words}");
    }
    assert_eq!(std::fs::read(rig.capture()).unwrap(), b"older");
}
