//! Errors, in the plain words that the user reads.

use core::ffi::CStr;
use core::fmt::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::errno::Errno;

use crate::system::text::valid_text;

/// What went wrong, and what to do about it.
pub type Words = heapless::String<320>;

/// The words of the faults that exist. A free place is empty. The agent has a few at a time.
static PLACES: Mutex<[Words; 64]> = Mutex::new([const { Words::new() }; _]);

fn places() -> MutexGuard<'static, [Words; 64]> {
    PLACES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An error. Like a `Box`, it owns its words and does not hold them: copying them at each `?` would
/// take 30 KiB of code.
pub struct Fault(u8);

/// A result that the user may have to act on.
pub type Result<T, E = Fault> = core::result::Result<T, E>;

impl Fault {
    /// A fault with this text, or as much of it as fits.
    #[cold]
    pub fn new(text: fmt::Arguments<'_>) -> Self {
        let mut words = Inert(Words::new());
        let _ = words.write_fmt(text);
        let mut places = places();
        let free = places.iter_mut().zip(0..).find(|(place, _)| place.is_empty());
        let Some((place, index)) = free.filter(|_| !words.0.is_empty()) else {
            return Self(u8::MAX);
        };
        *place = words.0;
        Self(index)
    }

    /// Its words.
    pub fn words(&self) -> Words {
        let words = places().get(usize::from(self.0)).cloned();
        words.unwrap_or_else(|| "too many errors at once".try_into().unwrap_or_default())
    }
}

impl Drop for Fault {
    #[cold]
    fn drop(&mut self) {
        if let Some(place) = places().get_mut(usize::from(self.0)) {
            place.clear();
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words())
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Replaces control characters: paths and patterns come from outside, and the text goes to a
/// terminal.
struct Inert(Words);

impl Write for Inert {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let words = self.0.as_mut_view();
        text.chars().try_for_each(|c| words.write_char(if c.is_control() { '?' } else { c }))
    }
}

/// Makes a [`Fault`] from a format string.
macro_rules! fault {
    ($($text:tt)*) => { $crate::fault::Fault::new(format_args!($($text)*)) };
}
pub(crate) use fault;

/// Says what a failed system call was for.
pub trait Context<T> {
    /// Gives the fault "cannot `action`: the system's reason".
    fn cannot(self, action: fmt::Arguments<'_>) -> Result<T>;
}

impl<T> Context<T> for nix::Result<T> {
    fn cannot(self, action: fmt::Arguments<'_>) -> Result<T> {
        self.map_err(|errno| explain(errno, action))
    }
}

#[cold]
fn explain(errno: Errno, action: fmt::Arguments<'_>) -> Fault {
    let remedy = match errno {
        Errno::EPERM if nix::unistd::geteuid().is_root() => {
            "; the kernel's lockdown or a container forbids it"
        }
        Errno::EACCES | Errno::EPERM => "; run the agent as root",
        Errno::EADDRINUSE | Errno::EBUSY => "; another program, perhaps another agent, is using it",
        _ => "",
    };
    fault!("cannot {action}: {}{remedy}", reason(errno))
}

/// The C library's words for an error. Those of nix would take 7 KiB of the program.
pub fn reason(errno: Errno) -> &'static str {
    // SAFETY: for a number that it knows, as every `Errno` is, it gives a constant string.
    valid_text(unsafe { CStr::from_ptr(libc::strerror(errno as i32)) }.to_bytes())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_fault_keeps_its_own_words_and_frees_their_place() {
        let first = fault!("the first");
        for number in 0..1000 {
            let later = fault!("number {number},\nafter {first}");
            assert_eq!(later.words(), *format!("number {number},?after the first"));
        }
        assert_eq!(first.words(), "the first");
    }
}
