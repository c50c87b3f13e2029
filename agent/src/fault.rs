//! Errors, in the plain words that the user reads.

use core::ffi::CStr;
use core::fmt::{self, Write};

use nix::errno::Errno;

use crate::system::text::valid_text;

/// What went wrong, and what to do about it.
pub type Words = heapless::String<320>;

/// An error.
#[derive(Clone, Debug)]
pub struct Fault(Words);

/// A result that the user may have to act on.
pub type Result<T, E = Fault> = core::result::Result<T, E>;

impl Fault {
    /// A fault with this text, or as much of it as fits.
    #[cold]
    pub fn new(text: fmt::Arguments<'_>) -> Self {
        let mut words = Inert(Words::new());
        let _ = words.write_fmt(text);
        Self(words.0)
    }

    /// Its words.
    pub fn words(self) -> Words {
        self.0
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
