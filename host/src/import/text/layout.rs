//! The format that is made up for each kind of event.

use std::fmt::Write;

use dovetrace_shared::kernel::Abi;

use super::{FLAGS_FIELD, TEXT_FIELD};
use crate::cores::forms::{Field, Kind};

pub const ABI: Abi = Abi::LITTLE_64;
pub const FLAGS_AT: usize = 8;
pub const TEXT_AT: usize = 16;
pub const FIELDS_AT: usize = 24;
/// Four times the kernel's, as a name grows where its bytes were not UTF-8.
pub const COMM_SIZE: usize = 64;

/// A field's C type, what follows its name, its size, and whether it has a sign.
pub fn declaration(kind: Kind) -> (&'static str, &'static str, usize, bool) {
    match kind {
        Kind::Int | Kind::Trap | Kind::Named(_) | Kind::Scaled(_) | Kind::Indent => {
            ("int", "", 4, true)
        }
        Kind::Long | Kind::Names(_) | Kind::Nanos | Kind::Micros => ("long", "", 8, true),
        Kind::Unsigned | Kind::Hex => ("unsigned long", "", 8, false),
        Kind::Function => ("void *", "", 8, false),
        Kind::Text => ("__data_loc char[]", "", 4, false),
        Kind::Comm => ("char", "[64]", COMM_SIZE, false),
        Kind::Array(count) => ("unsigned long", "[]", 8 * count, false),
        Kind::Stack => ("unsigned long", "[]", 0, false),
    }
}

/// Each field with its offset.
pub fn placed(fields: &[Field]) -> impl Iterator<Item = (&Field, usize)> {
    fields.iter().scan(FIELDS_AT, |at, field| {
        let size = declaration(field.kind).2.next_multiple_of(8);
        Some((field, std::mem::replace(at, *at + size)))
    })
}

/// `unused` ends the print format, after the one argument that is printed.
pub fn format_text(name: &str, id: usize, fields: &[Field], unused: &str) -> String {
    let mut text = format!("name: {name}\nID: {id}\nformat:\n");
    let mut declare = |what: &str, offset: usize, size: usize, signed: bool| {
        let signed = u8::from(signed);
        let _ = writeln!(text, "\tfield:{what};\toffset:{offset};\tsize:{size};\tsigned:{signed};");
        text.extend((what == "int common_pid").then_some('\n'));
    };
    declare("unsigned short common_type", 0, 2, false);
    declare("unsigned char common_flags", 2, 1, false);
    declare("unsigned char common_preempt_count", 3, 1, false);
    declare("int common_pid", 4, 4, true);
    declare(&format!("char {FLAGS_FIELD}[8]"), FLAGS_AT, 8, false);
    declare(&format!("__data_loc char[] {TEXT_FIELD}"), TEXT_AT, 4, false);
    for (field, offset) in placed(fields) {
        let (c_type, bound, size, signed) = declaration(field.kind);
        declare(&format!("{c_type} {}{bound}", field.name), offset, size, signed);
    }
    text + &format!("\nprint fmt: \"%s\", __get_str({TEXT_FIELD}){unused}\n")
}
