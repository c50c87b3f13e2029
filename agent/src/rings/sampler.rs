//! Samples one CPU's stack with `perf_event_open`, and hands the samples out as trace pages.
//!
//! The timer is an in-band one. A sample that falls due out-of-band is taken afterwards, in Linux.

use core::num::NonZeroUsize;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU64, Ordering};
use std::os::fd::{FromRawFd, OwnedFd};

use dovetrace_shared::kernel::{PageLayout, Record};
use dovetrace_shared::wire::SAMPLE_ID;
use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use crate::fault::{Context, Result, fault};
use crate::system::clock::SECOND;

/// Where the frames start in a record that has the [`SAMPLE_ID`].
const FRAMES_AT: usize = 16;
/// The most frames in a sample.
const MAX_FRAMES: usize = 127;
/// The kernel's buffer for one CPU's samples: a power of two.
const BUFFER_BYTES: usize = 256 << 10;

// From include/uapi/linux/perf_event.h.
const TYPE_SOFTWARE: u32 = 1;
const SAMPLE_TID_TIME_CALLCHAIN: u64 = 1 << 1 | 1 << 2 | 1 << 5;
const WATERMARK: u32 = 14;
const USE_CLOCKID: u32 = 25;
const FD_CLOEXEC: libc::c_ulong = 8;
const RECORD_LOST: u32 = 2;
const RECORD_THROTTLE: u32 = 5;
const RECORD_SAMPLE: u32 = 9;
const CONTEXT_USER: u64 = -512_i64 as u64;
const CONTEXT_MAX: u64 = -4095_i64 as u64;
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;

/// `struct perf_event_attr` as of Linux 4.1. A `config` of 0 is the CPU's clock.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_watermark: u32,
    unused: [u32; 10],
    clockid: i32,
}

/// A sample's kernel frames and its user frames.
pub fn sampled_frames(
    record: Record<'_>,
) -> (impl Iterator<Item = u64>, impl Iterator<Item = u64>) {
    let (head, frames) = record.bytes.split_at_checked(FRAMES_AT).unwrap_or_default();
    let kernel = record.abi.unsigned(head.get(8..12).unwrap_or_default()) as usize;
    let frames = frames.chunks_exact(8).map(move |frame| record.abi.unsigned(frame));
    (frames.clone().take(kernel), frames.skip(kernel))
}

/// Compares two places in the buffer. A 32-bit kernel's count of bytes wraps at 4 GiB.
fn is_before(tail: u64, head: u64) -> bool {
    head.wrapping_sub(tail) as i32 > 0
}

/// One CPU's perf event and its buffer.
pub struct Sampler {
    _event: OwnedFd,
    mapping: NonNull<libc::c_void>,
    /// The mapping's first page describes the buffer after it.
    control_bytes: usize,
    lost: u64,
    was_throttled: bool,
}

