//! Tagged messages and requests: whatever is read can be written in each dialect, and read again.

#![no_main]

use dovetrace_shared::wire::MAX_MESSAGE;
use dovetrace_shared::wire::tagged::{Dialect, Message, Request};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut out = vec![0; MAX_MESSAGE];
    if let Some(message) = Message::read(input).tagged {
        for dialect in [Dialect::Tagged, Dialect::Both] {
            let length = dialect.write(&message, &mut out).unwrap();
            let body = Message::read(&out[..length]);
            assert!(body.tagged.as_ref() == Some(&message) && !body.is_lacking);
        }
    }
    if let Some(request) = Request::read(input).tagged {
        let length = request.write(&mut out).unwrap();
        assert_eq!(Request::read(&out[..length]).tagged, Some(request));
    }
});
