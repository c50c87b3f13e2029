//! A capture. The frames are sealed here, or their CRC would stop every change.

#![no_main]

use dovetrace_fuzz::{analyse, frame, pieces};
use dovetrace_shared::wire::{Class, Header, MAGIC};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut capture, mut header) = (MAGIC.to_vec(), Header::plain(Class::Kept, 1));
    for (tag, body) in pieces(input) {
        header.class =
            [Class::Loose, Class::Kept, Class::Request, Class::Note][usize::from(tag & 3)];
        match tag >> 2 {
            1 => header = Header::plain(header.class, header.channel.wrapping_add(1)),
            2 => header.number = header.number.wrapping_add(1),
            3 => header.number = header.number.wrapping_sub(1),
            4 => header.sequence = header.sequence.wrapping_add(1),
            5 => (header.sequence, header.number) = (!header.sequence, !header.number),
            6 => capture.extend(body),
            _ => {}
        }
        capture.extend(frame(header, body));
        header.sequence = header.sequence.wrapping_add(1);
        header.number = header.number.wrapping_add((header.class == Class::Kept).into());
    }
    analyse(|consumer| dovetrace::capture::read(&mut &capture[..], consumer).ok());
});
