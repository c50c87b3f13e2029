//! The little of ELF that deployment needs: the file's header and its segments' extents.

use anyhow::Context;

const BAD: &str = "it is no ELF program, or is cut short";

/// The processor family that a program is for, named as in [`super::program::family`].
pub fn family(program: &[u8]) -> &'static str {
    match number(program, 0x12, 2) {
        Some(3) => "i386",
        Some(40) => "arm",
        Some(62) => "x86_64",
        Some(183) => "aarch64",
        Some(243) => "riscv64",
        _ => "another processor",
    }
}

/// The program without its symbols, which no board needs and a serial line would take long to
/// carry. Unlike `strip`, this works for every processor.
pub fn stripped(program: &[u8]) -> anyhow::Result<Vec<u8>> {
    let word = match program {
        [0x7f, b'E', b'L', b'F', class @ (1 | 2), ..] => 4 * usize::from(*class),
        _ => anyhow::bail!(BAD),
    };
    let end = end_of_segments(program, word).filter(|&end| end >= 64).context(BAD)?;
    let mut loaded = program.get(..end).context(BAD)?.to_vec();
    // e_shoff, then e_shnum and e_shstrndx: the section table is gone.
    loaded[0x18 + 2 * word..][..word].fill(0);
    loaded[0x24 + 3 * word..][..4].fill(0);
    Ok(loaded)
}

fn end_of_segments(program: &[u8], word: usize) -> Option<usize> {
    let table = program.get(number(program, 0x18 + word, word)?..)?;
    let table_at = program.len() - table.len();
    let [size, count] = [0x1e, 0x20].map(|at| number(program, at + 3 * word, 2));
    (0..count?).try_fold(0, |end: usize, index| {
        let entry = table_at + index * size?;
        let [offset, length] = [1, 4].map(|field| number(program, entry + field * word, word));
        Some(end.max(offset?.checked_add(length?)?))
    })
}

fn number(program: &[u8], at: usize, bytes: usize) -> Option<usize> {
    let mut field = program.get(at..at + bytes)?.to_vec();
    let is_little_endian = *program.get(5)? == 1;
    if is_little_endian {
        field.reverse();
    }
    field.iter().fold(0u64, |value, &byte| value << 8 | u64::from(byte)).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_shrinks_and_a_truncated_one_is_refused() {
        let program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        let loaded = stripped(&program).unwrap();
        assert!(loaded.len() < program.len());
        assert_eq!(family(&loaded), std::env::consts::ARCH);
        for length in (0..200).chain([loaded.len() - 1]) {
            assert!(stripped(&program[..length]).is_err(), "{length}");
        }
    }
}
