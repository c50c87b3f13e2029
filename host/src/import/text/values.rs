//! Printed values, back as numbers.

/// Whether `text` is one or more decimal digits.
pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A decimal fraction such as `8.591998` or `.5`, times ten to the power of `digits`.
pub fn scaled(text: &str, digits: u32) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').filter(|(_, fraction)| is_digits(fraction))?;
    let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    let unit = 10_u64.pow(digits.checked_sub(fraction.len().try_into().ok()?)?);
    whole.checked_mul(10_u64.pow(digits))?.checked_add(fraction.parse::<u64>().ok()? * unit)
}

/// A pointer or another number in hex, with or without `0x`.
pub fn hex(text: &str) -> Option<u64> {
    match text {
        "(nil)" | "(null)" => Some(0),
        _ => {
            let digits = text.trim_matches(['<', '>']);
            u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
        }
    }
}

/// The bits of a number in decimal, or in hex after `0x`.
pub fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok().or_else(|| text.parse::<i64>().ok().map(|signed| signed as u64)),
    }
}

/// A number, or the place of a word in a list. One from a later kernel comes after the last.
pub fn named(text: &str, words: &str) -> u64 {
    // Cobalt numbers the system calls of 32-bit programs from 256 on.
    let (first, word) = text.strip_prefix("compat-").map_or((0, text), |word| (256, word));
    let place = || words.split(' ').take_while(|&known| known != word).count() as u64;
    number(text).unwrap_or_else(|| first + place())
}

/// The `count` or more longs in `(b, 1, 90f710)` or in trace-cmd's bytes, `ARRAY[0b, 00, ...]`.
pub fn longs(text: &str, count: usize) -> Option<Vec<u64>> {
    let items =
        |list: &str| list.split(',').map(|item| hex(item.trim())).collect::<Option<Vec<_>>>();
    let Some(bytes) = text.strip_prefix("ARRAY[") else { return items(text) };
    let bytes = items(bytes.strip_suffix(']')?)?;
    let long = |bytes: &[u64]| bytes.iter().rev().fold(0, |long, byte| (long << 8) | byte);
    Some(bytes.chunks(if bytes.len() == 4 * count { 4 } else { 8 }).map(long).collect())
}

/// The key, if `text` starts with `key=`.
pub fn key_of(text: &str) -> Option<&str> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (key, rest) = text.split_at(text.bytes().take_while(is_part).count());
    let is_key = key.starts_with(|c: char| c.is_ascii_lowercase() || c == '_');
    (is_key && rest.starts_with('=') && !rest.starts_with("==")).then_some(key)
}

/// The `key=value` pairs in an event's text whose keys pass `is_key`. A value runs up to the next.
pub fn pairs(text: &str, is_key: impl Fn(&str) -> bool) -> Vec<(&str, &str)> {
    let words = [0].into_iter().chain(memchr::memchr_iter(b' ', text.as_bytes()).map(|at| at + 1));
    let mut keys = words
        .filter_map(|at| Some((at, key_of(&text[at..]).filter(|key| is_key(key))?)))
        .peekable();
    let mut pairs = Vec::new();
    while let Some((at, key)) = keys.next() {
        let value = &text[at + key.len() + 1..keys.peek().map_or(text.len(), |next| next.0)];
        pairs.push((key, value.trim_end().trim_end_matches(" ==>").trim_end_matches(',')));
    }
    pairs
}
