//! A format, a NUL, and a record: the codec must keep every field that the format declares.

#![no_main]

use dovetrace_fuzz::{ABIS, round_trip, text_and_record};
use dovetrace_shared::codec::Layout;
use dovetrace_shared::kernel::{Format, Record};
use dovetrace_shared::track::Binding;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, bytes) = text_and_record(input);
    let abi = ABIS[input.len() % ABIS.len()];
    let Ok(format) = Format::parse(&text, abi) else { return };
    let _ = Binding::of(&format);
    let sent = Record { bytes, abi };
    let decoded = round_trip(&[(0, 0, bytes), (0, 0, bytes)], abi, &Layout::of(&format));
    for (_, _, bytes) in &decoded {
        let got = Record { bytes, abi };
        for field in format.fields().flatten().map(|declared| declared.field) {
            assert_eq!(
                (got.signed(field), got.text(field)),
                (sent.signed(field), sent.text(field))
            );
            assert!(got.array(field).eq(sent.array(field)));
        }
    }
});
