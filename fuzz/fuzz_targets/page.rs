//! A ring-buffer page of each word size and byte order, and the text that describes one.

#![no_main]

use dovetrace_fuzz::ABIS;
use dovetrace_shared::kernel::{Page, PageLayout};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = PageLayout::parse(&String::from_utf8_lossy(input), false);
    for abi in ABIS {
        let Ok(page) = Page::parse(input, PageLayout { abi, page_size: 4096 }) else { continue };
        let bytes: usize = page.map(|(_, record)| 4 + record.bytes.len()).sum();
        assert!(bytes <= input.len());
    }
});
