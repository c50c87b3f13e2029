//! Finds and runs the programs under test.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

/// The checkout's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file under `host/tests/data`.
pub fn data(name: &str) -> PathBuf {
    root().join("host/tests/data").join(name)
}

/// The `dovetrace` command.
pub fn dovetrace() -> Command {
    Command::new(env!("CARGO_BIN_EXE_dovetrace"))
}

/// The agent, freshly built beside `dovetrace`: Cargo builds no other package's program for a test.
pub fn agent() -> &'static Path {
    static AGENT: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(root()).args(["build", "--quiet", "--package", "dovetrace-agent"]);
        succeed(cargo.args((!cfg!(debug_assertions)).then_some("--release")));
        Path::new(env!("CARGO_BIN_EXE_dovetrace")).with_file_name("dovetrace-agent")
    });
    &AGENT
}

/// Runs a command that must succeed, and gives its standard output.
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Runs a command that must end with status 2 and no result, and gives its message.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert_eq!((status.code(), stdout.len()), (Some(2), 0), "{command:?}: {message}");
    message
}

/// Lays a recording out in the folder `to`, for the agent's `--replay`.
pub fn unpack(recording: &Path, to: &Path) {
    dovetrace::import::dat::unpack(&mut std::fs::File::open(recording).unwrap(), to).unwrap();
}

/// The SOURCE of an agent that replays a recording, which is unpacked in `dir`.
pub fn replay(dir: &Path, recording: &str) -> String {
    unpack(&data(recording), &dir.join("tracefs"));
    format!("exec:'{}' --stdio --replay '{}/tracefs'", agent().display(), dir.display())
}

/// What `dovetrace COMMAND FILE FLAGS --format json` prints.
pub fn json(command: &str, file: impl AsRef<OsStr>, flags: &[&str]) -> serde_json::Value {
    let text = succeed(dovetrace().arg(command).arg(file).args(flags).args(["--format", "json"]));
    serde_json::from_str(&text).unwrap()
}

#[test]
fn a_missing_file_is_named_and_gives_status_2() {
    assert!(refusal(dovetrace().arg("latency").arg(data("absent.dat"))).contains("absent.dat"));
}

#[test]
fn a_named_pipe_serves_a_command_that_reads_twice() {
    let around = |file: &str| {
        let script = format!("\"$0\" latency {file} --worst 1 --around 10us");
        let mut bash = Command::new("bash");
        succeed(bash.args(["-c", &script, env!("CARGO_BIN_EXE_dovetrace")]).arg(data("lost.dat")))
    };
    assert_eq!(around("<(cat \"$1\")"), around("\"$1\""));
}
