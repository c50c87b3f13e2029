//! Events, one to a line, as the kernel prints them.

mod comment;
mod details;
mod excerpts;
mod flags;
mod json;
pub mod print_format;

use crate::stream::{Catalog, Event, EventFormat};
use crate::text::inert;
pub use comment::comment;
use details::Details;
pub use excerpts::Excerpts;
use flags::Flags;
pub use json::item_json;
use print_format::decimal;

/// Prints events. It compiles each format when it first meets it, so keep one for a whole stream.
#[derive(Debug, Default)]
pub struct Printer {
    /// Whether stamps have nine decimals, in place of the kernel's six.
    pub nanoseconds: bool,
    compiled: Vec<Option<Box<Compiled>>>,
    flags: Flags,
}

#[derive(Debug)]
struct Compiled {
    /// Where its format's text lies: a restart can give the id to another.
    origin: (usize, usize),
    details: Details,
}

impl Printer {
    /// An event's line, safe for a terminal and without its end. A stack has a line for each frame.
    pub fn line(&mut self, event: &Event<'_>, catalog: &Catalog) -> String {
        let mut line = Vec::new();
        self.write_line(event, catalog, &mut line);
        String::from_utf8_lossy(&line).into_owned()
    }

    /// What follows the event's name in its [`line`](Self::line).
    pub fn details(&mut self, event: &Event<'_>, catalog: &Catalog) -> String {
        let mut text = Vec::new();
        let details = compiled(&mut self.compiled, event);
        details.write(event, catalog, &mut text);
        disarm(&mut text, 0);
        write_frames(details, event, catalog, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Adds an event's [`line`](Self::line) to `out`.
    pub fn write_line(&mut self, event: &Event<'_>, catalog: &Catalog, out: &mut Vec<u8>) {
        let (start, pid) = (out.len(), event.record.pid());
        let task = catalog.names.saved_task(pid).unwrap_or("<...>");
        out.resize(start + 16_usize.saturating_sub(task.len()), b' ');
        out.extend_from_slice(task.as_bytes());
        out.push(b'-');
        let pid_at = out.len();
        out.extend_from_slice(itoa::Buffer::new().format(pid).as_bytes());
        out.resize(out.len().max(pid_at + 7), b' ');
        out.extend_from_slice(b" [");
        decimal(event.cpu.into(), 3, b'0', out);
        out.extend_from_slice(b"] ");
        let details = compiled(&mut self.compiled, event);
        self.flags.write(details, event, catalog, out);
        write_stamp(event.at_ns, self.nanoseconds, out);
        if details.is_named {
            out.extend_from_slice(event.format.name.as_bytes());
            out.extend_from_slice(b": ");
        }
        details.write(event, catalog, out);
        disarm(out, start);
        write_frames(details, event, catalog, out);
    }

    /// The instant that a line shows for a stamp.
    pub fn shown_ns(&self, at_ns: u64) -> u64 {
        if self.nanoseconds { at_ns } else { micros(at_ns) * 1000 }
    }
}

fn compiled<'a>(all: &'a mut Vec<Option<Box<Compiled>>>, event: &Event<'_>) -> &'a Details {
    let EventFormat { id, text, .. } = event.format;
    let (id, origin) = (usize::from(*id), (text.as_ptr().addr(), text.len()));
    if all.len() <= id {
        all.resize_with(id + 1, || None);
    }
    all[id].take_if(|known| known.origin != origin);
    let compile =
        || Box::new(Compiled { origin, details: Details::of(event.format, event.record.abi) });
    &all[id].get_or_insert_with(compile).details
}

fn micros(at_ns: u64) -> u64 {
    at_ns.saturating_add(500) / 1000
}

fn write_stamp(at_ns: u64, nanoseconds: bool, out: &mut Vec<u8>) {
    let (seconds, fraction, digits) = match nanoseconds {
        true => (at_ns / 1_000_000_000, at_ns % 1_000_000_000, 9),
        false => (micros(at_ns) / 1_000_000, micros(at_ns) % 1_000_000, 6),
    };
    out.push(b' ');
    decimal(seconds, 5, b' ', out);
    out.push(b'.');
    decimal(fraction, digits, b'0', out);
    out.extend_from_slice(b": ");
}

fn write_frames(details: &Details, event: &Event<'_>, catalog: &Catalog, out: &mut Vec<u8>) {
    for address in details.frames(event) {
        out.push(b'\n');
        let start = out.len();
        out.extend_from_slice(b" => ");
        details.write_frame(address, event, catalog, out);
        disarm(out, start);
    }
}

/// Makes what was written from `start` on safe for a terminal. Some formats have tabs, which stay.
fn disarm(out: &mut Vec<u8>, start: usize) {
    while out.len() > start && out.pop_if(|byte| *byte == b'\n').is_some() {}
    // With no early exit, the compiler checks many bytes at a time.
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) | (byte == b'\t');
    if !out[start..].iter().fold(true, |all, &byte| all & is_plain(byte)) {
        let text = String::from_utf8_lossy(&out.split_off(start)).into_owned();
        let columns: Vec<_> = text.split('\t').map(inert).collect();
        out.extend_from_slice(columns.join("\t").as_bytes());
    }
}
