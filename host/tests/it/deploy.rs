//! `dovetrace deploy`, and the recipes for images.

use std::fs::File;
use std::process::Command;

use crate::board::Board;
use crate::cross::agent_for;
use crate::link::rig::Running;
use crate::link::ser2net::Ser2net;
use crate::link::yocto;
use crate::program::{dovetrace, json, refusal, root, succeed};

fn deploy(board: &Board, args: &[&str]) -> Command {
    let mut command = board.dovetrace();
    command.arg("deploy").args(args);
    command
}

fn assert_records(board: &Board, source: &str) {
    let capture = board.file("deployed.dvt");
    // The board's clocks are this machine's. So few events fit its buffers however long it stalls.
    let flags = ["--events=sched_switch", "--duration", "1s", "--patience", "3min", "-o"];
    succeed(board.dovetrace().args(["record", source]).args(flags).arg(&capture));
    let report = json("report", &capture, &[]);
    let has_events = |cpu: &serde_json::Value| cpu["events"]["sched_switch"].is_u64();
    assert!(report["cpus"].as_array().unwrap().iter().any(has_events), "{report}");
    assert_eq!([&report["loss"]["kernel"], &report["loss"]["agent"]], [0, 0], "{report}");
}

fn over_ssh_only_what_is_needed_is_copied(board: &Board) {
    let ssh = board.ssh();
    let said = succeed(&mut deploy(board, &["pc-x86_64", "--login", &ssh]));
    assert!(said.contains("Copied and verified /usr/local/bin/dovetrace-agent"), "{said}");
    assert!(said.contains("The agent answers: Linux 6.1") && said.contains("2 CPUs"), "{said}");
    assert!(succeed(&mut deploy(board, &[&ssh])).contains("already there"));

    let message = refusal(deploy(board, &[&ssh, "--agent"]).arg(agent_for("armv7")));
    assert!(message.contains("(for arm) does not run on this x86_64 board"), "{message}");
    assert_eq!(board.sh("ls /usr/local/bin"), "dovetrace-agent\n");
    assert_records(board, &ssh);
}

fn the_service_answers_to_its_new_key(board: &Board) {
    let profile = board.file("rig.toml");
    let link = format!("source = '{}'\nlogin = '{}'", board.tcp(), board.ssh());
    std::fs::write(&profile, format!("schema = 1\n[link]\n{link}\n[trace]\nrt_cpus = [1]\n"))
        .unwrap();
    let profile = profile.to_str().unwrap();
    let said = succeed(&mut deploy(board, &[profile, "--service"]));
    assert!(said.contains("A busybox service") && said.contains("keys/rig.key"), "{said}");
    assert_eq!(board.sh("stat -c %a /etc/dovetrace.key"), "600\n");
    assert_records(board, profile);
    // A service that is installed again is restarted, and would forget its watch.
    let flags = ["--watch", "--duration", "1s", "--patience", "3min", "-o"];
    succeed(board.dovetrace().args(["record", profile]).args(flags).arg(board.file("watch.dvt")));
    let again =
        deploy(board, &[profile, "--service"]).current_dir(board.file("")).output().unwrap();
    let said = String::from_utf8(again.stderr).unwrap();
    assert!(again.status.success(), "{said}");
    let saved = said.split_once("is saved in ").and_then(|(_, rest)| rest.lines().next());
    assert!(json("latency", board.file(saved.expect(&said)), &[])["watch"].is_object());
    let status = board.sh("cat /proc/$(cat /run/dovetrace-agent.pid)/status");
    assert!(status.contains("Cpus_allowed_list:\t0\n"), "{status}");
    board.sh("/etc/init.d/S90dovetrace-agent stop && ! pidof dovetrace-agent");
}

fn neither_yocto_nor_a_read_only_root_nor_a_restarted_console_server_is_an_obstacle(board: &Board) {
    yocto::confine_console(board);
    board.sh(
        "rm /usr/local/bin/dovetrace-agent; mount -o remount,ro /; mount -o remount,noexec /run",
    );
    let mut server = Ser2net::new("raw", &board.file("uart"));
    let (console, output) = (server.source("console"), board.file("deploy.log"));
    let mut command = deploy(board, &[&console]);
    let mut host = Running::start(command.stdout(File::create(&output).unwrap()), &board.file(""));
    host.wait_to_say("copied");
    server.kill();
    server.start();
    host.ends_with(0);
    let said = std::fs::read_to_string(output).unwrap();
    assert!(said.contains("/tmp/dovetrace/dovetrace-agent") && said.contains("reboot"), "{said}");
    assert_records(board, &console);
    assert!(refusal(&mut deploy(board, &[&board.ssh(), "--service"])).contains("read-only"));
}

#[test]
fn a_bare_board_gets_an_agent() {
    // Before the boot, because an emulated board costs time even while it waits for a build.
    for arch in ["x86_64", "armv7"] {
        agent_for(arch);
    }
    let busybox = yocto::busybox();
    let board = Board::boot(&["--ssh", "--uart", "getty", "--agent", "none", "--add", &busybox]);
    over_ssh_only_what_is_needed_is_copied(&board);
    the_service_answers_to_its_new_key(&board);
    neither_yocto_nor_a_read_only_root_nor_a_restarted_console_server_is_an_obstacle(&board);
}

#[test]
fn an_unknown_board_is_answered_with_the_known_ones() {
    assert!(refusal(dovetrace().args(["deploy", "pi"])).contains("raspberry-pi-4"));
}

#[test]
fn the_image_recipes_are_for_this_version() {
    let (images, version) = (root().join("boards/images"), env!("CARGO_PKG_VERSION"));
    let recipe = format!("meta-dovetrace/recipes-devtools/dovetrace/dovetrace-agent_{version}.bb");
    let recipe = std::fs::read_to_string(images.join(recipe)).unwrap();
    let sums =
        succeed(Command::new("md5sum").args(["LICENSE-APACHE", "LICENSE-MIT"]).current_dir(root()));
    for (sum, file) in sums.lines().map(|line| line.split_once("  ").unwrap()) {
        assert!(recipe.contains(&format!("{file};md5={sum}")), "{file}");
    }
    let package = images.join("buildroot/package/dovetrace-agent/dovetrace-agent.mk");
    assert!(std::fs::read_to_string(package).unwrap().contains(&format!("VERSION = {version}\n")));
}
