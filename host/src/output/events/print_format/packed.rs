//! The arguments of `trace_printk`, as the kernel's `vbin_printf` packs them.

use dovetrace_shared::kernel::Abi;

use super::MAX_OUTPUT;
use super::number::Type;
use super::printf::{Conversion, Piece, Spec, pieces};
use crate::stream::Catalog;

/// Writes `template` with the arguments in `bytes`.
pub fn write_packed(template: &str, bytes: &[u8], abi: Abi, catalog: &Catalog, out: &mut Vec<u8>) {
    let (mut arguments, limit) = (Arguments { bytes, at: 0, abi }, out.len() + MAX_OUTPUT);
    for piece in pieces(template.as_bytes(), abi) {
        match piece {
            _ if out.len() > limit => return,
            Piece::Literal(text) => out.extend_from_slice(text),
            Piece::Spec(spec) => arguments.write(spec, catalog, out),
        }
    }
}

struct Arguments<'a> {
    bytes: &'a [u8],
    at: usize,
    abi: Abi,
}

impl Arguments<'_> {
    fn write(&mut self, spec: Spec, catalog: &Catalog, out: &mut Vec<u8>) {
        let width = spec.takes_width.then(|| self.number(Type::INT));
        let spec = spec.with(width, spec.takes_precision.then(|| self.number(Type::INT)));
        match spec.conversion {
            Conversion::Unknown if !spec.is_pointer => {}
            // What a pointer points to can be gone later, so the kernel prints that at once.
            Conversion::Text | Conversion::Pointee(_) | Conversion::Unknown => {
                let (start, rest) = (out.len(), self.bytes.get(self.at..).unwrap_or_default());
                out.extend(rest.iter().take_while(|&&byte| byte != 0));
                self.at += out.len() - start + 1;
                spec.fit_text(start, out);
            }
            _ => spec.write_number(self.number(spec.c_type), catalog, out),
        }
    }

    /// A number is aligned to its size, but to no more than four bytes.
    fn number(&mut self, c_type: Type) -> i64 {
        let size = usize::from(c_type.size);
        let start = self.at.next_multiple_of(size.clamp(1, 4));
        self.at = start + size;
        c_type.fit(self.abi.unsigned(self.bytes.get(start..self.at).unwrap_or_default()) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_lie_inline_and_numbers_are_aligned() {
        let (bytes, mut out) = (b"adc\0x\0\xfe\xff\x07\0\0\0\x01\0\0\0\0\0\0\x80", Vec::new());
        write_packed("%s %c %hd %u %lx", bytes, Abi::LITTLE_64, &Catalog::default(), &mut out);
        assert_eq!(out, b"adc x -2 7 8000000000000001");
    }
}
