//! Trace text, and whatever else a FILE may turn out to be.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    dovetrace_fuzz::analyse(|consumer| {
        dovetrace::import::read_stream(&mut &input[..], consumer).ok()
    });
});
