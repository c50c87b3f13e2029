//! The program on the board: reads tracefs into fixed rings, and streams or watches the events.
//!
//! The modules follow the data: [`sources`] feed the [`rings`] of a [`recording`], [`stream`] or
//! [`watch`] drains them and decides what to send, [`metadata`] adds what is needed to read it, and
//! [`link`] carries it. Imports run one way, in the order that `layers.rs` gives and tests. Nothing
//! allocates: see [`memory`].

// The standard library's own start allocates.
#![cfg_attr(not(test), no_main)]
#![cfg_attr(test, allow(dead_code, reason = "the tests have their own `main`"))]

mod fault;
mod flags;
#[cfg(test)]
mod layers;
mod link;
mod log;
mod memory;
mod metadata;
mod mode;
mod plan;
mod probe;
mod recording;
mod rings;
mod serve;
mod setup;
mod sources;
mod stream;
mod system;
mod tracefs;
mod watch;

use core::ffi::{CStr, c_char, c_int};

use dovetrace_shared::codec::Encoder;
use dovetrace_shared::wire::Sender;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use fault::{Context, Result, fault};
use flags::Command;
use system::file;

const VERSION: &str = concat!("dovetrace-agent ", env!("CARGO_PKG_VERSION"), "\n");
/// The exit status for bad usage, input or link, as the host has it.
const FAILURE: c_int = 2;

/// Both are too large for the stack, and all zeroes, so they take no room in the program's file.
static mut ENCODER: Encoder = Encoder::new();
static mut SENDER: Sender = Sender::new();

/// # Safety
///
/// The C library calls this once, with `count` strings that last as long as the process.
#[cfg_attr(not(test), unsafe(export_name = "main"))]
unsafe extern "C" fn start(count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: the caller vouches for the strings.
    let arguments =
        (1..count as usize).map(|index| unsafe { CStr::from_ptr(*arguments.add(index)) });
    let (encoder, sender) = (&raw mut ENCODER, &raw mut SENDER);
    // SAFETY: this runs once, and nothing else names these statics.
    let (encoder, sender) = unsafe { (&mut *encoder, &mut *sender) };
    match run(arguments, encoder, sender) {
        Ok(()) => 0,
        Err(fault) => {
            log::say(format_args!("{fault}"));
            FAILURE
        }
    }
}

fn run(
    arguments: impl Iterator<Item = &'static CStr> + Clone,
    encoder: &mut Encoder,
    sender: &'static mut Sender,
) -> Result<()> {
    if arguments.clone().any(|argument| argument.to_str().is_err()) {
        return Err(fault!("an argument is not UTF-8"));
    }
    let print = |text: &str| file::write_all(file::standard(libc::STDOUT_FILENO), text.as_bytes());
    let flags = match flags::parse(arguments.flat_map(CStr::to_str))? {
        Command::Help => return print(flags::HELP).cannot(format_args!("print")),
        Command::Version => return print(VERSION).cannot(format_args!("print")),
        Command::Run(flags) => flags,
    };
    system::signals::install();
    // Each CPU takes up to three descriptors.
    let files = Resource::RLIMIT_NOFILE;
    let _ = getrlimit(files).and_then(|(_, most)| setrlimit(files, most, most));
    serve::run(&flags, &mut link::Link::new(&flags, sender)?, encoder)
}
