//! The user's own commands for a board, which run on this machine.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::{Board, POLL, labgrid};

/// How long a command has to end by itself once it is told to.
const GRACE: Duration = Duration::from_secs(3);

/// The commands that a board can have.
pub(super) const NAMES: [&str; 4] = ["prepare", "power_cycle", "clean_up", labgrid::LOG];

/// Where the output of a command goes, in its board's `folder`.
pub(super) fn log(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.log"))
}

/// Runs one board's commands. What they leave in the background, such as an emulator or a tunnel,
/// lives until this is dropped.
pub(super) struct Commands<'a> {
    board: &'a Board,
    /// Where their output goes.
    folder: PathBuf,
    /// Each leads a process group. Until it is reaped, no other group can get its number.
    started: Vec<Child>,
}

impl<'a> Commands<'a> {
    pub fn new(board: &'a Board, folder: PathBuf) -> Self {
        Self { board, folder, started: Vec::new() }
    }

    /// Runs `command`, if there is one, to its end, to the time limit, or until `interrupted`.
    pub fn run(
        &mut self,
        name: &str,
        command: Option<&str>,
        interrupted: &dyn Fn() -> bool,
    ) -> anyhow::Result<()> {
        let Some(command) = command else { return Ok(()) };
        let log = log(&self.folder, name);
        let output = File::create(&log).with_context(|| log.display().to_string())?;
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).env("DOVETRACE_BOARD", &self.board.name);
        for (key, value) in &self.board.labels {
            let key = key.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            shell.env(format!("DOVETRACE_LABEL_{key}"), value);
        }
        shell.envs(self.board.place.iter().flat_map(labgrid::Place::variables));
        shell.stderr(output.try_clone()?).stdout(output);
        let ended = self.finish(&mut shell, interrupted);
        ended.map_err(|how| anyhow!("{name} {how:#}: see {}", log.display()))
    }

    /// The same for any program. An error says how it ended, and can follow its name.
    pub fn finish(
        &mut self,
        program: &mut Command,
        interrupted: &dyn Fn() -> bool,
    ) -> anyhow::Result<()> {
        let child =
            program.stdin(Stdio::null()).process_group(0).spawn().context("cannot start")?;
        let pid = pid_of(&child);
        self.started.push(child);
        let how = match wait(pid, self.board.command_limit, interrupted) {
            Some(0) => return Ok(()),
            Some(status) => format!("ended with status {status}"),
            None => {
                end(pid);
                let limit = humantime::format_duration(self.board.command_limit);
                if interrupted() { "was interrupted".into() } else { format!("took over {limit}") }
            }
        };
        bail!(how)
    }
}

impl Drop for Commands<'_> {
    fn drop(&mut self) {
        self.started.iter().for_each(|child| _ = killpg(pid_of(child), Signal::SIGTERM));
        for child in &mut self.started {
            let group = pid_of(child);
            let _ = child.wait();
            // Those left in the group keep its number from being reused.
            let deadline = Instant::now() + GRACE;
            while killpg(group, (Instant::now() > deadline).then_some(Signal::SIGKILL)).is_ok()
                && Instant::now() <= deadline + POLL * 2
            {
                std::thread::sleep(POLL);
            }
        }
    }
}

fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

/// The status as a shell would give it, leaving the process unreaped.
fn wait(pid: Pid, limit: Duration, interrupted: &dyn Fn() -> bool) -> Option<i32> {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    let start = Instant::now();
    loop {
        match waitid(Id::Pid(pid), flags) {
            Ok(WaitStatus::Exited(_, status)) => return Some(status),
            Ok(WaitStatus::Signaled(_, signal, _)) => return Some(128 + signal as i32),
            _ if start.elapsed() > limit || interrupted() => return None,
            _ => std::thread::sleep(POLL),
        }
    }
}

fn end(group: Pid) {
    let _ = killpg(group, Signal::SIGTERM);
    wait(group, GRACE, &|| false);
    let _ = killpg(group, Signal::SIGKILL);
}
