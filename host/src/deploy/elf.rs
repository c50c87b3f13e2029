//! An agent's program file: its processor, and the part of it that a board needs.

use anyhow::Context;
use object::{Architecture, Object, ObjectSegment};

const BAD: &str = "it is no ELF program, or is cut short";
/// The longer of the two ELF headers, in bytes.
const HEADER_SIZE: usize = 64;

/// The processor family that a program is for, named as in [`super::program::family`].
pub fn family(program: &[u8]) -> &'static str {
    match object::File::parse(program).map(|file| file.architecture()) {
        Ok(Architecture::I386) => "i386",
        Ok(Architecture::Arm) => "arm",
        Ok(Architecture::X86_64) => "x86_64",
        Ok(Architecture::Aarch64) => "aarch64",
        Ok(Architecture::Riscv64) => "riscv64",
        _ => "another processor",
    }
}

/// The program without its symbols, which no board needs and a serial line would take long to
/// carry. Unlike `strip`, this works for every processor.
pub fn stripped(program: &[u8]) -> anyhow::Result<Vec<u8>> {
    let file = object::File::parse(program).ok().context(BAD)?;
    let ranges = file.segments().map(|segment| segment.file_range());
    let end = ranges.map(|(start, length)| start.saturating_add(length)).max().context(BAD)?;
    let loaded = program.get(..end as usize).filter(|loaded| loaded.len() >= HEADER_SIZE);
    let (mut loaded, word) = (loaded.context(BAD)?.to_vec(), if file.is_64() { 8 } else { 4 });
    // e_shoff, then e_shnum and e_shstrndx: the section table is gone.
    loaded[0x18 + 2 * word..][..word].fill(0);
    loaded[0x24 + 3 * word..][..4].fill(0);
    Ok(loaded)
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
