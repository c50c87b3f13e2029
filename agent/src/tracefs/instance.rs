//! A tracefs instance of the agent's own, which leaves all other tracing alone.

use core::fmt::{self, Arguments, Display, Write};
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::signal::kill;
use nix::sys::stat::{Mode, mkdirat};
use nix::sys::uio::pread;
use nix::unistd::{Pid, UnlinkatFlags, unlinkat};

use super::Tracefs;
use crate::fault::{Context, Result, reason};
use crate::system::file::{Folder, with_path};
use crate::system::text::leading_number;

const PREFIX: &str = "dovetrace-";

/// An instance's folder, removed on drop.
struct Made<'a> {
    tracefs: &'a Tracefs<'a>,
    name: heapless::String<64>,
}

impl Drop for Made<'_> {
    fn drop(&mut self) {
        if let Err(errno) = remove(self.tracefs, &self.name) {
            let (name, why) = (self.name.as_str(), reason(errno));
            // An enabled event costs time even while tracing is off.
            let path = format_args!("instances/{name}/events/enable");
            let _ = self.tracefs.root.set(path, format_args!("0"));
            crate::log::say(format_args!("cannot remove the tracefs instance {name}: {why}"));
        }
        // An earlier instance that another tracer held open may be removable by now.
        reclaim(self.tracefs);
    }
}

/// An instance on the `mono` clock. Its other files must be closed before it is dropped.
pub struct Instance<'a> {
    /// Its folder.
    pub folder: Folder,
    /// When this is closed the kernel stops tracing and frees the buffers, even after SIGKILL.
    _free_buffer: OwnedFd,
    tracing_on: OwnedFd,
    made: Made<'a>,
}

/// Its path.
impl Display for Instance<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/instances/{}", self.made.tracefs.path, self.made.name)
    }
}

impl<'a> Instance<'a> {
    /// Makes `dovetrace-PID` with this suffix, not yet tracing.
    pub fn create(tracefs: &'a Tracefs<'a>, suffix: &str) -> Result<Self> {
        let mut name = heapless::String::<64>::new();
        let _ = write!(name.as_mut_view(), "{PREFIX}{}{suffix}", Pid::this());
        // An earlier agent may have had this pid, and another program may hold that instance open.
        while remove(tracefs, &name) == Err(Errno::EBUSY) && name.push('+').is_ok() {}
        let path = format_args!("instances/{name}");
        with_path(path, |path| mkdirat(&tracefs.root, path, Mode::S_IRWXU))
            .cannot(format_args!("make a tracing instance in {}", tracefs.path))?;
        let made = Made { tracefs, name: name.clone() };
        let folder = tracefs.root.folder(path).cannot(format_args!("open {path}"))?;
        let free_buffer = folder.open(format_args!("free_buffer"), OFlag::O_WRONLY);
        let _free_buffer = free_buffer.cannot(format_args!("open {path}/free_buffer"))?;
        let tracing_on = folder.open(format_args!("tracing_on"), OFlag::O_RDONLY);
        let tracing_on = tracing_on.cannot(format_args!("open {path}/tracing_on"))?;
        let instance = Self { folder, _free_buffer, tracing_on, made };
        instance.switch(false)?;
        instance.set("trace_clock", format_args!("mono"))?;
        // A new instance inherits the top level's options, harmful ones too.
        for option in ["nouserstacktrace", "nostacktrace", "overwrite", "disable_on_free"] {
            match instance.option(option) {
                // A kernel without stack traces has no such option.
                Ok(()) | Err(Errno::EINVAL) => {}
                failed => failed.cannot(format_args!("set the tracing option {option}"))?,
            }
        }
        Ok(instance)
    }

    fn set(&self, file: &str, value: Arguments<'_>) -> Result<()> {
        let name = &self.made.name;
        let written = self.folder.set(format_args!("{file}"), value);
        written.cannot(format_args!("write {value} to instances/{name}/{file}"))
    }

    /// Sets one of `trace_options`.
    pub fn option(&self, option: &str) -> nix::Result<()> {
        self.folder.set(format_args!("trace_options"), format_args!("{option}"))
    }

    /// Starts or stops tracing.
    pub fn switch(&self, on: bool) -> Result<()> {
        self.set("tracing_on", format_args!("{}", u8::from(on)))
    }

    /// Whether it is tracing.
    pub fn is_on(&self) -> bool {
        let mut state = [0];
        pread(&self.tracing_on, &mut state, 0) == Ok(1) && state == *b"1"
    }

    /// Enables one event.
    pub fn enable(&self, system: &str, event: &str) -> nix::Result<()> {
        self.folder.set(format_args!("events/{system}/{event}/enable"), format_args!("1"))
    }

    /// Asks for a buffer for each CPU, and for less if that is refused.
    pub fn resize(&self, asked_kb: u32) {
        let file = format_args!("buffer_size_kb");
        let mut halves = (0..u32::BITS).map(|times| asked_kb >> times).take_while(|&kb| kb > 0);
        let _ = halves.find(|kb| self.folder.set(file, format_args!("{kb}")).is_ok());
    }

    /// The buffer that the kernel gave each CPU, in KiB.
    pub fn buffer_kb(&self) -> Option<u32> {
        let file = format_args!("buffer_size_kb");
        let given_kb = leading_number(self.folder.read(file, &mut [0; 64]).ok()?, 10).0;
        u32::try_from(given_kb).ok().filter(|&kb| kb > 0)
    }
}

fn remove(tracefs: &Tracefs<'_>, name: &str) -> nix::Result<()> {
    let remove = |path: &_| unlinkat(&tracefs.root, path, UnlinkatFlags::RemoveDir);
    with_path(format_args!("instances/{name}"), remove)
}

/// Removes the instances that killed agents left behind, and this agent's earlier ones. The kernel
/// refuses to remove one whose files are open.
pub fn reclaim(tracefs: &Tracefs<'_>) {
    let _ = tracefs.root.list(format_args!("instances"), &mut |name| {
        let owner =
            name.strip_prefix(PREFIX).map(|rest| leading_number(rest.as_bytes(), 10).0 as i32);
        let is_left = |pid| pid == Pid::this().as_raw() || pid > 0 && !is_agent(pid);
        if owner.is_some_and(is_left) && remove(tracefs, name).is_ok() {
            defmt::info!("removed the instance {=str}, which was left behind", name);
        }
    });
}

/// Whether a process may be a running agent. A zombie has no `exe`.
fn is_agent(pid: i32) -> bool {
    let root = Folder::CURRENT;
    let (mut ours, mut theirs) = ([0; 32], [0; 32]);
    match root.text(format_args!("/proc/self/comm"), &mut ours) {
        Some(ours) => {
            root.has(format_args!("/proc/{pid}/exe"))
                && root.text(format_args!("/proc/{pid}/comm"), &mut theirs) == Some(ours)
        }
        None => kill(Pid::from_raw(pid), None) != Err(Errno::ESRCH),
    }
}
