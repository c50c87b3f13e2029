//! What `record` does to spare other files, and to stay within a size.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use dovetrace_shared::wire::{Piece, Splitter};
use nix::sys::signal::Signal;

use super::rig::{Rig, counts, wait_until};
use crate::capture::watched::{SECOND, Watched, steady};
use crate::program::{data, dovetrace, json, refusal};

fn slow_source(rig: &Rig) -> String {
    format!("exec:{} --replay-speed 0.003", rig.agent_script())
}

#[test]
fn an_older_file_is_kept_unless_forced_and_a_capture_is_private() {
    let rig = Rig::new("lost.dat");
    let (source, old) = (format!("exec:{}", rig.agent_script()), rig.file("out.dvt.old"));
    let mode = || rig.capture().metadata().unwrap().permissions().mode() & 0o777;
    std::fs::write(rig.capture(), "first").unwrap();
    assert!(rig.record(&source, &[]).ends_with(0).contains(&format!("kept as {}", old.display())));
    assert_eq!((std::fs::read(&old).unwrap(), mode()), (b"first".into(), 0o600));

    std::fs::set_permissions(rig.capture(), PermissionsExt::from_mode(0o644)).unwrap();
    assert!(!rig.record(&source, &["--force", "--events", "all"]).ends_with(0).contains("kept as"));
    assert_eq!((std::fs::read(&old).unwrap(), mode()), (b"first".into(), 0o600));
    rig.assert_whole();

    // A link stays one, and leads to the new capture.
    let link = rig.path("latest.dvt");
    symlink(rig.capture(), &link).unwrap();
    rig.spawn(dovetrace().args(["top", &source, "-o", &link])).ends_with(0);
    assert!(rig.file("latest.dvt").is_symlink());
    assert_eq!(counts(&old), counts(&rig.original));
}

#[test]
fn no_command_writes_over_one_of_its_inputs_under_any_name() {
    let rig = Rig::new("lost.dat");
    let trace = std::fs::read(data("stacks.dat")).unwrap();
    let profile = b"schema = 1\nlink.source = 'exec:true'\nlink.key_file = 'key'";
    let inputs: [(&str, &[u8]); 4] =
        [("key", b"secret"), ("out.old", b"secret"), ("trace", &trace), ("rig.toml", profile)];
    for (name, bytes) in inputs {
        std::fs::write(rig.file(name), bytes).unwrap();
        symlink(name, rig.file(&format!("soft-{name}"))).unwrap();
        std::fs::hard_link(rig.file(name), rig.file(&format!("hard-{name}"))).unwrap();
    }
    std::fs::write(rig.file("out"), "older").unwrap();
    let refuses = |line: &str| {
        let (mut command, input) = (dovetrace(), std::fs::File::open(rig.file("trace")).unwrap());
        command.current_dir(rig.file("")).args(line.split(' ')).stdin(input);
        assert!(refusal(&mut command).contains("would overwrite"), "{line}");
    };
    for (command, input) in [
        ("record exec:true --force --key-file key -o", "key"),
        ("top exec:true --key-file key -o", "key"),
        ("record rig.toml -o", "key"),
        ("record rig.toml -o", "rig.toml"),
        ("html trace -o", "trace"),
        ("html - -o", "trace"),
        ("export trace --to perfetto -o", "trace"),
        ("profile trace -o", "trace"),
        ("compare key trace --html", "trace"),
    ] {
        ["", "soft-", "hard-"].iter().for_each(|way| refuses(&format!("{command} {way}{input}")));
    }
    refuses("record exec:true --key-file out.old -o out");
    assert!(inputs.iter().all(|(name, bytes)| std::fs::read(rig.file(name)).unwrap() == *bytes));
}

