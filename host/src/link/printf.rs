//! Any bytes as formats for the shell's `printf`: Yocto's busybox has neither base64 nor uudecode.

use std::io::Write;

/// Shell text that writes the bytes whose [`lines`] are its input.
pub const DECODE: &str = r#"(export LC_ALL=C; printf "$(tr -d '\n')")"#;

/// A terminal takes lines of up to 4 KiB.
const BYTES_PER_LINE: usize = 256;

/// Besides control characters: what `printf` acts on, and what a shell would act on if a damaged
/// byte ended our script and left the remaining lines to it.
const ESCAPED: &[u8] = b"%\\-\"'`$&;<>|()";

/// Formats that print `bytes`, one after the other or joined. Compressed data grows by a third.
pub fn formats(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    bytes.chunks(BYTES_PER_LINE).map(|chunk| {
        let mut format = Vec::new();
        for (at, &byte) in chunk.iter().enumerate() {
            let may_run_on = chunk.get(at + 1).is_none_or(u8::is_ascii_digit);
            match byte.is_ascii_control() || ESCAPED.contains(&byte) {
                true if may_run_on => drop(write!(format, "\\{byte:03o}")),
                true => drop(write!(format, "\\{byte:o}")),
                false => format.push(byte),
            }
        }
        format
    })
}

/// The [`formats`] for `bytes`, one on each line.
pub fn lines(bytes: &[u8]) -> Vec<u8> {
    formats(bytes).flat_map(|format| format.into_iter().chain([b'\n'])).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn every_pair_of_bytes_comes_back_from_a_shell() {
        let bytes: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_be_bytes).collect();
        let input = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&input, lines(&bytes)).unwrap();
        for shell in ["sh", "bash"] {
            let mut command = Command::new(shell);
            command.args(["-c", DECODE]).env("LANG", "C.UTF-8").stdin(input.reopen().unwrap());
            assert!(command.output().unwrap().stdout == bytes, "{shell}");
        }
    }
}
