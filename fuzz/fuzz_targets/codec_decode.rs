//! Blocks that no encoder wrote.

#![no_main]

use std::cell::RefCell;

use dovetrace_fuzz::pieces;
use dovetrace_shared::codec::{Block, Decoder, MAX_CPUS};

thread_local!(static DECODER: RefCell<Decoder> = const { RefCell::new(Decoder::new()) });

libfuzzer_sys::fuzz_target!(|input: &[u8]| DECODER.with_borrow_mut(|decoder| {
    decoder.lose_sync();
    for (_, bytes) in pieces(input) {
        let _ = decoder.feed(Block { bytes });
        while let Ok(Some(event)) = decoder.next_event() {
            assert!(event.cpu < MAX_CPUS);
        }
    }
}));
