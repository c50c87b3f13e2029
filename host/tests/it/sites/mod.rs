//! The line of a mode switch, on boards that run PREEMPT_RT.
//!
//! Kprobes on writes to `/dev/full` stand in for Cobalt's two events. From there on all is real:
//! perf's copy of the stack, the agent, and a program built at -O2 with Debian's C library.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::board::Board;
use crate::cross::agent_for;
use crate::export::processor::query;
use crate::live::Recording;
use crate::program::{data, dovetrace, json, refusal, root, succeed};

/// Armv7's return probes have no valid registers, so there the second fires two instructions in.
const STAND_INS: &str = r#"relaxed='r:cobalt_core/cobalt_shadow_relaxed write_full'
[ "$(uname -m)" != armv7l ] || relaxed="p${relaxed#r}+8"
printf '%s\n' 'p:cobalt_core/cobalt_shadow_gorelax write_full reason=\2:s32' "$relaxed" \
    > /sys/kernel/tracing/kprobe_events"#;

/// `axis.c`, built for a board.
pub struct Axis {
    folder: TempDir,
    /// The prefix of its compiler's name, and the folder of its C library.
    triplet: &'static str,
}

impl Axis {
    pub fn build(triplet: &'static str) -> Self {
        let axis = Self { folder: TempDir::new().unwrap(), triplet };
        axis.compile("axis", &["-g"]);
        axis
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn compile(&self, name: &str, flags: &[&str]) -> PathBuf {
        let mut gcc = Command::new(format!("{}-gcc", self.triplet));
        gcc.current_dir(root().join("host/tests/it/sites")).args(["-O2", "-fomit-frame-pointer"]);
        succeed(gcc.args(flags).args(["axis.c", "-o"]).arg(self.file(name)));
        self.file(name)
    }

    /// Boots a board that has it, with these further options.
    pub fn boot(&self, options: &[&str]) -> Board {
        let mut files = vec![self.file("axis").display().to_string()];
        // The board's own script finds only this machine's libraries.
        let loader = match self.triplet {
            "aarch64-linux-gnu" => Some("ld-linux-aarch64.so.1"),
            "arm-linux-gnueabihf" => Some("ld-linux-armhf.so.3"),
            _ => None,
        };
        let libraries = loader.into_iter().flat_map(|loader| [loader, "libc.so.6"]);
        files.extend(libraries.map(|name| format!("/usr/{}/lib/{name}:/lib/", self.triplet)));
        let added = files.iter().flat_map(|file| ["--add", file]);
        Board::boot(&options.iter().copied().chain(added).collect::<Vec<_>>())
    }

    /// On x86 the number comes from the next `sys_enter`, and the stand-ins fire after the write's.
    fn syscall(&self) -> &str {
        if self.triplet.starts_with("x86") { "getppid" } else { "write" }
    }

    /// A stream has each switch's line, function, callers and system call. Gives that capture.
    pub fn is_traced_to_its_lines(&self, board: &Board) -> PathBuf {
        let capture = record(board, "5 3", &[]);
        let thread = axis(&capture, &["--sysroot", board.file("root").to_str().unwrap()]);
        assert_eq!(sites(&thread), self.expected(5, 3), "{thread}");
        let [log, plan] = [0, 1].map(|index| &thread["call_sites"][index]);
        assert!(log["via"].as_array().unwrap().len() > 3, "{log}");
        assert_eq!(short(&log["callers"][0]), "main at axis.c:43");
        assert_eq!(short(&plan["callers"][0]), "plan at axis.c:32");
        assert_eq!(short(&plan["callers"][1]), "main at axis.c:45");
        let switches = thread["mode_switches"].as_array().unwrap();
        assert_eq!(switches.iter().filter(|it| it["place"][0] == log["place"]).count(), 5);
        capture
    }

    /// Debian's armhf C library has tables for `fputs`, and none for a part of `fprintf`.
    pub fn is_traced_as_far_as_tables_exist(&self, board: &Board) {
        let capture = record(board, "5 3", &[]);
        let thread = axis(&capture, &["--sysroot", board.file("root").to_str().unwrap()]);
        assert_eq!(
            sites(&thread)[1].as_array().unwrap()[..3],
            self.expected(5, 3)[1].as_array().unwrap()[..3]
        );
        let [log, plan] = [0, 1].map(|index| &thread["call_sites"][index]);
        assert_eq!(short(&plan["callers"][1]), "main at axis.c:45");
        assert!(
            log["own_code"] == false || short(&log["place"]) == "log_error at axis.c:16",
            "{log}"
        );
    }

    fn expected(&self, logs: u64, plans: u64) -> Value {
        json!([
            ["log_error at axis.c:16", self.syscall(), logs, false],
            ["put_plan at axis.c:22", self.syscall(), plans, false],
        ])
    }

    /// All that is the same on every architecture.
    pub fn is_traced_in_every_way(&self, board: &Board) {
        let capture = self.is_traced_to_its_lines(board);
        let root = board.file("root");
        let sysroot = ["--sysroot", root.to_str().unwrap()];
        self.files_go_by_their_build_ids(&capture);
        is_shown_by_top_and_perfetto(&capture, &sysroot);

        let watch = record(board, "5 3", &["--watch", "--stop-watch"]);
        assert_eq!(sites(&axis(&watch, &sysroot)), self.expected(5, 3));

        // The kernel's buffer has room for a few of these stacks, and every switch still counts.
        let storm = axis(&record(board, "1000 0", &[]), &sysroot);
        let sites = storm["call_sites"].as_array().unwrap();
        let own = sites.iter().find(|site| site["own_code"] == true).unwrap();
        assert_eq!(
            (short(&own["place"]), &own["at_least"]),
            ("log_error at axis.c:16".into(), &json!(true))
        );
        assert_eq!(sites.iter().flat_map(|site| site["count"].as_u64()).sum::<u64>(), 1000);

        let without = record(board, "2 0", &["--no-user-stacks"]);
        assert_eq!(self::sites(&axis(&without, &sysroot)), json!([["", null, 2, false]]));
    }

    fn files_go_by_their_build_ids(&self, capture: &Path) {
        // A stripped copy and its debug file, under other names than on the board.
        let split = "mkdir -p sdk/a sdk/b && objcopy --only-keep-debug axis sdk/a/1.debug && \
                     objcopy --strip-all axis sdk/b/2";
        succeed(Command::new("sh").args(["-c", split]).current_dir(self.folder.path()));
        for (flag, name) in [("--sysroot", "sdk"), ("--elf", "sdk/a/1.debug")] {
            let thread = axis(capture, &[flag, self.file(name).to_str().unwrap()]);
            assert_eq!(sites(&thread), self.expected(5, 3), "{name}");
        }

        std::fs::create_dir_all(self.file("other/usr/bin")).unwrap();
        let other = self.compile("other/usr/bin/axis", &["-g", "-O1"]);
        for (flag, path) in [("--sysroot", self.file("other")), ("--elf", other)] {
            let latency = json("latency", capture, &[flag, path.to_str().unwrap()]);
            assert!(latency["notes"].to_string().contains("axis is refused: it is another build"));
            assert!(!latency.to_string().contains("log_error"), "{latency}");
        }
        let notes = json("latency", capture, &[])["notes"].to_string();
        assert!(
            notes.contains("behind 8 mode switches, give axis with `--sysroot DIR`"),
            "{notes}"
        );
    }
}

fn is_shown_by_top_and_perfetto(capture: &Path, sysroot: &[&str]) {
    for command in ["latency", "top"] {
        let text = succeed(dovetrace().arg(command).arg(capture).args(sysroot));
        assert!(text.contains("log_error at "), "{text}");
    }
    let trace = capture.with_extension("pftrace");
    let mut export = dovetrace();
    export.arg("export").arg(capture).args(sysroot);
    succeed(export.args(["--to", "perfetto", "--no-events", "-o"]).arg(&trace));
    let placed = "select count(*) from slice join args using (arg_set_id) \
                  where string_value glob 'log_error at *axis.c:16'";
    assert_eq!(query(&trace, [placed]), ["5"]);
}

/// Records one run of the program, on a kernel that seems to have Cobalt meanwhile.
fn record(board: &Board, arguments: &str, flags: &[&str]) -> PathBuf {
    board.sh(STAND_INS);
    let name = format!("axis-{arguments}{}.dvt", flags.concat());
    let recording = Recording::start_with(board, &board.tcp(), &name, flags);
    board.sh(&format!("(axis {arguments} &) | cat"));
    let capture = recording.finish();
    board.wait_until("(: > /sys/kernel/tracing/kprobe_events)");
    board.sh("killall axis");
    capture
}

fn axis(capture: &Path, flags: &[&str]) -> Value {
    json("latency", capture, flags)["threads"][0].take()
}

/// A place without the folder of its file.
fn short(place: &Value) -> String {
    let folder = format!("{}/", root().join("host/tests/it/sites").display());
    place.as_str().unwrap_or_default().replace(&folder, "")
}

fn sites(thread: &Value) -> Value {
    let brief =
        |it: &Value| json!([short(&it["place"]), it["syscall"], it["count"], it["at_least"]]);
    thread["call_sites"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn an_emulated_arm64_board_gives_the_lines() {
    let (axis, agent) = (Axis::build("aarch64-linux-gnu"), agent_for("aarch64"));
    let agent = agent.to_str().unwrap();
    let board =
        axis.boot(&["--arch", "aarch64", "--cpus", "1", "--uart", "none", "--agent", agent]);
    axis.is_traced_to_its_lines(&board);
}

/// A watch of Cobalt on the emulated board. Which frames have names depends on this machine's files.
#[test]
fn a_stored_watch_keeps_its_stacks_and_its_system_calls() {
    let motion = axis(&data("stored/call-sites.dvt"), &["--thread", "motion"]);
    let sites = motion["call_sites"].as_array().unwrap();
    let count = |name: &str| sites.iter().flat_map(|it| it["syscalls"][name].as_u64()).sum::<u64>();
    assert_eq!(["mmap", "write", "newfstatat"].map(count), [5, 4, 1]);
    let notes = json("latency", data("stored/call-sites.dvt"), &[])["notes"].to_string();
    assert!(notes.contains("To find the line behind 10 mode switches, give"), "{notes}");
}

#[test]
fn a_sysroot_that_is_no_folder_is_refused_by_name() {
    for name in ["absent", "relax.csv"] {
        let mut latency = dovetrace();
        latency.arg("latency").arg(data("relax.dat")).arg("--sysroot").arg(data(name));
        assert!(refusal(&mut latency).contains(name));
    }
}
