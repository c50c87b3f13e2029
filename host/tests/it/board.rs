//! The virtual board as a fixture.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::program::{agent, dovetrace, root, succeed};

/// Generous, because an emulated CPU on a busy machine is slow.
const PATIENCE: Duration = Duration::from_secs(180);

/// A running emulated board, switched off when dropped.
pub struct Board {
    dir: TempDir,
    run: Child,
}

impl Board {
    /// Boots with these options of `boards/virtual/run`. The image holds the agent under test,
    /// unless they name another.
    pub fn boot(options: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut command = Command::new(root().join("boards/virtual/run"));
        command.args(["--port", "0", "--time-limit", "1200", "--dir"]).arg(dir.path());
        command.arg("--agent").arg(agent()).args(options);
        let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(run.stdout.take().unwrap()).lines();
        let ready = lines.any(|line| line.unwrap().starts_with("Ready"));
        let board = Self { dir, run };
        assert!(ready, "the board did not boot");
        board
    }

    /// A path in the board's folder on this machine, which a test may use for its own files too.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Runs a shell command on the board as root, and gives its standard output and error.
    /// What it starts with `&` stays running.
    pub fn sh(&self, command: &str) -> String {
        let output = self.try_sh(command);
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(output.status.success(), "`{command}`: {}\n{text}", output.status);
        text
    }

    /// Like [`Self::sh`], for a command that may fail or print bytes.
    pub fn try_sh(&self, command: &str) -> Output {
        let mut exec = Command::new(root().join("boards/virtual/exec"));
        exec.arg("--dir").arg(self.dir.path()).arg(command).output().unwrap()
    }

    /// Repeats a shell command on the board until it succeeds.
    pub fn wait_until(&self, command: &str) {
        let start = Instant::now();
        while !self.try_sh(command).status.success() {
            assert!(start.elapsed() < PATIENCE, "`{command}` never succeeded");
            std::thread::sleep(Duration::from_millis(300));
        }
    }

    /// Waits until an agent has begun to trace.
    pub fn wait_for_tracing(&self) {
        self.wait_until(
            "for i in /sys/kernel/tracing/instances/dovetrace*; do \
             grep -qs . $i/set_event && grep -qs 1 $i/tracing_on && exit; done; false",
        );
    }

    /// Gives QEMU's monitor a command: `system_reset` reboots, `stop` hangs, `cont` resumes.
    pub fn monitor(&self, command: &str) {
        std::fs::write(self.file("monitor.in"), format!("{command}\n")).unwrap();
    }

    /// The SOURCE for the agent on the UART.
    pub fn serial(&self) -> String {
        format!("serial:{}", self.file("uart").display())
    }

    /// The SOURCE for the getty of `--uart getty`, where root has no password.
    pub fn console(&self) -> String {
        format!("console:{}", self.file("uart").display())
    }

    /// The SOURCE for the agent on TCP, which wants [`Self::key_file`].
    pub fn tcp(&self) -> String {
        let port = std::fs::read_to_string(self.file("agent.port")).unwrap();
        format!("tcp:127.0.0.1:{}", port.trim())
    }

    /// The key of the agent on TCP.
    pub fn key_file(&self) -> PathBuf {
        self.file("key")
    }

    /// The SOURCE for the dropbear of `--ssh`, in a command made by [`Self::dovetrace`].
    pub fn ssh(&self) -> String {
        "ssh:root@virtual".into()
    }

    /// The `dovetrace` command, with an ssh that knows this board and a home folder of its own.
    pub fn dovetrace(&self) -> Command {
        let inherited = std::env::var_os("PATH").unwrap();
        let path = [self.file("bin")].into_iter().chain(std::env::split_paths(&inherited));
        let mut command = dovetrace();
        command.env("PATH", std::env::join_paths(path).unwrap());
        command.env("XDG_CONFIG_HOME", self.file("config")).env("XDG_DATA_HOME", self.file("data"));
        command
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let console = std::fs::read(self.file("console.log")).unwrap_or_default();
            eprintln!("The board's console:\n{}", String::from_utf8_lossy(&console));
        }
        let _ = kill(Pid::from_raw(self.run.id() as i32), Signal::SIGTERM);
        let _ = self.run.wait();
    }
}

/// Runs one of the project's scripts, and gives the path that it prints.
pub fn path_from_script(script: &str, args: &[impl AsRef<OsStr>]) -> PathBuf {
    Path::new(succeed(Command::new(root().join("scripts").join(script)).args(args)).trim_end())
        .into()
}
