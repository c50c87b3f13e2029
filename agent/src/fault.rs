//! Errors, in the plain words that the user reads.

use core::fmt::{self, Write};

use nix::errno::Errno;

/// What went wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(heapless::String<320>);

/// A result that the user may have to act on.
pub type Result<T, E = Fault> = core::result::Result<T, E>;

impl Fault {
    /// A fault with this text, or as much of it as fits.
    #[cold]
    pub fn new(text: fmt::Arguments<'_>) -> Self {
        let mut fault = Self(heapless::String::new());
        let _ = fault.write_fmt(text);
        fault
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.0
    }
}

impl Write for Fault {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // Paths and patterns come from outside, and the text goes to a terminal.
        let mut inert = text.chars().map(|c| if c.is_control() { '?' } else { c });
        inert.try_for_each(|c| self.0.push(c).map_err(|_| fmt::Error))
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
        Errno::EACCES | Errno::EPERM => "; run the agent as root",
        Errno::EADDRINUSE | Errno::EBUSY => "; another program, perhaps another agent, is using it",
        _ => "",
    };
    fault!("cannot {action}: {}{remedy}", errno.desc())
}
