//! A format, a NUL, and a record to print by it.

#![no_main]

use dovetrace::output::events::Printer;
use dovetrace::stream::{Catalog, Event, EventFormat};
use dovetrace_fuzz::{ABIS, text_and_record};
use dovetrace_shared::kernel::Record;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, bytes) = text_and_record(input);
    for abi in [ABIS[0], ABIS[3]] {
        let Ok(format) = EventFormat::parse("fuzz", &text, abi) else { return };
        let (record, mut catalog) = (Record { bytes, abi }, Catalog::default());
        // `bprint` and its like take their format from an address in the record.
        if let Some(address) = format.field("fmt").or(format.field("str")) {
            catalog
                .strings
                .insert(record.unsigned(address), text.lines().last().unwrap_or_default().into());
        }
        let line =
            Printer::default().line(&Event { cpu: 0, at_ns: 0, format: &format, record }, &catalog);
        assert!(!line.contains('\x1b'));
    }
});
