//! `/dev/dovetrace-probe`.

use core::num::NonZeroUsize;
use core::ptr::NonNull;
use std::os::fd::{AsRawFd, OwnedFd};

use dovetrace_shared::kernel::Record;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::ioctl::ioctl_num_type as Request;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::{request_code_none, request_code_read, request_code_write};

use super::ring::{RECORD_BYTES, Reader};
use crate::fault::{Context, Result, fault};
use crate::system::file::Folder;

const PATH: &str = "/dev/dovetrace-probe";
const VERSION: i32 = 1;

const GET_VERSION: Request = request_code_none!(0xd7, 0);
const GET_INFO: Request = request_code_read!(0xd7, 1, size_of::<Info>());
const SET_UP: Request = request_code_write!(0xd7, 2, size_of::<SetUp>());
const SWITCH: Request = request_code_none!(0xd7, 3);
const SET_LATE: Request = request_code_none!(0xd7, 4);

#[derive(Default)]
#[repr(C)]
struct Info {
    kinds: u64,
    cpus: u32,
    hardirq: u32,
    softirq: u32,
    out_of_band: u32,
}

#[repr(C)]
struct SetUp {
    kinds: u64,
    records: u32,
    unused: u32,
}

/// The probe, which no other agent can open meanwhile. Closing it takes its hooks out.
pub struct Device {
    file: OwnedFd,
    info: Info,
}

impl Device {
    /// Whether the probe is loaded.
    pub fn is_there() -> bool {
        Folder::CURRENT.has(format_args!("{PATH}"))
    }

    /// Opens the probe, if it is loaded.
    pub fn open() -> Result<Option<Self>> {
        let file = match Folder::CURRENT.open(format_args!("{PATH}"), OFlag::O_RDONLY) {
            Err(Errno::ENOENT | Errno::ENODEV) => return Ok(None),
            opened => opened.cannot(format_args!("open {PATH}"))?,
        };
        let mut device = Self { file, info: Info::default() };
        let version = device.ask(GET_VERSION, 0).cannot(format_args!("use {PATH}"))?;
        if version != VERSION {
            return Err(fault!(
                "the probe's layout is version {version}, and this agent reads version {VERSION}: \
                 take both from one release, as `dovetrace deploy --force --kernel FOLDER` does"
            ));
        }
        let mut info = Info::default();
        device.ask(GET_INFO, &raw mut info as usize).cannot(format_args!("use {PATH}"))?;
        device.info = info;
        Ok(Some(device))
    }

    fn ask(&self, request: Request, argument: usize) -> nix::Result<i32> {
        // SAFETY: where a request takes an address, the caller gives that of the structure whose
        // size is in the request. The kernel keeps none.
        Errno::result(unsafe { libc::ioctl(self.file.as_raw_fd(), request, argument) })
    }

    /// A bit for each kind of record that it can give.
    pub fn kinds(&self) -> u64 {
        self.info.kinds
    }

    /// A trace record's flags for a probe record's context.
    pub fn flags(&self, context: u32) -> u8 {
        let Info { hardirq, softirq, out_of_band, .. } = self.info;
        let flag = |mask: u32, flag: u8| if context & mask != 0 { flag } else { 0 };
        flag(hardirq, Record::HARDIRQ)
            | flag(softirq, Record::SOFTIRQ)
            | flag(out_of_band, Record::OUT_OF_BAND)
    }

    /// Hooks these kinds, switched off, with rings of at most this many bytes. It takes smaller
    /// ones where the kernel has no room.
    pub fn set_up(&self, kinds: u64, ring_bytes: u64) -> Result<Mapping> {
        const FEWEST: u32 = 64;
        let mut records = 1 << (ring_bytes / RECORD_BYTES as u64).max(FEWEST.into()).ilog2();
        loop {
            match self.ask(SET_UP, &SetUp { kinds, records, unused: 0 } as *const _ as usize) {
                Err(Errno::ENOMEM) if records > FEWEST => records /= 2,
                done => break done.map(drop).cannot(format_args!("set the probe up"))?,
            }
        }
        let bytes = (records as usize + 1) * RECORD_BYTES * self.info.cpus as usize;
        let length = NonZeroUsize::new(bytes).unwrap_or(NonZeroUsize::MIN);
        let (access, sharing) = (ProtFlags::PROT_READ, MapFlags::MAP_SHARED);
        // SAFETY: with no address given, the mapping replaces nothing.
        let start = unsafe { mmap(None, length, access, sharing, &self.file, 0) };
        let start = start.cannot(format_args!("map the probe's rings"))?;
        Ok(Mapping { start, bytes, records })
    }

    /// Starts or stops its writing.
    pub fn switch(&self, on: bool) -> Result<()> {
        self.ask(SWITCH, on.into()).map(drop).cannot(format_args!("start or stop the probe"))
    }

    /// Has it say where each timer interrupt landed that is later than this.
    pub fn set_late_ns(&self, ns: u32) {
        // It cannot fail.
        let _ = self.ask(SET_LATE, ns as usize);
    }
}

/// Every CPU's ring.
pub struct Mapping {
    start: NonNull<libc::c_void>,
    bytes: usize,
    records: u32,
}

impl Mapping {
    /// A reader for each CPU.
    ///
    /// # Safety
    ///
    /// None may be used after the mapping is dropped.
    pub unsafe fn readers(&self) -> impl Iterator<Item = Reader> {
        let offsets = (0..self.bytes).step_by((self.records as usize + 1) * RECORD_BYTES);
        // SAFETY: a ring with this many records is at each offset.
        offsets.map(|at| unsafe { Reader::new(self.start.byte_add(at).cast(), self.records) })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: its readers are not used again.
        let _ = unsafe { munmap(self.start, self.bytes) };
    }
}
