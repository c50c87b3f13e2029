//! A trace.dat of either version.

#![no_main]

use std::io::Cursor;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    dovetrace_fuzz::analyse(|consumer| {
        dovetrace::import::dat::read(&mut Cursor::new(input), consumer).ok()
    });
});
