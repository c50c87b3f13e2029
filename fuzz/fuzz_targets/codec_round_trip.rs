//! Any events come back from the codec as they went in.

#![no_main]

use dovetrace_fuzz::{ABIS, events, round_trip};
use dovetrace_shared::codec::Layout;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let sent: Vec<_> = events(input).collect();
    let got = round_trip(&sent, ABIS[input.len() % ABIS.len()], &Layout::OPAQUE);
    assert!(got.iter().map(|(cpu, at_ns, bytes)| (*cpu, *at_ns, &bytes[..])).eq(sent));
});
