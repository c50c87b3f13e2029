//! Errors, in the plain words that the user reads.

use core::cell::Cell;
use core::ffi::CStr;
use core::fmt::{self, Write};
use core::mem::ManuallyDrop;

use nix::errno::Errno;

use crate::system::text::valid_text;

/// Says that something went wrong. As with `errno`, the [words](Self::words) are those of the latest
/// fault: carrying them through every `?` would make the program a tenth larger.
#[derive(Debug)]
pub struct Fault(());

/// What went wrong, and what to do about it.
pub type Words = heapless::String<320>;

/// A result that the user may have to act on.
pub type Result<T, E = Fault> = core::result::Result<T, E>;

thread_local! {
    // To register a destructor, the C library would allocate.
    static LATEST: Cell<ManuallyDrop<Words>> = const { Cell::new(ManuallyDrop::new(Words::new())) };
}

impl Fault {
    /// A fault with this text, or as much of it as fits.
    #[cold]
    pub fn new(text: fmt::Arguments<'_>) -> Self {
        let mut words = Inert(Words::new());
        let _ = words.write_fmt(text);
        let _ = LATEST.try_with(|latest| latest.set(ManuallyDrop::new(words.0)));
        Self(())
    }

    /// Its words. Take them before anything else can fail.
    pub fn words(self) -> Words {
        ManuallyDrop::into_inner(LATEST.try_with(Cell::take).unwrap_or_default())
    }
}

/// Paths and patterns come from outside, and the words go to a terminal.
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
