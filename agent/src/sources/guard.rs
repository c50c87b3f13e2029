//! Notices when another program changes an instance or takes its events.
//!
//! Reading the settings back would miss a change that was undone between two looks, so it has
//! inotify report every write to them.

use core::ffi::CStr;
use core::fmt::Arguments;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::unistd;

use crate::fault::{Context, Result};
use crate::system::file::{Folder, with_path};
use crate::system::text::valid_text;
use crate::tracefs::instance::Instance;

/// The most folders that it holds open. From Linux 6.7 on, an event's folder is created on look-up,
/// and memory pressure can evict its inode together with the inotify watch.
const MAX_HELD: usize = 512;
/// Where an `inotify_event` has its mask, the length of its name, and the name.
const MASK: usize = 4;
const LENGTH: usize = 12;
const NAME: usize = 16;

/// The name of a file in an instance.
pub type FileName = heapless::String<32>;

/// The inotify watches on one instance.
pub struct Guard {
    inotify: OwnedFd,
    held: heapless::Vec<OwnedFd, MAX_HELD>,
}

impl Guard {
    /// Watches an instance's own files, those of its CPUs, and those of these events.
    pub fn new<'e>(
        instance: &Instance<'_>,
        events: &mut dyn Iterator<Item = (&'e str, &'e str)>,
    ) -> Result<Self> {
        Self::watch_all(instance, events).cannot(format_args!(
            "tell whether another tracer changes the agent's instance, other than by leaving it \
             switched off (CONFIG_INOTIFY_USER)"
        ))
    }

    fn watch_all<'e>(
        instance: &Instance<'_>,
        events: &mut dyn Iterator<Item = (&'e str, &'e str)>,
    ) -> nix::Result<Self> {
        // SAFETY: this touches no memory.
        let inotify = unsafe { libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC) };
        // SAFETY: the descriptor is new, and has no other owner.
        let inotify = unsafe { OwnedFd::from_raw_fd(Errno::result(inotify)?) };
        let mut guard = Self { inotify, held: heapless::Vec::new() };
        for folder in [".", "options", "events"] {
            guard.watch(format_args!("{instance}/{folder}"))?;
        }
        let mut outcome = Ok(());
        instance.folder.list(format_args!("per_cpu"), &mut |cpu| {
            outcome = outcome.and_then(|()| guard.watch(format_args!("{instance}/per_cpu/{cpu}")));
        })?;
        let mut last_system = "";
        for (system, event) in events {
            if core::mem::replace(&mut last_system, system) != system {
                guard.watch(format_args!("{instance}/events/{system}"))?;
            }
            guard.watch(format_args!("{instance}/events/{system}/{event}"))?;
        }
        outcome.map(|()| guard)
    }

    fn watch(&mut self, folder: Arguments<'_>) -> nix::Result<()> {
        let _ = self.held.push(Folder::CURRENT.open(folder, OFlag::O_PATH)?);
        let mask = libc::IN_MODIFY | libc::IN_CLOSE_WRITE | libc::IN_OPEN;
        with_path(folder, |path| {
            // SAFETY: the kernel only reads the path.
            let watch =
                unsafe { libc::inotify_add_watch(self.inotify.as_raw_fd(), path.as_ptr(), mask) };
            Errno::result(watch).map(drop)
        })
    }

    /// The first file that was written, or opened to consume events, since the last call.
    pub fn take_touched(&self) -> Option<FileName> {
        let (mut buffer, mut touched) = ([0; 4096], None);
        // The queue holds 16,384 entries by default. The bound is for a writer that never rests.
        for _ in 0..256 {
            let Ok(length @ 1..) = unistd::read(&self.inotify, &mut buffer) else { break };
            let mut rest = &buffer[..length];
            while let Some((header, after)) = rest.split_first_chunk::<NAME>() {
                let word = |at: usize| u32::from_ne_bytes(header.as_chunks().0[at / 4]);
                let name;
                (name, rest) = after.split_at(word(LENGTH) as usize);
                let name =
                    valid_text(CStr::from_bytes_until_nul(name).unwrap_or_default().to_bytes());
                let does_harm = match word(MASK) & libc::IN_OPEN {
                    0 => !name.starts_with("trace_marker"),
                    _ => name.starts_with("trace_pipe"),
                };
                if does_harm && touched.is_none() {
                    let name = FileName::try_from(name).ok().filter(|name| !name.is_empty());
                    touched = name.or("a file".try_into().ok());
                }
            }
        }
        touched
    }
}
