//! Reads the kernel's text, which need not be UTF-8.

/// The start of `bytes` that is UTF-8.
pub fn valid_text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_else(|error| valid_text(&bytes[..error.valid_up_to()]))
}

/// As `str::contains`, whose search for a string would take 7 KiB of the program.
pub fn contains(text: &str, part: &str) -> bool {
    text.as_bytes().windows(part.len().max(1)).any(|window| window == part.as_bytes())
}

/// The number that all of `text` is, in decimal, white space around it aside.
pub fn number(text: &str) -> Option<u64> {
    text.trim_ascii().parse().ok()
}

/// The decimal or hexadecimal number that a line starts with, and the rest.
pub fn leading_number(mut line: &[u8], radix: u64) -> (u64, &[u8]) {
    let mut number = 0_u64;
    while let [byte, rest @ ..] = line {
        let digit = match byte {
            b'0'..=b'9' => byte - b'0',
            b'a'..=b'f' if radix == 16 => byte - b'a' + 10,
            _ => break,
        };
        (number, line) = (number.wrapping_mul(radix).wrapping_add(digit.into()), rest);
    }
    (number, line)
}
