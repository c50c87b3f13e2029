//! The agent's own log: defmt frames for the host, and plain words for the board's terminal.

use core::fmt::{Arguments, Write};
use std::sync::Mutex;

use crate::system::file;

/// The frames that wait for a host. One that does not fit is left out.
struct Pending {
    encoder: defmt::Encoder,
    bytes: heapless::Vec<u8, 512>,
    /// How many of the bytes are whole frames.
    whole: usize,
    overflowed: bool,
}

static PENDING: Mutex<Pending> = Mutex::new(Pending {
    encoder: defmt::Encoder::new(),
    bytes: heapless::Vec::new(),
    whole: 0,
    overflowed: false,
});

fn with_pending(act: impl FnOnce(&mut Pending)) {
    if let Ok(mut pending) = PENDING.lock() {
        act(&mut pending);
    }
}

fn encode(step: impl FnOnce(&mut defmt::Encoder, &mut dyn FnMut(&[u8]))) {
    with_pending(|Pending { encoder, bytes, overflowed, .. }| {
        step(encoder, &mut |part| *overflowed |= bytes.extend_from_slice(part).is_err());
    });
}

#[defmt::global_logger]
struct Logger;

defmt::timestamp!("");

// SAFETY: the agent has one thread, and its signal handler does not log.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        encode(|encoder, out| encoder.start_frame(out));
    }

    unsafe fn write(bytes: &[u8]) {
        encode(|encoder, out| encoder.write(bytes, out));
    }

    unsafe fn release() {
        encode(|encoder, out| encoder.end_frame(out));
        with_pending(|pending| {
            if core::mem::take(&mut pending.overflowed) {
                pending.bytes.truncate(pending.whole);
            }
            pending.whole = pending.bytes.len();
        });
    }

    unsafe fn flush() {}
}

/// Takes the frames logged since the last call.
pub fn take() -> heapless::Vec<u8, 512> {
    let mut taken = heapless::Vec::new();
    with_pending(|pending| (taken, pending.whole) = (core::mem::take(&mut pending.bytes), 0));
    taken
}

/// The id that the linker gave this build, by which a host finds the table of its log messages.
pub fn build_id() -> &'static [u8] {
    /// The note's header and its owner's name come before a SHA-1.
    type Note = [u8; 16 + 20];
    unsafe extern "C" {
        static BUILD_ID_NOTE: Note;
    }
    // SAFETY: `log-table.ld` puts the symbol at the note, which is loaded and never written.
    unsafe { &BUILD_ID_NOTE[16..] }
}

/// Writes a line on the board's own terminal.
pub fn say(text: Arguments<'_>) {
    let mut line = heapless::String::<512>::new();
    let _ = writeln!(line.as_mut_view(), "dovetrace-agent: {text}");
    let _ = file::write_all(file::standard(libc::STDERR_FILENO), line.as_bytes());
}
