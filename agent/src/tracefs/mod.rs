//! The kernel's tracing files, or a folder laid out like them.

pub mod formats;
pub mod instance;
pub mod references;
pub mod selection;
pub mod stacks;

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};

use dovetrace_shared::codec::MAX_CPUS;
use dovetrace_shared::cores::{self, Core};
use dovetrace_shared::kernel::PageLayout;

use crate::fault::{Context, Result, fault};
use crate::memory;
use crate::system::file::Folder;
use crate::system::text::{number, valid_text};

const MOUNT_POINT: &str = "/sys/kernel/tracing";

/// The top of tracefs.
pub struct Tracefs<'a> {
    /// Where it is.
    pub path: &'a str,
    /// Its folder.
    pub root: Folder,
    /// Whether it is the running kernel's, and not a replay.
    pub live: bool,
    /// The shape of its pages.
    pub layout: PageLayout,
    /// One more than the highest CPU number.
    pub cpus: usize,
}

impl<'a> Tracefs<'a> {
    /// The running kernel's, mounted if need be.
    pub fn live() -> Result<Self> {
        for path in [MOUNT_POINT, "/sys/kernel/debug/tracing"] {
            if Folder::CURRENT.has(format_args!("{path}/instances")) {
                return Self::open(path, true);
            }
        }
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        match mount(Some("tracefs"), MOUNT_POINT, Some("tracefs"), flags, None::<&str>) {
            Err(Errno::ENODEV | Errno::ENOENT) => Err(fault!(
                "there is no tracefs: the kernel needs CONFIG_FTRACE and \
                 CONFIG_ENABLE_DEFAULT_TRACERS, and /sys must be mounted"
            )),
            mounted => {
                mounted.cannot(format_args!("use tracefs at {MOUNT_POINT}"))?;
                Self::open(MOUNT_POINT, true)
            }
        }
    }

    /// A folder to replay.
    pub fn replay(path: &'a str) -> Result<Self> {
        Self::open(path, false)
    }

    fn open(path: &'a str, live: bool) -> Result<Self> {
        let root = Folder::CURRENT.folder(format_args!("{path}"));
        let root = root.cannot(format_args!("open the folder {path}"))?;
        let layout = layout(&root, path, live)?;
        let mut cpus = 0;
        let listed = root.list(format_args!("per_cpu"), &mut |name| {
            if let Some(cpu) = name.strip_prefix("cpu").and_then(number) {
                cpus = cpus.max(cpu.saturating_add(1));
            }
        });
        listed.cannot(format_args!("list {path}/per_cpu"))?;
        if !(1..=MAX_CPUS.into()).contains(&cpus) {
            return Err(fault!("{path}/per_cpu has {cpus} CPUs; the agent takes 1 to {MAX_CPUS}"));
        }
        Ok(Self { path, root, live, layout, cpus: cpus as usize })
    }

    /// The kernel's out-of-band core, or else Linux. One that was disabled at boot still has events.
    pub fn core(&self) -> &'static Core {
        let runs = |core: &&Core| {
            let is_disabled = core.files.as_ref().is_some_and(|files| {
                Folder::CURRENT.read(format_args!("{}", files.state), &mut [0; 8])
                    == Ok(b"disabled")
            });
            self.root.has(format_args!("events/{}", core.system)) && !(self.live && is_disabled)
        };
        cores::OUT_OF_BAND.iter().copied().find(runs).unwrap_or(&cores::linux::CORE)
    }

    /// Whether the kernel has Dovetail's interrupt pipeline.
    pub fn has_dovetail(&self) -> bool {
        self.root.has(format_args!("events/irq/irq_pipeline_entry"))
    }

    /// The name of the clock that a recording's stamps are on, if that is known.
    pub fn clock(&self) -> Option<heapless::String<32>> {
        if self.live {
            return "mono".try_into().ok();
        }
        let mut clocks = [0; 256];
        let clocks = self.root.text(format_args!("trace_clock"), &mut clocks)?;
        let chosen = clocks.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
        let name = chosen.map_or(clocks.trim_ascii(), |(name, _)| name);
        Some(name).filter(|name| !name.is_empty())?.try_into().ok()
    }
}

/// The shape of the pages. A new instance's have the size of a memory page, even where the top
/// level's have been made larger.
fn layout(folder: &Folder, path: &str, live: bool) -> Result<PageLayout> {
    let mut text = [0; 1024];
    let text = folder.read(format_args!("events/header_page"), &mut text);
    let text = text.cannot(format_args!("read {path}/events/header_page"))?;
    let layout = PageLayout::parse(valid_text(text), cfg!(target_endian = "big"));
    let layout = layout.map_err(|error| fault!("{path}: {error}"))?;
    Ok(if live { PageLayout { page_size: memory::page_size() as u32, ..layout } } else { layout })
}

/// How many events the kernel has lost on a CPU, by the `stats` in `folder`.
pub fn lost_events(folder: &Folder, cpu: u32) -> Option<u64> {
    let mut text = [0; 512];
    let text = folder.text(format_args!("per_cpu/cpu{cpu}/stats"), &mut text)?;
    let counts = text.split('\n').filter_map(|line| match line.split_once(':')? {
        ("overrun" | "commit overrun" | "dropped events", count) => number(count),
        _ => None,
    });
    counts.reduce(u64::saturating_add)
}
