//! Marks the phases of a real-time loop for dovetrace, with no system call.
//!
//! ```no_run
//! # fn wait_for_the_next_cycle() {}
//! let _attached = dovetrace_marks::attach(); // once in each thread, before its loop
//! loop {
//!     wait_for_the_next_cycle();
//!     dovetrace_marks::mark("read"); // lasts until the next mark
//!     dovetrace_marks::mark("control"); // lasts until the cycle ends
//!     dovetrace_marks::begin("solver"); // nests
//!     dovetrace_marks::end();
//! }
//! ```
//!
//! A mark reads `CLOCK_MONOTONIC` and stores into the thread's own ring, which the agent reads if one
//! runs. In a thread that is not attached it does nothing. `dovetrace.h` does the same for C, and
//! gives the ring's layout and its limits. A thread uses one or the other.

use std::cell::Cell;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

const FOLDER: &str = "/dev/shm";
const PREFIX: &str = "dovetrace-marks";
const VERSION: u32 = 1;
const MARKS: usize = 8192;

#[repr(C)]
struct Entry {
    ns: u64,
    kind: u8,
    name: [u8; 31],
}

#[repr(C)]
struct Ring {
    version: u32,
    cpu: u32,
    head: AtomicU32,
    unused: [u8; 116],
    entries: [Entry; MARKS],
}

thread_local! {
    static RING: Cell<*mut Ring> = const { Cell::new(ptr::null_mut()) };
}

/// Ends the current phase and begins another. A name has up to 31 bytes.
#[inline]
pub fn mark(name: &str) {
    store(b'M', name);
}

/// Begins a phase inside the current one.
#[inline]
pub fn begin(name: &str) {
    store(b'B', name);
}

/// Ends the current phase.
#[inline]
pub fn end() {
    store(b'E', "");
}

#[inline]
fn store(kind: u8, text: &str) {
    // SAFETY: the pointer is set only while its ring is mapped, and no other thread has it.
    let Some(ring) = (unsafe { RING.get().as_mut() }) else { return };
    let (head, length) = (*ring.head.get_mut(), text.len().min(31));
    let entry = &mut ring.entries[head as usize % MARKS];
    *entry = Entry { ns: now_ns(), kind, name: [0; _] };
    entry.name[..length].copy_from_slice(&text.as_bytes()[..length]);
    ring.head.store(head.wrapping_add(1), Ordering::Release);
}

#[inline]
fn now_ns() -> u64 {
    // SAFETY: zeroes are a valid time, and the call writes only to that.
    let now = unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now);
        now
    };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// A thread's ring. Its marks do nothing once this is dropped.
#[derive(Debug)]
#[must_use = "the thread is attached only while this lives"]
pub struct Attached {
    ring: *mut Ring,
    /// The empty file by which the agent finds it.
    path: String,
    _memfd: File,
}

impl Drop for Attached {
    fn drop(&mut self) {
        // After a fork, the file is the parent's.
        if RING.get() == self.ring {
            forget();
            let _ = fs::remove_file(&self.path);
        }
        // SAFETY: nothing points into the mapping any more.
        unsafe { libc::munmap(self.ring.cast(), size_of::<Ring>()) };
    }
}

extern "C" fn forget() {
    RING.set(ptr::null_mut());
}

/// Gives the calling thread a ring of 320 KiB. This makes system calls, so call it before the
/// real-time work, once the thread is on its CPU.
///
/// # Errors
///
/// If the thread is attached already, memory is short, or `/dev/shm` cannot be written to.
pub fn attach() -> io::Result<Attached> {
    if !RING.get().is_null() {
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, "the thread is attached already"));
    }
    sweep();
    let (stamp, size) = (now_ns(), size_of::<Ring>());
    let name = CString::new(format!("{PREFIX}.{stamp}"))?;
    // SAFETY: the kernel only reads the name.
    let fd = unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and has no other owner.
    let memfd = unsafe { File::from_raw_fd(fd as libc::c_int) };
    memfd.set_len(size as u64)?;
    let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, memfd.as_raw_fd());
    // SAFETY: with no address given, the mapping replaces nothing.
    let memory = unsafe { libc::mmap(ptr::null_mut(), size, access, libc::MAP_SHARED, fd, 0) };
    if memory == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    let ring = memory.cast::<Ring>();
    // SAFETY: the mapping is a ring's size. Writing all of it keeps any mark from faulting.
    let tid = unsafe {
        ring.write_bytes(0, 1);
        libc::mlock(memory, size);
        ((*ring).version, (*ring).cpu) = (VERSION, libc::sched_getcpu() as u32);
        libc::syscall(libc::SYS_gettid)
    };
    let path = format!("{FOLDER}/{PREFIX}.{tid}.{fd}.{stamp}");
    let attached = Attached { ring, path, _memfd: memfd };
    File::create_new(&attached.path)?;
    static AT_FORK: Once = Once::new();
    // SAFETY: the handler only writes a thread-local pointer.
    AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forget)) });
    RING.set(ring);
    Ok(attached)
}

/// Removes the empty files of threads that were killed.
fn sweep() {
    for file in fs::read_dir(FOLDER).into_iter().flatten().flatten() {
        let name = file.file_name();
        if let [PREFIX, tid, fd, _] = name.to_string_lossy().split('.').collect::<Vec<_>>()[..]
            && Path::new(&format!("/proc/{tid}/fd/{fd}")).try_exists().is_ok_and(|exists| !exists)
        {
            let _ = fs::remove_file(file.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_stored_in_version_1_of_the_layout_and_nothing_is_left_behind() {
        mark("before");
        let attached = attach().unwrap();
        assert!(attach().is_err());
        let before_ns = now_ns();
        begin("a name that has more than thirty bytes");
        end();
        let bytes = fs::read(format!("/proc/self/fd/{}", attached._memfd.as_raw_fd())).unwrap();
        assert_eq!(bytes.len(), 128 + 8192 * 40);
        assert_eq!([&bytes[..4], &bytes[8..12]], [1_u32, 2].map(u32::to_ne_bytes));
        let at_ns = u64::from_ne_bytes(bytes[128..136].try_into().unwrap());
        assert!((before_ns..=now_ns()).contains(&at_ns));
        assert_eq!(&bytes[136..168], b"Ba name that has more than thirt");
        assert_eq!(&bytes[176..178], b"E\0");
        let path = attached.path.clone();
        assert!(Path::new(&path).exists());
        drop(attached);
        mark("after");
        assert!(!Path::new(&path).exists());
    }
}