#[test]
fn a_capture_that_is_being_written_is_refused_and_a_hangup_ends_it_cleanly() {
    let rig = Rig::new("night-1.dat");
    let mut first = rig.record(&slow_source(&rig), &[]);
    first.wait_to_say("tracing");
    let second = format!("exec:touch '{}'", rig.path("reached"));
    assert!(
        rig.record(&second, &["--force"]).ends_with(2).contains("another dovetrace is writing")
    );
    assert!(!rig.file("reached").exists());
    let page = refusal(dovetrace().arg("html").arg(&rig.original).arg("-o").arg(rig.capture()));
    assert!(page.contains("another dovetrace is writing"));
    first.signal(Signal::SIGHUP);
    assert!(first.ends_with(0).contains("lost: none"));
    let warnings = dovetrace().arg("report").arg(rig.capture()).output().unwrap().stderr;
    assert!(!String::from_utf8(warnings).unwrap().contains("cut short"));
}

#[test]
fn nohup_still_protects_a_recording() {
    let rig = Rig::new("night-1.dat");
    let mut nohup = Command::new("nohup");
    nohup.arg(dovetrace().get_program()).args(["record", &slow_source(&rig), "-o"]);
    let mut host = rig.spawn(nohup.arg(rig.capture()).stdout(std::process::Stdio::null()));
    host.wait_to_say("tracing");
    host.signal(Signal::SIGHUP);
    wait_until("the first line of progress", || host.said().contains("recording: "));
    host.signal(Signal::SIGTERM);
    assert!(!host.ends_with(0).contains("finishing"));
}

#[test]
fn a_bounded_capture_keeps_all_sums_the_worst_windows_and_what_it_does_not_know() {
    const ROUNDS: u64 = 1500;
    const STRANGE: [u8; 4] = [120, 1, 2, 3];
    let mut watch = Watched::replayed(SECOND);
    let (mut rng, mut threads) =
        (fastrand::Rng::with_seed(1), [steady(1, "servo", 1000), steady(2, "axis", 1000)]);
    let mut brief = steady(3, "brief", 40);
    brief.thread.exited = true;
    for round in 1..=ROUNDS {
        for (serial, stats) in (1..).zip(&mut threads) {
            // The second thread's worst is less than the first one's least.
            let (at_ns, least_ns) =
                (round * SECOND + serial * 1000, [9_000_000, 90_000][serial as usize - 1]);
            watch.late(stats, at_ns, rng.i64(least_ns..2 * least_ns));
            watch.window(at_ns, None);
            watch.sums(stats);
        }
        match round {
            70 => watch.sums(&brief),
            90 => watch.send_encoded(&STRANGE),
            _ => {}
        }
        watch.summary(round * SECOND);
    }
    let rig = Rig::new("lost.dat");
    let whole = watch.save(&rig.file(""), "whole.dvt");
    let source = format!("exec:cat '{}'", whole.display());
    let said = rig.record(&source, &["--watch", "--max-size", "64K"]).ends_with(0);
    assert!(said.contains("to stay within 64.00 KiB") && !said.contains("may grow"), "{said}");

    let bytes = std::fs::read(rig.capture()).unwrap();
    assert!(bytes.len() <= 64 << 10 && whole.metadata().unwrap().len() > 500 << 10);
    assert_eq!(rig.capture().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (mut splitter, mut rest, mut strange) = (Box::<Splitter>::default(), &bytes[..], 0);
    while let Some(piece) = splitter.next(&mut rest) {
        strange += u32::from(matches!(piece, Piece::Frame(frame) if frame.body == STRANGE));
    }
    assert_eq!(strange, 1);
    let warnings = dovetrace().arg("report").arg(rig.capture()).output().unwrap().stderr;
    assert_eq!(String::from_utf8(warnings).unwrap().lines().count(), 1);

    let [whole, bounded] = [whole, rig.capture()].map(|file| json("latency", file, &[]));
    assert_eq!(
        [&whole["threads"], &whole["duration_ns"]],
        [&bounded["threads"], &bounded["duration_ns"]]
    );
    let windows = bounded["watch"]["windows"].as_array().unwrap();
    assert_eq!(bounded["watch"]["dropped_windows"], 2 * ROUNDS - windows.len() as u64);
    let threads = bounded["threads"].as_array().unwrap();
    let worst: Vec<_> = threads.iter().flat_map(|it| it["worst"].as_array().unwrap()).collect();
    assert_eq!((threads.len(), worst.len()), (3, 20));
    assert!(worst.iter().all(|it| windows.iter().any(|window| window["at_ns"] == it["due_ns"])));
}
