//! Each kind of SOURCE carries a whole recording.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use dovetrace::link::{Error, Login};

use super::rig::{Cable, Damage, Rig, wait_until};
use crate::program::{agent, dovetrace};

const ALL: &[&str] = &["--events", "all"];

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[test]
fn exec_carries_it_and_the_agents_log_is_decoded() {
    let rig = Rig::new("armv7-preempt.dat");
    let flags = ["--events", "all,no_such_event"];
    let said = rig.record(&format!("exec:{}", rig.agent_script()), &flags).ends_with(0);
    rig.assert_whole();
    for words in ["lacks these events: no_such_event", "KiB in the agent", "agent: ", "lost: none"]
    {
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_log_that_cannot_be_decoded_is_said_so_and_stops_nothing() {
    let rig = Rig::new("preempt.dat");
    let source = format!("exec:{}", rig.agent_script());
    std::fs::copy(dovetrace().get_program(), rig.file("alone")).unwrap();
    let mut alone = std::process::Command::new("/bin/sh");
    alone.args(["-c", "exec \"$0\" \"$@\"", &rig.path("alone"), "record", &source, "-o"]);
    alone.arg(rig.capture()).args(ALL).env("PATH", "/bin").env("XDG_DATA_HOME", rig.file("data"));
    assert!(rig.spawn(&mut alone).ends_with(0).contains("log cannot be decoded"));
    rig.assert_whole();
}

#[test]
fn sockets_carry_it_with_either_end_first() {
    let rig = Rig::new("arm64-bus.dat");
    let (address, socket) = (free_address(), rig.path("socket"));
    for (flag, kind, place) in [("--listen", "tcp", address), ("--unix", "unix", socket)] {
        let source = format!("{kind}:{place}");
        let host = rig.record(&source, &["--events", "all", "--patience", "3m"]);
        let _agent = rig.agent(&[flag, &place]);
        host.ends_with(0);
        rig.assert_whole();
        rig.record(&source, ALL).ends_with(0);
        rig.assert_whole();
    }
}

#[test]
fn a_key_must_be_given_and_be_right() {
    let (rig, address) = (Rig::new("preempt.dat"), free_address());
    for (name, key) in
        [("key", "0123456789abcdef\n"), ("same", "0123456789abcdef\r\n"), ("other", "x")]
    {
        std::fs::write(rig.file(name), key).unwrap();
    }
    let _agent = rig.agent(&["--listen", &address, "--key-file", &rig.path("key")]);
    wait_until("the agent", || std::net::TcpStream::connect(&address).is_ok());
    let source = format!("tcp:{address}");
    assert!(rig.record(&source, &[]).ends_with(2).contains("--key-file"));
    assert!(rig.record(&source, &["--key-file", &rig.path("other")]).ends_with(2).contains("key"));
    assert!(!rig.capture().exists());
    rig.record(&source, &["--events", "all", "--key-file", &rig.path("same")]).ends_with(0);
    rig.assert_whole();
}

#[test]
fn a_board_is_found_by_its_profile_and_reached_over_a_serial_port() {
    let rig = Rig::new("lost.dat");
    let _cable = Cable::new(&rig, 2_000_000, Damage::new(0, 0));
    let profile = format!("schema = 1\n[link]\nsource = 'serial:{}@921600'\n", rig.path("host"));
    std::fs::write(rig.file("rig.toml"), profile).unwrap();
    let _agent = rig.agent(&["--serial", &rig.path("board")]);
    assert!(rig.record(&rig.path("rig.toml"), ALL).ends_with(0).contains("12,234 in the kernel"));
    rig.assert_whole();
}

#[test]
fn ssh_starts_the_agent_in_the_boards_path() {
    let rig = Rig::new("preempt.dat");
    let replay = format!("exec '{}' --replay '{}' \"$@\"", agent().display(), rig.path("tracefs"));
    let ssh = "[ \"$1 $2 $3\" = '-T -oRemoteCommand=none -oClearAllForwardings=yes' ] && shift 3 && \
        while [ $# -gt 1 ]; do to=\"$to $1\"; shift; done && [ \"$to\" = \" $TO\" ] && exec sh -c \"$1\"";
    for (name, script) in [("ssh", ssh), ("replay", &replay)] {
        std::fs::write(rig.file(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        std::fs::set_permissions(rig.file(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let uri = "ssh://root@[::1]:2222";
    for (source, to) in [("ssh:root@rig:2222", "-p 2222 root@rig"), (uri, uri)] {
        let link = format!("[link]\nsource = '{source}'");
        let profile = format!("schema = 1\n{link}\n[agent]\npath = '{}'\n", rig.path("replay"));
        std::fs::write(rig.file("rig.toml"), profile).unwrap();
        let mut command = dovetrace();
        command.args(["record", &rig.path("rig.toml"), "-o"]).arg(rig.capture()).args(ALL);
        command.env("TO", to).env("PATH", format!("{}:/usr/bin:/bin", rig.path("")));
        rig.spawn(&mut command).ends_with(0);
        rig.assert_whole();
    }
}

#[test]
fn saved_frames_are_read_as_a_file_and_as_a_one_way_link() {
    let rig = Rig::new("preempt.dat");
    let saved = rig.path("saved");
    rig.record(&format!("exec:{} | tee '{saved}'", rig.agent_script()), ALL).ends_with(0);
    rig.record(&format!("exec:cat '{saved}'"), &[]).ends_with(0);
    rig.assert_whole();
    std::fs::copy(saved, rig.capture()).unwrap();
    rig.assert_whole();
}

#[test]
fn a_login_gives_status_and_output_and_keeps_to_its_limit() {
    let (mut login, limit) = (Login::open("exec:sh").unwrap(), Duration::from_secs(120));
    let output = login.run("echo 'a b'\necho c >&2; exit 3", limit).unwrap();
    assert_eq!((output.status, &*output.text), (3, "a b\nc\n"));
    let output = login.run_with_input("wc -c", &[0; 300_000], limit).unwrap();
    assert_eq!(output.text.trim(), "300000");
    assert!(matches!(login.run("sleep 600", Duration::from_millis(100)), Err(Error::Timeout(_))));
}
