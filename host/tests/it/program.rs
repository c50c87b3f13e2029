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

/// What `dovetrace COMMAND FILE FLAGS --format json` prints.
pub fn json(command: &str, file: impl AsRef<OsStr>, flags: &[&str]) -> serde_json::Value {
    let text = succeed(dovetrace().arg(command).arg(file).args(flags).args(["--format", "json"]));
    serde_json::from_str(&text).unwrap()
}

#[test]
fn a_missing_file_is_named_and_gives_status_2() {
    let output = dovetrace().arg("latency").arg(data("absent.dat")).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("absent.dat"));
}
