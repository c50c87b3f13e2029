//! An event of `perf_event_open` on one CPU, and the buffer that the kernel writes its samples to.

use core::num::NonZeroUsize;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU64, Ordering};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use crate::fault::{Context, Result, fault};

// From include/uapi/linux/perf_event.h.
pub const RECORD_SAMPLE: u32 = 9;
pub const DISABLED: u64 = flag(0);
const WATERMARK: u64 = flag(14);
const USE_CLOCKID: u64 = flag(25);
const FD_CLOEXEC: libc::c_ulong = 8;
const IOC_ENABLE: u32 = 0x2400;
const IOC_DISABLE: u32 = 0x2401;
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;

/// A member of the attributes' bit field.
const fn flag(number: u32) -> u64 {
    1 << if cfg!(target_endian = "big") { 63 - number } else { number }
}

/// `struct perf_event_attr` as of Linux 4.1.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Attributes {
    pub kind: u32,
    pub size: u32,
    pub config: u64,
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    pub wakeup_watermark: u32,
    pub unused: [u32; 7],
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
}

const _: () = assert!(size_of::<Attributes>() == 96);

/// Compares two places in the buffer. A 32-bit kernel's count of bytes wraps at 4 GiB.
pub fn is_before(tail: u64, head: u64) -> bool {
    head.wrapping_sub(tail) as i32 > 0
}

/// One CPU's event and its buffer.
pub struct Buffer {
    event: OwnedFd,
    mapping: NonNull<libc::c_void>,
    /// The mapping's first page describes the buffer after it.
    control_bytes: usize,
    bytes: usize,
}

impl Buffer {
    /// Sets an event up on the monotonic clock, unless the CPU is offline. `bytes` is a power of
    /// two, and `purpose` follows "cannot" in a fault.
    pub fn open(cpu: u32, event: &Attributes, bytes: usize, purpose: &str) -> Result<Option<Self>> {
        let attributes = Attributes {
            size: size_of::<Attributes>() as u32,
            flags: event.flags | WATERMARK | USE_CLOCKID,
            // As few wake-ups as possible: each costs the sampled CPU an interrupt, though no one
            // waits.
            wakeup_watermark: bytes as u32,
            clockid: libc::CLOCK_MONOTONIC,
            ..*event
        };
        // SAFETY: the kernel reads `size` bytes of the attributes, and keeps no pointer.
        let opened = unsafe {
            libc::syscall(libc::SYS_perf_event_open, &raw const attributes, -1, cpu, -1, FD_CLOEXEC)
        };
        let event = match Errno::result(opened) {
            Err(Errno::ENODEV) => return Ok(None),
            Err(Errno::ENOSYS) => {
                return Err(fault!("cannot {purpose}: that needs CONFIG_PERF_EVENTS"));
            }
            opened => opened.cannot(format_args!("{purpose} with perf_event_open on CPU {cpu}"))?,
        };
        // SAFETY: the descriptor is new, and has no other owner.
        let event = unsafe { OwnedFd::from_raw_fd(event as libc::c_int) };
        let control_bytes = crate::memory::page_size();
        let length = NonZeroUsize::MIN.saturating_add(control_bytes + bytes - 1);
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: with no address given, the mapping replaces nothing.
        let mapping = unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, &event, 0) };
        let mapping = mapping.cannot(format_args!("map the samples of CPU {cpu}"))?;
        Ok(Some(Self { event, mapping, control_bytes, bytes }))
    }

    /// Enables or disables the event, which interrupts its CPU.
    pub fn switch(&self, on: bool) -> nix::Result<()> {
        let request = if on { IOC_ENABLE } else { IOC_DISABLE };
        // SAFETY: these requests touch no memory.
        Errno::result(unsafe { libc::ioctl(self.event.as_raw_fd(), request as _, 0) }).map(drop)
    }

    /// A word of the mapping, which the kernel writes to at any time.
    fn shared(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: every caller's offset is a multiple of 8 inside the mapping, which lives as long.
        unsafe { self.mapping.byte_add(offset).cast().as_ref() }
    }

    /// Where the unread records start and end.
    pub fn unread(&self) -> (u64, u64) {
        let head = self.shared(DATA_HEAD).load(Ordering::Acquire);
        (self.shared(DATA_TAIL).load(Ordering::Relaxed), head)
    }

    /// Lets the kernel write over all before `position`.
    pub fn release(&self, position: u64) {
        self.shared(DATA_TAIL).store(position, Ordering::Release);
    }

    /// The type of the record at `position`, and where the next one starts.
    pub fn header(&self, position: u64) -> (u32, u64) {
        let [a, b, c, d, _, _, e, f] = self.word(position, 0).to_ne_bytes();
        (u32::from_ne_bytes([a, b, c, d]), position + u64::from(u16::from_ne_bytes([e, f]).max(8)))
    }

    /// Word `index` of the record at `position`.
    pub fn word(&self, position: u64, index: usize) -> u64 {
        let offset = (position as usize).wrapping_add(8 * index) & (self.bytes - 8);
        self.shared(self.control_bytes + offset).load(Ordering::Relaxed)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives the buffer.
        let _ = unsafe { munmap(self.mapping, self.control_bytes + self.bytes) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_found_after_a_32_bit_kernels_count_wraps() {
        const WRAP: u64 = 1 << 32;
        for (tail, head) in [(0, 8), (WRAP - 8, 16), (WRAP + 8, 16), (WRAP - 8, WRAP + 16)] {
            assert!(is_before(tail, head) && !is_before(head, tail), "{tail} {head}");
        }
        assert!(!is_before(WRAP + 16, 16));
    }
}