impl Sampler {
    /// Starts sampling, unless the CPU is offline.
    pub fn open(cpu: u32, hz: u32) -> Result<Option<Self>> {
        let bit = |n: u32| if cfg!(target_endian = "big") { 1 << (63 - n) } else { 1_u64 << n };
        let attributes = Attributes {
            kind: TYPE_SOFTWARE,
            size: size_of::<Attributes>() as u32,
            sample_period: SECOND / u64::from(hz),
            sample_type: SAMPLE_TID_TIME_CALLCHAIN,
            flags: bit(WATERMARK) | bit(USE_CLOCKID),
            // Each wake-up costs the sampled CPU an interrupt, though no one waits.
            wakeup_watermark: BUFFER_BYTES as u32,
            clockid: libc::CLOCK_MONOTONIC,
            ..Attributes::default()
        };
        // SAFETY: the kernel reads `size` bytes of the attributes, and keeps no pointer.
        let opened = unsafe {
            libc::syscall(libc::SYS_perf_event_open, &raw const attributes, -1, cpu, -1, FD_CLOEXEC)
        };
        let event = match Errno::result(opened) {
            Err(Errno::ENODEV) => return Ok(None),
            Err(Errno::ENOSYS) => return Err(fault!("sampling needs CONFIG_PERF_EVENTS")),
            opened => opened.cannot(format_args!("sample CPU {cpu} with perf_event_open"))?,
        };
        // SAFETY: the descriptor is new, and has no other owner.
        let event = unsafe { OwnedFd::from_raw_fd(event as libc::c_int) };
        let control_bytes = crate::memory::page_size();
        let length = NonZeroUsize::MIN.saturating_add(control_bytes + BUFFER_BYTES - 1);
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: with no address given, the mapping replaces nothing.
        let mapping = unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, &event, 0) };
        let mapping = mapping.cannot(format_args!("map the samples of CPU {cpu}"))?;
        Ok(Some(Self { _event: event, mapping, control_bytes, lost: 0, was_throttled: false }))
    }

    /// A word of the mapping, which the kernel writes to at any time.
    fn shared(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: every caller's offset is a multiple of 8 inside the mapping, which lives as long.
        unsafe { self.mapping.byte_add(offset).cast().as_ref() }
    }

    /// Word `index` of the record at `position`.
    fn word(&self, position: u64, index: usize) -> u64 {
        let offset = ((position as usize).wrapping_add(8 * index) % BUFFER_BYTES) & !7;
        self.shared(self.control_bytes + offset).load(Ordering::Relaxed)
    }

    /// Moves samples into `page` while they fit, and gives its length, or 0 if there were none.
    pub fn read_page(&mut self, page: &mut [u8], layout: PageLayout) -> usize {
        let head = self.shared(DATA_HEAD).load(Ordering::Acquire);
        let mut tail = self.shared(DATA_TAIL).load(Ordering::Relaxed);
        let mut writer = PageWriter::new(page, layout);
        while is_before(tail, head) && writer.has_room() {
            let [a, b, c, d, _, _, e, f] = self.word(tail, 0).to_ne_bytes();
            match u32::from_ne_bytes([a, b, c, d]) {
                RECORD_SAMPLE => {
                    let [_, _, _, _, pid @ ..] = self.word(tail, 1).to_ne_bytes();
                    let chain = (0..self.word(tail, 3) as usize).map(|at| self.word(tail, 4 + at));
                    writer.sample(self.word(tail, 2), pid, chain);
                }
                // A loss belongs before a page.
                RECORD_LOST if !writer.is_empty() => break,
                RECORD_LOST => self.lost += self.word(tail, 2),
                RECORD_THROTTLE if !core::mem::replace(&mut self.was_throttled, true) => {
                    defmt::warn!(
                        "the kernel takes fewer samples than asked: lower the rate, or raise \
                         kernel.perf_event_max_sample_rate"
                    );
                }
                _ => {}
            }
            tail += u64::from(u16::from_ne_bytes([e, f]).max(8));
        }
        self.shared(DATA_TAIL).store(tail, Ordering::Release);
        if writer.is_empty() { 0 } else { writer.finish(core::mem::take(&mut self.lost)) }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives the sampler.
        let _ = unsafe { munmap(self.mapping, self.control_bytes + BUFFER_BYTES) };
    }
}

/// Writes samples as the kernel writes a ring-buffer page.
struct PageWriter<'a> {
    page: &'a mut [u8],
    layout: PageLayout,
    length: usize,
    stamp: u64,
}

impl<'a> PageWriter<'a> {
    /// A time extension, a record's two header words, the longest sample, and a count of losses.
    const MOST: usize = 16 + FRAMES_AT + 8 * MAX_FRAMES + 8;

    fn new(page: &'a mut [u8], layout: PageLayout) -> Self {
        Self { page, layout, length: layout.header_size(), stamp: 0 }
    }

    fn is_empty(&self) -> bool {
        self.length == self.layout.header_size()
    }

    fn has_room(&self) -> bool {
        self.length + Self::MOST <= self.page.len()
    }

