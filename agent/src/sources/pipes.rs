//! Each CPU's `trace_pipe_raw` under one folder, and the kernel's counts of what they have lost.

use std::os::fd::OwnedFd;

use dovetrace_shared::kernel::{Missed, Page, PageLayout};
use nix::errno::Errno;
use nix::fcntl::OFlag;

use crate::fault::{Context, Result};
use crate::memory::{Arena, List};
use crate::rings::{Batch, Loss};
use crate::system::file::{Folder, read_up_to};
use crate::tracefs::{self, Tracefs};

/// What they take of an arena.
pub const BYTES_PER_CPU: usize = size_of::<Option<Pipe>>();

struct Pipe {
    cpu: u32,
    file: OwnedFd,
    /// The kernel's losses so far, and whether some were taken from its total.
    lost: u64,
    took_total: bool,
}

impl Pipe {
    /// The losses that are in the kernel's total and not yet in ours, if it keeps a total.
    fn unaccounted(&self, folder: &Folder) -> Option<u64> {
        let total = tracefs::lost_events(folder, self.cpu).filter(|&total| total > 0)?;
        Some(total.saturating_sub(self.lost))
    }

    /// A page says how many events were overwritten before it only if it has room to. The total may
    /// already hold later losses, which must then not count twice.
    fn count(&mut self, missed: Missed, folder: &Folder) -> Loss {
        let count = match missed.count {
            Some(count) if self.took_total => {
                Some(count.min(self.unaccounted(folder).unwrap_or(count)))
            }
            Some(count) => Some(count),
            None => self.unaccounted(folder).inspect(|_| self.took_total = true),
        };
        let Some(kernel) = count else { return Loss::UNCOUNTED };
        self.lost = self.lost.saturating_add(kernel);
        Loss { kernel, counted_before: kernel == 0, ..Loss::default() }
    }
}

/// The pipes, by CPU.
pub struct Pipes<'a> {
    pipes: List<'a, Option<Pipe>>,
    layout: PageLayout,
    flags: OFlag,
}

impl<'a> Pipes<'a> {
    /// None is open yet.
    pub fn new(arena: &mut Arena<'a>, tracefs: &Tracefs<'_>) -> Result<Self> {
        // A replay waits for its pages, which may come through a named pipe.
        let flags = if tracefs.live { OFlag::O_NONBLOCK } else { OFlag::O_RDONLY };
        Ok(Self { pipes: arena.list(tracefs.cpus)?, layout: tracefs.layout, flags })
    }

    /// Opens those that `folder` has.
    pub fn open(&mut self, folder: &Folder) -> Result<()> {
        while self.pipes.spare() > 0 {
            let cpu = self.pipes.len() as u32;
            let path = format_args!("per_cpu/cpu{cpu}/trace_pipe_raw");
            let file = match folder.open(path, self.flags) {
                Err(Errno::ENOENT | Errno::ENODEV) => None,
                opened => Some(opened.cannot(format_args!("open {path}"))?),
            };
            self.pipes.push(file.map(|file| Pipe { cpu, file, lost: 0, took_total: false }));
        }
        Ok(())
    }

    /// Closes them all.
    pub fn close(&mut self) {
        self.pipes.clear();
    }

    /// Whether a CPU's is open.
    pub fn has(&self, cpu: u32) -> bool {
        matches!(self.pipes.get(cpu as usize), Some(Some(_)))
    }

    /// Reads a CPU's next page. Unlike `splice` and `poll`, a `read` that does not block also gives
    /// a page that is partly full, padded to its size. A CPU that was never online answers ENODEV.
    pub fn read(&mut self, folder: &Folder, cpu: u32, room: &mut [u8]) -> Option<Batch> {
        let pipe = self.pipes.get_mut(cpu as usize)?.as_mut()?;
        let length = read_up_to(&pipe.file, room).ok().filter(|&length| length > 0)?;
        let Ok(page) = Page::parse(&room[..length], self.layout) else {
            return Some(Batch { loss: Loss::UNCOUNTED, ..Batch::default() });
        };
        let start = self.layout.header_size();
        Some(Batch {
            stamp: page.stamp(),
            records: start..start + page.rest().len(),
            loss: page.missed().map(|missed| pipe.count(missed, folder)).unwrap_or_default(),
        })
    }

    /// The losses in a CPU's total that no page has told of.
    pub fn last_loss(&mut self, folder: &Folder, cpu: u32) -> Loss {
        let Some(Some(pipe)) = self.pipes.get_mut(cpu as usize) else { return Loss::default() };
        let kernel = pipe.unaccounted(folder).unwrap_or(0);
        pipe.lost += kernel;
        Loss { kernel, ..Loss::default() }
    }
}
