//! A tracepoint's `print fmt`: a printf format, and C expressions over the record's fields.

mod bytes;
mod constants;
mod number;
mod packed;
mod parser;
mod pointer;
mod printf;
mod token;

use dovetrace_shared::kernel::{Abi, Format, Record};

use crate::stream::Catalog;
use bytes::Bytes;
use number::Number;
pub use packed::write_packed;
use parser::Expression;
pub use pointer::write_symbol;
pub use printf::decimal;
use printf::{Conversion, Piece, Spec};

/// How deeply an expression can nest. An event past this prints as `name=value`.
pub const MAX_DEPTH: usize = 64;
/// The same for the bytes in a print format.
pub const MAX_SIZE: usize = 256 << 10;
/// How many bytes of an event are printed. The kernel itself stops at a page or two.
pub const MAX_OUTPUT: usize = 64 << 10;

#[derive(Debug)]
enum Step {
    Literal(Vec<u8>),
    Convert { spec: Spec, width: Option<Number>, precision: Option<Number>, value: Box<Expression> },
}

/// A print format, compiled for one event's fields.
#[derive(Debug)]
pub struct PrintFormat(Vec<Step>);

impl PrintFormat {
    /// Compiles `text`, unless it needs more than the record: kernel code, variables or memory.
    pub fn compile(text: &str, format: &Format<'_>, abi: Abi) -> Option<Self> {
        let tokens = token::split(Some(text).filter(|text| text.len() <= MAX_SIZE)?)?;
        let mut arguments = parser::arguments(&tokens, format, abi)?.into_iter();
        let Expression::Bytes(Bytes::Literal(template)) = arguments.next()? else { return None };
        let step = |piece| match piece {
            Piece::Literal(text) => Some(Step::Literal(Vec::from(text))),
            Piece::Spec(spec) => Self::conversion(spec, &mut arguments),
        };
        printf::pieces(&template, abi).map(step).collect::<Option<_>>().map(Self)
    }

    fn conversion(spec: Spec, arguments: &mut impl Iterator<Item = Expression>) -> Option<Step> {
        let mut star =
            |is_given| if is_given { arguments.next()?.number().map(Some) } else { Some(None) };
        let (width, precision) = (star(spec.takes_width)?, star(spec.takes_precision)?);
        let value = match (spec.conversion, arguments.next()?) {
            (Conversion::Text, value) => Expression::Bytes(value.bytes()),
            (Conversion::Pointee(_), value @ Expression::Bytes(Bytes::Field(_))) => value,
            (Conversion::Pointee(_) | Conversion::Unknown, _) | (_, Expression::Bytes(_)) => {
                return None;
            }
            (_, number) => number,
        };
        Some(Step::Convert { spec, width, precision, value: Box::new(value) })
    }

    /// Adds what the kernel prints for `record` to `out`.
    pub fn write(&self, record: Record<'_>, catalog: &Catalog, out: &mut Vec<u8>) {
        let limit = out.len() + MAX_OUTPUT;
        for step in &self.0 {
            match step {
                _ if out.len() > limit => return,
                Step::Literal(text) => out.extend_from_slice(text),
                Step::Convert { spec, width: None, precision: None, value } => {
                    convert(spec, value, record, catalog, out);
                }
                Step::Convert { spec, width, precision, value } => {
                    let [width, precision] =
                        [width, precision].map(|star| star.as_ref().map(|n| n.value(record)));
                    convert(&spec.with(width, precision), value, record, catalog, out);
                }
            }
        }
    }
}

#[inline]
fn convert(
    spec: &Spec,
    value: &Expression,
    record: Record<'_>,
    catalog: &Catalog,
    out: &mut Vec<u8>,
) {
    let start = out.len();
    match (value, spec.conversion) {
        (Expression::Number(number), _) => spec.write_number(number.value(record), catalog, out),
        (Expression::Bytes(Bytes::Field(field)), Conversion::Pointee(kind)) => {
            kind.write(record.field(*field), spec.width, record.abi, out);
        }
        (Expression::Bytes(bytes), _) => {
            bytes.write(record, catalog, out);
            spec.fit_text(start, out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Prints a record in which `a` is -3, `b` is 0x1_0000_0005 and `s` is `ab`, 192, 1.
    fn printed(text: &str) -> Option<String> {
        let fields = "name: e\nID: 1\n\
            \tfield:int a;\toffset:0;\tsize:4;\tsigned:1;\n\
            \tfield:u64 b;\toffset:4;\tsize:8;\tsigned:0;\n\
            \tfield:u8 s[4];\toffset:12;\tsize:4;\tsigned:0;\n";
        let (abi, mut out) = (Abi::LITTLE_64, Vec::new());
        let record = Record { bytes: b"\xfd\xff\xff\xff\x05\0\0\0\x01\0\0\0ab\0\x01", abi };
        let format = PrintFormat::compile(text, &Format::parse(fields, abi).unwrap(), abi)?;
        format.write(record, &Catalog::default(), &mut out);
        Some(String::from_utf8(out).unwrap())
    }

    #[test]
    fn formats_print_as_the_kernel_prints_them() {
        for (text, expected) in [
            (r#""%d %u %hhx %llu", REC->a, REC->a, REC->a, REC->b"#, "-3 4294967293 fd 4294967301"),
            (
                r#""%05d|%-4d|%.3d|%#x|%#06x|%+d", REC->a, 7, 7, 0, 10, 1"#,
                "-0003|7   |007|0x0|0x000a|+1",
            ),
            (
                r#""%4s|%-3s|%.*s|%c%%" "\"", REC->s, REC->s, 1, REC->s, REC->s[1]"#,
                "  ab|ab |a|b%\"",
            ),
            (r#""%d %u %d", REC->a / 2, (unsigned int)REC->a >> 28, 1 + 2 * 3 << 1"#, "-1 15 14"),
            (r#""%d %d %d", REC->a < 0, REC->a < 0U, 1 / (REC->a + 3)"#, "1 0 0"),
            (r#""%Ld %Lu", div_s64(REC->a, 2), div_u64(REC->b, 1000)"#, "-1 4294967"),
            (r#""%s", REC->a > 0 ? "up" : !REC->a ? "flat" : "down""#, "down"),
            (r#""%s", __print_flags(REC->b & 15, "|", {1, "A"}, {(1 << 1), "B"})"#, "A|0x4"),
            (r#""%s", __print_symbolic(REC->b & 3, {NEW, "?"}, {XN_ABSOLUTE, "abs"})"#, "abs"),
            (r#""%s", __print_symbolic(REC->a, {-3, "ESRCH"}, {-1, ((void *)0)})"#, "ESRCH"),
            (
                r#""%s %s", __print_hex(REC->s, 2), __print_array(REC->s, 2, sizeof(u16))"#,
                "61 62 {0x6261,0x100}",
            ),
            (
                r#""%pI4 %*phC %p %ps", REC->s, 2, REC->s, (void *)REC->b, 16"#,
                "97.98.0.1 61:62 0000000100000005 0x10",
            ),
        ] {
            assert_eq!(printed(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_needs_the_kernel_or_nests_too_deeply_is_not_compiled() {
        let nested = format!("\"%d\", {}1{}", "(".repeat(50_000), ")".repeat(50_000));
        let chained = format!("\"%d\", 1{}", " + REC->a".repeat(20_000));
        for text in
            [r#""%lu", jiffies - REC->a"#, r#""%s", name_of(REC->a)"#, r#""%d""#, &nested, &chained]
        {
            assert_eq!(printed(text), None);
        }
    }
}