    fn put(&mut self, bytes: &[u8]) {
        self.page[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    fn put_entry(&mut self, kind: u32, delta: u32, word: u32) {
        let header =
            if cfg!(target_endian = "big") { kind << 27 | delta } else { kind | delta << 5 };
        self.put([header, word].map(u32::to_ne_bytes).as_flattened());
    }

    /// Writes the low bytes of `number` as a kernel `long`.
    fn put_long(&mut self, number: u64) {
        match self.layout.abi.long_size {
            4 => self.put(&(number as u32).to_ne_bytes()),
            _ => self.put(&number.to_ne_bytes()),
        }
    }

    fn sample(&mut self, at_ns: u64, pid: [u8; 4], chain: impl Iterator<Item = u64> + Clone) {
        const TIME_EXTEND: u32 = 30;
        if self.is_empty() {
            self.page[..8].copy_from_slice(&at_ns.to_ne_bytes());
            self.stamp = at_ns;
        }
        let delta = at_ns.saturating_sub(self.stamp);
        self.stamp += delta;
        let is_frame = |&address: &u64| address < CONTEXT_MAX;
        let kernel = chain.clone().take_while(|&mark| mark != CONTEXT_USER).filter(is_frame);
        let frames = chain.filter(is_frame).take(MAX_FRAMES);
        self.put_entry(TIME_EXTEND, delta as u32 & ((1 << 27) - 1), (delta >> 27) as u32);
        self.put_entry(0, 0, (4 + FRAMES_AT + 8 * frames.clone().count()) as u32);
        let ([a, b], kernel) = (SAMPLE_ID.to_ne_bytes(), kernel.take(MAX_FRAMES).count() as u32);
        self.put([[a, b, 0, 0], pid, kernel.to_ne_bytes(), [0; 4]].as_flattened());
        frames.for_each(|address| self.put(&address.to_ne_bytes()));
    }

    fn finish(mut self, lost: u64) -> usize {
        const MISSED_AND_STORED: u64 = 3 << 30;
        let data = (self.length - self.layout.header_size()) as u64;
        self.put_long(lost);
        let length = core::mem::replace(&mut self.length, 8);
        self.put_long(data | if lost > 0 { MISSED_AND_STORED } else { 0 });
        length
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::kernel::{Abi, Missed, Page};

    use super::*;

    #[test]
    fn samples_are_found_after_a_32_bit_kernels_count_wraps() {
        const WRAP: u64 = 1 << 32;
        for (tail, head) in [(0, 8), (WRAP - 8, 16), (WRAP + 8, 16), (WRAP - 8, WRAP + 16)] {
            assert!(is_before(tail, head) && !is_before(head, tail), "{tail} {head}");
        }
        assert!(!is_before(WRAP + 16, 16));
    }

    #[test]
    fn samples_read_back_as_a_page() {
        assert_eq!(size_of::<Attributes>(), 96);
        let layout = PageLayout { abi: Abi { long_size: 4, big_endian: false }, page_size: 4096 };
        let mut bytes = [0xff; 4096];
        let mut writer = PageWriter::new(&mut bytes, layout);
        writer.sample(5, 7_i32.to_ne_bytes(), [-128_i64 as u64, 1, 2, CONTEXT_USER, 3].into_iter());
        writer.sample(9 * SECOND, 8_i32.to_ne_bytes(), [CONTEXT_USER, 4].into_iter());
        let length = writer.finish(6);
        let page = Page::parse(&bytes[..length], layout).unwrap();
        assert_eq!(page.missed(), Some(Missed { count: Some(6) }));
        let samples = page.map(|(at_ns, record)| {
            let (kernel, user) = sampled_frames(record);
            (at_ns, record.pid(), kernel.collect(), user.collect())
        });
        let expected = [(5, 7, vec![1, 2], vec![3]), (9 * SECOND, 8, vec![], vec![4])];
        assert_eq!(samples.collect::<Vec<_>>(), expected);
    }
}
