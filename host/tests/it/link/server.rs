//! `serial:` on a console server, in front of an agent that replays.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use nix::sys::termios::{BaudRate, cfgetospeed, tcgetattr};

use super::cable::lost;
use super::rig::{Cable, Damage, Pty, Rig, wait_until};
use super::ser2net::Ser2net;

const FLAGS: [&str; 4] = ["--events", "all", "--patience", "3min"];

#[test]
fn each_protocol_carries_every_event() {
    let rig = Rig::new("preempt.dat");
    for scheme in ["rfc2217", "telnet", "raw"] {
        let _cable = Cable::new(&rig, 2_000_000, Damage::new(0, 0));
        let _agent = rig.agent(&["--serial", &rig.path("board")]);
        let server = Ser2net::new(scheme, &rig.file("host"));
        rig.record(&server.source("serial"), &FLAGS).ends_with(0);
        rig.assert_whole();
    }
}

#[test]
fn a_restarted_server_gets_its_rate_again_and_costs_a_known_number_of_events() {
    let rig = Rig::new("night-1.dat");
    let cable = Cable::new(&rig, 2_000_000, Damage::new(0, 0));
    let _agent = rig.agent(&["--serial", &rig.path("board")]);
    let mut server = Ser2net::new("rfc2217", &rig.file("host"));
    let mut host = rig.record(&(server.source("serial") + "@921600"), &FLAGS);
    wait_until("events", || rig.capture().metadata().is_ok_and(|file| file.len() > 50_000));
    server.kill();
    host.wait_to_say("trying to reconnect");
    server.start();
    host.wait_to_say("the agent is back");
    assert_eq!(cfgetospeed(&tcgetattr(&cable.host.master).unwrap()), BaudRate::B921600);
    let said = host.ends_with(0);
    assert!(!said.contains("started anew") && lost(&rig) < 100_000, "{said}");
}

/// As after a power cut of the server: our connection stays open, and nothing comes.
#[test]
fn a_connection_that_the_server_has_lost_is_replaced() {
    let rig = Rig::new("night-1.dat");
    let (port, listener) =
        (Pty::new(&rig.file("board")), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let _agent = rig.agent(&["--serial", &rig.path("board"), "--replay-speed", "0.01"]);
    let host = rig.record(&format!("serial:raw://{}", listener.local_addr().unwrap()), &FLAGS);
    let serve_until = |words: &str| {
        let mut client = None;
        wait_until(words, || {
            let bytes = port.take(4096);
            client = client.take().or(listener.accept().ok().map(|(client, _)| client));
            if let Some(client) = &mut client {
                client.write_all(&bytes).unwrap();
                client.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
                let mut bytes = [0; 4096];
                let length = client.read(&mut bytes).unwrap_or(0);
                port.give(&bytes[..length]);
            }
            host.said().contains(words)
        });
        client
    };
    let _lost = serve_until("tracing");
    serve_until("the agent is back");
}

#[test]
fn a_wrong_protocol_a_busy_port_and_a_stopped_server_are_told_apart() {
    let rig = Rig::new("preempt.dat");
    let _port = Pty::new(&rig.file("port"));
    let says = |scheme: &str, server: &Ser2net, words: &str| {
        let said = rig.record(&format!("console:{scheme}://{}", server.address), &[]).ends_with(2);
        assert!(said.contains(words), "{said}");
    };
    let server = Ser2net::new("telnet", &rig.file("port"));
    says("raw", &server, "use telnet:// or rfc2217://");
    says("rfc2217", &server, "without RFC 2217");
    drop(server);

    let mut server = Ser2net::new("raw", &rig.file("port"));
    says("telnet", &server, "use raw://");
    // Another client holds the port once it is not turned down.
    let mut others = Vec::new();
    wait_until("the port", || {
        let mut other = TcpStream::connect(server.address).unwrap();
        other.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
        let is_served = other.read(&mut [0]).is_err();
        others.push(other);
        is_served
    });
    says("raw", &server, "already in use");
    server.kill();
    says("raw", &server, "no console server is listening there");
}
