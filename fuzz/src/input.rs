//! How a fuzzer's bytes are cut up, and how seeds are put together.

use std::borrow::Cow;

/// Pieces, each after a tag byte and its 16-bit length.
pub fn pieces(mut input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, low, high], rest) = input.split_first_chunk()?;
        let body;
        (body, input) = rest.split_at(rest.len().min(u16::from_le_bytes([low, high]).into()));
        Some((tag, body))
    })
}

/// One of the [`pieces`].
pub fn piece(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u16).to_le_bytes(), body].concat()
}

/// Events, each a piece whose tag is its CPU, and which starts with its time since the last.
pub fn events(input: &[u8]) -> impl Iterator<Item = (u32, u64, &[u8])> {
    pieces(input).scan(0u64, |at_ns, (cpu, body)| {
        let (step, record) = body.split_first_chunk().unwrap_or((&[0; 8], body));
        *at_ns = at_ns.wrapping_add(u64::from_le_bytes(*step));
        Some((cpu.into(), *at_ns, record))
    })
}

/// One of the [`events`].
pub fn event_piece(cpu: u32, step_ns: u64, record: &[u8]) -> Vec<u8> {
    piece(cpu as u8, &[&step_ns.to_le_bytes()[..], record].concat())
}

/// The text before the first NUL, and the bytes after it.
pub fn text_and_record(input: &[u8]) -> (Cow<'_, str>, &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    (String::from_utf8_lossy(parts.next().unwrap_or_default()), parts.next().unwrap_or_default())
}
