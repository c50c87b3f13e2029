//! A replaying agent, a recording host, and a bad cable to put between them.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::termios::{self, SetArg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::program::{agent, data, dovetrace, json};

/// Generous, as the machine may be busy.
const PATIENCE: Duration = Duration::from_secs(180);
pub const OOPS: &str = "[   12.345678] BUG: unable to handle page fault for address: 00000000";

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(30));
    }
}

/// A folder with one of the test recordings laid out as tracefs.
pub struct Rig {
    folder: TempDir,
    pub original: PathBuf,
}

impl Rig {
    pub fn new(recording: &str) -> Self {
        let rig = Self { folder: tempfile::tempdir().unwrap(), original: data(recording) };
        let mut file = File::open(&rig.original).unwrap();
        dovetrace::import::dat::unpack(&mut file, &rig.file("tracefs")).unwrap();
        rig
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn path(&self, name: &str) -> String {
        self.file(name).to_str().unwrap().into()
    }

    pub fn capture(&self) -> PathBuf {
        self.file("out.dvt")
    }

    /// Shell text that runs the agent on standard input and output.
    pub fn agent_script(&self) -> String {
        format!("'{}' --replay '{}' --stdio", agent().display(), self.path("tracefs"))
    }

    pub fn agent(&self, flags: &[&str]) -> Running {
        self.spawn(Command::new(agent()).args(["--replay", &self.path("tracefs")]).args(flags))
    }

    pub fn record(&self, source: &str, flags: &[&str]) -> Running {
        self.spawn(dovetrace().args(["record", source, "-o"]).arg(self.capture()).args(flags))
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        Running::start(command, self.folder.path())
    }

    /// Checks that the capture has all the events of the original, and no others.
    pub fn assert_whole(&self) {
        assert_eq!(counts(&self.capture()), counts(&self.original));
    }
}

/// Each CPU's events by kind, and its loss.
pub fn counts(file: &Path) -> Vec<[Value; 3]> {
    let cpus = json("report", file, &[])["cpus"].as_array().unwrap().clone();
    cpus.iter().map(|cpu| ["cpu", "events", "lost"].map(|key| cpu[key].clone())).collect()
}

/// A program, killed when dropped.
pub struct Running {
    child: Child,
    errors: tempfile::NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command, folder: &Path) -> Self {
        let errors = tempfile::NamedTempFile::new_in(folder).unwrap();
        Self { child: command.stderr(errors.reopen().unwrap()).spawn().unwrap(), errors }
    }

    /// What it has written to standard error.
    pub fn said(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.errors.path()).unwrap()).into()
    }

    pub fn wait_to_say(&mut self, words: &str) {
        wait_until(words, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let is_said = self.said().contains(words);
            assert!(is_said || !has_ended, "it never said `{words}`");
            is_said
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Signals the process group that it leads.
    pub fn signal_group(&self, signal: Signal) {
        killpg(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Waits for it to end with `status`, and gives what it said.
    pub fn ends_with(mut self, status: i32) -> String {
        wait_until("a program's end", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(status));
        self.said()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("A program said:\n{}", self.said());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Flips, drops and inserts bytes, and inserts console text.
#[derive(Clone)]
pub struct Damage {
    rng: fastrand::Rng,
    one_in: u32,
}

impl Damage {
    /// To one byte in `one_in`; to none if that is 0.
    pub fn new(seed: u64, one_in: u32) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), one_in }
    }

    pub fn apply(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut damaged = Vec::new();
        for &byte in bytes {
            match (self.one_in > 0 && self.rng.u32(..self.one_in) == 0).then(|| self.rng.u8(..4)) {
                None => damaged.push(byte),
                Some(0) => damaged.push(byte ^ self.rng.u8(1..)),
                Some(1) => {}
                Some(2) => damaged.extend([self.rng.u8(..), byte]),
                Some(_) => damaged.extend(OOPS.bytes().chain([b'\r', b'\n', byte])),
            }
        }
        damaged
    }
}

/// A raw pseudo-terminal whose device is at `link`.
pub struct Pty {
    pub master: File,
    _slave: File,
    link: PathBuf,
}

impl Pty {
    pub fn new(link: &Path) -> Self {
        let pair = nix::pty::openpty(None, None).unwrap();
        let mut settings = termios::tcgetattr(&pair.slave).unwrap();
        termios::cfmakeraw(&mut settings);
        termios::tcsetattr(&pair.slave, SetArg::TCSANOW, &settings).unwrap();
        for end in [&pair.master, &pair.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        fcntl(&pair.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        std::os::unix::fs::symlink(nix::unistd::ttyname(&pair.slave).unwrap(), link).unwrap();
        Self { master: pair.master.into(), _slave: pair.slave.into(), link: link.into() }
    }

    /// Up to `most` of the bytes that the device's user writes, if some come soon.
    pub fn take(&self, most: usize) -> Vec<u8> {
        let _ = poll(&mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)], 50u8);
        let mut bytes = vec![0; most];
        let length = (&self.master).read(&mut bytes).unwrap_or(0);
        bytes[..length].into()
    }

    /// Gives bytes to the device's user. Like a UART, it drops what is not read in time.
    pub fn give(&self, mut bytes: &[u8]) {
        let mut room = [PollFd::new(self.master.as_fd(), PollFlags::POLLOUT)];
        while !bytes.is_empty() && poll(&mut room, 2000u16) != Ok(0) {
            bytes = &bytes[(&self.master).write(bytes).unwrap_or(0)..];
        }
    }
}

impl Drop for Pty {
    /// The device's number goes to the next pseudo-terminal, which a host must not find here.
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.link);
    }
}

/// A serial cable from the device `board` to the device `host` in a rig's folder.
pub struct Cable {
    pub host: Arc<Pty>,
    board: Arc<Pty>,
    /// All that the host has sent.
    pub upstream: Arc<Mutex<Vec<u8>>>,
    is_cut: Arc<AtomicBool>,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Cable {
    pub fn new(rig: &Rig, baud: u32, damage: Damage) -> Self {
        Self::from(Arc::new(Pty::new(&rig.file("board"))), rig, baud, damage)
    }

    /// Pulls the host's adapter and plugs it in again. The board's port notices nothing.
    pub fn replug(self, rig: &Rig, baud: u32, damage: Damage) -> Self {
        let board = self.board.clone();
        drop(self);
        Self::from(board, rig, baud, damage)
    }

    fn from(board: Arc<Pty>, rig: &Rig, baud: u32, damage: Damage) -> Self {
        let host = Arc::new(Pty::new(&rig.file("host")));
        let (is_cut, upstream) = (Arc::<AtomicBool>::default(), Arc::<Mutex<Vec<u8>>>::default());
        let ways = [
            (board.clone(), host.clone(), None),
            (host.clone(), board.clone(), Some(upstream.clone())),
        ];
        let threads = ways.map(|(from, to, log)| {
            let (is_cut, mut damage) = (is_cut.clone(), damage.clone());
            thread::spawn(move || {
                while !is_cut.load(Ordering::Relaxed) {
                    let bytes = from.take(baud as usize / 500);
                    log.iter().for_each(|log| log.lock().unwrap().extend(&bytes));
                    thread::sleep(Duration::from_secs(10) * bytes.len() as u32 / baud);
                    to.give(&damage.apply(&bytes));
                }
            })
        });
        Self { host, board, upstream, is_cut, threads: threads.into() }
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.is_cut.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
